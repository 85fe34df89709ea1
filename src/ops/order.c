/* Values become unsigned keys that rise in the wanted order, so one routine serves every format. */
#include "ops/order.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/lines.h"
#include "ops/schedule.h"

enum {
    WIDEST_SEARCH = 128, /* lines in a bundle */
    WIDEST_SORT = 16,
    SORTED_BUNDLE_VALUES = 1 << 18,
    FEWEST_CANDIDATES = 64,
};

typedef struct entry {
    uint64_t key;
    int64_t position;
} entry;

typedef struct order_state {
    int64_t bundle;
    uint64_t flip;    /* all ones to put the largest first */
    uint64_t nan_key; /* not flipped */
} order_state;

static inline uint64_t key_of(const order_state *state, tw_domain domain, const void *values,
                              int64_t at)
{
    if (domain == TW_INTS)
        return ((const uint64_t *)values)[at] ^ (uint64_t)1 << 63 ^ state->flip;
    float value = ((const float *)values)[at];
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    int64_t rank = bits < 0 ? -(int64_t)(bits & INT32_MAX) : bits;
    return isnan(value) ? state->nan_key : (uint64_t)rank ^ (uint64_t)1 << 63 ^ state->flip;
}

/* The extreme */

typedef struct search_scratch {
    uint64_t keys[WIDEST_SEARCH];
    int64_t positions[WIDEST_SEARCH], values[TW_BLOCK_VALUES];
} search_scratch;

static void search_bundles(const tw_task_call *call, int64_t begin, int64_t end)
{
    const order_state state = *(const order_state *)call->state;
    const tw_view *input = &call->inputs[0], *output = &call->outputs[0];
    search_scratch *best = call->scratch;
    tw_domain domain = tw_domain_of(input->dtype);
    int64_t length = tw_shape_back(&input->shape, -1), stretch = TW_BLOCK_VALUES / state.bundle;
    for (int64_t item = begin; item < end; item++) {
        int64_t lines = tw_lines_in_bundle(input, state.bundle, item);
        memset(best->keys, 0xFF, (size_t)lines * sizeof(uint64_t));
        memset(best->positions, 0, (size_t)lines * sizeof(int64_t));
        for (int64_t first = 0; first < length; first += stretch) {
            int64_t count = tw_min(stretch, length - first);
            tw_block from = tw_lines_block(input, state.bundle, item, first, count);
            const void *values = tw_block_read(input, &from, domain, best->values);
            for (int64_t line = 0; line < lines; line++) {
                for (int64_t i = 0; i < count; i++) {
                    uint64_t key = key_of(&state, domain, values, i * lines + line);
                    if (key < best->keys[line]) {
                        best->keys[line] = key;
                        best->positions[line] = first + i;
                    }
                }
            }
        }
        tw_block to = tw_lines_block(output, state.bundle, item, 0, 1);
        if (!tw_block_write(output, &to, TW_INTS, best->positions))
            *call->failure = "a position does not fit the format of the result";
    }
}

static const tw_task_def search_task = {"arg_extreme", search_bundles};

static tw_status arg_extreme_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_arg_extreme_params *params = args->params;
    const tw_shape *shape = &args->inputs[0].shape;
    TW_TRY(tw_op_check_axis(params->axis, shape, err));
    if (shape->dims[params->axis] == 0)
        return tw_fail(err, TW_ERR_INVALID, "axis %d of %s is empty and has no extreme",
                       params->axis, tw_shape_text(shape).text);
    outputs[0] = (tw_type){TW_INT64, *shape};
    outputs[0].shape.dims[params->axis] = 1;
    return TW_OK;
}

static void arg_extreme_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_arg_extreme_params *params = args->params;
    tw_view lines[] = {tw_lines_along(&args->inputs[0], params->axis),
                       tw_lines_along(&outputs[0], params->axis)};
    order_state state = {tw_lines_bundle(&lines[0], WIDEST_SEARCH),
                         params->largest ? UINT64_MAX : 0, .nan_key = 0};
    tw_task task = {
        .def = &search_task,
        .items = tw_lines_bundle_count(&lines[0], state.bundle),
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = sizeof(search_scratch),
        .operands = lines,
        .input_count = 1,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
}

/* The parameters of both primitives start with the axis. */
static void move_axis(void *params, const int64_t *new_axis, int64_t rank)
{
    (void)rank;
    int32_t *axis = params;
    *axis = (int32_t)new_axis[*axis];
}

