/* Sums, products and extremes of rows of floats, along them or down their columns. */
#include "kernels/per_isa.h"
#include "kernels/vec_across.h"

/* As many rows as the prefetcher follows. */
#define ROWS_TOGETHER 8

TW_INLINE float identity_of(tw_fn fn)
{
    return fn == TW_FN_ADD ? 0 : fn == TW_FN_MUL ? 1 : fn == TW_FN_MAXIMUM ? -INFINITY : INFINITY;
}

TW_INLINE tw_vf combine(tw_fn fn, tw_vf a, tw_vf b)
{
    if (fn == TW_FN_ADD || fn == TW_FN_MUL)
        return fn == TW_FN_ADD ? a + b : a * b;
    return fn == TW_FN_MAXIMUM ? tw_vf_max(a, b) : tw_vf_min(a, b);
}

TW_INLINE tw_vf term_of(tw_vf x, bool is_centred, tw_vf centre)
{
    return is_centred ? (x - centre) * (x - centre) : x;
}

TW_INLINE float fold_row(tw_fn fn, bool is_centred, const float *x, int64_t length, tw_vf centre)
{
    tw_vf lanes = tw_vf_splat(identity_of(fn));
    int64_t i = 0;
    for (; i + 4 * TW_LANES <= length; i += 4 * TW_LANES) {
        tw_vf terms[4];
        TW_UNROLL
        for (int k = 0; k < 4; k++)
            terms[k] = term_of(tw_vf_load(x + i + k * TW_LANES), is_centred, centre);
        lanes =
            combine(fn, lanes,
                    combine(fn, combine(fn, terms[0], terms[1]), combine(fn, terms[2], terms[3])));
    }
    for (; i < length; i += TW_LANES) {
        tw_vf terms = term_of(tw_vf_load_up_to(x + i, length - i), is_centred, centre);
        lanes = combine(fn, lanes, tw_vf_first(terms, length - i, identity_of(fn)));
    }
    TW_UNROLL
    for (int bit = TW_LANE_BITS - 1; bit >= 0; bit--)
        lanes = combine(fn, lanes, tw_vf_exchange(lanes, 1 << bit));
    return lanes[0];
}

/* `count` rows from `x` on. */
TW_INLINE void fold_columns(tw_fn fn, bool is_centred, const tw_fold *fold, const float *x,
                            int64_t count)
{
    int64_t step = fold->rows.step;
    for (int64_t i = 0, left = fold->rows.length; left > 0; i += TW_LANES, left -= TW_LANES) {
        tw_vf centre = is_centred ? tw_vf_load_up_to(fold->centres + i, left) : tw_vf_splat(0);
        tw_vf lanes = term_of(tw_vf_load_up_to(x + i, left), is_centred, centre);
        TW_UNROLL
        for (int64_t row = 1; row < ROWS_TOGETHER; row++)
            if (row < count)
                lanes = combine(
                    fn, lanes,
                    term_of(tw_vf_load_up_to(x + row * step + i, left), is_centred, centre));
        lanes = combine(fn, tw_vf_load_up_to(fold->results + i, left), lanes);
        tw_vf_store_up_to(fold->results + i, lanes, left);
    }
}

TW_INLINE void fold_with(tw_fn fn, bool is_centred, const tw_fold *fold)
{
    const tw_float_rows *rows = &fold->rows;
    if (fold->goes_down)
        for (int64_t row = 0; row < rows->count; row += ROWS_TOGETHER)
            fold_columns(fn, is_centred, fold, rows->first + row * rows->step, rows->count - row);
    else
        for (int64_t row = 0; row < rows->count; row++)
            fold->results[row] =
                fold_row(fn, is_centred, rows->first + row * rows->step, rows->length,
                         tw_vf_splat(is_centred ? fold->centres[row] : 0));
}

void PER_ISA(tw_fold_rows)(const tw_fold *fold)
{
    if (fold->centres)
        fold_with(TW_FN_ADD, true, fold);
    else if (fold->fn == TW_FN_ADD)
        fold_with(TW_FN_ADD, false, fold);
    else if (fold->fn == TW_FN_MUL)
        fold_with(TW_FN_MUL, false, fold);
    else if (fold->fn == TW_FN_MAXIMUM)
        fold_with(TW_FN_MAXIMUM, false, fold);
    else
        fold_with(TW_FN_MINIMUM, false, fold);
}
