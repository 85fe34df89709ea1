/* What the prefill and decode forms of attention share. */
#ifndef TW_TTNN_ATTENTION_H
#define TW_TTNN_ATTENTION_H

#include "ops/product/attention.h"
#include "ttnn/products.h"

#define TW_ATTENTION_OPTIONS                                                                       \
    "float? scale=None, MemoryConfig? memory_config=None, "                                        \
    "SDPAProgramConfig? program_config=None, ComputeKernelConfig? compute_kernel_config=None"
#define TW_ATTENTION_QK "Tensor input_tensor_q, Tensor input_tensor_k, "
#define TW_ATTENTION_QKV TW_ATTENTION_QK "Tensor input_tensor_v, "
#define TW_ATTENTION_LATENT TW_ATTENTION_QK "size head_dim_v, "

typedef struct tw_attention {
    tw_operand q, k, v; /* with head_dim_v, `v` is the start of `k` */
    tw_operand mask, sinks, pages;
    tw_view views[TW_ATTENTION_INPUT_COUNT];
    tw_attention_params params;
    bool is_causal;

    tw_compute_config compute;
    bool has_config;
    tw_grid grid;
    int64_t q_chunk, k_chunk; /* zero without a program config */
} tw_attention;

/* Reads the arguments that all forms have. Of the views it sets the keys, the values and the pages.
 */
TW_MUST_USE tw_status tw_attention_read(tw_call *call, tw_attention *out_job);

TW_MUST_USE tw_status tw_attention_run(tw_call *call, const tw_attention *job,
                                       const tw_view *target);

/* The bytes that a circular buffer takes for one row of an index tensor, which may be absent. */
int64_t tw_attention_stick_bytes(const tw_call *call, const tw_operand *indexes);

/* Exact, or an estimate. */
TW_MUST_USE tw_status tw_attention_charge(tw_call *call, tw_circular_buffers *buffers,
                                          bool is_exact);

#endif
