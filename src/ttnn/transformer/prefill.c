/* Attention for whole sequences of queries, [batch, heads, sequence, head dim]. */
#include <string.h>

#include "base/numbers.h"
#include "ttnn/transformer/attention.h"

/* What tells the circular buffers of the forms apart. */
typedef struct buffering {
    int64_t q_chunks;
    int64_t mask_copies; /* zero if there is nothing to mask */
    int64_t index_bytes;
    bool is_estimate;
} buffering;

static tw_status check_granularity(tw_call *call, const tw_attention *job, const char *name,
                                   int64_t size)
{
    TW_NEED(call, size > 0 && size % TW_TILE_SIZE == 0,
            "%s must be divisible by TILE_SIZE, but it is %d", name, (int)size);
    int64_t step = tw_min(size / TW_TILE_SIZE, job->compute.float32_dest ? 4 : 8);
    TW_NEED(call, (step & (step - 1)) == 0,
            "the granularity of %s must be a power of 2, but it is %d tiles", name, (int)step);
    return TW_OK;
}

static tw_status read_prefill(tw_call *call, tw_attention *job)
{
    TW_TRY(tw_attention_read(call, job));
    TW_TRY(tw_call_need_tiles(call, job->q.tensor, job->q.name));
    TW_TRY(tw_need_dram(call, job->q.name, job->q.tensor));
    TW_TRY(tw_need_dram(call, job->mask.name, job->mask.tensor));
    const int64_t *q = job->q.view.shape.dims, *k = job->k.view.shape.dims;
    TW_NEED(call, q[3] % TW_TILE_SIZE == 0,
            "Padding is not supported on the head_dim dimension; pad it to a multiple of 32 and "
            "pass scale");
    TW_TRY(tw_need_divisible(call, "Q num_heads", q[1], "K num_heads", k[1]));
    TW_TRY(tw_need_equal(call, job->pages.tensor ? "Page table batch size" : "K and V batch",
                         job->pages.tensor ? job->pages.view.shape.dims[0] : k[0], "that of Q",
                         q[0]));
    if (!job->has_config)
        job->q_chunk = job->k_chunk = TW_TILE_SIZE;
    TW_TRY(check_granularity(call, job, "q_chunk_size", job->q_chunk));
    TW_TRY(check_granularity(call, job, "k_chunk_size", job->k_chunk));
    job->views[TW_ATTENTION_QUERIES] = job->q.view;
    return TW_OK;
}

static tw_status charge(tw_call *call, const tw_attention *job, buffering form)
{
    const int64_t *q = job->q.view.shape.dims, plain = tw_full_tile_bytes(TW_BFLOAT16);
    int64_t cores = job->grid.x * job->grid.y;
    cores /= tw_min(q[0], cores);
    cores /= tw_min(q[1], cores);
    int64_t rows = job->q_chunk / TW_TILE_SIZE, keys = job->k_chunk / TW_TILE_SIZE,
            depth = q[3] / TW_TILE_SIZE, width = job->v.view.shape.dims[3] / TW_TILE_SIZE;
    int64_t q_bytes = tw_full_tile_bytes(job->q.spec->dtype);

    tw_circular_buffers buffers = {tw_cores_of_grid(job->grid)};
    tw_circular_buffers_add(&buffers, "q",
                            (form.q_chunks > cores ? 2 : 1) * rows * depth * q_bytes);
    tw_circular_buffers_add(&buffers, "k",
                            2 * keys * depth * tw_full_tile_bytes(job->k.spec->dtype));
    tw_circular_buffers_add(&buffers, "v",
                            2 * keys * width * tw_full_tile_bytes(job->v.spec->dtype));
    tw_circular_buffers_add(
        &buffers, "mask",
        form.mask_copies * rows * keys *
            tw_full_tile_bytes(job->mask.tensor ? job->mask.spec->dtype : TW_BFLOAT4_B));
    tw_circular_buffers_add(&buffers, "indexes", form.index_bytes);
    if (job->sinks.tensor)
        tw_circular_buffers_add(&buffers, "sinks",
                                rows * tw_full_tile_bytes(job->sinks.spec->dtype));
    tw_circular_buffers_add(&buffers, "scores", rows * keys * plain);
    tw_circular_buffers_add(&buffers, "sums", 2 * rows * width * plain);
    tw_circular_buffers_add(&buffers, "statistics", (5 * rows + 2) * plain);
    tw_circular_buffers_add(&buffers, "out", rows * width * q_bytes);
    return tw_attention_charge(call, &buffers, !form.is_estimate);
}

