#include "calls.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "../support.h"
#include "base/numbers.h"

#define ANY_OF(array) (array)[pick(0, TW_COUNT_OF(array) - 1)]

/* A name in two lists is either. One in no list is a tensor. */
static const struct {
    tw_arg_kind kind;
    const char *names;
} kinds[] = {
    {TW_ARG_LIST, " bias_sizes dilation dim dims input_size input_sizes kernel_size "
                  "normalized_shape output_mask output_padding output_size pad padding repeats "
                  "scale_factors shape shifts size sizes split_sizes stride tensors indices "},
    {TW_ARG_INT, " C HxW N chunks correction decimals diagonal dim dim0 dim1 dim2 dimension "
                 "divisor_override embed_dim end end_dim group groups high ignore_index index "
                 "interpolation_mode k length low m mask_type n num_classes num_groups num_head "
                 "num_heads num_samples num_weights offset other padding_idx padding_mode "
                 "reduction repeats split_size start start_dim step steps storage_offset "},
    {TW_ARG_BOOL, " accumulate align_corners assume_unique average_attn_weights ceil_mode "
                  "count_include_pad descending enable_gqa half_to_float implicit include_self "
                  "invert is_causal is_result keepdim largest need_weights norm_first out_int32 "
                  "replacement right scale_grad_by_freq self_is_result sorted sparse stable train "
                  "training transposed unbiased use_gelu check_errors left unitriangular upper "},
    {TW_ARG_FLOAT, " alpha beta delta dropout_p eps exponent fill_value from input_scale lambd max "
                   "max_val min min_val momentum nan negative_slope neginf ord p posinf s scale "
                   "scales scales_d scales_h scales_w std threshold to value "},
    {TW_ARG_STRING, " approximate mode reduce rounding_mode side "},
    {TW_ARG_DTYPE, " dtype input_dtype "},
    {TW_ARG_VALUE, " index indices max min other repeats std value "},
};

static bool is_among(const char *names, const char *name)
{
    char word[40];
    snprintf(word, sizeof word, " %s ", name);
    return strstr(names, word) != NULL;
}

static bool one_in(int64_t count)
{
    return pick(1, count) == 1;
}

static int64_t any_integer(const fuzz_call *call)
{
    static const int64_t odd[] = {-9,        -5,        7,         8,         9,        31,
                                  33,        64,        4097,      1 << 20,   1 << 30,  INT32_MAX,
                                  INT32_MIN, 1LL << 32, 1LL << 44, INT64_MAX, INT64_MIN};
    const tw_shape *shape = &call->theme.shape;
    if (one_in(12))
        return ANY_OF(odd);
    return shape->rank && one_in(3) ? shape->dims[pick(0, shape->rank - 1)]
                                    : pick(one_in(3) ? -2 : 0, 2);
}

static double any_real(void)
{
    static const double odd[] = {0,     -0.0,   -1,       1e-30,     1e10, 1e30,
                                 1e300, -1e300, INFINITY, -INFINITY, NAN};
    return one_in(4) ? ANY_OF(odd) : (double)pick(0, 8) / 4;
}

static tw_dtype any_dtype(void)
{
    return (tw_dtype)pick(TW_FLOAT32, TW_DTYPE_COUNT - 1);
}

static int64_t any_size(void)
{
    static const int64_t odd[] = {0, 0, 0, 1, 17, 33, 130, 1 << 20, 1LL << 31, 1LL << 40};
    return one_in(3) ? ANY_OF(odd) : pick(1, 5);
}

static void change_shape(tw_shape *shape)
{
    int64_t axis = shape->rank ? pick(0, shape->rank - 1) : 0, change = pick(0, 5);
    if (change == 0)
        *shape = TW_SHAPE(shape->rank ? shape->dims[axis] : 1);
    else if (change == 1)
        shape->rank = pick(0, shape->rank);
    else if (change == 2 && shape->rank < TW_MAX_RANK)
        *shape = tw_shape_with_rank(shape, pick(shape->rank + 1, TW_MAX_RANK));
    else if (shape->rank)
        shape->dims[axis] = change == 3 ? 1 : any_size();
    memset(shape->dims + shape->rank, 0, (size_t)(TW_MAX_RANK - shape->rank) * sizeof(int64_t));
}

