/* Number formats, shapes and the caller's own memory. */
#ifndef TILEWORK_TYPES_H
#define TILEWORK_TYPES_H

#include "tilework/base.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TW_MAX_RANK 8
/* Bounds every dimension and their product, so that sizes in bytes cannot overflow. */
#define TW_MAX_ELEMENTS ((int64_t)1 << 44)

typedef enum tw_dtype {
    TW_DTYPE_NONE = 0,
    TW_FLOAT32,
    TW_BFLOAT16,
    TW_FLOAT16,
    TW_BFLOAT8_B, /* 16 values share an exponent; tiles only */
    TW_BFLOAT4_B,
    TW_INT64,
    TW_INT32,
    TW_INT16,
    TW_INT8,
    TW_UINT32,
    TW_UINT16,
    TW_UINT8,
    TW_BOOL,
    TW_DTYPE_COUNT,
} tw_dtype;

typedef struct tw_shape {
    int64_t rank;
    int64_t dims[TW_MAX_RANK];
} tw_shape;

typedef struct tw_type {
    tw_dtype dtype;
    tw_shape shape;
} tw_type;

/* Memory that the caller owns. Strides count elements; they may be zero but not negative. */
typedef struct tw_array {
    void *data;
    tw_type type;
    int64_t strides[TW_MAX_RANK];
} tw_array;

/* "float32", "bfloat8_b" and so on. */
TW_API const char *tw_dtype_name(tw_dtype dtype);

/* TW_DTYPE_NONE if there is no such format. */
TW_API tw_dtype tw_dtype_from_name(const char *name);

TW_API int64_t tw_shape_count(const tw_shape *shape);

/* A row-major array without gaps. */
TW_API tw_array tw_array_dense(void *data, tw_type type);

#ifdef __cplusplus
}
#endif
#endif
