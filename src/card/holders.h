/* What holds a memory: the live buffers, with those counted together that one line made alike. */
#ifndef TW_CARD_HOLDERS_H
#define TW_CARD_HOLDERS_H

#include "card/ledger.h"

/* What a buffer is to the op that is running. */
typedef enum tw_role {
    TW_BYSTANDER,
    TW_OPERAND,
    TW_TEMPORARY,
    TW_INDEX_TABLE,
} tw_role;

typedef struct tw_holder {
    const tw_allocation *member; /* the one that was used last */
    tw_role role;
    size_t count;
    int64_t bytes;  /* of all members, in each bank */
    int64_t beside; /* the most free bytes that touch one member */
} tw_holder;

typedef enum tw_ranking {
    TW_BY_BYTES,
    TW_BY_BYTES_BESIDE, /* what stands between two holes comes first */
    TW_BY_BOTH,
} tw_ranking;

/* Gives the first `most`, and returns how many it gave: none if the host is out of memory. */
size_t tw_ledger_holders(const tw_ledger *ledger, tw_buffer_type buffer, tw_ranking ranking,
                         tw_holder *out_holders, size_t most);

tw_holder tw_holder_of(const tw_ledger *ledger, const tw_allocation *allocation);
bool tw_holder_has(const tw_ledger *ledger, const tw_holder *holder,
                   const tw_allocation *allocation);

/* Whether both are of one op at one line. */
bool tw_same_line(const tw_origin *a, const tw_origin *b);

#endif
