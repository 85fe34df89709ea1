/* Packing weights into the slabs of kernels/narrow.h. */
#ifndef TW_OPS_PRODUCT_NARROW_WEIGHTS_H
#define TW_OPS_PRODUCT_NARROW_WEIGHTS_H

#include "kernels/narrow.h"
#include "ops/schedule.h"

/* `dtype` is a float format other than float32. */
tw_narrow_format tw_narrow_format_of(tw_dtype dtype);

/* Rounds [..., K, N] weights to `dtype`, and gives [..., panels, bytes]. */
tw_view tw_pack_narrow(tw_schedule *schedule, const tw_view *weights, tw_dtype dtype);

#endif
