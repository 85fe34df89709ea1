#include "ttnn/registry.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "tilework/ttnn.h"

static const tw_ttnn_op *const families[] = {
    tw_transfer_ops, tw_creation_ops,  tw_unary_ops,   tw_binary_ops,
    tw_ternary_ops,  tw_reduction_ops, tw_softmax_ops, tw_reshape_ops,
    tw_movement_ops, tw_matmul_ops,    tw_conv_ops,    tw_pool_ops,
};

/* Filled once, and kept for the life of the process. */
static struct {
    tw_registered_op *ops; /* sorted by name */
    size_t op_count;
    const tw_schema **configs; /* in the order of tw_config_classes */
    bool is_loaded;
} registry;

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const tw_registered_op *)a)->op->name, ((const tw_registered_op *)b)->op->name);
}

static bool load_ops(void)
{
    size_t count = 0;
    for (size_t i = 0; i < TW_COUNT_OF(families); i++)
        for (const tw_ttnn_op *op = families[i]; op->name; op++)
            count++;
    registry.ops = calloc(count + 1, sizeof *registry.ops);
    if (!registry.ops)
        return false;
    for (size_t i = 0; i < TW_COUNT_OF(families); i++) {
        for (const tw_ttnn_op *op = families[i]; op->name; op++) {
            const tw_schema *schema = tw_schema_parse(op->name, op->schema);
            if (!schema)
                return false;
            registry.ops[registry.op_count++] = (tw_registered_op){op, schema};
        }
    }
    qsort(registry.ops, count, sizeof *registry.ops, compare_names);
    return true;
}

static bool load_configs(void)
{
    size_t count = 0;
    while (tw_config_classes[count].name)
        count++;
    registry.configs = (const tw_schema **)calloc(count + 1, sizeof(const tw_schema *));
    if (!registry.configs)
        return false;
    for (size_t i = 0; i < count; i++) {
        const tw_config_class *config = &tw_config_classes[i];
        registry.configs[i] = tw_schema_parse(config->name, config->schema);
        if (!registry.configs[i])
            return false;
    }
    return true;
}

static void load(void)
{
    registry.is_loaded = load_ops() && load_configs();
}

tw_status tw_registry_load(tw_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return registry.is_loaded ? TW_OK : tw_fail_no_memory(err);
}

const tw_registered_op *tw_registry_find(const char *name)
{
    tw_registered_op key = {.op = &(tw_ttnn_op){.name = name}};
    return bsearch(&key, registry.ops, registry.op_count, sizeof key, compare_names);
}

const tw_schema *tw_registry_find_config(const char *type, const char *name)
{
    for (size_t i = 0; tw_config_classes[i].name; i++) {
        const tw_config_class *config = &tw_config_classes[i];
        if (strcmp(config->type, type) == 0 && (!name || strcmp(config->name, name) == 0))
            return registry.configs[i];
    }
    return NULL;
}

const char *tw_ttnn_op_name(size_t index)
{
    bool exists = tw_registry_load(NULL) == TW_OK && index < registry.op_count;
    return exists ? registry.ops[index].op->name : NULL;
}

const char *tw_ttnn_schema(const char *name)
{
    for (const tw_config_class *config = tw_config_classes; config->name; config++)
        if (strcmp(config->name, name) == 0)
            return config->schema;
    const tw_registered_op *found = tw_registry_load(NULL) == TW_OK ? tw_registry_find(name) : NULL;
    return found ? found->op->schema : NULL;
}
