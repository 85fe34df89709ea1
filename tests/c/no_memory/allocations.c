#include "allocations.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static long passes_left = -1;
static bool refuses_for_good, has_refused;
static atomic_long live;

void refuse_after(long count, bool for_good)
{
    passes_left = count;
    refuses_for_good = for_good;
    has_refused = false;
}

bool stop_refusing(void)
{
    passes_left = -1;
    return has_refused;
}

long live_allocations(void)
{
    return live;
}

static bool refuses(void)
{
    if (passes_left != 0) {
        passes_left -= passes_left > 0;
        return false;
    }
    passes_left = refuses_for_good ? 0 : -1;
    has_refused = true;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    live += block != NULL;
    return block;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names. */
#define WRAP(result, name, ...)                                                                    \
    result __real_##name(__VA_ARGS__), __wrap_##name(__VA_ARGS__);                                 \
    result __wrap_##name(__VA_ARGS__)
typedef void *pointer;
typedef FILE *stream;

WRAP(pointer, malloc, size_t size)
{
    return refuses() ? NULL : counted(__real_malloc(size));
}

WRAP(pointer, calloc, size_t count, size_t size)
{
    return refuses() ? NULL : counted(__real_calloc(count, size));
}

WRAP(pointer, aligned_alloc, size_t alignment, size_t size)
{
    return refuses() ? NULL : counted(__real_aligned_alloc(alignment, size));
}

WRAP(pointer, strdup, const char *text)
{
    return refuses() ? NULL : counted(__real_strdup(text));
}

WRAP(pointer, realloc, void *block, size_t size)
{
    if (refuses())
        return NULL;
    return block ? __real_realloc(block, size) : counted(__real_realloc(NULL, size));
}

WRAP(int, posix_memalign, void **out_block, size_t alignment, size_t size)
{
    int status = refuses() ? ENOMEM : __real_posix_memalign(out_block, alignment, size);
    live += status == 0;
    return status;
}

WRAP(void, free, void *block)
{
    live -= block != NULL;
    __real_free(block);
}

WRAP(pointer, mmap, void *address, size_t size, int access, int flags, int file, off_t offset)
{
    return refuses() ? MAP_FAILED : __real_mmap(address, size, access, flags, file, offset);
}

WRAP(stream, fopen, const char *path, const char *mode)
{
    return refuses() ? NULL : counted(__real_fopen(path, mode));
}

WRAP(stream, fdopen, int descriptor, const char *mode)
{
    return refuses() ? NULL : counted(__real_fdopen(descriptor, mode));
}

WRAP(int, fclose, FILE *file)
{
    live--;
    return __real_fclose(file);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *options, void *(*body)(void *),
     void *context)
{
    return refuses() ? EAGAIN : __real_pthread_create(thread, options, body, context);
}
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */
