// Apart from compute.h, because a kernel may define REDUCE_OP and REDUCE_DIM just before it.
#pragma once

#include "compute.h"

TW_NO_SETUP(reduce_init)
TW_NO_SETUP(reduce_uninit)

// The second tile is the scaler, whose first value multiplies once for each axis that is reduced.
#if defined(REDUCE_OP) && defined(REDUCE_DIM)
template <PoolType type = REDUCE_OP, ReduceDim axes = REDUCE_DIM, bool = false>
#else
template <PoolType type, ReduceDim axes, bool = false>
#endif
void reduce_tile(TW_PAIR, TW_SITE)
{
    TW_CALL->unpack({cb_a, tile_a}, TW_SPARE_A, 0);
    TW_CALL->unpack({cb_b, tile_b}, TW_SPARE_B, 0);
    TW_CALL->reduce(tilework::dest(dst), (axes != REDUCE_COL ? TW_REDUCE_ROWS : 0) |
                                             (axes != REDUCE_ROW ? TW_REDUCE_COLUMNS : 0) |
                                             (type == MAX ? TW_REDUCE_MAXIMUM : 0));
}
