#include "ttnn/registry.h"

extern const tw_ttnn_op tw_matmul_ops[];

static const tw_ttnn_op *const tables[] = {tw_matmul_ops, NULL};

#define MATMUL_BLOCKS                                                                              \
    "*, Grid compute_with_storage_grid_size, size in0_block_w, size out_subblock_h, "              \
    "size out_subblock_w, size per_core_M, size per_core_N"
#define MATMUL_MULTICAST                                                                           \
    MATMUL_BLOCKS ", size? out_block_h=None, size? out_block_w=None, Activation? fused_activation"

static const tw_config_class configs[] = {
    {"MatmulMultiCoreReuseProgramConfig", "MatmulProgramConfig", MATMUL_BLOCKS},
    {"MatmulMultiCoreReuseMultiCastProgramConfig", "MatmulProgramConfig",
     MATMUL_MULTICAST ", bool transpose_mcast, bool fuse_batch=True"},
    {"MatmulMultiCoreReuseMultiCast1DProgramConfig", "MatmulProgramConfig",
     MATMUL_MULTICAST ", bool fuse_batch, bool mcast_in0, Unsupported gather_in0=False, "
                      "Unsupported hop_cores=None, size num_global_cb_receivers=1, "
                      "Unsupported untilize_out=False"},
    {"MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig", "MatmulProgramConfig",
     "*, size in0_block_w, size per_core_M, size per_core_N, Activation? fused_activation"},
    {0},
};

const tw_ttnn_family tw_matmul_family = {tables, configs};
