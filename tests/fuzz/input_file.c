/* Our parsers take paths, and libFuzzer gives bytes. */
#include <limits.h>
#include <unistd.h>

#include "target.h"

static char path[PATH_MAX];

static void remove_file(void)
{
    unlink(path);
}

const char *input_file(const void *data, size_t size)
{
    if (!*path) {
        const char *folder = getenv("TMPDIR");
        (void)snprintf(path, sizeof path, "%s/tilework-XXXXXX", folder ? folder : "/tmp");
        CHECK(close(mkstemp(path)) == 0 && atexit(remove_file) == 0);
    }
    remove_file(); /* truncating would wait for the disk */
    FILE *file = fopen(path, "wbx");
    CHECK(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_input(data, size);
    return 0;
}
