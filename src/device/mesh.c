#include "device/mesh.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/ranks.h"
#include "device/recorder.h"

static tw_status check_shape(const tw_shape *shape, tw_error *err)
{
    TW_TRY(tw_shape_check(shape, err));
    int64_t count = tw_shape_count(shape);
    if (shape->rank > 0 && count > 0 && count <= TW_MAX_CHIPS)
        return TW_OK;
    return tw_fail(err, TW_ERR_INVALID, "a mesh must have from 1 to %d chips, not the shape %s",
                   TW_MAX_CHIPS, tw_shape_text(shape).text);
}

static tw_status open_empty(const tw_device_options *options, const tw_shape *shape,
                            bool has_fabric, tw_device **out_mesh, tw_error *err)
{
    TW_TRY(tw_device_open_unrecorded(options, out_mesh, err));
    size_t count = (size_t)tw_shape_count(shape);
    tw_mesh *mesh = calloc(1, sizeof *mesh + count * sizeof(tw_chip));
    if (!mesh) {
        tw_device_release(*out_mesh);
        *out_mesh = NULL;
        return tw_fail_no_memory(err);
    }
    mesh->shape = *shape;
    mesh->options = *options;
    mesh->options.card = (*out_mesh)->ledger.card.name;
    mesh->has_fabric = has_fabric;
    mesh->count = (int)count;
    (*out_mesh)->mesh = mesh;
    return TW_OK;
}

tw_status tw_mesh_open_like(tw_device *mesh, tw_device **out_mesh, tw_error *err)
{
    const tw_mesh *like = mesh->mesh;
    TW_TRY(open_empty(&like->options, &like->shape, like->has_fabric, out_mesh, err));
    for (int i = 0; i < like->count; i++)
        (*out_mesh)->mesh->chips[i].rank = like->chips[i].rank;
    return TW_OK;
}

/* The chips have their ranks. On failure the mesh is released. */
static tw_status open_chips(tw_device **device, tw_error *err)
{
    static atomic_int meshes_opened;
    tw_mesh *mesh = (*device)->mesh;
    int number = meshes_opened++, own_count = 0, opened = 0;
    for (int i = 0; i < mesh->count; i++)
        own_count += mesh->chips[i].rank == tw_rank();
    for (int i = 0; i < mesh->count; i++) {
        tw_chip *chip = &mesh->chips[i];
        if (own_count ? chip->rank != tw_rank() : i > 0)
            continue;
        tw_status status = tw_device_open_unrecorded(&mesh->options, &chip->device, err);
        if (status != TW_OK) {
            tw_device_release(*device);
            *device = NULL;
            return status;
        }
        /* All run out of memory together, and the first one's error is reported. */
        chip->device->seeks_cures = opened++ == 0;
        (void)snprintf(chip->device->name, sizeof chip->device->name, "chip %d of mesh %d", i,
                       number);
        if (own_count)
            tw_recorders_add_device(chip->device);
    }
    return TW_OK;
}

static tw_status agree_on_mesh(const tw_card *card, const tw_shape *shape, tw_error *err)
{
    tw_error what;
    tw_error_set(&what, "the opening of a mesh %s of the %s", tw_shape_text(shape).text,
                 card->name);
    tw_ranks_begin_call();
    return tw_ranks_meet(tw_digest_of_text(what.message), what.message, NULL, 0, err);
}

