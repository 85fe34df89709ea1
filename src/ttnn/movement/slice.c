/* Taking a box out of a tensor, and writing one into it. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ttnn/movement/route.h"

typedef struct box {
    tw_shape starts, ends, steps;
} box;

static tw_status read_steps(tw_call *call, int64_t rank, tw_shape *out_steps)
{
    *out_steps = tw_shape_with_rank(&(tw_shape){0}, rank);
    if (tw_fields_has(&call->args, "slice_step"))
        TW_TRY(tw_read_per_axis(call, "slice_step", rank, out_steps));
    for (int64_t axis = 0; axis < rank; axis++)
        if (out_steps->dims[axis] <= 0)
            return tw_refuse(call, "Step must be positive, not %" PRId64, out_steps->dims[axis]);
    return TW_OK;
}

static tw_status read_box(tw_call *call, const tw_shape *shape, box *out_box)
{
    *out_box = (box){0};
    TW_TRY(tw_read_per_axis(call, "slice_start", shape->rank, &out_box->starts));
    TW_TRY(tw_read_per_axis(call, "slice_end", shape->rank, &out_box->ends));
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        int64_t *start = &out_box->starts.dims[axis], *end = &out_box->ends.dims[axis];
        *start += *start < 0 ? shape->dims[axis] : 0;
        *end += *end < 0 ? shape->dims[axis] : 0;
    }
    return read_steps(call, shape->rank, &out_box->steps);
}

static bool is_strided(const box *b)
{
    for (int64_t axis = 0; axis < b->steps.rank; axis++)
        if (b->steps.dims[axis] != 1)
            return true;
    return false;
}

/* The first axis on which the box does not lie in `limits`; otherwise -1. */
static int64_t axis_outside(const box *b, const tw_shape *limits)
{
    for (int64_t axis = 0; axis < limits->rank; axis++)
        if (b->starts.dims[axis] < 0 || b->starts.dims[axis] > b->ends.dims[axis] ||
            b->ends.dims[axis] > limits->dims[axis])
            return axis;
    return -1;
}

static tw_status check_inside(tw_call *call, const box *b, const tw_shape *limits)
{
    if (axis_outside(b, limits) < 0)
        return TW_OK;
    return tw_refuse(call,
                     "Ends must be less than or equal to the shape of the tensor, and not before "
                     "the starts: %s to %s does not lie in %s",
                     tw_shape_text(&b->starts).text, tw_shape_text(&b->ends).text,
                     tw_shape_text(limits).text);
}

/* Cuts the box to the view, as Python does. */
static tw_view view_of_box(tw_view view, const box *b)
{
    for (int64_t axis = 0; axis < view.shape.rank; axis++) {
        int64_t size = view.shape.dims[axis], step = tw_min(b->steps.dims[axis], size + 1);
        int64_t start = tw_clamp(b->starts.dims[axis], 0, size);
        int64_t length = tw_clamp(b->ends.dims[axis], start, size) - start;
        view = tw_view_slice(&view, axis, length ? start : 0, tw_div_up(length, step), step);
    }
    return view;
}

/* Otherwise upstream goes through row-major layout. */
static bool takes_whole_tiles(const tw_spec *spec, const box *b)
{
    tw_tile tile = tw_spec_unit(spec);
    return spec->layout == TW_TILED && spec->shape.rank >= 2 && !is_strided(b) &&
           !tw_memory_is_sharded(&spec->memory) &&
           tw_shape_back(&b->starts, -2) % tile.height == 0 &&
           tw_shape_back(&b->starts, -1) % tile.width == 0;
}

static tw_status warn_of_slice(tw_call *call, const tw_spec *spec, const box *b, bool untilizes)
{
    if (is_strided(b) && !call->device)
        return tw_call_warn(call, "Host tensors cannot be accessed with non-unit stride upstream");
    if (is_strided(b) && (tw_memory_is_sharded(&spec->memory) || spec->dtype == TW_BFLOAT8_B))
        return tw_call_warn(call, "Strided slice is not supported on a card for sharded or "
                                  "bfloat8_b tensors; convert the tensor first");
    return untilizes ? tw_warn_of_dtype(call, spec->dtype, ~TW_TAKES_UINT16) : TW_OK;
}

