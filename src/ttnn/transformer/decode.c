/* Attention for one new query of each user, [1, users, heads, head dim], over a cache. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "ttnn/transformer/attention.h"

typedef struct decoding {
    tw_attention job;
    tw_operand positions;
    int64_t users, heads;
    int64_t length; /* of each user's cache, with its padding */
} decoding;

static tw_status check_placement(tw_call *call, const decoding *d, const tw_memory_config *result)
{
    const tw_operand *q = &d->job.q;
    TW_NEED(call, q->view.shape.dims[0] == 1,
            "Q tensor batch size must be 1 for decode mode, but Q is %s",
            tw_shape_text(&q->view.shape).text);
    TW_TRY(tw_need_memory_layout(call, q->name, &q->spec->memory, TW_BY_PAGE | TW_BY_HEIGHT));
    if (!tw_memory_is_sharded(&q->spec->memory))
        TW_TRY(tw_need_dram(call, q->name, q->tensor));
    TW_TRY(tw_need_memory_layout(call, "memory_config", result, TW_BY_PAGE | TW_BY_HEIGHT));
    int64_t groups = d->job.k.view.shape.dims[1];
    if (groups == 1)
        return TW_OK;
    TW_NEED(call, !tw_memory_is_sharded(result), "Sharded output not supported for GQA");
    TW_TRY(
        tw_need_dtype(call, "Q, with several heads of keys,", q->spec->dtype, TW_TAKES_BFLOAT16));
    return tw_need_divisible(call, "Q num_heads", d->heads, "K num_heads", groups);
}

static tw_status read_cache(tw_call *call, decoding *d)
{
    const tw_operand *pages = &d->job.pages;
    const int64_t *k = d->job.k.padded.shape.dims;
    d->length = k[2];
    if (!pages->tensor)
        return tw_need_equal(call, "K tensor batch size", k[0], "the users of Q", d->users);
    d->length *= pages->view.shape.dims[1];
    return tw_need_equal(call, "Page table batch size", pages->view.shape.dims[0], "the users of Q",
                         d->users);
}

/* Leaves zero for a paged cache, whose chunks a card sizes as it runs. */
static tw_status choose_chunk(tw_call *call, decoding *d)
{
    enum {
        LARGEST_DEFAULT = 512
    };
    int64_t chunk = d->job.k_chunk, rows = d->job.k.view.shape.dims[2];
    if (chunk == 0 && d->job.pages.tensor) {
        TW_NEED(call, d->job.is_causal, "Must provide k_chunk_size if paged and non-causal");
        return TW_OK;
    }
    if (chunk == 0)
        chunk = tw_min(rows & -rows, LARGEST_DEFAULT);
    TW_NEED(call, chunk % TW_TILE_SIZE == 0 && (chunk & (chunk - 1)) == 0,
            "k_chunk_size must be power of 2 and multiple of 32, but it is %" PRId64
            "; by default it is the largest power of 2 in the length of the cache",
            chunk);
    d->job.k_chunk = chunk;
    if (d->job.pages.tensor && d->job.is_causal)
        return TW_OK;
    return tw_need_divisible(call, "K sequence length", d->length, "k_chunk_size", chunk);
}

static tw_status read_positions(tw_call *call, decoding *d)
{
    const tw_operand *tensor = &d->positions;
    TW_TRY(tw_read_operand(call, "cur_pos_tensor", 0, TW_TAKES_INT32 | TW_TAKES_UINT32,
                           &d->positions));
    if (!d->job.is_causal) {
        d->job.params.first_position = d->length - 1;
        return TW_OK;
    }
    tw_view given = tensor->view;
    if (!tensor->tensor)
        TW_TRY(tw_view_indexes(call, "cur_pos", &given));
    int64_t count = tw_shape_count(&given.shape);
    TW_NEED(call, count >= d->users,
            "causal attention needs a position for each of the %" PRId64
            " users in cur_pos or cur_pos_tensor, not %" PRId64,
            d->users, count);
    if (d->job.pages.tensor && tensor->tensor) {
        TW_NEED(call, tensor->spec->layout == TW_ROW_MAJOR && given.dtype == TW_INT32,
                "Expect cur_pos to be INT32 and ROW_MAJOR");
        if (!tw_memory_is_sharded(&tensor->spec->memory))
            TW_TRY(tw_need_equal(call, "the batch size of cur_pos", tw_shape_back(&given.shape, -1),
                                 "that of Q", d->users));
    }
    const int32_t *positions;
    TW_TRY(tw_read_integers(call, &given, &positions));
    for (int64_t user = 0; positions && user < d->users; user++)
        TW_NEED(call, positions[user] >= -1 && positions[user] < d->length,
                "cur_pos must be <= K sequence dim: it is %" PRId32 " for user %" PRId64
                ", whose cache holds %" PRId64,
                positions[user], user, d->length);
    d->job.views[TW_ATTENTION_POSITIONS] =
        tw_view_dense((void *)positions, (tw_type){TW_INT32, TW_SHAPE(d->users)});
    return TW_OK;
}

