/* Formulas of parts or rearrangements of their operands: gates, triangles and outer products. */
#include "base/numbers.h"
#include "ttnn/eltwise/rows.h"

static tw_tensor *operand(const tw_call *call, size_t index)
{
    return tw_fields_at(&call->args, index)->tensor;
}

/* `views` are a, b and c. */
static tw_status finish_in(tw_call *call, const char *formula, const tw_view *views, int count,
                           const tw_spec *spec)
{
    tw_eltwise eltwise = tw_eltwise_begin(spec->dtype);
    eltwise.expr.input_count = (uint8_t)count;
    tw_tensor *result;
    TW_TRY(
        tw_eltwise_formula(call, &eltwise, formula, TW_NAMES({"a", 0}, {"b", 1}, {"c", 2}), NULL));
    TW_TRY(tw_row_compute(call, call->op->variant, &eltwise, views, spec, &result));
    return tw_call_return(call, result);
}

/* The row's formula, into tiles that follow the first operand. */
static tw_status finish(tw_call *call, const tw_view *views, int count, const tw_shape *shape)
{
    const tw_spec *input = &operand(call, 0)->spec;
    tw_spec spec = {input->dtype, *shape, TW_TILED};
    tw_call_place(call, input, &spec);
    return finish_in(call, ((const tw_formula_row *)call->op->variant)->formula, views, count,
                     &spec);
}

static tw_status view_tiles(tw_call *call, size_t index, tw_view *out_view)
{
    TW_TRY(tw_call_need_tiles(call, operand(call, index), call->args.schema->params[index].name));
    return tw_call_view(call, operand(call, index), out_view);
}

/* Integers that rise by one from `first`. */
static tw_status count_from(tw_call *call, int64_t first, tw_shape shape, tw_view *out_view)
{
    TW_TRY(tw_call_scratch(call, (tw_type){TW_INT32, shape}, out_view));
    for (int64_t i = 0, count = call->is_dry ? 0 : tw_shape_count(&shape); i < count; i++)
        ((int32_t *)out_view->data)[i] = (int32_t)(first + i);
    return TW_OK;
}

static tw_status gate(tw_call *call)
{
    tw_view input;
    TW_TRY(view_tiles(call, 0, &input));
    int64_t dim = tw_fields_int(&call->args, "dim"), half = tw_shape_back(&input.shape, -1) / 2;
    if (input.shape.rank != 4 || (dim != -1 && dim != 3))
        return tw_refuse(
            call, "only the last dim of a tensor of rank 4 can be split, and input_tensor is %s",
            tw_shape_text(&input.shape).text);
    if (input.shape.dims[3] % (2 * TW_TILE_SIZE))
        return tw_refuse(call,
                         "Split tensor dimension should be in full tile, so the width of %s must "
                         "be a multiple of 64",
                         tw_shape_text(&input.shape).text);
    tw_view halves[] = {tw_view_slice(&input, 3, 0, half, 1),
                        tw_view_slice(&input, 3, half, half, 1)};
    return finish(call, halves, 2, &halves[0].shape);
}

static tw_status triangle(tw_call *call)
{
    tw_view views[3];
    TW_TRY(tw_call_view(call, operand(call, 0), &views[0]));
    const tw_shape *shape = &views[0].shape;
    if (shape->rank < 2)
        return tw_refuse(call, "input_tensor must have rank 2 or more, and is %s",
                         tw_shape_text(shape).text);
    int64_t height = tw_shape_back(shape, -2), width = tw_shape_back(shape, -1);
    if (height + width > 1 << 24)
        return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                       "Tilework takes at most 2^24 rows and columns together");
    int64_t diagonal = tw_min(tw_max(tw_fields_int(&call->args, "diagonal"), -height), width);
    TW_TRY(count_from(call, diagonal, TW_SHAPE(height, 1), &views[1]));
    TW_TRY(count_from(call, 0, TW_SHAPE(width), &views[2]));
    return finish(call, views, 3, shape);
}

static tw_status outer(tw_call *call)
{
    tw_view views[2];
    int64_t counts[2];
    for (size_t i = 0; i < 2; i++) {
        TW_TRY(tw_call_need_floats(call, operand(call, i), call->args.schema->params[i].name));
        TW_TRY(tw_call_view(call, operand(call, i), &views[i]));
        int long_dims = 0;
        for (int64_t axis = 0; axis < views[i].shape.rank; axis++)
            long_dims += views[i].shape.dims[axis] != 1;
        if (views[i].shape.rank != 4 || long_dims > 1)
            return tw_refuse(call,
                             "3 dimensions are required to be 1 for use with outer product; "
                             "reshape %s to [1, 1, 1, n]",
                             tw_shape_text(&views[i].shape).text);
        counts[i] = tw_shape_count(&views[i].shape);
        TW_TRY(tw_call_reshape_view(call, &views[i],
                                    &TW_SHAPE(1, 1, i ? 1 : counts[i], i ? counts[i] : 1)));
    }
    tw_spec spec = {operand(call, 0)->spec.dtype, TW_SHAPE(1, 1, counts[0], counts[1]), TW_TILED};
    spec.memory = tw_fields_memory(&call->args, "memory_config", &tw_dram);
    return finish_in(call, "a * b", views, 2, &spec);
}

