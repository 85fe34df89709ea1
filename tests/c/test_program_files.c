/* Saving and loading, and files that were changed after they were saved.
 *
 *     test_program_files [ROUNDS] */
#include <errno.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/numbers.h"
#include "calling.h"
#include "check.h"
#include "program/file/format.h"
#include "support.h"
#include "tilework/tilework.h"

enum {
    MOST_FILE_BYTES = 1 << 14,
    MOST_RUN_BYTES = 1 << 20,
};

static char path[] = "/tmp/tilework-XXXXXX";
static long rounds = 3000;

typedef struct file_bytes {
    unsigned char at[MOST_FILE_BYTES];
    size_t size;
} file_bytes;

static void read_file(file_bytes *bytes)
{
    FILE *file = fopen(path, "rb");
    CHECK(file);
    bytes->size = fread(bytes->at, 1, sizeof bytes->at, file);
    CHECK(fclose(file) == 0 && bytes->size < sizeof bytes->at);
}

static tw_status load_bytes(const file_bytes *bytes, tw_program **out_program)
{
    unlink(path); /* truncating would wait for the disk */
    FILE *file = fopen(path, "wbx");
    CHECK(file && fwrite(bytes->at, 1, bytes->size, file) == bytes->size && fclose(file) == 0);
    tw_status status = tw_program_load(path, "n150", out_program, &err);
    CHECK(status == TW_OK ? *out_program != NULL : !*out_program && strstr(err.message, path));
    return status;
}

static void repair_checksums(file_bytes *bytes)
{
    twp_header header;
    memcpy(&header, bytes->at, sizeof header);
    header.file_size = bytes->size;
    header.checksum = tw_checksum_of(&header, offsetof(twp_header, checksum));
    memcpy(bytes->at, &header, sizeof header);
    uint64_t sum = tw_checksum_of(bytes->at, bytes->size - sizeof sum);
    memcpy(bytes->at + bytes->size - sizeof sum, &sum, sizeof sum);
}

static tw_value add_slot(tw_graph *graph, tw_weights *weights, const char *name, float *values,
                         tw_shape shape, bool is_state)
{
    tw_value value;
    tw_array array = tw_array_dense(values, (tw_type){TW_FLOAT32, shape});
    CHECK_OK((is_state ? tw_graph_add_state : tw_graph_add_weight)(graph, name, array.type, &value,
                                                                   &err));
    CHECK_OK(tw_weights_bind(weights, name, &array, &err));
    return value;
}

static float filter[] = {1, -2, 3, 0.5f, 0, 1, 1, -1}, twin[8], total[4];

