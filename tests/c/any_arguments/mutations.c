/* Makes up calls from a schema, and changes calls a little. */
#include <inttypes.h>

#include "../check.h"
#include "../support.h"
#include "base/numbers.h"
#include "words.h"

#define ANY(...) any_of((const char *const[]){__VA_ARGS__, NULL})
#define APPEND(call, ...) insert_words((call), (call)->count, __VA_ARGS__)

static const char *const dtypes[] = {"bfloat16", "float32", "bfloat8_b", "bfloat4_b", "int32",
                                     "uint32",   "uint16",  "uint8",     NULL};

static bool one_in(int64_t count)
{
    return pick(1, count) == 1;
}

static const char *any_of(const char *const *choices)
{
    int64_t count = 0;
    while (choices[count])
        count++;
    return choices[pick(0, count - 1)];
}

static const char *any_size(void)
{
    return one_in(12) ? "0" : ANY("1", "1", "1", "2", "2", "3", "4", "5", "8", "32", "33", "64");
}

static const char *any_int(void)
{
    if (one_in(2))
        return ANY("0", "0", "-1", "-2", "-9", "1", "2", "7", "9", "16", "31", "32");
    return ANY("65536", "1048576", "2147483647", "2147483648", "4294967295", "4294967295",
               "4294967264", "-2147483648", "17592186044416", "4611686018427387904",
               "9223372036854775807", "-9223372036854775808");
}

static const char *any_float(void)
{
    return ANY("0.0", "1.0", "-1.0", "0.5", "2.0", "1e-30", "1e30", "-1e300", "nan", "inf", "-inf");
}

static void add_shape(words *out)
{
    int64_t rank = one_in(2) ? 4 : pick(0, TW_MAX_RANK);
    APPEND(out, "(");
    for (; rank > 2; rank--)
        APPEND(out, "%s", one_in(20) ? any_size() : ANY("1", "1", "2"));
    for (; rank > 0; rank--)
        APPEND(out, "%s", one_in(2) ? "32" : any_size());
    APPEND(out, ")");
}

static const char *any_cores(void)
{
    return ANY("( ( 0 0 0 0 ) )", "( ( 0 0 1 1 ) )", "( ( 0 0 7 0 ) )", "( ( 0 0 7 7 ) )", "( )",
               "( ( 1 1 1 2 ) ( 4 0 5 0 ) )", "( ( 0 0 15 15 ) )");
}

static void add_memory(words *out)
{
    const char *buffer = one_in(4) ? any_of(tw_buffer_type_names) : "L1";
    APPEND(out, "( MemoryConfig %s", any_of(tw_memory_layout_names));
    APPEND(out, "%s", buffer);
    if (one_in(2)) {
        bool is_nd = one_in(4);
        APPEND(out, "%s grid= %s", is_nd ? "None ( NdShardSpec" : "( ShardSpec", any_cores());
        APPEND(out, "%s", is_nd ? "shard_shape= (" : "shape= (");
        for (int64_t rank = is_nd ? pick(1, 4) : 2; rank > 0; rank--)
            APPEND(out, "%s", one_in(6) ? any_size() : ANY("32", "64"));
        APPEND(out, ") orientation= %s )", ANY("ROW_MAJOR", "COL_MAJOR"));
    }
    APPEND(out, ")");
}

static bool is_tensor(const char *word)
{
    return strcmp(word, "tensor(") == 0 || strcmp(word, "host(") == 0;
}

static bool is_number(const char *word)
{
    char *end;
    (void)strtod(word, &end);
    return !*end;
}

/* The position of a random word that passes the test, or 0. */
static int find_any(const words *call, bool (*test)(const char *word))
{
    int found = 0;
    for (int i = 1, seen = 0; i < call->count; i++)
        if (test(call->at[i]) && one_in(++seen))
            found = i;
    return found;
}

/* Most ops want operands that are alike. */
static void add_tensor(words *out, const words *call, bool may_be_on_host)
{
    int other = find_any(call, is_tensor);
    if (other && one_in(4)) {
        APPEND(out, "same( %" PRId64 " )", pick(0, 3));
    } else if (other && !one_in(5)) {
        for (int i = other, end = end_of_value(call, other); i < end; i++)
            APPEND(out, "%s", call->at[i]);
    } else {
        APPEND(out, "%s", one_in(may_be_on_host ? 3 : 50) ? "host(" : "tensor(");
        add_shape(out);
        APPEND(out, "%s", one_in(2) ? "bfloat16" : any_of(dtypes));
        APPEND(out, "%s )", ANY("TILE", "TILE", "ROW_MAJOR"));
    }
}

