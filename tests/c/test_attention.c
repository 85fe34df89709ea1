/* Attention as compiled models use it, and its gradient, against plain loops in double precision.
 * test_streamed.c has the pages, sinks and windows of TT-NN's ops. */
#include <float.h>
#include <math.h>

#include "check.h"
#include "ops/product/attention.h"
#include "support.h"

typedef struct sizes {
    int64_t batch, heads, groups, queries, keys, depth, width;
} sizes;

typedef struct problem {
    sizes n;
    tw_attention_params params;
    tw_view inputs[TW_ATTENTION_INPUT_COUNT], gradient;
    const double *q, *k, *v, *mask, *kept, *dy;
    double *y, *log_sums, *dq, *dk, *dv;
} problem;

static double *zeros(int64_t count)
{
    return memset(new_doubles(count), 0, (size_t)count * sizeof(double));
}

static double dot(const double *a, const double *b, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void add_scaled(double *sums, const double *x, double factor, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        sums[i] += factor * x[i];
}

static void solve_row(const problem *p, int64_t row, double *shares)
{
    sizes n = p->n;
    int64_t query = row % n.queries, first = row / n.queries / (n.heads / n.groups) * n.keys;
    const double *q = p->q + row * n.depth, *dy = p->dy + row * n.width;
    double largest = -DBL_MAX, sum = 0, *y = p->y + row * n.width;
    for (int64_t key = 0; key < n.keys; key++) {
        int64_t at = query * n.keys + key;
        double score = dot(q, p->k + (first + key) * n.depth, n.depth) * p->params.scale;
        shares[key] = (p->kept && p->kept[at] == 0 ? 0 : score) + (p->mask ? p->mask[at] : 0);
        shares[key] = key > query + p->params.reach_ahead ? -INFINITY : shares[key];
        largest = shares[key] > largest ? shares[key] : largest;
    }
    for (int64_t key = 0; key < n.keys; key++)
        sum += shares[key] = exp(shares[key] - largest);
    p->log_sums[row] = sum == 0 ? 0 : largest + log(sum);
    for (int64_t key = 0; key < n.keys; key++) {
        shares[key] /= sum == 0 && !p->params.blind_gives_nan ? 1 : sum;
        add_scaled(y, p->v + (first + key) * n.width, shares[key], n.width);
    }
    for (int64_t key = first; key < first + n.keys; key++) {
        double excess = dot(dy, p->v + key * n.width, n.width) - dot(dy, y, n.width);
        double slope = shares[key - first] * excess * p->params.scale;
        add_scaled(p->dq + row * n.depth, p->k + key * n.depth, slope, n.depth);
        add_scaled(p->dk + key * n.depth, q, slope, n.depth);
        add_scaled(p->dv + key * n.width, dy, shares[key - first], n.width);
    }
}

static tw_view any_floats(tw_shape shape)
{
    return random_tensor(pick(0, 2) ? TW_FLOAT32 : TW_BFLOAT16, shape);
}

/* Every query is shown keys from one stretch, and some see none at all. */
static tw_view sparse_mask(sizes n, double hidden)
{
    tw_view mask = random_tensor(TW_FLOAT32, TW_SHAPE(n.queries, n.keys));
    int64_t first = pick(0, n.keys - 1), end = pick(first, n.keys), blind = pick(0, 2 * n.queries);
    for (int64_t i = 0; i < n.queries * n.keys; i++)
        if (i % n.keys < first || i % n.keys >= end || i / n.keys == blind || !pick(0, 5))
            set(&mask, i, hidden);
    return mask;
}

static problem pose(int64_t queries, int64_t keys, int64_t depth, int64_t width, double hidden)
{
    sizes n = {pick(1, 2), pick(1, 3), pick(1, 2), queries, keys, depth, width};
    n.heads *= n.groups;
    problem p = {n,
                 {.scale = 0.4,
                  .reach_back = TW_ATTENTION_ALL,
                  .reach_ahead = pick(0, 2) ? TW_ATTENTION_ALL : 0,
                  .dtype = TW_FLOAT32,
                  .joins_heads = (int16_t)pick(0, 1)}};
    p.inputs[TW_ATTENTION_QUERIES] = any_floats(TW_SHAPE(n.batch, n.heads, queries, depth));
    p.inputs[TW_ATTENTION_KEYS] = any_floats(TW_SHAPE(n.batch, n.groups, keys, depth));
    p.inputs[TW_ATTENTION_VALUES] = any_floats(TW_SHAPE(n.batch, n.groups, keys, width));
    p.gradient = any_floats(TW_SHAPE(n.batch, n.heads, queries, width));
    if (pick(0, 3))
        p.inputs[TW_ATTENTION_MASK] = sparse_mask(n, hidden);
    return p;
}

static void solve(problem *p)
{
    sizes n = p->n;
    const tw_view *mask = &p->inputs[TW_ATTENTION_MASK], *kept = &p->inputs[TW_ATTENTION_KEPT];
    int64_t rows = n.batch * n.heads * n.queries, keys = n.batch * n.groups * n.keys;
    p->q = values_of(&p->inputs[TW_ATTENTION_QUERIES]);
    p->k = values_of(&p->inputs[TW_ATTENTION_KEYS]);
    p->v = values_of(&p->inputs[TW_ATTENTION_VALUES]);
    p->mask = tw_view_is_present(mask) ? values_of(mask) : NULL;
    p->kept = tw_view_is_present(kept) ? values_of(kept) : NULL;
    p->dy = values_of(&p->gradient);
    p->y = zeros(rows * n.width);
    p->log_sums = zeros(rows);
    p->dq = zeros(rows * n.depth);
    p->dk = zeros(keys * n.depth);
    p->dv = zeros(keys * n.width);
    double *shares = new_doubles(n.keys);
    for (int64_t row = 0; row < rows; row++)
        solve_row(p, row, shares);
}

static tw_view tensor_of(const double *values, tw_shape shape)
{
    tw_view view = any_tensor(TW_FLOAT32, shape);
    for (int64_t i = 0; i < tw_shape_count(&shape); i++)
        set(&view, i, values[i]);
    return view;
}

/* In the order in which the primitive gives them. */
static const double *as_result(const problem *p, const double *values, tw_shape shape)
{
    tw_view view = tensor_of(values, shape);
    view = tw_view_permute(&view, (const int64_t[]){0, 2, 1, 3});
    return p->params.joins_heads ? values_of(&view) : values;
}

static void expect_forward(int64_t queries, int64_t keys, int64_t depth, int64_t width)
{
    problem p = pose(queries, keys, depth, width, pick(0, 1) ? -INFINITY : -FLT_MAX);
    p.params.blind_gives_nan = (int16_t)pick(0, 1);
    if (!pick(0, 2)) {
        p.inputs[TW_ATTENTION_KEPT] =
            any_tensor(pick(0, 1) ? TW_BOOL : TW_FLOAT32, TW_SHAPE(queries, keys));
        for (int64_t i = 0; i < queries * keys; i++)
            set(&p.inputs[TW_ATTENTION_KEPT], i, (double)pick(0, 1));
    }
    solve(&p);
    tw_op_args args = {&p.params, p.inputs, TW_ATTENTION_INPUT_COUNT};
    expect_values(&tw_op_attention, &args, as_result(&p, p.y, p.gradient.shape), 2e-6);
    expect_result(&tw_op_attention_with_log_sums, &args, 1, p.log_sums, 2e-6);
    free_tensors();
}

static void masks_and_log_sums(void)
{
    for (int i = 0; i < 40; i++)
        expect_forward(pick(1, 9), pick(1, 40), pick(0, 35), pick(1, 70));
    for (int i = 0; i < 12; i++)
        expect_forward(pick(1, 4), pick(200, 600), pick(1, 20), pick(1, 9));
    expect_forward(1, 70, 130, 140);
    expect_forward(200, 140, 2, 2);
}

static void expect_backward(int64_t queries, int64_t keys, int64_t depth, int64_t width)
{
    problem p = pose(queries, keys, depth, width, -INFINITY);
    solve(&p);
    p.inputs[TW_ATTENTION_GRADIENT] = p.gradient;
    p.inputs[TW_ATTENTION_RESULT] = tensor_of(p.y, p.gradient.shape);
    p.inputs[TW_ATTENTION_LOG_SUMS] =
        tensor_of(p.log_sums, TW_SHAPE(p.n.batch, p.n.heads, queries));
    const double *expected[] = {p.dq, p.dk, p.dv};
    for (int i = 0; i < 3; i++)
        expect_result(&tw_op_attention_backward,
                      &(tw_op_args){&p.params, p.inputs, TW_ATTENTION_BACKWARD_INPUT_COUNT}, i,
                      as_result(&p, expected[i], p.inputs[i].shape), 1e-5);
    free_tensors();
}

static void gradients(void)
{
    for (int i = 0; i < 20; i++)
        expect_backward(pick(0, 14), pick(1, 30), pick(1, 70), pick(1, 35));
    expect_backward(150, 20, 3, 2);
    expect_backward(5, 270, 2, 3);
}

static void saved_results_must_suit_the_queries(void)
{
    problem p = pose(2, 3, 4, 5, 0);
    p.inputs[TW_ATTENTION_GRADIENT] = p.inputs[TW_ATTENTION_RESULT] = p.gradient;
    p.inputs[TW_ATTENTION_LOG_SUMS] = dense_tensor(TW_FLOAT32, TW_SHAPE(2));
    tw_type types[3];
    tw_op_args args = {&p.params, p.inputs, TW_ATTENTION_BACKWARD_INPUT_COUNT};
    CHECK_FAILS(tw_op_infer(&tw_op_attention_backward, &args, types, &err), TW_ERR_INVALID,
                "the log sums must be");
    free_tensors();
}

RUN_TESTS(masks_and_log_sums, gradients, saved_results_must_suit_the_queries)
