/* The ops of Mamba's state-space blocks. A row holds LATENT values for each hidden channel. */
#include "base/numbers.h"
#include "ops/recurrence.h"
#include "ttnn/products.h"

/* Upstream's kernels are built for these sizes. */
#define LATENT ((int64_t)32)
#define HIDDEN ((int64_t)5120)

static bool is_narrow_float(tw_dtype dtype)
{
    return dtype == TW_BFLOAT16 || dtype == TW_BFLOAT8_B;
}

static tw_status check_matrix(tw_call *call, const char *name)
{
    const tw_shape *shape = &tw_fields_tensor(&call->args, name)->spec.shape;
    TW_TRY(tw_need_operand_layout(call, name, TW_TILED));
    TW_NEED(call, shape->rank == 4 && shape->dims[0] == 1 && shape->dims[1] == 1,
            "Batch not supported: %s must be [1, 1, height, width], not %s", name,
            tw_shape_text(shape).text);
    return TW_OK;
}

/* The values of an interleaved operand as [height, width / group, group]. */
static tw_status read_groups(tw_call *call, const char *name, int64_t group, tw_view *out_view)
{
    const int64_t *dims = tw_fields_tensor(&call->args, name)->spec.shape.dims;
    TW_TRY(tw_need_operand_interleaved(call, name));
    TW_TRY(tw_need_operand_dtype(call, name, TW_TAKES_BFLOAT16 | TW_TAKES_BFLOAT8));
    return tw_operand_view(call, name, &TW_SHAPE(dims[2], dims[3] / group, group), out_view);
}

static tw_status create_result(tw_call *call, int64_t width, tw_tensor **out_tensor)
{
    const tw_spec *first = &tw_first_operand(call)->spec;
    tw_spec spec = {.dtype = tw_fields_dtype(&call->args, "dtype", first->dtype),
                    .shape = TW_SHAPE(1, 1, first->shape.dims[2], width),
                    .layout = TW_TILED,
                    .memory = tw_fields_memory(&call->args, "memory_config", &first->memory)};
    TW_NEED(call, !tw_memory_is_sharded(&spec.memory),
            "Unsupported memory layout for output: memory_config must be interleaved");
    TW_NEED(call, is_narrow_float(spec.dtype),
            "Unsupported data format for output: dtype must be bfloat16 or bfloat8_b, not %s",
            tw_dtype_name(spec.dtype));
    if (spec.shape.dims[2] % TW_TILE_SIZE != 0)
        TW_TRY(tw_call_warn(call, "a card's result also has the rows that pad the height to whole "
                                  "tiles; pad the input, and slice the result"));
    TW_TRY(tw_call_create(call, &spec, out_tensor));
    return tw_call_stream(call, 4, first->dtype, *out_tensor);
}

/* `other` may be an absent view. */
static tw_status apply_fidelity(tw_call *call, tw_view *first, tw_view *other)
{
    tw_fidelity fidelity = tw_fields_enum(&call->args, "math_fidelity", TW_HIFI4);
    return tw_call_apply_fidelity(call, fidelity, other, first);
}

/* Repeating and interleaving are strides of zero, so nothing is stored but the result. */
static tw_status repeat_and_interleave_eltwise_mul(tw_call *call)
{
    TW_TRY(check_matrix(call, "a"));
    TW_TRY(check_matrix(call, "b"));
    const int64_t *a = tw_fields_tensor(&call->args, "a")->spec.shape.dims,
                  *b = tw_fields_tensor(&call->args, "b")->spec.shape.dims;
    TW_NEED(call, a[2] == b[2],
            "Num of users must match, but a has %" PRId64 " rows and b has %" PRId64, a[2], b[2]);
    TW_NEED(call, a[3] != b[3], "Use eltwise mul for same size inputs: ttnn.multiply");
    TW_NEED(call, a[3] == LATENT || a[3] == LATENT * HIDDEN,
            "Input a width must be 32 or 32*5120, not %" PRId64, a[3]);
    TW_NEED(call, b[3] == HIDDEN || b[3] == LATENT * HIDDEN,
            "Input b width must be 5120 or 32*5120, not %" PRId64, b[3]);

    tw_view factors[2], whole, target;
    tw_tensor *result;
    TW_TRY(read_groups(call, "a", LATENT, &factors[0]));
    TW_TRY(read_groups(call, "b", b[3] / HIDDEN, &factors[1]));
    TW_TRY(apply_fidelity(call, &factors[0], &factors[1]));
    TW_TRY(create_result(call, LATENT * HIDDEN, &result));
    TW_TRY(tw_call_view(call, result, &whole));
    tw_view_reshape(&whole, &TW_SHAPE(a[2], HIDDEN, LATENT), &target);
    tw_elementwise_params params = {tw_expr_of(TW_FN_MUL, 2, NULL), target.dtype};
    TW_TRY(tw_call_run(call, &tw_op_elementwise, &(tw_op_args){&params, factors, 2}, &target));
    return tw_call_return(call, result);
}

static tw_status hc_sum_reduce(tw_call *call)
{
    TW_TRY(check_matrix(call, "input"));
    int64_t width = tw_first_operand(call)->spec.shape.dims[3];
    TW_NEED(call, width % (LATENT * TW_TILE_SIZE) == 0,
            "Final dim/TILE_SIZE must be a multiple of latent size: the width is %" PRId64
            ", not a multiple of 1024",
            width);
    tw_view groups;
    tw_tensor *result;
    TW_TRY(read_groups(call, "input", LATENT, &groups));
    TW_TRY(apply_fidelity(call, &groups, &(tw_view){0}));
    TW_TRY(create_result(call, width / LATENT, &result));
    tw_reduce_params params = {.fn = TW_FN_ADD, .axes = 1 << 2, .dtype = result->spec.dtype};
    TW_TRY(tw_call_compute(call, &tw_op_reduce, &(tw_op_args){&params, &groups, 1}, result));
    return tw_call_return(call, result);
}

