/* Loads a .tensorbin file to the host and to a card, and reads its values. */
#include "target.h"
#include "tensor/shape.h"
#include "tilework/tilework.h"

static void read_values(tw_tensor *tensor)
{
    tw_type type = {TW_FLOAT32, tw_tensor_spec(tensor)->shape};
    int64_t count = tw_shape_count(&type.shape);
    if (count > MOST_VALUES)
        return;
    tw_array array = tw_array_dense(malloc(count ? (size_t)count * sizeof(float) : 1), type);
    CHECK_OK(tw_tensor_read(tensor, &array, &err));
    free(array.data);
}

static bool loads(const char *path, tw_arg device)
{
    tw_ttnn_results results;
    if (tw_ttnn_call("load_tensor", TW_ARGS(TW_STRING(path), tw_named("device", device)),
                     (tw_source){0}, &results, &err) != TW_OK) {
        CHECK(results.count == 0 && strstr(err.message, path));
        return false;
    }
    for (size_t i = 0; i < results.count; i++)
        if (results.items[i].kind == TW_ARG_TENSOR)
            read_values(results.items[i].tensor);
    tw_ttnn_results_release(&results);
    return true;
}

bool try_input(const uint8_t *data, size_t size)
{
    static tw_device *device;
    if (!device)
        CHECK_OK(tw_device_open(&(tw_device_options){"n150", 4096, 4096}, &device, &err));
    const char *path = input_file(data, size);
    bool on_host = loads(path, TW_NONE), on_card = loads(path, TW_DEVICE(device));
    tw_device_info info = tw_device_get_info(device);
    CHECK((on_host || !on_card) && info.l1_used == 0 && info.dram_used == 0);
    return on_host;
}
