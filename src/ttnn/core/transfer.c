/* Ops that keep a tensor's values, and change its place or its dtype. */
#include <math.h>
#include <stdlib.h>

#include "ttnn/core/core.h"
#include "ttnn/mesh/dispatch.h"
#include "ttnn/operands.h"

tw_status tw_core_only_warn(tw_call *call, tw_status status)
{
    if (status != TW_ERR_INVALID)
        return status;
    tw_error refusal = call->err ? *call->err : (tw_error){"a case that its kernel lacks"};
    return tw_call_warn(call, "a card refuses this: %.800s", refusal.message);
}

tw_status tw_core_check_conversion(tw_call *call, const tw_spec *from, tw_dtype dtype)
{
    if (from->dtype == dtype || from->layout == TW_TILED)
        return TW_OK;
    return tw_refuse(call,
                     "Only tile layout supports dtype conversion, and %s is to become %s; use "
                     "ttnn.to_layout first",
                     tw_spec_text(from).text, tw_dtype_name(dtype));
}

static bool is_short_integer(tw_dtype dtype)
{
    return dtype == TW_UINT16 || dtype == TW_UINT8;
}

tw_status tw_core_check_copy(tw_call *call, const tw_spec *from, const tw_spec *to)
{
    if (is_short_integer(from->dtype) || is_short_integer(to->dtype))
        return tw_refuse(call,
                         "ttnn.copy only supports float, bfloat and int32 tensors, not %s to %s",
                         tw_dtype_name(from->dtype), tw_dtype_name(to->dtype));
    return tw_core_check_conversion(call, from, to->dtype);
}

static tw_status to_device(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "tensor");
    if (tensor->buffer->device)
        return tw_call_return(call, tensor);
    tw_spec spec = tensor->spec;
    spec.memory = tw_fields_memory(&call->args, "memory_config", &tw_dram);
    return tw_core_return_copy(call, tensor, &spec, NULL);
}

static tw_status to_own_memory(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "tensor");
    return tw_core_return_copy(call, tensor, &tensor->spec, NULL);
}

static tw_status from_device(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "tensor"), *result = tensor;
    if (tensor->buffer->device) {
        tw_spec stored = tw_tensor_stored_spec(tensor);
        TW_TRY(tw_call_create_on_host(call, &stored, &result));
        tw_tensor_narrow(result, &tensor->spec.shape);
        TW_TRY(tw_core_copy(call, tensor, result));
    }
    return tw_call_return(call, result);
}

static tw_status write_tensor(tw_call *call)
{
    tw_tensor *host = tw_fields_tensor(&call->args, "host_tensor");
    if (host->buffer->device)
        return tw_refuse(call, "host_tensor is not on host; use ttnn.copy between device tensors");
    tw_tensor *placed = tw_fields_tensor(&call->args, "device_tensor");
    const tw_spec *a = &host->spec, *b = &placed->spec;
    tw_tile tile_a = tw_spec_unit(a), tile_b = tw_spec_unit(b);
    bool same_pages = tile_a.height == tile_b.height && tile_a.width == tile_b.width;
    const char *difference = !tw_shape_equal(&a->shape, &b->shape) ? "shape"
                             : a->dtype != b->dtype                ? "dtype"
                             : !same_pages                         ? "page config"
                                                                   : NULL;
    if (difference)
        return tw_refuse(call, "Host tensor has different %s: it is %s, and the device tensor %s",
                         difference, tw_spec_text(a).text, tw_spec_text(b).text);
    /* The source is the first parameter. */
    tw_tensor *from = tw_first_operand(call);
    return tw_core_copy(call, from, from == host ? placed : host);
}

static tw_status read_tensor_on_mesh(tw_mesh_call *on)
{
    const tw_fields *args = &on->call->args;
    if (!tw_fields_tensor(args, "host_tensor")->parts &&
        tw_tensor_shard_count(tw_fields_tensor(args, "device_tensor")) > 1)
        return tw_refuse(on->call, "host_tensor must have a shard for each chip; make it with "
                                   "ttnn.allocate_tensor_on_host and the mesh");
    return tw_mesh_run_chips(on);
}

