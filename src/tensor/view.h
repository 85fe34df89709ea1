/* A strided window on memory in any format.
 *
 * Offsets and strides count elements of the row-major matrix that the memory stands for, padding
 * included. Tiling only changes where such an element is kept, so permuting, slicing and
 * broadcasting are the same arithmetic for every layout. */
#ifndef TW_TENSOR_VIEW_H
#define TW_TENSOR_VIEW_H

#include "tensor/dtype.h"
#include "tensor/shape.h"

typedef struct tw_tile {
    int32_t height, width; /* 1, 2, 4, 8, 16 or 32 by 16 or 32; zero for row-major memory */
} tw_tile;

#define TW_FULL_TILE ((tw_tile){32, 32})

/* All zeros is an absent operand. */
typedef struct tw_view {
    void *data;
    int32_t buffer; /* names the memory while a schedule is planned; otherwise zero */
    tw_dtype dtype;
    tw_shape shape;
    int64_t offset;
    int64_t strides[TW_MAX_RANK];
    tw_tile tile;
    int64_t padded_width; /* of the tiled matrix */
} tw_view;

/* With its shared exponents. */
int64_t tw_tile_bytes(tw_dtype dtype, tw_tile tile);

tw_view tw_view_dense(void *data, tw_type type);
tw_view tw_view_of_array(const tw_array *array);

/* The last two dimensions are padded to whole tiles, which follow each other row by row. */
tw_view tw_view_tiled(void *data, tw_type type, tw_tile tile);

static inline bool tw_view_is_present(const tw_view *view)
{
    return view->dtype != TW_DTYPE_NONE;
}

static inline bool tw_view_is_tiled(const tw_view *view)
{
    return view->tile.height != 0;
}

static inline tw_type tw_view_type(const tw_view *view)
{
    return (tw_type){view->dtype, view->shape};
}

/* The first element of a row-major float32 view. */
static inline float *tw_view_floats(const tw_view *view)
{
    return (float *)view->data + view->offset;
}

/* Row-major and without gaps. */
bool tw_view_is_dense(const tw_view *view);

/* The same elements in the same places, of whatever memory. */
bool tw_view_same_geometry(const tw_view *a, const tw_view *b);

/* Dimension i of the result is dimension order[i] of `view`. */
tw_view tw_view_permute(const tw_view *view, const int64_t *order);
tw_view tw_view_slice(const tw_view *view, int64_t axis, int64_t start, int64_t count,
                      int64_t step);
tw_view tw_view_broadcast(const tw_view *view, const tw_shape *shape);

/* False if strides cannot express the new shape, which must have as many elements. */
bool tw_view_reshape(const tw_view *view, const tw_shape *shape, tw_view *out_view);

/* The offset of the element that is number `index` in row-major order over the first `rank`
 * dimensions. */
int64_t tw_view_locate(const tw_view *view, int64_t rank, int64_t index);

#endif
