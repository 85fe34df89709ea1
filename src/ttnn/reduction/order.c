/* Ops that rank values: argmax, sort, topk, and the two that choose among the top 32. */
#include "ops/order.h"

#include "base/numbers.h"
#include "tensor/axes.h"
#include "ttnn/formulas.h"
#include "ttnn/operands.h"
#include "ttnn/random/seed.h"

enum {
    NARROWEST_SORT = 64, /* upstream merges pairs of tiles */
    CANDIDATES = 32,     /* of moe and sampling */
    USERS = 32,
};

static tw_status check_argmax(tw_call *call, const tw_spec *input, bool is_last_axis)
{
    bool is_tiled = input->layout == TW_TILED;
    TW_TRY(tw_need_operand_interleaved(call, "input_tensor"));
    TW_TRY(tw_need_operand_dtype(
        call, "input_tensor", is_tiled ? TW_TAKES_PLAIN_FLOATS : TW_TAKES_UINT16 | TW_TAKES_WORDS));
    TW_TRY(tw_need_operand_dtype(call, "output_tensor", TW_TAKES_UINT32));
    TW_TRY(tw_need_operand_layout(call, "output_tensor", TW_ROW_MAJOR));
    TW_TRY(tw_need_operand_interleaved(call, "output_tensor"));
    TW_NEED(call, !is_tiled || !tw_fields_flag(&call->args, "use_multicore"),
            "Multicore argmax only supports ROW_MAJOR layout for inputs; untilize input_tensor");
    if (tw_fields_flag(&call->args, "use_multicore"))
        TW_TRY(tw_need_sub_cores(call, 2));
    if (!tw_fields_has(&call->args, "dim") && is_tiled)
        return tw_call_warn(call, "a card needs a dim for a tiled input; untilize it first");
    if (!is_last_axis)
        return tw_call_warn(call, "a card takes argmax only on the last dim; transpose first");
    return TW_OK;
}

static tw_status argmax(tw_call *call)
{
    tw_tensor *input = tw_first_operand(call);
    tw_tensor *result = tw_fields_tensor(&call->args, "output_tensor");
    const tw_shape *shape = &input->spec.shape;
    bool is_flat = !tw_fields_has(&call->args, "dim") || shape->rank == 0;
    int64_t axis, count = tw_shape_count(shape);
    TW_TRY(tw_axis_of(tw_fields_int(&call->args, "dim"), shape->rank, &axis, call->err));
    TW_NEED(call, (is_flat ? count : shape->dims[axis]) > 0,
            "Expected reduction dim to have non-zero size, in %s", tw_shape_text(shape).text);
    bool is_trivial = shape->rank == 0 || count == 0;
    if (!is_trivial)
        TW_TRY(check_argmax(call, &input->spec, is_flat || axis == shape->rank - 1));

    tw_spec spec = {
        TW_UINT32,
        tw_shape_reduced(shape, is_flat ? -1 : 1 << axis, tw_fields_flag(&call->args, "keepdim")),
        is_trivial ? input->spec.layout : TW_ROW_MAJOR,
        .memory = tw_fields_memory(&call->args, "memory_config", &input->spec.memory)};
    TW_NEED(call, !tw_memory_is_sharded(&spec.memory),
            "Only INTERLEAVED memory layout is supported for outputs");
    /* Upstream fills a given output whatever its shape. */
    if (result && tw_shape_count(&result->spec.shape) == tw_shape_count(&spec.shape))
        spec.shape = result->spec.shape;
    TW_TRY(tw_call_output(call, "output_tensor", &spec, &result));
    TW_TRY(tw_call_stream(call, 1, input->spec.dtype, result));

    tw_view view;
    TW_TRY(tw_operand_view(call, "input_tensor", is_flat ? &TW_SHAPE(count) : NULL, &view));
    tw_arg_extreme_params params = {(int32_t)axis, .largest = true};
    TW_TRY(tw_call_compute(call, &tw_op_arg_extreme, &(tw_op_args){&params, &view, 1}, result));
    return tw_call_return(call, result);
}

