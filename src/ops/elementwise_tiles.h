/* Evaluates an expression tile by tile, in the order in which the values are stored. */
#ifndef TW_OPS_ELEMENTWISE_TILES_H
#define TW_OPS_ELEMENTWISE_TILES_H

#include "ops/expr.h"
#include "ops/schedule.h"

/* `operands` are the inputs, broadcast, and then the output. False, with nothing added, unless the
 * rows and columns of the output are those of 32x32 tiles. */
bool tw_schedule_on_tiles(tw_schedule *schedule, const tw_expr *expr, tw_view *operands);

#endif
