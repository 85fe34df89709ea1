/* The ATen calls that built a graph. Program files hold these, because rows and primitives change
 * from one release to the next. */
#ifndef TW_GRAPH_JOURNAL_H
#define TW_GRAPH_JOURNAL_H

#include "tilework/args.h"

/* One block of memory, with all that it points to. */
typedef struct tw_journal_call {
    const char *op;
    tw_source source;
    tw_value *results;
    size_t result_count;
    size_t arg_count;
    tw_arg args[]; /* each has a name, and none is None; lists hold no lists */
} tw_journal_call;

/* All zeros is an empty journal. */
typedef struct tw_journal {
    tw_journal_call **calls;
    size_t count, capacity;
} tw_journal;

/* `op` and `source.file` outlive the journal. `params` is as in an aten_row. */
TW_MUST_USE tw_status tw_journal_add(tw_journal *journal, const char *op, const char *params,
                                     const tw_arg *args, const tw_value *results,
                                     size_t result_count, tw_source source, tw_error *err);

void tw_journal_free(tw_journal *journal);

/* The items of a list, or the argument itself. */
static inline const tw_arg *tw_arg_items(const tw_arg *arg, size_t *out_count)
{
    *out_count = arg->kind == TW_ARG_LIST ? arg->list.count : 1;
    return arg->kind == TW_ARG_LIST ? arg->list.items : arg;
}

#endif
