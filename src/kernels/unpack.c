/* Turns the rows of one face of a tile into floats, in loops that compilers vectorize. */
#include "kernels/per_isa.h"

enum {
    GROUP = TW_FACE_COLUMNS,
    LINE_BYTES = 64,
};

TW_INLINE void store_bits(float *target, const uint32_t bits[GROUP])
{
    memcpy(target, bits, GROUP * sizeof(float));
}

/* A code is a sign and `width` bits of magnitude. What would be a denormal becomes zero. */
TW_INLINE uint32_t decode(uint32_t code, int width, uint32_t exponent)
{
    int32_t magnitude = (int32_t)(code & ((1u << width) - 1));
    float whole = (float)magnitude;
    uint32_t bits;
    memcpy(&bits, &whole, sizeof bits);
    bits += (exponent - 126 - (uint32_t)width) << 23;
    uint32_t is_normal = -(uint32_t)((magnitude != 0) & ((int32_t)bits >= 1 << 23));
    return code >> width << 31 | (bits & is_normal);
}

/* `size`, the bits of a value, is a constant after inlining. */
TW_INLINE void unpack_rows(int size, tw_face face)
{
    int64_t row_bytes = GROUP * size / 8;
    for (int64_t at = 0; at < face.rows * row_bytes; at += LINE_BYTES)
        __builtin_prefetch(face.values + face.ahead + at, 0, 2);
    for (int64_t row = 0; row < face.rows; row++) {
        const uint8_t *source = face.values + row * row_bytes;
        uint32_t bits[GROUP];
        if (size == 32) {
            memcpy(bits, source, sizeof bits);
        } else if (size == 16) {
            uint16_t codes[GROUP];
            memcpy(codes, source, sizeof codes);
            for (int i = 0; i < GROUP; i++)
                bits[i] = (uint32_t)codes[i] << 16;
        } else if (size == 8) {
            for (int i = 0; i < GROUP; i++)
                bits[i] = decode(source[i], 7, face.exponents[row]);
        } else {
            uint8_t codes[GROUP];
            for (int64_t i = 0; i < GROUP / 2; i++) {
                codes[2 * i] = source[i] & 0xF;
                codes[2 * i + 1] = source[i] >> 4;
            }
            for (int i = 0; i < GROUP; i++)
                bits[i] = decode(codes[i], 3, face.exponents[row]);
        }
        for (int i = 0; i < GROUP; i++)
            bits[i] &= face.keep;
        store_bits(face.target + row * face.target_step, bits);
    }
}

void PER_ISA(tw_unpack_face)(const tw_face *face)
{
    if (face->bits == 16)
        unpack_rows(16, *face);
    else if (face->bits == 8)
        unpack_rows(8, *face);
    else if (face->bits == 4)
        unpack_rows(4, *face);
    else
        unpack_rows(32, *face);
}
