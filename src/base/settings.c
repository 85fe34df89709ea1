#include "base/settings.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* One word, so that readers need no lock. No threads means that nothing is set yet. */
typedef struct packed_settings {
    _Alignas(4) uint16_t threads;
    uint8_t isa, log_ops;
} packed_settings;

static _Atomic packed_settings current;

const char *tw_version(void)
{
    return TW_VERSION;
}

static tw_status pack(const tw_settings *settings, packed_settings *out_packed, tw_error *err)
{
    if (settings->threads < 1 || settings->threads > TW_MAX_THREADS)
        return tw_fail(err, TW_ERR_INVALID,
                       "the thread count (TILEWORK_THREADS) must be a whole number from 1 to %d",
                       TW_MAX_THREADS);
    const char *name = settings->isa ? settings->isa : "";
    tw_isa isa = tw_isa_from_name(name);
    if (isa == TW_ISA_COUNT || !tw_cpu_supports(isa)) {
        tw_error_set(err, "the instruction set (TILEWORK_ISA) is '%s'; this CPU runs:", name);
        for (isa = TW_ISA_SCALAR; isa < TW_ISA_COUNT; isa++)
            if (tw_cpu_supports(isa))
                tw_error_append(err, " %s", tw_isa_name(isa));
        return TW_ERR_INVALID;
    }
    *out_packed = (packed_settings){(uint16_t)settings->threads, (uint8_t)isa, settings->log_ops};
    return TW_OK;
}

/* An empty variable counts as unset. */
static const char *variable(const char *name)
{
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

static int parse_threads(const char *text)
{
    char *end;
    long threads = strtol(text, &end, 10);
    return *end || threads < 0 || threads > TW_MAX_THREADS ? 0 : (int)threads;
}

static tw_status read_environment(packed_settings *out_packed, tw_error *err)
{
    const char *threads = variable("TILEWORK_THREADS"), *isa = variable("TILEWORK_ISA");
    const char *log = variable("TILEWORK_LOG");
    if (log && strcmp(log, "ops") != 0)
        return tw_fail(err, TW_ERR_INVALID, "TILEWORK_LOG is '%s'; the valid value is: ops", log);
    tw_isa best = TW_ISA_COUNT - 1;
    while (!tw_cpu_supports(best))
        best--;
    tw_settings settings = {
        .threads = threads ? parse_threads(threads) : tw_cpu_usable_cores(),
        .isa = isa ? isa : tw_isa_name(best),
        .log_ops = log != NULL,
    };
    return pack(&settings, out_packed, err);
}

tw_status tw_settings_get(tw_settings *out_settings, tw_error *err)
{
    packed_settings packed = atomic_load(&current);
    if (!packed.threads) {
        packed_settings seen = packed;
        TW_TRY(read_environment(&packed, err));
        if (!atomic_compare_exchange_strong(&current, &seen, packed))
            packed = seen;
    }
    *out_settings = (tw_settings){packed.threads, tw_isa_name(packed.isa), packed.log_ops};
    return TW_OK;
}

tw_isa tw_settings_isa(void)
{
    packed_settings packed = atomic_load_explicit(&current, memory_order_relaxed);
    return (tw_isa)packed.isa;
}

tw_status tw_settings_set(const tw_settings *settings, tw_error *err)
{
    packed_settings packed;
    TW_TRY(pack(settings, &packed, err));
    atomic_store(&current, packed);
    return TW_OK;
}
