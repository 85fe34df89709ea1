/* Reordering axes. On sharded tensors upstream builds a permutation from two kinds of swap: of the
 * last two axes (WH), and of the two before the last (HC). */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "ttnn/movement/route.h"

static tw_shape identity(int64_t rank)
{
    return (tw_shape){rank, {0, 1, 2, 3, 4, 5, 6, 7}};
}

static tw_status shard_for_wh(tw_call *call, const tw_spec *from, tw_memory_config *memory)
{
    const tw_memory_config *shards = &from->memory;
    tw_matrix matrix = tw_spec_matrix(from);
    int64_t height = tw_round_up(tw_shape_back(&from->shape, -2), tw_spec_unit(from).height);
    if (shards->layout == TW_WIDTH_SHARDED || shards->shard_width != matrix.width)
        return tw_refuse(call, "Only height sharding is supported for transpose WH; reshard the "
                               "input, or use ttnn.sharded_to_interleaved");
    if (shards->shard_height % height && (height % shards->shard_height || matrix.height > height))
        return tw_refuse(call,
                         "Only a multiple of H %" PRId64 ", or for one matrix a factor of it, is "
                         "allowed for the shard height %" PRId64 " of transpose WH",
                         height, shards->shard_height);
    if (!tw_memory_is_sharded(memory) || memory->layout == TW_BLOCK_SHARDED)
        return tw_refuse(call, "Output must be sharded for transpose WH, by height or by width");

    bool holds_matrices = shards->shard_height >= height;
    memory->layout = holds_matrices ? memory->layout : TW_WIDTH_SHARDED;
    memory->cores = shards->cores;
    memory->column_major = shards->column_major;
    memory->shard_height = tw_max(shards->shard_height / height, 1) * matrix.width;
    memory->shard_width = tw_min(shards->shard_height, height);
    return TW_OK;
}

static tw_status shard_for_hc(tw_call *call, const tw_spec *from, tw_memory_config *memory)
{
    if (from->memory.layout != TW_HEIGHT_SHARDED || memory->layout != TW_HEIGHT_SHARDED)
        return tw_refuse(call, "Only height sharding is supported for transpose hc, for both the "
                               "input and the output");
    if (from->layout == TW_TILED)
        return tw_refuse(call, "HC transpose does not support sharded+tilized inputs; use "
                               "ttnn.sharded_to_interleaved first");
    tw_buffer_type buffer = memory->buffer;
    *memory = from->memory;
    memory->buffer = buffer;
    return TW_OK;
}

/* The swaps that make `order` for a sharded tensor, as 'w' for WH and 'c' for HC; else NULL. */
static const char *sharded_swaps(const tw_shape *order)
{
    static const char *const by_last_two[3][3] = {
        {NULL, "wc", "c"}, {"wcw", NULL, ""}, {"cw", "w", NULL}};
    int64_t rank = order->rank, first = rank - 3;
    if (rank > 4 || (rank == 4 && order->dims[0] != 0))
        return NULL;
    return by_last_two[order->dims[rank - 2] - first][order->dims[rank - 1] - first];
}

static tw_status route_swaps(tw_route *route, const char *swaps, const tw_memory_config *wanted)
{
    for (; *swaps && route->status == TW_OK; swaps++) {
        tw_memory_config memory = *wanted;
        int64_t last = route->spec.shape.rank - (*swaps == 'w' ? 1 : 2);
        TW_TRY((*swaps == 'w' ? shard_for_wh : shard_for_hc)(route->call, &route->spec, &memory));
        route->is_kept = true;
        tw_route_swap(route, last - 1, last, &memory);
    }
    return TW_OK;
}

