/* Sums, means, norms and softmax, with their gradients. */
#include <math.h>

#include "ttnn/moreh/moreh.h"

typedef enum reduction {
    SUM,
    MEAN,
    NORM
} reduction;

static tw_status reduce(tw_call *call)
{
    reduction kind = *(const reduction *)call->op->variant;
    TW_TRY(tw_moreh_check(call, kind == SUM ? TW_TAKES_INT32 : 0));
    const tw_spec *spec = &tw_first_operand(call)->spec;
    int32_t axes;
    TW_TRY(tw_read_axes(call, "dim", spec->shape.rank, &axes));

    /* The two dimensions of a tile stay, whatever keepdim says. */
    tw_shape kept = tw_shape_reduced(&spec->shape, axes, true);
    int32_t dropped = axes & ((1 << tw_max(kept.rank - 2, 0)) - 1);
    tw_moreh_result result = {
        "output", tw_shape_reduced(&kept, dropped, tw_fields_flag(&call->args, "keepdim")), &kept};

    /* Upstream takes one axis at a time, from the last; the first temporary is the largest. */
    tw_tensor *temporary = NULL;
    if (axes & (axes - 1)) {
        int32_t last = 1 << (31 - __builtin_clz((unsigned)axes));
        TW_TRY(
            tw_call_hold_next(call, spec, tw_shape_reduced(&spec->shape, last, true), &temporary));
    }
    tw_view input, output;
    TW_TRY(tw_operand_view(call, "input", NULL, &input));
    if (kind == NORM) {
        TW_TRY(tw_moreh_norm(call, &input, tw_fields_number(&call->args, "p", 2), axes, &output));
        return tw_moreh_return(call, result, TW_FORMULA("norm", {"norm", .view = &output}));
    }
    TW_TRY(tw_moreh_return_view(call, result, &output));
    tw_reduce_params params = {
        .fn = TW_FN_ADD, .mean = kind == MEAN, .axes = axes, .dtype = output.dtype};
    return tw_call_run(call, &tw_op_reduce, &(tw_op_args){&params, &input, 1}, &output);
}

static tw_status read_input_shape(tw_call *call, tw_shape *out_shape)
{
    const tw_tensor *like = tw_fields_tensor(&call->args, "input");
    like = like ? like : tw_fields_tensor(&call->args, "input_grad");
    if (like) {
        *out_shape = like->spec.shape;
        return TW_OK;
    }
    TW_NEED(call, tw_fields_has(&call->args, "input_grad_shape"),
            "nothing gives the shape of the input; pass input_grad");
    return tw_fields_shape(&call->args, "input_grad_shape", out_shape, call->err);
}

static tw_status return_norm_gradient(tw_call *call, tw_moreh_result result, int32_t axes,
                                      const tw_view *grad)
{
    double p = tw_fields_number(&call->args, "p", 2);
    tw_view norm, ties = {0};
    TW_TRY(tw_operand_view(call, "output", &grad->shape, &norm));
    const tw_binding *names =
        TW_BINDINGS({"g", .view = grad}, {"norm", .view = &norm}, {"ties", .view = &ties});
    if (isinf(p))
        TW_TRY(tw_formula_reduce(call, (tw_formula){"abs(input) == norm", names}, TW_FN_ADD, axes,
                                 &ties));
    const char *text = isinf(p) ? "where(abs(input) == norm, g * sign(input) / ties, 0)"
                       : p == 0
                           ? "0"
                           : "where(input, g * sign(input) * pow(abs(input) / norm, p - 1), 0)";
    return tw_moreh_return(call, result, (tw_formula){text, names});
}

static tw_status reduce_backward(tw_call *call)
{
    reduction kind = *(const reduction *)call->op->variant;
    tw_moreh_result result = {"input_grad"};
    int32_t axes;
    TW_TRY(tw_moreh_check(call, 0));
    TW_TRY(read_input_shape(call, &result.shape));
    TW_TRY(tw_read_axes(call, "dim", result.shape.rank, &axes));
    tw_shape kept = tw_shape_reduced(&result.shape, axes, true);
    tw_view grad;
    TW_TRY(tw_operand_view(call, "output_grad", &kept, &grad));
    if (kind == NORM)
        return return_norm_gradient(call, result, axes, &grad);
    tw_shape reduced = tw_shape_reduced(&result.shape, ~axes, true);
    return tw_moreh_return(call, result,
                           TW_FORMULA(kind == MEAN ? "g / count" : "g", {"g", .view = &grad},
                                      {"count", TW_INT(tw_shape_count(&reduced))}));
}

/* In the order of their enums. */
enum {
    SOFTMAX,
    SOFTMIN,
    LOGSOFTMAX
};
enum {
    ANY_STRATEGY,
    SMALL_W,
    SMALL_H,
    LARGE_W,
    LARGE_H,
    LARGE_C
};

static tw_status read_softmax_axis(tw_call *call, int32_t *out_axis)
{
    int64_t dim = tw_fields_int(&call->args, "dim"), rank = tw_first_operand(call)->spec.shape.rank;
    TW_NEED(call, dim >= 0 && dim < rank,
            "dim %" PRId64 " should be less than output tensor rank %" PRId64 ", and not negative",
            dim, rank);
    int strategy = tw_fields_enum(&call->args, "strategy", ANY_STRATEGY);
    bool suits = dim == rank - 1   ? strategy == SMALL_W || strategy == LARGE_W
                 : dim == rank - 2 ? strategy == SMALL_H || strategy == LARGE_H
                                   : strategy == LARGE_C;
    TW_NEED(call, suits || strategy == ANY_STRATEGY,
            "Invalid parallelization strategy for dim %" PRId64
            ": W is for the last dimension, H for the one before, and C for the rest",
            dim);
    *out_axis = (int32_t)dim;
    return TW_OK;
}

