/* Ops between rows and tiles. */

#include "base/numbers.h"
#include "ttnn/checks.h"
#include "ttnn/core/core.h"

static tw_dtype row_dtype(const tw_call *call, tw_dtype dtype)
{
    if (!tw_dtype_is_block(dtype))
        return dtype;
    return call->device ? TW_BFLOAT16 : TW_FLOAT32;
}

/* The tensor's spec in a layout, with the call's dtype. */
static tw_spec spec_in(const tw_call *call, const tw_tensor *tensor, tw_layout layout)
{
    tw_spec spec = tensor->spec;
    spec.layout = layout;
    spec.dtype = layout == TW_TILED ? tw_fields_dtype(&call->args, "dtype", spec.dtype)
                                    : row_dtype(call, spec.dtype);
    spec.memory =
        call->device ? tw_fields_memory(&call->args, "memory_config", &spec.memory) : tw_dram;
    return spec;
}

static bool is_whole_tiles(const tw_shape *shape, tw_spec spec)
{
    spec.layout = TW_TILED;
    tw_tile tile = tw_spec_unit(&spec);
    return tw_shape_back(shape, -2) % tile.height == 0 &&
           tw_shape_back(shape, -1) % tile.width == 0;
}

static tw_status check_rows(tw_call *call, const tw_spec *from)
{
    if (from->layout != TW_ROW_MAJOR)
        return tw_refuse(call, "Can only tilize row major data, not %s", tw_spec_text(from).text);
    if (from->dtype == TW_UINT8)
        return tw_refuse(call, "data type must be bfloat16, float32, uint32, int32, or uint16");
    return TW_OK;
}

/* Each of upstream's two programs takes one kind of shards, and keeps the memory layout. */
static tw_status check_tilize(tw_call *call, const tw_spec *from, const tw_spec *to,
                              tw_memory_layout sharding)
{
    TW_TRY(check_rows(call, from));
    const tw_memory_config *memory = &from->memory;
    if (tw_memory_is_sharded(memory) && memory->layout != sharding)
        return tw_refuse(call,
                         "Input tensor memory layout must be %s or INTERLEAVED but got %s; use "
                         "ttnn.sharded_to_interleaved first",
                         tw_memory_layout_names[sharding], tw_memory_layout_names[memory->layout]);
    if (to->memory.layout != memory->layout)
        return tw_refuse(call,
                         "Output memory config layout (%s) must match input tensor memory layout "
                         "(%s); use ttnn.to_memory_config afterwards",
                         tw_memory_layout_names[to->memory.layout],
                         tw_memory_layout_names[memory->layout]);
    if (memory->layout == TW_HEIGHT_SHARDED && memory->column_major)
        return tw_refuse(call, "Input tensor shard orientation must be ROW_MAJOR");
    return TW_OK;
}

/* The result stays on the cores of a sharded input, whatever shards were asked for. */
static void keep_shards(const tw_spec *from, tw_spec *to)
{
    if (!tw_memory_is_sharded(&from->memory) || from->memory.layout != to->memory.layout)
        return;
    tw_buffer_type buffer = to->memory.buffer;
    to->memory = from->memory;
    to->memory.buffer = buffer;
}

static tw_status tilize(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input_tensor");
    tw_spec spec = spec_in(call, tensor, TW_TILED);
    TW_TRY(check_tilize(call, &tensor->spec, &spec, TW_HEIGHT_SHARDED));
    if (tw_memory_is_sharded(&spec.memory) && !tw_fields_flag(&call->args, "use_multicore"))
        return tw_refuse(call, "Multicore must be enabled for sharded input");
    tw_shape padded = tw_tensor_padded_shape(tensor);
    if (tw_shape_count(&padded) % (TW_TILE_SIZE * TW_TILE_SIZE))
        return tw_refuse(call,
                         "Input tensor physical volume must be divisible by TILE_HW (1024), and "
                         "that of %s is not; use ttnn.to_layout, which pads",
                         tw_shape_text(&padded).text);
    if (!is_whole_tiles(&padded, spec))
        TW_TRY(tw_call_warn(call,
                            "%s is not whole tiles, so a card gives other values; use "
                            "ttnn.to_layout",
                            tw_shape_text(&padded).text));
    keep_shards(&tensor->spec, &spec);
    return tw_core_return_copy(call, tensor, &spec, NULL);
}

