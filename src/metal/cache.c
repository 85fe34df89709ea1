/* A file of the cache is named after its recipe's key. It holds a mark with the format's version,
 * the size of the list of headers, that list, the shared library and a checksum of all before it.
 * Files are replaced whole, so processes need no lock; one that is damaged counts as absent. */
#include "metal/cache.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "metal/headers.h"

enum {
    MOST_LOADED = 64
};

static const char mark[] = "tilework kernel 1\n";
static tw_module *modules; /* the most recently used first */

static bool find_folder(tw_bytes *path)
{
    static const char *const places[][2] = {{"TILEWORK_KERNEL_CACHE", ""},
                                            {"XDG_CACHE_HOME", "/tilework/kernels"},
                                            {"HOME", "/.cache/tilework/kernels"}};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        const char *base = getenv(places[i][0]);
        if (base && *base) {
            tw_bytes_print(path, "%s%s%s", *base == '/' ? "" : "./", base, places[i][1]);
            return !path->is_broken;
        }
    }
    return false;
}

static bool find_file(tw_digest key, tw_bytes *path)
{
    if (!find_folder(path))
        return false;
    tw_bytes_print(path, "/%016" PRIx64 "%016" PRIx64 ".kernel", key.high, key.low);
    return !path->is_broken;
}

tw_status tw_cache_make_workshop(tw_bytes *out_folder, tw_error *err)
{
    if (!find_folder(out_folder))
        return tw_fail(err, TW_ERR_INVALID,
                       "there is no home folder for compiled kernels; set TILEWORK_KERNEL_CACHE");
    TW_TRY(tw_make_folders(out_folder->data, err));
    tw_bytes_print(out_folder, "/work-XXXXXX");
    if (out_folder->is_broken)
        return tw_fail_no_memory(err);
    if (!mkdtemp(out_folder->data))
        return tw_fail(err, TW_ERR_INVALID,
                       "cannot make %s: %s; set TILEWORK_KERNEL_CACHE to a folder of yours",
                       out_folder->data, strerror(errno));
    return TW_OK;
}

static bool digest_file(const char *path, tw_digest *out_digest)
{
    tw_bytes content = {0};
    bool is_read = tw_bytes_read(&content, path, NULL) == TW_OK;
    *out_digest = tw_digest_add((tw_digest){0}, tw_bytes_text(&content), content.size);
    tw_bytes_free(&content);
    return is_read;
}

bool tw_binary_add_header(tw_binary *binary, const char *path)
{
    tw_digest digest;
    bool is_read = digest_file(path, &digest);
    tw_bytes_add(&binary->headers, &digest, sizeof digest);
    tw_bytes_add(&binary->headers, path, strlen(path) + 1);
    return is_read && !binary->headers.is_broken;
}

void tw_binary_free(tw_binary *binary)
{
    tw_bytes_free(&binary->headers);
    tw_bytes_free(&binary->library);
}

static bool is_current(const tw_binary *binary)
{
    const tw_bytes *list = &binary->headers;
    for (size_t at = 0; at + sizeof(tw_digest) < list->size;) {
        tw_digest then, now;
        memcpy(&then, list->data + at, sizeof then);
        const char *path = list->data + at + sizeof then;
        if (!digest_file(path, &now) || !tw_digest_equal(then, now))
            return false;
        at += sizeof then + strlen(path) + 1;
    }
    return true;
}

static bool parse(const tw_bytes *file, tw_binary *binary)
{
    uint64_t list_size, sum;
    size_t front = sizeof mark + sizeof list_size;
    if (file->size < front + sizeof sum || memcmp(file->data, mark, sizeof mark) != 0)
        return false;
    size_t end = file->size - sizeof sum;
    memcpy(&list_size, file->data + sizeof mark, sizeof list_size);
    memcpy(&sum, file->data + end, sizeof sum);
    if (sum != tw_checksum_of(file->data, end) || list_size > end - front)
        return false;
    tw_bytes_add(&binary->headers, file->data + front, list_size);
    tw_bytes_add(&binary->library, file->data + front + list_size, end - front - list_size);
    return !binary->headers.is_broken && !binary->library.is_broken;
}

