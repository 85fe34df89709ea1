/* layer_norm and rms_norm, whole or in the two halves around an all-gather. */
#include "ops/normalize.h"
#include "ttnn/norm/norm.h"

/* A weight or a bias: the first row of a tiled tensor, or all of a row-major [..., W / 32, 32]. */
static tw_status read_vector(tw_call *call, const char *name, const tw_spec *input, tw_view *view)
{
    const tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    TW_TRY(tw_operand_view(call, name, NULL, view));
    if (!tensor)
        return TW_OK;
    TW_TRY(tw_call_need_floats(call, tensor, name));
    int64_t width = tw_shape_back(&input->shape, -1), padded = tw_round_up(width, TW_TILE_SIZE);
    if (input->shape.rank == 0)
        return tw_operand_view(call, name, &TW_SHAPE(1), view);
    if (tensor->spec.layout == TW_TILED) {
        TW_NEED(call, tw_shape_back(&view->shape, -2) <= TW_TILE_SIZE,
                "the height of a tiled %s must be TILE_HEIGHT (32) or less, but it is %s", name,
                tw_shape_text(&view->shape).text);
    } else {
        TW_NEED(call,
                tw_shape_back(&view->shape, -1) == TW_TILE_SIZE &&
                    tw_shape_count(&view->shape) == padded,
                "the last padded dim of a row-major %s needs to equal tile width: it is %s; "
                "reshape it to [1, 1, %" PRId64 ", 32], or use TILE_LAYOUT",
                name, tw_shape_text(&view->shape).text, padded / TW_TILE_SIZE);
        TW_TRY(tw_call_reshape_view(call, view, &TW_SHAPE(padded)));
    }
    TW_TRY(tw_norm_fit_width(call, name, width, view));
    for (int64_t axis = 0; axis + 1 < view->shape.rank; axis++)
        *view = tw_view_slice(view, axis, 0, 1, 1);
    return tw_call_reshape_view(call, view, &TW_SHAPE(width));
}

/* Gives the view of a tiled operand the logical height and the rank of the input, if their padded
 * rows match. */
static tw_status fit_rows(tw_call *call, const char *name, const tw_spec *input, tw_view *view)
{
    const tw_spec *spec = &tw_fields_tensor(&call->args, name)->spec;
    tw_shape own = tw_spec_padded_shape(spec), wanted = tw_spec_padded_shape(input);
    int64_t rank = input->shape.rank;
    own.dims[own.rank - 1] = wanted.dims[wanted.rank - 1];
    TW_NEED(call, tw_shape_equal(&own, &wanted) && spec->shape.rank == rank,
            "Input and %s shapes must match, but they are %s and %s", name,
            tw_shape_text(&input->shape).text, tw_shape_text(&spec->shape).text);
    if (rank > 1)
        view->shape.dims[rank - 2] = input->shape.dims[rank - 2];
    return TW_OK;
}

static tw_status read_operands(tw_call *call, const tw_spec *input,
                               tw_view views[TW_NORMALIZE_INPUT_COUNT])
{
    static const char name[] = "residual_input_tensor";
    const tw_tensor *weight = tw_fields_tensor(&call->args, "weight");
    const tw_tensor *bias = tw_fields_tensor(&call->args, "bias");
    TW_NEED(call, !weight || !bias || weight->spec.layout == bias->spec.layout,
            "Gamma and beta must have the same layout; convert the weight or the bias");
    TW_TRY(read_vector(call, "weight", input, &views[TW_NORMALIZE_WEIGHT]));
    TW_TRY(read_vector(call, "bias", input, &views[TW_NORMALIZE_BIAS]));
    const tw_shape *shape = input->shape.rank ? NULL : &TW_SHAPE(1);
    TW_TRY(tw_operand_view(call, "input_tensor", shape, &views[TW_NORMALIZE_INPUT]));

    tw_view *residual = &views[TW_NORMALIZE_RESIDUAL];
    TW_TRY(tw_operand_view(call, name, shape, residual));
    if (!tw_view_is_present(residual) || input->shape.rank == 0)
        return TW_OK;
    TW_TRY(tw_need_operand_layout(call, name, TW_TILED));
    TW_NEED(call,
            !tw_memory_is_sharded(&input->memory) ||
                tw_memory_equal(&tw_fields_tensor(&call->args, name)->spec.memory, &input->memory),
            "%s should have the same shard spec and memory config as a sharded input", name);
    TW_TRY(fit_rows(call, name, input, residual));
    return tw_norm_fit_width(call, name, tw_shape_back(&input->shape, -1), residual);
}