static tw_status create_result(tw_call *call, const tw_attention *job, int64_t rows,
                               tw_view *out_view)
{
    const int64_t *q = job->q.view.shape.dims;
    tw_spec spec = {job->q.spec->dtype, TW_SHAPE(q[0], q[1], rows, job->v.view.shape.dims[3]),
                    TW_TILED, .memory = tw_fields_memory(&call->args, "memory_config", &tw_dram)};
    tw_tensor *result;
    TW_TRY(tw_call_create(call, &spec, &result));
    TW_TRY(tw_call_view(call, result, out_view));
    return tw_call_return(call, result);
}

static tw_status finish(tw_call *call, const tw_attention *job, int64_t mask_copies,
                        int64_t index_bytes)
{
    int64_t rows = job->q.view.shape.dims[2];
    tw_view target;
    TW_TRY(create_result(call, job, rows, &target));
    TW_TRY(charge(call, job, (buffering){tw_div_up(rows, job->q_chunk), mask_copies, index_bytes}));
    return tw_attention_run(call, job, &target);
}

static tw_status read_mask_and_sinks(tw_call *call, tw_attention *job)
{
    const int64_t *q = job->q.view.shape.dims, *k = job->k.view.shape.dims;
    if (job->mask.tensor) {
        tw_shape wanted = TW_SHAPE(q[0], 1, q[2], k[2]);
        TW_NEED(call, tw_shape_equal(&job->mask.view.shape, &wanted),
                "attn_mask must be [batch, 1, Q sequence length, K sequence length], which is %s, "
                "not %s",
                tw_shape_text(&wanted).text, tw_shape_text(&job->mask.view.shape).text);
        TW_TRY(tw_need_divisible(call, "If mask is provided, Q sequence length", q[2],
                                 "q_chunk_size", job->q_chunk));
        TW_TRY(tw_need_divisible(call, "If mask is provided, K sequence length", k[2],
                                 "k_chunk_size", job->k_chunk));
        job->views[TW_ATTENTION_MASK] = job->mask.view;
    }
    if (!job->sinks.tensor)
        return TW_OK;
    TW_NEED(call, tw_shape_equal(&job->sinks.view.shape, &TW_SHAPE(1, q[1], 1, 1)),
            "Attention sink must be [1, num_heads, 1, 1], not %s",
            tw_shape_text(&job->sinks.view.shape).text);
    job->views[TW_ATTENTION_SINKS] = job->sinks.view;
    return tw_call_reshape_view(call, &job->views[TW_ATTENTION_SINKS], &TW_SHAPE(q[1]));
}

static tw_status need_same_length(tw_call *call, const tw_attention *job)
{
    return tw_need_equal(call,
                         "Causal SDPA requires Q and K to have the same sequence length: that of Q",
                         job->q.view.shape.dims[2], "that of K", job->k.view.shape.dims[2]);
}

static tw_status attention(tw_call *call)
{
    tw_attention job;
    TW_TRY(read_prefill(call, &job));
    TW_TRY(read_mask_and_sinks(call, &job));
    int64_t window = tw_fields_int(&call->args, "sliding_window_size");
    if (job.is_causal)
        TW_TRY(need_same_length(call, &job));
    else
        job.params.reach_back = job.params.reach_ahead = window ? window / 2 : TW_ATTENTION_ALL;
    bool masks = job.is_causal || job.mask.tensor || job.k.view.shape.dims[2] % job.k_chunk;
    return finish(call, &job, masks ? 2 : 0, 0);
}

static tw_status chunked_attention(tw_call *call)
{
    tw_attention job;
    TW_TRY(read_prefill(call, &job));
    int64_t start = tw_fields_int(&call->args, "chunk_start_idx");
    TW_NEED(call, start >= 0, "chunk_start_idx must be non-negative");
    int64_t length = job.pages.view.shape.dims[1] * job.k.view.shape.dims[2];
    TW_TRY(tw_need_at_most(call, "chunk_start_idx", start, "K's sequence length less Q's",
                           length - job.q.view.shape.dims[2]));
    if (start % job.q_chunk)
        TW_TRY(tw_call_warn(
            call,
            "a card rounds chunk_start_idx down to a multiple of q_chunk_size when it masks"));
    job.params.first_position = start;
    return finish(call, &job, 2, tw_attention_stick_bytes(call, &job.pages));
}

