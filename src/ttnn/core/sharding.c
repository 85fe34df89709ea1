/* Ops between interleaved and sharded memory, and from shards to other shards. */
#include <inttypes.h>

#include "base/numbers.h"
#include "tensor/nd_shards.h"
#include "ttnn/core/core.h"

/* Rows move between shards and interleaved pages in aligned pieces. */
static tw_status check_rows(tw_call *call, const tw_spec *from, const tw_spec *to,
                            const tw_memory_config *shards)
{
    TW_TRY(tw_core_check_conversion(call, from, to->dtype));
    int64_t alignment = call->device->ledger.card.l1_alignment;
    if (from->layout == TW_TILED ||
        shards->shard_width * tw_dtype_size(from->dtype) % alignment == 0)
        return TW_OK;
    return tw_refuse(call,
                     "Shard page size must be aligned to %" PRId64 "B for L1, but a row of a shard "
                     "is %" PRId64 " values of %s; widen the shard",
                     alignment, shards->shard_width, tw_dtype_name(from->dtype));
}

static tw_status check_to_shards(tw_call *call, const tw_spec *from, const tw_spec *to)
{
    if (tw_memory_is_sharded(&from->memory))
        return tw_refuse(call, "Input tensor memory layout must be INTERLEAVED; use ttnn.reshard");
    if (!tw_memory_is_sharded(&to->memory))
        return tw_refuse(call, "Output memory config must be sharded");
    if (to->memory.layout == TW_BLOCK_SHARDED && to->memory.buffer != TW_L1)
        return tw_refuse(call, "We don't support DRAM block sharding; shard by height or width");
    return check_rows(call, from, to, &to->memory);
}

static tw_status check_from_shards(tw_call *call, const tw_spec *from, const tw_spec *to)
{
    if (from->memory.buffer != TW_L1)
        return tw_refuse(call, "Input tensor must be in L1; use ttnn.reshard first");
    if (tw_memory_is_nd(&from->memory))
        return tw_refuse(call, "ND shards cannot be interleaved; use ttnn.reshard first");
    return check_rows(call, from, to, &from->memory);
}

/* Without its kernels for 2D shards, upstream moves whole pages. */
static tw_status check_reshard(tw_call *call, const tw_spec *from, tw_spec to)
{
    tw_nd_settle(&to);
    const tw_memory_config *a = &from->memory, *b = &to.memory;
    bool keeps_scheme = a->layout == b->layout && a->layout != TW_BLOCK_SHARDED;
    bool has_kernel = !tw_memory_is_nd(a) && !tw_memory_is_nd(b) &&
                      (b->buffer == TW_L1 || (keeps_scheme && a->buffer == TW_L1));
    if (has_kernel || from->layout == TW_TILED || a->shard_width == b->shard_width)
        return TW_OK;
    return tw_refuse(call,
                     "Input and output tensors must have the same page size, but the rows of their "
                     "shards are %" PRId64 " and %" PRId64 " wide; use TILE_LAYOUT",
                     a->shard_width, b->shard_width);
}

static tw_status check_shards_of(tw_call *call, const tw_tensor *tensor, tw_spec spec)
{
    spec.shape = tw_tensor_stored_spec(tensor).shape;
    return tw_core_check_shards(call, &spec);
}

/* The tensor's spec with the call's dtype. */
static tw_spec spec_of(const tw_call *call, const tw_tensor *tensor)
{
    tw_spec spec = tensor->spec;
    spec.dtype = tw_fields_dtype(&call->args, "dtype", spec.dtype);
    return spec;
}

static tw_status reshard_for_config(tw_call *call, tw_tensor *tensor, const tw_spec *spec)
{
    const tw_memory_config *from = &tensor->spec.memory, *to = &spec->memory;
    if (spec->layout == TW_ROW_MAJOR && from->layout != to->layout &&
        from->shard_width != to->shard_width) {
        /* Upstream goes through DRAM. */
        tw_spec between = *spec;
        between.memory = tw_dram;
        tw_tensor *temporary;
        TW_TRY(tw_call_create(call, &between, &temporary));
        TW_TRY(tw_call_stream(call, 1, tensor->spec.dtype, temporary));
        TW_TRY(tw_core_only_warn(call, check_from_shards(call, &tensor->spec, &between)));
        return tw_core_only_warn(call, check_to_shards(call, &between, spec));
    }
    if (tw_fields_has(&call->args, "dtype"))
        return tw_refuse(call, "dtype cannot be specified when converting sharded tensor to "
                               "sharded tensor; use ttnn.typecast");
    return tw_core_only_warn(call, check_reshard(call, &tensor->spec, *spec));
}

