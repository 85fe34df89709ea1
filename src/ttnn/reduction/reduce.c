/* Reductions over any set of dimensions. The result is tiled. */
#include "base/numbers.h"
#include "tensor/axes.h"
#include "ttnn/formulas.h"
#include "ttnn/movement/tile_map.h"
#include "ttnn/operands.h"

typedef struct reduction {
    tw_fn fn;
    bool mean;
    const char *spread; /* of the variance and the deviation: a formula of the variance */
} reduction;

/* No dim, or an empty list, means all of them. */
static tw_status read_axes(tw_call *call, const char *name, int64_t rank, int32_t *out_axes)
{
    TW_TRY(tw_read_axes(call, name, rank, out_axes));
    if (rank == 0 && tw_fields_items(&call->args, name).count)
        return tw_call_warn(call, "a card refuses a dim for a tensor of rank 0; leave it out");
    return TW_OK;
}

/* Those before the two that tiles span. */
static int32_t outer_axes(int64_t rank)
{
    return (1 << tw_clamp(rank - 2, 0, TW_MAX_RANK)) - 1;
}

/* Values */

static tw_status compute_spread(tw_call *call, const reduction *row, const tw_view *input,
                                int32_t axes, double scalar, tw_tensor *result)
{
    int64_t count = tw_shape_count(&input->shape) / tw_max(tw_shape_count(&result->spec.shape), 1);
    int64_t divisor = count - tw_fields_flag(&call->args, "correction");
    TW_NEED(call, divisor > 0 || count == 0 || input->shape.rank == 0,
            "Reduction is performed on too few elements, yielding divisor of 0; pass "
            "correction=False");
    tw_view mean, squares;
    TW_TRY(tw_mean_over(call, input, NULL, axes, &mean));
    TW_TRY(tw_mean_over(call, input, &mean, axes, &squares));
    double factor = scalar * scalar * (double)count / (double)divisor;
    TW_TRY(tw_formula_store(
        call, TW_FORMULA(row->spread, {"squares", .view = &squares}, {"factor", TW_FLOAT(factor)}),
        result));
    if (count <= 1 || (divisor == count && scalar == 1))
        return TW_OK;
    return tw_call_warn(call,
                        "a card applies the correction and the scalar to the mean too, and so "
                        "is off unless the mean is near zero; pass correction=False and "
                        "scale the result");
}

static tw_status compute(tw_call *call, const reduction *row, const tw_view *input, int32_t axes,
                         tw_tensor *result)
{
    double scalar = tw_fields_number(&call->args, "scalar", 1);
    if (row->spread)
        return compute_spread(call, row, input, axes, scalar, result);
    tw_reduce_params params = {row->fn, row->mean, axes, result->spec.dtype};
    tw_op_args args = {&params, input, 1};
    if (scalar == 1)
        return tw_call_compute(call, &tw_op_reduce, &args, result);

    /* The scalar multiplies the input, so a negative one swaps the extremes. */
    if (scalar < 0 && row->fn != TW_FN_ADD)
        params.fn = row->fn == TW_FN_MAXIMUM ? TW_FN_MINIMUM : TW_FN_MAXIMUM;
    tw_view plain;
    params.dtype = TW_FLOAT32;
    TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, tw_shape_reduced(&input->shape, axes, true)},
                           &plain));
    TW_TRY(tw_call_run(call, &tw_op_reduce, &args, &plain));
    return tw_formula_store(
        call, TW_FORMULA("x * scalar", {"x", .view = &plain}, {"scalar", TW_FLOAT(scalar)}),
        result);
}

/* The card */

/* Only these add whole tiles. Otherwise an outer axis is first swapped into the tiles. */
static bool adds_tiles(const reduction *row, tw_dtype dtype)
{
    return row->fn == TW_FN_ADD && !row->mean && (dtype == TW_BFLOAT16 || dtype == TW_BFLOAT8_B);
}

/* Upstream reduces one axis at a time, from the last, but adds whole tiles first. *held is what its
 * last step reads, if not the input. */
