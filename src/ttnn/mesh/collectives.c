/* The rows of collectives: their checks, their results' places and the bytes that they move. */
#include "base/ranks.h"
#include "ttnn/core/core.h"
#include "ttnn/mesh/collective.h"
#include "ttnn/operands.h"

tw_status tw_read_groups(tw_call *call, const tw_shape *mesh, tw_groups *out_groups)
{
    *out_groups = (tw_groups){(int)tw_shape_count(mesh), 1};
    if (!tw_fields_has(&call->args, "cluster_axis"))
        return TW_OK;
    int64_t axis = tw_fields_int(&call->args, "cluster_axis");
    TW_NEED(call, axis < mesh->rank, "cluster_axis %" PRId64 " is out of range for the mesh %s",
            axis, tw_shape_text(mesh).text);
    out_groups->size = (int)mesh->dims[axis];
    while (++axis < mesh->rank)
        out_groups->stride *= (int)mesh->dims[axis];
    return TW_OK;
}

static tw_status read_chip(tw_call *call, const char *name, const tw_shape *mesh, int *out_chip)
{
    *out_chip = -1;
    if (!tw_fields_has(&call->args, name))
        return TW_OK;
    tw_shape place;
    TW_TRY(tw_fields_shape(&call->args, name, &place, call->err));
    bool is_inside = place.rank == mesh->rank;
    *out_chip = 0;
    for (int64_t axis = 0; is_inside && axis < place.rank; axis++) {
        is_inside = place.dims[axis] < mesh->dims[axis];
        *out_chip = is_inside ? (int)(*out_chip * mesh->dims[axis] + place.dims[axis]) : -1;
    }
    TW_NEED(call, is_inside, "%s %s is out of bounds of the mesh %s", name,
            tw_shape_text(&place).text, tw_shape_text(mesh).text);
    return TW_OK;
}

/* The chips at the start of the mesh that have a shard of each operand; 0 if others have too. */
static int leading_chips(const tw_mesh_call *on)
{
    int count = 0;
    while (count < on->count && !on->chips[count].is_absent)
        count++;
    for (int chip = count; chip < on->count; chip++)
        if (!on->chips[chip].is_absent)
            return 0;
    return count;
}

/* `on` is NULL on a device of one chip. */
static tw_status read_route(tw_call *call, const tw_mesh_call *on, tw_route_of_values *out_route)
{
    const tw_shape *mesh = on ? &on->shape : &TW_SHAPE(1, 1);
    const tw_collective *kind = call->op->variant;
    const tw_tensor *input = tw_first_operand(call);
    tw_route_of_values route = {kind, .split_axis = -1, .join_axis = -1};
    TW_TRY(tw_read_groups(call, mesh, &route.groups));
    route.chips = (int)tw_shape_count(mesh);
    if (on && on->has_partial_tensor) {
        route.chips = route.groups.size = leading_chips(on);
        TW_NEED(call, route.chips > 0 && !tw_fields_has(&call->args, "cluster_axis"),
                "every chip of the mesh must have a shard of each operand, or its first chips if "
                "there is no cluster_axis; use the whole tensor, or a submesh");
    }
    TW_NEED(call, route.groups.size > 1 || kind->senders == TW_ITSELF,
            "this op will only work for num_devices > 1, but a group of the mesh %s has one chip; "
            "open a larger mesh, or choose another cluster_axis",
            tw_shape_text(mesh).text);
    if (kind->join_axis)
        TW_TRY(tw_read_axis(call, kind->join_axis, input, &route.join_axis));
    if (kind->split_axis) {
        TW_TRY(tw_read_axis(call, kind->split_axis, input, &route.split_axis));
        TW_TRY(tw_need_divisible(call, "the dimension that is split",
                                 input->spec.shape.dims[route.split_axis], "the number of chips",
                                 route.groups.size));
    }
    TW_TRY(read_chip(call, "sender_coord", mesh, &route.sender));
    TW_TRY(read_chip(call, "receiver_coord", mesh, &route.receiver));
    TW_NEED(call, route.sender < 0 || route.sender != route.receiver,
            "Can't send/receive to the same device");
    TW_NEED(call, route.sender < route.chips && route.receiver < route.chips,
            "the sender and the receiver must have a shard of the input");
    *out_route = route;
    return TW_OK;
}

