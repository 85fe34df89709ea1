/* What a program needs of a card, even of one that it does not fit. */
#ifndef TW_PROGRAM_FIT_H
#define TW_PROGRAM_FIT_H

#include "program/card_plan.h"

/* Weights, and steps whose memory is an estimate. */
typedef struct tw_fit_item {
    const char *name; /* of a weight, or of the op */
    int64_t bytes;    /* of a weight, over all banks; else zero */
    const char *note; /* why no TT-NN op does the step; NULL if one does */
    tw_source source;
} tw_fit_item;

/* An item lasts for the call alone. False stops the walk. */
typedef bool tw_fit_visitor(void *context, const tw_fit_item *item);

typedef struct tw_fit {
    tw_error refusal;         /* the card's first; empty if the program fits */
    tw_program_memory memory; /* its peaks are those of a card with DRAM enough */
    tw_error fullest;         /* the op at the peak of DRAM */
} tw_fit;

/* Plans the program for `card`, and converted to `format` unless that is NULL. Not fitting is no
 * failure. */
TW_MUST_USE tw_status tw_program_fit(const tw_program *program, const char *card,
                                     const char *format, tw_fit_visitor *visit, void *context,
                                     tw_fit *out_fit, tw_error *err);

#endif
