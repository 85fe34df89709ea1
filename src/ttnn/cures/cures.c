#include "ttnn/cures/cures.h"

#include "base/numbers.h"
#include "card/explain.h"

enum {
    MOST_CANDIDATES = 8
};

void tw_search_offer(tw_search *search, const tw_change *change)
{
    tw_error *err = search->call->err, text;
    tw_error_set(&text, "%s\n  - ",
                 search->found ? "" : "\nCures, each of which got this call through in a dry run:");
    tw_change_describe(change, &text);
    /* Half a sentence would be no cure. */
    if (strlen(err->message) + strlen(text.message) + strlen(search->call->op->name) + 16 <
        sizeof err->message) {
        tw_error_append(err, "%s", text.message);
        search->found++;
    }
}

static bool offer_if_sound(tw_search *search, const tw_change *change)
{
    bool is_sound = tw_rehearse(search->call, change) == TW_OK;
    if (is_sound)
        tw_search_offer(search, change);
    return is_sound;
}

/* The sizes that models commonly have come first, since later ops need tables too. */
static void search_region(tw_search *search, tw_buffer_type region, bool grows)
{
    static const int64_t sizes[] = {32 << 10, 64 << 10, 128 << 10, 256 << 10, 512 << 10,
                                    1 << 20,  16 << 20, 256 << 20, 16 << 10,  8 << 10,
                                    4 << 10,  2 << 10,  1 << 10,   0};
    int64_t now = search->call->device->ledger.banks[region].range.size;
    for (size_t i = 0; i < TW_COUNT_OF(sizes); i++)
        if ((grows ? sizes[i] > now : sizes[i] < now) &&
            offer_if_sound(search, &(tw_change){.region = region, .region_size = sizes[i]}))
            return;
}

/* Gives `setting` to the op at `line`, which may be the call's own. */
static bool offer_at(tw_search *search, const tw_origin *line, tw_setting setting)
{
    const tw_call *call = search->call;
    const tw_ledger *ledger = &call->device->ledger;
    bool is_own = tw_same_line(line, &ledger->origin);
    if (!tw_schema_has(is_own ? call->args.schema : tw_registry_find(line->op)->schema,
                       setting.name))
        return false;
    /* A call that is told to make tiles is not cured by making none. */
    bool in_rows = strcmp(setting.name, "layout") == 0;
    if (is_own && in_rows && ledger->op_has_operands)
        return false;
    tw_change change = {.settings = {setting}, .setting_count = is_own};
    if (!is_own || !ledger->op_has_operands) {
        change.line = line;
        change.dtype = setting.value.kind == TW_ARG_DTYPE ? setting.value.dtype : TW_DTYPE_NONE;
        change.in_rows = in_rows;
        change.in_dram = setting.value.kind == TW_ARG_LIST;
    }
    if (offer_if_sound(search, &change))
        return true;
    change.line = NULL;
    return is_own && !ledger->op_has_operands && offer_if_sound(search, &change);
}

/* Another memory, layout or format for what one line makes, which is now like `spec`. */
static void search_line(tw_search *search, const tw_origin *line, const tw_spec *spec)
{
    static const tw_dtype formats[] = {TW_BFLOAT16, TW_BFLOAT8_B, TW_BFLOAT4_B};
    if (spec->memory.buffer == TW_L1)
        offer_at(search, line, (tw_setting){NULL, "memory_config", tw_dram_config});
    if (tw_is_mostly_tile_padding(spec))
        offer_at(search, line, (tw_setting){NULL, "layout", TW_STRING("ROW_MAJOR")});
    for (size_t i = 0; tw_dtype_is_float(spec->dtype) && i < TW_COUNT_OF(formats); i++)
        if (tw_full_tile_bytes(formats[i]) < tw_full_tile_bytes(spec->dtype) &&
            offer_at(search, line, (tw_setting){NULL, "dtype", TW_DTYPE(formats[i])}))
            return;
}

static void search_own_line(tw_search *search)
{
    const tw_ledger *ledger = &search->call->device->ledger;
    if (ledger->refusal.wanted.dtype)
        search_line(search, &ledger->origin, &ledger->refusal.wanted);
    else
        offer_at(search, &ledger->origin, (tw_setting){NULL, "memory_config", tw_dram_config});
}

