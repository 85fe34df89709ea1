/* Ops that keep a tensor's values and change its format, its layout or its place. */
#include <inttypes.h>

#include "ttnn/call.h"

/* What from_torch makes of a format when no dtype is given. */
static const tw_dtype default_dtypes[TW_DTYPE_COUNT] = {
    [TW_FLOAT32] = TW_FLOAT32, [TW_BFLOAT16] = TW_BFLOAT16, [TW_FLOAT16] = TW_BFLOAT16,
    [TW_INT64] = TW_UINT32,    [TW_INT32] = TW_INT32,       [TW_INT16] = TW_UINT16,
    [TW_UINT32] = TW_UINT32,   [TW_UINT16] = TW_UINT16,     [TW_UINT8] = TW_UINT8,
};

/* to_torch gives these as signed, so negative values come back unchanged. */
static const tw_dtype signed_twins[TW_DTYPE_COUNT] = {[TW_UINT32] = TW_INT32,
                                                      [TW_UINT16] = TW_INT16};

static tw_status fill_with_integers(tw_call *call, const tw_view *source, tw_tensor *tensor)
{
    tw_view target;
    TW_TRY(tw_call_view(call, tensor, &target));
    tw_copy_params params = {.dtype = target.dtype, .check_range = true};
    tw_op_args args = {&params, source, 1};
    tw_status status = tw_call_run(call, &tw_op_copy, &args, &target);
    if (status != TW_ERR_INVALID)
        return status;
    const tw_dtype_traits *traits = &tw_dtypes[target.dtype];
    target.dtype = params.dtype = signed_twins[target.dtype];
    if (target.dtype && tw_op_run(&tw_op_copy, &args, &target, NULL) == TW_OK)
        return TW_OK;
    return tw_refuse(call,
                     "a value does not fit %s, whose integers go from %" PRId64 " to %" PRId64,
                     traits->name, traits->min, traits->max);
}

static tw_status fill_with_padding(tw_call *call, const tw_view *source, tw_tensor *tensor)
{
    tw_spec padded = tensor->spec;
    padded.shape = tw_spec_padded_shape(&padded);
    tw_shape shape = tw_shape_with_rank(&source->shape, padded.shape.rank);
    tw_pad_params params = {0};
    for (int64_t axis = 0; axis < shape.rank; axis++)
        params.after[axis] = padded.shape.dims[axis] - shape.dims[axis];
    TW_TRY(
        tw_call_scalar(call, tw_fields_get(&call->args, "pad_value"), padded.dtype, &params.value));

    /* A block format must see the values in full, and an integer format has them checked. */
    tw_view values = *source, target;
    TW_TRY(tw_call_view(call, tensor, &target));
    if (!tw_dtype_is_float(padded.dtype)) {
        TW_TRY(fill_with_integers(call, source, tensor));
        values = target;
    }
    tw_view dense;
    tw_dtype wide = tw_dtype_is_float(padded.dtype) ? TW_FLOAT32 : padded.dtype;
    TW_TRY(tw_call_scratch(call, (tw_type){wide, shape}, &dense));
    values = tw_view_broadcast(&values, &shape);
    tw_copy_params copy = {.dtype = wide};
    TW_TRY(tw_call_run(call, &tw_op_copy, &(tw_op_args){&copy, &values, 1}, &dense));
    target = tw_spec_view(&padded, target.data);
    return tw_call_run(call, &tw_op_pad, &(tw_op_args){&params, &dense, 1}, &target);
}

static tw_status read_tile(tw_call *call, tw_spec *spec)
{
    const tw_arg *tile = tw_fields_get(&call->args, "tile");
    if (tile->kind == TW_ARG_NONE || spec->layout != TW_TILED)
        return TW_OK;
    int64_t height = tile->list.items[0].integer, width = tile->list.items[1].integer;
    if (height < 1 || height > TW_TILE_SIZE || width < 1 || width > TW_TILE_SIZE)
        return tw_refuse(call, "each side of a tile is from 1 to 32");
    spec->tile_height = (int32_t)(height % TW_TILE_SIZE);
    spec->tile_width = (int32_t)(width % TW_TILE_SIZE);
    return TW_OK;
}

