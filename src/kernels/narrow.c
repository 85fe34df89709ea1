/* Products that widen their weights in registers, and widening a panel for those of many rows. */
#include "kernels/narrow.h"

#include "kernels/lanes.h"
#include "kernels/sums.h"

#if defined(__AVX512F__) && !defined(TW_PORTABLE_LANES)
#define IS_AVX512 1
#else
#define IS_AVX512 0
#endif

enum {
    LINE_BYTES = 64,
    MOST_VECTORS = TW_LANES == 16 ? 4 : 8,
    GROUPS = TW_NARROW_COLUMNS / TW_BLOCK_GROUP,
};

/* Constants after inlining. */
typedef struct tile_shape {
    tw_narrow_format format;
    int rows, vectors;
    bool takes_pairs;
} tile_shape;

/* Few rows take more columns, so that their sums still hide the latency of a multiply-add. */
TW_INLINE tile_shape shape_of(int rows, tw_narrow_format format, bool takes_pairs)
{
    return (tile_shape){format, rows,
                        rows == 1   ? MOST_VECTORS
                        : rows == 2 ? 4
                                    : PANEL_VECTORS,
                        takes_pairs};
}

/* The steps of one turn of the inner loop: a whole number of words. */
TW_INLINE int64_t steps_of(tw_narrow_format format)
{
    return format == TW_NARROW_BFLOAT4 ? 8 : 4;
}

TW_INLINE int64_t turn_bytes(tw_narrow_format format)
{
    return tw_slab_code_bytes(format) * steps_of(format) / TW_SLAB_STEPS;
}

/* Of one column, before the next. */
TW_INLINE int64_t column_bytes(tw_narrow_format format)
{
    return format == TW_NARROW_BFLOAT8 ? 1 : format == TW_NARROW_FLOAT16 ? 2 : 4;
}

/* One vector of step `k` of a turn, without its scale. */
TW_INLINE tw_vf decode(tw_narrow_format format, const uint8_t *codes, int k)
{
    if (format == TW_NARROW_FLOAT16)
        return widen_float16(codes + k * TW_NARROW_COLUMNS * 2);
    if (format == TW_NARROW_BFLOAT8)
        return __builtin_convertvector(widen_signed_bytes(codes + k * TW_NARROW_COLUMNS), tw_vf);
    tw_vu words;
    memcpy(&words, codes + (format == TW_NARROW_BFLOAT16 ? k / 2 * TW_NARROW_COLUMNS * 4 : 0),
           sizeof words);
    if (format == TW_NARROW_BFLOAT16)
        return (tw_vf)(k % 2 ? words & 0xFFFF0000 : words << 16);
#if IS_AVX512
    return _mm512_permutexvar_ps((__m512i)(words >> 4 * k),
                                 (tw_vf){0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1});
#else
    return __builtin_convertvector((tw_vi)(words << (28 - 4 * k)) >> 28, tw_vf);
#endif
}

/* The scales of `count` groups of a slab, each times the factor of its step if there are any. */
TW_INLINE void read_scales(tw_narrow_format format, const uint8_t *slab, int64_t column,
                           int64_t count, const float *factors, float *scales)
{
    const uint8_t *exponents =
        slab + tw_slab_code_bytes(format) + column / TW_BLOCK_GROUP * TW_SLAB_STEPS;
    TW_UNROLL
    for (int64_t at = 0; at < count * TW_SLAB_STEPS; at += TW_LANES) {
        tw_vf scale = (tw_vf)(widen(1, exponents + at) << 23);
        tw_vf_store(scales + at,
                    factors ? scale * tw_vf_load(factors + at % TW_SLAB_STEPS) : scale);
    }
}

typedef tw_vf tile_sums[TW_GEMM_TILE_ROWS][MOST_VECTORS];

TW_INLINE void add_step(tile_shape shape, const uint8_t *codes, int k, const float *input,
                        int64_t input_step, const float *scales, tile_sums sums)
{
    bool is_scaled = tw_narrow_has_scales(shape.format);
    tw_vf weights[MOST_VECTORS];
    TW_UNROLL
    for (int v = 0; v < shape.vectors; v++) {
        weights[v] = decode(shape.format, codes + v * TW_LANES * column_bytes(shape.format), k);
        if (!is_scaled)
            continue;
        tw_vf scale = tw_vf_splat(scales[v * TW_LANES / TW_BLOCK_GROUP * TW_SLAB_STEPS + k]);
        if (shape.rows == 1)
            sums[0][v] = add_in_place(scale, weights[v], sums[0][v]);
        else
            weights[v] *= scale;
    }
    if (is_scaled && shape.rows == 1)
        return;
    TW_UNROLL
    for (int r = 0; r < shape.rows; r++) {
        tw_vf x = tw_vf_splat(input[r * input_step + k]);
        TW_UNROLL
        for (int v = 0; v < shape.vectors; v++)
            sums[r][v] = add_in_place(x, weights[v], sums[r][v]);
    }
}

#if IS_AVX512
/* Two steps at once: each word of the input, too, holds two bfloat16. In assembly, so that the
 * compiler uses the extension nowhere else. */
