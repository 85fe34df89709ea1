/* The parameters of an op or of a config class, and arguments read through them.
 *
 * A schema is written like "Tensor x, int[]? dim=None, *, bool keepdim=False". `[]` takes a list,
 * or one item by itself; `?` also takes None; what follows `*` is given only by name. `dim|axis`
 * gives a parameter further names, by which only callers know it. The types are the rows of
 * param_types.c, and the enums and config classes of the families. */
#ifndef TW_TTNN_SCHEMA_H
#define TW_TTNN_SCHEMA_H

#include "tilework/args.h"

typedef struct tw_param_type {
    const char *name;
    const char *wanted; /* completes "must be ..."; NULL for "a ttnn.<name>" */

    /* One of these three says what the type takes. */
    bool (*accepts)(const tw_arg *arg);
    const char *const *members; /* of an enum, ended by NULL */
    bool is_config;             /* the config classes that name this type */

    bool is_operand;     /* a tensor must be on the device */
    bool is_unsupported; /* upstream has the parameter, and we take only its default */
} tw_param_type;

typedef struct tw_param {
    const char *name;
    const char *aliases; /* NULL, or separated by | */
    const tw_param_type *type;
    bool is_list, takes_none, has_default;
    tw_arg default_value;
} tw_param;

typedef struct tw_schema {
    const char *name, *text;
    size_t count, positional_count;
    tw_param params[];
} tw_schema;

/* A complex tensor is two tensors with these names: in a list as an argument, and one after the
 * other among results. */
extern const char *const tw_complex_parts[2];

/* NULL if there is no such type. */
const tw_param_type *tw_param_type_find(const char *name);

/* `name` and `text` are kept. Free the result with free(); NULL if the host is out of memory. */
tw_schema *tw_schema_parse(const char *name, const char *text);

/* Arguments that were given for a schema. */
typedef struct tw_fields {
    const tw_schema *schema;
    const tw_arg *args;
    size_t count;
} tw_fields;

/* Every op takes the id of a queue by these names, even if its schema does not say so. */
bool tw_is_queue_name(const char *name);

/* Counts, names and types, down through config objects. The getters assume that this passed. */
TW_MUST_USE tw_status tw_fields_check(const tw_fields *fields, tw_error *err);

/* How many arguments pass before the first that does not; one more than all if the check passes. */
size_t tw_fields_count_accepted(const tw_fields *fields);

/* The argument or its default. None for a name that the schema lacks, so that ops can share code.
 */
const tw_arg *tw_fields_get(const tw_fields *fields, const char *name);
const tw_arg *tw_fields_at(const tw_fields *fields, size_t index);

bool tw_fields_has(const tw_fields *fields, const char *name);

/* For None these give NULL, zero, false or `fallback`. */
tw_tensor *tw_fields_tensor(const tw_fields *fields, const char *name);
int64_t tw_fields_int(const tw_fields *fields, const char *name);
double tw_fields_number(const tw_fields *fields, const char *name, double fallback);
bool tw_fields_flag(const tw_fields *fields, const char *name);
tw_dtype tw_fields_dtype(const tw_fields *fields, const char *name, tw_dtype fallback);
int tw_fields_enum(const tw_fields *fields, const char *name, int fallback);

/* The fields of a config object. None gives the defaults of the type's first class. */
tw_fields tw_fields_config(const tw_fields *fields, const char *name);

/* The items of a `[]` parameter. */
typedef struct tw_items {
    const tw_arg *items;
    size_t count;
} tw_items;

tw_items tw_fields_items(const tw_fields *fields, const char *name);

static inline double tw_arg_number(const tw_arg *arg)
{
    return arg->kind == TW_ARG_FLOAT ? arg->real : (double)arg->integer;
}

/* TW_DTYPE_NONE if it is neither a dtype nor the name of one. */
tw_dtype tw_arg_dtype(const tw_arg *arg);

#endif
