/* Everything that the API lets threads do at once. It shows most under ThreadSanitizer. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "check.h"
#include "device/recorder.h"
#include "tilework/tilework.h"

enum {
    THREADS = 4,
    ROUNDS = 6,
    ROWS = 256, /* enough work for a team */
    WIDTH = 96,
};

/* The harness's `err` is not for threads. */
#define MUST(call) CHECK((call) == TW_OK)

static void in_threads(void *(*body)(void *), void *context)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, body, context) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

/* NULL if it was refused. */
static tw_tensor *op(const char *name, const tw_arg *args, size_t count)
{
    tw_ttnn_results results;
    if (tw_ttnn_call(name, args, count, (tw_source){"test.c", 1}, &results, NULL) != TW_OK)
        return NULL;
    tw_tensor *result = results.count ? tw_tensor_retain(results.items[0].tensor) : NULL;
    tw_ttnn_results_release(&results);
    return result;
}

static tw_tensor *ones(int64_t rows, tw_arg device)
{
    return op("ones", TW_ARGS(TW_LIST(TW_INT(rows), TW_INT(WIDTH)), TW_DTYPE(TW_BFLOAT16),
                              TW_STRING("TILE"), device));
}

static tw_array new_matrix(float value)
{
    float *values = malloc(sizeof(float[ROWS][WIDTH]));
    CHECK(values);
    for (size_t i = 0; i < (size_t)ROWS * WIDTH; i++)
        values[i] = value;
    return tw_array_dense(values, (tw_type){TW_FLOAT32, TW_SHAPE(ROWS, WIDTH)});
}

static bool is_all(const tw_array *matrix, float value)
{
    for (size_t i = 0; i < (size_t)ROWS * WIDTH; i++)
        if (((const float *)matrix->data)[i] != value)
            return false;
    return true;
}

static void change_the_thread_count(int round)
{
    tw_settings settings;
    MUST(tw_settings_get(&settings, NULL));
    settings.threads = 2 + round % 3;
    MUST(tw_settings_set(&settings, NULL));
}

static void *multiply_on_a_new_device(void *shared_on_host)
{
    tw_array result = new_matrix(0);
    for (int round = 0; round < ROUNDS; round++) {
        tw_device *device;
        MUST(tw_device_open(&(tw_device_options){"n150"}, &device, NULL));
        change_the_thread_count(round);
        tw_tensor *x = shared_on_host
                           ? op("to_device", TW_ARGS(TW_TENSOR(shared_on_host), TW_DEVICE(device)))
                           : ones(ROWS, TW_DEVICE(device));
        tw_tensor *w = ones(WIDTH, TW_DEVICE(device));
        tw_device_release(device);
        CHECK(x && w);
        tw_tensor *y = op("matmul", TW_ARGS(TW_TENSOR(x), TW_TENSOR(w)));
        CHECK(y && tw_tensor_read(y, &result, NULL) == TW_OK && is_all(&result, WIDTH));
        tw_tensor_release(x);
        tw_tensor_release(w);
        tw_tensor_release(y);
    }
    free(result.data);
    return NULL;
}

static void threads_make_the_first_calls_and_share_a_host_tensor(void)
{
    in_threads(multiply_on_a_new_device, NULL);
    tw_tensor *on_host = ones(ROWS, TW_NONE);
    in_threads(multiply_on_a_new_device, on_host);
    tw_tensor_release(on_host);
}

static atomic_int uses;

/* Whichever thread comes to the last use takes the tensor from the others. */
static void *use_until_it_is_taken(void *x)
{
    tw_array result = new_matrix(0);
    for (bool is_there = true; is_there;) {
        tw_recorder *recorder = tw_recorder_start();
        int use = uses++;
        if (use == THREADS * ROUNDS)
            op("deallocate", TW_ARGS(TW_TENSOR(x), TW_FLAG(true)));
        tw_tensor *sum = op("add", TW_ARGS(TW_TENSOR(x), TW_TENSOR(x)));
        is_there = sum != NULL;
        CHECK(is_there ? tw_tensor_read(sum, &result, NULL) == TW_OK && is_all(&result, 2)
                       : !tw_tensor_is_allocated(x) && tw_tensor_address(x) == -1);
        tw_tensor_release(sum);
        tw_recorder_destroy(recorder);
    }
    free(result.data);
    return NULL;
}

static void a_tensor_is_freed_under_its_readers(void)
{
    tw_device *device;
    MUST(tw_device_open(&(tw_device_options){"n150"}, &device, NULL));
    tw_tensor *x = ones(ROWS, TW_DEVICE(device));
    in_threads(use_until_it_is_taken, x);
    CHECK(uses > THREADS * ROUNDS && tw_device_get_info(device).dram_used == 0);
    tw_tensor_release(x);
    tw_device_release(device);
}

static struct {
    tw_graph *graph;
    tw_weights *weights;
    tw_array matrix, weight;
    tw_program *program;
    char path[32];
} model = {.path = "/tmp/tilework-XXXXXX"};

static void run(tw_program *program)
{
    tw_array result = new_matrix(0);
    MUST(tw_program_run(program, &model.matrix, 1, &result, 1, NULL));
    CHECK(is_all(&result, WIDTH));
    free(result.data);
}

static void *compile_run_save_and_load(void *unused)
{
    for (int round = 0; round < ROUNDS / 2; round++) {
        tw_program *own, *loaded;
        change_the_thread_count(round);
        MUST(tw_program_compile(model.graph, model.weights, NULL, &own, NULL));
        MUST(tw_weights_bind(model.weights, "w", &model.weight, NULL));
        run(own);
        tw_weights_notice_changes(model.weights);
        run(model.program);
        MUST(tw_program_save(model.program, model.path, NULL));
        MUST(tw_program_load(model.path, NULL, &loaded, NULL));
        run(loaded);
        CHECK(tw_program_packed_bytes(own) > 0);
        tw_program_destroy(own);
        tw_program_destroy(loaded);
    }
    return unused;
}

static void threads_share_a_graph_its_weights_and_a_file(void)
{
    tw_value x, w;
    model.matrix = new_matrix(1);
    model.weight = tw_array_dense(model.matrix.data, (tw_type){TW_FLOAT32, TW_SHAPE(WIDTH, WIDTH)});
    CHECK(close(mkstemp(model.path)) == 0);
    CHECK_OK(tw_graph_create(&model.graph, &err));
    CHECK_OK(tw_weights_create(&model.weights, &err));
    CHECK_OK(tw_graph_add_input(model.graph, "x", model.matrix.type, &x, &err));
    CHECK_OK(tw_graph_add_weight(model.graph, "w", model.weight.type, &w, &err));
    CHECK_OK(
        tw_graph_add_op(model.graph, "linear", TW_ARGS(TW_VALUE(x), TW_VALUE(w)), &x, 1, &err));
    CHECK_OK(tw_graph_add_output(model.graph, x, &err));
    CHECK_OK(tw_weights_bind(model.weights, "w", &model.weight, &err));
    CHECK_OK(tw_program_compile(model.graph, model.weights, NULL, &model.program, &err));
    in_threads(compile_run_save_and_load, NULL);
    tw_program_destroy(model.program);
    tw_weights_release(model.weights);
    tw_graph_destroy(model.graph);
    free(model.matrix.data);
    CHECK(unlink(model.path) == 0);
}

RUN_TESTS(threads_make_the_first_calls_and_share_a_host_tensor, a_tensor_is_freed_under_its_readers,
          threads_share_a_graph_its_weights_and_a_file)
