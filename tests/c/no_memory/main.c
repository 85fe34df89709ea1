/* Refuses each allocation of a piece of work in turn, once and for good. The work must give its
 * usual result or say that memory ran out, give that result when it is tried again, and leak
 * nothing, on the host or on the card.
 *
 *     test_no_memory STEP [FILE.twp...]
 *
 * The pieces are the calls in calls.txt and the life of each program. An odd STEP above 1 leaves
 * all but every STEP-th call out, and likewise the allocations of a program. */
#include <sys/wait.h>
#include <unistd.h>

#include "../any_arguments/words.h"
#include "../calling.h"
#include "allocations.h"
#include "base/spare_pages.h"
#include "device/recorder.h"
#include "device/trace.h"

enum {
    MOST_ARRAYS = 16
};

static char file[] = "/tmp/tilework-XXXXXX";
static long refusals;

typedef struct outcome {
    tw_status status;
    tw_digest values;
} outcome;

/* The allocation to refuse; none if `index` is negative. */
typedef struct refusal {
    long index;
    bool for_good;
} refusal;

/* Calls refuse_after once it is set up, and gives whether an allocation was refused. */
typedef bool work(const void *subject, refusal which, outcome *out);

static void check_blames_memory(tw_status status)
{
    CHECK(status == TW_ERR_NO_MEMORY && strstr(err.message, "the host "));
}

static void refuse_each(work *piece, const void *subject, long step)
{
    outcome usual, got;
    piece(subject, (refusal){-1}, &usual);
    tw_pages_drop_spares();
    long live = live_allocations();
    for (long turn = 0; piece(subject, (refusal){turn / 2, turn % 2}, &got); turn += step) {
        CHECK(got.status == usual.status && tw_digest_equal(got.values, usual.values));
        tw_pages_drop_spares();
        CHECK(live_allocations() == live);
        refusals++;
    }
}

/* Not from the heap, which may be refusing. Arrays of different slots lie apart. */
static tw_array zeros(tw_type type, size_t slot)
{
    static _Alignas(64) char memory[MOST_ARRAYS][8 * MOST_REAL_BYTES];
    size_t bytes = (size_t)(tw_shape_count(&type.shape) * tw_dtype_size(type.dtype));
    CHECK(slot < MOST_ARRAYS && bytes <= sizeof *memory);
    return tw_array_dense(memset(memory[slot], 0, bytes), type);
}

static void add_values(tw_digest *digest, const tw_array *array)
{
    int64_t bytes = tw_shape_count(&array->type.shape) * tw_dtype_size(array->type.dtype);
    *digest = tw_digest_add(*digest, array->data, (size_t)bytes);
}

static void add_tensor(tw_digest *digest, tw_tensor *tensor)
{
    if (tensor->buffer->bytes > MOST_REAL_BYTES)
        return;
    tw_array array = zeros((tw_type){TW_FLOAT32, tensor->spec.shape}, 0);
    if (tw_tensor_read(tensor, &array, NULL) == TW_OK)
        add_values(digest, &array);
}

static tw_digest digest_of_operands(const arguments *made)
{
    tw_digest digest = {0};
    for (size_t i = 0; i < made->tensor_count; i++)
        add_tensor(&digest, made->tensors[i]);
    return digest;
}

static tw_status call_op(const words *line, arguments *made, tw_ttnn_results *out_results)
{
    return tw_ttnn_call(line->at[0], made->items, made->count, (tw_source){"test.c", 1},
                        out_results, &err);
}

static void open_with_arguments(const words *line, arguments *made)
{
    tw_device_options options = {"n150", .l1_small_size = 32768, .trace_region_size = 65536};
    CHECK_OK(tw_device_open(&options, &made->device, &err));
    made->file = file;
    if (!make_arguments(line, made) || made->has_large_operand)
        made->count = 0; /* which the op refuses */
}

static void close_with_arguments(arguments *made)
{
    release_arguments(made);
    tw_device_clear_programs(made->device);
    CHECK(made->device->ledger.live == NULL);
    tw_device_release(made->device);
}

