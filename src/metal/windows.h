/* The host memory of the cores' L1, at addresses that fit 32 bits, and of their stacks.
 *
 * There is one set for the process, which launches use in turn and which is kept between them. */
#ifndef TW_METAL_WINDOWS_H
#define TW_METAL_WINDOWS_H

#include "base/error.h"
#include "metal/api/abi.h"
#include "tilework/metal.h"

#define TW_MOST_WINDOWS 144
#define TW_STACK_BYTES ((size_t)256 << 10)

/* Each is for core 0; those of the others follow. A core has a stack for each role. */
typedef struct tw_windows {
    uint8_t *l1;
    char *stacks;
} tw_windows;

TW_MUST_USE tw_status tw_windows_open(tw_windows *out_windows, tw_error *err);

/* Gives the host back the memory of L1 if a launch has used much of it. */
void tw_windows_close(int64_t used_bytes);

/* The host's addresses of L1, such as a tensor's, are plain offsets. For kernels that make pointers
 * of those, one core at a time also has its L1 at the host's address 0. This waits for its turn,
 * and gives the lowest address that then works, or TW_WINDOW_BYTES if the host allows none. */
uint32_t tw_windows_take_bottom(uint8_t *l1);
void tw_windows_leave_bottom(void);

#endif
