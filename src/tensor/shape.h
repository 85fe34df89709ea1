#ifndef TW_TENSOR_SHAPE_H
#define TW_TENSOR_SHAPE_H

#include "tilework/types.h"

#define TW_SHAPE(...)                                                                              \
    ((tw_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

/* Text for messages, valid to the end of the full expression: tw_shape_text(&shape).text */
typedef struct tw_text {
    char text[208];
} tw_text;

tw_text tw_shape_text(const tw_shape *shape); /* [1, 3, 224, 224] */
tw_text tw_type_text(const tw_type *type);    /* float32 [1, 3, 224, 224] */

/* Refuses a rank or a size past the limits. Everything else here assumes checked shapes. */
TW_MUST_USE tw_status tw_shape_check(const tw_shape *shape, tw_error *err);

/* Also refuses formats that exist only in tiles. */
TW_MUST_USE tw_status tw_type_check(const tw_type *type, tw_error *err);

/* Also checks the data pointer, its alignment and the strides. */
TW_MUST_USE tw_status tw_array_check(const tw_array *array, tw_error *err);

bool tw_shape_equal(const tw_shape *a, const tw_shape *b);
bool tw_type_equal(const tw_type *a, const tw_type *b);

/* NumPy's rule. `out_shape` may be an operand, and is left alone if the shapes do not match. */
bool tw_shape_broadcast(const tw_shape *a, const tw_shape *b, tw_shape *out_shape);

/* With leading ones up to `rank`. */
tw_shape tw_shape_with_rank(const tw_shape *shape, int64_t rank);

/* Counts from the end, where -1 is the last dimension; 1 past the first. */
static inline int64_t tw_shape_back(const tw_shape *shape, int64_t index)
{
    return shape->rank + index < 0 ? 1 : shape->dims[shape->rank + index];
}

#endif
