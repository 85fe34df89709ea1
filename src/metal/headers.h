/* The kernel API, which the library holds as text. */
#ifndef TW_METAL_HEADERS_H
#define TW_METAL_HEADERS_H

#include "base/table.h"
#include "metal/text.h"

tw_digest tw_headers_digest(void);

/* Writes ours, and upstream's names for them, under `folder`/include. */
TW_MUST_USE tw_status tw_headers_write(const char *folder, tw_error *err);

/* Makes the folders on the way, for the owner alone. */
TW_MUST_USE tw_status tw_make_folders(const char *folder, tw_error *err);
TW_MUST_USE tw_status tw_write_into(const char *folder, const char *name, const char *text,
                                    size_t size, tw_error *err);

#endif
