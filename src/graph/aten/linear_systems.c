/* Solutions, inverses and determinants. The LU factors that some of these ops give as further
 * results are not computed. */
#include "graph/aten/formulas.h"
#include "graph/aten/movement.h"
#include "ops/solve.h"

typedef struct solution {
    tw_value unknowns, pivots;
} solution;

static tw_value with_batch(tw_builder *builder, tw_value x, const tw_shape *batch)
{
    tw_shape shape = tw_shape_of(builder, x);
    return tw_emit_broadcast(builder, x, aten_splice(builder, shape, 0, shape.rank - 2, *batch));
}

/* A X = B, or X A = B unless "left". The batches broadcast. */
static solution solve(const aten_call *call, tw_solve_params params, tw_value a, tw_value b)
{
    tw_builder *builder = call->builder;
    tw_shape batch = tw_shape_of(builder, a), other = tw_shape_of(builder, b);
    batch.rank -= 2;
    other.rank -= 2;
    if (batch.rank < 0 || other.rank < 0 || !tw_shape_broadcast(&batch, &other, &batch))
        return (solution){
            tw_builder_fail(builder, TW_ERR_INVALID, "it needs matrices whose batches broadcast")};
    bool is_left = aten_int(call, "left", true);
    tw_value inputs[] = {with_batch(builder, a, &batch), with_batch(builder, b, &batch)};
    for (int i = 0; i < 2 && !is_left; i++)
        inputs[i] = aten_swap_axes(builder, inputs[i], -1, -2);
    tw_value first = tw_emit(builder, &tw_op_solve, &params, inputs, 2);
    tw_value unknowns = tw_emit_cast(builder, first, tw_dtype_of(builder, a));
    return (solution){is_left ? unknowns : aten_swap_axes(builder, unknowns, -1, -2),
                      first ? first + 1 : TW_NO_VALUE};
}

static tw_value over_pivots(tw_builder *builder, tw_value x, tw_fn fn)
{
    if (builder->status != TW_OK)
        return TW_NO_VALUE;
    int32_t last = 1 << (tw_shape_of(builder, x).rank - 1);
    x = aten_reduce(builder, x, (tw_reduce_params){fn, false, last, tw_dtype_of(builder, x)});
    return aten_drop_axes(builder, x, last);
}

/* Of A alone, whatever the batch of a right-hand side. */
static tw_value pivots_of(const aten_call *call, tw_value a)
{
    tw_shape shape = tw_shape_of(call->builder, a);
    tw_shape column = aten_int(call, "left", true) ? TW_SHAPE(tw_shape_back(&shape, -1), 1)
                                                   : TW_SHAPE(1, tw_shape_back(&shape, -1));
    tw_value zeros = aten_spread_number(call->builder, TW_INT(0), TW_FLOAT32, column);
    return solve(call, (tw_solve_params){0}, a, zeros).pivots;
}

/* LAPACK's report: the place of the first pivot of zero, from 1, or else 0. */
static void report_singularity(aten_call *call, size_t result, tw_value pivots)
{
    tw_builder *builder = call->builder;
    tw_shape shape = tw_shape_of(builder, pivots);
    int64_t size = tw_shape_back(&shape, -1);
    tw_value from_end = ATEN_FLOATS(builder, TW_INT32, "where(a == 0, c - b, 0)", TW_VALUE(pivots),
                                    TW_VALUE(aten_positions(builder, size)), TW_INT(size));
    from_end = over_pivots(builder, from_end, size ? TW_FN_MAXIMUM : TW_FN_ADD);
    tw_value info = ATEN_FORMULA(builder, TW_INT32, TW_INT32, "where(a, b + 1 - a, 0)",
                                 TW_VALUE(from_end), TW_INT(size));
    if (aten_int(call, "check_errors", false))
        tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                        "instead of 'check_errors', assert that the last result is zero");
    aten_set_result(call, result, info);
}

static tw_value solve_triangular(tw_builder *builder, aten_call *call)
{
    (void)builder;
    bool is_upper = !aten_int(call, "upper", true) == !aten_int(call, "left", true);
    tw_solve_params params = {is_upper ? TW_MATRIX_UPPER : TW_MATRIX_LOWER,
                              aten_int(call, "unitriangular", false) != 0};
    return solve(call, params, aten_tensor(call, "self"), aten_tensor(call, "B")).unknowns;
}

static tw_value solve_any(tw_builder *builder, aten_call *call)
{
    tw_value a = aten_tensor(call, "A"), b = aten_tensor(call, "B");
    tw_shape rows = tw_shape_of(builder, a), given = tw_shape_of(builder, b);
    rows.rank -= rows.rank > 0;
    bool is_vector = given.rank == 1 || tw_shape_equal(&rows, &given);
    solution found =
        solve(call, (tw_solve_params){0}, a, is_vector ? aten_insert_axis(builder, b, -1) : b);
    tw_shape pivots = tw_shape_of(builder, found.pivots);
    report_singularity(call, 3, tw_shape_equal(&pivots, &rows) ? found.pivots : pivots_of(call, a));
    return is_vector && found.pivots ? aten_drop_axes(builder, found.unknowns, 1 << pivots.rank)
                                     : found.unknowns;
}

static tw_value invert(tw_builder *builder, aten_call *call)
{
    tw_value a = aten_tensor(call, "A");
    tw_shape shape = tw_shape_of(builder, a);
    tw_value across = aten_positions(builder, tw_shape_back(&shape, -1));
    tw_value identity =
        ATEN_FORMULA(builder, TW_INT64, TW_FLOAT32, "a == b",
                     TW_VALUE(aten_lay_along(builder, across, 0, 2)), TW_VALUE(across));
    solution found = solve(call, (tw_solve_params){0}, a, identity);
    report_singularity(call, 1, found.pivots);
    return found.unknowns;
}

static tw_value determinant(tw_builder *builder, aten_call *call)
{
    tw_value a = aten_tensor(call, "A");
    return tw_emit_cast(builder, over_pivots(builder, pivots_of(call, a), TW_FN_MUL),
                        tw_dtype_of(builder, a));
}

static tw_value sign_and_logarithm(tw_builder *builder, aten_call *call)
{
    tw_value a = aten_tensor(call, "A"), pivots = pivots_of(call, a);
    tw_dtype dtype = tw_dtype_of(builder, a);
    tw_value logarithms = ATEN_FLOATS(builder, TW_FLOAT32, "log(abs(a))", TW_VALUE(pivots));
    aten_set_result(call, 1,
                    tw_emit_cast(builder, over_pivots(builder, logarithms, TW_FN_ADD), dtype));
    return over_pivots(builder, ATEN_FLOATS(builder, dtype, "sign(a)", TW_VALUE(pivots)),
                       TW_FN_MUL);
}

const aten_row tw_aten_linear_systems[] = {
    {"linalg_solve_triangular", "self B upper left unitriangular", solve_triangular},
    {"_linalg_solve_ex", "A B left check_errors", solve_any},
    {"linalg_inv_ex", "A check_errors", invert},
    {"_linalg_det", "A", determinant},
    {"_linalg_slogdet", "A", sign_and_logarithm},
    {0},
};
