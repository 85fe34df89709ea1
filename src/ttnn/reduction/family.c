#include "ttnn/registry.h"

extern const tw_ttnn_op tw_reduction_ops[];

static const tw_ttnn_op *const tables[] = {tw_reduction_ops, NULL};

const tw_ttnn_family tw_reduction_family = {tables};
