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

static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)strnlen(path, (size_t)(slash - path) + 1) : 0;
}

typedef struct draft {
    int descriptor;
    char name[PATH_MAX]; /* empty while it has none */
    char handle[32];     /* in /proc, which is the only way to a file without a name */
} draft;

/* Gives the draft a new name beside `path`, and creates it if need be. errno tells a failure. */
static bool name_beside(const char *path, draft *new)
{
    static atomic_uint counter;
    bool is_named = false;
    do {
        if (snprintf(new->name, PATH_MAX, "%.*s.tilework-%ld-%u", folder_length(path), path,
                     (long)getpid(), atomic_fetch_add(&counter, 1)) >= PATH_MAX) {
            errno = ENAMETOOLONG;
        } else if (new->descriptor >= 0) {
            is_named = linkat(AT_FDCWD, new->handle, AT_FDCWD, new->name, AT_SYMLINK_FOLLOW) == 0;
        } else {
            new->descriptor = open(new->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
            is_named = new->descriptor >= 0;
        }
    } while (!is_named && errno == EEXIST);
    if (!is_named)
        *new->name = '\0';
    return is_named;
}

/* Without a name where the system allows it, so that a kill leaves nothing behind. */
static bool create_beside(const char *path, draft *new)
{
#ifdef O_TMPFILE
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%.*s.", folder_length(path), path) < PATH_MAX)
        new->descriptor = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (new->descriptor >= 0) {
        (void)snprintf(new->handle, sizeof new->handle, "/proc/self/fd/%d", new->descriptor);
        if (access(new->handle, F_OK) == 0)
            return true;
        close(new->descriptor);
        new->descriptor = -1;
    }
#endif
    return name_beside(path, new);
}

static bool write_draft(const char *path, draft *new, tw_file_writer *writer, const void *context)
{
    FILE *file = fdopen(new->descriptor, "wb");
    if (!file) {
        close(new->descriptor);
        errno = ENOMEM;
        return false;
    }
    writer(context, file);
    bool written = !ferror(file) && fflush(file) == 0 && fsync(new->descriptor) == 0 &&
                   (*new->name || name_beside(path, new));
    return fclose(file) == 0 && written;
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
    draft new = {.descriptor = -1};
    if (!create_beside(path, &new))
        return fail_with_errno(err, path, errno);
    if (exists)
        fchmod(new.descriptor, old.st_mode & 0777);
    if (write_draft(path, &new, writer, context) && rename(new.name, path) == 0)
        return TW_OK;
    int number = errno;
    tw_error_set(err, "Failed to write \"%.1000s\": %s", path,
                 number == ENOMEM ? "the host is out of memory" : strerror(number));
    if (*new.name)
        unlink(new.name);
    errno = number;
    return number == ENOMEM ? TW_ERR_NO_MEMORY : TW_ERR_INVALID;
}
