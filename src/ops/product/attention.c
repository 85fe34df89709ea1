/* The attention primitives and their checks. */
#include "base/error.h"
#include "ops/product/attention_blocks.h"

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

static bool covers_scores(int input)
{
    return input == TW_ATTENTION_MASK || input == TW_ATTENTION_KEPT;
}

/* Between [B, H, Q, E] and the shape in which results are given, either way. */
static tw_shape result_shape(const tw_attention_params *params, tw_shape shape)
{
    const int64_t *dims = shape.dims;
    return params->joins_heads ? TW_SHAPE(dims[0], dims[2], dims[1], dims[3]) : shape;
}

static tw_view by_heads(const tw_attention_params *params, const tw_view *result)
{
    return params->joins_heads ? tw_view_permute(result, (const int64_t[]){0, 2, 1, 3}) : *result;
}

static tw_status check_kinds(const tw_op_args *args, tw_error *err)
{
    static const struct {
        const char *name;
        int64_t rank; /* zero for any */
        bool holds_floats;
    } kinds[TW_ATTENTION_INPUT_COUNT] = {
        {"queries", 4, true}, {"keys", 4, true},  {"values", 4, true},
        {"mask", 0, true},    {"sinks", 1, true}, {"positions", 1},
        {"pages", 2},         {"segments", 1},    {"flags of kept scores", 0, true},
    };
    for (int i = 0; i < args->input_count; i++) {
        const tw_view *view = &args->inputs[i];
        if (!tw_view_is_present(view))
            continue;
        if (kinds[i].rank && view->shape.rank != kinds[i].rank)
            return tw_fail(err, TW_ERR_INVALID, "the %s must have rank %d, not shape %s",
                           kinds[i].name, (int)kinds[i].rank, tw_shape_text(&view->shape).text);
        bool is_flags = covers_scores(i) && view->dtype == TW_BOOL;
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
    tw_view pages = input_of(args, TW_ATTENTION_PAGES), sinks = input_of(args, TW_ATTENTION_SINKS),
            positions = input_of(args, TW_ATTENTION_POSITIONS);
    bool is_paged = tw_view_is_present(&pages);
    if ((is_paged ? k[0] == 0 : k[0] != q[0]) || (k[1] ? q[1] % k[1] : q[1]) || k[3] != q[3] ||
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
    for (int i = 0; i < args->input_count; i++) {
        const tw_shape *mask = &args->inputs[i].shape;
        if (covers_scores(i) &&
            !(tw_shape_broadcast(&scores, mask, &both) && tw_shape_equal(&scores, &both)))
            return tw_fail(err, TW_ERR_INVALID, "the mask %s does not broadcast to the scores %s",
                           tw_shape_text(mask).text, tw_shape_text(&scores).text);
    }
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
    TW_TRY(tw_op_check_float("result", params->dtype, err));
    const int64_t counts[] = {params->first_position, params->reach_back, params->reach_ahead};
    for (size_t i = 0; i < TW_COUNT_OF(counts); i++)
        if (counts[i] < -TW_ATTENTION_ALL || counts[i] > TW_ATTENTION_ALL)
            return tw_fail(err, TW_ERR_INVALID, "a position or a reach is beyond 2^44");
    tw_shape shape = args->inputs[TW_ATTENTION_QUERIES].shape;
    shape.dims[3] = args->inputs[TW_ATTENTION_VALUES].shape.dims[3];
    outputs[0] = (tw_type){params->dtype, result_shape(params, shape)};
    return TW_OK;
}

static tw_status with_log_sums_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    TW_TRY(attention_infer(args, outputs, err));
    const int64_t *dims = args->inputs[TW_ATTENTION_QUERIES].shape.dims;
    outputs[1] = (tw_type){TW_FLOAT32, TW_SHAPE(dims[0], dims[1], dims[2])};
    return TW_OK;
}

static tw_status backward_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    static const char *const roles[] = {"gradient", "result", "log sums"};
    const tw_attention_params *params = args->params;
    if (args->input_count != TW_ATTENTION_BACKWARD_INPUT_COUNT)
        return tw_fail(err, TW_ERR_INVALID, "it needs the gradient, the result and its log sums");
    tw_type forward[2];
    TW_TRY(with_log_sums_infer(&(tw_op_args){params, args->inputs, TW_ATTENTION_GRADIENT}, forward,
                               err));
    tw_shape result = result_shape(params, forward[0].shape);
    for (int i = TW_ATTENTION_GRADIENT; i < TW_ATTENTION_BACKWARD_INPUT_COUNT; i++) {
        const char *role = roles[i - TW_ATTENTION_GRADIENT];
        const tw_view *input = &args->inputs[i];
        const tw_shape *wanted = i == TW_ATTENTION_LOG_SUMS ? &forward[1].shape : &result;
        if (!tw_view_is_present(input) || !tw_shape_equal(&input->shape, wanted))
            return tw_fail(err, TW_ERR_INVALID, "the %s must be %s, not %s", role,
                           tw_shape_text(wanted).text, tw_shape_text(&input->shape).text);
        TW_TRY(tw_op_check_float(role, input->dtype, err));
    }
    for (int i = TW_ATTENTION_QUERIES; i <= TW_ATTENTION_VALUES; i++)
        outputs[i] = (tw_type){params->dtype, result_shape(params, args->inputs[i].shape)};
    return TW_OK;
}

