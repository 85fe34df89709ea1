/* An item is a block of queries that share a head of keys. Keys pass by in stretches; each updates
 * a running softmax and the weighted sums of values. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "ops/product/attention_blocks.h"

enum {
    MAX_ROWS = 192,
    FEW_ROWS = 4, /* up to so many, keys and values are read where they lie, and not packed */
    KEY_GROUP = 64,
};

/* A mask hides a key with -inf or with a number near the least float. Such a key has no weight
 * beside one whose logit is plain. */
#define HIDING_MASK (-1e38f)
#define PLAIN_LOGIT (-1e30f)

typedef struct attention_state {
    tw_attention_params params;
    int64_t key_count, depth, width;
    int64_t block_heads, block_queries;
    int64_t keeps_log_sums;
} attention_state;

/* Its rows run through the queries of one head after another. */
typedef struct query_block {
    const tw_task_call *call;
    const attention_state *state;
    int64_t batch, key_head, head, query, queries, rows;
    span seen[MAX_ROWS]; /* by each query */
    tw_running_softmax softmax[MAX_ROWS];
    tw_floats input, scores, sums;
    float *panel, *mask, *kept;
} query_block;

/* Returns the number of floats. */
static int64_t lay_out(const attention_state *state, float *memory, query_block *block)
{
    int64_t rows = state->block_heads * state->block_queries, floats = 0;
    block->input.row_step = skewed(state->depth);
    block->scores.row_step = skewed(STRETCH);
    block->sums.row_step = skewed(state->width);
    float **parts[] = {&block->input.values, &block->scores.values, &block->sums.values,
                       &block->panel,        &block->mask,          &block->kept};
    int64_t sizes[] = {rows * block->input.row_step,
                       rows * block->scores.row_step,
                       rows * block->sums.row_step,
                       tw_max(tw_max(state->depth, state->width), STRETCH) * WIDEST_PANEL,
                       STRETCH,
                       STRETCH};
    for (size_t i = 0; i < TW_COUNT_OF(parts); floats += sizes[i++])
        *parts[i] = memory ? memory + floats : NULL;
    return floats;
}

static int64_t integer_at(const tw_view *view, int64_t index)
{
    int64_t value;
    tw_block block = {tw_view_locate(view, view->shape.rank, index), 1, 0, 1, 1};
    return *(const int64_t *)tw_block_read(view, &block, TW_INTS, &value);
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
        span seen = overlap((span){0, block->state->key_count}, within_reach(params, position));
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

/* Up to a group of keys or values, from the first of `keys` on. */
static tw_float_rows read_rows(const query_block *block, const tw_view *view, span keys)
{
    tw_block rows = locate_keys(block, view, overlap(keys, (span){0, keys.first + KEY_GROUP}));
    int dropped = block->state->params.dropped.weight;
    if (is_plain_floats(view) && !dropped && rows.columns > 0)
        return (tw_float_rows){(float *)view->data + rows.at, rows.rows, rows.row_step,
                               rows.columns};
    tw_unpack_block(block->call->kernels, view, rows, dropped,
                    (tw_floats){block->panel, rows.columns});
    return (tw_float_rows){block->panel, rows.rows, rows.columns, rows.columns};
}

static void score_few(const query_block *block, span keys)
{
    for (int64_t key = keys.first; key < keys.end;) {
        tw_float_rows rows =
            read_rows(block, &block->call->inputs[TW_ATTENTION_KEYS], (span){key, keys.end});
        for (int64_t row = 0; row < block->rows; row++)
            block->call->kernels->dot_rows(&rows, from(block->input, row, 0).values,
                                           from(block->scores, row, key - keys.first).values);
        key += rows.count;
    }
}

static void add_values_to_few(const query_block *block, span keys)
{
    for (int64_t key = keys.first; key < keys.end;) {
        tw_float_rows rows =
            read_rows(block, &block->call->inputs[TW_ATTENTION_VALUES], (span){key, keys.end});
        for (int64_t row = 0; row < block->rows; row++)
            block->call->kernels->add_rows(&rows, from(block->scores, row, key - keys.first).values,
                                           from(block->sums, row, 0).values);
        key += rows.count;
    }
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
            tw_unpack_block(kernels, view, transposed(rows), block->state->params.dropped.weight,
                            from(panel, 0, key - first));
            key += rows.rows;
        }
        tw_multiply_panel(kernels, &(tw_panel_product){block->input,
                                                       from(block->scores, 0, first - keys.first),
                                                       block->panel, block->rows,
                                                       block->state->depth, end - first});
    }
}

