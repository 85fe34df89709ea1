#include "ttnn/registry.h"

extern const tw_ttnn_op tw_elementwise_backward_ops[], tw_shaped_backward_ops[];

static const tw_ttnn_op *const tables[] = {tw_elementwise_backward_ops, tw_shaped_backward_ops,
                                           NULL};

const tw_ttnn_family tw_backward_family = {tables};
