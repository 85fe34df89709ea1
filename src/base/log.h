#ifndef TW_BASE_LOG_H
#define TW_BASE_LOG_H

#include "base/error.h"

/* Whether TILEWORK_LOG=ops asks for a line per op. */
bool tw_log_enabled(void);

/* Writes one line to standard error. */
void tw_log(const char *format, ...) TW_PRINTF(1);

#endif
