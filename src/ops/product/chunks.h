/* The ways in which a streamed product multiplies a chunk of its input by its weights. */
#ifndef TW_OPS_PRODUCT_CHUNKS_H
#define TW_OPS_PRODUCT_CHUNKS_H

#include "ops/product/panels.h"

/* Whole tiles, and whole panels of any kind. */
#define TW_CHUNK_UNIT 64

/* Part of a matrix; rows are counted through the whole batch. */
typedef struct tw_region {
    int64_t row, rows, column, columns;
} tw_region;

/* The part of `area`, from its row `done` on, that lies in one matrix of `view`. */
tw_block tw_piece_of(const tw_view *view, tw_region area, int64_t done);

typedef struct tw_chunk {
    const tw_kernels *kernels;
    tw_floats input;
    int64_t rows;
    const tw_view *weight; /* from tw_pack_narrow for the last three ways */
    tw_dtype format;       /* for those */
    int dropped_bits;
    int64_t matrix, start, length, column, columns; /* the part of the weight */
    tw_sums sums;
    float *panel; /* room for `length`, in whole slabs, by TW_CHUNK_UNIT */
} tw_chunk;

typedef void tw_chunk_method(const tw_chunk *chunk);

/* For any weight: it is unpacked a panel at a time. */
tw_chunk_method tw_multiply_unpacking;

/* For few rows, and row-major float32 whose rows, or whose columns, are adjacent. */
tw_chunk_method tw_multiply_in_place, tw_multiply_as_dots;

/* For few rows and for many. Chunks are whole slabs, and the input is padded with zeros to that. */
tw_chunk_method tw_multiply_narrow, tw_multiply_widening;

/* For the kernel `multiply_pairs`. Each float of the input is two bfloat16, in whole slabs. */
tw_chunk_method tw_multiply_pairs;

#endif