/* Sorting */

typedef struct sorting {
    tw_sort_params params;
    tw_spec values;
    tw_dtype index_dtype;
    int64_t padded_length; /* of the axis, as upstream sorts it */
    tw_tensor *labels;     /* optional */
} sorting;

static tw_status read_sorting(tw_call *call, bool descending, sorting *out)
{
    const tw_spec *input = &tw_first_operand(call)->spec;
    int64_t axis;
    TW_TRY(tw_axis_of(tw_fields_int(&call->args, "dim"), input->shape.rank, &axis, call->err));
    int64_t length = input->shape.rank ? input->shape.dims[axis] : 1;
    *out = (sorting){{(int32_t)axis, descending, length},
                     *input,
                     .padded_length = tw_max(tw_round_up(length, TW_TILE_SIZE), NARROWEST_SORT)};
    out->values.memory = tw_fields_memory(&call->args, "memory_config", &input->memory);
    TW_NEED(call, !tw_memory_is_sharded(&out->values.memory),
            "Sharded implementation not supported yet; pass an interleaved memory_config");
    if (input->shape.rank > 1 || length > 1)
        TW_TRY(tw_need_operand_layout(call, "input_tensor", TW_TILED));
    size_t given = tw_fields_items(&call->args, "out").count;
    TW_NEED(call, given == 0 || given == 2, "out must be the values and the indices");
    return TW_OK;
}

/* Upstream moves the axis to the end, and pads it. */
static tw_status charge_preparation(tw_call *call, const sorting *sort)
{
    const tw_spec *input = &tw_first_operand(call)->spec;
    int64_t last = input->shape.rank - 1;
    if (last < 0)
        return TW_OK;
    tw_tensor *moved = NULL, *padded = NULL;
    tw_shape shape = tw_shape_swap(input->shape, sort->params.axis, last);
    if (sort->params.axis != last)
        TW_TRY(tw_call_hold_next(call, input, shape, &moved));
    if (tw_round_up(shape.dims[last], TW_TILE_SIZE) == sort->padded_length)
        return TW_OK;
    shape.dims[last] = sort->padded_length;
    return tw_call_hold_next(call, input, shape, &padded);
}

/* Item `index` of the argument `out`, or a new tensor. */
static tw_status sorted_output(tw_call *call, size_t index, const tw_spec *spec, tw_view *out_view)
{
    tw_items given = tw_fields_items(&call->args, "out");
    tw_tensor *tensor = given.count ? given.items[index].tensor : NULL;
    if (!tensor)
        TW_TRY(tw_call_create(call, spec, &tensor));
    TW_NEED(call, tw_shape_equal(&tensor->spec.shape, &spec->shape),
            "Output tensor shape must be that of the result, %s, but out[%zu] is %s",
            tw_shape_text(&spec->shape).text, index, tw_spec_text(&tensor->spec).text);
    TW_NEED(call, index == 1 || tensor->spec.dtype == spec->dtype,
            "Output values tensor dtype must be the same as input tensor dtype, %s, not %s",
            tw_dtype_name(spec->dtype), tw_dtype_name(tensor->spec.dtype));
    tensor->buffer->is_dry |= call->is_dry;
    TW_TRY(tw_call_view(call, tensor, out_view));
    if (spec->shape.rank == 0)
        TW_TRY(tw_call_reshape_view(call, out_view, &TW_SHAPE(1)));
    return tw_call_return(call, tensor);
}