tw_status tw_mesh_open(const tw_device_options *options, const tw_shape *shape, bool has_fabric,
                       tw_device **out_mesh, tw_error *err)
{
    static const tw_device_options defaults = {0};
    options = options ? options : &defaults;
    *out_mesh = NULL;
    const tw_card *card;
    TW_TRY(tw_card_find(options->card, &card, err));
    TW_TRY(check_shape(shape, err));
    TW_TRY(tw_ranks_join(err));
    int count = (int)tw_shape_count(shape), ranks = tw_rank_count();
    if (count > (int64_t)card->chips * ranks)
        return tw_fail(err, TW_ERR_INVALID,
                       "Requested mesh is too big: %s has %d chips, and the %s has %d%s; "
                       "TILEWORK_CARD=n300 has 2, t3k has 8 and galaxy has 32",
                       tw_shape_text(shape).text, count, card->name, card->chips,
                       ranks > 1 ? " for each rank" : "");
    if (count % ranks != 0)
        return tw_fail(err, TW_ERR_INVALID,
                       "the %d chips of the mesh %s cannot be dealt evenly to %d ranks", count,
                       tw_shape_text(shape).text, ranks);
    if (ranks > 1)
        TW_TRY(agree_on_mesh(card, shape, err));
    TW_TRY(open_empty(options, shape, has_fabric, out_mesh, err));
    for (int i = 0; i < count; i++)
        (*out_mesh)->mesh->chips[i].rank = i / (count / ranks);
    return open_chips(out_mesh, err);
}

static tw_status need_open_mesh(const tw_device *device, tw_error *err)
{
    if (!device->mesh)
        return tw_fail(err, TW_ERR_INVALID, "the device is one chip, not a mesh");
    return device->is_closed ? tw_fail(err, TW_ERR_INVALID, "the mesh has been closed") : TW_OK;
}

static tw_status open_submesh_locked(const tw_device *device, const tw_shape *shape,
                                     const tw_shape *offset, tw_device **out_mesh, tw_error *err)
{
    TW_TRY(need_open_mesh(device, err));
    TW_TRY(check_shape(shape, err));
    TW_TRY(tw_shape_check(offset, err));
    const tw_mesh *whole = device->mesh;
    bool fits = shape->rank == whole->shape.rank && offset->rank == shape->rank;
    for (int64_t axis = 0; fits && axis < shape->rank; axis++)
        fits = offset->dims[axis] + shape->dims[axis] <= whole->shape.dims[axis];
    if (!fits)
        return tw_fail(err, TW_ERR_INVALID,
                       "Submesh shape %s and offset %s does not fit within parent mesh %s",
                       tw_shape_text(shape).text, tw_shape_text(offset).text,
                       tw_shape_text(&whole->shape).text);
    TW_TRY(open_empty(&whole->options, shape, whole->has_fabric, out_mesh, err));
    tw_mesh *mesh = (*out_mesh)->mesh;
    for (int i = 0; i < mesh->count; i++) {
        int64_t rest = i, index = 0, stride = 1;
        for (int64_t axis = shape->rank - 1; axis >= 0; axis--) {
            index += (offset->dims[axis] + rest % shape->dims[axis]) * stride;
            rest /= shape->dims[axis];
            stride *= whole->shape.dims[axis];
        }
        mesh->chips[i].rank = whole->chips[index].rank;
    }
    return TW_OK;
}

tw_status tw_mesh_open_submesh(tw_device *mesh, const tw_shape *shape, const tw_shape *offset,
                               tw_device **out_mesh, tw_error *err)
{
    *out_mesh = NULL;
    tw_device_lock(mesh);
    tw_status status = open_submesh_locked(mesh, shape, offset, out_mesh, err);
    tw_device_unlock(mesh);
    return status == TW_OK ? open_chips(out_mesh, err) : status;
}

static tw_status reshape_locked(tw_device *device, const tw_shape *shape, tw_error *err)
{
    TW_TRY(need_open_mesh(device, err));
    TW_TRY(check_shape(shape, err));
    if (tw_shape_count(shape) != device->mesh->count)
        return tw_fail(err, TW_ERR_INVALID,
                       "New shape must have the same number of devices as current shape: %s is "
                       "not like %s",
                       tw_shape_text(shape).text, tw_shape_text(&device->mesh->shape).text);
    device->mesh->shape = *shape;
    return TW_OK;
}

tw_status tw_mesh_reshape(tw_device *mesh, const tw_shape *shape, tw_error *err)
{
    tw_device_lock(mesh);
    tw_status status = reshape_locked(mesh, shape, err);
    tw_device_unlock(mesh);
    return status;
}

