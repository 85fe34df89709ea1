#include "ttnn/registry.h"

extern const tw_ttnn_op tw_channel_ops[], tw_conv_ops[], tw_conv3d_ops[], tw_conv_weight_ops[],
    tw_fold_ops[], tw_grid_sample_ops[], tw_pool_ops[], tw_split_ops[], tw_upsample_ops[];

static const tw_ttnn_op *const tables[] = {
    tw_channel_ops,     tw_conv_ops, tw_conv3d_ops, tw_conv_weight_ops, tw_fold_ops,
    tw_grid_sample_ops, tw_pool_ops, tw_split_ops,  tw_upsample_ops,    NULL};

static const tw_config_class configs[] = {
    {"Conv2dConfig", "Conv2dConfig",
     "*, DataType? weights_dtype=None, Activation? activation=None, "
     "bool deallocate_activation=False, bool reallocate_halo_output=True, "
     "bool config_tensors_in_dram=False, size act_block_h_override=0, size act_block_w_div=1, "
     "bool reshard_if_not_optimal=False, bool override_sharding_config=False, "
     "TensorMemoryLayout? shard_layout=None, CoreRangeSet? core_grid=None, "
     "bool transpose_shards=False, Layout output_layout=TILE, "
     "bool enable_act_double_buffer=False, bool enable_weights_double_buffer=False, "
     "bool full_inner_dim=False, bool in_place=False, bool? enable_kernel_stride_folding=None, "
     "bool enable_activation_reuse=False, bool? force_split_reader=None"},
    {"Conv2dSliceConfig", "Conv2dSliceConfig", "*, SliceType slice_type, size num_slices=0"},
    {"Conv3dConfig", "Conv3dConfig",
     "*, DataType dtype=bfloat16, DataType weights_dtype=bfloat16, Layout output_layout=ROW_MAJOR, "
     "size T_out_block=1, size W_out_block=1, size H_out_block=1, size C_out_block=0, "
     "size C_in_block=0, size output_channels, size[] kernel_size, size[] stride, size[] padding, "
     "str padding_mode=zeros, size groups=1, Grid? compute_with_storage_grid_size=None",
     "The window of conv3d, and the blocks that its cores work on. Without a grid, one core does."},
    {0},
};

const tw_ttnn_family tw_window_family = {tables, configs};
