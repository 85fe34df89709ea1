#include "ttnn/registry.h"

extern const tw_ttnn_op tw_reshape_ops[], tw_permute_ops[], tw_slice_ops[], tw_concat_ops[],
    tw_pad_ops[], tw_repeat_ops[], tw_indexed_ops[];
extern const char *const tw_embeddings_types[];

static const tw_ttnn_op *const tables[] = {
    tw_reshape_ops, tw_permute_ops, tw_slice_ops,   tw_concat_ops,
    tw_pad_ops,     tw_repeat_ops,  tw_indexed_ops, NULL,
};

static const char *const reshape_map_modes[] = {"CACHE", "RECREATE", NULL};

static const tw_enum_class enums[] = {
    {"TileReshapeMapMode", reshape_map_modes},
    {"EmbeddingsType", tw_embeddings_types},
    {0},
};

const tw_ttnn_family tw_movement_family = {tables, .enums = enums};
