#include "device/storage.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/spare_pages.h"

tw_status tw_storage_commit(tw_tensor_buffer *buffer, bool zeroed, tw_error *err)
{
    if (!buffer->storage)
        buffer->storage = tw_pages_borrow(buffer->bytes, zeroed);
    if (!buffer->storage)
        return tw_fail(err, TW_ERR_NO_MEMORY, "the host has no room for a tensor of %zu bytes",
                       buffer->bytes);
    return TW_OK;
}

void tw_storage_drop(tw_tensor_buffer *buffer)
{
    if (!buffer->sharers || atomic_fetch_sub(buffer->sharers, 1) == 1) {
        tw_pages_give_back(buffer->storage, buffer->bytes);
        free((void *)buffer->sharers);
    }
    buffer->storage = NULL;
    buffer->sharers = NULL;
}

void tw_storage_move(tw_tensor_buffer *to, tw_tensor_buffer *from)
{
    tw_storage_drop(to);
    to->storage = from->storage;
    to->sharers = from->sharers;
    from->storage = NULL;
    from->sharers = NULL;
}

tw_status tw_storage_share(tw_tensor_buffer *to, tw_tensor_buffer *from, tw_error *err)
{
    if (to->storage == from->storage)
        return TW_OK;
    if (from->storage && !from->sharers) {
        from->sharers = malloc(sizeof *from->sharers);
        if (!from->sharers)
            return tw_fail_no_memory(err);
        atomic_init(from->sharers, 1);
    }
    tw_storage_drop(to);
    if (from->storage)
        atomic_fetch_add(from->sharers, 1);
    to->storage = from->storage;
    to->sharers = from->sharers;
    return TW_OK;
}

tw_status tw_storage_make_private(tw_tensor_buffer *buffer, tw_error *err)
{
    if (!tw_storage_is_shared(buffer))
        return TW_OK;
    tw_tensor_buffer copy = {.bytes = buffer->bytes};
    TW_TRY(tw_storage_commit(&copy, false, err));
    memcpy(copy.storage, buffer->storage, buffer->bytes);
    tw_storage_move(buffer, &copy);
    return TW_OK;
}

tw_status tw_storage_redirect(tw_device *chip, tw_view *view, bool is_written, tw_error *err)
{
    for (size_t i = 0; i < chip->shared_operand_count; i++) {
        tw_shared_operand *operand = &chip->shared_operands[i];
        if (view->data != operand->former.storage || !operand->buffer->storage)
            continue;
        if (is_written)
            TW_TRY(tw_storage_make_private(operand->buffer, err));
        view->data = operand->buffer->storage;
        break;
    }
    return TW_OK;
}
