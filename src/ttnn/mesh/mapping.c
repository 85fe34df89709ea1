/* Spreading values over a mesh, joining them again, and taking a mesh's tensor apart. */
#include <stdlib.h>

#include "base/numbers.h"
#include "base/ranks.h"
#include "device/storage.h"
#include "ttnn/core/core.h"
#include "ttnn/mesh/exchange.h"
#include "ttnn/operands.h"
#include "ttnn/taping.h"

/* A grid of shards. Along each of its axes they split one dimension of a tensor, or are copies. */
typedef struct grid {
    tw_shape shape;
    int64_t dims[TW_MAX_RANK]; /* -1 for copies */
} grid;

/* mesh_dims has for each axis the dimension that it splits, or None. */
static tw_status read_grid(tw_call *call, const tw_shape *tensor, grid *out_grid)
{
    TW_TRY(tw_fields_shape(&call->args, "mesh_shape", &out_grid->shape, call->err));
    tw_items axes = tw_fields_items(&call->args, "mesh_dims");
    TW_NEED(call, (int64_t)axes.count == out_grid->shape.rank && tw_shape_count(&out_grid->shape),
            "the mesh shape %s must have chips, and an axis for each of the %zu in the config",
            tw_shape_text(&out_grid->shape).text, axes.count);
    unsigned used = 0;
    for (size_t axis = 0; axis < axes.count; axis++) {
        const tw_arg *item = &axes.items[axis];
        int64_t dim = item->kind == TW_ARG_NONE ? 0 : item->integer;
        out_grid->dims[axis] = -1;
        if (item->kind == TW_ARG_NONE)
            continue;
        TW_NEED(call, dim >= -tensor->rank && dim < tensor->rank,
                "mesh dim %" PRId64 " is out of range for a tensor of rank %" PRId64, dim,
                tensor->rank);
        if (out_grid->shape.dims[axis] == 1)
            continue;
        out_grid->dims[axis] = dim = dim < 0 ? dim + tensor->rank : dim;
        TW_NEED(call, !(used >> dim & 1), "mesh dims must be unique, and %" PRId64 " is not", dim);
        used |= 1u << dim;
    }
    return TW_OK;
}

/* The place of a chip in a grid that lies in the mesh's corner if it can, and else in row-major
 * order. False if the grid does not reach the chip. */
static bool locate(const tw_shape *mesh, const tw_shape *shape, int64_t chip, int64_t *out_place)
{
    bool is_in_corner = mesh->rank == shape->rank, is_inside = true;
    for (int64_t axis = 0; is_in_corner && axis < shape->rank; axis++)
        is_in_corner = shape->dims[axis] <= mesh->dims[axis];
    for (int64_t axis = shape->rank - 1; axis >= 0; axis--) {
        int64_t size = (is_in_corner ? mesh : shape)->dims[axis];
        out_place[axis] = chip % size;
        is_inside &= out_place[axis] < shape->dims[axis];
        chip /= size;
    }
    return is_inside && chip == 0;
}

/* Shrinks `shape` to a shard's. A line of chips shrinks to those that get one. */
static tw_status find_shard_shape(tw_call *call, grid *split, tw_shape *shape)
{
    for (int64_t axis = 0; axis < split->shape.rank; axis++) {
        int64_t dim = split->dims[axis], chips = split->shape.dims[axis];
        if (dim < 0 || shape->dims[dim] == 0)
            continue;
        int64_t size = shape->dims[dim], length = tw_div_up(size, chips);
        TW_NEED(call, size % length == 0,
                "Shard shape mismatch: dimension %" PRId64 " has %" PRId64 " values, which %" PRId64
                " chips cannot share evenly; pad it to %" PRId64,
                dim, size, chips, length * chips);
        TW_NEED(call, size / length == chips || split->shape.rank == 1,
                "ND sharding requires the number of chunks %" PRId64
                " to match the mesh dimension size %" PRId64,
                size / length, chips);
        split->shape.dims[axis] = size / length;
        shape->dims[dim] = length;
    }
    return TW_OK;
}

