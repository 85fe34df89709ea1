/* ttnn.generic_op: turns the descriptors into a program of src/metal, and runs it. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "metal/launch.h"
#include "ttnn/call.h"

/* Holds the arrays of a program, whose strings stay in the call's arguments. */
typedef struct reader {
    void **blocks;
    size_t count, capacity;
    bool is_out_of_memory;
} reader;

/* Without room, *count becomes 0. */
static void *take(reader *from, size_t *count, size_t size)
{
    void *block = NULL;
    if (tw_reserve((void *)&from->blocks, &from->capacity, from->count + 1, sizeof block))
        block = from->blocks[from->count++] = calloc(*count + 1, size);
    from->is_out_of_memory |= !block;
    *count = block ? *count : 0;
    return block;
}

static tw_items items_in(const tw_arg *list)
{
    return list->kind == TW_ARG_LIST ? (tw_items){list->list.items, list->list.count}
                                     : (tw_items){0};
}

/* An item of a list of config objects. */
static tw_fields fields_in(const char *type, const tw_arg *item)
{
    const tw_arg *name = item->list.items;
    return (tw_fields){tw_registry_find_config(type, name->string), name + 1, item->list.count - 1};
}

static tw_metal_words read_words(reader *from, tw_items given)
{
    uint32_t *words = take(from, &given.count, sizeof *words);
    for (size_t i = 0; i < given.count; i++)
        words[i] = (uint32_t)given.items[i].integer;
    return (tw_metal_words){words, given.count};
}

static void read_runtime_args(reader *from, tw_items columns, tw_metal_kernel *kernel)
{
    size_t count = 0;
    for (size_t x = 0; x < columns.count; x++)
        count += columns.items[x].list.count;
    tw_metal_core_args *cores = take(from, &count, sizeof *cores);
    kernel->runtime_args = cores;
    for (size_t x = 0; cores && x < columns.count; x++) {
        tw_items column = items_in(&columns.items[x]);
        for (size_t y = 0; y < column.count; y++)
            cores[kernel->runtime_arg_count++] =
                (tw_metal_core_args){(int)x, (int)y, read_words(from, items_in(&column.items[y]))};
    }
}

static void read_pairs(reader *from, const tw_fields *fields, tw_metal_kernel *kernel)
{
    tw_items pairs = tw_fields_items(fields, "defines");
    tw_metal_define *defines = take(from, &pairs.count, sizeof *defines);
    for (size_t i = 0; i < pairs.count; i++) {
        const tw_arg *pair = pairs.items[i].list.items;
        defines[i] = (tw_metal_define){pair[0].string, pair[1].string};
    }
    kernel->defines = defines;
    kernel->define_count = pairs.count;

    pairs = tw_fields_items(fields, "named_compile_time_args");
    tw_metal_named_arg *named = take(from, &pairs.count, sizeof *named);
    for (size_t i = 0; i < pairs.count; i++) {
        const tw_arg *pair = pairs.items[i].list.items;
        named[i] = (tw_metal_named_arg){pair[0].string, (uint32_t)pair[1].integer};
    }
    kernel->named_args = named;
    kernel->named_arg_count = pairs.count;
}

static void read_config(const tw_fields *config, tw_metal_kernel *kernel)
{
    const char *kind = config->schema->name;
    if (strcmp(kind, "ComputeConfigDescriptor") == 0) {
        kernel->role = TW_METAL_COMPUTE;
        kernel->fidelity =
            (tw_metal_fidelity)(TW_HIFI4 - tw_fields_enum(config, "math_fidelity", 0));
        kernel->float32_dest = tw_fields_flag(config, "fp32_dest_acc_en");
        kernel->full_dest = tw_fields_flag(config, "dst_full_sync_en");
    } else if (strcmp(kind, "DataMovementConfigDescriptor") == 0) {
        kernel->role = tw_fields_enum(config, "processor", 0) ? TW_METAL_READER : TW_METAL_WRITER;
        kernel->uses_other_noc =
            tw_kernel_noc(kernel) != (uint32_t)tw_fields_enum(config, "noc", 0) % 2;
    } else {
        kernel->role = *kind == 'R' ? TW_METAL_READER : TW_METAL_WRITER;
    }
}

static tw_metal_kernel read_kernel(reader *from, tw_fields fields)
{
    tw_metal_kernel kernel = {
        .cores = tw_fields_cores(&fields, "core_ranges"),
        .compile_args = read_words(from, tw_fields_items(&fields, "compile_time_args")),
        .common_args = read_words(from, tw_fields_items(&fields, "common_runtime_args")),
    };
    *(tw_fields_enum(&fields, "source_type", 0) ? &kernel.code : &kernel.path) =
        tw_fields_get(&fields, "kernel_source")->string;
    read_pairs(from, &fields, &kernel);
    read_runtime_args(from, items_in(tw_fields_get(&fields, "runtime_args")), &kernel);
    tw_fields config = tw_fields_config(&fields, "config");
    read_config(&config, &kernel);
    return kernel;
}

static tw_metal_cb read_cb(reader *from, tw_fields fields)
{
    tw_items given = tw_fields_items(&fields, "format_descriptors");
    tw_metal_cb_format *formats = take(from, &given.count, sizeof *formats);
    for (size_t i = 0; i < given.count; i++) {
        tw_fields format = fields_in("CBFormatDescriptor", &given.items[i]);
        formats[i] = (tw_metal_cb_format){(uint32_t)tw_fields_int(&format, "buffer_index"),
                                          (uint32_t)tw_fields_int(&format, "page_size"),
                                          tw_fields_dtype(&format, "data_format", TW_DTYPE_NONE)};
    }
    return (tw_metal_cb){tw_fields_cores(&fields, "core_ranges"),
                         (uint32_t)tw_fields_int(&fields, "total_size"),
                         (uint32_t)tw_fields_int(&fields, "address"), formats, given.count};
}

