/* What each number format is. */
#ifndef TW_TENSOR_DTYPE_H
#define TW_TENSOR_DTYPE_H

#include "tilework/types.h"

typedef struct tw_dtype_traits {
    const char *name;
    int bits; /* per value, without a shared exponent */
    bool is_float;
    bool is_block;    /* TW_BLOCK_GROUP values share an exponent */
    int64_t min, max; /* the integers that convert to this format without wrapping */

    /* Convert `count` values that lie `step` apart. Block formats have none of these; integer
     * formats convert to and from int64, and the others to and from float. */
    void (*to_floats)(const void *source, int64_t step, int64_t count, float *values);
    void (*from_floats)(const float *values, int64_t count, void *target, int64_t step);
    void (*to_ints)(const void *source, int64_t step, int64_t count, int64_t *values);
    void (*from_ints)(const int64_t *values, int64_t count, void *target, int64_t step);
} tw_dtype_traits;

extern const tw_dtype_traits tw_dtypes[TW_DTYPE_COUNT];

static inline bool tw_dtype_is_valid(tw_dtype dtype)
{
    return dtype > TW_DTYPE_NONE && dtype < TW_DTYPE_COUNT;
}

static inline bool tw_dtype_is_float(tw_dtype dtype)
{
    return tw_dtypes[dtype].is_float;
}

static inline bool tw_dtype_is_block(tw_dtype dtype)
{
    return tw_dtypes[dtype].is_block;
}

/* Bytes per value; not for block formats. */
static inline int64_t tw_dtype_size(tw_dtype dtype)
{
    return tw_dtypes[dtype].bits / 8;
}

#endif
