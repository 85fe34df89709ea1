/* Padding as something that holds values: copying it, setting it and cutting it off. */
#include <math.h>

#include "base/numbers.h"
#include "ttnn/core/core.h"

tw_status tw_core_stored_view(tw_call *call, tw_tensor *tensor, tw_view *out_view)
{
    tw_spec stored = tw_tensor_stored_spec(tensor);
    TW_TRY(tw_call_view(call, tensor, out_view));
    *out_view = tw_spec_view(&stored, out_view->data);
    return TW_OK;
}

tw_status tw_core_create_padded(tw_call *call, const tw_spec *spec, const tw_shape *padded,
                                tw_tensor **out_tensor)
{
    tw_spec whole = *spec;
    whole.shape = *padded;
    TW_TRY(tw_core_create(call, &whole, out_tensor));
    tw_tensor_narrow(*out_tensor, &spec->shape);
    /* Messages about memory name the shape that the user knows. */
    if (!(*out_tensor)->padded.rank)
        (*out_tensor)->buffer->allocation.spec.shape = spec->shape;
    return TW_OK;
}

static tw_view as_words(const tw_view *view, const tw_tensor *tensor)
{
    int64_t bytes = (int64_t)tensor->buffer->bytes;
    tw_dtype word = bytes % 8 == 0 ? TW_INT64 : TW_UINT8;
    return tw_view_dense(view->data, (tw_type){word, TW_SHAPE(bytes / tw_dtype_size(word))});
}

tw_status tw_core_copy(tw_call *call, tw_tensor *from, tw_tensor *to)
{
    to->buffer->is_dry |= call->is_dry;
    if (call->is_dry || from->buffer == to->buffer)
        return TW_OK;
    tw_view source, target;
    tw_spec held = tw_tensor_stored_spec(from), wanted = tw_tensor_stored_spec(to);
    if (held.dtype != wanted.dtype || !tw_shape_equal(&held.shape, &wanted.shape)) {
        TW_TRY(tw_call_view(call, from, &source));
        return tw_call_copy(call, &source, to);
    }
    TW_TRY(tw_core_stored_view(call, from, &source));
    TW_TRY(tw_tensor_values_to_fill(to, &target, call->err));
    target = tw_spec_view(&wanted, target.data);
    if (tw_view_same_geometry(&source, &target)) {
        source = as_words(&source, from);
        target = as_words(&target, from);
    }
    return tw_call_copy_view(call, &source, &target);
}

/* Shards in L1 are their own circular buffers, unless they have to be converted on the way. */
static tw_status charge_copy(tw_call *call, const tw_tensor *from, const tw_tensor *to)
{
    bool to_shards = tw_memory_is_sharded(&to->spec.memory);
    bool from_shards = tw_memory_is_sharded(&from->spec.memory);
    if (from->spec.layout != to->spec.layout || (!to_shards && !from_shards))
        return tw_call_stream(call, 1, from->spec.dtype, to);

    tw_spec shards = (to_shards ? to : from)->spec;
    const tw_ledger *ledger = &call->device->ledger;
    int64_t bytes = 0;
    if (!from_shards && shards.memory.buffer == TW_DRAM)
        bytes += tw_ledger_bank_bytes(ledger, &shards);
    if (from->spec.dtype != to->spec.dtype && to_shards != from_shards) {
        shards.dtype = (to_shards ? from : to)->spec.dtype;
        bytes += tw_ledger_bank_bytes(ledger, &shards);
    }
    return tw_call_estimate(call, TW_EVENT_CIRCULAR_BUFFERS, TW_L1, bytes);
}

tw_status tw_core_return_copy(tw_call *call, tw_tensor *tensor, const tw_spec *spec,
                              tw_tensor *output)
{
    if (output) {
        if (!tw_shape_equal(&output->spec.shape, &spec->shape) ||
            output->spec.layout != spec->layout)
            return tw_refuse(call, "Mismatched output shape or layout: it is %s, and the result %s",
                             tw_spec_text(&output->spec).text, tw_spec_text(spec).text);
    } else {
        tw_shape held = tw_tensor_stored_spec(tensor).shape;
        TW_TRY(tw_core_create_padded(call, spec, &held, &output));
    }
    if (tensor->buffer->device && output->buffer->device)
        TW_TRY(charge_copy(call, tensor, output));
    TW_TRY(tw_core_copy(call, tensor, output));
    return tw_call_return(call, output);
}

/* Padding takes any number, as upstream's cast does: tests pad integers with NaN. */
static tw_scalar padding_value(const tw_arg *number, tw_dtype dtype)
{
    double value = number->kind == TW_ARG_NONE ? 0 : tw_arg_number(number);
    if (tw_dtype_is_float(dtype))
        return (tw_scalar){.real = value};
    return (tw_scalar){.integer = fabs(value) < 0x1p62 ? (int64_t)value : 0};
}

