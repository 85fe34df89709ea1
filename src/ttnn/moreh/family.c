#include "ttnn/registry.h"

extern const tw_ttnn_op tw_moreh_element_ops[], tw_moreh_loss_ops[], tw_moreh_norm_ops[],
    tw_moreh_optimizer_ops[], tw_moreh_product_ops[], tw_moreh_reduction_ops[];

static const tw_ttnn_op *const tables[] = {tw_moreh_element_ops,
                                           tw_moreh_loss_ops,
                                           tw_moreh_norm_ops,
                                           tw_moreh_optimizer_ops,
                                           tw_moreh_product_ops,
                                           tw_moreh_reduction_ops,
                                           NULL};

static const char *const softmax_ops[] = {"SOFTMAX", "SOFTMIN", "LOGSOFTMAX", NULL};
static const char *const strategies[] = {"NONE",    "SMALL_W", "SMALL_H", "LARGE_W",
                                         "LARGE_H", "LARGE_C", NULL};

static const tw_enum_class enums[] = {
    {"MorehSoftmaxOp", softmax_ops},
    {"MorehSoftmaxBackwardOp", softmax_ops},
    {"MorehSoftmaxOpParallelizationStrategy", strategies},
    {"MorehSoftmaxBackwardOpParallelizationStrategy", strategies},
    {0},
};

const tw_ttnn_family tw_moreh_family = {tables, .enums = enums};
