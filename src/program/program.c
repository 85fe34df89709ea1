#include "program/program.h"

#include <stdlib.h>

#include "base/lock.h"
#include "base/numbers.h"
#include "graph/evaluate.h"
#include "graph/passes.h"

/* After the other passes, so that weights are rounded once they are folded. */
static tw_status apply_data_format(tw_program *program, const char *name, tw_error *err)
{
    tw_dtype format = tw_dtype_from_name(name);
    if (!tw_rule_for_format(format))
        return tw_fail(
            err, TW_ERR_INVALID,
            "data_format is '%.100s'; it must be one of float32, bfloat16, bfloat8_b, bfloat4_b",
            name);
    program->data_format = format;
    tw_graph *before = program->graph;
    tw_status status = tw_graph_convert(before, format, &program->graph, err);
    tw_graph_destroy(before);
    return status;
}

static tw_status make_plans(tw_program *program, const tw_graph *graph, tw_weights *weights,
                            const tw_compile_options *options, tw_error *err)
{
    TW_TRY(tw_listing_write(&program->listing, graph, options, err));
    TW_TRY(tw_graph_simplify(graph, &program->graph, err));
    if (options->data_format)
        TW_TRY(apply_data_format(program, options->data_format, err));
    TW_TRY(tw_card_plan_create(program->graph, options, &program->card, err));
    return tw_host_plan_init(&program->host, program->graph, weights, err);
}

tw_status tw_program_compile(const tw_graph *graph, tw_weights *weights,
                             const tw_compile_options *options, tw_program **out_program,
                             tw_error *err)
{
    *out_program = NULL;
    if (!graph || !weights)
        return tw_fail(err, TW_ERR_INVALID, "a program needs a graph and a set of weights");
    if (graph->output_count == 0 && graph->updated_count == 0)
        return tw_fail(err, TW_ERR_INVALID, "the graph has no outputs");
    tw_program *program = calloc(1, sizeof *program);
    if (!program)
        return tw_fail_no_memory(err);
    tw_status status =
        make_plans(program, graph, weights, options ? options : &(tw_compile_options){0}, err);
    if (status == TW_OK)
        *out_program = program;
    else
        tw_program_destroy(program);
    return status;
}

void tw_program_destroy(tw_program *program)
{
    if (!program)
        return;
    tw_host_plan_free(&program->host);
    tw_card_plan_destroy(program->card);
    tw_graph_destroy(program->graph);
    tw_listing_free(&program->listing);
    tw_loaded_file_close(program->file);
    free(program);
}

tw_status tw_program_prepare(tw_program *program, tw_error *err)
{
    TW_TRY(tw_loaded_file_check(program->file, program->host.weights, err));
    return tw_host_plan_prepare(&program->host, err);
}

bool tw_program_is_random(const tw_program *program)
{
    return program->host.schedule.random_streams > 0;
}

void tw_program_seed(tw_program *program, uint64_t seed)
{
    /* Runs count up from here, so neighbouring seeds start far apart. */
    tw_lock(&program->host.weights->lock);
    program->host.schedule.seed = tw_mix(0, seed);
    tw_unlock(&program->host.weights->lock);
}

static tw_status check_array(const tw_array *array, const tw_type *expected, tw_error *err)
{
    TW_TRY(tw_array_check(array, err));
    if (!tw_type_equal(&array->type, expected))
        return tw_fail(err, TW_ERR_INVALID, "got %s, but the program was compiled for %s",
                       tw_type_text(&array->type).text, tw_type_text(expected).text);
    return TW_OK;
}

static tw_status check_inputs(const tw_graph *graph, const tw_run *run, tw_error *err)
{
    size_t count = run->input_count, first = tw_run_first(run, count, graph->input_count);
    if (run->part == TW_WHOLE_RUN ? count != graph->input_count : count > graph->input_count) {
        tw_error_set(err, "got %zu input%s, but the program takes %zu", count,
                     count == 1 ? "" : "s", graph->input_count);
        for (size_t i = 0; i < graph->input_count; i++) {
            const tw_value_info *input = &graph->values[graph->inputs[i]];
            tw_error_append(err, "%s %s (%s)", i ? "," : ":", input->name,
                            tw_type_text(&input->type).text);
        }
        return TW_ERR_INVALID;
    }
    for (size_t i = 0; i < count; i++) {
        const tw_value_info *input = &graph->values[graph->inputs[first + i]];
        if (check_array(&run->inputs[i], &input->type, err) != TW_OK) {
            tw_error_prepend(err, "input %zu (%s): ", first + i, input->name);
            return TW_ERR_INVALID;
        }
    }
    return TW_OK;
}

