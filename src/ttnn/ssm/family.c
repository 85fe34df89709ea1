#include "ttnn/registry.h"

extern const tw_ttnn_op tw_ssm_ops[];

static const tw_ttnn_op *const tables[] = {tw_ssm_ops, NULL};

const tw_ttnn_family tw_ssm_family = {tables};
