/* To reshape tiles, upstream lists for each tile of the result the runs of values that it takes
 * from each tile of the input. That map lies in DRAM for as long as the cache keeps the program,
 * and can be larger than the tensor. */
#ifndef TW_TTNN_MOVEMENT_TILE_MAP_H
#define TW_TTNN_MOVEMENT_TILE_MAP_H

#include "ttnn/call.h"

/* Whether the same tiles hold the same values in the new shape, so that no map is needed. */
bool tw_reshape_keeps_tiles(const tw_spec *from, const tw_shape *to);

/* Charges the map of the program that has just run, unless the cache had it among its
 * `known_programs`. Does nothing on the host, or for row-major tensors. */
TW_MUST_USE tw_status tw_keep_tile_map(tw_call *call, const tw_spec *from, const tw_shape *to,
                                       size_t known_programs);

#endif
