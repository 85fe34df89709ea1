/* Reads the arguments of an ATen call. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "graph/aten/aten.h"

tw_arg aten_arg(const aten_call *call, const char *name, tw_arg otherwise)
{
    int index = aten_find_param(call->row, name);
    return index < 0 || call->args[index].kind == TW_ARG_NONE ? otherwise : call->args[index];
}

bool aten_has(const aten_call *call, const char *name)
{
    return aten_arg(call, name, TW_NONE).kind != TW_ARG_NONE;
}

static tw_value refuse(const aten_call *call, const char *name, const char *expected)
{
    return tw_builder_fail(call->builder, TW_ERR_INVALID, "'%s' must be %s", name, expected);
}

tw_value aten_tensor(const aten_call *call, const char *name)
{
    tw_arg arg = aten_arg(call, name, TW_NONE);
    return arg.kind == TW_ARG_VALUE ? arg.value : refuse(call, name, "a tensor");
}

tw_value aten_optional_tensor(const aten_call *call, const char *name)
{
    return aten_has(call, name) ? aten_tensor(call, name) : TW_NO_VALUE;
}

static int64_t integer_of(const aten_call *call, const char *name, tw_arg arg)
{
    if (arg.kind != TW_ARG_INT && arg.kind != TW_ARG_BOOL)
        return refuse(call, name, "an integer");
    /* Past any size or index, so nothing is lost, and sums of a few cannot overflow. */
    return tw_clamp(arg.integer, -2 * TW_MAX_ELEMENTS, 2 * TW_MAX_ELEMENTS);
}

int64_t aten_int(const aten_call *call, const char *name, int64_t otherwise)
{
    return integer_of(call, name, aten_arg(call, name, TW_INT(otherwise)));
}

double aten_real(const aten_call *call, const char *name, double otherwise)
{
    tw_arg arg = aten_arg(call, name, TW_FLOAT(otherwise));
    if (arg.kind == TW_ARG_INT || arg.kind == TW_ARG_BOOL)
        return (double)arg.integer;
    return arg.kind == TW_ARG_FLOAT ? arg.real : refuse(call, name, "a number");
}

tw_dtype aten_dtype(const aten_call *call, tw_dtype otherwise)
{
    tw_arg arg = aten_arg(call, "dtype", TW_DTYPE(otherwise));
    if (arg.kind == TW_ARG_DTYPE && tw_dtype_is_valid(arg.dtype))
        return arg.dtype;
    refuse(call, "dtype", "a dtype");
    return otherwise;
}

bool aten_text_is(const aten_call *call, const char *name, const char *text)
{
    tw_arg arg = aten_arg(call, name, TW_NONE);
    return arg.kind == TW_ARG_STRING && strcmp(arg.string, text) == 0;
}

int64_t aten_ints(const aten_call *call, const char *name, int64_t *out_ints, int64_t capacity)
{
    tw_arg arg = aten_arg(call, name, (tw_arg){.kind = TW_ARG_LIST});
    const tw_arg *items = arg.kind == TW_ARG_LIST ? arg.list.items : &arg;
    int64_t count = arg.kind == TW_ARG_LIST ? (int64_t)arg.list.count : 1;
    if (count > capacity)
        return tw_builder_fail(call->builder, TW_ERR_UNSUPPORTED,
                               "'%s' has %" PRId64 " entries; the limit is %" PRId64, name, count,
                               capacity);
    for (int64_t i = 0; i < count; i++)
        out_ints[i] = integer_of(call, name, items[i]);
    return count;
}

tw_shape aten_shape(const aten_call *call, const char *name)
{
    tw_shape shape = {0};
    if (!aten_has(call, name))
        refuse(call, name, "a list of integers");
    shape.rank = aten_ints(call, name, shape.dims, TW_MAX_RANK);
    return shape;
}

int64_t aten_axis(tw_builder *builder, int64_t dim, int64_t rank)
{
    rank = tw_max(rank, 1);
    if (dim < -rank || dim >= rank)
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "dim %" PRId64 " is not from %" PRId64 " to %" PRId64, dim, -rank,
                               rank - 1);
    return dim < 0 ? dim + rank : dim;
}

int32_t aten_axes(const aten_call *call, int64_t rank)
{
    int64_t dims[TW_MAX_RANK] = {0}, count = aten_ints(call, "dim", dims, TW_MAX_RANK);
    int32_t all = (1 << rank) - 1, axes = count ? 0 : all;
    for (int64_t i = 0; i < count; i++)
        axes |= 1 << aten_axis(call->builder, dims[i], rank);
    return axes & all;
}
