/* The inner loops of a weight's gradient, which sums over pixels: those lie far apart, and the rows
 * of the result side by side. */
#include "kernels/per_isa.h"

enum {
    ROWS = TW_GEMM_TILE_ROWS,
    AHEAD = 32, /* floats from the rows of this tile to those of a later one */
};

#define EACH_ROW                                                                                   \
    TW_UNROLL                                                                                      \
    for (int r = 0; r < ROWS; r++)
#define EACH_VECTOR                                                                                \
    TW_UNROLL                                                                                      \
    for (int v = 0; v < vectors; v++)

/* A short tile repeats its last row. */
TW_INLINE int64_t row_of(const tw_outer_products *products, int64_t row)
{
    return row < products->rows ? row : products->rows - 1;
}

TW_INLINE void multiply_tile(int vectors, const tw_outer_products *products, int64_t first)
{
    const float *inputs[ROWS], *panel = products->panel;
    tw_vf sums[ROWS][PANEL_VECTORS], line[PANEL_VECTORS];
    EACH_ROW {
        inputs[r] = products->input + products->row_starts[row_of(products, first + r)];
        EACH_VECTOR {
            sums[r][v] = tw_vf_splat(0);
        }
    }
    const int64_t *start = products->step_starts, *end = start + products->steps;
    TW_KEEP_LOOP
    for (; start != end; start++, panel += vectors * TW_LANES) {
        int64_t at = *start;
        __builtin_prefetch(inputs[0] + at + AHEAD, 0, 2);
        EACH_VECTOR {
            line[v] = tw_vf_load(panel + v * TW_LANES);
        }
        EACH_ROW {
            tw_vf x = tw_vf_splat(inputs[r][at]);
            EACH_VECTOR {
                sums[r][v] = tw_vf_fma(x, line[v], sums[r][v]);
            }
        }
    }
    EACH_ROW {
        if (first + r >= products->rows)
            break;
        float *row = products->sums + products->sum_starts[first + r];
        EACH_VECTOR {
            float *to = row + v * TW_LANES;
            tw_vf_store(to, products->adds ? tw_vf_load(to) + sums[r][v] : sums[r][v]);
        }
    }
}

/* One function for each width: in a single large one, compilers spill the sums. */
#define DEFINE_TILE(name, vectors)                                                                 \
    static void name(const tw_outer_products *products, int64_t first)                             \
    {                                                                                              \
        multiply_tile(vectors, products, first);                                                   \
    }

DEFINE_TILE(one_vector, 1)
DEFINE_TILE(two_vectors, 2)
#if PANEL_VECTORS == 4
DEFINE_TILE(three_vectors, 3)
DEFINE_TILE(four_vectors, 4)
#endif

static void (*const tiles_by_width[PANEL_VECTORS])(const tw_outer_products *, int64_t) = {
    one_vector,
    two_vectors,
#if PANEL_VECTORS == 4
    three_vectors,
    four_vectors,
#endif
};

void PER_ISA(tw_outer_products)(const tw_outer_products *products)
{
    for (int64_t first = 0; first < products->rows; first += ROWS)
        tiles_by_width[products->width / TW_LANES - 1](products, first);
}
