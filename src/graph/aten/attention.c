/* Attention, its gradient, and PyTorch's fused layers around it. */
#include "graph/attention.h"

#include <inttypes.h>
#include <math.h>

#include "graph/aten/aten.h"
#include "ops/normalize.h"

static tw_attention_params read_params(tw_builder *builder, const aten_call *call)
{
    tw_value query = aten_tensor(call, "query");
    tw_shape shape = tw_shape_of(builder, query);
    int64_t depth = tw_shape_back(&shape, -1);
    /* PyTorch's decomposition then spells the attention out around its dropout. */
    if (aten_real(call, "dropout_p", 0) != 0)
        tw_builder_fail(builder, TW_ERR_UNSUPPORTED, "fused attention has no dropout");
    return tw_attention_with(aten_real(call, "scale", depth ? 1 / sqrt((double)depth) : 1),
                             aten_int(call, "is_causal", false), tw_dtype_of(builder, query));
}

/* Flags become terms here, once for all the layers that share them. */
static tw_value read_mask(tw_builder *builder, const aten_call *call, tw_dtype dtype)
{
    tw_value mask = aten_optional_tensor(call, "attn_mask");
    if (tw_dtype_of(builder, mask) != TW_BOOL)
        return mask;
    return tw_emit_floats(builder, TW_FN_WHERE, dtype, TW_VALUE(mask), TW_FLOAT(0),
                          TW_FLOAT(-INFINITY));
}

/* Variant 1 also gives the log sums. */
static tw_value attention(tw_builder *builder, aten_call *call)
{
    tw_attention_params params = read_params(builder, call);
    tw_attention_operands operands = {aten_tensor(call, "query"), aten_tensor(call, "key"),
                                      aten_tensor(call, "value"),
                                      read_mask(builder, call, params.dtype)};
    if (call->row->variant) {
        tw_value log_sums = TW_NO_VALUE;
        tw_value result = tw_emit_attention(builder, &params, operands, &log_sums);
        aten_set_result(call, 1, log_sums);
        return result;
    }
    tw_shape queries = tw_shape_of(builder, operands.queries);
    for (int i = 0; i < 2 && !aten_int(call, "enable_gqa", false); i++) {
        tw_shape shape = tw_shape_of(builder, i ? operands.values : operands.keys);
        int64_t heads = tw_shape_back(&queries, -3), own = tw_shape_back(&shape, -3);
        if (own != heads && own != 1 && heads != 1)
            return tw_builder_fail(builder, TW_ERR_INVALID,
                                   "%s and %s differ in their heads, which needs enable_gqa",
                                   tw_shape_text(&queries).text, tw_shape_text(&shape).text);
    }
    return tw_emit_attention(builder, &params, operands, NULL);
}

static tw_value attention_backward(tw_builder *builder, aten_call *call)
{
    tw_attention_params params = read_params(builder, call);
    tw_value inputs[TW_ATTENTION_BACKWARD_INPUT_COUNT] = {
        aten_tensor(call, "query"),    aten_tensor(call, "key"),
        aten_tensor(call, "value"),    read_mask(builder, call, params.dtype),
        aten_tensor(call, "grad_out"), aten_tensor(call, "out"),
        aten_tensor(call, "logsumexp")};
    tw_value first = tw_emit(builder, &tw_op_attention_backward, &params, inputs,
                             TW_ATTENTION_BACKWARD_INPUT_COUNT);
    for (int i = 1; first && i < 3; i++)
        aten_set_result(call, (size_t)i, tw_emit_swap_heads(builder, first + i));
    return tw_emit_swap_heads(builder, first);
}

static tw_value linear(tw_builder *builder, tw_value x, tw_value weight, tw_value bias)
{
    if (tw_shape_of(builder, weight).rank != 2)
        return tw_builder_fail(builder, TW_ERR_INVALID, "a weight is not a matrix");
    return aten_multiply(builder, x, tw_emit_transpose(builder, weight), bias);
}

