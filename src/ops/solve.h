/* Systems of linear equations. */
#ifndef TW_OPS_SOLVE_H
#define TW_OPS_SOLVE_H

#include "ops/op.h"

#define TW_MAX_EQUATIONS 4096

typedef enum tw_matrix_part {
    TW_MATRIX_WHOLE, /* by elimination with partial pivoting */
    TW_MATRIX_LOWER, /* the other triangle is not read */
    TW_MATRIX_UPPER,
} tw_matrix_part;

/* From A [..., N, N] and B [..., N, M], the X with A X = B. The second result is the pivots
 * [..., N], whose product is A's determinant. Both are float32. A pivot of zero is no error: it
 * leaves infinities or NaN in X. */
typedef struct tw_solve_params {
    tw_matrix_part part;
    int32_t has_unit_diagonal; /* of a triangle, which is then not read */
} tw_solve_params;
extern const tw_op_def tw_op_solve;

#endif
