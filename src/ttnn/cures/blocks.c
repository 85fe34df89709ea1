/* Cures among the fields of config objects: smaller blocks, and fewer buffers for them. */
#include "base/numbers.h"
#include "ttnn/cures/cures.h"

enum {
    MOST_VALUES = 16,
    MOST_KNOBS = 16,
    MOST_OFFERS = 2,
};

typedef enum direction {
    DIVIDE,
    MULTIPLY,
    TURN_OFF,
    TURN_ON,
    CHOOSE_SHARDING,
} direction;

/* Those that change no value come first. */
static const struct {
    const char *name;
    direction way;
    const char *by_default; /* the field whose value it has while it is None */
    int64_t unset;          /* where to start while it is zero */
} fields[] = {
    {"in0_block_w", DIVIDE},
    {"out_block_h", DIVIDE, "per_core_M"},
    {"out_block_w", DIVIDE, "per_core_N"},
    {"q_chunk_size", DIVIDE},
    {"k_chunk_size", DIVIDE},
    {"M_block_size", DIVIDE},
    {"K_block_size", DIVIDE},
    {"N_block_size", DIVIDE},
    {"C_in_block", DIVIDE, .unset = 1024},
    {"C_out_block", DIVIDE, .unset = 1024},
    {"act_block_h_override", DIVIDE, .unset = 2048},
    {"enable_act_double_buffer", TURN_OFF},
    {"enable_weights_double_buffer", TURN_OFF},
    {"config_tensors_in_dram", TURN_ON},
    {"num_slices", MULTIPLY, .unset = 1},
    {"shard_layout", CHOOSE_SHARDING},
    {"fp32_dest_acc_en", TURN_OFF},
};

/* A field of one config, and its values from the least change to the greatest. */
typedef struct knob {
    const char *config, *name;
    tw_arg values[MOST_VALUES];
    int count;
} knob;

static void add_value(knob *to, tw_arg value)
{
    if (to->count < MOST_VALUES)
        to->values[to->count++] = value;
}

static knob knob_of(const char *config, const tw_fields *given, size_t field)
{
    knob made = {.config = config, .name = fields[field].name};
    direction way = fields[field].way;
    if (way == CHOOSE_SHARDING) {
        for (int layout = TW_HEIGHT_SHARDED; layout <= TW_BLOCK_SHARDED; layout++)
            add_value(&made, TW_STRING(tw_memory_layout_names[layout]));
        return made;
    }
    int64_t now = tw_fields_int(given, made.name);
    if (way == TURN_OFF || way == TURN_ON) {
        if ((now != 0) == (way == TURN_OFF))
            add_value(&made, TW_FLAG(way == TURN_ON));
        return made;
    }
    if (now == 0)
        now = fields[field].by_default ? tw_fields_int(given, fields[field].by_default)
                                       : fields[field].unset;
    now = tw_min(now, 1 << 16);
    for (int64_t factor = 2; way == MULTIPLY && factor <= 256; factor *= 2)
        add_value(&made, TW_INT(now * factor));
    for (int64_t value = now / 2; way == DIVIDE && value > 0; value--)
        if (now % value == 0)
            add_value(&made, TW_INT(value));
    return made;
}

static int find_knobs(const tw_fields *args, knob *knobs)
{
    int count = 0;
    for (size_t field = 0; field < TW_COUNT_OF(fields); field++) {
        for (size_t i = 0; i < args->schema->count && count < MOST_KNOBS; i++) {
            const tw_param *param = &args->schema->params[i];
            if (!param->type->is_config || param->is_list)
                continue;
            tw_fields config = tw_fields_config(args, param->name);
            /* One that was left out can be added only if its other fields have defaults. */
            if (!config.schema || !tw_schema_has(config.schema, fields[field].name) ||
                tw_fields_check(&config, NULL) != TW_OK)
                continue;
            knobs[count] = knob_of(param->name, &config, field);
            count += knobs[count].count > 0;
        }
    }
    return count;
}

/* Adds the first value with which the call fits, or else the last that the op accepts, if any. */
static bool turn(const tw_call *call, const knob *turned, tw_change *change)
{
    tw_change trial = *change;
    tw_setting *setting = &trial.settings[trial.setting_count++];
    for (int i = 0; i < turned->count; i++) {
        *setting = (tw_setting){turned->config, turned->name, turned->values[i]};
        tw_status status = tw_rehearse(call, &trial);
        bool is_smaller = status == TW_ERR_CARD_LIMIT && setting->value.kind != TW_ARG_STRING;
        if (status == TW_OK || is_smaller)
            *change = trial;
        if (status == TW_OK)
            return true;
    }
    return false;
}

static void drop_needless_settings(const tw_call *call, tw_change *change)
{
    for (int i = change->setting_count - 2; i >= 0; i--) {
        tw_change trial = *change;
        trial.setting_count--;
        memmove(&trial.settings[i], &trial.settings[i + 1],
                (size_t)(trial.setting_count - i) * sizeof(tw_setting));
        if (tw_rehearse(call, &trial) == TW_OK)
            *change = trial;
    }
}

void tw_search_blocks(tw_search *search)
{
    const tw_call *call = search->call;
    knob knobs[MOST_KNOBS];
    int count = find_knobs(&call->args, knobs), offers = 0;
    for (int i = 0; i < count && offers < MOST_OFFERS; i++) {
        tw_change alone = {0};
        if (turn(call, &knobs[i], &alone)) {
            tw_search_offer(search, &alone);
            offers++;
        }
    }
    tw_change together = {0};
    for (int i = 0; i < count && offers == 0 && together.setting_count < TW_MOST_SETTINGS; i++) {
        if (turn(call, &knobs[i], &together)) {
            drop_needless_settings(call, &together);
            tw_search_offer(search, &together);
            offers++;
        }
    }
    tw_change without = {{{NULL, "program_config", TW_NONE}}, 1};
    if (tw_fields_has(&call->args, "program_config") && tw_rehearse(call, &without) == TW_OK)
        tw_search_offer(search, &without);
}
