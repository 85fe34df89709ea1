#include "tensor/axes.h"

tw_shape tw_shape_insert(const tw_shape *shape, int64_t axis, int64_t size)
{
    tw_shape result = *shape;
    for (int64_t i = result.rank++; i > axis; i--)
        result.dims[i] = result.dims[i - 1];
    result.dims[axis] = size;
    return result;
}

tw_shape tw_shape_swap(tw_shape shape, int64_t a, int64_t b)
{
    int64_t kept = shape.dims[a];
    shape.dims[a] = shape.dims[b];
    shape.dims[b] = kept;
    return shape;
}

tw_shape tw_shape_reduced(const tw_shape *shape, int32_t axes, bool keepdim)
{
    tw_shape result = {0};
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        bool is_reduced = axes >> axis & 1;
        if (keepdim || !is_reduced)
            result.dims[result.rank++] = is_reduced ? 1 : shape->dims[axis];
    }
    return result;
}
