/* Attention. */
#include <math.h>

#include "graph/aten/aten.h"

static tw_value attention(tw_builder *builder, aten_call *call)
{
    if (aten_real(call, "dropout_p", 0) != 0)
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                               "it has dropout, and "
                               "training is not implemented; call model.eval() before compiling");
    if (aten_has(call, "attn_mask") || aten_int(call, "is_causal", false) ||
        aten_int(call, "enable_gqa", false))
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                               "attn_mask, is_causal and enable_gqa are not supported");
    tw_value query = aten_tensor(call, "query"),
             keys = aten_swap_axes(builder, aten_tensor(call, "key"), -2, -1);
    tw_shape shape = tw_shape_of(builder, query);
    double scale = aten_real(call, "scale", 1 / sqrt((double)tw_shape_back(&shape, -1)));
    tw_value scores =
        aten_multiply(builder, tw_emit_cast(builder, query, TW_FLOAT32), keys, TW_NO_VALUE);
    scores = tw_emit_floats(builder, TW_FN_MUL, TW_FLOAT32, TW_VALUE(scores), TW_FLOAT(scale));
    tw_softmax_params last_axis = {.axis = (int32_t)tw_shape_of(builder, scores).rank - 1};
    tw_value shares = tw_emit(builder, &tw_op_softmax, &last_axis, &scores, 1);
    return tw_emit_cast(builder,
                        aten_multiply(builder, shares, aten_tensor(call, "value"), TW_NO_VALUE),
                        tw_dtype_of(builder, query));
}

const aten_row tw_aten_attention[] = {
    {"scaled_dot_product_attention",
     "query key value attn_mask dropout_p is_causal scale enable_gqa", attention},
    {0},
};
