/* An item is a block of queries that share a head of keys. Keys pass by in stretches; each updates
 * a running softmax and the weighted sums of values. */
#include "ops/product/attention.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/product/panels.h"
#include "ops/schedule.h"

enum {
    MAX_ROWS = TW_PANEL_MAX_ROWS,
    STRETCH = 256, /* keys */
    WIDEST_PANEL = 64,
    ROW_SKEW = 16, /* rows a power of two apart would evict each other */
};

typedef struct attention_state {
    tw_attention_params params;
    int64_t key_count, depth, width;
    int64_t block_heads, block_queries;
} attention_state;

typedef struct span {
    int64_t first, end;
} span;

/* Its rows run through the queries of one head after another. */
typedef struct query_block {
    const tw_task_call *call;
    const attention_state *state;
    int64_t batch, key_head, head, query, queries, rows;
    span seen[MAX_ROWS]; /* by each query */
    tw_running_softmax softmax[MAX_ROWS];
    tw_floats input, scores, sums;
    float *panel, *mask;
} query_block;

/* Returns the number of floats. */
static int64_t lay_out(const attention_state *state, float *memory, query_block *block)
{
    int64_t rows = state->block_heads * state->block_queries, floats = 0;
    block->input.row_step = tw_round_up(state->depth, ROW_SKEW) + ROW_SKEW;
    block->scores.row_step = STRETCH + ROW_SKEW;
    block->sums.row_step = tw_round_up(state->width, ROW_SKEW) + ROW_SKEW;
    float **parts[] = {&block->input.values, &block->scores.values, &block->sums.values,
                       &block->panel, &block->mask};
    int64_t sizes[] = {rows * block->input.row_step, rows * block->scores.row_step,
                       rows * block->sums.row_step, tw_max(state->depth, STRETCH) * WIDEST_PANEL,
                       STRETCH};
    for (size_t i = 0; i < TW_COUNT_OF(parts); floats += sizes[i++])
        *parts[i] = memory ? memory + floats : NULL;
    return floats;
}

static tw_floats from(tw_floats floats, int64_t row, int64_t column)
{
    return (tw_floats){floats.values + row * floats.row_step + column, floats.row_step};
}

static int64_t integer_at(const tw_view *view, int64_t index)
{
    int64_t value;
    tw_block block = {tw_view_locate(view, view->shape.rank, index), 1, 0, 1, 1};
    return *(const int64_t *)tw_block_read(view, &block, TW_INTS, &value);
}

/* Rows of one matrix of a view of rank 4. */
static tw_block rows_of(const tw_view *view, int64_t batch, int64_t head, span rows)
{
    const int64_t *strides = view->strides;
    return (tw_block){view->offset + batch * strides[0] + head * strides[1] +
                          rows.first * strides[2],
                      rows.end - rows.first, strides[2], view->shape.dims[3], strides[3]};
}

static span overlap(span a, span b)
{
    int64_t first = tw_max(a.first, b.first);
    return (span){first, tw_max(first, tw_min(a.end, b.end))};
}

