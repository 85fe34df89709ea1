/* Ops that make, pick or place single elements. */
#include <math.h>

#include "ops/formula.h"
#include "ops/indexing.h"
#include "ttnn/moreh/moreh.h"

static tw_status abs_pow(tw_call *call)
{
    TW_TRY(tw_moreh_check(call, 0));
    return tw_moreh_return(call, (tw_moreh_result){"output", tw_first_operand(call)->spec.shape},
                           (tw_formula){"pow(abs(input), p)"});
}

static tw_status arange(tw_call *call)
{
    double start = tw_fields_number(&call->args, "start", 0),
           end = tw_fields_number(&call->args, "end", 0),
           step = tw_fields_number(&call->args, "step", 1), count = ceil((end - start) / step);
    TW_NEED(call, step != 0 && count >= 0 && count <= INT32_MAX,
            "steps of %g do not lead from %g to %g, or take more than 2^31", step, start, end);
    tw_dtype dtype =
        tw_fields_dtype(&call->args, "dtype", tw_fields_tensor(&call->args, "any")->spec.dtype);
    TW_NEED(call, dtype == TW_BFLOAT16 || dtype == TW_FLOAT32 || dtype == TW_INT32,
            "dtype must be bfloat16, float32 or int32, not %s", tw_dtype_name(dtype));
    TW_NEED(call, dtype != TW_INT32 || fmax(fabs(start), fabs(end)) <= INT32_MAX,
            "the range from %g to %g does not fit int32", start, end);
    bool is_row_major = tw_fields_flag(&call->args, "untilize_out");
    tw_shape shape = is_row_major ? TW_SHAPE((int64_t)count) : TW_SHAPE(1, (int64_t)count);
    tw_view ramp, output;
    TW_TRY(tw_moreh_return_view(
        call, (tw_moreh_result){"output", shape, .dtype = dtype, .is_row_major = is_row_major},
        &output));
    TW_TRY(tw_moreh_ramp(call, (tw_type){dtype == TW_INT32 ? dtype : TW_FLOAT32, shape}, start,
                         step, &ramp));
    return tw_call_copy_view(call, &ramp, &output);
}

/* Makes `flat`, an index of the earlier axes, one of those and a further axis of `size`. An index
 * out of range makes it negative for good. */
static tw_status join_index(tw_call *call, tw_tensor *index, int64_t size, tw_view *flat)
{
    TW_NEED(call,
            index->spec.dtype == TW_INT32 &&
                tw_shape_count(&index->spec.shape) == flat->shape.dims[0],
            "the index tensors must be int32 rows of one length, but one is %s",
            tw_spec_text(&index->spec).text);
    tw_view inputs[2] = {*flat};
    TW_TRY(tw_call_view(call, index, &inputs[1]));
    TW_TRY(tw_call_reshape_view(call, &inputs[1], &flat->shape));
    tw_elementwise_params params = {{.on_ints = true, .input_count = 2}, flat->dtype};
    tw_formula_scope scope = {
        TW_NAMES({"flat", 0}, {"i", 1},
                 {"n", tw_expr_constant(&params.expr, (tw_scalar){.integer = size})})};
    TW_TRY(tw_formula_append(&params.expr,
                             "where(flat < 0 || i < -n || i >= n, -1, flat * n + i + n * (i < 0))",
                             &scope, NULL, call->err));
    return tw_call_run(call, &tw_op_elementwise, &(tw_op_args){&params, inputs, 2}, flat);
}

/* The indexed axes are merged, and the indexes joined into one. */
static tw_status getitem(tw_call *call)
{
    const tw_spec *input = &tw_first_operand(call)->spec;
    tw_items indexes = tw_fields_items(&call->args, "index_tensors"),
             dims = tw_fields_items(&call->args, "index_dims");
    TW_TRY(tw_need_operand_dtype(call, "input", TW_TAKES_BFLOAT16 | TW_TAKES_INT32));
    TW_NEED(call, dims.count > 0 && dims.count == indexes.count,
            "there must be a dim for each index tensor, and at least one");
    int64_t first = dims.items[0].integer, last = first + (int64_t)dims.count - 1;
    int64_t count = tw_shape_back(&indexes.items[0].tensor->spec.shape, -1);
    bool is_tiled = input->layout == TW_TILED;
    TW_NEED(call, last < input->shape.rank - !is_tiled,
            "index_dims must be dimensions of %s, and not the last in ROW_MAJOR layout",
            tw_spec_text(input).text);

    tw_view operands[2], output;
    TW_TRY(tw_moreh_ramp(call, (tw_type){TW_INT32, TW_SHAPE(count)}, 0, 0, &operands[1]));
    tw_shape merged = input->shape, picked = input->shape;
    int64_t merged_size = 1;
    for (int64_t axis = first; axis <= last; axis++) {
        TW_NEED(call, dims.items[axis - first].integer == axis, "index_dims must be consecutive");
        TW_TRY(join_index(call, indexes.items[axis - first].tensor, input->shape.dims[axis],
                          &operands[1]));
        merged.dims[axis] = picked.dims[axis] = 1;
        merged_size *= input->shape.dims[axis];
    }
    if (merged_size > INT32_MAX)
        return tw_fail(call->err, TW_ERR_UNSUPPORTED, "the indexed dimensions hold 2^31 or more");
    merged.dims[last] = merged_size;
    picked.dims[last] = count;
    TW_TRY(tw_operand_view(call, "input", &merged, &operands[0]));
    tw_shape shape = tw_shape_reduced(&picked, (1 << last) - (1 << first), is_tiled);
    TW_TRY(tw_moreh_return_view(
        call, (tw_moreh_result){"output", shape, &picked, .is_row_major = !is_tiled}, &output));
    tw_index_params params = {.axis = (int32_t)last};
    return tw_call_run(call, &tw_op_index_select, &(tw_op_args){&params, operands, 2}, &output);
}

