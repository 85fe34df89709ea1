#include "metal/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"

/* Room for `size` more bytes; NULL if there is none. */
static char *extend(tw_bytes *bytes, size_t size)
{
    bytes->is_broken = bytes->is_broken || !tw_reserve((void *)&bytes->data, &bytes->capacity,
                                                       bytes->size + size + 1, 1);
    if (bytes->is_broken)
        return NULL;
    bytes->size += size;
    bytes->data[bytes->size] = 0;
    return bytes->data + bytes->size - size;
}

void tw_bytes_add(tw_bytes *bytes, const void *more, size_t size)
{
    char *room = extend(bytes, size);
    if (room && size)
        memcpy(room, more, size);
}

void tw_bytes_print(tw_bytes *bytes, const char *format, ...)
{
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    int size = vsnprintf(NULL, 0, format, args);
    char *room = size < 0 ? NULL : extend(bytes, (size_t)size);
    if (room)
        (void)vsnprintf(room, (size_t)size + 1, format, again);
    va_end(again);
    va_end(args);
}

void tw_bytes_free(tw_bytes *bytes)
{
    free(bytes->data);
    *bytes = (tw_bytes){0};
}

tw_status tw_bytes_read(tw_bytes *bytes, const char *path, tw_error *err)
{
    FILE *file;
    uint64_t size;
    TW_TRY(tw_file_open(path, &file, &size, err));
    char *room = extend(bytes, size);
    bool is_whole = room && fread(room, 1, size, file) == size;
    (void)fclose(file);
    if (!room)
        return tw_fail_no_memory(err);
    return is_whole ? TW_OK : tw_fail(err, TW_ERR_INVALID, "cannot read %s", path);
}