static tw_status to_memory_config(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "tensor");
    tw_tensor *output = tw_fields_tensor(&call->args, "output_tensor");
    const tw_spec *from = &tensor->spec;
    tw_spec spec = spec_of(call, tensor);
    tw_call_place(call, from, &spec);
    tw_nd_settle(&spec);
    if (!output && tw_memory_equal(&from->memory, &spec.memory)) {
        if (spec.dtype != from->dtype)
            TW_TRY(tw_call_warn(call, "dtype has no effect when the memory config stays, here or "
                                      "on a card; use ttnn.typecast"));
        return tw_call_return(call, tensor);
    }
    bool was_sharded = tw_memory_is_sharded(&from->memory);
    bool is_sharded = tw_memory_is_sharded(&spec.memory);
    if (output && was_sharded != is_sharded &&
        (!tw_memory_equal(&output->spec.memory, &spec.memory) || output->spec.dtype != spec.dtype))
        return tw_refuse(call, "Mismatched output memory config or dtype: output_tensor must have "
                               "those of the result");
    if (tw_memory_has_shard_spec(&spec.memory))
        TW_TRY(check_shards_of(call, tensor, spec));
    if (tw_memory_is_nd(&spec.memory))
        TW_TRY(tw_call_warn(call, "a card refuses ND shards here; pass the memory_config to "
                                  "ttnn.from_torch, or use ttnn.reshard"));
    if (was_sharded && is_sharded) {
        TW_TRY(reshard_for_config(call, tensor, &spec));
    } else {
        tw_status (*check)(tw_call *, const tw_spec *, const tw_spec *) =
            was_sharded  ? check_from_shards
            : is_sharded ? check_to_shards
                         : tw_core_check_copy;
        TW_TRY(tw_core_only_warn(call, check(call, from, &spec)));
    }
    return tw_core_return_copy(call, tensor, &spec, output);
}

/* The first `count` cores of a grid, in the order that shards take them. */
static tw_core_set first_cores(int64_t count, tw_grid grid, bool column_major)
{
    if (!column_major)
        return tw_cores_first(count, grid);
    tw_core_set cores = {0};
    for (int64_t x = 0; x * grid.y < count; x++)
        tw_cores_add(&cores, (tw_core_range){{x, 0}, {x, tw_min(grid.y, count - x * grid.y) - 1}});
    return cores;
}

/* From the arguments grid, shard_shape, shard_scheme and shard_orientation. */
static tw_status read_shards(tw_call *call, tw_matrix matrix, tw_memory_config *out_memory)
{
    const tw_fields *args = &call->args;
    const tw_arg *shape = tw_fields_get(args, "shard_shape")->list.items;
    tw_memory_config memory = {
        .layout = (tw_memory_layout)tw_fields_enum(args, "shard_scheme", 0),
        .buffer = TW_L1,
        .shard_height = shape[0].integer,
        .shard_width = shape[1].integer,
        .column_major = tw_fields_enum(args, "shard_orientation", 0) != 0,
    };
    if (memory.shard_height == 0 || memory.shard_width == 0)
        return tw_refuse(call, "shard_shape must be positive");
    const tw_arg *given = tw_fields_get(args, "grid");
    if (given->list.count == 0 || given->list.items[0].kind == TW_ARG_LIST) {
        memory.cores = tw_fields_cores(args, "grid");
    } else {
        tw_grid grid = tw_fields_grid(args, "grid", (tw_grid){0});
        int64_t down = tw_div_up(matrix.height, memory.shard_height);
        int64_t across = tw_div_up(matrix.width, memory.shard_width);
        int64_t count = (memory.layout == TW_WIDTH_SHARDED ? 1 : down) *
                        (memory.layout == TW_HEIGHT_SHARDED ? 1 : across);
        if (count > grid.x * grid.y)
            return tw_refuse(call,
                             "Target number of cores %" PRId64 " is greater than total number of "
                             "available cores %" PRId64 "; use larger shards",
                             count, grid.x * grid.y);
        memory.cores = first_cores(count, grid, memory.column_major);
    }
    *out_memory = memory;
    return TW_OK;
}

