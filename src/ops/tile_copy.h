/* Copies between tiles of one format that need not look at single values. Each function takes what
 * it can, and shrinks one axis or two of `taken`, a copy of the shape, to say how much that was. */
#ifndef TW_OPS_TILE_COPY_H
#define TW_OPS_TILE_COPY_H

#include "ops/schedule.h"

/* Gives both sides as row-major views of the bytes of their whole tiles. False if there are none.
 */
bool tw_find_whole_tiles(const tw_view *from, const tw_view *to, tw_view *out_bytes,
                         tw_shape *taken);

/* For a copy that repeats each column: its last axis is broadcast, and lies within the columns of
 * `to`. False if the copy is of another kind. */
bool tw_schedule_stretch(tw_schedule *schedule, const tw_view *from, const tw_view *to,
                         tw_shape *taken);

#endif
