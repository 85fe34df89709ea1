#include "ttnn/registry.h"

extern const tw_ttnn_op tw_softmax_ops[];

static const tw_ttnn_op *const tables[] = {tw_softmax_ops, NULL};

const tw_ttnn_family tw_norm_family = {tables};