static tw_status windowed_attention(tw_call *call)
{
    enum {
        MOST_BOUNDS = 4096
    };
    tw_attention job;
    tw_operand bounds;
    TW_TRY(read_prefill(call, &job));
    TW_TRY(
        tw_read_operand(call, "cu_window_seqlens", 1, TW_TAKES_INT32 | TW_TAKES_UINT32, &bounds));
    TW_TRY(tw_need_dram(call, bounds.name, bounds.tensor));
    int64_t count = bounds.view.shape.dims[0];
    TW_NEED(call, bounds.spec->layout == TW_ROW_MAJOR && count >= 2 && count <= MOST_BOUNDS,
            "cu_window_seqlens must be in row-major layout and have from 2 to %d elements",
            MOST_BOUNDS);
    const int32_t *values;
    TW_TRY(tw_read_integers(call, &bounds.view, &values));
    for (int64_t i = 1; values && i < count; i++)
        TW_NEED(call, values[i - 1] <= values[i], "cu_window_seqlens must not decrease");
    job.params.reach_ahead = TW_ATTENTION_ALL;
    job.views[TW_ATTENTION_SEGMENTS] = bounds.view;
    return finish(call, &job, 2, tw_full_tile_bytes(bounds.spec->dtype));
}

static tw_status read_joint(tw_call *call, const char *name, const tw_operand *front,
                            tw_operand *out_rear)
{
    TW_TRY(tw_read_tiles(call, name, 4, 1 << front->spec->dtype, out_rear));
    TW_TRY(tw_need_dram(call, name, out_rear->tensor));
    tw_shape shape = out_rear->view.shape;
    shape.dims[2] = front->view.shape.dims[2];
    TW_NEED(call, tw_shape_equal(&shape, &front->view.shape),
            "%s must match %s in batch size, num_heads and head dimension", name, front->name);
    return TW_OK;
}

/* On the host, where the card does not see it. Block formats lose nothing as bfloat16. */
static tw_status append_rows(tw_call *call, tw_view *front, const tw_view *rear)
{
    tw_spec spec = {TW_BFLOAT16, front->shape, TW_TILED};
    spec.shape.dims[2] += rear->shape.dims[2];
    tw_tensor *joined;
    tw_view whole;
    TW_TRY(tw_call_create_on_host(call, &spec, &joined));
    TW_TRY(tw_call_view(call, joined, &whole));
    tw_view first = tw_view_slice(&whole, 2, 0, front->shape.dims[2], 1),
            second = tw_view_slice(&whole, 2, front->shape.dims[2], rear->shape.dims[2], 1);
    TW_TRY(tw_call_copy_view(call, front, &first));
    *front = whole;
    return tw_call_copy_view(call, rear, &second);
}

static tw_status joint_attention(tw_call *call)
{
    tw_attention job;
    tw_operand q, k, v;
    TW_NEED(call, strcmp(tw_fields_get(&call->args, "joint_strategy")->string, "rear") == 0,
            "Joint strategy must be 'rear'");
    TW_TRY(read_prefill(call, &job));
    tw_dtype dtype = job.q.spec->dtype;
    TW_TRY(tw_need_dtype(call, job.q.name, dtype, TW_TAKES_BFLOAT16 | TW_TAKES_BFLOAT8));
    TW_NEED(call, job.k.spec->dtype == dtype && job.v.spec->dtype == dtype,
            "All tensors must have the same dtype");
    TW_TRY(tw_need_equal(call, "Q num_heads", job.q.view.shape.dims[1], "K num_heads",
                         job.k.view.shape.dims[1]));
    TW_TRY(read_joint(call, "joint_tensor_q", &job.q, &q));
    TW_TRY(read_joint(call, "joint_tensor_k", &job.k, &k));
    TW_TRY(read_joint(call, "joint_tensor_v", &job.v, &v));

    int64_t front = job.q.view.shape.dims[2], rear = q.view.shape.dims[2];
    tw_view targets[2];
    TW_TRY(create_result(call, &job, front, &targets[0]));
    TW_TRY(create_result(call, &job, rear, &targets[1]));
    TW_TRY(charge(call, &job,
                  (buffering){tw_div_up(front, job.q_chunk) + tw_div_up(rear, job.q_chunk),
                              front % job.k_chunk || rear % job.k_chunk}));
    TW_TRY(append_rows(call, &job.views[TW_ATTENTION_KEYS], &k.view));
    TW_TRY(append_rows(call, &job.views[TW_ATTENTION_VALUES], &v.view));
    job.params.reach_ahead = TW_ATTENTION_ALL;
    TW_TRY(tw_attention_run(call, &job, &targets[0]));
    job.views[TW_ATTENTION_QUERIES] = q.view;
    return tw_attention_run(call, &job, &targets[1]);
}

