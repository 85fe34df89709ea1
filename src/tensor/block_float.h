/* bfloat8_b and bfloat4_b, bit for bit as tt-metal's host code makes them. */
#ifndef TW_TENSOR_BLOCK_FLOAT_H
#define TW_TENSOR_BLOCK_FLOAT_H

#include <stdint.h>

/* One row of a face shares an exponent. */
#define TW_BLOCK_GROUP 16

/* `bits` is 8 or 4. Writes 2 * bits bytes of codes and returns the shared exponent. */
uint8_t tw_block_float_encode(int bits, const float values[TW_BLOCK_GROUP], uint8_t *codes);

void tw_block_float_decode(int bits, uint8_t exponent, const uint8_t *codes,
                           float values[TW_BLOCK_GROUP]);

#endif
