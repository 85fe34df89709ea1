#include "ttnn/registry.h"

extern const tw_ttnn_op tw_reduction_ops[], tw_scan_ops[], tw_order_ops[];

static const tw_ttnn_op *const tables[] = {tw_reduction_ops, tw_scan_ops, tw_order_ops, NULL};

static const tw_enum_class enums[] = {
    {"ReduceType", (const char *const[]){"Sum", "Mean", "Max", "Min", "Std", "Var", NULL}},
    {0},
};

const tw_ttnn_family tw_reduction_family = {tables, .enums = enums};
