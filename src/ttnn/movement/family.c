#include "ttnn/registry.h"

extern const tw_ttnn_op tw_reshape_ops[], tw_permute_ops[], tw_movement_ops[];

static const tw_ttnn_op *const tables[] = {tw_reshape_ops, tw_permute_ops, tw_movement_ops, NULL};

static const tw_enum_class enums[] = {
    {"TileReshapeMapMode", (const char *const[]){"CACHE", "RECREATE", NULL}},
    {0},
};

const tw_ttnn_family tw_movement_family = {tables, .enums = enums};
