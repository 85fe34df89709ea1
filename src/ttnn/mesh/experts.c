/* The all-to-all pair of a mixture of experts: tokens go to the chips of the experts that they
 * chose, and the experts' results come back. As on a card, tokens count in the order of memory,
 * whichever axis the shapes say that they are joined or split along. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/ranks.h"
#include "device/storage.h"
#include "ttnn/mesh/collective.h"
#include "ttnn/operands.h"

/* The operands of both ops, in the order of their schemas. */
enum {
    VALUES,
    CHOICES,
    MAPPING,
    OPERANDS,
};

/* What one chip has from another, dense. Both values and choices have a row for each token. */
typedef struct parcel {
    int from, to, position; /* of the sender in its group */
    int64_t tokens, width, ranked, experts, chips, local_experts;
    const uint16_t *values; /* bfloat16 */
    const int32_t *choices, *mapping;
} parcel;

typedef struct direction {
    bool returns;
    const char *output;
    void (*deliver)(const tw_call *call, const parcel *got, uint16_t *const *results);
} direction;

static const tw_spec *spec_at(const tw_call *call, size_t operand)
{
    return &tw_fields_at(&call->args, operand)->tensor->spec;
}

static tw_status check_operands(tw_call *call, const char *axis_name, tw_groups *out_groups,
                                int64_t *out_axis)
{
    TW_NEED(call, call->mesh_call, "its tensors must be on a mesh of several chips");
    TW_NEED(call, !call->mesh_call->has_partial_tensor,
            "every chip of the mesh must have a shard of each operand");
    for (size_t i = 0; i < OPERANDS; i++) {
        const char *name = call->args.schema->params[i].name;
        TW_TRY(tw_need_operand_layout(call, name, TW_ROW_MAJOR));
        TW_TRY(
            tw_need_operand_dtype(call, name, i == VALUES ? TW_TAKES_BFLOAT16 : TW_TAKES_UINT16));
        TW_NEED(call, spec_at(call, i)->shape.rank == 4 && tw_shape_count(&spec_at(call, i)->shape),
                "%s must have rank 4 and some values, but is %s", name,
                tw_spec_text(spec_at(call, i)).text);
    }
    const int64_t *mapping = spec_at(call, MAPPING)->shape.dims;
    TW_NEED(call, mapping[0] * mapping[1] == 1 && mapping[3] == call->mesh_call->count,
            "expert_mapping_tensor must be [1, 1, experts, %d] on each chip, but is %s",
            call->mesh_call->count, tw_spec_text(spec_at(call, MAPPING)).text);
    *out_axis = tw_fields_int(&call->args, axis_name);
    TW_NEED(call, *out_axis == 1 || *out_axis == 2, "%s must be 1 or 2", axis_name);
    return tw_read_groups(call, &call->mesh_call->shape, out_groups);
}

/* `given` may be NULL. */
static tw_status place_result(tw_call *call, tw_dtype dtype, tw_shape shape, tw_tensor *given)
{
    TW_TRY(tw_shape_check(&shape, call->err));
    tw_spec spec = *spec_at(call, VALUES);
    spec.dtype = dtype;
    spec.shape = shape;
    tw_call_place(call, spec_at(call, VALUES), &spec);
    TW_TRY(tw_need_memory_layout(call, "the result", &spec.memory, TW_BY_PAGE));
    TW_NEED(call,
            !given || (given->spec.dtype == dtype && given->spec.layout == TW_ROW_MAJOR &&
                       tw_shape_equal(&given->spec.shape, &shape)),
            "the given output is %s, but the result is %s", tw_spec_text(&given->spec).text,
            tw_spec_text(&spec).text);
    tw_tensor *result = given;
    if (!given)
        TW_TRY(tw_call_create(call, &spec, &result));
    TW_TRY(tw_call_stream(call, 1, dtype, result));
    return tw_call_return(call, result);
}

