/* Inputs and states that a run writes. */
#include "calling.h"
#include "check.h"
#include "tilework/tilework.h"

static const tw_type square = {TW_FLOAT32, {2, {2, 2}}};

static bool holds(const float *values, float a, float b, float c, float d)
{
    return values[0] == a && values[1] == b && values[2] == c && values[3] == d;
}

/* total, x = total + x, transposed(total) */
static tw_program *compile_exchange(tw_weights *weights)
{
    tw_graph *graph;
    tw_value x, total;
    CHECK_OK(tw_graph_create(&graph, &err));
    CHECK_OK(tw_graph_add_input(graph, "x", square, &x, &err));
    CHECK_OK(tw_graph_add_state(graph, "total", square, &total, &err));
    tw_value sum = add_op(graph, "add", TW_ARGS(TW_VALUE(total), TW_VALUE(x)));
    CHECK_OK(tw_graph_add_update(graph, total, sum, &err));
    CHECK_OK(tw_graph_add_update(graph, x, add_op(graph, "t", TW_ARGS(TW_VALUE(total))), &err));
    tw_program *program;
    CHECK_OK(tw_program_compile(graph, weights, NULL, &program, &err));
    tw_graph_destroy(graph);
    return program;
}

static void every_update_sees_the_old_values(void)
{
    float total[] = {1, 2, 3, 4}, x[] = {10, 20, 30, 40};
    tw_weights *weights;
    CHECK_OK(tw_weights_create(&weights, &err));
    tw_program *program = compile_exchange(weights);
    tw_array input = tw_array_dense(x, square), state = tw_array_dense(total, square);
    CHECK(tw_program_run(program, &input, 1, NULL, 0, NULL) == TW_ERR_INVALID);
    CHECK_OK(tw_weights_bind(weights, "total", &state, &err));

    CHECK_OK(tw_program_run(program, &input, 1, NULL, 0, &err));
    CHECK(holds(total, 11, 22, 33, 44) && holds(x, 1, 3, 2, 4));

    tw_array transposed = {x, square, {1, 2}};
    CHECK_OK(tw_program_run(program, &transposed, 1, NULL, 0, &err));
    CHECK(holds(total, 12, 24, 36, 48) && holds(x, 11, 22, 33, 44));

    tw_array repeated = {x, square, {0, 1}};
    CHECK(tw_program_run(program, &repeated, 1, NULL, 0, NULL) == TW_ERR_INVALID);
    CHECK(holds(total, 12, 24, 36, 48));
    tw_program_destroy(program);
    tw_weights_release(weights);
}

static void only_inputs_and_states_are_updated_and_only_once(void)
{
    tw_graph *graph;
    tw_value x, weight, state;
    CHECK_OK(tw_graph_create(&graph, &err));
    CHECK_OK(tw_graph_add_input(graph, "x", square, &x, &err));
    CHECK_OK(tw_graph_add_weight(graph, "w", square, &weight, &err));
    CHECK(tw_graph_add_state(graph, "w", square, &state, NULL) == TW_ERR_INVALID);
    tw_value sum = add_op(graph, "sum", TW_ARGS(TW_VALUE(x)));
    CHECK(tw_graph_add_update(graph, weight, x, NULL) == TW_ERR_INVALID);
    CHECK(tw_graph_add_update(graph, x, sum, NULL) == TW_ERR_INVALID);
    CHECK(tw_graph_add_update(graph, x, 99, NULL) == TW_ERR_INVALID);
    CHECK_OK(tw_graph_add_update(graph, x, weight, &err));
    CHECK(tw_graph_add_update(graph, x, weight, NULL) == TW_ERR_INVALID);
    tw_graph_destroy(graph);
}

RUN_TESTS(every_update_sees_the_old_values, only_inputs_and_states_are_updated_and_only_once)
