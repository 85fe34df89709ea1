#include "ops/evaluator.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "ops/move.h"

/* Longer rows are converted where they lie. */
#define SHORT_ROW 128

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

/* A step takes the buffer of one that is no longer needed, which keeps a long chain in the level 1
 * cache. Gives the end of the buffers. */
static char *place_steps(tw_evaluator *evaluator, char *next)
{
    const tw_expr *expr = evaluator->expr;
    uint8_t last_reader[TW_EXPR_REGISTERS] = {0};
    for (int i = 0; i < expr->step_count; i++)
        for (int k = 0; k < TW_FN_MAX_ARITY; k++)
            last_reader[expr->steps[i].operands[k]] = (uint8_t)i;
    void *spare[TW_EXPR_MAX_STEPS];
    for (int i = 0, spare_count = 0; i < expr->step_count; i++) {
        for (int k = 0; k < TW_FN_MAX_ARITY; k++) {
            int operand = expr->steps[i].operands[k];
            if (operand >= TW_EXPR_FIRST_STEP && last_reader[operand] == i) {
                spare[spare_count++] = evaluator->buffers[operand];
                last_reader[operand] = 0;
            }
        }
        if (spare_count == 0) {
            spare[spare_count++] = next;
            next += buffer_bytes(expr);
        }
        evaluator->buffers[TW_EXPR_FIRST_STEP + i] = spare[--spare_count];
    }
    return next;
}

void tw_evaluator_init(tw_evaluator *evaluator, const tw_expr *expr, const tw_kernels *kernels,
                       void *scratch, int64_t largest)
{
    *evaluator = (tw_evaluator){expr, kernels, domain_of(expr)};
    char *next = scratch;
    for (int i = 0; i < expr->input_count; i++, next += buffer_bytes(expr))
        evaluator->buffers[i] = next;
    next = place_steps(evaluator, next);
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
        const tw_function *function = &evaluator->kernels->functions[expr->steps[i].fn];
        (expr->on_ints ? function->ints : function->floats)(count, operands, target);
    }
}

static bool is_native(const tw_evaluator *evaluator, const tw_view *view)
{
    return view->dtype == (evaluator->domain == TW_INTS ? TW_INT64 : TW_FLOAT32);
}

/* Converting takes a call for each row, and vectors only along it. So scattered values and short
 * rows are moved together as they are stored, and converted at once. */
static bool is_better_moved(const tw_evaluator *evaluator, const tw_view *view,
                            const tw_block *block)
{
    return !tw_view_is_tiled(view) && !tw_block_is_one_run(block) &&
           (is_native(evaluator, view) || block->step != 1 || block->columns < SHORT_ROW);
}

static tw_block without_gaps(const tw_block *block)
{
    return (tw_block){0, block->rows, block->columns, block->columns, 1};
}

static bool has_float_kernels(const tw_evaluator *evaluator, const tw_view *view,
                              const tw_block *block)
{
    return evaluator->domain == TW_FLOATS && !tw_view_is_tiled(view) && !tw_block_is_one_run(block);
}

/* False if no kernel reads such a block. */
static bool read_by_kernel(const tw_kernels *kernels, const tw_view *view, const tw_block *block,
                           float *buffer)
{
    const char *start = (const char *)view->data + block->at * tw_dtype_size(view->dtype);
    tw_plain_block rows = {start, block->row_step, block->rows, block->columns,
                           .target_step = block->columns};
    rows.target = buffer;
    float column[TW_BLOCK_VALUES];
    if (block->step == 0) {
        if (view->dtype != TW_FLOAT32) {
            tw_block first = {block->at, 1, 0, block->rows, block->row_step};
            rows.source = tw_block_read(view, &first, TW_FLOATS, column);
            rows.source_step = 1;
        }
        kernels->spread_column(&rows);
    } else if (block->step == 1 && view->dtype == TW_FLOAT32) {
        kernels->copy_float32(&rows);
    } else if (block->step == 1 && view->dtype == TW_BFLOAT16 &&
               block->columns % kernels->lanes == 0) {
        kernels->widen_bfloat16(&rows);
    } else if (block->row_step == 1 && view->dtype == TW_FLOAT32) {
        kernels->transpose(&(tw_plain_block){start, block->step, block->columns, block->rows,
                                             buffer, block->columns});
    } else {
        return false;
    }
    return true;
}

const void *tw_evaluator_read(const tw_evaluator *evaluator, int index, const tw_view *view,
                              const tw_block *block)
{
    void *buffer = evaluator->buffers[index];
    if (has_float_kernels(evaluator, view, block) &&
        read_by_kernel(evaluator->kernels, view, block, buffer))
        return buffer;
    if (!is_better_moved(evaluator, view, block))
        return tw_block_read(view, block, evaluator->domain, buffer);
    int64_t stored[TW_BLOCK_VALUES];
    tw_view moved = {is_native(evaluator, view) ? buffer : stored, .dtype = view->dtype};
    tw_block dense = without_gaps(block);
    tw_move_block(view, block, &moved, &dense);
    tw_block_read(&moved, &dense, evaluator->domain, buffer);
    return buffer;
}

void tw_evaluator_write(const tw_evaluator *evaluator, const void *const *inputs,
                        const tw_view *view, const tw_block *block)
{
    void *result =
        tw_block_target(view, block, evaluator->domain, tw_evaluator_result_buffer(evaluator));
    tw_evaluator_compute(evaluator, inputs, block->rows * block->columns, result);
    if (has_float_kernels(evaluator, view, block) && view->dtype == TW_FLOAT32 &&
        block->step == 1) {
        evaluator->kernels->copy_float32(
            &(tw_plain_block){result, block->columns, block->rows, block->columns,
                              (float *)view->data + block->at, block->row_step});
        return;
    }
    if (!is_better_moved(evaluator, view, block)) {
        tw_block_write(view, block, evaluator->domain, result);
        return;
    }
    int64_t stored[TW_BLOCK_VALUES];
    tw_view moved = {is_native(evaluator, view) ? result : stored, .dtype = view->dtype};
    tw_block dense = without_gaps(block);
    tw_block_write(&moved, &dense, evaluator->domain, result);
    tw_move_block(&moved, &dense, view, block);
}

void tw_evaluator_run(const tw_evaluator *evaluator, const tw_view *views, const tw_block *blocks)
{
    int count = evaluator->expr->input_count;
    const void *inputs[TW_EXPR_MAX_INPUTS] = {0};
    for (int i = 0; i < count; i++)
        inputs[i] = tw_evaluator_read(evaluator, i, &views[i], &blocks[i]);
    tw_evaluator_write(evaluator, inputs, &views[count], &blocks[count]);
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
