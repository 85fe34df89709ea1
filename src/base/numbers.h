/* Small integer helpers. */
#ifndef TW_BASE_NUMBERS_H
#define TW_BASE_NUMBERS_H

#include <stdint.h>

#define TW_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline int64_t tw_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t tw_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t tw_clamp(int64_t x, int64_t low, int64_t high)
{
    return tw_min(tw_max(x, low), high);
}

/* For x >= 0 and divisor > 0. */
static inline int64_t tw_div_up(int64_t x, int64_t divisor)
{
    return (x + divisor - 1) / divisor;
}

static inline int64_t tw_round_up(int64_t x, int64_t multiple)
{
    return tw_div_up(x, multiple) * multiple;
}

/* One step of a quick checksum. A change to a single word always changes the sum. */
static inline uint64_t tw_mix(uint64_t sum, uint64_t word)
{
    return ((sum << 29 | sum >> 35) ^ word) * 0x9E3779B97F4A7C15u;
}

#endif