static tw_status give_windows(tw_mesh_call *on, tw_array *windows)
{
    tw_call *call = on->call;
    const tw_arg *given = tw_fields_get(&call->args, "tensor");
    tw_array shard = *given->array;
    grid split;
    TW_TRY(shard.data ? tw_array_check(&shard, call->err) : tw_type_check(&shard.type, call->err));
    TW_TRY(read_grid(call, &shard.type.shape, &split));
    TW_NEED(call, tw_shape_count(&split.shape) <= on->count,
            "The size of the supplied mesh shape %s does not match the device shape size %d",
            tw_shape_text(&split.shape).text, on->count);
    TW_TRY(find_shard_shape(call, &split, &shard.type.shape));
    for (int i = 0; i < on->count; i++) {
        tw_chip_call *chip = &on->chips[i];
        int64_t place[TW_MAX_RANK], offset = 0;
        chip->is_absent = !locate(&on->shape, &split.shape, i, place);
        for (int64_t axis = 0; !chip->is_absent && axis < split.shape.rank; axis++) {
            int64_t dim = split.dims[axis];
            offset += dim < 0 ? 0 : place[axis] * shard.type.shape.dims[dim] * shard.strides[dim];
        }
        windows[i] = shard;
        if (shard.data)
            windows[i].data = (char *)shard.data + offset * tw_dtype_size(shard.type.dtype);
        chip->variant = (uintptr_t)offset;
        chip->args[given - call->args.args].array = &windows[i];
        /* The mapper's mesh only says where the shards belong. */
        chip->args[tw_fields_get(&call->args, "mesh") - call->args.args].kind = TW_ARG_NONE;
    }
    TW_TRY(tw_mesh_run_chips(on));
    return tw_mesh_return_results(on);
}

tw_status tw_mesh_import(tw_mesh_call *on)
{
    tw_array *windows = malloc((size_t)on->count * sizeof *windows);
    tw_status status = windows ? give_windows(on, windows) : tw_fail_no_memory(on->call->err);
    free(windows);
    return status;
}

/* Goes through an array, so that a shard may end anywhere in a tile. */
static tw_status distribute(tw_mesh_call *on)
{
    tw_call *call = on->call;
    tw_tensor *tensor = tw_first_operand(call);
    const tw_spec *spec = &tensor->spec;
    TW_NEED(call, !tensor->parts,
            "TensorToMesh only supports host tensors that are not spread yet");
    call->is_dry |= tensor->buffer->is_dry;
    tw_view values, dense;
    TW_TRY(tw_call_view(call, tensor, &values));
    TW_TRY(tw_call_scratch(call, tw_view_type(&values), &dense));
    TW_TRY(tw_call_copy_view(call, &values, &dense));
    tw_array array = tw_array_dense(dense.data, tw_view_type(&dense));
    tw_tile tile = tw_spec_unit(spec);
    tw_arg sides = TW_LIST(TW_INT(tile.height), TW_INT(tile.width), TW_INT(spec->transposed_tile));
    tw_arg args[] = {TW_ARRAY(&array),
                     TW_DTYPE(spec->dtype),
                     tw_named("layout", TW_STRING(tw_layout_names[spec->layout])),
                     tw_named("tile", spec->layout == TW_TILED ? sides : TW_NONE),
                     tw_named("mesh", *tw_fields_get(&call->args, "mesh")),
                     tw_named("mesh_shape", *tw_fields_get(&call->args, "mesh_shape")),
                     tw_named("mesh_dims", *tw_fields_get(&call->args, "mesh_dims"))};
    return tw_ttnn_call("from_torch", args, TW_COUNT_OF(args), on->source, call->results,
                        call->err);
}