/* Has every kind of record and of argument, twin weights, a dead call and a dead weight. */
static tw_program *compile_model(void)
{
    tw_graph *graph;
    tw_weights *weights;
    tw_value x, unbound, halves[2];
    memcpy(twin, filter, sizeof twin);
    memset(total, 0, sizeof total);
    CHECK_OK(tw_graph_create(&graph, &err));
    CHECK_OK(tw_weights_create(&weights, &err));
    CHECK_OK(tw_graph_add_input(graph, "x", (tw_type){TW_FLOAT32, TW_SHAPE(1, 1, 4, 4)}, &x, &err));
    CHECK_OK(tw_graph_add_weight(graph, "dead", (tw_type){TW_FLOAT32}, &unbound, &err));
    tw_value w = add_slot(graph, weights, "filter", filter, TW_SHAPE(2, 1, 2, 2), false);
    tw_value dense = add_slot(graph, weights, "twin", twin, TW_SHAPE(4, 2), false);
    tw_value state = add_slot(graph, weights, "total", total, TW_SHAPE(1, 4), true);

    CHECK_OK(tw_graph_set_source(graph, (tw_source){"/home/someone/model.py", 7}, &err));
    add_op(graph, "exp", TW_ARGS(TW_VALUE(unbound)));
    x = add_op(graph, "conv2d",
               TW_ARGS(TW_VALUE(x), TW_VALUE(w), TW_NONE, TW_LIST(TW_INT(1), TW_INT(2))));
    x = add_op(graph, "gelu", TW_ARGS(TW_VALUE(x), TW_STRING("tanh")));
    x = add_op(graph, "mean", TW_ARGS(TW_VALUE(x), TW_LIST(TW_INT(2), TW_INT(3)), TW_FLAG(false)));
    x = add_op(graph, "linear", TW_ARGS(TW_VALUE(x), TW_VALUE(dense)));
    x = add_op(graph, "add",
               TW_ARGS(TW_VALUE(state), TW_VALUE(x), tw_named("alpha", TW_FLOAT(0.5))));
    CHECK_OK(tw_graph_add_update(graph, state, x, &err));
    CHECK_OK(tw_graph_add_op(graph, "split", TW_ARGS(TW_VALUE(x), TW_INT(2), TW_INT(1)), halves, 2,
                             &err));
    x = add_op(graph, "cat", TW_ARGS(TW_LIST(TW_VALUE(halves[1]), TW_VALUE(x)), TW_INT(-1)));
    CHECK_OK(tw_graph_add_output(graph, x, &err));
    x = add_op(graph, "to", TW_ARGS(TW_VALUE(x), tw_named("dtype", TW_DTYPE(TW_FLOAT16))));
    CHECK_OK(tw_graph_add_output(graph, x, &err));

    tw_program *program;
    tw_compile_options options = {.card = "n150", .math_fidelity = "LoFi"};
    CHECK_OK(tw_program_compile(graph, weights, &options, &program, &err));
    tw_graph_destroy(graph);
    tw_weights_release(weights);
    return program;
}

/* A digest of the outputs for fixed inputs; zero if the run is too large, or is refused. */
static uint64_t run(tw_program *program)
{
    tw_array arrays[8];
    size_t counts[2] = {0}, all = 0;
    bool is_small = tw_program_get_memory(program).dram_peak < 16 * (uint64_t)MOST_RUN_BYTES;
    tw_type type;
    for (int side = 0; side < 2; side++) {
        for (; is_small &&
               (side ? tw_program_get_output : tw_program_get_input)(program, counts[side], &type);
             counts[side]++) {
            int64_t count = tw_shape_count(&type.shape);
            is_small = count < MOST_RUN_BYTES / 8 && all + 1 < TW_COUNT_OF(arrays);
            size_t bytes = is_small ? (size_t)(count * tw_dtype_size(type.dtype)) : 0;
            unsigned char *data = malloc(bytes ? bytes : 1);
            CHECK(data);
            for (size_t i = 0; i < bytes; i++)
                data[i] = (unsigned char)(i % 4 == 3 ? 0x3F : i * 37);
            arrays[all++] = tw_array_dense(data, type);
        }
    }
    bool has_run = is_small && tw_program_run(program, arrays, counts[0], arrays + counts[0],
                                              counts[1], &err) == TW_OK;
    tw_checksum sum = tw_checksum_start();
    for (size_t i = 0; i < all; i++) {
        const tw_type *held = &arrays[i].type;
        if (has_run && i >= counts[0])
            tw_checksum_add(&sum, arrays[i].data,
                            (size_t)(tw_shape_count(&held->shape) * tw_dtype_size(held->dtype)));
        free(arrays[i].data);
    }
    return has_run ? tw_checksum_end(&sum) : 0;
}

static void save_model(file_bytes *bytes)
{
    tw_program *program = compile_model();
    CHECK_OK(tw_program_save(program, path, &err));
    tw_program_destroy(program);
    read_file(bytes);
}

static unsigned char *find(file_bytes *bytes, const char *text)
{
    return memmem(bytes->at, bytes->size, text, strlen(text));
}

