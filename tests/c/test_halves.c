/* A run in two halves. */
#include "calling.h"
#include "check.h"
#include "support.h"
#include "tilework/tilework.h"

static const tw_type pair = {TW_FLOAT32, {1, {2}}};

/* Of x and y, with s = x * x: s + x, x itself, and s * y. */
static tw_program *compile_three(void)
{
    tw_graph *graph;
    tw_weights *weights;
    tw_program *program;
    tw_value x, y;
    CHECK_OK(tw_graph_create(&graph, &err));
    CHECK_OK(tw_graph_add_input(graph, "x", pair, &x, &err));
    CHECK_OK(tw_graph_add_input(graph, "y", pair, &y, &err));
    tw_value square = add_op(graph, "mul", TW_ARGS(TW_VALUE(x), TW_VALUE(x)));
    CHECK_OK(tw_graph_add_output(
        graph, add_op(graph, "add", TW_ARGS(TW_VALUE(square), TW_VALUE(x))), &err));
    CHECK_OK(tw_graph_add_output(graph, x, &err));
    CHECK_OK(tw_graph_add_output(
        graph, add_op(graph, "mul", TW_ARGS(TW_VALUE(square), TW_VALUE(y))), &err));
    CHECK_OK(tw_weights_create(&weights, &err));
    CHECK_OK(tw_program_compile(graph, weights, NULL, &program, &err));
    tw_weights_release(weights);
    tw_graph_destroy(graph);
    return program;
}

static void the_second_half_finds_what_the_first_left(void)
{
    tw_program *program = compile_three();
    float x[] = {2, 3}, y[] = {0, 0}, results[3][2] = {0};
    tw_array in[] = {tw_array_dense(x, pair), tw_array_dense(y, pair)}, out[3];
    for (int i = 0; i < 3; i++)
        out[i] = tw_array_dense(results[i], pair);

    CHECK_OK(tw_program_begin(program, in, 1, out, 2, &err));
    CHECK(results[0][0] == 6 && results[0][1] == 12 && results[1][1] == 3 && results[2][0] == 0);
    y[0] = 10;
    y[1] = 100;
    CHECK_FAILS(tw_program_finish(program, in, 2, out + 2, 1, &err), TW_ERR_INVALID, "no run");
    CHECK_OK(tw_program_finish(program, in + 1, 1, out + 2, 1, &err));
    CHECK(results[2][0] == 40 && results[2][1] == 900);

    CHECK_FAILS(tw_program_finish(program, in + 1, 1, out + 2, 1, &err), TW_ERR_INVALID, "no run");
    CHECK_OK(tw_program_begin(program, in, 1, out, 2, &err));
    CHECK_OK(tw_program_run(program, in, 2, out, 3, &err));
    CHECK_FAILS(tw_program_finish(program, in + 1, 1, out + 2, 1, &err), TW_ERR_INVALID, "no run");
    CHECK_FAILS(tw_program_begin(program, in, 1, out, 3, &err), TW_ERR_INVALID, "cannot pause");
    CHECK_FAILS(tw_program_begin(program, in, 3, out, 1, &err), TW_ERR_INVALID, "takes 2");
    tw_program_destroy(program);
}

RUN_TESTS(the_second_half_finds_what_the_first_left)
