/* Diagonals, windows and views by strides, and writing through these and through slices. */
#include <inttypes.h>

#include "base/numbers.h"
#include "graph/aten/movement.h"
#include "ops/rearrange.h"

static tw_value set_slice(tw_builder *builder, tw_value x, tw_slice_params slice, tw_value updates)
{
    tw_shape shape = tw_shape_of(builder, x), given = tw_shape_of(builder, updates);
    updates = tw_emit_cast(builder, updates, tw_dtype_of(builder, x));
    if (tw_shape_equal(&shape, &given) && slice.start == 0 && slice.count == shape.dims[slice.axis])
        return updates;
    return tw_emit(builder, &tw_op_set_slice, &slice, (tw_value[]){x, updates}, 2);
}

/* Variant 1 selects, so its updates lack the axis. */
static tw_value slice_scatter(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self"), updates = aten_tensor(call, "src");
    tw_slice_params slice = aten_slice_in(call, x);
    return set_slice(builder, x, slice,
                     call->row->variant ? aten_insert_axis(builder, updates, slice.axis) : updates);
}

static tw_value slice_backward(tw_builder *builder, aten_call *call)
{
    tw_value gradient = aten_tensor(call, "grad_output");
    tw_value zeros = aten_spread_number(builder, TW_INT(0), tw_dtype_of(builder, gradient),
                                        aten_shape(call, "input_sizes"));
    tw_slice_params slice = aten_slice_in(call, zeros);
    tw_shape shape = tw_shape_of(builder, tw_emit_slice(builder, zeros, slice));
    gradient = call->row->variant ? aten_insert_axis(builder, gradient, slice.axis) : gradient;
    gradient = tw_emit_broadcast(builder, gradient, shape);
    if (slice.step != 1)
        return set_slice(builder, zeros, slice, gradient);
    int64_t after = tw_shape_of(builder, zeros).dims[slice.axis] - slice.start - slice.count;
    return aten_pad_with_zeros(builder, gradient, slice.axis, slice.start, after);
}

static tw_value unpermute(tw_builder *builder, tw_value x, const int64_t *order)
{
    int64_t back[TW_MAX_RANK] = {0};
    for (int64_t i = 0; i < tw_shape_of(builder, x).rank; i++)
        back[order[i]] = i;
    return tw_emit_permute(builder, x, back);
}

/* With the two axes moved to the end and merged, a diagonal is a slice. Variant 1 writes it. */
static tw_value diagonal(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    int64_t first = aten_axis_in(call, "dim1", 0, x), second = aten_axis_in(call, "dim2", 1, x);
    if (first == second)
        return tw_builder_fail(builder, TW_ERR_INVALID, "dim1 and dim2 must be different axes");
    int64_t rank = tw_shape_of(builder, x).rank, order[TW_MAX_RANK] = {0}, outer = 0;
    for (int64_t axis = 0; axis < rank; axis++)
        if (axis != first && axis != second)
            order[outer++] = axis;
    if (builder->status != TW_OK)
        return TW_NO_VALUE;
    order[outer] = first;
    order[outer + 1] = second;
    x = tw_emit_permute(builder, x, order);

    tw_shape shape = tw_shape_of(builder, x);
    int64_t offset = aten_int(call, "offset", 0), width = shape.dims[outer + 1];
    int64_t row = tw_max(-offset, 0), column = tw_max(offset, 0);
    int64_t count = tw_max(tw_min(shape.dims[outer] - row, width - column), 0);
    tw_slice_params slice = {outer, count ? row * width + column : 0, count, width + 1};
    x = aten_merge_axes(builder, x, outer, 2);
    if (!call->row->variant)
        return tw_emit_slice(builder, x, slice);
    x = set_slice(builder, x, slice, aten_tensor(call, "src"));
    return unpermute(builder, tw_emit_reshape(builder, x, shape), order);
}

static tw_restride_params strides_in(const aten_call *call)
{
    tw_restride_params view = {0, aten_int(call, "storage_offset", 0), aten_shape(call, "size")};
    if (aten_ints(call, "stride", view.steps, TW_MAX_RANK) != view.shape.rank)
        tw_builder_fail(call->builder, TW_ERR_INVALID, "'stride' needs an entry for each size");
    return view;
}

/* Whether a valid view is one slice with its axes permuted, which passes and cards understand.
 * `out_order` gets its axes by falling step. */
