/* Builds a small network that tells vertical stripes from horizontal ones, and runs it. */
#include <stdio.h>
#include <tilework/tilework.h>

#define SIDE 16
#define TRY(call)                                                                                  \
    do {                                                                                           \
        tw_status status = (call);                                                                 \
        if (status != TW_OK)                                                                       \
            return status;                                                                         \
    } while (0)

static const tw_type image_type = {TW_FLOAT32, {4, {1, 1, SIDE, SIDE}}};
static const tw_type filter_type = {TW_FLOAT32, {4, {2, 1, 2, 2}}};
static const tw_type classifier_type = {TW_FLOAT32, {2, {2, 2}}};
static const tw_type result_type = {TW_FLOAT32, {2, {1, 2}}};

/* One filter answers to a change from left to right, the other from top to bottom. */
static float filters[2][1][2][2] = {{{{1, -1}, {1, -1}}}, {{{1, 1}, {-1, -1}}}};
static float classifier[2][2] = {{2, -2}, {-2, 2}};

static tw_status build(tw_graph *graph, tw_error *err)
{
    tw_value x, filter, dense;
    TRY(tw_graph_add_input(graph, "image", image_type, &x, err));
    TRY(tw_graph_add_weight(graph, "filters", filter_type, &filter, err));
    TRY(tw_graph_add_weight(graph, "classifier", classifier_type, &dense, err));
    TRY(tw_graph_add_op(graph, "conv2d", TW_ARGS(TW_VALUE(x), TW_VALUE(filter)), &x, 1, err));
    TRY(tw_graph_add_op(graph, "relu", TW_ARGS(TW_VALUE(x)), &x, 1, err));
    TRY(tw_graph_add_op(graph, "mean", TW_ARGS(TW_VALUE(x), TW_LIST(TW_INT(2), TW_INT(3))), &x, 1,
                        err));
    TRY(tw_graph_add_op(graph, "linear", TW_ARGS(TW_VALUE(x), TW_VALUE(dense)), &x, 1, err));
    TRY(tw_graph_add_op(graph, "softmax", TW_ARGS(TW_VALUE(x), TW_INT(-1)), &x, 1, err));
    return tw_graph_add_output(graph, x, err);
}

static tw_status bind(tw_weights *weights, const char *name, void *data, tw_type type,
                      tw_error *err)
{
    tw_array array = tw_array_dense(data, type);
    return tw_weights_bind(weights, name, &array, err);
}

static tw_status classify(tw_program *program, bool vertical, tw_error *err)
{
    float image[SIDE][SIDE], shares[2];
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            image[y][x] = (float)((vertical ? x : y) % 2);
    tw_array input = tw_array_dense(image, image_type),
             output = tw_array_dense(shares, result_type);
    TRY(tw_program_run(program, &input, 1, &output, 1, err));
    printf("%s stripes: vertical %.3f, horizontal %.3f\n", vertical ? "vertical" : "horizontal",
           shares[0], shares[1]);
    return TW_OK;
}

static tw_status run(tw_graph **graph, tw_weights **weights, tw_program **program, tw_error *err)
{
    TRY(tw_graph_create(graph, err));
    TRY(build(*graph, err));
    TRY(tw_weights_create(weights, err));
    TRY(tw_program_compile(*graph, *weights, NULL, program, err));
    tw_program_memory memory = tw_program_get_memory(*program);
    printf("%s: %llu bytes of DRAM, %llu bytes of L1\n", memory.card,
           (unsigned long long)memory.dram_peak, (unsigned long long)memory.l1_peak);

    TRY(bind(*weights, "filters", filters, filter_type, err));
    TRY(bind(*weights, "classifier", classifier, classifier_type, err));
    TRY(classify(*program, true, err));
    return classify(*program, false, err);
}

int main(void)
{
    tw_graph *graph = NULL;
    tw_weights *weights = NULL;
    tw_program *program = NULL;
    tw_error err;
    tw_status status = run(&graph, &weights, &program, &err);
    if (status != TW_OK)
        (void)fprintf(stderr, "%s\n", err.message);
    tw_program_destroy(program);
    tw_weights_release(weights);
    tw_graph_destroy(graph);
    return status != TW_OK;
}
