/* The processes of one mpirun. Before any data moves, all ranks tell each other what they are about
 * to do, so that a difference is an error on each and not a hang. After one failure, every later
 * call fails at once. */
#ifndef TW_BASE_RANKS_H
#define TW_BASE_RANKS_H

#include "base/table.h"
#include "tilework/mesh.h"

typedef struct tw_message {
    int peer;
    bool is_outgoing;
    void *data;
    size_t bytes;
} tw_message;

/* Counts a call that all ranks make. One that fails on a single rank before tw_ranks_meet is thus
 * noticed at the next meeting. */
void tw_ranks_begin_call(void);

/* Waits for all ranks, checks that they give the same `key`, and moves the messages. Those between
 * two ranks pair up in their order. `what` tells people about the call. */
TW_MUST_USE tw_status tw_ranks_meet(tw_digest key, const char *what, const tw_message *messages,
                                    size_t count, tw_error *err);

/* Of this rank, since it joined. */
typedef struct tw_traffic {
    int64_t meetings, messages_sent, bytes_sent;
} tw_traffic;

tw_traffic tw_ranks_traffic(void);

#endif
