/* What matmul and the kinds of convolution share: the epilogue, and packed weights. */
#ifndef TW_OPS_PRODUCT_H
#define TW_OPS_PRODUCT_H

#include "ops/evaluator.h"
#include "ops/staging.h"

/* The operands of a product's task: its inputs, of which two may be absent, and then its result. */
enum {
    TW_PRODUCT_RESULT = TW_PRODUCT_INPUT_COUNT,
    TW_PRODUCT_OPERANDS,
};

/* Checks dtypes, the bias, the residual and the activation against the shape of the result. */
TW_MUST_USE tw_status tw_product_infer(const tw_op_args *args, const tw_shape *shape,
                                       tw_type *out_type, tw_error *err);

/* The shape of the matrix product of the first two inputs. */
TW_MUST_USE tw_status tw_matmul_shape(const tw_op_args *args, tw_shape *out_shape, tw_error *err);

/* `view` with the leading axes of `result`. */
tw_view tw_across_batch(const tw_view *view, const tw_shape *result);

/* `view` with one entry along each leading axis that it is broadcast along. */
tw_view tw_distinct_matrices(const tw_view *view);

/* The two methods of a matmul: with its whole weight packed as float32, and in any other case. */
void tw_schedule_packed_matmul(tw_schedule *schedule, const tw_op_args *args,
                               const tw_view *output);
void tw_schedule_streamed_matmul(tw_schedule *schedule, const tw_op_args *args,
                                 const tw_view *output);

/* The `infer` of a matrix product whose parameters start with a tw_epilogue. */
TW_MUST_USE tw_status tw_matmul_infer(const tw_op_args *args, tw_type *outputs, tw_error *err);

/* Stages the bias as a vector, and the residual and the result in `shape`. */
void tw_product_stage_ends(tw_schedule *schedule, const tw_op_args *args, const tw_view *output,
                           tw_shape shape, tw_view operands[TW_PRODUCT_OPERANDS]);

/* An activation, split into what kernels do in registers and what the evaluator does after them. */
typedef struct tw_finish {
    float low, high;
    tw_expr rest; /* often has no steps */
} tw_finish;

tw_finish tw_finish_of(const tw_expr *activation);

/* Whether the residual is an input of the activation, and not added to the sums. */
static inline bool tw_finish_reads_residual(const tw_finish *finish)
{
    return finish->rest.input_count == 2;
}

/* The `overwritable` of a product's task. */
static inline uint32_t tw_finish_overwritable(const tw_finish *finish)
{
    return tw_finish_reads_residual(finish) ? 0 : 1u << TW_PRODUCT_RESIDUAL;
}

/* Applies the rest of an activation in place to a block of any size. `other` is the same block of
 * the residual, for one that reads it. */
void tw_finish_block(const tw_evaluator *evaluator, const tw_view *sums, tw_block block,
                     const tw_view *residual, tw_block other);

/* Sums for the given offsets into the bias, the residual and the result. Rows run along `axis`. */
tw_sums tw_finish_sums(const tw_finish *finish, const tw_task_call *call, int64_t bias_at,
                       int64_t residual_at, int64_t result_at, int axis);

/* Packs [groups, columns, outer, inner, length] weights into [groups, floats]: panels of `width`
 * columns, each holding its columns side by side for every step of the depth. The last panel is
 * narrowed to a multiple of `unit`; its spare lanes hold nothing in particular. */
tw_view tw_pack_panels(tw_schedule *schedule, const tw_view *weights, int64_t width, int64_t unit);

/* The most weights of one panel that are summed in one go. */
#define TW_GEMM_CHUNK_FLOATS 16384

/* result[g] = input rows of g * weights of g. */
typedef struct tw_gemm {
    /* These three are bare shapes and strides. A row starts at the sum of its own offset and its
     * group's; `weight_groups` counts in groups of the packed weights. */
    tw_view group_starts, row_starts, weight_groups;
    tw_depth depth;
    int64_t bias_step; /* between groups */
    tw_finish finish;
    tw_row_access image_rows; /* of a convolution */
} tw_gemm;

/* The weight operand is packed by tw_pack_for_gemm; residual and result are [groups, rows,
 * columns]. */
void tw_schedule_gemm(tw_schedule *schedule, const tw_task_def *def, const tw_gemm *gemm,
                      tw_view operands[TW_PRODUCT_OPERANDS]);
tw_view tw_pack_for_gemm(tw_schedule *schedule, const tw_view *weights);

/* The `run` of every task definition given to tw_schedule_gemm. */
void tw_gemm_run(const tw_task_call *call, int64_t begin, int64_t end);
/* The `run_rows` of a convolution's. */
void tw_gemm_run_image_rows(const tw_task_call *call, int64_t begin, int64_t end);

/* The first `rank` axes of `view`, with no memory and no offset. */
tw_view tw_geometry_of(const tw_view *view, int64_t rank);

/* What plain and transposed convolutions share. The input must have four axes. */
TW_MUST_USE tw_status tw_conv2d_check_weight(const tw_op_args *args, tw_error *err);
int64_t tw_conv2d_weight_channel_axis(int64_t weight_rank);

/* Other methods of convolution, each after the test of whether it applies. */

bool tw_has_narrow_groups(const tw_schedule *schedule, const tw_op_args *args);
void tw_schedule_depthwise(tw_schedule *schedule, const tw_op_args *args, const tw_view *output);

#endif