static tw_status copy_into(tw_call *call)
{
    tw_tensor *from = tw_fields_tensor(&call->args, "input_a");
    tw_tensor *to = tw_fields_tensor(&call->args, "input_b");
    TW_TRY(tw_core_check_copy(call, &from->spec, &to->spec));
    tw_shape padded = tw_tensor_padded_shape(from), room = tw_tensor_padded_shape(to);
    if (!tw_shape_equal(&padded, &room) || from->spec.layout != to->spec.layout ||
        from->spec.memory.layout != to->spec.memory.layout)
        return tw_refuse(
            call,
            "the padded shape, layout and memory layout of the input (%s %s) must "
            "equal those of the destination tensor (%s %s)",
            tw_spec_text(&from->spec).text, tw_memory_layout_names[from->spec.memory.layout],
            tw_spec_text(&to->spec).text, tw_memory_layout_names[to->spec.memory.layout]);
    /* Whole pages are copied, so padding may become values. */
    tw_spec stored = tw_tensor_stored_spec(from);
    TW_TRY(tw_call_create_view(call, from, &stored, &from));
    tw_tensor_narrow(from, &to->spec.shape);
    return tw_core_return_copy(call, from, &to->spec, to);
}

/* The spec of a copy by the arguments dtype and memory_config, or that of `output`. */
static tw_status spec_of_copy(tw_call *call, const tw_tensor *tensor, const tw_tensor *output,
                              tw_spec *out_spec)
{
    *out_spec = tensor->spec;
    out_spec->dtype =
        output ? output->spec.dtype : tw_fields_dtype(&call->args, "dtype", out_spec->dtype);
    tw_call_place(call, &tensor->spec, out_spec);
    if (output)
        out_spec->memory = output->spec.memory;
    if (out_spec->dtype != tw_fields_dtype(&call->args, "dtype", out_spec->dtype))
        return tw_refuse(call, "If both output dtype and output tensor provided dtype should "
                               "match; leave one of them out");
    return TW_OK;
}

static tw_status assign(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input_tensor");
    tw_tensor *output = tw_fields_tensor(&call->args, "output_tensor");
    tw_spec spec;
    TW_TRY(spec_of_copy(call, tensor, output, &spec));
    TW_TRY(tw_core_check_copy(call, &tensor->spec, &spec));
    return tw_core_return_copy(call, tensor, &spec, output);
}

static tw_status clone_tensor(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input");
    tw_spec spec;
    TW_TRY(spec_of_copy(call, tensor, NULL, &spec));
    TW_TRY(tw_core_check_conversion(call, &tensor->spec, spec.dtype));
    if (tw_memory_is_sharded(&tensor->spec.memory) || tw_memory_is_sharded(&spec.memory))
        return tw_refuse(call, "Clone: not currently support sharding; use ttnn.to_memory_config");
    return tw_core_return_copy(call, tensor, &spec, NULL);
}

static tw_status to_dtype(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "tensor");
    tw_spec spec = tensor->spec;
    TW_TRY(tw_core_read_format(call, &call->args, &spec));
    if (spec.dtype == tensor->spec.dtype)
        return tw_call_return(call, tensor);
    if (call->device)
        return tw_refuse(call, "this only supports host tensors; use ttnn.typecast on the device");
    return tw_core_return_copy(call, tensor, &spec, NULL);
}

static tw_status check_typecast(tw_call *call, const tw_spec *from, const tw_spec *to)
{
    if (!call->device)
        return tw_refuse(call, "Typecast operation requires input to be on Device; use "
                               "ttnn.to_dtype on the host");
    if (from->memory.layout != to->memory.layout)
        return tw_refuse(call, "Typecast operation requires Input and Output memory layout to "
                               "match; use ttnn.to_memory_config as a step of its own");
    if (tw_memory_is_sharded(&from->memory) && tw_fields_has(&call->args, "sub_core_grids"))
        return tw_refuse(call, "sub_core_grids are for non-sharded inputs only");
    return tw_need_sub_cores(call, 0);
}

