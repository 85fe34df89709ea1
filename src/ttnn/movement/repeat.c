/* Every kind of repetition is a copy from a view with broadcast axes between the input's own. */
#include "base/numbers.h"
#include "ttnn/movement/route.h"

/* Upstream's repeat_interleave joins this many copies at a time. */
#define JOINED_AT_ONCE 32

/* An overflow is left for the check of the result's shape to refuse. */
static int64_t times_size(int64_t size, int64_t times)
{
    int64_t product;
    return __builtin_mul_overflow(size, times, &product) ? INT64_MAX : product;
}

/* Repeats all that follows the first `position` axes, which stay as they are if others follow. */
static tw_status insert_copies(tw_call *call, tw_view *view, int64_t position, int64_t times)
{
    if (view->shape.rank < TW_MAX_RANK) {
        tw_shape strides = {view->shape.rank};
        for (int64_t axis = 0; axis < strides.rank; axis++)
            strides.dims[axis] = view->strides[axis];
        strides = tw_shape_insert(&strides, position, 0);
        for (int64_t axis = 0; axis < strides.rank; axis++)
            view->strides[axis] = strides.dims[axis];
        view->shape = tw_shape_insert(&view->shape, position, times);
        return TW_OK;
    }
    /* With no room for another axis, the copies are made now. */
    tw_shape shape = view->shape;
    int64_t outer = 1, count = tw_shape_count(&shape);
    for (int64_t axis = 0; axis < position; axis++)
        outer *= shape.dims[axis];
    TW_TRY(tw_call_reshape_view(call, view, &TW_SHAPE(outer, 1, count / outer)));
    *view = tw_view_broadcast(view, &TW_SHAPE(outer, times, count / outer));
    shape.dims[tw_min(position, TW_MAX_RANK - 1)] *= times;
    return tw_call_reshape_view(call, view, &shape);
}

static void route_repeat(tw_route *route, const tw_shape *times, const tw_memory_config *memory)
{
    tw_memory_config working = tw_interleaved(memory);
    tw_shape shape = tw_shape_with_rank(&route->spec.shape, times->rank);
    tw_route_interleave(route);
    tw_route_untilize(route);
    for (int64_t axis = times->rank - 1; axis >= 0; axis--) {
        if (times->dims[axis] == 1)
            continue;
        shape.dims[axis] = times_size(shape.dims[axis], times->dims[axis]);
        tw_route_move(route, tw_digest_of_text("repeat"), &shape, &working);
    }
    tw_route_restore_format(route);
    tw_route_place(route, memory);
}

static tw_status return_repeated(tw_call *call, tw_shape times)
{
    tw_tensor *input = tw_first_operand(call), *result;
    int64_t rank = tw_max(times.rank, input->spec.shape.rank);
    times = tw_shape_with_rank(&times, rank);
    tw_spec spec = input->spec;
    spec.shape = tw_shape_with_rank(&spec.shape, rank);
    if (tw_shape_count(&times) == 1) {
        if (rank > input->spec.shape.rank)
            TW_TRY(tw_call_warn(call, "a card would return the input at its old rank; use "
                                      "ttnn.reshape"));
        TW_TRY(tw_call_create_view(call, input, &spec, &result));
        tw_memory_config memory = tw_wanted_memory(call, input);
        return tw_return_unmoved(call, result, &memory);
    }
    TW_TRY(tw_warn_of_dtype(call, spec.dtype, ~TW_TAKES_UINT8));
    tw_memory_config memory = tw_wanted_memory(call, input);
    tw_route route = tw_route_from(call, input);
    route_repeat(&route, &times, &memory);
    TW_TRY(tw_route_end(&route, &result));
    if (tw_shape_count(&result->spec.shape) == 0)
        return tw_call_return(call, result);

    tw_view values;
    TW_TRY(tw_call_view(call, input, &values));
    values = tw_view_broadcast(&values, &spec.shape);
    for (int64_t axis = rank - 1; axis >= 0; axis--) {
        if (values.shape.dims[axis] == 1) {
            values.shape.dims[axis] = times.dims[axis];
            values.strides[axis] = 0;
        } else if (times.dims[axis] > 1) {
            TW_TRY(insert_copies(call, &values, axis, times.dims[axis]));
        }
    }
    return tw_route_return(&route, &values);
}

static tw_status repeat(tw_call *call)
{
    tw_shape times;
    TW_TRY(tw_fields_shape(&call->args, "repeat_dims", &times, call->err));
    return return_repeated(call, times);
}

static tw_status read_broadcast_shape(tw_call *call, tw_shape *out_shape)
{
    const tw_shape *from = &tw_first_operand(call)->spec.shape;
    TW_TRY(tw_fields_ints(&call->args, "output_shape", out_shape, call->err));
    bool fits = out_shape->rank >= from->rank;
    for (int64_t back = -out_shape->rank; back < 0; back++) {
        int64_t size = tw_shape_back(from, back), *dim = &out_shape->dims[out_shape->rank + back];
        *dim = *dim == -1 ? size : *dim;
        fits &= size == 1 || size == *dim;
    }
    if (!fits)
        return tw_refuse(call, "Only size 1 dimensions can be expanded: %s cannot become %s",
                         tw_shape_text(from).text, tw_shape_text(out_shape).text);
    return tw_shape_check(out_shape, call->err);
}