static span segment_around(const tw_view *bounds, int64_t position)
{
    int64_t count = bounds->shape.dims[0], low = 0, high = count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (integer_at(bounds, middle) <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low == 0 || low == count ? (span){0}
                                    : (span){integer_at(bounds, low - 1), integer_at(bounds, low)};
}

/* Fills `seen`, and returns the keys that any query sees. */
static span find_keys(query_block *block)
{
    const tw_attention_params *params = &block->state->params;
    const tw_view *positions = &block->call->inputs[TW_ATTENTION_POSITIONS],
                  *segments = &block->call->inputs[TW_ATTENTION_SEGMENTS];
    int64_t position = params->first_position + block->query;
    if (tw_view_is_present(positions))
        position +=
            tw_clamp(integer_at(positions, block->batch), -TW_MAX_ELEMENTS, TW_MAX_ELEMENTS);
    span any = {block->state->key_count, 0};
    for (int64_t i = 0; i < block->queries; i++, position++) {
        span seen =
            overlap((span){0, block->state->key_count},
                    (span){position - params->reach_back, position + params->reach_ahead + 1});
        if (tw_view_is_present(segments))
            seen = overlap(seen, segment_around(segments, position));
        if (seen.first < seen.end)
            any = (span){tw_min(any.first, seen.first), tw_max(any.end, seen.end)};
        block->seen[i] = seen;
    }
    return any;
}

/* Where the first of `keys` lies in the keys or the values, and as many as follow it there. */
static tw_block locate_keys(const query_block *block, const tw_view *view, span keys)
{
    const tw_view *pages = &block->call->inputs[TW_ATTENTION_PAGES];
    if (!tw_view_is_present(pages))
        return rows_of(view, block->batch, block->key_head, keys);
    int64_t size = view->shape.dims[2], row = keys.first % size;
    int64_t page = integer_at(pages, block->batch * pages->shape.dims[1] + keys.first / size);
    if (page < 0 || page >= view->shape.dims[0]) {
        atomic_store(block->call->failure, "the page table names a page that the cache lacks");
        page = 0;
    }
    return rows_of(view, page, block->key_head,
                   (span){row, tw_min(size, row + keys.end - keys.first)});
}

static void score(const query_block *block, span keys)
{
    const tw_kernels *kernels = block->call->kernels;
    const tw_view *view = &block->call->inputs[TW_ATTENTION_KEYS];
    for (int64_t first = keys.first; first < keys.end; first += kernels->panel_columns) {
        int64_t end = tw_min(first + kernels->panel_columns, keys.end);
        tw_floats panel = tw_panel_of(kernels, block->panel, end - first);
        for (int64_t key = first; key < end;) {
            tw_block rows = locate_keys(block, view, (span){key, end});
            tw_block columns = {rows.at, rows.columns, rows.step, rows.rows, rows.row_step};
            tw_unpack_block(kernels, view, columns, block->state->params.dropped.weight,
                            from(panel, 0, key - first));
            key += rows.rows;
        }
        tw_multiply_panel(kernels, &(tw_panel_product){block->input,
                                                       from(block->scores, 0, first - keys.first),
                                                       block->panel, block->rows,
                                                       block->state->depth, end - first});
    }
}

static const float *read_mask(const query_block *block, int64_t row, span keys)
{
    const tw_view *mask = &block->call->inputs[TW_ATTENTION_MASK];
    if (!tw_view_is_present(mask))
        return NULL;
    int64_t query = block->query + row % block->queries;
    tw_block values =
        rows_of(mask, block->batch, block->head + row / block->queries, (span){query, query + 1});
    values.at += keys.first * values.step;
    values.columns = keys.end - keys.first;
    tw_unpack_block(block->call->kernels, mask, values, 0, (tw_floats){block->mask, 0});
    for (int64_t i = 0; mask->dtype == TW_BOOL && i < values.columns; i++)
        block->mask[i] = block->mask[i] != 0 ? 0 : -INFINITY;
    return block->mask;
}

static void scale_sums(const query_block *block, int64_t row, float factor)
{
    float *sums = from(block->sums, row, 0).values;
    for (int64_t i = 0; factor != 1 && i < block->state->width; i++)
        sums[i] *= factor;
}

/* Turns the scores into the weights of the values. */
static void weigh(query_block *block, span keys)
{
    const tw_attention_params *params = &block->state->params;
    for (int64_t row = 0; row < block->rows; row++) {
        span seen = overlap(keys, block->seen[row % block->queries]);
        if (seen.first == seen.end)
            seen = (span){keys.end, keys.end};
        float *scores = from(block->scores, row, 0).values;
        memset(scores, 0, (size_t)(seen.first - keys.first) * sizeof(float));
        memset(scores + (seen.end - keys.first), 0, (size_t)(keys.end - seen.end) * sizeof(float));
        if (seen.first == seen.end)
            continue;
        tw_score_run run = {scores + (seen.first - keys.first), read_mask(block, row, seen),
                            seen.end - seen.first, (float)params->scale,
                            tw_mask_without(params->dropped.input)};
        scale_sums(block, row, block->call->kernels->softmax_step(&run, &block->softmax[row]));
    }
}

static void add_values(const query_block *block, span keys)
{
    const tw_kernels *kernels = block->call->kernels;
    const tw_view *view = &block->call->inputs[TW_ATTENTION_VALUES];
    for (int64_t column = 0; column < block->state->width; column += kernels->panel_columns) {
        int64_t columns = tw_min(kernels->panel_columns, block->state->width - column);
        tw_floats panel = tw_panel_of(kernels, block->panel, columns);
        for (int64_t key = keys.first; key < keys.end;) {
            tw_block rows = locate_keys(block, view, (span){key, keys.end});
            rows.at += column * rows.step;
            rows.columns = columns;
            tw_unpack_block(kernels, view, rows, block->state->params.dropped.weight,
                            from(panel, key - keys.first, 0));
            key += rows.rows;
        }
        tw_multiply_panel(kernels, &(tw_panel_product){
                                       block->scores, from(block->sums, 0, column), block->panel,
                                       block->rows, keys.end - keys.first, columns, .adds = true});
    }
}

/* A sink is the first logit of its rows. */
static tw_running_softmax start_softmax(const query_block *block, int64_t head)
{
    const tw_view *sinks = &block->call->inputs[TW_ATTENTION_SINKS];
    if (!tw_view_is_present(sinks))
        return (tw_running_softmax){-INFINITY, 0};
    float sink;
    tw_block value = {tw_view_locate(sinks, 1, head), 1, 0, 1, 1};
    sink = *(const float *)tw_block_read(sinks, &value, TW_FLOATS, &sink);
    return (tw_running_softmax){sink * (float)block->state->params.sink_scale, 1};
}

static void attend(query_block *block)
{
    const attention_state *state = block->state;
    const tw_view *queries = &block->call->inputs[TW_ATTENTION_QUERIES],
                  *result = &block->call->outputs[0];
    span own = {block->query, block->query + block->queries};
    for (int64_t row = 0, head = block->head; row < block->rows; row += block->queries, head++) {
        tw_unpack_block(block->call->kernels, queries, rows_of(queries, block->batch, head, own),
                        state->params.dropped.input, from(block->input, row, 0));
        tw_running_softmax start = start_softmax(block, head);
        for (int64_t i = 0; i < block->queries; i++)
            block->softmax[row + i] = start;
    }
    memset(block->sums.values, 0, (size_t)(block->rows * block->sums.row_step) * sizeof(float));

    span all = find_keys(block);
    for (int64_t first = all.first / STRETCH * STRETCH; first < all.end; first += STRETCH) {
        span keys = overlap(all, (span){first, first + STRETCH});
        score(block, keys);
        weigh(block, keys);
        add_values(block, keys);
    }

    for (int64_t row = 0; row < block->rows; row++)
        if (block->softmax[row].sum != 0)
            scale_sums(block, row, 1 / block->softmax[row].sum);
    for (int64_t row = 0, head = block->head; row < block->rows; row += block->queries, head++)
        tw_pack_block(result, rows_of(result, block->batch, head, own), from(block->sums, row, 0));
}

static void attend_blocks(const tw_task_call *call, int64_t begin, int64_t end)
{
    const attention_state *state = call->state;
    const int64_t *dims = call->outputs[0].shape.dims;
    int64_t group = dims[1] / call->inputs[TW_ATTENTION_KEYS].shape.dims[1];
    int64_t down = tw_div_up(dims[2], state->block_queries);
    query_block block = {call, state};
    lay_out(state, call->scratch, &block);
    for (int64_t item = begin; item < end; item++) {
        int64_t head = item / down * state->block_heads;
        block.batch = head / dims[1];
        block.head = head % dims[1];
        block.key_head = block.head / group;
        block.query = item % down * state->block_queries;
        block.queries = tw_min(state->block_queries, dims[2] - block.query);
        block.rows = block.queries * state->block_heads;
        attend(&block);
    }
}

static const tw_task_def attention_task = {"attention", attend_blocks, .flushes_denormals = true};

static tw_view input_of(const tw_op_args *args, int index)
{
    return index < args->input_count ? args->inputs[index] : (tw_view){0};
}

static int64_t count_keys(const tw_op_args *args)
{
    tw_view pages = input_of(args, TW_ATTENTION_PAGES);
    return args->inputs[TW_ATTENTION_KEYS].shape.dims[2] *
           (tw_view_is_present(&pages) ? pages.shape.dims[1] : 1);
}

static tw_shape shape_of_scores(const tw_op_args *args)
{
    tw_shape shape = args->inputs[TW_ATTENTION_QUERIES].shape;
    shape.dims[3] = count_keys(args);
    return shape;
}

static tw_status check_kinds(const tw_op_args *args, tw_error *err)
{
    static const struct {
        const char *name;
        int64_t rank; /* zero for any */
        bool holds_floats;
    } kinds[TW_ATTENTION_INPUT_COUNT] = {
        {"queries", 4, true}, {"keys", 4, true}, {"values", 4, true}, {"mask", 0, true},
        {"sinks", 1, true},   {"positions", 1},  {"pages", 2},        {"segments", 1},
    };
    for (int i = 0; i < args->input_count; i++) {
        const tw_view *view = &args->inputs[i];
        if (!tw_view_is_present(view))
            continue;
        if (kinds[i].rank && view->shape.rank != kinds[i].rank)
            return tw_fail(err, TW_ERR_INVALID, "the %s must have rank %d, not shape %s",
                           kinds[i].name, (int)kinds[i].rank, tw_shape_text(&view->shape).text);
        bool is_flags = i == TW_ATTENTION_MASK && view->dtype == TW_BOOL;
        if (!is_flags && tw_dtype_is_float(view->dtype) != kinds[i].holds_floats)
            return tw_fail(err, TW_ERR_INVALID, "the %s cannot be %s", kinds[i].name,
                           tw_dtype_name(view->dtype));
    }
    return TW_OK;
}

static tw_status check_shapes(const tw_op_args *args, tw_error *err)
{
    const tw_shape *queries = &args->inputs[TW_ATTENTION_QUERIES].shape,
                   *keys = &args->inputs[TW_ATTENTION_KEYS].shape,
                   *values = &args->inputs[TW_ATTENTION_VALUES].shape;
    const int64_t *q = queries->dims, *k = keys->dims, *v = values->dims;
    tw_view pages = input_of(args, TW_ATTENTION_PAGES), mask = input_of(args, TW_ATTENTION_MASK),
            sinks = input_of(args, TW_ATTENTION_SINKS),
            positions = input_of(args, TW_ATTENTION_POSITIONS);
    bool is_paged = tw_view_is_present(&pages);
    if ((is_paged ? k[0] == 0 : k[0] != q[0]) || k[1] == 0 || q[1] % k[1] || k[3] != q[3] ||
        v[0] != k[0] || v[1] != k[1] || v[2] != k[2])
        return tw_fail(err, TW_ERR_INVALID,
                       "%s, %s and %s are not [B, H, Q, D], [B, G, K, D] and [B, G, K, E] with H a "
                       "multiple of G",
                       tw_shape_text(queries).text, tw_shape_text(keys).text,
                       tw_shape_text(values).text);
    if (is_paged &&
        (pages.shape.dims[0] != q[0] || pages.shape.dims[1] > TW_MAX_ELEMENTS / tw_max(k[2], 1)))
        return tw_fail(err, TW_ERR_INVALID, "the page table %s does not suit the queries %s",
                       tw_shape_text(&pages.shape).text, tw_shape_text(queries).text);
    tw_shape scores = shape_of_scores(args), both;
    if (tw_view_is_present(&mask) &&
        !(tw_shape_broadcast(&scores, &mask.shape, &both) && tw_shape_equal(&scores, &both)))
        return tw_fail(err, TW_ERR_INVALID, "the mask %s does not broadcast to the scores %s",
                       tw_shape_text(&mask.shape).text, tw_shape_text(&scores).text);
    if (tw_view_is_present(&sinks) && sinks.shape.dims[0] != q[1])
        return tw_fail(err, TW_ERR_INVALID, "there must be one sink for each head");
    if (tw_view_is_present(&positions) && positions.shape.dims[0] != q[0])
        return tw_fail(err, TW_ERR_INVALID, "there must be one position for each of the batch");
    return TW_OK;
}

static tw_status attention_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_attention_params *params = args->params;
    TW_TRY(check_kinds(args, err));
    TW_TRY(check_shapes(args, err));
    TW_TRY(tw_dropped_bits_check(params->dropped, err));
    TW_TRY(tw_op_check_float("result", (tw_dtype)params->dtype, err));
    const int64_t counts[] = {params->first_position, params->reach_back, params->reach_ahead};
    for (size_t i = 0; i < TW_COUNT_OF(counts); i++)
        if (counts[i] < -TW_ATTENTION_ALL || counts[i] > TW_ATTENTION_ALL)
            return tw_fail(err, TW_ERR_INVALID, "a position or a reach is beyond 2^44");
    outputs[0] = (tw_type){(tw_dtype)params->dtype, args->inputs[TW_ATTENTION_QUERIES].shape};
    outputs[0].shape.dims[3] = args->inputs[TW_ATTENTION_VALUES].shape.dims[3];
    return TW_OK;
}

