/* Every row of every TT-NN op, with arguments made up from its schema or changed from those in
 * calls.txt. A call gives a sound result or a clear error, and a dry run does as a real one.
 * A trace changes no values, and neither does the aliasing of an op's only result.
 *
 *     test_any_arguments [ROUNDS [SEED [PART_OF_A_NAME]]]
 *
 * A failure prints its call as a line for calls.txt, all of whose lines are also run unchanged. */
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../check.h"
#include "../support.h"
#include "base/numbers.h"
#include "tilework/tilework.h"
#include "words.h"

enum {
    MOST_RESULTS = 8, /* that are compared */
    MOST_PARENTS = 48,
    SECONDS_OF_A_HANG = 20, /* of the CPU's time */
    MOST_FAULTS_OF_A_ROW = 3,
};

static char file[] = "/tmp/tilework-XXXXXX";

typedef enum run_mode {
    DRY,
    EAGER,
    TRACED,
    UNALIASED, /* each same( ) is a copy */
} run_mode;

typedef struct outcome {
    tw_status status;
    tw_error error;
    size_t count;
    tw_spec specs[MOST_RESULTS];
    int64_t addresses[MOST_RESULTS];
    tw_digest values;
    int64_t used[TW_BUFFER_TYPE_COUNT], peaks[TW_BUFFER_TYPE_COUNT];
    bool is_large, depends_on_values;
} outcome;

static void count_used(tw_device *device, int64_t *used)
{
    for (int kind = 0; kind < TW_BUFFER_TYPE_COUNT; kind++)
        used[kind] = device->ledger.banks[kind].used;
}

static void note_large_buffers(void *context, const tw_event *event)
{
    int64_t bytes = event->spec ? tw_spec_storage_bytes(event->spec) : 0;
    if (event->kind == TW_EVENT_TEMPORARY)
        bytes = event->block.size;
    *(bool *)context |= bytes > 4 * (int64_t)MOST_REAL_BYTES;
}

static tw_digest add_values(tw_digest digest, tw_tensor *tensor)
{
    size_t count = (size_t)tw_shape_count(&tensor->spec.shape);
    float *values = malloc(count * sizeof *values + 1);
    tw_array array = tw_array_dense(values, (tw_type){TW_FLOAT32, tensor->spec.shape});
    if (tw_tensor_read(tensor, &array, NULL) == TW_OK)
        digest = tw_digest_add(digest, values, count * sizeof *values);
    free(values);
    return digest;
}

static void note_results(const tw_ttnn_results *results, outcome *out)
{
    out->count = results->count;
    for (size_t i = 0; i < results->count; i++) {
        if (results->items[i].kind != TW_ARG_TENSOR)
            continue;
        tw_tensor *tensor = results->items[i].tensor;
        CHECK_OK(tw_spec_check(&tensor->spec, &err));
        tw_spec stored = tw_tensor_stored_spec(tensor);
        CHECK(tw_spec_storage_bytes(&stored) <= (int64_t)tensor->buffer->bytes);
        out->is_large |= tensor->buffer->bytes > 4 * (size_t)MOST_REAL_BYTES;
        if (!out->is_large)
            out->values = add_values(out->values, tensor);
        if (i < MOST_RESULTS) {
            out->specs[i] = tensor->spec;
            out->addresses[i] = tw_tensor_address(tensor);
        }
    }
}

/* With neither a device nor a tensor there is no dry run, and the host would make all that is
 * asked for. */
static bool may_fill_the_host(const arguments *made)
{
    double product = 1;
    for (size_t i = 0; i < made->used; i++)
        if (made->items[i].kind == TW_ARG_INT && made->items[i].integer)
            product *= (double)made->items[i].integer;
    return !made->names_device && !made->tensor_count && product * product > 1e12;
}

static bool mentions(const words *call, const char *text)
{
    for (int i = 1; i < call->count; i++)
        if (strstr(call->at[i], text))
            return true;
    return false;
}

static tw_status command(const char *name, const tw_arg *args, size_t count)
{
    tw_ttnn_results results;
    tw_status status = tw_ttnn_call(name, args, count, (tw_source){0}, &results, &err);
    tw_ttnn_results_release(&results);
    return status;
}

static tw_status run_as_trace(const char *name, arguments *made, tw_ttnn_results *out_results)
{
    tw_arg device = TW_DEVICE(made->device);
    CHECK_OK(command("begin_trace_capture", TW_ARGS(device)));
    TW_TRY(tw_ttnn_call(name, made->items, made->count, (tw_source){0}, out_results, &err));
    CHECK_OK(command("end_trace_capture", TW_ARGS(device, TW_INT(0))));
    tw_status status = command("execute_trace", TW_ARGS(device, TW_INT(0)));
    if (status != TW_OK)
        tw_ttnn_results_release(out_results);
    return status;
}