static tw_status check_readable(const tw_mesh_call *on)
{
    for (const tw_chip_call *chip = on->chips; chip < on->chips + on->count; chip++) {
        if (!tw_chip_has_values(chip))
            continue;
        TW_TRY(tw_tensor_check_readable(chip->operands[0], on->call->err));
        on->call->is_dry |= chip->operands[0]->buffer->is_dry;
        tw_taping_read(chip->operands[0], on->source);
    }
    return TW_OK;
}

/* The first `count` pieces are the shards for this rank; the others go to other ranks. */
static tw_status gather_shards(tw_mesh_call *on, const grid *joined, tw_piece *pieces,
                               int *out_count)
{
    tw_call *call = on->call;
    int count = 0;
    for (int i = 0; i < on->count; i++) {
        int64_t place[TW_MAX_RANK];
        bool is_line = joined->shape.rank == 1;
        if (on->chips[i].is_absent || (!is_line && !locate(&on->shape, &joined->shape, i, place)))
            continue;
        pieces[count] = (tw_piece){on->chips[i].rank, tw_rank()};
        TW_NEED(call, tw_rank_is_own(on->chips[i].rank) || tw_mesh_spans_ranks(on),
                "the tensor lies wholly on rank %d, and this is rank %d", on->chips[i].rank,
                tw_rank());
        TW_TRY(tw_part_view(call, tw_first_operand(call), i, &pieces[count++].view));
    }
    *out_count = count;
    size_t total = (size_t)count;
    for (int rank = 0; rank < tw_rank_count(); rank++)
        for (int i = 0; i < count && rank != tw_rank(); i++)
            if (pieces[i].from_rank == tw_rank())
                pieces[total++] = (tw_piece){tw_rank(), rank, pieces[i].view};
    return call->is_dry ? TW_OK : tw_mesh_exchange(on, pieces, total);
}

static tw_status join_shards(tw_mesh_call *on, tw_piece *pieces)
{
    tw_call *call = on->call;
    const tw_spec *shard = &tw_first_operand(call)->spec;
    grid joined;
    int count;
    TW_TRY(read_grid(call, &shard->shape, &joined));
    TW_TRY(check_readable(on));
    TW_TRY(gather_shards(on, &joined, pieces, &count));
    if (joined.shape.rank == 1)
        joined.shape.dims[0] = count = (int)tw_min(count, joined.shape.dims[0]);
    TW_NEED(call, count == tw_shape_count(&joined.shape),
            "ND composition requires the number of tensors %d to match the mesh shape %s", count,
            tw_shape_text(&joined.shape).text);

    tw_spec spec = {tw_dtype_is_block(shard->dtype) ? TW_FLOAT32 : shard->dtype, shard->shape};
    for (int64_t axis = 0; axis < joined.shape.rank; axis++)
        if (joined.dims[axis] >= 0)
            spec.shape.dims[joined.dims[axis]] *= joined.shape.dims[axis];
    tw_tensor *result;
    tw_view whole;
    TW_TRY(tw_call_create_on_host(call, &spec, &result));
    TW_TRY(tw_call_view(call, result, &whole));
    /* Backwards, so that the first of several copies stays. */
    for (int i = count - 1; i >= 0; i--) {
        int64_t place[TW_MAX_RANK];
        locate(&joined.shape, &joined.shape, i, place);
        tw_view target = whole;
        for (int64_t axis = 0; axis < joined.shape.rank; axis++) {
            int64_t dim = joined.dims[axis], length = dim < 0 ? 0 : shard->shape.dims[dim];
            target =
                dim < 0 ? target : tw_view_slice(&target, dim, place[axis] * length, length, 1);
        }
        TW_TRY(tw_call_copy_view(call, &pieces[i].view, &target));
    }
    return tw_call_return(call, result);
}

static tw_status compose(tw_mesh_call *on)
{
    if (tw_mesh_spans_ranks(on))
        tw_ranks_begin_call();
    size_t own = 0;
    for (int i = 0; i < on->count; i++)
        own += on->chips[i].rank == tw_rank();
    tw_piece *pieces = malloc(((size_t)on->count + own * (size_t)tw_rank_count()) * sizeof *pieces);
    tw_status status = pieces ? join_shards(on, pieces) : tw_fail_no_memory(on->call->err);
    free(pieces);
    return status;
}

