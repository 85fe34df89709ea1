#include "card/history.h"

#include "base/memory.h"
#include "card/ledger.h"

enum {
    LONGEST_HISTORY = 16384
};

size_t tw_history_add(tw_history *history, tw_request request)
{
    if (tw_reserve((void *)&history->requests, &history->capacity, history->count + 1,
                   sizeof request))
        history->requests[history->count++] = request;
    else
        history->is_lost = true;
    return history->count - 1;
}

void tw_history_begin_op(tw_ledger *ledger)
{
    tw_history *history = &ledger->history;
    if (!ledger->live || history->count > LONGEST_HISTORY + 2 * history->kept_count) {
        history->count = 0;
        history->is_lost = false;
        for (tw_allocation *live = ledger->live; live; live = live->next)
            live->request = tw_history_add(
                history, (tw_request){TW_REQUEST_KEEP, live->spec.memory.buffer, live->block});
        history->kept_count = history->count;
    }
    history->op_start = history->count;
}

static int64_t end_of(const tw_banks *banks)
{
    return banks->range.address + banks->range.size;
}

static bool take_again(tw_ledger *ledger, const tw_ledger *original, tw_request *request)
{
    tw_banks *banks = &ledger->banks[request->buffer];
    tw_span *block = &request->block;
    if (block->size == 0)
        return true;
    if (!tw_banks_prepare(banks))
        return false;
    if (request->kind == TW_REQUEST_TAKE) {
        block->address = tw_banks_take(banks, block->size);
        return block->address >= 0;
    }
    if (banks->top_down)
        block->address += end_of(banks) - end_of(&original->banks[request->buffer]);
    return tw_banks_take_at(banks, *block);
}

bool tw_history_replay(tw_ledger *ledger, const tw_ledger *original, tw_request *requests,
                       size_t count)
{
    for (tw_request *request = requests; request < requests + count; request++) {
        if (request->kind == TW_REQUEST_RUN) {
            if (request->block.size > tw_ledger_circular_room(ledger))
                return false;
        } else if (request->kind == TW_REQUEST_GIVE_BACK) {
            const tw_request *taken = &requests[request->taken_by];
            if (taken->block.size > 0)
                tw_banks_give_back(&ledger->banks[taken->buffer], taken->block);
        } else if (!take_again(ledger, original, request)) {
            return false;
        }
    }
    /* Sub-devices may have taken the bottom of L1. */
    tw_banks *l1 = &ledger->banks[TW_L1];
    int64_t start = original->banks[TW_L1].range.address;
    return start <= tw_banks_lowest_taken(l1) && tw_banks_move_start(l1, start);
}
