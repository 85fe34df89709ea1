/* Open devices and their tensors. Everything here may be called from several threads. */
#ifndef TILEWORK_DEVICE_H
#define TILEWORK_DEVICE_H

#include "tilework/args.h"
#include "tilework/spec.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Which cores hand out the commands. Those that are left compute. */
typedef enum tw_dispatch {
    TW_DISPATCH_DEFAULT, /* as upstream's Python chooses */
    TW_DISPATCH_WORKER_ROW,
    TW_DISPATCH_WORKER_COLUMN,
    TW_DISPATCH_ETHERNET,
    TW_DISPATCH_COUNT
} tw_dispatch;

typedef struct tw_device_options {
    const char *card;          /* NULL for TILEWORK_CARD, or "n150" if that is not set */
    int64_t l1_small_size;     /* bytes, taken from each core's L1 */
    int64_t trace_region_size; /* bytes, taken from each DRAM bank */
    int64_t worker_l1_size;    /* bytes of each core's L1 that kernels' code leaves; 0 by default */
    tw_dispatch dispatch;
    int queue_count; /* 1 or 2; 0 for 1 */
} tw_device_options;

/* Sizes are bytes. Peaks count from the opening of the device. */
typedef struct tw_device_info {
    const char *card, *arch;
    int grid_x, grid_y; /* of the compute cores */
    int dram_banks;
    uint64_t dram_used, dram_peak, dram_size; /* over all banks */
    uint64_t l1_used, l1_peak, l1_size;       /* of one core; the peak includes circular buffers */
} tw_device_info;

/* One chip, empty. `options` may be NULL. The caller owns one reference to *out_device, which is
 * NULL on failure. */
TW_API TW_MUST_USE tw_status tw_device_open(const tw_device_options *options,
                                            tw_device **out_device, tw_error *err);

/* From now on the device and its tensors refuse every op. They must still be released. */
TW_API void tw_device_close(tw_device *device);

/* Accepts NULL. A device lives on while it has tensors. */
TW_API void tw_device_release(tw_device *device);

TW_API tw_device_info tw_device_get_info(tw_device *device);

/* In a dry run, ops check their arguments and take the card's memory, but compute nothing. Their
 * results, and all that is later computed from them, have no values. Returns the former setting. */
TW_API bool tw_device_set_dry_run(tw_device *device, bool dry_run);

/* Tensors come from TT-NN ops; see ttnn.h. Returns `tensor`, with one more reference. */
TW_API tw_tensor *tw_tensor_retain(tw_tensor *tensor);

/* Accepts NULL. The last reference to the last view of a buffer frees it. */
TW_API void tw_tensor_release(tw_tensor *tensor);

/* Lives as long as the tensor. */
TW_API const tw_spec *tw_tensor_spec(const tw_tensor *tensor);

/* Borrowed from the tensor; NULL on the host. */
TW_API tw_device *tw_tensor_device(const tw_tensor *tensor);

TW_API bool tw_tensor_is_allocated(const tw_tensor *tensor);

/* The address of its buffer in each bank, or -1 if it has none. */
TW_API int64_t tw_tensor_address(const tw_tensor *tensor);

/* Converts the values into `array`, which has the tensor's shape. Integers wrap. */
TW_API TW_MUST_USE tw_status tw_tensor_read(tw_tensor *tensor, const tw_array *array,
                                            tw_error *err);

#ifdef __cplusplus
}
#endif
#endif