TW_INLINE void add_pair(tile_shape shape, const uint8_t *codes, const float *input,
                        int64_t input_step, tile_sums sums)
{
    tw_vu weights[MOST_VECTORS];
    TW_UNROLL
    for (int v = 0; v < shape.vectors; v++)
        memcpy(&weights[v], codes + v * sizeof(tw_vu), sizeof(tw_vu));
    TW_UNROLL
    for (int r = 0; r < shape.rows; r++) {
        uint32_t pair;
        memcpy(&pair, (const char *)(input + r * input_step), sizeof pair);
        TW_UNROLL
        for (int v = 0; v < shape.vectors; v++)
            __asm__("vdpbf16ps %2, %1, %0"
                    : "+v"(sums[r][v])
                    : "v"(pair + (tw_vu){0}), "v"(weights[v]));
    }
}
#endif

/* All tiles of a panel fetch the next weights between them. */
typedef struct fetcher {
    const uint8_t *next;
    int64_t step;
} fetcher;

TW_INLINE int64_t fetches_per_turn(tile_shape shape)
{
    return turn_bytes(shape.format) * shape.vectors * TW_LANES / TW_NARROW_COLUMNS / LINE_BYTES + 1;
}

TW_INLINE void add_slabs(tile_shape shape, const tw_narrow_panel *panel, int64_t row,
                         int64_t column, fetcher *fetch, tile_sums sums)
{
    const float *input = panel->input + row * panel->input_step;
    const uint8_t *slab = panel->weights;
    for (int64_t left = panel->slabs; left > 0; left--, slab += tw_slab_bytes(shape.format)) {
        /* A single row joins the scales, which saves a multiplication for each weight. */
        float scales[GROUPS * TW_SLAB_STEPS];
        if (tw_narrow_has_scales(shape.format))
            read_scales(shape.format, slab, column,
                        (shape.vectors * TW_LANES + TW_BLOCK_GROUP - 1) / TW_BLOCK_GROUP,
                        shape.rows == 1 ? input : NULL, scales);
        /* Has them read from memory, which broadcasts for free, and not shuffled out of registers.
         */
        if (tw_narrow_has_scales(shape.format))
            __asm__("" : "+m"(scales));
        const uint8_t *codes = slab + column * column_bytes(shape.format);
        TW_KEEP_LOOP
        for (int64_t at = 0; at < TW_SLAB_STEPS; at += steps_of(shape.format)) {
            TW_UNROLL
            for (int64_t i = 0; i < fetches_per_turn(shape); i++, fetch->next += fetch->step)
                __builtin_prefetch(fetch->next, 0, 2);
            TW_UNROLL
            for (int k = 0; k < steps_of(shape.format); k++) {
                if (!shape.takes_pairs)
                    add_step(shape, codes, k, input, panel->input_step, scales + at, sums);
#if IS_AVX512
                else if (k % 2 == 0)
                    add_pair(shape, codes + k * TW_NARROW_COLUMNS * 2, input + k / 2,
                             panel->input_step, sums);
#endif
            }
            codes += turn_bytes(shape.format);
            input += steps_of(shape.format) / (shape.takes_pairs ? 2 : 1);
        }
    }
}

static void finish(const tw_narrow_panel *panel, int64_t row, int64_t column, tw_vf sum)
{
    int64_t count = panel->columns - column;
    if (count <= 0)
        return;
    sum += load_bias(&panel->sums, column, count);
    if (panel->sums.addend)
        sum += load_addend(&panel->sums, row, column, count);
    store_sum(&panel->sums, row, column, count, sum);
}

/* Returns where the next of `tiles` tiles goes on fetching. */
TW_INLINE const uint8_t *multiply_tile(tile_shape shape, const tw_narrow_panel *panel, int64_t row,
                                       const uint8_t *prefetch, uint32_t tiles)
{
    int64_t width = shape.vectors * TW_LANES;
    uint32_t fetches = tiles * (uint32_t)(TW_NARROW_COLUMNS / width * fetches_per_turn(shape) *
                                          TW_SLAB_STEPS / steps_of(shape.format));
    fetcher fetch = {prefetch, ((uint32_t)tw_slab_bytes(shape.format) + fetches - 1) / fetches};
    for (int64_t column = 0; column < panel->columns; column += width) {
        tile_sums sums, stored;
        TW_UNROLL
        for (int i = 0; i < shape.rows * shape.vectors; i++)
            sums[i / shape.vectors][i % shape.vectors] = (tw_vf){0};
        add_slabs(shape, panel, row, column, &fetch, sums);
        /* A copy, since an array that a loop indexes cannot live in registers. */
        TW_UNROLL
        for (int i = 0; i < shape.rows * shape.vectors; i++)
            stored[i / shape.vectors][i % shape.vectors] =
                sums[i / shape.vectors][i % shape.vectors];
        TW_KEEP_LOOP
        for (int i = 0; i < shape.rows * shape.vectors; i++)
            finish(panel, row + i / shape.vectors, column + i % shape.vectors * TW_LANES,
                   stored[i / shape.vectors][i % shape.vectors]);
    }
    return fetch.next;
}

