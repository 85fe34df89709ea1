/* A regular file in read-only memory. */
#ifndef TW_BASE_MAPPING_H
#define TW_BASE_MAPPING_H

#include <stdio.h>
#include <time.h>

#include "tilework/base.h"

/* A smaller file is copied, so that it holds no descriptor and nothing done to it matters. */
#define TW_MAP_FROM ((size_t)8 << 20)

typedef struct tw_mapping {
    char *path;
    const unsigned char *bytes; /* aligned to a cache line */
    size_t size;
    FILE *file; /* NULL if it was copied */
    struct timespec modified;
} tw_mapping;

TW_MUST_USE tw_status tw_mapping_open(const char *path, tw_mapping **out_mapping, tw_error *err);

/* Accepts NULL. */
void tw_mapping_close(tw_mapping *mapping);

/* Gives back the pages around these bytes, to be read from the file again when they are touched.
 * Does nothing if `mapping` is NULL or the bytes lie elsewhere. */
void tw_mapping_evict(const tw_mapping *mapping, const void *bytes, size_t size);

/* Of the first `size` bytes, which do not stay in memory. */
uint64_t tw_mapping_checksum(const tw_mapping *mapping, size_t size);

typedef enum tw_mapping_change {
    TW_MAPPING_UNCHANGED,
    TW_MAPPING_TOUCHED, /* since the last look; its bytes may be different */
    TW_MAPPING_RESIZED, /* reading it could raise SIGBUS */
} tw_mapping_change;

/* Renaming another file over this one, or deleting it, changes nothing. */
tw_mapping_change tw_mapping_look(tw_mapping *mapping);

#endif
