/* Programs free the source after a reshape, so it must be a view exactly where upstream's is. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ttnn/movement/route.h"
#include "ttnn/movement/tile_map.h"

static tw_status refuse_volume(tw_call *call, const tw_shape *wanted)
{
    return tw_refuse(
        call, "Attempting to reshape between two shapes with different volumes: %s and %s",
        tw_shape_text(&tw_first_operand(call)->spec.shape).text, tw_shape_text(wanted).text);
}

/* Reads `shape`, or the four sizes of the older forms, and works out a -1. */
static tw_status read_shape(tw_call *call, tw_shape *out_shape)
{
    if (tw_fields_has(&call->args, "shape")) {
        TW_TRY(tw_fields_ints(&call->args, "shape", out_shape, call->err));
    } else {
        *out_shape = (tw_shape){.rank = 4};
        for (size_t i = 0; i < 4; i++)
            out_shape->dims[i] = tw_fields_at(&call->args, i + 1)->integer;
    }
    tw_shape wanted = *out_shape;
    int64_t *free_dim = NULL;
    for (int64_t axis = 0; axis < out_shape->rank; axis++) {
        if (out_shape->dims[axis] != -1)
            continue;
        if (free_dim)
            return tw_refuse(call, "Only one dimension can be inferred, but the shape is %s",
                             tw_shape_text(&wanted).text);
        free_dim = &out_shape->dims[axis];
        *free_dim = 1;
    }
    TW_TRY(tw_shape_check(out_shape, call->err));

    int64_t count = tw_shape_count(&tw_first_operand(call)->spec.shape),
            known = tw_shape_count(out_shape);
    if (free_dim && known > 0)
        *free_dim = count / known;
    if (tw_shape_count(out_shape) != count || (free_dim && known == 0))
        return refuse_volume(call, &wanted);
    return TW_OK;
}

static bool keeps_width(const tw_spec *from, const tw_shape *to)
{
    return tw_shape_back(&from->shape, -1) == tw_shape_back(to, -1);
}

/* Whether the same bytes hold the same values in the new shape. */
static bool keeps_bytes(const tw_spec *from, const tw_shape *to)
{
    return from->layout == TW_ROW_MAJOR || tw_shape_count(to) == 0 ||
           tw_reshape_keeps_tiles(from, to);
}

static tw_status return_view(tw_call *call, const tw_shape *shape)
{
    tw_tensor *input = tw_first_operand(call), *result;
    tw_spec spec = input->spec;
    spec.shape = *shape;
    /* A shard of whole rows keeps its bytes when the rows change their length. */
    tw_memory_config *memory = &spec.memory;
    int64_t width = tw_spec_matrix(&spec).width;
    if (memory->layout == TW_HEIGHT_SHARDED && width != tw_spec_matrix(&input->spec).width &&
        width > 0) {
        memory->shard_height = memory->shard_height * memory->shard_width / width;
        memory->shard_width = width;
    }
    TW_TRY(tw_spec_check(&spec, call->err));
    TW_TRY(tw_call_create_view(call, input, &spec, &result));
    return tw_call_return(call, result);
}

static tw_status return_copy(tw_call *call, const tw_shape *shape)
{
    tw_tensor *input = tw_first_operand(call);
    tw_memory_config memory = tw_wanted_memory(call, input), working = tw_interleaved(&memory);
    TW_TRY(tw_warn_of_dtype(call, input->spec.dtype, TW_TAKES_WORDS | TW_TAKES_BFLOAT8));
    tw_route route = tw_route_from(call, input);
    tw_route_interleave(&route);
    if (call->device && input->spec.dtype == TW_BFLOAT8_B)
        tw_route_cast(&route, TW_BFLOAT16);
    route.is_kept = true;
    tw_spec from = route.spec;
    size_t known_programs = call->device ? call->device->programs.count : 0;
    tw_route_move(&route, tw_digest_of_text("reshape"), shape, &working);
    if (route.status == TW_OK)
        route.status = tw_keep_tile_map(call, &from, shape, known_programs);
    tw_route_place(&route, &memory);
    tw_route_restore_format(&route);
    tw_view values;
    TW_TRY(tw_call_view(call, input, &values));
    return tw_route_return(&route, &values);
}

/* Where upstream only relabels the bytes, whether or not that keeps the values in order. */
static tw_status relabel(tw_call *call, const tw_shape *shape)
{
    const tw_spec *from = &tw_first_operand(call)->spec;
    if (keeps_bytes(from, shape))
        return return_view(call, shape);
    TW_TRY(tw_call_warn(call,
                        "upstream would relabel the tiles of %s as %s, which scrambles the "
                        "values; use ttnn.reshape on the device, or ROW_MAJOR_LAYOUT",
                        tw_shape_text(&from->shape).text, tw_shape_text(shape).text));
    return return_copy(call, shape);
}