static tw_status tilize_with_padding(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input_tensor"), *result;
    tw_spec spec = spec_in(call, tensor, TW_TILED);
    tw_view source;
    TW_TRY(tw_core_stored_view(call, tensor, &source));
    spec.shape = source.shape;
    tw_shape padded = tw_spec_padded_shape(&spec);
    if (tw_fields_has(&call->args, "output_tensor_shape"))
        TW_TRY(tw_fields_shape(&call->args, "output_tensor_shape", &padded, call->err));
    if (tw_shape_count(&spec.shape) == 0) {
        spec.shape = padded;
        TW_TRY(tw_call_create(call, &spec, &result));
        return tw_call_return(call, result);
    }
    TW_TRY(check_tilize(call, &tensor->spec, &spec, TW_WIDTH_SHARDED));
    if (!is_whole_tiles(&padded, spec) || padded.rank < spec.shape.rank)
        return tw_refuse(call,
                         "To be tilizable output tensor shape %s must be divisible by tile size "
                         "(32, 32), and have the dimensions of the input",
                         tw_shape_text(&padded).text);
    keep_shards(&tensor->spec, &spec);
    if (tw_memory_is_sharded(&spec.memory))
        spec.memory.shard_height = tw_spec_matrix(&(tw_spec){.shape = padded}).height;
    TW_TRY(tw_core_create_padded(call, &spec, &padded, &result));
    TW_TRY(tw_call_stream(call, 1, tensor->spec.dtype, result));
    TW_TRY(tw_core_pad(call, &source, NULL, "pad_value", result));
    return tw_call_return(call, result);
}

static bool has_even_shards(const tw_memory_config *memory, tw_matrix matrix)
{
    return !tw_memory_has_shard_spec(memory) ||
           (matrix.height % memory->shard_height == 0 && matrix.width % memory->shard_width == 0);
}

/* A flag that upstream sets by default, and to_layout lacks. */
static bool is_switched_off(const tw_call *call, const char *name)
{
    return tw_fields_has(&call->args, name) && !tw_fields_flag(&call->args, name);
}

static tw_status check_tiles(tw_call *call, const tw_spec *from)
{
    if (from->layout != TW_TILED)
        return tw_refuse(call, "Can only untilize tile major data, not %s",
                         tw_spec_text(from).text);
    if (is_switched_off(call, "use_pack_untilize") &&
        (from->dtype == TW_INT32 || from->dtype == TW_UINT32))
        return tw_refuse(call, "Pack untilize must be enabled to support uint32/int32 data types");
    return TW_OK;
}

static tw_status check_untilize(tw_call *call, const tw_tensor *tensor, const tw_spec *spec)
{
    tw_spec stored = tw_tensor_stored_spec(tensor);
    const tw_memory_config *from = &stored.memory, *to = &spec->memory;
    TW_TRY(check_tiles(call, &stored));
    TW_TRY(tw_spec_check(spec, call->err));
    tw_matrix matrix = tw_spec_matrix(&stored);
    bool is_multicore = !is_switched_off(call, "use_multicore");
    TW_TRY(tw_need_sub_cores(call, 0));
    if (tw_fields_has(&call->args, "sub_core_grids") &&
        (!is_multicore || tw_memory_is_sharded(from) || tw_memory_is_sharded(to)))
        return tw_refuse(call, "sub_core_grids needs use_multicore, and input and output memory "
                               "layout must be interleaved");
    if (!is_multicore && !(has_even_shards(from, matrix) && has_even_shards(to, matrix)))
        return tw_refuse(call, "Uneven shards are not supported for single core implementation");
    tw_memory_config same_buffer = *to;
    same_buffer.buffer = from->buffer;
    if (!has_even_shards(to, matrix) && !tw_memory_equal(from, &same_buffer))
        return tw_refuse(call, "Input and output shard specs must be identical if output is uneven "
                               "sharded; use ttnn.to_memory_config afterwards");
    if (is_multicore && tw_memory_is_sharded(from) && from->buffer != TW_L1)
        return tw_refuse(call, "Multicore implementation doesn't support DRAM sharding");
    if (to->layout == TW_BLOCK_SHARDED && to->buffer != TW_L1)
        return tw_refuse(call, "We don't support DRAM block sharding");
    return TW_OK;
}