/* A chip takes one part of the queries from the start and its mirror image from the end. */
static tw_status ring_distributed_attention(tw_call *call)
{
    tw_attention job;
    TW_TRY(read_prefill(call, &job));
    TW_TRY(need_same_length(call, &job));
    int64_t size = tw_fields_int(&call->args, "ring_size"),
            id = tw_fields_int(&call->args, "ring_id");
    int64_t length = job.q.view.shape.dims[2];
    TW_NEED(call, size > 0 && size <= 32 && size % 2 == 0,
            "ring_size must be even, and from 2 to 32");
    TW_NEED(call, tw_fields_has(&call->args, "ring_id") && id < size,
            "ring_id must be less than ring_size, and given, since one chip is no ring");
    TW_TRY(tw_need_divisible(call, "Sequence length", length, "2*ring_size", 2 * size));
    TW_TRY(tw_need_at_most(call, "2*ring_size", 2 * size, "the sequence length in tiles",
                           length / TW_TILE_SIZE));
    TW_NEED(call, job.q_chunk < length / size,
            "q_chunk_size must be less than the sequence length of one chip");

    int64_t part = length / (2 * size), starts[] = {id * part, length - (id + 1) * part};
    tw_view whole;
    TW_TRY(create_result(call, &job, 2 * part, &whole));
    TW_TRY(
        charge(call, &job, (buffering){tw_div_up(2 * part, job.q_chunk), 2, .is_estimate = true}));
    for (int64_t i = 0; i < 2; i++) {
        tw_view target = tw_view_slice(&whole, 2, i * part, part, 1);
        job.views[TW_ATTENTION_QUERIES] = tw_view_slice(&job.q.view, 2, starts[i], part, 1);
        job.params.first_position = starts[i];
        TW_TRY(tw_attention_run(call, &job, &target));
    }
    return TW_OK;
}

#define MASKED "*, Tensor? attn_mask=None, bool is_causal=True, "
#define CHUNKED "Tensor page_table_tensor, int chunk_start_idx, *, " TW_ATTENTION_OPTIONS

const tw_ttnn_op tw_prefill_ops[] = {
    {"transformer.scaled_dot_product_attention",
     TW_ATTENTION_QKV MASKED
     "size? sliding_window_size=None, Tensor? attention_sink=None, " TW_ATTENTION_OPTIONS,
     attention,
     .doc = "softmax(scale * q @ k.T + attn_mask) @ v. A row that sees no key gives zeros."},
    {"transformer.flash_mla_prefill", TW_ATTENTION_LATENT MASKED TW_ATTENTION_OPTIONS, attention,
     .doc = "Attention whose values are the first head_dim_v columns of the keys."},
    {"transformer.chunked_scaled_dot_product_attention", TW_ATTENTION_QKV CHUNKED,
     chunked_attention,
     .doc = "Causal attention of the queries from chunk_start_idx on, over a paged cache.",
     .runtime_args = "chunk_start_idx"},
    {"transformer.chunked_flash_mla_prefill", TW_ATTENTION_LATENT CHUNKED, chunked_attention,
     .doc = "flash_mla_prefill of the queries from chunk_start_idx on, over a paged cache.",
     .runtime_args = "chunk_start_idx"},
    {"transformer.windowed_scaled_dot_product_attention",
     TW_ATTENTION_QKV "Tensor cu_window_seqlens, *, " TW_ATTENTION_OPTIONS, windowed_attention,
     .doc = "Attention within each of the windows whose bounds cu_window_seqlens lists."},
    {"transformer.joint_scaled_dot_product_attention",
     TW_ATTENTION_QKV "Tensor joint_tensor_q, Tensor joint_tensor_k, Tensor joint_tensor_v, *, "
                      "str joint_strategy, SDPAProgramConfig program_config, float? scale=None, "
                      "ComputeKernelConfig? compute_kernel_config=None",
     joint_attention,
     .doc = "Attention over two sequences as if they were one; gives a result for each."},
    {"transformer.ring_distributed_scaled_dot_product_attention",
     TW_ATTENTION_QKV "size ring_size, size? ring_id=None, *, " TW_ATTENTION_OPTIONS,
     ring_distributed_attention,
     .doc = "The share of causal attention that falls to chip ring_id of a ring."},
    {0},
};
