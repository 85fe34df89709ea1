/* The host memory of buffers. The chips of a mesh that hold the same values share one block, until
 * one of them writes. */
#ifndef TW_DEVICE_STORAGE_H
#define TW_DEVICE_STORAGE_H

#include "device/tensor.h"

/* Gives the buffer a block if it has none. */
TW_MUST_USE tw_status tw_storage_commit(tw_tensor_buffer *buffer, bool zeroed, tw_error *err);

void tw_storage_drop(tw_tensor_buffer *buffer);

/* Both buffers have the same size. What `to` held is dropped. */
void tw_storage_move(tw_tensor_buffer *to, tw_tensor_buffer *from);
TW_MUST_USE tw_status tw_storage_share(tw_tensor_buffer *to, tw_tensor_buffer *from, tw_error *err);

static inline bool tw_storage_is_shared(const tw_tensor_buffer *buffer)
{
    return buffer->sharers && atomic_load(buffer->sharers) > 1;
}

/* Copies a block that is shared. */
TW_MUST_USE tw_status tw_storage_make_private(tw_tensor_buffer *buffer, tw_error *err);

/* An operand of the op that a chip is running, whose block other chips may be reading. A row does
 * not say beforehand what it writes, so its views are redirected to a copy at the first write. */
struct tw_shared_operand {
    tw_tensor_buffer *buffer;
    tw_tensor_buffer former; /* keeps the block, so that no other gets its address */
};

TW_MUST_USE tw_status tw_storage_redirect(tw_device *chip, tw_view *view, bool is_written,
                                          tw_error *err);

#endif
