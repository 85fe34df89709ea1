/* Expansions into matrix products. Resizing and averaging are linear along each axis of an image,
 * so the primitive itself, applied to an identity matrix, gives the matrix for that axis. */
#include "ops/images.h"
#include "ops/pool.h"
#include "program/card/expand.h"

enum {
    MOST_GROUPS = 1024
};

/* Does to the height of `column`, an image of width 1, what the node does to `axis`. */
typedef tw_value axis_map(tw_builder *builder, const tw_node *node, int axis, tw_value column);

static tw_value by_matrices(tw_builder *builder, const tw_node *node, axis_map *map)
{
    tw_value images = node->inputs[0];
    tw_type result = builder->graph->values[node->output].type;
    for (int axis = 0; axis < 2; axis++) {
        tw_shape shape = tw_shape_of(builder, images);
        int64_t from = shape.dims[1 + axis], to = result.shape.dims[1 + axis];
        if (!tw_dtype_is_float(result.dtype) || !tw_pairs_are_few(1, from, from) ||
            !tw_pairs_are_few(1, from, to))
            return TW_NO_VALUE;
        tw_value places = aten_positions(builder, from);
        tw_arg pixel = TW_VALUE(aten_lay_along(builder, places, 1, 4));
        tw_value identity = ATEN_FORMULA(builder, TW_INT64, TW_FLOAT32, "a == b", pixel,
                                         TW_VALUE(aten_lay_along(builder, places, 3, 4)));
        tw_value shares = tw_emit_lines(builder, map(builder, node, axis, identity), 1);
        tw_value lines = tw_emit_lines(builder, images, 1 + axis);
        images = tw_emit_from_lines(builder, tw_emit_product(builder, lines, shares, result.dtype),
                                    shape, 1 + axis);
    }
    return images;
}

static tw_value resize_axis(tw_builder *builder, const tw_node *node, int axis, tw_value column)
{
    const tw_resize_params *params = node->params;
    tw_resize_params along = {
        {params->size[axis], 1}, {params->scale[axis]}, params->mode, params->align_corners};
    return tw_emit(builder, &tw_op_resize, &along, &column, 1);
}

tw_value tw_expand_resize(tw_builder *builder, const tw_node *node)
{
    if (((const tw_resize_params *)node->params)->mode == TW_RESIZE_BILINEAR)
        return by_matrices(builder, node, resize_axis);
    tw_value images = node->inputs[0];
    for (int axis = 0; axis < 2; axis++) {
        tw_value places = aten_positions(builder, tw_shape_of(builder, images).dims[1 + axis]);
        places = resize_axis(builder, node, axis, aten_lay_along(builder, places, 1, 4));
        images = aten_take_along(builder, images, 1 + axis, aten_flatten(builder, places));
    }
    return images;
}

static tw_pool2d_params pool_along(tw_pool2d_params params, int axis)
{
    const tw_window window = params.window;
    params.window = (tw_window){{window.size[axis], 1},
                                {window.stride[axis], 1},
                                {window.dilation[axis], 1},
                                {window.pad_before[axis]},
                                {window.pad_after[axis]}};
    params.divisor = params.divisor && axis ? 1 : params.divisor;
    return params;
}

static tw_value pool_axis(tw_builder *builder, const tw_node *node, int axis, tw_value column)
{
    tw_pool2d_params along = pool_along(*(const tw_pool2d_params *)node->params, axis);
    return tw_emit(builder, &tw_op_pool2d, &along, &column, 1);
}

tw_value tw_expand_pool2d(tw_builder *builder, const tw_node *node)
{
    bool is_linear = ((const tw_pool2d_params *)node->params)->average;
    return is_linear ? by_matrices(builder, node, pool_axis) : TW_NO_VALUE;
}

static tw_value adapt_axis(tw_builder *builder, const tw_node *node, int axis, tw_value column)
{
    const tw_adaptive_pool2d_params *params = node->params;
    tw_adaptive_pool2d_params along = {{params->output_size[axis], 1}, params->average};
    return tw_emit(builder, &tw_op_adaptive_pool2d, &along, &column, 1);
}

tw_value tw_expand_adaptive_pool2d(tw_builder *builder, const tw_node *node)
{
    bool is_linear = ((const tw_adaptive_pool2d_params *)node->params)->average;
    return is_linear ? by_matrices(builder, node, adapt_axis) : TW_NO_VALUE;
}

static tw_value spread_axis(tw_builder *builder, const tw_node *node, int axis, tw_value column)
{
    const tw_average_pool_gradient_params *params = node->params;
    tw_average_pool_gradient_params along = {
        {pool_along(params->pooling.params, axis), params->pooling.is_adaptive},
        {params->image[axis], 1}};
    return tw_emit(builder, &tw_op_average_pool_gradient, &along, &column, 1);
}

tw_value tw_expand_average_pool_gradient(tw_builder *builder, const tw_node *node)
{
    return by_matrices(builder, node, spread_axis);
}

tw_value tw_expand_integer_matmul(tw_builder *builder, const tw_node *node)
{
    return tw_emit_product(builder, node->inputs[0], node->inputs[1], TW_FLOAT32);
}

/* The groups' sizes are known only in a run, so each matrix meets all the rows. */
tw_value tw_expand_grouped_matmul(tw_builder *builder, const tw_node *node)
{
    tw_shape weights = tw_shape_of(builder, node->inputs[1]);
    tw_type type = builder->graph->values[node->output].type;
    if (weights.dims[0] > MOST_GROUPS)
        return TW_NO_VALUE;
    tw_arg rows =
        TW_VALUE(aten_lay_along(builder, aten_positions(builder, type.shape.dims[0]), 0, 2));
    tw_arg ends = TW_VALUE(aten_lay_along(builder, node->inputs[2], 1, 2)), result = TW_FLOAT(0);
    tw_value precedes_end = ATEN_INDEX_TEST(builder, "a < b", rows, ends);
    for (int64_t group = weights.dims[0]; group-- > 0;) {
        tw_value matrix =
            tw_emit_slice(builder, node->inputs[1], (tw_slice_params){0, group, 1, 1});
        matrix = tw_emit_reshape(builder, matrix, TW_SHAPE(weights.dims[1], weights.dims[2]));
        tw_value product = tw_emit_product(builder, node->inputs[0], matrix, type.dtype);
        tw_value chosen = tw_emit_slice(builder, precedes_end, (tw_slice_params){1, group, 1, 1});
        result = TW_VALUE(tw_emit_floats(builder, TW_FN_WHERE, type.dtype, TW_VALUE(chosen),
                                         TW_VALUE(product), result));
    }
    return result.kind == TW_ARG_VALUE ? result.value : TW_NO_VALUE;
}
