#include "ops/solve.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "ops/staging.h"

typedef struct matrix {
    float *values;
    int64_t rows, columns, row_step;
} matrix;

/* Of a staged [count, rows, columns]. */
static matrix matrix_at(const tw_view *view, int64_t index)
{
    return (matrix){tw_view_floats(view) + index * view->strides[0], view->shape.dims[1],
                    view->shape.dims[2], view->strides[1]};
}

static float *row_of(const matrix *of, int64_t row)
{
    return of->values + row * of->row_step;
}

static void copy_matrix(const matrix *from, const matrix *to)
{
    for (int64_t row = 0; row < to->rows; row++)
        memcpy(row_of(to, row), row_of(from, row), (size_t)to->columns * sizeof(float));
}

static void swap_rows(const matrix *of, int64_t a, int64_t b)
{
    float *first = row_of(of, a), *second = row_of(of, b);
    for (int64_t i = 0; i < of->columns; i++) {
        float kept = first[i];
        first[i] = second[i];
        second[i] = kept;
    }
}

static void subtract_multiple(float *restrict from, const float *restrict row, float factor,
                              int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        from[i] -= factor * row[i];
}

/* Leaves an upper triangle in `a`, with the same steps done to `x`. */
static void eliminate(const matrix *a, const matrix *x, float *pivots)
{
    for (int64_t k = 0; k < a->rows; k++) {
        int64_t best = k;
        for (int64_t row = k + 1; row < a->rows; row++)
            best = fabsf(row_of(a, row)[k]) > fabsf(row_of(a, best)[k]) ? row : best;
        swap_rows(a, k, best);
        swap_rows(x, k, best);
        float pivot = row_of(a, k)[k];
        pivots[k] = best == k ? pivot : -pivot;
        for (int64_t row = k + 1; row < a->rows && pivot != 0; row++) {
            float factor = row_of(a, row)[k] / pivot;
            subtract_multiple(row_of(a, row) + k, row_of(a, k) + k, factor, a->columns - k);
            subtract_multiple(row_of(x, row), row_of(x, k), factor, x->columns);
        }
    }
}

static void substitute(const matrix *a, const matrix *x, bool is_lower, bool has_unit_diagonal)
{
    for (int64_t done = 0; done < a->rows; done++) {
        int64_t row = is_lower ? done : a->rows - 1 - done, first = is_lower ? 0 : row + 1;
        const float *factors = row_of(a, row);
        float *unknown = row_of(x, row);
        for (int64_t known = first; known < first + done; known++)
            subtract_multiple(unknown, row_of(x, known), factors[known], x->columns);
        for (int64_t i = 0; !has_unit_diagonal && i < x->columns; i++)
            unknown[i] /= factors[row];
    }
}

static void solve_systems(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_solve_params *params = call->state;
    for (int64_t index = begin; index < end; index++) {
        matrix a = matrix_at(&call->inputs[0], index), b = matrix_at(&call->inputs[1], index),
               x = matrix_at(&call->outputs[0], index);
        float *pivots = matrix_at(&call->outputs[1], index).values;
        copy_matrix(&b, &x);
        if (params->part == TW_MATRIX_WHOLE) {
            matrix triangle = {call->scratch, a.rows, a.rows, a.rows};
            copy_matrix(&a, &triangle);
            eliminate(&triangle, &x, pivots);
            substitute(&triangle, &x, false, false);
            continue;
        }
        substitute(&a, &x, params->part == TW_MATRIX_LOWER, params->has_unit_diagonal);
        for (int64_t k = 0; k < a.rows; k++)
            pivots[k] = params->has_unit_diagonal ? 1 : row_of(&a, k)[k];
    }
}

static const tw_task_def solve_task = {"solve", solve_systems};

static tw_status solve_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_shape *a = &args->inputs[0].shape, *b = &args->inputs[1].shape;
    TW_TRY(tw_op_check_float("matrix", args->inputs[0].dtype, err));
    TW_TRY(tw_op_check_float("right-hand side", args->inputs[1].dtype, err));
    bool fits = a->rank >= 2 && a->rank == b->rank && a->dims[a->rank - 1] == a->dims[a->rank - 2];
    for (int64_t axis = 0; fits && axis < a->rank - 1; axis++)
        fits = a->dims[axis] == b->dims[axis];
    if (!fits)
        return tw_fail(err, TW_ERR_INVALID, "%s and %s are not [..., N, N] and [..., N, M]",
                       tw_shape_text(a).text, tw_shape_text(b).text);
    if (tw_shape_back(a, -1) > TW_MAX_EQUATIONS)
        return tw_fail(err, TW_ERR_UNSUPPORTED, "the limit is %d equations", TW_MAX_EQUATIONS);
    outputs[0] = outputs[1] = (tw_type){TW_FLOAT32, *b};
    outputs[1].shape.dims[--outputs[1].shape.rank] = 0;
    return TW_OK;
}

static void solve_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_solve_params *params = args->params;
    int64_t size = tw_shape_back(&outputs[0].shape, -2),
            width = tw_shape_back(&outputs[0].shape, -1);
    if (tw_shape_count(&outputs[1].shape) == 0)
        return;
    int64_t count = tw_shape_count(&outputs[1].shape) / size;
    tw_view operands[] = {
        tw_stage_input(schedule, &args->inputs[0], TW_SHAPE(count, size, size)),
        tw_stage_input(schedule, &args->inputs[1], TW_SHAPE(count, size, width)),
        tw_stage_output(schedule, &outputs[0], TW_SHAPE(count, size, width)),
        tw_stage_output(schedule, &outputs[1], TW_SHAPE(count, 1, size)),
    };
    bool eliminates = params->part == TW_MATRIX_WHOLE;
    tw_task task = {
        .def = &solve_task,
        .items = count,
        .state = params,
        .state_size = sizeof *params,
        .scratch_bytes = eliminates ? (size_t)(size * size) * sizeof(float) : 0,
        .operands = operands,
        .input_count = 2,
        .output_count = 2,
        .flops = (double)(count * size * size) *
                 (eliminates ? 2.0 * (double)width + 2.0 / 3 * (double)size : (double)width),
    };
    tw_schedule_add(schedule, &task);
    for (int i = 0; i < 2; i++)
        tw_stage_finish(schedule, &operands[2 + i], &outputs[i]);
}

const tw_op_def tw_op_solve = {
    .name = "solve",
    .params_size = sizeof(tw_solve_params),
    .min_inputs = 2,
    .max_inputs = 2,
    .output_count = 2,
    .infer = solve_infer,
    .plan = solve_plan,
};