static const char *any_text(const char *type, const char *name)
{
    if (!strcmp(type, "bool"))
        return ANY("True", "False");
    if (!strcmp(type, "int") || !strcmp(type, "size"))
        return one_in(5) ? any_int() : one_in(3) ? "0" : any_size();
    if (!strcmp(type, "float") || !strcmp(type, "TensorOrScalar"))
        return one_in(4) ? any_int() : any_float();
    if (!strcmp(type, "str"))
        return !strcmp(name, "file_name") ? "file"
                                          : ANY("none", "tanh", "floor", "trunc", "nearest", "%s",
                                                "bilinear", "zeros", "replicate", "mean", "sum");
    if (!strcmp(type, "Activation"))
        return ANY("relu", "gelu", "silu", "( RELU )", "( GELU 1 )", "( POWER -1 )", "( ELU )",
                   "( SOFTPLUS 0 nan )", "( TYPECAST 0 9 )", "( ADD_UNARY_SFPU 1e300 )",
                   "( LEFT_SHIFT 64 )", "( ROUND 1e30 )", "( RELU 1 2 3 4 5 6 )", "unknown");
    if (!strcmp(type, "MeshDim"))
        return ANY("0", "1", "-1", "9", "None");
    if (!strcmp(type, "Pair") || !strcmp(type, "Grid"))
        return ANY("( 1 1 )", "( 0 0 )", "( 2 1 )", "( 8 8 )", "( 16 3 )", "( 32 32 )");
    if (!strcmp(type, "Tile"))
        return ANY("( 32 32 )", "( 16 16 )", "( 1 32 )", "( 32 32 1 )", "( 0 0 )");
    if (!strcmp(type, "CoreRangeSet"))
        return any_cores();
    if (!strcmp(type, "Define"))
        return ANY("( NAME text )", "( no-name text )");
    if (!strcmp(type, "NamedArg"))
        return "( name 1 )";
    if (!strcmp(type, "RuntimeArgs"))
        return ANY("( )", "( ( ( 1 2 ) ) )", "( ( ) ( ( ) ( 3 ) ) )");
    if (!strcmp(type, "DataType"))
        return any_of(dtypes);
    if (!strcmp(type, "Device"))
        return "device";
    CHECK(!strcmp(type, "Unsupported")); /* a new type needs values here */
    return "None";
}

static const tw_schema *any_class(const char *type)
{
    const tw_schema *found = NULL;
    const tw_registered_config *entry;
    for (size_t i = 0, seen = 0; (entry = tw_registry_config_at(i)); i++)
        if (strcmp(entry->config->type, type) == 0 && one_in((int64_t)++seen))
            found = entry->schema;
    return found;
}

/* NOLINTBEGIN(misc-no-recursion): configs nest only as deep as their schemas. */
static void add_fields(words *out, const words *call, const tw_schema *schema);

static void add_item(words *out, const words *call, const tw_param *param)
{
    const char *type = param->type->name;
    if (!strcmp(type, "MemoryConfig")) {
        add_memory(out);
    } else if (param->type->is_config) {
        const tw_schema *schema = any_class(type);
        APPEND(out, "( %s", schema->name);
        add_fields(out, call, schema);
        APPEND(out, ")");
    } else if (param->type->members) {
        APPEND(out, "%s", any_of(param->type->members));
    } else if (!strcmp(type, "Tensor") || !strcmp(type, "AnyTensor") ||
               (!strcmp(type, "TensorOrScalar") && one_in(2))) {
        add_tensor(out, call, !param->type->is_operand);
    } else if (!strcmp(type, "ComplexTensor")) {
        APPEND(out, "( real=");
        add_tensor(out, call, false);
        APPEND(out, "imag=");
        add_tensor(out, call, false);
        APPEND(out, ")");
    } else if (!strcmp(type, "Array")) {
        APPEND(out, "array(");
        add_shape(out);
        APPEND(out, "%s )", ANY("float32", "bfloat16", "float16", "int64", "uint8", "bool"));
    } else if (!strcmp(type, "Shape") || !strcmp(type, "ShardShape")) {
        add_shape(out);
    } else {
        APPEND(out, "%s", any_text(type, param->name));
    }
}

static void add_field(words *out, const words *call, const tw_param *param)
{
    APPEND(out, "%s= %s", param->name, param->is_list ? "(" : "");
    int64_t count = !param->is_list ? 1 : pick(0, one_in(8) && !param->type->is_operand ? 9 : 4);
    for (; count > 0; count--)
        add_item(out, call, param);
    APPEND(out, "%s", param->is_list ? ")" : "");
}

static void add_fields(words *out, const words *call, const tw_schema *schema)
{
    for (size_t i = 0; i < schema->count; i++)
        if (!schema->params[i].has_default || one_in((int64_t)schema->count))
            add_field(out, call, &schema->params[i]);
}
/* NOLINTEND(misc-no-recursion) */

void make_up_call(words *call, const tw_schema *schema)
{
    call->count = 0;
    APPEND(call, "%s", schema->name);
    /* Copies of tensors are read from a call whose lists are all closed. */
    static words field;
    for (size_t i = 0; i < schema->count; i++) {
        if (schema->params[i].has_default && !one_in((int64_t)schema->count))
            continue;
        field.count = 0;
        add_field(&field, call, &schema->params[i]);
        for (int word = 0; word < field.count; word++)
            APPEND(call, "%s", field.at[word]);
    }
}