static tw_status charge_steps(tw_call *call, const reduction *row, const tw_spec *like,
                              int32_t axes, tw_tensor **held)
{
    tw_shape shape = like->shape;
    int64_t rank = shape.rank, height = rank - 2;
    bool whole_tiles = adds_tiles(row, like->dtype);
    while (axes) {
        int32_t outer = whole_tiles ? axes & outer_axes(rank) : 0;
        int64_t axis = 31 - __builtin_clz((unsigned)(outer ? outer : axes));
        axes &= ~(1 << axis);
        bool swaps = axis < height && !whole_tiles;
        if (swaps)
            TW_TRY(tw_call_hold_next(call, like, tw_shape_swap(shape, axis, height), held));
        shape.dims[axis] = 1;
        if (swaps)
            TW_TRY(tw_call_hold_next(call, like, tw_shape_swap(shape, axis, height), held));
        if (axes)
            TW_TRY(tw_call_hold_next(call, like, shape, held));
    }
    return TW_OK;
}

/* `kept` is the result with keepdim, if that has yet to be copied into another shape. */
static tw_status charge_composite(tw_call *call, const reduction *row, const tw_spec *input,
                                  int32_t axes, const tw_spec *kept)
{
    tw_spec like = *input;
    like.memory = tw_fields_memory(&call->args, "memory_config", &input->memory);
    bool starts_in_tiles = axes & ~outer_axes(input->shape.rank);
    /* A tiled copy, the squares, or the negation whose maximum gives the minimum. */
    tw_tensor *held = NULL;
    if (row->spread || (starts_in_tiles && (input->layout != TW_TILED || row->fn == TW_FN_MINIMUM)))
        TW_TRY(tw_call_hold_next(call, &like, input->shape, &held));
    TW_TRY(charge_steps(call, row, &like, axes, &held));
    return kept ? tw_call_hold_next(call, &like, kept->shape, &held) : TW_OK;
}

static tw_status check_format(tw_call *call, const reduction *row, tw_dtype dtype)
{
    bool keeps_integers = !row->mean && tw_fields_number(&call->args, "scalar", 1) == 1;
    if (keeps_integers && dtype == TW_INT32)
        return tw_call_warn(call, "a card reduces no int32; cast the input to float32 first");
    if (keeps_integers && dtype == TW_UINT32)
        return TW_OK;
    return tw_need_operand_dtype(call, "input_tensor", TW_TAKES_WIDE_FLOATS);
}

static tw_status run_reduction(tw_call *call)
{
    const reduction *row = call->op->variant;
    tw_tensor *input = tw_first_operand(call), *result;
    const tw_shape *shape = &input->spec.shape;
    int32_t axes;
    TW_TRY(check_format(call, row, input->spec.dtype));
    TW_TRY(read_axes(call, "dim", shape->rank, &axes));
    for (int axis = 0; axis < shape->rank && row->fn != TW_FN_ADD; axis++)
        TW_NEED(call, shape->dims[axis] > 0 || !(axes >> axis & 1),
                "Expected reduction dim %d to have non-zero size", axis);
    if (adds_tiles(row, input->spec.dtype) && axes && !(axes & ~outer_axes(shape->rank)) &&
        tw_fields_number(&call->args, "scalar", 1) != 1)
        TW_TRY(tw_call_warn(call, "a card ignores the scalar unless one of the last two dimensions "
                                  "is summed; multiply the result instead"));

    bool is_trivial = shape->rank == 0 || tw_shape_count(shape) == 0;
    tw_spec spec = {input->spec.dtype,
                    tw_shape_reduced(shape, axes, tw_fields_flag(&call->args, "keepdim")),
                    is_trivial ? input->spec.layout : TW_TILED};
    tw_call_place(call, &input->spec, &spec);
    /* Only the input's sharding carries over; the memory_config chooses L1 or DRAM. */
    if (!is_trivial && !tw_memory_is_sharded(&input->spec.memory))
        spec.memory = (tw_memory_config){.buffer = spec.memory.buffer};
    tw_spec kept = {spec.dtype, tw_shape_reduced(shape, axes, true), TW_TILED};
    bool reshapes = !is_trivial && !tw_reshape_keeps_tiles(&kept, &spec.shape);
    if (!is_trivial)
        TW_TRY(charge_composite(call, row, &input->spec, axes, reshapes ? &kept : NULL));
    TW_TRY(tw_call_create(call, &spec, &result));
    size_t known_programs = call->device->programs.count;
    /* A tile of the input and one of the scaling factor. */
    TW_TRY(tw_call_stream(call, 2, spec.dtype, result));
    if (reshapes)
        TW_TRY(tw_keep_tile_map(call, &kept, &spec.shape, known_programs));

    tw_view view;
    TW_TRY(tw_call_view(call, input, &view));
    TW_TRY(compute(call, row, &view, axes, result));
    return tw_call_return(call, result);
}

