#include "ttnn/registry.h"

extern const tw_ttnn_op tw_complex_ops[];

static const tw_ttnn_op *const tables[] = {tw_complex_ops, NULL};

const tw_ttnn_family tw_complex_family = {tables};