/* The statistics of a row lie in the first columns of tiles. A sharded op keeps the mean and then
 * the mean square. An interleaved one keeps the sum of squares and then the sum. */
typedef struct statistics_form {
    int64_t tiles, square_tile, mean_tile;
    double factor;
} statistics_form;

static statistics_form form_of(const tw_row_norm *norm, const tw_spec *input)
{
    int64_t tiles = tw_row_norm_statistics(norm);
    if (tw_memory_is_sharded(&input->memory))
        return (statistics_form){tiles, tiles - 1, 0, 1};
    return (statistics_form){tiles, 0, 1, (double)tw_shape_back(&input->shape, -1)};
}

static tw_status put_statistic(tw_call *call, const tw_view *x, const tw_view *centre,
                               double factor, int64_t tile, const tw_view *all)
{
    int64_t last = x->shape.rank - 1;
    tw_view column, target = tw_view_slice(all, last, tile * TW_TILE_SIZE, TW_TILE_SIZE, 1);
    TW_TRY(tw_mean_over(call, x, centre, 1 << last, &column));
    TW_TRY(tw_formula_view(
        call, TW_FORMULA("mean * factor", {"mean", .view = &column}, {"factor", TW_FLOAT(factor)}),
        &column));
    tw_pad_params params = {0};
    params.after[last] = TW_TILE_SIZE - 1;
    return tw_call_run(call, &tw_op_pad, &(tw_op_args){&params, &column, 1}, &target);
}

static tw_status compute_statistics(tw_call *call, const tw_row_norm *norm, tw_view *views,
                                    tw_tensor *result)
{
    tw_tensor *input = tw_first_operand(call);
    tw_view *x = &views[TW_NORMALIZE_INPUT], *residual = &views[TW_NORMALIZE_RESIDUAL], all, zero;
    if (tw_view_is_present(residual)) {
        TW_TRY(tw_formula_view(
            call, TW_FORMULA("x + residual", {"x", .view = x}, {"residual", .view = residual}), x));
        /* The second half finds the sum in the input. */
        TW_TRY(tw_call_copy(call, x, input));
        input->buffer->is_dry |= call->is_dry;
        if (!tw_memory_is_sharded(&input->spec.memory))
            TW_TRY(tw_call_warn(call, "a card ignores the residual of an interleaved input; add it "
                                      "first"));
    }
    statistics_form form = form_of(norm, &input->spec);
    TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, result->spec.shape}, &all));
    TW_TRY(tw_formula_view(call, (tw_formula){"0"}, &zero));
    TW_TRY(put_statistic(call, x, &zero, form.factor, form.square_tile, &all));
    if (norm->removes_mean)
        TW_TRY(put_statistic(call, x, NULL, form.factor, form.mean_tile, &all));
    return tw_call_copy(call, &all, result);
}

