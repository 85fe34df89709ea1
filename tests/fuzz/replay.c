/* Stands for libFuzzer in an ordinary build.
 *
 *     fuzz_TARGET FILE...
 *
 * A file whose name starts with "refused" must be refused, and any other accepted. */
#include "base/mapping.h"
#include "target.h"

int main(int count, char **paths)
{
    CHECK(count > 1);
    for (int i = 1; i < count; i++) {
        tw_mapping *file;
        const char *slash = strrchr(paths[i], '/'), *name = slash ? slash + 1 : paths[i];
        puts(name);
        CHECK_OK(tw_mapping_open(paths[i], &file, &err));
        CHECK(try_input(file->bytes, file->size) == (strstr(name, "refused") != name));
        tw_mapping_close(file);
    }
    return 0;
}
