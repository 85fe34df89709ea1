/* Functions of three operands, which broadcast. */
#include "ttnn/eltwise/rows.h"

enum {
    OPERANDS = 3
};

static tw_tensor *tensor_at(const tw_call *call, size_t index)
{
    const tw_arg *arg = tw_fields_at(&call->args, index);
    return arg->kind == TW_ARG_TENSOR ? arg->tensor : NULL;
}

static bool has_float_scalar(const tw_call *call)
{
    return tw_fields_at(&call->args, 1)->kind == TW_ARG_FLOAT ||
           tw_fields_at(&call->args, 2)->kind == TW_ARG_FLOAT;
}

/* Upstream then falls back on binary ops. */
static bool uses_shards(const tw_call *call)
{
    const tw_tensor *output = tw_fields_tensor(&call->args, "output_tensor");
    tw_memory_config memory =
        tw_fields_memory(&call->args, "memory_config", output ? &output->spec.memory : &tw_dram);
    bool is_sharded = tw_memory_is_sharded(&memory);
    for (size_t i = 0; i < OPERANDS; i++)
        is_sharded |= tensor_at(call, i) && tw_memory_is_sharded(&tensor_at(call, i)->spec.memory);
    return is_sharded;
}

/* The result has the format of the expression, and is placed after `leader`. */
static tw_status finish(tw_call *call, const tw_formula_row *row, const tw_eltwise *eltwise,
                        const tw_tensor *leader)
{
    for (size_t i = 0; i < OPERANDS; i++)
        if (tensor_at(call, i) && !tw_memory_is_sharded(&tensor_at(call, i)->spec.memory))
            TW_TRY(tw_call_need_tiles(call, tensor_at(call, i), call->args.schema->params[i].name));
    tw_spec spec = {tw_fields_dtype(&call->args, "dtype", eltwise->dtype), leader->spec.shape,
                    leader->spec.layout};
    TW_TRY(tw_eltwise_broadcast(call, eltwise, &spec.shape));
    tw_call_place(call, &leader->spec, &spec);
    tw_tensor *result;
    TW_TRY(tw_row_compute(call, row, eltwise, NULL, &spec, &result));
    return tw_call_return(call, result);
}

static tw_status where(tw_call *call)
{
    tw_formula_row row = *(const tw_formula_row *)call->op->variant;
    tw_tensor *predicate = tensor_at(call, 0),
              *leader = tensor_at(call, tensor_at(call, 1) ? 1 : 2);
    tw_dtype dtype = predicate->spec.dtype;
    if (!leader)
        return tw_run_unary(
            call, &row, !tw_dtype_is_float(dtype) && has_float_scalar(call) ? TW_FLOAT32 : dtype);

    tw_eltwise eltwise = tw_eltwise_begin(leader->spec.dtype);
    if (uses_shards(call)) {
        if (tw_dtype_is_float(dtype) && !eltwise.expr.on_ints)
            eltwise.dtype = dtype;
        leader = predicate;
        row.temporaries = 4;
    }
    if (eltwise.expr.on_ints && tw_dtype_is_float(dtype))
        TW_TRY(tw_call_step(
            call, "ne",
            TW_ARGS(TW_TENSOR(predicate), TW_INT(0), tw_named("dtype", TW_DTYPE(TW_INT32))),
            &predicate));
    int a = tw_eltwise_input(&eltwise, predicate);
    TW_TRY(tw_eltwise_formula(call, &eltwise, row.formula, TW_NAMES({"a", a}), NULL));
    return finish(call, &row, &eltwise, leader);
}

static tw_status where_of_one_shape(tw_call *call)
{
    for (size_t i = 1; i < OPERANDS; i++) {
        if (!tensor_at(call, i))
            return tw_refuse(call, "Scalar values are not supported; use ttnn.where");
        if (!tw_shape_equal(&tensor_at(call, i)->spec.shape, &tensor_at(call, 0)->spec.shape))
            return tw_refuse(call, "Not all input shapes match; ttnn.where broadcasts them");
    }
    if (uses_shards(call))
        return tw_refuse(
            call, "every memory layout is required to be INTERLEAVED; ttnn.where takes shards");
    return where(call);
}

