/* A collective's row runs dry on each chip, which checks the call and places the result. Then its
 * values are filled in for the whole mesh at once. */
#ifndef TW_TTNN_MESH_COLLECTIVE_H
#define TW_TTNN_MESH_COLLECTIVE_H

#include "ttnn/mesh/exchange.h"

/* Whose inputs a chip takes. */
typedef enum tw_senders {
    TW_WHOLE_GROUP,
    TW_ITSELF,
    TW_ONE_OF_GROUP, /* the one that lies along the axis as sender_coord does */
    TW_ONE_TO_ONE,   /* receiver_coord takes that of sender_coord, and the others none */
} tw_senders;

/* The variant of a row. Axes are the names of parameters, or NULL. */
typedef struct tw_collective {
    tw_senders senders;
    const char *split_axis; /* a chip takes only its own share of each input */
    const char *join_axis;
    bool sums; /* without this or a join, each input is a result */
} tw_collective;

/* The chips that work together: a line along cluster_axis, or else all. */
typedef struct tw_groups {
    int size, stride;
} tw_groups;

static inline int tw_group_position(tw_groups groups, int chip)
{
    return chip / groups.stride % groups.size;
}

static inline int tw_group_member(tw_groups groups, int chip, int position)
{
    return chip + (position - tw_group_position(groups, chip)) * groups.stride;
}

/* A collective's arguments, checked. */
typedef struct tw_route_of_values {
    const tw_collective *kind;
    int chips; /* that take part: the first of the mesh */
    tw_groups groups;
    int64_t split_axis, join_axis; /* -1 for none */
    int sender, receiver;          /* chips; -1 for none */
} tw_route_of_values;

/* Fills the results of the chips, which have been placed. */
TW_MUST_USE tw_status tw_collective_fill(tw_mesh_call *on, const tw_route_of_values *route);

/* Shared by the rows of collectives.c and experts.c. */

TW_MUST_USE tw_status tw_read_groups(tw_call *call, const tw_shape *mesh, tw_groups *out_groups);

/* Makes the checks of the links between chips, and places the results on all chips. */
TW_MUST_USE tw_status tw_collective_place(tw_mesh_call *on, bool uses_links, bool *out_has_values);

#define TW_LINK_OPTIONS                                                                            \
    "size[]? subdevice_id=None, MemoryConfig? memory_config=None, size? num_links=None, "          \
    "Topology? topology=None"

#endif
