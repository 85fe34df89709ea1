/* The arguments of the kernels that train convolutions, pools and batch norms. */
#ifndef TW_KERNELS_TRAINING_H
#define TW_KERNELS_TRAINING_H

#include <stdbool.h>
#include <stdint.h>

/* sums[row][column] = the sum over steps of input[row, step] * panel[step][column] */
typedef struct tw_outer_products {
    const float *input; /* a value lies at the start of its row plus that of its step */
    const int64_t *row_starts, *step_starts;
    int64_t rows, steps;
    int64_t width; /* of the panel and the sums: whole vectors, and at most panel_columns */
    const float *panel;
    float *sums;
    const int64_t *sum_starts; /* for each row */
    bool adds;                 /* to what `sums` holds */
} tw_outer_products;

/* Adds each column's sum of (a - a_centre) to `sums`, and that of (a - a_centre) * (b - b_centre)
 * to `products`. Without `sums` there are no centres either. */
typedef struct tw_column_sums {
    const float *a, *b;
    int64_t a_step, b_step, rows, columns;
    const float *a_centre, *b_centre;
    float *sums, *products;
} tw_column_sums;

/* The numbers of a window's pixels, all below 2^31, and where those of the maxima go. */
typedef struct tw_pool_places {
    int64_t first, row_step, column_step;
    int64_t *result;
} tw_pool_places;

/* Nine runs of taps turned into one column of Winograd's points, or all points into taps. */
typedef struct tw_winograd_run {
    int64_t size, count; /* floats in a run: whole vectors */
    const float *from;
    float *to;
    int64_t from_step, to_step; /* between runs */
} tw_winograd_run;

/* One tile of a result's gradient, of which `height` by `width` pixels lie inside the image. */
typedef struct tw_winograd_gradient {
    int64_t size, channels, height, width;
    const float *pixels;
    int64_t row_step, pixel_step;
    float *points; /* each has its channels padded to whole vectors */
    int64_t point_step;
} tw_winograd_gradient;

#endif