static tw_matrix stored_matrix(const tw_tensor *tensor)
{
    tw_spec stored = tw_tensor_stored_spec(tensor);
    return tw_spec_matrix(&stored);
}

static tw_status interleaved_to_sharded(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input_tensor");
    tw_spec spec = spec_of(call, tensor);
    spec.memory = tw_fields_memory(&call->args, "sharded_memory_config", &tw_dram);
    if (tw_fields_has(&call->args, "grid"))
        TW_TRY(read_shards(call, stored_matrix(tensor), &spec.memory));
    tw_nd_settle(&spec);
    TW_TRY(check_to_shards(call, &tensor->spec, &spec));
    TW_TRY(check_shards_of(call, tensor, spec));
    return tw_core_return_copy(call, tensor, &spec, NULL);
}

static tw_status sharded_to_interleaved(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input_tensor");
    tw_spec spec = spec_of(call, tensor);
    if (tw_memory_is_sharded(&spec.memory)) {
        spec.memory = tw_fields_memory(&call->args, "memory_config", &tw_dram);
        if (tw_memory_is_sharded(&spec.memory))
            return tw_refuse(call, "Output memory config must be Interleaved");
        TW_TRY(tw_core_only_warn(call, check_from_shards(call, &tensor->spec, &spec)));
    } else if (spec.dtype == tensor->spec.dtype) {
        return tw_call_return(call, tensor);
    } else {
        TW_TRY(tw_call_warn(call, "a card returns an interleaved input as it is, in its own "
                                  "dtype; use ttnn.typecast"));
    }
    return tw_core_return_copy(call, tensor, &spec, NULL);
}

static tw_status reshard(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input_tensor");
    tw_tensor *output = tw_fields_tensor(&call->args, "output_tensor");
    tw_spec spec = tensor->spec;
    spec.memory =
        output ? output->spec.memory : tw_fields_memory(&call->args, "memory_config", &tw_dram);
    if (!tw_memory_is_sharded(&tensor->spec.memory) || !tw_memory_is_sharded(&spec.memory))
        return tw_refuse(call, "input and output must be sharded; use ttnn.to_memory_config");
    if (output && output->spec.dtype != spec.dtype)
        return tw_refuse(call, "Input tensor dtype (%s) must equal output tensor dtype (%s)",
                         tw_dtype_name(spec.dtype), tw_dtype_name(output->spec.dtype));
    TW_TRY(check_shards_of(call, tensor, spec));
    TW_TRY(check_reshard(call, &tensor->spec, spec));
    return tw_core_return_copy(call, tensor, &spec, output);
}

/* One of num_slices equal bands of the rows that an interleaved tensor holds. */
static tw_status view_slice(tw_call *call, tw_tensor *whole, tw_view *out_view)
{
    int64_t count = tw_fields_int(&call->args, "num_slices");
    int64_t index = tw_fields_int(&call->args, "slice_index");
    if (index < 0 || index >= count)
        return tw_refuse(call,
                         "Slice index and num_slices don't match: there is no slice %" PRId64
                         " among %" PRId64,
                         index, count);
    TW_TRY(tw_call_need_tiles(call, whole, "the interleaved tensor"));
    if (tw_memory_is_sharded(&whole->spec.memory))
        return tw_refuse(call, "the whole tensor must be Interleaved");
    tw_matrix matrix = stored_matrix(whole);
    if (matrix.height % count)
        return tw_refuse(call,
                         "Total height of a tensor (%" PRId64 ") must be divisible by "
                         "num_slices",
                         matrix.height);
    TW_TRY(tw_call_view(call, whole, out_view));
    tw_type type = {whole->spec.dtype, TW_SHAPE(1, 1, matrix.height, matrix.width)};
    tw_view rows = tw_view_tiled(out_view->data, type, TW_FULL_TILE);
    *out_view = tw_view_slice(&rows, 2, matrix.height / count * index, matrix.height / count, 1);
    return TW_OK;
}

