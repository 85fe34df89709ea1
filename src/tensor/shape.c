#include "tensor/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "tensor/dtype.h"

static tw_text describe(const char *prefix, const char *gap, const tw_shape *shape)
{
    tw_text result;
    size_t size = sizeof result.text,
           used = (size_t)snprintf(result.text, size, "%s%s[", prefix, gap);
    for (int64_t i = 0; i < tw_min(shape->rank, TW_MAX_RANK); i++)
        used += (size_t)snprintf(result.text + used, size - used, "%s%" PRId64, i ? ", " : "",
                                 shape->dims[i]);
    (void)snprintf(result.text + used, size - used, "]");
    return result;
}

tw_text tw_shape_text(const tw_shape *shape)
{
    return describe("", "", shape);
}

tw_text tw_type_text(const tw_type *type)
{
    return describe(tw_dtype_name(type->dtype), " ", &type->shape);
}

int64_t tw_shape_count(const tw_shape *shape)
{
    int64_t count = 1;
    for (int64_t i = 0; i < shape->rank; i++)
        count *= shape->dims[i];
    return count;
}

tw_status tw_shape_check(const tw_shape *shape, tw_error *err)
{
    if (shape->rank < 0 || shape->rank > TW_MAX_RANK)
        return tw_fail(err, TW_ERR_INVALID, "rank %" PRId64 " is not from 0 to %d", shape->rank,
                       TW_MAX_RANK);
    /* An empty tensor still has strides, so its other sizes count. */
    int64_t extent = 1;
    for (int64_t i = 0; i < shape->rank; i++) {
        if (shape->dims[i] < 0)
            return tw_fail(err, TW_ERR_INVALID, "shape %s has a negative size",
                           tw_shape_text(shape).text);
        if (__builtin_mul_overflow(extent, tw_max(shape->dims[i], 1), &extent) ||
            extent > TW_MAX_ELEMENTS)
            return tw_fail(err, TW_ERR_INVALID, "shape %s is past the limit of 2^44 elements",
                           tw_shape_text(shape).text);
    }
    return TW_OK;
}

tw_status tw_type_check(const tw_type *type, tw_error *err)
{
    if (!tw_dtype_is_valid(type->dtype))
        return tw_fail(err, TW_ERR_INVALID, "%d is not a dtype", (int)type->dtype);
    if (tw_dtype_is_block(type->dtype))
        return tw_fail(err, TW_ERR_INVALID, "%s exists only in tiles", tw_dtype_name(type->dtype));
    return tw_shape_check(&type->shape, err);
}

tw_status tw_array_check(const tw_array *array, tw_error *err)
{
    TW_TRY(tw_type_check(&array->type, err));
    const tw_shape *shape = &array->type.shape;
    if (tw_shape_count(shape) == 0)
        return TW_OK;
    if (!array->data || (uintptr_t)array->data % (uintptr_t)tw_dtype_size(array->type.dtype))
        return tw_fail(err, TW_ERR_INVALID, "its data is NULL or not aligned for %s",
                       tw_dtype_name(array->type.dtype));
    for (int64_t i = 0; i < shape->rank; i++)
        if (array->strides[i] < 0 || array->strides[i] > TW_MAX_ELEMENTS / shape->dims[i])
            return tw_fail(err, TW_ERR_INVALID, "stride %" PRId64 " is negative or too large",
                           array->strides[i]);
    return TW_OK;
}

tw_array tw_array_dense(void *data, tw_type type)
{
    tw_array array = {.data = data, .type = type};
    /* Unsigned, because the type has not been checked yet. */
    uint64_t stride = 1;
    for (int64_t i = tw_min(type.shape.rank, TW_MAX_RANK); i-- > 0;) {
        array.strides[i] = (int64_t)stride;
        stride *= (uint64_t)tw_max(type.shape.dims[i], 1);
    }
    return array;
}

bool tw_shape_equal(const tw_shape *a, const tw_shape *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof(int64_t)) == 0;
}

bool tw_type_equal(const tw_type *a, const tw_type *b)
{
    return a->dtype == b->dtype && tw_shape_equal(&a->shape, &b->shape);
}

bool tw_shape_broadcast(const tw_shape *a, const tw_shape *b, tw_shape *out_shape)
{
    tw_shape result = {.rank = tw_max(a->rank, b->rank)};
    for (int64_t i = -result.rank; i < 0; i++) {
        int64_t left = tw_shape_back(a, i), right = tw_shape_back(b, i);
        if (left != right && left != 1 && right != 1)
            return false;
        result.dims[result.rank + i] = left == 1 ? right : left;
    }
    *out_shape = result;
    return true;
}

tw_shape tw_shape_with_rank(const tw_shape *shape, int64_t rank)
{
    tw_shape result = {.rank = rank};
    for (int64_t i = 0; i < rank; i++)
        result.dims[i] = tw_shape_back(shape, i - rank);
    return result;
}
