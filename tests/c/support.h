/* Seeded random tensors in every layout, and running a primitive on every set of kernels. */
#ifndef TW_TESTS_SUPPORT_H
#define TW_TESTS_SUPPORT_H

#include "ops/primitives.h"

/* From `low` to `high`, both included. */
int64_t pick(int64_t low, int64_t high);
void seed_picks(uint64_t seed);

/* Dense, tiled, or with shuffled axes and gaps. Every byte starts as 0xFF, so a float that was not
 * written is a NaN. Tensors live until free_tensors(). */
tw_view any_tensor(tw_dtype dtype, tw_shape shape);
tw_view dense_tensor(tw_dtype dtype, tw_shape shape);
void free_tensors(void);

/* any_tensor with values from -1 to 1, or from -100 to 100 for integers. */
tw_view random_tensor(tw_dtype dtype, tw_shape shape);

/* By position in row-major order. */
double get(const tw_view *view, int64_t index);
void set(const tw_view *view, int64_t index, double value);

/* The values in row-major order; freed with the tensors. */
double *values_of(const tw_view *view);
double *new_doubles(int64_t count);

/* Runs the primitive with each set of kernels that this CPU has, on one thread and on three. Ends
 * the test unless every value is within `tolerance` * max(1, |expected|), the thread count changes
 * no bit, and no gap or padding of the output is written. */
void expect_values(const tw_op_def *op, const tw_op_args *args, const double *expected,
                   double tolerance);

/* The same for result number `index` of a primitive that has several. */
void expect_result(const tw_op_def *op, const tw_op_args *args, int index, const double *expected,
                   double tolerance);

#endif