static void plan_forward(tw_schedule *schedule, const tw_op_args *args, const tw_view *result,
                         const tw_view *log_sums)
{
    tw_view operands[TW_ATTENTION_INPUT_COUNT + 2];
    tw_shape scores = shape_of_scores(args);
    for (int i = 0; i < TW_ATTENTION_INPUT_COUNT; i++) {
        operands[i] = input_of(args, i);
        if (covers_scores(i) && tw_view_is_present(&operands[i]))
            operands[i] = tw_view_broadcast(&operands[i], &scores);
    }
    operands[TW_ATTENTION_INPUT_COUNT] = by_heads(args->params, result);
    operands[TW_ATTENTION_INPUT_COUNT + 1] = log_sums ? *log_sums : (tw_view){0};
    tw_plan_attention(schedule, args->params, operands, scores.dims[3]);
}

static void attention_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    plan_forward(schedule, args, &outputs[0], NULL);
}

static void with_log_sums_plan(tw_schedule *schedule, const tw_op_args *args,
                               const tw_view *outputs)
{
    plan_forward(schedule, args, &outputs[0], &outputs[1]);
}

static void backward_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    tw_view operands[TW_ATTENTION_BACKWARD_INPUT_COUNT + 3], *mask = &operands[TW_ATTENTION_MASK];
    for (int i = 0; i < TW_ATTENTION_BACKWARD_INPUT_COUNT; i++)
        operands[i] = args->inputs[i];
    tw_shape scores = shape_of_scores(&(tw_op_args){NULL, args->inputs, TW_ATTENTION_GRADIENT});
    if (tw_view_is_present(mask))
        *mask = tw_view_broadcast(mask, &scores);
    for (int i = 0; i < 3; i++)
        operands[TW_ATTENTION_BACKWARD_INPUT_COUNT + i] = by_heads(args->params, &outputs[i]);
    tw_plan_attention_backward(schedule, args->params, operands);
}

static void set_dtype(void *params, tw_dtype dtype)
{
    ((tw_attention_params *)params)->dtype = dtype;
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
    .set_dtype = set_dtype,
};

const tw_op_def tw_op_attention_with_log_sums = {
    .name = "attention_with_log_sums",
    .params_size = sizeof(tw_attention_params),
    .min_inputs = TW_ATTENTION_MASK,
    .max_inputs = TW_ATTENTION_INPUT_COUNT,
    .output_count = 2,
    .first_result_only = &tw_op_attention,
    .infer = with_log_sums_infer,
    .plan = with_log_sums_plan,
};

const tw_op_def tw_op_attention_backward = {
    .name = "attention_backward",
    .params_size = sizeof(tw_attention_params),
    .min_inputs = TW_ATTENTION_MASK,
    .max_inputs = TW_ATTENTION_BACKWARD_INPUT_COUNT,
    .output_count = 3,
    .infer = backward_infer,
    .plan = backward_plan,
};
