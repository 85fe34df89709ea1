#include "metal/launch.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "card/pages.h"
#include "device/dry_run.h"
#include "metal/compiler.h"
#include "metal/machine.h"

/* L1 holds leftovers on a card. This byte makes NaNs of them, so that using them shows. */
#define LEFTOVER 0xFF

/* Launches take turns: there is one set of windows, and one of loaded kernels. */
static pthread_mutex_t launch_lock = PTHREAD_MUTEX_INITIALIZER;

static tw_status find_seed(const tw_metal_program *program, uint64_t *out_seed, tw_error *err)
{
    const char *text = getenv("TILEWORK_KERNEL_SEED");
    *out_seed = program->seed;
    if (program->seed || !text || !*text)
        return TW_OK;
    errno = 0;
    *out_seed = strtoull(text, NULL, 10);
    if (errno || text[strspn(text, "0123456789")])
        return tw_fail(err, TW_ERR_INVALID,
                       "TILEWORK_KERNEL_SEED is '%.100s'; it must be a whole number, 0 for no "
                       "shuffle",
                       text);
    return TW_OK;
}

static void place_cores(tw_machine *machine, const tw_windows *windows)
{
    memset(machine->logical_x, -1, sizeof machine->logical_x);
    memset(machine->logical_y, -1, sizeof machine->logical_y);
    for (int i = 0; i < machine->core_count; i++) {
        tw_core *core = &machine->cores[i];
        core->machine = machine;
        core->x = i % (int)machine->card->grid.x;
        core->y = i / (int)machine->card->grid.x;
        core->on_noc = tw_card_noc_coordinates(machine->card, (tw_grid){core->x, core->y});
        core->lane = -1;
        core->l1 = windows->l1 + (size_t)i * TW_WINDOW_BYTES;
        machine->logical_x[core->on_noc.x] = (int8_t)core->x;
        machine->logical_y[core->on_noc.y] = (int8_t)core->y;
        for (int role = 0; role < TW_METAL_ROLE_COUNT; role++) {
            core->instances[role].core = core;
            core->instances[role].coroutine.stack =
                windows->stacks + (size_t)(i * TW_METAL_ROLE_COUNT + role) * TW_STACK_BYTES;
        }
    }
}

tw_status tw_metal_check_cb_sizes(tw_device *device, const tw_metal_program *program, tw_error *err)
{
    for (size_t i = 0; i < program->cb_count; i++) {
        const tw_metal_cb *cb = &program->cbs[i];
        for (tw_allocation *at = device->ledger.live; at && cb->address; at = at->next) {
            if (at->is_index_table || at->spec.memory.buffer == TW_DRAM ||
                at->spec.memory.buffer == TW_TRACE)
                continue;
            int64_t start = device->is_stage ? tw_buffer_of(at)->traced_address : at->block.address;
            int64_t room = start + at->block.size - cb->address;
            if (cb->address >= start && room > 0 && cb->size > room)
                return tw_fail(
                    err, TW_ERR_INVALID,
                    "Cannot set circular buffer size to %u. This is larger than the associated "
                    "dynamically allocated L1 buffer bank size of %" PRId64 " B (in cbs[%zu])",
                    cb->size, room, i);
        }
    }
    return TW_OK;
}

static tw_status check_cb_room(const tw_machine *machine, size_t index, uint32_t address,
                               tw_error *err)
{
    const tw_metal_cb *cb = &machine->program->cbs[index];
    int64_t end = (int64_t)address + cb->size;
    if (cb->address && !tw_banked_find(&machine->tensors, false, address))
        return tw_fail(err, TW_ERR_INVALID,
                       "cbs[%zu] is to lie at L1 address %u, where no tensor with values is", index,
                       address);
    /* Only where the ledger has no limit, or merely estimates. */
    for (size_t i = 0; !cb->address && i < machine->tensors.count; i++)
        if (!machine->tensors.items[i].in_dram && machine->tensors.items[i].address < end)
            return tw_fail(err, TW_ERR_CARD_LIMIT, "cbs[%zu] would clash with L1 buffers", index);
    if (end > TW_WINDOW_BYTES)
        return tw_fail(err, TW_ERR_UNSUPPORTED,
                       "cbs[%zu] ends past the 2 MiB of L1 that Tilework gives a kernel", index);
    return TW_OK;
}

