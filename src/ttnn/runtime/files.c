/* Tensors to and from files. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/numbers.h"
#include "ttnn/mesh/dispatch.h"
#include "ttnn/runtime/runtime.h"
#include "ttnn/runtime/tensorbin.h"

enum {
    SIZE_BYTES = 8,
    LARGEST_HEADER = 1 << 20,
};

/* The values in runs. A file pads the rows of row-major shards, and the host does not. */
typedef struct runs {
    unsigned char *storage;
    size_t count, bytes, gap;
} runs;

static runs runs_of(const tw_spec *stored, int64_t width_in_file)
{
    size_t bytes = (size_t)tw_spec_storage_bytes(stored);
    tw_matrix matrix = tw_spec_matrix(stored);
    if (stored->layout == TW_TILED || bytes == 0 || width_in_file == matrix.width)
        return (runs){NULL, 1, bytes, 0};
    return (runs){NULL, (size_t)matrix.height, bytes / (size_t)matrix.height,
                  (size_t)((width_in_file - matrix.width) * tw_dtype_size(stored->dtype))};
}

static tw_status check_tile(tw_call *call, const tw_spec *spec)
{
    if (!spec->transposed_tile)
        return TW_OK;
    return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                   "files of transposed tiles are not implemented in Tilework");
}

typedef struct contents {
    tw_flat header;
    runs values;
    size_t block_count;
    unsigned char *blocks[TW_MAX_CHIPS]; /* the storage of each chip that differs from the others */
} contents;

static void write_contents(const void *context, FILE *file)
{
    const contents *all = context;
    unsigned char size[SIZE_BYTES] = {0};
    tw_flat_write(&(tw_flat){size, SIZE_BYTES}, 0, SIZE_BYTES, all->header.size);
    (void)fwrite(size, 1, SIZE_BYTES, file);
    (void)fwrite(all->header.bytes, 1, all->header.size, file);
    const runs *values = &all->values;
    for (size_t run = 0; run < all->block_count * values->count && !ferror(file); run++) {
        (void)fwrite(all->blocks[run / values->count] + run % values->count * values->bytes, 1,
                     values->bytes, file);
        for (size_t i = 0; i < values->gap; i++)
            (void)putc(0, file);
    }
}

/* The least that gives a tensor its padding. */
static tw_status find_alignment(tw_call *call, const tw_tensor *tensor, tw_matrix *out_alignment)
{
    const tw_spec *spec = &tensor->spec;
    tw_shape padded = tw_tensor_padded_shape(tensor), usual = tw_spec_padded_shape(spec);
    tw_tile unit = tw_spec_unit(spec);
    *out_alignment = (tw_matrix){unit.height, unit.width};
    if (spec->layout == TW_ROW_MAJOR && tw_memory_has_shard_spec(&spec->memory))
        out_alignment->width = spec->memory.shard_width;
    if (tw_shape_back(&padded, -1) != tw_shape_back(&usual, -1))
        out_alignment->width = tw_shape_back(&padded, -1);
    if (tw_shape_back(&padded, -2) != tw_shape_back(&usual, -2))
        out_alignment->height = tw_shape_back(&padded, -2);
    for (int64_t axis = -3; axis >= -padded.rank; axis--)
        if (tw_shape_back(&padded, axis) != tw_shape_back(&usual, axis))
            return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                           "padding of leading dimensions is not implemented in Tilework");
    return TW_OK;
}

static tw_status add_shard(tw_call *call, tw_tensor *shard, contents *all, size_t *out_block)
{
    TW_TRY(tw_tensor_check_allocated(shard, "tensor", call->err));
    if (shard->buffer->is_dry)
        return tw_refuse(call, "the tensor comes from a dry run and has no values");
    tw_view view;
    TW_TRY(tw_tensor_values(shard, &view, call->err));
    for (*out_block = 0; *out_block < all->block_count; ++*out_block)
        if (all->blocks[*out_block] == view.data)
            return TW_OK;
    all->blocks[all->block_count++] = view.data;
    return TW_OK;
}