static bool one_call(const void *subject, refusal which, outcome *out)
{
    static arguments made;
    static bool changes_operands;
    const words *line = subject;
    tw_ttnn_results results;
    open_with_arguments(line, &made);
    tw_digest operands = digest_of_operands(&made);
    tw_recorder *recorder = line->count % 2 ? tw_recorder_start() : NULL;
    refuse_after(which.index, which.for_good);
    *out = (outcome){call_op(line, &made, &results)};
    bool has_refused = stop_refusing();
    bool has_changed = !tw_digest_equal(operands, digest_of_operands(&made));
    if (which.index < 0)
        changes_operands = has_changed;
    if (has_refused && out->status == TW_ERR_NO_MEMORY) {
        check_blames_memory(out->status);
        if (has_changed) { /* an op that frees or writes an operand may have done so already */
            CHECK(changes_operands);
            close_with_arguments(&made);
            open_with_arguments(line, &made);
        }
        out->status = call_op(line, &made, &results);
    }
    bool is_random = strstr(tw_ttnn_schema(line->at[0]), " seed");
    for (size_t i = 0; i < results.count && !is_random; i++)
        if (results.items[i].kind == TW_ARG_TENSOR)
            add_tensor(&out->values, results.items[i].tensor);
    tw_ttnn_results_release(&results);
    tw_recorder_destroy(recorder);
    close_with_arguments(&made);
    return has_refused;
}

/* Each step may fail once, and is then tried again with memory. */
#define STEP(call)                                                                                 \
    do {                                                                                           \
        tw_status first = (call);                                                                  \
        if (first != TW_OK) {                                                                      \
            check_blames_memory(first);                                                            \
            CHECK(stop_refusing());                                                                \
            CHECK_OK(call);                                                                        \
        }                                                                                          \
    } while (0)

static size_t make_arrays(const tw_program *program, tw_array *arrays, size_t *out_input_count)
{
    tw_type type;
    size_t count = 0;
    for (; tw_program_get_input(program, count, &type); count++) {
        arrays[count] = zeros(type, count);
        for (int64_t i = 0; type.dtype == TW_FLOAT32 && i < tw_shape_count(&type.shape); i++)
            ((float *)arrays[count].data)[i] = (float)(i * i % 23) / 8 - 1;
    }
    *out_input_count = count;
    for (; tw_program_get_output(program, count - *out_input_count, &type); count++)
        arrays[count] = zeros(type, count);
    return count;
}

static bool life_of_a_program(const void *path, refusal which, outcome *out)
{
    tw_program *program;
    tw_array arrays[MOST_ARRAYS];
    size_t inputs;
    refuse_after(which.index, which.for_good);
    STEP(tw_program_load(path, "n150", &program, &err));
    size_t count = make_arrays(program, arrays, &inputs);
    STEP(tw_program_run(program, arrays, inputs, arrays + inputs, count - inputs, &err));
    STEP(tw_program_save(program, file, &err));
    tw_program_destroy(program);
    bool has_refused = stop_refusing();

    *out = (outcome){TW_OK};
    for (size_t i = 0; i < count; i++)
        add_values(&out->values, &arrays[i]);
    return has_refused;
}

static tw_status keep_result(const char *name, const tw_arg *args, size_t count, tw_tensor **out)
{
    tw_ttnn_results results;
    TW_TRY(tw_ttnn_call(name, args, count, (tw_source){0}, &results, &err));
    *out = tw_tensor_retain(results.items[0].tensor);
    tw_ttnn_results_release(&results);
    return TW_OK;
}

