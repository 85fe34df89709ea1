/* Expansions of sliding windows, one tap at a time, so that no image is held once for each tap.
 * They serve training, since ttnn.conv2d takes only weights that the host has prepared. */
#include <math.h>

#include "base/numbers.h"
#include "ops/images.h"
#include "ops/pool.h"
#include "program/card/expand.h"

enum {
    MOST_TAPS = 128
};

static int64_t tap_count(const tw_window *window)
{
    return window->size[0] * window->size[1];
}

/* Either term may be absent. */
static tw_value sum_of(tw_builder *builder, tw_value a, tw_value b)
{
    if (!a || !b)
        return a ? a : b;
    return tw_emit_floats(builder, TW_FN_ADD, tw_dtype_of(builder, a), TW_VALUE(a), TW_VALUE(b));
}

/* The pixels that one tap sees in each of the windows, which are laid out as in `windows`. */
static tw_value seen_by(tw_builder *builder, tw_value images, const tw_window *window, int64_t tap,
                        const tw_shape *windows, tw_scalar padding)
{
    tw_shape shape = tw_shape_of(builder, images);
    tw_pad_params pad = {.value = padding};
    bool pads = false;
    for (int axis = 0; axis < 2; axis++) {
        int64_t reach = (windows->dims[1 + axis] - 1) * window->stride[axis] +
                        (window->size[axis] - 1) * window->dilation[axis] + 1;
        pad.before[1 + axis] = window->pad_before[axis];
        pad.after[1 + axis] = tw_max(reach - window->pad_before[axis] - shape.dims[1 + axis], 0);
        pads |= pad.before[1 + axis] || pad.after[1 + axis];
    }
    if (pads)
        images = tw_emit(builder, &tw_op_pad, &pad, &images, 1);
    const int64_t place[] = {tap / window->size[1], tap % window->size[1]};
    for (int axis = 0; axis < 2; axis++)
        images = tw_emit_slice(builder, images,
                               (tw_slice_params){1 + axis, place[axis] * window->dilation[axis],
                                                 windows->dims[1 + axis], window->stride[axis]});
    return images;
}

/* The reverse along one axis of `size` pixels, with zeros between. Absent if the tap sees none. */
static tw_value spread_along(tw_builder *builder, tw_value terms, const tw_window *window, int axis,
                             int64_t place, int64_t size)
{
    tw_shape shape = tw_shape_of(builder, terms);
    int64_t stride = window->stride[axis], length = shape.dims[1 + axis] * stride;
    int64_t offset = place * window->dilation[axis] - window->pad_before[axis];
    int64_t first = tw_max(-offset, 0), count = tw_min(length, size - offset) - first;
    if (!terms || count <= 0)
        return TW_NO_VALUE;
    if (stride > 1) {
        terms = aten_pad_with_zeros(builder, aten_insert_axis(builder, terms, 2 + axis), 2 + axis,
                                    0, stride - 1);
        terms = aten_merge_axes(builder, terms, 1 + axis, 2);
    }
    terms = tw_emit_slice(builder, terms, (tw_slice_params){1 + axis, first, count, 1});
    int64_t before = tw_max(offset, 0);
    return count == size
               ? terms
               : aten_pad_with_zeros(builder, terms, 1 + axis, before, size - before - count);
}

/* What each window gives to the pixel under one of its taps. */
typedef tw_value tap_term(tw_builder *builder, const tw_node *node, const tw_window *window,
                          int64_t tap);

static tw_value spread(tw_builder *builder, const tw_node *node, const tw_window *window,
                       tap_term *term)
{
    tw_shape result = tw_shape_of(builder, node->output);
    tw_value total = TW_NO_VALUE;
    for (int64_t y = 0; y < window->size[0] && tap_count(window) <= MOST_TAPS; y++) {
        tw_value row = TW_NO_VALUE;
        for (int64_t x = 0; x < window->size[1]; x++) {
            tw_value terms = term(builder, node, window, y * window->size[1] + x);
            row = sum_of(builder, row, spread_along(builder, terms, window, 1, x, result.dims[2]));
        }
        total = sum_of(builder, total, spread_along(builder, row, window, 0, y, result.dims[1]));
    }
    return total;
}

