/* twrun: runs a saved program on .npy files. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "tensor/view.h"
#include "twrun/npy.h"
#include "twrun/options.h"
#include "twrun/report.h"

enum {
    EXIT_USAGE = 2,
    EXIT_DOES_NOT_FIT = 3,
};

static tw_status list_arrays(const tw_program *program,
                             bool (*get)(const tw_program *, size_t, tw_type *),
                             twrun_arrays *arrays, tw_error *err)
{
    size_t count = 0;
    tw_type type;
    while (get(program, count, &type))
        count++;
    arrays->items = calloc(count + 1, sizeof(tw_array));
    if (!arrays->items)
        return tw_fail_no_memory(err);
    while (get(program, arrays->count, &type))
        arrays->items[arrays->count++] = tw_array_dense(NULL, type);
    return TW_OK;
}

static void free_arrays(twrun_arrays *arrays)
{
    for (size_t i = 0; i < arrays->count; i++)
        free(arrays->items[i].data);
    free(arrays->items);
}

static tw_status allocate(twrun_arrays *arrays, tw_error *err)
{
    for (size_t i = 0; i < arrays->count; i++) {
        arrays->items[i].data = tw_values_alloc(&arrays->items[i].type);
        if (!arrays->items[i].data)
            return tw_fail(err, TW_ERR_NO_MEMORY, "the host has no room for %s",
                           tw_type_text(&arrays->items[i].type).text);
    }
    return TW_OK;
}

/* Floats from 0 to 1. Integers and bools are 1, which suits masks and nearly every index. */
static void make_up_values(const tw_array *array)
{
    const tw_dtype_traits *traits = &tw_dtypes[array->type.dtype];
    for (int64_t i = 0, count = tw_shape_count(&array->type.shape); i < count; i++) {
        char *target = (char *)array->data + i * tw_dtype_size(array->type.dtype);
        if (traits->is_float)
            traits->from_floats(&(float){(float)(i * 97 % 251 + 1) / 256}, 1, target, 1);
        else
            traits->from_ints(&(int64_t){1}, 1, target, 1);
    }
}

static tw_status read_inputs(twrun_job *job, const twrun_options *options, tw_error *err)
{
    twrun_arrays *inputs = &job->inputs;
    if (options->input_count == 0 && !options->folder) {
        TW_TRY(allocate(inputs, err));
        for (size_t i = 0; i < inputs->count; i++)
            make_up_values(&inputs->items[i]);
        return TW_OK;
    }
    if (options->input_count != inputs->count) {
        tw_error_set(err, "got %zu input file%s, but \"%.1000s\" takes %zu", options->input_count,
                     options->input_count == 1 ? "" : "s", options->model, inputs->count);
        for (size_t i = 0; i < inputs->count; i++)
            tw_error_append(err, "%s %s (%s)", i ? "," : ":",
                            tw_program_input_name(job->program, i),
                            tw_type_text(&inputs->items[i].type).text);
        return TW_ERR_INVALID;
    }
    for (size_t i = 0; i < inputs->count; i++) {
        tw_array *input = &inputs->items[i];
        tw_status status =
            tw_npy_read(options->inputs[i], &input->type, options->cast, &input->data, err);
        if (status != TW_OK) {
            tw_error_prepend(err, "input %zu (%.100s): ", i,
                             tw_program_input_name(job->program, i));
            return status;
        }
    }
    return TW_OK;
}

/* With its parents. */
static tw_status make_folder(const char *folder, tw_error *err)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/", folder);
    int number = length < PATH_MAX ? 0 : ENAMETOOLONG;
    for (int end = 1; end < length && !number; end++) {
        if (path[end] != '/')
            continue;
        struct stat facts;
        path[end] = '\0';
        if (mkdir(path, 0777) != 0)
            number = errno == EEXIST ? ENOTDIR : errno;
        if (stat(path, &facts) == 0 && S_ISDIR(facts.st_mode))
            number = 0;
        path[end] = '/';
    }
    if (number)
        return tw_fail(err, TW_ERR_INVALID, "Cannot make the folder \"%.1000s\": %s", folder,
                       strerror(number));
    return TW_OK;
}

static tw_status write_outputs(const twrun_arrays *outputs, const char *folder, tw_error *err)
{
    TW_TRY(make_folder(folder, err));
    for (size_t i = 0; i < outputs->count; i++) {
        char path[PATH_MAX + 40];
        snprintf(path, sizeof path, "%s/output%zu.npy", folder, i);
        TW_TRY(tw_npy_write(path, &outputs->items[i].type, outputs->items[i].data, err));
    }
    return TW_OK;
}

static tw_status work(twrun_job *job, const twrun_options *options, tw_error *err)
{
    tw_settings settings;
    TW_TRY(tw_settings_get(&settings, err));
    settings.threads = options->threads ? options->threads : settings.threads;
    TW_TRY(tw_settings_set(&settings, err));

    double start = twrun_now();
    TW_TRY(tw_program_load(options->model, options->card, &job->program, err));
    job->load_seconds = twrun_now() - start;
    TW_TRY(list_arrays(job->program, tw_program_get_input, &job->inputs, err));
    TW_TRY(list_arrays(job->program, tw_program_get_output, &job->outputs, err));
    if (options->info)
        twrun_print_info(job);
    if (!options->folder && !options->bench)
        return TW_OK;

    TW_TRY(read_inputs(job, options, err));
    TW_TRY(allocate(&job->outputs, err));
    start = twrun_now();
    TW_TRY(tw_program_prepare(job->program, err));
    job->pack_seconds = twrun_now() - start;
    tw_program_seed(job->program, options->seed);
    TW_TRY(twrun_run(job, err));
    if (options->folder)
        TW_TRY(write_outputs(&job->outputs, options->folder, err));
    return options->bench ? twrun_bench(job, &settings, options->seconds, err) : TW_OK;
}

static void print_error(const tw_error *err)
{
    fputs("twrun: ", stderr);
    twrun_print_text(stderr, err->message);
    fputc('\n', stderr);
}

int main(int argc, char **argv)
{
    twrun_options options;
    tw_error err;
    if (twrun_parse(argc, argv, &options, &err) != TW_OK) {
        tw_error_append(&err, "\nusage: twrun MODEL.twp INPUT.npy... -o FOLDER (--help says more)");
        print_error(&err);
        return EXIT_USAGE;
    }
    signal(SIGXFSZ, SIG_IGN); /* the write fails instead, and its temporary file is removed */

    twrun_job job = {0};
    tw_status status = TW_OK;
    if (options.help)
        fputs(twrun_help, stdout);
    else if (options.version)
        printf("twrun %s\n", tw_version());
    else
        status = work(&job, &options, &err);
    free_arrays(&job.inputs);
    free_arrays(&job.outputs);
    tw_program_destroy(job.program);

    if (fflush(stdout) != 0 && status == TW_OK)
        status = tw_fail(&err, TW_ERR_INVALID, "Cannot print: %s", strerror(errno));
    if (status == TW_OK)
        return EXIT_SUCCESS;
    print_error(&err);
    return status == TW_ERR_CARD_LIMIT ? EXIT_DOES_NOT_FIT : EXIT_FAILURE;
}