static tw_status apply_statistics(tw_call *call, const tw_row_norm *norm, const tw_view *views,
                                  tw_tensor *result)
{
    const tw_spec *input = &tw_first_operand(call)->spec;
    statistics_form form = form_of(norm, input);
    tw_view stats, square, mean = {0}, variance;
    TW_TRY(tw_operand_view(call, "stats", NULL, &stats));
    TW_TRY(fit_rows(call, "stats", input, &stats));
    int64_t last = stats.shape.rank - 1, tiles = tw_div_up(stats.shape.dims[last], TW_TILE_SIZE);
    TW_NEED(call, tiles > 0 && tiles % form.tiles == 0,
            "Stats is expected to have %" PRId64 " tiles for each device in its last dimension, "
            "but it is %s",
            form.tiles, tw_shape_text(&stats.shape).text);
    int64_t devices = tiles / form.tiles, step = form.tiles * TW_TILE_SIZE;
    tw_view columns = tw_view_slice(&stats, last, form.square_tile * TW_TILE_SIZE, devices, step);
    TW_TRY(tw_mean_over(call, &columns, NULL, 1 << last, &square));
    tw_binding factor = {"factor", TW_FLOAT(form.factor)};
    if (norm->removes_mean) {
        columns = tw_view_slice(&stats, last, form.mean_tile * TW_TILE_SIZE, devices, step);
        TW_TRY(tw_mean_over(call, &columns, NULL, 1 << last, &mean));
        TW_TRY(tw_formula_view(call, TW_FORMULA("mean / factor", {"mean", .view = &mean}, factor),
                               &mean));
    }
    TW_TRY(tw_formula_view(call,
                           TW_FORMULA("maximum(squares / factor - mean * mean, 0)",
                                      {"squares", .view = &square}, factor,
                                      {"mean", TW_FLOAT(0), &mean}),
                           &variance));
    return tw_norm_by_moments(call, &views[TW_NORMALIZE_INPUT], &mean, &variance,
                              tw_fields_number(&call->args, "epsilon", 0),
                              &views[TW_NORMALIZE_WEIGHT], &views[TW_NORMALIZE_BIAS], result);
}

static tw_status place_result(tw_call *call, const tw_row_norm *norm, tw_tensor *input,
                              tw_tensor **out_result)
{
    const tw_memory_config *own = &input->spec.memory;
    tw_spec spec = {tw_fields_dtype(&call->args, "dtype", input->spec.dtype), input->spec.shape,
                    TW_TILED};
    tw_call_place(call, &input->spec, &spec);
    TW_TRY(tw_row_norm_check_config(call, &spec.memory));
    tw_fields config = tw_fields_config(&call->args, "program_config");
    if (norm->stage == TW_NORM_BEFORE_GATHER) {
        int64_t width = tw_row_norm_statistics(norm) * TW_TILE_SIZE;
        spec.shape.dims[spec.shape.rank - 1] = width;
        spec.memory = *own;
        if (tw_memory_is_sharded(own)) {
            tw_grid first = tw_cores_bounds(&own->cores).first;
            tw_core_set core = {0};
            tw_cores_add(&core, (tw_core_range){first, first});
            spec.dtype = TW_BFLOAT16;
            tw_spec_spread(&spec, &core);
        }
    } else if (tw_memory_is_sharded(own) && tw_fields_flag(&config, "inplace")) {
        input->buffer->is_dry |= call->is_dry;
        *out_result = input;
        return TW_OK;
    }
    return tw_call_create(call, &spec, out_result);
}

