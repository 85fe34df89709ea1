/* The halo: each core's own row-major copy of all the padded pixels that its outputs read. */
#ifndef TW_TTNN_HALO_H
#define TW_TTNN_HALO_H

#include "ttnn/window/replay.h"
#include "ttnn/window/sliding.h"
#include "ttnn/window/split.h"

/* `input` is sharded, and each core makes `outputs_per_core` pixels. */
tw_spec tw_halo_spec(const tw_sliding *sliding, const tw_spec *input, int64_t outputs_per_core);

/* Allocates the halo, and charges the program that fills it. */
TW_MUST_USE tw_status tw_replay_halo(tw_call *call, const tw_sliding *sliding, const tw_spec *input,
                                     int64_t outputs_per_core, bool tables_in_dram,
                                     tw_tensor **out_halo);

/* The entries of the table that tells a core where its windows start in the halo. It reads them in
 * blocks of outputs, which take turns at the two sizes; the second may be zero. */
int64_t tw_window_table_entries(const tw_sliding *sliding, int64_t outputs_per_core,
                                const int64_t blocks[2]);

#endif