static tw_status add_shards(tw_call *call, tw_tensor *tensor, tw_tensorbin *header, contents *all)
{
    size_t block = 0;
    const tw_parts *parts = tensor->parts;
    header->mesh_shape = parts ? parts->shape : TW_SHAPE(1, 1);
    if (!parts)
        return add_shard(call, tensor, all, &block);
    for (int chip = 0; chip < parts->count; chip++) {
        const tw_part *part = &parts->items[chip];
        if (!part->is_absent && !tw_part_is_here(part))
            return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                           "the shard of chip %d is on rank %d, and Tilework writes a file from "
                           "one rank only; join the shards with ttnn.aggregate_tensor first",
                           chip, part->rank);
        if (!part->is_absent)
            TW_TRY(add_shard(call, part->tensor, all, &block));
        header->offsets[chip] = part->is_absent ? TW_NO_SHARD : block * header->size;
    }
    return TW_OK;
}

static tw_status dump(tw_call *call)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, "tensor");
    if (call->device)
        TW_TRY(tw_call_need_no_capture(call, "Reads are"));
    call->is_dry = false; /* values from before a dry run can be saved during it */
    tw_tensorbin header = {tensor->spec, .prepared_from = tensor->buffer->prepared_from};
    TW_TRY(check_tile(call, &tensor->spec));
    TW_TRY(find_alignment(call, tensor, &header.alignment));

    tw_spec stored = tw_tensor_stored_spec(tensor);
    tw_shape padded = tw_tensor_padded_shape(tensor);
    contents all = {.values = runs_of(&stored, tw_shape_back(&padded, -1))};
    header.size = all.values.count * (all.values.bytes + all.values.gap);
    TW_TRY(add_shards(call, tensor, &header, &all));
    all.header = (tw_flat){calloc(LARGEST_HEADER, 1), .capacity = LARGEST_HEADER};
    if (!all.header.bytes)
        return tw_fail_no_memory(call->err);
    tw_tensorbin_encode(&header, &all.header);
    const char *path = tw_fields_get(&call->args, "file_name")->string;
    tw_status status = all.header.is_broken
                           ? tw_refuse(call, "a file holds no dimension above 2^32 - 1")
                           : tw_file_replace(path, write_contents, &all, call->err);
    free(all.header.bytes);
    return status;
}

static tw_status dump_on_mesh(tw_mesh_call *on)
{
    TW_TRY(tw_tensor_check_readable(tw_fields_tensor(&on->call->args, "tensor"), on->call->err));
    return dump(on->call);
}

/* Leaves in *size what follows the header. */
static tw_status read_header(FILE *file, uint64_t *size, tw_tensorbin *out_header, tw_error *err)
{
    unsigned char first[SIZE_BYTES];
    tw_flat flat = {first, fread(first, 1, SIZE_BYTES, file)};
    uint64_t header_size = tw_flat_read(&flat, 0, SIZE_BYTES);
    if (flat.is_broken || header_size > LARGEST_HEADER || header_size + SIZE_BYTES > *size)
        return tw_fail(err, TW_ERR_INVALID,
                       "Tensor header size is too large; this most likely indicates data "
                       "corruption");
    *size -= header_size + SIZE_BYTES;
    flat.bytes = malloc(header_size + 1);
    if (!flat.bytes)
        return tw_fail_no_memory(err);
    flat.size = fread(flat.bytes, 1, header_size, file);
    tw_status status = tw_tensorbin_decode(&flat, out_header, err);
    free(flat.bytes);
    return status;
}

/* What the file holds, and what the tensor's buffer is to hold of that. */
static tw_status find_stored(const tw_tensorbin *header, tw_shape *out_padded, tw_spec *out_stored,
                             tw_error *err)
{
    const tw_spec *spec = &header->spec;
    tw_shape usual = tw_spec_padded_shape(spec), *padded = out_padded;
    *padded = usual;
    int64_t multiples[] = {header->alignment.width, header->alignment.height};
    for (int64_t i = 0; i < tw_min(2, padded->rank); i++) {
        int64_t *size = &padded->dims[padded->rank - 1 - i];
        *size = tw_max(*size, tw_round_up(tw_shape_back(&spec->shape, -1 - i), multiples[i]));
    }
    *out_stored = *spec;
    if (!tw_shape_equal(padded, &usual))
        out_stored->shape = *padded;
    return tw_spec_check(out_stored, err);
}

static bool read_runs(FILE *file, uint64_t offset, const runs *values)
{
    bool is_whole = fseeko(file, (off_t)offset, SEEK_SET) == 0;
    for (size_t run = 0; is_whole && run < values->count; run++)
        is_whole =
            fread(values->storage + run * values->bytes, 1, values->bytes, file) == values->bytes &&
            fseeko(file, (off_t)values->gap, SEEK_CUR) == 0;
    return is_whole;
}

