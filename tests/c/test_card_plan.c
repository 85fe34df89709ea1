/* A card plan's calls, made on real tensors, give the host plan's values and the dry run's peaks.
 */
#include <math.h>

#include "base/numbers.h"
#include "check.h"
#include "device/device.h"
#include "graph/attention.h"
#include "graph/passes.h"
#include "ops/images.h"
#include "ops/indexing.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/rearrange.h"
#include "ops/scan.h"
#include "program/card/steps.h"
#include "support.h"

/* A graph with one input, grown one primitive at a time. */
typedef struct model {
    tw_graph *graph;
    tw_weights *weights;
    tw_array input;
    void *weight_values[32];
    int weight_count;
    tw_value last;
    bool narrows; /* the card rounds to bfloat16 */
} model;

static tw_array random_array(tw_shape shape)
{
    tw_view view = dense_tensor(TW_FLOAT32, shape);
    for (int64_t i = 0; i < tw_shape_count(&shape); i++)
        set(&view, i, (double)pick(-1000, 1000) / 1000);
    return tw_array_dense(view.data, tw_view_type(&view));
}

static model begin(tw_shape shape)
{
    model m = {.input = random_array(shape)};
    CHECK_OK(tw_graph_create(&m.graph, &err));
    CHECK_OK(tw_weights_create(&m.weights, &err));
    CHECK_OK(tw_graph_add_input(m.graph, "x", m.input.type, &m.last, &err));
    return m;
}

static tw_value weight(model *m, tw_shape shape)
{
    char name[] = {(char)('A' + m->weight_count), '\0'};
    tw_array array = random_array(shape);
    tw_value value = TW_NO_VALUE;
    CHECK_OK(tw_graph_add_weight(m->graph, name, array.type, &value, &err));
    CHECK_OK(tw_weights_bind(m->weights, name, &array, &err));
    m->weight_values[m->weight_count++] = array.data;
    return value;
}

static tw_shape shape_of(const model *m)
{
    return tw_graph_value_type(m->graph, m->last).shape;
}

static void add(model *m, const tw_op_def *op, const void *params, const tw_value *inputs,
                int count)
{
    CHECK_OK(tw_graph_add_node(m->graph, op, params, inputs, count, &m->last, &err));
}

static void apply(model *m, const tw_op_def *op, const void *params)
{
    add(m, op, params, (tw_value[]){m->last}, 1);
}

static int64_t any_axis(const model *m)
{
    return pick(0, shape_of(m).rank - 1);
}

static void add_permute(model *m)
{
    tw_permute_params params = {0};
    for (int64_t axis = 0; axis < shape_of(m).rank; axis++) {
        int64_t other = pick(0, axis);
        params.order[axis] = params.order[other];
        params.order[other] = axis;
    }
    apply(m, &tw_op_permute, &params);
}

static void add_reshape(model *m)
{
    tw_shape_params params = {shape_of(m)};
    int64_t from = any_axis(m), to = any_axis(m), moved = params.shape.dims[from];
    params.shape.dims[from] = 1;
    params.shape.dims[to] *= moved;
    apply(m, &tw_op_reshape, &params);
}

static void add_slice(model *m)
{
    tw_slice_params params = {.axis = any_axis(m), .step = pick(1, 2)};
    int64_t size = shape_of(m).dims[params.axis];
    params.start = pick(0, size - 1);
    params.count = pick(1, tw_div_up(size - params.start, params.step));
    apply(m, &tw_op_slice, &params);
}

static void add_concat(model *m)
{
    tw_concat_params params = {any_axis(m)};
    tw_shape other = shape_of(m);
    other.dims[params.axis] = pick(0, 2);
    add(m, &tw_op_concat, &params, (tw_value[]){weight(m, other), m->last}, 2);
}

static void add_pad(model *m)
{
    tw_pad_params params = {.value.real = 0.5};
    params.before[any_axis(m)] = pick(0, 1);
    params.after[any_axis(m)] = pick(0, 2);
    apply(m, &tw_op_pad, &params);
}

