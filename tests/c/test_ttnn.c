/* Devices, tensors and calls through the public API. Python's tests check the ops' values. */
#include <pthread.h>

#include "calling.h"
#include "check.h"
#include "tilework/tilework.h"

static tw_device *open_n150(void)
{
    tw_device *device = NULL;
    CHECK_OK(tw_device_open(&(tw_device_options){"n150", .l1_small_size = 1024}, &device, &err));
    return device;
}

static tw_tensor *full(tw_device *device, int64_t rows, int64_t columns, double value)
{
    return call("full", TW_ARGS(TW_LIST(TW_INT(rows), TW_INT(columns)), TW_FLOAT(value),
                                TW_DTYPE(TW_FLOAT32), TW_STRING("TILE"), TW_DEVICE(device)));
}

static tw_status read_two(tw_tensor *tensor, float values[2])
{
    tw_array array = tw_array_dense(values, (tw_type){TW_FLOAT32, tw_tensor_spec(tensor)->shape});
    CHECK(tw_shape_count(&array.type.shape) == 2);
    return tw_tensor_read(tensor, &array, &err);
}

static void test_every_op_has_one_row_and_checks_its_arguments(void)
{
    size_t count = 0;
    for (const char *name, *previous = ""; (name = tw_ttnn_op_name(count)); previous = name) {
        CHECK(strcmp(previous, name) < 0 && tw_ttnn_schema(name));
        CHECK_FAILS(attempt(name, NULL, 0), TW_ERR_INVALID, "is missing");
        count++;
    }
    CHECK(count > 50);
    CHECK_FAILS(attempt("no_such_op", NULL, 0), TW_ERR_UNSUPPORTED, "not implemented");
    tw_arg shape = TW_LIST(TW_INT(1));
    CHECK_FAILS(attempt("ones", TW_ARGS(shape, tw_named("shape", shape))), TW_ERR_INVALID, "twice");
    CHECK_FAILS(attempt("ones", TW_ARGS(shape, tw_named("layout", TW_STRING("TILED")))),
                TW_ERR_INVALID, "ROW_MAJOR, TILE");
    CHECK_FAILS(attempt("relu", TW_ARGS(TW_TENSOR(NULL))), TW_ERR_INVALID, "ttnn.Tensor");
}

static void test_a_linear_layer(void)
{
    tw_device *device = open_n150();
    float values[] = {1, 2, -3, 4}, result[2];
    tw_array array = tw_array_dense(values, (tw_type){TW_FLOAT32, {2, {2, 2}}});
    tw_tensor *weight =
        call("from_torch", TW_ARGS(TW_ARRAY(&array), tw_named("layout", TW_STRING("TILE")),
                                   tw_named("device", TW_DEVICE(device))));
    tw_tensor *input = full(device, 1, 2, 2);
    tw_arg in_l1 = TW_LIST(TW_STRING("MemoryConfig"), TW_STRING("INTERLEAVED"), TW_STRING("L1"));
    tw_tensor *output = call("linear", TW_ARGS(TW_TENSOR(input), TW_TENSOR(weight),
                                               tw_named("activation", TW_STRING("relu")),
                                               tw_named("memory_config", in_l1)));
    CHECK_OK(read_two(output, result));
    CHECK(result[0] == 0 && result[1] == 12);
    tw_device_info info = tw_device_get_info(device);
    CHECK(info.dram_used == 2 * 12 * 4096 && info.l1_used == 4096 && info.l1_peak > 4096);

    tw_tensor_release(weight);
    tw_tensor_release(input);
    tw_tensor_release(output);
    info = tw_device_get_info(device);
    CHECK(info.dram_used == 0 && info.l1_used == 0);
    tw_device_release(device);
}

static void test_views_and_both_kinds_of_deallocate(void)
{
    tw_device *device = open_n150();
    for (int force = 0; force < 2; force++) {
        tw_tensor *source = full(device, 1, 2, 5);
        tw_tensor *view = call("reshape", TW_ARGS(TW_TENSOR(source), TW_LIST(TW_INT(2))));
        CHECK(tw_tensor_address(view) == tw_tensor_address(source));
        CHECK_OK(attempt("deallocate", TW_ARGS(TW_TENSOR(view), TW_FLAG(force))));
        CHECK_OK(attempt("deallocate", TW_ARGS(TW_TENSOR(view), TW_FLAG(force))));
        CHECK(!tw_tensor_is_allocated(view) && tw_tensor_is_allocated(source) == !force);
        CHECK((tw_device_get_info(device).dram_used == 0) == force);
        if (force)
            CHECK_FAILS(attempt("relu", TW_ARGS(TW_TENSOR(source))), TW_ERR_INVALID,
                        "by ttnn.deallocate at test.c:1, through another view");
        tw_tensor_release(source);
        tw_tensor_release(view);
    }
    tw_device_release(device);
}

