/* Lowerings of the primitives that only move values. */
#include <stdlib.h>

#include "program/card/functions.h"

/* A node's first input and its result, with their axes folded. */
typedef struct move {
    tw_folding folding;
    tw_shape from, to;
    tw_layout layout;
} move;

static move plan_move(const tw_card_builder *builder, const tw_node *node, const int64_t *kinds)
{
    tw_shape from = tw_card_type(builder, node->inputs[0]).shape;
    tw_shape to = tw_card_type(builder, node->output).shape;
    from = tw_shape_with_rank(&from, to.rank);
    move m = {.folding = tw_fold_axes(&to, kinds)};
    m.from = tw_fold_shape(&m.folding, &from);
    m.to = tw_fold_shape(&m.folding, &to);
    m.layout = tw_card_layout(builder, node->inputs[0], &m.from, &m.to);
    return m;
}

static tw_card_slot get_input(tw_card_builder *builder, const tw_node *node, const move *m)
{
    tw_dtype dtype = tw_card_dtype(tw_card_type(builder, node->output).dtype);
    return tw_card_get(builder, node->inputs[0], dtype, &m->from, m->layout);
}

tw_card_slot tw_lower_copy(tw_card_builder *builder, const tw_node *node)
{
    tw_dtype from = tw_card_type(builder, node->inputs[0]).dtype;
    tw_dtype to = tw_card_type(builder, node->output).dtype;
    if (tw_dtype_is_float(to) || tw_dtypes[to].bits >= 32 || from == TW_BOOL)
        return tw_card_get_any(builder, node->inputs[0]);
    tw_shape shape = tw_card_free_shape(builder, node->inputs[0]);
    tw_card_slot input =
        tw_card_get(builder, node->inputs[0], tw_card_dtype(from), &shape, TW_TILED);
    return to == TW_BOOL ? tw_card_call(builder, "ttnn.ne", TW_ARGS(TW_SLOT(input), TW_INT(0)))
                         : tw_card_wrap(builder, input, to);
}

tw_card_slot tw_card_broadcast(tw_card_builder *builder, tw_card_slot slot, const tw_shape *shape)
{
    tw_shape from = tw_card_spec(builder, slot).shape, times = *shape;
    if (!slot || tw_shape_equal(&from, shape))
        return slot;
    for (int64_t axis = 0; axis < times.rank; axis++)
        if (from.dims[axis] != 1)
            times.dims[axis] = 1;
    tw_arg dims[TW_MAX_RANK];
    return tw_card_call(builder, "ttnn.repeat", TW_ARGS(TW_SLOT(slot), tw_card_ints(&times, dims)));
}

tw_card_slot tw_lower_broadcast(tw_card_builder *builder, const tw_node *node)
{
    tw_shape from = tw_card_type(builder, node->inputs[0]).shape;
    int64_t rank = tw_card_type(builder, node->output).shape.rank, kinds[TW_MAX_RANK];
    for (int64_t axis = 0; axis < rank; axis++)
        kinds[axis] = tw_shape_back(&from, axis - rank) == 1;
    move m = plan_move(builder, node, kinds);
    return tw_card_broadcast(builder, get_input(builder, node, &m), &m.to);
}

tw_card_slot tw_lower_permute(tw_card_builder *builder, const tw_node *node)
{
    const tw_permute_params *params = node->params;
    tw_shape from = tw_card_type(builder, node->inputs[0]).shape;

    /* Axes that stay neighbours move as one. Those of size 1 do not move any value. */
    int64_t kinds[TW_MAX_RANK] = {0}, previous = TW_MAX_RANK, run_count = 0;
    for (int64_t i = 0; i < from.rank; i++) {
        int64_t axis = params->order[i], next = previous + 1;
        if (from.dims[axis] == 1)
            continue;
        while (next < from.rank && from.dims[next] == 1)
            next++;
        run_count += axis != next;
        kinds[axis] = run_count;
        previous = axis;
    }
    if (run_count <= 1)
        return tw_card_get_any(builder, node->inputs[0]);

    move m = {.folding = tw_fold_axes(&from, kinds)};
    m.from = tw_fold_shape(&m.folding, &from);
    tw_shape order = {0};
    while (m.from.dims[order.rank] == 1) {
        order.dims[order.rank] = order.rank;
        order.rank++;
    }
    for (int64_t i = 0; i < from.rank; i++) {
        int64_t place = m.folding.place[params->order[i]];
        if (place >= 0 && (order.rank == 0 || order.dims[order.rank - 1] != place))
            order.dims[order.rank++] = place;
    }
    m.to = order;
    for (int64_t i = 0; i < order.rank; i++)
        m.to.dims[i] = m.from.dims[order.dims[i]];
    m.layout = tw_card_layout(builder, node->inputs[0], &m.from, &m.to);

    tw_card_slot input = get_input(builder, node, &m);
    tw_arg dims[TW_MAX_RANK];
    return tw_card_call(builder, "ttnn.permute",
                        TW_ARGS(TW_SLOT(input), tw_card_ints(&order, dims)));
}