/* The part of a file after its header. */
typedef struct body {
    FILE *file;
    uint64_t start, size;
} body;

static tw_status load_shard(tw_call *call, const body *from, const tw_tensorbin *header,
                            uint64_t offset, tw_tensor **out_tensor)
{
    tw_shape padded;
    tw_spec stored;
    TW_TRY(find_stored(header, &padded, &stored, call->err));
    runs values = runs_of(&stored, tw_shape_back(&padded, -1));
    uint64_t wanted;
    if (__builtin_mul_overflow(values.count, values.bytes + values.gap, &wanted) ||
        header->size != wanted || offset > from->size || wanted > from->size - offset)
        return tw_refuse(call,
                         "it is cut short or damaged: it has %" PRIu64 " bytes after its header, "
                         "which claims %" PRIu64 " for %s",
                         from->size, header->size, tw_spec_text(&header->spec).text);

    tw_view view;
    TW_TRY((call->device ? tw_call_create : tw_call_create_on_host)(call, &stored, out_tensor));
    TW_TRY(tw_call_view(call, *out_tensor, &view));
    values.storage = view.data;
    if (!call->is_dry && !read_runs(from->file, from->start + offset, &values))
        return tw_refuse(call, "its values could not be read");
    tw_tensor_narrow(*out_tensor, &header->spec.shape);
    (*out_tensor)->buffer->prepared_from = header->prepared_from;
    return TW_OK;
}

/* A file whose chips all share their values gives a plain tensor, which suits any mesh. */
static tw_status load_from(tw_call *call, FILE *file, uint64_t file_size)
{
    tw_tensorbin header;
    body from = {file, .size = file_size};
    TW_TRY(read_header(file, &from.size, &header, call->err));
    TW_TRY(check_tile(call, &header.spec));
    from.start = file_size - from.size;
    tw_tensor *shards[TW_MAX_CHIPS], *only = NULL;
    int count = (int)tw_shape_count(&header.mesh_shape);
    bool is_split = false;
    for (int chip = 0; chip < count; chip++) {
        int twin = 0;
        while (header.offsets[twin] != header.offsets[chip])
            twin++;
        shards[chip] = twin < chip ? shards[twin] : NULL;
        if (twin < chip || header.offsets[chip] == TW_NO_SHARD)
            continue;
        is_split |= only != NULL;
        if (is_split && call->device)
            return tw_refuse(call, "it is split over a mesh %s, and the device is one chip",
                             tw_shape_text(&header.mesh_shape).text);
        TW_TRY(load_shard(call, &from, &header, header.offsets[chip], &shards[chip]));
        only = shards[chip];
    }
    return is_split ? tw_call_return_host_shards(call, shards, &header.mesh_shape)
                    : tw_call_return(call, only);
}

static tw_status load(tw_call *call)
{
    const char *path = tw_fields_get(&call->args, "file_name")->string;
    FILE *file;
    uint64_t size;
    TW_TRY(tw_file_open(path, &file, &size, call->err));
    tw_status status = load_from(call, file, size);
    (void)fclose(file);
    if (status != TW_OK)
        tw_error_prepend(call->err, "Unable to load the tensor from %.1000s: ", path);
    return status;
}

/* The file is read once, to the host. */
static tw_status load_on_mesh(tw_mesh_call *on)
{
    tw_call *call = on->call;
    TW_TRY(load(call));
    tw_arg *result = call->results->items;
    tw_tensor *loaded = result->tensor;
    tw_ttnn_results placed;
    TW_TRY(tw_ttnn_call("tensor.to_own_memory", TW_ARGS(*result, TW_DEVICE(on->device)), on->source,
                        &placed, call->err));
    result->tensor = tw_tensor_retain(placed.items->tensor);
    tw_tensor_release(loaded);
    tw_ttnn_results_release(&placed);
    return TW_OK;
}

const tw_ttnn_op tw_file_ops[] = {
    {"dump_tensor", "str file_name, AnyTensor tensor", dump, .run_on_mesh = dump_on_mesh,
     .doc = "Writes a tensor with its spec, in upstream's format.", .tracing = TW_NOT_TRACED},
    {"load_tensor", "str file_name, *, Device? device=None", load, .run_on_mesh = load_on_mesh,
     .doc = "Reads a tensor to the host, or to the memory that the file names.",
     .tracing = TW_USES_HOST},
    {0},
};
