/* Products whose operands are unpacked piece by piece, into a thread's scratch memory. */
#ifndef TW_OPS_PRODUCT_PANELS_H
#define TW_OPS_PRODUCT_PANELS_H

#include "kernels/kernels.h"
#include "tensor/block.h"

/* The most rows that tw_multiply_panel takes. */
#define TW_PANEL_MAX_ROWS 264

/* Row-major floats. */
typedef struct tw_floats {
    float *values;
    int64_t row_step;
} tw_floats;

/* Reads a block of any format, and clears the lowest `dropped_bits` bits of each float. */
void tw_unpack_block(const tw_kernels *kernels, const tw_view *view, tw_block block,
                     int dropped_bits, tw_floats target);

/* The rule of tw_block_write for block formats holds here too. */
void tw_pack_block(const tw_view *view, tw_block block, tw_floats source);

/* Where to unpack the weights of a panel of `columns` columns, for tw_multiply_panel. */
tw_floats tw_panel_of(const tw_kernels *kernels, float *memory, int64_t columns);

typedef struct tw_panel_product {
    tw_floats input, result;
    const float *panel;
    int64_t rows, depth, columns;
    bool adds; /* to what `result` holds */
} tw_panel_product;

void tw_multiply_panel(const tw_kernels *kernels, const tw_panel_product *product);

/* The mask that clears the lowest bits of a float. */
static inline uint32_t tw_mask_without(int dropped_bits)
{
    return UINT32_MAX << dropped_bits;
}

#endif