static tw_status untilize(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input_tensor");
    tw_spec spec = spec_in(call, tensor, TW_ROW_MAJOR);
    TW_TRY(check_untilize(call, tensor, &spec));
    return tw_core_return_copy(call, tensor, &spec, NULL);
}

static tw_status check_unpadding(tw_call *call, const tw_tensor *tensor, const tw_spec *spec)
{
    tw_spec stored = tw_tensor_stored_spec(tensor);
    TW_TRY(check_tiles(call, &stored));
    tw_memory_layout from = stored.memory.layout, to = spec->memory.layout;
    if (to != TW_INTERLEAVED && (to != from || from == TW_BLOCK_SHARDED))
        return tw_refuse(call, "Output memory config layout must be INTERLEAVED%s for %s input",
                         from == TW_INTERLEAVED || from == TW_BLOCK_SHARDED ? "" : " or the same",
                         tw_memory_layout_names[from]);
    bool is_batched = tw_spec_matrix(&stored).height != tw_shape_back(&stored.shape, -2);
    if (is_batched && to == TW_INTERLEAVED &&
        (from == TW_BLOCK_SHARDED || from == TW_WIDTH_SHARDED))
        return tw_refuse(call, "Can only write unbatched output interleaved; use "
                               "ttnn.sharded_to_interleaved first");
    return TW_OK;
}

/* The first values of each axis, in rows that stay on the cores of a sharded input. */
static tw_status return_unpadded(tw_call *call, tw_tensor *tensor, tw_spec spec)
{
    keep_shards(&tensor->spec, &spec);
    tw_memory_config *memory = &spec.memory;
    tw_matrix matrix = tw_spec_matrix(&spec);
    if (memory->layout == tensor->spec.memory.layout && matrix.height * matrix.width > 0) {
        if (memory->layout == TW_HEIGHT_SHARDED) {
            int64_t rows = tw_div_up(matrix.height, tw_cores_count(&memory->cores));
            memory->shard_height = tw_round_up(rows, TW_TILE_SIZE);
            memory->shard_width = matrix.width;
        } else if (memory->layout == TW_WIDTH_SHARDED) {
            memory->shard_height = matrix.height;
        }
    }
    tw_view source;
    tw_tensor *result;
    TW_TRY(tw_core_window(call, tensor, NULL, &spec.shape, &source));
    TW_TRY(tw_call_create(call, &spec, &result));
    TW_TRY(tw_call_stream(call, 1, tensor->spec.dtype, result));
    TW_TRY(tw_call_copy(call, &source, result));
    return tw_call_return(call, result);
}

static tw_status untilize_with_unpadding(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input_tensor");
    tw_spec spec = spec_in(call, tensor, TW_ROW_MAJOR);
    tw_shape end;
    TW_TRY(tw_fields_ints(&call->args, "output_tensor_end", &end, call->err));
    if (end.rank < spec.shape.rank)
        return tw_refuse(call, "output_tensor_end needs an index for each dimension of %s",
                         tw_shape_text(&spec.shape).text);
    /* Upstream's index is unsigned, and wraps for an empty axis. */
    for (int64_t axis = 0; axis < spec.shape.rank; axis++)
        spec.shape.dims[axis] =
            end.dims[axis] == UINT32_MAX ? 0 : tw_min(end.dims[axis], TW_MAX_ELEMENTS) + 1;
    TW_TRY(tw_shape_check(&spec.shape, call->err));
    if (spec.shape.rank > 4 && !tw_shape_equal(&spec.shape, &tensor->spec.shape))
        TW_TRY(tw_call_warn(call, "above rank 4, a card ignores output_tensor_end"));
    TW_TRY(check_unpadding(call, tensor, &spec));
    return return_unpadded(call, tensor, spec);
}

/* Upstream drops `dtype` in some conversions, and so do we, but not in silence. */
static tw_status ignore_dtype(tw_call *call, tw_dtype kept, const char *when)
{
    if (tw_fields_dtype(&call->args, "dtype", kept) == kept)
        return TW_OK;
    return tw_call_warn(call, "dtype has no effect %s, here or on a card; use ttnn.typecast", when);
}

