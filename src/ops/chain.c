/* An item is one segment of the result's rows. A thread that starts a segment computes the rows
 * above it that it needs once more, so it waits for nobody. */
#include "ops/chain.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"

typedef struct chain_state {
    tw_chain chain;
    _Alignas(max_align_t) char states[];
} chain_state;

/* Where a thread is in one image. */
typedef struct progress {
    int64_t image;
    int64_t next[TW_MOST_LINKS]; /* row of each link */
    int64_t top[TW_MOST_LINKS];  /* row that each slide starts with */
} progress;

static float *memory_of(const tw_task_call *call, const tw_sliding_rows *slide)
{
    return (float *)((char *)call->scratch + slide->scratch_at);
}

static int64_t first_row_in_use(const tw_chain *chain, const progress *at, int slide)
{
    int64_t first = INT64_MAX;
    for (int i = 0; i < chain->link_count; i++) {
        const tw_link *link = &chain->links[i];
        for (int k = 0; k < link->operand_count; k++)
            if (link->slides[k] == slide)
                first = tw_min(first,
                               k ? at->next[i] : at->next[i] * link->rows.stride - link->rows.pad);
    }
    return first;
}

static void make_room(const tw_task_call *call, const tw_chain *chain, progress *at, int64_t end)
{
    for (int i = 0; i < chain->slide_count; i++) {
        const tw_sliding_rows *slide = &chain->slides[i];
        int64_t bottom = at->top[i] + tw_chain_rows_held(chain, slide->reach);
        if (end * slide->reach.pace + slide->reach.end <= bottom)
            continue;
        int64_t first = first_row_in_use(chain, at, i);
        float *rows = memory_of(call, slide);
        if (first < bottom)
            memmove(rows, rows + (first - at->top[i]) * slide->step,
                    (size_t)((bottom - first) * slide->step) * sizeof(float));
        at->top[i] = first;
    }
}

static void run_link(const tw_task_call *call, const tw_link *link, const tw_view *given,
                     const progress *at, int64_t begin, int64_t end)
{
    const chain_state *state = call->state;
    tw_view operands[TW_MOST_ROW_OPERANDS];
    for (int k = 0; k < link->operand_count; k++) {
        operands[k] = given[k];
        if (link->slides[k] < 0)
            continue;
        const tw_sliding_rows *slide = &state->chain.slides[link->slides[k]];
        operands[k].data = memory_of(call, slide);
        operands[k].offset -= (at->image * slide->height + at->top[link->slides[k]]) * slide->step;
    }
    tw_task_call own = *call;
    own.inputs = operands;
    own.outputs = operands + link->operand_count - 1;
    own.state = state->states + link->state_at;
    uint64_t mode = link->def->flushes_denormals ? tw_cpu_flush_denormals() : 0;
    link->def->run_rows(&own, at->image * link->rows.height + begin,
                        at->image * link->rows.height + end);
    if (link->def->flushes_denormals)
        tw_cpu_restore_float_mode(mode);
}

static void run_band(const tw_task_call *call, progress *at, int64_t begin, int64_t end)
{
    const tw_chain *chain = call->state;
    for (int i = 0; i < chain->link_count; i++)
        at->next[i] =
            tw_max(at->next[i], begin * chain->links[i].reach.pace + chain->links[i].reach.first);
    make_room(call, chain, at, end);
    const tw_view *operands = call->inputs;
    for (int i = 0; i < chain->link_count; operands += chain->links[i++].operand_count) {
        const tw_link *link = &chain->links[i];
        int64_t first = tw_max(at->next[i], 0);
        at->next[i] = end * link->reach.pace + link->reach.end;
        int64_t last = tw_min(at->next[i], link->rows.height);
        if (first < last)
            run_link(call, link, operands, at, first, last);
    }
}

static void run_in_image(const tw_task_call *call, int64_t image, int64_t begin, int64_t end)
{
    const tw_chain *chain = call->state;
    progress at = {image};
    for (int i = 0; i < chain->link_count; i++)
        at.next[i] = INT64_MIN;
    for (int i = 0; i < chain->slide_count; i++)
        at.top[i] = begin * chain->slides[i].reach.pace + chain->slides[i].reach.first;
    for (int64_t bands = tw_div_up(end - begin, chain->band_rows); bands > 0; bands--) {
        int64_t rows = (end - begin) / bands;
        run_band(call, &at, begin, begin + rows);
        begin += rows;
    }
}

static void run_segments(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_chain *chain = call->state;
    const tw_row_access *rows = &chain->links[chain->link_count - 1].rows;
    int64_t all = rows->images * rows->height, last = tw_div_up(all * end, chain->segments);
    for (int64_t row = tw_div_up(all * begin, chain->segments), count; row < last; row += count) {
        int64_t y = row % rows->height;
        count = tw_min(rows->height - y, last - row);
        run_in_image(call, row / rows->height, y, y + count);
    }
}

static const tw_task_def chain_task = {"banded layers", run_segments};

static size_t aligned(size_t bytes, int64_t unit)
{
    return (size_t)tw_round_up((int64_t)bytes, unit);
}

/* The links share the start of the scratch memory, and the slides follow. */
static size_t lay_out_scratch(tw_chain *chain, const tw_task *tasks)
{
    size_t bytes = 0;
    for (int i = 0; i < chain->link_count; i++)
        bytes = tasks[i].scratch_bytes > bytes ? tasks[i].scratch_bytes : bytes;
    for (int i = 0; i < chain->slide_count; i++) {
        tw_sliding_rows *slide = &chain->slides[i];
        slide->scratch_at = aligned(bytes, TW_CACHE_LINE);
        bytes = slide->scratch_at +
                (size_t)(tw_chain_rows_held(chain, slide->reach) * slide->step) * sizeof(float);
    }
    return bytes;
}

bool tw_chain_join(tw_schedule *schedule, const tw_chain *chain, tw_task *tasks)
{
    tw_task joined = {.def = &chain_task,
                      .items = chain->segments,
                      .state_size = sizeof(chain_state),
                      .input_count = -1,
                      .output_count = 1,
                      .source = tasks[chain->link_count - 1].source};
    for (int i = 0; i < chain->link_count; i++) {
        joined.input_count += chain->links[i].operand_count;
        joined.state_size += aligned(tasks[i].state_size, _Alignof(max_align_t));
        joined.flops += tasks[i].flops;
        joined.bytes += tasks[i].bytes;
    }
    size_t state_at =
        aligned((size_t)(joined.input_count + 1) * sizeof(tw_view), _Alignof(max_align_t));
    joined.operands = malloc(state_at + joined.state_size);
    if (!joined.operands)
        return false;
    chain_state *state = (void *)((char *)joined.operands + state_at);
    state->chain = *chain;
    joined.state = state;
    joined.scratch_bytes = lay_out_scratch(&state->chain, tasks);
    tw_schedule_reserve_scratch(schedule, joined.scratch_bytes);

    tw_view *operand = joined.operands;
    size_t used = 0;
    for (int i = 0; i < chain->link_count; i++) {
        tw_link *link = &state->chain.links[i];
        link->state_at = used;
        memcpy(state->states + used, tasks[i].state, tasks[i].state_size);
        used += aligned(tasks[i].state_size, _Alignof(max_align_t));
        for (int k = 0; k < link->operand_count; k++, operand++) {
            *operand = tasks[i].operands[k];
            if (link->slides[k] >= 0) {
                operand->buffer = 0;
                joined.bytes -= (double)tw_shape_count(&operand->shape) * sizeof(float);
            }
        }
        free(tasks[i].operands);
    }
    *tasks = joined;
    return true;
}