/* Which tokens travel depends on values, so this counts all that could. */
static void count_received(tw_call *call, tw_groups groups)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < call->results->count; i++)
        bytes += (int64_t)call->results->items[i].tensor->buffer->bytes;
    call->device->work.received = bytes * (groups.size - 1) / groups.size;
}

static tw_status place_dispatch(tw_call *call)
{
    tw_groups groups;
    int64_t axis;
    TW_TRY(check_operands(call, "output_concat_dim", &groups, &axis));
    const int64_t *tokens = spec_at(call, VALUES)->shape.dims,
                  *choices = spec_at(call, CHOICES)->shape.dims;
    TW_NEED(call, tokens[1] == 1 && !memcmp(tokens, choices, 3 * sizeof *tokens),
            "it takes tokens [B, 1, S, H] and indices [B, 1, S, K], not %s and %s",
            tw_shape_text(&spec_at(call, VALUES)->shape).text,
            tw_shape_text(&spec_at(call, CHOICES)->shape).text);
    tw_items given = tw_fields_items(&call->args, "output_tensors");
    TW_NEED(call, !tw_fields_has(&call->args, "output_tensors") || given.count == 2,
            "output_tensors must be two: the tokens and their metadata");
    for (size_t i = VALUES; i <= CHOICES; i++) {
        tw_shape shape = TW_SHAPE(1, tokens[0], tokens[2], spec_at(call, i)->shape.dims[3]);
        shape.dims[axis] *= groups.size;
        TW_TRY(place_result(call, spec_at(call, i)->dtype, shape,
                            given.count ? given.items[i].tensor : NULL));
    }
    count_received(call, groups);
    return TW_OK;
}

static tw_status place_combine(tw_call *call)
{
    tw_groups groups;
    int64_t axis;
    TW_TRY(check_operands(call, "output_shard_dim", &groups, &axis));
    TW_NEED(call, tw_fields_has(&call->args, "cluster_axis"), "cluster_axis must be given");
    const int64_t *values = spec_at(call, VALUES)->shape.dims,
                  *choices = spec_at(call, CHOICES)->shape.dims;
    int64_t experts = spec_at(call, MAPPING)->shape.dims[2], chips = call->mesh_call->count;
    TW_TRY(tw_need_divisible(call, "the number of experts", experts, "that of chips", chips));
    TW_TRY(tw_need_equal(call, "dimension 0 of input_tensor", values[0], "the results of a chip",
                         tw_fields_flag(&call->args, "local_reduce") ? 1 : experts / chips));
    TW_TRY(tw_need_equal(call, "the tokens of input_tensor", values[1] * values[2],
                         "those of expert_metadata_tensor", choices[1] * choices[2]));
    TW_TRY(tw_need_equal(call, "dimension 0 of expert_metadata_tensor", choices[0], "one", 1));
    TW_TRY(tw_need_divisible(call, "the dimension that is split", choices[axis],
                             "the number of chips", groups.size));
    tw_shape shape = TW_SHAPE(choices[3], choices[1], choices[2], values[3]);
    shape.dims[axis] /= groups.size;
    TW_TRY(place_result(call, TW_BFLOAT16, shape, tw_fields_tensor(&call->args, "output_tensor")));
    count_received(call, groups);
    return TW_OK;
}

static void copy_row(const parcel *got, int64_t from, uint16_t *result, int64_t to)
{
    memcpy(result + to * got->width, got->values + from * got->width,
           (size_t)got->width * sizeof *result);
}

static void deliver_tokens(const tw_call *call, const parcel *got, uint16_t *const *results)
{
    (void)call;
    for (int64_t at = 0; at < got->tokens * got->ranked; at++) {
        int64_t first = got->position * got->tokens, token = at / got->ranked;
        results[CHOICES][first * got->ranked + at] = (uint16_t)got->choices[at];
        if (got->mapping[got->choices[at] * got->chips + got->to] == 1)
            copy_row(got, token, results[VALUES], first + token);
    }
}

