#include "tensor/block_float.h"

#include "tensor/float_bits.h"

static uint32_t exponent_of(float value)
{
    return tw_float_bits(value) >> 23 & 0xFF;
}

static uint32_t encode(float value, uint32_t shared_exponent, uint32_t magnitude_bits)
{
    uint32_t exponent = exponent_of(value), shift = shared_exponent - exponent;
    if (exponent == 0 || shift >= 24)
        return 0;
    /* Bits that this shift loses take no part in the rounding, as upstream. */
    uint32_t aligned = ((tw_float_bits(value) & 0x7FFFFF) | 0x800000) >> shift;
    uint32_t dropped = 24 - magnitude_bits, largest = (1u << magnitude_bits) - 1;
    uint32_t magnitude =
        (aligned + (1u << (dropped - 1)) - 1 + (aligned >> dropped & 1)) >> dropped;
    if (magnitude == 0)
        return 0;
    return tw_float_bits(value) >> 31 << magnitude_bits |
           (magnitude < largest ? magnitude : largest);
}

uint8_t tw_block_float_encode(int bits, const float values[TW_BLOCK_GROUP], uint8_t *codes)
{
    uint32_t shared = 0;
    for (int i = 0; i < TW_BLOCK_GROUP; i++)
        shared = exponent_of(values[i]) > shared ? exponent_of(values[i]) : shared;
    if (bits == 8)
        for (int i = 0; i < TW_BLOCK_GROUP; i++)
            codes[i] = (uint8_t)encode(values[i], shared, 7);
    else
        for (int i = 0; i < TW_BLOCK_GROUP; i += 2)
            codes[i / 2] =
                (uint8_t)(encode(values[i], shared, 3) | encode(values[i + 1], shared, 3) << 4);
    return (uint8_t)shared;
}

/* Works on bits, because the scale of an extreme exponent is not itself a normal float. */
static float decode(uint32_t code, uint32_t shared_exponent, uint32_t magnitude_bits)
{
    uint32_t sign = code >> magnitude_bits << 31, magnitude = code & ((1u << magnitude_bits) - 1);
    uint32_t whole = tw_float_bits((float)magnitude);
    int32_t exponent = (int32_t)((whole >> 23) + shared_exponent) - 126 - (int32_t)magnitude_bits;
    if (magnitude == 0 || exponent <= 0)
        return tw_float_from_bits(sign);
    return tw_float_from_bits(sign | (uint32_t)exponent << 23 | (whole & 0x7FFFFF));
}

void tw_block_float_decode(int bits, uint8_t exponent, const uint8_t *codes,
                           float values[TW_BLOCK_GROUP])
{
    if (bits == 8)
        for (int i = 0; i < TW_BLOCK_GROUP; i++)
            values[i] = decode(codes[i], exponent, 7);
    else
        for (int i = 0; i < TW_BLOCK_GROUP; i++)
            values[i] = decode(codes[i / 2] >> (i % 2 * 4) & 0xF, exponent, 3);
}
