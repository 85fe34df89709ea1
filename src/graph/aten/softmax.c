/* Softmax, its logarithm, and their gradients. */
#include "graph/aten/aten.h"

enum {
    LOG = 1,
    SAFE = 2,
};

static tw_value emit_along_dim(tw_builder *builder, const aten_call *call, const tw_op_def *op,
                               tw_value inputs[2])
{
    tw_shape shape = tw_shape_of(builder, inputs[0]);
    tw_softmax_params params = {(int32_t)aten_axis(builder, aten_int(call, "dim", -1), shape.rank),
                                call->row->variant == LOG, call->row->variant == SAFE};
    for (int i = 0; i < 2 && inputs[i] && shape.rank == 0; i++)
        inputs[i] = tw_emit_reshape(builder, inputs[i], TW_SHAPE(1));
    return tw_emit_reshape(builder, tw_emit(builder, op, &params, inputs, op->min_inputs), shape);
}

static tw_value softmax(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    x = tw_emit_cast(builder, x,
                     aten_int(call, "half_to_float", false)
                         ? TW_FLOAT32
                         : aten_dtype(call, tw_dtype_of(builder, x)));
    return emit_along_dim(builder, call, &tw_op_softmax, (tw_value[2]){x});
}

static tw_value softmax_backward(tw_builder *builder, aten_call *call)
{
    tw_value inputs[] = {aten_tensor(call, "grad_output"), aten_tensor(call, "output")};
    tw_arg dtype = aten_arg(call, "input_dtype", TW_DTYPE(tw_dtype_of(builder, inputs[0])));
    if (dtype.kind != TW_ARG_DTYPE)
        return tw_builder_fail(builder, TW_ERR_INVALID, "'input_dtype' must be a dtype");
    return tw_emit_cast(builder, emit_along_dim(builder, call, &tw_op_softmax_backward, inputs),
                        dtype.dtype);
}

const aten_row tw_aten_softmax[] = {
    {"softmax", "self dim dtype", softmax},
    {"_softmax", "self dim half_to_float", softmax},
    {"_safe_softmax", "self dim dtype", softmax, .variant = SAFE},
    {"log_softmax", "self dim dtype", softmax, .variant = LOG},
    {"_log_softmax", "self dim half_to_float", softmax, .variant = LOG},
    {"_softmax_backward_data", "grad_output output dim input_dtype", softmax_backward},
    {"_log_softmax_backward_data", "grad_output output dim input_dtype", softmax_backward,
     .variant = LOG},
    {0},
};
