#include "ttnn/registry.h"

extern const tw_ttnn_op tw_transfer_ops[], tw_creation_ops[];

static const tw_ttnn_op *const tables[] = {tw_transfer_ops, tw_creation_ops, NULL};

const tw_ttnn_family tw_core_family = {tables};
