#include "ttnn/eltwise/eltwise.h"

extern const tw_ttnn_op tw_binary_ops[], tw_ternary_ops[];

static const tw_ttnn_op *const tables[] = {tw_unary_ops, tw_binary_ops, tw_ternary_ops, NULL};

const tw_ttnn_family tw_eltwise_family = {tables};
