#include "device/device.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/lock.h"
#include "base/spare_pages.h"
#include "device/mesh.h"
#include "device/recorder.h"
#include "device/tensor.h"
#include "device/trace.h"

/* An index table that a cached program keeps on the card. */
struct tw_program_table {
    tw_tensor_buffer
        buffer; /* without values; walks of the ledger expect one around each allocation */
    tw_program_table *next;
};

static bool init_recursive_lock(pthread_mutex_t *lock)
{
    pthread_mutexattr_t attributes;
    if (pthread_mutexattr_init(&attributes) != 0)
        return false;
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    bool made = pthread_mutex_init(lock, &attributes) == 0;
    pthread_mutexattr_destroy(&attributes);
    return made;
}

tw_status tw_device_open_card(const tw_card *card, const tw_device_options *options,
                              tw_device **out_device, tw_error *err)
{
    *out_device = NULL;
    if (options->queue_count < 0 || options->queue_count > 2)
        return tw_fail(err, TW_ERR_INVALID, "queue_count is %d; a card has 1 or 2",
                       options->queue_count);
    tw_device *device = calloc(1, sizeof *device);
    if (!device || !init_recursive_lock(&device->lock)) {
        free(device);
        return tw_fail_no_memory(err);
    }
    atomic_init(&device->references, 1);
    device->queue_count = options->queue_count ? options->queue_count : 1;
    tw_status status = tw_ledger_init(&device->ledger, card, options->l1_small_size,
                                      options->trace_region_size, err);
    if (status == TW_OK)
        *out_device = device;
    else
        tw_device_release(device);
    return status;
}

tw_status tw_device_open_unrecorded(const tw_device_options *options, tw_device **out_device,
                                    tw_error *err)
{
    *out_device = NULL;

    /* A mistyped setting is reported here, not by the first op that computes. */
    tw_settings settings;
    TW_TRY(tw_settings_get(&settings, err));
    const tw_card *card;
    TW_TRY(tw_card_find(options->card, &card, err));
    tw_card configured = *card;
    TW_TRY(tw_card_configure(&configured, options, err));
    return tw_device_open_card(&configured, options, out_device, err);
}

tw_status tw_device_open(const tw_device_options *options, tw_device **out_device, tw_error *err)
{
    static const tw_device_options defaults = {0};
    TW_TRY(tw_device_open_unrecorded(options ? options : &defaults, out_device, err));
    (*out_device)->seeks_cures = true;
    tw_recorders_add_device(*out_device);
    return TW_OK;
}

/* Changes a device, and the chips of a mesh. */
static void change(tw_device *device, void (*apply)(tw_device *chip, bool value), bool value)
{
    tw_device_lock(device);
    apply(device, value);
    for (int i = 0; device->mesh && i < device->mesh->count; i++) {
        tw_device *chip = device->mesh->chips[i].device;
        tw_device_lock(chip);
        if (chip)
            apply(chip, value);
        tw_device_unlock(chip);
    }
    tw_device_unlock(device);
}

static void set_closed(tw_device *device, bool is_closed)
{
    device->is_closed = is_closed;
}

void tw_device_close(tw_device *device)
{
    change(device, set_closed, true);
    tw_pages_drop_spares();
}

tw_device *tw_device_retain(tw_device *device)
{
    atomic_fetch_add(&device->references, 1);
    return device;
}

/* NOLINTNEXTLINE(misc-no-recursion): the device within a trace has no traces. */
void tw_device_release(tw_device *device)
{
    if (!device || atomic_fetch_sub(&device->references, 1) > 1)
        return;
    tw_recorders_remove_device(device);
    tw_mesh_destroy(device->mesh);
    device->mesh = NULL;
    while (device->traces)
        tw_trace_remove(device, device->traces);
    tw_device_clear_programs(device);
    tw_ledger_destroy(&device->ledger);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

void tw_device_lock(tw_device *device)
{
    if (device)
        tw_lock(&device->lock);
}

void tw_device_unlock(tw_device *device)
{
    if (device)
        tw_unlock(&device->lock);
}

tw_device_info tw_device_get_info(tw_device *device)
{
    device = tw_device_first_chip(device);
    tw_device_lock(device);
    const tw_ledger *ledger = &device->ledger;
    const tw_card *card = &ledger->card;
    const tw_banks *dram = &ledger->banks[TW_DRAM], *l1 = &ledger->banks[TW_L1];
    tw_device_info info = {
        .card = card->name,
        .arch = card->arch,
        .grid_x = (int)card->grid.x,
        .grid_y = (int)card->grid.y,
        .dram_banks = (int)dram->count,
        .dram_used = (uint64_t)(dram->used * dram->count),
        .dram_peak = (uint64_t)(ledger->peaks[TW_DRAM] * dram->count),
        .dram_size = (uint64_t)(dram->range.size * dram->count),
        .l1_used = (uint64_t)l1->used,
        .l1_peak = (uint64_t)ledger->peaks[TW_L1],
        .l1_size = (uint64_t)(card->l1_size - card->l1_base),
    };
    tw_device_unlock(device);
    return info;
}

bool tw_device_set_dry_run(tw_device *device, bool dry_run)
{
    tw_device_lock(device);
    bool former = device->is_dry_run;
    device->is_dry_run = dry_run;
    tw_device_unlock(device);
    return former;
}

size_t tw_device_program_count(tw_device *device)
{
    device = tw_device_first_chip(device);
    tw_device_lock(device);
    size_t count = device->programs.count;
    tw_device_unlock(device);
    return count;
}

static void clear_programs(tw_device *device, bool unused)
{
    (void)unused;
    tw_table_free(&device->programs);
    device->programs = (tw_table){0};
    while (device->program_tables) {
        tw_program_table *table = device->program_tables;
        device->program_tables = table->next;
        tw_ledger_free(&device->ledger, &table->buffer.allocation);
        free(table);
    }
}

void tw_device_clear_programs(tw_device *device)
{
    change(device, clear_programs, true);
}

static void set_skipping(tw_device *device, bool skips)
{
    device->skips_program_cache = skips;
}

void tw_device_keep_programs(tw_device *device, bool keeps)
{
    change(device, set_skipping, !keeps);
}

static void set_refusing(tw_device *device, bool refuses)
{
    device->refuses_new_programs = refuses;
}

void tw_device_allow_new_programs(tw_device *device, bool allows)
{
    change(device, set_refusing, !allows);
}

tw_status tw_device_keep_table(tw_device *device, const tw_spec *spec, tw_error *err)
{
    tw_program_table *table = calloc(1, sizeof *table);
    if (!table)
        return tw_fail_no_memory(err);
    tw_status status = tw_ledger_allocate(&device->ledger, spec, &table->buffer.allocation, err);
    if (status != TW_OK) {
        free(table);
        return status;
    }
    table->buffer.allocation.is_index_table = true;
    table->next = device->program_tables;
    device->program_tables = table;
    return TW_OK;
}
