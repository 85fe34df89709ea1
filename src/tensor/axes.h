/* Shapes made from another by adding, exchanging or reducing axes. */
#ifndef TW_TENSOR_AXES_H
#define TW_TENSOR_AXES_H

#include "tensor/shape.h"

/* With one more axis, of `size`, before `axis`; the rank must leave room for it. */
tw_shape tw_shape_insert(const tw_shape *shape, int64_t axis, int64_t size);

tw_shape tw_shape_swap(tw_shape shape, int64_t a, int64_t b);

/* With size 1 for each axis in `axes`, or without those axes. */
tw_shape tw_shape_reduced(const tw_shape *shape, int32_t axes, bool keepdim);

#endif
