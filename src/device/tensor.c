#include "device/tensor.h"

#include <stdlib.h>

#include "base/error.h"
#include "device/mesh.h"
#include "device/storage.h"
#include "device/trace.h"
#include "ops/primitives.h"

static void share(tw_tensor *tensor, const tw_spec *spec, tw_tensor_buffer *buffer)
{
    atomic_init(&tensor->references, 1);
    tensor->spec = *spec;
    tensor->buffer = buffer;
    tensor->is_deallocated = false;
    tensor->padded = (tw_shape){0};
    tensor->parts = NULL;
    atomic_fetch_add(&buffer->references, 1);
    if (buffer->device)
        buffer->holders++;
}

tw_status tw_tensor_create(tw_device *device, const tw_spec *spec, bool is_dry,
                           tw_tensor **out_tensor, tw_error *err)
{
    *out_tensor = NULL;
    TW_TRY(tw_spec_check(spec, err));
    tw_tensor *tensor = malloc(sizeof *tensor);
    tw_tensor_buffer *buffer = malloc(sizeof *buffer);
    tw_status status = tensor && buffer ? TW_OK : tw_fail_no_memory(err);
    if (status == TW_OK) {
        *buffer =
            (tw_tensor_buffer){.bytes = (size_t)tw_spec_storage_bytes(spec), .is_dry = is_dry};
        /* No lock guards a host buffer, so it cannot wait for its first use. */
        if (device)
            status = tw_ledger_allocate(&device->ledger, spec, &buffer->allocation, err);
        else if (!is_dry)
            status = tw_storage_commit(buffer, true, err);
    }
    if (status != TW_OK) {
        free(tensor);
        free(buffer);
        return status;
    }
    buffer->device = device ? tw_device_retain(device) : NULL;
    share(tensor, spec, buffer);
    *out_tensor = tensor;
    return TW_OK;
}

tw_status tw_tensor_create_view(tw_tensor *tensor, const tw_spec *spec, tw_tensor **out_tensor,
                                tw_error *err)
{
    *out_tensor = malloc(sizeof **out_tensor);
    if (!*out_tensor)
        return tw_fail_no_memory(err);
    share(*out_tensor, spec, tensor->buffer);
    if (tw_shape_equal(&spec->shape, &tensor->spec.shape))
        (*out_tensor)->padded = tensor->padded;
    return TW_OK;
}

tw_spec tw_tensor_stored_spec(const tw_tensor *tensor)
{
    tw_spec spec = tensor->spec;
    if (tensor->padded.rank)
        spec.shape = tensor->padded;
    else if (spec.layout == TW_TILED)
        spec.shape = tw_spec_padded_shape(&spec);
    return spec;
}

tw_shape tw_tensor_padded_shape(const tw_tensor *tensor)
{
    tw_spec stored = tw_tensor_stored_spec(tensor);
    return tw_spec_padded_shape(&stored);
}

void tw_tensor_narrow(tw_tensor *tensor, const tw_shape *shape)
{
    tw_shape held = tw_tensor_stored_spec(tensor).shape;
    tensor->spec.shape = *shape;
    tensor->padded.rank = 0;
    tw_shape implied = tw_tensor_stored_spec(tensor).shape;
    if (!tw_shape_equal(&held, &implied))
        tensor->padded = held;
}

tw_view tw_tensor_view(const tw_tensor *tensor, void *storage)
{
    if (!tensor->padded.rank)
        return tw_spec_view(&tensor->spec, storage);
    tw_spec stored = tw_tensor_stored_spec(tensor);
    tw_view whole = tw_spec_view(&stored, storage), view = whole;
    view.shape = tensor->spec.shape;
    for (int64_t axis = 0; axis < view.shape.rank; axis++)
        view.strides[axis] = whole.strides[axis + whole.shape.rank - view.shape.rank];
    return view;
}

void tw_tensor_deallocate(tw_tensor *tensor, bool force)
{
    tw_tensor_buffer *buffer = tensor->buffer;
    if (!buffer->device || tensor->is_deallocated)
        return;
    tensor->is_deallocated = true;
    buffer->holders--;
    if (buffer->is_freed || (buffer->holders > 0 && !force))
        return;
    buffer->is_freed = true;
    buffer->freed_by = buffer->device->ledger.origin;
    tw_ledger_free(&buffer->device->ledger, &buffer->allocation);
    tw_storage_drop(buffer);
}

tw_status tw_tensor_reallocate(tw_tensor *tensor, tw_tensor **out_tensor, tw_error *err)
{
    tw_tensor_buffer *old = tensor->buffer;
    tw_tensor_buffer held = {.bytes = old->bytes};
    tw_storage_move(&held, old);
    tw_tensor_deallocate(tensor, true);
    tw_status status =
        tw_tensor_create(old->device, &old->allocation.spec, old->is_dry, out_tensor, err);
    if (status != TW_OK) {
        tw_storage_drop(&held);
        return status;
    }
    (*out_tensor)->spec = tensor->spec;
    (*out_tensor)->padded = tensor->padded;
    tw_storage_move((*out_tensor)->buffer, &held);
    (*out_tensor)->buffer->prepared_from = old->prepared_from;
    return TW_OK;
}

tw_tensor *tw_tensor_retain(tw_tensor *tensor)
{
    atomic_fetch_add(&tensor->references, 1);
    return tensor;
}

