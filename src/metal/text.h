/* Growing runs of bytes, and whole files as such. */
#ifndef TW_METAL_TEXT_H
#define TW_METAL_TEXT_H

#include "base/error.h"

/* All zeros is empty. Once the host is out of memory, it stays broken and takes nothing more. */
typedef struct tw_bytes {
    char *data; /* has a zero after its end */
    size_t size, capacity;
    bool is_broken;
} tw_bytes;

void tw_bytes_add(tw_bytes *bytes, const void *more, size_t size);
void tw_bytes_print(tw_bytes *bytes, const char *format, ...) TW_PRINTF(2);
void tw_bytes_free(tw_bytes *bytes);

static inline const char *tw_bytes_text(const tw_bytes *bytes)
{
    return bytes->data ? bytes->data : "";
}

/* Appends a regular file. */
TW_MUST_USE tw_status tw_bytes_read(tw_bytes *bytes, const char *path, tw_error *err);

#endif