static tw_status to_rows(tw_call *call, tw_tensor *tensor)
{
    tw_spec spec = spec_in(call, tensor, TW_ROW_MAJOR);
    tw_dtype own = tensor->spec.dtype, wanted = tw_fields_dtype(&call->args, "dtype", own);
    if (!tw_core_has_padding(tensor)) {
        if (wanted != own)
            TW_TRY(ignore_dtype(call, spec.dtype, "on the way to ROW_MAJOR_LAYOUT"));
        tw_call_place(call, &tensor->spec, &spec);
        TW_TRY(tw_core_only_warn(call, check_untilize(call, tensor, &spec)));
        return tw_core_return_copy(call, tensor, &spec, NULL);
    }
    if (wanted != own)
        return tw_refuse(call, "dtype cannot be different from tensor dtype when converting to "
                               "ROW_MAJOR_LAYOUT on device; use ttnn.typecast first");
    if (tw_memory_is_sharded(&tensor->spec.memory)) {
        if (spec.memory.layout != tensor->spec.memory.layout)
            TW_TRY(tw_call_warn(call, "memory_config has no effect on padded shards, here or on a "
                                      "card; use ttnn.to_memory_config"));
        spec.memory = tensor->spec.memory;
    }
    TW_TRY(tw_core_only_warn(call, check_unpadding(call, tensor, &spec)));
    return return_unpadded(call, tensor, spec);
}

static tw_status return_values(tw_call *call, tw_tensor *tensor, const tw_spec *spec)
{
    tw_tensor *result;
    TW_TRY(tw_call_convert(call, tensor, spec, &result));
    return tw_call_return(call, result);
}

static tw_status to_tiles(tw_call *call, tw_tensor *tensor)
{
    tw_spec spec = spec_in(call, tensor, TW_TILED);
    tw_shape padded = tw_tensor_padded_shape(tensor);
    bool is_whole = is_whole_tiles(&padded, spec);
    if (call->device) {
        tw_call_place(call, &tensor->spec, &spec);
        tw_memory_layout from = tensor->spec.memory.layout;
        tw_memory_layout taken =
            is_whole || from == TW_HEIGHT_SHARDED ? TW_HEIGHT_SHARDED : TW_WIDTH_SHARDED;
        TW_TRY(tw_core_only_warn(call, check_tilize(call, &tensor->spec, &spec, taken)));
    } else {
        spec.dtype = tensor->spec.dtype;
    }
    return is_whole ? tw_core_return_copy(call, tensor, &spec, NULL)
                    : return_values(call, tensor, &spec);
}

static tw_status to_layout(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "tensor");
    tw_layout layout = (tw_layout)tw_fields_enum(&call->args, "layout", 0);
    if (layout == tensor->spec.layout) {
        TW_TRY(ignore_dtype(call, tensor->spec.dtype, "when the layout stays"));
        return tw_call_return(call, tensor);
    }
    if (!call->device)
        TW_TRY(ignore_dtype(call, tensor->spec.dtype, "on a host tensor"));
    if (layout == TW_TILED)
        return to_tiles(call, tensor);
    if (call->device)
        return to_rows(call, tensor);
    tw_spec spec = spec_in(call, tensor, TW_ROW_MAJOR);
    return return_values(call, tensor, &spec);
}

static tw_status to_layout_with_padding(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "tensor");
    if (call->device)
        return tw_refuse(call, "Bring tensor to host before converting it, or use ttnn.to_layout");
    tw_spec spec = spec_in(call, tensor, (tw_layout)tw_fields_enum(&call->args, "layout", 0));
    if (spec.layout == tensor->spec.layout)
        return tw_call_return(call, tensor);
    return tw_core_return_copy(call, tensor, &spec, NULL);
}

/* What the two format ops make: `shape`, in the wanted layout on the device. */
static tw_status read_formatted(tw_call *call, const tw_tensor *tensor, tw_spec *out_spec)
{
    *out_spec = spec_in(call, tensor, (tw_layout)tw_fields_enum(&call->args, "target_layout", 0));
    if (!tensor->buffer->device && !tw_fields_has(&call->args, "memory_config"))
        out_spec->memory = tw_dram;
    return tw_fields_shape(&call->args, "shape", &out_spec->shape, call->err);
}

static bool is_formatted(const tw_tensor *tensor, const tw_spec *spec)
{
    tw_shape padded = tw_tensor_padded_shape(tensor);
    return tensor->spec.layout == spec->layout && tw_shape_equal(&padded, &spec->shape);
}

