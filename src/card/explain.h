/* The ledger's errors: upstream's phrase and figures, then the cause and what holds the memory. */
#ifndef TW_CARD_EXPLAIN_H
#define TW_CARD_EXPLAIN_H

#include "card/holders.h"

void tw_explain_out_of_memory(const tw_ledger *ledger, const tw_spec *spec, tw_error *err);
void tw_explain_circular_buffers(const tw_ledger *ledger, const tw_circular_buffers *buffers,
                                 tw_error *err);

/* Appends " from ttnn.add at model.py:7". */
void tw_explain_origin(const tw_origin *origin, tw_error *err);

/* Appends where an op last used the buffer, after a comma. */
void tw_explain_last_use(const tw_allocation *allocation, tw_error *err);

/* Whether tiles make the tensor several times as large as its values. */
bool tw_is_mostly_tile_padding(const tw_spec *spec);

#endif