/* A card's casts to these formats saturate. */
static bool saturates(tw_dtype from, tw_dtype to)
{
    if (to == TW_UINT16)
        return !is_short_integer(from);
    return to == TW_UINT32 && tw_dtype_is_float(from);
}

static tw_status cast_saturating(tw_call *call, tw_tensor *tensor, tw_tensor *result)
{
    tw_dtype dtype = result->spec.dtype;
    tw_elementwise_params params = {
        .expr = {.on_ints = !tw_dtype_is_float(tensor->spec.dtype), .input_count = 1},
        .dtype = dtype};
    tw_scalar most = {.integer = tw_dtypes[dtype].max};
    if (!params.expr.on_ints)
        most.real = dtype == TW_UINT16 ? UINT16_MAX : nextafterf(0x1p32f, 0);
    int low = tw_expr_constant(&params.expr, (tw_scalar){0});
    tw_expr_apply(&params.expr, TW_FN_CLAMP, 0, low, tw_expr_constant(&params.expr, most));
    tw_view source;
    TW_TRY(tw_call_view(call, tensor, &source));
    return tw_call_compute(call, &tw_op_elementwise, &(tw_op_args){&params, &source, 1}, result);
}

static tw_status typecast(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input_tensor"), *result;
    tw_dtype dtype = tensor->spec.dtype;
    if (tw_fields_dtype(&call->args, "input_dtype", dtype) != dtype)
        return tw_refuse(call, "input dtype and input tensor's dtype provided should match");
    if (call->device && !tw_memory_is_sharded(&tensor->spec.memory))
        TW_TRY(tw_call_need_tiles(call, tensor, "input_tensor"));
    tw_spec spec;
    TW_TRY(spec_of_copy(call, tensor, tw_fields_tensor(&call->args, "output_tensor"), &spec));
    TW_TRY(tw_core_only_warn(call, check_typecast(call, &tensor->spec, &spec)));

    TW_TRY(tw_call_output(call, "output_tensor", &spec, &result));
    TW_TRY(tw_call_stream(call, 1, dtype, result));
    TW_TRY((saturates(dtype, spec.dtype) ? cast_saturating : tw_core_copy)(call, tensor, result));
    return tw_call_return(call, result);
}

/* The old block is free before the new one is chosen, so the tensor slides towards the end that
 * its memory fills from. */
static tw_status move(tw_call *call)
{
    tw_tensor *tensor = tw_first_operand(call), *result;
    tw_spec spec = tensor->spec;
    tw_memory_config wanted = tw_fields_memory(&call->args, "memory_config", &spec.memory);
    bool is_sharded = tw_memory_is_sharded(&spec.memory);
    if (tensor->buffer->holders > 1) {
        if (!is_sharded)
            return tw_call_return(call, tensor);
        return tw_refuse(call, "Expect input tensor to be deallocated after move op, but another "
                               "view holds its buffer; deallocate that with force=False first");
    }
    if (is_sharded && !tw_memory_is_sharded(&wanted))
        return tw_refuse(call, "Expected output tensor memory config to be sharded");
    spec.memory = is_sharded ? spec.memory : wanted;
    spec.memory.buffer = wanted.buffer;

    if (!tw_memory_equal(&spec.memory, &tensor->spec.memory)) {
        TW_TRY(tw_core_return_copy(call, tensor, &spec, NULL));
        tw_tensor_deallocate(tensor, true);
        return TW_OK;
    }
    int64_t address = tensor->buffer->allocation.block.address;
    TW_TRY(tw_tensor_reallocate(tensor, &result, call->err));
    tw_status status = tw_call_keep(call, result);
    tw_tensor_release(result);
    TW_TRY(status);
    tw_span block = result->buffer->allocation.block;
    if (block.address != address) {
        /* Upstream has another program for blocks that overlap. */
        bool overlaps = !is_sharded && llabs(block.address - address) < block.size;
        tw_digest program = tw_digest_of_text(overlaps ? "move in place" : "move");
        TW_TRY(tw_call_cache_program(call, tw_digest_add_spec(program, &spec)));
        TW_TRY(tw_call_stream(call, 0, spec.dtype, result));
    }
    return tw_call_return(call, result);
}