/* A tensor of one chip is its own only shard. */
static tw_status return_tensor(tw_call *call)
{
    return tw_call_return(call, tw_first_operand(call));
}

static tw_status view_parts(const tw_parts *from, tw_parts *to, tw_error *err)
{
    for (int i = 0; i < from->count; i++) {
        tw_tensor *part = from->items[i].tensor;
        to->items[i] = (tw_part){NULL, from->items[i].rank, true};
        if (part)
            TW_TRY(tw_tensor_create_view(part, &part->spec, &to->items[i].tensor, err));
    }
    return TW_OK;
}

/* Other views of all parts, none of which has values yet. */
static tw_status share_parts(tw_call *call, const tw_parts *parts, tw_parts **out_parts)
{
    *out_parts = tw_parts_create(parts->mesh, &parts->shape);
    tw_status status =
        *out_parts ? view_parts(parts, *out_parts, call->err) : tw_fail_no_memory(call->err);
    if (status != TW_OK)
        tw_parts_destroy(*out_parts);
    return status;
}

static tw_status take_apart(tw_mesh_call *on)
{
    tw_call *call = on->call;
    const tw_tensor *tensor = tw_first_operand(call);
    const tw_parts *parts = tensor->parts;
    TW_TRY(tw_tensor_check_allocated(tw_tensor_first_part(tensor), "tensor", call->err));
    for (int i = 0; i < parts->count; i++) {
        tw_parts *shard;
        if (!parts->mesh && tw_part_is_here(&parts->items[i])) {
            TW_TRY(tw_call_return(call, parts->items[i].tensor));
        } else if (!parts->items[i].is_absent) {
            TW_TRY(share_parts(call, parts, &shard));
            shard->items[i].is_absent = false;
            TW_TRY(tw_call_return_parts(call, shard));
        }
    }
    return TW_OK;
}

static tw_status combine(tw_call *call)
{
    tw_items shards = tw_fields_items(&call->args, "tensors");
    TW_NEED(call, shards.count > 0, "At least one tensor shard must be provided");
    tw_tensor *first = shards.items->tensor;
    TW_NEED(call, tw_tensor_device(first), "expected a shard on the device");
    for (size_t i = 1; i < shards.count; i++)
        TW_NEED(call,
                first->parts && shards.items[i].tensor->parts &&
                    tw_tensor_device(shards.items[i].tensor) == first->parts->mesh &&
                    tw_tensor_address(shards.items[i].tensor) == tw_tensor_address(first) &&
                    shards.items[i].tensor->spec.memory.buffer == first->spec.memory.buffer &&
                    tw_shape_equal(&shards.items[i].tensor->spec.shape, &first->spec.shape),
                "All tensor shards must be allocated on the same mesh buffer");
    if (!first->parts)
        return tw_call_return(call, first);
    TW_TRY(tw_tensor_check_allocated(tw_tensor_first_part(first), "tensors", call->err));
    tw_parts *parts;
    TW_TRY(share_parts(call, first->parts, &parts));
    for (size_t i = 0; i < shards.count; i++)
        for (int chip = 0; chip < parts->count; chip++)
            parts->items[chip].is_absent &= shards.items[i].tensor->parts->items[chip].is_absent;
    return tw_call_return_parts(call, parts);
}

static tw_status combine_on_mesh(tw_mesh_call *on)
{
    return combine(on->call);
}

