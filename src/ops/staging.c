#include "ops/staging.h"

#include <assert.h>

tw_view tw_split_axes(const tw_view *view, tw_shape shape)
{
    tw_view result = *view;
    bool possible = !tw_view_is_present(view) || tw_view_reshape(view, &shape, &result);
    assert(possible);
    (void)possible;
    return result;
}

/* An empty view may have no memory at all, and kernels do arithmetic on its address. */
static bool suits_kernels(const tw_view *view, const tw_shape *shape, tw_view *out_view)
{
    return view->dtype == TW_FLOAT32 && !tw_view_is_tiled(view) && tw_shape_count(shape) > 0 &&
           tw_view_reshape(view, shape, out_view) &&
           (tw_shape_back(shape, -1) == 1 || out_view->strides[shape->rank - 1] == 1);
}

static tw_view dense_copy(tw_schedule *schedule, const tw_view *view, tw_dtype dtype,
                          tw_shape shape)
{
    tw_view copy = tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY, (tw_type){dtype, view->shape});
    tw_schedule_copy(schedule, view, &copy);
    return tw_split_axes(&copy, shape);
}

tw_view tw_stage_input(tw_schedule *schedule, const tw_view *view, tw_shape shape)
{
    tw_view staged = *view;
    if (!tw_view_is_present(view) || suits_kernels(view, &shape, &staged))
        return staged;
    return dense_copy(schedule, view, TW_FLOAT32, shape);
}

tw_view tw_stage_output(tw_schedule *schedule, const tw_view *view, tw_shape shape)
{
    tw_view staged;
    return suits_kernels(view, &shape, &staged) ? staged : tw_schedule_floats(schedule, shape);
}

void tw_stage_finish(tw_schedule *schedule, const tw_view *staged, const tw_view *view)
{
    if (staged->buffer == view->buffer && staged->data == view->data)
        return;
    tw_view result = tw_split_axes(staged, view->shape);
    tw_schedule_copy(schedule, &result, view);
}

tw_view tw_stage_reshape(tw_schedule *schedule, const tw_view *view, tw_shape shape)
{
    tw_view reshaped;
    if (tw_view_reshape(view, &shape, &reshaped))
        return reshaped;
    return dense_copy(schedule, view, tw_dtype_is_block(view->dtype) ? TW_FLOAT32 : view->dtype,
                      shape);
}
