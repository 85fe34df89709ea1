#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void tw_error_set(tw_error *err, const char *format, ...)
{
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

void tw_error_append(tw_error *err, const char *format, ...)
{
    if (!err)
        return;
    size_t used = strlen(err->message);
    va_list args;
    va_start(args, format);
    (void)vsnprintf(err->message + used, sizeof err->message - used, format, args);
    va_end(args);
}

void tw_error_prepend(tw_error *err, const char *format, ...)
{
    if (!err)
        return;
    tw_error rest = *err;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    tw_error_append(err, "%s", rest.message);
}