static const float *read_mask(const query_block *block, int64_t head, int64_t query, span keys)
{
    return read_mask_row(block->call->kernels, &block->call->inputs[TW_ATTENTION_MASK],
                         (score_row){block->batch, block->head + head, block->query + query}, keys,
                         block->mask);
}

/* From the last query back, which is the likeliest to see a key. */
static bool is_hidden(const query_block *block, span keys)
{
    const int64_t *strides = block->call->inputs[TW_ATTENTION_MASK].strides;
    for (int64_t head = strides[1] ? block->state->block_heads : 1; head-- > 0;)
        for (int64_t query = strides[2] ? block->queries : 1; query-- > 0;)
            if (!block->call->kernels->all_below(keys.end - keys.first,
                                                 read_mask(block, head, query, keys), HIDING_MASK))
                return false;
    return true;
}

/* Without the whole groups at either end that the mask hides from every query. */
static span unhidden(const query_block *block, span keys)
{
    if (!tw_view_is_present(&block->call->inputs[TW_ATTENTION_MASK]))
        return keys;
    while (keys.end - keys.first >= KEY_GROUP &&
           is_hidden(block, (span){keys.first, keys.first + KEY_GROUP}))
        keys.first += KEY_GROUP;
    while (keys.end - keys.first > KEY_GROUP &&
           is_hidden(block, (span){keys.end - KEY_GROUP, keys.end}))
        keys.end -= KEY_GROUP;
    return keys;
}