tw_status tw_call_return_host_shards(tw_call *call, tw_tensor *const *shards, const tw_shape *shape)
{
    tw_parts *parts = tw_parts_create(NULL, shape);
    if (!parts)
        return tw_fail_no_memory(call->err);
    tw_status status = TW_OK;
    const tw_tensor *like = shards[0];
    for (int i = 1; !like; i++)
        like = shards[i];
    for (int i = 0; status == TW_OK && i < parts->count; i++) {
        tw_part *part = &parts->items[i];
        *part = (tw_part){NULL, TW_EVERY_RANK, !shards[i]};
        status = tw_tensor_create(NULL, &(tw_spec){TW_UINT8}, true, &part->tensor, call->err);
        if (status != TW_OK)
            break;
        /* A buffer of its own, so that a write to one chip's shard reaches no other. */
        tw_tensor_buffer *buffer = part->tensor->buffer;
        part->tensor->spec = like->spec;
        part->tensor->padded = like->padded;
        buffer->bytes = like->buffer->bytes;
        buffer->prepared_from = like->buffer->prepared_from;
        buffer->is_dry = !shards[i] || shards[i]->buffer->is_dry;
        if (shards[i])
            status = tw_storage_share(buffer, shards[i]->buffer, call->err);
    }
    if (status == TW_OK)
        return tw_call_return_parts(call, parts);
    tw_parts_destroy(parts);
    return status;
}

static tw_status from_host_shards(tw_call *call)
{
    tw_items given = tw_fields_items(&call->args, "tensors");
    tw_shape shape;
    TW_TRY(tw_fields_shape(&call->args, "mesh_shape", &shape, call->err));
    TW_NEED(call,
            (int64_t)given.count == tw_shape_count(&shape) && given.count > 0 &&
                given.count <= TW_MAX_CHIPS,
            "Number of tensor shards must match mesh size, that of %s", tw_shape_text(&shape).text);
    tw_tensor *shards[TW_MAX_CHIPS];
    for (size_t i = 0; i < given.count; i++) {
        const tw_tensor *shard = shards[i] = given.items[i].tensor, *first = shards[0];
        TW_NEED(call, !shard->parts && !shard->buffer->device, "expected a shard on the host");
        TW_NEED(call,
                tw_digest_equal(tw_digest_add_spec((tw_digest){0}, &shard->spec),
                                tw_digest_add_spec((tw_digest){0}, &first->spec)) &&
                    tw_shape_equal(&shard->padded, &first->padded),
                "All tensor shards must have the same tensor spec, but %s is not like %s",
                tw_spec_text(&shard->spec).text, tw_spec_text(&first->spec).text);
    }
    if (given.count == 1)
        return tw_call_return(call, given.items->tensor);
    return tw_call_return_host_shards(call, shards, &shape);
}

static tw_status refuse_shards_of_a_mesh(tw_mesh_call *on)
{
    return tw_refuse(on->call, "expected a shard on the host, not the tensor of a mesh");
}

const tw_ttnn_op tw_mapping_ops[] = {
    {"tensor.distribute", "AnyTensor tensor, *, Device mesh, Shape mesh_shape, MeshDim[] mesh_dims",
     return_tensor, .run_on_mesh = distribute, .tracing = TW_NOT_TRACED,
     .doc = "Spreads a host tensor as from_torch spreads an array."},
    {"tensor.compose", "AnyTensor tensor, Shape mesh_shape, MeshDim[] mesh_dims", return_tensor,
     .run_on_mesh = compose, .tracing = TW_NOT_TRACED,
     .doc = "Joins the shards on the host, along a dimension for each axis of mesh_shape."},
    {"tensor.shards", "AnyTensor tensor", return_tensor, .run_on_mesh = take_apart,
     .tracing = TW_NOT_TRACED, .returns_list = true, .doc = "The shard of each chip."},
    {"tensor.combine", "AnyTensor[] tensors", combine, .run_on_mesh = combine_on_mesh,
     .tracing = TW_NOT_TRACED, .doc = "Undoes tensor.shards on a device."},
    {"tensor.from_host_shards", "AnyTensor[] tensors, Shape mesh_shape", from_host_shards,
     .run_on_mesh = refuse_shards_of_a_mesh, .tracing = TW_NOT_TRACED,
     .doc = "One host tensor from a shard for each chip."},
    {0},
};
