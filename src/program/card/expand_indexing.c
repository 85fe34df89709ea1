/* Expansions that gather by a constant index, or compare the places of a line. */
#include <math.h>

#include "ops/order.h"
#include "ops/rearrange.h"
#include "ops/scan.h"
#include "ops/search.h"
#include "program/card/expand.h"

tw_value tw_expand_restride(tw_builder *builder, const tw_node *node)
{
    tw_restride_params view = *(const tw_restride_params *)node->params;
    int64_t axis = view.axis;
    view.axis = 0;
    tw_value places = aten_positions(builder, tw_shape_of(builder, node->inputs[0]).dims[axis]);
    places = aten_flatten(builder, tw_emit(builder, &tw_op_restride, &view, &places, 1));
    return aten_take_along(builder, node->inputs[0], axis, places);
}

tw_value tw_expand_set_slice(tw_builder *builder, const tw_node *node)
{
    tw_slice_params slice = *(const tw_slice_params *)node->params;
    int64_t axis = slice.axis, size = tw_shape_of(builder, node->output).dims[axis];
    slice.axis = 0;
    tw_value places[2] = {aten_positions(builder, size)};
    places[1] = ATEN_INDEXES(builder, "a + b", TW_VALUE(aten_positions(builder, slice.count)),
                             TW_INT(size));
    tw_value index = tw_emit(builder, &tw_op_set_slice, &slice, places, 2);
    tw_value parts[] = {node->inputs[0],
                        tw_emit_cast(builder, node->inputs[1], tw_dtype_of(builder, node->output))};
    return aten_take_along(builder, aten_join(builder, parts, 2, axis), axis, index);
}

/* Lines [L, N] as [L, N, 1] and as [L, 1, N]. */
static tw_arg as_columns(tw_builder *builder, tw_value lines)
{
    tw_shape shape = tw_shape_of(builder, lines);
    return TW_VALUE(tw_emit_reshape(builder, lines, TW_SHAPE(shape.dims[0], shape.dims[1], 1)));
}

static tw_arg as_rows(tw_builder *builder, tw_value lines)
{
    tw_shape shape = tw_shape_of(builder, lines);
    return TW_VALUE(tw_emit_reshape(builder, lines, TW_SHAPE(shape.dims[0], 1, shape.dims[1])));
}

static tw_value line_of_positions(tw_builder *builder, int64_t count)
{
    return aten_lay_along(builder, aten_positions(builder, count), 1, 2);
}

/* From [L, M, N] to lines of N. */
static tw_value over_rows(tw_builder *builder, tw_fn fn, tw_value pairs)
{
    tw_shape shape = tw_shape_of(builder, pairs);
    return tw_emit_reshape(builder, tw_emit_reduction(builder, fn, pairs, 1),
                           TW_SHAPE(shape.dims[0], shape.dims[2]));
}

/* [L, N, size]: whether each of the N indexes of a line names each place. */
static tw_value hits_of(tw_builder *builder, tw_value index, int64_t size, bool counts_back)
{
    if (counts_back)
        index = ATEN_INDEXES(builder, "a + (a < 0) * b", TW_VALUE(index), TW_INT(size));
    tw_arg given = as_columns(builder, index);
    tw_arg places = as_rows(builder, line_of_positions(builder, size));
    return ATEN_FORMULA(builder, TW_INT64, TW_FLOAT32, "a == b", given, places);
}

tw_value tw_expand_scatter(tw_builder *builder, const tw_node *node)
{
    static const struct {
        tw_fn fn;
        double identity;
    } modes[] = {[TW_SCATTER_ADD] = {TW_FN_ADD, 0},
                 [TW_SCATTER_MULTIPLY] = {TW_FN_MUL, 1},
                 [TW_SCATTER_MAXIMUM] = {TW_FN_MAXIMUM, -INFINITY},
                 [TW_SCATTER_MINIMUM] = {TW_FN_MINIMUM, INFINITY}};
    const tw_scatter_params *params = node->params;
    int64_t axis = params->index.axis;
    tw_shape shape = tw_shape_of(builder, node->output),
             given = tw_shape_of(builder, node->inputs[2]),
             listed = tw_shape_of(builder, node->inputs[1]);
    int64_t size = shape.dims[axis], count = given.dims[axis],
            lines = count ? tw_shape_count(&given) / count : 0;
    listed = tw_shape_with_rank(&listed, shape.rank);
    bool is_product = params->mode == TW_SCATTER_ADD && listed.dims[axis] == count &&
                      tw_shape_count(&listed) == count;
    if (params->mode == TW_SCATTER_REPLACE ||
        !tw_pairs_are_few(is_product ? 1 : lines, count, size))
        return TW_NO_VALUE;

    tw_value index = tw_emit_reshape(builder, node->inputs[1], listed);
    index =
        tw_emit_lines(builder, is_product ? index : tw_emit_broadcast(builder, index, given), axis);
    tw_value hits = hits_of(builder, index, size, params->index.counts_back);
    tw_value totals = tw_emit_lines(builder, node->inputs[2], axis);
    tw_fn fn = modes[params->mode].fn;
    if (is_product) {
        hits = tw_emit_reshape(builder, hits, TW_SHAPE(count, size));
        totals = tw_emit_product(builder, totals, hits, TW_FLOAT32);
    } else {
        totals =
            tw_emit_floats(builder, TW_FN_WHERE, TW_FLOAT32, TW_VALUE(hits),
                           as_columns(builder, totals), TW_FLOAT(modes[params->mode].identity));
        totals = over_rows(builder, fn, totals);
    }
    totals = tw_emit_from_lines(builder, totals, given, axis);
    tw_pad_params rest = {.value.real = modes[params->mode].identity};
    for (int64_t i = 0; i < shape.rank; i++)
        rest.after[i] = i == axis ? 0 : shape.dims[i] - given.dims[i];
    if (lines * size < tw_shape_count(&shape))
        totals = tw_emit(builder, &tw_op_pad, &rest, &totals, 1);
    return tw_emit_floats(builder, fn, TW_FLOAT32, TW_VALUE(node->inputs[0]), TW_VALUE(totals));
}