/* Convolutions */

/* Windows that tile the image become the channels of a single tap. */
static tw_value fold_patches(tw_builder *builder, tw_value images, tw_window *window,
                             const tw_shape *windows)
{
    const int64_t *size = window->size, *dims = windows->dims;
    for (int axis = 0; axis < 2; axis++)
        if (size[axis] != window->stride[axis] || window->dilation[axis] != 1 ||
            window->pad_before[axis] || window->pad_after[axis])
            return images;
    for (int axis = 0; axis < 2; axis++)
        images = tw_emit_slice(builder, images,
                               (tw_slice_params){1 + axis, 0, dims[1 + axis] * size[axis], 1});
    int64_t channels = tw_shape_of(builder, images).dims[3];
    images = tw_emit_reshape(builder, images,
                             TW_SHAPE(dims[0] * dims[1], size[0], dims[2], size[1], channels));
    images = tw_emit_permute(builder, images, (const int64_t[]){0, 2, 4, 1, 3});
    tw_shape folded = TW_SHAPE(dims[0], dims[1], dims[2], channels * tap_count(window));
    *window = (tw_window){{1, 1}, {1, 1}, {1, 1}};
    return tw_emit_reshape(builder, images, folded);
}

/* [groups, pixels, channels of a group] */
static tw_value by_groups(tw_builder *builder, tw_value images, int64_t groups)
{
    tw_shape shape = tw_shape_of(builder, images);
    tw_shape split =
        TW_SHAPE(shape.dims[0] * shape.dims[1] * shape.dims[2], groups, shape.dims[3] / groups);
    return tw_emit_permute(builder, tw_emit_reshape(builder, images, split),
                           (const int64_t[]){1, 0, 2});
}

/* The images times the weights of one tap. */
static tw_value weigh(tw_builder *builder, const tw_node *node, tw_value images, int64_t taps,
                      int64_t tap)
{
    const tw_conv2d_params *params = node->params;
    tw_dtype dtype = tw_dtype_of(builder, node->output);
    tw_shape shape = tw_shape_of(builder, images);
    int64_t groups = params->groups, inputs = shape.dims[3] / groups;
    shape.dims[3] = tw_shape_of(builder, node->output).dims[3];
    int64_t outputs = shape.dims[3] / groups;
    tw_value weights = tw_emit_reshape(builder, node->inputs[TW_PRODUCT_WEIGHT],
                                       TW_SHAPE(groups, outputs, inputs, taps));
    weights = tw_emit_permute(builder, weights, (const int64_t[]){3, 0, 2, 1});
    weights = tw_emit_slice(builder, weights, (tw_slice_params){0, tap, 1, 1});
    if (inputs == 1 && outputs == 1)
        return tw_emit_floats(builder, TW_FN_MUL, dtype, TW_VALUE(images),
                              TW_VALUE(aten_flatten(builder, weights)));
    weights = tw_emit_reshape(builder, weights, TW_SHAPE(groups, inputs, outputs));
    tw_value product = tw_emit_product(builder, by_groups(builder, images, groups), weights, dtype);
    return tw_emit_reshape(builder, tw_emit_permute(builder, product, (const int64_t[]){1, 0, 2}),
                           shape);
}

/* A group is padded to a tile, so many narrow ones would take far more room than the images do. */
static bool suits_tiles(tw_builder *builder, tw_value from, tw_value to, int64_t groups)
{
    const int64_t narrowest = 8;
    tw_shape a = tw_shape_of(builder, from), b = tw_shape_of(builder, to);
    int64_t pixels = a.dims[0] * tw_max(a.dims[1] * a.dims[2], b.dims[1] * b.dims[2]);
    return tw_shape_count(&a) > 0 && tw_shape_count(&b) > 0 &&
           (groups == 1 || tw_max(a.dims[3], b.dims[3]) == groups ||
            tw_min(a.dims[3], b.dims[3]) >= narrowest * groups ||
            tw_pairs_are_few(groups, pixels, 1));
}

