/* The matrix product's inner loops. Inputs are read where they lie; only weights are packed. */
#include "kernels/sums.h"

enum {
    UNROLL = 4,
    LINE_FLOATS = 16,
    LINE_BYTES = 64,
};

/* Constants after inlining, so the sums live in registers and nothing is tested per vector. */
typedef struct tile_shape {
    int rows, vectors;
    bool is_ragged; /* the last vector is not full */
} tile_shape;

typedef tw_vf tile_sums[TW_GEMM_TILE_ROWS][PANEL_VECTORS];

/* Each turn of the inner loop fetches `span` bytes at `next`, and moves on by `step`. Rows are
 * walked downwards, in strips of that span. */
typedef struct fetcher {
    const char *next;
    int64_t step, span;
    int64_t row, strip; /* that the next tile starts at */
} fetcher;

/* A run of tiles of one height. */
typedef struct tile_run {
    int64_t first_row, end_row;
    fetcher fetch;
} tile_run;

#define EACH_ROW                                                                                   \
    TW_UNROLL                                                                                      \
    for (int r = 0; r < shape.rows; r++)
#define EACH_VECTOR                                                                                \
    TW_UNROLL                                                                                      \
    for (int v = 0; v < shape.vectors; v++)

TW_INLINE int64_t columns_in(tile_shape shape, const tw_gemm_panel *panel, int v)
{
    return shape.is_ragged && v + 1 == shape.vectors ? panel->columns & (TW_LANES - 1) : TW_LANES;
}

TW_INLINE void multiply_add(tile_shape shape, const float *const *inputs, int64_t at,
                            const float *weights, tile_sums sums)
{
    tw_vf row_of_weights[PANEL_VECTORS];
    EACH_VECTOR {
        row_of_weights[v] = tw_vf_load(weights + v * TW_LANES);
    }
    EACH_ROW {
        tw_vf x = tw_vf_splat(inputs[r][at]);
        EACH_VECTOR {
            sums[r][v] = add_in_place(x, row_of_weights[v], sums[r][v]);
        }
    }
}

TW_INLINE void add_products(tile_shape shape, const tw_gemm_panel *panel, int64_t row,
                            fetcher *fetch, tile_sums sums)
{
    const float *inputs[TW_GEMM_TILE_ROWS], *weights = panel->weights;
    EACH_ROW {
        inputs[r] = panel->input + panel->row_starts[row + r];
    }
    const tw_depth *depth = &panel->depth;
    int64_t outer = 0, inner = 0;
    int64_t step = panel->weight_step ? panel->weight_step : shape.vectors * TW_LANES;
    do {
        int64_t at = outer * depth->outer_step + inner * depth->inner_step;
        TW_KEEP_LOOP
        for (int64_t end = at + (depth->length & -UNROLL); at != end; at += UNROLL) {
            __builtin_prefetch(fetch->next, 0, 2);
            TW_KEEP_LOOP
            for (int64_t line = LINE_BYTES; line < fetch->span; line += LINE_BYTES)
                __builtin_prefetch(fetch->next + line, 0, 2);
            fetch->next += fetch->step;
            TW_UNROLL
            for (int k = 0; k < UNROLL; k++, weights += step)
                multiply_add(shape, inputs, at + k, weights, sums);
        }
        TW_KEEP_LOOP
        for (int64_t end = at + (depth->length & (UNROLL - 1)); at != end; at++, weights += step)
            multiply_add(shape, inputs, at, weights, sums);
        if (++inner == depth->inner) {
            inner = 0;
            outer++;
        }
    } while (outer < depth->outer);
}

/* The rows of a tile are far apart, and hardware would fetch them too late. */
TW_INLINE void fetch_rows(tile_shape shape, const float *first, int64_t step)
{
    EACH_ROW {
        TW_UNROLL
        for (int64_t at = 0; at < shape.vectors * TW_LANES; at += LINE_FLOATS)
            __builtin_prefetch(first + r * step + at);
    }
}

TW_INLINE void finish_tile(tile_shape shape, const tw_gemm_panel *panel, int64_t row,
                           tile_sums sums)
{
    const tw_sums *ends = &panel->sums;
    if (ends->addend) {
        const float *addend = ends->addend + row * ends->addend_step;
        EACH_ROW {
            EACH_VECTOR {
                sums[r][v] += tw_vf_load_up_to(addend + v * TW_LANES, columns_in(shape, panel, v));
            }
            addend += ends->addend_step;
        }
    }
    if (ends->low > -INFINITY) {
        EACH_ROW {
            EACH_VECTOR {
                sums[r][v] = tw_vf_at_least(sums[r][v], tw_vf_splat(ends->low));
            }
        }
    }
    if (ends->high < INFINITY) {
        EACH_ROW {
            EACH_VECTOR {
                sums[r][v] = tw_vf_at_most(sums[r][v], tw_vf_splat(ends->high));
            }
        }
    }
    int64_t step = ends->result_step;
    float *result = ends->result + row * step;
    EACH_ROW {
        EACH_VECTOR {
            tw_vf_store_up_to(result + v * TW_LANES, sums[r][v], columns_in(shape, panel, v));
        }
        result += step;
    }
}