static void add_broadcast(model *m)
{
    tw_shape_params params = {shape_of(m)};
    int64_t *size = &params.shape.dims[any_axis(m)];
    *size = *size == 1 ? 3 : *size;
    apply(m, &tw_op_broadcast, &params);
}

static void add_flip(model *m)
{
    apply(m, &tw_op_flip, &(tw_flip_params){(int32_t)pick(1, (1 << shape_of(m).rank) - 1)});
}

static void add_set_slice(model *m)
{
    tw_slice_params params = {.axis = any_axis(m), .step = 1};
    tw_shape part = shape_of(m);
    params.start = pick(0, part.dims[params.axis] - 1);
    params.count = part.dims[params.axis] = pick(0, part.dims[params.axis] - params.start);
    add(m, &tw_op_set_slice, &params, (tw_value[]){m->last, weight(m, part)}, 2);
}

static tw_value any_index(model *m, tw_index_params params, tw_shape shape)
{
    tw_value floats = weight(m, shape), index = TW_NO_VALUE;
    int64_t size = shape_of(m).dims[params.axis];
    for (int64_t i = 0; i < tw_shape_count(&shape); i++)
        ((float *)m->weight_values[m->weight_count - 1])[i] =
            (float)pick(params.counts_back ? -size : 0, size - 1);
    CHECK_OK(tw_graph_add_node(m->graph, &tw_op_copy, &(tw_copy_params){TW_INT64}, &floats, 1,
                               &index, &err));
    return index;
}

static void add_indexing(model *m)
{
    tw_scatter_params params = {{(int32_t)any_axis(m), (int32_t)pick(0, 1)}};
    tw_shape part = shape_of(m);
    part.dims[params.index.axis] = pick(1, 4);
    int64_t kind = pick(0, 2);
    tw_value inputs[] = {m->last, any_index(m, params.index, kind ? part : TW_SHAPE(pick(1, 4))),
                         weight(m, part)};
    const tw_op_def *ops[] = {&tw_op_index_select, &tw_op_gather, &tw_op_scatter};
    m->narrows |= kind == 0;
    add(m, ops[kind], &params, inputs, ops[kind]->min_inputs);
}

static void add_binary(model *m)
{
    tw_shape other = shape_of(m);
    for (int64_t axis = 0; axis < other.rank; axis++)
        other.dims[axis] = pick(0, 1) ? other.dims[axis] : 1;
    tw_elementwise_params params = {tw_expr_of(TW_FN_SUB, 2, NULL), TW_FLOAT32};
    add(m, &tw_op_elementwise, &params, (tw_value[]){weight(m, other), m->last}, 2);
}

/* tanh(0.25 - x) where x is positive, and x elsewhere. */
static void add_expression(model *m)
{
    tw_elementwise_params params = {.expr.input_count = 1, .dtype = TW_FLOAT32};
    tw_expr *expr = &params.expr;
    int quarter = tw_expr_constant(expr, (tw_scalar){0.25});
    int curve =
        tw_expr_apply(expr, TW_FN_TANH, tw_expr_apply(expr, TW_FN_SUB, quarter, 0, 0), 0, 0);
    tw_expr_apply(expr, TW_FN_WHERE, tw_expr_apply(expr, TW_FN_GT, 0, quarter, 0), curve, 0);
    apply(m, &tw_op_elementwise, &params);
}

static void add_reduce(model *m)
{
    tw_reduce_params params = {.fn = pick(0, 1) ? TW_FN_ADD : TW_FN_MAXIMUM, .dtype = TW_FLOAT32};
    params.mean = params.fn == TW_FN_ADD && pick(0, 1);
    params.axes = 1 << any_axis(m);
    params.axes |= 1 << any_axis(m);
    apply(m, &tw_op_reduce, &params);
}

