/* Cures for a call that the ledger refused. Only a change that passes a rehearsal is offered. */
#ifndef TW_TTNN_CURES_H
#define TW_TTNN_CURES_H

#include <string.h>

#include "ttnn/cures/rehearsal.h"

/* Adds them to the call's error. The call has ended, and its device is still locked. */
void tw_call_append_cures(const tw_call *call);

typedef struct tw_search {
    const tw_call *call;
    int found;
} tw_search;

/* Adds one that has passed. */
void tw_search_offer(tw_search *search, const tw_change *change);

/* Among the fields of the call's config objects (blocks.c). */
void tw_search_blocks(tw_search *search);

/* One sentence that says what to do (wording.c). */
void tw_change_describe(const tw_change *change, tw_error *text);

static inline bool tw_schema_has(const tw_schema *schema, const char *name)
{
    for (size_t i = 0; i < schema->count; i++)
        if (strcmp(schema->params[i].name, name) == 0)
            return true;
    return false;
}

#endif