/* A chip that has summed its experts sends one row for a token, in the place of its first. */
static void deliver_results(const tw_call *call, const parcel *got, uint16_t *const *results)
{
    bool is_summed = tw_fields_flag(&call->args, "local_reduce");
    for (int64_t token = 0; token < got->tokens; token++) {
        const int32_t *chosen = got->choices + token * got->ranked;
        for (int64_t expert = 0, local = 0; expert < got->experts && local < got->local_experts;
             expert++) {
            if (got->mapping[expert * got->chips + got->from] != 1)
                continue;
            int64_t place = 0;
            while (place < got->ranked && chosen[place] != expert)
                place++;
            if (place < got->ranked)
                copy_row(got, local * got->tokens + token, results[0], place * got->tokens + token);
            local += !is_summed || place < got->ranked;
        }
    }
}

/* Values and choices become [experts or 1, tokens, width]. */
static tw_status piece_for(tw_mesh_call *on, tw_groups groups, int from, int to, size_t operand,
                           tw_piece *out_piece)
{
    bool returns = ((const direction *)on->call->op->variant)->returns;
    tw_view whole, rows;
    TW_TRY(tw_part_view(on->call, tw_fields_at(&on->call->args, operand)->tensor, from, &whole));
    const int64_t *dims = whole.shape.dims;
    int64_t outer = returns ? dims[0] : 1, tokens = dims[0] * dims[1] * dims[2] / outer;
    TW_NEED(on->call, tw_view_reshape(&whole, &TW_SHAPE(outer, tokens, dims[3]), &rows),
            "its operands must not be padded");
    if (returns && operand != MAPPING)
        rows = tw_view_slice(&rows, 1, tw_group_position(groups, to) * (tokens / groups.size),
                             tokens / groups.size, 1);
    *out_piece = (tw_piece){on->chips[from].rank, on->chips[to].rank, rows};
    return TW_OK;
}

static tw_status unpack(tw_call *call, const tw_piece *pieces, parcel *got)
{
    const tw_view *values = &pieces[VALUES].view;
    got->local_experts = values->shape.dims[0];
    got->tokens = values->shape.dims[1];
    got->width = values->shape.dims[2];
    got->ranked = pieces[CHOICES].view.shape.dims[2];
    got->experts = pieces[MAPPING].view.shape.dims[1];
    got->chips = pieces[MAPPING].view.shape.dims[2];
    tw_view dense = *values;
    if (!tw_view_is_dense(values)) {
        TW_TRY(tw_call_scratch(call, tw_view_type(values), &dense));
        TW_TRY(tw_call_copy_view(call, values, &dense));
    }
    got->values = (const uint16_t *)dense.data + dense.offset;
    TW_TRY(tw_read_integers(call, &pieces[CHOICES].view, &got->choices));
    TW_TRY(tw_read_integers(call, &pieces[MAPPING].view, &got->mapping));
    for (int64_t at = 0; at < got->tokens * got->ranked; at++)
        TW_NEED(call, got->choices[at] < got->experts,
                "a token on chip %d chooses expert %d, but there are %" PRId64, got->from,
                got->choices[at], got->experts);
    return TW_OK;
}

/* Rows that nothing arrives for are zero, or stay as they were in a given tensor. */
static tw_status start_result(tw_call *call, tw_tensor *result, tw_view *out_dense)
{
    TW_TRY(tw_call_scratch(call, (tw_type){result->spec.dtype, result->spec.shape}, out_dense));
    if (!tw_fields_has(&call->args, ((const direction *)call->op->variant)->output)) {
        memset(out_dense->data, 0, (size_t)tw_shape_count(&out_dense->shape) * sizeof(uint16_t));
        return TW_OK;
    }
    tw_view before;
    TW_TRY(tw_call_view(call, result, &before));
    return tw_call_copy_view(call, &before, out_dense);
}