static void the_checksum_is_xxh64(void)
{
    const char *text = "Nobody inspects the spammish repetition";
    CHECK(tw_checksum_of("", 0) == 0xEF46DB3751D8E999u);
    CHECK(tw_checksum_of("abc", 3) == 0x44BC2CF5AD770999u);
    for (size_t cut = 0; cut <= strlen(text); cut++) {
        tw_checksum sum = tw_checksum_start();
        tw_checksum_add(&sum, text, cut);
        tw_checksum_add(&sum, text + cut, strlen(text) - cut);
        CHECK(tw_checksum_end(&sum) == 0xFBCEA83C8A378BF1u);
    }
}

static void a_loaded_program_goes_on_from_the_saved_state(void)
{
    static file_bytes first, second;
    tw_program *program = compile_model(), *loaded, *other;
    uint64_t at_start = run(program);
    CHECK_OK(tw_program_save(program, path, &err));
    read_file(&first);
    CHECK_OK(tw_program_load(path, "p150", &loaded, &err));
    CHECK_OK(tw_program_load(path, "p150", &other, &err));
    CHECK(strcmp(tw_program_get_memory(loaded).card, "p150") == 0);
    CHECK(strcmp(tw_program_input_name(loaded, 0), "x") == 0 && !tw_program_input_name(loaded, 1));
    CHECK_OK(tw_program_save(loaded, path, &err));
    read_file(&second);
    CHECK(first.size == second.size && memcmp(first.at, second.at, first.size) == 0);

    uint64_t next = run(program);
    CHECK(at_start && next && next != at_start);
    CHECK(run(loaded) == next && run(loaded) == run(program) && run(other) == next);
    tw_program_destroy(program);
    tw_program_destroy(loaded);
    tw_program_destroy(other);
}

static void a_file_holds_only_what_is_needed(void)
{
    static file_bytes bytes;
    uint64_t offsets[3];
    save_model(&bytes);
    CHECK(find(&bytes, "model.py") && find(&bytes, "LoFi") && find(&bytes, "approximate"));
    CHECK(!find(&bytes, "someone") && !find(&bytes, "dead") && !find(&bytes, "n150"));
    memcpy(offsets, bytes.at + sizeof(twp_front), sizeof offsets);
    CHECK(offsets[0] == offsets[1] && offsets[0] % 64 == 0 && offsets[2] == offsets[0] + 64);
}

static void a_failed_save_is_explained(void)
{
    tw_graph *graph;
    tw_weights *weights;
    tw_program *program = compile_model();
    CHECK_FAILS(tw_program_save(program, "/tmp", &err), TW_ERR_INVALID, "not a file");
    CHECK(errno == EISDIR);
    tw_program_destroy(program);

    tw_value w;
    CHECK_OK(tw_graph_create(&graph, &err));
    CHECK_OK(tw_weights_create(&weights, &err));
    CHECK_OK(tw_graph_add_weight(graph, "w", (tw_type){TW_FLOAT32}, &w, &err));
    CHECK_OK(tw_graph_add_output(graph, w, &err));
    CHECK_OK(tw_program_compile(graph, weights, NULL, &program, &err));
    CHECK_FAILS(tw_program_save(program, path, &err), TW_ERR_INVALID, "'w' has no values");
    CHECK(errno == 0);
    tw_program_destroy(program);
    tw_weights_release(weights);
    tw_graph_destroy(graph);
}

static void any_damage_is_refused(void)
{
    static file_bytes whole, bytes;
    tw_program *program;
    save_model(&whole);
    for (size_t at = 0; at < whole.size; at++) {
        bytes = whole;
        bytes.at[at] ^= (unsigned char)(1 << at % 8);
        CHECK_FAILS(load_bytes(&bytes, &program), TW_ERR_INVALID, at < 8 ? "not a" : "damaged");
        bytes = whole;
        bytes.size = at;
        CHECK_FAILS(load_bytes(&bytes, &program), TW_ERR_INVALID, at ? "cut short" : "empty");
    }
    whole.size++;
    CHECK_FAILS(load_bytes(&whole, &program), TW_ERR_INVALID, "past its end");
}