static tw_status from_torch(tw_call *call)
{
    const tw_fields *args = &call->args;
    const tw_array *array = tw_fields_get(args, "tensor")->array;
    TW_TRY(tw_type_check(&array->type, call->err));
    /* An array with no memory stands for a weight that a plan knows only by its type. */
    if (array->data)
        TW_TRY(tw_array_check(array, call->err));
    else if (tw_shape_count(&array->type.shape) > 0)
        call->is_dry = true;

    tw_spec spec = {
        .dtype = tw_fields_dtype(args, "dtype", default_dtypes[array->type.dtype]),
        .shape = array->type.shape,
        .memory = tw_fields_memory(args, "memory_config", &tw_dram),
    };
    if (spec.dtype == TW_DTYPE_NONE)
        return tw_refuse(call, "a card has no %s format; say which to use with dtype=",
                         tw_dtype_name(array->type.dtype));
    tw_layout usual = tw_dtype_is_block(spec.dtype) ? TW_TILED : TW_ROW_MAJOR;
    spec.layout = (tw_layout)tw_fields_enum(args, "layout", (int)usual);
    TW_TRY(read_tile(call, &spec));
    if (tw_memory_is_sharded(&spec.memory) && !tw_memory_has_shard_spec(&spec.memory))
        return tw_refuse(call, "Shard spec must not be None for sharded tensors");

    tw_tensor *tensor;
    TW_TRY(tw_call_create(call, &spec, &tensor));
    tw_view source = tw_view_of_array(array);
    if (tw_shape_count(&spec.shape) > 0) {
        if (spec.layout == TW_TILED && tw_fields_has(args, "pad_value"))
            TW_TRY(fill_with_padding(call, &source, tensor));
        else if (tw_dtype_is_float(spec.dtype))
            TW_TRY(tw_call_copy(call, &source, tensor));
        else
            TW_TRY(fill_with_integers(call, &source, tensor));
    }
    return tw_call_return(call, tensor);
}

static tw_status return_converted(tw_call *call, tw_tensor *tensor, const tw_spec *spec)
{
    tw_tensor *result;
    if (tw_fields_has(&call->args, "output_tensor")) {
        tw_view source;
        TW_TRY(tw_call_output(call, "output_tensor", spec, &result));
        TW_TRY(tw_call_stream(call, 1, tensor->spec.dtype, result));
        TW_TRY(tw_call_view(call, tensor, &source));
        TW_TRY(tw_call_copy(call, &source, result));
    } else {
        TW_TRY(tw_call_convert(call, tensor, spec, &result));
    }
    return tw_call_return(call, result);
}

static tw_status to_device(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "tensor");
    tw_spec spec = tensor->spec;
    if (!tensor->buffer->device)
        spec.memory = tw_fields_memory(&call->args, "memory_config", &tw_dram);
    return return_converted(call, tensor, &spec);
}

static tw_status from_device(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "tensor"), *result = tensor;
    if (tensor->buffer->device) {
        tw_view source;
        TW_TRY(tw_call_create_on_host(call, &tensor->spec, &result));
        TW_TRY(tw_call_view(call, tensor, &source));
        TW_TRY(tw_call_copy(call, &source, result));
    }
    return tw_call_return(call, result);
}

/* Upstream drops `dtype` in some conversions, and so do we, but not in silence. */
static tw_status keep_dtype(tw_call *call, const tw_tensor *tensor, tw_spec *spec, const char *when)
{
    if (spec->dtype == tensor->spec.dtype)
        return TW_OK;
    spec->dtype = tensor->spec.dtype;
    return tw_call_warn(call, "dtype has no effect %s, here or on a card; use ttnn.typecast", when);
}

static tw_status to_layout(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "tensor");
    tw_spec spec = {.dtype = tw_fields_dtype(&call->args, "dtype", tensor->spec.dtype),
                    .shape = tensor->spec.shape,
                    .layout = (tw_layout)tw_fields_enum(&call->args, "layout", 0)};
    if (spec.layout == tensor->spec.layout) {
        TW_TRY(keep_dtype(call, tensor, &spec, "when the layout stays"));
        return tw_call_return(call, tensor);
    }
    if (!call->device) {
        TW_TRY(keep_dtype(call, tensor, &spec, "on a host tensor"));
    } else if (spec.layout == TW_ROW_MAJOR && spec.dtype != tensor->spec.dtype) {
        tw_shape padded = tw_spec_padded_shape(&tensor->spec);
        if (!tw_shape_equal(&padded, &spec.shape))
            return tw_refuse(call, "dtype cannot be different from tensor dtype when converting to "
                                   "ROW_MAJOR_LAYOUT on device; use ttnn.typecast first");
        /* Block formats become bfloat16 in any case. */
        if (spec.dtype == TW_BFLOAT16 && tw_dtype_is_block(tensor->spec.dtype))
            spec.dtype = tensor->spec.dtype;
        TW_TRY(keep_dtype(call, tensor, &spec, "on the way to ROW_MAJOR_LAYOUT"));
    }
    if (spec.layout == TW_ROW_MAJOR && tw_dtype_is_block(tensor->spec.dtype))
        spec.dtype = call->device ? TW_BFLOAT16 : TW_FLOAT32;
    tw_call_place(call, &tensor->spec, &spec);
    return return_converted(call, tensor, &spec);
}

