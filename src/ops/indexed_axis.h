/* What gathering and scattering share; only for indexing.c and scatter.c. */
#ifndef TW_OPS_INDEXED_AXIS_H
#define TW_OPS_INDEXED_AXIS_H

#include <stdatomic.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/indexing.h"
#include "ops/staging.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
    VALUES,
    INDEX,
    UPDATES,
};

/* The indexed axis of the values. */
typedef struct indexed_axis {
    int64_t size, stride, counts_back;
} indexed_axis;

static inline indexed_axis axis_of(const tw_index_params *params, const tw_view *values)
{
    return (indexed_axis){values->shape.dims[params->axis], values->strides[params->axis],
                          params->counts_back};
}

/* Gives how far along the axis `index` leads, or else fails the run. */
ALWAYS_INLINE bool follow(const tw_task_call *call, indexed_axis axis, int64_t index,
                          int64_t *out_distance)
{
    if (__builtin_expect((uint64_t)index >= (uint64_t)axis.size, 0)) {
        if (!axis.counts_back || index >= 0 || index < -axis.size) {
            atomic_store(call->failure,
                         "an index is out of range for the dimension that it indexes");
            return false;
        }
        index += axis.size;
    }
    *out_distance = index * axis.stride;
    return true;
}

static inline tw_status check_index(const tw_op_args *args, tw_error *err)
{
    const tw_index_params *params = args->params;
    tw_dtype dtype = args->inputs[INDEX].dtype;
    if (tw_dtype_is_float(dtype))
        return tw_fail(err, TW_ERR_INVALID, "the index is %s; cast it to an integer type",
                       tw_dtype_name(dtype));
    return tw_op_check_axis(params->axis, &args->inputs[VALUES].shape, err);
}

static inline tw_status check_fits(const tw_op_args *args, int input, tw_error *err)
{
    const tw_shape *whole = &args->inputs[VALUES].shape, *part = &args->inputs[input].shape;
    int64_t axis = ((const tw_index_params *)args->params)->axis;
    bool fits = part->rank == whole->rank;
    for (int64_t i = 0; i < whole->rank && fits; i++)
        fits = i == axis || part->dims[i] <= whole->dims[i];
    if (!fits)
        return tw_fail(err, TW_ERR_INVALID,
                       "%s cannot index %s: it must have the same rank, and be no larger except "
                       "along axis %d",
                       tw_shape_text(part).text, tw_shape_text(whole).text, (int)axis);
    return TW_OK;
}

static inline tw_dtype plain_dtype(tw_dtype dtype)
{
    return tw_dtype_is_block(dtype) ? TW_FLOAT32 : dtype;
}

/* The same values, row-major and in `dtype`. What is broadcast stays so. */
static inline tw_view stage_plain(tw_schedule *schedule, const tw_view *view, tw_dtype dtype)
{
    if (view->dtype == dtype && !tw_view_is_tiled(view))
        return *view;
    tw_view distinct = *view;
    for (int64_t axis = 0; axis < view->shape.rank; axis++)
        if (view->strides[axis] == 0)
            distinct.shape.dims[axis] = tw_min(view->shape.dims[axis], 1);
    tw_view copy =
        tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY, (tw_type){dtype, distinct.shape});
    tw_schedule_copy(schedule, &distinct, &copy);
    return tw_view_broadcast(&copy, &view->shape);
}

#endif