/* Turns the scores into the weights of the values. */
static void weigh(query_block *block, int64_t head, int64_t query, span keys)
{
    const tw_attention_params *params = &block->state->params;
    const tw_kernels *kernels = block->call->kernels;
    int64_t row = head * block->queries + query;
    span seen = overlap(keys, block->seen[query]);
    float *scores = clear_unseen(from(block->scores, row, 0).values, keys, seen);
    if (!scores)
        return;
    score_row place = {block->batch, block->head + head, block->query + query};
    tw_score_run run = {
        .scores = scores,
        .kept = read_score_row(kernels, &block->call->inputs[TW_ATTENTION_KEPT], place, seen,
                               block->kept),
        .mask = read_mask(block, head, query, seen),
        .count = seen.end - seen.first,
        .scale = (float)params->scale,
        .keep = tw_mask_without(params->dropped.input),
    };
    float factor = kernels->softmax_step(&run, &block->softmax[row]),
          *sums = from(block->sums, row, 0).values;
    if (factor != 1)
        kernels->scale(block->state->width, factor, sums, sums);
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

static void take_keys(query_block *block, span keys)
{
    if (keys.first == keys.end)
        return;
    (block->rows <= FEW_ROWS ? score_few : score)(block, keys);
    for (int64_t head = 0; head < block->state->block_heads; head++)
        for (int64_t query = 0; query < block->queries; query++)
            weigh(block, head, query, keys);
    (block->rows <= FEW_ROWS ? add_values_to_few : add_values)(block, keys);
}

static bool all_have_plain_logits(const query_block *block)
{
    for (int64_t row = 0; row < block->rows; row++)
        if (block->softmax[row].largest < PLAIN_LOGIT)
            return false;
    return true;
}

/* Hidden keys come last, and only if some query sees no other: it shares its weight among them. */
static void take_all_keys(query_block *block)
{
    span all = find_keys(block);
    for (int64_t first = all.first / STRETCH * STRETCH; first < all.end; first += STRETCH)
        take_keys(block, unhidden(block, overlap(all, (span){first, first + STRETCH})));
    if (all_have_plain_logits(block))
        return;
    for (int64_t first = all.first / STRETCH * STRETCH; first < all.end; first += STRETCH) {
        span keys = overlap(all, (span){first, first + STRETCH}), taken = unhidden(block, keys);
        take_keys(block, (span){keys.first, taken.first});
        take_keys(block, (span){taken.end, keys.end});
    }
}

static void write_log_sums(const query_block *block, const tw_view *log_sums)
{
    for (int64_t row = 0; row < block->rows; row++) {
        tw_running_softmax softmax = block->softmax[row];
        float value = softmax.sum == 0 ? 0 : softmax.largest + logf(softmax.sum);
        tw_block place =
            log_sum_of(log_sums, (score_row){block->batch, block->head + row / block->queries,
                                             block->query + row % block->queries});
        tw_block_write(log_sums, &place, TW_FLOATS, &value);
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

static void write_results(const query_block *block, int64_t head)
{
    const tw_view *result = &block->call->outputs[0];
    tw_block rows = rows_of(result, block->batch, block->head + head,
                            (span){block->query, block->query + block->queries});
    tw_floats sums = from(block->sums, head * block->queries, 0);
    bool is_direct = is_plain_floats(result) && rows.columns > 0;
    tw_floats target =
        is_direct ? (tw_floats){(float *)result->data + rows.at, rows.row_step} : sums;
    for (int64_t i = 0; i < block->queries; i++) {
        float sum = block->softmax[head * block->queries + i].sum;
        block->call->kernels->scale(rows.columns,
                                    sum == 0 && !block->state->params.blind_gives_nan ? 1 : 1 / sum,
                                    from(sums, i, 0).values, from(target, i, 0).values);
    }
    if (!is_direct)
        tw_pack_block(result, rows, sums);
}

static void attend(query_block *block)
{
    const attention_state *state = block->state;
    const tw_view *queries = &block->call->inputs[TW_ATTENTION_QUERIES];
    span own = {block->query, block->query + block->queries};
    for (int64_t row = 0, head = block->head; row < block->rows; row += block->queries, head++) {
        tw_unpack_block(block->call->kernels, queries, rows_of(queries, block->batch, head, own),
                        state->params.dropped.input, from(block->input, row, 0));
        tw_running_softmax start = start_softmax(block, head);
        for (int64_t i = 0; i < block->queries; i++)
            block->softmax[row + i] = start;
    }
    memset(block->sums.values, 0, (size_t)(block->rows * block->sums.row_step) * sizeof(float));
    take_all_keys(block);
    for (int64_t head = 0; head < state->block_heads; head++)
        write_results(block, head);
    if (state->keeps_log_sums)
        write_log_sums(block, &block->call->outputs[1]);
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

void tw_plan_attention(tw_schedule *schedule, const tw_attention_params *params, tw_view *operands,
                       int64_t key_count)
{
    const tw_view *outputs = &operands[TW_ATTENTION_INPUT_COUNT];
    const int64_t *dims = outputs[0].shape.dims, *keys = operands[TW_ATTENTION_KEYS].shape.dims;
    attention_state state = {*params, key_count, keys[3], dims[3],
                             .keeps_log_sums = tw_view_is_present(&outputs[1])};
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
        .output_count = state.keeps_log_sums ? 2 : 1,
        .flops = 2.0 * (double)(dims[0] * dims[1] * dims[2]) * (double)state.key_count *
                 (double)(state.depth + state.width),
    };
    tw_schedule_add(schedule, &task);
}
