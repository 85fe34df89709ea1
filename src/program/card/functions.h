/* The TT-NN ops of element-wise functions. All work on tiles. */
#ifndef TW_PROGRAM_CARD_FUNCTIONS_H
#define TW_PROGRAM_CARD_FUNCTIONS_H

#include "program/card/builder.h"

/* `registers` has TW_EXPR_REGISTERS entries, and begins with the inputs, in `dtype`. */
tw_card_slot tw_card_evaluate(tw_card_builder *builder, const tw_expr *expr, tw_dtype dtype,
                              tw_arg *registers);

/* Whether its value is always 0 or 1. */
bool tw_card_gives_bool(const tw_expr *expr);

/* A card keeps short integers in int32, where they would not wrap as those of `dtype` do. */
tw_card_slot tw_card_wrap(tw_card_builder *builder, tw_card_slot slot, tw_dtype dtype);

#endif
