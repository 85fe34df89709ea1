/* Finds the runs of tasks that can be chains, and takes those that save the most together. */
#include "ops/bands.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "ops/chain.h"

enum {
    MOST_SEGMENTS_PER_THREAD = 4,
    FEWEST_BAND_PIXELS = 48, /* with fewer, a product waits for its weights */
    LARGEST_REACH = 1 << 16,
};

/* Costs are rough cycles of one core. */
static const double cycles_per_barrier = 3000, cycles_per_link_call = 400,
                    cycles_per_near_byte = 1.0 / 32, cycles_per_far_byte = 1.0 / 8,
                    cheap_overlap = 0.02;

typedef struct task_range {
    size_t first, last;
} task_range;

typedef struct finder {
    tw_schedule *schedule;
    task_range *uses; /* for each buffer */
} finder;

/* The best way to cut the tasks before one. */
typedef struct choice {
    double saved;
    int last_count, next_count; /* of the links in the chains that end and start here */
} choice;

static int64_t row_step_of(const tw_view *view)
{
    const int64_t *dims = view->shape.dims, *strides = view->strides;
    if (view->dtype != TW_FLOAT32 || view->shape.rank != 4 || dims[1] < 2 || strides[2] < 0 ||
        strides[3] < 0)
        return 0;
    int64_t last = view->offset + (dims[2] - 1) * strides[2] + (dims[3] - 1) * strides[3];
    bool is_stack = (dims[0] == 1 || strides[0] == dims[1] * strides[1]) && last < strides[1];
    return is_stack ? strides[1] : 0;
}

tw_row_access tw_rows_under(const tw_window *window, const tw_view *operands, int count)
{
    const tw_shape *result = &operands[count - 1].shape;
    if (count < 2 || count > TW_MOST_ROW_OPERANDS || result->rank != 4)
        return (tw_row_access){0};
    tw_row_access rows = {
        .images = result->dims[0],
        .height = result->dims[1],
        .width = result->dims[2],
        .input_height = operands[0].shape.dims[1],
        .stride = window->stride[0],
        .span = (window->size[0] - 1) * window->dilation[0] + 1,
        .pad = window->pad_before[0],
    };
    if (tw_max(rows.stride, tw_max(rows.span, rows.pad)) > LARGEST_REACH)
        return (tw_row_access){0};
    for (int i = 0; i < count; i++) {
        if (tw_view_is_tiled(&operands[i]))
            return (tw_row_access){0};
        rows.steps[i] = row_step_of(&operands[i]);
    }
    return rows;
}

static bool is_inside(const finder *find, int32_t buffer, task_range range)
{
    return buffer && find->schedule->buffers[buffer].kind == TW_BUFFER_TEMPORARY &&
           find->uses[buffer].first >= range.first && find->uses[buffer].last <= range.last;
}

static int slide_of(const tw_chain *chain, int32_t buffer)
{
    for (int i = 0; i < chain->slide_count; i++)
        if (chain->slides[i].buffer == buffer)
            return i;
    return -1;
}

/* Notes that a link needs `reach` of its operand `k`. False if a slide cannot stand for that. */
static bool add_need(const finder *find, tw_chain *chain, tw_link *link, int k, int32_t buffer,
                     tw_reach reach)
{
    int64_t height = k ? link->rows.height : link->rows.input_height, step = link->rows.steps[k];
    size_t bytes = (size_t)(link->rows.images * height * step) * sizeof(float);
    int index = slide_of(chain, buffer);
    if (step == 0 || bytes != find->schedule->buffers[buffer].bytes ||
        tw_max(reach.pace, tw_max(-reach.first, reach.end)) > LARGEST_REACH ||
        (index < 0 && chain->slide_count == TW_MOST_LINKS))
        return false;
    if (index < 0) {
        index = chain->slide_count++;
        chain->slides[index] = (tw_sliding_rows){buffer, height, step, reach};
    }
    tw_sliding_rows *slide = &chain->slides[index];
    slide->reach.first = tw_min(slide->reach.first, reach.first);
    slide->reach.end = tw_max(slide->reach.end, reach.end);
    link->slides[k] = (int8_t)index;
    return slide->step == step && slide->reach.pace == reach.pace;
}

