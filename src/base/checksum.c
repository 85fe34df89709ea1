#include "base/checksum.h"

#include <string.h>

#define PRIME1 UINT64_C(0x9E3779B185EBCA87)
#define PRIME2 UINT64_C(0xC2B2AE3D27D4EB4F)
#define PRIME3 UINT64_C(0x165667B19E3779F9)
#define PRIME4 UINT64_C(0x85EBCA77C2B2AE63)
#define PRIME5 UINT64_C(0x27D4EB2F165667C5)

static inline uint64_t rotate(uint64_t x, int bits)
{
    return x << bits | x >> (64 - bits);
}

static inline uint64_t word_at(const unsigned char *bytes, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, bytes, size);
    return word;
}

static inline uint64_t absorb(uint64_t lane, uint64_t word)
{
    return rotate(lane + word * PRIME2, 31) * PRIME1;
}

static void add_stripes(tw_checksum *sum, const unsigned char *bytes, size_t count)
{
    uint64_t a = sum->lanes[0], b = sum->lanes[1], c = sum->lanes[2], d = sum->lanes[3];
    for (; count > 0; count--, bytes += TW_CHECKSUM_STRIPE) {
        a = absorb(a, word_at(bytes, 8));
        b = absorb(b, word_at(bytes + 8, 8));
        c = absorb(c, word_at(bytes + 16, 8));
        d = absorb(d, word_at(bytes + 24, 8));
    }
    memcpy(sum->lanes, (uint64_t[]){a, b, c, d}, sizeof sum->lanes);
}

tw_checksum tw_checksum_start(void)
{
    return (tw_checksum){.lanes = {PRIME1 + PRIME2, PRIME2, 0, 0 - PRIME1}};
}

void tw_checksum_add(tw_checksum *sum, const void *bytes, size_t size)
{
    const unsigned char *next = bytes;
    while (size > 0) {
        size_t held = sum->size % TW_CHECKSUM_STRIPE, taken = size - size % TW_CHECKSUM_STRIPE;
        if (held == 0 && taken > 0) {
            add_stripes(sum, next, taken / TW_CHECKSUM_STRIPE);
        } else {
            taken = size < TW_CHECKSUM_STRIPE - held ? size : TW_CHECKSUM_STRIPE - held;
            memcpy(sum->rest + held, next, taken);
            add_stripes(sum, sum->rest, (held + taken) / TW_CHECKSUM_STRIPE);
        }
        sum->size += taken;
        next += taken;
        size -= taken;
    }
}

uint64_t tw_checksum_end(const tw_checksum *sum)
{
    const uint64_t *lanes = sum->lanes;
    uint64_t hash = PRIME5;
    if (sum->size >= TW_CHECKSUM_STRIPE) {
        hash =
            rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18);
        for (int i = 0; i < 4; i++)
            hash = (hash ^ absorb(0, lanes[i])) * PRIME1 + PRIME4;
    }
    hash += sum->size;

    size_t at = 0, held = sum->size % TW_CHECKSUM_STRIPE;
    for (; at + 8 <= held; at += 8)
        hash = rotate(hash ^ absorb(0, word_at(sum->rest + at, 8)), 27) * PRIME1 + PRIME4;
    for (; at + 4 <= held; at += 4)
        hash = rotate(hash ^ word_at(sum->rest + at, 4) * PRIME1, 23) * PRIME2 + PRIME3;
    for (; at < held; at++)
        hash = rotate(hash ^ sum->rest[at] * PRIME5, 11) * PRIME1;

    hash = (hash ^ hash >> 33) * PRIME2;
    hash = (hash ^ hash >> 29) * PRIME3;
    return hash ^ hash >> 32;
}

uint64_t tw_checksum_of(const void *bytes, size_t size)
{
    tw_checksum sum = tw_checksum_start();
    tw_checksum_add(&sum, bytes, size);
    return tw_checksum_end(&sum);
}