static bool is_permuted_slice(const tw_restride_params *view, tw_slice_params *out_slice,
                              int64_t *out_order)
{
    for (int64_t axis = 0; axis < view->shape.rank; axis++) {
        int64_t at = axis;
        for (; at > 0 && view->steps[out_order[at - 1]] < view->steps[axis]; at--)
            out_order[at] = out_order[at - 1];
        out_order[at] = axis;
    }
    *out_slice = (tw_slice_params){0, view->start, 1, 1};
    if (tw_shape_count(&view->shape) == 0)
        return false;
    for (int64_t i = view->shape.rank - 1; i >= 0; i--) {
        int64_t size = view->shape.dims[out_order[i]], step = view->steps[out_order[i]];
        if (size == 1)
            continue;
        out_slice->step = out_slice->count == 1 ? step : out_slice->step;
        if (step == 0 || step != out_slice->count * out_slice->step)
            return false;
        out_slice->count *= size;
    }
    return true;
}

/* The storage is "self" in row-major order. Variant 1 writes the view. */
static tw_value as_strided(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self"), flat = aten_flatten(builder, x);
    tw_restride_params view = strides_in(call);
    tw_value viewed = tw_emit(builder, &tw_op_restride, &view, &flat, 1);
    if (builder->status != TW_OK)
        return TW_NO_VALUE;
    tw_slice_params slice;
    int64_t order[TW_MAX_RANK] = {0};
    bool is_slice = is_permuted_slice(&view, &slice, order);
    if (!call->row->variant) {
        if (!is_slice)
            return viewed;
        tw_shape sorted = tw_shape_of(builder, tw_emit_permute(builder, viewed, order));
        return unpermute(
            builder, tw_emit_reshape(builder, tw_emit_slice(builder, flat, slice), sorted), order);
    }
    tw_value updates = tw_emit_broadcast(builder, aten_tensor(call, "src"), view.shape);
    if (is_slice) {
        updates = aten_flatten(builder, tw_emit_permute(builder, updates, order));
        flat = set_slice(builder, flat, slice, updates);
    } else {
        tw_value positions = aten_positions(builder, tw_shape_of(builder, flat).dims[0]);
        flat = aten_put_along(builder, flat, (tw_scatter_params){0},
                              tw_emit(builder, &tw_op_restride, &view, &positions, 1),
                              aten_flatten(builder, updates));
    }
    return tw_emit_reshape(builder, flat, tw_shape_of(builder, x));
}

/* In place of `axis`: the windows, then the places in one. */
static tw_value slide(tw_builder *builder, tw_value x, int64_t axis, int64_t size, int64_t step,
                      int64_t dilation)
{
    int64_t length = tw_shape_of(builder, x).dims[axis];
    if (size < 0 || step < 1 || dilation < 1 || (size > 0 && length == 0) ||
        (size > 1 && dilation > (length - 1) / (size - 1)))
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "windows of %" PRId64 " with step %" PRId64 " and dilation %" PRId64
                               " do not fit %" PRId64 " elements",
                               size, step, dilation, length);
    int64_t count = (length - (size ? (size - 1) * dilation + 1 : 0)) / step + 1;
    tw_restride_params view = {axis, 0, TW_SHAPE(count, size), {step, dilation}};
    return tw_emit(builder, &tw_op_restride, &view, &x, 1);
}

/* The order that moves the axis after `axis` to the end. */
static void window_last(int64_t axis, int64_t rank, int64_t *out_order)
{
    for (int64_t i = 0; i < rank; i++)
        out_order[i] = i <= axis ? i : i + 1 < rank ? i + 1 : axis + 1;
}

static tw_value unfold(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    int64_t axis = aten_axis_in(call, "dimension", 0, x), size = aten_int(call, "size", 1);
    if (tw_shape_of(builder, x).rank == 0)
        return tw_emit_slice(builder, aten_flatten(builder, x), (tw_slice_params){0, 0, size, 1});
    x = slide(builder, x, axis, size, aten_int(call, "step", 1), 1);
    int64_t order[TW_MAX_RANK] = {0};
    window_last(axis, tw_shape_of(builder, x).rank, order);
    return tw_emit_permute(builder, x, order);
}

static tw_value unfold_backward(tw_builder *builder, aten_call *call)
{
    tw_value gradient = aten_tensor(call, "grad_in");
    tw_shape shape = aten_shape(call, "input_sizes");
    int64_t axis = aten_axis(builder, aten_int(call, "dim", 0), shape.rank),
            order[TW_MAX_RANK] = {0};
    int64_t length = shape.rank ? shape.dims[axis] : 1;
    gradient = shape.rank ? gradient : aten_insert_axis(builder, gradient, 0);
    tw_value sources = slide(builder, aten_positions(builder, length), 0, aten_int(call, "size", 1),
                             aten_int(call, "step", 1), 1);
    window_last(axis, tw_shape_of(builder, gradient).rank, order);
    gradient = aten_add_back(builder, unpermute(builder, gradient, order), axis, sources, length);
    return tw_emit_reshape(builder, gradient, shape);
}