static tw_status run_sorting(tw_call *call, const sorting *sort, int64_t buffered_tiles)
{
    tw_view inputs[2] = {0}, outputs[2];
    tw_spec indices = sort->values;
    indices.dtype = sort->index_dtype;
    TW_TRY(charge_preparation(call, sort));
    TW_TRY(sorted_output(call, 0, &sort->values, &outputs[0]));
    TW_TRY(sorted_output(call, 1, &indices, &outputs[1]));
    int64_t pair = tw_full_tile_bytes(sort->values.dtype) + tw_full_tile_bytes(indices.dtype);
    TW_TRY(tw_call_estimate(call, TW_EVENT_CIRCULAR_BUFFERS, TW_L1, buffered_tiles * pair));
    TW_TRY(tw_operand_view(call, "input_tensor", indices.shape.rank ? NULL : &TW_SHAPE(1), inputs));
    if (sort->labels)
        TW_TRY(tw_call_view(call, sort->labels, &inputs[1]));
    return tw_call_run(call, &tw_op_sort, &(tw_op_args){&sort->params, inputs, 2}, outputs);
}

static bool has_index_dtype(const tw_tensor *tensor)
{
    return tensor->spec.dtype == TW_UINT16 || tensor->spec.dtype == TW_UINT32;
}

static tw_status sort(tw_call *call)
{
    enum {
        WIDEST_ON_ONE_CORE = 64,
        STREAMED_TILES = 6
    };
    sorting plan;
    TW_TRY(read_sorting(call, tw_fields_flag(&call->args, "descending"), &plan));
    plan.padded_length = (int64_t)1 << (64 - __builtin_clzll((uint64_t)plan.padded_length - 1));
    plan.index_dtype = plan.padded_length < UINT16_MAX ? TW_UINT16 : TW_UINT32;
    if (tw_fields_flag(&call->args, "stable"))
        TW_TRY(tw_call_warn(call, "a card ignores stable=True, and may reorder equal values"));
    tw_items given = tw_fields_items(&call->args, "out");
    if (given.count && !has_index_dtype(given.items[1].tensor))
        TW_TRY(tw_call_warn(call, "a card replaces out[1] by a uint16 tensor; here it keeps its "
                                  "dtype, which may round the indices, so make it uint16"));
    int64_t tiles = plan.padded_length / TW_TILE_SIZE;
    return run_sorting(call, &plan, (tiles <= WIDEST_ON_ONE_CORE ? tiles : 0) + STREAMED_TILES);
}

static bool is_rectangle_within(int64_t count, tw_grid room)
{
    for (int64_t rows = 1; rows <= room.y; rows++)
        if (count % rows == 0 && count / rows <= room.x)
            return true;
    return false;
}

/* Whether upstream finds a rectangle of cores that share a row in equal parts. */
static bool can_split_row(const tw_call *call, int64_t length)
{
    tw_core_range range = {.last = call->device->ledger.card.grid};
    if (tw_fields_has(&call->args, "sub_core_grids")) {
        tw_core_set cores = tw_fields_cores(&call->args, "sub_core_grids");
        range = tw_cores_bounds(&cores);
    }
    tw_grid room = {range.last.x - range.first.x, range.last.y - range.first.y - 1};
    if (room.x < 1 || room.y < 1)
        return false;
    int64_t most_parts = (int64_t)1 << (63 - __builtin_clzll((uint64_t)(room.x * room.y)));
    int64_t part = length / TW_TILE_SIZE / most_parts * TW_TILE_SIZE;
    for (; part > 0 && part <= length / 2; part *= 2)
        if (part >= NARROWEST_SORT && length % part == 0 &&
            is_rectangle_within(length / part, room))
            return true;
    return false;
}

/* Samplers pass the positions themselves as labels, and lose nothing if those go unread. */
static tw_status warn_of_unread_labels(tw_call *call)
{
    tw_view view;
    const int32_t *labels;
    TW_TRY(tw_operand_view(call, "indices_tensor", NULL, &view));
    TW_TRY(tw_read_integers(call, &view, &labels));
    int64_t width = tw_shape_back(&view.shape, -1), count = tw_shape_count(&view.shape);
    for (int64_t row = 0; labels && row < count; row += width)
        for (int64_t i = 0; i < width; i++)
            if (labels[row + i] != i)
                return tw_call_warn(call, "indices_tensor has no effect: a card reads it only when "
                                          "cores share each row in equal parts, as for rows of "
                                          "8192, 16384 or 32768 values with k up to 64");
    return TW_OK;
}

