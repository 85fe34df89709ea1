/* Conversions between float32 and the 16-bit floats. Both round to nearest, ties to even. */
#ifndef TW_TENSOR_FLOAT_BITS_H
#define TW_TENSOR_FLOAT_BITS_H

#include <stdint.h>
#include <string.h>

static inline uint32_t tw_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float tw_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float tw_bfloat16_to_float(uint16_t code)
{
    return tw_float_from_bits((uint32_t)code << 16);
}

static inline uint16_t tw_bfloat16_from_float(float value)
{
    uint32_t bits = tw_float_bits(value);
    uint32_t rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    return (uint16_t)((bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC0 : rounded);
}

static inline float tw_float16_to_float(uint16_t code)
{
    uint32_t sign = (uint32_t)(code & 0x8000) << 16, magnitude = code & 0x7FFFu;
    if (magnitude >= 0x7C00)
        return tw_float_from_bits(sign | 0x7F800000 | magnitude << 13);
    if (magnitude < 0x0400)
        return tw_float_from_bits(sign | tw_float_bits((float)magnitude * 0x1p-24f));
    return tw_float_from_bits(sign | ((magnitude << 13) + (112u << 23)));
}

static inline uint16_t tw_float16_from_float(float value)
{
    uint32_t sign = tw_float_bits(value) >> 16 & 0x8000, bits = tw_float_bits(value) & 0x7FFFFFFF;
    if (bits >= tw_float_bits(65520.0f))
        return (uint16_t)(sign | (bits > 0x7F800000 ? 0x7E00 : 0x7C00));
    /* Beside 0.5 a float32 has the spacing of float16's denormals, so the sum rounds for us. */
    if (bits < tw_float_bits(0x1p-14f))
        return (uint16_t)(sign | (tw_float_bits(tw_float_from_bits(bits) + 0.5f) & 0x7FF));
    return (uint16_t)(sign | (bits - (112u << 23) + 0xFFF + (bits >> 13 & 1)) >> 13);
}

#endif