static void attention_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    tw_view operands[TW_ATTENTION_INPUT_COUNT + 1];
    for (int i = 0; i < TW_ATTENTION_INPUT_COUNT; i++)
        operands[i] = input_of(args, i);
    operands[TW_ATTENTION_INPUT_COUNT] = outputs[0];
    tw_shape scores = shape_of_scores(args);
    if (tw_view_is_present(&operands[TW_ATTENTION_MASK]))
        operands[TW_ATTENTION_MASK] = tw_view_broadcast(&operands[TW_ATTENTION_MASK], &scores);

    const int64_t *dims = outputs[0].shape.dims, *keys = operands[TW_ATTENTION_KEYS].shape.dims;
    attention_state state = {*(const tw_attention_params *)args->params, scores.dims[3], keys[3],
                             dims[3]};
    int64_t down = tw_div_up(dims[2], MAX_ROWS), group = dims[1] / keys[1];
    state.block_queries = tw_min(dims[2], tw_round_up(tw_div_up(dims[2], down), TW_BLOCK_GROUP));
    /* Short blocks of several heads share the unpacking of their keys. */
    state.block_heads = tw_min(group, MAX_ROWS / state.block_queries);
    while (group % state.block_heads)
        state.block_heads--;

    tw_task task = {
        .def = &attention_task,
        .items = dims[0] * dims[1] / state.block_heads * tw_div_up(dims[2], state.block_queries),
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = (size_t)lay_out(&state, NULL, &(query_block){0}) * sizeof(float),
        .operands = operands,
        .input_count = TW_ATTENTION_INPUT_COUNT,
        .output_count = 1,
        .flops = 2.0 * (double)(dims[0] * dims[1] * dims[2]) * (double)state.key_count *
                 (double)(state.depth + state.width),
    };
    tw_schedule_add(schedule, &task);
}

const tw_op_def tw_op_attention = {
    .name = "attention",
    .params_size = sizeof(tw_attention_params),
    .min_inputs = TW_ATTENTION_MASK,
    .max_inputs = TW_ATTENTION_INPUT_COUNT,
    .output_count = 1,
    .writes_in_order = true,
    .infer = attention_infer,
    .plan = attention_plan,
};
