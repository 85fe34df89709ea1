/* The products that unpack as they go, against plain loops in double precision. */
#include <math.h>

#include "check.h"
#include "ops/product/attention.h"
#include "support.h"
#include "tensor/float_bits.h"

static tw_dtype any_float(void)
{
    return pick(0, 1) ? TW_FLOAT32 : TW_BFLOAT16;
}

static double *values_without_bits(const tw_view *view, int bits)
{
    double *values = values_of(view);
    for (int64_t i = 0; i < tw_shape_count(&view->shape); i++)
        values[i] = tw_float_from_bits(tw_float_bits((float)values[i]) >> bits << bits);
    return values;
}

/* A random tensor that is stored either way round. */
static tw_view random_matrices(int64_t batch, int64_t rows, int64_t columns)
{
    if (pick(0, 2))
        return random_tensor(any_float(), TW_SHAPE(batch, rows, columns));
    tw_view transposed = random_tensor(any_float(), TW_SHAPE(batch, columns, rows));
    return tw_view_permute(&transposed, (int64_t[]){0, 2, 1});
}

static void expect_matmul(int64_t batch, int64_t m, int64_t k, int64_t n)
{
    int64_t weights = pick(0, 1) ? batch : 1;
    tw_view inputs[3] = {random_matrices(batch, m, k)};
    inputs[1] = random_matrices(weights, k, n);
    bool is_whole = pick(0, 1);
    if (is_whole)
        inputs[2] = random_tensor(any_float(), TW_SHAPE(1, n));
    tw_streamed_matmul_params params = {
        {is_whole ? tw_expr_of(TW_FN_RELU, 1, NULL) : (tw_expr){0}, TW_FLOAT32},
        {(int32_t)pick(0, 1) * 17, (int32_t)pick(0, 1) * 19}};
    const double *a = values_without_bits(&inputs[0], params.dropped.input),
                 *b = values_without_bits(&inputs[1], params.dropped.weight);
    double *sums = new_doubles(batch * m * n);
    for (int64_t i = 0; i < batch * m * n; i++) {
        double sum = is_whole ? get(&inputs[2], i % n) : 0;
        for (int64_t j = 0; j < k; j++)
            sum += a[i / n * k + j] * b[(i / n / m % weights * k + j) * n + i % n];
        sums[i] = is_whole ? fmax(sum, 0) : sum;
    }
    expect_values(&tw_op_streamed_matmul, &(tw_op_args){&params, inputs, 3}, sums,
                  1e-6 + 2e-7 * (double)k);
    free_tensors();
}

static void streamed_matmul(void)
{
    for (int64_t n = 0; n <= 100; n++)
        expect_matmul(pick(1, 3), pick(0, 20), pick(0, 40), n);
    for (int i = 0; i < 3; i++) {
        expect_matmul(2, 5, 600, 70);
        expect_matmul(2, 210, 33, 20);
        expect_matmul(1, 3, 17, 1100);
    }
}

typedef struct attention_case {
    int64_t batch, heads, groups, queries, keys, depth, width, page_size;
    tw_attention_params params;
    tw_view inputs[TW_ATTENTION_INPUT_COUNT];
    const double *values[TW_ATTENTION_INPUT_COUNT]; /* NULL if absent */
} attention_case;

static bool is_visible(const attention_case *c, int64_t batch, int64_t query, int64_t key)
{
    const double *positions = c->values[TW_ATTENTION_POSITIONS],
                 *bounds = c->values[TW_ATTENTION_SEGMENTS];
    int64_t position =
        c->params.first_position + query + (positions ? (int64_t)positions[batch] : 0);
    bool share_segment = !bounds;
    for (int i = 0; bounds && i < 2; i++)
        share_segment |= fmin((double)position, (double)key) >= bounds[i] &&
                         fmax((double)position, (double)key) < bounds[i + 1];
    return share_segment && key >= position - c->params.reach_back &&
           key <= position + c->params.reach_ahead;
}

static void attend(const attention_case *c, int64_t row, double *sums)
{
    int64_t query = row % c->queries, head = row / c->queries % c->heads,
            batch = row / c->queries / c->heads;
    const double *const *values = c->values;
    const double *pages = values[TW_ATTENTION_PAGES], *mask = values[TW_ATTENTION_MASK],
                 *sinks = values[TW_ATTENTION_SINKS];
    double total = sinks ? exp(sinks[head] * c->params.sink_scale) : 0;
    memset(sums, 0, (size_t)c->width * sizeof *sums);
    for (int64_t key = 0; key < c->keys; key++) {
        int64_t page = pages ? (int64_t)pages[(batch * c->keys + key) / c->page_size] : batch;
        int64_t at =
            (page * c->groups + head / (c->heads / c->groups)) * c->page_size + key % c->page_size;
        double score = 0, added = mask ? mask[query * c->keys + key] : 0;
        for (int64_t i = 0; i < c->depth; i++)
            score += values[TW_ATTENTION_QUERIES][row * c->depth + i] *
                     values[TW_ATTENTION_KEYS][at * c->depth + i];
        if (c->inputs[TW_ATTENTION_MASK].dtype == TW_BOOL)
            added = log(added);
        double weight = is_visible(c, batch, query, key) ? exp(score * c->params.scale + added) : 0;
        total += weight;
        for (int64_t i = 0; i < c->width; i++)
            sums[i] += weight * values[TW_ATTENTION_VALUES][at * c->width + i];
    }
    for (int64_t i = 0; total > 0 && i < c->width; i++)
        sums[i] /= total;
}