tw_status tw_core_pad(tw_call *call, const tw_view *source, const tw_shape *start,
                      const char *value_name, tw_tensor *tensor)
{
    tw_view target;
    TW_TRY(tw_core_stored_view(call, tensor, &target));
    tw_shape shape = tw_shape_with_rank(&source->shape, target.shape.rank);
    tw_view values = tw_view_broadcast(source, &shape);
    tw_pad_params params = {
        .value = padding_value(tw_fields_get(&call->args, value_name), target.dtype)};
    for (int64_t axis = 0; axis < shape.rank; axis++) {
        params.before[axis] = start ? start->dims[axis] : 0;
        params.after[axis] = target.shape.dims[axis] - shape.dims[axis] - params.before[axis];
        if (params.after[axis] < 0)
            return tw_refuse(call,
                             "Output tensor shape %s must be greater than or equal to input shape "
                             "%s and its start in each dimension",
                             tw_shape_text(&target.shape).text, tw_shape_text(&shape).text);
    }
    tw_op_args args = {&params, &values, 1};
    if (!tw_dtype_is_block(target.dtype))
        return tw_call_run(call, &tw_op_pad, &args, &target);

    /* Values and padding share exponents, so they are packed together. */
    tw_view whole;
    TW_TRY(tw_call_scratch(call, tw_view_type(&target), &whole));
    TW_TRY(tw_call_run(call, &tw_op_pad, &args, &whole));
    return tw_call_copy_view(call, &whole, &target);
}

tw_status tw_core_window(tw_call *call, tw_tensor *tensor, const tw_shape *start,
                         const tw_shape *shape, tw_view *out_view)
{
    TW_TRY(tw_core_stored_view(call, tensor, out_view));
    tw_shape held = out_view->shape;
    bool fits = shape->rank <= held.rank;
    for (int64_t back = -1; fits && back >= -held.rank; back--) {
        int64_t first = start ? tw_shape_back(start, back) : 0, size = tw_shape_back(shape, back);
        fits = size >= 0 && first + size <= tw_shape_back(&held, back);
        *out_view = tw_view_slice(out_view, held.rank + back, first, size, 1);
    }
    if (!fits)
        return tw_refuse(call, "a part of shape %s does not lie within the padded shape %s",
                         tw_shape_text(shape).text, tw_shape_text(&held).text);
    return TW_OK;
}

static tw_status need_host(tw_call *call)
{
    if (!call->device)
        return TW_OK;
    return tw_refuse(call, "this only supports host tensors; call .cpu() first");
}

static tw_status read_position(tw_call *call, const char *name, int64_t rank, tw_shape *out_shape)
{
    TW_TRY(tw_fields_shape(&call->args, name, out_shape, call->err));
    if (out_shape->rank == rank)
        return TW_OK;
    return tw_refuse(call, "%s has %d items, but the padded tensor has %d dimensions", name,
                     (int)out_shape->rank, (int)rank);
}

static tw_status pad(tw_call *call)
{
    TW_TRY(need_host(call));
    tw_tensor *tensor = tw_fields_tensor(&call->args, "tensor"), *result;
    if (tensor->spec.layout != TW_ROW_MAJOR) {
        TW_TRY(tw_call_warn(call, "the layout must be ROW_MAJOR for padding, so this does nothing, "
                                  "here or with a card"));
        return tw_call_return(call, tensor);
    }
    tw_view source;
    TW_TRY(tw_core_stored_view(call, tensor, &source));
    tw_shape padded, start = {0};
    if (tw_fields_has(&call->args, "output_tensor_shape")) {
        TW_TRY(tw_fields_shape(&call->args, "output_tensor_shape", &padded, call->err));
        TW_TRY(read_position(call, "input_tensor_start", padded.rank, &start));
        if (padded.rank < source.shape.rank)
            return tw_refuse(call, "output_tensor_shape has fewer dimensions than the tensor");
        if (!tw_shape_equal(&start, &(tw_shape){.rank = start.rank}))
            TW_TRY(tw_call_warn(call,
                                "values that this moves out of the tensor's shape count as "
                                "padding; a card computes on padding, and Tilework does not"));
    } else {
        padded = tw_spec_padded_shape(&(tw_spec){.shape = source.shape, .layout = TW_TILED});
    }
    tw_spec spec = tensor->spec;
    spec.memory = tw_dram;
    TW_TRY(tw_core_create_padded(call, &spec, &padded, &result));
    TW_TRY(tw_core_pad(call, &source, &start, "pad_value", result));
    return tw_call_return(call, result);
}

