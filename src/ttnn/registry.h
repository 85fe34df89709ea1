/* Every TT-NN op and config class, by name. */
#ifndef TW_TTNN_REGISTRY_H
#define TW_TTNN_REGISTRY_H

#include "ttnn/schema.h"

typedef struct tw_call tw_call;

typedef struct tw_ttnn_op {
    const char *name;
    const char *schema;

    /* Makes upstream's checks, places the results, charges the ledger and calls primitives. */
    tw_status (*run)(tw_call *call);

    const void *variant; /* tells apart the rows that share `run` */
    bool takes_freed;    /* a deallocated tensor is no error */
} tw_ttnn_op;

/* The families, each ended by a row without a name. */
extern const tw_ttnn_op tw_transfer_ops[], tw_creation_ops[], tw_unary_ops[], tw_binary_ops[],
    tw_ternary_ops[], tw_reduction_ops[], tw_softmax_ops[], tw_reshape_ops[], tw_movement_ops[],
    tw_matmul_ops[], tw_conv_ops[], tw_pool_ops[];

typedef struct tw_config_class {
    const char *name;
    const char *type; /* of the parameters that take it */
    const char *schema;
} tw_config_class;

/* Ended by a row without a name. */
extern const tw_config_class tw_config_classes[];

typedef struct tw_registered_op {
    const tw_ttnn_op *op;
    const tw_schema *schema;
} tw_registered_op;

/* Parses all schemas, once. Everything below needs that to have succeeded. */
TW_MUST_USE tw_status tw_registry_load(tw_error *err);

/* Each gives NULL if there is no such row. A NULL `name` finds the first class of the type. */
const tw_registered_op *tw_registry_find(const char *name);
const tw_schema *tw_registry_find_config(const char *type, const char *name);

#endif
