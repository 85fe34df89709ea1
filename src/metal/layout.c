#include "metal/layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "metal/api/abi.h"

enum {
    MOST_CB_PAGES = 65535
};

const char *const tw_role_names[] = {"reader", "writer", "compute"};

#define refuse(...) tw_fail(err, TW_ERR_INVALID, __VA_ARGS__)

static tw_status check_cores(const tw_card *card, const tw_core_set *cores, tw_error *err)
{
    if (tw_cores_count(cores) == 0)
        return refuse("core_ranges is empty");
    tw_grid last = tw_cores_bounds(cores).last;
    if (last.x >= card->grid.x || last.y >= card->grid.y)
        return tw_fail(err, TW_ERR_CARD_LIMIT,
                       "No core coordinate found: core_ranges reaches (%" PRId64 ", %" PRId64
                       "), but the %s has %" PRId64 " by %" PRId64 " compute cores",
                       last.x, last.y, card->name, card->grid.x, card->grid.y);
    return TW_OK;
}

/* Adds `cores` to `taken`, unless that has one of them. */
static bool take_cores(tw_core_set *taken, const tw_core_set *cores, tw_grid *out_clash)
{
    for (int y = 0; y < TW_MAX_GRID; y++) {
        unsigned both = taken->rows[y] & cores->rows[y];
        if (both) {
            *out_clash = (tw_grid){__builtin_ctz(both), y};
            return false;
        }
        taken->rows[y] |= cores->rows[y];
    }
    return true;
}

static bool is_macro_name(const char *name)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    size_t length = strspn(name, letters);
    if (length == 0 || (*name >= '0' && *name <= '9'))
        return false;
    const char *parameters = name + length;
    return !*parameters ||
           (*parameters == '(' && name[strlen(name) - 1] == ')' && !strpbrk(parameters, "=\r\n"));
}

static tw_status check_arguments(const tw_metal_kernel *kernel, tw_error *err)
{
    for (size_t i = 0; i < kernel->define_count; i++) {
        const tw_metal_define *define = &kernel->defines[i];
        if (!define->name || !is_macro_name(define->name))
            return refuse("'%.100s' in defines is not the name of a macro",
                          define->name ? define->name : "");
        if (!define->value || strpbrk(define->value, "\r\n"))
            return refuse("the value of the define %.100s must be one line", define->name);
    }
    for (size_t i = 0; i < kernel->named_arg_count; i++)
        if (!kernel->named_args[i].name)
            return refuse("a named compile-time argument has no name");

    size_t most = 0;
    for (size_t i = 0; i < kernel->runtime_arg_count; i++) {
        const tw_metal_core_args *given = &kernel->runtime_args[i];
        if (given->args.count && !tw_cores_hold(&kernel->cores, given->x, given->y))
            return refuse("it has runtime_args for core (%d, %d), where it does not run; they are "
                          "indexed [x][y]",
                          given->x, given->y);
        most = given->args.count > most ? given->args.count : most;
    }
    if (most > TW_METAL_RUNTIME_ARGS || kernel->common_args.count > TW_METAL_RUNTIME_ARGS - most)
        return tw_fail(err, TW_ERR_CARD_LIMIT,
                       "Too many runtime args: %zu and %zu common ones, where a card takes %d",
                       most, kernel->common_args.count, TW_METAL_RUNTIME_ARGS);
    return TW_OK;
}

static tw_status check_kernel(const tw_card *card, const tw_metal_kernel *kernel,
                              tw_core_set *taken, tw_core_set *nocs, tw_error *err)
{
    if (!kernel->path == !kernel->code)
        return refuse("it must have either a path or code");
    if ((unsigned)kernel->role >= TW_METAL_ROLE_COUNT || (unsigned)kernel->fidelity > TW_METAL_LOFI)
        return refuse("its role or its fidelity is not a member of that enum");
    TW_TRY(check_cores(card, &kernel->cores, err));
    tw_grid core;
    if (!take_cores(&taken[kernel->role], &kernel->cores, &core))
        return refuse("core (%" PRId64 ", %" PRId64 ") has a %s kernel already, and runs one "
                      "reader, one writer and one compute kernel",
                      core.x, core.y, tw_role_names[kernel->role]);
    if (kernel->role != TW_METAL_COMPUTE &&
        !take_cores(&nocs[tw_kernel_noc(kernel)], &kernel->cores, &core))
        return refuse("Illegal NOC usage: data movement kernels on logical core (%" PRId64
                      ", %" PRId64 ") cannot use the same NOC; give one of them the other",
                      core.x, core.y);
    return check_arguments(kernel, err);
}

