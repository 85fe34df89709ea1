/* An item is one head of keys with all its queries, so no two items add to the same gradient. The
 * softmax is computed again from its log sums, a block of queries by a stretch of keys at a time.
 */
#include "ops/product/attention_blocks.h"

enum {
    MAX_QUERIES = 144,
    BLOCK_KEYS = 128,
};

typedef struct backward_state {
    tw_attention_params params;
    int64_t key_count, depth, width, block_queries;
} backward_state;

typedef struct head_job {
    const tw_task_call *call;
    const backward_state *state;
    int64_t batch, key_head, head;
    span queries;
    float log_sums[MAX_QUERIES], mean_gradients[MAX_QUERIES];
    tw_floats input, gradient, result; /* of the block's queries */
    tw_floats shares, score_gradients; /* [queries, keys] */
    tw_floats by_keys;                 /* either of those two, transposed */
    tw_floats query_sums, key_sums, value_sums;
    float *panel, *mask;
} head_job;

/* Returns the number of floats. */
static int64_t lay_out(const backward_state *state, float *memory, head_job *job)
{
    int64_t queries = state->block_queries, floats = 0;
    tw_floats panel, mask;
    const struct {
        tw_floats *part;
        int64_t rows, columns;
    } parts[] = {
        {&job->input, queries, state->depth},
        {&job->gradient, queries, state->width},
        {&job->result, queries, state->width},
        {&job->shares, queries, BLOCK_KEYS},
        {&job->score_gradients, queries, BLOCK_KEYS},
        {&job->by_keys, BLOCK_KEYS, queries},
        {&job->query_sums, queries, state->depth},
        {&job->key_sums, state->key_count, state->depth},
        {&job->value_sums, state->key_count, state->width},
        {&panel, tw_max(tw_max(state->depth, state->width), BLOCK_KEYS), WIDEST_PANEL},
        {&mask, 1, BLOCK_KEYS},
    };
    for (size_t i = 0; i < TW_COUNT_OF(parts); i++) {
        *parts[i].part = (tw_floats){memory ? memory + floats : NULL, skewed(parts[i].columns)};
        floats += parts[i].rows * parts[i].part->row_step;
    }
    job->panel = panel.values;
    job->mask = mask.values;
    return floats;
}

static void clear(tw_floats floats, int64_t rows)
{
    memset(floats.values, 0, (size_t)(rows * floats.row_step) * sizeof(float));
}

/* Multiplies `product.input` by a block of a view, which is packed a panel at a time. */
static void multiply(const head_job *job, tw_panel_product product, const tw_view *view,
                     tw_block weights)
{
    const tw_kernels *kernels = job->call->kernels;
    tw_floats result = product.result;
    product.panel = job->panel;
    product.depth = weights.rows;
    for (int64_t column = 0; column < weights.columns; column += kernels->panel_columns) {
        tw_block part = weights;
        part.at += column * weights.step;
        part.columns = product.columns = tw_min(kernels->panel_columns, weights.columns - column);
        product.result = from(result, 0, column);
        tw_unpack_block(kernels, view, part, 0, tw_panel_of(kernels, job->panel, part.columns));
        tw_multiply_panel(kernels, &product);
    }
}

/* Adds by_queries' * (the block's rows of input `index`) to the rows `keys` of `sums`. */
static void add_for_keys(const head_job *job, tw_floats by_queries, int index, span keys,
                         tw_floats sums)
{
    const tw_view *view = &job->call->inputs[index];
    tw_block rows = rows_of(view, job->batch, job->head, job->queries);
    int64_t count = keys.end - keys.first;
    tw_unpack_block(job->call->kernels, &(tw_view){by_queries.values, .dtype = TW_FLOAT32},
                    (tw_block){0, count, 1, rows.rows, by_queries.row_step}, 0, job->by_keys);
    multiply(
        job,
        (tw_panel_product){job->by_keys, from(sums, keys.first, 0), .rows = count, .adds = true},
        view, rows);
}

static void differentiate_row(const head_job *job, int64_t row, span keys)
{
    const tw_attention_params *params = &job->state->params;
    const tw_kernels *kernels = job->call->kernels;
    score_row place = {job->batch, job->head, job->queries.first + row};
    span seen = overlap(keys, within_reach(params, params->first_position + place.query));
    float *gradients = clear_unseen(from(job->score_gradients, row, 0).values, keys, seen);
    float *scores = clear_unseen(from(job->shares, row, 0).values, keys, seen);
    if (!scores)
        return;
    tw_score_run run = {
        .scores = scores,
        .mask =
            read_mask_row(kernels, &job->call->inputs[TW_ATTENTION_MASK], place, seen, job->mask),
        .count = seen.end - seen.first,
        .scale = (float)params->scale,
    };
    kernels->score_gradients(&run, job->log_sums[row], job->mean_gradients[row], gradients);
}

