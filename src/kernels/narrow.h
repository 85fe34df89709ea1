/* Weights of a matrix product that stay in 16 bits or fewer.
 *
 * A panel has 64 columns, and is a run of slabs of 16 steps of the depth; padding is zero. The
 * layout is the same for every instruction set. A slab starts with its codes: bfloat16    [8][64]
 * words, each of two steps, the earlier in its low half float16     [16][64] bfloat8_b   [16][64]
 * bytes in two's complement bfloat4_b   [2][64] words, each of eight steps in two's complement, the
 * earliest lowest In a block format [4][16] bytes follow: for each 16 columns and each step, the
 * exponent field of the float by which its codes are multiplied. */
#ifndef TW_KERNELS_NARROW_H
#define TW_KERNELS_NARROW_H

#include "kernels/kernels.h"

#define TW_NARROW_COLUMNS ((int64_t)64)
#define TW_SLAB_STEPS ((int64_t)16)

typedef enum tw_narrow_format {
    TW_NARROW_BFLOAT16,
    TW_NARROW_FLOAT16,
    TW_NARROW_BFLOAT8,
    TW_NARROW_BFLOAT4,
    TW_NARROW_FORMAT_COUNT,
} tw_narrow_format;

static inline bool tw_narrow_has_scales(tw_narrow_format format)
{
    return format >= TW_NARROW_BFLOAT8;
}

static inline int64_t tw_slab_code_bytes(tw_narrow_format format)
{
    int64_t bits = format == TW_NARROW_BFLOAT4 ? 4 : format == TW_NARROW_BFLOAT8 ? 8 : 16;
    return TW_SLAB_STEPS * TW_NARROW_COLUMNS * bits / 8;
}

static inline int64_t tw_slab_bytes(tw_narrow_format format)
{
    return tw_slab_code_bytes(format) +
           (tw_narrow_has_scales(format) ? TW_SLAB_STEPS * TW_NARROW_COLUMNS / TW_BLOCK_GROUP : 0);
}

/* Some rows times the first `columns` columns of some slabs. */
typedef struct tw_narrow_panel {
    const float *input; /* each row has a value for every step, padding included */
    int64_t input_step, rows, columns, slabs;
    const uint8_t *weights;
    tw_sums sums;
    const uint8_t *prefetch; /* as many bytes as these weights have are fetched meanwhile */
} tw_narrow_panel;

struct tw_narrow_kernels {
    void (*multiply)(const tw_narrow_panel *panel);
    /* Makes the weights of a tw_gemm_panel from the columns that start at `first`. */
    void (*widen)(const uint8_t *weights, int64_t slabs, int64_t first, int64_t columns,
                  float *target);
    /* As `multiply`, with two bfloat16 in each float of the input. May be NULL, and needs
     * tw_cpu_has_bfloat16_dots. */
    void (*multiply_pairs)(const tw_narrow_panel *panel);
};

#endif
