/* The product of a mixture of experts: only some pairs of matrices are multiplied. */
#include <inttypes.h>

#include "ttnn/matmul/matmul.h"

#define A "input_tensor_a"
#define B "input_tensor_b"

static int64_t count_matrices(const tw_view *view)
{
    tw_shape batch = view->shape;
    batch.rank -= 2;
    return tw_shape_count(&batch);
}

static tw_status shape_sparse_result(tw_call *call, tw_multiplication *job)
{
    const tw_shape *a = &job->views[TW_PRODUCT_INPUT].shape,
                   *b = &job->views[TW_PRODUCT_WEIGHT].shape;
    bool a_is_sparse = tw_fields_flag(&call->args, "is_input_a_sparse"),
         b_is_sparse = tw_fields_flag(&call->args, "is_input_b_sparse");
    int64_t from_a = a_is_sparse && b_is_sparse ? 0 : a->rank - 2;
    int64_t from_b = a_is_sparse && !b_is_sparse ? 0 : b->rank - 2;
    TW_TRY(tw_need_at_most(call, "the rank of the result", from_a + from_b + 2, "the highest",
                           TW_MAX_RANK));
    tw_shape *shape = &job->result.shape;
    for (int64_t i = 0; i < from_a + from_b; i++)
        shape->dims[shape->rank++] = i < from_a ? a->dims[i] : b->dims[i - from_a];
    shape->dims[shape->rank++] = tw_shape_back(a, -2);
    shape->dims[shape->rank++] = tw_shape_back(b, -1);
    TW_NEED(call, tw_shape_count(a) > 0 && tw_shape_count(b) > 0, "the operands must not be empty");
    return tw_shape_check(shape, call->err);
}

static tw_status charge_sparse(tw_call *call, tw_product product)
{
    tw_fields config = tw_fields_config(&call->args, "program_config");
    TW_NEED(call, tw_fields_flag(&config, "mcast_in0"),
            "Only mcast_in0 is supported for sparse matmul, in a "
            "MatmulMultiCoreReuseMultiCast1DProgramConfig");
    if (tw_fields_has(&config, "fused_activation"))
        TW_TRY(tw_call_warn(call, "fused_activation has no effect, here as on a card"));
    product.batch = 1;
    product.b_is_batched = false;
    /* Upstream does not check the subblocks of this op against the registers. */
    product.compute.full_dest = true;
    tw_blocking blocking;
    TW_TRY(tw_blocking_read(call, &config, &product, &blocking));
    return tw_blocking_estimate(call, &blocking, &product);
}

static tw_status multiply_chosen(tw_call *call, const tw_multiplication *job, const float *chosen,
                                 const tw_view *result)
{
    const tw_view *a = &job->views[TW_PRODUCT_INPUT], *b = &job->views[TW_PRODUCT_WEIGHT];
    int64_t repeats = tw_fields_flag(&call->args, "is_input_a_sparse") ? 1 : count_matrices(b),
            used = 0;
    for (int64_t i = 0; i < count_matrices(result); i++) {
        if (chosen[i] == 0)
            continue;
        tw_view left = tw_view_matrix(a, i / repeats % count_matrices(a)),
                right = tw_view_matrix(b, i % count_matrices(b)),
                target = tw_view_matrix(result, i);
        TW_TRY(tw_multiply_views(call, job->product.compute.fidelity, &left, &right, &target));
        used++;
    }
    if (!tw_fields_has(&call->args, "nnz") || tw_fields_int(&call->args, "nnz") == used)
        return TW_OK;
    return tw_call_warn(call,
                        "nnz is %" PRId64 ", but %" PRId64
                        " values of sparsity are not zero; a card may hang",
                        tw_fields_int(&call->args, "nnz"), used);
}

static tw_status sparse_matmul(tw_call *call)
{
    tw_multiplication job;
    tw_operand sparsity;
    tw_tensor *result;
    tw_view target;
    TW_TRY(tw_matmul_read(call, A, B, &job));
    TW_TRY(tw_read_operand(call, "sparsity", 0, ~0, &sparsity));
    TW_TRY(shape_sparse_result(call, &job));
    int64_t count = count_matrices(&(tw_view){.shape = job.result.shape});
    TW_TRY(tw_need_equal(call, "the volume of sparsity", tw_shape_count(&sparsity.view.shape),
                         "the product of all batch dimensions", count));
    int64_t nnz = tw_fields_int(&call->args, "nnz");
    TW_NEED(call, nnz > 0 || !tw_fields_has(&call->args, "nnz"), "nnz must be greater than 0");
    TW_TRY(tw_need_at_most(call, "nnz", nnz, "the product of all batch dimensions", count));
    TW_TRY(tw_call_output(call, "optional_output_tensor", &job.result, &result));
    TW_TRY(charge_sparse(call, job.product));

    const float *chosen;
    TW_TRY(tw_read_floats(call, &sparsity.view, &chosen));
    TW_TRY(tw_call_view(call, result, &target));
    if (chosen)
        TW_TRY(multiply_chosen(call, &job, chosen, &target));
    return tw_call_return(call, result);
}

const tw_ttnn_op tw_sparse_matmul_ops[] = {
    {"sparse_matmul",
     "Tensor " A ", Tensor " B
     ", *, Tensor sparsity, MatmulProgramConfig program_config, size? nnz=None, "
     "bool is_input_a_sparse=False, bool is_input_b_sparse=True, " TW_MATMUL_OPTIONS
     ", " TW_MATMUL_SUB_DEVICE,
     sparse_matmul,
     .doc = "Multiplies only the pairs of matrices whose value in sparsity is not zero.",
     .takes_tiny_tiles = true},
    {0},
};
