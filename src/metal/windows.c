#include "metal/windows.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "metal/coroutine.h"

#if defined(__linux__)

#define ALL_BYTES ((size_t)TW_MOST_WINDOWS * TW_WINDOW_BYTES)
#define KEPT_BYTES ((int64_t)32 << 20)
#define BOTTOM ((uintptr_t)1 << 16) /* Linux maps nothing lower */

static tw_windows windows;
static pid_t owner; /* the child of a fork does not inherit the windows */
static pthread_mutex_t bottom_lock = PTHREAD_MUTEX_INITIALIZER;
static bool has_bottom;
static const uint8_t *at_bottom;

/* NOLINTBEGIN(performance-no-int-to-ptr): the addresses are the point. */
static uint8_t *map_at(uintptr_t address, size_t size, int protection, int sharing)
{
    void *got = mmap((void *)address, size, protection,
                     sharing | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
    if (got == (void *)address)
        return got;
    if (got != MAP_FAILED)
        (void)munmap(got, size);
    return NULL;
}

uint32_t tw_windows_take_bottom(uint8_t *l1)
{
    size_t size = TW_WINDOW_BYTES - BOTTOM;
    pthread_mutex_lock(&bottom_lock);
    has_bottom = has_bottom || map_at(BOTTOM, size, PROT_NONE, MAP_PRIVATE);
    /* With an old size of zero, mremap makes a second view of shared memory. */
    if (has_bottom && at_bottom != l1) {
        void *view = mremap(l1 + BOTTOM, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)BOTTOM);
        at_bottom = view == MAP_FAILED ? NULL : l1;
    }
    return at_bottom == l1 ? BOTTOM : TW_WINDOW_BYTES;
}

static void clear_bottom(void)
{
    if (has_bottom)
        (void)munmap((void *)BOTTOM, TW_WINDOW_BYTES - BOTTOM);
    has_bottom = false;
    at_bottom = NULL;
}
/* NOLINTEND(performance-no-int-to-ptr) */

void tw_windows_leave_bottom(void)
{
    pthread_mutex_unlock(&bottom_lock);
}

tw_status tw_windows_open(tw_windows *out_windows, tw_error *err)
{
    if (!TW_HAS_COROUTINES)
        return tw_fail(err, TW_ERR_UNSUPPORTED, "kernels run only on x86-64 and 64-bit Arm");
    if (owner != getpid())
        windows.l1 = NULL;
    owner = getpid();
    /* Below 2 GiB, so that an address that passed through an int is still right. From the top,
     * since the heap of some programs grows from the bottom. */
    for (uintptr_t at = 0x60000000; !windows.l1 && at; at -= 0x08000000) {
        windows.l1 = map_at(at, ALL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED);
        if (windows.l1)
            (void)madvise(windows.l1, ALL_BYTES, MADV_DONTFORK);
    }
    if (!windows.l1)
        return tw_fail(err, TW_ERR_NO_MEMORY,
                       "the process has no %zu MiB of free addresses below 2 GiB for the cores' L1",
                       ALL_BYTES >> 20);
    if (!windows.stacks)
        windows.stacks = tw_pages_alloc(TW_STACK_BYTES * TW_MOST_WINDOWS * TW_METAL_ROLE_COUNT);
    *out_windows = windows;
    return windows.stacks ? TW_OK : tw_fail_no_memory(err);
}

void tw_windows_close(int64_t used_bytes)
{
    clear_bottom();
    if (used_bytes > KEPT_BYTES)
        (void)madvise(windows.l1, ALL_BYTES, MADV_REMOVE);
}

#else

tw_status tw_windows_open(tw_windows *out_windows, tw_error *err)
{
    (void)out_windows;
    return tw_fail(err, TW_ERR_UNSUPPORTED,
                   "kernels run only on Linux: they need host addresses that fit 32 bits");
}

uint32_t tw_windows_take_bottom(uint8_t *l1)
{
    (void)l1;
    return TW_WINDOW_BYTES;
}

void tw_windows_leave_bottom(void)
{
}

void tw_windows_close(int64_t used_bytes)
{
    (void)used_bytes;
}

#endif