static void a_newer_file_is_told_from_a_malformed_one(void)
{
    static file_bytes whole, bytes;
    static const struct {
        const char *old, *new, *phrase;
        tw_status status;
    } changes[] = {
        {TWP_MAGIC "\1", TWP_MAGIC "\2", "version 2 of the format", TW_ERR_UNSUPPORTED},
        {"gelu", "zelu", "zelu: not implemented", TW_ERR_UNSUPPORTED},
        {"math_", "myth_", "option 'myth_fidelity' is unknown", TW_ERR_UNSUPPORTED},
        {"float16", "float64", "dtype 'float64' is unknown", TW_ERR_UNSUPPORTED},
        {"Ato", "Zto", "not a kind of record", TW_ERR_INVALID},
        {"Amean", "Aamax", NULL, TW_OK},
        {"Wtwin", "Itwin", "lists 2 tensors and holds 3", TW_ERR_INVALID},
    };
    save_model(&whole);
    for (size_t i = 0; i < TW_COUNT_OF(changes); i++) {
        tw_program *program;
        bytes = whole;
        unsigned char *place = find(&bytes, changes[i].old);
        CHECK(place);
        memcpy(place, changes[i].new, strlen(changes[i].old));
        repair_checksums(&bytes);
        CHECK(load_bytes(&bytes, &program) == changes[i].status);
        CHECK(!changes[i].phrase || strstr(err.message, changes[i].phrase));
        tw_program_destroy(program);
    }
}

static uint64_t random_below(uint64_t limit)
{
    return (uint64_t)pick(0, (int64_t)limit - 1);
}

static void mutate(file_bytes *bytes)
{
    static const int64_t numbers[] = {0,  1,  -1,      2,        3,         8,         9,
                                      64, -3, 1 << 20, 1L << 40, INT32_MAX, INT64_MAX, INT64_MIN};
    size_t room = bytes->size - sizeof(twp_header) - 40, length = 1 + random_below(32);
    unsigned char *place = bytes->at + sizeof(twp_header) + random_below(room);
    int64_t number = numbers[random_below(TW_COUNT_OF(numbers))];
    uint64_t kind = random_below(5);
    if (kind == 0)
        *place = (unsigned char)random_below(256);
    else if (kind == 1)
        *place = (unsigned char)(*place + random_below(5) - 2);
    else if (kind == 2)
        memcpy(place, &number, (size_t)1 << random_below(4));
    else if (kind == 3)
        memmove(place, bytes->at + sizeof(twp_header) + random_below(room), length);
    else /* the number after a tag, which a blind change seldom hits */
        for (size_t i = 0; i < length; i++)
            if (place[i] == TWP_INT || place[i] == TWP_VALUE)
                memcpy(place + i + 1, &number, place[i] == TWP_INT ? 8 : 4);
}

static void a_right_checksum_earns_no_trust(void)
{
    static file_bytes whole, bytes;
    long runs = 0, refusals = 0;
    save_model(&whole);
    for (long round = 0; round < rounds; round++) {
        bytes = whole;
        for (uint64_t changes = 1 + random_below(2); changes > 0; changes--)
            mutate(&bytes);
        bytes.size -= random_below(20) ? 0 : random_below(bytes.size - sizeof(twp_header) - 8);
        repair_checksums(&bytes);
        tw_program *program;
        if (load_bytes(&bytes, &program) == TW_OK)
            runs += run(program) != 0;
        else
            refusals++;
        tw_program_destroy(program);
    }
    CHECK(runs > rounds / 20 && refusals > rounds / 20);
}

int main(int argc, char **argv)
{
    rounds = argc > 1 ? strtol(argv[1], NULL, 10) : rounds;
    int descriptor = mkstemp(path);
    CHECK(descriptor >= 0 && close(descriptor) == 0);
    the_checksum_is_xxh64();
    a_loaded_program_goes_on_from_the_saved_state();
    a_file_holds_only_what_is_needed();
    a_failed_save_is_explained();
    any_damage_is_refused();
    a_newer_file_is_told_from_a_malformed_one();
    a_right_checksum_earns_no_trust();
    return unlink(path);
}
