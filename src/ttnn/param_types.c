/* The types that schemas may use, besides the enums and config classes of the families. */
#include <string.h>

#include "base/numbers.h"
#include "tensor/spec.h"
#include "ttnn/configs.h"
#include "ttnn/registry.h"

static bool is_tensor(const tw_arg *arg)
{
    return arg->kind == TW_ARG_TENSOR && arg->tensor;
}

static bool is_array(const tw_arg *arg)
{
    return arg->kind == TW_ARG_ARRAY && arg->array;
}

static bool is_device(const tw_arg *arg)
{
    return arg->kind == TW_ARG_DEVICE && arg->device;
}

static bool is_int(const tw_arg *arg)
{
    return arg->kind == TW_ARG_INT || arg->kind == TW_ARG_BOOL;
}

static bool is_int_or_none(const tw_arg *arg)
{
    return is_int(arg) || arg->kind == TW_ARG_NONE;
}

static bool is_size(const tw_arg *arg)
{
    return is_int(arg) && arg->integer >= 0 && arg->integer <= UINT32_MAX;
}

static bool is_number(const tw_arg *arg)
{
    return is_int(arg) || arg->kind == TW_ARG_FLOAT;
}

static bool is_tensor_or_number(const tw_arg *arg)
{
    return is_tensor(arg) || is_number(arg);
}

static bool is_string(const tw_arg *arg)
{
    return arg->kind == TW_ARG_STRING && arg->string;
}

static bool is_dtype(const tw_arg *arg)
{
    return tw_dtype_is_on_cards(tw_arg_dtype(arg));
}

/* A list whose items, from `first` on, all pass `test`. */
static bool is_list_of(const tw_arg *arg, size_t first, bool (*test)(const tw_arg *))
{
    if (arg->kind != TW_ARG_LIST)
        return false;
    for (size_t i = first; i < arg->list.count; i++)
        if (!test(&arg->list.items[i]))
            return false;
    return true;
}

const char *const tw_complex_parts[] = {"real", "imag"};

static bool is_complex(const tw_arg *arg)
{
    bool matches = is_list_of(arg, 0, is_tensor) && arg->list.count == 2;
    for (size_t i = 0; matches && i < 2; i++)
        matches = arg->list.items[i].name && !strcmp(arg->list.items[i].name, tw_complex_parts[i]);
    return matches;
}

static bool is_shape(const tw_arg *arg)
{
    return is_list_of(arg, 0, is_size);
}

static bool is_pair(const tw_arg *arg)
{
    return is_list_of(arg, 0, is_size) && arg->list.count == 2;
}

static bool is_shard_shape(const tw_arg *arg)
{
    return is_list_of(arg, 0, is_size) && arg->list.count >= 1 && arg->list.count <= TW_MAX_RANK;
}

/* A third item says whether it is transposed. */
static bool is_tile(const tw_arg *arg)
{
    return is_list_of(arg, 0, is_size) && (arg->list.count == 2 || arg->list.count == 3);
}

static bool is_coordinate(const tw_arg *arg)
{
    return is_size(arg) && arg->integer < TW_MAX_GRID;
}

static bool is_grid_side(const tw_arg *arg)
{
    return is_size(arg) && arg->integer >= 1 && arg->integer <= TW_MAX_GRID;
}

static bool is_grid(const tw_arg *arg)
{
    return is_list_of(arg, 0, is_grid_side) && arg->list.count == 2;
}

static bool is_core_range(const tw_arg *arg)
{
    if (!is_list_of(arg, 0, is_coordinate) || arg->list.count != 4)
        return false;
    const tw_arg *corners = arg->list.items;
    return corners[0].integer <= corners[2].integer && corners[1].integer <= corners[3].integer;
}

static bool is_core_set(const tw_arg *arg)
{
    return is_list_of(arg, 0, is_core_range);
}

static bool is_activation(const tw_arg *arg)
{
    return is_string(arg) ||
           (is_list_of(arg, 1, is_number) && arg->list.count > 0 && is_string(arg->list.items));
}

