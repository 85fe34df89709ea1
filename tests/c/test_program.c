/* Graphs, weights and programs through the C API, and what they share behind it. */
#include <math.h>
#include <pthread.h>

#include "calling.h"
#include "check.h"
#include "graph/passes.h"
#include "graph/weights.h"
#include "support.h"
#include "tilework/tilework.h"

static const tw_type weight_type = {TW_FLOAT32, {2, {2, 3}}};

/* relu(x * transposed(2 * w)), for `rows` rows of three. */
static tw_program *compile_layer(tw_weights *weights, int64_t rows)
{
    tw_graph *graph;
    tw_value x, w;
    CHECK_OK(tw_graph_create(&graph, &err));
    CHECK_OK(tw_graph_add_input(graph, "x", (tw_type){TW_FLOAT32, TW_SHAPE(rows, 3)}, &x, &err));
    CHECK_OK(tw_graph_add_weight(graph, "w", weight_type, &w, &err));
    w = add_op(graph, "mul", TW_ARGS(TW_VALUE(w), TW_INT(2)));
    x = add_op(graph, "linear", TW_ARGS(TW_VALUE(x), TW_VALUE(w)));
    CHECK_OK(tw_graph_add_output(graph, add_op(graph, "relu", TW_ARGS(TW_VALUE(x))), &err));
    tw_program *program;
    CHECK_OK(tw_program_compile(graph, weights, NULL, &program, &err));
    tw_graph_destroy(graph);
    return program;
}

/* Every row of the input is 1, 2, 3. Gives whether every row of the result is `first`, `second`. */
static bool gives(tw_program *program, float first, float second)
{
    tw_array input = {(float[]){1, 2, 3}, .strides = {0, 1}};
    tw_type type;
    CHECK(tw_program_get_input(program, 0, &input.type) &&
          tw_program_get_output(program, 0, &type));
    float *result = calloc((size_t)tw_shape_count(&type.shape), sizeof(float));
    tw_array output = tw_array_dense(result, type);
    bool right = result && tw_program_run(program, &input, 1, &output, 1, NULL) == TW_OK;
    for (int64_t row = 0; row < type.shape.dims[0] && right; row++)
        right = result[2 * row] == first && result[2 * row + 1] == second;
    free(result);
    return right;
}

static tw_weights *bound_to(float *values)
{
    tw_weights *weights;
    tw_array array = tw_array_dense(values, weight_type);
    CHECK_OK(tw_weights_create(&weights, &err));
    CHECK_OK(tw_weights_bind(weights, "w", &array, &err));
    return weights;
}

static void shapes_share_packed_weights_and_see_changes(void)
{
    float values[] = {1, 1, 1, 0, 0, -1};
    tw_weights *weights = bound_to(values);
    tw_program *small = compile_layer(weights, 1), *large = compile_layer(weights, 50);
    CHECK(weights->derived_count == 1 && weights->derived[0].users == 2);
    CHECK(gives(small, 12, 0));
    values[5] = 1;
    CHECK(gives(large, 12, 0)); /* packed once, before the change */
    tw_weights_notice_changes(weights);
    CHECK(gives(large, 12, 6) && gives(small, 12, 6));

    tw_array columns = {values, weight_type, {1, 2}};
    CHECK_OK(tw_weights_bind(weights, "w", &columns, &err));
    tw_weights_release(weights);
    CHECK(gives(small, 6, 8));
    tw_program_destroy(small);
    CHECK(gives(large, 6, 8));
    tw_program_destroy(large);
}

static void *run_often(void *program)
{
    for (int i = 0; i < 20; i++)
        CHECK(gives(program, 12, 0));
    return NULL;
}

static void programs_run_from_several_threads(void)
{
    float values[] = {1, 1, 1, 0, 0, -1};
    tw_weights *weights[] = {bound_to(values), bound_to(values)};
    tw_program *programs[] = {compile_layer(weights[0], 20000), compile_layer(weights[1], 20000)};
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], NULL, run_often, programs[i % 2]) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 2; i++) {
        tw_program_destroy(programs[i]);
        tw_weights_release(weights[i]);
    }
}

static void a_wrong_run_is_explained(void)
{
    tw_weights *weights;
    CHECK_OK(tw_weights_create(&weights, &err));
    tw_program *program = compile_layer(weights, 1);
    float memory[6] = {0};
    tw_array input = tw_array_dense(memory, (tw_type){TW_FLOAT32, TW_SHAPE(1, 3)});
    tw_array output = tw_array_dense(memory + 3, (tw_type){TW_FLOAT32, TW_SHAPE(1, 2)});
    CHECK_FAILS(tw_program_run(program, &input, 1, &output, 1, &err), TW_ERR_INVALID,
                "'w' has no values");
    CHECK_OK(tw_weights_bind(weights, "w", &input, &err));
    CHECK_FAILS(tw_program_prepare(program, &err), TW_ERR_INVALID, "compiled as float32 [2, 3]");
    CHECK_FAILS(tw_program_run(program, NULL, 0, &output, 1, &err), TW_ERR_INVALID,
                "takes 1: x (float32 [1, 3])");
    CHECK_FAILS(tw_program_run(program, &output, 1, &output, 1, &err), TW_ERR_INVALID,
                "input 0 (x): got float32 [1, 2]");
    output.strides[1] = 2;
    CHECK_FAILS(tw_program_run(program, &input, 1, &output, 1, &err), TW_ERR_INVALID, "not dense");
    input.data = NULL;
    CHECK_FAILS(tw_program_run(program, &input, 1, &output, 1, &err), TW_ERR_INVALID, "NULL");
    tw_program_destroy(program);
    tw_weights_release(weights);
}