static tw_status expand(tw_call *call)
{
    const tw_shape *from = &tw_first_operand(call)->spec.shape;
    tw_shape times;
    TW_TRY(read_broadcast_shape(call, &times));
    if (times.rank > from->rank && tw_shape_count(from) > 1)
        TW_TRY(tw_call_warn(call, "upstream matches dimensions from the front when the rank "
                                  "grows; call ttnn.unsqueeze first"));
    for (int64_t back = -times.rank; back < 0; back++)
        if (tw_shape_back(from, back) != 1)
            times.dims[times.rank + back] = 1;
    return return_repeated(call, times);
}

static tw_status broadcast_to(tw_call *call)
{
    tw_tensor *input = tw_first_operand(call);
    tw_memory_config memory = tw_wanted_memory(call, input);
    tw_shape shape;
    TW_TRY(read_broadcast_shape(call, &shape));
    TW_TRY(tw_call_need_tiles(call, input, "input"));
    if (shape.rank > 4)
        return tw_refuse(call, "the shapes must be at most 4D; use ttnn.expand");
    if (tw_memory_is_sharded(&input->spec.memory) || tw_memory_is_sharded(&memory))
        return tw_refuse(call, "sharding is not supported; use ttnn.sharded_to_interleaved first");
    TW_TRY(tw_warn_of_dtype(call, input->spec.dtype, TW_TAKES_BFLOAT16 | TW_TAKES_FLOAT32));
    tw_route route = tw_route_from(call, input);
    tw_route_move_into(&route, tw_digest_of_text("broadcast_to"), &shape, &memory, "output");
    tw_view values;
    TW_TRY(tw_call_view(call, input, &values));
    values = tw_view_broadcast(&values, &shape);
    return tw_route_return(&route, &values);
}

/* Upstream joins row-major bfloat16 copies in DRAM, turning the last axis away for that. */
static void route_interleave(tw_route *route, int64_t axis, int64_t times,
                             const tw_memory_config *memory)
{
    tw_memory_config working = tw_interleaved(memory);
    tw_dtype dtype = route->spec.dtype;
    bool turns = axis > 0 && axis == route->spec.shape.rank - 1;
    if (turns)
        tw_route_swap(route, axis - 1, axis, &working);
    else
        tw_route_interleave(route);
    route->is_kept = true;
    tw_route_cast(route, TW_BFLOAT16);
    tw_route_untilize(route);

    tw_shape shape = route->spec.shape;
    shape.dims[axis - turns] = times_size(shape.dims[axis - turns], times);
    for (int joins = times > JOINED_AT_ONCE ? 2 : 1; joins > 0; joins--) {
        route->is_kept = true;
        tw_route_move(route, tw_digest_of_text("concat"), &shape, &tw_dram);
    }
    route->is_kept = true;
    tw_route_restore_format(route);
    if (turns)
        tw_route_swap(route, axis - 1, axis, memory);
    else if (dtype != TW_BFLOAT16)
        tw_route_place(route, memory);
}

static tw_status repeat_interleave(tw_call *call)
{
    tw_tensor *input = tw_first_operand(call);
    int64_t axis, times = tw_fields_int(&call->args, "repeats");
    TW_TRY(tw_read_axis(call, "dim", input, &axis));
    tw_memory_config memory = tw_wanted_memory(call, input);
    if (times == 1)
        return tw_return_unmoved(call, input, &memory);
    if (input->spec.dtype != TW_BFLOAT16 && !tw_dtype_is_block(input->spec.dtype))
        TW_TRY(tw_call_warn(call, "a card rounds %s through bfloat16 here; these values are exact",
                            tw_dtype_name(input->spec.dtype)));
    if (input->spec.shape.rank == 1)
        TW_TRY(tw_call_warn(call, "a card would refuse rank 1; call ttnn.unsqueeze first"));

    tw_route route = tw_route_from(call, input);
    route_interleave(&route, axis, times, &memory);
    tw_tensor *result;
    TW_TRY(tw_route_end(&route, &result));
    if (tw_fields_has(&call->args, "memory_config") && result->spec.memory.buffer != memory.buffer)
        TW_TRY(tw_call_warn(call, "as on a card, the result is in DRAM in spite of memory_config; "
                                  "move it with ttnn.to_memory_config"));
    if (tw_shape_count(&result->spec.shape) == 0)
        return tw_call_return(call, result);
    tw_view values;
    TW_TRY(tw_call_view(call, input, &values));
    TW_TRY(insert_copies(call, &values, axis + 1, times));
    return tw_route_return(&route, &values);
}

#define MEMORY "*, MemoryConfig? memory_config=None"

const tw_ttnn_op tw_repeat_ops[] = {
    {"repeat", "Tensor input_tensor, int[] repeat_dims, " MEMORY, repeat,
     .doc = "Lays copies of the whole tensor side by side, so many along each dimension."},
    {"expand", "Tensor input_tensor, int[] output_shape, " MEMORY, expand,
     .doc = "A copy with dimensions of size 1 repeated; -1 keeps a size."},
    {"experimental.broadcast_to",
     "Tensor input_tensor|input, int[] output_shape, " MEMORY ", Tensor? output=None", broadcast_to,
     .doc = "A copy of tiles broadcast to a shape."},
    {"repeat_interleave", "Tensor input_tensor, size repeats, int dim, " MEMORY, repeat_interleave,
     .doc = "Repeats each element along a dimension. Unless that is the last, a bfloat16 result "
            "is in DRAM."},
    {0},
};
