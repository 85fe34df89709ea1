/* The values of collectives. Sums go in the order of the chips and in float32, so the number of
 * ranks changes no bit. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/storage.h"
#include "ttnn/mesh/collective.h"
#include "ttnn/operands.h"

/* A chip of this rank whose result is computed, and its pieces. */
typedef struct receiver {
    int chip;
    size_t first, count;
} receiver;

typedef struct filling {
    tw_mesh_call *on;
    tw_route_of_values route;
    tw_view *sources; /* by chip */
    tw_view *inputs;  /* of one receiver */
    tw_piece *pieces;
    size_t piece_count, piece_capacity;
    receiver *receivers;
    int receiver_count;
} filling;

static int rank_of(const filling *job, int chip)
{
    return job->on->chips[chip].rank;
}

static int member(const filling *job, int chip, int position)
{
    return tw_group_member(job->route.groups, chip, position);
}

/* The chips of a group that get the same values leave the work to the first on each rank. */
static int receiver_for(const filling *job, int chip)
{
    if (job->route.split_axis >= 0 || job->route.receiver >= 0)
        return chip;
    int position = 0;
    while (rank_of(job, member(job, chip, position)) != rank_of(job, chip))
        position++;
    return member(job, chip, position);
}

static tw_status add_piece(filling *job, int from, int to, tw_view view)
{
    if (!tw_rank_is_own(rank_of(job, from)) && !tw_rank_is_own(rank_of(job, to)))
        return TW_OK;
    if (!tw_reserve((void *)&job->pieces, &job->piece_capacity, job->piece_count + 1,
                    sizeof *job->pieces))
        return tw_fail_no_memory(job->on->call->err);
    job->pieces[job->piece_count++] = (tw_piece){rank_of(job, from), rank_of(job, to), view};
    return TW_OK;
}

typedef tw_status piece_lister(filling *job, int chip);

static tw_status fetch(filling *job, piece_lister *list_pieces, bool is_shared)
{
    job->piece_count = 0;
    job->receiver_count = 0;
    for (int chip = 0; chip < job->route.chips; chip++) {
        size_t first = job->piece_count;
        if (receiver_for(job, chip) == chip)
            TW_TRY(list_pieces(job, chip));
        if (job->piece_count > first && tw_rank_is_own(rank_of(job, chip)))
            job->receivers[job->receiver_count++] =
                (receiver){chip, first, job->piece_count - first};
    }
    return is_shared ? tw_mesh_exchange(job->on, job->pieces, job->piece_count) : TW_OK;
}

static tw_op_args inputs_of(filling *job, const receiver *to, const void *params)
{
    for (size_t i = 0; i < to->count; i++)
        job->inputs[i] = job->pieces[to->first + i].view;
    return (tw_op_args){params, job->inputs, (int)to->count};
}

static tw_elementwise_params sum_of(int count, tw_dtype dtype)
{
    tw_elementwise_params params = {
        {.on_ints = !tw_dtype_is_float(dtype), .input_count = (uint8_t)count}, dtype};
    for (int i = 1, total = 0; i < count; i++)
        total = tw_expr_apply(&params.expr, TW_FN_ADD, total, i, 0);
    return params;
}

static tw_status add_up(filling *job, const receiver *to, tw_tensor *result)
{
    tw_call *call = job->on->call;
    inputs_of(job, to, NULL);
    tw_view *next = job->inputs;
    int left = (int)to->count;
    tw_dtype dtype = result->spec.dtype, wide = tw_dtype_is_float(dtype) ? TW_FLOAT32 : dtype;
    while (left > TW_EXPR_MAX_INPUTS) {
        tw_view partial;
        tw_elementwise_params params = sum_of(TW_EXPR_MAX_INPUTS, wide);
        TW_TRY(tw_call_scratch(call, (tw_type){wide, next->shape}, &partial));
        TW_TRY(tw_call_run(call, &tw_op_elementwise,
                           &(tw_op_args){&params, next, TW_EXPR_MAX_INPUTS}, &partial));
        next += TW_EXPR_MAX_INPUTS - 1;
        left -= TW_EXPR_MAX_INPUTS - 1;
        *next = partial;
    }
    tw_elementwise_params params = sum_of(left, dtype);
    return tw_call_compute(call, &tw_op_elementwise, &(tw_op_args){&params, next, left}, result);
}

