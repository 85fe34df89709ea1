/* Copying one block, for use inside tasks. The two blocks have as many rows and columns. */
#ifndef TW_OPS_MOVE_H
#define TW_OPS_MOVE_H

#include "tensor/block.h"

static inline bool tw_walks_tiles_backwards(const tw_view *view)
{
    for (int64_t axis = 0; tw_view_is_tiled(view) && axis < view->shape.rank; axis++)
        if (view->strides[axis] < 0)
            return true;
    return false;
}

/* Whether values can go from one to the other as they are stored. */
static inline bool tw_can_move(const tw_view *from, const tw_view *to)
{
    return from->dtype == to->dtype && !tw_dtype_is_block(from->dtype) &&
           !tw_walks_tiles_backwards(from) && !tw_walks_tiles_backwards(to);
}

/* Moves the bits of a block of any size between any two layouts. Needs tw_can_move. */
void tw_move_block(const tw_view *from, const tw_block *source, const tw_view *to,
                   const tw_block *target);

#define TW_COPY_SCRATCH_BYTES (TW_BLOCK_VALUES * sizeof(int64_t))

/* Moves or converts at most TW_BLOCK_VALUES values. False if one was wrapped to fit. */
bool tw_copy_block(const tw_view *from, const tw_block *source, const tw_view *to,
                   const tw_block *target, void *scratch);

#endif