static void take_keys(const head_job *job, span keys)
{
    const tw_view *key_view = &job->call->inputs[TW_ATTENTION_KEYS],
                  *value_view = &job->call->inputs[TW_ATTENTION_VALUES];
    tw_block key_rows = rows_of(key_view, job->batch, job->key_head, keys),
             value_rows = rows_of(value_view, job->batch, job->key_head, keys);
    int64_t rows = job->queries.end - job->queries.first;
    multiply(job, (tw_panel_product){job->input, job->shares, .rows = rows}, key_view,
             transposed(key_rows));
    multiply(job, (tw_panel_product){job->gradient, job->score_gradients, .rows = rows}, value_view,
             transposed(value_rows));
    for (int64_t row = 0; row < rows; row++)
        differentiate_row(job, row, keys);
    multiply(job,
             (tw_panel_product){job->score_gradients, job->query_sums, .rows = rows, .adds = true},
             key_view, key_rows);
    add_for_keys(job, job->score_gradients, TW_ATTENTION_QUERIES, keys, job->key_sums);
    add_for_keys(job, job->shares, TW_ATTENTION_GRADIENT, keys, job->value_sums);
}

static void unpack_queries(const head_job *job, int index, tw_floats target)
{
    const tw_view *view = &job->call->inputs[index];
    tw_unpack_block(job->call->kernels, view, rows_of(view, job->batch, job->head, job->queries), 0,
                    target);
}

static void write_rows(const head_job *job, int index, int64_t head, span rows, tw_floats sums)
{
    const tw_view *view = &job->call->outputs[index];
    tw_block block = rows_of(view, job->batch, head, rows);
    if (is_plain_floats(view) && block.rows * block.columns > 0)
        job->call->kernels->copy_float32(
            &(tw_plain_block){sums.values, sums.row_step, block.rows, block.columns,
                              (float *)view->data + block.at, block.row_step});
    else
        tw_pack_block(view, block, sums);
}

static void take_queries(head_job *job)
{
    const backward_state *state = job->state;
    const tw_view *log_sums = &job->call->inputs[TW_ATTENTION_LOG_SUMS];
    int64_t rows = job->queries.end - job->queries.first;
    unpack_queries(job, TW_ATTENTION_QUERIES, job->input);
    unpack_queries(job, TW_ATTENTION_GRADIENT, job->gradient);
    unpack_queries(job, TW_ATTENTION_RESULT, job->result);
    for (int64_t row = 0; row < rows; row++) {
        tw_block place =
            log_sum_of(log_sums, (score_row){job->batch, job->head, job->queries.first + row});
        float *log_sum = &job->log_sums[row];
        *log_sum = *(const float *)tw_block_read(log_sums, &place, TW_FLOATS, log_sum);
        job->call->kernels->dot_rows(
            &(tw_float_rows){from(job->result, row, 0).values, 1, 0, state->width},
            from(job->gradient, row, 0).values, &job->mean_gradients[row]);
    }
    clear(job->query_sums, rows);

    int64_t position = state->params.first_position + job->queries.first;
    span all = overlap((span){0, state->key_count},
                       (span){within_reach(&state->params, position).first,
                              within_reach(&state->params, position + rows - 1).end});
    for (int64_t first = all.first; first < all.end; first += BLOCK_KEYS)
        take_keys(job, (span){first, tw_min(first + BLOCK_KEYS, all.end)});
    write_rows(job, TW_ATTENTION_QUERIES, job->head, job->queries, job->query_sums);
}

static void differentiate_heads(const tw_task_call *call, int64_t begin, int64_t end)
{
    const backward_state *state = call->state;
    const int64_t *dims = call->inputs[TW_ATTENTION_QUERIES].shape.dims;
    int64_t key_heads = call->inputs[TW_ATTENTION_KEYS].shape.dims[1], group = dims[1] / key_heads;
    head_job job = {call, state};
    lay_out(state, call->scratch, &job);
    for (int64_t item = begin; item < end; item++) {
        job.batch = item / key_heads;
        job.key_head = item % key_heads;
        clear(job.key_sums, state->key_count);
        clear(job.value_sums, state->key_count);
        for (job.head = job.key_head * group; job.head < (job.key_head + 1) * group; job.head++) {
            for (int64_t query = 0; query < dims[2]; query += state->block_queries) {
                job.queries = (span){query, tw_min(query + state->block_queries, dims[2])};
                take_queries(&job);
            }
        }
        span all = {0, state->key_count};
        write_rows(&job, TW_ATTENTION_KEYS, job.key_head, all, job.key_sums);
        write_rows(&job, TW_ATTENTION_VALUES, job.key_head, all, job.value_sums);
    }
}

static const tw_task_def backward_task = {"attention_backward", differentiate_heads,
                                          .flushes_denormals = true};

void tw_plan_attention_backward(tw_schedule *schedule, const tw_attention_params *params,
                                tw_view *operands)
{
    const int64_t *queries = operands[TW_ATTENTION_QUERIES].shape.dims,
                  *values = operands[TW_ATTENTION_VALUES].shape.dims;
    int64_t count = tw_max(queries[2], 1);
    backward_state state = {*params, values[2], queries[3], values[3],
                            tw_round_up(tw_div_up(count, tw_div_up(count, MAX_QUERIES)), 16)};
    tw_task task = {
        .def = &backward_task,
        .items = values[0] * values[1],
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = (size_t)lay_out(&state, NULL, &(head_job){0}) * sizeof(float),
        .operands = operands,
        .input_count = TW_ATTENTION_BACKWARD_INPUT_COUNT,
        .output_count = 3,
        .flops = 2.0 * (double)(queries[0] * queries[1] * queries[2]) * (double)state.key_count *
                 (double)(3 * state.depth + 2 * state.width),
    };
    tw_schedule_add(schedule, &task);
}
