#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static tw_status fail_with_errno(tw_error *err, const char *path, int number)
{
    tw_error_set(err, "Cannot open \"%.1000s\": %s", path, strerror(number));
    errno = number;
    return TW_ERR_INVALID;
}

tw_status tw_file_open(const char *path, FILE **out_file, uint64_t *out_size, tw_error *err)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0 && errno == ENOENT)
        return tw_fail(err, TW_ERR_INVALID, "The file does not exist: \"%.1000s\"", path);
    if (descriptor < 0)
        return fail_with_errno(err, path, errno);
    struct stat facts;
    if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        close(descriptor);
        return tw_fail(err, TW_ERR_INVALID, "\"%.1000s\" is not a file", path);
    }
    *out_size = (uint64_t)facts.st_size;
    *out_file = fdopen(descriptor, "rb");
    if (*out_file)
        return TW_OK;
    close(descriptor);
    return tw_fail_no_memory(err);
}

/* NULL on failure, with errno set. */
static FILE *create_beside(const char *path, char name[PATH_MAX])
{
    static atomic_uint counter;
    const char *slash = strrchr(path, '/');
    int folder_length = slash ? (int)strnlen(path, (size_t)(slash - path) + 1) : 0;
    FILE *file;
    do {
        if (snprintf(name, PATH_MAX, "%.*s.tilework-%ld-%u", folder_length, path, (long)getpid(),
                     atomic_fetch_add(&counter, 1)) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return NULL;
        }
        file = fopen(name, "wbxe");
    } while (!file && errno == EEXIST);
    return file;
}

tw_status tw_file_replace(const char *path, tw_file_writer *writer, const void *context,
                          tw_error *err)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    /* A rename would put a file in the place of a device or a pipe. */
    if (exists && !S_ISREG(old.st_mode)) {
        tw_error_set(err, "Failed to write \"%.1000s\": it is there and is not a file", path);
        errno = S_ISDIR(old.st_mode) ? EISDIR : EEXIST;
        return TW_ERR_INVALID;
    }
    char temporary[PATH_MAX];
    FILE *file = create_beside(path, temporary);
    if (!file)
        return fail_with_errno(err, path, errno);
    if (exists)
        fchmod(fileno(file), old.st_mode & 0777);
    writer(context, file);
    bool written = !ferror(file) && fflush(file) == 0 && fsync(fileno(file)) == 0;
    written = fclose(file) == 0 && written;
    if (written && rename(temporary, path) == 0)
        return TW_OK;
    int number = errno;
    tw_error_set(err, "Failed to write \"%.1000s\": %s", path, strerror(number));
    unlink(temporary);
    errno = number;
    return TW_ERR_INVALID;
}
