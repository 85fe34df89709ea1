/* Loads a .twp file. A right checksum only shows that it is not damaged, so all else is checked. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/error.h"
#include "base/lock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "program/file/format.h"
#include "program/program.h"

typedef struct loader {
    tw_loaded_file *file;
    twp_front front;
    size_t data_begin, data_end;
    tw_listing listing;
    tw_graph *graph;
    tw_weights *weights;
} loader;

static tw_status check_header(const tw_mapping *mapping, twp_header *header, tw_error *err)
{
    size_t size = mapping->size;
    if (size == 0)
        return tw_fail(err, TW_ERR_INVALID, "it is empty");
    memcpy(header, mapping->bytes, size < sizeof *header ? size : sizeof *header);
    if (memcmp(header->magic, TWP_MAGIC,
               size < sizeof header->magic ? size : sizeof header->magic) != 0)
        return tw_fail(err, TW_ERR_INVALID, "it is not a Tilework program file");
    if (size < sizeof *header)
        return tw_fail(err, TW_ERR_INVALID, "it is cut short in its header");
    if (header->checksum != tw_checksum_of(header, offsetof(twp_header, checksum)) ||
        header->version == 0)
        return tw_fail(err, TW_ERR_INVALID, "its header is damaged");
    if (header->version > TWP_VERSION)
        return tw_fail(err, TW_ERR_UNSUPPORTED,
                       "it has version %" PRIu64 " of the format, and Tilework " TW_VERSION
                       " reads up to version %d; use a newer Tilework",
                       header->version, TWP_VERSION);
    if (header->file_size != size)
        return tw_fail(err, TW_ERR_INVALID, "it %s: it has %zu bytes and should have %" PRIu64,
                       size < header->file_size ? "is cut short" : "goes on past its end", size,
                       header->file_size);
    return TW_OK;
}

static tw_status check_front(loader *work, tw_error *err)
{
    const tw_mapping *mapping = work->file->mapping;
    twp_front *front = &work->front;
    TW_TRY(check_header(mapping, &front->header, err));
    if (mapping->size < sizeof *front + sizeof work->file->checksum)
        return tw_fail(err, TW_ERR_INVALID, "it is malformed: nothing follows its header");
    memcpy(front, mapping->bytes, sizeof *front);
    if (front->listing_size > TWP_MAX_LISTING_BYTES || front->tensor_count > TW_MAX_VALUES)
        return tw_fail(err, TW_ERR_INVALID,
                       "it is damaged, or past the limits of 64 MiB of calls and 2^20 tensors");
    work->data_begin = sizeof *front + front->tensor_count * sizeof(uint64_t) + front->listing_size;
    work->data_end = mapping->size - sizeof work->file->checksum;
    memcpy(&work->file->checksum, mapping->bytes + work->data_end, sizeof work->file->checksum);
    if (tw_mapping_checksum(mapping, work->data_end) != work->file->checksum)
        return tw_fail(err, TW_ERR_INVALID, "it is damaged: its checksum does not match");
    if (work->data_begin > work->data_end)
        return tw_fail(err, TW_ERR_INVALID, "it is malformed: the listing goes past its end");
    return TW_OK;
}

static tw_status replay(loader *work, tw_compile_options *options, tw_error *err)
{
    /* A copy, since the names in it must stay what they were when they were checked. */
    tw_listing *listing = &work->listing;
    listing->size = work->front.listing_size;
    listing->bytes =
        tw_duplicate(work->file->mapping->bytes + work->data_begin - listing->size, listing->size);
    if (!listing->bytes)
        return tw_fail_no_memory(err);
    TW_TRY(tw_graph_create(&work->graph, err));
    TW_TRY(tw_listing_replay(listing, work->graph, options, err));
    if (listing->tensor_count != work->front.tensor_count)
        return tw_fail(err, TW_ERR_INVALID,
                       "it is malformed: it lists %zu tensors and holds %" PRIu64,
                       listing->tensor_count, work->front.tensor_count);
    return TW_OK;
}

static size_t room_for(const tw_listed_tensor *tensor)
{
    return (size_t)tw_round_up((int64_t)tw_listed_bytes(tensor), TWP_ALIGNMENT);
}