static tw_status softmax(tw_call *call)
{
    int op = tw_fields_enum(&call->args, "op", SOFTMAX);
    tw_softmax_params params = {.log = op == LOGSOFTMAX};
    TW_TRY(tw_moreh_check(call, TW_TAKES_BFLOAT8 | TW_TAKES_FLOAT32));
    TW_TRY(read_softmax_axis(call, &params.axis));
    tw_view input, output;
    TW_TRY(op == SOFTMIN ? tw_formula_view(call, (tw_formula){"-input_tensor"}, &input)
                         : tw_operand_view(call, "input_tensor", NULL, &input));
    TW_TRY(tw_moreh_return_view(call, (tw_moreh_result){"output_tensor", input.shape}, &output));
    return tw_call_run(call, &tw_op_softmax, &(tw_op_args){&params, &input, 1}, &output);
}

static tw_status softmax_backward(tw_call *call)
{
    /* What is summed along the axis, and the gradient. */
    static const char *const formulas[][2] = {
        [SOFTMAX] = {"g * y", "y * (g - sum)"},
        [SOFTMIN] = {"g * y", "y * (sum - g)"},
        [LOGSOFTMAX] = {"g", "g - exp(y) * sum"},
    };
    const char *const *texts = formulas[tw_fields_enum(&call->args, "op", SOFTMAX)];
    int32_t axis;
    TW_TRY(tw_moreh_check(call, TW_TAKES_BFLOAT8));
    TW_TRY(read_softmax_axis(call, &axis));
    tw_view y, grad, sum;
    TW_TRY(tw_operand_view(call, "output_tensor", NULL, &y));
    TW_TRY(tw_operand_view(call, "output_grad_tensor", &y.shape, &grad));
    const tw_binding *names =
        TW_BINDINGS({"y", .view = &y}, {"g", .view = &grad}, {"sum", .view = &sum});
    TW_TRY(tw_formula_reduce(call, (tw_formula){texts[0], names}, TW_FN_ADD, 1 << axis, &sum));
    return tw_moreh_return(call, (tw_moreh_result){"input_grad_tensor", y.shape},
                           (tw_formula){texts[1], names});
}

#define KIND(kind) (&(const reduction){kind})
#define OUTPUT "Tensor? output=None, " TW_MOREH_OPTIONS
#define INPUT_GRAD "Tensor? input_grad=None, " TW_MOREH_OPTIONS
#define SOFTMAX_ROWS(name, op)                                                                     \
    {"moreh_" name,                                                                                \
     "Tensor input_tensor, int dim, *, Tensor? output_tensor=None, MorehSoftmaxOp op=" op          \
     ", MorehSoftmaxOpParallelizationStrategy strategy=NONE, " TW_MOREH_OPTIONS,                   \
     softmax, .doc = "The " name " along dim."},                                                   \
        {"moreh_" name "_backward",                                                                \
         "Tensor output_tensor, Tensor output_grad_tensor, int dim, *, "                           \
         "Tensor? input_grad_tensor=None, MorehSoftmaxBackwardOp op=" op                           \
         ", MorehSoftmaxBackwardOpParallelizationStrategy strategy=NONE, " TW_MOREH_OPTIONS,       \
         softmax_backward, .doc = "The gradient of " name ", from its result."}

const tw_ttnn_op tw_moreh_reduction_ops[] = {
    {"moreh_mean",
     "Tensor input, *, int[]? dim, bool keepdim=False, Unsupported divisor=None, " OUTPUT, reduce,
     KIND(MEAN), "The mean over dim. The last two dimensions always stay."},
    {"moreh_mean_backward",
     "Tensor output_grad, *, int[]? dim, bool keepdim, size[]? input_grad_shape=None, " INPUT_GRAD,
     reduce_backward, KIND(MEAN), "The gradient of a mean."},
    {"moreh_norm", "Tensor input, float p, *, int[]? dim=None, bool keepdim=False, " OUTPUT, reduce,
     KIND(NORM), "The p-norm over dim. The last two dimensions always stay."},
    {"moreh_norm_backward",
     "Tensor input, Tensor output, Tensor output_grad, float p, *, int[]? dim=None, "
     "bool keepdim=False, " INPUT_GRAD,
     reduce_backward, KIND(NORM), "The gradient of a p-norm."},
    {"moreh_sum", "Tensor input, int[]? dim, *, bool keepdim=False, " OUTPUT, reduce, KIND(SUM),
     "The sum over dim. The last two dimensions always stay."},
    {"moreh_sum_backward",
     "Tensor output_grad, *, Tensor? input=None, int[]? dim=None, bool keepdim=False, " INPUT_GRAD,
     reduce_backward, KIND(SUM), "The gradient of a sum."},
    SOFTMAX_ROWS("logsoftmax", "LOGSOFTMAX"),
    SOFTMAX_ROWS("softmax", "SOFTMAX"),
    SOFTMAX_ROWS("softmin", "SOFTMIN"),
    {0},
};
