/* Traces and tensor files, where memory errors would show. Python's tests check their rules. */
#include <unistd.h>

#include "base/numbers.h"
#include "calling.h"
#include "check.h"
#include "device/device.h"
#include "tilework/tilework.h"
#include "ttnn/runtime/tensorbin.h"

static tw_tensor *scalar(tw_device *device, double value)
{
    return call("full", TW_ARGS(TW_LIST(TW_INT(1)), TW_FLOAT(value), TW_DTYPE(TW_FLOAT32),
                                TW_STRING("TILE"), TW_DEVICE(device)));
}

static float value_of(tw_tensor *tensor)
{
    float value = 0;
    tw_array array = tw_array_dense(&value, (tw_type){TW_FLOAT32, tw_tensor_spec(tensor)->shape});
    CHECK_OK(tw_tensor_read(tensor, &array, &err));
    return value;
}

static void test_a_trace_outlives_its_arguments_and_dies_with_its_device(void)
{
    tw_device *device = NULL;
    CHECK_OK(tw_device_open(&(tw_device_options){"n150", .trace_region_size = 32}, &device, &err));
    tw_tensor *counter = scalar(device, 1);
    CHECK_OK(attempt("begin_trace_capture", TW_ARGS(TW_DEVICE(device))));
    CHECK_OK(attempt("add_", TW_ARGS(TW_TENSOR(counter), TW_INT(1))));
    tw_arg in_l1 = TW_LIST(TW_STRING("MemoryConfig"), TW_STRING("INTERLEAVED"), TW_STRING("L1"));
    tw_tensor *negated = call("neg", TW_ARGS(TW_TENSOR(counter), tw_named("memory_config", in_l1)));
    tw_tensor *moved = call("reallocate", TW_ARGS(TW_TENSOR(negated)));
    tw_tensor *product = call("multiply", TW_ARGS(TW_TENSOR(moved), TW_TENSOR(counter)));
    tw_tensor_release(negated);
    tw_tensor_release(moved);
    CHECK_OK(attempt("end_trace_capture", TW_ARGS(TW_DEVICE(device), TW_INT(0))));

    for (int count = 2; count < 5; count++) {
        CHECK_OK(attempt("execute_trace", TW_ARGS(TW_DEVICE(device), TW_INT(0))));
        CHECK(value_of(product) == (float)(-count * count));
    }
    tw_tensor_release(counter);
    CHECK_FAILS(attempt("execute_trace", TW_ARGS(TW_DEVICE(device), TW_INT(0))), TW_ERR_INVALID,
                "has been freed");
    CHECK(value_of(product) == -16);
    tw_tensor_release(product);
    tw_device_release(device);
}

static void test_the_tables_of_programs_count_as_buffers(void)
{
    tw_device *device = NULL;
    tw_device_options options = {"n150", .l1_small_size = 4096, .trace_region_size = 4096};
    CHECK_OK(tw_device_open(&options, &device, &err));
    tw_tensor *image = call("ones", TW_ARGS(TW_LIST(TW_INT(1), TW_INT(1), TW_INT(16), TW_INT(32)),
                                            tw_named("device", TW_DEVICE(device))));
    tw_arg two = TW_LIST(TW_INT(2), TW_INT(2)), none = TW_LIST(TW_INT(0), TW_INT(0));
    CHECK_OK(attempt("begin_trace_capture", TW_ARGS(TW_DEVICE(device))));
    CHECK_OK(attempt("avg_pool2d", TW_ARGS(TW_TENSOR(image), TW_INT(1), TW_INT(4), TW_INT(4),
                                           TW_INT(32), two, two, none)));
    CHECK_OK(attempt("end_trace_capture", TW_ARGS(TW_DEVICE(device), TW_INT(0))));
    CHECK(device->program_tables != NULL);
    CHECK_OK(attempt("execute_trace", TW_ARGS(TW_DEVICE(device), TW_INT(0))));
    CHECK_OK(attempt("device.DeallocateBuffers", TW_ARGS(TW_DEVICE(device))));
    CHECK(device->ledger.live == NULL);
    tw_tensor_release(image);
    tw_device_release(device);
}

static void write_file(const char *path, const tw_flat *header, size_t value_bytes)
{
    FILE *file = fopen(path, "wb");
    CHECK(file != NULL);
    uint64_t size = header->size;
    CHECK(fwrite(&size, sizeof size, 1, file) == 1 && fwrite(header->bytes, size, 1, file) == 1);
    for (size_t i = 0; i < value_bytes; i++)
        CHECK(putc(1, file) == 1);
    CHECK(fclose(file) == 0);
}

static void load_with_each_byte_changed(const tw_tensorbin *header, tw_device *device)
{
    unsigned char bytes[2048] = {0};
    tw_flat flat = {bytes, .capacity = sizeof bytes};
    tw_tensorbin_encode(header, &flat);
    char path[] = "/tmp/tilework-XXXXXX";
    CHECK(!flat.is_broken && close(mkstemp(path)) == 0);

    static const unsigned char masks[] = {0x01, 0x04, 0x80, 0xff};
    size_t refusals = 0;
    for (size_t i = 0; i < flat.size * TW_COUNT_OF(masks); i++) {
        bytes[i % flat.size] ^= masks[i / flat.size];
        write_file(path, &flat, header->size);
        bytes[i % flat.size] ^= masks[i / flat.size];
        tw_arg target = tw_named("device", i % 2 ? TW_DEVICE(device) : TW_NONE);
        refusals += attempt("load_tensor", TW_ARGS(TW_STRING(path), target)) != TW_OK;
    }
    write_file(path, &flat, header->size);
    CHECK_OK(attempt("load_tensor", TW_ARGS(TW_STRING(path))));
    for (off_t size = (off_t)(sizeof(uint64_t) + flat.size + header->size); size-- > 0;) {
        CHECK(truncate(path, size) == 0);
        CHECK(attempt("load_tensor", TW_ARGS(TW_STRING(path))) == TW_ERR_INVALID);
        CHECK(strstr(err.message, "cut short") || strstr(err.message, "corruption"));
    }
    CHECK(refusals > flat.size && unlink(path) == 0);
}

static void test_a_damaged_header_is_refused_or_harmless(void)
{
    tw_device *device = NULL;
    CHECK_OK(tw_device_open(&(tw_device_options){"n150"}, &device, &err));
    tw_memory_config memory = {TW_WIDTH_SHARDED, TW_L1, {{3}}, 2, 4};
    tw_tensorbin rows = {{TW_UINT8, TW_SHAPE(2, 5), .memory = memory}, {1, 4}, .size = 16};
    load_with_each_byte_changed(&rows, device);

    tw_memory_set_nd_shard(&memory, &TW_SHAPE(2, 32, 32));
    tw_tensorbin tiles = {{TW_BFLOAT4_B, TW_SHAPE(3, 1, 1), TW_TILED, .memory = memory},
                          {32, 32},
                          TW_SHAPE(1, 3, 1, 1, 1),
                          .size = 1728};
    load_with_each_byte_changed(&tiles, device);
    tw_device_info info = tw_device_get_info(device);
    CHECK(info.l1_used == 0 && info.dram_used == 0);
    tw_device_release(device);
}

RUN_TESTS(test_a_trace_outlives_its_arguments_and_dies_with_its_device,
          test_the_tables_of_programs_count_as_buffers,
          test_a_damaged_header_is_refused_or_harmless)
