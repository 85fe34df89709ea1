/* Lowerings of the primitives that gather and scatter. */
#ifndef TW_PROGRAM_CARD_LOWER_INDEXING_H
#define TW_PROGRAM_CARD_LOWER_INDEXING_H

#include "ops/indexing.h"
#include "ops/rearrange.h"
#include "program/card/builder.h"

tw_lowering tw_lower_index_select, tw_lower_gather, tw_lower_scatter, tw_lower_flip,
    tw_lower_set_slice;

#endif