static tw_status check_outputs(const tw_graph *graph, const tw_run *run, tw_error *err)
{
    const tw_array *outputs = run->outputs;
    size_t count = run->output_count, first = tw_run_first(run, count, graph->output_count);
    if (run->part == TW_WHOLE_RUN ? count != graph->output_count : count > graph->output_count)
        return tw_fail(err, TW_ERR_INVALID, "got room for %zu outputs, but the program gives %zu",
                       count, graph->output_count);
    for (size_t i = 0; i < count; i++) {
        if (check_array(&outputs[i], &graph->values[graph->outputs[first + i]].type, err) !=
            TW_OK) {
            tw_error_prepend(err, "output %zu: ", first + i);
            return TW_ERR_INVALID;
        }
        tw_view view = tw_view_of_array(&outputs[i]);
        if (!tw_view_is_dense(&view))
            return tw_fail(err, TW_ERR_INVALID, "output %zu is not dense", first + i);
    }
    return TW_OK;
}

static tw_status check_and_run(tw_program *program, tw_run run, tw_error *err)
{
    TW_TRY(check_inputs(program->graph, &run, err));
    TW_TRY(check_outputs(program->graph, &run, err));
    TW_TRY(tw_loaded_file_check(program->file, program->host.weights, err));
    if (run.part != TW_SECOND_HALF) /* the card plan holds both halves */
        tw_card_plan_record_call(program->card);
    return tw_host_plan_run(&program->host, &run, err);
}

tw_status tw_program_begin(tw_program *program, const tw_array *inputs, size_t input_count,
                           const tw_array *outputs, size_t output_count, tw_error *err)
{
    return check_and_run(program,
                         (tw_run){TW_FIRST_HALF, inputs, outputs, input_count, output_count}, err);
}

tw_status tw_program_finish(tw_program *program, const tw_array *inputs, size_t input_count,
                            const tw_array *outputs, size_t output_count, tw_error *err)
{
    return check_and_run(program,
                         (tw_run){TW_SECOND_HALF, inputs, outputs, input_count, output_count}, err);
}

tw_status tw_program_profile(tw_program *program, const tw_array *inputs, size_t input_count,
                             const tw_array *outputs, size_t output_count, double *out_seconds,
                             tw_error *err)
{
    return check_and_run(
        program, (tw_run){TW_WHOLE_RUN, inputs, outputs, input_count, output_count, out_seconds},
        err);
}

tw_status tw_program_run(tw_program *program, const tw_array *inputs, size_t input_count,
                         const tw_array *outputs, size_t output_count, tw_error *err)
{
    return tw_program_profile(program, inputs, input_count, outputs, output_count, NULL, err);
}

tw_program_memory tw_program_get_memory(const tw_program *program)
{
    tw_program_memory memory = tw_card_plan_memory(program->card);
    memory.host_scratch = program->host.schedule.arena_bytes;
    return memory;
}

uint64_t tw_program_packed_bytes(const tw_program *program)
{
    return tw_weights_packed_bytes(program->host.weights);
}

bool tw_program_get_input(const tw_program *program, size_t index, tw_type *out_type)
{
    if (index < program->graph->input_count)
        *out_type = tw_graph_value_type(program->graph, program->graph->inputs[index]);
    return index < program->graph->input_count;
}

const char *tw_program_input_name(const tw_program *program, size_t index)
{
    const tw_graph *graph = program->graph;
    return index < graph->input_count ? graph->values[graph->inputs[index]].name : NULL;
}

bool tw_program_updates_input(const tw_program *program, size_t index)
{
    const tw_graph *graph = program->graph;
    return index < graph->input_count && graph->values[graph->inputs[index]].update != TW_NO_VALUE;
}

bool tw_program_get_output(const tw_program *program, size_t index, tw_type *out_type)
{
    if (index < program->graph->output_count)
        *out_type = tw_graph_value_type(program->graph, program->graph->outputs[index]);
    return index < program->graph->output_count;
}

bool tw_program_get_host_step(const tw_program *program, size_t index, tw_host_step *out_step)
{
    const tw_schedule *schedule = &program->host.schedule;
    if (index >= schedule->task_count - schedule->first_task)
        return false;
    const tw_task *task = &schedule->tasks[schedule->first_task + index];
    *out_step = (tw_host_step){task->def->name, tw_view_type(&task->operands[task->input_count]),
                               task->source, task->flops, task->bytes};
    return true;
}

bool tw_program_get_card_step(const tw_program *program, size_t index, tw_card_step *out_step)
{
    return tw_card_plan_step(program->card, index, out_step);
}

const tw_card_plan *tw_program_card_plan(const tw_program *program)
{
    return program->card;
}

tw_status tw_program_read_constant(tw_program *program, tw_value value, const tw_array *result,
                                   tw_error *err)
{
    TW_TRY(tw_loaded_file_check(program->file, program->host.weights, err));
    return tw_graph_evaluate(program->graph, program->host.weights, value, result, err);
}