static bool is_plain(tw_builder *builder, const tw_node *node)
{
    const tw_conv2d_params *params = node->params;
    return params->epilogue.activation.step_count == 0 && !node->inputs[TW_PRODUCT_RESIDUAL] &&
           suits_tiles(builder, node->inputs[TW_PRODUCT_INPUT], node->output, params->groups);
}

static tw_value with_bias(tw_builder *builder, const tw_node *node, tw_value total)
{
    tw_value bias = node->inputs[TW_PRODUCT_BIAS];
    return total && bias ? sum_of(builder, total, aten_flatten(builder, bias)) : total;
}

tw_value tw_expand_conv2d(tw_builder *builder, const tw_node *node)
{
    if (!is_plain(builder, node))
        return TW_NO_VALUE;
    tw_window window = ((const tw_conv2d_params *)node->params)->window;
    tw_shape windows = tw_shape_of(builder, node->output);
    tw_value images = fold_patches(builder, node->inputs[TW_PRODUCT_INPUT], &window, &windows);
    tw_value total = TW_NO_VALUE;
    for (int64_t tap = 0, taps = tap_count(&window); tap < taps && taps <= MOST_TAPS; tap++) {
        tw_value seen = seen_by(builder, images, &window, tap, &windows, (tw_scalar){0});
        total = sum_of(builder, total, weigh(builder, node, seen, taps, tap));
    }
    return with_bias(builder, node, total);
}

static tw_value weighed_input(tw_builder *builder, const tw_node *node, const tw_window *window,
                              int64_t tap)
{
    return weigh(builder, node, node->inputs[TW_PRODUCT_INPUT], tap_count(window), tap);
}

tw_value tw_expand_conv_transpose2d(tw_builder *builder, const tw_node *node)
{
    if (!is_plain(builder, node))
        return TW_NO_VALUE;
    const tw_window *window = &((const tw_conv2d_params *)node->params)->window;
    return with_bias(builder, node, spread(builder, node, window, weighed_input));
}

/* [1, outputs, inputs of a group] */
static tw_value tap_gradient(tw_builder *builder, tw_value gradient, tw_value seen, int64_t groups,
                             tw_dtype dtype)
{
    int64_t outputs = tw_shape_of(builder, gradient).dims[3],
            inputs = tw_shape_of(builder, seen).dims[3];
    tw_value sums;
    if (inputs == groups && outputs == groups) {
        sums = tw_emit_floats(builder, TW_FN_MUL, dtype, TW_VALUE(gradient), TW_VALUE(seen));
        sums = tw_emit_reduction(builder, TW_FN_ADD, aten_merge_axes(builder, sums, 0, 3), 0);
    } else {
        gradient = tw_emit_permute(builder, by_groups(builder, gradient, groups),
                                   (const int64_t[]){0, 2, 1});
        sums = tw_emit_product(builder, gradient, by_groups(builder, seen, groups), dtype);
    }
    return tw_emit_reshape(builder, sums, TW_SHAPE(1, outputs, inputs / groups));
}

tw_value tw_expand_conv2d_weight_gradient(tw_builder *builder, const tw_node *node)
{
    const tw_conv2d_weight_gradient_params *params = node->params;
    if (!suits_tiles(builder, node->inputs[0], node->inputs[1], params->groups))
        return TW_NO_VALUE;
    tw_window window = params->window;
    tw_shape windows = tw_shape_of(builder, node->inputs[1]);
    tw_value images = fold_patches(builder, node->inputs[0], &window, &windows), parts[MOST_TAPS];
    if (tap_count(&window) > MOST_TAPS)
        return TW_NO_VALUE;
    for (int64_t tap = 0; tap < tap_count(&window); tap++) {
        tw_value seen = seen_by(builder, images, &window, tap, &windows, (tw_scalar){0});
        parts[tap] =
            tap_gradient(builder, node->inputs[1], seen, params->groups, (tw_dtype)params->dtype);
    }
    return tw_emit_permute(builder, aten_join(builder, parts, (int)tap_count(&window), 0),
                           (const int64_t[]){1, 2, 0});
}