static move plan_move_along(const tw_card_builder *builder, const tw_node *node, int64_t axis)
{
    int64_t kinds[TW_MAX_RANK] = {0};
    kinds[axis] = TW_AXIS_ALONE;
    return plan_move(builder, node, kinds);
}

tw_card_slot tw_lower_slice(tw_card_builder *builder, const tw_node *node)
{
    const tw_slice_params *params = node->params;
    move m = plan_move_along(builder, node, params->axis);
    int64_t axis = m.folding.place[params->axis];
    tw_shape starts = {.rank = m.from.rank}, ends = m.from;
    tw_shape steps = tw_shape_with_rank(&(tw_shape){0}, m.from.rank);
    starts.dims[axis] = params->start;
    ends.dims[axis] = params->start + (params->count - 1) * params->step + 1;
    steps.dims[axis] = params->step;

    tw_card_slot input = get_input(builder, node, &m);
    tw_arg items[3][TW_MAX_RANK];
    return tw_card_call(builder, "ttnn.slice",
                        TW_ARGS(TW_SLOT(input), tw_card_ints(&starts, items[0]),
                                tw_card_ints(&ends, items[1]), tw_card_ints(&steps, items[2])));
}

tw_card_slot tw_lower_concat(tw_card_builder *builder, const tw_node *node)
{
    const tw_concat_params *params = node->params;
    move m = plan_move_along(builder, node, params->axis);
    tw_dtype dtype = tw_card_dtype(tw_card_type(builder, node->output).dtype);
    tw_arg *parts = calloc((size_t)node->input_count, sizeof *parts);
    if (!parts) {
        builder->status = tw_fail_no_memory(&builder->error);
        return 0;
    }
    tw_arg list = {.kind = TW_ARG_LIST, .list.items = parts};
    for (int i = 0; i < node->input_count; i++) {
        tw_shape shape = tw_card_type(builder, node->inputs[i]).shape;
        shape = tw_fold_shape(&m.folding, &shape);
        if (tw_shape_count(&shape) > 0)
            parts[list.list.count++] =
                TW_SLOT(tw_card_get(builder, node->inputs[i], dtype, &shape, m.layout));
    }
    tw_card_slot result =
        tw_card_call(builder, "ttnn.concat", TW_ARGS(list, TW_INT(m.folding.place[params->axis])));
    free(parts);
    return result;
}

/* Above rank 4 a card pads only the last axes, so each axis gets a turn as the middle of three. */
static tw_card_slot pad_axis_by_axis(tw_card_builder *builder, tw_card_slot slot, tw_shape shape,
                                     const tw_arg *pairs, tw_arg value)
{
    for (int64_t axis = 0, outer = 1; axis < shape.rank; outer *= shape.dims[axis++]) {
        int64_t added = pairs[axis].list.items[0].integer + pairs[axis].list.items[1].integer;
        if (added == 0)
            continue;
        tw_arg three = TW_LIST(TW_INT(outer), TW_INT(shape.dims[axis]), TW_INT(-1));
        slot = tw_card_call(builder, "ttnn.reshape", TW_ARGS(TW_SLOT(slot), three));
        tw_arg padding = TW_LIST(pairs[axis], TW_LIST(TW_INT(0), TW_INT(0)));
        slot = tw_card_call(builder, "ttnn.pad", TW_ARGS(TW_SLOT(slot), padding, value));
        shape.dims[axis] += added;
    }
    return slot;
}

tw_card_slot tw_lower_pad(tw_card_builder *builder, const tw_node *node)
{
    const tw_pad_params *params = node->params;
    tw_type type = tw_card_type(builder, node->output);
    int64_t kinds[TW_MAX_RANK] = {0};
    for (int64_t axis = 0; axis < type.shape.rank; axis++)
        if (params->before[axis] || params->after[axis])
            kinds[axis] = TW_AXIS_ALONE;
    move m = plan_move(builder, node, kinds);

    tw_arg pairs[TW_MAX_RANK], sides[TW_MAX_RANK][2];
    for (int64_t place = 0; place < m.folding.rank; place++) {
        sides[place][0] = sides[place][1] = TW_INT(0);
        pairs[place] = (tw_arg){.kind = TW_ARG_LIST, .list = {sides[place], 2}};
    }
    for (int64_t axis = 0; axis < type.shape.rank; axis++) {
        if (kinds[axis] != TW_AXIS_ALONE)
            continue;
        sides[m.folding.place[axis]][0] = TW_INT(params->before[axis]);
        sides[m.folding.place[axis]][1] = TW_INT(params->after[axis]);
        /* A card pads tiles only at the end. */
        if (params->before[axis] || m.folding.rank > 4)
            m.layout = TW_ROW_MAJOR;
    }
    tw_card_slot input = get_input(builder, node, &m);
    tw_arg padding = {.kind = TW_ARG_LIST, .list = {pairs, (size_t)m.folding.rank}};
    tw_arg value = tw_dtype_is_float(type.dtype) ? TW_FLOAT(params->value.real)
                                                 : TW_INT(params->value.integer);
    if (m.folding.rank > 4)
        return pad_axis_by_axis(builder, input, m.from, pairs, value);
    return tw_card_call(builder, "ttnn.pad", TW_ARGS(TW_SLOT(input), padding, value));
}