static tw_status run_row(tw_call *call, const tw_formula_row *row)
{
    tw_eltwise eltwise = tw_eltwise_begin(tensor_at(call, 0)->spec.dtype);
    TW_TRY(tw_eltwise_formula(call, &eltwise, row->formula, NULL, NULL));
    return finish(call, row, &eltwise, tensor_at(call, 0));
}

static tw_status run(tw_call *call)
{
    return run_row(call, call->op->variant);
}

/* Upstream makes these of binary ops alone, so they take what those take. */
static tw_status run_of_binaries(tw_call *call)
{
    return tw_run_binary(call, call->op->variant, tensor_at(call, 0)->spec.dtype);
}

static tw_status lerp(tw_call *call)
{
    tw_dtype dtype = tensor_at(call, 0)->spec.dtype;
    for (size_t i = 1; i < OPERANDS; i++)
        if (tensor_at(call, i) && tensor_at(call, i)->spec.dtype != dtype)
            return tw_refuse(call,
                             "Expected the same dtype as start (input), for %s; cast it to %s with "
                             "ttnn.typecast",
                             call->args.schema->params[i].name, tw_dtype_name(dtype));
    return run_of_binaries(call);
}

static tw_status clamp(tw_call *call)
{
    bool has_min = tw_fields_has(&call->args, "min"), has_max = tw_fields_has(&call->args, "max");
    if (!has_min && !has_max)
        return tw_refuse(call, "Only one of 'min' or 'max' can be None. Please provide one value");
    tw_formula_row row = *(const tw_formula_row *)call->op->variant;
    if (!has_min || !has_max)
        row.formula = has_min ? "maximum(a, b)" : "minimum(a, c)";
    if (tensor_at(call, 1) || tensor_at(call, 2)) {
        row.temporaries = has_min && has_max ? 4 : 1;
        return run_row(call, &row);
    }
    tw_dtype dtype = tensor_at(call, 0)->spec.dtype;
    return tw_run_unary(call, &row,
                        dtype == TW_INT32 && has_float_scalar(call) ? TW_FLOAT32 : dtype);
}

#define BOUNDS                                                                                     \
    "Tensor input_tensor, TensorOrScalar? min=None, TensorOrScalar? max=None, "                    \
    "*, " TW_OUTPUT_OPTIONS
#define CHOICES "TensorOrScalar true_value, TensorOrScalar false_value, *, "

const tw_ttnn_op tw_ternary_ops[] = {
    TW_FORMULA_ROW("where", "Tensor predicate, " CHOICES TW_OUTPUT_OPTIONS, where, "where(a, b, c)",
                   TW_ON_32_BITS),
    TW_FORMULA_ROW("experimental.where",
                   "Tensor condition, " CHOICES "DataType? dtype=None, " TW_OUTPUT_OPTIONS,
                   where_of_one_shape, "where(a, b, c)", 0),
    TW_FORMULA_ROW("clamp", BOUNDS, clamp, "clamp(a, b, c)", TW_ON_INT32),
    TW_FORMULA_ROW("clip", BOUNDS, clamp, "clamp(a, b, c)", TW_ON_INT32),
    TW_FORMULA_ROW(
        "addcmul",
        "Tensor input_a, Tensor input_b, Tensor input_c, *, float value=1.0, " TW_OUTPUT_OPTIONS,
        run, "a + value * b * c", 0),
    TW_FORMULA_ROW("addcdiv",
                   "Tensor input_tensor_a, Tensor input_tensor_b, Tensor input_tensor_c, *, float "
                   "value, " TW_MEMORY_OPTION,
                   run, "a + value * b / c", .temporaries = 8),
    TW_FORMULA_ROW("lerp", "Tensor input, Tensor end, TensorOrScalar weight, *, " TW_MEMORY_OPTION,
                   lerp, "a + c * (b - a)", .temporaries = 2, .takes_blocks = true),
    TW_FORMULA_ROW("mac",
                   "Tensor input_tensor_a, TensorOrScalar input_tensor_b|value1, TensorOrScalar "
                   "input_tensor_c|value2, *, " TW_MEMORY_OPTION,
                   run_of_binaries, "a * b + c", TW_ON_INTS, .temporaries = 1,
                   .takes_blocks = true),
    {0},
};