tw_value tw_expand_search(tw_builder *builder, const tw_node *node)
{
    static const char *const formulas[2][2] = {{"a < b", "a <= b"},
                                               {"a < b || isnan(b)", "a <= b || isnan(b)"}};
    tw_shape rows = tw_shape_of(builder, node->inputs[0]);
    tw_dtype dtype = tw_dtype_of(builder, node->inputs[0]);
    if (!rows.dims[1] ||
        !tw_pairs_are_few(rows.dims[0], rows.dims[1], tw_shape_of(builder, node->output).dims[1]))
        return TW_NO_VALUE;
    bool counts_equal = ((const tw_search_params *)node->params)->counts_equal;
    tw_arg known = as_columns(builder, node->inputs[0]), sought = as_rows(builder, node->inputs[1]);
    return over_rows(builder, TW_FN_ADD,
                     ATEN_FORMULA(builder, dtype, TW_FLOAT32,
                                  formulas[tw_dtype_is_float(dtype)][counts_equal], known, sought));
}

/* A value's rank is the number of those that come before it. This is exact in any format, and
 * stable, which ttnn.sort is not. */
tw_value tw_expand_sorted_positions(tw_builder *builder, const tw_node *node)
{
    static const char *const less_or_earlier[] = {
        "a < b || (a == b && c)",
        "p = isnan(a); q = isnan(b); a < b || (q && !p) || ((a == b || (p && q)) && c)"};
    const tw_sort_params *params = node->params;
    tw_shape shape = tw_shape_of(builder, node->inputs[0]);
    tw_dtype dtype = tw_dtype_of(builder, node->inputs[0]);
    int64_t size = shape.dims[params->axis];
    if (node->input_count > 1 || !tw_pairs_are_few(tw_shape_count(&shape) / size, size, size))
        return TW_NO_VALUE;
    tw_value lines = tw_emit_lines(builder, node->inputs[0], params->axis);
    tw_value places = line_of_positions(builder, size);
    tw_arg others = as_columns(builder, lines), own = as_rows(builder, lines);
    tw_arg other_places = as_columns(builder, places), own_places = as_rows(builder, places);
    tw_arg is_earlier = TW_VALUE(ATEN_INDEX_TEST(builder, "a < b", other_places, own_places));
    tw_value ranks = over_rows(builder, TW_FN_ADD,
                               ATEN_FORMULA(builder, dtype, TW_FLOAT32,
                                            less_or_earlier[tw_dtype_is_float(dtype)],
                                            params->descending ? own : others,
                                            params->descending ? others : own, is_earlier));
    tw_arg found = as_columns(builder, ranks);
    tw_arg wanted = as_rows(builder, line_of_positions(builder, params->count));
    tw_value positions =
        over_rows(builder, TW_FN_ADD,
                  ATEN_FLOATS(builder, TW_FLOAT32, "(a == b) * c", found, wanted, other_places));
    return tw_emit_cast(builder, tw_emit_from_lines(builder, positions, shape, params->axis),
                        TW_INT64);
}

tw_value tw_expand_sorted_values(tw_builder *builder, const tw_node *node)
{
    tw_value inputs[] = {node->inputs[0], tw_expand_sorted_positions(builder, node)};
    tw_index_params params = {((const tw_sort_params *)node->params)->axis};
    return inputs[1] ? tw_emit(builder, &tw_op_gather, &params, inputs, 2) : TW_NO_VALUE;
}

/* Each round doubles how far back a running extreme has looked. */
tw_value tw_expand_scan(tw_builder *builder, const tw_node *node)
{
    const tw_scan_params *params = node->params;
    if ((params->kind != TW_SCAN_MAXIMUM && params->kind != TW_SCAN_MINIMUM) || params->reverse)
        return TW_NO_VALUE;
    tw_value x = node->inputs[0];
    tw_dtype dtype = tw_dtype_of(builder, x);
    int64_t axis = params->axis, size = tw_shape_of(builder, x).dims[axis];
    for (int64_t reach = 1; reach < size; reach *= 2) {
        tw_value parts[2] = {tw_emit_slice(builder, x, (tw_slice_params){axis, 0, reach, 1})};
        parts[1] = tw_emit_slice(builder, x, (tw_slice_params){axis, 0, size - reach, 1});
        const tw_arg operands[] = {TW_VALUE(x), TW_VALUE(aten_join(builder, parts, 2, axis))};
        x = tw_emit_function(builder,
                             params->kind == TW_SCAN_MAXIMUM ? TW_FN_MAXIMUM : TW_FN_MINIMUM,
                             operands, dtype, dtype);
    }
    return x;
}