void tw_tensor_release(tw_tensor *tensor)
{
    if (!tensor || atomic_fetch_sub(&tensor->references, 1) > 1)
        return;
    if (tensor->parts) {
        tw_parts_destroy(tensor->parts);
        free(tensor);
        return;
    }
    tw_tensor_buffer *buffer = tensor->buffer;
    tw_device_lock(buffer->device);
    tw_tensor_deallocate(tensor, false);
    tw_device_unlock(buffer->device);
    free(tensor);

    if (atomic_fetch_sub(&buffer->references, 1) > 1)
        return;
    tw_storage_drop(buffer);
    tw_device_release(buffer->device);
    free(buffer);
}

const tw_spec *tw_tensor_spec(const tw_tensor *tensor)
{
    return &tensor->spec;
}

tw_device *tw_tensor_device(const tw_tensor *tensor)
{
    return tensor->parts ? tensor->parts->mesh : tensor->buffer->device;
}

tw_status tw_tensor_check_allocated(const tw_tensor *tensor, const char *name, tw_error *err)
{
    const tw_tensor_buffer *buffer = tensor->buffer;
    if (buffer->device && buffer->device->is_closed)
        return tw_fail(err, TW_ERR_INVALID,
                       "Buffer is not allocated: the device of %s has been closed; call "
                       "ttnn.from_device before closing it",
                       name);
    if (!tensor->is_deallocated && !buffer->is_freed)
        return TW_OK;

    tw_error_set(err, "Buffer is not allocated: %s (%s) was deallocated", name,
                 tw_spec_text(&tensor->spec).text);
    const tw_origin *origin = &buffer->freed_by;
    if (origin->source.file)
        tw_error_append(err, " by ttnn.%s at %s:%d", origin->op, origin->source.file,
                        origin->source.line);
    if (!tensor->is_deallocated)
        tw_error_append(err, ", through another view of its buffer; pass force=False there");
    return TW_ERR_INVALID;
}

bool tw_tensor_is_allocated(const tw_tensor *tensor)
{
    tensor = tw_tensor_first_part(tensor);
    tw_device_lock(tensor->buffer->device);
    bool is_allocated = tw_tensor_check_allocated(tensor, "the tensor", NULL) == TW_OK;
    tw_device_unlock(tensor->buffer->device);
    return is_allocated;
}

int64_t tw_tensor_address(const tw_tensor *tensor)
{
    bool has_address = tensor->buffer->device && tw_tensor_is_allocated(tensor);
    return has_address ? tensor->buffer->allocation.block.address : -1;
}

tw_status tw_tensor_values(tw_tensor *tensor, tw_view *out_view, tw_error *err)
{
    TW_TRY(tw_storage_commit(tensor->buffer, true, err));
    *out_view = tw_tensor_view(tensor, tensor->buffer->storage);
    return TW_OK;
}

tw_status tw_tensor_values_to_fill(tw_tensor *tensor, tw_view *out_view, tw_error *err)
{
    const tw_spec *spec = &tensor->spec;
    bool has_padding =
        tw_dtype_is_block(spec->dtype) ||
        (int64_t)tensor->buffer->bytes != tw_shape_count(&spec->shape) * tw_dtype_size(spec->dtype);
    TW_TRY(tw_storage_make_private(tensor->buffer, err));
    TW_TRY(tw_storage_commit(tensor->buffer, has_padding, err));
    return tw_tensor_values(tensor, out_view, err);
}

tw_status tw_tensor_check_readable(const tw_tensor *tensor, tw_error *err)
{
    TW_TRY(tw_tensor_check_allocated(tw_tensor_first_part(tensor), "the tensor", err));
    const tw_device *device = tensor->buffer->device;
    if (!device)
        return TW_OK;
    TW_TRY(tw_check_queue(device, tw_default_queue(), err));
    if (device->capture && device->capture->queue == tw_default_queue())
        return tw_fail(err, TW_ERR_INVALID,
                       "Reads are not supported during trace capture; read the tensor after "
                       "ttnn.execute_trace");
    return TW_OK;
}

static tw_status read_locked(tw_tensor *tensor, const tw_array *array, tw_error *err)
{
    TW_TRY(tw_tensor_check_readable(tensor, err));
    if (tensor->parts)
        TW_TRY(tw_tensor_only_part(tensor, &tensor, err));
    if (tensor->buffer->is_dry)
        return tw_fail(err, TW_ERR_INVALID, "the tensor comes from a dry run and has no values");
    tw_view source, target = tw_view_of_array(array);
    TW_TRY(tw_tensor_values(tensor, &source, err));
    tw_copy_params params = {.dtype = array->type.dtype};
    return tw_op_run(&tw_op_copy, &(tw_op_args){&params, &source, 1}, &target, err);
}

tw_status tw_tensor_read(tw_tensor *tensor, const tw_array *array, tw_error *err)
{
    TW_TRY(tw_array_check(array, err));
    if (!tw_shape_equal(&array->type.shape, &tensor->spec.shape))
        return tw_fail(err, TW_ERR_INVALID, "cannot read a tensor of shape %s into an array of %s",
                       tw_shape_text(&tensor->spec.shape).text,
                       tw_shape_text(&array->type.shape).text);
    tw_device_lock(tw_tensor_device(tensor));
    tw_status status = read_locked(tensor, array, err);
    tw_device_unlock(tw_tensor_device(tensor));
    return status;
}
