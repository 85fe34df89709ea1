#include "ttnn/registry.h"

extern const tw_ttnn_op tw_import_ops[], tw_spec_ops[], tw_transfer_ops[], tw_layout_ops[],
    tw_padding_ops[], tw_sharding_ops[], tw_creation_ops[];

static const tw_ttnn_op *const tables[] = {
    tw_import_ops,  tw_spec_ops,     tw_transfer_ops, tw_layout_ops,
    tw_padding_ops, tw_sharding_ops, tw_creation_ops, NULL};

static const tw_config_class configs[] = {
    {"TensorSpec", "TensorSpec",
     "int[] shape, DataType dtype, Layout layout, MemoryConfig? memory_config=None, "
     "Tile? tile=None"},
    {0},
};

const tw_ttnn_family tw_core_family = {tables, configs};