static void call_and_check(const words *call, run_mode mode, arguments *made, outcome *out)
{
    const char *name = call->at[0];
    tw_device *device = made->device;
    int64_t before[TW_BUFFER_TYPE_COUNT];
    count_used(device, before);
    device->ledger.listener = note_large_buffers;
    device->ledger.listener_context = &out->is_large;
    out->is_large = made->has_large_operand;
    out->depends_on_values = made->has_values_that_matter || mentions(call, "cur_pos=") ||
                             mentions(call, "update_idxs=");

    tw_ttnn_results results;
    *err.message = '\0';
    out->status = mode == TRACED ? run_as_trace(name, made, &results)
                                 : tw_ttnn_call(name, made->items, made->count, (tw_source){0},
                                                &results, &err);
    out->error = err;
    memcpy(out->peaks, device->ledger.peaks, sizeof out->peaks);
    note_results(&results, out);
    tw_device_clear_programs(device);
    count_used(device, out->used);
    if (out->status != TW_OK) {
        CHECK(strlen(err.message) > strlen("ttnn.: ") + strlen(name) && results.count == 0);
        CHECK(!strstr(err.message, ", but the output is")); /* a primitive's words to a row */
        /* An input that the caller gave up is freed in the middle of the op, as on a card. */
        for (int kind = 0; kind < TW_BUFFER_TYPE_COUNT && mode != TRACED; kind++)
            CHECK(out->used[kind] == before[kind] ||
                  (out->used[kind] < before[kind] && mentions(call, "deallocate_")));
    }
    tw_ttnn_results_release(&results);
}

/* The cache keeps tables on the card, in a dry run too. */
static bool uses_program_cache(const words *call)
{
    return call->count % 5 == 0;
}

/* False if there is no such call. */
static bool attempt(const words *call, run_mode mode, outcome *out)
{
    static arguments made;
    const char *card = (const char *[]){"n150", "p150", "none"}[call->count % 3];
    tw_device_options options = {card, .l1_small_size = 32768, .trace_region_size = 65536};
    CHECK_OK(tw_device_open(&options, &made.device, &err));
    tw_device_set_dry_run(made.device, mode == DRY);
    tw_device_keep_programs(made.device, uses_program_cache(call));
    made.is_dry = mode == DRY;
    made.copies_aliases = mode == UNALIASED;
    made.file = file;
    *out = (outcome){0};
    bool exists = make_arguments(call, &made) && !may_fill_the_host(&made);
    if (exists)
        call_and_check(call, mode, &made, out);
    release_arguments(&made);
    CHECK(made.device->ledger.live == NULL);
    tw_device_close(made.device);
    tw_device_release(made.device);
    return exists;
}

static void compare(const outcome *dry, const outcome *real)
{
    err = real->status != TW_OK ? real->error : dry->error;
    bool may_blame_values = real->depends_on_values || strstr(err.message, "an index is out of") ||
                            strstr(err.message, "non-finite");
    if (strstr(dry->error.message, "dry run") || (real->status != TW_OK && may_blame_values))
        return;
    CHECK(dry->status == real->status && dry->count == real->count);
    CHECK(memcmp(dry->used, real->used, sizeof dry->used) == 0);
    CHECK(memcmp(dry->peaks, real->peaks, sizeof dry->peaks) == 0);
    for (size_t i = 0; i < MOST_RESULTS; i++) {
        const tw_spec *a = &dry->specs[i], *b = &real->specs[i];
        CHECK(a->dtype == b->dtype && a->layout == b->layout);
        CHECK(tw_shape_equal(&a->shape, &b->shape) && tw_memory_equal(&a->memory, &b->memory));
        CHECK(dry->addresses[i] == real->addresses[i]);
    }
}

static void expect_same_values(const words *call, run_mode mode, const outcome *eager)
{
    static outcome other;
    if (!attempt(call, mode, &other))
        return;
    if (other.status != TW_OK) {
        CHECK(mode == UNALIASED || strstr(err.message, "trace capture") ||
              strstr(err.message, "which has been freed") || strstr(err.message, "dry run"));
        return;
    }
    bool is_random = strstr(tw_ttnn_schema(call->at[0]), " seed");
    CHECK(is_random || tw_digest_equal(other.values, eager->values));
}

/* Outlives a worker, so that the next one can go on after a fault. */
static struct {
    words call;
    size_t row;
    int faults_of_row;
    int64_t calls, successes;
} *progress;