static tw_status read_mask(tw_call *call, decoding *d)
{
    const tw_view *mask = &d->job.mask.view;
    const int64_t *dims = mask->shape.dims;
    TW_TRY(tw_need_equal(call, "the number of heads in attn_mask", dims[2], "that in Q", d->heads));
    TW_TRY(tw_need_equal(call, "the sequence length of attn_mask", d->job.mask.padded.shape.dims[3],
                         "that of K", d->length));
    tw_view *view = &d->job.views[TW_ATTENTION_MASK];
    *view = *mask;
    view->shape.dims[3] = d->length / d->job.k.padded.shape.dims[2] * d->job.k.view.shape.dims[2];
    TW_TRY(tw_call_reshape_view(call, view,
                                &TW_SHAPE(dims[0] * dims[1], d->heads, 1, view->shape.dims[3])));
    if (view->shape.dims[0] == 1 && d->users > 1)
        return tw_call_warn(
            call,
            "a card reads a mask for each user, and this one has only the first; use ttnn.repeat");
    TW_TRY(tw_need_at_most(call, "the users of Q", d->users, "those of attn_mask",
                           view->shape.dims[0]));
    view->shape.dims[0] = d->users;
    return TW_OK;
}

static tw_status read_sinks(tw_call *call, decoding *d)
{
    const tw_operand *sinks = &d->job.sinks;
    TW_TRY(tw_need_dtype(call, sinks->name, sinks->spec->dtype, TW_TAKES_BFLOAT16));
    TW_NEED(call,
            tw_shape_equal(&sinks->padded.shape,
                           &TW_SHAPE(tw_round_up(d->heads, TW_TILE_SIZE), TW_TILE_SIZE)),
            "Attention sink must have a row for each head and be a single tile wide, but it is %s",
            tw_shape_text(&sinks->view.shape).text);
    d->job.views[TW_ATTENTION_SINKS] = sinks->view;
    d->job.views[TW_ATTENTION_SINKS].shape = TW_SHAPE(d->heads);
    return TW_OK;
}

/* With latent attention, each shard of a user's heads is a user of its own. */
static int64_t parts_of_user(const tw_call *call, const decoding *d)
{
    const tw_memory_config *memory = &d->job.q.spec->memory;
    bool splits = tw_memory_is_sharded(memory) && tw_fields_has(&call->args, "head_dim_v");
    return splits ? tw_div_up(d->heads, memory->shard_height) : 1;
}

static tw_circular_buffers buffers_of(const tw_call *call, const decoding *d, int64_t keys,
                                      const tw_spec *result)
{
    enum {
        MOST_CORES_PER_HEAD = 16
    };
    const tw_attention *job = &d->job;
    int64_t parts = parts_of_user(call, d), groups = job->k.view.shape.dims[1];
    int64_t helpers =
        tw_clamp(job->grid.x * job->grid.y / (d->users * parts) / groups, 1, MOST_CORES_PER_HEAD) -
        1;
    int64_t rows = tw_div_up(d->heads, TW_TILE_SIZE) / parts,
            depth = tw_div_up(job->q.view.shape.dims[3], TW_TILE_SIZE),
            width = tw_div_up(job->v.view.shape.dims[3], TW_TILE_SIZE);
    bool is_halved = job->is_causal && d->heads <= TW_TILE_SIZE / 2 &&
                     result->dtype == TW_BFLOAT16 &&
                     strcmp(call->device->ledger.card.arch, "wormhole_b0") == 0;
    tw_tile tile = is_halved ? (tw_tile){16, 32} : TW_FULL_TILE;
    int64_t plain = tw_tile_bytes(TW_BFLOAT16, tile),
            masks = job->params.reach_back < TW_ATTENTION_ALL ? 2 : 1;

    tw_circular_buffers buffers = {tw_cores_of_grid(job->grid)};
    tw_circular_buffers_add(&buffers, "indexes",
                            tw_attention_stick_bytes(call, &d->positions) +
                                tw_attention_stick_bytes(call, &job->pages));
    tw_circular_buffers_add(&buffers, "q", 2 * rows * depth * tw_tile_bytes(result->dtype, tile));
    tw_circular_buffers_add(&buffers, "k",
                            2 * keys * depth * tw_full_tile_bytes(job->k.spec->dtype));
    tw_circular_buffers_add(&buffers, "v",
                            2 * keys * width * tw_full_tile_bytes(job->v.spec->dtype));
    tw_circular_buffers_add(
        &buffers, "mask",
        masks * rows * keys *
            (job->mask.tensor ? tw_full_tile_bytes(job->mask.spec->dtype) : plain));
    tw_circular_buffers_add(&buffers, "scores", rows * keys * plain);
    tw_circular_buffers_add(&buffers, "sums", 4 * rows * width * plain);
    tw_circular_buffers_add(&buffers, "statistics",
                            ((job->sinks.tensor ? 12 : 11) * rows + 2) * plain +
                                tw_full_tile_bytes(TW_BFLOAT16));
    tw_circular_buffers_add(&buffers, "other cores' sums", helpers * rows * (width + 2) * plain);
    if (!tw_memory_is_sharded(&result->memory))
        tw_circular_buffers_add(&buffers, "out", rows * width * tw_full_tile_bytes(result->dtype));
    return buffers;
}

