/* TILEWORK_SKIP_PASSES turns passes off, to test them or to find the one behind a wrong value. */
#ifndef TW_GRAPH_PASS_SWITCH_H
#define TW_GRAPH_PASS_SWITCH_H

#include "graph/passes.h"

/* NULL past the last. */
const char *tw_pass_name(size_t index);

/* Fails if the variable names something that is no pass. */
TW_MUST_USE tw_status tw_check_skipped_passes(tw_error *err);

bool tw_pass_is_skipped(const char *name);

/* A rule that has no name, such as that of a number format, is never skipped. */
bool tw_rule_is_skipped(tw_rule *rule);

#endif
