/* Ops that make a tensor from nothing. */
#include "ttnn/call.h"

static tw_status create(tw_call *call, tw_tensor **out_tensor)
{
    const tw_fields *args = &call->args;
    const tw_tensor *given = tw_fields_tensor(args, "optional_tensor");
    const tw_spec *usual = given ? &given->spec : &(const tw_spec){.dtype = TW_BFLOAT16};
    tw_spec spec = {
        .dtype = tw_fields_dtype(args, "dtype", usual->dtype),
        .layout = (tw_layout)tw_fields_enum(args, "layout", (int)usual->layout),
        .memory = tw_fields_memory(args, "memory_config", &tw_dram),
    };
    TW_TRY(tw_fields_shape(args, "shape", &spec.shape, call->err));
    return tw_call_output(call, "optional_tensor", &spec, out_tensor);
}

/* New tensors are all zeros, and take no host memory until they are used. */
static tw_status zeros(tw_call *call)
{
    tw_tensor *tensor;
    TW_TRY(create(call, &tensor));
    return tw_call_return(call, tensor);
}

static tw_status fill(tw_call *call, const tw_arg *number)
{
    tw_tensor *tensor;
    TW_TRY(create(call, &tensor));
    tw_dtype dtype = tensor->spec.dtype;
    tw_scalar value;
    TW_TRY(tw_call_scalar(call, number, dtype, &value));

    tw_elementwise_params params = {.expr.on_ints = !tw_dtype_is_float(dtype), .dtype = dtype};
    tw_expr_apply(&params.expr, TW_FN_IDENTITY, tw_expr_constant(&params.expr, value), 0, 0);
    TW_TRY(tw_call_compute(call, &tw_op_elementwise, &(tw_op_args){.params = &params}, tensor));
    return tw_call_return(call, tensor);
}

static tw_status ones(tw_call *call)
{
    return fill(call, &TW_INT(1));
}

static tw_status full(tw_call *call)
{
    return fill(call, tw_fields_get(&call->args, "fill_value"));
}

#define PLACEMENT                                                                                  \
    "DataType? dtype=None, Layout? layout=None, Device? device=None, "                             \
    "MemoryConfig? memory_config=None"

const tw_ttnn_op tw_creation_ops[] = {
    {"empty",
     "int[] shape, DataType dtype=bfloat16, Layout layout=ROW_MAJOR, Device device, "
     "MemoryConfig? memory_config=None",
     zeros},
    {"zeros", "int[] shape, " PLACEMENT, zeros},
    {"ones", "int[] shape, " PLACEMENT, ones},
    {"full", "int[] shape, float fill_value, " PLACEMENT ", Tensor? optional_tensor=None", full},
    {0},
};