static tw_reach reach_under(const tw_link *link)
{
    const tw_row_access *rows = &link->rows;
    return (tw_reach){link->reach.pace * rows->stride, link->reach.first * rows->stride - rows->pad,
                      (link->reach.end - 1) * rows->stride - rows->pad + rows->span};
}

/* From the last task backwards. Only that one may write what outlives the chain. */
static bool trace_chain(const finder *find, task_range range, tw_chain *chain)
{
    const tw_task *tasks = find->schedule->tasks, *last = &tasks[range.last];
    int32_t result = last->operands[last->input_count].buffer;
    chain->link_count = (int)(range.last - range.first) + 1;
    chain->slide_count = 0;
    for (int i = chain->link_count; i-- > 0;) {
        const tw_task *task = &tasks[range.first + (size_t)i];
        tw_link *link = &chain->links[i];
        *link = (tw_link){task->def, task->rows, {.pace = 1}, tw_task_operand_count(task)};
        if (task != last) {
            int written = slide_of(chain, task->operands[task->input_count].buffer);
            if (written < 0 || task->rows.images != last->rows.images)
                return false;
            link->reach = chain->slides[written].reach;
        }
        for (int k = 0; k < link->operand_count; k++) {
            int32_t buffer = task->operands[k].buffer;
            link->slides[k] = -1;
            if (buffer == result && k < task->input_count)
                return false;
            if (buffer != result && is_inside(find, buffer, range) &&
                !add_need(find, chain, link, k, buffer, k ? link->reach : reach_under(link)))
                return false;
        }
    }
    return true;
}

static double held_bytes(const tw_chain *chain)
{
    double floats = 0;
    for (int i = 0; i < chain->slide_count; i++)
        floats += (double)tw_chain_rows_held(chain, chain->slides[i].reach) *
                  (double)chain->slides[i].step;
    return floats * sizeof(float);
}

/* As many rows as half the cache holds, but enough for the products. */
static void choose_band(const tw_schedule *schedule, tw_chain *chain, int64_t thread_rows)
{
    const tw_row_access *rows = &chain->links[chain->link_count - 1].rows;
    chain->band_rows = 0;
    double fixed = held_bytes(chain);
    chain->band_rows = 1;
    double fitting = ((double)schedule->cache_bytes / 2 - fixed) / (held_bytes(chain) - fixed);
    chain->band_rows = tw_min(tw_max((int64_t)fitting, tw_div_up(FEWEST_BAND_PIXELS, rows->width)),
                              tw_min(thread_rows, rows->height));
}

typedef struct chain_work {
    double cycles, overlap_cycles; /* of all its rows, and of those that two segments share */
    double weight_bytes;
} chain_work;

static chain_work work_of(const tw_schedule *schedule, const tw_chain *chain, const tw_task *tasks)
{
    chain_work work = {0};
    for (int i = 0; i < chain->link_count; i++) {
        const tw_link *link = &chain->links[i];
        double cycles = tasks[i].flops / (4.0 * (double)schedule->kernels->lanes) +
                        tasks[i].bytes * cycles_per_near_byte;
        work.cycles += cycles;
        work.overlap_cycles += cycles * (double)tw_max(link->reach.end - link->reach.first, 0) /
                               (double)(link->rows.images * link->rows.height);
        for (int k = 1; k < tasks[i].input_count; k++)
            if (tasks[i].operands[k].shape.rank == 2)
                work.weight_bytes +=
                    (double)tw_shape_count(&tasks[i].operands[k].shape) * sizeof(float);
    }
    return work;
}

static double cycles_saved_on_buffers(const tw_schedule *schedule, const tw_chain *chain)
{
    double saved = 0;
    for (int i = 0; i < chain->slide_count; i++) {
        double bytes = (double)schedule->buffers[chain->slides[i].buffer].bytes;
        bool spills = bytes / schedule->threads > (double)schedule->cache_bytes / 4;
        saved += 2 * bytes * (spills ? cycles_per_far_byte : cycles_per_near_byte);
    }
    return saved;
}

