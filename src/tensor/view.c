#include "tensor/view.h"

#include <string.h>

#include "base/numbers.h"
#include "kernels/formats.h"

int64_t tw_tile_bytes(tw_dtype dtype, tw_tile tile)
{
    int64_t values = (int64_t)tile.height * tile.width;
    int64_t exponents = tw_dtype_is_block(dtype) ? tw_round_up(values / TW_BLOCK_GROUP, 16) : 0;
    return exponents + values * tw_dtypes[dtype].bits / 8;
}

tw_view tw_view_of_array(const tw_array *array)
{
    tw_view view = {.data = array->data, .dtype = array->type.dtype, .shape = array->type.shape};
    memcpy(view.strides, array->strides, (size_t)view.shape.rank * sizeof(int64_t));
    return view;
}

tw_view tw_view_dense(void *data, tw_type type)
{
    tw_array array = tw_array_dense(data, type);
    return tw_view_of_array(&array);
}

tw_view tw_view_tiled(void *data, tw_type type, tw_tile tile)
{
    tw_type padded = type;
    int64_t rank = type.shape.rank, width = tw_round_up(tw_shape_back(&type.shape, -1), tile.width);
    if (rank >= 1)
        padded.shape.dims[rank - 1] = width;
    if (rank >= 2)
        padded.shape.dims[rank - 2] = tw_round_up(type.shape.dims[rank - 2], tile.height);
    tw_view view = tw_view_dense(data, padded);
    view.shape = type.shape;
    view.tile = tile;
    view.padded_width = width;
    return view;
}

bool tw_view_is_dense(const tw_view *view)
{
    tw_view dense = tw_view_dense(NULL, tw_view_type(view));
    dense.offset = view->offset;
    return tw_view_same_geometry(view, &dense);
}

bool tw_view_same_geometry(const tw_view *a, const tw_view *b)
{
    if (a->dtype != b->dtype || a->offset != b->offset || !tw_shape_equal(&a->shape, &b->shape) ||
        a->tile.height != b->tile.height || a->tile.width != b->tile.width ||
        a->padded_width != b->padded_width)
        return false;
    for (int64_t i = 0; i < a->shape.rank; i++)
        if (a->shape.dims[i] > 1 && a->strides[i] != b->strides[i])
            return tw_shape_count(&a->shape) == 0;
    return true;
}

tw_view tw_view_permute(const tw_view *view, const int64_t *order)
{
    tw_view result = *view;
    for (int64_t i = 0; i < view->shape.rank; i++) {
        result.shape.dims[i] = view->shape.dims[order[i]];
        result.strides[i] = view->strides[order[i]];
    }
    return result;
}

tw_view tw_view_slice(const tw_view *view, int64_t axis, int64_t start, int64_t count, int64_t step)
{
    tw_view result = *view;
    result.offset += start * view->strides[axis];
    result.shape.dims[axis] = count;
    result.strides[axis] *= count > 1 ? step : 1;
    return result;
}

tw_view tw_view_broadcast(const tw_view *view, const tw_shape *shape)
{
    tw_view result = *view;
    result.shape = *shape;
    for (int64_t i = 0; i < shape->rank; i++) {
        int64_t own = i + view->shape.rank - shape->rank;
        result.strides[i] = own >= 0 && view->shape.dims[own] != 1 ? view->strides[own] : 0;
    }
    return result;
}

bool tw_view_reshape(const tw_view *view, const tw_shape *shape, tw_view *out_view)
{
    tw_view result = *view;
    result.shape = *shape;
    memset(result.strides, 0, sizeof result.strides);
    /* From the back, each new axis takes its share of a run of evenly spaced elements. */
    int64_t axis = view->shape.rank - 1, run = 1, stride = 1;
    for (int64_t i = tw_shape_count(shape) ? shape->rank : 0; i-- > 0;) {
        for (; run % shape->dims[i] != 0; axis--) {
            if (run == 1)
                stride = view->strides[axis];
            else if (view->shape.dims[axis] != 1 && view->strides[axis] != run * stride)
                return false;
            run *= view->shape.dims[axis];
        }
        result.strides[i] = stride;
        stride *= shape->dims[i];
        run /= shape->dims[i];
    }
    *out_view = result;
    return true;
}

int64_t tw_view_locate(const tw_view *view, int64_t rank, int64_t index)
{
    int64_t at = view->offset;
    for (int64_t i = rank - 1; i > 0; i--) {
        at += index % view->shape.dims[i] * view->strides[i];
        index /= view->shape.dims[i];
    }
    return rank ? at + index * view->strides[0] : at;
}
