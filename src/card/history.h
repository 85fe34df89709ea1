/* What the allocator was last asked for, so that it can be asked again with a change. */
#ifndef TW_CARD_HISTORY_H
#define TW_CARD_HISTORY_H

#include "card/banks.h"
#include "tensor/spec.h"

typedef struct tw_ledger tw_ledger;

typedef enum tw_request_kind {
    TW_REQUEST_TAKE,
    TW_REQUEST_KEEP, /* a block from before the history; it has no choice of address */
    TW_REQUEST_GIVE_BACK,
    TW_REQUEST_RUN, /* exact circular buffers */
} tw_request_kind;

typedef struct tw_request {
    tw_request_kind kind;
    tw_buffer_type buffer;
    tw_span block;
    size_t taken_by; /* the index of the request whose block is given back */
} tw_request;

typedef struct tw_history {
    tw_request *requests;
    size_t count, capacity;
    size_t kept_count; /* these come first */
    size_t op_start;   /* the first request of the op that is running */
    bool is_lost;      /* the host had no room for it */
} tw_history;

/* Returns its index. */
size_t tw_history_add(tw_history *history, tw_request request);

/* Notes where the op starts, and forgets a history that has grown long. */
void tw_history_begin_op(tw_ledger *ledger);

/* Makes the requests of an empty ledger, and writes their new addresses into them. They are a copy
 * of those of `original`, with any changes. False if one is refused. */
bool tw_history_replay(tw_ledger *ledger, const tw_ledger *original, tw_request *requests,
                       size_t count);

#endif
