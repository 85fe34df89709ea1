/* Upstream runs a window op as a chain of programs, with tensors between them. These functions put
 * that chain on the ledger and in the program cache. No value passes through it: the row computes
 * its result in one step, from its arguments. */
#ifndef TW_TTNN_REPLAY_H
#define TW_TTNN_REPLAY_H

#include "ttnn/call.h"

enum {
    TW_MOST_TABLES = 4
};

/* The index tables of one program. Each has a row of 16-bit entries on every core. */
typedef struct tw_index_tables {
    int64_t entries[TW_MOST_TABLES]; /* zero past the last */
    int64_t rows_in_dram;
    /* if not zero: in DRAM, where cores with the same pixels share a row */ /* otherwise in
                                                                                L1_SMALL */
} tw_index_tables;

/* The start of the key of a program called `name`. */
tw_digest tw_replay_key(const char *name, const tw_spec *input, const tw_spec *output);

/* Whether the program is in the cache, and so has its tables. */
bool tw_program_is_cached(const tw_call *call, tw_digest key);

/* `tables` may be NULL. They stay on the card for as long as the cache keeps the program. */
TW_MUST_USE tw_status tw_replay_program(tw_call *call, tw_digest key,
                                        const tw_circular_buffers *buffers,
                                        const tw_index_tables *tables);

/* A program that would copy `from` to a new tensor. */
TW_MUST_USE tw_status tw_replay_copy(tw_call *call, const tw_tensor *from, const tw_spec *spec,
                                     tw_tensor **out_tensor);

/* Frees a temporary and allocates it again, which closes a hole beside it. */
TW_MUST_USE tw_status tw_replay_move(tw_call *call, tw_tensor **tensor);

/* Replaces a temporary by a copy in the memory of the `memory_config` argument, if that differs. */
TW_MUST_USE tw_status tw_replay_placement(tw_call *call, tw_tensor **tensor);

/* Moves `view` to a float32 copy, so that it outlives a tensor that the chain frees. */
TW_MUST_USE tw_status tw_detach_view(tw_call *call, tw_view *view);

/* What a row-major program makes of a block format. */
static inline tw_dtype tw_row_major_dtype(tw_dtype dtype)
{
    return tw_dtype_is_block(dtype) ? TW_BFLOAT16 : dtype;
}

#endif