static void add_softmax(model *m)
{
    tw_softmax_params params = {.axis = (int32_t)any_axis(m)};
    params.log = (int32_t)pick(0, 1);
    apply(m, &tw_op_softmax, &params);
}

static void add_matmul(model *m)
{
    tw_shape other = shape_of(m);
    if (other.rank < 2)
        return;
    for (int64_t axis = 0; axis < other.rank - 2; axis++)
        other.dims[axis] = pick(0, 1) ? other.dims[axis] : 1;
    other.dims[other.rank - 2] = other.dims[other.rank - 1];
    int64_t columns = other.dims[other.rank - 1] = pick(1, 5);
    tw_value inputs[TW_PRODUCT_INPUT_COUNT] = {m->last, weight(m, other)};
    inputs[TW_PRODUCT_BIAS] = pick(0, 1) ? weight(m, TW_SHAPE(columns)) : TW_NO_VALUE;
    add(m, &tw_op_matmul, &(tw_epilogue){.dtype = TW_FLOAT32}, inputs, TW_PRODUCT_INPUT_COUNT);
}

static tw_window any_window(const model *m)
{
    tw_window window = {0};
    for (int axis = 0; axis < 2; axis++) {
        window.size[axis] = pick(1, tw_min(3, shape_of(m).dims[1 + axis]));
        window.stride[axis] = pick(1, 2);
        window.dilation[axis] = 1;
        window.pad_before[axis] = window.pad_after[axis] = pick(0, window.size[axis] / 2);
    }
    return window;
}

static void add_conv(model *m)
{
    int64_t channels = shape_of(m).dims[3];
    tw_conv2d_params params = {.epilogue.dtype = TW_FLOAT32, .window = any_window(m)};
    params.groups = pick(0, 1) ? channels : 1;
    int64_t outputs = params.groups * pick(1, 3), *size = params.window.size;
    tw_value inputs[TW_PRODUCT_INPUT_COUNT] = {
        m->last, weight(m, TW_SHAPE(outputs, channels / params.groups, size[0], size[1]))};
    inputs[TW_PRODUCT_BIAS] = pick(0, 1) ? weight(m, TW_SHAPE(outputs)) : TW_NO_VALUE;
    add(m, &tw_op_conv2d, &params, inputs, TW_PRODUCT_INPUT_COUNT);
}

static void add_pool(model *m)
{
    tw_pool2d_params params = {.window = any_window(m)};
    params.average = (int32_t)pick(0, 1);
    params.ceil_mode = (int32_t)pick(0, 1);
    params.count_padding = (int32_t)pick(0, 1);
    apply(m, &tw_op_pool2d, &params);
    m->narrows = true;
}

/* The memory of the input and of every constant, indexed by value. */
static void **constants_of(const model *m, const tw_graph *graph)
{
    void **values = (void **)calloc(graph->value_count, sizeof(void *));
    CHECK(values != NULL);
    for (size_t i = 1; i < graph->value_count; i++) {
        const tw_value_info *info = &graph->values[i];
        const tw_node *node = tw_graph_producer(graph, (tw_value)i);
        if (!node) {
            values[i] = info->is_constant ? m->weight_values[info->name[0] - 'A'] : m->input.data;
        } else if (info->is_constant) {
            tw_view inputs[TW_EXPR_MAX_INPUTS] = {0};
            for (int k = 0; k < node->input_count; k++)
                if (node->inputs[k])
                    inputs[k] =
                        tw_view_dense(values[node->inputs[k]], graph->values[node->inputs[k]].type);
            tw_view output = dense_tensor(info->type.dtype, info->type.shape);
            CHECK_OK(tw_op_run(node->op, &(tw_op_args){node->params, inputs, node->input_count},
                               &output, &err));
            values[i] = output.data;
        }
    }
    return values;
}