static void write_binary(const void *context, FILE *file)
{
    const tw_binary *binary = context;
    uint64_t list_size = binary->headers.size;
    const void *parts[] = {mark, &list_size, tw_bytes_text(&binary->headers), binary->library.data};
    size_t sizes[] = {sizeof mark, sizeof list_size, list_size, binary->library.size};
    tw_checksum checksum = tw_checksum_start();
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        tw_checksum_add(&checksum, parts[i], sizes[i]);
        (void)fwrite(parts[i], 1, sizes[i], file);
    }
    uint64_t sum = tw_checksum_end(&checksum);
    (void)fwrite(&sum, sizeof sum, 1, file);
}

static tw_module *remember(tw_digest key, tw_binary *binary)
{
    tw_module *module = calloc(1, sizeof *module);
    if (!module)
        return NULL;
    module->next = modules;
    module->key = key;
    module->binary = *binary;
    *binary = (tw_binary){0};
    return modules = module;
}

tw_module *tw_cache_find(tw_digest key)
{
    for (tw_module **link = &modules; *link; link = &(*link)->next) {
        tw_module *module = *link;
        if (tw_digest_equal(module->key, key) && is_current(&module->binary)) {
            *link = module->next;
            module->next = modules;
            return modules = module;
        }
    }
    tw_bytes path = {0}, file = {0};
    tw_binary binary = {0};
    bool is_found = find_file(key, &path) && tw_bytes_read(&file, path.data, NULL) == TW_OK &&
                    parse(&file, &binary) && is_current(&binary);
    tw_module *module = is_found ? remember(key, &binary) : NULL;
    tw_binary_free(&binary);
    tw_bytes_free(&path);
    tw_bytes_free(&file);
    return module;
}

tw_module *tw_cache_add(tw_digest key, tw_binary *binary, bool lasts)
{
    tw_bytes path = {0};
    /* A file that cannot be written costs only a later compilation. */
    if (lasts && find_file(key, &path))
        (void)!tw_file_replace(path.data, write_binary, binary, NULL);
    tw_bytes_free(&path);
    return remember(lasts ? key : (tw_digest){0}, binary);
}

static void unload(tw_image *image)
{
    if (image->handle)
        (void)dlclose(image->handle);
    free(image->first_globals);
    *image = (tw_image){0};
}

void tw_cache_trim(void)
{
    tw_module **link = &modules;
    for (int count = 0; *link && count < MOST_LOADED; count++)
        link = &(*link)->next;
    while (*link) {
        tw_module *module = *link;
        *link = module->next;
        for (int lane = 0; lane < TW_MAX_THREADS; lane++)
            unload(&module->images[lane]);
        tw_binary_free(&module->binary);
        free(module);
    }
}

static tw_status open_copy(const char *path, tw_image *image, tw_error *err)
{
    image->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    image->exports = image->handle ? dlsym(image->handle, "tw_image") : NULL;
    if (!image->exports)
        return tw_fail(err, TW_ERR_INVALID,
                       "cannot load a compiled kernel: %s; TILEWORK_KERNEL_CACHE must be a folder "
                       "whose files may be executed",
                       dlerror());
    image->globals_size = (size_t)(image->exports->globals_end - image->exports->globals);
    image->first_globals = tw_duplicate(image->exports->globals, image->globals_size);
    return image->first_globals ? TW_OK : tw_fail_no_memory(err);
}

/* The loader shares a file that it has seen before, so each copy needs a file of its own. */
static tw_status load_from(const char *folder, const tw_bytes *library, tw_image *image,
                           tw_error *err)
{
    tw_bytes path = {0};
    tw_bytes_print(&path, "%s/kernel.so", folder);
    if (path.is_broken)
        return tw_fail_no_memory(err);
    tw_status status = tw_write_into(folder, "kernel.so", library->data, library->size, err);
    if (status == TW_OK)
        status = open_copy(path.data, image, err);
    (void)unlink(path.data);
    tw_bytes_free(&path);
    return status;
}

tw_status tw_module_load(tw_module *module, int lane, tw_error *err)
{
    tw_image *image = &module->images[lane];
    image->resident = NULL;
    if (image->handle)
        return TW_OK;
    tw_bytes folder = {0};
    tw_status status = tw_cache_make_workshop(&folder, err);
    if (status == TW_OK) {
        status = load_from(folder.data, &module->binary.library, image, err);
        (void)rmdir(folder.data);
    }
    if (status != TW_OK)
        unload(image);
    tw_bytes_free(&folder);
    return status;
}