/* Gives part `index` of the packed projection as [B, H, T, D]. */
static tw_value project(tw_builder *builder, const aten_call *call, tw_value x, int64_t index,
                        int64_t heads)
{
    tw_value weight = aten_tensor(call, "qkv_weight"), bias = aten_tensor(call, "qkv_bias");
    tw_shape shape = tw_shape_of(builder, x), packed = tw_shape_of(builder, weight),
             biases = tw_shape_of(builder, bias);
    int64_t width = aten_int(call, "embed_dim", 0);
    if (shape.rank != 3 || shape.dims[2] != width || heads < 1 || width % heads ||
        !tw_shape_equal(&packed, &TW_SHAPE(3 * width, width)) ||
        !tw_shape_equal(&biases, &TW_SHAPE(3 * width)))
        return tw_builder_fail(
            builder, TW_ERR_INVALID,
            "%s, %s and %s are not [B, T, E], [3 E, E] and [3 E], where E is %" PRId64
            " and divides into %" PRId64 " heads",
            tw_shape_text(&shape).text, tw_shape_text(&packed).text, tw_shape_text(&biases).text,
            width, heads);
    tw_slice_params part = {0, index * width, width, 1};
    x = linear(builder, x, tw_emit_slice(builder, weight, part),
               tw_emit_slice(builder, bias, part));
    x = tw_emit_reshape(builder, x, TW_SHAPE(shape.dims[0], shape.dims[1], heads, width / heads));
    return builder->status == TW_OK ? tw_emit_swap_heads(builder, x) : TW_NO_VALUE;
}

/* Whatever the mask's dtype, all but its zeros hide keys. Type 1 is [B, K]. */
static void hide_keys(tw_builder *builder, const aten_call *call, tw_attention_operands *operands)
{
    tw_value mask = aten_optional_tensor(call, "mask");
    tw_shape shape = tw_shape_of(builder, mask);
    if (!mask)
        return;
    if (shape.rank == 2 && aten_int(call, "mask_type", 0) == 1)
        mask = tw_emit_reshape(builder, mask, TW_SHAPE(shape.dims[0], 1, 1, shape.dims[1]));
    operands->kept = tw_emit_floats(builder, TW_FN_LOGICAL_NOT, TW_FLOAT32, TW_VALUE(mask));
    operands->mask = tw_emit_floats(builder, TW_FN_WHERE, TW_FLOAT32, TW_VALUE(mask),
                                    TW_FLOAT(-INFINITY), TW_FLOAT(0));
}

static tw_value attention_weights(tw_builder *builder, const tw_attention_params *params,
                                  const tw_attention_operands *operands)
{
    tw_value scores = aten_multiply(builder, operands->queries,
                                    tw_emit_transpose(builder, operands->keys), TW_NO_VALUE);
    scores = tw_emit_floats(builder, TW_FN_MUL, params->dtype, TW_VALUE(scores),
                            TW_FLOAT(params->scale));
    if (operands->kept)
        scores = tw_emit_floats(builder, TW_FN_WHERE, params->dtype, TW_VALUE(operands->kept),
                                TW_VALUE(scores), TW_FLOAT(-INFINITY));
    return tw_emit(builder, &tw_op_softmax, &(tw_softmax_params){.axis = 3}, &scores, 1);
}

/* `sources` are those of the queries, the keys and the values. `out_weights` may be NULL. */
static tw_value attention_layer(tw_builder *builder, const aten_call *call, const tw_value *sources,
                                int64_t heads, tw_value *out_weights)
{
    tw_attention_operands operands = {project(builder, call, sources[0], 0, heads),
                                      project(builder, call, sources[1], 1, heads),
                                      project(builder, call, sources[2], 2, heads)};
    hide_keys(builder, call, &operands);
    if (builder->status != TW_OK)
        return TW_NO_VALUE;
    double depth = (double)tw_shape_of(builder, operands.queries).dims[3];
    tw_attention_params params =
        tw_attention_with(1 / sqrt(depth), false, tw_dtype_of(builder, operands.queries));
    params.blind_gives_nan = true;
    if (out_weights)
        *out_weights = attention_weights(builder, &params, &operands);
    tw_value joined =
        tw_emit_swap_heads(builder, tw_emit_attention(builder, &params, operands, NULL));
    return linear(builder, tw_emit_reshape(builder, joined, tw_shape_of(builder, sources[0])),
                  aten_tensor(call, "proj_weight"), aten_tensor(call, "proj_bias"));
}