static tw_status join(filling *job, const receiver *to, int64_t axis, tw_tensor *result)
{
    tw_call *call = job->on->call;
    tw_concat_params params = {axis};
    tw_op_args args = inputs_of(job, to, &params);
    if (!tw_dtype_is_block(result->spec.dtype))
        return tw_call_compute(call, &tw_op_concat, &args, result);
    /* A piece may end within a group of values that share an exponent. */
    tw_view whole;
    TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, result->spec.shape}, &whole));
    for (int64_t i = 0, start = 0; i < args.input_count;
         start += args.inputs[i++].shape.dims[axis]) {
        tw_view target = tw_view_slice(&whole, axis, start, args.inputs[i].shape.dims[axis], 1);
        TW_TRY(tw_call_copy_view(call, &args.inputs[i], &target));
    }
    return tw_call_copy(call, &whole, result);
}

static tw_status list_inputs(filling *job, int chip)
{
    const tw_route_of_values *route = &job->route;
    int position = tw_group_position(route->groups, chip);
    if (route->kind->senders == TW_ONE_TO_ONE)
        return chip == route->receiver
                   ? add_piece(job, route->sender, chip, job->sources[route->sender])
                   : TW_OK;
    int only = route->kind->senders == TW_ITSELF ? position : -1;
    if (route->kind->senders == TW_ONE_OF_GROUP)
        only = tw_group_position(route->groups, route->sender);
    for (int k = 0; k < route->groups.size; k++) {
        if (only >= 0 && k != only)
            continue;
        tw_view view = job->sources[member(job, chip, k)];
        if (route->split_axis >= 0) {
            int64_t share = view.shape.dims[route->split_axis] / route->groups.size;
            view = tw_view_slice(&view, route->split_axis, position * share, share, 1);
        }
        TW_TRY(add_piece(job, member(job, chip, k), chip, view));
    }
    return TW_OK;
}

/* An all-reduce between ranks goes in two rounds, so that its traffic does not grow with their
 * number: each rank sums a stripe of all inputs, and then they exchange the stripes. */

static int64_t longest_axis(const tw_shape *shape)
{
    int64_t longest = 0;
    for (int64_t axis = 1; axis < shape->rank; axis++)
        longest = shape->dims[axis] > shape->dims[longest] ? axis : longest;
    return longest;
}

/* A rank's chips follow each other in a group, and its stripe is as wide as their shares. */
static tw_view stripe_of(const filling *job, int chip, const tw_view *view)
{
    int size = job->route.groups.size, first = tw_group_position(job->route.groups, chip);
    int end = first;
    while (end < size && rank_of(job, member(job, chip, end)) == rank_of(job, chip))
        end++;
    int64_t axis = longest_axis(&view->shape), length = view->shape.dims[axis];
    int64_t start = length * first / size;
    return tw_view_slice(view, axis, start, length * end / size - start, 1);
}

static tw_status list_stripes(filling *job, int chip)
{
    for (int k = 0; k < job->route.groups.size; k++) {
        int from = member(job, chip, k);
        TW_TRY(add_piece(job, from, chip, stripe_of(job, chip, &job->sources[from])));
    }
    return TW_OK;
}

static tw_status list_sums(filling *job, int chip)
{
    for (int k = 0; k < job->route.groups.size; k++) {
        int from = member(job, chip, k);
        if (receiver_for(job, from) == from)
            TW_TRY(add_piece(job, from, chip, job->sources[from]));
    }
    return TW_OK;
}

