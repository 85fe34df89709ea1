/* What the forward and the backward task of attention share. */
#ifndef TW_OPS_PRODUCT_ATTENTION_BLOCKS_H
#define TW_OPS_PRODUCT_ATTENTION_BLOCKS_H

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/product/attention.h"
#include "ops/product/panels.h"
#include "ops/schedule.h"

enum {
    STRETCH = 256, /* keys */
    WIDEST_PANEL = 64,
};

/* The operands are all inputs and then all outputs, present or not. Masks have the shape of the
 * scores, and results have their heads before their rows. */
void tw_plan_attention(tw_schedule *schedule, const tw_attention_params *params, tw_view *operands,
                       int64_t key_count);
void tw_plan_attention_backward(tw_schedule *schedule, const tw_attention_params *params,
                                tw_view *operands);

typedef struct span {
    int64_t first, end;
} span;

typedef struct score_row {
    int64_t batch, head, query;
} score_row;

static inline span overlap(span a, span b)
{
    int64_t first = tw_max(a.first, b.first);
    return (span){first, tw_max(first, tw_min(a.end, b.end))};
}

static inline span within_reach(const tw_attention_params *params, int64_t position)
{
    return (span){position - params->reach_back, position + params->reach_ahead + 1};
}

/* A step for rows of scratch, which would evict each other if they were a power of two apart. */
static inline int64_t skewed(int64_t length)
{
    return tw_round_up(length, 16) + 16;
}

static inline tw_floats from(tw_floats floats, int64_t row, int64_t column)
{
    return (tw_floats){floats.values + row * floats.row_step + column, floats.row_step};
}

/* Rows of one matrix of a view of rank 4. */
static inline tw_block rows_of(const tw_view *view, int64_t batch, int64_t head, span rows)
{
    const int64_t *strides = view->strides;
    return (tw_block){view->offset + batch * strides[0] + head * strides[1] +
                          rows.first * strides[2],
                      rows.end - rows.first, strides[2], view->shape.dims[3], strides[3]};
}

static inline tw_block transposed(tw_block block)
{
    return (tw_block){block.at, block.columns, block.step, block.rows, block.row_step};
}

static inline tw_block log_sum_of(const tw_view *view, score_row row)
{
    const int64_t *strides = view->strides;
    return (tw_block){view->offset + row.batch * strides[0] + row.head * strides[1] +
                          row.query * strides[2],
                      1, 0, 1, 1};
}

static inline bool is_plain_floats(const tw_view *view)
{
    return view->dtype == TW_FLOAT32 && !tw_view_is_tiled(view) && view->strides[3] == 1;
}

/* Of a view with the shape of the scores; NULL if it is absent. */
static inline const float *read_score_row(const tw_kernels *kernels, const tw_view *view,
                                          score_row row, span keys, float *buffer)
{
    if (!tw_view_is_present(view))
        return NULL;
    tw_block values = rows_of(view, row.batch, row.head, (span){row.query, row.query + 1});
    values.at += keys.first * values.step;
    values.columns = keys.end - keys.first;
    if (is_plain_floats(view))
        return (const float *)view->data + values.at;
    tw_unpack_block(kernels, view, values, 0, (tw_floats){buffer, 0});
    return buffer;
}

/* The same, with flags as terms to add. */
static inline const float *read_mask_row(const tw_kernels *kernels, const tw_view *mask,
                                         score_row row, span keys, float *buffer)
{
    const float *values = read_score_row(kernels, mask, row, keys, buffer);
    for (int64_t i = 0; mask->dtype == TW_BOOL && i < keys.end - keys.first; i++)
        buffer[i] = buffer[i] != 0 ? 0 : -INFINITY;
    return values;
}

/* Zeroes the part of a row for `keys` that lies outside `seen`, and gives the rest, or NULL. */
static inline float *clear_unseen(float *row, span keys, span seen)
{
    if (seen.first == seen.end)
        seen = (span){keys.end, keys.end};
    if (seen.first > keys.first)
        memset(row, 0, (size_t)(seen.first - keys.first) * sizeof(float));
    if (seen.end < keys.end)
        memset(row + (seen.end - keys.first), 0, (size_t)(keys.end - seen.end) * sizeof(float));
    return seen.first == seen.end ? NULL : row + (seen.first - keys.first);
}

#endif