static tw_status format_input_tensor(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input"), *result;
    tw_spec spec;
    TW_TRY(read_formatted(call, tensor, &spec));
    if (is_formatted(tensor, &spec) && tensor->buffer->device)
        return tw_call_return(call, tensor);
    tw_shape padded = spec.shape;
    spec.shape = tensor->spec.shape;
    if (padded.rank < tw_tensor_padded_shape(tensor).rank)
        return tw_refuse(call, "padded_shape has fewer dimensions than the input");
    tw_view source;
    TW_TRY(tw_core_stored_view(call, tensor, &source));
    TW_TRY(tw_core_create_padded(call, &spec, &padded, &result));
    if (tensor->buffer->device)
        TW_TRY(tw_call_stream(call, 1, tensor->spec.dtype, result));
    TW_TRY(tw_core_pad(call, &source, NULL, "pad_value", result));
    return tw_call_return(call, result);
}

static tw_status format_output_tensor(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "output");
    tw_spec spec;
    TW_TRY(read_formatted(call, tensor, &spec));
    if (is_formatted(tensor, &spec))
        return tw_call_return(call, tensor);
    if (!is_whole_tiles(&spec.shape, spec)) {
        spec.layout = TW_ROW_MAJOR;
        spec.dtype = row_dtype(call, spec.dtype);
    }
    return return_unpadded(call, tensor, spec);
}

static tw_status pad_to_tile_shape(tw_call *call)
{
    tw_spec spec = {.layout = TW_TILED};
    TW_TRY(tw_fields_shape(&call->args, "unpadded_shape", &spec.shape, call->err));
    tw_shape padded = tw_spec_padded_shape(&spec);
    for (int64_t back = -spec.shape.rank; back < 0; back++)
        TW_TRY(tw_call_return_in(call, NULL, TW_INT(tw_shape_back(&padded, back))));
    return TW_OK;
}

#define TILIZE_OPTIONS(dtype)                                                                      \
    "*, MemoryConfig? memory_config=None, DataType? " dtype "=None, bool use_multicore=True"
#define UNTILIZE_OPTIONS                                                                           \
    "*, MemoryConfig? memory_config=None, bool use_multicore=True, bool use_pack_untilize=True"
#define FORMAT_OPTIONS "Layout target_layout, MemoryConfig? memory_config|target_mem_config=None"

const tw_ttnn_op tw_layout_ops[] = {
    {"to_layout",
     "AnyTensor tensor, Layout layout, DataType? dtype=None, MemoryConfig? memory_config=None",
     to_layout, .doc = "Converts between rows and tiles, adding or dropping the padding."},
    {"tensor.to_layout", "AnyTensor tensor, Layout layout", to_layout_with_padding,
     .doc = "Converts a host tensor between rows and tiles, and keeps its padding."},
    {"tilize", "Tensor input_tensor, " TILIZE_OPTIONS("dtype"), tilize,
     .doc = "Puts rows that make whole tiles in TILE_LAYOUT."},
    {"tilize_with_val_padding",
     "Tensor input_tensor, int[] output_tensor_shape, float pad_value, " TILIZE_OPTIONS("dtype"),
     tilize_with_padding, .doc = "Tilizes into a padded shape; the shape stays."},
    {"tilize_with_zero_padding", "Tensor input_tensor, " TILIZE_OPTIONS("dtype|output_dtype"),
     tilize_with_padding, .doc = "Tilizes, and pads to whole tiles with zeros."},
    {"untilize", "Tensor input_tensor, " UNTILIZE_OPTIONS ", CoreRangeSet? sub_core_grids=None",
     untilize, .doc = "Puts tiles in ROW_MAJOR_LAYOUT, with their padding."},
    {"untilize_with_unpadding", "Tensor input_tensor, int[] output_tensor_end, " UNTILIZE_OPTIONS,
     untilize_with_unpadding, .doc = "Untilizes up to a last index on each axis."},
    {"format_input_tensor",
     "AnyTensor input, Device device, int[] shape|padded_shape, float pad_value, " FORMAT_OPTIONS,
     format_input_tensor, .doc = "Pads, converts the layout and moves to the device."},
    {"format_output_tensor", "AnyTensor output, int[] shape, Device device, " FORMAT_OPTIONS,
     format_output_tensor, .doc = "Cuts to a shape, which stays in tiles only if it fills them."},
    {"pad_to_tile_shape", "int[] unpadded_shape", pad_to_tile_shape, .returns_list = true,
     .doc = "Rounds the last two sizes up to whole tiles."},
    {0},
};
