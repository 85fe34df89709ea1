/* Sets of cores. Coordinates are below TW_MAX_GRID. */
#ifndef TW_TENSOR_CORES_H
#define TW_TENSOR_CORES_H

#include "tilework/spec.h"

typedef struct tw_grid {
    int64_t x, y;
} tw_grid;

/* Both corners are included. */
typedef struct tw_core_range {
    tw_grid first, last;
} tw_core_range;

void tw_cores_add(tw_core_set *cores, tw_core_range range);

/* All of a grid that starts at (0, 0). */
tw_core_set tw_cores_of_grid(tw_grid grid);

/* The first `count` cores of a grid, row by row. */
tw_core_set tw_cores_first(int64_t count, tw_grid grid);

int64_t tw_cores_count(const tw_core_set *cores);

/* The smallest rectangle around a set that is not empty, and the size of that rectangle. */
tw_core_range tw_cores_bounds(const tw_core_set *cores);
tw_grid tw_cores_extent(const tw_core_set *cores);

/* Removes a rectangle from the top left of `cores`. False once the set is empty. */
bool tw_cores_take_range(tw_core_set *cores, tw_core_range *out_range);

#endif
