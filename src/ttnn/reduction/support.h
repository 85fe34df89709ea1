/* What the reductions and the norms share: checks, temporaries and statistics. */
#ifndef TW_TTNN_REDUCTION_SUPPORT_H
#define TW_TTNN_REDUCTION_SUPPORT_H

#include <inttypes.h>

#include "base/numbers.h"
#include "ttnn/call.h"

/* Refuses the call, with a message, unless `condition` holds. */
#define TW_DEMAND(call, condition, ...) TW_TRY((condition) ? TW_OK : tw_refuse(call, __VA_ARGS__))

#define TW_ONE_OF(...) ((const tw_dtype[]){__VA_ARGS__, TW_DTYPE_NONE})

/* These check the tensor that was given as the parameter `name`; None passes. */
TW_MUST_USE tw_status tw_demand_dtype(tw_call *call, const char *name, const tw_dtype *allowed);
TW_MUST_USE tw_status tw_demand_layout(tw_call *call, const char *name, tw_layout layout);
TW_MUST_USE tw_status tw_demand_interleaved(tw_call *call, const char *name);

/* The tensor of the schema's first parameter. */
static inline tw_tensor *tw_first_operand(const tw_call *call)
{
    return tw_fields_at(&call->args, 0)->tensor;
}

/* Charges a tiled temporary of one of upstream's composites, with the dtype and the memory of
 * `like`, and then frees the one in *held, which may be NULL. For sharded memory it is an estimate.
 */
TW_MUST_USE tw_status tw_hold_next(tw_call *call, const tw_spec *like, tw_shape shape,
                                   tw_tensor **held);

tw_shape tw_shape_swapped(tw_shape shape, int64_t a, int64_t b);

/* With size 1 for each axis in `axes`, or without those axes. */
tw_shape tw_shape_reduced(const tw_shape *shape, int32_t axes, bool keepdim);

/* The view of a parameter's tensor, in `shape` unless that is NULL. None gives an absent view. */
TW_MUST_USE tw_status tw_operand_view(tw_call *call, const char *name, const tw_shape *shape,
                                      tw_view *out_view);

/* The float32 mean over `axes` of the values, or of their squared distances from `centres`. */
TW_MUST_USE tw_status tw_mean_over(tw_call *call, const tw_view *input, const tw_view *centres,
                                   int32_t axes, tw_view *out_mean);

/* A name in a formula. It stands for `number` if the view is NULL or absent. */
typedef struct tw_term {
    const char *name;
    const tw_view *view;
    double number;
} tw_term;

#define TW_TERMS(...) ((const tw_term[]){__VA_ARGS__, {0}})

/* Evaluate a formula of ops/formula.h on floats, into a tensor or into new float32 scratch. */
TW_MUST_USE tw_status tw_evaluate_into(tw_call *call, const char *formula, const tw_term *terms,
                                       tw_tensor *output);
TW_MUST_USE tw_status tw_evaluate_view(tw_call *call, const char *formula, const tw_term *terms,
                                       tw_view *out_view);

#endif
