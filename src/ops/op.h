/* What a primitive is, and how to run one now. */
#ifndef TW_OPS_OP_H
#define TW_OPS_OP_H

#include "tensor/view.h"

#define TW_MAX_OUTPUTS 4

typedef struct tw_schedule tw_schedule;

/* One use of a primitive. Inputs have any format and strides; optional ones may be absent. */
typedef struct tw_op_args {
    const void *params;
    const tw_view *inputs;
    int input_count;
} tw_op_args;

typedef struct tw_op_def {
    const char *name;
    size_t params_size; /* parameters hold no pointers, so that graphs can copy and compare them */
    int min_inputs, max_inputs;
    int output_count;
    bool is_random;       /* never folded or merged */
    bool is_assertion;    /* runs even if nothing reads its result */
    bool writes_in_order; /* whole rows at a time, so a block format needs no float32 between */

    /* Optional: takes the same call, and stands in when only the first result is read. */
    const struct tw_op_def *first_result_only;

    /* Sees only dtypes and shapes, and makes every check. */
    tw_status (*infer)(const tw_op_args *args, tw_type *outputs, tw_error *err);

    /* Optional: the result as a view of input 0, if strides can express it. */
    bool (*alias)(const tw_op_args *args, tw_view *out_view);

    /* Adds the tasks that fill `outputs`, which have any format and strides. It sees no values.
     * An op whose `alias` never fails needs none. One that changes a part of input 0 should begin
     * with tw_schedule_copy of it, which an update in place leaves out (graph/updates.h). */
    void (*plan)(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs);

    /* Optional: where input `index` would have to lie for the op not to move it. */
    bool (*place_input)(const tw_op_args *args, int index, const tw_view *output,
                        tw_view *out_view);

    /* Optional: rewrites `params` for operands whose axis i has moved to new_axis[i]. The result
     * has its axes moved the same way. */
    void (*move_axes)(void *params, const int64_t *new_axis, int64_t rank);

    /* Optional: rewrites `params` for a result of another float dtype. */
    void (*set_dtype)(void *params, tw_dtype dtype);

    /* Set for products: inputs in the order of tw_product_input, parameters that start with a
     * tw_epilogue, and output channels last. Gives the weight's axis of output channels. */
    int64_t (*weight_channel_axis)(int64_t weight_rank);
} tw_op_def;

/* Checks a call and gives the types of its results. Errors start with the primitive's name. */
TW_MUST_USE tw_status tw_op_infer(const tw_op_def *op, const tw_op_args *args, tw_type *outputs,
                                  tw_error *err);

/* Computes now, on all threads. `outputs` have the inferred shapes, and values are converted to
 * their formats. Tile padding is never read, and is written only as zeros in a block format. An
 * output in a block format must be a whole tensor, not a slice of one. */
TW_MUST_USE tw_status tw_op_run(const tw_op_def *op, const tw_op_args *args, const tw_view *outputs,
                                tw_error *err);

/* For use by primitives. The first is the `move_axes` of one whose parameters name no axis. */
void tw_op_names_no_axis(void *params, const int64_t *new_axis, int64_t rank);
TW_MUST_USE tw_status tw_op_check_axis(int64_t axis, const tw_shape *shape, tw_error *err);
TW_MUST_USE tw_status tw_op_check_float(const char *role, tw_dtype dtype, tw_error *err);

#endif
