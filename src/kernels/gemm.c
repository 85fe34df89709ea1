/* The matrix product's inner loops. Inputs are read where they lie; only weights are packed. */
#include "kernels/sums.h"

enum {
    UNROLL = 4
};

typedef tw_vf tile_sums[TW_GEMM_TILE_ROWS][PANEL_VECTORS];

TW_INLINE void multiply_add(int rows, int vectors, const float *const *inputs, int64_t at,
                            const float *weights, tile_sums sums)
{
    tw_vf row_of_weights[PANEL_VECTORS];
    TW_UNROLL
    for (int v = 0; v < vectors; v++)
        row_of_weights[v] = tw_vf_load(weights + v * TW_LANES);
    TW_UNROLL
    for (int r = 0; r < rows; r++) {
        tw_vf x = tw_vf_splat(inputs[r][at]);
        TW_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = tw_vf_fma(x, row_of_weights[v], sums[r][v]);
    }
}

/* `rows` and `vectors` are constants after inlining, so the sums live in registers. */
TW_INLINE void multiply_tile(int rows, int vectors, const tw_gemm_panel *panel, int64_t first_row,
                             const char *prefetch, int64_t prefetch_step)
{
    const tw_sums *ends = &panel->sums;
    tile_sums sums;
    TW_UNROLL
    for (int v = 0; v < vectors; v++) {
        int64_t column = v * TW_LANES, count = v + 1 < vectors ? TW_LANES : panel->columns - column;
        tw_vf bias = load_bias(ends, column, count);
        TW_UNROLL
        for (int r = 0; r < rows; r++)
            sums[r][v] =
                ends->addend ? bias + load_addend(ends, first_row + r, column, count) : bias;
    }

    const float *inputs[TW_GEMM_TILE_ROWS], *weights = panel->weights;
    TW_UNROLL
    for (int r = 0; r < rows; r++)
        inputs[r] = panel->input + panel->row_starts[first_row + r];
    const tw_depth *depth = &panel->depth;
    for (int64_t outer = 0; outer < depth->outer; outer++) {
        for (int64_t inner = 0; inner < depth->inner; inner++) {
            int64_t at = outer * depth->outer_step + inner * depth->inner_step;
            int64_t end = at + depth->length;
            for (; at + UNROLL <= end; at += UNROLL, prefetch += prefetch_step) {
                __builtin_prefetch(prefetch, 0, 2);
                TW_UNROLL
                for (int k = 0; k < UNROLL; k++, weights += vectors * TW_LANES)
                    multiply_add(rows, vectors, inputs, at + k, weights, sums);
            }
            for (; at < end; at++, weights += vectors * TW_LANES)
                multiply_add(rows, vectors, inputs, at, weights, sums);
        }
    }

    const tw_sums kept = *ends; /* a copy, which the stores cannot alias */
    TW_UNROLL
    for (int v = 0; v < vectors; v++) {
        int64_t column = v * TW_LANES, count = v + 1 < vectors ? TW_LANES : panel->columns - column;
        TW_UNROLL
        for (int r = 0; r < rows; r++)
            store_sum(&kept, first_row + r, column, count, sums[r][v]);
    }
}

TW_INLINE void multiply_panel(int vectors, const tw_gemm_panel *panel)
{
    /* Tiles of even height: a short one has too few sums to hide the latency of a multiply-add. */
    int64_t tiles = (panel->rows + TW_GEMM_TILE_ROWS - 1) / TW_GEMM_TILE_ROWS;
    int64_t height = panel->rows / tiles, taller = panel->rows % tiles;
    /* Each tile fetches its share of the next weights, so that memory is never waited for. */
    int64_t depth = panel->depth.outer * panel->depth.inner * panel->depth.length;
    int64_t step = (UNROLL * (int64_t)sizeof(tw_vf) * vectors + tiles - 1) / tiles;
    for (int64_t tile = 0, row = 0; tile < tiles; tile++) {
        const char *prefetch = (const char *)panel->prefetch + tile * step * (depth / UNROLL);
        int64_t rows = height + (tile < taller);
        if (rows == 6)
            multiply_tile(6, vectors, panel, row, prefetch, step);
        else if (rows == 5)
            multiply_tile(5, vectors, panel, row, prefetch, step);
        else if (rows == 4)
            multiply_tile(4, vectors, panel, row, prefetch, step);
        else if (rows == 3)
            multiply_tile(3, vectors, panel, row, prefetch, step);
        else if (rows == 2)
            multiply_tile(2, vectors, panel, row, prefetch, step);
        else
            multiply_tile(1, vectors, panel, row, prefetch, step);
        row += rows;
    }
}

void PER_ISA(tw_gemm)(const tw_gemm_panel *panel)
{
    if (panel->columns <= TW_LANES)
        multiply_panel(1, panel);
#if PANEL_VECTORS == 4
    else if (panel->columns <= 2 * TW_LANES)
        multiply_panel(2, panel);
    else if (panel->columns <= 3 * TW_LANES)
        multiply_panel(3, panel);
#endif
    else
        multiply_panel(PANEL_VECTORS, panel);
}
