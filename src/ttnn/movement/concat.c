/* Joining tensors, and the ops that upstream composes of slices and joins. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "ttnn/movement/route.h"

#define MAX_PIECES 65536 /* of a split */

/* Whether any of the tensors has tile padding along the axis. */
static bool joins_padding(tw_items tensors, int64_t axis)
{
    for (size_t i = 0; i < tensors.count; i++) {
        const tw_spec *spec = &tensors.items[i].tensor->spec;
        tw_tile unit = tw_spec_unit(spec);
        int64_t back = axis - spec->shape.rank;
        if (back >= -2 && spec->shape.dims[axis] % (back == -1 ? unit.width : unit.height))
            return true;
    }
    return false;
}

/* Padded tiles are joined as rows, which turns a block format into bfloat16 for good. */
static tw_dtype joined_dtype(const tw_spec *spec, bool untilizes)
{
    return untilizes && tw_dtype_is_block(spec->dtype) ? TW_BFLOAT16 : spec->dtype;
}

static tw_status check_alike(tw_call *call, tw_items tensors, int64_t axis)
{
    const tw_spec *first = &tensors.items[0].tensor->spec;
    bool untilizes = joins_padding(tensors, axis);
    for (size_t i = 1; i < tensors.count; i++) {
        const tw_spec *spec = &tensors.items[i].tensor->spec;
        tw_shape shape = spec->shape;
        shape.dims[axis] = first->shape.dims[axis];
        const char *fault = NULL;
        if (!tw_shape_equal(&shape, &first->shape))
            fault = "All dimensions must be the same size except for the one being joined";
        else if (joined_dtype(spec, untilizes) != joined_dtype(first, untilizes) ||
                 spec->layout != first->layout)
            fault = "All Tensors should have same dtypes and layouts";
        else if (spec->memory.layout != first->memory.layout)
            fault = "All tensors must be sharded or all must be interleaved, in one memory layout";
        if (fault)
            return tw_refuse(call, "%s, but tensors[0] is %s and tensors[%zu] is %s", fault,
                             tw_spec_text(first).text, i, tw_spec_text(spec).text);
    }
    return TW_OK;
}

static tw_status check_sharding(tw_call *call, tw_items tensors, int64_t axis,
                                const tw_memory_config *memory)
{
    const tw_spec *first = &tensors.items[0].tensor->spec;
    tw_memory_layout layout = first->memory.layout;
    if (tw_fields_int(&call->args, "groups") != 1 && layout != TW_HEIGHT_SHARDED)
        return tw_refuse(call, "Groups > 1 is only supported on height-sharded tensors");
    if (layout == TW_INTERLEAVED)
        return TW_OK;
    int64_t back = axis - first->shape.rank;
    if (!(layout == TW_HEIGHT_SHARDED && back == -1) &&
        !(layout == TW_WIDTH_SHARDED && back == -2 && tensors.count > 2))
        return tw_refuse(call, "Only support width concat on height-sharded tensors, and height "
                               "concat on three or more width-sharded ones; use "
                               "ttnn.sharded_to_interleaved first");
    if (memory->layout != layout)
        return tw_refuse(call, "Sharded output and inputs must have the same memory layout; pass "
                               "a sharded memory_config");
    for (size_t i = 0; i < tensors.count; i++)
        if (memcmp(&tensors.items[i].tensor->spec.memory.cores, &memory->cores,
                   sizeof memory->cores) != 0)
            return tw_call_warn(call, "on a card, sharded output and inputs must have the same "
                                      "grid; reshard them");
    return TW_OK;
}

/* Whether row-major rows would have to be joined at an address that a card cannot write to. */
static bool joins_unaligned_rows(const tw_card *card, tw_items tensors, int64_t axis)
{
    for (size_t i = 0; i < tensors.count; i++) {
        const tw_spec *spec = &tensors.items[i].tensor->spec;
        int64_t size = tw_dtype_is_block(spec->dtype) ? 2 : tw_dtype_size(spec->dtype);
        if (axis > 0 && axis == spec->shape.rank - 1 && !tw_memory_is_sharded(&spec->memory) &&
            spec->shape.dims[axis] * size %
                (spec->memory.buffer == TW_DRAM ? card->dram_alignment : card->l1_alignment))
            return true;
    }
    return false;
}

