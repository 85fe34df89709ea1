/* Compiled kernels, on disk and loaded. Callers hold the lock of launch.c. */
#ifndef TW_METAL_CACHE_H
#define TW_METAL_CACHE_H

#include "base/table.h"
#include "metal/api/abi.h"
#include "metal/text.h"

typedef struct tw_binary {
    tw_bytes headers; /* for each that the kernel includes: its digest, its path and a zero */
    tw_bytes library;
} tw_binary;

/* A copy of a kernel's code and globals, for one thread. */
typedef struct tw_image {
    void *handle;
    const tw_kernel_image *exports;
    void *first_globals;
    size_t globals_size;
    void *resident; /* where the globals that it now holds are kept otherwise, or NULL */
} tw_image;

typedef struct tw_module {
    struct tw_module *next;
    tw_digest key;
    tw_binary binary;
    tw_image images[TW_MAX_THREADS];
} tw_module;

/* Makes the cache's folder if need be, and in it a new one. */
TW_MUST_USE tw_status tw_cache_make_workshop(tw_bytes *out_folder, tw_error *err);

/* False if the file cannot be read. */
bool tw_binary_add_header(tw_binary *binary, const char *path);
void tw_binary_free(tw_binary *binary);

/* NULL unless the kernel is cached and none of its headers has changed. */
tw_module *tw_cache_find(tw_digest key);

/* Takes over `binary`. Without `lasts`, tw_cache_find will not find it. NULL if out of memory. */
tw_module *tw_cache_add(tw_digest key, tw_binary *binary, bool lasts);

/* Unloads all but the most recently used. No module may be in use. */
void tw_cache_trim(void);

TW_MUST_USE tw_status tw_module_load(tw_module *module, int lane, tw_error *err);

#endif