typedef struct fold_axis {
    int64_t size, window, dilation, padding, stride, places;
} fold_axis;

static tw_status read_fold_axis(tw_call *call, size_t index, fold_axis *axis)
{
    static const char *const names[] = {"output_size", "kernel_size", "dilation", "padding",
                                        "stride"};
    int64_t values[] = {0, 0, 1, 0, 1};
    for (size_t i = 0; i < TW_COUNT_OF(names); i++)
        if (tw_fields_has(&call->args, names[i]))
            values[i] = tw_fields_get(&call->args, names[i])->list.items[index].integer;
    *axis = (fold_axis){values[0], values[1], values[2], values[3], values[4]};
    int64_t room = axis->size + 2 * axis->padding - 1;
    TW_NEED(call,
            axis->window > 0 && axis->dilation > 0 && axis->stride > 0 && room >= 0 &&
                axis->window - 1 <= room / axis->dilation,
            "kernel_size, dilation and stride must be positive, and a window must fit the output");
    axis->places = (room - axis->dilation * (axis->window - 1)) / axis->stride + 1;
    return TW_OK;
}

/* Each position within the window adds its values to a strided part of a padded image. */
static tw_status fold(tw_call *call)
{
    const tw_shape *input = &tw_first_operand(call)->spec.shape;
    fold_axis h, w;
    TW_TRY(tw_need_operand_layout(call, "input", TW_ROW_MAJOR));
    TW_TRY(tw_call_need_floats(call, tw_first_operand(call), "input"));
    TW_TRY(read_fold_axis(call, 0, &h));
    TW_TRY(read_fold_axis(call, 1, &w));
    int64_t batch = tw_shape_back(input, -3), rows = tw_shape_back(input, -2),
            columns = tw_shape_back(input, -1), channels = rows / h.window / w.window;
    TW_NEED(call,
            (input->rank == 2 || input->rank == 3) && channels > 0 &&
                channels * h.window * w.window == rows && columns % h.places == 0 &&
                columns / h.places == w.places,
            "input is %s, but must be [N, C * %" PRId64 " * %" PRId64 ", %" PRId64 " * %" PRId64
            "]",
            tw_shape_text(input).text, h.window, w.window, h.places, w.places);

    tw_shape images = TW_SHAPE(batch, channels, h.size, w.size);
    tw_view patches, sums, output;
    tw_moreh_result result = {"output", tw_shape_reduced(&images, input->rank == 2, false), &images,
                              .is_row_major = true};
    TW_TRY(tw_moreh_return_view(call, result, &output));
    int64_t taps = h.window * w.window;
    TW_TRY(tw_operand_view(call, "input", &TW_SHAPE(batch, channels, taps, h.places, w.places),
                           &patches));
    tw_shape padded = TW_SHAPE(batch, channels, 1, h.size + 2 * h.padding, w.size + 2 * w.padding);
    TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, padded}, &sums));
    TW_TRY(tw_formula_fill_view(call, (tw_formula){"0"}, &sums));
    for (int64_t tap = 0; tap < taps; tap++) {
        tw_view terms = tw_view_slice(&patches, 2, tap, 1, 1);
        tw_view part = tw_view_slice(&sums, 3, tap / w.window * h.dilation, h.places, h.stride);
        part = tw_view_slice(&part, 4, tap % w.window * w.dilation, w.places, w.stride);
        TW_TRY(tw_formula_fill_view(
            call, TW_FORMULA("a + b", {"a", .view = &part}, {"b", .view = &terms}), &part));
    }
    sums = tw_view_slice(&sums, 3, h.padding, h.size, 1);
    sums = tw_view_slice(&sums, 4, w.padding, w.size, 1);
    TW_TRY(tw_call_reshape_view(call, &sums, &images));
    return tw_formula_fill_view(call, TW_FORMULA("sums", {"sums", .view = &sums}), &output);
}

#define MEMORY "MemoryConfig? memory_config=None"

const tw_ttnn_op tw_moreh_element_ops[] = {
    {"moreh_abs_pow", "Tensor input, float p, *, Tensor? output=None, " TW_MOREH_OPTIONS, abs_pow,
     .doc = "The magnitude to the power of p."},
    {"moreh_arange",
     "float start=0, float end, float step=1, Tensor any, *, Tensor? output=None, "
     "bool untilize_out=False, DataType? dtype=None, " MEMORY,
     arange, .doc = "Steps from start to before end, with the defaults of the tensor `any`."},
    {"moreh_fold",
     "Tensor input, Tensor? output=None, Pair output_size, Pair kernel_size, Pair? dilation=None, "
     "Pair? padding=None, Pair? stride=None, " MEMORY,
     fold, .doc = "Adds sliding windows up to an image, as torch.nn.Fold does."},
    {"moreh_getitem",
     "Tensor input, Tensor[] index_tensors, size[] index_dims, *, Tensor? output=None, " MEMORY,
     getitem, .doc = "Indexes consecutive dimensions with a tensor each. In tiles the rank stays."},
    {0},
};