static tw_status square_in_a_trace(tw_device *device, tw_tensor *x, tw_tensor **out_square)
{
    STEP(attempt("begin_trace_capture", TW_ARGS(TW_DEVICE(device))));
    tw_arg trace = TW_INT(device->capture->id);
    TW_TRY(attempt("add_", TW_ARGS(TW_TENSOR(x), TW_INT(1))));
    TW_TRY(keep_result("multiply", TW_ARGS(TW_TENSOR(x), TW_TENSOR(x)), out_square));
    TW_TRY(attempt("end_trace_capture", TW_ARGS(TW_DEVICE(device), trace)));
    return attempt("execute_trace", TW_ARGS(TW_DEVICE(device), trace));
}

static bool life_of_a_trace(const void *unused, refusal which, outcome *out)
{
    tw_device *device;
    tw_tensor *x, *square = NULL;
    float value = 0;
    tw_array array = tw_array_dense(&value, (tw_type){TW_FLOAT32, TW_SHAPE(1)});
    (void)unused;
    refuse_after(which.index, which.for_good);
    STEP(tw_device_open(&(tw_device_options){"n150", .trace_region_size = 4096}, &device, &err));
    STEP(keep_result(
        "ones",
        TW_ARGS(TW_LIST(TW_INT(1)), TW_DTYPE(TW_FLOAT32), TW_STRING("TILE"), TW_DEVICE(device)),
        &x));
    tw_status status = square_in_a_trace(device, x, &square);
    if (status == TW_OK) {
        STEP(tw_tensor_read(square, &array, &err));
        CHECK(value == 4);
    } else {
        check_blames_memory(status);
    }
    tw_tensor_release(x);
    tw_tensor_release(square);
    tw_device_release(device);
    *out = (outcome){TW_OK};
    return stop_refusing();
}

/* What is made once in a process must not stay broken. */
static void refuse_the_first_call(void)
{
    for (long index = 0, has_refused = 1; has_refused; index += 1 + index / 4) {
        pid_t child = fork();
        if (child == 0) {
            refuse_after(index, false);
            STEP(attempt("ones", TW_ARGS(TW_LIST(TW_INT(512), TW_INT(512)))));
            _exit(stop_refusing() ? 2 : 0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
        CHECK(WEXITSTATUS(status) != 1);
        has_refused = WEXITSTATUS(status);
        refusals++;
    }
}

/* In a process of its own, so that a fault names its piece and the others are still tried. */
static bool holds(const char *name, work *piece, const void *subject, long step)
{
    int counts[2], status;
    CHECK(pipe(counts) == 0);
    pid_t child = fork();
    if (child == 0) {
        refuse_each(piece, subject, step);
        _exit(write(counts[1], &refusals, sizeof refusals) != sizeof refusals);
    }
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(status != 0 || read(counts[0], &refusals, sizeof refusals) == sizeof refusals);
    CHECK(close(counts[0]) == 0 && close(counts[1]) == 0);
    if (status != 0)
        (void)fprintf(stderr, "FAULT (status %d): %s\n", status, name);
    return status == 0;
}

/* At once: a child that exits would move the offset of an open file. */
static char *read_calls(void)
{
    static char text[1 << 20];
    FILE *lines = fopen(TW_CALLS_FILE, "r");
    CHECK(lines && fread(text, 1, sizeof text, lines) < sizeof text && fclose(lines) == 0);
    return text;
}

int main(int count, char **options)
{
    static words line;
    CHECK(count > 1 && close(mkstemp(file)) == 0);
    long step = strtol(options[1], NULL, 10);
    if (step < 1)
        return 2;
    refuse_the_first_call();
    int faults = !holds("a trace", life_of_a_trace, NULL, 1);
    for (int i = 2; i < count; i++)
        faults += !holds(options[i], life_of_a_program, options[i], step);

    CHECK(tw_ttnn_op_name(0));
    char *text = read_calls(), *next;
    for (long n = 0; (next = strsep(&text, "\n")) != NULL; n++) {
        line.count = 0;
        insert_words(&line, 0, "%s", next);
        faults += n % step == 0 && line.count > 0 && !holds(next, one_call, &line, 1);
    }
    printf("%ld refusals, %d faults\n", refusals, faults);
    CHECK(unlink(file) == 0 && refusals > 100);
    return faults > 0;
}