static tw_status share(tw_call *call)
{
    return tw_call_return(call, tw_fields_tensor(&call->args, "tensor"));
}

static tw_status deallocate(tw_call *call)
{
    tw_tensor_deallocate(tw_fields_tensor(&call->args, "tensor"),
                         tw_fields_flag(&call->args, "force"));
    return TW_OK;
}

#define CAST_OPTIONS                                                                               \
    "*, MemoryConfig? memory_config=None, Tensor? output_tensor=None, "                            \
    "CoreRangeSet? sub_core_grids=None"

const tw_ttnn_op tw_transfer_ops[] = {
    {"to_device", "AnyTensor tensor, Device device, MemoryConfig? memory_config=None", to_device,
     .doc = "A copy on the device, in DRAM by default. A device tensor stays where it is."},
    {"tensor.to_own_memory", "AnyTensor tensor, Device device", to_own_memory,
     .doc = "A copy on the device, in the memory that the tensor's spec names."},
    {"from_device", "AnyTensor tensor, bool blocking=True", from_device,
     .doc = "A copy on the host."},
    {"copy_host_to_device_tensor", "AnyTensor host_tensor, Tensor device_tensor, int? cq_id=None",
     write_tensor, .doc = "Overwrites a device tensor of the same shape and format.", TW_ANY_TILE},
    {"copy_device_to_host_tensor",
     "Tensor device_tensor, AnyTensor host_tensor, bool blocking=True, int? cq_id=None",
     write_tensor, .run_on_mesh = read_tensor_on_mesh,
     .doc = "Overwrites a host tensor of the same shape and format.", TW_ANY_TILE},
    {"copy", "Tensor input_a, Tensor input_b", copy_into,
     .doc = "Overwrites input_b with input_a, and returns it."},
    {"assign",
     "Tensor input_tensor, *, MemoryConfig memory_config, DataType? dtype=None, "
     "Tensor? output_tensor=None",
     assign, .doc = "A copy in another memory or dtype."},
    {"assign", "Tensor input_a, Tensor input_b", copy_into,
     .doc = "Overwrites input_b with input_a, and returns it."},
    {"clone",
     "Tensor input, *, DataType? dtype=None, MemoryConfig? memory_config=None, "
     "ComputeKernelConfig? compute_kernel_config=None",
     clone_tensor, .doc = "A copy of an interleaved tensor."},
    {"to_dtype", "AnyTensor tensor, DataType dtype", to_dtype,
     .doc = "Converts a host tensor. A block format puts it in tiles."},
    {"typecast", "AnyTensor input_tensor, DataType dtype, " CAST_OPTIONS, typecast,
     .doc = "Converts on the device. Floats lose their fraction; uint16 and uint32 saturate."},
    {"typecast",
     "AnyTensor input_tensor, DataType input_dtype, DataType dtype|output_dtype, " CAST_OPTIONS,
     typecast, .doc = "The same, with a check of the input's dtype."},
    {"experimental.typecast",
     "Tensor input_tensor, DataType dtype, MemoryConfig? memory_config=None, "
     "Tensor? output_tensor|optional_output_tensor=None",
     assign, .doc = "A copy in another dtype."},
    {"move", "Tensor input_tensor, *, MemoryConfig? memory_config=None", move,
     .doc = "Frees the input and places it anew, to close gaps in memory.", TW_ANY_TILE},
    {"reallocate", "Tensor tensor, MemoryConfig? memory_config=None", move,
     .doc = "The same as ttnn.move.", TW_ANY_TILE},
    {"tensor.share", "AnyTensor tensor", share, .doc = "Another view of the same buffer.",
     .tracing = TW_NOT_TRACED},
    {"deallocate", "AnyTensor tensor, bool force=True", deallocate, .takes_freed = true,
     .tracing = TW_NOT_TRACED,
     .doc = "Frees a device tensor. With force, its other views lose the buffer too."},
    {0},
};
