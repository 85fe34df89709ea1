#include "base/table.h"

#include <stdlib.h>
#include <string.h>

struct tw_table_entry {
    tw_digest key;
    size_t value;
};

/* The finaliser of SplitMix64. */
static uint64_t scramble(uint64_t x)
{
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9u;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBu;
    return x ^ (x >> 31);
}

static tw_digest absorb(tw_digest digest, uint64_t word)
{
    uint64_t low = scramble((digest.low ^ word) + 0x9E3779B97F4A7C15u);
    return (tw_digest){low + digest.high, scramble(digest.high + word) ^ digest.low};
}

tw_digest tw_digest_add(tw_digest digest, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, size - at < sizeof word ? size - at : sizeof word);
        digest = absorb(digest, word);
    }
    return absorb(digest, size);
}

tw_digest tw_digest_of_text(const char *text)
{
    return tw_digest_add((tw_digest){0}, text, strlen(text));
}

static struct tw_table_entry *probe(const tw_table *table, tw_digest key)
{
    size_t mask = table->capacity - 1, at = key.low & mask;
    while (table->entries[at].value && !tw_digest_equal(table->entries[at].key, key))
        at = (at + 1) & mask;
    return &table->entries[at];
}

size_t tw_table_find(const tw_table *table, tw_digest key)
{
    return table->capacity ? probe(table, key)->value : 0;
}

static bool grow(tw_table *table)
{
    tw_table larger = {.count = table->count,
                       .capacity = table->capacity ? 2 * table->capacity : 64};
    larger.entries = calloc(larger.capacity, sizeof *larger.entries);
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].value)
            *probe(&larger, table->entries[i].key) = table->entries[i];
    free(table->entries);
    *table = larger;
    return true;
}

bool tw_table_put(tw_table *table, tw_digest key, size_t value)
{
    if (2 * table->count >= table->capacity && !grow(table))
        return false;
    struct tw_table_entry *entry = probe(table, key);
    table->count += entry->value == 0;
    *entry = (struct tw_table_entry){key, value};
    return true;
}

void tw_table_free(tw_table *table)
{
    free(table->entries);
    *table = (tw_table){0};
}