static tw_arg any_scalar(const tw_graph *graph)
{
    static const int64_t extremes[] = {INT64_MIN, INT64_MAX, INT32_MAX, -9, 9};
    const tw_arg choices[] = {
        TW_NONE,
        TW_VALUE((tw_value)pick(1, (int64_t)graph->value_count - 1)),
        TW_INT(pick(-2, 3)),
        TW_INT(pick(0, 2)),
        TW_INT(extremes[pick(0, 4)]),
        TW_FLOAT(pick(0, 3) ? 2 : NAN),
        TW_STRING("same"),
        TW_DTYPE((tw_dtype)pick(0, TW_DTYPE_COUNT)),
    };
    return choices[pick(0, 1) ? pick(1, 3) : pick(0, 7)];
}

static void try_any_op(tw_graph *graph, size_t op_count)
{
    tw_arg args[8], items[8][4];
    size_t count = (size_t)pick(1, pick(1, 8));
    for (size_t i = 0; i < count; i++) {
        for (int k = 0; k < 4; k++)
            items[i][k] = any_scalar(graph);
        tw_arg list = {TW_ARG_LIST, .list = {items[i], (size_t)pick(0, 4)}};
        args[i] = i == 0 && pick(0, 9)
                      ? TW_VALUE((tw_value)pick(1, (int64_t)graph->value_count - 1))
                  : pick(0, 3) ? any_scalar(graph)
                               : list;
    }
    const char *name = tw_graph_op_name((size_t)pick(0, (int64_t)op_count - 1));
    tw_value results[3];
    if (tw_graph_add_op(graph, name, args, count, results, (size_t)pick(1, 3), &err) != TW_OK)
        CHECK(strstr(err.message, name));
    else
        CHECK_OK(tw_graph_add_output(graph, results[0], &err));
}

/* Under the sanitizers this also shows that no argument leads to undefined behaviour. */
static void any_arguments_give_an_error_or_a_graph_that_compiles(void)
{
    size_t op_count = 0;
    while (tw_graph_op_name(op_count))
        op_count++;
    for (int round = 0; round < 1500; round++) {
        tw_graph *graph;
        tw_value value;
        CHECK_OK(tw_graph_create(&graph, &err));
        for (int i = 0; i < 4; i++) {
            tw_type type = {
                (tw_dtype[]){TW_FLOAT32, TW_FLOAT32, TW_BFLOAT16, TW_INT64, TW_BOOL}[pick(0, 4)],
                {.rank = pick(0, 1) ? 4 : pick(0, 8)}};
            for (int64_t axis = 0; axis < type.shape.rank; axis++)
                type.shape.dims[axis] = pick(0, 3) ? 2 : pick(0, 3);
            CHECK_OK((i % 2 ? tw_graph_add_input : tw_graph_add_weight)(
                graph, (char[]){(char)('a' + i), 0}, type, &value, &err));
        }
        CHECK_OK(tw_graph_add_output(graph, value, &err));
        for (int i = 0; i < 60; i++)
            try_any_op(graph, op_count);
        tw_weights *weights;
        tw_program *program;
        CHECK_OK(tw_weights_create(&weights, &err));
        tw_status status = tw_program_compile(graph, weights, NULL, &program, &err);
        CHECK(status == TW_OK || status == TW_ERR_CARD_LIMIT);
        tw_program_destroy(program);
        tw_weights_release(weights);
        tw_graph_destroy(graph);
    }
}

static void an_argument_that_a_row_lacks_is_refused(void)
{
    tw_graph *graph;
    tw_value x;
    CHECK_OK(tw_graph_create(&graph, &err));
    CHECK_OK(tw_graph_add_input(graph, "x", weight_type, &x, &err));
    tw_arg args[] = {TW_VALUE(x), {TW_ARG_INT, "decimals", .integer = 1}};
    CHECK_FAILS(tw_graph_add_op(graph, "floor", args, 2, &x, 1, &err), TW_ERR_UNSUPPORTED,
                "'decimals'");
    CHECK_FAILS(tw_graph_add_op(graph, "relu", TW_ARGS(TW_VALUE(99)), &x, 1, &err), TW_ERR_INVALID,
                "not a value");
    tw_graph_destroy(graph);
}

static tw_status two_scalars(const tw_op_args *args, tw_type *outputs, tw_error *error)
{
    (void)args, (void)error;
    outputs[0] = (tw_type){TW_FLOAT32};
    outputs[1] = (tw_type){TW_INT64};
    return TW_OK;
}

static void random_ops_are_neither_merged_nor_constant(void)
{
    static const tw_op_def draw = {
        .name = "draw", .output_count = 2, .is_random = true, .infer = two_scalars};
    tw_graph *graph, *simplified;
    CHECK_OK(tw_graph_create(&graph, &err));
    for (int i = 0; i < 3; i++) {
        tw_value first;
        CHECK_OK(tw_graph_add_node(graph, &draw, NULL, NULL, 0, &first, &err));
        if (i < 2)
            CHECK_OK(tw_graph_add_output(graph, first + i, &err));
    }
    CHECK_OK(tw_graph_simplify(graph, &simplified, &err));
    const tw_value_info *second = &simplified->values[simplified->outputs[1]];
    CHECK(simplified->node_count == 2 && second->type.dtype == TW_INT64 && !second->is_constant);
    tw_graph_destroy(graph);
    tw_graph_destroy(simplified);
}

RUN_TESTS(shapes_share_packed_weights_and_see_changes, programs_run_from_several_threads,
          a_wrong_run_is_explained, any_arguments_give_an_error_or_a_graph_that_compiles,
          an_argument_that_a_row_lacks_is_refused, random_ops_are_neither_merged_nor_constant)
