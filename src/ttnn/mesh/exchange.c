#include "ttnn/mesh/exchange.h"

#include <stdlib.h>

#include "base/ranks.h"
#include "ttnn/operands.h"

bool tw_mesh_spans_ranks(const tw_mesh_call *on)
{
    for (int i = 1; i < on->count; i++)
        if (on->chips[i].rank != on->chips[0].rank)
            return true;
    return false;
}

tw_status tw_part_view(tw_call *call, const tw_tensor *tensor, int chip, tw_view *out_view)
{
    const tw_part *part = &tensor->parts->items[chip];
    if (tw_part_is_here(part))
        return tw_call_view(call, part->tensor, out_view);
    *out_view = tw_tensor_view(tensor, NULL);
    return TW_OK;
}

/* bfloat16 holds every value of a block format. */
static tw_type type_in_transit(const tw_view *view)
{
    return (tw_type){tw_dtype_is_block(view->dtype) ? TW_BFLOAT16 : view->dtype, view->shape};
}

static size_t bytes_in_transit(const tw_view *view)
{
    return (size_t)(tw_shape_count(&view->shape) * tw_dtype_size(type_in_transit(view).dtype));
}

/* There is one message to each rank and one from each. NULL if the piece is in neither. */
static tw_message *message_for(tw_message *messages, const tw_piece *piece)
{
    bool is_held = tw_rank_is_own(piece->from_rank), is_wanted = tw_rank_is_own(piece->to_rank);
    if (is_held == is_wanted || piece->from_rank == TW_EVERY_RANK)
        return NULL;
    int peer = is_held ? piece->to_rank : piece->from_rank;
    tw_message *message = &messages[2 * peer + is_held];
    message->peer = peer;
    message->is_outgoing = is_held;
    return message;
}

static tw_status pack(tw_call *call, tw_piece *pieces, size_t count, tw_message *messages)
{
    for (size_t i = 0; i < count; i++) {
        tw_message *message = message_for(messages, &pieces[i]);
        if (message)
            message->bytes += bytes_in_transit(&pieces[i].view);
    }
    for (tw_message *message = messages; message < messages + 2L * tw_rank_count(); message++) {
        tw_view room = {0};
        if (message->bytes)
            TW_TRY(tw_call_scratch(call, (tw_type){TW_UINT8, TW_SHAPE((int64_t)message->bytes)},
                                   &room));
        message->data = room.data;
        message->bytes = 0;
    }
    for (tw_piece *piece = pieces; piece < pieces + count; piece++) {
        tw_message *message = message_for(messages, piece);
        if (!message || !message->data)
            continue;
        tw_view dense =
            tw_view_dense((char *)message->data + message->bytes, type_in_transit(&piece->view));
        message->bytes += bytes_in_transit(&piece->view);
        if (message->is_outgoing)
            TW_TRY(tw_call_copy_view(call, &piece->view, &dense));
        else
            piece->view = dense;
    }
    return TW_OK;
}

static void append_numbers(tw_error *text, const char *name, const tw_arg *arg)
{
    bool is_list = arg->kind == TW_ARG_LIST;
    const tw_arg *items = is_list ? arg->list.items : arg;
    size_t count = is_list ? arg->list.count : 1;
    if (count > 0 && items->kind == TW_ARG_INT)
        tw_error_append(text, ", %s=", name);
    for (size_t i = 0; i < count && items->kind == TW_ARG_INT; i++)
        tw_error_append(text, i ? ",%" PRId64 : "%" PRId64, items[i].integer);
}

/* Everything that decides what travels. */
static tw_digest describe(const tw_mesh_call *on, tw_error *out_text)
{
    const tw_call *call = on->call;
    tw_error_set(out_text, "ttnn.%s(%s", call->op->name,
                 tw_spec_text(&tw_first_operand(call)->spec).text);
    for (size_t i = 1; i < call->args.schema->count; i++)
        append_numbers(out_text, call->args.schema->params[i].name, tw_fields_at(&call->args, i));
    tw_error_append(out_text, ") on a mesh %s", tw_shape_text(&on->shape).text);
    tw_digest key = tw_digest_of_text(out_text->message);
    tw_dtype dtype = tw_fields_dtype(&call->args, "dtype", TW_DTYPE_NONE);
    key = tw_digest_add(key, &dtype, sizeof dtype);
    for (int i = 0; i < on->count; i++) {
        int place[] = {on->chips[i].rank, on->chips[i].is_absent};
        key = tw_digest_add(key, place, sizeof place);
    }
    if (on->source.file)
        tw_error_append(out_text, " at %s:%d", on->source.file, on->source.line);
    return key;
}

tw_status tw_mesh_exchange(tw_mesh_call *on, tw_piece *pieces, size_t count)
{
    if (!tw_mesh_spans_ranks(on))
        return TW_OK;
    size_t message_count = 2 * (size_t)tw_rank_count();
    tw_message *messages = calloc(message_count, sizeof *messages);
    if (!messages)
        return tw_fail_no_memory(on->call->err);
    tw_error what;
    tw_digest key = describe(on, &what);
    tw_status status = pack(on->call, pieces, count, messages);
    if (status == TW_OK)
        status = tw_ranks_meet(key, what.message, messages, message_count, on->call->err);
    free(messages);
    return status;
}
