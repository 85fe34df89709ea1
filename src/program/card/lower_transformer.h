#ifndef TW_PROGRAM_CARD_LOWER_TRANSFORMER_H
#define TW_PROGRAM_CARD_LOWER_TRANSFORMER_H

#include "program/card/builder.h"

/* One for a primitive with several results sets the others itself. */
tw_lowering tw_lower_normalize, tw_lower_normalize_backward, tw_lower_any_softmax,
    tw_lower_softmax_backward, tw_lower_attention, tw_lower_attention_backward;

#endif