static bool is_define(const tw_arg *arg)
{
    return is_list_of(arg, 0, is_string) && arg->list.count == 2;
}

static bool is_named_size(const tw_arg *arg)
{
    return is_list_of(arg, 1, is_size) && arg->list.count == 2 && is_string(arg->list.items);
}

static bool is_column_of_args(const tw_arg *arg)
{
    return is_list_of(arg, 0, is_shape);
}

static bool is_grid_of_args(const tw_arg *arg)
{
    return is_list_of(arg, 0, is_column_of_args);
}

static bool is_unset(const tw_arg *arg)
{
    return arg->kind == TW_ARG_NONE || (is_number(arg) && tw_arg_number(arg) == 0) ||
           (arg->kind == TW_ARG_LIST && arg->list.count == 0);
}

static const char *const topologies[] = {"Ring", "Linear", NULL};
static const char *const orientations[] = {"ROW_MAJOR", "COL_MAJOR", NULL};
static const char *const distributions[] = {"ROUND_ROBIN_1D", "GRID_2D", NULL};

static const tw_param_type types[] = {
    {"Tensor", "a ttnn.Tensor", is_tensor, .is_operand = true},
    {"TensorOrScalar", "a ttnn.Tensor or a number", is_tensor_or_number, .is_operand = true},
    {"ComplexTensor", "a ttnn.ComplexTensor", is_complex, .is_operand = true},
    {"AnyTensor", "a ttnn.Tensor", is_tensor},
    {"Array", "a torch.Tensor", is_array},
    {"Device", "a device", is_device},
    {"bool", "a bool", is_int},
    {"int", "an int", is_int},
    {"MeshDim", "an int or None", is_int_or_none},
    {"size", "an int from 0 to 2^32 - 1", is_size},
    {"float", "a number", is_number},
    {"str", "a string", is_string},
    {"Shape", "a list of ints that are not negative", is_shape},
    {"Pair", "two ints that are not negative", is_pair},
    {"ShardShape", "from 1 to 8 ints that are not negative", is_shard_shape},
    {"Tile", "a ttnn.Tile", is_tile},
    {"Grid", "a grid of 1 to 16 by 1 to 16 cores", is_grid},
    {"CoreRangeSet", "a ttnn.CoreRangeSet within 16 by 16 cores", is_core_set},
    {"DataType", "a ttnn.DataType", is_dtype},
    {"Activation", "a ttnn.UnaryWithParam or the name of a unary op", is_activation},
    {"Define", "a macro's name and its value, both strings", is_define},
    {"NamedArg", "a name and an int from 0 to 2^32 - 1", is_named_size},
    {"RuntimeArgs", "lists of ints from 0 to 2^32 - 1, indexed [x][y]", is_grid_of_args},
    {"Unsupported", "left at its default", is_unset, .is_unsupported = true},

    {"Layout", "a ttnn.Layout", .members = tw_layout_names},
    {"BufferType", "a ttnn.BufferType", .members = tw_buffer_type_names},
    {"TensorMemoryLayout", "a ttnn.TensorMemoryLayout", .members = tw_memory_layout_names},
    {"ShardOrientation", "a ttnn.ShardOrientation", .members = orientations},
    {"ShardDistributionStrategy", "a ttnn.ShardDistributionStrategy", .members = distributions},
    {"Topology", "a ttnn.Topology", .members = topologies},
    {"MathFidelity", "a ttnn.MathFidelity", .members = tw_fidelity_names},
    {"SliceType", "a ttnn.Conv2dSliceConfig.SliceTypeEnum", .members = tw_slice_type_names},
};

const tw_param_type *tw_param_type_find(const char *name)
{
    for (size_t i = 0; i < TW_COUNT_OF(types); i++)
        if (strcmp(types[i].name, name) == 0)
            return &types[i];
    return tw_registry_find_type(name);
}