static tw_status check_scan(tw_call *call, const tw_spec *a, const tw_spec *bx, const tw_spec *h)
{
    TW_TRY(check_matrix(call, "a"));
    TW_TRY(check_matrix(call, "bx"));
    TW_NEED(call, a->dtype == bx->dtype && tw_shape_equal(&a->shape, &bx->shape),
            "Expected input tensors to have the same data type and shape, but a is %s and bx %s",
            tw_spec_text(a).text, tw_spec_text(bx).text);
    TW_TRY(tw_need_operand_dtype(call, "h_prev", TW_TAKES_BFLOAT16));
    TW_TRY(tw_need_operand_layout(call, "h_prev", TW_ROW_MAJOR));
    int64_t width = a->shape.dims[3];
    TW_NEED(call, tw_shape_count(&h->shape) == width && tw_shape_back(&h->shape, -1) == width,
            "h_prev is %s, but must be one row of a, which is %s", tw_shape_text(&h->shape).text,
            tw_shape_text(&a->shape).text);
    const tw_spec *specs[] = {a, bx, h};
    for (size_t i = 0; i < TW_COUNT_OF(specs); i++) {
        const tw_memory_config *memory = &specs[i]->memory;
        TW_NEED(call,
                tw_memory_is_sharded(memory) && !memory->column_major &&
                    memory->shard_width == a->memory.shard_width,
                "Expected input tensors to be sharded in row major orientation, and in equal "
                "widths, but %s is not",
                call->args.schema->params[i].name);
    }
    if (a->shape.dims[2] % TW_TILE_SIZE != 0)
        return tw_call_warn(call,
                            "a card also scans the rows that pad the sequence to whole tiles, "
                            "so it leaves another h_prev");
    if (a->memory.shard_height < a->shape.dims[2])
        return tw_call_warn(call, "a card starts the scan anew in each shard; shard by width");
    return TW_OK;
}

static tw_status prefix_scan(tw_call *call)
{
    /* Three chunks of 32 tiles, and three pairs of tiles. */
    enum {
        BUFFERED_TILES = 3 * 32 + 3 * 2
    };
    tw_tensor *state = tw_fields_tensor(&call->args, "h_prev"), *result;
    const tw_spec *a = &tw_first_operand(call)->spec;
    TW_TRY(check_scan(call, a, &tw_fields_tensor(&call->args, "bx")->spec, &state->spec));
    tw_spec spec = {.dtype = tw_fields_dtype(&call->args, "dtype", a->dtype),
                    .shape = a->shape,
                    .layout = TW_TILED};
    tw_call_place(call, a, &spec);
    TW_NEED(call, tw_memory_equal(&spec.memory, &a->memory),
            "memory_config must be that of a, as each core writes its own shard");
    TW_TRY(tw_call_create(call, &spec, &result));
    TW_TRY(tw_call_estimate(call, TW_EVENT_CIRCULAR_BUFFERS, TW_L1,
                            BUFFERED_TILES * tw_full_tile_bytes(TW_BFLOAT16)));

    tw_shape matrix = TW_SHAPE(a->shape.dims[2], a->shape.dims[3]);
    tw_view inputs[3], outputs[2];
    TW_TRY(tw_operand_view(call, "a", &matrix, &inputs[0]));
    TW_TRY(tw_operand_view(call, "bx", &matrix, &inputs[1]));
    TW_TRY(tw_operand_view(call, "h_prev", &TW_SHAPE(matrix.dims[1]), &inputs[2]));
    TW_TRY(apply_fidelity(call, &inputs[0], &(tw_view){0}));
    TW_TRY(tw_call_view(call, result, &outputs[0]));
    TW_TRY(tw_call_reshape_view(call, &outputs[0], &matrix));
    outputs[1] = inputs[2];
    state->buffer->is_dry |= call->is_dry;
    tw_recurrence_params params = {spec.dtype};
    TW_TRY(tw_call_run(call, &tw_op_recurrence, &(tw_op_args){&params, inputs, 3}, outputs));
    return tw_call_return(call, result);
}

#define OPTIONS                                                                                    \
    "*, MemoryConfig? memory_config=None, DataType? dtype=None, MathFidelity? math_fidelity=None"

const tw_ttnn_op tw_ssm_ops[] = {
    {"experimental.hc_sum_reduce", "Tensor input, " OPTIONS, hc_sum_reduce,
     .doc = "The sum of each 32 neighbours in a row."},
    {"experimental.prefix_scan", "Tensor a, Tensor bx, Tensor h_prev, " OPTIONS, prefix_scan,
     .doc = "Row t of the result is a[t] times the row before it, plus bx[t]. h_prev holds the row "
            "before the first, and is overwritten with the last."},
    {"experimental.repeat_and_interleave_eltwise_mul", "Tensor a, Tensor b, " OPTIONS,
     repeat_and_interleave_eltwise_mul,
     .doc = "Multiplies rows of 32 * 5120 values. A row of 32 in a is repeated to that width, and "
            "each element of a row of 5120 in b is."},
    {0},
};