/* Reduces outer axes, one program for each, into the tensor `output_name` or a new one. */
static tw_status reduce_tiles(tw_call *call, tw_fn fn, const char *output_name,
                              const tw_memory_config *memory)
{
    tw_tensor *input = tw_first_operand(call), *held = NULL;
    tw_tensor *result = tw_fields_tensor(&call->args, output_name);
    int32_t axes;
    TW_TRY(tw_call_need_tiles(call, input, call->args.schema->params[0].name));
    TW_TRY(read_axes(call, "dims", input->spec.shape.rank, &axes));
    TW_NEED(call, axes && !(axes & ~outer_axes(input->spec.shape.rank)),
            "dims must name dimensions of %s before the last two; ttnn.sum and ttnn.prod take a "
            "dim for those",
            tw_shape_text(&input->spec.shape).text);

    /* Whole tiles are combined, and a new result counts their padding as values. */
    tw_view view;
    TW_TRY(tw_call_view(call, input, &view));
    if (!result)
        view.shape = tw_spec_padded_shape(&input->spec);
    tw_spec spec = {view.dtype, view.shape, TW_TILED, .memory = *memory};
    for (int64_t axis = spec.shape.rank - 1; axis >= 0; axis--) {
        if (!(axes >> axis & 1))
            continue;
        spec.shape.dims[axis] = 1;
        if (axes & ((1 << axis) - 1))
            TW_TRY(tw_call_hold_next(call, &spec, spec.shape, &held));
        TW_TRY(tw_call_stream(call, 2, spec.dtype, input));
    }
    TW_TRY(tw_call_output(call, output_name, &spec, &result));
    TW_TRY(compute(call, &(reduction){fn}, &view, axes, result));
    return tw_call_return(call, result);
}

static tw_status fast_reduce_nc(tw_call *call)
{
    TW_TRY(tw_need_operand_dtype(call, "input", TW_TAKES_BFLOAT16 | TW_TAKES_BFLOAT8));
    TW_TRY(tw_need_operand_dtype(call, "output", TW_TAKES_BFLOAT16 | TW_TAKES_BFLOAT8));
    tw_memory_config memory = tw_fields_memory(&call->args, "memory_config", &tw_dram);
    return reduce_tiles(call, TW_FN_ADD, "output", &memory);
}

/* Upstream multiplies whole tiles, so it moves an axis that tiles span to the front, and back. */
static tw_status charge_product(tw_call *call, const tw_spec *like, int64_t axis)
{
    tw_shape moved = tw_shape_with_rank(&like->shape, tw_max(like->shape.rank, 4));
    axis += moved.rank - like->shape.rank;
    if (axis < moved.rank - 2)
        return TW_OK;
    if (moved.rank > 4)
        moved = tw_shape_swap(moved, axis, moved.rank - 3);
    for (; moved.rank == 4 && axis > 0; axis--)
        moved = tw_shape_swap(moved, axis, axis - 1);
    tw_tensor *operand = NULL, *product = NULL;
    TW_TRY(tw_call_hold_next(call, like, moved, &operand));
    moved.dims[moved.rank > 4 ? moved.rank - 3 : 0] = 1;
    return tw_call_hold_next(call, like, moved, &product);
}

static tw_status prod(tw_call *call)
{
    tw_tensor *input = tw_first_operand(call), *result;
    tw_spec spec = input->spec;
    bool keepdim = tw_fields_flag(&call->args, "keepdim");
    int32_t axes;
    TW_TRY(tw_call_need_floats(call, input, "input_tensor"));
    TW_TRY(read_axes(call, "dim", spec.shape.rank, &axes));
    spec.memory = tw_fields_memory(&call->args, "memory_config", &spec.memory);
    if (tw_fields_has(&call->args, "dim")) {
        TW_NEED(call, spec.shape.rank > 0, "Tensor has no dimensions; leave out dim");
        TW_TRY(charge_product(call, &spec, __builtin_ctz((unsigned)axes)));
    } else {
        TW_NEED(call, !keepdim,
                "Not possible to keepdim with all dimensions enabled, as this returns a scalar");
        TW_TRY(tw_need_operand_dtype(call, "input_tensor", TW_TAKES_BFLOAT16));
        TW_TRY(tw_need_operand_interleaved(call, "input_tensor"));
        tw_shape padded = tw_spec_padded_shape(&input->spec);
        if (tw_shape_count(&padded) != tw_shape_count(&spec.shape))
            TW_TRY(tw_call_warn(call, "a card multiplies the tile padding too; fill it with ones "
                                      "with ttnn.fill_implicit_tile_padding"));
    }
    spec = (tw_spec){spec.dtype, tw_shape_reduced(&spec.shape, axes, keepdim), TW_TILED};
    tw_call_place(call, &input->spec, &spec);
    TW_TRY(tw_call_create(call, &spec, &result));
    TW_TRY(tw_call_stream(call, 2, spec.dtype, result));
    tw_view view;
    TW_TRY(tw_call_view(call, input, &view));
    TW_TRY(compute(call, &(reduction){TW_FN_MUL}, &view, axes, result));
    return tw_call_return(call, result);
}