/* What reaches a chip over its links, if each value takes the shortest way around a ring. */
static int64_t bytes_received(const tw_route_of_values *route, int chip, int64_t input_bytes)
{
    int64_t size = route->groups.size, from_others = input_bytes * (size - 1);
    if (chip >= route->chips)
        return 0;
    switch (route->kind->senders) {
    case TW_ITSELF:
        return 0;
    case TW_ONE_TO_ONE:
        return chip == route->receiver ? input_bytes : 0;
    case TW_ONE_OF_GROUP:
        return tw_group_position(route->groups, chip) ==
                       tw_group_position(route->groups, route->sender)
                   ? 0
                   : input_bytes;
    default:
        if (route->split_axis >= 0)
            return from_others / size;
        return route->kind->sums ? 2 * from_others / size : from_others;
    }
}

static tw_status place(tw_call *call)
{
    tw_route_of_values route;
    TW_TRY(read_route(call, call->mesh_call, &route));
    const tw_collective *kind = route.kind;
    tw_tensor *input = tw_first_operand(call), *result;
    tw_spec spec = input->spec;
    spec.dtype = tw_fields_dtype(&call->args, "dtype", spec.dtype);
    TW_TRY(tw_core_check_conversion(call, &input->spec, spec.dtype));
    TW_NEED(call,
            spec.dtype == input->spec.dtype ||
                (tw_dtype_is_float(spec.dtype) && tw_dtype_is_float(input->spec.dtype)),
            "dtype converts only between float formats");
    if (route.split_axis >= 0)
        spec.shape.dims[route.split_axis] /= route.groups.size;
    if (route.join_axis >= 0)
        spec.shape.dims[route.join_axis] *= route.groups.size;
    TW_TRY(tw_shape_check(&spec.shape, call->err));
    tw_call_place(call, &input->spec, &spec);

    bool gives_each = kind->senders == TW_WHOLE_GROUP && !kind->sums && !kind->join_axis;
    for (int i = 0; i < (gives_each ? route.groups.size : 1); i++) {
        TW_TRY(tw_call_output(call, "output_tensor", &spec, &result));
        TW_NEED(call, result->spec.dtype == spec.dtype, "output_tensor is %s, but the result is %s",
                tw_spec_text(&result->spec).text, tw_spec_text(&spec).text);
        TW_NEED(call, result->buffer != input->buffer || kind->senders == TW_ONE_TO_ONE,
                "output_tensor must not be the input");
        TW_TRY(tw_call_stream(call, 1, spec.dtype, result));
        if (!call->mesh_call)
            TW_TRY(tw_core_copy(call, input, result));
        TW_TRY(tw_call_return(call, result));
    }
    /* Upstream keeps the partial sums in a tensor like the input. */
    if (kind->sums && !tw_fields_has(&call->args, "intermediate_tensor"))
        TW_TRY(tw_call_estimate(call, TW_EVENT_TEMPORARY, input->spec.memory.buffer,
                                input->buffer->allocation.block.size));
    call->device->work.received = bytes_received(&route, call->chip, (int64_t)input->buffer->bytes);
    return TW_OK;
}

