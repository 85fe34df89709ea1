/* The graph as a sequence of TT-NN calls, and what a dry run of them needs of a card. */
#ifndef TW_PROGRAM_CARD_PLAN_H
#define TW_PROGRAM_CARD_PLAN_H

#include "graph/ir.h"
#include "tilework/program.h"

typedef struct tw_card_plan tw_card_plan;

/* `graph` has been through tw_graph_simplify and outlives the plan. */
TW_MUST_USE tw_status tw_card_plan_create(const tw_graph *graph, const tw_compile_options *options,
                                          tw_card_plan **out_plan, tw_error *err);

/* Accepts NULL. */
void tw_card_plan_destroy(tw_card_plan *plan);

/* Everything but `host_scratch`. */
tw_program_memory tw_card_plan_memory(const tw_card_plan *plan);

bool tw_card_plan_step(const tw_card_plan *plan, size_t index, tw_card_step *out_step);

#endif
