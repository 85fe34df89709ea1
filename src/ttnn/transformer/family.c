#include "ttnn/registry.h"

extern const tw_ttnn_op tw_prefill_ops[], tw_decode_ops[], tw_split_heads_ops[],
    tw_concat_heads_ops[], tw_rotary_ops[], tw_cache_ops[];

static const tw_ttnn_op *const tables[] = {
    tw_prefill_ops, tw_decode_ops, tw_split_heads_ops, tw_concat_heads_ops, tw_rotary_ops,
    tw_cache_ops,   NULL};

static const tw_config_class configs[] = {
    {"SDPAProgramConfig", "SDPAProgramConfig",
     "*, Grid compute_with_storage_grid_size, CoreRangeSet? sub_core_grids=None, "
     "size q_chunk_size, size k_chunk_size, bool? exp_approx_mode=None",
     "The cores and the chunks of attention. They size its circular buffers and change no value."},
    {0},
};

const tw_ttnn_family tw_transformer_family = {tables, configs};
