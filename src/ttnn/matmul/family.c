#include "ttnn/registry.h"

extern const tw_ttnn_op tw_matmul_ops[], tw_sparse_matmul_ops[], tw_per_user_matmul_ops[],
    tw_minimal_matmul_ops[];

static const tw_ttnn_op *const tables[] = {tw_matmul_ops, tw_sparse_matmul_ops,
                                           tw_per_user_matmul_ops, tw_minimal_matmul_ops, NULL};

#define MATMUL_BLOCKS                                                                              \
    "*, Grid compute_with_storage_grid_size, size in0_block_w, size out_subblock_h, "              \
    "size out_subblock_w, size per_core_M, size per_core_N"
#define MATMUL_MULTICAST                                                                           \
    MATMUL_BLOCKS ", size? out_block_h=None, size? out_block_w=None, Activation? fused_activation"

static const tw_config_class configs[] = {
    {"MatmulMultiCoreReuseProgramConfig", "MatmulProgramConfig", MATMUL_BLOCKS,
     "Each core multiplies whole rows, of one batch or several."},
    {"MatmulMultiCoreReuseMultiCastProgramConfig", "MatmulProgramConfig",
     MATMUL_MULTICAST ", bool transpose_mcast, bool fuse_batch=True",
     "A grid of cores splits the rows and the columns."},
    {"MatmulMultiCoreReuseMultiCast1DProgramConfig", "MatmulProgramConfig",
     MATMUL_MULTICAST ", bool fuse_batch, bool mcast_in0, bool gather_in0=False, "
                      "CoreRangeSet? hop_cores=None, size num_global_cb_receivers=1, "
                      "bool untilize_out=False",
     "The cores split the columns (mcast_in0 or gather_in0) or the rows."},
    {"MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig", "MatmulProgramConfig",
     "*, size in0_block_w, size per_core_M, size per_core_N, Activation? fused_activation",
     "For weights that are sharded over the DRAM banks."},
    {"MinimalMatmulConfig", "MinimalMatmulConfig",
     "*, size M_block_size=1, size K_block_size=1, size N_block_size=1, size subblock_h=1, "
     "size subblock_w=1, Grid? compute_with_storage_grid_size=None",
     "The blocks of experimental.minimal_matmul, in tiles."},
    {0},
};

const tw_ttnn_family tw_matmul_family = {tables, configs};
