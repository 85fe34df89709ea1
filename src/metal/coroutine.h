/* Functions with stacks of their own. Unlike swapcontext, a switch makes no system call. */
#ifndef TW_METAL_COROUTINE_H
#define TW_METAL_COROUTINE_H

#include <stdbool.h>
#include <stddef.h>

#if defined(__x86_64__) || defined(__aarch64__)
#define TW_HAS_COROUTINES true
#else
#define TW_HAS_COROUTINES false
#endif

typedef struct tw_coroutine {
    void *top, *caller_top;
    char *stack;
    size_t stack_size;
    const void *caller_stack; /* for AddressSanitizer, like its size */
    size_t caller_stack_size;
} tw_coroutine;

/* `body` first calls tw_coroutine_begin, and never returns. The stack is aligned to 16 bytes. */
void tw_coroutine_init(tw_coroutine *coroutine, char *stack, size_t stack_size, void (*body)(void));
void tw_coroutine_begin(tw_coroutine *coroutine);

/* Always on the same thread. A coroutine that has yielded may be dropped. */
void tw_coroutine_resume(tw_coroutine *coroutine);
void tw_coroutine_yield(tw_coroutine *coroutine);

#endif
