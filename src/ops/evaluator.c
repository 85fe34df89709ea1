#include "ops/evaluator.h"

#include "base/memory.h"
#include "base/numbers.h"

static tw_domain domain_of(const tw_expr *expr)
{
    return expr->on_ints ? TW_INTS : TW_FLOATS;
}

/* The extra line keeps buffers out of each other's cache sets. */
static size_t buffer_bytes(const tw_expr *expr)
{
    return (size_t)(TW_BLOCK_VALUES * tw_domain_size(domain_of(expr)) + TW_CACHE_LINE);
}

size_t tw_evaluator_scratch_bytes(const tw_expr *expr)
{
    return (size_t)(expr->input_count + expr->constant_count + expr->step_count) *
           buffer_bytes(expr);
}

void tw_evaluator_init(tw_evaluator *evaluator, const tw_expr *expr, const tw_kernels *kernels,
                       void *scratch, int64_t largest)
{
    *evaluator = (tw_evaluator){expr, kernels->functions, domain_of(expr)};
    char *next = scratch;
    for (int i = 0; i < expr->input_count; i++, next += buffer_bytes(expr))
        evaluator->buffers[i] = next;
    for (int i = 0; i < expr->step_count; i++, next += buffer_bytes(expr))
        evaluator->buffers[TW_EXPR_FIRST_STEP + i] = next;
    for (int i = 0; i < expr->constant_count; i++, next += buffer_bytes(expr)) {
        evaluator->buffers[TW_EXPR_FIRST_CONSTANT + i] = next;
        tw_scalar value = expr->constants[i];
        if (expr->on_ints)
            for (int64_t k = 0; k < largest; k++)
                ((int64_t *)next)[k] = value.integer;
        else
            for (int64_t k = 0; k < largest; k++)
                ((float *)next)[k] = (float)value.real;
    }
}

void tw_evaluator_compute(const tw_evaluator *evaluator, const void *const *inputs, int64_t count,
                          void *result)
{
    const tw_expr *expr = evaluator->expr;
    for (int i = 0; i < expr->step_count; i++) {
        const void *operands[TW_FN_MAX_ARITY];
        for (int k = 0; k < TW_FN_MAX_ARITY; k++) {
            int operand = expr->steps[i].operands[k];
            operands[k] =
                operand < TW_EXPR_MAX_INPUTS ? inputs[operand] : evaluator->buffers[operand];
        }
        void *target =
            i + 1 < expr->step_count ? evaluator->buffers[TW_EXPR_FIRST_STEP + i] : result;
        const tw_function *function = &evaluator->functions[expr->steps[i].fn];
        (expr->on_ints ? function->ints : function->floats)(count, operands, target);
    }
}

void tw_evaluator_run(const tw_evaluator *evaluator, const tw_view *views, const tw_block *blocks)
{
    int count = evaluator->expr->input_count;
    const void *inputs[TW_EXPR_MAX_INPUTS] = {0};
    for (int i = 0; i < count; i++)
        inputs[i] = tw_block_read(&views[i], &blocks[i], evaluator->domain, evaluator->buffers[i]);
    const tw_block *block = &blocks[count];
    void *result = tw_block_target(&views[count], block, evaluator->domain,
                                   tw_evaluator_result_buffer(evaluator));
    tw_evaluator_compute(evaluator, inputs, block->rows * block->columns, result);
    tw_block_write(&views[count], block, evaluator->domain, result);
}

void tw_evaluator_apply(const tw_evaluator *evaluator, const tw_view *view, tw_block block)
{
    const tw_view views[] = {*view, *view};
    int64_t width = tw_min(block.columns, TW_BLOCK_VALUES), height = TW_BLOCK_VALUES / width;
    for (int64_t row = 0; row < block.rows; row += height) {
        for (int64_t column = 0; column < block.columns; column += width) {
            tw_block part = block;
            part.at += row * block.row_step + column * block.step;
            part.rows = tw_min(height, block.rows - row);
            part.columns = tw_min(width, block.columns - column);
            tw_evaluator_run(evaluator, views, (tw_block[]){part, part});
        }
    }
}
