/* Unpacking a block of a view to plain values, and packing it back. */
#ifndef TW_TENSOR_BLOCK_H
#define TW_TENSOR_BLOCK_H

#include "kernels/formats.h"
#include "tensor/view.h"

/* A few arrays of this length fit the level 1 cache together. */
#define TW_BLOCK_VALUES 1024

/* A rectangle of elements; `at` and the steps are in the units of a view's strides. */
typedef struct tw_block {
    int64_t at, rows, row_step, columns, step;
} tw_block;

/* Whether its elements are adjacent, row after row. */
static inline bool tw_block_is_one_run(const tw_block *block)
{
    return (block->step == 1 || block->columns == 1) &&
           (block->rows == 1 || block->row_step == block->columns);
}

/* What primitives compute on. */
typedef enum tw_domain {
    TW_FLOATS, /* float */
    TW_INTS,   /* int64_t */
} tw_domain;

static inline int64_t tw_domain_size(tw_domain domain)
{
    return domain == TW_INTS ? sizeof(int64_t) : sizeof(float);
}

/* A format's entry in one instruction set's `formats`; NULL if it has none. */
const tw_format_kernels *tw_format_kernels_of(tw_dtype dtype, const tw_format_kernels *formats);

/* Gives the block's values row after row: where they lie if they are kept so, else in `buffer`.
 * A float format cannot be read as TW_INTS. */
const void *tw_block_read(const tw_view *view, const tw_block *block, tw_domain domain,
                          void *buffer);

/* Where to compute values that tw_block_write will store: in place if possible, else `buffer`. */
void *tw_block_target(const tw_view *view, const tw_block *block, tw_domain domain, void *buffer);

/* False if a value did not fit an integer format and was wrapped. In a block format each row must
 * start a group and end a group or a row of the tensor; the rest of its last group becomes zero. */
bool tw_block_write(const tw_view *view, const tw_block *block, tw_domain domain,
                    const void *values);

#endif