static tw_status route_concat(tw_call *call, tw_items tensors, int64_t axis, tw_shape shape,
                              const tw_memory_config *memory, tw_route *route)
{
    bool untilizes = joins_padding(tensors, axis),
         turns = joins_unaligned_rows(&call->device->ledger.card, tensors, axis);
    tw_digest program = tw_program_key("concat", &axis, sizeof axis);
    for (size_t i = 0; i < tensors.count; i++) {
        *route = tw_route_from(call, tensors.items[i].tensor);
        if (untilizes)
            tw_route_untilize(route);
        route->is_kept = true;
        if (turns)
            tw_route_swap(route, axis - 1, axis, &route->spec.memory);
        TW_TRY(route->status);
        program = tw_digest_add_spec(program, &route->spec);
    }
    route->is_kept = true;
    if (turns)
        shape = tw_shape_swap(shape, axis - 1, axis);
    tw_route_move(route, program, &shape, memory);
    if (turns)
        tw_route_swap(route, axis - 1, axis, memory);
    const tw_spec *input = &route->input->spec;
    tw_route_convert(route, joined_dtype(input, untilizes), input->layout);
    return TW_OK;
}

/* Each group of channels becomes a row of its own. */
static tw_status split_groups(tw_call *call, tw_view *view, int64_t groups)
{
    int64_t width = tw_shape_back(&view->shape, -1);
    if (groups == 0 || width % groups)
        return tw_refuse(call, "%" PRId64 " channels do not divide into %" PRId64 " groups", width,
                         groups);
    int64_t rows = tw_shape_count(&view->shape) / tw_max(width, 1);
    return tw_call_reshape_view(call, view, &TW_SHAPE(rows, groups, width / groups));
}

static tw_status concat_views(tw_call *call, tw_items tensors, const tw_memory_config *memory,
                              tw_view *views)
{
    int64_t axis, groups = tw_fields_int(&call->args, "groups");
    TW_TRY(tw_read_axis(call, "dim", tensors.items[0].tensor, &axis));
    TW_TRY(check_alike(call, tensors, axis));
    TW_TRY(check_sharding(call, tensors, axis, memory));
    for (size_t i = 0; i < tensors.count; i++)
        TW_TRY(tw_call_view(call, tensors.items[i].tensor, &views[i]));
    tw_concat_params params = {axis};
    tw_op_args args = {&params, views, (int)tensors.count};
    tw_type type;
    TW_TRY(tw_op_infer(&tw_op_concat, &args, &type, call->err));
    for (size_t i = 0; i < tensors.count && groups != 1; i++) {
        TW_TRY(split_groups(call, &views[i], groups));
        params.axis = 2;
    }
    tw_route route = tw_route_from(call, tensors.items[0].tensor);
    TW_TRY(route_concat(call, tensors, axis, type.shape, memory, &route));
    return tw_route_return_result(&route, &tw_op_concat, &args);
}

static bool is_whole_tiles(const tw_shape *shape)
{
    return shape->rank >= 2 && tw_shape_back(shape, -1) % TW_TILE_SIZE == 0 &&
           tw_shape_back(shape, -2) % TW_TILE_SIZE == 0;
}

/* Interleaved tensors take the layout of the first, or rows if some rows are not whole tiles.
 * Upstream cannot convert padded tiles here, so those are left for check_alike to refuse. */
static tw_status match_layouts(tw_call *call, tw_items tensors, tw_arg *matched)
{
    tw_layout layout = tensors.items[0].tensor->spec.layout;
    bool converts = true;
    for (size_t i = 0; i < tensors.count; i++) {
        const tw_spec *spec = &tensors.items[i].tensor->spec;
        converts &= !tw_memory_is_sharded(&spec->memory);
        if (spec->layout == TW_ROW_MAJOR && !is_whole_tiles(&spec->shape))
            layout = TW_ROW_MAJOR;
    }
    for (size_t i = 0; i < tensors.count; i++) {
        tw_tensor *tensor = tensors.items[i].tensor;
        if (converts && tensor->spec.layout != layout && is_whole_tiles(&tensor->spec.shape))
            TW_TRY(tw_call_step(call, layout == TW_TILED ? "tilize" : "untilize",
                                TW_ARGS(TW_TENSOR(tensor)), &tensor));
        matched[i] = TW_TENSOR(tensor);
    }
    return TW_OK;
}

static tw_status concat(tw_call *call)
{
    tw_items tensors = tw_fields_items(&call->args, "tensors");
    if (tensors.count == 0 || tensors.count > INT32_MAX)
        return tw_refuse(call, "expected a non-empty list of Tensors");
    tw_memory_config memory = tw_fields_memory(&call->args, "memory_config", &tw_dram);
    if (tensors.count == 1)
        return tw_return_unmoved(call, tensors.items[0].tensor, &memory);
    tw_view *views = calloc(tensors.count, sizeof *views);
    tw_arg *matched = calloc(tensors.count, sizeof *matched);
    tw_status status =
        views && matched ? match_layouts(call, tensors, matched) : tw_fail_no_memory(call->err);
    if (status == TW_OK)
        status = concat_views(call, (tw_items){matched, tensors.count}, &memory, views);
    free(matched);
    free(views);
    return status;
}

