/* Runs the chips of one call: the leaders with values, and the others for their ledgers. */
#include <stdlib.h>

#include "base/threads.h"
#include "device/storage.h"
#include "device/trace.h"
#include "ttnn/mesh/dispatch.h"

enum {
    /* Operands of fewer bytes are not worth a team of their own. */
    SMALL_OPERANDS = 256 << 10,
    OPERANDS_ON_STACK = 8,
};

static tw_device *device_of(const tw_mesh_call *on, int index)
{
    return on->device ? on->device->mesh->chips[index].device : NULL;
}

static bool are_alike(const tw_mesh_call *on, const tw_chip_call *a, const tw_chip_call *b)
{
    for (size_t i = 0; i < on->operand_count; i++) {
        const tw_tensor_buffer *left = a->operands[i]->buffer, *right = b->operands[i]->buffer;
        if (left->storage != right->storage || left->is_dry != right->is_dry)
            return false;
    }
    return a->variant == b->variant && !on->call->op->writes_through_pointers;
}

/* Lists the leaders, and after them the other chips that have ledgers. */
static void choose_leaders(tw_mesh_call *on, int *order, int *out_leaders, int *out_count)
{
    int count = 0;
    for (int i = 0; i < on->count; i++) {
        tw_chip_call *chip = &on->chips[i];
        chip->leader = tw_chip_has_values(chip) && !on->only_places ? i : TW_NO_LEADER;
        for (int k = 0; k < count && chip->leader == i; k++)
            if (are_alike(on, chip, &on->chips[order[k]]))
                chip->leader = order[k];
        if (chip->leader == i)
            order[count++] = i;
    }
    *out_leaders = count;
    for (int i = 0; i < on->count; i++)
        if (on->chips[i].has_ledger && on->chips[i].leader != i)
            order[count++] = i;
    *out_count = count;
}

static bool follows(const tw_mesh_call *on, int index)
{
    return on->chips[index].leader != index && on->chips[index].leader != TW_NO_LEADER;
}

static tw_status run_row(const tw_mesh_call *on, tw_chip_call *chip, bool is_dry)
{
    const tw_call *whole = on->call;
    tw_call call = {.op = whole->op,
                    .args = {whole->args.schema, chip->args, chip->arg_count},
                    .is_dry = is_dry,
                    .err = chip->err,
                    .results = &chip->results,
                    .mesh_call = on,
                    .chip = (int)(chip - on->chips)};
    return tw_call_run_on_chip(&call, on->source);
}

static tw_status note_shared_operands(const tw_mesh_call *on, tw_chip_call *chip, tw_device *device)
{
    for (size_t i = 0; i < on->operand_count; i++) {
        tw_tensor_buffer *buffer = chip->operands[i]->buffer;
        if (!buffer->device || !tw_storage_is_shared(buffer))
            continue;
        if (on->call->op->writes_through_pointers) {
            TW_TRY(tw_storage_make_private(buffer, chip->err));
            continue;
        }
        tw_shared_operand *operand = &device->shared_operands[device->shared_operand_count++];
        operand->buffer = buffer;
        operand->former = (tw_tensor_buffer){.bytes = buffer->bytes};
        TW_TRY(tw_storage_share(&operand->former, buffer, chip->err));
    }
    return TW_OK;
}

static tw_status run_with_values(const tw_mesh_call *on, tw_chip_call *chip)
{
    tw_device *device = device_of(on, (int)(chip - on->chips));
    if (!device)
        return run_row(on, chip, on->call->is_dry);
    tw_shared_operand few[OPERANDS_ON_STACK];
    tw_shared_operand *shared =
        on->operand_count > OPERANDS_ON_STACK ? malloc(on->operand_count * sizeof *shared) : few;
    if (!shared)
        return tw_fail_no_memory(chip->err);
    device->shared_operands = shared;
    tw_status status = note_shared_operands(on, chip, device);
    if (status == TW_OK)
        status = run_row(on, chip, on->call->is_dry);
    while (device->shared_operand_count > 0)
        tw_storage_drop(&shared[--device->shared_operand_count].former);
    device->shared_operands = NULL;
    if (shared != few)
        free(shared);
    return status;
}

/* A dry run takes the values from what it writes. This one must leave them. */
static tw_status run_for_ledger(const tw_mesh_call *on, tw_chip_call *chip)
{
    bool few[OPERANDS_ON_STACK];
    bool *was_dry = on->operand_count > OPERANDS_ON_STACK ? malloc(on->operand_count) : few;
    if (!was_dry)
        return tw_fail_no_memory(chip->err);
    size_t count = on->operand_count;
    for (size_t i = 0; i < count; i++)
        was_dry[i] = chip->operands[i]->buffer->is_dry;
    tw_status status = run_row(on, chip, true);
    for (size_t i = 0; i < count; i++)
        chip->operands[i]->buffer->is_dry = was_dry[i];
    if (was_dry != few)
        free(was_dry);
    return status;
}