static tw_status topk(tw_call *call)
{
    enum {
        NARROWEST_SPLIT = 8192,
        LARGEST_SPLIT_K = 64,
        STREAMED_TILES = 8
    };
    sorting plan;
    int64_t k = tw_fields_int(&call->args, "k");
    TW_TRY(tw_need_operand_dtype(call, "input_tensor", TW_TAKES_BFLOAT16 | TW_TAKES_BFLOAT8));
    TW_TRY(tw_need_operand_dtype(call, "indices_tensor", TW_TAKES_UINT16 | TW_TAKES_UINT32));
    TW_TRY(read_sorting(call, tw_fields_flag(&call->args, "largest"), &plan));
    tw_items given = tw_fields_items(&call->args, "out");
    TW_NEED(call, !given.count || has_index_dtype(given.items[1].tensor),
            "Preallocated indices tensor must be UINT16 or UINT32, not %s",
            tw_dtype_name(given.items[1].tensor->spec.dtype));
    if (plan.values.shape.rank) {
        plan.params.count = tw_min(plan.params.count, k);
        plan.values.shape.dims[plan.params.axis] = plan.params.count;
    }
    plan.index_dtype = plan.padded_length <= UINT16_MAX ? TW_UINT16 : TW_UINT32;

    TW_TRY(tw_need_sub_cores(call, plan.padded_length >= NARROWEST_SPLIT ? 1 : 0));
    bool splits_rows = plan.padded_length >= NARROWEST_SPLIT && plan.index_dtype == TW_UINT16 &&
                       k <= LARGEST_SPLIT_K && can_split_row(call, plan.padded_length);
    if (splits_rows)
        plan.labels = tw_fields_tensor(&call->args, "indices_tensor");
    else if (tw_fields_has(&call->args, "indices_tensor"))
        TW_TRY(warn_of_unread_labels(call));
    return run_sorting(call, &plan, STREAMED_TILES + 3 * tw_div_up(k, TW_TILE_SIZE));
}

/* The largest values of each row, and their labels or positions. */
static tw_status find_candidates(tw_call *call, const tw_view inputs[2], tw_view outputs[2])
{
    tw_shape shape = inputs[0].shape;
    tw_sort_params params = {(int32_t)shape.rank - 1, .descending = true, CANDIDATES};
    shape.dims[params.axis] = CANDIDATES;
    TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, shape}, &outputs[0]));
    tw_dtype label = tw_view_is_present(&inputs[1]) ? inputs[1].dtype : TW_UINT32;
    TW_TRY(tw_call_scratch(call, (tw_type){label, shape}, &outputs[1]));
    return tw_call_run(call, &tw_op_sort, &(tw_op_args){&params, inputs, 2}, outputs);
}

/* Upstream adds the first row of a mask to every row. */
static tw_status read_mask_row(tw_call *call, const char *name, int64_t width, tw_view *out_view)
{
    TW_TRY(tw_need_operand_layout(call, name, TW_TILED));
    TW_TRY(tw_operand_view(call, name, NULL, out_view));
    TW_NEED(call, tw_shape_back(&out_view->shape, -1) == width && tw_shape_count(&out_view->shape),
            "the inner dim of %s must be %" PRId64 ", but its shape is %s", name, width,
            tw_shape_text(&out_view->shape).text);
    for (int64_t axis = 0; axis + 1 < out_view->shape.rank; axis++)
        *out_view = tw_view_slice(out_view, axis, 0, 1, 1);
    return tw_call_reshape_view(call, out_view, &TW_SHAPE(width));
}

