#include "program/card/lower_indexing.h"

#include "base/numbers.h"

/* A shape as what lies before an axis, the axis, and what lies after it. */
typedef struct around {
    int64_t outer, size, inner;
} around;

static around around_axis(tw_shape shape, int64_t axis)
{
    around a = {1, shape.dims[axis], 1};
    for (int64_t i = 0; i < shape.rank; i++) {
        a.outer *= i < axis ? shape.dims[i] : 1;
        a.inner *= i > axis ? shape.dims[i] : 1;
    }
    return a;
}

/* The axis goes last if nothing follows it, since the last two are padded to tiles. */
static int64_t place_of(around a)
{
    return a.inner == 1 ? 3 : 2;
}

static tw_shape shape_with(around a, int64_t size)
{
    return a.inner == 1 ? TW_SHAPE(1, 1, a.outer, size) : TW_SHAPE(1, a.outer, size, a.inner);
}

static tw_card_slot get_as(tw_card_builder *builder, tw_value value, tw_shape shape,
                           tw_layout layout)
{
    return tw_card_get(builder, value, tw_card_dtype(tw_card_type(builder, value).dtype), &shape,
                       layout);
}

/* Input 1, as the unsigned indexes that a card takes. */
static tw_card_slot get_index(tw_card_builder *builder, const tw_node *node, tw_shape shape,
                              tw_layout layout)
{
    const tw_index_params *params = node->params;
    if (!params->counts_back)
        return tw_card_get(builder, node->inputs[1], TW_UINT32, &shape, layout);
    int64_t size = tw_card_type(builder, node->inputs[0]).shape.dims[params->axis];
    tw_card_slot index = get_as(builder, node->inputs[1], shape, TW_TILED);
    tw_card_slot shift = tw_card_call(builder, "ttnn.lt", TW_ARGS(TW_SLOT(index), TW_INT(0)));
    shift = tw_card_call(builder, "ttnn.multiply", TW_ARGS(TW_SLOT(shift), TW_INT(size)));
    index = tw_card_call(builder, "ttnn.add", TW_ARGS(TW_SLOT(index), TW_SLOT(shift)));
    return tw_card_convert(builder, index, TW_UINT32, &shape, layout);
}

/* A card has no index_select: it gathers by an index for each element of the result. */
static tw_card_slot take_along(tw_card_builder *builder, tw_card_slot values, around a,
                               tw_card_slot list, int64_t count)
{
    tw_shape shape = shape_with(a, a.size), line = TW_SHAPE(1, 1, 1, 1),
             taken = shape_with(a, count);
    line.dims[place_of(a)] = count;
    values =
        tw_card_convert(builder, values, tw_card_spec(builder, values).dtype, &shape, TW_TILED);
    list = tw_card_broadcast(builder, tw_card_convert(builder, list, TW_UINT32, &line, TW_TILED),
                             &taken);
    return tw_card_call(builder, "ttnn.gather",
                        TW_ARGS(TW_SLOT(values), TW_INT(place_of(a)), TW_SLOT(list)));
}

tw_card_slot tw_lower_index_select(tw_card_builder *builder, const tw_node *node)
{
    tw_type table = tw_card_type(builder, node->inputs[0]);
    tw_shape index = tw_card_type(builder, node->inputs[1]).shape;
    around a = around_axis(table.shape, ((const tw_index_params *)node->params)->axis);
    tw_shape list = TW_SHAPE(1, tw_shape_count(&index));
    /* A card keeps an embedding in bfloat16. Activations are not narrowed for the sake of one. */
    bool is_stored = tw_graph_producer(builder->graph, node->inputs[0]) == NULL ||
                     builder->graph->values[node->inputs[0]].is_constant;
    if (a.outer > 1 || a.inner == 1 || !tw_dtype_is_float(table.dtype) ||
        (table.dtype == TW_FLOAT32 && !is_stored)) {
        tw_card_slot values = get_as(builder, node->inputs[0], shape_with(a, a.size), TW_TILED);
        return take_along(builder, values, a, get_index(builder, node, list, TW_TILED),
                          list.dims[1]);
    }
    tw_card_slot tokens = get_index(builder, node, list, TW_ROW_MAJOR);
    tw_card_slot rows = tw_card_get(builder, node->inputs[0], TW_BFLOAT16,
                                    &TW_SHAPE(a.size, a.inner), TW_ROW_MAJOR);
    if (table.dtype == TW_FLOAT32)
        tw_card_note(builder, rows, "casts float32 to bfloat16");
    return tw_card_call(
        builder, "ttnn.embedding",
        TW_ARGS(TW_SLOT(tokens), TW_SLOT(rows), tw_named("layout", TW_STRING("TILE"))));
}

/* At rank 4 or more, since a card cannot turn its result back into one of rank 1. */
tw_card_slot tw_lower_gather(tw_card_builder *builder, const tw_node *node)
{
    tw_shape from = tw_card_type(builder, node->inputs[0]).shape,
             to = tw_card_type(builder, node->output).shape;
    int64_t rank = tw_max(from.rank, 4);
    tw_card_slot values =
        get_as(builder, node->inputs[0], tw_shape_with_rank(&from, rank), TW_TILED);
    tw_card_slot index = get_index(builder, node, tw_shape_with_rank(&to, rank), TW_TILED);
    int64_t axis = ((const tw_index_params *)node->params)->axis + rank - from.rank;
    return tw_card_call(builder, "ttnn.gather",
                        TW_ARGS(TW_SLOT(values), TW_INT(axis), TW_SLOT(index)));
}

