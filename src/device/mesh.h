/* A mesh is a device of chips, each a device with a ledger. A mesh's tensor has a part on each.
 *
 * As on a card, the chips allocate in lock step: a tensor has the same spec and address on all,
 * even on those where it has no values. The mesh's lock is taken before those of its chips. */
#ifndef TW_DEVICE_MESH_H
#define TW_DEVICE_MESH_H

#include "device/tensor.h"
#include "tilework/mesh.h"

/* Of host values that every rank has. */
#define TW_EVERY_RANK (-1)

typedef struct tw_chip {
    /* NULL on another rank. A rank with no chip of the mesh keeps the ledger of the first. */
    tw_device *device;
    int rank;
} tw_chip;

struct tw_mesh {
    tw_shape shape;
    tw_device_options options;
    bool has_fabric;
    int count;
    tw_chip chips[];
};

typedef struct tw_part {
    tw_tensor *tensor; /* NULL where the chip has no device */
    int rank;
    bool is_absent; /* the tensor has no values on this chip */
} tw_part;

struct tw_parts {
    tw_device *mesh; /* NULL on the host */
    tw_shape shape;
    int count;
    tw_part items[];
};

static inline bool tw_rank_is_own(int rank)
{
    return rank == TW_EVERY_RANK || rank == tw_rank();
}

/* Whether this process holds the part's values. */
static inline bool tw_part_is_here(const tw_part *part)
{
    return part->tensor && !part->is_absent && tw_rank_is_own(part->rank);
}

/* A device itself, or the first chip of a mesh that has a ledger here. */
tw_device *tw_device_first_chip(tw_device *device);

/* A mesh like `mesh` with no chips yet. The caller gives it references to some. */
TW_MUST_USE tw_status tw_mesh_open_like(tw_device *mesh, tw_device **out_mesh, tw_error *err);

/* Releases the chips. Accepts NULL. */
void tw_mesh_destroy(tw_mesh *mesh);

/* With no tensors yet; NULL if the host is out of memory. `mesh` is NULL for the host. */
tw_parts *tw_parts_create(tw_device *mesh, const tw_shape *shape);

/* Releases the tensors. Accepts NULL. */
void tw_parts_destroy(tw_parts *parts);

/* Takes over `parts`, on failure too. At least one has a tensor. The result has the spec of that
 * one and borrows its buffer. */
TW_MUST_USE tw_status tw_tensor_of_parts(tw_parts *parts, tw_tensor **out_tensor, tw_error *err);

/* The part that stands for the whole in questions about its memory; any other tensor itself. */
const tw_tensor *tw_tensor_first_part(const tw_tensor *tensor);

/* The only part with values, or why there is not just one in this process. */
TW_MUST_USE tw_status tw_tensor_only_part(const tw_tensor *tensor, tw_tensor **out_part,
                                          tw_error *err);

#endif