/* Gives the bytes of L1 that it fills. */
static int64_t furnish(tw_core *core, const tw_layout_of_cbs *layout)
{
    const tw_machine *machine = core->machine;
    const tw_metal_program *program = machine->program;
    int64_t used = 0;
    for (size_t i = 0; i < program->cb_count; i++) {
        const tw_metal_cb *cb = &program->cbs[i];
        if (!tw_cores_hold(&cb->cores, core->x, core->y))
            continue;
        for (const tw_metal_cb_format *at = cb->formats; at < cb->formats + cb->format_count;
             at++) {
            core->cbs[at->index] = (tw_cb){layout->addresses[i], at->page_size,
                                           cb->size / at->page_size, at->dtype, cb->address != 0};
            core->static_cbs |= cb->address ? 0 : 1u << at->index;
        }
        memset(core->l1 + layout->addresses[i], LEFTOVER, cb->size);
        used += cb->size;
    }
    memset(core->l1, 0, TW_ZEROS_AT + TW_ZEROS_BYTES);
    for (size_t id = 0; id < program->semaphore_count; id++) {
        const tw_metal_semaphore *semaphore = &program->semaphores[id];
        core->semaphores |= (uint32_t)tw_cores_hold(&semaphore->cores, core->x, core->y) << id;
        memcpy(core->l1 + TW_SEMAPHORES_AT + id * TW_SEMAPHORE_STEP, &semaphore->initial_value,
               sizeof(uint32_t));
    }
    return used;
}

static int64_t copy_l1_tensors(const tw_machine *machine, bool back)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < machine->tensors.count && !machine->tensors.items[i].in_dram; i++) {
        const tw_banked *tensor = &machine->tensors.items[i];
        int64_t size = tensor->end - tensor->address;
        for (int bank = 0; bank < machine->core_count; bank++, bytes += size)
            tw_banked_copy(tensor, bank, tensor->address, size,
                           machine->cores[bank].l1 + tensor->address, back);
    }
    return bytes;
}

static void hand_arguments(tw_instance *instance)
{
    const tw_metal_kernel *kernel = instance->kernel;
    const tw_core *core = instance->core;
    for (size_t i = 0; i < kernel->runtime_arg_count; i++)
        if (kernel->runtime_args[i].x == core->x && kernel->runtime_args[i].y == core->y)
            instance->args = kernel->runtime_args[i].args;
    uint8_t *at = core->l1 + TW_ARGUMENTS_AT + (size_t)kernel->role * TW_ARGUMENTS_STEP;
    const tw_metal_words *lists[] = {&instance->args, &kernel->common_args};
    for (size_t i = 0; i < TW_COUNT_OF(lists); at += lists[i++]->count * sizeof(uint32_t))
        if (lists[i]->count)
            memcpy(at, lists[i]->items, lists[i]->count * sizeof(uint32_t));
}

static tw_status install(tw_core *core, const tw_metal_kernel *kernel, tw_module *module,
                         tw_error *err)
{
    tw_instance *instance = &core->instances[kernel->role];
    TW_TRY(tw_module_load(module, core->lane, err));
    instance->kernel = kernel;
    instance->state = TW_READY;
    instance->image = &module->images[core->lane];
    instance->globals = tw_duplicate(instance->image->first_globals, instance->image->globals_size);
    if (kernel->role == TW_METAL_COMPUTE)
        instance->registers = tw_registers_create(kernel);
    if (!instance->globals || (kernel->role == TW_METAL_COMPUTE && !instance->registers))
        return tw_fail_no_memory(err);

    tw_grid origin = tw_cores_bounds(&kernel->cores).first;
    instance->context.core = (tw_core_facts){
        (uint8_t)core->x,
        (uint8_t)core->y,
        (uint8_t)(core->x - origin.x),
        (uint8_t)(core->y - origin.y),
        (uint8_t)core->on_noc.x,
        (uint8_t)core->on_noc.y,
        (uint32_t)(uintptr_t)core->l1,
    };
    hand_arguments(instance);
    return TW_OK;
}

static tw_status install_kernels(tw_machine *machine, tw_module **modules, int threads,
                                 tw_error *err)
{
    int busy = 0;
    for (int i = 0; i < machine->core_count; i++) {
        tw_core *core = &machine->cores[i];
        for (size_t k = 0; k < machine->program->kernel_count; k++) {
            const tw_metal_kernel *kernel = &machine->program->kernels[k];
            if (!tw_cores_hold(&kernel->cores, core->x, core->y))
                continue;
            if (core->lane < 0)
                core->lane = busy++ % threads;
            TW_TRY(install(core, kernel, modules[k], err));
        }
    }
    machine->lane_count = (int)tw_clamp(busy, 1, threads);
    return TW_OK;
}

static tw_status judge(const tw_machine *machine, tw_error *warning, tw_error *err)
{
    tw_status status = TW_OK;
    for (int i = machine->core_count - 1; i >= 0; i--) {
        const tw_core *core = &machine->cores[i];
        if (*core->warning.message)
            tw_error_set(warning, "%s", core->warning.message);
        if (core->has_failed)
            status = tw_fail(err, core->is_out_of_memory ? TW_ERR_NO_MEMORY : TW_ERR_INVALID, "%s",
                             core->failure.message);
    }
    if (machine->is_deadlocked) {
        tw_explain_deadlock(machine, err);
        status = TW_ERR_INVALID;
    }
    if (status != TW_OK && machine->seed)
        tw_error_append(err, "\nThe schedule was shuffled with the seed %" PRIu64 ".",
                        machine->seed);
    return status;
}

