#include "ttnn/registry.h"

static const tw_ttnn_op *const tables[] = {NULL};

const tw_ttnn_family tw_runtime_family = {tables};