static tw_status interleaved_to_sharded_partial(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input_tensor"), *result;
    tw_view source;
    TW_TRY(view_slice(call, tensor, &source));
    tw_spec spec = spec_of(call, tensor);
    spec.shape = source.shape;
    TW_TRY(read_shards(call, (tw_matrix){spec.shape.dims[2], spec.shape.dims[3]}, &spec.memory));
    TW_TRY(tw_core_check_shards(call, &spec));
    TW_TRY(tw_call_create(call, &spec, &result));
    TW_TRY(tw_call_stream(call, 1, tensor->spec.dtype, result));
    TW_TRY(tw_call_copy(call, &source, result));
    return tw_call_return(call, result);
}

static tw_status sharded_to_interleaved_partial(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "input_tensor");
    tw_tensor *cache = tw_fields_tensor(&call->args, "cache_tensor");
    TW_TRY(tw_call_need_tiles(call, tensor, "input_tensor"));
    if (!tw_memory_is_sharded(&tensor->spec.memory))
        return tw_refuse(call, "Input tensor must be sharded");
    tw_view source, target;
    TW_TRY(view_slice(call, cache, &target));
    tw_matrix matrix = stored_matrix(tensor);
    if (matrix.height != target.shape.dims[2] || matrix.width != target.shape.dims[3])
        return tw_refuse(call, "a slice of cache_tensor is %s, but input_tensor is %s",
                         tw_shape_text(&target.shape).text, tw_spec_text(&tensor->spec).text);
    TW_TRY(tw_call_stream(call, 1, tensor->spec.dtype, cache));
    TW_TRY(tw_call_view(call, tensor, &source));
    source = tw_view_tiled(source.data, (tw_type){source.dtype, target.shape}, TW_FULL_TILE);
    cache->buffer->is_dry |= call->is_dry;
    TW_TRY(tw_call_copy_view(call, &source, &target));
    return tw_call_return(call, cache);
}

#define OUTPUT_DTYPE "DataType? dtype|output_dtype=None"
#define SCHEME "TensorMemoryLayout shard_scheme, ShardOrientation shard_orientation, "
#define TO_SHARDED(parameters, text)                                                               \
    {"interleaved_to_sharded",                                                                     \
     "Tensor input_tensor, " parameters OUTPUT_DTYPE ", *, bool keep_l1_aligned=False",            \
     interleaved_to_sharded, .doc = (text)}

const tw_ttnn_op tw_sharding_ops[] = {
    {"to_memory_config",
     "Tensor tensor, MemoryConfig memory_config, DataType? dtype=None, Tensor? output_tensor=None",
     to_memory_config, .doc = "A copy in other memory, or the same buffer if it is there already.",
     TW_ANY_TILE},
    TO_SHARDED("MemoryConfig sharded_memory_config, ", "A sharded copy."),
    TO_SHARDED("Grid grid, Pair shard_shape, " SCHEME, "On as many cores of a grid as it needs."),
    TO_SHARDED("CoreRangeSet grid, Pair shard_shape, " SCHEME, "On these cores."),
    {"sharded_to_interleaved",
     "Tensor input_tensor, MemoryConfig? memory_config=None, " OUTPUT_DTYPE
     ", *, bool is_l1_aligned=False",
     sharded_to_interleaved, .doc = "An interleaved copy, in DRAM by default.", TW_ANY_TILE},
    {"reshard",
     "Tensor input_tensor, MemoryConfig memory_config|output_memory_config, "
     "Tensor? output_tensor=None",
     reshard, .doc = "A copy in other shards."},
    {"interleaved_to_sharded_partial",
     "Tensor input_tensor, Grid grid, Pair shard_shape, int num_slices, int slice_index, " SCHEME
     "*, " OUTPUT_DTYPE,
     interleaved_to_sharded_partial, .doc = "One of num_slices bands of rows, as shards.",
     .runtime_args = "slice_index"},
    {"sharded_to_interleaved_partial",
     "Tensor input_tensor, Tensor cache_tensor, int num_slices, int slice_index, *, "
     "MemoryConfig? memory_config=None, " OUTPUT_DTYPE,
     sharded_to_interleaved_partial,
     .doc = "Writes shards into a band of cache_tensor, whose own dtype and memory count.",
     .runtime_args = "slice_index"},
    {0},
};
