#include "ttnn/registry.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/lock.h"
#include "base/numbers.h"
#include "tilework/ttnn.h"

static const tw_ttnn_family *const families[] = {
    &tw_shared_family,    &tw_backward_family, &tw_core_family,  &tw_eltwise_family,
    &tw_matmul_family,    &tw_movement_family, &tw_norm_family,  &tw_random_family,
    &tw_reduction_family, &tw_runtime_family,  &tw_ssm_family,   &tw_transformer_family,
    &tw_window_family,    &tw_numeric_family,  &tw_moreh_family, &tw_complex_family,
    &tw_generic_family,   &tw_mesh_family,
};

enum {
    MOST_ROWS = 2048,
    MOST_CLASSES = 128
};

/* Filled once, and kept for the life of the process. */
static struct {
    tw_registered_op rows[MOST_ROWS];
    const tw_registered_op *ops[MOST_ROWS]; /* the first row of each name, sorted */
    tw_registered_config configs[MOST_CLASSES];
    const tw_enum_class *enums[MOST_CLASSES];
    tw_param_type types[2 * MOST_CLASSES];
    size_t row_count, op_count, config_count, enum_count, type_count;
} registry;

const tw_param_type *tw_registry_find_type(const char *name)
{
    for (size_t i = 0; i < registry.type_count; i++)
        if (strcmp(registry.types[i].name, name) == 0)
            return &registry.types[i];
    return NULL;
}

static void declare_types(const tw_ttnn_family *family)
{
    for (const tw_enum_class *kind = family->enums; kind && kind->name; kind++) {
        assert(registry.enum_count < MOST_CLASSES);
        registry.enums[registry.enum_count++] = kind;
        registry.types[registry.type_count++] =
            (tw_param_type){kind->name, .members = kind->members};
    }
    for (const tw_config_class *config = family->configs; config && config->name; config++) {
        assert(registry.config_count < MOST_CLASSES);
        registry.configs[registry.config_count++].config = config;
        if (!tw_registry_find_type(config->type))
            registry.types[registry.type_count++] =
                (tw_param_type){config->type, .is_config = true};
    }
}

static bool load_table(const tw_ttnn_op *table)
{
    for (const tw_ttnn_op *op = table; op->name; op++) {
        assert(registry.row_count < MOST_ROWS);
        tw_registered_op *row = &registry.rows[registry.row_count++];
        *row = (tw_registered_op){op, tw_schema_parse(op->name, op->schema)};
        if (!row->schema)
            return false;
        if (op != table && strcmp(op[-1].name, op->name) == 0)
            row[-1].overload = row;
        else
            registry.ops[registry.op_count++] = row;
    }
    return true;
}

static int compare_names(const void *a, const void *b)
{
    const tw_registered_op *const *left = (const tw_registered_op *const *)a;
    const tw_registered_op *const *right = (const tw_registered_op *const *)b;
    return strcmp((*left)->op->name, (*right)->op->name);
}

static int compare_rows(const void *a, const void *b)
{
    const tw_registered_op *left = *(const tw_registered_op *const *)a,
                           *right = *(const tw_registered_op *const *)b;
    int by_name = compare_names(a, b);
    return by_name ? by_name : (left > right) - (left < right);
}

/* Rows of a later table become the last overloads of their name. */
static void sort_and_join_tables(void)
{
    qsort((void *)registry.ops, registry.op_count, sizeof(tw_registered_op *), compare_rows);
    size_t kept = 0;
    for (size_t i = 0; i < registry.op_count; i++) {
        if (kept == 0 || strcmp(registry.ops[kept - 1]->op->name, registry.ops[i]->op->name) != 0) {
            registry.ops[kept++] = registry.ops[i];
            continue;
        }
        const tw_registered_op *last = registry.ops[kept - 1];
        while (last->overload)
            last = last->overload;
        registry.rows[last - registry.rows].overload = registry.ops[i];
    }
    registry.op_count = kept;
}

static bool load(void)
{
    /* A schema may use a type of any family. */
    for (size_t i = 0; i < TW_COUNT_OF(families); i++)
        declare_types(families[i]);
    for (size_t i = 0; i < registry.config_count; i++) {
        tw_registered_config *entry = &registry.configs[i];
        entry->schema = tw_schema_parse(entry->config->name, entry->config->schema);
        if (!entry->schema)
            return false;
    }
    for (size_t i = 0; i < TW_COUNT_OF(families); i++)
        for (const tw_ttnn_op *const *table = families[i]->tables; table && *table; table++)
            if (!load_table(*table))
                return false;
    sort_and_join_tables();
    return true;
}

static void unload(void)
{
    for (size_t i = 0; i < registry.config_count; i++)
        free((void *)registry.configs[i].schema);
    for (size_t i = 0; i < registry.row_count; i++)
        free((void *)registry.rows[i].schema);
    memset(&registry, 0, sizeof registry);
}

tw_status tw_registry_load(tw_error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static atomic_bool is_loaded;
    if (is_loaded)
        return TW_OK;
    tw_lock(&lock);
    is_loaded = is_loaded || load();
    if (!is_loaded)
        unload();
    tw_unlock(&lock);
    return is_loaded ? TW_OK : tw_fail_no_memory(err);
}

const tw_registered_op *tw_registry_find(const char *name)
{
    const tw_registered_op *key = &(tw_registered_op){.op = &(tw_ttnn_op){.name = name}};
    const tw_registered_op *const *found = (const tw_registered_op *const *)bsearch(
        (const void *)&key, (const void *)registry.ops, registry.op_count,
        sizeof(tw_registered_op *), compare_names);
    return found ? *found : NULL;
}

const tw_schema *tw_registry_find_config(const char *type, const char *name)
{
    for (size_t i = 0; i < registry.config_count; i++) {
        const tw_config_class *config = registry.configs[i].config;
        if (strcmp(config->type, type) == 0 && (!name || strcmp(config->name, name) == 0))
            return registry.configs[i].schema;
    }
    return NULL;
}

const tw_registered_config *tw_registry_config_at(size_t index)
{
    return index < registry.config_count ? &registry.configs[index] : NULL;
}

const tw_enum_class *tw_registry_enum_at(size_t index)
{
    return index < registry.enum_count ? registry.enums[index] : NULL;
}

tw_status tw_registry_match(const tw_registered_op *first, const tw_arg *args, size_t arg_count,
                            const tw_registered_op **out_op, tw_error *err)
{
    *out_op = first;
    if (tw_fields_check(&(tw_fields){first->schema, args, arg_count}, NULL) == TW_OK)
        return TW_OK;
    const tw_registered_op *nearest = first;
    size_t most_accepted = 0;
    for (const tw_registered_op *row = first; first->overload && row; row = row->overload) {
        size_t accepted = tw_fields_count_accepted(&(tw_fields){row->schema, args, arg_count});
        if (accepted > most_accepted)
            nearest = row, most_accepted = accepted;
    }
    *out_op = nearest;
    return tw_fields_check(&(tw_fields){nearest->schema, args, arg_count}, err);
}

const char *tw_ttnn_op_name(size_t index)
{
    bool exists = tw_registry_load(NULL) == TW_OK && index < registry.op_count;
    return exists ? registry.ops[index]->op->name : NULL;
}

const char *tw_ttnn_schema(const char *name)
{
    if (tw_registry_load(NULL) != TW_OK)
        return NULL;
    for (size_t i = 0; i < registry.config_count; i++)
        if (strcmp(registry.configs[i].config->name, name) == 0)
            return registry.configs[i].config->schema;
    const tw_registered_op *found = tw_registry_find(name);
    return found ? found->op->schema : NULL;
}