/* Maximum pools */

/* y * W + x of the pixel under the tap in each window; negative in the padding. */
static tw_value places_under(tw_builder *builder, const tw_shape *images, const tw_window *window,
                             int64_t tap, const tw_shape *windows)
{
    tw_value places = aten_positions(builder, images->dims[1] * images->dims[2]);
    places = tw_emit_reshape(builder, places, TW_SHAPE(1, images->dims[1], images->dims[2], 1));
    return seen_by(builder, places, window, tap, windows, (tw_scalar){.integer = -1});
}

tw_value tw_expand_max_pool2d_indices(tw_builder *builder, const tw_node *node)
{
    const tw_window *window = &((const tw_pool2d_params *)node->params)->window;
    tw_type images = builder->graph->values[node->inputs[0]].type;
    tw_shape windows = tw_shape_of(builder, node->output);
    if (!tw_dtype_is_float(images.dtype) || tap_count(window) > MOST_TAPS)
        return TW_NO_VALUE;
    tw_arg best = TW_FLOAT(-INFINITY), found = TW_INT(-1);
    for (int64_t tap = 0; tap < tap_count(window); tap++) {
        tw_arg seen = TW_VALUE(seen_by(builder, node->inputs[0], window, tap, &windows,
                                       (tw_scalar){.real = -INFINITY}));
        tw_arg places = TW_VALUE(places_under(builder, &images.shape, window, tap, &windows));
        tw_arg wins = TW_VALUE(ATEN_FLOATS(builder, TW_BOOL, "a > b || isnan(a)", seen, best));
        best = TW_VALUE(tw_emit_floats(builder, TW_FN_WHERE, images.dtype, wins, seen, best));
        found = TW_VALUE(ATEN_INDEXES(builder, "where(a || b < 0, c, b)", wins, found, places));
    }
    return found.value;
}

static tw_value gradient_of_winners(tw_builder *builder, const tw_node *node,
                                    const tw_window *window, int64_t tap)
{
    tw_shape images = tw_shape_of(builder, node->output),
             windows = tw_shape_of(builder, node->inputs[0]);
    tw_value wins =
        ATEN_INDEX_TEST(builder, "a == b", TW_VALUE(node->inputs[1]),
                        TW_VALUE(places_under(builder, &images, window, tap, &windows)));
    return tw_emit_floats(builder, TW_FN_WHERE, tw_dtype_of(builder, node->output), TW_VALUE(wins),
                          TW_VALUE(node->inputs[0]), TW_FLOAT(0));
}

tw_value tw_expand_max_pool_gradient(tw_builder *builder, const tw_node *node)
{
    tw_type images = builder->graph->values[node->output].type;
    const tw_node *pool = tw_made_by(builder, node->inputs[1], &tw_op_max_pool2d_indices);
    if (pool && tw_shape_equal(&builder->graph->values[pool->inputs[0]].type.shape, &images.shape))
        return spread(builder, node, &((const tw_pool2d_params *)pool->params)->window,
                      gradient_of_winners);

    /* Without the windows, an index may name any pixel. */
    tw_value zeros = aten_spread_number(builder, TW_FLOAT(0), images.dtype, images.shape);
    tw_value inputs[] = {zeros, node->inputs[1], node->inputs[0]};
    for (int i = 0; i < 3; i++)
        inputs[i] = aten_merge_axes(builder, inputs[i], 1, 2);
    return tw_emit(builder, &tw_op_scatter, &(tw_scatter_params){{1}, TW_SCATTER_ADD}, inputs, 3);
}