static tw_status moe(tw_call *call)
{
    tw_tensor *input = tw_first_operand(call), *result;
    tw_spec spec = input->spec;
    int64_t width = tw_shape_back(&spec.shape, -1);
    TW_TRY(tw_call_need_floats(call, input, "input_tensor"));
    TW_TRY(tw_need_operand_layout(call, "input_tensor", TW_TILED));
    TW_NEED(call, spec.shape.rank == 4, "Input shape must be 4D, not %s",
            tw_shape_text(&spec.shape).text);
    TW_NEED(call, tw_fields_int(&call->args, "k") == CANDIDATES,
            "K must be equal to 32; mask the rest with -inf in topk_mask_tensor");
    TW_NEED(call, width >= NARROWEST_SORT && (width & (width - 1)) == 0,
            "Input shape inner dim %" PRId64 " must be a power of 2 from 64 on; pad with -inf",
            width);
    spec.shape.dims[3] = 1;
    spec.memory = tw_fields_memory(&call->args, "memory_config", &spec.memory);
    TW_NEED(call, !tw_memory_is_sharded(&spec.memory),
            "Sharded implementation not supported yet; pass an interleaved memory_config");
    TW_TRY(tw_call_output(call, "output_tensor", &spec, &result));
    TW_TRY(tw_call_stream(call, (int)tw_min(width / TW_TILE_SIZE, INT16_MAX), spec.dtype, result));

    tw_view x, mask, logits[2] = {0}, top[2];
    TW_TRY(tw_call_view(call, input, &x));
    TW_TRY(read_mask_row(call, "expert_mask_tensor", width, &mask));
    TW_TRY(tw_formula_view(call, TW_FORMULA("x + mask", {"x", .view = &x}, {"mask", .view = &mask}),
                           logits));
    TW_TRY(find_candidates(call, logits, top));
    TW_TRY(read_mask_row(call, "topk_mask_tensor", CANDIDATES, &mask));
    TW_TRY(tw_formula_view(
        call, TW_FORMULA("x + mask", {"x", .view = top}, {"mask", .view = &mask}), &x));
    TW_TRY(tw_call_run(call, &tw_op_softmax, &(tw_op_args){&(tw_softmax_params){3}, &x, 1}, top));
    TW_TRY(tw_formula_view(call,
                           TW_FORMULA("weight * (expert == 0)", {"weight", .view = &top[0]},
                                      {"expert", .view = &top[1]}),
                           &x));
    tw_reduce_params sum = {TW_FN_ADD, .axes = 1 << 3, TW_FLOAT32};
    TW_TRY(tw_call_compute(call, &tw_op_reduce, &(tw_op_args){&sum, &x, 1}, result));
    return tw_call_return(call, result);
}

static tw_status check_sampling(tw_call *call, const tw_shape *shape)
{
    static const struct {
        const char *name;
        tw_layout layout;
        int dtypes;
    } operands[] = {
        {"input_values_tensor", TW_TILED, TW_TAKES_BFLOAT16},
        {"input_indices_tensor", TW_ROW_MAJOR, TW_TAKES_UINT32 | TW_TAKES_INT32},
        {"k", TW_ROW_MAJOR, TW_TAKES_UINT32},
        {"p", TW_ROW_MAJOR, TW_TAKES_BFLOAT16},
        {"temp", TW_ROW_MAJOR, TW_TAKES_BFLOAT16},
        {"output_tensor", TW_ROW_MAJOR, TW_TAKES_UINT32 | TW_TAKES_INT32},
    };
    for (size_t i = 0; i < TW_COUNT_OF(operands); i++) {
        TW_TRY(tw_need_operand_dtype(call, operands[i].name, operands[i].dtypes));
        TW_TRY(tw_need_operand_layout(call, operands[i].name, operands[i].layout));
    }
    TW_TRY(tw_need_operand_interleaved(call, "input_values_tensor"));
    TW_TRY(tw_need_operand_interleaved(call, "input_indices_tensor"));
    int64_t width = tw_shape_back(shape, -1);
    TW_NEED(call, shape->rank == 4 && width > 0 && tw_shape_count(shape) == USERS * width,
            "Input must have 32 users, as in [1, 1, 32, W], not %s", tw_shape_text(shape).text);
    TW_NEED(call, width % TW_TILE_SIZE == 0,
            "Input inner dim (%" PRId64 ") must be divisible by 32; pad it with -inf", width);
    TW_TRY(tw_need_sub_cores(call, 0));
    tw_core_set cores = tw_fields_cores(&call->args, "sub_core_grids");
    TW_NEED(call, !tw_fields_has(&call->args, "sub_core_grids") || tw_cores_count(&cores) == USERS,
            "Subcore grid expects num_users cores, 32, but has %" PRId64, tw_cores_count(&cores));
    return TW_OK;
}