/* Completes a traced chain, and gives the cycles that it saves. */
static double size_chain(const tw_schedule *schedule, tw_chain *chain, const tw_task *tasks)
{
    const tw_row_access *rows = &chain->links[chain->link_count - 1].rows;
    int64_t threads = schedule->threads, all_rows = rows->images * rows->height;
    int64_t thread_rows = tw_div_up(all_rows, threads);
    choose_band(schedule, chain, thread_rows);
    chain_work work = work_of(schedule, chain, tasks);
    /* Further segments let a thread that is ahead help one that is behind. */
    chain->segments = threads;
    while (threads > 1 && chain->segments < MOST_SEGMENTS_PER_THREAD * threads &&
           2 * chain->segments * chain->band_rows <= all_rows &&
           2 * (double)chain->segments * work.overlap_cycles < cheap_overlap * work.cycles)
        chain->segments *= 2;

    double cache = (double)schedule->cache_bytes, held = held_bytes(chain);
    if (held > 2 * cache)
        return 0;
    double bands = (double)(threads * tw_div_up(thread_rows, chain->band_rows));
    double passes = held + work.weight_bytes > cache ? bands : (double)threads;
    double cost = (double)(chain->segments - 1) * work.overlap_cycles +
                  work.cycles * ((double)(thread_rows * threads) / (double)all_rows - 1) +
                  (passes - 1) * work.weight_bytes * cycles_per_near_byte +
                  fmax(held - cache / 2, 0) * bands * cycles_per_far_byte +
                  bands * chain->link_count * cycles_per_link_call;
    return cycles_saved_on_buffers(schedule, chain) +
           (double)((chain->link_count - 1) * threads) * cycles_per_barrier - cost;
}

/* The cycles that a chain of these tasks saves; 0 if there can be none. */
static double plan_chain(const finder *find, task_range range, tw_chain *chain)
{
    return trace_chain(find, range, chain)
               ? size_chain(find->schedule, chain, &find->schedule->tasks[range.first])
               : 0;
}

static void choose_chains(const finder *find, choice *choices)
{
    const tw_schedule *schedule = find->schedule;
    for (size_t end = schedule->first_task + 1; end <= schedule->task_count; end++) {
        choices[end] = (choice){choices[end - 1].saved, 1};
        for (size_t count = 1; count <= TW_MOST_LINKS && count <= end - schedule->first_task &&
                               schedule->tasks[end - count].rows.height > 1;
             count++) {
            tw_chain chain;
            double saved =
                count > 1 ? plan_chain(find, (task_range){end - count, end - 1}, &chain) : 0;
            if (saved > 0 && choices[end - count].saved + saved > choices[end].saved)
                choices[end] = (choice){choices[end - count].saved + saved, (int)count};
        }
    }
    for (size_t end = schedule->task_count; end > schedule->first_task;) {
        int count = choices[end].last_count;
        end -= (size_t)count;
        choices[end].next_count = count;
    }
}

static void join_chains(const finder *find, const choice *choices)
{
    tw_schedule *schedule = find->schedule;
    size_t kept = schedule->first_task;
    for (size_t at = kept, count; at < schedule->task_count; at += count) {
        count = (size_t)tw_max(choices[at].next_count, 1);
        tw_chain chain;
        if (count > 1 && !(plan_chain(find, (task_range){at, at + count - 1}, &chain) > 0 &&
                           tw_chain_join(schedule, &chain, &schedule->tasks[at])))
            count = 1;
        schedule->tasks[kept++] = schedule->tasks[at];
    }
    schedule->task_count = kept;
}

void tw_schedule_chain_bands(tw_schedule *schedule)
{
    finder find = {schedule, calloc(schedule->buffer_count, sizeof(task_range))};
    choice *choices = calloc(schedule->task_count + 1, sizeof(choice));
    schedule->out_of_memory |= !find.uses || !choices;
    if (!schedule->out_of_memory) {
        for (size_t at = schedule->task_count; at-- > 0;) {
            const tw_task *task = &schedule->tasks[at];
            for (int i = 0; i < tw_task_operand_count(task); i++) {
                task_range *uses = &find.uses[task->operands[i].buffer];
                *uses = (task_range){at, uses->last > at ? uses->last : at};
            }
        }
        choose_chains(&find, choices);
        join_chains(&find, choices);
    }
    free(find.uses);
    free(choices);
}
