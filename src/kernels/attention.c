/* A softmax that sees its row one stretch at a time, its gradient, and the two products for a query
 * that is too lonely to be worth packing keys and values. */
#include "kernels/per_isa.h"
#include "kernels/vec_across.h"
#include "kernels/vec_math.h"

/* Of sums that tw_add_rows keeps in registers. */
#define SUM_VECTORS (TW_LANES == 16 ? 4 : 8)

TW_INLINE tw_vf logits_at(const tw_score_run *run, int64_t at, int64_t count)
{
    tw_vf logits = tw_vf_load_up_to(run->scores + at, count) * run->scale;
    if (run->kept)
        logits = (tw_vf)((tw_vi)logits & (tw_vf_load_up_to(run->kept + at, count) != 0.0f));
    return run->mask ? logits + tw_vf_load_up_to(run->mask + at, count) : logits;
}

TW_INLINE tw_vf store_logits(const tw_score_run *run, int64_t at, int64_t count)
{
    tw_vf logits = logits_at(run, at, count);
    tw_vf_store_up_to(run->scores + at, logits, count);
    return tw_vf_first(logits, count, -INFINITY);
}

TW_INLINE tw_vf store_terms(const tw_score_run *run, int64_t at, int64_t count, float shift)
{
    tw_vf terms = tw_vf_decay(tw_vf_load_up_to(run->scores + at, count) - shift, 0);
    tw_vf_store_up_to(run->scores + at, (tw_vf)((tw_vu)terms & run->keep), count);
    return tw_vf_first(terms, count, 0);
}

float PER_ISA(tw_softmax_step)(const tw_score_run *given, tw_running_softmax *row)
{
    const tw_score_run run = *given;
    int64_t whole = run.count & -TW_LANES;
    tw_vf lanes = tw_vf_splat(row->largest), sums = {0};
    for (int64_t i = 0; i < whole; i += TW_LANES)
        lanes = tw_vf_at_least(lanes, store_logits(&run, i, TW_LANES));
    if (whole < run.count)
        lanes = tw_vf_at_least(lanes, store_logits(&run, whole, run.count - whole));

    /* This may pass over a NaN, which reaches the sum anyway. */
    float largest = tw_vf_largest(lanes), shift = largest == -INFINITY ? 0 : largest;
    for (int64_t i = 0; i < whole; i += TW_LANES)
        sums += store_terms(&run, i, TW_LANES, shift);
    if (whole < run.count)
        sums += store_terms(&run, whole, run.count - whole, shift);
    float factor =
        row->largest == -INFINITY ? 1 : tw_vf_decay(tw_vf_splat(row->largest - shift), 0)[0];
    *row = (tw_running_softmax){largest, row->sum * factor + tw_vf_sum(sums)};
    return factor;
}

void PER_ISA(tw_score_gradients)(const tw_score_run *given, float log_sum, float mean_gradient,
                                 float *gradients)
{
    const tw_score_run run = *given;
    for (int64_t i = 0, left = run.count; left > 0; i += TW_LANES, left -= TW_LANES) {
        tw_vf shares = tw_vf_exp(logits_at(&run, i, left) - log_sum);
        tw_vf excess = tw_vf_load_up_to(gradients + i, left) - mean_gradient;
        tw_vf_store_up_to(run.scores + i, shares, left);
        tw_vf_store_up_to(gradients + i, shares * excess * run.scale, left);
    }
}

void PER_ISA(tw_scale)(int64_t count, float factor, const float *x, float *y)
{
    for (int64_t i = 0; i < count; i += TW_LANES)
        tw_vf_store_up_to(y + i, tw_vf_load_up_to(x + i, count - i) * factor, count - i);
}

bool PER_ISA(tw_all_below)(int64_t count, const float *x, float bound)
{
    tw_vi is_below = ~(tw_vi){0};
    for (int64_t i = 0; i < count; i += TW_LANES)
        is_below &= tw_vf_first(tw_vf_load_up_to(x + i, count - i), count - i, -INFINITY) < bound;
    return !tw_vi_any(~is_below);
}

TW_INLINE void add_products(const tw_float_rows *rows, int64_t count, const float *x, int64_t at,
                            int64_t length, tw_vf sums[TW_LANES])
{
    tw_vf factors = tw_vf_load_up_to(x + at, length);
    const float *row = rows->first + at;
    TW_UNROLL
    for (int i = 0; i < TW_LANES; i++) {
        __builtin_prefetch(row + TW_LANES * rows->step);
        sums[i] = tw_vf_fma(tw_vf_load_up_to(row, length), factors, sums[i]);
        row += i + 1 < count ? rows->step : 0;
    }
}

/* Of the first `count` rows, up to a vector of them. */
TW_INLINE void store_dots(const tw_float_rows *rows, int64_t count, const float *x, float *results)
{
    tw_vf sums[TW_LANES];
    TW_UNROLL
    for (int i = 0; i < TW_LANES; i++)
        sums[i] = tw_vf_splat(0);
    int64_t whole = rows->length & -TW_LANES;
    for (int64_t at = 0; at < whole; at += TW_LANES)
        add_products(rows, count, x, at, TW_LANES, sums);
    if (whole < rows->length)
        add_products(rows, count, x, whole, rows->length & (TW_LANES - 1), sums);
    tw_vf_store_up_to(results, tw_vf_sums(sums), count);
}

void PER_ISA(tw_dot_rows)(const tw_float_rows *rows, const float *x, float *results)
{
    for (int64_t i = 0; i < rows->count; i += TW_LANES) {
        tw_float_rows rest = {rows->first + i * rows->step, rows->count - i, rows->step,
                              rows->length};
        if (rest.count >= TW_LANES)
            store_dots(&rest, TW_LANES, x, results + i);
        else
            store_dots(&rest, rest.count, x, results + i);
    }
}

/* `vectors` of them from column `at` on, each of `length` values. */
TW_INLINE void add_columns(const tw_float_rows *rows, const float *weights, float *sums, int64_t at,
                           int vectors, int64_t length)
{
    tw_vf totals[SUM_VECTORS];
    TW_UNROLL
    for (int v = 0; v < vectors; v++)
        totals[v] = tw_vf_load_up_to(sums + at + v * TW_LANES, length);
    for (int64_t i = 0; i < rows->count; i++) {
        const float *row = rows->first + i * rows->step + at;
        tw_vf weight = tw_vf_splat(weights[i]);
        TW_UNROLL
        for (int v = 0; v < vectors; v++)
            totals[v] = tw_vf_fma(tw_vf_load_up_to(row + v * TW_LANES, length), weight, totals[v]);
    }
    TW_UNROLL
    for (int v = 0; v < vectors; v++)
        tw_vf_store_up_to(sums + at + v * TW_LANES, totals[v], length);
}

void PER_ISA(tw_add_rows)(const tw_float_rows *rows, const float *weights, float *sums)
{
    int64_t at = 0;
    for (; at + SUM_VECTORS * TW_LANES <= rows->length; at += SUM_VECTORS * TW_LANES)
        add_columns(rows, weights, sums, at, SUM_VECTORS, TW_LANES);
    for (; at < rows->length; at += TW_LANES)
        add_columns(rows, weights, sums, at, 1, rows->length - at);
}
