#include "ttnn/eltwise/rows.h"

extern const tw_ttnn_op tw_eltwise_view_ops[], tw_eltwise_composite_ops[];
extern const char *const tw_bcast_maths[], *const tw_bcast_dims[];

static const tw_ttnn_op *const tables[] = {
    tw_unary_ops, tw_binary_ops, tw_ternary_ops, tw_eltwise_view_ops, tw_eltwise_composite_ops,
    NULL};

static const tw_enum_class enums[] = {
    {"UnaryOpType", tw_unary_op_types},
    {"BinaryOpType", tw_binary_op_types},
    {"BcastOpMath", tw_bcast_maths},
    {"BcastOpDim", tw_bcast_dims},
    {0},
};

const tw_ttnn_family tw_eltwise_family = {tables, NULL, enums};
