#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

bool tw_log_enabled(void)
{
    tw_settings settings;
    return tw_settings_get(&settings, NULL) == TW_OK && settings.log_ops;
}

void tw_log(const char *format, ...)
{
    char line[1024];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(line, sizeof line, format, args);
    va_end(args);
    (void)fprintf(stderr, "tilework: %s\n", line);
}