static void expect_close(const tw_array *expected, const tw_array *actual, double tolerance)
{
    const float *wanted = expected->data, *got = actual->data;
    int64_t count = tw_shape_count(&expected->type.shape);
    double scale = 1;
    for (int64_t i = 0; i < count; i++)
        if (fabsf(wanted[i]) > scale) /* a loop of fmax crashes GCC 12 for aarch64 */
            scale = fabsf(wanted[i]);
    for (int64_t i = 0; i < count; i++)
        CHECK(fabsf(wanted[i] - got[i]) <= tolerance * scale);
}

/* Returns how many of the plan's calls are `op`. */
static int check_and_destroy(model *m, const char *op)
{
    const tw_compile_options options = {.card = "n150"};
    tw_array expected = random_array(shape_of(m)), actual = random_array(shape_of(m));
    tw_program *program = NULL;
    CHECK_OK(tw_graph_add_output(m->graph, m->last, &err));
    CHECK_OK(tw_program_compile(m->graph, m->weights, &options, &program, &err));
    CHECK_OK(tw_program_run(program, &m->input, 1, &expected, 1, &err));

    tw_graph *simple = NULL;
    tw_card_plan *plan = NULL;
    tw_device *device = NULL;
    CHECK_OK(tw_graph_simplify(m->graph, &simple, &err));
    CHECK_OK(tw_card_plan_create(simple, &options, &plan, &err));
    CHECK_OK(tw_device_open(&(tw_device_options){"n150", TW_PLAN_L1_SMALL_SIZE}, &device, &err));
    void **values = constants_of(m, simple);
    CHECK_OK(tw_card_plan_run(plan, device, values, &actual, &err));
    expect_close(&expected, &actual, m->narrows ? 0x1p-7 : 1e-5);

    tw_program_memory planned = tw_program_get_memory(program);
    tw_device_clear_programs(device); /* their tables stay otherwise */
    tw_device_info used = tw_device_get_info(device);
    CHECK(used.dram_peak == planned.dram_peak && used.l1_peak == planned.l1_peak);
    CHECK(used.dram_peak > 0 && used.dram_used == 0);
    int calls = 0;
    tw_card_step step;
    for (size_t i = 0; tw_card_plan_step(plan, i, &step); i++)
        calls += strcmp(step.op, op) == 0;

    free((void *)values);
    tw_device_release(device);
    tw_card_plan_destroy(plan);
    tw_graph_destroy(simple);
    tw_program_destroy(program);
    tw_weights_release(m->weights);
    tw_graph_destroy(m->graph);
    free_tensors();
    return calls;
}