static tw_status sum_stripes(filling *job)
{
    tw_call *call = job->on->call;
    TW_TRY(fetch(job, list_stripes, true));
    tw_dtype dtype = tw_fields_dtype(&call->args, "dtype", tw_first_operand(call)->spec.dtype);
    dtype = tw_dtype_is_block(dtype) ? TW_FLOAT32 : dtype;
    for (int chip = 0; chip < job->route.chips; chip++)
        job->sources[chip] =
            tw_view_dense(NULL, (tw_type){dtype, stripe_of(job, chip, &job->sources[chip]).shape});
    for (const receiver *to = job->receivers; to < job->receivers + job->receiver_count; to++) {
        tw_tensor *sum;
        TW_TRY(tw_call_create_on_host(call, &(tw_spec){dtype, job->sources[to->chip].shape}, &sum));
        TW_TRY(add_up(job, to, sum));
        TW_TRY(tw_call_view(call, sum, &job->sources[to->chip]));
    }
    return fetch(job, list_sums, true);
}

static tw_status share_results(filling *job, int chip, int from)
{
    const tw_ttnn_results *results = &job->on->chips[chip].results;
    for (size_t i = 0; i < results->count; i++)
        TW_TRY(tw_storage_share(results->items[i].tensor->buffer,
                                job->on->chips[from].results.items[i].tensor->buffer,
                                job->on->call->err));
    return TW_OK;
}

/* An earlier receiver with the very same inputs, as in a mesh's rows that replicate each other. */
static const receiver *find_twin(const filling *job, const receiver *to)
{
    for (const receiver *other = job->receivers; other < to; other++) {
        bool is_same = other->count == to->count;
        for (size_t i = 0; is_same && i < to->count; i++) {
            const tw_view *a = &job->pieces[to->first + i].view;
            const tw_view *b = &job->pieces[other->first + i].view;
            is_same = a->data == b->data && a->offset == b->offset;
        }
        if (is_same)
            return other;
    }
    return NULL;
}

static tw_status compute(filling *job, const receiver *to, int64_t join_axis)
{
    const tw_ttnn_results *results = &job->on->chips[to->chip].results;
    const receiver *twin = find_twin(job, to);
    if (twin)
        return share_results(job, to->chip, twin->chip);
    if (join_axis >= 0)
        return join(job, to, join_axis, results->items->tensor);
    if (job->route.kind->sums)
        return add_up(job, to, results->items->tensor);
    for (size_t i = 0; i < to->count; i++)
        TW_TRY(tw_call_copy(job->on->call, &job->pieces[to->first + i].view,
                            results->items[i].tensor));
    return TW_OK;
}

static tw_status fill(filling *job)
{
    tw_mesh_call *on = job->on;
    const tw_route_of_values *route = &job->route;
    const tw_tensor *input = tw_first_operand(on->call);
    for (int chip = 0; chip < route->chips; chip++)
        TW_TRY(tw_part_view(on->call, input, chip, &job->sources[chip]));

    /* A result that is overwritten whole needs no copy of what it shared. */
    for (int chip = 0; chip < route->chips && route->receiver < 0; chip++)
        if (tw_chip_has_values(&on->chips[chip]))
            tw_storage_drop(on->chips[chip].results.items->tensor->buffer);

    int64_t join_axis = route->join_axis;
    if (route->kind->sums && route->split_axis < 0 && input->spec.shape.rank > 0 &&
        tw_mesh_spans_ranks(on)) {
        TW_TRY(sum_stripes(job));
        join_axis = longest_axis(&input->spec.shape);
    } else {
        TW_TRY(fetch(job, list_inputs, route->kind->senders != TW_ITSELF));
    }
    for (int i = 0; i < job->receiver_count; i++)
        TW_TRY(compute(job, &job->receivers[i], join_axis));
    for (int chip = 0; chip < route->chips; chip++)
        if (tw_chip_has_values(&on->chips[chip]))
            TW_TRY(share_results(job, chip, receiver_for(job, chip)));
    return TW_OK;
}

tw_status tw_collective_fill(tw_mesh_call *on, const tw_route_of_values *route)
{
    size_t count = (size_t)on->count;
    filling job = {on, *route, calloc(2 * count, sizeof(tw_view)),
                   .receivers = malloc(count * sizeof(receiver))};
    tw_status status = job.sources && job.receivers ? TW_OK : tw_fail_no_memory(on->call->err);
    if (status == TW_OK) {
        job.inputs = job.sources + count;
        status = fill(&job);
    }
    free(job.sources);
    free(job.receivers);
    free(job.pieces);
    return status;
}
