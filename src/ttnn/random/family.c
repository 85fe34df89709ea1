#include "ttnn/registry.h"

extern const tw_ttnn_op tw_random_ops[];

static const tw_ttnn_op *const tables[] = {tw_random_ops, NULL};

const tw_ttnn_family tw_random_family = {tables};