static tw_value multi_head_attention(tw_builder *builder, aten_call *call)
{
    tw_value sources[] = {aten_tensor(call, "query"), aten_tensor(call, "key"),
                          aten_tensor(call, "value")};
    tw_value weights = TW_NO_VALUE;
    tw_value result = attention_layer(builder, call, sources, aten_int(call, "num_head", 0),
                                      aten_int(call, "need_weights", true) ? &weights : NULL);
    if (weights && aten_int(call, "average_attn_weights", true)) {
        tw_reduce_params mean = {
            .fn = TW_FN_ADD, .mean = true, .axes = 1 << 1, .dtype = tw_dtype_of(builder, weights)};
        weights =
            aten_drop_axes(builder, tw_emit(builder, &tw_op_reduce, &mean, &weights, 1), mean.axes);
    }
    aten_set_result(call, 1, weights);
    return result;
}

static tw_value self_attention(tw_builder *builder, const aten_call *call, tw_value x)
{
    return attention_layer(builder, call, (const tw_value[]){x, x, x},
                           aten_int(call, "num_heads", 0), NULL);
}

static tw_value feed_forward(tw_builder *builder, const aten_call *call, tw_value x)
{
    x = linear(builder, x, aten_tensor(call, "ffn_weight_1"), aten_tensor(call, "ffn_bias_1"));
    x = tw_emit_floats(builder, aten_int(call, "use_gelu", false) ? TW_FN_GELU : TW_FN_RELU,
                       tw_dtype_of(builder, x), TW_VALUE(x));
    return linear(builder, x, aten_tensor(call, "ffn_weight_2"), aten_tensor(call, "ffn_bias_2"));
}

static tw_value encoder_layer(tw_builder *builder, aten_call *call)
{
    static const struct {
        tw_value (*branch)(tw_builder *builder, const aten_call *call, tw_value x);
        const char *weight, *bias;
    } halves[] = {{self_attention, "norm_weight_1", "norm_bias_1"},
                  {feed_forward, "norm_weight_2", "norm_bias_2"}};
    tw_value x = aten_tensor(call, "src");
    tw_normalize_params norm = {aten_real(call, "eps", 1e-5), true, tw_dtype_of(builder, x)};
    bool norm_first = aten_int(call, "norm_first", false);
    for (int i = 0; i < 2; i++) {
        tw_value inputs[] = {x, aten_tensor(call, halves[i].weight),
                             aten_tensor(call, halves[i].bias)};
        tw_value branch = halves[i].branch(
            builder, call, norm_first ? tw_emit(builder, &tw_op_normalize, &norm, inputs, 3) : x);
        inputs[0] = tw_emit_floats(builder, TW_FN_ADD, norm.dtype, TW_VALUE(branch), TW_VALUE(x));
        x = norm_first ? inputs[0] : tw_emit(builder, &tw_op_normalize, &norm, inputs, 3);
    }
    return x;
}

const aten_row tw_aten_attention[] = {
    {"scaled_dot_product_attention",
     "query key value attn_mask dropout_p is_causal scale enable_gqa", attention},
    {"_scaled_dot_product_flash_attention_for_cpu",
     "query key value dropout_p is_causal attn_mask scale", attention, .variant = 1},
    {"_scaled_dot_product_flash_attention_for_cpu_backward",
     "grad_out query key value out logsumexp dropout_p is_causal attn_mask scale",
     attention_backward},
    {"_native_multi_head_attention",
     "query key value embed_dim num_head qkv_weight qkv_bias proj_weight proj_bias mask "
     "need_weights average_attn_weights mask_type",
     multi_head_attention},
    {"_transformer_encoder_layer_fwd",
     "src embed_dim num_heads qkv_weight qkv_bias proj_weight proj_bias use_gelu norm_first eps "
     "norm_weight_1 norm_bias_1 norm_weight_2 norm_bias_2 ffn_weight_1 ffn_bias_1 ffn_weight_2 "
     "ffn_bias_2 mask mask_type",
     encoder_layer},
    {0},
};
