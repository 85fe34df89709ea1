/* Tasks that primitives plan around their own, to bring operands into the form that a kernel wants.
 * Each costs nothing when the operand has that form already. */
#ifndef TW_OPS_STAGING_H
#define TW_OPS_STAGING_H

#include "ops/primitives.h"
#include "ops/schedule.h"

/* Converts format and layout. `from` broadcasts to the shape of `to`. */
void tw_schedule_copy(tw_schedule *schedule, const tw_view *from, const tw_view *to);

/* `value` is an integer if `to` holds integers. */
void tw_schedule_fill(tw_schedule *schedule, tw_scalar value, const tw_view *to);

/* The values of `view` in `shape`, as row-major float32 that is adjacent along the last axis.
 * An absent view stays absent. */
tw_view tw_stage_input(tw_schedule *schedule, const tw_view *view, tw_shape shape);

/* A place of the same kind to compute `view` in. Follow the task with tw_stage_finish. */
tw_view tw_stage_output(tw_schedule *schedule, const tw_view *view, tw_shape shape);
void tw_stage_finish(tw_schedule *schedule, const tw_view *staged, const tw_view *view);

/* The values of `view` in `shape`, in whatever format and with whatever strides. */
tw_view tw_stage_reshape(tw_schedule *schedule, const tw_view *view, tw_shape shape);

/* For reshapes that strides can always express: splitting an axis, or any of a dense view. */
tw_view tw_split_axes(const tw_view *view, tw_shape shape);

#endif