static tw_status return_slice(tw_call *call, const box *b)
{
    tw_tensor *input = tw_first_operand(call);
    const tw_spec *spec = &input->spec;
    tw_view values;
    TW_TRY(tw_call_view(call, input, &values));
    bool by_tiles = call->device && takes_whole_tiles(spec, b);
    /* A card's slice of tiles may reach into their padding. */
    tw_shape padded = tw_tensor_padded_shape(input);
    if (by_tiles && padded.rank == spec->shape.rank && axis_outside(b, &padded) < 0)
        values.shape = padded;
    int64_t outside = axis_outside(b, &values.shape);
    if (outside >= 0)
        TW_TRY(tw_call_warn(call,
                            "a card would refuse %" PRId64 ":%" PRId64 " on dimension %" PRId64
                            " of %s; keep 0 <= start <= end <= size",
                            b->starts.dims[outside], b->ends.dims[outside], outside,
                            tw_shape_text(&spec->shape).text));
    values = view_of_box(values, b);

    tw_memory_config memory = tw_wanted_memory(call, input);
    bool has_output = tw_fields_has(&call->args, "output_tensor");
    if (tw_shape_equal(&values.shape, &spec->shape) && values.offset == 0 && !has_output)
        return tw_return_unmoved(call, input, &memory);

    bool untilizes = call->device && spec->layout == TW_TILED && !by_tiles && !has_output;
    TW_TRY(warn_of_slice(call, spec, b, untilizes));
    tw_route route = tw_route_from(call, input);
    if (untilizes)
        tw_route_untilize_to(&route, tw_memory_is_sharded(&memory) ? &spec->memory : &memory);
    route.is_kept = true;
    tw_route_move_into(&route, tw_program_key("slice", b, sizeof *b), &values.shape, &memory,
                       "output_tensor");
    if (untilizes)
        tw_route_restore_format(&route);
    return tw_route_return(&route, &values);
}

static tw_status slice(tw_call *call)
{
    box b;
    TW_TRY(read_box(call, &tw_first_operand(call)->spec.shape, &b));
    return return_slice(call, &b);
}

/* Zeros in a dry run. */
static tw_status read_bounds(tw_call *call, const char *name, tw_shape *out_bounds)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    *out_bounds = (tw_shape){.rank = tw_first_operand(call)->spec.shape.rank};
    if (!tw_shape_equal(&tensor->spec.shape, &TW_SHAPE(out_bounds->rank)))
        return tw_refuse(call, "%s must be in 1D shape with a value for each dimension, not %s",
                         name, tw_shape_text(&tensor->spec.shape).text);
    tw_view from, to = tw_view_dense(out_bounds->dims, (tw_type){TW_INT64, tensor->spec.shape});
    TW_TRY(tw_call_view(call, tensor, &from));
    return tw_call_copy_view(call, &from, &to);
}

/* On tiles a card reads the starts as it runs, so the shape must follow from other arguments. */
static tw_status slice_by_tensors(tw_call *call)
{
    tw_tensor *input = tw_first_operand(call);
    tw_shape shape = input->spec.shape;
    box b = {0};
    TW_TRY(read_bounds(call, "starts", &b.starts));
    TW_TRY(read_bounds(call, "ends", &b.ends));
    TW_TRY(read_steps(call, shape.rank, &b.steps));
    if (input->spec.layout != TW_TILED || is_strided(&b)) {
        if (call->is_dry)
            return tw_refuse(call, "the result's shape depends on values, which a dry run lacks");
        return return_slice(call, &b);
    }

    if (!tw_fields_has(&call->args, "slice_dim") || !tw_fields_has(&call->args, "num_devices"))
        return tw_refuse(call, "slice_dim and num_devices must be provided for device-only tensor "
                               "args slice");
    int64_t axis, parts = tw_fields_int(&call->args, "num_devices");
    TW_TRY(tw_read_axis(call, "slice_dim", input, &axis));
    if (parts == 0 || shape.dims[axis] % parts)
        return tw_refuse(call,
                         "Input dimension %" PRId64 " of %s must be evenly divisible by "
                         "num_devices (%" PRId64 ")",
                         axis, tw_shape_text(&shape).text, parts);
    shape.dims[axis] /= parts;
    for (int64_t i = 0; i < shape.rank; i++)
        b.ends.dims[i] = b.starts.dims[i] + shape.dims[i];
    TW_TRY(check_inside(call, &b, &input->spec.shape));

    tw_view values;
    TW_TRY(tw_call_view(call, input, &values));
    values = view_of_box(values, &b);
    tw_memory_config memory = tw_wanted_memory(call, input);
    tw_route route = tw_route_from(call, input);
    tw_route_move_into(&route, tw_digest_of_text("slice"), &shape, &memory, "output_tensor");
    return tw_route_return(&route, &values);
}

