/* Cuts views of one shape into matching blocks of at most TW_BLOCK_VALUES elements. */
#ifndef TW_OPS_WALK_H
#define TW_OPS_WALK_H

#include "ops/expr.h"
#include "tensor/block.h"

#define TW_WALK_MAX_VIEWS (TW_EXPR_MAX_INPUTS + 1)

/* The last axis has the columns of blocks. */
typedef struct tw_walk {
    int64_t view_count, rank, row_axis;
    int64_t block_rows, block_columns, block_count;
    int64_t dims[TW_MAX_RANK];
    int64_t counts[TW_MAX_RANK]; /* of blocks along each axis */
    int64_t strides[TW_WALK_MAX_VIEWS][TW_MAX_RANK];
} tw_walk;

/* Follows the memory order of the last view. `largest` bounds the elements in a block.
 * For a block format to be written, it must be a multiple of 16. */
tw_walk tw_walk_plan(const tw_view *views, int view_count, int64_t largest);

/* For blocks that are not unpacked: they are larger, and their rows and columns are those of the
 * views, so that they cover whole faces of tiles. */
tw_walk tw_walk_plan_faces(const tw_view *views, int view_count);

/* Gives block number `index` of each view. */
void tw_walk_blocks(const tw_walk *walk, const tw_view *views, int64_t index, tw_block *out_blocks);

#endif