static tw_status return_permuted(tw_call *call, tw_tensor *input, const tw_shape *order)
{
    tw_view values;
    TW_TRY(tw_call_view(call, input, &values));
    values = tw_view_permute(&values, order->dims);
    tw_memory_config memory = tw_wanted_memory(call, input);
    tw_route route = tw_route_from(call, input);

    bool is_sharded = tw_memory_is_sharded(&input->spec.memory);
    const char *swaps = tw_shape_count(&values.shape) > 0 ? sharded_swaps(order) : NULL;
    if (is_sharded && swaps && tw_memory_has_shard_spec(&input->spec.memory)) {
        TW_TRY(route_swaps(&route, swaps, &memory));
        return tw_route_return(&route, &values);
    }
    if (swaps && strlen(swaps) == 1 && !is_sharded && tw_memory_is_sharded(&memory) &&
        input->spec.layout == TW_TILED)
        return tw_refuse(call, "Interleaved input tensors cannot output sharded outputs; shard "
                               "the result with ttnn.to_memory_config");

    if (swaps && strcmp(swaps, "c") == 0 && input->spec.layout == TW_TILED)
        TW_TRY(tw_warn_of_dtype(call, input->spec.dtype,
                                (TW_TAKES_WORDS & ~TW_TAKES_UINT32) | TW_TAKES_BFLOAT8));

    int64_t rank = order->rank;
    bool keeps_tiles = tw_min(order->dims[rank - 1], order->dims[rank - 2]) == rank - 2;
    if (input->spec.dtype == TW_BFLOAT8_B && !keeps_tiles && !is_sharded && rank <= 4) {
        tw_route_cast(&route, TW_BFLOAT16);
        route.is_kept = true;
    }
    tw_route_move(&route, tw_program_key("permute", order->dims, (size_t)rank * sizeof(int64_t)),
                  &values.shape, &memory);
    tw_route_restore_format(&route);
    return tw_route_return(&route, &values);
}

/* Axes of one element can change places for free, unless they are those of the pages. */
static tw_status reorder(tw_call *call, tw_tensor *input, const tw_shape *order)
{
    int64_t first_of_page = order->rank - (input->spec.layout == TW_TILED ? 2 : 1);
    for (int64_t i = 0; i < order->rank; i++)
        if (order->dims[i] != i && (input->spec.shape.dims[i] != 1 || i >= first_of_page))
            return return_permuted(call, input, order);
    tw_memory_config memory = tw_wanted_memory(call, input);
    return tw_return_unmoved(call, input, &memory);
}

static tw_status permute(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor");
    tw_shape order;
    TW_TRY(tw_fields_ints(&call->args, "dims", &order, call->err));
    if (order.rank != input->spec.shape.rank)
        return tw_refuse(call,
                         "The number of dimensions in the tensor input does not match the length "
                         "of the desired ordering: %s and %s",
                         tw_shape_text(&input->spec.shape).text, tw_shape_text(&order).text);
    unsigned seen = 0;
    for (int64_t i = 0; i < order.rank; i++) {
        TW_TRY(tw_axis_of(order.dims[i], order.rank, &order.dims[i], call->err));
        if (seen >> order.dims[i] & 1)
            return tw_refuse(call, "dims names dimension %" PRId64 " twice", order.dims[i]);
        seen |= 1U << order.dims[i];
    }
    return reorder(call, input, &order);
}

static tw_status transpose(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor");
    int64_t a, b;
    TW_TRY(tw_read_axis(call, "dim1", input, &a));
    TW_TRY(tw_read_axis(call, "dim2", input, &b));
    tw_shape order = tw_shape_swap(identity(input->spec.shape.rank), a, b);
    return reorder(call, input, &order);
}

#define OPTIONS "*, MemoryConfig? memory_config=None, float? pad_value=0.0"

const tw_ttnn_op tw_permute_ops[] = {
    {"permute", "Tensor input_tensor, int[] dims, " OPTIONS, permute,
     .doc = "Dimension i of the result is dimension dims[i] of the input."},
    {"transpose", "Tensor input_tensor, int dim1, int dim2, " OPTIONS, transpose,
     .doc = "Swaps two dimensions."},
    {0},
};
