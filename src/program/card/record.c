/* A recorder sees a call of a program as a dry run of its card plan, which is made only once. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "device/recorder.h"
#include "program/card/steps.h"

/* NULL if the host is out of memory: the plan has run on this card before. */
static tw_tape *tape_plan(const tw_card_plan *plan)
{
    const tw_card *card;
    tw_device *device;
    tw_device_options options = {.l1_small_size = TW_PLAN_L1_SMALL_SIZE};
    if (tw_card_find(plan->memory.card, &card, NULL) != TW_OK ||
        tw_device_open_card(card, &options, &device, NULL) != TW_OK)
        return NULL;
    tw_device_set_dry_run(device, true);
    tw_tape *tape = tw_tape_attach(device);
    if (tape) {
        tw_error err;
        tape->model = tw_tape_text(tape, plan->name);
        tape->is_broken |= tw_card_plan_run(plan, device, NULL, NULL, &err) != TW_OK;
        tw_tape_detach(tape);
    }
    tw_device_release(device);
    return tape;
}

void tw_card_plan_record_call(tw_card_plan *plan)
{
    if (!tw_recorders_listen())
        return;
    if (!plan->tape) {
        tw_tape *tape = tape_plan(plan), *none = NULL;
        if (!tape || tape->is_broken || !atomic_compare_exchange_strong(&plan->tape, &none, tape))
            tw_tape_release(tape);
    }
    tw_recorders_add_call(plan->tape);
}

bool tw_card_plan_set_name(tw_card_plan *plan, const char *name)
{
    free(plan->name);
    plan->name = tw_duplicate(name, strlen(name) + 1);
    return plan->name != NULL;
}
