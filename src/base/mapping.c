#include "base/mapping.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

/* A multiple of every page size, and as much as one fault maps. */
#define EVICTION_UNIT ((size_t)2 << 20)

static tw_status copy_file(tw_mapping *mapping, tw_error *err)
{
    void *bytes = tw_pages_alloc(mapping->size);
    bool is_whole = bytes && fread(bytes, 1, mapping->size, mapping->file) == mapping->size;
    fclose(mapping->file);
    mapping->file = NULL;
    mapping->bytes = bytes;
    if (!bytes)
        return tw_fail_no_memory(err);
    return is_whole ? TW_OK
                    : tw_fail(err, TW_ERR_INVALID, "Cannot read \"%.1000s\"", mapping->path);
}

static tw_status map_file(tw_mapping *mapping, tw_error *err)
{
    uint64_t size;
    TW_TRY(tw_file_open(mapping->path, &mapping->file, &size, err));
    mapping->size = (size_t)size;
    if (size < TW_MAP_FROM)
        return copy_file(mapping, err);
    tw_mapping_look(mapping);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fileno(mapping->file), 0);
    if (bytes == MAP_FAILED)
        return tw_fail(err, errno == ENOMEM ? TW_ERR_NO_MEMORY : TW_ERR_INVALID,
                       "Cannot map \"%.1000s\": %s", mapping->path, strerror(errno));
    mapping->bytes = bytes;
    return TW_OK;
}

tw_status tw_mapping_open(const char *path, tw_mapping **out_mapping, tw_error *err)
{
    *out_mapping = NULL;
    tw_mapping *mapping = calloc(1, sizeof *mapping);
    if (mapping)
        mapping->path = strdup(path);
    tw_status status = mapping && mapping->path ? map_file(mapping, err) : tw_fail_no_memory(err);
    if (status == TW_OK)
        *out_mapping = mapping;
    else
        tw_mapping_close(mapping);
    return status;
}

void tw_mapping_close(tw_mapping *mapping)
{
    if (!mapping)
        return;
    if (mapping->file && mapping->bytes)
        munmap((void *)mapping->bytes, mapping->size);
    if (mapping->file)
        fclose(mapping->file);
    else
        tw_pages_free((void *)mapping->bytes, mapping->size);
    free(mapping->path);
    free(mapping);
}

void tw_mapping_evict(const tw_mapping *mapping, const void *bytes, size_t size)
{
    size_t begin = mapping ? (uintptr_t)bytes - (uintptr_t)mapping->bytes : 0;
    if (!mapping || !mapping->file || begin >= mapping->size)
        return;
    size_t end = (begin + size + EVICTION_UNIT - 1) / EVICTION_UNIT * EVICTION_UNIT;
    begin -= begin % EVICTION_UNIT;
    madvise((void *)(mapping->bytes + begin), (end < mapping->size ? end : mapping->size) - begin,
            MADV_DONTNEED);
}

uint64_t tw_mapping_checksum(const tw_mapping *mapping, size_t size)
{
    tw_checksum sum = tw_checksum_start();
    for (size_t at = 0; at < size; at += EVICTION_UNIT) {
        size_t part = size - at < EVICTION_UNIT ? size - at : EVICTION_UNIT;
        tw_checksum_add(&sum, mapping->bytes + at, part);
        tw_mapping_evict(mapping, mapping->bytes + at, part);
    }
    return tw_checksum_end(&sum);
}

tw_mapping_change tw_mapping_look(tw_mapping *mapping)
{
    struct stat facts;
    if (!mapping->file)
        return TW_MAPPING_UNCHANGED;
    if (fstat(fileno(mapping->file), &facts) != 0 || (size_t)facts.st_size != mapping->size)
        return TW_MAPPING_RESIZED;
    struct timespec seen = mapping->modified;
    mapping->modified = facts.st_mtim;
    return seen.tv_sec == facts.st_mtim.tv_sec && seen.tv_nsec == facts.st_mtim.tv_nsec
               ? TW_MAPPING_UNCHANGED
               : TW_MAPPING_TOUCHED;
}
