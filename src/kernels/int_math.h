/* Integer arithmetic that is defined for every operand. */
#ifndef TW_KERNELS_INT_MATH_H
#define TW_KERNELS_INT_MATH_H

#include <stdint.h>

/* Integers wrap, as PyTorch's do; C promises that only for unsigned ones. */
#define WRAP(a, operator, b) ((int64_t)((uint64_t)(a) operator(uint64_t)(b)))

static inline int64_t int_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t int_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t int_abs(int64_t a)
{
    return a < 0 ? WRAP(0, -, a) : a;
}

static inline int64_t int_power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    int64_t result = 1;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, base = WRAP(base, *, base))
        result = bits & 1 ? WRAP(result, *, base) : result;
    return result;
}

/* A zero divisor gives zero here and below, where the CPU would trap. */
static inline int64_t int_trunc_div(int64_t a, int64_t b)
{
    return b == 0 || b == -1 ? WRAP(a, *, b) : a / b;
}

static inline int64_t int_fmod(int64_t a, int64_t b)
{
    return b == 0 || b == -1 ? 0 : a % b;
}

static inline int64_t int_floor_div(int64_t a, int64_t b)
{
    return int_trunc_div(a, b) - (int_fmod(a, b) != 0 && (a < 0) != (b < 0));
}

static inline int64_t int_remainder(int64_t a, int64_t b)
{
    int64_t rest = int_fmod(a, b);
    return rest != 0 && (a < 0) != (b < 0) ? rest + b : rest;
}

static inline int64_t int_gcd(int64_t a, int64_t b)
{
    uint64_t kept = (uint64_t)int_abs(a), divisor = (uint64_t)int_abs(b);
    while (divisor) {
        uint64_t rest = kept % divisor;
        kept = divisor;
        divisor = rest;
    }
    return (int64_t)kept;
}

static inline int64_t int_lcm(int64_t a, int64_t b)
{
    return int_abs(WRAP(int_trunc_div(a, int_gcd(a, b)), *, b));
}

/* A negative count, like one past the width, shifts every bit out. */
static inline int64_t int_left_shift(int64_t a, int64_t count)
{
    return (uint64_t)count < 64 ? WRAP(a, <<, count) : 0;
}

static inline int64_t int_right_shift(int64_t a, int64_t count)
{
    return a >> ((uint64_t)count < 64 ? count : 63);
}

#endif
