/* Ops that make a tensor from numbers. Those that leave its values open give zeros. */
#include <math.h>

#include "base/numbers.h"
#include "graph/aten/formulas.h"
#include "graph/aten/movement.h"
#include "ops/sequence.h"

tw_type aten_new_type(const aten_call *call, tw_dtype otherwise)
{
    tw_value like = aten_find_param(call->row, "self") < 0 ? 0 : aten_tensor(call, "self");
    return (tw_type){aten_dtype(call, like ? tw_dtype_of(call->builder, like) : otherwise),
                     aten_find_param(call->row, "size") < 0 ? tw_shape_of(call->builder, like)
                                                            : aten_shape(call, "size")};
}

/* The variant is the value. */
static tw_value constant(tw_builder *builder, aten_call *call)
{
    tw_type type = aten_new_type(call, TW_FLOAT32);
    return aten_spread_number(builder, TW_INT(call->row->variant), type.dtype, type.shape);
}

/* The variant is the position of the value among the arguments. */
static tw_value fill(tw_builder *builder, aten_call *call)
{
    tw_arg value = call->args[call->row->variant];
    if (value.kind == TW_ARG_NONE)
        return tw_builder_fail(builder, TW_ERR_INVALID, "the value is missing");
    tw_type type =
        aten_new_type(call, aten_has(call, "s") ? TW_FLOAT32 : aten_promote(builder, &value, 1));
    if (value.kind == TW_ARG_VALUE)
        return tw_emit_broadcast(builder, tw_emit_cast(builder, value.value, type.dtype),
                                 type.shape);
    return aten_spread_number(builder, value, type.dtype, type.shape);
}

/* Negative if the step leads away from the end, or is zero. */
static int64_t count_steps(int64_t start, int64_t end, int64_t step)
{
    if (step == 0 || (step > 0 ? end < start : end > start))
        return -1;
    uint64_t distance =
        step > 0 ? (uint64_t)end - (uint64_t)start : (uint64_t)start - (uint64_t)end;
    uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    uint64_t count = distance / stride + (distance % stride != 0);
    return count > INT64_MAX ? INT64_MAX : (int64_t)count;
}

static tw_value arange(tw_builder *builder, aten_call *call)
{
    /* A lone argument is the end, even in the place of the start. */
    bool has_both = aten_has(call, "start") && aten_has(call, "end");
    const tw_arg given[] = {has_both ? call->args[0] : TW_INT(0),
                            aten_arg(call, "end", call->args[0]),
                            aten_arg(call, "step", TW_INT(1))};
    bool is_whole = !tw_dtype_is_float(aten_promote(builder, given, 3));
    tw_sequence_params params = {.dtype = aten_dtype(call, is_whole ? TW_INT64 : TW_FLOAT32)};
    tw_scalar start = tw_scalar_of(builder, given[0], is_whole),
              end = tw_scalar_of(builder, given[1], is_whole),
              step = tw_scalar_of(builder, given[2], is_whole);
    if (is_whole) {
        params.count = count_steps(start.integer, end.integer, step.integer);
    } else {
        double steps = (end.real - start.real) / step.real;
        params.count = steps >= 0 && isfinite(steps) ? (int64_t)fmin(ceil(steps), 0x1p62) : -1;
    }
    if (params.count < 0)
        return tw_builder_fail(builder, TW_ERR_INVALID, "the step never leads from start to end");
    params.on_ints = is_whole || !tw_dtype_is_float(params.dtype);
    params.first = tw_scalar_of(builder, given[0], params.on_ints);
    params.step = tw_scalar_of(builder, given[2], params.on_ints);
    return tw_emit(builder, &tw_op_sequence, &params, NULL, 0);
}

static tw_value linspace(tw_builder *builder, aten_call *call)
{
    if (call->args[0].kind == TW_ARG_VALUE || call->args[1].kind == TW_ARG_VALUE)
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED, "start and end must be numbers");
    tw_sequence_params params = {aten_int(call, "steps", -1),
                                 .dtype = aten_dtype(call, TW_FLOAT32)};
    double first =
        tw_scalar_of(builder, aten_rounded_to(builder, call->args[0], params.dtype), false).real;
    params.last =
        tw_scalar_of(builder, aten_rounded_to(builder, call->args[1], params.dtype), false).real;
    double gaps = (double)tw_max(params.count - 1, 1);
    /* With PyTorch's float32 step, positions that are then cut to integers agree with its own. */
    params.step.real = params.dtype == TW_FLOAT32 ? (float)(params.last - first) / (float)gaps
                                                  : (params.last - first) / gaps;
    params.first.real = first;
    params.counted_back = params.count > 1 ? params.count - params.count / 2 : 0;
    return tw_emit(builder, &tw_op_sequence, &params, NULL, 0);
}

static tw_value eye(tw_builder *builder, aten_call *call)
{
    int64_t rows = aten_int(call, "n", -1);
    tw_value down = aten_lay_along(builder, aten_positions(builder, rows), 0, 2);
    tw_value across = aten_positions(builder, aten_int(call, "m", rows));
    return tw_emit_cast(builder,
                        ATEN_INDEX_TEST(builder, "a == b", TW_VALUE(down), TW_VALUE(across)),
                        aten_dtype(call, TW_FLOAT32));
}

/* A stride or a physical layout says only how a tensor is stored. */
const aten_row tw_aten_creation[] = {
    {"empty", "size dtype", constant},
    {"empty_like", "self dtype", constant},
    {"empty_permuted", "size physical_layout dtype", constant},
    {"empty_strided", "size stride dtype", constant},
    {"new_empty", "self size dtype", constant},
    {"new_empty_strided", "self size stride dtype", constant},
    {"zero", "self", constant},
    {"zeros", "size dtype", constant},
    {"zeros_like", "self dtype", constant},
    {"new_zeros", "self size dtype", constant},
    {"ones", "size dtype", constant, .variant = 1},
    {"ones_like", "self dtype", constant, .variant = 1},
    {"new_ones", "self size dtype", constant, .variant = 1},
    {"scalar_tensor", "s dtype", fill},
    {"fill", "self value", fill, .variant = 1},
    {"full", "size fill_value dtype", fill, .variant = 1},
    {"full_like", "self fill_value dtype", fill, .variant = 1},
    {"new_full", "self size fill_value dtype", fill, .variant = 2},
    {"arange", "start end step dtype", arange},
    {"linspace", "start end steps dtype", linspace},
    {"eye", "n m dtype", eye},
    {0},
};