const tw_op_def tw_op_arg_extreme = {
    .name = "arg_extreme",
    .params_size = sizeof(tw_arg_extreme_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = arg_extreme_infer,
    .plan = arg_extreme_plan,
    .move_axes = move_axis,
};

/* Sorting */

static void merge(const entry *from, int64_t middle, int64_t end, entry *to)
{
    for (int64_t left = 0, right = middle, at = 0; at < end; at++) {
        bool takes_right = left == middle || (right < end && from[right].key < from[left].key);
        to[at] = from[takes_right ? right : left];
        right += takes_right;
        left += !takes_right;
    }
}

/* Stable. */
static void merge_sort(entry *entries, entry *spare, int64_t count)
{
    entry *from = entries, *to = spare;
    for (int64_t run = 1; run < count; run *= 2) {
        for (int64_t at = 0; at < count; at += 2 * run)
            merge(from + at, tw_min(run, count - at), tw_min(2 * run, count - at), to + at);
        entry *merged = to;
        to = from;
        from = merged;
    }
    if (from != entries)
        memcpy(entries, from, (size_t)count * sizeof(entry));
}

static int64_t candidate_room(int64_t length, int64_t wanted)
{
    return tw_min(length, tw_max(2 * wanted, FEWEST_CANDIDATES));
}

/* Whenever the room for candidates is full, they are cut down to the wanted ones, and a later value
 * must beat the last of those. So a few of many take little more than one comparison each. */
static void select_first(const order_state *state, tw_domain domain, const void *values,
                         int64_t step, int64_t length, int64_t wanted, entry *entries)
{
    int64_t room = candidate_room(length, wanted), count = 0;
    uint64_t worst = UINT64_MAX;
    for (int64_t i = 0; i < length; i++) {
        uint64_t key = key_of(state, domain, values, i * step);
        if (key >= worst && i >= room)
            continue;
        if (count == room) {
            merge_sort(entries, entries + room, count);
            count = wanted;
            worst = entries[wanted - 1].key;
        }
        entries[count++] = (entry){key, i};
    }
    merge_sort(entries, entries + room, count);
}

static void sort_bundles(const tw_task_call *call, int64_t begin, int64_t end)
{
    const order_state *state = call->state;
    const tw_view *input = &call->inputs[0], *labels = &call->inputs[1], *outputs = call->outputs;
    tw_domain domain = tw_domain_of(input->dtype);
    size_t size = (size_t)tw_domain_size(domain);
    int64_t length = tw_shape_back(&input->shape, -1), wanted = tw_shape_back(&outputs->shape, -1);
    int64_t *buffer = call->scratch, *positions = buffer + length * state->bundle;
    int64_t *sorted = positions + wanted * state->bundle;
    entry *entries = (entry *)(sorted + wanted * state->bundle);
    for (int64_t item = begin; item < end; item++) {
        int64_t lines = tw_lines_in_bundle(input, state->bundle, item);
        tw_block block = tw_lines_block(input, state->bundle, item, 0, length);
        const char *values = tw_block_read(input, &block, domain, buffer);
        for (int64_t line = 0; line < lines; line++) {
            select_first(state, domain, values + line * size, lines, length, wanted, entries);
            for (int64_t i = 0; i < wanted; i++) {
                positions[i * lines + line] = entries[i].position;
                memcpy((char *)sorted + (i * lines + line) * size,
                       values + (entries[i].position * lines + line) * size, size);
            }
        }
        if (tw_view_is_present(labels)) {
            block = tw_lines_block(labels, state->bundle, item, 0, length);
            const int64_t *names = tw_block_read(labels, &block, TW_INTS, buffer);
            for (int64_t i = 0; i < wanted * lines; i++)
                positions[i] = names[positions[i] * lines + i % lines];
        }
        block = tw_lines_block(&outputs[0], state->bundle, item, 0, wanted);
        tw_block_write(&outputs[0], &block, domain, sorted);
        block = tw_lines_block(&outputs[1], state->bundle, item, 0, wanted);
        if (!tw_block_write(&outputs[1], &block, TW_INTS, positions))
            *call->failure = "a position does not fit the format of the indices";
    }
}

static const tw_task_def sort_task = {"sort", sort_bundles};

static tw_status sort_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_sort_params *params = args->params;
    const tw_view *input = &args->inputs[0], *labels = &args->inputs[1];
    TW_TRY(tw_op_check_axis(params->axis, &input->shape, err));
    if (params->count < 0 || params->count > input->shape.dims[params->axis])
        return tw_fail(err, TW_ERR_INVALID, "axis %d of %s does not have %lld values", params->axis,
                       tw_shape_text(&input->shape).text, (long long)params->count);
    if (args->input_count > 1 && tw_view_is_present(labels) &&
        (tw_dtype_is_float(labels->dtype) || !tw_shape_equal(&labels->shape, &input->shape)))
        return tw_fail(err, TW_ERR_INVALID, "the indices must be integers of shape %s",
                       tw_shape_text(&input->shape).text);
    outputs[0] = tw_view_type(input);
    outputs[0].shape.dims[params->axis] = params->count;
    outputs[1] = (tw_type){TW_INT64, outputs[0].shape};
    return TW_OK;
}

static void sort_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_sort_params *params = args->params;
    tw_view lines[] = {args->inputs[0], args->input_count > 1 ? args->inputs[1] : (tw_view){0},
                       outputs[0], outputs[1]};
    for (size_t i = 0; i < TW_COUNT_OF(lines); i++)
        lines[i] = tw_lines_along(&lines[i], params->axis);
    int64_t length = tw_shape_back(&lines[0].shape, -1);
    uint64_t flip = params->descending ? UINT64_MAX : 0;
    order_state state = {
        tw_lines_bundle(&lines[0], tw_clamp(SORTED_BUNDLE_VALUES / length, 1, WIDEST_SORT)), flip,
        ~flip};
    tw_task task = {
        .def = &sort_task,
        .items = tw_lines_bundle_count(&lines[0], state.bundle),
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = (size_t)((length + 2 * params->count) * state.bundle) * sizeof(int64_t) +
                         2 * (size_t)candidate_room(length, params->count) * sizeof(entry),
        .operands = lines,
        .input_count = 2,
        .output_count = 2,
    };
    tw_schedule_add(schedule, &task);
}

const tw_op_def tw_op_sort = {
    .name = "sort",
    .params_size = sizeof(tw_sort_params),
    .min_inputs = 1,
    .max_inputs = 2,
    .output_count = 2,
    .infer = sort_infer,
    .plan = sort_plan,
    .move_axes = move_axis,
};