TW_INLINE void aim_at_rows(const tw_gemm_panel *panel, fetcher *fetch)
{
    bool is_done = fetch->strip >= panel->prefetch_row_bytes;
    fetch->step = is_done ? 0 : panel->prefetch_row_step;
    fetch->next =
        (const char *)panel->prefetch + (is_done ? 0 : fetch->row * fetch->step + fetch->strip);
    fetch->row += panel->depth.length / UNROLL;
    if (fetch->row >= panel->prefetch_rows) {
        fetch->row = 0;
        fetch->strip += fetch->span;
    }
}

TW_INLINE fetcher multiply_tiles(tile_shape shape, const tw_gemm_panel *panel, tile_run run)
{
    const tw_sums *ends = &panel->sums;
    for (int64_t row = run.first_row; row < run.end_row; row += shape.rows) {
        tile_sums sums;
        EACH_VECTOR {
            tw_vf bias = load_bias(ends, v * TW_LANES, columns_in(shape, panel, v));
            EACH_ROW {
                sums[r][v] = bias;
            }
        }
        if (ends->addend)
            fetch_rows(shape, ends->addend + row * ends->addend_step, ends->addend_step);
        else
            fetch_rows(shape, ends->result + row * ends->result_step, ends->result_step);
        if (panel->prefetch_rows)
            aim_at_rows(panel, &run.fetch);
        add_products(shape, panel, row, &run.fetch, sums);
        finish_tile(shape, panel, row, sums);
    }
    return run.fetch;
}

/* One function for each shape: in a single large one, compilers spill the sums. */
typedef void tile_function(const tw_gemm_panel *panel, tile_run *run);

#define DEFINE_TILE(name, ...)                                                                     \
    static void name(const tw_gemm_panel *panel, tile_run *run)                                    \
    {                                                                                              \
        run->fetch = multiply_tiles((tile_shape){__VA_ARGS__}, panel, *run);                       \
    }

/* Defines `name`, a table of tile functions by height. */
#define DEFINE_TILES(name, ...)                                                                    \
    DEFINE_TILE(name##_1, 1, __VA_ARGS__)                                                          \
    DEFINE_TILE(name##_2, 2, __VA_ARGS__)                                                          \
    DEFINE_TILE(name##_3, 3, __VA_ARGS__)                                                          \
    DEFINE_TILE(name##_4, 4, __VA_ARGS__)                                                          \
    DEFINE_TILE(name##_5, 5, __VA_ARGS__)                                                          \
    DEFINE_TILE(name##_6, 6, __VA_ARGS__)                                                          \
    static tile_function *const name[TW_GEMM_TILE_ROWS] = {name##_1, name##_2, name##_3,           \
                                                           name##_4, name##_5, name##_6};

DEFINE_TILES(one_vector, 1, false)
DEFINE_TILES(one_ragged, 1, true)
DEFINE_TILES(two_vectors, 2, false)
DEFINE_TILES(two_ragged, 2, true)
#if PANEL_VECTORS == 4
DEFINE_TILES(three_vectors, 3, false)
DEFINE_TILES(three_ragged, 3, true)
DEFINE_TILES(four_vectors, 4, false)
DEFINE_TILES(four_ragged, 4, true)
#endif

static tile_function *const *const tiles_by_width[PANEL_VECTORS][2] = {
    {one_vector, one_ragged},
    {two_vectors, two_ragged},
#if PANEL_VECTORS == 4
    {three_vectors, three_ragged},
    {four_vectors, four_ragged},
#endif
};

void PER_ISA(tw_gemm)(const tw_gemm_panel *panel)
{
    uint32_t vectors = (uint32_t)(panel->columns + TW_LANES - 1) / TW_LANES;
    tile_function *const *by_height = tiles_by_width[vectors - 1][panel->columns % TW_LANES != 0];
    /* Tiles of even height: a short one has too few sums to hide the latency of a multiply-add. */
    uint32_t rows = (uint32_t)panel->rows,
             tiles = (rows + TW_GEMM_TILE_ROWS - 1) / TW_GEMM_TILE_ROWS;
    uint32_t height = rows / tiles, taller = rows % tiles;
    /* Each tile fetches its share of the next weights, so that memory is never waited for. */
    uint32_t step = (UNROLL * (uint32_t)sizeof(tw_vf) * vectors + tiles - 1) / tiles;
    tile_run run = {0, (int64_t)taller * (height + 1), {panel->prefetch, step, step}};
    if (panel->prefetch_rows)
        run.fetch.span = (int64_t)(step + 2 * LINE_BYTES - 1) / (2L * LINE_BYTES) * 2 * LINE_BYTES;
    if (taller)
        by_height[height](panel, &run);
    run.first_row = run.end_row;
    run.end_row = rows;
    by_height[height - 1](panel, &run);
}