static tw_status reshape_to(tw_call *call, const tw_shape *shape)
{
    tw_tensor *input = tw_first_operand(call);
    const tw_spec *from = &input->spec;
    if (tw_shape_equal(shape, &from->shape))
        return tw_call_return(call, input);
    if (!call->device || tw_shape_count(shape) == 0)
        return relabel(call, shape);
    tw_memory_config memory = tw_wanted_memory(call, input);
    bool is_view = keeps_width(from, shape) && keeps_bytes(from, shape) &&
                   tw_memory_is_sharded(&memory) == tw_memory_is_sharded(&from->memory) &&
                   (memory.buffer == TW_DRAM) == (from->memory.buffer == TW_DRAM);
    return is_view ? return_view(call, shape) : return_copy(call, shape);
}

static bool lies_within(const tw_shape *shape, const tw_shape *padded)
{
    for (int64_t back = -padded->rank; back < 0; back++)
        if (tw_shape_back(shape, back) > tw_shape_back(padded, back))
            return false;
    return shape->rank <= padded->rank;
}

/* For padding that the layout does not imply, in the input or in the result. */
static tw_status view_padded(tw_call *call, const tw_shape *shape, const tw_shape *padded)
{
    tw_tensor *input = tw_first_operand(call), *whole, *result;
    tw_spec stored = tw_tensor_stored_spec(input), spec = stored;
    spec.shape = *padded;
    if (tw_shape_count(padded) != tw_shape_count(&stored.shape) || !keeps_width(&stored, padded) ||
        !keeps_bytes(&stored, padded) || !lies_within(shape, padded))
        return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                       "padding %s to %s is implemented in Tilework only as a view of the %s that "
                       "the input holds",
                       tw_shape_text(shape).text, tw_shape_text(padded).text,
                       tw_shape_text(&stored.shape).text);
    TW_TRY(tw_call_create_view(call, input, &stored, &whole));
    TW_TRY(tw_call_create_view(call, whole, &spec, &result));
    tw_tensor_narrow(result, shape);
    return tw_call_return(call, result);
}

/* Whether `shape` is that of the input's values and padding together. */
static bool takes_in_padding(const tw_tensor *input, const tw_shape *shape)
{
    tw_spec stored = tw_tensor_stored_spec(input);
    int64_t count = tw_shape_check(shape, NULL) == TW_OK ? tw_shape_count(shape) : 0;
    return count > tw_shape_count(&input->spec.shape) && count == tw_shape_count(&stored.shape) &&
           keeps_width(&stored, shape) && keeps_bytes(&stored, shape);
}

/* Whether `shape` only turns the last rows or columns of the same tiles into padding. */
static bool gives_up_values(const tw_tensor *input, const tw_shape *shape)
{
    tw_spec spec = input->spec;
    spec.shape = *shape;
    if (input->padded.rank || tw_spec_check(&spec, NULL) != TW_OK ||
        tw_shape_count(shape) >= tw_shape_count(&input->spec.shape))
        return false;
    tw_shape before = tw_spec_padded_shape(&input->spec), after = tw_spec_padded_shape(&spec);
    return tw_shape_equal(&before, &after);
}

static tw_status reshape(tw_call *call)
{
    tw_shape shape;
    TW_TRY(tw_fields_ints(&call->args, "shape", &shape, call->err));
    if (takes_in_padding(tw_first_operand(call), &shape))
        return view_padded(call, &shape, &shape);
    if (!call->device && gives_up_values(tw_first_operand(call), &shape))
        return return_view(call, &shape);
    TW_TRY(read_shape(call, &shape));
    return reshape_to(call, &shape);
}

/* With another volume, this moves the line between values and padding in the same tiles. */
static tw_status reshape_padded(tw_call *call)
{
    const tw_spec *from = &tw_first_operand(call)->spec;
    tw_spec spec = *from;
    tw_shape padded;
    TW_TRY(tw_fields_shape(&call->args, "logical_shape", &spec.shape, call->err));
    TW_TRY(tw_fields_shape(&call->args, "padded_shape", &padded, call->err));
    spec.memory = tw_dram;
    tw_shape natural = tw_spec_padded_shape(&spec);
    bool keeps_volume = tw_shape_count(&spec.shape) == tw_shape_count(&from->shape);
    if ((!tw_shape_equal(&padded, &natural) && !tw_shape_equal(&padded, &spec.shape)) ||
        (tw_first_operand(call)->padded.rank && !keeps_volume))
        return view_padded(call, &spec.shape, &padded);

    tw_matrix before = tw_spec_matrix(from), after = tw_spec_matrix(&spec);
    if (keeps_volume)
        return reshape_to(call, &spec.shape);
    if (before.width != after.width || before.height < after.height || after.height == 0)
        return refuse_volume(call, &spec.shape);
    return return_view(call, &spec.shape);
}

static tw_status view(tw_call *call)
{
    const tw_spec *from = &tw_first_operand(call)->spec;
    tw_shape shape;
    TW_TRY(read_shape(call, &shape));
    if (!call->device && !tw_shape_equal(&shape, &from->shape))
        return tw_refuse(call, "View requires the tensor be stored on device; use ttnn.reshape");
    if (!keeps_width(from, &shape) || !keeps_bytes(from, &shape))
        return tw_refuse(call, "%s: %s cannot become %s; use ttnn.reshape",
                         keeps_width(from, &shape) ? "Invalid second last dims for TILED reshape"
                                                   : "The last dimension can not change in view",
                         tw_spec_text(from).text, tw_shape_text(&shape).text);
    return return_view(call, &shape);
}