static tw_status allocate_states(loader *work, tw_error *err)
{
    tw_loaded_file *file = work->file;
    for (size_t i = 0; i < work->listing.tensor_count; i++) {
        const tw_listed_tensor *tensor = &work->listing.tensors[i];
        file->state_bytes += tensor->is_state ? room_for(tensor) : 0;
        if (file->state_bytes > file->mapping->size)
            return tw_fail(err, TW_ERR_INVALID, "it is malformed: its states are larger than it");
    }
    file->states = tw_pages_alloc(file->state_bytes);
    return file->states ? TW_OK : tw_fail_no_memory(err);
}

static tw_status bind_tensors(loader *work, tw_error *err)
{
    const tw_mapping *mapping = work->file->mapping;
    unsigned char *next_state = work->file->states;
    for (size_t i = 0; i < work->listing.tensor_count; i++) {
        const tw_listed_tensor *tensor = &work->listing.tensors[i];
        const char *name = work->listing.bytes + tensor->name_at;
        size_t bytes = tw_listed_bytes(tensor);
        uint64_t offset;
        memcpy(&offset, mapping->bytes + sizeof(twp_front) + i * sizeof offset, sizeof offset);
        if (offset % TWP_ALIGNMENT || offset < work->data_begin || offset > work->data_end ||
            bytes > work->data_end - offset)
            return tw_fail(err, TW_ERR_INVALID,
                           "it is malformed: '%.200s' lies outside its data or is not aligned",
                           name);
        tw_array array = tw_array_dense((void *)(mapping->bytes + offset), tensor->type);
        if (tensor->is_state) {
            array.data = memcpy(next_state, array.data, bytes);
            next_state += room_for(tensor);
        }
        TW_TRY(tw_weights_bind(work->weights, name, &array, err));
        tw_mapping_evict(mapping, mapping->bytes + offset, bytes);
    }
    return TW_OK;
}

static tw_status load(loader *work, const char *card, tw_program **out_program, tw_error *err)
{
    tw_compile_options options = {.card = card};
    TW_TRY(check_front(work, err));
    TW_TRY(replay(work, &options, err));
    TW_TRY(allocate_states(work, err));
    TW_TRY(tw_weights_create(&work->weights, err));
    work->weights->mapping = work->file->mapping;
    TW_TRY(bind_tensors(work, err));
    return tw_program_compile(work->graph, work->weights, &options, out_program, err);
}

tw_status tw_program_load(const char *path, const char *card, tw_program **out_program,
                          tw_error *err)
{
    *out_program = NULL;
    if (!path)
        return tw_fail(err, TW_ERR_INVALID, "a program file needs a path");
    loader work = {.file = calloc(1, sizeof(tw_loaded_file))};
    if (!work.file)
        return tw_fail_no_memory(err);
    tw_status status = tw_mapping_open(path, &work.file->mapping, err);
    if (status == TW_OK)
        status = load(&work, card, out_program, err);
    if (status != TW_OK && work.file->mapping)
        tw_error_prepend(err, "Cannot load \"%.1000s\": ", path);
    tw_weights_release(work.weights);
    tw_graph_destroy(work.graph);
    tw_listing_free(&work.listing);
    if (status == TW_OK)
        (*out_program)->file = work.file;
    else
        tw_loaded_file_close(work.file);
    return status;
}

tw_status tw_loaded_file_check(tw_loaded_file *file, tw_weights *weights, tw_error *err)
{
    if (!file)
        return TW_OK;
    tw_lock(&weights->lock);
    tw_mapping *mapping = file->mapping;
    tw_mapping_change change = tw_mapping_look(mapping);
    if (change != TW_MAPPING_UNCHANGED)
        file->has_changed =
            change == TW_MAPPING_RESIZED ||
            tw_mapping_checksum(mapping, mapping->size - sizeof file->checksum) != file->checksum;
    bool has_changed = file->has_changed;
    tw_unlock(&weights->lock);
    if (has_changed)
        return tw_fail(err, TW_ERR_INVALID,
                       "\"%.1000s\" was overwritten after it was loaded; load it again",
                       mapping->path);
    return TW_OK;
}

void tw_loaded_file_close(tw_loaded_file *file)
{
    if (!file)
        return;
    tw_mapping_close(file->mapping);
    tw_pages_free(file->states, file->state_bytes);
    free(file);
}
