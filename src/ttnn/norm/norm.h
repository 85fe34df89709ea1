/* What softmax and the norms share. */
#ifndef TW_TTNN_NORM_NORM_H
#define TW_TTNN_NORM_NORM_H

#include "base/numbers.h"
#include "ttnn/formulas.h"
#include "ttnn/operands.h"

enum {
    TW_BFLOAT16_TILE = 2048,
    TW_FLOAT32_TILE = 4096,
};

/* Circular buffers. One of no bytes is left out, and one with no name ends a list. */

typedef struct tw_norm_buffer {
    const char *name;
    int64_t bytes;
} tw_norm_buffer;

TW_MUST_USE tw_status tw_norm_run_program(tw_call *call, tw_core_set cores, const char *cure,
                                          const tw_norm_buffer *buffers);

/* The cores that an interleaved op gives the rows of tiles of `spec` to. */
tw_core_set tw_norm_row_cores(const tw_call *call, const tw_spec *spec);

/* The bytes of a tile of the parameter's tensor; zero for None. */
int64_t tw_norm_tile_bytes(const tw_call *call, const char *name);

tw_compute_config tw_norm_compute(const tw_call *call, bool float32_by_default);

/* The tiles of a row that a kernel takes at a time: a divisor that fits the registers. Upstream
 * passes over 5 and 7. */
int64_t tw_norm_block_tiles(int64_t row_tiles, bool float32_dest);

static inline int64_t tw_norm_row_tiles(const tw_spec *spec)
{
    return tw_spec_matrix(spec).width / TW_TILE_SIZE;
}

/* Operands */

/* Makes the last axis of a tiled view `width` long, which may reach into its padding. */
TW_MUST_USE tw_status tw_norm_fit_width(tw_call *call, const char *name, int64_t width,
                                        tw_view *view);

/* (x - mean) / sqrt(variance + epsilon) * weight + bias. The mean, the weight and the bias may be
 * absent. */
TW_MUST_USE tw_status tw_norm_by_moments(tw_call *call, const tw_view *x, const tw_view *mean,
                                         const tw_view *variance, double epsilon,
                                         const tw_view *weight, const tw_view *bias,
                                         tw_tensor *result);

/* Of layer_norm and rms_norm in all their stages (row_norm.c) */

typedef enum tw_norm_stage {
    TW_NORM_WHOLE,
    TW_NORM_BEFORE_GATHER,
    TW_NORM_AFTER_GATHER,
} tw_norm_stage;

/* The variant of their rows. */
typedef struct tw_row_norm {
    bool removes_mean;
    tw_norm_stage stage;
} tw_row_norm;

/* The tiles that the statistics of one device take in a row. */
static inline int64_t tw_row_norm_statistics(const tw_row_norm *norm)
{
    return norm->removes_mean ? 2 : 1;
}

/* Upstream's checks of the program config, and its circular buffers (row_norm_limits.c). */
TW_MUST_USE tw_status tw_row_norm_check_config(tw_call *call, const tw_memory_config *output);
TW_MUST_USE tw_status tw_row_norm_charge(tw_call *call, const tw_spec *output);

#endif
