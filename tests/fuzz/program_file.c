/* Loads a .twp file, which plans it for a card and for the host, and runs it if it is small. */
#include "base/checksum.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "program/file/format.h"
#include "target.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"
#include "tilework/tilework.h"

enum {
    MOST_ARRAYS = 16,
    MOST_WORK = 1 << 22,
    DATA_BYTES = 1 << 14,
};

/* A change to a listing's length would spoil a file's offsets. So an input that lacks the magic is
 * a count of tensors in one byte and a listing, and all its tensors share one block of data. */
static unsigned char *around_listing(const uint8_t *data, size_t *size)
{
    twp_front front = {{.version = TWP_VERSION}, data[0], *size - 1};
    memcpy(front.header.magic, TWP_MAGIC, sizeof front.header.magic);
    size_t listing_at = sizeof front + front.tensor_count * sizeof(uint64_t);
    uint64_t data_at = (uint64_t)tw_round_up((int64_t)(listing_at + *size), TWP_ALIGNMENT);
    *size = data_at + DATA_BYTES + sizeof(uint64_t);
    unsigned char *file = calloc(*size, 1);
    CHECK(file);
    memcpy(file, &front, sizeof front);
    for (size_t i = 0; i < front.tensor_count; i++)
        memcpy(file + sizeof front + i * sizeof data_at, &data_at, sizeof data_at);
    memcpy(file + listing_at, data + 1, front.listing_size);
    return file;
}

static void repair_checksums(unsigned char *file, size_t size)
{
    twp_header header;
    if (size < sizeof header + sizeof(uint64_t))
        return;
    memcpy(&header, file, sizeof header);
    header.file_size = size;
    header.checksum = tw_checksum_of(&header, offsetof(twp_header, checksum));
    memcpy(file, &header, sizeof header);
    uint64_t sum = tw_checksum_of(file, size - sizeof sum);
    memcpy(file + size - sizeof sum, &sum, sizeof sum);
}

static bool is_little_work(const tw_program *program)
{
    tw_program_memory memory = tw_program_get_memory(program);
    double work = (double)memory.host_scratch + (double)memory.dram_peak / 16;
    tw_host_step step;
    for (size_t i = 0; tw_program_get_host_step(program, i, &step); i++)
        work += step.flops + step.bytes;
    return work < MOST_WORK;
}

/* Small numbers, which are mostly valid as indexes. */
static bool add_array(tw_array *arrays, size_t *count, tw_type type)
{
    int64_t values = tw_shape_count(&type.shape), size = tw_dtype_size(type.dtype);
    if (values > MOST_VALUES || *count == MOST_ARRAYS)
        return false;
    unsigned char *data = calloc(values ? (size_t)(values * size) : 1, 1);
    CHECK(data);
    for (int64_t i = 0; i < values; i++)
        data[i * size] = (unsigned char)(i % 2);
    arrays[(*count)++] = tw_array_dense(data, type);
    return true;
}

static void run_if_small(tw_program *program)
{
    tw_array arrays[MOST_ARRAYS];
    tw_type type;
    size_t count = 0;
    bool is_small = is_little_work(program);
    while (is_small && tw_program_get_input(program, count, &type))
        is_small = add_array(arrays, &count, type);
    size_t inputs = count;
    while (is_small && tw_program_get_output(program, count - inputs, &type))
        is_small = add_array(arrays, &count, type);
    *err.message = '\0';
    if (is_small &&
        tw_program_run(program, arrays, inputs, arrays + inputs, count - inputs, &err) != TW_OK)
        CHECK(*err.message);
    for (size_t i = 0; i < count; i++)
        free(arrays[i].data);
}

bool try_input(const uint8_t *data, size_t size)
{
    bool is_listing = size > 0 && data[0] != (uint8_t)TWP_MAGIC[0];
    const char *card = size % 2 ? "n150" : "none";
    unsigned char *file = is_listing ? around_listing(data, &size) : tw_duplicate(data, size);
    CHECK(file);
    repair_checksums(file, size);
    const char *path = input_file(file, size);
    free(file);

    tw_program *program;
    if (tw_program_load(path, card, &program, &err) != TW_OK) {
        CHECK(!program && strstr(err.message, path));
        return false;
    }
    run_if_small(program);
    tw_program_destroy(program);
    return true;
}