static tw_status prod_into(tw_call *call)
{
    const tw_tensor *input = tw_first_operand(call);
    if (tw_fields_items(&call->args, "dims").count == 0)
        return prod(call);
    TW_TRY(tw_call_need_floats(call, input, "input_tensor"));
    tw_memory_config memory = tw_fields_memory(&call->args, "memory_config", &input->spec.memory);
    return reduce_tiles(call, TW_FN_MUL, "output_tensor", &memory);
}

/* [N, H, W, C] becomes [N, 1, 1, C]. */
static tw_status global_avg_pool2d(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor"), *result;
    const tw_shape *shape = &input->spec.shape;
    TW_TRY(tw_call_need_floats(call, input, "input_tensor"));
    if (shape->rank != 4)
        return tw_refuse(call, "input_tensor must be [N, H, W, C], not %s",
                         tw_shape_text(shape).text);
    tw_spec spec = {.dtype = tw_fields_dtype(&call->args, "dtype", input->spec.dtype),
                    .shape = TW_SHAPE(shape->dims[0], 1, 1, shape->dims[3]),
                    .layout = TW_TILED};
    tw_call_place(call, &input->spec, &spec);
    TW_TRY(tw_call_create(call, &spec, &result));
    tw_view view;
    TW_TRY(tw_call_view(call, input, &view));
    TW_TRY(tw_call_stream(call, 2, view.dtype, result));
    TW_TRY(compute(call, &(reduction){TW_FN_ADD, .mean = true}, &view, 1 << 1 | 1 << 2, result));
    return tw_call_return(call, result);
}

/* `correction` matters only to the variance; upstream takes it everywhere. */
#define REDUCTION(name, what, ...)                                                                 \
    {name,                                                                                         \
     "Tensor input_tensor, int[]? dim=None, bool keepdim=False, *, "                               \
     "MemoryConfig? memory_config=None, ComputeKernelConfig? compute_kernel_config=None, "         \
     "float scalar=1.0, bool correction=True",                                                     \
     run_reduction, &(const reduction){__VA_ARGS__},                                               \
     "The " what " of scalar * input_tensor over dim, or over all dimensions."}

const tw_ttnn_op tw_reduction_ops[] = {
    REDUCTION("max", "maximum", TW_FN_MAXIMUM),
    REDUCTION("mean", "mean", TW_FN_ADD, .mean = true),
    REDUCTION("min", "minimum", TW_FN_MINIMUM),
    REDUCTION("std", "standard deviation", TW_FN_ADD, true, "sqrt(squares * factor)"),
    REDUCTION("sum", "sum", TW_FN_ADD),
    REDUCTION("var", "variance", TW_FN_ADD, true, "squares * factor"),
    {"prod",
     "Tensor input_tensor, int? dim=None, bool keepdim=False, *, MemoryConfig? memory_config=None",
     prod, .doc = "The product over dim, or over all dimensions."},
    {"prod",
     "Tensor input_tensor, Tensor output_tensor, *, int[] dims, MemoryConfig? memory_config=None",
     prod_into, .doc = "The product over dims, which come before the last two, in output_tensor."},
    {"experimental.fast_reduce_nc",
     "Tensor input, *, int[]? dims=None, Tensor? output=None, MemoryConfig? memory_config=None, "
     "ComputeKernelConfig? compute_kernel_config=None",
     fast_reduce_nc,
     .doc =
         "The sum over dims, which come before the last two. A new result has the padded shape."},
    {"global_avg_pool2d",
     "Tensor input_tensor, *, MemoryConfig? memory_config=None, DataType? dtype=None",
     global_avg_pool2d, .doc = "The mean of each channel of [N, H, W, C] over the image."},
    {0},
};
