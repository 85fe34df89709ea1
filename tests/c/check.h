/* A minimal test harness: each test file is a program whose main() is RUN_TESTS(...). */
#ifndef TW_TESTS_CHECK_H
#define TW_TESTS_CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tilework/base.h"

/* Pass &err to the call under test, so that a failed check can print its message. */
static tw_error err;

static inline void check(bool passed, const char *what, const char *file, int line)
{
    if (passed)
        return;
    (void)fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", file, line, what, err.message);
    exit(1);
}

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
#define CHECK_OK(call) check((call) == TW_OK, #call, __FILE__, __LINE__)
#define CHECK_FAILS(call, status, phrase)                                                          \
    check((call) == (status) && strstr(err.message, (phrase)), #call, __FILE__, __LINE__)

#define RUN_TESTS(...)                                                                             \
    int main(void)                                                                                 \
    {                                                                                              \
        void (*const tests[])(void) = {__VA_ARGS__};                                               \
        for (size_t i = 0; i < sizeof tests / sizeof tests[0]; i++)                                \
            tests[i]();                                                                            \
        return 0;                                                                                  \
    }

#endif
