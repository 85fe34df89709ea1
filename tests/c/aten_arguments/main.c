/* Every ATen row, with arguments made up from its parameters' names. A program file may hold any
 * call, so each must be refused, or else compile, run and be read back from its listing.
 *
 *     test_aten_arguments [ROUNDS [SEED [PART_OF_A_NAME [FILE.twp]]]]
 *
 * Calls that succeed are changed and tried again, and so are the calls in the file. */
#include <math.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../check.h"
#include "../support.h"
#include "base/numbers.h"
#include "calls.h"
#include "program/program.h"

enum {
    MOST_PARENTS = 24,
    MOST_REPAIRS = 12,
    MOST_ELEMENTS_RUN = 1 << 14,
    MOST_SCRATCH_RUN = 1 << 24,
    SECONDS_OF_A_HANG = 5, /* of the CPU's time */
    MOST_FAULTS_OF_A_ROW = 2,
};

/* Outlives a worker that crashes. */
static struct {
    size_t row;
    int faults_of_row;
    long calls, successes, runs, rows_reached;
    fuzz_call call;
} *progress;

static tw_graph *known_calls;

static tw_array random_array(tw_type type)
{
    static const double odd[] = {0, -1, 3, 1e9, -1e30, NAN, INFINITY};
    tw_view view = dense_tensor(type.dtype, type.shape);
    bool is_float = tw_dtype_is_float(type.dtype), has_odd = pick(0, 3) == 0;
    for (int64_t i = tw_shape_count(&type.shape); i-- > 0;) {
        double value = is_float ? (double)pick(-8, 8) / 4 : (double)pick(0, 1);
        set(&view, i, has_odd && pick(0, 3) == 0 ? odd[pick(0, is_float ? 6 : 3)] : value);
    }
    return tw_array_dense(view.data, type);
}

static bool is_small(const tw_program *program, const tw_graph *graph)
{
    for (size_t value = 1; value < graph->value_count; value++)
        if (tw_shape_count(&graph->values[value].type.shape) > MOST_ELEMENTS_RUN)
            return false;
    for (size_t buffer = 1; buffer < program->host.schedule.buffer_count; buffer++)
        if (program->host.schedule.buffers[buffer].bytes > MOST_SCRATCH_RUN)
            return false;
    return true;
}

static void run(tw_program *program, const tw_graph *graph, tw_weights *weights)
{
    static tw_array inputs[ATEN_MAX_PARAMS * MOST_ITEMS], outputs[MOST_RESULTS];
    size_t input_count = 0;
    for (size_t value = 1; value < graph->value_count; value++) {
        const tw_value_info *info = &graph->values[value];
        if (info->kind == TW_VALUE_RESULT)
            continue;
        inputs[input_count] = random_array(info->type);
        if (info->kind == TW_VALUE_WEIGHT)
            CHECK_OK(tw_weights_bind(weights, info->name, &inputs[input_count], &err));
        else
            input_count++;
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        tw_type type = tw_graph_value_type(graph, graph->outputs[i]);
        outputs[i] = tw_array_dense(dense_tensor(type.dtype, type.shape).data, type);
    }
    progress->runs +=
        tw_program_run(program, inputs, input_count, outputs, graph->output_count, &err) == TW_OK;
}

static tw_graph *replayed(const tw_listing *listing)
{
    tw_graph *graph;
    tw_listing copy = {.bytes = listing->bytes, .size = listing->size};
    CHECK(!listing->obstacle);
    CHECK_OK(tw_graph_create(&graph, &err));
    CHECK_OK(tw_listing_replay(&copy, graph, &(tw_compile_options){0}, &err));
    free(copy.tensors);
    return graph;
}

static void compile_and_run(const tw_graph *graph, const char *data_format)
{
    tw_weights *weights;
    tw_program *program;
    tw_compile_options options = {.card = "none", .data_format = data_format};
    CHECK_OK(tw_weights_create(&weights, &err));
    if (tw_program_compile(graph, weights, &options, &program, &err) == TW_OK) {
        tw_graph_destroy(replayed(&program->listing));
        if (is_small(program, graph))
            run(program, graph, weights);
    }
    tw_program_destroy(program);
    tw_weights_release(weights);
    free_tensors();
}

static tw_status add_call(tw_graph *graph, const fuzz_call *call, tw_value *results)
{
    tw_arg args[ATEN_MAX_PARAMS], items[ATEN_MAX_PARAMS][MOST_ITEMS];
    for (size_t p = 0; p < call->param_count; p++) {
        const fuzz_param *param = &call->params[p];
        for (size_t i = 0; i < param->count; i++) {
            const fuzz_item *item = &param->items[i];
            char name[] = {(char)('a' + p), (char)('a' + i), '\0'};
            items[p][i] = item->arg;
            if (item->arg.kind == TW_ARG_VALUE)
                TW_TRY((item->is_weight ? tw_graph_add_weight : tw_graph_add_input)(
                    graph, name, item->type, &items[p][i].value, &err));
        }
        tw_arg list = {TW_ARG_LIST, .list = {items[p], param->count}};
        args[p] = tw_named(param->name, param->is_list ? list : items[p][0]);
    }
    return tw_graph_add_op(graph, call->row->name, args, call->param_count, results,
                           call->result_count, &err);
}