static void test_a_tensor_outlives_its_device(void)
{
    tw_device *device = open_n150(), *other = open_n150();
    tw_tensor *tensor = full(device, 1, 2, 5), *stranger = full(other, 1, 2, 5);
    CHECK_FAILS(attempt("add", TW_ARGS(TW_TENSOR(tensor), TW_TENSOR(stranger))), TW_ERR_INVALID,
                "same device");
    tw_tensor *on_host = call("from_device", TW_ARGS(TW_TENSOR(tensor)));
    tw_device_close(device);
    tw_device_release(device);
    tw_device_release(other);

    float values[2];
    CHECK_FAILS(read_two(tensor, values), TW_ERR_INVALID, "has been closed");
    CHECK_OK(read_two(on_host, values));
    CHECK(values[0] == 5 && values[1] == 5);
    tw_tensor_release(tensor);
    tw_tensor_release(stranger);
    tw_tensor_release(on_host);
}

static void test_a_dry_run_keeps_the_limits_and_has_no_values(void)
{
    tw_device *device = open_n150();
    CHECK(!tw_device_set_dry_run(device, true));
    tw_tensor *huge = full(device, 65536, 32768, 1), *small = full(device, 1, 2, 1);
    CHECK_FAILS(attempt("exp", TW_ARGS(TW_TENSOR(huge))), TW_ERR_CARD_LIMIT, "Out of Memory");
    CHECK(tw_device_set_dry_run(device, false));

    tw_tensor *later = call("exp", TW_ARGS(TW_TENSOR(small)));
    float values[2];
    CHECK_FAILS(read_two(later, values), TW_ERR_INVALID, "dry run");
    tw_tensor_release(huge);
    tw_tensor_release(small);
    tw_tensor_release(later);
    tw_device_release(device);
}

static void test_a_failed_op_frees_its_temporaries(void)
{
    tw_device *device = open_n150();
    tw_device_set_dry_run(device, true);
    tw_arg one = TW_INT(1), side = TW_INT(1024), channels = TW_INT(32);
    tw_tensor *image = call("empty", TW_ARGS(TW_LIST(one, side, side, channels),
                                             tw_named("device", TW_DEVICE(device))));
    CHECK_FAILS(attempt("max_pool2d", TW_ARGS(TW_TENSOR(image), one, side, side, channels,
                                              TW_INT(3), one, one, one)),
                TW_ERR_CARD_LIMIT, "L1 buffer");
    tw_device_info info = tw_device_get_info(device);
    CHECK(info.l1_peak > 0 && info.l1_used == 0);
    tw_tensor_release(image);
    tw_device_release(device);
}

enum {
    ROUNDS = 300
};

static void *count_up(void *start)
{
    tw_tensor *total = tw_tensor_retain(start);
    for (int round = 0; round < ROUNDS; round++) {
        tw_tensor *next = call("add", TW_ARGS(TW_TENSOR(total), TW_TENSOR(start)));
        tw_tensor_release(total);
        total = next;
    }
    return total;
}

static void test_two_threads_share_a_device(void)
{
    tw_device *device = open_n150();
    tw_tensor *start = full(device, 1, 2, 1);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], NULL, count_up, start) == 0);
    for (int i = 0; i < 2; i++) {
        void *total = NULL;
        float values[2];
        CHECK(pthread_join(threads[i], &total) == 0);
        CHECK_OK(read_two(total, values));
        CHECK(values[0] == ROUNDS + 1);
        tw_tensor_release(total);
    }
    tw_tensor_release(start);
    CHECK(tw_device_get_info(device).dram_used == 0);
    tw_device_release(device);
}

RUN_TESTS(test_every_op_has_one_row_and_checks_its_arguments, test_a_linear_layer,
          test_views_and_both_kinds_of_deallocate, test_a_tensor_outlives_its_device,
          test_a_dry_run_keeps_the_limits_and_has_no_values, test_a_failed_op_frees_its_temporaries,
          test_two_threads_share_a_device)