static tw_status check_cb(const tw_card *card, const tw_metal_cb *cb, tw_core_set *taken,
                          tw_error *err)
{
    TW_TRY(check_cores(card, &cb->cores, err));
    if (cb->format_count == 0)
        return refuse("it has no format_descriptors");
    for (size_t i = 0; i < cb->format_count; i++) {
        const tw_metal_cb_format *format = &cb->formats[i];
        if (format->index >= TW_METAL_CB_INDEXES)
            return refuse("Buffer index (%u) exceeds max number of circular buffers per core (%d)",
                          format->index, TW_METAL_CB_INDEXES);
        if (!tw_dtype_is_valid(format->dtype) || !tw_dtype_is_on_cards(format->dtype))
            return refuse("its data format is not one that a card has");
        if (!format->page_size || !cb->size || cb->size % format->page_size)
            return refuse("Total circular buffer size %u B must be divisible by page size %u B, "
                          "and neither may be 0",
                          cb->size, format->page_size);
        if (cb->size / format->page_size > MOST_CB_PAGES)
            return refuse("it has %u pages, and a card counts to %d", cb->size / format->page_size,
                          MOST_CB_PAGES);
        tw_grid core;
        if (!take_cores(&taken[format->index], &cb->cores, &core))
            return refuse("Invalid circular buffer index: core (%" PRId64 ", %" PRId64
                          ") has another circular buffer at index %u",
                          core.x, core.y, format->index);
    }
    return TW_OK;
}

static tw_status within(tw_status status, const char *list, size_t index, tw_error *err)
{
    if (status != TW_OK)
        tw_error_prepend(err, "in %s[%zu], ", list, index);
    return status;
}

static tw_status check_program(const tw_card *card, const tw_metal_program *program, tw_error *err)
{
    tw_core_set roles[TW_METAL_ROLE_COUNT] = {0}, nocs[2] = {0}, indexes[TW_METAL_CB_INDEXES] = {0};
    for (size_t i = 0; i < program->kernel_count; i++)
        TW_TRY(
            within(check_kernel(card, &program->kernels[i], roles, nocs, err), "kernels", i, err));
    for (size_t i = 0; i < program->cb_count; i++)
        TW_TRY(within(check_cb(card, &program->cbs[i], indexes, err), "cbs", i, err));
    if (program->semaphore_count > TW_METAL_SEMAPHORES)
        return tw_fail(err, TW_ERR_CARD_LIMIT, "the program has %zu semaphores, and a card has %d",
                       program->semaphore_count, TW_METAL_SEMAPHORES);
    for (size_t i = 0; i < program->semaphore_count; i++)
        TW_TRY(within(check_cores(card, &program->semaphores[i].cores, err), "semaphores", i, err));
    return TW_OK;
}

#define TEN(tens)                                                                                  \
    tens "0", tens "1", tens "2", tens "3", tens "4", tens "5", tens "6", tens "7", tens "8",      \
        tens "9"
static const char *const cb_names[] = {TEN("c_"), TEN("c_1"), TEN("c_2"), "c_30", "c_31"};

/* A buffer starts at one address on all its cores, so a core may have gaps; they count too. */
static void list_core(const tw_card *card, const tw_metal_program *program, const int64_t *starts,
                      int core, tw_circular_buffers *list)
{
    int64_t end = card->l1_base;
    for (size_t i = 0; i < program->cb_count; i++) {
        const tw_metal_cb *cb = &program->cbs[i];
        if (cb->address || !tw_cores_hold(&cb->cores, core % TW_MAX_GRID, core / TW_MAX_GRID))
            continue;
        int64_t gap = starts[i] - tw_round_up(end, card->dram_alignment);
        tw_circular_buffers_add(list, cb_names[cb->formats[0].index], gap + cb->size);
        list->cores = cb->cores;
        end = starts[i] + cb->size;
    }
}

static void place(const tw_card *card, const tw_metal_program *program, int64_t *starts,
                  tw_layout_of_cbs *layout)
{
    int64_t ends[TW_MOST_CORES] = {0};
    int fullest = 0;
    for (size_t i = 0; i < program->cb_count; i++) {
        const tw_metal_cb *cb = &program->cbs[i];
        layout->addresses[i] = cb->address;
        if (cb->address)
            continue;
        int64_t start = card->l1_base;
        for (int core = 0; core < TW_MOST_CORES; core++)
            if (tw_cores_hold(&cb->cores, core % TW_MAX_GRID, core / TW_MAX_GRID))
                start = tw_max(start, tw_round_up(ends[core], card->dram_alignment));
        for (int core = 0; core < TW_MOST_CORES; core++) {
            if (tw_cores_hold(&cb->cores, core % TW_MAX_GRID, core / TW_MAX_GRID))
                ends[core] = start + cb->size;
            fullest = ends[core] > ends[fullest] ? core : fullest;
        }
        starts[i] = start;
        layout->addresses[i] = (uint32_t)tw_min(start, TW_WINDOW_BYTES);
    }
    list_core(card, program, starts, fullest, &layout->fullest);
    layout->fullest.cure = "lower the total_size of the program's circular buffers";
}

tw_status tw_metal_lay_out(const tw_card *card, const tw_metal_program *program,
                           tw_layout_of_cbs *out_layout, tw_error *err)
{
    *out_layout = (tw_layout_of_cbs){0};
    TW_TRY(check_program(card, program, err));
    int64_t *starts = calloc(program->cb_count + 1, sizeof *starts);
    out_layout->addresses = starts ? calloc(program->cb_count + 1, sizeof(uint32_t)) : NULL;
    if (out_layout->addresses)
        place(card, program, starts, out_layout);
    free(starts);
    return out_layout->addresses ? TW_OK : tw_fail_no_memory(err);
}
