#include "ops/scan.h"

#include <math.h>

#include "base/error.h"
#include "base/numbers.h"
#include "kernels/int_math.h"
#include "ops/lines.h"
#include "ops/schedule.h"

enum {
    WIDEST_BUNDLE = 128
};

typedef struct scan_state {
    tw_scan_params params;
    int64_t bundle, domain;
} scan_state;

typedef struct scan_scratch {
    double reals[WIDEST_BUNDLE];
    int64_t integers[WIDEST_BUNDLE];
    int64_t values[TW_BLOCK_VALUES];
} scan_scratch;

static const struct {
    double real;
    int64_t integer;
} first_totals[TW_SCAN_AVERAGE + 1] = {
    [TW_SCAN_PRODUCT] = {1, 1},
    [TW_SCAN_MAXIMUM] = {-INFINITY, INT64_MIN},
    [TW_SCAN_MINIMUM] = {INFINITY, INT64_MAX},
    [TW_SCAN_LOG_SUM_EXP] = {-INFINITY},
};

static inline double next_real(tw_scan_kind kind, double decay, double total, double value)
{
    switch (kind) {
    case TW_SCAN_SUM:
        return total + value;
    case TW_SCAN_PRODUCT:
        return total * value;
    case TW_SCAN_MAXIMUM:
        return value >= total || isnan(value) ? value : total;
    case TW_SCAN_MINIMUM:
        return value <= total || isnan(value) ? value : total;
    case TW_SCAN_LOG_SUM_EXP: /* equal infinities have no distance */
        return fmax(total, value) + log1p(total == value ? 1 : exp(-fabs(total - value)));
    default:
        return decay * total + (1 - decay) * value;
    }
}

static inline int64_t next_integer(tw_scan_kind kind, int64_t total, int64_t value)
{
    if (kind == TW_SCAN_SUM || kind == TW_SCAN_PRODUCT)
        return kind == TW_SCAN_SUM ? WRAP(total, +, value) : WRAP(total, *, value);
    return kind == TW_SCAN_MAXIMUM ? tw_max(total, value) : tw_min(total, value);
}

/* Values are [position][line]; `y` may be `x`. */
static void scan_floats(tw_scan_params params, int64_t positions, int64_t lines, double *totals,
                        const float *x, float *y)
{
    for (int64_t line = 0; line < lines; line++) {
        double total = totals[line];
        for (int64_t i = 0; i < positions; i++) {
            int64_t at = (params.reverse ? positions - 1 - i : i) * lines + line;
            total = next_real(params.kind, params.decay, total, x[at]);
            y[at] = (float)total;
        }
        totals[line] = total;
    }
}

static void scan_ints(tw_scan_params params, int64_t positions, int64_t lines, int64_t *totals,
                      const int64_t *x, int64_t *y)
{
    for (int64_t line = 0; line < lines; line++) {
        int64_t total = totals[line];
        for (int64_t i = 0; i < positions; i++) {
            int64_t at = (params.reverse ? positions - 1 - i : i) * lines + line;
            y[at] = total = next_integer(params.kind, total, x[at]);
        }
        totals[line] = total;
    }
}

static void scan_bundles(const tw_task_call *call, int64_t begin, int64_t end)
{
    const scan_state *state = call->state;
    const tw_scan_params *params = &state->params;
    const tw_view *input = &call->inputs[0], *output = &call->outputs[0];
    scan_scratch *scratch = call->scratch;
    int64_t length = tw_shape_back(&input->shape, -1), stretch = TW_BLOCK_VALUES / state->bundle;
    for (int64_t item = begin; item < end; item++) {
        int64_t lines = tw_lines_in_bundle(input, state->bundle, item);
        for (int64_t line = 0; line < lines; line++) {
            scratch->integers[line] = first_totals[params->kind].integer;
            scratch->reals[line] = first_totals[params->kind].real;
        }
        for (int64_t done = 0; done < length; done += stretch) {
            int64_t count = tw_min(stretch, length - done);
            int64_t first = params->reverse ? length - done - count : done;
            tw_block from = tw_lines_block(input, state->bundle, item, first, count);
            tw_block to = tw_lines_block(output, state->bundle, item, first, count);
            const void *x = tw_block_read(input, &from, state->domain, scratch->values);
            void *y = tw_block_target(output, &to, state->domain, scratch->values);
            if (state->domain == TW_INTS)
                scan_ints(*params, count, lines, scratch->integers, x, y);
            else
                scan_floats(*params, count, lines, scratch->reals, x, y);
            tw_block_write(output, &to, state->domain, y);
        }
    }
}

static const tw_task_def scan_task = {"scan", scan_bundles};

static tw_status scan_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    const tw_scan_params *params = args->params;
    outputs[0] = (tw_type){params->dtype, args->inputs[0].shape};
    if ((unsigned)params->kind > TW_SCAN_AVERAGE)
        return tw_fail(err, TW_ERR_INVALID, "there is no kind %d", (int)params->kind);
    if (params->kind >= TW_SCAN_LOG_SUM_EXP)
        TW_TRY(tw_op_check_float("result", params->dtype, err));
    return tw_op_check_axis(params->axis, &outputs[0].shape, err);
}

static void scan_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_scan_params *params = args->params;
    tw_view lines[] = {tw_lines_along(&args->inputs[0], params->axis),
                       tw_lines_along(&outputs[0], params->axis)};
    scan_state state = {*params, tw_lines_bundle(&lines[0], WIDEST_BUNDLE),
                        tw_dtype_is_float(params->dtype) ? TW_FLOATS
                                                         : tw_domain_of(lines[0].dtype)};
    tw_task task = {
        .def = &scan_task,
        .items = tw_lines_bundle_count(&lines[0], state.bundle),
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = sizeof(scan_scratch),
        .operands = lines,
        .input_count = 1,
        .output_count = 1,
        .overwritable = 1,
    };
    tw_schedule_add(schedule, &task);
}

static void scan_move_axes(void *params, const int64_t *new_axis, int64_t rank)
{
    (void)rank;
    tw_scan_params *scan = params;
    scan->axis = (int32_t)new_axis[scan->axis];
}

const tw_op_def tw_op_scan = {
    .name = "scan",
    .params_size = sizeof(tw_scan_params),
    .min_inputs = 1,
    .max_inputs = 1,
    .output_count = 1,
    .infer = scan_infer,
    .plan = scan_plan,
    .move_axes = scan_move_axes,
};
