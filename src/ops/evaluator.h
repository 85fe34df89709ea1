/* Evaluates an expression on blocks of values, in a thread's scratch memory. */
#ifndef TW_OPS_EVALUATOR_H
#define TW_OPS_EVALUATOR_H

#include "kernels/kernels.h"
#include "ops/expr.h"
#include "tensor/block.h"

typedef struct tw_evaluator {
    const tw_expr *expr;
    const tw_kernels *kernels;
    tw_domain domain;
    void *buffers[TW_EXPR_REGISTERS];
} tw_evaluator;

size_t tw_evaluator_scratch_bytes(const tw_expr *expr);

/* No block will have more than `largest` values, which is at most TW_BLOCK_VALUES. */
void tw_evaluator_init(tw_evaluator *evaluator, const tw_expr *expr, const tw_kernels *kernels,
                       void *scratch, int64_t largest);

/* Computes `count` values from plain arrays. `result` may be an input. */
void tw_evaluator_compute(const tw_evaluator *evaluator, const void *const *inputs, int64_t count,
                          void *result);

static inline void *tw_evaluator_result_buffer(const tw_evaluator *evaluator)
{
    return evaluator->buffers[TW_EXPR_FIRST_STEP + evaluator->expr->step_count - 1];
}

/* The values of a block of input `index`. They last until that input is read again. */
const void *tw_evaluator_read(const tw_evaluator *evaluator, int index, const tw_view *view,
                              const tw_block *block);

/* Computes a block of `view` from such values. */
void tw_evaluator_write(const tw_evaluator *evaluator, const void *const *inputs,
                        const tw_view *view, const tw_block *block);

/* blocks[i] belongs to views[i]: the expression's inputs, then its output. */
void tw_evaluator_run(const tw_evaluator *evaluator, const tw_view *views, const tw_block *blocks);

/* Applies an expression of one input in place, to a block of any size. */
void tw_evaluator_apply(const tw_evaluator *evaluator, const tw_view *view, tw_block block);

#endif