/* The only sum of scattered values that a card has is the gradient of an embedding. */
static tw_card_slot add_to_rows(tw_card_builder *builder, const tw_node *node)
{
    const tw_scatter_params *params = node->params;
    tw_type table = tw_card_type(builder, node->output);
    tw_shape index = tw_card_type(builder, node->inputs[1]).shape;
    around to = around_axis(table.shape, params->index.axis);
    around from = around_axis(tw_card_type(builder, node->inputs[2]).shape, params->index.axis);
    index = tw_shape_with_rank(&index, table.shape.rank);
    if (params->mode != TW_SCATTER_ADD || !tw_dtype_is_float(table.dtype) || to.outer > 1 ||
        to.inner != from.inner || tw_shape_count(&index) != from.size ||
        index.dims[params->index.axis] != from.size)
        return tw_card_give_up(builder, "the card plan has no TT-NN op for this reducing scatter");
    tw_shape shape = TW_SHAPE(1, 1, to.size, to.inner);
    tw_card_slot tokens = get_index(builder, node, TW_SHAPE(1, from.size), TW_ROW_MAJOR);
    tw_card_slot values = get_as(builder, node->inputs[0], shape, TW_TILED);
    tw_card_slot updates = tw_card_get(builder, node->inputs[2], TW_BFLOAT16,
                                       &TW_SHAPE(1, 1, from.size, from.inner), TW_TILED);
    tw_card_slot sums = tw_card_call(builder, "ttnn.embedding_bw",
                                     TW_ARGS(TW_SLOT(tokens), TW_SLOT(values), TW_SLOT(updates)));
    sums = tw_card_convert(builder, sums, tw_card_dtype(table.dtype), &shape, TW_TILED);
    return tw_card_call(builder, "ttnn.add", TW_ARGS(TW_SLOT(values), TW_SLOT(sums)));
}

tw_card_slot tw_lower_scatter(tw_card_builder *builder, const tw_node *node)
{
    const tw_scatter_params *params = node->params;
    tw_type type = tw_card_type(builder, node->output);
    tw_shape given = tw_card_type(builder, node->inputs[1]).shape;
    tw_shape shape = tw_card_type(builder, node->inputs[2]).shape;
    if (tw_shape_count(&shape) == 0)
        return tw_card_get_any(builder, node->inputs[0]);
    if (params->mode != TW_SCATTER_REPLACE)
        return add_to_rows(builder, node);
    tw_card_slot values = get_as(builder, node->inputs[0], type.shape, TW_ROW_MAJOR);
    tw_card_slot index =
        get_index(builder, node, tw_shape_with_rank(&given, shape.rank), TW_ROW_MAJOR);
    index = tw_card_broadcast(builder, index, &shape);
    tw_card_slot updates =
        tw_card_get(builder, node->inputs[2], tw_card_dtype(type.dtype), &shape, TW_ROW_MAJOR);
    return tw_card_call(
        builder, "ttnn.scatter",
        TW_ARGS(TW_SLOT(values), TW_INT(params->index.axis), TW_SLOT(index), TW_SLOT(updates)));
}

tw_card_slot tw_lower_flip(tw_card_builder *builder, const tw_node *node)
{
    tw_shape shape = tw_card_type(builder, node->output).shape;
    tw_card_slot slot = tw_card_get_any(builder, node->inputs[0]);
    for (int64_t axis = 0; axis < shape.rank; axis++) {
        if (!(((const tw_flip_params *)node->params)->axes >> axis & 1))
            continue;
        around a = around_axis(shape, axis);
        tw_card_slot falling = tw_card_call(builder, "ttnn.arange",
                                            TW_ARGS(TW_INT(a.size - 1), TW_INT(-1), TW_INT(-1),
                                                    tw_named("dtype", TW_DTYPE(TW_INT32)),
                                                    tw_named("device", TW_DEVICE(NULL))));
        slot = take_along(builder, slot, a, falling, a.size);
    }
    return slot;
}

static tw_card_slot part_of(tw_card_builder *builder, tw_card_slot values, around a, int64_t start,
                            int64_t end)
{
    tw_shape starts = TW_SHAPE(0, 0, 0, 0), ends = shape_with(a, end);
    starts.dims[place_of(a)] = start;
    tw_arg items[2][TW_MAX_RANK];
    return tw_card_call(
        builder, "ttnn.slice",
        TW_ARGS(TW_SLOT(values), tw_card_ints(&starts, items[0]), tw_card_ints(&ends, items[1])));
}

tw_card_slot tw_lower_set_slice(tw_card_builder *builder, const tw_node *node)
{
    const tw_slice_params *slice = node->params;
    if (slice->count == 0)
        return tw_card_get_any(builder, node->inputs[0]);
    if (slice->count > 1 && slice->step > 1)
        return tw_card_give_up(builder, "the card plan has no TT-NN op to write a slice with gaps");
    tw_type type = tw_card_type(builder, node->output);
    around a = around_axis(type.shape, slice->axis);
    tw_shape whole = shape_with(a, a.size), part = shape_with(a, slice->count);
    tw_layout layout = tw_card_layout(builder, node->inputs[0], &whole, &part);
    tw_card_slot values = get_as(builder, node->inputs[0], whole, layout);
    tw_arg parts[3], list = {.kind = TW_ARG_LIST, .list.items = parts};
    int64_t end = slice->start + slice->count;
    if (slice->start > 0)
        parts[list.list.count++] = TW_SLOT(part_of(builder, values, a, 0, slice->start));
    parts[list.list.count++] =
        TW_SLOT(tw_card_get(builder, node->inputs[1], tw_card_dtype(type.dtype), &part, layout));
    if (end < a.size)
        parts[list.list.count++] = TW_SLOT(part_of(builder, values, a, end, a.size));
    return tw_card_call(builder, "ttnn.concat", TW_ARGS(list, TW_INT(place_of(a))));
}
