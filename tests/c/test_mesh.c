/* Meshes: what chips share, and collectives, traces and threads under the sanitizers. */
#include "calling.h"
#include "device/mesh.h"

enum {
    CHIPS = 8,
    WIDTH = 40,
};

static tw_device *open_mesh(void)
{
    tw_device *mesh;
    tw_device_options options = {"t3k", .trace_region_size = 1 << 20};
    CHECK_OK(tw_mesh_open(&options, &TW_SHAPE(2, 4), true, &mesh, &err));
    return mesh;
}

/* Row i is all i + 1. The mesh's axes split the rows, or for None repeat them. */
static tw_tensor *spread(tw_device *mesh, int rows, tw_arg shape, tw_arg dims)
{
    float values[CHIPS][WIDTH];
    for (int row = 0; row < CHIPS; row++)
        for (int column = 0; column < WIDTH; column++)
            values[row][column] = (float)row + 1;
    tw_array array = tw_array_dense(values, (tw_type){TW_FLOAT32, TW_SHAPE(rows, WIDTH)});
    return call("from_torch",
                TW_ARGS(TW_ARRAY(&array), tw_named("layout", TW_STRING("TILE")),
                        tw_named("device", TW_DEVICE(mesh)), tw_named("mesh", TW_DEVICE(mesh)),
                        tw_named("mesh_shape", shape), tw_named("mesh_dims", dims)));
}

static void *block_of(const tw_tensor *tensor, int chip)
{
    return tensor->parts->items[chip].tensor->buffer->storage;
}

static int count_blocks(const tw_tensor *tensor)
{
    int count = 0;
    for (int chip = 0; chip < CHIPS; chip++) {
        int first = 0;
        while (block_of(tensor, first) != block_of(tensor, chip))
            first++;
        count += first == chip;
    }
    return count;
}

static float first_value(const tw_tensor *tensor, int chip)
{
    return *(float *)block_of(tensor, chip);
}

static void test_equal_values_are_stored_once_until_a_chip_writes(void)
{
    tw_device *mesh = open_mesh();
    tw_tensor *copied = spread(mesh, 1, TW_LIST(TW_INT(CHIPS)), TW_LIST(TW_NONE));
    tw_tensor *by_row = spread(mesh, 2, TW_LIST(TW_INT(2), TW_INT(4)), TW_LIST(TW_INT(0), TW_NONE));
    tw_tensor *sum = call("add", TW_ARGS(TW_TENSOR(copied), TW_TENSOR(by_row)));
    CHECK(count_blocks(copied) == 1 && count_blocks(by_row) == 2 && count_blocks(sum) == 2);

    void *block = block_of(copied, 0);
    CHECK_OK(attempt("add_", TW_ARGS(TW_TENSOR(copied), TW_TENSOR(copied))));
    CHECK(count_blocks(copied) == 1 && block_of(copied, 7) == block);
    CHECK_OK(attempt("add_", TW_ARGS(TW_TENSOR(copied), TW_TENSOR(by_row))));
    CHECK(count_blocks(copied) == 2 && first_value(copied, 3) == 3 && first_value(copied, 4) == 4);

    tw_tensor *total =
        call("all_reduce", TW_ARGS(TW_TENSOR(sum), tw_named("cluster_axis", TW_INT(0))));
    CHECK(count_blocks(total) == 1 && first_value(total, 6) == 5);
    tw_device_release(mesh);
    tw_tensor *tensors[] = {copied, by_row, sum, total};
    for (int i = 0; i < 4; i++)
        tw_tensor_release(tensors[i]);
}

static void test_collectives_replay_and_free_all_that_they_take(void)
{
    tw_device *mesh = open_mesh();
    tw_tensor *split = spread(mesh, CHIPS, TW_LIST(TW_INT(CHIPS)), TW_LIST(TW_INT(0)));
    tw_arg x = TW_TENSOR(split), corner = TW_LIST(TW_INT(1), TW_INT(3));
    uint64_t used = tw_device_get_info(mesh).dram_used;
    CHECK_OK(attempt("all_broadcast", TW_ARGS(x)));
    CHECK_OK(attempt("broadcast", TW_ARGS(x, corner)));
    CHECK_OK(attempt("point_to_point", TW_ARGS(x, corner, TW_LIST(TW_INT(0), TW_INT(0)))));
    CHECK_OK(attempt("experimental.all_to_all_async_generic", TW_ARGS(x, TW_INT(0), TW_INT(1))));
    CHECK_OK(attempt("tensor.shards", TW_ARGS(x)));
    CHECK_OK(attempt("tensor.compose", TW_ARGS(x, TW_LIST(TW_INT(CHIPS)), TW_LIST(TW_INT(1)))));
    CHECK_FAILS(attempt("reduce_scatter", TW_ARGS(x, TW_INT(0))), TW_ERR_INVALID,
                "number of chips");
    CHECK(tw_device_get_info(mesh).dram_used == used);

    CHECK_OK(attempt("begin_trace_capture", TW_ARGS(TW_DEVICE(mesh))));
    tw_tensor *share = call("reduce_scatter", TW_ARGS(x, TW_INT(1)));
    tw_tensor *whole = call("all_gather", TW_ARGS(TW_TENSOR(share), TW_INT(1)));
    tw_tensor_release(share);
    CHECK_OK(attempt("end_trace_capture", TW_ARGS(TW_DEVICE(mesh), TW_INT(0))));
    for (int run = 1; run <= 2; run++) {
        CHECK_OK(attempt("execute_trace", TW_ARGS(TW_DEVICE(mesh), TW_INT(0))));
        CHECK(count_blocks(whole) == 1 && first_value(whole, 5) == 36.0f * (float)run);
        CHECK_OK(attempt("add_", TW_ARGS(x, x)));
    }
    tw_tensor_release(whole);
    tw_tensor_release(split);
    tw_device_release(mesh);
}

RUN_TESTS(test_equal_values_are_stored_once_until_a_chip_writes,
          test_collectives_replay_and_free_all_that_they_take)