static tw_status charge(tw_call *call, const decoding *d, const tw_spec *result)
{
    const tw_ledger *ledger = &call->device->ledger;
    const tw_attention *job = &d->job;
    TW_TRY(tw_need_at_most(call, "the batch size", d->users * parts_of_user(call, d),
                           "the number of cores available", job->grid.x * job->grid.y));
    int64_t keys = job->k_chunk ? job->k_chunk / TW_TILE_SIZE : job->compute.float32_dest ? 4 : 8;
    tw_circular_buffers buffers = buffers_of(call, d, keys, result);
    while (!job->has_config && (keys /= 2) > 0 &&
           tw_circular_buffers_bytes(&buffers, &ledger->card) > tw_ledger_circular_room(ledger))
        buffers = buffers_of(call, d, keys, result);
    return tw_attention_charge(call, &buffers, job->has_config);
}

/* [1, users, heads, width] as [users, heads, 1, width] */
static tw_view by_user(const tw_view *view, int64_t heads)
{
    tw_view real_heads = tw_view_slice(view, 2, 0, heads, 1);
    return tw_view_permute(&real_heads, (int64_t[]){1, 2, 0, 3});
}

static tw_status decode(tw_call *call)
{
    decoding d;
    tw_attention *job = &d.job;
    TW_TRY(tw_attention_read(call, job));
    TW_NEED(call, job->is_causal || !tw_fields_has(&call->args, "head_dim_v"),
            "Multi-latent attention decode is only causal");
    d.users = job->q.view.shape.dims[1];
    d.heads = job->q.view.shape.dims[2];
    tw_spec spec = {job->q.spec->dtype, TW_SHAPE(1, d.users, d.heads, job->v.view.shape.dims[3]),
                    job->q.spec->layout,
                    .memory = tw_fields_memory(&call->args, "memory_config", &tw_dram)};
    if (spec.layout == TW_ROW_MAJOR)
        spec.shape.dims[2] = tw_round_up(d.heads, TW_TILE_SIZE);
    TW_TRY(check_placement(call, &d, &spec.memory));
    TW_TRY(read_cache(call, &d));
    TW_TRY(choose_chunk(call, &d));
    TW_TRY(read_positions(call, &d));
    if (job->mask.tensor)
        TW_TRY(read_mask(call, &d));
    if (job->sinks.tensor)
        TW_TRY(read_sinks(call, &d));
    if (job->q.view.shape.dims[3] % TW_TILE_SIZE && !tw_fields_has(&call->args, "scale"))
        TW_TRY(tw_call_warn(call,
                            "a card takes its default scale from the padded head dim; pass scale"));

    tw_tensor *result;
    tw_view target;
    TW_TRY(tw_call_create(call, &spec, &result));
    TW_TRY(charge(call, &d, &spec));
    TW_TRY(tw_call_view(call, result, &target));
    target = by_user(&target, d.heads);
    job->views[TW_ATTENTION_QUERIES] = by_user(&job->q.view, d.heads);
    TW_TRY(tw_attention_run(call, job, &target));
    return tw_call_return(call, result);
}

#define OPTIONS                                                                                    \
    "bool is_causal=True, Tensor? attn_mask=None, Tensor? cur_pos_tensor=None, "                   \
    "Tensor? attention_sink=None, size? sliding_window_size=None, " TW_ATTENTION_OPTIONS
#define WHOLE "*, int[]? cur_pos=None, " OPTIONS
#define PAGED "Tensor page_table_tensor, *, " OPTIONS

const tw_ttnn_op tw_decode_ops[] = {
    {"transformer.scaled_dot_product_attention_decode", TW_ATTENTION_QKV WHOLE, decode,
     .doc = "Each user attends to their cache up to cur_pos. A position of -1 gives zeros.",
     .runtime_args = "cur_pos"},
    {"transformer.paged_scaled_dot_product_attention_decode", TW_ATTENTION_QKV PAGED, decode,
     .doc = "scaled_dot_product_attention_decode over the pages that each user's row of the table "
            "names."},
    {"transformer.flash_multi_latent_attention_decode", TW_ATTENTION_LATENT WHOLE, decode,
     .doc = "Decoding attention whose values are the first head_dim_v columns of the keys.",
     .runtime_args = "cur_pos"},
    {"transformer.paged_flash_multi_latent_attention_decode", TW_ATTENTION_LATENT PAGED, decode,
     .doc = "flash_multi_latent_attention_decode over a paged cache."},
    {0},
};