/* Puts a named field among the items from `first` on, in the place of one of that name. */
static void set_field(words *call, int first, const words *field)
{
    int at = first;
    while (at < call->count && *call->at[at] != ')' && strcmp(call->at[at], field->at[0]) != 0)
        at = end_of_value(call, at);
    if (at < call->count && *call->at[at] != ')')
        remove_words(call, at, end_of_value(call, at));
    for (int i = 0; i < field->count; i++)
        at = insert_words(call, at, "%s", field->at[i]);
}

static const tw_schema *class_named(const char *word)
{
    const tw_registered_config *entry;
    for (size_t i = 0; (entry = tw_registry_config_at(i)); i++)
        if (strcmp(entry->config->name, word) == 0 && entry->schema->count > 0)
            return entry->schema;
    return NULL;
}

static bool is_class(const char *word)
{
    return class_named(word) != NULL;
}

static void change_field(words *call, const tw_schema *schema)
{
    static words field;
    int config = one_in(3) ? find_any(call, is_class) : 0;
    if (config)
        schema = class_named(call->at[config]);
    field.count = 0;
    add_field(&field, call, &schema->params[pick(0, (int64_t)schema->count - 1)]);
    set_field(call, config + 1, &field);
}

/* Changes to all that are alike keep the operands of a call in step. */
static void replace(words *call, int position, const char *text)
{
    char former[sizeof *call->at];
    memcpy(former, call->at[position], sizeof former);
    bool changes_all = one_in(2);
    for (int i = 1; i < call->count; i++)
        if (i == position || (changes_all && strcmp(call->at[i], former) == 0))
            (void)snprintf(call->at[i], sizeof former, "%s", text);
}

static void change_number(words *call)
{
    int position = find_any(call, is_number);
    if (!position)
        return;
    char near[32], *end;
    int64_t value = strtoll(call->at[position], &end, 10) % 1000000;
    (void)snprintf(near, sizeof near, "%" PRId64,
                   (int64_t[]){value + 1, value - 1, value * 2, value / 2, 0, 1}[pick(0, 5)]);
    replace(call, position, *end ? any_float() : one_in(2) ? near : any_int());
}

static const char *const *kin_of(const char *word)
{
    static const char *const flags[] = {"True", "False", NULL};
    static const char *const places[] = {"tensor(", "host(", NULL};
    const char *const *const groups[] = {
        dtypes, tw_layout_names, tw_buffer_type_names, tw_memory_layout_names, flags, places};
    for (size_t i = 0; i < TW_COUNT_OF(groups); i++)
        for (const char *const *member = groups[i]; *member; member++)
            if (strcmp(*member, word) == 0)
                return groups[i];
    return NULL;
}

static bool has_kin(const char *word)
{
    return kin_of(word) != NULL;
}

static void change_length(words *call)
{
    int position = find_any(call, is_number);
    if (!position || !(is_number(call->at[position - 1]) || opens_list(call->at[position - 1])))
        return;
    if (one_in(2))
        remove_words(call, position, position + 1);
    else
        insert_words(call, position, "%s", ANY("1", "1", "2", "0"));
}

/* Gives one tensor, or all, another rank, place, padding or values. */
static void change_tensors(words *call)
{
    static words field;
    field.count = 0;
    int64_t change = pick(0, 9);
    if (change < 3) {
        APPEND(&field, "memory_config=");
        add_memory(&field);
    } else if (change < 7) {
        APPEND(&field, "%s",
               ANY("values= 1", "values= 3", "values= 999", "values= -1", "values= -1",
                   "padding= 1", "padding= 32", "tile_height= 16", "is_freed= True"));
    }
    int chosen = find_any(call, is_tensor);
    bool changes_all = one_in(2);
    for (int i = 1; i < call->count && call->count < MOST_WORDS - 64; i++) {
        if (!is_tensor(call->at[i]) || (i != chosen && !changes_all))
            continue;
        if (field.count)
            set_field(call, i + 1, &field);
        else if (change == 7)
            insert_words(call, i + 2, "%s", chosen % 2 ? "1" : "1 1 1 2");
        else if (is_number(call->at[i + 2]))
            remove_words(call, i + 2, change == 8 ? i + 3 : end_of_value(call, i + 1) - 2);
    }
}

void mutate_call(words *call, const tw_schema *schema)
{
    int64_t kind = pick(0, 11);
    if (kind < 4) {
        change_number(call);
    } else if (kind < 6) {
        change_tensors(call);
    } else if (kind < 7) {
        change_length(call);
    } else if (kind < 9) {
        int position = find_any(call, has_kin);
        if (position)
            replace(call, position, any_of(kin_of(call->at[position])));
    } else if (call->count < MOST_WORDS / 2) {
        change_field(call, schema);
    }
}
