#include "ttnn/transformer/attention.h"

#include <math.h>

#include "base/numbers.h"

static tw_status read_values(tw_call *call, tw_attention *job)
{
    if (!tw_fields_has(&call->args, "head_dim_v")) {
        TW_TRY(tw_read_tiles(call, "input_tensor_v", 4, TW_TAKES_NARROW_FLOATS, &job->v));
        TW_NEED(call, tw_shape_equal(&job->k.spec->shape, &job->v.spec->shape),
                "K and V must match in batch, num_heads, sequence length and hidden dim, but they "
                "are %s and %s",
                tw_shape_text(&job->k.spec->shape).text, tw_shape_text(&job->v.spec->shape).text);
        return tw_need_dram(call, job->v.name, job->v.tensor);
    }
    int64_t width = tw_fields_int(&call->args, "head_dim_v");
    TW_TRY(
        tw_need_at_most(call, "head_dim_v", width, "the head dim of K", job->k.view.shape.dims[3]));
    job->v = job->k;
    job->v.view = tw_view_slice(&job->k.view, 3, 0, width, 1);
    TW_NEED(call, width > 0, "head_dim_v must not be 0");
    if (width % TW_TILE_SIZE)
        return tw_call_warn(
            call, "a card computes only whole tiles of head_dim_v; make it a multiple of 32");
    return TW_OK;
}

static tw_status read_program_config(tw_call *call, tw_attention *job)
{
    tw_grid all = call->device->ledger.card.grid;
    job->grid = all;
    job->has_config = tw_fields_has(&call->args, "program_config");
    if (!job->has_config)
        return TW_OK;
    tw_fields config = tw_fields_config(&call->args, "program_config");
    job->grid = tw_fields_grid(&config, "compute_with_storage_grid_size", all);
    job->q_chunk = tw_fields_int(&config, "q_chunk_size");
    job->k_chunk = tw_fields_int(&config, "k_chunk_size");
    TW_TRY(
        tw_need_at_most(call, "a chunk size", tw_max(job->q_chunk, job->k_chunk), "2^24", 1 << 24));
    if (tw_fields_has(&config, "sub_core_grids")) {
        tw_core_set cores = tw_fields_cores(&config, "sub_core_grids");
        return tw_need_equal(call, "the number of cores in sub_core_grids", tw_cores_count(&cores),
                             "that of compute_with_storage_grid_size", job->grid.x * job->grid.y);
    }
    return tw_need_grid(call, "the program config", job->grid);
}

tw_status tw_attention_read(tw_call *call, tw_attention *out_job)
{
    const tw_fields *args = &call->args;
    tw_attention job = {
        .is_causal = tw_fields_has(args, "is_causal") ? tw_fields_flag(args, "is_causal") : true,
        .compute = tw_fields_compute(args, "compute_kernel_config", (tw_compute_config){TW_HIFI2}),
    };
    TW_TRY(tw_read_operand(call, "input_tensor_q", 4, TW_TAKES_NARROW_FLOATS, &job.q));
    TW_TRY(tw_read_tiles(call, "input_tensor_k", 4, TW_TAKES_NARROW_FLOATS, &job.k));
    TW_TRY(tw_need_dram(call, job.k.name, job.k.tensor));
    TW_TRY(read_values(call, &job));
    int64_t depth = job.q.view.shape.dims[3];
    TW_TRY(
        tw_need_equal(call, "the hidden dim of K", job.k.view.shape.dims[3], "that of Q", depth));
    TW_TRY(tw_read_tiles(call, "attn_mask", 4, TW_TAKES_NARROW_FLOATS, &job.mask));
    TW_NEED(call, !job.is_causal || !job.mask.tensor,
            "is_causal and attn_mask cannot both be present; pass is_causal=False");
    TW_TRY(tw_read_tiles(call, "attention_sink", 0, TW_TAKES_NARROW_FLOATS, &job.sinks));
    TW_TRY(tw_need_dram(call, job.sinks.name, job.sinks.tensor));
    TW_TRY(tw_read_page_table(call, "page_table_tensor", &job.pages));
    if (job.pages.tensor) { /* a page is whole tiles */
        TW_TRY(tw_need_equal(call, "the padded block size of V", job.v.padded.shape.dims[2],
                             "that of K", job.k.padded.shape.dims[2]));
        job.k.view.shape.dims[2] = job.v.view.shape.dims[2] = job.k.padded.shape.dims[2];
    }
    TW_TRY(read_program_config(call, &job));

    /* A card scales the sinks with the scores. */
    double scale = tw_fields_number(args, "scale", 1 / sqrt((double)depth));
    int64_t window = tw_fields_int(args, "sliding_window_size");
    job.params = (tw_attention_params){
        .scale = scale,
        .sink_scale = scale,
        .reach_back = window ? window - 1 : TW_ATTENTION_ALL,
        .dropped = tw_call_use_fidelity(call, job.compute.fidelity),
        .dtype = job.q.spec->dtype,
    };
    job.views[TW_ATTENTION_KEYS] = job.k.view;
    job.views[TW_ATTENTION_VALUES] = job.v.view;
    job.views[TW_ATTENTION_PAGES] = job.pages.view;
    *out_job = job;
    return TW_OK;
}

tw_status tw_attention_run(tw_call *call, const tw_attention *job, const tw_view *target)
{
    return tw_call_run(call, &tw_op_attention,
                       &(tw_op_args){&job->params, job->views, TW_ATTENTION_INPUT_COUNT}, target);
}

int64_t tw_attention_stick_bytes(const tw_call *call, const tw_operand *indexes)
{
    if (!indexes->tensor || tw_memory_is_sharded(&indexes->spec->memory))
        return 0;
    return tw_round_up(tw_spec_pages(indexes->spec).size, call->device->ledger.card.dram_alignment);
}

tw_status tw_attention_charge(tw_call *call, tw_circular_buffers *buffers, bool is_exact)
{
    buffers->cure = "use a smaller q_chunk_size or k_chunk_size";
    if (is_exact)
        return tw_call_run_program(call, buffers);
    return tw_call_estimate_program(call, buffers);
}
