#include "ttnn/configs.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ttnn/registry.h"

const char *const tw_fidelity_names[] = {"LoFi", "HiFi2", "HiFi3", "HiFi4", NULL};
const char *const tw_slice_type_names[] = {"L1Full", "DRAMSliceHeight", "DRAMSliceWidth", NULL};

const tw_memory_config tw_dram = {.layout = TW_INTERLEAVED, .buffer = TW_DRAM};

static const tw_config_class configs[] = {
    {"MemoryConfig", "MemoryConfig",
     "TensorMemoryLayout memory_layout=INTERLEAVED, BufferType buffer_type=DRAM, "
     "ShardSpec? shard_spec=None, NdShardSpec? nd_shard_spec=None"},
    {"NdShardSpec", "NdShardSpec",
     "ShardShape shard_shape, CoreRangeSet grid, ShardOrientation orientation=ROW_MAJOR, "
     "ShardDistributionStrategy shard_distribution_strategy=ROUND_ROBIN_1D"},
    {"ShardSpec", "ShardSpec", "CoreRangeSet grid, Pair shape, ShardOrientation orientation"},
    {"WormholeComputeKernelConfig", "ComputeKernelConfig",
     "*, MathFidelity? math_fidelity=None, bool math_approx_mode=True, "
     "bool fp32_dest_acc_en=False, bool packer_l1_acc=False, bool dst_full_sync_en=False, "
     "ThrottleLevel throttle_level=NO_THROTTLE",
     "Only math_fidelity changes values here; the rest sizes circular buffers."},
    {"GrayskullComputeKernelConfig", "ComputeKernelConfig",
     "*, MathFidelity? math_fidelity=None, bool math_approx_mode=True, "
     "bool dst_full_sync_en=False",
     "Only math_fidelity changes values here."},
    {0},
};

static const char *const throttle_levels[] = {"NO_THROTTLE", "LEVEL_1", "LEVEL_2", "LEVEL_3",
                                              "LEVEL_4",     "LEVEL_5", NULL};

static const tw_enum_class enums[] = {{"ThrottleLevel", throttle_levels}, {0}};

const tw_ttnn_family tw_shared_family = {.configs = configs, .enums = enums};

tw_core_set tw_fields_cores(const tw_fields *fields, const char *name)
{
    const tw_arg *ranges = tw_fields_get(fields, name);
    tw_core_set cores = {0};
    for (size_t i = 0; ranges->kind == TW_ARG_LIST && i < ranges->list.count; i++) {
        const tw_arg *corners = ranges->list.items[i].list.items;
        tw_cores_add(&cores, (tw_core_range){{corners[0].integer, corners[1].integer},
                                             {corners[2].integer, corners[3].integer}});
    }
    return cores;
}

tw_grid tw_fields_grid(const tw_fields *fields, const char *name, tw_grid fallback)
{
    const tw_arg *grid = tw_fields_get(fields, name);
    if (grid->kind == TW_ARG_NONE)
        return fallback;
    return (tw_grid){grid->list.items[0].integer, grid->list.items[1].integer};
}

tw_memory_config tw_fields_memory(const tw_fields *fields, const char *name,
                                  const tw_memory_config *fallback)
{
    if (!tw_fields_has(fields, name))
        return *fallback;
    tw_fields config = tw_fields_config(fields, name);
    tw_memory_config memory = {
        .layout = (tw_memory_layout)tw_fields_enum(&config, "memory_layout", TW_INTERLEAVED),
        .buffer = (tw_buffer_type)tw_fields_enum(&config, "buffer_type", TW_DRAM),
    };
    if (tw_memory_is_sharded(&memory) && tw_fields_has(&config, "shard_spec")) {
        tw_fields shards = tw_fields_config(&config, "shard_spec");
        const tw_arg *shape = tw_fields_get(&shards, "shape")->list.items;
        memory.cores = tw_fields_cores(&shards, "grid");
        memory.shard_height = shape[0].integer;
        memory.shard_width = shape[1].integer;
        memory.column_major = tw_fields_enum(&shards, "orientation", 0) != 0;
    } else if (tw_fields_has(&config, "nd_shard_spec")) {
        tw_fields shards = tw_fields_config(&config, "nd_shard_spec");
        const tw_arg *sizes = tw_fields_get(&shards, "shard_shape");
        tw_shape shard = {.rank = (int64_t)sizes->list.count};
        for (int64_t axis = 0; axis < shard.rank; axis++)
            shard.dims[axis] = sizes->list.items[axis].integer;
        memory.cores = tw_fields_cores(&shards, "grid");
        memory.column_major = tw_fields_enum(&shards, "orientation", 0) != 0;
        memory.nd_on_grid = tw_fields_enum(&shards, "shard_distribution_strategy", 0) != 0;
        tw_memory_set_nd_shard(&memory, &shard);
    }
    return memory;
}

tw_compute_config tw_fields_compute(const tw_fields *fields, const char *name,
                                    tw_compute_config fallback)
{
    if (!tw_fields_has(fields, name))
        return fallback;
    tw_fields config = tw_fields_config(fields, name);
    return (tw_compute_config){
        .fidelity = (tw_fidelity)tw_fields_enum(&config, "math_fidelity", (int)fallback.fidelity),
        .float32_dest = tw_fields_flag(&config, "fp32_dest_acc_en"),
        .accumulates_in_l1 = tw_fields_flag(&config, "packer_l1_acc"),
        .full_dest = tw_fields_flag(&config, "dst_full_sync_en"),
    };
}

tw_status tw_fields_ints(const tw_fields *fields, const char *name, tw_shape *out_ints,
                         tw_error *err)
{
    tw_items list = tw_fields_items(fields, name);
    if (list.count == 1 && list.items->kind == TW_ARG_LIST) /* a Shape */
        list = (tw_items){list.items->list.items, list.items->list.count};
    if (list.count > TW_MAX_RANK)
        return tw_fail(err, TW_ERR_INVALID, "%s has %zu items; the highest rank is %d", name,
                       list.count, TW_MAX_RANK);
    *out_ints = (tw_shape){.rank = (int64_t)list.count};
    for (size_t i = 0; i < list.count; i++)
        out_ints->dims[i] = list.items[i].integer;
    return TW_OK;
}

tw_status tw_fields_shape(const tw_fields *fields, const char *name, tw_shape *out_shape,
                          tw_error *err)
{
    TW_TRY(tw_fields_ints(fields, name, out_shape, err));
    return tw_shape_check(out_shape, err);
}

tw_status tw_axis_of(int64_t dim, int64_t rank, int64_t *out_axis, tw_error *err)
{
    int64_t count = tw_max(rank, 1);
    if (dim < -count || dim >= count)
        return tw_fail(err, TW_ERR_INVALID,
                       "dim %" PRId64 " is out of range for a tensor of rank %" PRId64, dim, rank);
    *out_axis = dim < 0 ? dim + count : dim;
    return TW_OK;
}