static fuzz_item any_tensor_item(const fuzz_call *call, const char *name)
{
    fuzz_item item = {{TW_ARG_VALUE}, call->theme, one_in(3)};
    if (is_among(" index indices repeats sorter target ", name) && !one_in(4))
        item.type.dtype = TW_INT64;
    if (is_among(" attn_mask condition mask ", name) && !one_in(4))
        item.type.dtype = TW_BOOL;
    if (one_in(16))
        item.type.dtype = any_dtype();
    bool is_vector = strstr(name, "bias") || strstr(name, "running") || strstr(name, "save_") ||
                     strstr(name, "vec") || (is_among(" index weight ", name) && one_in(2));
    if (is_vector && item.type.shape.rank)
        item.type.shape = TW_SHAPE(item.type.shape.dims[pick(0, item.type.shape.rank - 1)]);
    while (one_in(6))
        change_shape(&item.type.shape);
    return item;
}

static fuzz_item any_item(const fuzz_call *call, const char *name, tw_arg_kind kind)
{
    static const char *const words[] = {
        "",     "none", "tanh", "same", "valid", "floor",    "trunc",   "right",     "sum",
        "mean", "prod", "amax", "amin", "add",   "constant", "reflect", "replicate", "circular"};
    switch (kind) {
    case TW_ARG_BOOL:
        return (fuzz_item){TW_FLAG(one_in(2))};
    case TW_ARG_INT:
        return (fuzz_item){TW_INT(any_integer(call))};
    case TW_ARG_FLOAT:
        return (fuzz_item){TW_FLOAT(any_real())};
    case TW_ARG_STRING:
        return (fuzz_item){TW_STRING(ANY_OF(words))};
    case TW_ARG_DTYPE:
        return (fuzz_item){TW_DTYPE(any_dtype())};
    case TW_ARG_VALUE:
        return any_tensor_item(call, name);
    default:
        return (fuzz_item){TW_NONE};
    }
}

static void make_up_list(const fuzz_call *call, fuzz_param *param)
{
    const tw_shape *shape = &call->theme.shape;
    tw_arg_kind kind = is_among(" indices tensors ", param->name) ? TW_ARG_VALUE
                       : is_among(" output_mask ", param->name)   ? TW_ARG_BOOL
                       : is_among(" scale_factors ", param->name) ? TW_ARG_FLOAT
                                                                  : TW_ARG_INT;
    const int64_t counts[] = {
        1, 2, 3, shape->rank, tw_max(shape->rank - 2, 0), pick(0, MOST_ITEMS)};
    int64_t count = ANY_OF(counts), pattern = pick(0, 3);
    param->is_list = true;
    param->count = (size_t)count;
    for (int64_t i = 0; i < count; i++) {
        fuzz_item *item = &param->items[i];
        *item = any_item(call, param->name, one_in(30) ? (tw_arg_kind)pick(0, TW_ARG_VALUE) : kind);
        if (item->arg.kind == TW_ARG_INT && pattern < 3)
            item->arg.integer = pattern == 0   ? tw_shape_back(shape, i - count)
                                : pattern == 1 ? count - 1 - i
                                               : strstr(param->name, "pad") == NULL;
    }
}

void make_up_param(const fuzz_call *call, fuzz_param *param)
{
    tw_arg_kind kind = TW_ARG_VALUE;
    for (int64_t i = 0, found = 0; i < (int64_t)TW_COUNT_OF(kinds); i++)
        if (is_among(kinds[i].names, param->name) && one_in(++found))
            kind = kinds[i].kind;
    if (one_in(kind == TW_ARG_VALUE ? 8 : 3))
        kind = TW_ARG_NONE;
    else if (one_in(16))
        kind = one_in(4) ? TW_ARG_LIST : (tw_arg_kind)pick(TW_ARG_BOOL, TW_ARG_VALUE);
    param->is_list = false;
    param->count = 1;
    if (kind == TW_ARG_LIST)
        make_up_list(call, param);
    else
        param->items[0] = any_item(call, param->name, kind);
}

void start_call(fuzz_call *call, const aten_row *row)
{
    *call = (fuzz_call){row, .result_count = MOST_RESULTS, .theme = {TW_FLOAT32}};
    for (const char *word = row->params; *word; word += strspn(word, " ")) {
        fuzz_param *param = &call->params[call->param_count++];
        snprintf(param->name, sizeof param->name, "%.*s", (int)strcspn(word, " ="), word);
        param->count = 1;
        word += strcspn(word, " ");
    }
}

void make_up_call(fuzz_call *call, const aten_row *row)
{
    start_call(call, row);
    /* With one size on every axis, many rows find that their operands fit each other. */
    int64_t size = one_in(3) ? 0 : pick(1, 3);
    call->theme.shape.rank = pick(0, 5);
    for (int64_t i = 0; i < call->theme.shape.rank; i++)
        call->theme.shape.dims[i] = size ? size : any_size();
    if (one_in(4))
        call->theme.dtype = any_dtype();
    for (size_t i = 0; i < call->param_count; i++)
        make_up_param(call, &call->params[i]);
}