static tw_view integers(tw_dtype dtype, tw_shape shape, int64_t low, int64_t high)
{
    tw_view view = any_tensor(dtype, shape);
    for (int64_t i = 0; i < tw_shape_count(&shape); i++)
        set(&view, i, (double)pick(low, high));
    return view;
}

static void add_options(attention_case *c)
{
    tw_view *inputs = c->inputs;
    tw_shape scores = TW_SHAPE(c->queries, c->keys);
    if (pick(0, 1))
        inputs[TW_ATTENTION_MASK] =
            pick(0, 1) ? random_tensor(any_float(), scores) : integers(TW_BOOL, scores, 0, 1);
    if (!pick(0, 2))
        inputs[TW_ATTENTION_SINKS] = random_tensor(any_float(), TW_SHAPE(c->heads));
    if (!pick(0, 2))
        inputs[TW_ATTENTION_POSITIONS] = integers(TW_INT32, TW_SHAPE(c->batch), -2, c->keys);
    if (!pick(0, 3)) {
        inputs[TW_ATTENTION_SEGMENTS] = integers(TW_INT32, TW_SHAPE(3), 1, c->keys);
        set(&inputs[TW_ATTENTION_SEGMENTS], 0, 1);
        set(&inputs[TW_ATTENTION_SEGMENTS], 2, (double)c->keys);
    }
    c->params =
        (tw_attention_params){.scale = pick(0, 3) ? 0.4 : -2,
                              .sink_scale = 2,
                              .first_position = pick(0, 3),
                              .reach_back = pick(0, 1) ? TW_ATTENTION_ALL : pick(0, c->keys),
                              .reach_ahead = pick(0, 1) ? TW_ATTENTION_ALL : pick(0, 2),
                              .dtype = TW_FLOAT32};
}

static void expect_attention(int64_t queries, int64_t pages, int64_t page_size, int64_t depth,
                             int64_t width)
{
    attention_case c = {
        .batch = pick(1, 2), .queries = queries, pages * page_size, depth, width, page_size};
    c.groups = pick(1, 2);
    c.heads = c.groups * pick(1, 3);
    int64_t stored = pages > 1 ? 5 : c.batch;
    c.inputs[TW_ATTENTION_QUERIES] =
        random_tensor(any_float(), TW_SHAPE(c.batch, c.heads, queries, depth));
    c.inputs[TW_ATTENTION_KEYS] =
        random_tensor(any_float(), TW_SHAPE(stored, c.groups, page_size, depth));
    c.inputs[TW_ATTENTION_VALUES] =
        random_tensor(any_float(), TW_SHAPE(stored, c.groups, page_size, width));
    if (pages > 1)
        c.inputs[TW_ATTENTION_PAGES] = integers(TW_INT32, TW_SHAPE(c.batch, pages), 0, stored - 1);
    add_options(&c);
    for (int i = 0; i < TW_ATTENTION_INPUT_COUNT; i++)
        c.values[i] = tw_view_is_present(&c.inputs[i]) ? values_of(&c.inputs[i]) : NULL;
    int64_t rows = c.batch * c.heads * queries;
    double *expected = new_doubles(rows * width);
    for (int64_t row = 0; row < rows; row++)
        attend(&c, row, expected + row * width);
    expect_values(&tw_op_attention, &(tw_op_args){&c.params, c.inputs, TW_ATTENTION_INPUT_COUNT},
                  expected, 1e-5);
    free_tensors();
}

static void attention(void)
{
    for (int i = 0; i < 80; i++)
        expect_attention(pick(1, 12), pick(1, 3), pick(1, 40), pick(1, 35), pick(1, 70));
    for (int i = 0; i < 4; i++) {
        expect_attention(200, 1, 270, 4, 3);
        expect_attention(2, 6, 100, 16, 16);
        expect_attention(1, 1, 20, 300, 5);
    }
}

static void bad_operands_are_named(void)
{
    tw_view inputs[TW_ATTENTION_INPUT_COUNT] = {0},
            output = dense_tensor(TW_FLOAT32, TW_SHAPE(1, 3, 2, 4));
    inputs[0] = inputs[1] = inputs[2] = random_tensor(TW_FLOAT32, output.shape);
    tw_attention_params params = {.dtype = TW_FLOAT32};
    tw_op_args args = {&params, inputs, TW_ATTENTION_INPUT_COUNT};
    inputs[TW_ATTENTION_PAGES] = integers(TW_INT32, TW_SHAPE(1, 2), 1, 1);
    CHECK_FAILS(tw_op_run(&tw_op_attention, &args, &output, &err), TW_ERR_INVALID,
                "a page that the cache lacks");
    inputs[TW_ATTENTION_MASK] = random_tensor(TW_FLOAT32, TW_SHAPE(3));
    CHECK_FAILS(tw_op_run(&tw_op_attention, &args, &output, &err), TW_ERR_INVALID,
                "does not broadcast");
    inputs[TW_ATTENTION_KEYS].shape.dims[1] = 2;
    CHECK_FAILS(tw_op_run(&tw_op_attention, &args, &output, &err), TW_ERR_INVALID,
                "a multiple of G");
    free_tensors();
}

RUN_TESTS(streamed_matmul, attention, bad_operands_are_named)
