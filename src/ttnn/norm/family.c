#include "ttnn/registry.h"

extern const tw_ttnn_op tw_softmax_ops[], tw_row_norm_ops[], tw_group_norm_ops[],
    tw_batch_norm_ops[];

static const tw_ttnn_op *const tables[] = {tw_softmax_ops, tw_row_norm_ops, tw_group_norm_ops,
                                           tw_batch_norm_ops, NULL};

#define BLOCKS "*, Grid compute_with_storage_grid_size, size subblock_w, size block_h, size block_w"
#define LEGACY "bool legacy_reduction=False, bool legacy_rsqrt=False"

static const tw_config_class configs[] = {
    {"SoftmaxDefaultProgramConfig", "SoftmaxProgramConfig", "", "The cores split the rows."},
    {"SoftmaxShardedMultiCoreProgramConfig", "SoftmaxProgramConfig", BLOCKS,
     "Each core works on its shard, of block_h by block_w tiles."},
    {"LayerNormDefaultProgramConfig", "LayerNormProgramConfig",
     "*, " LEGACY ", bool use_welford=False",
     "For interleaved inputs. No field changes values here."},
    {"LayerNormShardedMultiCoreProgramConfig", "LayerNormProgramConfig",
     BLOCKS ", bool inplace, " LEGACY ", bool use_welford=False",
     "For inputs sharded by block or width, in shards of block_h by block_w tiles."},
    {"LayerNormDistributedDefaultProgramConfig", "LayerNormDistributedProgramConfig", "*, " LEGACY,
     "For the norms around an all-gather. No field changes values here."},
    {0},
};

const tw_ttnn_family tw_norm_family = {tables, configs};