tw_status tw_collective_place(tw_mesh_call *on, bool uses_links, bool *out_has_values)
{
    tw_call *call = on->call;
    if (uses_links && tw_mesh_spans_ranks(on))
        tw_ranks_begin_call();
    TW_NEED(call, !on->device || on->device->mesh->has_fabric || !uses_links,
            "Trying to get un-initialized fabric context: call "
            "ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D) before opening the mesh");
    TW_NEED(call, tw_fields_number(&call->args, "num_links", 1) > 0, "num_links must be positive");
    for (int i = 0; i < on->count; i++)
        for (size_t k = 0; tw_chip_has_values(&on->chips[i]) && k < on->operand_count; k++)
            call->is_dry |= on->chips[i].operands[k]->buffer->is_dry;
    on->only_places = true;
    TW_TRY(tw_mesh_run_chips(on));
    for (const tw_chip_call *chip = on->chips; chip < on->chips + on->count; chip++)
        for (size_t i = 0; tw_chip_has_values(chip) && i < chip->results.count; i++)
            chip->results.items[i].tensor->buffer->is_dry = call->is_dry;
    *out_has_values = !call->is_dry && !tw_mesh_is_captured(on);
    return TW_OK;
}

static tw_status run_on_mesh(tw_mesh_call *on)
{
    const tw_collective *kind = on->call->op->variant;
    bool has_values;
    TW_TRY(tw_collective_place(on, kind->senders != TW_ITSELF, &has_values));
    if (has_values) {
        tw_route_of_values route;
        TW_TRY(read_route(on->call, on, &route));
        TW_TRY(tw_collective_fill(on, &route));
    }
    return tw_mesh_return_results(on);
}

#define ALONG "size? cluster_axis=None, " TW_LINK_OPTIONS
#define OUTPUT ", Tensor? output_tensor=None"
#define INTERMEDIATE ", Tensor? intermediate_tensor=None"
#define COLLECTIVE(...) place, &(const tw_collective){__VA_ARGS__}, .run_on_mesh = run_on_mesh

const tw_ttnn_op tw_collective_ops[] = {
    {"all_gather", "Tensor input_tensor, int dim, *, " ALONG OUTPUT,
     COLLECTIVE(TW_WHOLE_GROUP, .join_axis = "dim"),
     .doc = "Gives each chip the inputs of its group, joined along dim. A group is a line of the "
            "mesh along cluster_axis, or else the whole mesh."},
    {"reduce_scatter", "Tensor input_tensor, int dim, *, " ALONG OUTPUT INTERMEDIATE,
     COLLECTIVE(TW_WHOLE_GROUP, .split_axis = "dim", .sums = true),
     .doc = "Sums the inputs of a group, and gives each chip its share along dim."},
    {"all_reduce", "Tensor input_tensor, *, " ALONG INTERMEDIATE ", DataType? dtype=None",
     COLLECTIVE(TW_WHOLE_GROUP, .sums = true),
     .doc = "Gives each chip the sum of the inputs of its group."},
    {"all_broadcast", "Tensor input_tensor, *, " ALONG, COLLECTIVE(TW_WHOLE_GROUP),
     .returns_list = true, .doc = "Gives each chip a list of the inputs of its group."},
    {"broadcast", "Tensor input_tensor, Shape sender_coord, *, " ALONG, COLLECTIVE(TW_ONE_OF_GROUP),
     .doc = "Gives each chip the input of the sender; with a cluster_axis, of the chip of its "
            "group that lies along that axis as the sender does."},
    {"point_to_point",
     "Tensor input_tensor, Shape sender_coord, Shape receiver_coord, *, Topology? "
     "topology=None" OUTPUT INTERMEDIATE,
     COLLECTIVE(TW_ONE_TO_ONE),
     .doc = "Writes the sender's input to the receiver's part of the result, and no other part."},
    {"mesh_partition",
     "Tensor input_tensor, int dim, size? cluster_axis=None, *, MemoryConfig? memory_config=None",
     COLLECTIVE(TW_ITSELF, .split_axis = "dim"),
     .doc = "Each chip keeps its own share of its input along dim."},
    {"experimental.all_to_all_async_generic",
     "Tensor input_tensor, int in_dim, int out_dim, *, " ALONG
     ", Tensor? output_tensor|persistent_output_buffer=None",
     COLLECTIVE(TW_WHOLE_GROUP, .split_axis = "out_dim", .join_axis = "in_dim"),
     .doc = "Turns a tensor that a group splits along in_dim into one that it splits along "
            "out_dim."},
    {0},
};
