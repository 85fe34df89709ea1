#include "card/holders.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "base/table.h"

static tw_role role_of(const tw_ledger *ledger, const tw_allocation *allocation)
{
    int64_t now = ledger->origin.op_number;
    if (allocation->is_index_table)
        return TW_INDEX_TABLE;
    if (allocation->origin.op_number == now)
        return TW_TEMPORARY;
    return allocation->last_use.op_number == now ? TW_OPERAND : TW_BYSTANDER;
}

/* Names of ops are static and the ledger keeps each file name once, so pointers will do. */
bool tw_same_line(const tw_origin *a, const tw_origin *b)
{
    return a->op == b->op && a->source.file == b->source.file && a->source.line == b->source.line;
}

static tw_digest key_of(const tw_ledger *ledger, const tw_allocation *allocation)
{
    const tw_spec *spec = &allocation->spec;
    const tw_origin *origin = &allocation->origin;
    int64_t fields[] = {
        role_of(ledger, allocation), (intptr_t)origin->op, (intptr_t)origin->source.file,
        origin->source.line,         spec->dtype,          spec->layout,
        spec->memory.layout,         spec->memory.buffer};
    tw_digest key = tw_digest_add((tw_digest){0}, fields, sizeof fields);
    size_t rank = allocation->is_index_table ? 0 : (size_t)spec->shape.rank;
    return tw_digest_add(key, spec->shape.dims, rank * sizeof(int64_t));
}

bool tw_holder_has(const tw_ledger *ledger, const tw_holder *holder,
                   const tw_allocation *allocation)
{
    return tw_same_line(&holder->member->origin, &allocation->origin) &&
           tw_digest_equal(key_of(ledger, holder->member), key_of(ledger, allocation));
}

tw_holder tw_holder_of(const tw_ledger *ledger, const tw_allocation *allocation)
{
    const tw_banks *banks = &ledger->banks[allocation->spec.memory.buffer];
    tw_span block = allocation->block;
    tw_holder holder = {allocation, role_of(ledger, allocation), 1, block.size, 0};
    for (const tw_span *hole = banks->holes; hole < banks->holes + banks->hole_count; hole++)
        if (hole->address + hole->size == block.address ||
            hole->address == block.address + block.size)
            holder.beside += hole->size;
    return holder;
}

static void merge(tw_holder *into, const tw_holder *other)
{
    if (other->member->last_use.op_number > into->member->last_use.op_number)
        into->member = other->member;
    into->count += other->count;
    into->bytes += other->bytes;
    into->beside = tw_max(into->beside, other->beside);
}

/* Among equals, what the op does not need comes first. */
static int64_t score_of(const tw_holder *holder, tw_ranking ranking)
{
    return (ranking == TW_BY_BYTES_BESIDE ? 0 : holder->bytes) +
           (ranking == TW_BY_BYTES ? 0 : holder->beside) + (holder->role == TW_BYSTANDER);
}

static size_t keep_first(const tw_holder *all, size_t count, tw_ranking ranking, tw_holder *first,
                         size_t most)
{
    size_t kept = 0;
    for (const tw_holder *holder = all; holder < all + count; holder++) {
        size_t place = kept;
        kept += kept < most;
        for (; place > 0 && score_of(&first[place - 1], ranking) <= score_of(holder, ranking);
             place--)
            if (place < most)
                first[place] = first[place - 1];
        if (place < most)
            first[place] = *holder;
    }
    return kept;
}

size_t tw_ledger_holders(const tw_ledger *ledger, tw_buffer_type buffer, tw_ranking ranking,
                         tw_holder *out_holders, size_t most)
{
    tw_holder *all = calloc(ledger->banks[buffer].block_count + 1, sizeof *all);
    tw_table numbers = {0};
    size_t count = 0;
    bool made = all != NULL;
    for (const tw_allocation *live = ledger->live; made && live; live = live->next) {
        if (live->spec.memory.buffer != buffer || live->block.size == 0)
            continue;
        tw_holder holder = tw_holder_of(ledger, live);
        tw_digest key = key_of(ledger, live);
        size_t number = tw_table_find(&numbers, key);
        if (number && number <= count) {
            merge(&all[number - 1], &holder);
        } else {
            all[count++] = holder;
            made = tw_table_put(&numbers, key, count);
        }
    }
    count = made ? keep_first(all, count, ranking, out_holders, most) : 0;
    tw_table_free(&numbers);
    free(all);
    return count;
}
