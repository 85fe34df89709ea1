#include "ttnn/registry.h"

extern const tw_ttnn_op tw_collective_ops[], tw_expert_ops[], tw_mapping_ops[];

static const tw_ttnn_op *const tables[] = {tw_collective_ops, tw_expert_ops, tw_mapping_ops, NULL};

const tw_ttnn_family tw_mesh_family = {tables};
