/* One chip's memory, as a stream of events. It sees specs, never values, and takes no lock. */
#ifndef TW_CARD_LEDGER_H
#define TW_CARD_LEDGER_H

#include "card/banks.h"
#include "card/card.h"
#include "card/history.h"

/* The op that is running. The ledger owns the file name. */
typedef struct tw_origin {
    const char *op;
    int64_t op_number;
    tw_source source;
} tw_origin;

/* A live buffer. Its owner keeps it in one place until it is freed. */
typedef struct tw_allocation {
    tw_spec spec;
    tw_span block; /* in each bank; empty for an empty tensor */
    tw_origin origin;
    struct tw_allocation *previous, *next;

    tw_origin last_use; /* by an op; all zeros before the first */
    int64_t first_use;  /* the number of that op */
    size_t request;     /* its index in the history */
    bool is_fresh;      /* made from no other buffer of the card */
    bool is_index_table;
} tw_allocation;

typedef enum tw_event_kind {
    TW_EVENT_OP,
    TW_EVENT_ALLOCATE,
    TW_EVENT_FREE,
    TW_EVENT_CIRCULAR_BUFFERS, /* held while the op runs */
    TW_EVENT_TEMPORARY, /* held while the op runs; always an estimate, so it has no address */
} tw_event_kind;

typedef struct tw_event {
    tw_event_kind kind;
    tw_origin origin;
    const tw_spec *spec; /* of what is allocated or freed */
    tw_buffer_type buffer;
    tw_span block; /* in each bank */
    bool is_estimate;
    const struct tw_circular_buffers *circular_buffers; /* unless they are an estimate */
} tw_event;

typedef void tw_listener(void *context, const tw_event *event);

#define TW_MAX_CIRCULAR_BUFFERS 32

/* Those of one program, in the order of their creation. Buffers that lie over a tensor, or over
 * another circular buffer, take no room and are left out. */
typedef struct tw_circular_buffers {
    tw_core_set cores;
    int count;
    struct {
        const char *name;
        int64_t bytes;
    } items[TW_MAX_CIRCULAR_BUFFERS];
    const char *cure; /* what may make them smaller; said if no checked cure is found */
} tw_circular_buffers;

/* What the ledger last refused. */
typedef struct tw_refusal {
    int64_t op_number;
    tw_buffer_type buffer;
    tw_spec wanted;     /* has no dtype for circular buffers */
    const char *advice; /* that of circular buffers */
} tw_refusal;

struct tw_ledger {
    tw_card card;
    tw_banks banks[TW_BUFFER_TYPE_COUNT];
    int64_t peaks[TW_BUFFER_TYPE_COUNT]; /* in one bank, with estimates and circular buffers */
    tw_allocation *live;                 /* the newest first */
    tw_origin origin;

    tw_listener *listener; /* optional */
    void *listener_context;

    char **files;
    size_t file_count, file_capacity;

    bool op_has_operands;
    tw_history history;
    tw_refusal refusal;
};

/* Destroy the ledger after a failure too. */
TW_MUST_USE tw_status tw_ledger_init(tw_ledger *ledger, const tw_card *card, int64_t l1_small_size,
                                     int64_t trace_region_size, tw_error *err);
void tw_ledger_destroy(tw_ledger *ledger);

/* Later events belong to this op. `op` is kept, so it must be static. */
TW_MUST_USE tw_status tw_ledger_begin_op(tw_ledger *ledger, const char *op, tw_source source,
                                         tw_error *err);

/* What a buffer takes of each bank, before it is rounded to a block. */
int64_t tw_ledger_bank_bytes(const tw_ledger *ledger, const tw_spec *spec);
int64_t tw_ledger_block_size(const tw_ledger *ledger, const tw_spec *spec);

/* The op that is running reads or writes this buffer. */
void tw_ledger_use(tw_ledger *ledger, tw_allocation *allocation);

/* Makes a live buffer of a block that the banks have given out already. */
void tw_ledger_adopt(tw_ledger *ledger, const tw_spec *spec, tw_span block,
                     tw_allocation *out_allocation);

/* Exact: these refuse what the card would. */
TW_MUST_USE tw_status tw_ledger_allocate(tw_ledger *ledger, const tw_spec *spec,
                                         tw_allocation *out_allocation, tw_error *err);
void tw_ledger_free(tw_ledger *ledger, tw_allocation *allocation);
TW_MUST_USE tw_status tw_ledger_run_program(tw_ledger *ledger, const tw_circular_buffers *buffers,
                                            tw_error *err);

/* Estimates: these raise the peak and return whether the bytes would fit each bank. `kind` is
 * TW_EVENT_TEMPORARY or, in L1, TW_EVENT_CIRCULAR_BUFFERS. */
bool tw_ledger_estimate(tw_ledger *ledger, tw_event_kind kind, tw_buffer_type buffer,
                        int64_t bytes);

/* The room between the firmware and the lowest L1 buffer. */
int64_t tw_ledger_circular_room(const tw_ledger *ledger);

void tw_circular_buffers_add(tw_circular_buffers *buffers, const char *name, int64_t bytes);
int64_t tw_circular_buffers_bytes(const tw_circular_buffers *buffers, const tw_card *card);

#endif
