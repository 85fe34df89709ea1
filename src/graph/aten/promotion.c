/* PyTorch's rules for the dtype of a result. */
#include "graph/aten/aten.h"

static int category(tw_dtype dtype)
{
    return dtype == TW_DTYPE_NONE ? 0 : dtype == TW_BOOL ? 1 : tw_dtype_is_float(dtype) ? 3 : 2;
}

static bool holds(tw_dtype wide, tw_dtype narrow)
{
    return tw_dtypes[wide].min <= tw_dtypes[narrow].min &&
           tw_dtypes[wide].max >= tw_dtypes[narrow].max;
}

static tw_dtype promote_pair(tw_dtype a, tw_dtype b)
{
    if (a == b || category(a) != category(b))
        return category(a) > category(b) ? a : b;
    if (tw_dtype_is_float(a))
        return TW_FLOAT32;
    const tw_dtype candidates[] = {a, b, TW_INT16, TW_INT32};
    for (int i = 0; i < 4; i++)
        if (holds(candidates[i], a) && holds(candidates[i], b))
            return candidates[i];
    return TW_INT64;
}

/* Tensors with axes outrank those without, which outrank numbers. A lower rank only counts if it is
 * of a higher category. */
tw_dtype aten_promote(const tw_builder *builder, const tw_arg *operands, size_t count)
{
    tw_dtype ranks[3] = {TW_DTYPE_NONE};
    for (size_t i = 0; i < count; i++) {
        const tw_arg *operand = &operands[i];
        if (operand->kind == TW_ARG_VALUE) {
            tw_dtype *rank = &ranks[tw_shape_of(builder, operand->value).rank == 0];
            *rank = promote_pair(*rank, tw_dtype_of(builder, operand->value));
        } else if (operand->kind != TW_ARG_NONE) {
            tw_dtype dtype = operand->kind == TW_ARG_FLOAT ? TW_FLOAT32
                             : operand->kind == TW_ARG_INT ? TW_INT64
                                                           : TW_BOOL;
            ranks[2] = promote_pair(ranks[2], dtype);
        }
    }
    tw_dtype result = ranks[0];
    for (int i = 1; i < 3; i++)
        result = category(ranks[i]) > category(result) ? ranks[i] : result;
    return result;
}