static tw_status prelu_by_channel(tw_call *call)
{
    tw_view views[2];
    TW_TRY(view_tiles(call, 0, &views[0]));
    TW_TRY(tw_call_view(call, operand(call, 1), &views[1]));
    const tw_shape *shape = &views[0].shape;
    if (shape->rank < 2 || shape->dims[1] != tw_shape_count(&views[1].shape))
        return tw_refuse(call,
                         "Mismatch of parameter numbers and input channel size: weight is %s, and "
                         "needs a value for each index of dimension 1 of %s",
                         tw_shape_text(&views[1].shape).text, tw_shape_text(shape).text);
    tw_shape channels = tw_shape_with_rank(&(tw_shape){0}, shape->rank);
    channels.dims[1] = shape->dims[1];
    TW_TRY(tw_call_reshape_view(call, &views[1], &channels));
    return finish(call, views, 2, shape);
}

static const char *const bcast_formulas[] = {"a + b", "a - b", "a * b"};
const char *const tw_bcast_maths[] = {"ADD", "SUB", "MUL", NULL};
const char *const tw_bcast_dims[] = {"H", "W", "HW", NULL};

/* Only the first row, column or value of each matrix of `b` counts. */
static tw_status take_first(tw_call *call, const tw_view *a, tw_view *b, int64_t back, bool repeats)
{
    int64_t size = tw_shape_back(&b->shape, back),
            wanted = repeats ? 1 : tw_shape_back(&a->shape, back);
    if (tw_div_up(size, TW_TILE_SIZE) != tw_div_up(wanted, TW_TILE_SIZE) || size < wanted)
        return tw_refuse(call, "Input tensor B %s must equal %s: input_a is %s and input_b is %s",
                         back == -1 ? "width" : "height",
                         repeats ? "one tile" : "that of input tensor A",
                         tw_shape_text(&a->shape).text, tw_shape_text(&b->shape).text);
    if (size > wanted)
        *b = tw_view_slice(b, b->shape.rank + back, 0, wanted, 1);
    return TW_OK;
}

/* The rows of a sharded `a`, whatever its own batches, are shared evenly among those of `b`. */
static tw_status share_rows(tw_call *call, tw_view *a, tw_view *b)
{
    int64_t width = tw_shape_back(&a->shape, -1), batches = tw_shape_count(&b->shape) / width;
    int64_t rows = tw_shape_count(&a->shape) / width;
    if (rows % (batches * TW_TILE_SIZE))
        return tw_refuse(call,
                         "N*C*H of input0 must be divisible by batch size of input1, in whole "
                         "tiles, but the shapes are %s and %s",
                         tw_shape_text(&a->shape).text, tw_shape_text(&b->shape).text);
    TW_TRY(tw_call_reshape_view(call, a, &TW_SHAPE(batches, rows / batches, width)));
    return tw_call_reshape_view(call, b, &TW_SHAPE(batches, 1, width));
}

static tw_status bcast(tw_call *call)
{
    tw_view views[2];
    for (size_t i = 0; i < 2; i++) {
        TW_TRY(tw_call_need_floats(call, operand(call, i), call->args.schema->params[i].name));
        TW_TRY(tw_call_view(call, operand(call, i), &views[i]));
    }
    enum {
        ROWS,
        COLUMNS
    };
    int dim = tw_fields_enum(&call->args, "dim", 0);
    const tw_spec *input = &operand(call, 0)->spec;
    if (dim == COLUMNS && tw_memory_is_sharded(&input->memory))
        return tw_refuse(
            call, "Bcast does not currently support input0 sharding along W; interleave input_a");
    TW_TRY(take_first(call, &views[0], &views[1], -2, dim != COLUMNS));
    TW_TRY(take_first(call, &views[0], &views[1], -1, dim != ROWS));
    tw_spec spec = {input->dtype, input->shape, TW_TILED};
    bool matches = tw_shape_broadcast(&input->shape, &views[1].shape, &spec.shape) &&
                   tw_shape_count(&spec.shape) == tw_shape_count(&input->shape);
    if (!matches && dim == ROWS && tw_memory_is_sharded(&input->memory) &&
        tw_shape_count(&input->shape) > 0 && tw_shape_count(&views[1].shape) > 0)
        TW_TRY(share_rows(call, &views[0], &views[1]));
    else if (!matches)
        return tw_refuse(call,
                         "Broadcast with batch is currently only supported when bN*bC=1 or N & C "
                         "match, but the shapes are %s and %s",
                         tw_shape_text(&input->shape).text,
                         tw_shape_text(&operand(call, 1)->spec.shape).text);
    spec.shape = input->shape;
    tw_call_place(call, input, &spec);
    return finish_in(call, bcast_formulas[tw_fields_enum(&call->args, "math_op", 0)], views, 2,
                     &spec);
}

