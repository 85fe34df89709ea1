#include "metal/coroutine.h"

#include <string.h>

#ifdef TW_SANITIZE
#include <sanitizer/asan_interface.h>
#define LEAVE_STACK(...) __sanitizer_start_switch_fiber(__VA_ARGS__)
#define ENTER_STACK(...) __sanitizer_finish_switch_fiber(__VA_ARGS__)
#else
#define LEAVE_STACK(frames, ...) (void)(frames)
#define ENTER_STACK(frames, ...) (void)(frames)
#endif

/* Pushes the registers that a callee must keep, and pops them from the other stack. */
void tw_switch_stack(void **out_top, void *top) __asm__("tw_switch_stack");

#define FUNCTION(code) __asm__(".text\n.p2align 4\ntw_switch_stack:\n" code)

#if defined(__x86_64__)
enum {
    FRAME_WORDS = 8, /* the last stands for a return address, to align the stack */
    RETURN_WORD = 6,
};
FUNCTION("push %rbp\n push %rbx\n push %r12\n push %r13\n push %r14\n push %r15\n"
         "mov %rsp, (%rdi)\n mov %rsi, %rsp\n"
         "pop %r15\n pop %r14\n pop %r13\n pop %r12\n pop %rbx\n pop %rbp\n ret\n");
#else
enum {
    FRAME_WORDS = 20,
    RETURN_WORD = 11,
};
#ifdef __aarch64__
#define PAIRS(op)                                                                                  \
    op " x19, x20, [sp]\n" op " x21, x22, [sp, 16]\n" op " x23, x24, [sp, 32]\n" op                \
       " x25, x26, [sp, 48]\n" op " x27, x28, [sp, 64]\n" op " x29, x30, [sp, 80]\n" op            \
       " d8, d9, [sp, 96]\n" op " d10, d11, [sp, 112]\n" op " d12, d13, [sp, 128]\n" op            \
       " d14, d15, [sp, 144]\n"
#define SAVE "sub sp, sp, 160\n" PAIRS("stp")
#define RESTORE PAIRS("ldp") "add sp, sp, 160\n"
FUNCTION(SAVE "mov x2, sp\n str x2, [x0]\n mov sp, x1\n" RESTORE "ret\n");
#else
void tw_switch_stack(void **out_top, void *top)
{
    (void)out_top, (void)top; /* launches are refused on such a processor */
}
#endif
#endif

void tw_coroutine_init(tw_coroutine *coroutine, char *stack, size_t stack_size, void (*body)(void))
{
#ifdef TW_SANITIZE
    ASAN_UNPOISON_MEMORY_REGION(stack, stack_size); /* of the frames of a dropped one */
#endif
    char *top = stack + stack_size - FRAME_WORDS * sizeof(void *);
    memset(top, 0, FRAME_WORDS * sizeof(void *));
    memcpy(top + RETURN_WORD * sizeof(void *), (void *)&body, sizeof body);
    *coroutine = (tw_coroutine){.top = top, .stack = stack, .stack_size = stack_size};
}

void tw_coroutine_begin(tw_coroutine *coroutine)
{
    (void)coroutine;
    ENTER_STACK(NULL, &coroutine->caller_stack, &coroutine->caller_stack_size);
}

void tw_coroutine_resume(tw_coroutine *coroutine)
{
    void *frames = NULL;
    LEAVE_STACK(&frames, coroutine->stack, coroutine->stack_size);
    tw_switch_stack(&coroutine->caller_top, coroutine->top);
    ENTER_STACK(frames, NULL, NULL);
}

void tw_coroutine_yield(tw_coroutine *coroutine)
{
    void *frames = NULL;
    LEAVE_STACK(&frames, coroutine->caller_stack, coroutine->caller_stack_size);
    tw_switch_stack(&coroutine->top, coroutine->caller_top);
    ENTER_STACK(frames, NULL, NULL);
}
