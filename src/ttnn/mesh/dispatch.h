/* A call on a mesh is a call of the same row on each chip.
 *
 * Chips whose operands share their memory have the same results. The first of them, their leader,
 * computes. The others make a dry run for their ledgers, and then share the leader's memory. */
#ifndef TW_TTNN_MESH_DISPATCH_H
#define TW_TTNN_MESH_DISPATCH_H

#include "device/mesh.h"
#include "ttnn/call.h"

enum {
    TW_NO_LEADER = -1, /* the chip only keeps its ledger */
};

typedef struct tw_chip_call {
    int rank;
    bool has_ledger, is_absent;
    int leader;
    uintptr_t variant; /* chips with different variants differ, whatever their operands */
    tw_arg *args;
    size_t arg_count;
    tw_tensor **operands;
    tw_status status;
    tw_ttnn_results results;
    tw_error *err;
} tw_chip_call;

struct tw_mesh_call {
    tw_call *call;     /* with the caller's arguments and no device; it owns host temporaries */
    tw_device *device; /* the mesh; NULL if all tensors are on the host */
    tw_source source;
    tw_shape shape;
    int count;
    size_t operand_count;
    bool has_plain_tensor, has_partial_tensor;
    bool only_places; /* no chip computes: the row's rule fills the results */
    tw_chip_call *chips;
};

static inline bool tw_chip_has_values(const tw_chip_call *chip)
{
    return chip->has_ledger && !chip->is_absent && tw_rank_is_own(chip->rank);
}

/* Runs a call that has a mesh or a mesh's tensor among its arguments. */
TW_MUST_USE tw_status tw_mesh_dispatch(tw_call *call, tw_source source);

/* The two halves of a row without a rule. A rule may change the chips' arguments first. */
TW_MUST_USE tw_status tw_mesh_run_chips(tw_mesh_call *on);
TW_MUST_USE tw_status tw_mesh_return_results(tw_mesh_call *on);

/* Whether the call goes into a trace instead of computing. */
bool tw_mesh_is_captured(const tw_mesh_call *on);

/* Takes over `parts`, and returns their tensor. */
TW_MUST_USE tw_status tw_call_return_parts(tw_call *call, tw_parts *parts);

/* In mapping.c. The rule of from_torch with a mapper; and a host tensor of plain tensors with one
 * spec, of which some may be NULL but not all. */
TW_MUST_USE tw_status tw_mesh_import(tw_mesh_call *on);
TW_MUST_USE tw_status tw_call_return_host_shards(tw_call *call, tw_tensor *const *shards,
                                                 const tw_shape *shape);

/* In call.c. The first runs a call whose row is known; the second logs one, if that is asked for.
 */
TW_MUST_USE tw_status tw_call_run_on_chip(tw_call *call, tw_source source);
void tw_call_log(const tw_call *call, tw_source source, tw_status status);

#endif