static tw_metal_program read_program(reader *from, tw_fields fields)
{
    tw_items given = tw_fields_items(&fields, "kernels");
    tw_metal_kernel *kernels = take(from, &given.count, sizeof *kernels);
    tw_metal_program program = {.kernels = kernels, .kernel_count = given.count};
    for (size_t i = 0; i < given.count; i++)
        kernels[i] = read_kernel(from, fields_in("KernelDescriptor", &given.items[i]));

    given = tw_fields_items(&fields, "cbs");
    tw_metal_cb *cbs = take(from, &given.count, sizeof *cbs);
    for (; program.cb_count < given.count; program.cb_count++)
        cbs[program.cb_count] = read_cb(from, fields_in("CBDescriptor", given.items++));
    program.cbs = cbs;

    given = tw_fields_items(&fields, "semaphores");
    tw_metal_semaphore *semaphores = take(from, &given.count, sizeof *semaphores);
    for (; program.semaphore_count < given.count; program.semaphore_count++) {
        tw_fields semaphore = fields_in("SemaphoreDescriptor", given.items++);
        semaphores[program.semaphore_count] =
            (tw_metal_semaphore){tw_fields_cores(&semaphore, "core_ranges"),
                                 (uint32_t)tw_fields_int(&semaphore, "initial_value")};
    }
    program.semaphores = semaphores;
    return program;
}

static tw_status check_tensors(tw_call *call, tw_items tensors)
{
    if (tensors.count < 2)
        return tw_refuse(call,
                         "io_tensors must contain at least one input tensor and one output "
                         "tensor, got %zu tensors",
                         tensors.count);
    for (size_t i = 0; i < tensors.count; i++) {
        const tw_spec *spec = &tensors.items[i].tensor->spec;
        if (spec->transposed_tile)
            return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                           "transposed tiles, as io_tensors[%zu] has, are not implemented for "
                           "kernels in Tilework",
                           i);
        if (spec->memory.buffer != TW_DRAM && !call->device->is_stage &&
            call->device->ledger.card.l1_size == TW_UNLIMITED)
            return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                           "io_tensors[%zu] is in L1, whose addresses do not fit 32 bits under "
                           "TILEWORK_CARD=none; choose a card",
                           i);
    }
    return TW_OK;
}

static tw_status run_program(tw_call *call, const tw_metal_program *program,
                             tw_layout_of_cbs *layout)
{
    TW_TRY(tw_metal_lay_out(&call->device->ledger.card, program, layout, call->err));
    TW_TRY(tw_metal_check_cb_sizes(call->device, program, call->err));
    TW_TRY(tw_call_run_program(call, &layout->fullest));
    if (call->is_dry)
        return TW_OK;
    tw_error warning = {""};
    TW_TRY(tw_metal_launch(call->device, program, layout, &warning, call->err));
    return *warning.message ? tw_call_warn(call, "%s", warning.message) : TW_OK;
}

static tw_status generic_op(tw_call *call)
{
    tw_items tensors = tw_fields_items(&call->args, "io_tensors");
    TW_TRY(check_tensors(call, tensors));
    reader from = {0};
    tw_metal_program program =
        read_program(&from, tw_fields_config(&call->args, "program_descriptor"));
    tw_layout_of_cbs layout = {0};
    tw_status status =
        from.is_out_of_memory ? tw_fail_no_memory(call->err) : run_program(call, &program, &layout);
    free(layout.addresses);
    while (from.count > 0)
        free(from.blocks[--from.count]);
    free((void *)from.blocks);
    TW_TRY(status);

    tw_tensor *output = tensors.items[tensors.count - 1].tensor;
    output->buffer->is_dry |= call->is_dry;
    return tw_call_return(call, output);
}

static tw_status noc_coordinates(tw_call *call)
{
    const tw_arg *core = tw_fields_get(&call->args, "core")->list.items;
    int x, y;
    TW_TRY(tw_metal_noc_coordinates(call->device, (int)tw_min(core[0].integer, INT32_MAX),
                                    (int)tw_min(core[1].integer, INT32_MAX), &x, &y, call->err));
    TW_TRY(tw_call_return_in(call, NULL, TW_INT(x)));
    return tw_call_return_in(call, NULL, TW_INT(y));
}

static tw_status tile_size(tw_call *call)
{
    const tw_arg *sides = tw_fields_get(&call->args, "tile")->list.items;
    if (sides[0].integer > TW_TILE_SIZE || sides[1].integer > TW_TILE_SIZE)
        return tw_refuse(call, "a tile is at most 32 by 32");
    tw_tile tile = {(int32_t)sides[0].integer, (int32_t)sides[1].integer};
    tw_dtype dtype = tw_fields_dtype(&call->args, "dtype", TW_DTYPE_NONE);
    return tw_call_return_in(call, NULL, TW_INT(tw_tile_bytes(dtype, tile)));
}

const tw_ttnn_op tw_generic_ops[] = {
    {"generic_op", "Tensor[] io_tensors, ProgramDescriptor program_descriptor", generic_op,
     .doc = "Runs your own kernels, and returns the last tensor, which they are to write.",
     .takes_tiny_tiles = true, .writes_through_pointers = true},
    {"tensor.noc_coordinates", "Device device, Pair core", noc_coordinates,
     .doc = "The coordinates by which kernels name a core.", .tracing = TW_NOT_TRACED},
    {"tensor.tile_size", "Tile tile, DataType dtype", tile_size, .doc = "The bytes of a tile."},
    {0},
};
