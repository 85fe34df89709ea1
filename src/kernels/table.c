#include "kernels/per_isa.h"

const tw_kernels PER_ISA(tw_table) = {
    .lanes = TW_LANES,
    .panel_columns = PANEL_VECTORS * TW_LANES,
    .widest_group = WIDEST_GROUP,
    .functions = PER_ISA(tw_functions),
    .formats = PER_ISA(tw_formats),
    .gemm = PER_ISA(tw_gemm),
    .unpack_face = PER_ISA(tw_unpack_face),
    .spread_face = PER_ISA(tw_spread_face),
    .softmax_step = PER_ISA(tw_softmax_step),
    .depthwise = PER_ISA(tw_depthwise),
    .winograd_input = PER_ISA(tw_winograd_input),
    .winograd_output = PER_ISA(tw_winograd_output),
    .blend = PER_ISA(tw_blend_pixels),
    .max_pool = PER_ISA(tw_max_pool),
    .average_pool = PER_ISA(tw_average_pool),
    .softmax = PER_ISA(tw_softmax),
    .normalize = PER_ISA(tw_normalize),
    .shuffle_rows = PER_ISA(tw_shuffle_rows),
};
