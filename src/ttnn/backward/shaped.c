/* The gradients of ops that change shapes. */
#include <inttypes.h>

#include "ttnn/backward/backward.h"

static tw_status return_part(tw_call *call, int index, const tw_view *part, const tw_spec *like)
{
    bool is_required;
    TW_TRY(tw_backward_is_required(call, index, &is_required));
    if (!is_required)
        return tw_call_return_in(call, NULL, TW_NONE);
    tw_spec spec = {.dtype = like->dtype, .shape = like->shape, .layout = like->layout};
    tw_tensor *result;
    tw_call_place(call, like, &spec);
    TW_TRY(tw_call_output(call, tw_backward_output_name(call, index), &spec, &result));
    TW_TRY(tw_call_stream(call, 1, part->dtype, result));
    TW_TRY(tw_call_copy(call, part, result));
    return tw_call_return(call, result);
}

static tw_status concat_bw(tw_call *call)
{
    tw_tensor *grad = tw_fields_tensor(&call->args, "grad_tensor");
    const tw_spec *a = &tw_fields_tensor(&call->args, "input_tensor_a")->spec,
                  *b = &tw_fields_tensor(&call->args, "input_tensor_b")->spec;
    int64_t dim = tw_fields_int(&call->args, "dim"), rank = a->shape.rank, axis;
    TW_TRY(tw_axis_of(dim, rank, &axis, call->err));
    int64_t first = a->shape.dims[axis], second = b->shape.dims[axis];
    tw_shape after_a = a->shape, after_b = b->shape;
    after_a.dims[axis] = after_b.dims[axis] = first + second;
    if (rank == 0 || !tw_shape_equal(&after_a, &grad->spec.shape) ||
        !tw_shape_equal(&after_b, &grad->spec.shape))
        return tw_refuse(call,
                         "grad_tensor is %s, which is not %s and %s joined along dim %" PRId64,
                         tw_shape_text(&grad->spec.shape).text, tw_shape_text(&a->shape).text,
                         tw_shape_text(&b->shape).text, dim);
    bool is_padded = a->layout == TW_TILED && axis >= rank - 2 && first % TW_TILE_SIZE != 0;
    if (rank != 4 || dim < 0 || is_padded)
        TW_TRY(tw_call_warn(call, "a card cuts in the right place only at rank 4, with a dim from "
                                  "0 to 3, and between tiles; use ttnn.slice"));

    tw_view whole;
    TW_TRY(tw_call_view(call, grad, &whole));
    tw_view parts[] = {tw_view_slice(&whole, axis, 0, first, 1),
                       tw_view_slice(&whole, axis, first, second, 1)};
    TW_TRY(return_part(call, 0, &parts[0], a));
    return return_part(call, 1, &parts[1], b);
}

static tw_status repeat_bw(tw_call *call)
{
    tw_tensor *grad = tw_fields_tensor(&call->args, "grad_tensor"), *result;
    const tw_spec *input = &tw_fields_tensor(&call->args, "input_tensor")->spec;
    tw_shape counts, split = {.rank = 8};
    TW_TRY(tw_fields_shape(&call->args, "shape", &counts, call->err));
    TW_TRY(tw_call_need_floats(call, grad, "grad_tensor"));
    if (input->shape.rank != 4 || counts.rank != 4 || input->shape.dims[0] != 1)
        return tw_refuse(call,
                         "Input shape[0] must be 1 and both ranks 4, but input_tensor is %s "
                         "and shape is %s",
                         tw_shape_text(&input->shape).text, tw_shape_text(&counts).text);
    tw_shape repeated = counts;
    for (int64_t axis = 0; axis < 4; axis++) {
        split.dims[2 * axis] = counts.dims[axis];
        split.dims[2 * axis + 1] = input->shape.dims[axis];
        if (__builtin_mul_overflow(counts.dims[axis], input->shape.dims[axis],
                                   &repeated.dims[axis]))
            repeated.dims[axis] = INT64_MAX;
    }
    if (!tw_shape_equal(&repeated, &grad->spec.shape))
        return tw_refuse(call, "grad_tensor is %s, but the repeated input is %s",
                         tw_shape_text(&grad->spec.shape).text, tw_shape_text(&repeated).text);
    int64_t copies = tw_shape_count(&counts);
    bool is_along_ones =
        counts.dims[0] == copies || (counts.dims[1] == copies && input->shape.dims[1] == 1);
    if (copies == 1 || (copies > 1 && !is_along_ones))
        TW_TRY(tw_call_warn(call, "a card takes only repeats of one dimension of size 1, the first "
                                  "or the second; use ttnn.reshape and ttnn.sum"));

    tw_view view, sums;
    TW_TRY(tw_call_view(call, grad, &view));
    TW_TRY(tw_call_reshape_view(call, &view, &split));
    TW_TRY(tw_formula_reduce(call, TW_FORMULA("g", {"g", .view = &view}), TW_FN_ADD, 0x55, &sums));
    TW_TRY(tw_call_reshape_view(call, &sums, &input->shape));
    TW_TRY(tw_formula_result(call, TW_FORMULA("g", {"g", .view = &sums}), input, "", &result));
    return tw_call_return(call, result);
}