static tw_status stack_parts(tw_call *call, tw_items tensors, tw_arg *parts)
{
    tw_arg dim = TW_INT(tw_fields_int(&call->args, "dim"));
    tw_tensor *tensor;
    for (size_t i = 0; i < tensors.count; i++) {
        TW_TRY(tw_call_step(call, "unsqueeze", TW_ARGS(TW_TENSOR(tensors.items[i].tensor), dim),
                            &tensor));
        parts[i] = TW_TENSOR(tensor);
    }
    tw_arg list = {.kind = TW_ARG_LIST, .list = {parts, tensors.count}};
    TW_TRY(tw_call_step(call, "concat", TW_ARGS(list, dim), &tensor));
    return tw_call_return(call, tensor);
}

static tw_status stack(tw_call *call)
{
    tw_items tensors = tw_fields_items(&call->args, "input_tensors");
    if (tensors.count == 0)
        return tw_refuse(call, "Stack expects at least one tensor");
    tw_arg *parts = calloc(tensors.count, sizeof *parts);
    if (!parts)
        return tw_fail_no_memory(call->err);
    tw_status status = stack_parts(call, tensors, parts);
    free(parts);
    return status;
}

static tw_arg list_of(const tw_shape *ints, tw_arg *items)
{
    for (int64_t i = 0; i < ints->rank; i++)
        items[i] = TW_INT(ints->dims[i]);
    return (tw_arg){.kind = TW_ARG_LIST, .list = {items, (size_t)ints->rank}};
}

static tw_status slice_along(tw_call *call, tw_tensor *input, int64_t axis, int64_t start,
                             int64_t end, tw_tensor **out_piece)
{
    tw_shape ends = input->spec.shape, starts = {ends.rank};
    starts.dims[axis] = tw_min(start, ends.dims[axis]);
    ends.dims[axis] = tw_min(end, ends.dims[axis]);
    tw_arg items[2][TW_MAX_RANK];
    tw_arg memory = tw_named("memory_config", *tw_fields_get(&call->args, "memory_config"));
    return tw_call_step(
        call, "slice",
        TW_ARGS(TW_TENSOR(input), list_of(&starts, items[0]), list_of(&ends, items[1]), memory),
        out_piece);
}

/* With one size, as many pieces as it takes. */
static tw_status return_pieces(tw_call *call, tw_tensor *input, int64_t axis, tw_items sizes,
                               bool repeats_size)
{
    int64_t length = input->spec.shape.dims[axis], total = 0;
    for (size_t i = 0; i < sizes.count; i++) {
        if (sizes.items[i].integer <= 0)
            return tw_refuse(call, "split_size should be greater than 0, not %" PRId64,
                             sizes.items[i].integer);
        total = tw_min(total + tw_min(sizes.items[i].integer, length), length);
    }
    int64_t count = repeats_size ? tw_div_up(length, tw_max(total, 1)) : (int64_t)sizes.count;
    if (!repeats_size && total < length)
        return tw_refuse(
            call, "Split sizes should sum to at least dimension size, %" PRId64 ", not to %" PRId64,
            length, total);
    if (count > MAX_PIECES)
        return tw_refuse(call, "%" PRId64 " pieces are more than the limit of %d", count,
                         MAX_PIECES);
    for (int64_t i = 0, start = 0; i < count; i++) {
        int64_t end = start + tw_min(sizes.items[repeats_size ? 0 : i].integer, length);
        tw_tensor *piece;
        TW_TRY(slice_along(call, input, axis, start, end, &piece));
        TW_TRY(tw_call_return(call, piece));
        start = end;
    }
    return TW_OK;
}

/* Upstream sends two pieces of the last dimension to a kernel that can only halve. */
static bool card_would_halve(const tw_call *call, const tw_spec *spec)
{
    const tw_shape *shape = &spec->shape;
    return spec->layout == TW_TILED && tw_fields_int(&call->args, "dim") == shape->rank - 1 &&
           tw_min(tw_shape_back(shape, -2), tw_shape_back(shape, -1)) >= 2 * TW_TILE_SIZE &&
           shape->dims[0] * shape->dims[1] <= call->device->ledger.card.grid.x;
}

