/* Every TT-NN op, config class and enum, by name. */
#ifndef TW_TTNN_REGISTRY_H
#define TW_TTNN_REGISTRY_H

#include "ttnn/schema.h"

typedef struct tw_call tw_call;
typedef struct tw_mesh_call tw_mesh_call;

/* What becomes of a call while a trace is captured. */
typedef enum tw_tracing {
    TW_TRACED,
    TW_NOT_TRACED, /* it runs at once: it allocates, frees or manages, and computes nothing */
    TW_USES_HOST,  /* it is refused: upstream makes its values on the host */
} tw_tracing;

/* Rows with one name are overloads, in the order of their families: a call takes the first whose
 * schema it matches. */
typedef struct tw_ttnn_op {
    const char *name; /* with its submodule, as in "experimental.dropout" */
    const char *schema;

    /* Makes upstream's checks, places the results, charges the ledger and calls primitives. */
    tw_status (*run)(tw_call *call);

    const void *variant; /* tells apart the rows that share `run` */
    const char *doc;     /* what it computes, in a sentence or two */

    /* The parameters whose values do not choose a program of the cache, separated by spaces. */
    const char *runtime_args;

    tw_tracing tracing;
    bool takes_freed;      /* a deallocated tensor is no error */
    bool takes_tiny_tiles; /* operands may have tiles other than 32x32 */
    bool returns_list;     /* in Python, even of one result; otherwise several make a tuple */

    /* On a mesh (mesh/dispatch.h). Without a rule of its own, `run` runs on each chip. */
    tw_status (*run_on_mesh)(tw_mesh_call *on);
    bool writes_through_pointers; /* to any buffer, so each chip computes, on memory of its own */
} tw_ttnn_op;

typedef struct tw_config_class {
    const char *name;
    const char *type; /* of the parameters that take it; this makes the type known to schemas */
    const char *schema;
    const char *doc;
} tw_config_class;

/* Its name is also a type of schemas. */
typedef struct tw_enum_class {
    const char *name;
    const char *const *members; /* ended by NULL */
} tw_enum_class;

/* What one folder adds. Each array is NULL, or ends with an entry that is all zeros. */
typedef struct tw_ttnn_family {
    const tw_ttnn_op *const *tables;
    const tw_config_class *configs;
    const tw_enum_class *enums;
} tw_ttnn_family;

/* Each is in the family.c of its folder. */
extern const tw_ttnn_family tw_backward_family, tw_complex_family, tw_core_family,
    tw_eltwise_family, tw_matmul_family, tw_mesh_family, tw_movement_family, tw_norm_family,
    tw_numeric_family, tw_moreh_family, tw_random_family, tw_reduction_family, tw_runtime_family,
    tw_ssm_family, tw_transformer_family, tw_window_family;

extern const tw_ttnn_family tw_generic_family;

/* The config classes that several families take (configs.c). */
extern const tw_ttnn_family tw_shared_family;

typedef struct tw_registered_op {
    const tw_ttnn_op *op;
    const tw_schema *schema;
    const struct tw_registered_op *overload; /* the next, or NULL */
} tw_registered_op;

typedef struct tw_registered_config {
    const tw_config_class *config;
    const tw_schema *schema;
} tw_registered_config;

/* Parses all schemas, once. Everything below needs that to have succeeded. */
TW_MUST_USE tw_status tw_registry_load(tw_error *err);

/* Each gives NULL if there is no such row. A NULL `name` finds the first class of the type. */
const tw_registered_op *tw_registry_find(const char *name);
const tw_schema *tw_registry_find_config(const char *type, const char *name);

/* NULL past the last. */
const tw_registered_config *tw_registry_config_at(size_t index);
const tw_enum_class *tw_registry_enum_at(size_t index);

/* The type that an enum or a config class declares; NULL if there is none. */
const tw_param_type *tw_registry_find_type(const char *name);

/* The first overload of `first` that the arguments match. If none does, `err` has the fault of the
 * one that came nearest. */
TW_MUST_USE tw_status tw_registry_match(const tw_registered_op *first, const tw_arg *args,
                                        size_t arg_count, const tw_registered_op **out_op,
                                        tw_error *err);

#endif