/* The product of the other factors; zeros are counted apart, so that nothing is divided by one. */
static tw_status prod_bw(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor"), *result;
    TW_TRY(tw_call_need_floats(call, input, "input_tensor"));
    TW_TRY(tw_call_need_tiles(call, input, "input_tensor"));
    int64_t rank = input->spec.shape.rank, axis = 0;
    TW_TRY(tw_axis_of(tw_fields_int(&call->args, "dim"), rank, &axis, call->err));
    int32_t axes = tw_fields_has(&call->args, "dim") ? 1 << axis : -1;

    /* Upstream reads the first element along each reduced axis, however long that is. */
    tw_view grad, zeros, product;
    TW_TRY(tw_call_view(call, tw_fields_tensor(&call->args, "grad_tensor"), &grad));
    if (axes != -1 && grad.shape.rank != rank)
        return tw_refuse(call, "grad_tensor is %s, but must keep the rank of input_tensor, %s",
                         tw_shape_text(&grad.shape).text, tw_shape_text(&input->spec.shape).text);
    for (int64_t i = 0; i < grad.shape.rank; i++)
        if ((axes >> i & 1) && grad.shape.dims[i] > 1)
            grad = tw_view_slice(&grad, i, 0, 1, 1);

    tw_binding x = {"x", TW_TENSOR(input)};
    TW_TRY(tw_formula_reduce(call, TW_FORMULA("x == 0", x), TW_FN_ADD, axes, &zeros));
    TW_TRY(tw_formula_reduce(call, TW_FORMULA("where(x, x, 1)", x), TW_FN_MUL, axes, &product));
    bool has_zeros;
    TW_TRY(tw_formula_holds_somewhere(call, TW_FORMULA("z", {"z", .view = &zeros}), &has_zeros));
    if (has_zeros)
        TW_TRY(tw_call_warn(call, "a card divides by input_tensor, and gives NaN where that is 0"));

    tw_formula formula =
        TW_FORMULA("where(zeros == (x == 0), g * (product / where(x, x, 1)), 0)", x,
                   {"g", .view = &grad}, {"zeros", .view = &zeros}, {"product", .view = &product});
    TW_TRY(tw_formula_result(call, formula, &input->spec, "", &result));
    TW_TRY(tw_formula_charge_steps(call, formula, result));
    return tw_call_return(call, result);
}

const tw_ttnn_op tw_shaped_backward_ops[] = {
    {"concat_bw", TW_BW_TWO "int dim=0, *, " TW_BW_OUTPUTS("input_a_grad", "input_b_grad"),
     concat_bw, .doc = "The two parts of grad_tensor that belong to the joined tensors.",
     .returns_list = true},
    {"prod_bw", TW_BW_ONE "*, int? dim=None, " TW_BW_MEMORY, prod_bw,
     .doc = "The gradient of a product along dim, or of all elements.", .returns_list = true},
    {"repeat_bw", TW_BW_ONE "size[] shape, *, " TW_BW_MEMORY, repeat_bw,
     .doc = "The sum of the parts of grad_tensor that belong to each copy.", .returns_list = true},
    {0},
};