/* Changes one size, or one dtype, wherever it appears, which often leaves the call valid. */
static void change_everywhere(fuzz_call *call, const fuzz_item *chosen)
{
    const tw_shape *shape = &chosen->type.shape;
    bool of_dtype = shape->rank == 0 || one_in(3);
    int64_t old = of_dtype ? chosen->type.dtype : shape->dims[pick(0, shape->rank - 1)];
    int64_t new = of_dtype ? any_dtype() : any_size();
    for (size_t p = 0; p < call->param_count; p++) {
        for (size_t i = 0; i < call->params[p].count; i++) {
            fuzz_item *item = &call->params[p].items[i];
            if (of_dtype && item->type.dtype == old)
                item->type.dtype = (tw_dtype)new;
            for (int64_t axis = 0; !of_dtype && axis < item->type.shape.rank; axis++)
                if (item->type.shape.dims[axis] == old)
                    item->type.shape.dims[axis] = new;
            if (!of_dtype && item->arg.kind == TW_ARG_INT && item->arg.integer == old && old > 2)
                item->arg.integer = new;
        }
    }
}

void mutate_call(fuzz_call *call)
{
    static const char *const formats[] = {"float32", "bfloat16", "bfloat8_b", "bfloat4_b"};
    call->data_format = one_in(8) ? ANY_OF(formats) : NULL;
    call->result_count = one_in(30) ? (size_t)pick(0, 2) : MOST_RESULTS;
    if (call->param_count == 0)
        return;
    fuzz_param *param = &call->params[pick(0, (int64_t)call->param_count - 1)];
    fuzz_item *item = &param->items[param->count ? pick(0, (int64_t)param->count - 1) : 0];
    if (param->count == 0 || item->arg.kind == TW_ARG_NONE || one_in(5))
        make_up_param(call, param);
    else if (item->arg.kind == TW_ARG_INT && one_in(3))
        item->arg.integer = pick(0, 1) ? 1LL << pick(8, 45) : -(1LL << pick(0, 45));
    else if (item->arg.kind != TW_ARG_VALUE)
        *item = any_item(call, param->name, item->arg.kind);
    else if (one_in(2))
        change_everywhere(call, item);
    else if (one_in(4))
        item->type.dtype = any_dtype();
    else if (one_in(4))
        item->is_weight = !item->is_weight;
    else
        change_shape(&item->type.shape);
}

bool call_from_journal(fuzz_call *call, const aten_row *row, const tw_graph *graph,
                       const tw_journal_call *made)
{
    start_call(call, row);
    for (size_t a = made->arg_count; a-- > 0;) {
        fuzz_param *param = &call->params[aten_find_param(row, made->args[a].name)];
        const tw_arg *items = tw_arg_items(&made->args[a], &param->count);
        param->is_list = made->args[a].kind == TW_ARG_LIST;
        if (param->count > MOST_ITEMS)
            return false;
        for (size_t i = 0; i < param->count; i++) {
            param->items[i] = (fuzz_item){items[i]};
            if (items[i].kind == TW_ARG_VALUE)
                call->theme = param->items[i].type = tw_graph_value_type(graph, items[i].value);
        }
    }
    return made->result_count <= MOST_RESULTS;
}

static void print_item(const fuzz_item *item)
{
    const tw_arg *arg = &item->arg;
    if (arg->kind == TW_ARG_VALUE)
        fprintf(stderr, "%s%s", item->is_weight ? "weight " : "", tw_type_text(&item->type).text);
    else if (arg->kind == TW_ARG_FLOAT)
        fprintf(stderr, "%#g", arg->real);
    else if (arg->kind == TW_ARG_INT)
        fprintf(stderr, "%" PRId64, arg->integer);
    else if (arg->kind == TW_ARG_BOOL)
        fputs(arg->integer ? "True" : "False", stderr);
    else if (arg->kind == TW_ARG_STRING)
        fprintf(stderr, "'%s'", arg->string);
    else
        fputs(arg->kind == TW_ARG_DTYPE ? tw_dtype_name(arg->dtype) : "None", stderr);
}

void print_call(const fuzz_call *call)
{
    fputs(call->row->name, stderr);
    for (size_t p = 0; p < call->param_count; p++) {
        const fuzz_param *param = &call->params[p];
        if (!param->is_list && param->items[0].arg.kind == TW_ARG_NONE)
            continue;
        fprintf(stderr, " %s=%s", param->name, param->is_list ? "(" : "");
        for (size_t i = 0; i < param->count; i++) {
            fputs(i ? ", " : "", stderr);
            print_item(&param->items[i]);
        }
        fputs(param->is_list ? ")" : "", stderr);
    }
    fprintf(stderr, " -> %zu results, data format %s\n", call->result_count,
            call->data_format ? call->data_format : "none");
}