static tw_status unpad(tw_call *call)
{
    TW_TRY(need_host(call));
    tw_tensor *tensor = tw_fields_tensor(&call->args, "tensor"), *result;
    tw_spec spec = tw_tensor_stored_spec(tensor);
    int64_t rank = spec.shape.rank;
    tw_shape start = {.rank = rank};
    if (tw_fields_has(&call->args, "output_tensor_start")) {
        TW_TRY(read_position(call, "output_tensor_start", rank, &start));
        TW_TRY(read_position(call, "output_tensor_end", rank, &spec.shape));
        for (int64_t axis = 0; axis < rank; axis++)
            spec.shape.dims[axis] -= start.dims[axis];
    } else {
        TW_TRY(tw_fields_shape(&call->args, "output_tensor_shape", &spec.shape, call->err));
        spec.shape = tw_shape_with_rank(&spec.shape, tw_max(rank, spec.shape.rank));
    }
    tw_view source;
    TW_TRY(tw_core_window(call, tensor, &start, &spec.shape, &source));
    TW_TRY(tw_call_create(call, &spec, &result));
    TW_TRY(tw_call_copy(call, &source, result));
    return tw_call_return(call, result);
}

static tw_status with_padding(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "tensor"), *result;
    tw_spec spec = tw_tensor_stored_spec(tensor);
    tw_shape padded = tw_tensor_padded_shape(tensor);
    if (tw_shape_equal(&padded, &spec.shape)) {
        TW_TRY(tw_call_create_view(call, tensor, &spec, &result));
    } else {
        /* The host keeps nothing for the end of a row's last shard. */
        tw_view source;
        TW_TRY(tw_core_stored_view(call, tensor, &source));
        TW_TRY(tw_call_create_on_host(call, &(tw_spec){spec.dtype, padded}, &result));
        TW_TRY(tw_core_pad(call, &source, NULL, "", result));
    }
    return tw_call_return(call, result);
}

static tw_status fill_implicit_tile_padding(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input_tensor"), *result = tensor;
    const tw_spec *spec = &tensor->spec;
    if (tw_shape_back(&spec->shape, -2) % TW_TILE_SIZE == 0 &&
        tw_shape_back(&spec->shape, -1) % TW_TILE_SIZE == 0)
        return tw_call_return(call, tensor);
    TW_TRY(tw_call_need_tiles(call, tensor, "input_tensor"));
    if (spec->dtype == TW_BFLOAT4_B)
        return tw_refuse(call, "Unsupported datatype bfloat4_b; use ttnn.typecast first");
    tw_memory_config wanted = tw_fields_memory(&call->args, "memory_config", &spec->memory);
    if (!tw_memory_equal(&wanted, &spec->memory))
        TW_TRY(tw_call_warn(call, "memory_config has no effect, here or on a card"));

    if (spec->dtype == TW_BFLOAT8_B) {
        /* Upstream fills a bfloat16 copy. */
        tw_spec wide = *spec;
        wide.dtype = TW_BFLOAT16;
        TW_TRY(tw_call_create(call, &wide, &result));
        TW_TRY(tw_call_create(call, spec, &result));
    }
    tw_view source;
    TW_TRY(tw_call_stream(call, 0, spec->dtype, result));
    TW_TRY(tw_call_view(call, tensor, &source));
    TW_TRY(tw_core_pad(call, &source, NULL, "fill_value", result));
    return tw_call_return(call, result);
}

const tw_ttnn_op tw_padding_ops[] = {
    {"tensor.pad",
     "AnyTensor tensor, int[] output_tensor_shape, int[] input_tensor_start, float pad_value", pad,
     .doc = "Widens the padded shape; the shape stays."},
    {"tensor.pad_to_tile", "AnyTensor tensor, float pad_value", pad,
     .doc = "Widens the padded shape to whole tiles; the shape stays."},
    {"tensor.unpad", "AnyTensor tensor, int[] output_tensor_start, int[] output_tensor_end", unpad,
     .doc = "A part of the values and padding. The end is not included."},
    {"tensor.unpad_from_tile", "AnyTensor tensor, int[] output_tensor_shape", unpad,
     .doc = "The first values and padding along each axis."},
    {"tensor.with_padding", "AnyTensor tensor", with_padding,
     .doc = "The tensor with its padding as values."},
    {"fill_implicit_tile_padding",
     "Tensor input_tensor, float fill_value, *, MemoryConfig? memory_config=None",
     fill_implicit_tile_padding,
     .doc = "Sets the padding of the tiles, in place unless they are bfloat8_b."},
    {0},
};
