/* Primitives that read or write where an index tensor says. Indexes have an integer format, and one
 * out of range fails the run. */
#ifndef TW_OPS_INDEXING_H
#define TW_OPS_INDEXING_H

#include "ops/op.h"

typedef struct tw_index_params {
    int32_t axis;
    int32_t counts_back; /* a negative index counts from the end */
} tw_index_params;

/* Inputs: values, index. The result has the shape of the index, which has the rank of the values
 * and is no larger on the other axes: result[i][j] = values[index[i][j]][j] for axis 0. */
extern const tw_op_def tw_op_gather;

/* Inputs: values, index. The axes of the index, however many, take the place of `axis`. */
extern const tw_op_def tw_op_index_select;

typedef enum tw_scatter_mode {
    TW_SCATTER_REPLACE, /* the last of the updates for one place stays */
    TW_SCATTER_ADD,
    TW_SCATTER_MULTIPLY,
    TW_SCATTER_MAXIMUM,
    TW_SCATTER_MINIMUM,
} tw_scatter_mode;

typedef struct tw_scatter_params {
    tw_index_params index;
    tw_scatter_mode mode;
} tw_scatter_params;

/* Inputs: values, index, updates. The result is the values, with result[index[i][j]][j] =
 * updates[i][j] for axis 0. The index broadcasts to the updates, which have the rank of the values
 * and are no larger on the other axes. Floats combine in float32, in the order of the updates. */
extern const tw_op_def tw_op_scatter;

/* No parameters. For values of rank 1 it gives, as int64, the number of those that are not zero,
 * and their indexes followed by zeros. */
extern const tw_op_def tw_op_nonzero;

#endif