static tw_status row_norm(tw_call *call)
{
    const tw_row_norm *norm = call->op->variant;
    tw_tensor *input = tw_first_operand(call), *result;
    tw_spec spec = input->spec;
    TW_TRY(tw_need_operand_dtype(call, "input_tensor", TW_TAKES_WIDE_FLOATS));
    TW_NEED(call,
            norm->stage == TW_NORM_WHOLE || (spec.shape.rank == 4 && tw_shape_count(&spec.shape)),
            "input_tensor must have rank 4 and not be empty, but it is %s",
            tw_shape_text(&spec.shape).text);
    TW_NEED(call, spec.shape.rank > 0 || !norm->removes_mean,
            "LayerNorm operation not supported for 0D tensors");
    if (spec.shape.rank == 0 || tw_shape_count(&spec.shape) == 0) {
        tw_call_place(call, &input->spec, &spec);
        TW_TRY(tw_call_create(call, &spec, &result));
        if (spec.shape.rank > 0)
            return tw_call_return(call, result);
    } else {
        TW_TRY(tw_need_operand_layout(call, "input_tensor", TW_TILED));
        TW_TRY(place_result(call, norm, input, &result));
    }

    tw_view views[TW_NORMALIZE_INPUT_COUNT];
    TW_TRY(read_operands(call, &input->spec, views));
    if (spec.shape.rank > 0)
        TW_TRY(tw_row_norm_charge(call, &result->spec));
    if (spec.shape.rank > 0 && tw_shape_back(&spec.shape, -1) % TW_TILE_SIZE)
        TW_TRY(tw_call_warn(call, "a card counts the tile padding of a row as values, so it is "
                                  "off unless the last dimension is a multiple of 32"));
    if (norm->stage == TW_NORM_BEFORE_GATHER) {
        TW_TRY(compute_statistics(call, norm, views, result));
    } else if (norm->stage == TW_NORM_AFTER_GATHER) {
        TW_TRY(apply_statistics(call, norm, views, result));
    } else {
        tw_normalize_params params = {tw_fields_number(&call->args, "epsilon", 0),
                                      norm->removes_mean, spec.dtype};
        tw_op_args args = {&params, views, TW_NORMALIZE_INPUT_COUNT};
        TW_TRY(tw_call_compute(call, &tw_op_normalize, &args, result));
    }
    return tw_call_return(call, result);
}

#define AFFINE "float epsilon=1e-12, Tensor? weight=None, Tensor? bias=None, "
#define RESIDUAL "Tensor? residual_input_tensor=None, "
#define CONFIGS                                                                                    \
    "MemoryConfig? memory_config=None, LayerNormProgramConfig? program_config=None, "              \
    "ComputeKernelConfig? compute_kernel_config=None"
#define DISTRIBUTED CONFIGS ", LayerNormDistributedProgramConfig? distributed_program_config=None"
#define WHOLE "Tensor input_tensor, *, " AFFINE RESIDUAL CONFIGS
#define BEFORE "Tensor input_tensor, *, DataType dtype=bfloat16, " RESIDUAL DISTRIBUTED
#define AFTER "Tensor input_tensor, Tensor stats, *, " AFFINE "DataType? dtype=None, " DISTRIBUTED
#define GRID ", bool? use_2d_core_grid=None"

const tw_ttnn_op tw_row_norm_ops[] = {
    {"layer_norm", WHOLE, row_norm, &(const tw_row_norm){true, TW_NORM_WHOLE},
     "(x - mean) / sqrt(variance + epsilon) * weight + bias over each row of x = input + "
     "residual."},
    {"rms_norm", WHOLE, row_norm, &(const tw_row_norm){false, TW_NORM_WHOLE},
     "x / sqrt(mean(x^2) + epsilon) * weight + bias over each row of x = input + residual."},
    {"layer_norm_pre_all_gather", BEFORE, row_norm,
     &(const tw_row_norm){true, TW_NORM_BEFORE_GATHER},
     "Two statistics of each row, in columns 0 and 32: the sums of x^2 and of x, or for a sharded "
     "input the means of x and of x^2. A residual is first added to the input, in place."},
    {"rms_norm_pre_all_gather", BEFORE GRID, row_norm,
     &(const tw_row_norm){false, TW_NORM_BEFORE_GATHER},
     "The sum of x^2 over each row, or for a sharded input its mean, in column 0. A residual is "
     "first added to the input, in place."},
    {"layer_norm_post_all_gather", AFTER, row_norm,
     &(const tw_row_norm){true, TW_NORM_AFTER_GATHER},
     "layer_norm of a part of each row, by the statistics of all parts side by side."},
    {"rms_norm_post_all_gather", AFTER GRID, row_norm,
     &(const tw_row_norm){false, TW_NORM_AFTER_GATHER},
     "rms_norm of a part of each row, by the statistics of all parts side by side."},
    {0},
};
