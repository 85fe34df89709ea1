/* DPRINT. Lines come out between rounds, core by core, so their order is the same in every run. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "metal/machine.h"

/* Upstream's names for the processors. */
static const char *const processors[] = {"NC", "BR", "TR"};

static bool take_core(const char **text, tw_grid *out_core)
{
    char *end;
    const char *at = *text + strspn(*text, "( ");
    out_core->x = strtol(at, &end, 10);
    if (end == at || *end != ',')
        return false;
    at = end + 1;
    out_core->y = strtol(at, &end, 10);
    *text = end + strspn(end, ") ");
    return end != at;
}

static bool choose_cores(tw_machine *machine, const char *text)
{
    bool takes_all = !text || strcmp(text, "all") == 0 || strcmp(text, "worker") == 0;
    for (int i = 0; i < machine->core_count; i++)
        machine->cores[i].prints = takes_all;
    if (takes_all || strcmp(text, "none") == 0)
        return true;
    for (; *text; text += *text == ',') {
        tw_grid first, last;
        if (!take_core(&text, &first))
            return false;
        last = first;
        if (*text == '-') {
            text++;
            if (!take_core(&text, &last))
                return false;
        }
        for (int i = 0; i < machine->core_count; i++) {
            tw_core *core = &machine->cores[i];
            core->prints |=
                core->x >= first.x && core->x <= last.x && core->y >= first.y && core->y <= last.y;
        }
    }
    return true;
}

tw_status tw_print_open(tw_machine *machine, tw_error *err)
{
    const char *cores = getenv("TT_METAL_DPRINT_CORES"), *path = getenv("TT_METAL_DPRINT_FILE");
    if (!choose_cores(machine, cores))
        return tw_fail(err, TW_ERR_INVALID,
                       "TT_METAL_DPRINT_CORES is '%.100s'; it must be all, none, or cores and "
                       "ranges as in (0,0),(2,0)-(3,1)",
                       cores);
    machine->print_file = path && *path ? fopen(path, "ae") : stdout;
    if (!machine->print_file)
        return tw_fail(err, TW_ERR_INVALID, "cannot open TT_METAL_DPRINT_FILE %.300s: %s", path,
                       strerror(errno));
    return TW_OK;
}

static void end_line(tw_instance *instance)
{
    tw_core *core = instance->core;
    tw_bytes_print(&core->printed, "0:(x=%d,y=%d):%s: %s\n", core->x, core->y,
                   processors[instance->kernel->role], tw_bytes_text(&instance->line));
    tw_bytes_free(&instance->line);
}

void tw_print(const char *text, size_t size)
{
    tw_instance *self = tw_running;
    while (self->core->prints && size > 0) {
        const char *end = memchr(text, '\n', size);
        size_t length = end ? (size_t)(end - text) : size;
        tw_bytes_add(&self->line, text, length);
        if (self->line.is_broken || self->core->printed.is_broken)
            tw_fault_no_memory(self);
        if (!end)
            return;
        end_line(self);
        text += length + 1;
        size -= length + 1;
    }
}

void tw_print_flush(tw_machine *machine)
{
    for (int i = 0; i < machine->core_count; i++) {
        tw_bytes *printed = &machine->cores[i].printed;
        if (printed->size == 0)
            continue;
        (void)fwrite(printed->data, 1, printed->size, machine->print_file);
        (void)fflush(machine->print_file);
        printed->size = 0;
    }
}

void tw_print_close(tw_machine *machine)
{
    if (!machine->print_file)
        return;
    for (int i = 0; i < machine->core_count; i++)
        for (int role = 0; role < TW_METAL_ROLE_COUNT; role++)
            if (machine->cores[i].instances[role].line.size)
                end_line(&machine->cores[i].instances[role]);
    tw_print_flush(machine);
    if (machine->print_file != stdout)
        (void)fclose(machine->print_file);
}
