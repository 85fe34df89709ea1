/* Ops that are a few other ops: statistics of matrices, and upstream's examples. */
#include "ttnn/eltwise/rows.h"

typedef enum statistic {
    VARIANCE,
    DEVIATION,
    NORMALIZED,
    NORMALIZED_GLOBALLY
} statistic;

static tw_status mean(tw_call *call, tw_tensor *input, bool is_global, tw_tensor **out_tensor)
{
    tw_arg dims[] = {TW_INT(3), TW_INT(2), TW_INT(1), TW_INT(0)};
    tw_arg list = {.kind = TW_ARG_LIST, .list = {dims, is_global ? 4 : 2}};
    return tw_call_step(call, "mean", TW_ARGS(TW_TENSOR(input), list, TW_FLAG(true)), out_tensor);
}

static tw_status run_statistic(tw_call *call)
{
    statistic wanted = *(const statistic *)call->op->variant;
    bool is_global = wanted == NORMALIZED_GLOBALLY;
    tw_tensor *input = tw_first_operand(call), *centre, *centred, *squares, *variance, *result;
    if (input->spec.shape.rank != 4)
        return tw_refuse(call, "Cannot support non-rank 4 Tensor; reshape %s",
                         tw_spec_text(&input->spec).text);
    TW_TRY(tw_call_need_tiles(call, input, "input_tensor"));
    TW_TRY(mean(call, input, is_global, &centre));
    TW_TRY(tw_call_step(call, "subtract", TW_ARGS(TW_TENSOR(input), TW_TENSOR(centre)), &centred));
    TW_TRY(tw_call_step(call, "square", TW_ARGS(TW_TENSOR(centred)), &squares));
    TW_TRY(mean(call, squares, is_global, &variance));
    tw_call_free(call, squares);

    tw_eltwise eltwise = tw_eltwise_begin(input->spec.dtype);
    int x = wanted >= NORMALIZED ? tw_eltwise_input(&eltwise, centred) : 0;
    int v = tw_eltwise_input(&eltwise, variance);
    const char *formula = wanted == VARIANCE    ? "v"
                          : wanted == DEVIATION ? "sqrt(v)"
                                                : "x / sqrt(v)";
    TW_TRY(tw_eltwise_formula(call, &eltwise, formula, TW_NAMES({"x", x}, {"v", v}), NULL));
    TW_TRY(tw_eltwise_compute(call, &eltwise, "output_tensor", &result));
    return tw_call_return(call, result);
}

static tw_status return_copy(tw_call *call)
{
    tw_tensor *input = tw_first_operand(call), *copy;
    tw_spec spec = {input->spec.dtype, input->spec.shape, input->spec.layout, .memory = tw_dram};
    tw_view values;
    TW_TRY(tw_call_need_tiles(call, input, "input_tensor"));
    TW_TRY(tw_call_create(call, &spec, &copy));
    TW_TRY(tw_call_stream(call, 1, spec.dtype, copy));
    TW_TRY(tw_call_view(call, input, &values));
    TW_TRY(tw_call_copy(call, &values, copy));
    return tw_call_return(call, copy);
}

static tw_status return_copies(tw_call *call)
{
    bool wanted[] = {tw_fields_flag(&call->args, "return_output1"),
                     tw_fields_flag(&call->args, "return_output2")};
    if (!wanted[0] && !wanted[1])
        return tw_refuse(
            call, "At least one output must be returned; set return_output1 or return_output2");
    for (int i = 0; i < 2; i++)
        TW_TRY(wanted[i] ? return_copy(call) : tw_call_return_in(call, NULL, TW_NONE));
    return TW_OK;
}

#define STATISTIC(name, wanted, doc)                                                               \
    {name, "Tensor input_tensor, *, " TW_MEMORY_OPTION, run_statistic, &(const statistic){wanted}, \
     doc}
#define COPY(name)                                                                                 \
    {name, "Tensor input_tensor", return_copy,                                                     \
     .doc = "Upstream's example of an op: a copy in DRAM."}
#define COPIES(name)                                                                               \
    {name, "Tensor input_tensor, bool return_output1, bool return_output2", return_copies,         \
     .doc = "Upstream's example of optional results: two copies in DRAM, or None for either.",     \
     .returns_list = true}

const tw_ttnn_op tw_eltwise_composite_ops[] = {
    STATISTIC("var_hw", VARIANCE, "The variance of each matrix, without Bessel's correction."),
    STATISTIC("std_hw", DEVIATION, "The square root of `var_hw`."),
    STATISTIC("normalize_hw", NORMALIZED, "Gives each matrix mean 0 and variance 1."),
    STATISTIC("normalize_global", NORMALIZED_GLOBALLY, "Gives the tensor mean 0 and variance 1."),
    COPY("prim.example"),
    COPY("composite_example"),
    COPIES("prim.example_multiple_return"),
    COPIES("composite_example_multiple_return"),
    {0},
};