typedef const uint8_t *tile_function(const tw_narrow_panel *panel, int64_t row,
                                     const uint8_t *prefetch, uint32_t tiles);

/* In tiles of even height. */
static void multiply(tile_function *const *by_height, const tw_narrow_panel *panel)
{
    uint32_t rows = (uint32_t)panel->rows,
             tiles = (rows + TW_GEMM_TILE_ROWS - 1) / TW_GEMM_TILE_ROWS;
    const uint8_t *prefetch = panel->prefetch;
    for (uint32_t row = 0, left = tiles; left > 0; left--) {
        uint32_t height = (rows - row) / left;
        prefetch = by_height[height - 1](panel, row, prefetch, tiles);
        row += height;
    }
}

TW_INLINE void widen_slabs(tw_narrow_format format, const uint8_t *slab, int64_t slabs,
                           int64_t first, int64_t columns, float *target)
{
    int64_t width = (columns + TW_LANES - 1) / TW_LANES * TW_LANES;
    for (; slabs > 0; slabs--, slab += tw_slab_bytes(format)) {
        float scales[GROUPS * TW_SLAB_STEPS];
        if (tw_narrow_has_scales(format))
            read_scales(format, slab, 0, GROUPS, NULL, scales);
        for (int64_t at = 0; at < TW_SLAB_STEPS; at += steps_of(format)) {
            const uint8_t *codes = slab + at / steps_of(format) * turn_bytes(format);
            for (int64_t column = first; column < first + width; column += TW_LANES) {
                const float *scale = scales + column / TW_BLOCK_GROUP * TW_SLAB_STEPS + at;
                TW_UNROLL
                for (int k = 0; k < steps_of(format); k++) {
                    tw_vf weights = decode(format, codes + column * column_bytes(format), k);
                    tw_vf_store(target + k * width + column - first,
                                tw_narrow_has_scales(format) ? weights * scale[k] : weights);
                }
            }
            target += steps_of(format) * width;
        }
    }
}

/* One function for each shape: in a single large one, compilers spill the sums. */
#define DEFINE_TILE(name, ...)                                                                     \
    static const uint8_t *name(const tw_narrow_panel *panel, int64_t row, const uint8_t *prefetch, \
                               uint32_t tiles)                                                     \
    {                                                                                              \
        return multiply_tile(shape_of(__VA_ARGS__), panel, row, prefetch, tiles);                  \
    }

#define DEFINE_MULTIPLY(name, ...)                                                                 \
    DEFINE_TILE(name##_1, 1, __VA_ARGS__)                                                          \
    DEFINE_TILE(name##_2, 2, __VA_ARGS__)                                                          \
    DEFINE_TILE(name##_3, 3, __VA_ARGS__)                                                          \
    DEFINE_TILE(name##_4, 4, __VA_ARGS__)                                                          \
    DEFINE_TILE(name##_5, 5, __VA_ARGS__)                                                          \
    DEFINE_TILE(name##_6, 6, __VA_ARGS__)                                                          \
    static void name(const tw_narrow_panel *panel)                                                 \
    {                                                                                              \
        static tile_function *const by_height[TW_GEMM_TILE_ROWS] = {name##_1, name##_2, name##_3,  \
                                                                    name##_4, name##_5, name##_6}; \
        multiply(by_height, panel);                                                                \
    }

#define DEFINE_FORMAT(multiplies, widens, format)                                                  \
    DEFINE_MULTIPLY(multiplies, format, false)                                                     \
    static void widens(const uint8_t *weights, int64_t slabs, int64_t first, int64_t columns,      \
                       float *target)                                                              \
    {                                                                                              \
        widen_slabs(format, weights, slabs, first, columns, target);                               \
    }

DEFINE_FORMAT(multiply_bfloat16, widen_bfloat16_panel, TW_NARROW_BFLOAT16)
DEFINE_FORMAT(multiply_float16, widen_float16_panel, TW_NARROW_FLOAT16)
DEFINE_FORMAT(multiply_bfloat8, widen_bfloat8_panel, TW_NARROW_BFLOAT8)
DEFINE_FORMAT(multiply_bfloat4, widen_bfloat4_panel, TW_NARROW_BFLOAT4)
#if IS_AVX512
DEFINE_MULTIPLY(multiply_pairs, TW_NARROW_BFLOAT16, true)
#else
#define multiply_pairs NULL
#endif

const tw_narrow_kernels PER_ISA(tw_narrow)[TW_NARROW_FORMAT_COUNT] = {
    [TW_NARROW_BFLOAT16] = {multiply_bfloat16, widen_bfloat16_panel, multiply_pairs},
    [TW_NARROW_FLOAT16] = {multiply_float16, widen_float16_panel},
    [TW_NARROW_BFLOAT8] = {multiply_bfloat8, widen_bfloat8_panel},
    [TW_NARROW_BFLOAT4] = {multiply_bfloat4, widen_bfloat4_panel},
};
