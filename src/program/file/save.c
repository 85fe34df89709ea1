/* Writes a .twp file. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/lock.h"
#include "base/numbers.h"
#include "program/file/format.h"
#include "program/program.h"

enum {
    CHUNK_BYTES = 256 << 10
};

typedef struct contents {
    const tw_listing *listing;
    const tw_mapping *mapping; /* where the weights of a loaded program lie */
    twp_front front;
    void **data; /* these two have an entry for each tensor */
    uint64_t *offsets;
    unsigned char *chunk;
} contents;

/* Weights with the same bytes are kept once. That finds tied ones, and does not let the file
 * depend on how memory happens to be shared. Gives the first such weight, which may be this one. */
static tw_status find_twin(const contents *all, size_t index, tw_table *seen, size_t *out_twin,
                           tw_error *err)
{
    const tw_listed_tensor *tensor = &all->listing->tensors[index];
    size_t bytes = tw_listed_bytes(tensor);
    *out_twin = index;
    if (tensor->is_state || bytes == 0)
        return TW_OK;
    tw_digest key = {tw_checksum_of(all->data[index], bytes), bytes};
    size_t number = tw_table_find(seen, key);
    if (number && memcmp(all->data[number - 1], all->data[index], bytes) == 0)
        *out_twin = number - 1;
    tw_mapping_evict(all->mapping, all->data[index], bytes);
    return number || tw_table_put(seen, key, index + 1) ? TW_OK : tw_fail_no_memory(err);
}

static tw_status lay_out(contents *all, tw_weights *weights, tw_table *seen, tw_error *err)
{
    const tw_listing *listing = all->listing;
    uint64_t end = sizeof(twp_front) + listing->tensor_count * sizeof(uint64_t) + listing->size;
    for (size_t i = 0; i < listing->tensor_count; i++) {
        const tw_listed_tensor *tensor = &listing->tensors[i];
        tw_stamp stamp;
        size_t twin;
        TW_TRY(tw_weights_find(weights, listing->bytes + tensor->name_at, &tensor->type,
                               &all->data[i], &stamp, err));
        TW_TRY(find_twin(all, i, seen, &twin, err));
        all->offsets[i] =
            twin == i ? (uint64_t)tw_round_up((int64_t)end, TWP_ALIGNMENT) : all->offsets[twin];
        if (twin == i)
            end = all->offsets[i] + tw_listed_bytes(tensor);
    }
    twp_header header = {.version = TWP_VERSION, .file_size = end + sizeof(uint64_t)};
    memcpy(header.magic, TWP_MAGIC, sizeof header.magic);
    header.checksum = tw_checksum_of(&header, offsetof(twp_header, checksum));
    all->front = (twp_front){header, listing->tensor_count, listing->size};
    return TW_OK;
}

/* Through a copy, so that the checksum fits the file even if another thread writes to a weight. */
static void put(const contents *all, FILE *file, tw_checksum *sum, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size && !ferror(file); at += CHUNK_BYTES) {
        size_t part = size - at < CHUNK_BYTES ? size - at : CHUNK_BYTES;
        memcpy(all->chunk, (const char *)bytes + at, part);
        tw_checksum_add(sum, all->chunk, part);
        fwrite(all->chunk, 1, part, file);
    }
    tw_mapping_evict(all->mapping, bytes, size);
}

static void write_contents(const void *context, FILE *file)
{
    static const char zeros[TWP_ALIGNMENT];
    const contents *all = context;
    const tw_listing *listing = all->listing;
    tw_checksum sum = tw_checksum_start();
    put(all, file, &sum, &all->front, sizeof all->front);
    put(all, file, &sum, all->offsets, listing->tensor_count * sizeof(uint64_t));
    put(all, file, &sum, listing->bytes, listing->size);
    for (size_t i = 0; i < listing->tensor_count && !ferror(file); i++) {
        if (all->offsets[i] < sum.size) /* a twin */
            continue;
        put(all, file, &sum, zeros, all->offsets[i] - sum.size);
        put(all, file, &sum, all->data[i], tw_listed_bytes(&listing->tensors[i]));
    }
    fwrite(&(uint64_t){tw_checksum_end(&sum)}, sizeof(uint64_t), 1, file);
}

/* Gives the system's reason too, if the system refused. */
static tw_status save(tw_program *program, const char *path, int *out_errno, tw_error *err)
{
    tw_weights *weights = program->host.weights;
    const tw_listing *listing = &program->listing;
    if (!path)
        return tw_fail(err, TW_ERR_INVALID, "a program file needs a path");
    if (listing->obstacle)
        return tw_fail(err, TW_ERR_UNSUPPORTED, "the program cannot be saved: %s",
                       listing->obstacle);
    TW_TRY(tw_loaded_file_check(program->file, weights, err));

    contents all = {listing, weights->mapping,
                    .data = (void **)calloc(listing->tensor_count + 1, sizeof(void *)),
                    .offsets = calloc(listing->tensor_count + 1, sizeof(uint64_t)),
                    .chunk = malloc(CHUNK_BYTES)};
    tw_table seen = {0};
    tw_lock(&weights->lock);
    tw_status status = all.data && all.offsets && all.chunk ? lay_out(&all, weights, &seen, err)
                                                            : tw_fail_no_memory(err);
    if (status == TW_OK) {
        status = tw_file_replace(path, write_contents, &all, err);
        *out_errno = status == TW_OK ? 0 : errno;
    }
    tw_unlock(&weights->lock);
    tw_table_free(&seen);
    free((void *)all.data);
    free(all.offsets);
    free(all.chunk);
    return status;
}

tw_status tw_program_save(tw_program *program, const char *path, tw_error *err)
{
    int number = 0;
    tw_status status = save(program, path, &number, err);
    errno = number;
    return status;
}