static tw_status prelu(tw_call *call)
{
    tw_items weight = tw_fields_items(&call->args, "weight");
    if (weight.count != 1)
        return tw_refuse(call, "weight must be a tensor, a number or a list of one number");
    tw_tensor *result;
    TW_TRY(tw_call_step(
        call, "leaky_relu",
        TW_ARGS(TW_TENSOR(operand(call, 0)), tw_named(NULL, weight.items[0]),
                tw_named("memory_config", *tw_fields_get(&call->args, "memory_config"))),
        &result));
    return tw_call_return(call, result);
}

static tw_status polyval(tw_call *call)
{
    tw_items coefficients = tw_fields_items(&call->args, "coeffs");
    if (coefficients.count == 0)
        return tw_refuse(call, "coeffs should be 1 or more coefficients");
    const tw_spec *input = &operand(call, 0)->spec;
    tw_eltwise eltwise = tw_eltwise_begin(input->dtype);
    int x = tw_eltwise_input(&eltwise, operand(call, 0)), sum = x, next;
    for (size_t i = 0; i < coefficients.count; i++) {
        TW_TRY(tw_eltwise_operand(call, &eltwise, &coefficients.items[i], &next));
        TW_TRY(tw_eltwise_formula(call, &eltwise, i ? "sum * x + next" : "next",
                                  TW_NAMES({"x", x}, {"sum", sum}, {"next", next}), &sum));
    }
    tw_spec spec = *input;
    tw_tensor *result;
    tw_call_place(call, input, &spec);
    TW_TRY(tw_row_compute(call, call->op->variant, &eltwise, NULL, &spec, &result));
    return tw_call_return(call, result);
}

#define RULE(...) (&(const tw_formula_row){__VA_ARGS__})
#define GATE(name, function)                                                                       \
    {name, "Tensor input_tensor, int dim=-1, *, " TW_MEMORY_OPTION, gate,                          \
     RULE("a * " function "(b)", .temporaries = 3),                                                \
     "The first half of the last dimension times " function " of the second."}
#define TRIANGLE "Tensor input_tensor, *, int diagonal=0, " TW_MEMORY_OPTION

const tw_ttnn_op tw_eltwise_view_ops[] = {
    GATE("glu", "sigmoid"),
    GATE("reglu", "relu"),
    GATE("geglu", "gelu"),
    GATE("swiglu", "silu"),
    {"tril", TRIANGLE, triangle, RULE("where(c <= b, a, 0)", .temporaries = 1),
     "Zeroes each matrix above its `diagonal`."},
    {"triu", TRIANGLE, triangle, RULE("where(c >= b, a, 0)", .temporaries = 1),
     "Zeroes each matrix below its `diagonal`."},
    {"outer", "Tensor input_tensor_a, Tensor input_tensor_b, *, " TW_MEMORY_OPTION, outer, RULE(0),
     "The outer product of two vectors of rank 4, as [1, 1, n, m]."},
    {"prelu", "Tensor input_tensor_a, Tensor weight, *, " TW_MEMORY_OPTION, prelu_by_channel,
     RULE("leaky_relu(a, b)", .temporaries = 2),
     "Multiplies negative elements by the weight of their index in dimension 1."},
    {"prelu", "Tensor input_tensor_a, float[] weight, *, " TW_MEMORY_OPTION, prelu,
     .doc = "Multiplies negative elements by one weight."},
    {"bcast",
     "Tensor input_a, Tensor input_b, BcastOpMath math_op, BcastOpDim dim, *, " TW_OUTPUT_OPTIONS,
     bcast, RULE(0),
     "Adds, subtracts or multiplies by the first row (H), column (W) or value (HW) of `input_b`."},
    {"polyval", "Tensor input_tensor_a, float[] coeffs, *, " TW_MEMORY_OPTION, polyval,
     RULE(NULL, TW_ON_INTS, 1),
     "The polynomial with these coefficients, highest power first; at most 16 of them."},
    {0},
};
