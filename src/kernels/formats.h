/* Float formats to and from plain floats, in groups of 16 values: one row of a face each.
 * Block floats are bit for bit what tt-metal's host code makes. */
#ifndef TW_KERNELS_FORMATS_H
#define TW_KERNELS_FORMATS_H

#include <stdint.h>

#define TW_BLOCK_GROUP 16

typedef struct tw_groups {
    uint8_t *data;
    const int64_t *indexes; /* of groups in `data`; NULL for the first `count` */
    int64_t count;

    /* A tile of block floats has 2^tile_bits groups. It holds an exponent for each, and from
     * `header_bytes` on their codes. */
    int64_t tile_bits, header_bytes;
} tw_groups;

/* Neighbouring groups of one face of a tile, which become rows of a matrix of floats. */
typedef struct tw_face {
    uint8_t *codes, *exponents; /* a block format has an exponent for each row */
    int64_t ahead;              /* the bytes this much further on are fetched meanwhile */
    int64_t rows;
    int32_t bits;  /* of float32, bfloat16, bfloat8_b or bfloat4_b */
    uint32_t keep; /* a mask for the bits of each float */
    float *target;
    int64_t target_step;
} tw_face;

/* Whatever the order of the groups, their values are adjacent. */
typedef struct tw_format_kernels {
    void (*unpack)(const tw_groups *groups, float *values);
    void (*pack)(const float *values, const tw_groups *groups);
} tw_format_kernels;

typedef enum tw_group_format {
    TW_GROUPS_FLOAT32,
    TW_GROUPS_BFLOAT16,
    TW_GROUPS_BFLOAT8,
    TW_GROUPS_BFLOAT4,
    TW_GROUP_FORMAT_COUNT,
} tw_group_format;

#endif