/* The first values of a sharded [1, 1, rows, channels], as the box `shape`. If it has the rows for
 * that, tiles hold each line of the box padded to their height. */
static tw_status unflatten(tw_call *call, tw_view *values, const tw_shape *shape)
{
    tw_shape held = *shape;
    int64_t lines = held.dims[0] * held.dims[1], padded = tw_round_up(held.dims[2], TW_TILE_SIZE);
    if (tw_view_is_tiled(values) && values->shape.dims[2] >= lines * padded)
        held.dims[2] = padded;
    if (values->shape.dims[2] < lines * held.dims[2] || values->shape.dims[3] < held.dims[3])
        return TW_OK;
    values->shape = TW_SHAPE(1, 1, lines * held.dims[2], held.dims[3]);
    TW_TRY(tw_call_reshape_view(call, values, &held));
    values->shape = *shape;
    return TW_OK;
}

static tw_status write_box(tw_call *call, const tw_view *values, tw_tensor *output, const box *b)
{
    tw_view whole, staged;
    TW_TRY(tw_call_view(call, output, &whole));
    /* Shared exponents are chosen anew, and a buffer may not be read while it is written. */
    bool stages =
        tw_dtype_is_block(whole.dtype) || tw_first_operand(call)->buffer == output->buffer;
    if (stages) {
        TW_TRY(tw_call_scratch(call, tw_view_type(&whole), &staged));
        TW_TRY(tw_call_copy_view(call, &whole, &staged));
    }
    tw_view target = view_of_box(stages ? staged : whole, b);
    TW_TRY(tw_call_copy_view(call, values, &target));
    return stages ? tw_call_copy(call, &staged, output) : TW_OK;
}

static tw_status slice_write(tw_call *call)
{
    tw_tensor *input = tw_first_operand(call),
              *output = tw_fields_tensor(&call->args, "output_tensor");
    if (tw_memory_is_sharded(&output->spec.memory))
        return tw_refuse(call, "Slice Write currently doesn't support sharded output tensors");
    box b;
    TW_TRY(read_box(call, &output->spec.shape, &b));
    TW_TRY(check_inside(call, &b, &output->spec.shape));
    tw_shape shape = view_of_box(tw_spec_view(&output->spec, NULL), &b).shape;
    if (tw_shape_count(&shape) == 0)
        return tw_call_return(call, output);

    tw_view values;
    TW_TRY(tw_call_view(call, input, &values));
    bool is_sharded = tw_memory_is_sharded(&input->spec.memory);
    if (is_sharded && shape.rank == 4 && values.shape.rank == 4 &&
        values.shape.dims[0] * values.shape.dims[1] == 1)
        TW_TRY(unflatten(call, &values, &shape));
    if (!tw_shape_equal(&values.shape, &shape))
        return tw_refuse(call,
                         "Size of the slice being written %s should match the size of the input "
                         "tensor %s",
                         tw_shape_text(&shape).text, tw_shape_text(&values.shape).text);

    tw_route from = tw_route_from(call, input), to = tw_route_from(call, output);
    if (!is_sharded) {
        tw_route_untilize(&from);
        TW_TRY(from.status);
        tw_route_untilize(&to);
        TW_TRY(to.status);
    }
    TW_TRY(tw_call_cache_program(call, tw_program_key("slice_write", &b, sizeof b)));
    TW_TRY(tw_call_output(call, "output_tensor", &output->spec, &output));
    TW_TRY(tw_call_stream(call, 1, input->spec.dtype, output));
    TW_TRY(write_box(call, &values, output, &b));
    return tw_call_return(call, output);
}

