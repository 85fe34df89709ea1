#ifndef TW_BASE_ERROR_H
#define TW_BASE_ERROR_H

#include "tilework/base.h"

#define TW_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* All three accept a NULL `err` and cut a message that is too long. */
void tw_error_set(tw_error *err, const char *format, ...) TW_PRINTF(2);
void tw_error_append(tw_error *err, const char *format, ...) TW_PRINTF(2);
void tw_error_prepend(tw_error *err, const char *format, ...) TW_PRINTF(2);

/* Writes the message and gives `status`. A macro, so that static analysis sees the result. */
#define tw_fail(err, status, ...) (tw_error_set((err), __VA_ARGS__), (status))
#define tw_fail_no_memory(err) tw_fail((err), TW_ERR_NO_MEMORY, "the host is out of memory")

#define TW_TRY(call)                                                                               \
    do {                                                                                           \
        tw_status tried = (call);                                                                  \
        if (tried != TW_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

#endif
