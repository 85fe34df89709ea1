/* Visits a view as lines along one axis. Lines that lie side by side in memory go in bundles, so
 * that an axis other than the innermost is still read in runs. */
#ifndef TW_OPS_LINES_H
#define TW_OPS_LINES_H

#include "tensor/block.h"

/* `view` with `axis` moved to the end. The functions below take such views. An absent view stays
 * absent. */
tw_view tw_lines_along(const tw_view *view, int64_t axis);

/* How many lines to take at a time, up to `widest`. */
int64_t tw_lines_bundle(const tw_view *lines, int64_t widest);
int64_t tw_lines_bundle_count(const tw_view *lines, int64_t bundle);

/* How many lines bundle number `index` has. */
int64_t tw_lines_in_bundle(const tw_view *lines, int64_t bundle, int64_t index);

/* `count` positions from `first` on, of bundle number `index`. Values are [position][line]. */
tw_block tw_lines_block(const tw_view *lines, int64_t bundle, int64_t index, int64_t first,
                        int64_t count);

/* All of line number `index`. */
static inline tw_block tw_lines_row(const tw_view *lines, int64_t index)
{
    return tw_lines_block(lines, 1, index, 0, tw_shape_back(&lines->shape, -1));
}

static inline tw_domain tw_domain_of(tw_dtype dtype)
{
    return tw_dtype_is_float(dtype) ? TW_FLOATS : TW_INTS;
}

#endif