static tw_status padded_slice(tw_call *call)
{
    tw_tensor *input = tw_first_operand(call);
    tw_memory_config memory = tw_wanted_memory(call, input);
    if (input->spec.shape.rank != 4)
        return tw_refuse(call, "Only 4D tensors are supported for padded_slice");
    if (tw_memory_is_sharded(&input->spec.memory) || !tw_memory_has_shard_spec(&memory))
        return tw_refuse(call, "Output Memory Config must be sharded, and the input interleaved; "
                               "otherwise use ttnn.slice");
    box b;
    TW_TRY(read_box(call, &input->spec.shape, &b));
    if (is_strided(&b))
        return tw_refuse(call, "Steps != 1 are not supported for padded_slice");
    tw_view values;
    TW_TRY(tw_call_view(call, input, &values));
    if (input->spec.layout == TW_ROW_MAJOR && memory.shard_width == values.shape.dims[3] &&
        !tw_fields_has(&call->args, "output_tensor") && tw_shape_equal(&b.ends, &values.shape) &&
        tw_shape_equal(&b.starts, &TW_SHAPE(0, 0, 0, 0)))
        return tw_return_unmoved(call, input, &memory);

    values.shape = tw_tensor_padded_shape(input);
    TW_TRY(check_inside(call, &b, &values.shape));
    values = view_of_box(values, &b);
    const int64_t *dims = values.shape.dims;
    tw_shape flat = TW_SHAPE(1, 1, dims[0] * dims[1] * dims[2], dims[3]), shape = flat;
    if (memory.layout == TW_HEIGHT_SHARDED)
        shape.dims[3] = tw_max(flat.dims[3], memory.shard_width);
    else if (memory.layout == TW_WIDTH_SHARDED)
        shape.dims[2] = tw_max(flat.dims[2], memory.shard_height);
    tw_pad_params params = {.after = {0, 0, shape.dims[2] - flat.dims[2], shape.dims[3] - dims[3]}};
    if (tw_fields_has(&call->args, "pad_value"))
        TW_TRY(tw_call_scalar(call, tw_fields_get(&call->args, "pad_value"), values.dtype,
                              &params.value));
    TW_TRY(tw_call_reshape_view(call, &values, &flat));

    tw_route route = tw_route_from(call, input);
    tw_type type = {tw_dtype_is_block(input->spec.dtype) ? TW_BFLOAT16 : input->spec.dtype, shape};
    tw_route_move_to_rows(&route, tw_program_key("padded_slice", &b, sizeof b), type, &memory);
    return tw_route_return_result(&route, &tw_op_pad, &(tw_op_args){&params, &values, 1});
}

#define OPTIONS                                                                                    \
    "int[]? slice_step|steps=None, *, MemoryConfig? memory_config=None, "                          \
    "Tensor? output_tensor=None, float? pad_value=None"

const tw_ttnn_op tw_slice_ops[] = {
    {"slice", "AnyTensor input_tensor, int[] slice_start|starts, int[] slice_end|ends, " OPTIONS,
     slice, .doc = "A copy of start:end:step on each dimension.", .takes_tiny_tiles = true},
    {"slice",
     "Tensor input_tensor, AnyTensor starts, AnyTensor ends, " OPTIONS
     ", size? slice_dim=None, size? num_devices=None",
     slice_by_tensors,
     .doc = "With the bounds in tensors. Of tiles it takes one of num_devices equal parts of "
            "slice_dim, from `starts`."},
    {"slice_write",
     "Tensor input_tensor, Tensor output_tensor, size[] slice_start|start, size[] slice_end|end, "
     "size[] slice_step|step",
     slice_write, .doc = "Writes the input into start:end:step of output_tensor, in place."},
    {"padded_slice",
     "Tensor input_tensor, int[] slice_start|padded_slice_start, int[] slice_end|padded_slice_end, "
     "int[]? slice_step|padded_slice_step=None, *, MemoryConfig memory_config, "
     "Tensor? output_tensor=None, float? pad_value=None",
     padded_slice,
     .doc = "A slice of [N, H, W, C] as sharded row-major [1, 1, rows, C], padded to the shards."},
    {0},
};