static tw_status receive(tw_mesh_call *on, tw_groups groups, int to, const tw_piece *pieces)
{
    const tw_ttnn_results *results = &on->chips[to].results;
    size_t count = results->count > 1 ? 2 : 1;
    tw_view dense[2] = {0};
    for (size_t i = 0; i < count; i++)
        TW_TRY(start_result(on->call, results->items[i].tensor, &dense[i]));
    for (int position = 0; position < groups.size; position++, pieces += OPERANDS) {
        parcel got = {tw_group_member(groups, to, position), to, position};
        TW_TRY(unpack(on->call, pieces, &got));
        ((const direction *)on->call->op->variant)
            ->deliver(on->call, &got, (uint16_t *[]){dense[0].data, dense[1].data});
    }
    for (size_t i = 0; i < count; i++) {
        tw_storage_drop(results->items[i].tensor->buffer);
        TW_TRY(tw_call_copy(on->call, &dense[i], results->items[i].tensor));
    }
    return TW_OK;
}

typedef struct piece_list {
    tw_piece *items;
    size_t count, capacity;
} piece_list;

/* `firsts` gets, for each chip, where its pieces start. */
static tw_status route(tw_mesh_call *on, piece_list *pieces, size_t *firsts)
{
    tw_groups groups;
    TW_TRY(tw_read_groups(on->call, &on->shape, &groups));
    for (int to = 0; to < on->count; to++) {
        firsts[to] = pieces->count;
        for (int position = 0; position < groups.size; position++) {
            int from = tw_group_member(groups, to, position);
            if (!tw_rank_is_own(on->chips[from].rank) && !tw_rank_is_own(on->chips[to].rank))
                continue;
            if (!tw_reserve((void *)&pieces->items, &pieces->capacity, pieces->count + OPERANDS,
                            sizeof(tw_piece)))
                return tw_fail_no_memory(on->call->err);
            for (size_t i = 0; i < OPERANDS; i++)
                TW_TRY(piece_for(on, groups, from, to, i, &pieces->items[pieces->count++]));
        }
    }
    TW_TRY(tw_mesh_exchange(on, pieces->items, pieces->count));
    for (int to = 0; to < on->count && pieces->items; to++)
        if (tw_chip_has_values(&on->chips[to]))
            TW_TRY(receive(on, groups, to, pieces->items + firsts[to]));
    return TW_OK;
}

static tw_status run_on_mesh(tw_mesh_call *on)
{
    bool has_values;
    TW_TRY(tw_collective_place(on, true, &has_values));
    if (has_values) {
        piece_list pieces = {0};
        size_t *firsts = calloc((size_t)on->count, sizeof *firsts);
        tw_status status = firsts ? route(on, &pieces, firsts) : tw_fail_no_memory(on->call->err);
        free(firsts);
        free(pieces.items);
        TW_TRY(status);
    }
    return tw_mesh_return_results(on);
}

const tw_ttnn_op tw_expert_ops[] = {
    {"all_to_all_dispatch",
     "Tensor input_tensor, Tensor expert_indices_tensor, Tensor expert_mapping_tensor, *, "
     "size output_concat_dim=1, size? cluster_axis=None, Tensor[]? "
     "output_tensors=None, " TW_LINK_OPTIONS,
     place_dispatch, &(const direction){false, "output_tensors", deliver_tokens},
     .run_on_mesh = run_on_mesh,
     .doc = "Gives each chip the tokens of its group that chose one of its experts, and the "
            "choices of all of them."},
    {"all_to_all_combine",
     "Tensor input_tensor, Tensor expert_metadata_tensor, Tensor expert_mapping_tensor, *, "
     "bool local_reduce=False, size output_shard_dim=1, size? cluster_axis=None, "
     "Tensor? output_tensor=None, " TW_LINK_OPTIONS,
     place_combine, &(const direction){true, "output_tensor", deliver_results},
     .run_on_mesh = run_on_mesh,
     .doc = "Gives each chip, for its own tokens, the result of each chosen expert of its group."},
    {0},
};
