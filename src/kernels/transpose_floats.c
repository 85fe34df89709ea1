/* Transposes a matrix in squares of one vector's side. */
#include "kernels/per_isa.h"

/* The lanes of `a` and `b` in turn, from lane `first` of each. */
TW_INLINE tw_vf interleave(tw_vf a, tw_vf b, int first)
{
#if defined(__clang__)
    tw_vf result = a;
    TW_UNROLL
    for (int lane = 0; lane < TW_LANES; lane++)
        result[lane] = lane % 2 ? b[first + lane / 2] : a[first + lane / 2];
    return result;
#else
    tw_vi sources = {0};
    TW_UNROLL
    for (int lane = 0; lane < TW_LANES; lane++)
        sources[lane] = first + lane / 2 + lane % 2 * (int)TW_LANES;
    return __builtin_shuffle(a, b, sources);
#endif
}

/* Interleaving its two halves, once for each bit of its side, transposes a square. */
TW_INLINE void transpose_square(const tw_transposition *matrix, int64_t row, int64_t column,
                                int64_t rows, int64_t columns)
{
    const float *from = matrix->from + row * matrix->from_step + column;
    tw_vf lines[TW_LANES], next[TW_LANES + 1];
    TW_UNROLL
    for (int i = 0; i < TW_LANES; i++)
        lines[i] = i < rows ? tw_vf_load_up_to(from + i * matrix->from_step, columns) : (tw_vf){0};
    TW_UNROLL
    for (int bit = 1; bit < TW_LANES; bit *= 2) {
        TW_UNROLL
        for (int64_t i = 0; i < TW_LANES / 2; i++) {
            next[2 * i] = interleave(lines[i], lines[i + TW_LANES / 2], 0);
            next[2 * i + 1] = interleave(lines[i], lines[i + TW_LANES / 2], TW_LANES / 2);
        }
        TW_UNROLL
        for (int i = 0; i < TW_LANES; i++)
            lines[i] = next[i];
    }
    TW_UNROLL
    for (int i = 0; i < TW_LANES; i++) {
        if (i >= columns)
            break;
        float *to = matrix->to + (column + i) * matrix->to_step + row;
        tw_vf_store_up_to(to, matrix->adds ? tw_vf_load_up_to(to, rows) + lines[i] : lines[i],
                          rows);
    }
}

void PER_ISA(tw_transpose_floats)(const tw_transposition *matrix)
{
    const tw_transposition m = *matrix;
    for (int64_t row = 0; row < m.rows; row += TW_LANES) {
        int64_t column = 0;
        for (; column + TW_LANES <= m.columns && row + TW_LANES <= m.rows; column += TW_LANES)
            transpose_square(&m, row, column, TW_LANES, TW_LANES);
        for (; column < m.columns; column += TW_LANES)
            transpose_square(&m, row, column, m.rows - row, m.columns - column);
    }
}
