/* The start of a .npy file: a magic string, a version, and a Python dict as text. */
#ifndef TW_TWRUN_NPY_HEADER_H
#define TW_TWRUN_NPY_HEADER_H

#include <stdio.h>

#include "tilework/types.h"

typedef struct npy_format {
    const char *code, *name; /* NumPy's, such as "f4" and "float32" */
    int size;
    tw_dtype dtype; /* TW_DTYPE_NONE for float64 and uint64 */
} npy_format;

typedef struct npy_header {
    const npy_format *format;
    bool is_big_endian, is_fortran;
    tw_shape shape;
} npy_header;

/* Leaves `file` at the first value. */
TW_MUST_USE tw_status npy_header_read(FILE *file, npy_header *out_header, tw_error *err);

/* For little-endian values in row-major order. */
void npy_header_write(FILE *file, const tw_type *type);

#endif