int tw_mesh_rank_of(const tw_device *mesh, int chip)
{
    if (!mesh->mesh)
        return chip == 0 ? tw_rank() : -1;
    return chip >= 0 && chip < mesh->mesh->count ? mesh->mesh->chips[chip].rank : -1;
}

tw_device *tw_device_first_chip(tw_device *device)
{
    for (int i = 0; device->mesh && i < device->mesh->count; i++)
        if (device->mesh->chips[i].device)
            return device->mesh->chips[i].device;
    return device;
}

void tw_mesh_destroy(tw_mesh *mesh)
{
    for (int i = 0; mesh && i < mesh->count; i++)
        tw_device_release(mesh->chips[i].device);
    free(mesh);
}

tw_parts *tw_parts_create(tw_device *mesh, const tw_shape *shape)
{
    size_t count = (size_t)tw_shape_count(shape);
    tw_parts *parts = calloc(1, sizeof *parts + count * sizeof(tw_part));
    if (!parts)
        return NULL;
    parts->mesh = mesh ? tw_device_retain(mesh) : NULL;
    parts->shape = *shape;
    parts->count = (int)count;
    return parts;
}

void tw_parts_destroy(tw_parts *parts)
{
    if (!parts)
        return;
    tw_device_lock(parts->mesh);
    for (int i = 0; i < parts->count; i++)
        tw_tensor_release(parts->items[i].tensor);
    tw_device_unlock(parts->mesh);
    tw_device_release(parts->mesh);
    free(parts);
}

static const tw_tensor *first_of(const tw_parts *parts)
{
    const tw_tensor *first = NULL;
    for (const tw_part *part = parts->items; part < parts->items + parts->count; part++) {
        if (tw_part_is_here(part))
            return part->tensor;
        first = first ? first : part->tensor;
    }
    return first;
}

tw_status tw_tensor_of_parts(tw_parts *parts, tw_tensor **out_tensor, tw_error *err)
{
    const tw_tensor *first = first_of(parts);
    tw_tensor *tensor = first ? malloc(sizeof *tensor) : NULL;
    *out_tensor = tensor;
    if (!tensor) {
        tw_parts_destroy(parts);
        return tw_fail_no_memory(err);
    }
    *tensor = (tw_tensor){
        .spec = first->spec, .buffer = first->buffer, .padded = first->padded, .parts = parts};
    atomic_init(&tensor->references, 1);
    return TW_OK;
}

const tw_tensor *tw_tensor_first_part(const tw_tensor *tensor)
{
    return tensor->parts ? first_of(tensor->parts) : tensor;
}

int tw_tensor_shard_count(const tw_tensor *tensor)
{
    int count = !tensor->parts;
    for (int i = 0; tensor->parts && i < tensor->parts->count; i++)
        count += !tensor->parts->items[i].is_absent;
    return count;
}

tw_status tw_tensor_only_part(const tw_tensor *tensor, tw_tensor **out_part, tw_error *err)
{
    const tw_parts *parts = tensor->parts;
    if (!parts)
        return tw_fail(err, TW_ERR_INVALID, "the tensor is not spread over a mesh");
    if (tw_tensor_shard_count(tensor) != 1)
        return tw_fail(err, TW_ERR_INVALID,
                       "Can't convert a tensor distributed on %s mesh to one tensor. Supply a mesh "
                       "composer to concatenate multi-device shards, or take one of "
                       "ttnn.get_device_tensors",
                       tw_shape_text(&parts->shape).text);
    const tw_part *part = parts->items;
    while (part->is_absent)
        part++;
    if (!tw_part_is_here(part))
        return tw_fail(err, TW_ERR_INVALID,
                       "the shard of chip %d is on rank %d, and this is rank %d; a mesh composer "
                       "gives all shards to every rank",
                       (int)(part - parts->items), part->rank, tw_rank());
    *out_part = part->tensor;
    return TW_OK;
}
