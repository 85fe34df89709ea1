/* Compiled as C and linked into every kernel.
 *
 * A kernel is built with the compiler's sanitizer instrumentation but without its libraries. The
 * calls that the compiler inserts land here: one before each access through a pointer, and one in
 * each basic block. So a stray pointer is a message, and a loop cannot keep a thread for ever. */
#include <string.h>

#include "link.h"

#define HIDDEN __attribute__((visibility("hidden")))

/* From the linker, and from its script in compiler.c. */
extern char __ehdr_start[] HIDDEN, _end[] HIDDEN, tw_globals[] HIDDEN;
extern void (*tw_constructors[])(void) HIDDEN, (*tw_constructors_end[])(void)HIDDEN;

/* Like all globals of a kernel, these exist once for each core. */
static tw_kernel_context *context;
static tw_kernel_calls calls;
tw_core_facts tw_core;
uint8_t my_x[2], my_y[2];

static void run(tw_kernel_context *given)
{
    context = given;
    calls = *given->calls;
    tw_core = given->core;
    my_x[0] = my_x[1] = tw_core.noc_x;
    my_y[0] = my_y[1] = tw_core.noc_y;
    for (void (**construct)(void) = tw_constructors; construct != tw_constructors_end; construct++)
        (*construct)();
    tw_kernel_main();
}

__attribute__((visibility("default"))) const tw_kernel_image tw_image = {run, tw_globals, _end};

const tw_kernel_calls *tw_enter(const char *call, tw_kernel_site site)
{
    context->call = call;
    context->site = site;
    return &calls;
}

const char *tw_swap_call(const char *call)
{
    const char *last = context->call;
    context->call = call;
    return last;
}

uint32_t tw_argument(uint32_t index, bool is_common, tw_kernel_site site)
{
    return tw_enter(is_common ? "get_common_arg_val" : "get_arg_val", site)
        ->argument(index, is_common, false);
}

void __sanitizer_cov_trace_pc(void)
{
    if ((uintptr_t)__builtin_frame_address(0) < context->stack_limit)
        calls.fail("it overflows its stack, of which a card has only a few kilobytes");
    if (--context->steps_left < 0)
        calls.end_slice();
}

static inline bool lies_within(uintptr_t address, size_t size, uintptr_t first, uintptr_t end)
{
    return address >= first && address <= end && size <= end - address;
}

static inline void touch(const void *pointer, size_t size, bool writes)
{
    uintptr_t address = (uintptr_t)pointer;
    uintptr_t image = (uintptr_t)(writes ? tw_globals : __ehdr_start);
    if (size && !lies_within(address, size, image, (uintptr_t)_end) &&
        !lies_within(address, size, (uintptr_t)__builtin_frame_address(0), context->stack_end))
        calls.touch(address, size, writes);
}

#define ACCESS(name, size, writes)                                                                 \
    void __tsan_##name##size(void *pointer)                                                        \
    {                                                                                              \
        touch(pointer, size, writes);                                                              \
    }
#define ACCESSES(size)                                                                             \
    ACCESS(read, size, false)                                                                      \
    ACCESS(write, size, true)                                                                      \
    ACCESS(unaligned_read, size, false) ACCESS(unaligned_write, size, true)

ACCESSES(1)
ACCESSES(2)
ACCESSES(4)
ACCESSES(8)
ACCESSES(16)

void __tsan_read_range(void *pointer, size_t size)
{
    touch(pointer, size, false);
}

void __tsan_write_range(void *pointer, size_t size)
{
    touch(pointer, size, true);
}

/* The linker sends the kernel's calls of memcpy, memmove, memset and memcmp here. */
int __real_memcmp(const void *left, const void *right, size_t size);
void *__real_memmove(void *target, const void *source, size_t size);
void *__real_memset(void *target, int byte, size_t size);

void *__wrap_memmove(void *target, const void *source, size_t size)
{
    touch(source, size, false);
    touch(target, size, true);
    return __real_memmove(target, source, size);
}

void *__wrap_memset(void *target, int byte, size_t size)
{
    touch(target, size, true);
    return __real_memset(target, byte, size);
}

int __wrap_memcmp(const void *left, const void *right, size_t size)
{
    touch(left, size, false);
    touch(right, size, false);
    return __real_memcmp(left, right, size);
}

#define SAME_AS(name) __attribute__((alias(#name)))
void *__wrap_memcpy(void *, const void *, size_t) SAME_AS(__wrap_memmove);
void *__tsan_memcpy(void *, const void *, size_t) SAME_AS(__wrap_memmove);
void *__tsan_memmove(void *, const void *, size_t) SAME_AS(__wrap_memmove);
void *__tsan_memset(void *, int, size_t) SAME_AS(__wrap_memset);

/* The data of both checks starts with the file and the line. */
void __ubsan_handle_divrem_overflow(const tw_kernel_site *site)
{
    tw_enter(NULL, *site)->fail("it divides by zero");
}

void __ubsan_handle_out_of_bounds(const tw_kernel_site *site)
{
    tw_enter(NULL, *site)->fail("an index lies outside its array");
}

static void do_nothing(void)
{
}

/* Destructors of globals never run on a card either. */
void *__dso_handle;
void __cxa_atexit(void) SAME_AS(do_nothing);
void __tsan_init(void) SAME_AS(do_nothing);
void __tsan_func_entry(void) SAME_AS(do_nothing);
void __tsan_func_exit(void) SAME_AS(do_nothing);
void __tsan_vptr_update(void) SAME_AS(do_nothing);
void __tsan_vptr_read(void) SAME_AS(do_nothing);

static void give_up(void)
{
    calls.fail("it aborts or exits, or an assertion fails");
}

void abort(void) SAME_AS(give_up);
void exit(int) SAME_AS(give_up);
void __assert_fail(void) SAME_AS(give_up);