/* Each pair is height, then width. */
typedef struct patches {
    int64_t size[2], dilation[2], padding[2], stride[2];
} patches;

static void read_pair(const aten_call *call, const char *name, int64_t least, int64_t *out_pair)
{
    if (aten_ints(call, name, out_pair, 2) != 2 || tw_min(out_pair[0], out_pair[1]) < least)
        tw_builder_fail(call->builder, TW_ERR_INVALID,
                        "'%s' must be two numbers of at least %" PRId64, name, least);
}

static patches patches_in(const aten_call *call)
{
    patches p = {0};
    read_pair(call, "kernel_size", 1, p.size);
    read_pair(call, "dilation", 1, p.dilation);
    read_pair(call, "padding", 0, p.padding);
    read_pair(call, "stride", 1, p.stride);
    return p;
}

/* [images, H, W] gives [images, the places in a patch, patches]. */
static tw_value cut_patches(tw_builder *builder, tw_value x, const patches *p)
{
    for (int i = 1; i >= 0; i--)
        x = slide(builder, x, 1 + i, p->size[i], p->stride[i], p->dilation[i]);
    x = tw_emit_permute(builder, x, (int64_t[]){0, 2, 4, 1, 3});
    return aten_merge_axes(builder, aten_merge_axes(builder, x, 3, 2), 1, 2);
}

static tw_value im2col(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x);
    patches p = patches_in(call);
    if (shape.rank != 3 && shape.rank != 4)
        return tw_builder_fail(builder, TW_ERR_INVALID, "it needs three or four dimensions");
    x = aten_merge_axes(builder, x, 0, shape.rank - 2);
    for (int i = 0; i < 2; i++)
        x = aten_pad_with_zeros(builder, x, 1 + i, p.padding[i], p.padding[i]);
    x = cut_patches(builder, x, &p);
    for (int i = 0; i < 2; i++)
        shape.dims[shape.rank - 2 + i] = tw_shape_of(builder, x).dims[1 + i];
    return aten_merge_axes(builder, tw_emit_reshape(builder, x, shape), shape.rank - 3, 2);
}

static tw_value col2im(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    tw_shape shape = tw_shape_of(builder, x);
    patches p = patches_in(call);
    int64_t size[2] = {0}, axis = shape.rank - 2;
    read_pair(call, "output_size", 0, size);
    tw_shape padded = TW_SHAPE(1, size[0] + 2 * p.padding[0], size[1] + 2 * p.padding[1]);
    if (builder->status == TW_OK)
        builder->status = tw_shape_check(&padded, builder->err);
    int64_t pixels = builder->status == TW_OK ? tw_shape_count(&padded) : 0;
    tw_value targets =
        cut_patches(builder, tw_emit_reshape(builder, aten_positions(builder, pixels), padded), &p);
    tw_shape cut = tw_shape_of(builder, targets);
    if (builder->status != TW_OK || axis < 0 || axis > 1 || shape.dims[axis] % cut.dims[1] ||
        shape.dims[axis + 1] != cut.dims[2])
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "%s is not made of %" PRId64 " patches of %" PRId64 " pixels",
                               tw_shape_text(&shape).text, cut.dims[2], cut.dims[1]);
    cut.dims[0] = padded.dims[0] = shape.dims[axis] / cut.dims[1];
    x = tw_emit_reshape(builder, x, aten_splice(builder, shape, axis, 2, cut));
    x = aten_add_back(builder, aten_merge_axes(builder, x, axis + 1, 2), axis + 1,
                      aten_flatten(builder, targets), pixels);
    x = tw_emit_reshape(builder, x, aten_splice(builder, shape, axis, 2, padded));
    for (int i = 0; i < 2; i++)
        x = tw_emit_slice(builder, x, (tw_slice_params){axis + 1 + i, p.padding[i], size[i], 1});
    return x;
}

const aten_row tw_aten_strided[] = {
    {"slice_scatter", "self src dim start end step", slice_scatter},
    {"select_scatter", "self src dim index", slice_scatter, .variant = 1},
    {"slice_backward", "grad_output input_sizes dim start end step", slice_backward},
    {"select_backward", "grad_output input_sizes dim index", slice_backward, .variant = 1},
    {"diagonal", "self offset dim1 dim2", diagonal},
    {"diagonal_scatter", "self src offset dim1 dim2", diagonal, .variant = 1},
    {"as_strided", "self size stride storage_offset", as_strided},
    {"as_strided_scatter", "self src size stride storage_offset", as_strided, .variant = 1},
    {"unfold", "self dimension size step", unfold},
    {"unfold_backward", "grad_in input_sizes dim size step", unfold_backward},
    {"im2col", "self kernel_size dilation padding stride", im2col},
    {"col2im", "self output_size kernel_size dilation padding stride", col2im},
    {0},
};