static tw_status split(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor");
    tw_items sizes = tw_fields_items(&call->args, "split_size");
    int64_t axis;
    TW_TRY(tw_read_axis(call, "dim", input, &axis));
    TW_TRY(return_pieces(call, input, axis, sizes,
                         tw_fields_get(&call->args, "split_size")->kind != TW_ARG_LIST));
    int64_t length = input->spec.shape.dims[axis];
    if (call->results->count == 2 && 2 * tw_min(sizes.items[0].integer, length) != length &&
        card_would_halve(call, &input->spec))
        return tw_call_warn(call, "a card would give equal halves; pass dim=-1 instead");
    return TW_OK;
}

static tw_status chunk(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor");
    int64_t axis, chunks = tw_fields_int(&call->args, "chunks");
    if (chunks == 0)
        return tw_refuse(call, "Number of chunks must be greater than zero");
    TW_TRY(tw_read_axis(call, "dim", input, &axis));
    tw_arg size = TW_INT(tw_max(tw_div_up(input->spec.shape.dims[axis], chunks), 1));
    return return_pieces(call, input, axis, (tw_items){&size, 1}, true);
}

static tw_status roll_axis(tw_call *call, tw_tensor **tensor, int64_t axis, int64_t shift)
{
    int64_t size = (*tensor)->spec.shape.dims[axis];
    if (size == 0 || shift % size == 0)
        return TW_OK;
    int64_t cut = (size - shift % size) % size;
    tw_tensor *whole = *tensor, *back, *front;
    TW_TRY(slice_along(call, whole, axis, cut, size, &back));
    TW_TRY(slice_along(call, whole, axis, 0, cut, &front));
    TW_TRY(tw_call_step(call, "concat",
                        TW_ARGS(TW_LIST(TW_TENSOR(back), TW_TENSOR(front)), TW_INT(axis)), tensor));
    tw_call_free(call, whole);
    tw_call_free(call, back);
    tw_call_free(call, front);
    return TW_OK;
}

static tw_status reshape_step(tw_call *call, tw_tensor **tensor, const tw_shape *shape)
{
    tw_arg items[TW_MAX_RANK];
    return tw_call_step(call, "reshape", TW_ARGS(TW_TENSOR(*tensor), list_of(shape, items)),
                        tensor);
}

static tw_status roll(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input_tensor");
    tw_shape shape = tensor->spec.shape;
    tw_items shifts = tw_fields_items(&call->args, "shifts");
    tw_items dims = tw_fields_items(&call->args, "dim");
    bool flattens = !tw_fields_has(&call->args, "dim");
    if (shifts.count == 0 || shifts.count != (flattens ? 1 : dims.count))
        return tw_refuse(call, "Roll expects shifts (%zu) and dims (%zu) to have the same length",
                         shifts.count, dims.count);
    if (flattens) {
        TW_TRY(reshape_step(call, &tensor, &TW_SHAPE(1, tw_shape_count(&shape))));
        TW_TRY(roll_axis(call, &tensor, 1, shifts.items[0].integer));
        TW_TRY(reshape_step(call, &tensor, &shape));
    }
    for (size_t i = 0; i < dims.count && shape.rank > 0; i++) {
        int64_t axis;
        TW_TRY(tw_axis_of(dims.items[i].integer, shape.rank, &axis, call->err));
        TW_TRY(roll_axis(call, &tensor, axis, shifts.items[i].integer));
    }
    return tw_call_return(call, tensor);
}

const tw_ttnn_op tw_concat_ops[] = {
    {"concat",
     "Tensor[] tensors, int dim=0, *, Unsupported output_tensor=None, "
     "MemoryConfig? memory_config=None, size groups=1",
     concat,
     .doc = "Joins tensors along a dimension, by default into DRAM. With groups, it joins each "
            "group of channels by itself."},
    {"stack", "Tensor[] input_tensors, int dim", stack,
     .doc = "Joins tensors along a new dimension, into DRAM."},
    {"split",
     "Tensor input_tensor, int[] split_size, int dim=0, *, MemoryConfig? memory_config=None", split,
     .doc = "Copies of consecutive pieces, of one size or of the listed sizes.",
     .returns_list = true},
    {"chunk", "Tensor input_tensor, size chunks, int dim", chunk,
     .doc = "Copies of at most `chunks` equal pieces; the last may be smaller.",
     .returns_list = true},
    {"roll", "Tensor input_tensor, int[] shifts, int[]? dim=None", roll,
     .doc = "Shifts values round along dimensions, or along the flattened tensor."},
    {0},
};