static tw_status unchecked_view(tw_call *call)
{
    const tw_spec *from = &tw_first_operand(call)->spec;
    tw_shape shape;
    TW_TRY(read_shape(call, &shape));
    if (call->device && from->memory.layout != TW_HEIGHT_SHARDED && from->layout == TW_ROW_MAJOR &&
        !keeps_width(from, &shape) && tw_shape_count(&shape) > 0)
        TW_TRY(tw_call_warn(call, "a card keeps each row in a page of its own, so rows of another "
                                  "length would have wrong values; use ttnn.reshape"));
    return relabel(call, &shape);
}

static tw_status reshape_on_device(tw_call *call)
{
    tw_shape shape;
    TW_TRY(read_shape(call, &shape));
    return keeps_width(&tw_first_operand(call)->spec, &shape) ? relabel(call, &shape)
                                                              : return_copy(call, &shape);
}

static tw_status squeeze(tw_call *call)
{
    const tw_shape *from = &tw_first_operand(call)->spec.shape;
    tw_items dims = tw_fields_items(&call->args, "dim");
    unsigned named = tw_fields_has(&call->args, "dim") ? 0 : ~0U;
    for (size_t i = 0; i < dims.count; i++) {
        int64_t axis;
        TW_TRY(tw_axis_of(dims.items[i].integer, from->rank, &axis, call->err));
        if (named >> axis & 1)
            return tw_refuse(call, "dim %" PRId64 " appears multiple times in the list of dims",
                             axis);
        named |= 1U << axis;
    }
    tw_shape shape = {0};
    for (int64_t axis = 0; axis < from->rank; axis++)
        if (from->dims[axis] != 1 || !(named >> axis & 1))
            shape.dims[shape.rank++] = from->dims[axis];
    return reshape_to(call, &shape);
}

static tw_status unsqueeze(tw_call *call)
{
    const tw_shape *from = &tw_first_operand(call)->spec.shape;
    if (from->rank == TW_MAX_RANK)
        return tw_refuse(call, "%s has the highest rank already", tw_shape_text(from).text);
    int64_t axis;
    TW_TRY(tw_axis_of(tw_fields_int(&call->args, "dim"), from->rank + 1, &axis, call->err));
    tw_shape shape = tw_shape_insert(from, axis, 1);
    return reshape_to(call, &shape);
}

static tw_status unsqueeze_to_4d(tw_call *call)
{
    const tw_shape *from = &tw_first_operand(call)->spec.shape;
    if (from->rank > 4)
        return tw_refuse(call, "Tensor rank is greater than 4: %s", tw_shape_text(from).text);
    tw_shape shape = tw_shape_with_rank(from, 4);
    return reshape_to(call, &shape);
}

#define RESHAPE_OPTIONS                                                                            \
    "*, MemoryConfig? memory_config=None, float? pad_value=None, "                                 \
    "TileReshapeMapMode reshape_tile_mode|recreate_mapping_tensor=CACHE"

const tw_ttnn_op tw_reshape_ops[] = {
    {"reshape", "AnyTensor input_tensor, int[] shape, " RESHAPE_OPTIONS, reshape,
     .doc = "The same values in another shape, of which one size may be -1. It is a view if rows "
            "and tiles stay whole, and otherwise a copy.",
     .takes_tiny_tiles = true},
    {"reshape", "AnyTensor input_tensor, int[] logical_shape, int[] padded_shape, " RESHAPE_OPTIONS,
     reshape_padded, .doc = "Also turns values into tile padding, or padding into values.",
     .takes_tiny_tiles = true},
    {"reshape_on_device",
     "Tensor input_tensor, int W, int Z, int Y, int X, *, MemoryConfig? memory_config=None",
     reshape_on_device, .doc = "Reshapes to rank 4: a view if the last size stays, else a copy."},
    {"view", "AnyTensor input_tensor, int[] shape", view,
     .doc = "A reshape that shares the buffer, or else refuses.", .takes_tiny_tiles = true},
    {"experimental.view", "AnyTensor input_tensor, int[] shape", unchecked_view,
     .doc = "Gives the same buffer another shape.", .takes_tiny_tiles = true},
    {"experimental.view", "AnyTensor input_tensor, int N, int C, int H, int W", unchecked_view,
     .doc = "The same, with four sizes.", .takes_tiny_tiles = true},
    {"squeeze", "AnyTensor input_tensor, int[]? dim=None", squeeze,
     .doc = "Drops those of the named dimensions that have size 1; by default, all such.",
     .takes_tiny_tiles = true},
    {"unsqueeze", "AnyTensor input_tensor, int dim", unsqueeze,
     .doc = "Inserts a dimension of size 1.", .takes_tiny_tiles = true},
    {"unsqueeze_to_4D", "AnyTensor input_tensor|tensor", unsqueeze_to_4d,
     .doc = "Adds leading dimensions of size 1, up to rank 4.", .takes_tiny_tiles = true},
    {0},
};
