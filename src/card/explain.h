/* The ledger's errors: upstream's phrase and figures, then the cause and a cure. */
#ifndef TW_CARD_EXPLAIN_H
#define TW_CARD_EXPLAIN_H

#include "card/ledger.h"

void tw_explain_out_of_memory(const tw_ledger *ledger, const tw_spec *spec, tw_error *err);
void tw_explain_circular_buffers(const tw_ledger *ledger, const tw_circular_buffers *buffers,
                                 tw_error *err);

#endif