static void test_random_graphs_of_any_rank(void)
{
    void (*const layers[])(model *) = {
        add_permute, add_reshape, add_slice,   add_concat, add_pad,  add_broadcast, add_expression,
        add_binary,  add_reduce,  add_softmax, add_matmul, add_flip, add_set_slice, add_indexing};
    for (int round = 0; round < 300; round++) {
        tw_shape shape = {.rank = pick(1, TW_MAX_RANK)};
        for (int64_t axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = pick(1, shape.rank > 2 ? 3 : 40);
        model m = begin(shape);
        for (int64_t depth = pick(1, 4); depth > 0; depth--)
            layers[pick(0, TW_COUNT_OF(layers) - 1)](&m);
        CHECK(check_and_destroy(&m, "ttnn.from_device") == 0);
    }
}

static void test_rows_are_added_by_the_gradient_of_an_embedding(void)
{
    model m = begin(TW_SHAPE(50, 64));
    tw_scatter_params params = {.mode = TW_SCATTER_ADD};
    tw_value inputs[] = {m.last, any_index(&m, params.index, TW_SHAPE(32, 1)),
                         weight(&m, TW_SHAPE(32, 64))};
    add(&m, &tw_op_scatter, &params, inputs, 3);
    m.narrows = true;
    CHECK(check_and_destroy(&m, "ttnn.embedding_bw") == 1);
}

static void test_random_image_networks(void)
{
    for (int round = 0; round < 60; round++) {
        tw_shape shape = {.rank = 4};
        for (int64_t axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = pick(1, axis ? 12 : 3);
        model m = begin(shape);
        add_conv(&m);
        add_expression(&m);
        add_conv(&m);
        if (round % 2)
            add_pool(&m);
        CHECK(check_and_destroy(&m, "ttnn.conv2d") == 2);
    }
}

/* A weight that depends on the input, which ttnn.conv2d cannot take. */
static tw_value live_weight(model *m, tw_shape shape)
{
    tw_value images = m->last, result;
    apply(m, &tw_op_reduce, &(tw_reduce_params){TW_FN_MAXIMUM, .axes = 15, .dtype = TW_FLOAT32});
    tw_elementwise_params params = {tw_expr_of(TW_FN_MUL, 2, NULL), TW_FLOAT32};
    add(m, &tw_op_elementwise, &params, (tw_value[]){weight(m, shape), m->last}, 2);
    result = m->last;
    m->last = images;
    return result;
}

static void test_windows_are_expanded_tap_by_tap(void)
{
    for (int round = 0; round < 100; round++) {
        int64_t groups = pick(1, 3), width = pick(1, 2), outputs = groups * pick(1, 2);
        model m = begin(TW_SHAPE(2, pick(5, 9), 7, groups * width));
        tw_conv_transpose2d_params params = {{{.dtype = TW_FLOAT32}, any_window(&m), groups}};
        tw_window *window = &params.conv.window;
        window->dilation[round % 2] = pick(1, 2);
        tw_shape kernel = TW_SHAPE(outputs, width, window->size[0], window->size[1]);
        tw_value inputs[TW_PRODUCT_INPUT_COUNT] = {m.last, live_weight(&m, kernel)};
        int kind = round / 25;
        if (kind < 3)
            add(&m, kind == 2 ? &tw_op_conv_transpose2d : &tw_op_conv2d, &params, inputs,
                TW_PRODUCT_INPUT_COUNT);
        if (kind == 1)
            add(&m, &tw_op_conv2d_weight_gradient,
                &(tw_conv2d_weight_gradient_params){*window, groups, TW_FLOAT32},
                (tw_value[]){inputs[0], m.last}, 2);
        if (kind == 3) {
            tw_max_pool_gradient_params image = {{shape_of(&m).dims[1], shape_of(&m).dims[2]}};
            window->dilation[0] = window->dilation[1] = 1;
            apply(&m, &tw_op_max_pool2d_indices,
                  &(tw_pool2d_params){*window, .ceil_mode = round % 2});
            add(&m, &tw_op_max_pool_gradient, &image,
                (tw_value[]){weight(&m, shape_of(&m)), m.last}, 2);
        }
        CHECK(check_and_destroy(&m, "ttnn.conv2d") == 0);
    }
}

static void test_images_too_large_for_l1_are_pooled_in_parts(void)
{
    /* A pool pads its one channel to 8 on the way in and to 16 on the way out. */
    const tw_shape shapes[] = {TW_SHAPE(3, 900, 900, 1), TW_SHAPE(1, 5000, 800, 1)};
    for (int32_t is_tall = 0; is_tall < 2; is_tall++) {
        model m = begin(shapes[is_tall]);
        tw_pool2d_params params = {
            .window = {{3, 2}, {1 + is_tall, 1}, {1, 1}, .pad_before = {1}, .pad_after = {1}},
            .average = is_tall,
            .ceil_mode = true};
        apply(&m, &tw_op_pool2d, &params);
        m.narrows = true;
        CHECK(check_and_destroy(&m, is_tall ? "ttnn.avg_pool2d" : "ttnn.max_pool2d") > 1);
    }
}

static void test_a_batch_too_large_for_any_slice_is_convolved_in_parts(void)
{
    const int64_t batches[] = {60000, 60013}; /* the second is prime */
    for (int i = 0; i < 2; i++) {
        model m = begin(TW_SHAPE(batches[i], 3, 3, 2));
        tw_conv2d_params params = {.epilogue.dtype = TW_FLOAT32,
                                   .window = {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}},
                                   .groups = 1};
        tw_value inputs[TW_PRODUCT_INPUT_COUNT] = {m.last, weight(&m, TW_SHAPE(2, 2, 3, 3))};
        add(&m, &tw_op_conv2d, &params, inputs, TW_PRODUCT_INPUT_COUNT);
        CHECK(check_and_destroy(&m, "ttnn.conv2d") > 1);
    }
}

/* Continues from any one result of the primitive. */
static void add_any_result(model *m, const tw_op_def *op, const void *params,
                           const tw_value *inputs, int count)
{
    add(m, op, params, inputs, count);
    m->last += (tw_value)pick(0, op->output_count - 1);
}

static void test_norms_softmaxes_and_their_gradients(void)
{
    for (int round = 0; round < 40; round++) {
        tw_shape shape = TW_SHAPE(2, pick(1, 5), round % 2 ? 64 : 7),
                 rows = TW_SHAPE(2, shape.dims[1]), row = TW_SHAPE(shape.dims[2]);
        model m = begin(shape);
        tw_normalize_params norm = {0.1, (int32_t)pick(0, 1), TW_FLOAT32};
        tw_softmax_params softmax = {(int32_t)any_axis(&m), (int32_t)pick(0, 1)};
        tw_value forward[] = {m.last, weight(&m, row), pick(0, 1) ? weight(&m, row) : TW_NO_VALUE};
        tw_value backward[] = {m.last, weight(&m, shape), weight(&m, rows),
                               norm.removes_mean ? weight(&m, rows) : TW_NO_VALUE, forward[2]};
        int kind = round / 8;
        if (kind < 2)
            add_any_result(&m, kind ? &tw_op_normalize_with_statistics : &tw_op_normalize, &norm,
                           forward, 3);
        else if (kind == 2)
            add_any_result(&m, &tw_op_normalize_backward,
                           &(tw_normalize_backward_params){TW_FLOAT32}, backward, 5);
        else if (kind == 3)
            add(&m, &tw_op_softmax_backward, &softmax, backward, 2);
        else
            apply(&m, &tw_op_softmax, &(tw_softmax_params){softmax.axis, .is_safe = true});
        int fused = check_and_destroy(&m, norm.removes_mean ? "ttnn.layer_norm" : "ttnn.rms_norm");
        CHECK(kind > 0 || fused == round % 2);
    }
}

/* The first query sees no key. */
static tw_value blinding_mask(model *m, int64_t queries, int64_t keys)
{
    tw_value mask = weight(m, TW_SHAPE(queries, keys));
    for (int64_t i = 0; i < keys; i++)
        ((float *)m->weight_values[m->weight_count - 1])[i] = -INFINITY;
    return mask;
}

static void test_attention_and_its_gradient(void)
{
    for (int round = 0; round < 24; round++) {
        tw_shape keys = TW_SHAPE(2, pick(1, 2), pick(1, 9), 8),
                 queries = TW_SHAPE(2, 4, pick(1, 9), 8);
        model m = begin(queries);
        tw_attention_params params = tw_attention_with(0.3, pick(0, 1), TW_FLOAT32);
        tw_value inputs[TW_ATTENTION_INPUT_COUNT] = {
            m.last, weight(&m, keys), weight(&m, keys),
            pick(0, 1) ? blinding_mask(&m, queries.dims[2], keys.dims[2]) : TW_NO_VALUE};
        if (round % 2) {
            add(&m, &tw_op_attention_with_log_sums, &params, inputs, TW_ATTENTION_INPUT_COUNT);
            inputs[TW_ATTENTION_LOG_SUMS] = m.last + 1;
            apply(&m, &tw_op_permute, &(tw_permute_params){{0, 2, 1, 3}});
            inputs[TW_ATTENTION_RESULT] = m.last;
            inputs[TW_ATTENTION_GRADIENT] = weight(&m, queries);
            add_any_result(&m, &tw_op_attention_backward, &params, inputs,
                           TW_ATTENTION_BACKWARD_INPUT_COUNT);
        } else {
            inputs[TW_ATTENTION_KEPT] =
                pick(0, 1) ? weight(&m, TW_SHAPE(keys.dims[2])) : TW_NO_VALUE;
            *(float *)m.weight_values[m.weight_count - 1] = 0;
            add(&m, &tw_op_attention, &params, inputs, TW_ATTENTION_INPUT_COUNT);
        }
        CHECK(check_and_destroy(&m, "ttnn.matmul") >= 2);
    }
}

static void test_bfloat16_attention_is_one_call(void)
{
    for (int is_causal = 0; is_causal < 2; is_causal++) {
        tw_shape keys = TW_SHAPE(2, 2, 32, 32);
        model m = begin(TW_SHAPE(2, 4, 32, 32));
        apply(&m, &tw_op_copy, &(tw_copy_params){TW_BFLOAT16});
        tw_attention_params params = tw_attention_with(0.3, is_causal, TW_BFLOAT16);
        tw_value inputs[] = {m.last, weight(&m, keys), weight(&m, keys),
                             is_causal ? TW_NO_VALUE : blinding_mask(&m, 32, 32)};
        add(&m, &tw_op_attention, &params, inputs, 4);
        apply(&m, &tw_op_copy, &(tw_copy_params){TW_FLOAT32});
        m.narrows = true;
        CHECK(check_and_destroy(&m, "ttnn.transformer.scaled_dot_product_attention") == 1);
    }
}

static void test_a_primitive_without_an_op_is_an_estimate(void)
{
    model m = begin(TW_SHAPE(4, 5));
    CHECK_OK(tw_graph_set_source(m.graph, (tw_source){"model.py", 3}, &err));
    apply(&m, &tw_op_scan, &(tw_scan_params){TW_SCAN_LOG_SUM_EXP, .dtype = TW_FLOAT32});
    CHECK_OK(tw_graph_add_output(m.graph, m.last, &err));
    tw_card_plan *plan = NULL;
    CHECK_FAILS(tw_card_plan_create(m.graph, &(tw_compile_options){"n150", "hifi"}, &plan, &err),
                TW_ERR_INVALID, "LoFi, HiFi2");
    CHECK_OK(tw_card_plan_create(m.graph, &(tw_compile_options){"n150"}, &plan, &err));

    tw_card_step step;
    CHECK(tw_card_plan_step(plan, 1, &step) && step.estimate && step.source.line == 3);
    CHECK(tw_card_plan_memory(plan).dram_peak == 2 * 12 * 4096);
    tw_device *device = NULL;
    CHECK_OK(tw_device_open(NULL, &device, &err));
    void **values = constants_of(&m, m.graph);
    CHECK_FAILS(tw_card_plan_run(plan, device, values, NULL, &err), TW_ERR_UNSUPPORTED,
                "only estimates scan");

    free((void *)values);
    tw_device_release(device);
    tw_card_plan_destroy(plan);
    tw_weights_release(m.weights);
    tw_graph_destroy(m.graph);
    free_tensors();
}

RUN_TESTS(test_random_graphs_of_any_rank, test_rows_are_added_by_the_gradient_of_an_embedding,
          test_random_image_networks, test_windows_are_expanded_tap_by_tap,
          test_images_too_large_for_l1_are_pooled_in_parts,
          test_a_batch_too_large_for_any_slice_is_convolved_in_parts,
          test_norms_softmaxes_and_their_gradients, test_attention_and_its_gradient,
          test_bfloat16_attention_is_one_call, test_a_primitive_without_an_op_is_an_estimate)
