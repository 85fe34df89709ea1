/* Reading regular files, and writing files that appear whole or not at all. */
#ifndef TW_BASE_FILE_H
#define TW_BASE_FILE_H

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

/* The caller closes *out_file. Anything but a regular file is refused, without waiting for it. */
TW_MUST_USE tw_status tw_file_open(const char *path, FILE **out_file, uint64_t *out_size,
                                   tw_error *err);

/* Need not check its writes: the stream remembers a failure. */
typedef void tw_file_writer(const void *context, FILE *file);

/* Writes a new file beside `path`, and renames it; a file that was there passes on its
 * permissions. On failure errno tells why. */
TW_MUST_USE tw_status tw_file_replace(const char *path, tw_file_writer *writer, const void *context,
                                      tw_error *err);

#endif
