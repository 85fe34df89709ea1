/* Element-wise ops with rules of their own: losses, quantization and counters. */
#include "ttnn/registry.h"

extern const tw_ttnn_op tw_loss_ops[], tw_plus_one_ops[], tw_quantization_ops[];

static const tw_ttnn_op *const tables[] = {tw_loss_ops, tw_plus_one_ops, tw_quantization_ops, NULL};

static const tw_enum_class enums[] = {
    {"LossReductionMode", (const char *const[]){"NONE", "MEAN", "SUM", NULL}},
    {0},
};

const tw_ttnn_family tw_numeric_family = {tables, .enums = enums};