static tw_status run(tw_machine *machine, const tw_layout_of_cbs *layout, tw_module **modules,
                     tw_error *warning, tw_error *err)
{
    tw_settings settings;
    tw_windows windows;
    TW_TRY(tw_settings_get(&settings, err));
    TW_TRY(find_seed(machine->program, &machine->seed, err));
    for (size_t i = 0; i < machine->program->cb_count; i++)
        TW_TRY(check_cb_room(machine, i, layout->addresses[i], err));
    TW_TRY(tw_windows_open(&windows, err));
    machine->kernels = tw_kernels_for(tw_settings_isa());
    place_cores(machine, &windows);
    TW_TRY(tw_print_open(machine, err));
    TW_TRY(tw_metal_compile(machine->card, machine->program, settings.threads, modules, err));
    TW_TRY(install_kernels(machine, modules, settings.threads, err));

    int64_t used = 0;
    for (int i = 0; i < machine->core_count; i++)
        used += furnish(&machine->cores[i], layout);
    used += copy_l1_tensors(machine, false);
    tw_machine_run(machine);
    tw_status status = judge(machine, warning, err);
    if (status == TW_OK)
        (void)copy_l1_tensors(machine, true);
    tw_windows_close(used);
    return status;
}

static void dismantle(tw_machine *machine)
{
    tw_print_close(machine);
    for (int i = 0; machine->cores && i < machine->core_count; i++) {
        tw_core *core = &machine->cores[i];
        for (int role = 0; role < TW_METAL_ROLE_COUNT; role++) {
            tw_instance *instance = &core->instances[role];
            free(instance->globals);
            free(instance->reads);
            free(instance->registers);
            tw_bytes_free(&instance->line);
        }
        free(core->writes);
        tw_bytes_free(&core->payloads);
        tw_bytes_free(&core->printed);
        tw_bytes_free(&core->staged);
    }
    free(machine->cores);
    free(machine->tensors.items);
}

tw_status tw_metal_launch(tw_device *device, const tw_metal_program *program,
                          const tw_layout_of_cbs *layout, tw_error *warning, tw_error *err)
{
    const tw_card *card = &device->ledger.card;
    tw_machine machine = {card, program, .core_count = (int)(card->grid.x * card->grid.y)};
    if (machine.core_count > TW_MOST_WINDOWS)
        return tw_fail(err, TW_ERR_UNSUPPORTED, "kernels run on cards of up to %d cores",
                       TW_MOST_WINDOWS);
    machine.cores = calloc((size_t)machine.core_count, sizeof(tw_core));
    tw_module **modules = (tw_module **)calloc(program->kernel_count + 1, sizeof *modules);
    tw_status status = machine.cores && modules ? tw_banked_list_of(device, &machine.tensors, err)
                                                : tw_fail_no_memory(err);
    tw_lock(&launch_lock);
    if (status == TW_OK)
        status = run(&machine, layout, modules, warning, err);
    dismantle(&machine);
    tw_cache_trim();
    tw_unlock(&launch_lock);
    free((void *)modules);
    return status;
}

static tw_status charge_and_launch(tw_device *device, const tw_metal_program *program,
                                   tw_layout_of_cbs *layout, tw_error *warning, tw_error *err)
{
    if (device->is_closed)
        return tw_fail(err, TW_ERR_INVALID, "the device has been closed");
    if (device->capture)
        return tw_fail(err, TW_ERR_UNSUPPORTED,
                       "tw_metal_run cannot be captured in a trace; call generic_op instead");
    TW_TRY(tw_metal_lay_out(&device->ledger.card, program, layout, err));
    TW_TRY(tw_metal_check_cb_sizes(device, program, err));
    TW_TRY(tw_ledger_begin_op(&device->ledger, "generic_op", (tw_source){0}, err));
    TW_TRY(tw_ledger_run_program(&device->ledger, &layout->fullest, err));
    if (device->is_dry_run || tw_dry_run_is_on())
        return TW_OK;
    return tw_metal_launch(device, program, layout, warning, err);
}

tw_status tw_metal_run(tw_device *device, const tw_metal_program *program, tw_error *out_warning,
                       tw_error *err)
{
    tw_layout_of_cbs layout = {0};
    tw_error_set(out_warning, "%s", "");
    tw_device_lock(device);
    tw_status status = charge_and_launch(device, program, &layout, out_warning, err);
    tw_device_unlock(device);
    free(layout.addresses);
    return status;
}

tw_status tw_metal_noc_coordinates(tw_device *device, int x, int y, int *out_x, int *out_y,
                                   tw_error *err)
{
    const tw_card *card = &device->ledger.card;
    if (x < 0 || y < 0 || x >= card->grid.x || y >= card->grid.y)
        return tw_fail(err, TW_ERR_INVALID,
                       "No core coordinate found at (%d, %d): the %s has %" PRId64 " by %" PRId64
                       " compute cores",
                       x, y, card->name, card->grid.x, card->grid.y);
    tw_grid at = tw_card_noc_coordinates(card, (tw_grid){x, y});
    *out_x = (int)at.x;
    *out_y = (int)at.y;
    return TW_OK;
}