/* Whether it gave a result with values. */
static bool succeeds(const words *call)
{
    static outcome dry, real;
    progress->call = *call;
    CHECK(setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {SECONDS_OF_A_HANG}}, NULL) == 0);
    if (!attempt(call, DRY, &dry))
        return false;
    progress->calls++;
    if (dry.is_large)
        return false;
    CHECK(attempt(call, EAGER, &real));
    if (!uses_program_cache(call))
        compare(&dry, &real);
    if (real.status != TW_OK)
        return false;
    progress->successes++;
    /* Several results, or running statistics, may overwrite what another needs. */
    bool writes_once = real.count == 1 && !mentions(call, "running_");
    if (mentions(call, "same(") && writes_once)
        expect_same_values(call, UNALIASED, &real);
    else if (!mentions(call, "same(") && pick(0, 3) == 0 &&
             tw_registry_find(call->at[0])->op->tracing == TW_TRACED)
        expect_same_values(call, TRACED, &real);
    return true;
}

static int read_calls(const char *name, words *calls)
{
    FILE *lines = fopen(TW_CALLS_FILE, "r");
    CHECK(lines != NULL);
    int count = 0;
    char line[4096];
    while (fgets(line, sizeof line, lines) && count < MOST_PARENTS) {
        if (strncmp(line, name, strlen(name)) != 0 || line[strlen(name)] != ' ')
            continue;
        calls[count].count = 0;
        insert_words(&calls[count++], 0, "%s", line);
    }
    CHECK(fclose(lines) == 0);
    return count;
}

static void try_row(const tw_schema *schema, long rounds)
{
    static words parents[MOST_PARENTS], call;
    int known = read_calls(schema->name, parents), count = known;
    for (int i = 0; i < known && progress->faults_of_row == 0; i++)
        succeeds(&parents[i]);

    /* Ops with more parameters have more to go wrong. */
    for (long round = 0; round < rounds * (long)schema->count; round++) {
        if (count == 0 || pick(0, 5) == 0) {
            make_up_call(&call, schema);
        } else {
            call = parents[pick(0, (known && pick(0, 1) ? known : count) - 1)];
            do
                mutate_call(&call, schema);
            while (pick(0, 2) == 0);
        }
        if (succeeds(&call) && call.count < MOST_WORDS / 2 && known < MOST_PARENTS)
            parents[count < MOST_PARENTS ? count++ : pick(known, count - 1)] = call;
    }
    /* These calls are on one chip; test_mesh.c has the rows that need several. */
    bool needs_mesh = strstr(schema->text, "Topology") || strstr(schema->text, "mesh_shape");
    if (count == 0 && !strstr(schema->text, "trace_id") && !needs_mesh)
        printf("no call of %s gave a result; add one to calls.txt\n", schema->name);
}

static void work(long rounds, uint64_t seed, const char *part_of_name)
{
    size_t index = 0;
    for (size_t op = 0; tw_ttnn_op_name(op); op++) {
        const tw_registered_op *row = tw_registry_find(tw_ttnn_op_name(op));
        for (; row; row = row->overload, index++) {
            if (index < progress->row || !strstr(row->op->name, part_of_name))
                continue;
            if (index > progress->row)
                progress->faults_of_row = 0;
            progress->row = index;
            /* A row's calls do not depend on which other rows there are. */
            uint64_t own = tw_mix(seed, (uint64_t)progress->faults_of_row);
            for (const char *letter = row->op->name; *letter; letter++)
                own = tw_mix(own, (uint64_t)*letter);
            seed_picks(own);
            if (progress->faults_of_row < MOST_FAULTS_OF_A_ROW)
                try_row(row->schema, rounds);
        }
    }
    progress->call.count = 0;
}

int main(int count, char **options)
{
    long rounds = count > 1 ? strtol(options[1], NULL, 10) : 8;
    uint64_t seed = count > 2 ? strtoull(options[2], NULL, 10) : 1;
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(progress != MAP_FAILED && close(mkstemp(file)) == 0);

    int faults = 0;
    do {
        pid_t worker = fork();
        if (worker == 0) {
            work(rounds, seed, count > 3 ? options[3] : "");
            return 0;
        }
        int status = 0;
        CHECK(worker > 0 && waitpid(worker, &status, 0) == worker);
        if (status == 0)
            break;
        (void)fprintf(stderr, "FAULT (status %d): ", status);
        print_words(&progress->call);
        progress->faults_of_row++;
        faults++;
    } while (progress->call.count > 0);

    printf("%ld calls, %ld with a result, %d faults\n", (long)progress->calls,
           (long)progress->successes, faults);
    CHECK(unlink(file) == 0);
    CHECK(count > 3 || progress->successes > progress->calls / 5);
    return faults > 0;
}