static bool succeeds(const fuzz_call *call)
{
    tw_graph *graph;
    tw_value results[MOST_RESULTS];
    CHECK(setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = SECONDS_OF_A_HANG}, NULL) ==
          0);
    CHECK_OK(tw_graph_create(&graph, &err));
    err.message[0] = '\0';
    bool is_valid = add_call(graph, call, results) == TW_OK;
    CHECK(is_valid || err.message[0]);
    for (size_t i = 0; is_valid && i < call->result_count; i++)
        if (results[i] != TW_NO_VALUE)
            CHECK_OK(tw_graph_add_output(graph, results[i], &err));
    if (is_valid)
        compile_and_run(graph, call->data_format);
    tw_graph_destroy(graph);
    progress->calls++;
    progress->successes += is_valid;
    return is_valid;
}

/* Makes up anew the argument that the last error quotes. */
static bool repair(fuzz_call *call)
{
    for (size_t p = 0; p < call->param_count; p++) {
        char quoted[40];
        snprintf(quoted, sizeof quoted, "'%s'", call->params[p].name);
        if (strstr(err.message, quoted)) {
            make_up_param(call, &call->params[p]);
            return true;
        }
    }
    return false;
}

static int find_known_calls(const aten_row *row, fuzz_call *parents)
{
    int count = 0, seen = 0;
    for (size_t i = 0; known_calls && i < known_calls->journal.count; i++) {
        const tw_journal_call *made = known_calls->journal.calls[i];
        if (strcmp(made->op, row->name) != 0 ||
            !call_from_journal(&progress->call, row, known_calls, made))
            continue;
        int64_t place = count < MOST_PARENTS / 2 ? count++ : pick(0, seen);
        if (place < count)
            parents[place] = progress->call;
        seen++;
    }
    return count;
}

static void try_row(const aten_row *row, long rounds)
{
    static fuzz_call parents[MOST_PARENTS];
    fuzz_call *call = &progress->call;
    int known = find_known_calls(row, parents), count = known;
    start_call(call, row);
    /* Rows with more parameters have more to go wrong. A refusal costs little. */
    for (long left = 10 * rounds * (1 + (long)call->param_count); left > 0; left--) {
        bool is_new = count == 0 || pick(0, 4) == 0;
        if (is_new) {
            make_up_call(call, row);
        } else {
            *call = parents[pick(0, count - 1)];
            do
                mutate_call(call);
            while (pick(0, 2) == 0);
        }
        bool is_valid = succeeds(call);
        for (int i = 0; is_new && !is_valid && i < MOST_REPAIRS && repair(call); i++)
            is_valid = succeeds(call);
        if (is_valid)
            parents[count < MOST_PARENTS ? count++ : pick(known, count - 1)] = *call;
        left -= is_valid ? 9 : 0;
    }
    progress->rows_reached += count > 0;
    if (count == 0)
        printf("no call of %s gave a result\n", row->name);
}

static void work(long rounds, uint64_t seed, const char *part_of_name)
{
    for (const aten_row *row; (row = aten_row_at(progress->row)) != NULL; progress->row++) {
        /* A row's calls do not depend on which other rows there are. */
        seed_picks(tw_mix(seed + ((uint64_t)progress->faults_of_row << 32),
                          tw_digest_of_text(row->name).low));
        if (strstr(row->name, part_of_name) && progress->faults_of_row < MOST_FAULTS_OF_A_ROW)
            try_row(row, rounds);
        progress->faults_of_row = 0;
    }
}

int main(int count, char **options)
{
    long rounds = count > 1 ? strtol(options[1], NULL, 10) : 6;
    uint64_t seed = count > 2 ? strtoull(options[2], NULL, 10) : 1;
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(progress != MAP_FAILED && setvbuf(stdout, NULL, _IOLBF, 0) == 0);
    if (count > 4) {
        tw_program *program;
        CHECK_OK(tw_program_load(options[4], "none", &program, &err));
        known_calls = replayed(&program->listing);
        tw_program_destroy(program);
    }

    int faults = 0;
    while (aten_row_at(progress->row)) {
        pid_t worker = fork();
        if (worker == 0) {
            work(rounds, seed, count > 3 ? options[3] : "");
            return 0;
        }
        int status = 0;
        CHECK(worker > 0 && waitpid(worker, &status, 0) == worker);
        if (status != 0) {
            (void)fprintf(stderr, "FAULT (status %d): ", status);
            print_call(&progress->call);
            progress->faults_of_row++;
            faults++;
        }
    }
    printf("%ld calls, %ld with a result, %ld run; %ld of %zu rows reached; %d faults\n",
           progress->calls, progress->successes, progress->runs, progress->rows_reached,
           progress->row, faults);
    CHECK(count > 3 || progress->rows_reached > (long)progress->row * 9 / 10);
    return faults > 0;
}
