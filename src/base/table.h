/* 128-bit digests, and a table from them to numbers. */
#ifndef TW_BASE_TABLE_H
#define TW_BASE_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Wide enough to stand for its content; not meant to resist forgery. Start from all zeros. */
typedef struct tw_digest {
    uint64_t low, high;
} tw_digest;

tw_digest tw_digest_add(tw_digest digest, const void *bytes, size_t size);
tw_digest tw_digest_of_text(const char *text);

static inline bool tw_digest_equal(tw_digest a, tw_digest b)
{
    return a.low == b.low && a.high == b.high;
}

/* All zeros is an empty table. */
typedef struct tw_table {
    struct tw_table_entry *entries;
    size_t count, capacity;
} tw_table;

/* Zero if `key` is absent. */
size_t tw_table_find(const tw_table *table, tw_digest key);

/* `value` is not zero. False if the host is out of memory. */
bool tw_table_put(tw_table *table, tw_digest key, size_t value);

void tw_table_free(tw_table *table);

#endif