static tw_status to_memory_config(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "tensor");
    tw_spec spec = tensor->spec;
    spec.dtype = tw_fields_dtype(&call->args, "dtype", spec.dtype);
    tw_call_place(call, &tensor->spec, &spec);
    const tw_memory_config *from = &tensor->spec.memory, *to = &spec.memory;
    if (tw_memory_equal(from, to) && !tw_fields_has(&call->args, "output_tensor")) {
        TW_TRY(keep_dtype(call, tensor, &spec, "when the memory config stays"));
    } else if (tw_memory_is_sharded(from) && tw_memory_is_sharded(to) &&
               tw_fields_has(&call->args, "dtype")) {
        bool goes_through_dram = spec.layout == TW_ROW_MAJOR && from->layout != to->layout &&
                                 from->shard_width != to->shard_width;
        if (!goes_through_dram)
            return tw_refuse(call, "dtype cannot be specified when converting sharded tensor to "
                                   "sharded tensor; use ttnn.typecast");
    }
    return return_converted(call, tensor, &spec);
}

static tw_status sharded_to_interleaved(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input_tensor");
    tw_spec spec = tensor->spec;
    spec.dtype = tw_fields_dtype(&call->args, "output_dtype", spec.dtype);
    if (tw_memory_is_sharded(&spec.memory))
        spec.memory = tw_fields_memory(&call->args, "memory_config", &tw_dram);
    if (tw_memory_is_sharded(&spec.memory))
        return tw_refuse(call, "Output memory config must be Interleaved");
    return return_converted(call, tensor, &spec);
}

static tw_status typecast(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input_tensor"), *result;
    if (call->device && !tw_memory_is_sharded(&tensor->spec.memory))
        TW_TRY(tw_call_need_tiles(call, tensor, "input_tensor"));
    tw_spec spec = tensor->spec;
    spec.dtype = tw_fields_dtype(&call->args, "dtype", spec.dtype);
    tw_call_place(call, &tensor->spec, &spec);

    tw_view source;
    TW_TRY(tw_call_output(call, "output_tensor", &spec, &result));
    TW_TRY(tw_call_stream(call, 1, tensor->spec.dtype, result));
    TW_TRY(tw_call_view(call, tensor, &source));
    TW_TRY(tw_call_copy(call, &source, result));
    return tw_call_return(call, result);
}

static tw_status deallocate(tw_call *call)
{
    tw_tensor_deallocate(tw_fields_tensor(&call->args, "tensor"),
                         tw_fields_flag(&call->args, "force"));
    return TW_OK;
}

const tw_ttnn_op tw_transfer_ops[] = {
    {"from_torch",
     "Array tensor, DataType? dtype=None, *, Unsupported spec=None, Pair? tile=None, "
     "float? pad_value=None, Layout? layout=None, Device? device=None, "
     "MemoryConfig? memory_config=None, Unsupported mesh_mapper=None",
     from_torch},
    {"to_device", "AnyTensor tensor, Device device, MemoryConfig? memory_config=None", to_device},
    {"from_device", "AnyTensor tensor, bool blocking=True", from_device},
    {"to_layout",
     "AnyTensor tensor, Layout layout, DataType? dtype=None, MemoryConfig? memory_config=None",
     to_layout},
    {"to_memory_config",
     "Tensor tensor, MemoryConfig memory_config, DataType? dtype=None, Tensor? output_tensor=None",
     to_memory_config},
    {"sharded_to_interleaved",
     "Tensor input_tensor, MemoryConfig? memory_config=None, DataType? output_dtype=None, *, "
     "bool is_l1_aligned=False",
     sharded_to_interleaved},
    {"typecast",
     "AnyTensor input_tensor, DataType dtype, *, MemoryConfig? memory_config=None, "
     "Tensor? output_tensor=None, CoreRangeSet? sub_core_grids=None",
     typecast},
    {"deallocate", "AnyTensor tensor, bool force=True", deallocate, .tracing = TW_NOT_TRACED,
     .takes_freed = true},
    {0},
};
