/* What the rows that multiply matrices share: cores, registers, fidelity and views. */
#ifndef TW_TTNN_PRODUCTS_H
#define TW_TTNN_PRODUCTS_H

#include "ops/product/streamed.h"
#include "ttnn/operands.h"

/* `count` cores of a set, after the first `skipped`: rectangle by rectangle, each along x first
 * unless `column_major`. Refuses if there are too few. */
TW_MUST_USE tw_status tw_take_cores(tw_call *call, tw_core_set cores, int64_t skipped,
                                    int64_t count, bool column_major, tw_core_set *out_cores);

bool tw_cores_meet(const tw_core_set *a, const tw_core_set *b);

static inline tw_core_set tw_all_cores(const tw_call *call)
{
    return tw_cores_of_grid(call->device->ledger.card.grid);
}

/* The tiles that a core's destination registers hold. */
int64_t tw_dest_tiles(tw_compute_config compute, tw_tile tile);

/* The bits that the call's products leave out at this fidelity. */
tw_dropped_bits tw_call_use_fidelity(const tw_call *call, tw_fidelity fidelity);

/* Changes the two operands of a product in place to the bits that a fidelity multiplies. */
TW_MUST_USE tw_status tw_call_apply_fidelity(tw_call *call, tw_fidelity fidelity, tw_view *input,
                                             tw_view *weight);

/* target = input * weight, without bias or activation. */
TW_MUST_USE tw_status tw_multiply_views(tw_call *call, tw_fidelity fidelity, const tw_view *input,
                                        const tw_view *weight, const tw_view *target);

/* With its last two axes exchanged. */
tw_view tw_view_transposed(const tw_view *view);

/* Matrix number `index` of the batch. */
tw_view tw_view_matrix(const tw_view *view, int64_t index);

#endif
