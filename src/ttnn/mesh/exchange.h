/* Bringing values to the ranks that need them. */
#ifndef TW_TTNN_MESH_EXCHANGE_H
#define TW_TTNN_MESH_EXCHANGE_H

#include "ttnn/mesh/dispatch.h"

typedef struct tw_piece {
    int from_rank, to_rank;
    tw_view view; /* has values on the first rank before the exchange, and on both after it */
} tw_piece;

/* Whether some chips of the call are on other ranks than the rest. */
bool tw_mesh_spans_ranks(const tw_mesh_call *on);

/* The values of one part; for another rank's, a view without data. */
TW_MUST_USE tw_status tw_part_view(tw_call *call, const tw_tensor *tensor, int chip,
                                   tw_view *out_view);

/* All ranks call this together, and list the pieces between any two in the same order. Only values
 * travel, without the padding of tiles. */
TW_MUST_USE tw_status tw_mesh_exchange(tw_mesh_call *on, tw_piece *pieces, size_t count);

#endif