static void search_other_lines(tw_search *search, const tw_holder *holders, size_t count)
{
    const tw_origin *own = &search->call->device->ledger.origin;
    int before = search->found;
    for (size_t i = 0; i < count && search->found == before; i++) {
        const tw_allocation *member = holders[i].member;
        if (member->is_fresh && member->origin.source.file && holders[i].role <= TW_OPERAND &&
            !tw_same_line(&member->origin, own))
            search_line(search, &member->origin, &member->spec);
    }
}

static bool is_open_to(const tw_search *search, const tw_holder *holder, tw_action action)
{
    const tw_origin *own = &search->call->device->ledger.origin;
    const tw_allocation *member = holder->member;
    /* Semaphores and global circular buffers are no tensors to the caller. */
    if (holder->role > TW_OPERAND || !member->origin.op ||
        strncmp(member->origin.op, "device.", strlen("device.")) == 0)
        return false;
    if (action != TW_DEALLOCATE)
        return true;
    /* An upload that nothing has used yet is likely a weight, which is still to be used. */
    bool awaits_use = member->is_fresh && !member->first_use &&
                      (search->found || holder->count > 1 || tw_same_line(&member->origin, own));
    return holder->role == TW_BYSTANDER && !awaits_use;
}

/* One holder if that will do, a result rather than an upload; or else the first few together. */
static void search_action(tw_search *search, tw_action action, const tw_holder *holders,
                          size_t count)
{
    for (int is_fresh = 0; is_fresh < 2; is_fresh++)
        for (const tw_holder *holder = holders; holder < holders + count; holder++)
            if (holder->member->is_fresh == is_fresh && is_open_to(search, holder, action) &&
                offer_if_sound(search, &(tw_change){.action = action, {holder}, 1}))
                return;
    tw_change change = {.action = action};
    for (size_t i = 0; i < count && change.holder_count < TW_MOST_HOLDERS; i++) {
        if (!is_open_to(search, &holders[i], action))
            continue;
        change.holders[change.holder_count++] = &holders[i];
        if (change.holder_count > 1 && offer_if_sound(search, &change))
            return;
    }
}

static void search_all(tw_search *search, const tw_ledger *ledger)
{
    tw_buffer_type buffer = ledger->refusal.buffer;
    if (buffer == TW_L1_SMALL || buffer == TW_TRACE)
        search_region(search, buffer, true);
    if (buffer == TW_L1_SMALL)
        offer_if_sound(search, &(tw_change){.clears_programs = true});

    tw_holder holders[MOST_CANDIDATES];
    size_t count = tw_ledger_holders(ledger, buffer, TW_BY_BOTH, holders, MOST_CANDIDATES);
    if (ledger->banks[buffer].hole_count > 1)
        search_action(search, TW_REALLOCATE, holders, count);
    search_action(search, TW_DEALLOCATE, holders, count);
    if (buffer != TW_DRAM)
        tw_search_blocks(search);
    search_own_line(search);
    search_other_lines(search, holders, count);
    if (buffer == TW_L1) {
        search_action(search, TW_MOVE_TO_DRAM, holders, count);
        search_region(search, TW_L1_SMALL, false);
    }
}

void tw_call_append_cures(const tw_call *call)
{
    if (!call->err || !call->device || !call->device->seeks_cures)
        return;
    const tw_ledger *ledger = &call->device->ledger;
    if (ledger->refusal.op_number != ledger->origin.op_number)
        return;
    /* If the copy does not fail as the card did, it can vouch for nothing. */
    tw_search search = {call, 0};
    if (!ledger->history.is_lost && tw_rehearse(call, &(tw_change){0}) == TW_ERR_CARD_LIMIT)
        search_all(&search, ledger);
    if (search.found == 0)
        tw_error_append(call->err, "\nNo cure was found. Unchecked advice: %s.",
                        ledger->refusal.advice ? ledger->refusal.advice
                                               : "work on a smaller batch, or in parts");
}
