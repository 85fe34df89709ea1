/* Meshes of chips. A mesh is a tw_device: an op on it, or on its tensors, runs on every chip.
 *
 * Under mpirun the chips of a mesh are dealt to the ranks in equal runs, and each rank holds and
 * computes only its own. All ranks must then make the same calls in the same order. */
#ifndef TILEWORK_MESH_H
#define TILEWORK_MESH_H

#include "tilework/device.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TW_MAX_CHIPS 2048

/* Each rank may have as many chips as the card. Collectives need `has_fabric`. `options` may be
 * NULL. The caller owns one reference to *out_mesh, which is NULL on failure. */
TW_API TW_MUST_USE tw_status tw_mesh_open(const tw_device_options *options, const tw_shape *shape,
                                          bool has_fabric, tw_device **out_mesh, tw_error *err);

/* The box of `shape` at `offset`. As on a card, it has empty ledgers of its own. */
TW_API TW_MUST_USE tw_status tw_mesh_open_submesh(tw_device *mesh, const tw_shape *shape,
                                                  const tw_shape *offset, tw_device **out_mesh,
                                                  tw_error *err);

/* The chips keep their row-major order. */
TW_API TW_MUST_USE tw_status tw_mesh_reshape(tw_device *mesh, const tw_shape *shape, tw_error *err);

/* The rank that holds a chip, which is counted in row-major order; -1 if there is no such chip. */
TW_API int tw_mesh_rank_of(const tw_device *mesh, int chip);

/* The number of chips on which a tensor has values; 1 unless it is a mesh's. */
TW_API int tw_tensor_shard_count(const tw_tensor *tensor);

/* MPI is loaded by the first mesh that is opened under mpirun, or else by this. */
TW_API TW_MUST_USE tw_status tw_ranks_join(tw_error *err);

/* 0 and 1 until the ranks have joined. */
TW_API int tw_rank(void);
TW_API int tw_rank_count(void);

/* Call it before the process ends. It waits for the other ranks; one that is still to call a
 * collective gets an error from that. Does nothing if the ranks have not joined. */
TW_API TW_MUST_USE tw_status tw_ranks_leave(tw_error *err);

#ifdef __cplusplus
}
#endif
#endif
