#include <inttypes.h>

#include "base/numbers.h"
#include "ttnn/movement/route.h"

static tw_status check_support(tw_call *call, const tw_spec *spec, const tw_pad_params *params,
                               const tw_memory_config *memory)
{
    int64_t rank = spec->shape.rank;
    bool pads_front = false, pads_outer = false;
    for (int64_t axis = 0; axis < rank; axis++) {
        pads_front |= params->before[axis] > 0;
        pads_outer |= rank > 4 && axis < rank - 3 && params->before[axis] + params->after[axis] > 0;
    }
    if (pads_front && spec->layout == TW_TILED)
        return tw_refuse(call, "on device tile padding does not support front padding; use "
                               "ROW_MAJOR_LAYOUT");
    if (pads_outer)
        return tw_call_warn(call, "above rank 4, a card pads only the last 3 dimensions");
    if (tw_memory_is_sharded(&spec->memory) && spec->layout == TW_ROW_MAJOR &&
        (spec->memory.layout != TW_HEIGHT_SHARDED || memory->layout != TW_HEIGHT_SHARDED))
        return tw_refuse(call, "For sharded inputs, only height-sharding is supported, for the "
                               "output too; use ttnn.sharded_to_interleaved first");
    return TW_OK;
}

/* Upstream pads the rows of a sharded tensor first, into even shards on the input's cores. */
static void route_sharded(tw_route *route, tw_digest program, const tw_shape *shape)
{
    tw_spec wide = route->spec, whole = route->spec;
    tw_core_set cores = wide.memory.cores;
    wide.shape.dims[shape->rank - 1] = shape->dims[shape->rank - 1];
    whole.shape = *shape;
    wide.memory.column_major = whole.memory.column_major = false;
    tw_spec_spread(&wide, &cores);
    tw_spec_spread(&whole, &cores);
    tw_route_move(route, program, &wide.shape, &wide.memory);
    tw_memory_config memory = tw_fields_memory(&route->call->args, "memory_config", &whole.memory);
    if (!tw_shape_equal(&wide.shape, shape))
        tw_route_move(route, program, shape, &memory);
}

/* Padding that fits the tiles is written into the input's own buffer. */
static tw_status pad_in_place(tw_call *call, tw_tensor *input, const tw_spec *spec)
{
    tw_tensor *result;
    TW_TRY(tw_call_stream(call, 0, spec->dtype, input));
    TW_TRY(tw_fill_padding(call, input, "value"));
    TW_TRY(tw_call_create_view(call, input, spec, &result));
    return tw_call_return(call, result);
}

static tw_status return_padded(tw_call *call, tw_pad_params *params)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor");
    const tw_spec *from = &input->spec;
    tw_view values;
    TW_TRY(tw_call_view(call, input, &values));
    tw_op_args args = {params, &values, 1};
    tw_type type;
    TW_TRY(tw_op_infer(&tw_op_pad, &args, &type, call->err));
    if (tw_shape_equal(&type.shape, &from->shape))
        return tw_call_return(call, input);
    tw_memory_config memory = tw_wanted_memory(call, input);
    TW_TRY(check_support(call, from, params, &memory));
    TW_TRY(tw_call_scalar(call, tw_fields_get(&call->args, "value"), from->dtype, &params->value));

    tw_spec spec = *from;
    spec.shape = type.shape;
    if (call->device && from->layout == TW_TILED && !input->padded.rank &&
        !tw_dtype_is_block(from->dtype) &&
        tw_spec_storage_bytes(&spec) == tw_spec_storage_bytes(from) &&
        tw_shape_count(&from->shape) > 0 && tw_memory_equal(&memory, &from->memory))
        return pad_in_place(call, input, &spec);

    TW_TRY(tw_warn_of_dtype(call, from->dtype, TW_TAKES_WORDS | TW_TAKES_UINT16));
    tw_route route = tw_route_from(call, input);
    tw_digest program = tw_program_key("pad", params, sizeof *params);
    if (from->layout == TW_ROW_MAJOR && tw_memory_is_sharded(&from->memory) &&
        tw_shape_back(&spec.shape, -1) != tw_shape_back(&from->shape, -1))
        route_sharded(&route, program, &spec.shape);
    else
        tw_route_move(&route, program, &spec.shape, &memory);
    return tw_route_return_result(&route, &tw_op_pad, &args);
}

static tw_status pad(tw_call *call)
{
    int64_t rank = tw_fields_tensor(&call->args, "input_tensor")->spec.shape.rank;
    tw_items pairs = tw_fields_items(&call->args, "padding");
    if (pairs.count > (size_t)rank)
        return tw_refuse(call,
                         "padding len can't be larger than input tensor rank: it has %zu pairs, "
                         "and the rank is %" PRId64,
                         pairs.count, rank);
    tw_pad_params params = {0};
    for (size_t i = 0; i < pairs.count; i++) {
        size_t axis = (size_t)rank - pairs.count + i;
        params.before[axis] = pairs.items[i].list.items[0].integer;
        params.after[axis] = pairs.items[i].list.items[1].integer;
    }
    return return_padded(call, &params);
}

static tw_status pad_to_shape(tw_call *call)
{
    const tw_shape *from = &tw_fields_tensor(&call->args, "input_tensor")->spec.shape;
    tw_shape shape, start;
    TW_TRY(tw_read_per_axis(call, "output_padded_shape", from->rank, &shape));
    TW_TRY(tw_read_per_axis(call, "input_tensor_start", from->rank, &start));
    tw_pad_params params = {0};
    for (int64_t axis = 0; axis < from->rank; axis++) {
        params.before[axis] = start.dims[axis];
        params.after[axis] = shape.dims[axis] - start.dims[axis] - from->dims[axis];
        if (params.after[axis] < 0)
            return tw_refuse(call, "Output size cannot fit input with offset: %s at %s in %s",
                             tw_shape_text(from).text, tw_shape_text(&start).text,
                             tw_shape_text(&shape).text);
    }
    return return_padded(call, &params);
}

const tw_ttnn_op tw_pad_ops[] = {
    {"pad",
     "AnyTensor input_tensor, Pair[] padding, float value, *, bool use_multicore=True, "
     "MemoryConfig? memory_config=None",
     pad,
     .doc = "Adds (before, after) elements of `value` to the last dimensions. If they fit the "
            "padding of its tiles, the result shares the input's buffer."},
    {"pad",
     "AnyTensor input_tensor, size[] output_padded_shape, size[] input_tensor_start, float value, "
     "*, bool use_multicore=False, MemoryConfig? memory_config=None",
     pad_to_shape, .doc = "Places the input at a position in a larger tensor of `value`."},
    {0},
};
