/* XXH64 with the seed 0, so that other tools can check our files. It finds damage, not forgery. */
#ifndef TW_BASE_CHECKSUM_H
#define TW_BASE_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

#define TW_CHECKSUM_STRIPE 32

typedef struct tw_checksum {
    uint64_t lanes[4];
    uint64_t size;
    unsigned char rest[TW_CHECKSUM_STRIPE];
} tw_checksum;

/* The result does not depend on how the bytes are split among the calls. */
tw_checksum tw_checksum_start(void);
void tw_checksum_add(tw_checksum *sum, const void *bytes, size_t size);
uint64_t tw_checksum_end(const tw_checksum *sum);

uint64_t tw_checksum_of(const void *bytes, size_t size);

#endif
