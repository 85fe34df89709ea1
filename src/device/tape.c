#include "device/tape.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/cpu.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"

/* Whether one of the tape's arrays has room for `more` items. */
#define HAS_ROOM(tape, name, more)                                                                 \
    has_room((tape), (void *)&(tape)->name##s, &(tape)->name##_capacity,                           \
             (tape)->name##_count + (more), sizeof *(tape)->name##s)

static bool has_room(tw_tape *tape, void *items, size_t *capacity, size_t needed, size_t size)
{
    if (needed > *capacity && !tape->is_broken)
        tape->is_broken = needed > UINT32_MAX || !tw_reserve(items, capacity, needed, size);
    return !tape->is_broken;
}

static uint32_t remember(tw_tape *tape, tw_table *table, tw_digest key, size_t number)
{
    tape->is_broken |= !tw_table_put(table, key, number + 1);
    return (uint32_t)number;
}

tw_text_number tw_tape_text(tw_tape *tape, const char *text)
{
    text = text ? text : "";
    tw_digest key = tw_digest_of_text(text);
    size_t found = tw_table_find(&tape->text_numbers, key), size = strlen(text) + 1;
    if (found)
        return (tw_text_number)(found - 1);
    if (!HAS_ROOM(tape, letter, size))
        return 0;
    memcpy(tape->letters + tape->letter_count, text, size);
    tape->letter_count += size;
    return remember(tape, &tape->text_numbers, key, tape->letter_count - size);
}

/* Few words, since this is most of what recording a small op costs. */
static tw_digest key_of_spec(const tw_spec *spec)
{
    const tw_memory_config *memory = &spec->memory;
    uint8_t format[] = {spec->dtype,
                        spec->layout,
                        (uint8_t)spec->tile_height,
                        (uint8_t)spec->tile_width,
                        spec->transposed_tile,
                        memory->layout,
                        memory->buffer,
                        memory->column_major};
    tw_digest key = {0};
    memcpy(&key.low, format, sizeof format);
    key = tw_digest_add(key, spec->shape.dims, (size_t)spec->shape.rank * sizeof(int64_t));
    if (!tw_memory_is_sharded(memory))
        return key;
    int64_t shard[] = {memory->shard_height, memory->shard_width,
                       memory->nd_on_grid + 2 * memory->is_nd_only};
    key = tw_digest_add(key, shard, sizeof shard);
    key = tw_digest_add(key, &memory->cores, sizeof memory->cores);
    return tw_digest_add(key, memory->nd_shard.dims,
                         (size_t)memory->nd_shard.rank * sizeof(int64_t));
}

uint32_t tw_tape_spec(tw_tape *tape, const tw_spec *spec)
{
    tw_digest key = key_of_spec(spec);
    size_t found = tw_table_find(&tape->spec_numbers, key);
    if (found)
        return (uint32_t)(found - 1);
    if (!HAS_ROOM(tape, spec, 1))
        return 0;
    tape->specs[tape->spec_count] = (tw_taped_spec){*spec, 0, tw_spec_storage_bytes(spec)};
    return remember(tape, &tape->spec_numbers, key, tape->spec_count++);
}

static uint32_t site_number(tw_tape *tape, const char *op, tw_source source, tw_digest arguments)
{
    /* The name of an op is static, so its address stands for it. */
    uint64_t place[] = {(uintptr_t)op, (uint64_t)source.line};
    tw_digest key = tw_digest_add(arguments, place, sizeof place);
    if (source.file)
        key = tw_digest_add(key, source.file, strlen(source.file));
    size_t found = tw_table_find(&tape->site_numbers, key);
    if (found)
        return (uint32_t)(found - 1);
    if (!HAS_ROOM(tape, site, 1))
        return 0;
    tape->sites[tape->site_count] = (tw_site){
        tw_tape_text(tape, op), tw_tape_text(tape, source.file), source.line, tape->argument_count};
    return remember(tape, &tape->site_numbers, key, tape->site_count++);
}

bool tw_tape_name_op(tw_tape *tape, const char *op, tw_source source, tw_digest arguments)
{
    size_t known = tape->site_count;
    if (tape->is_in_op)
        tape->ops[tape->op_count - 1].site = site_number(tape, op, source, arguments);
    return tape->site_count > known;
}

void tw_tape_add_argument(tw_tape *tape, const char *name, const char *value)
{
    if (!HAS_ROOM(tape, argument, 1))
        return;
    tape->arguments[tape->argument_count++] =
        (tw_taped_argument){tw_tape_text(tape, name), tw_tape_text(tape, value)};
    tape->sites[tape->site_count - 1].argument_count++;
}

static uint32_t program_number(tw_tape *tape, const tw_circular_buffers *buffers)
{
    tw_digest key = tw_digest_add((tw_digest){0}, &buffers->cores, sizeof buffers->cores);
    key = tw_digest_add(key, buffers->items, (size_t)buffers->count * sizeof *buffers->items);
    size_t found = tw_table_find(&tape->program_numbers, key);
    if (found)
        return (uint32_t)(found - 1);
    if (!HAS_ROOM(tape, program, 1))
        return 0;
    tw_error parts = {""};
    for (int i = 0; i < buffers->count; i++)
        tw_error_append(&parts, "%" PRId64 " %s\n", buffers->items[i].bytes,
                        buffers->items[i].name);
    tape->programs[tape->program_count] =
        (tw_taped_program){buffers->cores, tw_tape_text(tape, parts.message)};
    return remember(tape, &tape->program_numbers, key, tape->program_count++);
}

void tw_tape_mark(tw_tape *tape, tw_mark_kind kind, uint32_t subject, int64_t amount)
{
    if (HAS_ROOM(tape, mark, 1))
        tape->marks[tape->mark_count++] = (tw_mark){kind, subject, amount};
}

void tw_tape_mark_tensor(tw_tape *tape, tw_mark_kind kind, const tw_tensor *tensor)
{
    const tw_tensor_buffer *buffer = tensor->buffer;
    tw_span block = buffer->allocation.block;
    int64_t address = !buffer->device                       ? TW_ON_HOST
                      : buffer->is_freed || block.size == 0 ? TW_NO_BUFFER
                                                            : block.address;
    tw_tape_mark(tape, kind, tw_tape_spec(tape, &tensor->spec), address);
}

static void mark_allocation(tw_tape *tape, const tw_spec *spec, tw_span block)
{
    uint32_t number = tw_tape_spec(tape, spec);
    if (!tape->is_broken)
        tape->specs[number].block_size = block.size;
    tw_tape_mark(tape, TW_MARK_ALLOCATE, number, block.address);
}

/* `transient` bytes of `buffer` are taken besides the live buffers. */
static void raise_peaks(tw_tape *tape, tw_buffer_type buffer, int64_t transient)
{
    const tw_banks *banks = tape->device->ledger.banks;
    int64_t dram = banks[TW_DRAM].used + (buffer == TW_DRAM ? transient : 0);
    int64_t l1 = banks[TW_L1].used + (buffer == TW_L1 ? transient : 0);
    tape->dram_peak = tw_max(tape->dram_peak, dram);
    tape->l1_peak = tw_max(tape->l1_peak, l1);
    if (!tape->is_in_op)
        return;
    tw_taped_op *op = &tape->ops[tape->op_count - 1];
    op->dram_peak = tw_max(op->dram_peak, dram);
    op->l1_peak = tw_max(op->l1_peak, l1);
}

static void add_event(tw_tape *tape, const tw_event *event)
{
    tw_span block = event->block;
    bool is_program = event->kind == TW_EVENT_CIRCULAR_BUFFERS;
    if (is_program && event->circular_buffers)
        tw_tape_mark(tape, TW_MARK_CIRCULAR_BUFFERS, program_number(tape, event->circular_buffers),
                     block.size);
    else if (is_program)
        tw_tape_mark(tape, TW_MARK_ESTIMATED_CIRCULAR_BUFFERS, 0, block.size);
    else if (event->kind == TW_EVENT_TEMPORARY)
        tw_tape_mark(tape, TW_MARK_TEMPORARY, event->buffer, block.size);
    else if (event->kind == TW_EVENT_ALLOCATE && block.size > 0)
        mark_allocation(tape, event->spec, block);
    else if (event->kind == TW_EVENT_FREE && block.size > 0)
        tw_tape_mark(tape, TW_MARK_FREE, event->buffer, block.address);
    bool is_transient = is_program || event->kind == TW_EVENT_TEMPORARY;
    raise_peaks(tape, event->buffer, is_transient ? block.size : 0);
}

static void listen_to_ledger(void *device, const tw_event *event)
{
    for (tw_tape *tape = ((tw_device *)device)->tapes; tape; tape = tape->next)
        add_event(tape, event);
}

void tw_tape_begin_op(tw_tape *tape)
{
    if (!HAS_ROOM(tape, op, 1))
        return;
    tape->ops[tape->op_count++] =
        (tw_taped_op){.first_mark = tape->mark_count, .start = tw_seconds_now()};
    tape->is_in_op = true;
    raise_peaks(tape, TW_DRAM, 0);
}

tw_taped_op *tw_tape_end_op(tw_tape *tape)
{
    tape->is_in_op = false;
    if (tape->is_broken)
        return NULL;
    tw_taped_op *op = &tape->ops[tape->op_count - 1];
    op->end_mark = tape->mark_count;
    op->seconds = tw_seconds_now() - op->start;
    return op;
}

static void mark_live_buffers(tw_tape *tape, const tw_ledger *ledger)
{
    const tw_allocation *live = ledger->live;
    while (live && live->next)
        live = live->next;
    for (; live; live = live->previous) {
        if (live->block.size == 0)
            continue;
        /* Its arguments are not known, so it must not pass for the site of a call. */
        uint32_t site =
            site_number(tape, live->origin.op, live->origin.source, tw_digest_of_text("earlier"));
        tw_tape_mark(tape, TW_MARK_ORIGIN, site, 0);
        mark_allocation(tape, &live->spec, live->block);
    }
}

tw_tape *tw_tape_attach(tw_device *device)
{
    tw_tape *tape = calloc(1, sizeof *tape);
    if (!tape)
        return NULL;
    atomic_init(&tape->references, 1);
    tw_tape_text(tape, "");

    tw_device_lock(device);
    tw_ledger *ledger = &device->ledger;
    tape->device = device;
    tape->card = ledger->card;
    tape->model = tw_tape_text(tape, device->name);
    for (int buffer = 0; buffer < TW_BUFFER_TYPE_COUNT; buffer++)
        tape->ranges[buffer] = ledger->banks[buffer].range;
    mark_live_buffers(tape, ledger);
    raise_peaks(tape, TW_DRAM, 0);
    tape->next = device->tapes;
    device->tapes = tape;
    ledger->listener = listen_to_ledger;
    ledger->listener_context = device;
    tw_device_unlock(device);
    return tape;
}

void tw_tape_detach(tw_tape *tape)
{
    tw_device *device = tape->device;
    if (!device)
        return;
    tw_device_lock(device);
    tw_tape **link = &device->tapes;
    while (*link != tape)
        link = &(*link)->next;
    *link = tape->next;
    tape->device = NULL;
    if (!device->tapes)
        device->ledger.listener = NULL;
    tw_device_unlock(device);
}

tw_tape *tw_tape_retain(tw_tape *tape)
{
    atomic_fetch_add(&tape->references, 1);
    return tape;
}

void tw_tape_release(tw_tape *tape)
{
    if (!tape || atomic_fetch_sub(&tape->references, 1) > 1)
        return;
    void *arrays[] = {tape->ops,   tape->marks,    tape->sites,  tape->arguments,
                      tape->specs, tape->programs, tape->letters};
    for (size_t i = 0; i < TW_COUNT_OF(arrays); i++)
        free(arrays[i]);
    tw_table_free(&tape->text_numbers);
    tw_table_free(&tape->site_numbers);
    tw_table_free(&tape->spec_numbers);
    tw_table_free(&tape->program_numbers);
    free(tape);
}
