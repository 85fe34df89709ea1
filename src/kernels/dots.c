/* A product of few rows as dot products, for which neither operand is packed. */
#include "kernels/lanes.h"

enum {
    TILE_COLUMNS = 4,
    TILE_ROWS = TW_REGISTERS == 32 ? 4 : 2,
};

TW_INLINE float sum_of_lanes(tw_vf x)
{
    TW_UNROLL
    for (int distance = TW_LANES / 2; distance > 0; distance /= 2)
        x += tw_vf_shuffle(x, lane_numbers() ^ distance);
    return x[0];
}

TW_INLINE void add_products(int rows, const float *input, int64_t input_step,
                            const float *const *weights, int64_t at, int64_t count,
                            tw_vf sums[TILE_ROWS][TILE_COLUMNS])
{
    TW_UNROLL
    for (int c = 0; c < TILE_COLUMNS; c++) {
        tw_vf column = tw_vf_load_up_to(weights[c] + at, count);
        TW_UNROLL
        for (int r = 0; r < rows; r++)
            sums[r][c] =
                tw_vf_fma(tw_vf_load_up_to(input + r * input_step + at, count), column, sums[r][c]);
    }
}

static void finish(const tw_sums *ends, int64_t row, int64_t column, float sum)
{
    sum += ends->bias ? ends->bias[column] : 0;
    sum += ends->addend ? ends->addend[row * ends->addend_step + column] : 0;
    ends->result[row * ends->result_step + column] = sum < ends->low    ? ends->low
                                                     : sum > ends->high ? ends->high
                                                                        : sum;
}

TW_INLINE void multiply_tile(int rows, const tw_dots *dots, int64_t row, int64_t column)
{
    const float *input = dots->input + row * dots->input_step, *weights[TILE_COLUMNS];
    /* Past the last column, that one is read again. */
    TW_UNROLL
    for (int c = 0; c < TILE_COLUMNS; c++)
        weights[c] = dots->weights + (column + c < dots->columns ? column + c : dots->columns - 1) *
                                         dots->weight_step;
    int64_t ahead =
        column + 2L * TILE_COLUMNS <= dots->columns ? TILE_COLUMNS * dots->weight_step : 0;
    tw_vf sums[TILE_ROWS][TILE_COLUMNS] = {0};
    int64_t at = 0;
    TW_KEEP_LOOP
    for (; at + TW_LANES <= dots->length; at += TW_LANES) {
        TW_UNROLL
        for (int c = 0; c < TILE_COLUMNS; c++)
            __builtin_prefetch(weights[c] + ahead + at, 0, 2);
        add_products(rows, input, dots->input_step, weights, at, TW_LANES, sums);
    }
    if (at < dots->length)
        add_products(rows, input, dots->input_step, weights, at, dots->length % TW_LANES, sums);
    float totals[TILE_ROWS][TILE_COLUMNS];
    TW_UNROLL
    for (int i = 0; i < rows * TILE_COLUMNS; i++)
        totals[i / TILE_COLUMNS][i % TILE_COLUMNS] =
            sum_of_lanes(sums[i / TILE_COLUMNS][i % TILE_COLUMNS]);
    for (int r = 0; r < rows; r++)
        for (int c = 0; c < TILE_COLUMNS && column + c < dots->columns; c++)
            finish(&dots->sums, row + r, column + c, totals[r][c]);
}

void PER_ISA(tw_multiply_dots)(const tw_dots *dots)
{
    for (int64_t column = 0; column < dots->columns; column += TILE_COLUMNS) {
        int64_t row = 0;
        for (; row + TILE_ROWS <= dots->rows; row += TILE_ROWS)
            multiply_tile(TILE_ROWS, dots, row, column);
        for (; row + 2 <= dots->rows; row += 2)
            multiply_tile(2, dots, row, column);
        if (row < dots->rows)
            multiply_tile(1, dots, row, column);
    }
}
