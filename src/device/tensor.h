/* A tensor is a spec and a share of a buffer. Hold the device's lock around what is declared here.
 */
#ifndef TW_DEVICE_TENSOR_H
#define TW_DEVICE_TENSOR_H

#include "device/device.h"

typedef struct tw_tensor_buffer {
    atomic_int references;
    tw_device *device;   /* NULL on the host */
    void *storage;       /* of a device buffer: NULL until values are first needed */
    atomic_int *sharers; /* of the storage; NULL if it was never shared (storage.h) */
    size_t bytes;
    bool is_dry;            /* it has no values */
    tw_shape prepared_from; /* of convolution weights: [groups, O, I, H, W]; else rank 0 */

    int holders; /* the views that have not been deallocated */
    bool is_freed;
    tw_allocation allocation;
    tw_origin freed_by;
    int64_t traced_address; /* on a trace's stage: where users' kernels look for it; else 0 */
} tw_tensor_buffer;

/* Every live allocation of a device's ledger lies within a buffer. */
static inline tw_tensor_buffer *tw_buffer_of(tw_allocation *allocation)
{
    return (tw_tensor_buffer *)(void *)((char *)allocation -
                                        offsetof(tw_tensor_buffer, allocation));
}

typedef struct tw_parts tw_parts;

struct tw_tensor {
    atomic_int references;
    tw_spec spec;
    tw_tensor_buffer *buffer;
    bool is_deallocated; /* this view has given up its share */

    /* What the buffer holds, if that is more than `spec` implies; else rank 0. The values come
     * first along each axis, so their view is strided. */
    tw_shape padded;

    tw_parts *parts; /* NULL unless it is spread over a mesh (mesh.h); no row sees such a one */
};

/* All zeros, padding included. `device` is NULL for the host. */
TW_MUST_USE tw_status tw_tensor_create(tw_device *device, const tw_spec *spec, bool is_dry,
                                       tw_tensor **out_tensor, tw_error *err);

/* The spec of all that the buffer holds: values and padding. */
tw_spec tw_tensor_stored_spec(const tw_tensor *tensor);
tw_shape tw_tensor_padded_shape(const tw_tensor *tensor);

/* Turns all outside `shape`, which lies within the tensor, into padding. */
void tw_tensor_narrow(tw_tensor *tensor, const tw_shape *shape);

/* Of the values, in `storage`. */
tw_view tw_tensor_view(const tw_tensor *tensor, void *storage);

/* Shares the buffer of an allocated tensor. `spec` describes the same bytes; with the tensor's own
 * shape, it keeps the tensor's padding. */
TW_MUST_USE tw_status tw_tensor_create_view(tw_tensor *tensor, const tw_spec *spec,
                                            tw_tensor **out_tensor, tw_error *err);

/* With `force`, all views lose the buffer; without, it stays while another view holds it. Host
 * tensors are left alone. */
void tw_tensor_deallocate(tw_tensor *tensor, bool force);

/* Deallocates a device tensor, and gives its values a new buffer of the same kind. */
TW_MUST_USE tw_status tw_tensor_reallocate(tw_tensor *tensor, tw_tensor **out_tensor,
                                           tw_error *err);

/* Says why a tensor cannot be used, calling it `name`. */
TW_MUST_USE tw_status tw_tensor_check_allocated(const tw_tensor *tensor, const char *name,
                                                tw_error *err);

/* Says why a card would refuse to read a tensor now. */
TW_MUST_USE tw_status tw_tensor_check_readable(const tw_tensor *tensor, tw_error *err);

/* The values of an allocated tensor that is not dry. */
TW_MUST_USE tw_status tw_tensor_values(tw_tensor *tensor, tw_view *out_view, tw_error *err);

/* The same for a caller that writes every value, so that new memory need not be cleared. */
TW_MUST_USE tw_status tw_tensor_values_to_fill(tw_tensor *tensor, tw_view *out_view, tw_error *err);

#endif
