/* The graph as a sequence of TT-NN calls, and what a dry run of them needs of a card. */
#ifndef TW_PROGRAM_CARD_PLAN_H
#define TW_PROGRAM_CARD_PLAN_H

#include "graph/ir.h"
#include "tilework/program.h"

typedef struct tw_card_plan tw_card_plan;

/* `graph` has been through tw_graph_simplify and outlives the plan. It may gain nodes that
 * only the plan reads. */
TW_MUST_USE tw_status tw_card_plan_create(tw_graph *graph, const tw_compile_options *options,
                                          tw_card_plan **out_plan, tw_error *err);

/* The same without the dry run, so it need not fit. */
TW_MUST_USE tw_status tw_card_plan_draft(tw_graph *graph, const tw_compile_options *options,
                                         tw_card_plan **out_plan, tw_error *err);

/* Accepts NULL. */
void tw_card_plan_destroy(tw_card_plan *plan);

/* Everything but `host_scratch`. */
tw_program_memory tw_card_plan_memory(const tw_card_plan *plan);

/* It belongs to the program. */
const tw_card_plan *tw_program_card_plan(const tw_program *program);

/* The present values of a constant or a state that the program's card plan uploads. */
TW_MUST_USE tw_status tw_program_read_constant(tw_program *program, tw_value value,
                                               const tw_array *result, tw_error *err);

bool tw_card_plan_step(const tw_card_plan *plan, size_t index, tw_card_step *out_step);

/* Tells the recorders, if any listen, that the plan's program has been called. */
void tw_card_plan_record_call(tw_card_plan *plan);

/* Before the first call. False if the host is out of memory. */
bool tw_card_plan_set_name(tw_card_plan *plan, const char *name);

#endif