typedef struct round {
    const tw_mesh_call *on;
    const int *chips;
    int count;
    int64_t queue;
    tw_status (*run)(const tw_mesh_call *on, tw_chip_call *chip);
} round;

/* A chip stays with one thread from op to op, whose cache holds its ledger. */
static void run_share(void *context, tw_member member)
{
    const round *job = context;
    int64_t outer = tw_default_queue();
    tw_set_default_queue(job->queue);
    int end = job->count * (member.index + 1) / member.team_size;
    for (int i = job->count * member.index / member.team_size; i < end; i++) {
        tw_chip_call *chip = &job->on->chips[job->chips[i]];
        chip->status = job->run(job->on, chip);
    }
    tw_set_default_queue(outer);
}

/* Either the threads divide the chips, or each chip in turn has all threads. */
static int threads_for_leaders(const tw_mesh_call *on, const int *leaders, int count, int threads)
{
    size_t bytes = 0;
    for (size_t i = 0; count > 0 && i < on->operand_count; i++)
        bytes += on->chips[leaders[0]].operands[i]->buffer->bytes;
    bool is_small = on->operand_count > 0 && bytes < SMALL_OPERANDS;
    return count > 1 && (count >= threads || is_small) ? threads : 1;
}

static tw_status adopt(tw_tensor_buffer *buffer, tw_tensor_buffer *from, tw_error *err)
{
    if (buffer == from || buffer->is_freed || buffer->bytes != from->bytes)
        return TW_OK;
    buffer->is_dry = from->is_dry;
    return tw_storage_share(buffer, from, err);
}

static tw_status catch_up(const tw_mesh_call *on, tw_chip_call *chip)
{
    const tw_chip_call *leader = &on->chips[chip->leader];
    for (size_t i = 0; i < on->operand_count; i++)
        TW_TRY(adopt(chip->operands[i]->buffer, leader->operands[i]->buffer, chip->err));
    /* The shape of a result may depend on values, which the dry run lacked. */
    if (chip->status == TW_ERR_INVALID && leader->status == TW_OK)
        chip->status = run_with_values(on, chip);
    for (size_t i = 0; i < chip->results.count && i < leader->results.count; i++) {
        const tw_arg *result = &chip->results.items[i], *from = &leader->results.items[i];
        if (result->kind == TW_ARG_TENSOR && from->kind == TW_ARG_TENSOR)
            TW_TRY(adopt(result->tensor->buffer, from->tensor->buffer, chip->err));
    }
    return chip->status;
}

static tw_status report_failure(const tw_mesh_call *on, const int *order, int count)
{
    const tw_chip_call *failed = NULL;
    bool is_partial = false;
    for (int i = 0; i < count; i++) {
        const tw_chip_call *chip = &on->chips[order[i]];
        is_partial |= chip->status == TW_OK && chip->leader == order[i];
        failed = failed || chip->status == TW_OK ? failed : chip;
    }
    if (!failed)
        return TW_OK;
    tw_error_set(on->call->err, "%s", failed->err->message);
    if (is_partial)
        tw_error_prepend(on->call->err, "on chip %d: ", (int)(failed - on->chips));
    return failed->status;
}

tw_status tw_mesh_run_chips(tw_mesh_call *on)
{
    bool has_values = false;
    for (int i = 0; i < on->count; i++)
        has_values |= !on->chips[i].is_absent;
    if (!has_values)
        return tw_refuse(on->call, "its operands are shards of different chips");
    tw_settings settings;
    TW_TRY(tw_settings_get(&settings, on->call->err));
    int order[TW_MAX_CHIPS], leaders, count;
    choose_leaders(on, order, &leaders, &count);

    /* A leader that is left as the only holder writes in place without a copy. */
    for (int i = 0; i < on->count; i++)
        for (size_t k = 0; follows(on, i) && k < on->operand_count; k++)
            if (on->chips[i].operands[k]->buffer->device)
                tw_storage_drop(on->chips[i].operands[k]->buffer);

    /* A plain host tensor is the same object on all chips, so they take turns. */
    int threads = on->has_plain_tensor ? 1 : settings.threads;
    round job = {on, order, leaders, tw_default_queue(), run_with_values};
    tw_team_run(threads_for_leaders(on, order, leaders, threads), run_share, &job);
    job = (round){on, order + leaders, count - leaders, job.queue, run_for_ledger};
    run_share(&job, (tw_member){0, 1});

    for (int i = 0; i < on->count; i++)
        if (follows(on, i))
            on->chips[i].status = catch_up(on, &on->chips[i]);
    return report_failure(on, order, count);
}
