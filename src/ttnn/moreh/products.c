/* Matrix products, whose leading dimensions broadcast, with their gradients. */
#include "ttnn/products.h"
#include "ttnn/moreh/moreh.h"

typedef enum product_form {
    MATMUL,
    LINEAR, /* the second operand is transposed */
    DOT,    /* the same, for two rows */
} product_form;

typedef struct product {
    product_form form;
    const char *gradients[3]; /* their parameters */
} product;

static tw_view transposed(const tw_view *view)
{
    int64_t order[TW_MAX_RANK], rank = view->shape.rank;
    for (int64_t axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return tw_view_permute(view, order);
}

/* Upstream takes a product of two rows of one length as their dot product. */
static bool is_dot(const tw_shape *a, const tw_shape *b)
{
    return a->rank == 4 && tw_shape_equal(a, b) && tw_shape_count(a) == a->dims[3];
}

/* The two matrices from parameter `first` on. */
static tw_status read_matrices(tw_call *call, size_t first, tw_view *out_views, bool *out_turned)
{
    product_form form = ((const product *)call->op->variant)->form;
    TW_TRY(tw_moreh_check(call, form == DOT ? TW_TAKES_BFLOAT8 | TW_TAKES_INT32 : 0));
    for (size_t i = 0; i < 2; i++) {
        const char *name = call->args.schema->params[first + i].name;
        TW_TRY(tw_operand_view(call, name, NULL, &out_views[i]));
        TW_NEED(call, out_views[i].shape.rank >= 2, "%s must have a rank of 2 or more", name);
    }
    bool are_rows = is_dot(&out_views[0].shape, &out_views[1].shape);
    TW_NEED(call, form != DOT || are_rows, "both operands must be [1, 1, 1, K], not %s and %s",
            tw_shape_text(&out_views[0].shape).text, tw_shape_text(&out_views[1].shape).text);
    bool turns_first = tw_fields_flag(&call->args, "transpose_input");
    *out_turned = form != MATMUL || tw_fields_flag(&call->args, "transpose_other") ||
                  (are_rows && !turns_first);
    if (turns_first)
        out_views[0] = transposed(&out_views[0]);
    if (*out_turned)
        out_views[1] = transposed(&out_views[1]);
    return TW_OK;
}

static tw_status infer_product(tw_call *call, const tw_view *matrices, tw_type *out_type)
{
    tw_epilogue epilogue = {.dtype = TW_FLOAT32};
    return tw_op_infer(&tw_op_matmul, &(tw_op_args){&epilogue, matrices, 2}, out_type, call->err);
}

/* In float32 scratch memory. */
static tw_status multiply(tw_call *call, tw_view a, tw_view b, tw_view *out_view)
{
    tw_compute_config config = tw_fields_compute(&call->args, "compute_kernel_config",
                                                 (tw_compute_config){.fidelity = TW_HIFI4});
    TW_TRY(tw_call_apply_fidelity(call, config.fidelity, &a, &b));
    tw_view matrices[] = {a, b};
    tw_type type;
    TW_TRY(infer_product(call, matrices, &type));
    TW_TRY(tw_call_scratch(call, type, out_view));
    tw_epilogue epilogue = {.dtype = TW_FLOAT32};
    return tw_call_run(call, &tw_op_matmul, &(tw_op_args){&epilogue, matrices, 2}, out_view);
}

static tw_status forward(tw_call *call)
{
    tw_view matrices[2], bias, sums;
    bool is_turned;
    TW_TRY(read_matrices(call, 0, matrices, &is_turned));
    TW_TRY(tw_operand_view(call, "bias", NULL, &bias));
    TW_NEED(call, !tw_view_is_present(&bias) || (bias.shape.rank == 2 && bias.shape.dims[0] == 1),
            "bias must be [1, N] or [1, 1], not %s", tw_shape_text(&bias.shape).text);
    TW_TRY(multiply(call, matrices[0], matrices[1], &sums));
    tw_moreh_result result = {"output", sums.shape,
                              .dtype = tw_fields_dtype(&call->args, "dtype", TW_DTYPE_NONE)};
    return tw_moreh_return(
        call, result, TW_FORMULA("sums + b", {"sums", .view = &sums}, {"b", TW_FLOAT(0), &bias}));
}

/* Returns `terms`, summed over the axes along which an operand of `shape` was broadcast. */
static tw_status return_gradient(tw_call *call, int index, const tw_view *terms,
                                 const tw_shape *shape)
{
    const product *row = call->op->variant;
    tw_shape padded = tw_shape_with_rank(shape, terms->shape.rank);
    tw_reduce_params params = {.fn = TW_FN_ADD, .dtype = TW_FLOAT32};
    for (int64_t axis = 0; axis < padded.rank; axis++)
        params.axes |= (padded.dims[axis] == 1) << axis;
    tw_moreh_result result = {row->gradients[index], *shape, &padded};
    tw_view output;
    TW_TRY(tw_moreh_return_view(call, result, &output));
    return tw_call_run(call, &tw_op_reduce, &(tw_op_args){&params, terms, 1}, &output);
}

static tw_status backward(tw_call *call)
{
    const product *row = call->op->variant;
    tw_view matrices[2], grad;
    tw_type type;
    bool is_turned;
    TW_TRY(read_matrices(call, 1, matrices, &is_turned));
    TW_TRY(infer_product(call, matrices, &type));
    TW_TRY(tw_operand_view(call, "output_grad", &type.shape, &grad));

    int count = row->gradients[2] ? 3 : 2;
    for (int i = 0; i < count; i++) {
        const tw_tensor *given = tw_fields_tensor(&call->args, row->gradients[i]);
        bool is_required;
        TW_TRY(tw_moreh_is_required(call, (size_t)i, (size_t)count, given || row->form != DOT,
                                    &is_required));
        if (!is_required) {
            TW_TRY(tw_call_return_in(call, NULL, TW_NONE));
            continue;
        }
        TW_NEED(call, given, "%s is required, so a tensor must be given for it", row->gradients[i]);
        tw_view terms = grad;
        if (i == 0)
            TW_TRY(multiply(call, grad, transposed(&matrices[1]), &terms));
        else if (i == 1 && is_turned)
            TW_TRY(multiply(call, transposed(&grad), matrices[0], &terms));
        else if (i == 1)
            TW_TRY(multiply(call, transposed(&matrices[0]), grad, &terms));
        tw_shape of_bias = TW_SHAPE(1, tw_shape_back(&given->spec.shape, -1));
        TW_NEED(call,
                i < 2 || of_bias.dims[1] == 1 || of_bias.dims[1] == tw_shape_back(&grad.shape, -1),
                "bias_grad must be [1, 1] or as wide as output_grad, not %s",
                tw_shape_text(&given->spec.shape).text);
        const tw_shape *shape =
            i == 2 ? &of_bias : &tw_fields_at(&call->args, (size_t)i + 1)->tensor->spec.shape;
        TW_TRY(return_gradient(call, i, &terms, shape));
    }
    return TW_OK;
}

#define PRODUCT(...) (&(const product){__VA_ARGS__})
#define OUTPUT "Tensor? output=None, "
#define REQUIRED "bool[]? are_required_outputs=None, "
#define GRADIENTS_DOC "The gradients of the operands, in the tensors that are given for them."

const tw_ttnn_op tw_moreh_product_ops[] = {
    {"moreh_bmm", "Tensor input, Tensor mat2, *, " OUTPUT TW_MOREH_OPTIONS, forward,
     PRODUCT(MATMUL), "A batch of matrix products."},
    {"moreh_bmm_backward",
     "Tensor output_grad, Tensor input, Tensor mat2, *, " REQUIRED
     "Tensor? input_grad=None, Tensor? mat2_grad=None, MemoryConfig? "
     "input_grad_memory_config=None, "
     "MemoryConfig? mat2_grad_memory_config=None, " TW_MOREH_KERNEL,
     backward, PRODUCT(MATMUL, {"input_grad", "mat2_grad"}), GRADIENTS_DOC, .returns_list = true},
    {"moreh_dot",
     "Tensor input_tensor_a, Tensor input_tensor_b, *, " OUTPUT
     "DataType? dtype=None, " TW_MOREH_OPTIONS,
     forward, PRODUCT(DOT), "The dot product of two rows."},
    {"moreh_dot_backward",
     "Tensor output_grad, Tensor input, Tensor other, *, Tensor? input_grad=None, "
     "Tensor? other_grad=None, MemoryConfig? memory_config=None",
     backward, PRODUCT(DOT, {"input_grad", "other_grad"}), GRADIENTS_DOC, .returns_list = true},
    {"moreh_linear", "Tensor input, Tensor weight, *, Tensor? bias=None, " OUTPUT TW_MOREH_OPTIONS,
     forward, PRODUCT(LINEAR), "input times the transposed weight, plus bias."},
    {"moreh_linear_backward",
     "Tensor output_grad, Tensor input, Tensor weight, " REQUIRED
     "Tensor? bias=None, Tensor? input_grad=None, Tensor? weight_grad=None, Tensor? "
     "bias_grad=None, "
     "MemoryConfig? input_grad_memory_config=None, MemoryConfig? weight_grad_memory_config=None, "
     "MemoryConfig? bias_grad_memory_config=None, " TW_MOREH_KERNEL,
     backward, PRODUCT(LINEAR, {"input_grad", "weight_grad", "bias_grad"}), GRADIENTS_DOC,
     .returns_list = true},
    {"moreh_matmul",
     "Tensor input, Tensor other, *, bool transpose_input=False, bool "
     "transpose_other=False, " OUTPUT "Tensor? bias=None, " TW_MOREH_OPTIONS,
     forward, PRODUCT(MATMUL), "The matrix product, plus bias."},
    {"moreh_matmul_backward",
     "Tensor output_grad, Tensor input_a, Tensor input_b, *, " REQUIRED
     "Tensor? input_a_grad=None, Tensor? input_b_grad=None, " TW_MOREH_OPTIONS,
     backward, PRODUCT(MATMUL, {"input_a_grad", "input_b_grad"}), GRADIENTS_DOC,
     .returns_list = true},
    {0},
};