static tw_status sampling(tw_call *call)
{
    const tw_spec *input = &tw_first_operand(call)->spec;
    TW_TRY(check_sampling(call, &input->shape));
    tw_tensor *result;
    tw_spec spec = {TW_UINT32, TW_SHAPE(1, 1, 1, USERS), .memory = input->memory};
    TW_TRY(tw_call_output(call, "output_tensor", &spec, &result));
    int64_t width = input->shape.dims[3];
    TW_TRY(tw_call_stream(call, (int)tw_min(width / TW_TILE_SIZE, INT16_MAX) * 2, input->dtype,
                          result));

    tw_view rows[2], inputs[TW_SAMPLE_INPUT_COUNT];
    TW_TRY(tw_operand_view(call, "input_values_tensor", &TW_SHAPE(USERS, width), &rows[0]));
    TW_TRY(tw_operand_view(call, "input_indices_tensor", &TW_SHAPE(USERS, width), &rows[1]));
    TW_TRY(find_candidates(call, rows, inputs));
    TW_TRY(tw_operand_view(call, "k", &TW_SHAPE(USERS, 1), &inputs[TW_SAMPLE_TOP_K]));
    TW_TRY(tw_operand_view(call, "p", &TW_SHAPE(USERS, 1), &inputs[TW_SAMPLE_TOP_P]));
    TW_TRY(tw_operand_view(call, "temp", &TW_SHAPE(USERS, 1), &inputs[TW_SAMPLE_SCALE]));
    tw_sample_params params = {tw_seed_or_fresh(call)};
    tw_op_args args = {&params, inputs, TW_SAMPLE_INPUT_COUNT};
    TW_TRY(tw_call_compute(call, &tw_op_sample, &args, result));
    return tw_call_return(call, result);
}

const tw_ttnn_op tw_order_ops[] = {
    {"argmax",
     "Tensor input_tensor, int? dim=None, bool keepdim=False, *, "
     "CoreRangeSet? sub_core_grids=None, bool use_multicore=False, "
     "MemoryConfig? memory_config=None, Tensor? output_tensor=None",
     argmax,
     .doc = "The position of the first maximum along dim, or among all values, as row-major "
            "uint32."},
    {"sort",
     "Tensor input_tensor, int dim=-1, bool descending=False, bool stable=False, *, "
     "Tensor[]? out=None, MemoryConfig? memory_config=None",
     sort, .doc = "The values in order along dim, and their positions.", .returns_list = true},
    {"topk",
     "Tensor input_tensor, size k=32, int dim=-1, bool largest=True, bool sorted=True, *, "
     "Tensor[]? out=None, MemoryConfig? memory_config=None, CoreRangeSet? sub_core_grids=None, "
     "Tensor? indices_tensor=None",
     topk, .doc = "The k largest or smallest values along dim, in order, and their positions.",
     .returns_list = true},
    {"moe",
     "Tensor input_tensor, Tensor expert_mask_tensor, Tensor topk_mask_tensor, size k=32, *, "
     "MemoryConfig? memory_config=None, Tensor? output_tensor=None",
     moe, .doc = "The weight of expert 0 in the softmax over the masked top k of each masked row."},
    {"sampling",
     "Tensor input_values_tensor, Tensor input_indices_tensor, Tensor k, Tensor p, Tensor temp, *, "
     "size? seed=None, CoreRangeSet? sub_core_grids=None, Tensor? output_tensor=None",
     sampling,
     .doc = "Draws an index for each of 32 users from the top k (1 to 32) and then the top p of "
            "softmax(temp * values). With no seed, or 0, each call draws anew."},
    {0},
};
