#include "card/banks.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"

static int64_t end_of(tw_span span)
{
    return span.address + span.size;
}

bool tw_banks_init(tw_banks *banks, int64_t count, tw_span range, bool top_down)
{
    *banks = (tw_banks){.count = count, .range = range, .top_down = top_down};
    if (!tw_banks_prepare(banks))
        return false;
    if (range.size > 0)
        banks->holes[banks->hole_count++] = range;
    return true;
}

void tw_banks_destroy(tw_banks *banks)
{
    free(banks->holes);
}

bool tw_banks_prepare(tw_banks *banks)
{
    return tw_reserve((void *)&banks->holes, &banks->hole_capacity, banks->block_count + 2,
                      sizeof *banks->holes);
}

static void remove_hole(tw_banks *banks, size_t index)
{
    banks->hole_count--;
    memmove(&banks->holes[index], &banks->holes[index + 1],
            (banks->hole_count - index) * sizeof *banks->holes);
}

int64_t tw_banks_take(tw_banks *banks, int64_t size)
{
    for (size_t tried = 0; tried < banks->hole_count; tried++) {
        size_t index = banks->top_down ? banks->hole_count - 1 - tried : tried;
        tw_span *hole = &banks->holes[index];
        if (hole->size < size)
            continue;
        int64_t address = banks->top_down ? end_of(*hole) - size : hole->address;
        hole->size -= size;
        if (!banks->top_down)
            hole->address += size;
        if (hole->size == 0)
            remove_hole(banks, index);
        banks->used += size;
        banks->block_count++;
        return address;
    }
    return -1;
}

bool tw_banks_take_at(tw_banks *banks, tw_span block)
{
    tw_span *hole = banks->holes, *end = hole + banks->hole_count;
    while (hole < end && end_of(*hole) < end_of(block))
        hole++;
    if (hole == end || hole->address > block.address)
        return false;
    memmove(hole + 1, hole, (size_t)(end - hole) * sizeof *hole);
    banks->hole_count++;
    hole[1] = (tw_span){end_of(block), end_of(*hole) - end_of(block)};
    hole->size = block.address - hole->address;
    if (hole[1].size == 0)
        remove_hole(banks, (size_t)(hole - banks->holes) + 1);
    if (hole->size == 0)
        remove_hole(banks, (size_t)(hole - banks->holes));
    banks->used += block.size;
    banks->block_count++;
    return true;
}

void tw_banks_give_back(tw_banks *banks, tw_span block)
{
    banks->used -= block.size;
    banks->block_count--;

    tw_span *holes = banks->holes;
    size_t next = 0;
    while (next < banks->hole_count && holes[next].address < block.address)
        next++;
    if (next < banks->hole_count && holes[next].address == end_of(block)) {
        block.size += holes[next].size;
        remove_hole(banks, next);
    }
    if (next > 0 && end_of(holes[next - 1]) == block.address) {
        holes[next - 1].size += block.size;
        return;
    }
    memmove(&holes[next + 1], &holes[next], (banks->hole_count - next) * sizeof *holes);
    holes[next] = block;
    banks->hole_count++;
}

bool tw_banks_move_start(tw_banks *banks, int64_t address)
{
    if (!tw_banks_prepare(banks))
        return false;
    int64_t lowest = tw_banks_lowest_taken(banks);
    if (lowest > banks->range.address)
        remove_hole(banks, 0);
    if (lowest > address) {
        memmove(&banks->holes[1], banks->holes, banks->hole_count++ * sizeof *banks->holes);
        banks->holes[0] = (tw_span){address, lowest - address};
    }
    banks->range = (tw_span){address, end_of(banks->range) - address};
    return true;
}

int64_t tw_banks_largest_hole(const tw_banks *banks)
{
    int64_t largest = 0;
    for (size_t i = 0; i < banks->hole_count; i++)
        largest = tw_max(largest, banks->holes[i].size);
    return largest;
}

int64_t tw_banks_lowest_taken(const tw_banks *banks)
{
    bool starts_free = banks->hole_count > 0 && banks->holes[0].address == banks->range.address;
    return starts_free ? end_of(banks->holes[0]) : banks->range.address;
}
