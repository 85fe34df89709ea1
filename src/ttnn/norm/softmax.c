/* Softmax, with or without a scale and a mask, in place or not. */
#include <float.h>
#include <math.h>

#include "ttnn/norm/norm.h"

typedef struct softmax_row {
    bool in_place;
    bool tilizes;      /* takes row-major operands of any rank */
    bool cycles_mask;  /* a causal mask repeats over all rows, whatever the batches */
    bool is_attention; /* the scale comes from head_size, and the program config is not used */
} softmax_row;

typedef struct softmax_call {
    const softmax_row *row;
    tw_tensor *input, *mask;
    const char *mask_name;
    int64_t axis;
    double scale;
    bool is_causal, is_stable, float32_dest;
    bool has_blocks; /* the sharded program config is in force */
    tw_fields config;
} softmax_call;

/* Circular buffers */

static int64_t inner_tile(const softmax_call *s)
{
    return s->float32_dest ? TW_FLOAT32_TILE : TW_BFLOAT16_TILE;
}

/* Along any axis but the last, or of a rank above 4. Whole lines are kept if 512 KB hold them. */
static tw_status charge_general(tw_call *call, const softmax_call *s)
{
    enum {
        SMALL_L1 = 512 * 1024
    };
    const tw_spec *spec = &s->input->spec;
    const tw_card *card = &call->device->ledger.card;
    TW_NEED(call, spec->dtype != TW_FLOAT32 || s->float32_dest,
            "FP32 destination accumulation must be enabled when input tensor has FLOAT32 data "
            "type; set fp32_dest_acc_en in the compute_kernel_config");
    int64_t tile = tw_full_tile_bytes(spec->dtype),
            inner = s->float32_dest ? TW_FLOAT32_TILE : tile;
    int64_t line = tw_div_up(spec->shape.dims[s->axis], TW_TILE_SIZE);
    bool is_outer = s->axis < spec->shape.rank - 2;
    bool keeps_lines =
        !is_outer && card->l1_base + (2 * line + 2) * tile + (2 * line + 3) * inner <= SMALL_L1;
    int64_t streamed = (keeps_lines ? line : 2) * tile;
    const tw_norm_buffer buffers[] = {
        {"input", streamed},
        {"constants", (is_outer ? 1 : 2) * tile},
        {"output", streamed},
        {"intermediates", (keeps_lines ? 2 * line + 3
                           : is_outer  ? 5
                                       : 6) *
                              inner},
        {0},
    };
    return tw_norm_run_program(call, tw_cores_of_grid(card->grid), NULL, buffers);
}

/* Whole rows are kept, unless the largest buffers alone would take nine tenths of L1. */
static tw_status charge_rows(tw_call *call, const softmax_call *s)
{
    enum {
        PIECE_TILES = 80
    };
    const tw_card *card = &call->device->ledger.card;
    int64_t tile = tw_full_tile_bytes(s->input->spec.dtype), inner = inner_tile(s);
    int64_t mask_tile = s->mask ? tw_full_tile_bytes(s->mask->spec.dtype) : TW_BFLOAT16_TILE;
    int64_t row = tw_div_up(tw_shape_back(&s->input->spec.shape, -1), TW_TILE_SIZE);
    int64_t block = tw_norm_block_tiles(row, s->float32_dest), masks = s->mask != NULL;
    int64_t input = s->is_stable ? row : 2 * block, scaled = row + block, kept = row;
    int64_t largest = input * tile + (row + masks * (scaled + row)) * inner;
    bool in_pieces = (double)largest > 0.9 * (double)card->l1_size;
    if (in_pieces) {
        TW_NEED(call, !s->row->in_place,
                "Tensor is too large to run softmax inplace, please use standard softmax: rows "
                "of %" PRId64 " tiles do not fit L1",
                row);
        input = scaled = kept = PIECE_TILES;
        TW_NEED(call, PIECE_TILES % block == 0,
                "Size of cb: 80 must be divisible by the size of block, which is %" PRId64
                " for rows of %" PRId64 " tiles; pad the rows to a multiple of 256 with -inf",
                block, row);
    }
    const tw_norm_buffer buffers[] = {
        {"input", input * tile},
        {"output", 2 * block * tile},
        {"sums and maxima", (1 + 3 * in_pieces + s->is_stable) * inner},
        {"constants", (1 + masks) * TW_BFLOAT16_TILE},
        {"exponentials", kept * inner},
        {"scaled input", masks * scaled * inner},
        {"mask", (masks * row + 1) * mask_tile},
        {"shifted input", (s->is_stable || in_pieces) * kept * inner},
        {0},
    };
    return tw_norm_run_program(
        call, tw_cores_of_grid(card->grid),
        "they grow with the last dimension; use a smaller format, turn off fp32_dest_acc_en or "
        "numeric_stable, or reshape to rank 5, where ttnn.softmax streams long rows",
        buffers);
}

static tw_status charge_shards(tw_call *call, const softmax_call *s)
{
    int64_t row = tw_fields_int(&s->config, "block_w"), inner = inner_tile(s);
    int64_t masks = s->mask != NULL, mask_rows = s->is_causal && !s->row->cycles_mask ? 2 : 1;
    bool reads_mask = s->mask && !tw_memory_is_sharded(&s->mask->spec.memory);
    const tw_norm_buffer buffers[] = {
        {"constants", (1 + masks) * TW_BFLOAT16_TILE},
        {"scaled input", masks * row * inner},
        {"mask", reads_mask * mask_rows * row * tw_norm_tile_bytes(call, s->mask_name)},
        {"exponentials", row * inner},
        {"sums and maxima", (1 + s->is_stable) * inner},
        {"shifted input", s->is_stable * row * inner},
        {0},
    };
    tw_grid grid = tw_fields_grid(&s->config, "compute_with_storage_grid_size", (tw_grid){1, 1});
    return tw_norm_run_program(call, tw_cores_of_grid(grid),
                               "they grow with block_w; turn off fp32_dest_acc_en or "
                               "numeric_stable, or make the shards lower",
                               buffers);
}

/* Checks */

static tw_status check_blocks(tw_call *call, const softmax_call *s)
{
    const tw_spec *spec = &s->input->spec;
    int64_t high = tw_fields_int(&s->config, "block_h"),
            wide = tw_fields_int(&s->config, "block_w");
    int64_t subblock = tw_fields_int(&s->config, "subblock_w");
    int64_t shard_high = spec->memory.shard_height / TW_TILE_SIZE;
    int64_t shard_wide = spec->memory.shard_width / TW_TILE_SIZE;
    TW_NEED(call, tw_memory_has_shard_spec(&spec->memory),
            "SoftmaxShardedMultiCoreProgramConfig needs a sharded input; shard it by height");
    TW_NEED(call, high && wide && subblock && high <= shard_high * shard_wide / wide,
            "a block of %" PRId64 " by %" PRId64 " tiles must be positive, and fit a shard of "
            "%" PRId64 " by %" PRId64,
            high, wide, shard_high, shard_wide);
    if (!s->mask || tw_memory_is_sharded(&s->mask->spec.memory)) {
        if (wide != tw_norm_row_tiles(spec) || wide != shard_wide || high != shard_high)
            return tw_call_warn(call, "the blocks are not the shards, or these are not whole rows, "
                                      "so a card would normalise the wrong values");
        if (!s->mask && tw_shape_back(&spec->shape, -1) % TW_TILE_SIZE)
            return tw_call_warn(call, "a card gives weight to the tile padding of sharded rows; "
                                      "mask it with -inf");
        return TW_OK;
    }

    TW_NEED(call, wide % subblock == 0, "block_w must be divisible by subblock_w");
    TW_NEED(call, wide == tw_norm_row_tiles(spec),
            "shard width must equal to input tensor shape[3]: block_w must be %" PRId64,
            tw_norm_row_tiles(spec));
    if (s->row->cycles_mask) {
        TW_TRY(tw_need_operand_layout(call, s->mask_name, TW_TILED));
        TW_NEED(call, !spec->memory.column_major && tw_fields_has(&call->args, "scale"),
                "Input must have ROW_MAJOR shard orientation, and a scale is required");
        return TW_OK;
    }
    tw_grid grid = tw_fields_grid(&s->config, "compute_with_storage_grid_size", (tw_grid){1, 1});
    int64_t shards = tw_spec_matrix(spec).height / TW_TILE_SIZE / high;
    TW_NEED(call, shards == grid.x * grid.y,
            "number of shards must equal to number of cores, but block_h makes %" PRId64
            " shards for %" PRId64 " cores",
            shards, grid.x * grid.y);
    return TW_OK;
}

/* [batches, heads, rows, columns]. With `leads`, the first of three dimensions is the batches. */
static tw_shape as_heads(const tw_shape *shape, bool leads)
{
    tw_shape heads = TW_SHAPE(1, 1, tw_shape_back(shape, -2), tw_shape_back(shape, -1));
    for (int64_t axis = 0; axis < shape->rank - 2; axis++)
        heads.dims[axis > 0 || (shape->rank == 3 && !leads)] *= shape->dims[axis];
    return heads;
}

static tw_status check_mask(tw_call *call, const softmax_call *s, const tw_shape *input,
                            const tw_shape *mask)
{
    TW_TRY(tw_call_need_floats(call, s->mask, s->mask_name));
    if (tw_memory_is_sharded(&s->mask->spec.memory)) {
        TW_TRY(tw_need_operand_layout(call, s->mask_name, TW_TILED));
        TW_NEED(call, tw_shape_equal(mask, input),
                "Sharded mask shape must match input tensor shape, %s", tw_shape_text(input).text);
        return TW_OK;
    }
    TW_NEED(call, mask->dims[1] == 1, "Mask intermediate dimensions must be 1, but it is %s",
            tw_shape_text(mask).text);
    TW_NEED(call, s->row->in_place || mask->dims[2] <= TW_TILE_SIZE,
            "Mask height must be 1 or input tensor tile height, but it is %s; use the in-place op",
            tw_shape_text(mask).text);
    TW_NEED(call, s->has_blocks || !s->row->cycles_mask,
            "Scale causal mask HW dims softmax not supported in default program config");
    if (s->row->cycles_mask || mask->dims[0] == input->dims[0] ||
        (s->has_blocks && mask->dims[0] > input->dims[0]))
        return TW_OK;
    TW_NEED(call, s->has_blocks && mask->dims[0] == 1,
            "Input and mask batch sizes must match, but they are %s and %s; repeat the mask",
            tw_shape_text(input).text, tw_shape_text(mask).text);
    return tw_call_warn(call, "a card reads past the mask after its one batch; repeat it");
}

/* Values */

/* Repeats the rows of [batches, 1, rows, columns] until there are `count`. */
static tw_status cycle_rows(tw_call *call, int64_t count, tw_view *mask)
{
    tw_shape shape = mask->shape;
    int64_t rounds = tw_div_up(count, shape.dims[2]);
    shape.dims[1] = rounds;
    *mask = tw_view_broadcast(mask, &shape);
    TW_TRY(tw_call_reshape_view(
        call, mask, &TW_SHAPE(shape.dims[0], 1, rounds * shape.dims[2], shape.dims[3])));
    *mask = tw_view_slice(mask, 2, 0, count, 1);
    return TW_OK;
}

/* The mask as a card applies it, in a shape that broadcasts to `input`. */
static tw_status read_mask(tw_call *call, const softmax_call *s, const tw_shape *input,
                           tw_view *mask)
{
    tw_shape shape = as_heads(&s->mask->spec.shape, true);
    if (s->mask->spec.layout == TW_ROW_MAJOR && s->row->in_place) {
        TW_NEED(call, shape.dims[3] == TW_TILE_SIZE,
                "Non-sharded mask shape must match expected shape: a row-major mask is "
                "[batches, 1, width / 32, 32], not %s",
                tw_shape_text(&shape).text);
        shape.dims[3] *= shape.dims[2];
        shape.dims[2] = 1;
    }
    TW_TRY(check_mask(call, s, input, &shape));
    TW_TRY(tw_call_view(call, s->mask, mask));
    TW_TRY(tw_call_reshape_view(call, mask, &shape));
    /* The in-place ops do not check the width. */
    if (s->row->in_place && shape.dims[3] > tw_round_up(input->dims[3], TW_TILE_SIZE)) {
        *mask = tw_view_slice(mask, 3, 0, input->dims[3], 1);
        TW_TRY(tw_call_warn(call, "the mask is wider than the input, so a card misreads it after "
                                  "its first row of tiles; slice it"));
    }
    TW_TRY(tw_norm_fit_width(call, s->mask_name, input->dims[3], mask));
    if (tw_memory_is_sharded(&s->mask->spec.memory))
        return TW_OK;
    if (s->row->cycles_mask) {
        shape = TW_SHAPE(1, 1, shape.dims[0] * shape.dims[2], input->dims[3]);
        TW_TRY(tw_call_reshape_view(call, mask, &shape));
        TW_TRY(cycle_rows(call, tw_shape_count(input) / input->dims[3], mask));
        return tw_call_reshape_view(call, mask, input);
    }
    *mask = tw_view_slice(mask, 0, 0, tw_min(shape.dims[0], input->dims[0]), 1);
    if (s->is_causal)
        return cycle_rows(call, input->dims[2], mask);
    *mask = tw_view_slice(mask, 2, 0, 1, 1);
    if (shape.dims[2] > TW_TILE_SIZE || (shape.dims[2] > 1 && shape.dims[2] == input->dims[2]))
        return tw_call_warn(call, "only the first row of a mask is used, as on a card, unless the "
                                  "mask is marked as causal");
    return TW_OK;
}

/* Without its maximum taken off, a row's exponentials may pass float32. Upstream's attention
 * tutorial asserts what only zeros in such rows give, so these cannot get the true values. */
static tw_status compute_unshifted(tw_call *call, const tw_op_args *args, tw_tensor *result)
{
    const tw_view *x = args->inputs;
    tw_view maxima, shares;
    bool overflows;
    TW_TRY(tw_formula_reduce(call, TW_FORMULA("x", {"x", .view = x}), TW_FN_MAXIMUM,
                             1 << (x->shape.rank - 1), &maxima));
    const tw_binding *bindings =
        TW_BINDINGS({"maxima", .view = &maxima}, {"shares", .view = &shares},
                    {"limit", TW_FLOAT(logf(FLT_MAX))});
    TW_TRY(tw_formula_holds_somewhere(call, (tw_formula){"maxima > limit", bindings}, &overflows));
    if (!overflows)
        return tw_call_compute(call, &tw_op_softmax, args, result);
    TW_TRY(tw_call_warn(call, "without numeric_stable, exp overflows in rows with a value above "
                              "88.7, and they become zeros; use a softmax with numeric_stable"));
    TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, x->shape}, &shares));
    TW_TRY(tw_call_run(call, &tw_op_softmax, args, &shares));
    return tw_formula_store(call, (tw_formula){"where(maxima > limit, 0, shares)", bindings},
                            result);
}

static tw_status compute(tw_call *call, const softmax_call *s, bool is_shifted, tw_tensor *result)
{
    tw_view x, mask = {0};
    tw_softmax_params params = {.axis = (int32_t)s->axis};
    TW_TRY(tw_call_view(call, s->input, &x));
    if (s->mask || s->scale != 1 || x.shape.rank == 0) {
        tw_shape shape = as_heads(&x.shape, s->row->is_attention);
        params.axis = 3;
        TW_TRY(tw_call_reshape_view(call, &x, &shape));
        if (s->mask)
            TW_TRY(read_mask(call, s, &shape, &mask));
        TW_TRY(
            tw_formula_view(call,
                            TW_FORMULA("x * scale + mask", {"x", .view = &x},
                                       {"scale", TW_FLOAT(s->scale)}, {"mask", TW_FLOAT(0), &mask}),
                            &x));
    }
    tw_op_args args = {&params, &x, 1};
    return is_shifted ? tw_call_compute(call, &tw_op_softmax, &args, result)
                      : compute_unshifted(call, &args, result);
}

/* The call */

static tw_status read_call(tw_call *call, softmax_call *s)
{
    const tw_fields *args = &call->args;
    const softmax_row *row = call->op->variant;
    *s = (softmax_call){row, tw_first_operand(call),
                        .mask_name = row->is_attention ? "attention_mask" : "mask"};
    s->mask = tw_fields_tensor(args, s->mask_name);
    s->is_causal = row->cycles_mask ||
                   tw_fields_flag(args, row->is_attention ? "causal_mask" : "is_causal_mask");
    s->is_stable = tw_fields_flag(args, "numeric_stable") || (row->is_attention && !s->mask);
    s->float32_dest = tw_norm_compute(call, s->input->spec.dtype == TW_FLOAT32).float32_dest;
    s->scale = tw_fields_number(args, "scale", 1 / sqrt(tw_fields_number(args, "head_size", 1)));
    if (tw_fields_has(args, "program_config") && !row->is_attention) {
        s->config = tw_fields_config(args, "program_config");
        s->has_blocks = tw_fields_has(&s->config, "block_w");
    }

    TW_TRY(tw_need_operand_dtype(call, args->schema->params[0].name, TW_TAKES_WIDE_FLOATS));
    TW_NEED(call, s->mask || !tw_fields_has(args, "scale"),
            "Scale value must not be set when mask is not present; multiply the input instead");
    TW_NEED(call, s->mask || !row->is_attention || !row->in_place,
            "Cannot apply divide by sqrt(head_size) using in-place version when attention_mask "
            "is not set; use attention_softmax");
    int64_t rank = s->input->spec.shape.rank;
    TW_TRY(tw_axis_of((int64_t)tw_fields_number(args, "dim", -1), rank, &s->axis, call->err));
    if (!row->in_place || !tw_fields_has(args, "dim"))
        return TW_OK;
    TW_NEED(call, s->axis >= rank - 1, "Currently softmax inplace supports dim -1");
    return rank == 4 ? TW_OK : tw_call_warn(call, "a card takes only rank 4 here; reshape first");
}

static tw_status softmax(tw_call *call)
{
    softmax_call s;
    TW_TRY(read_call(call, &s));
    const tw_spec *input = &s.input->spec;
    int64_t rank = input->shape.rank;
    bool is_trivial = rank == 0 || tw_shape_count(&input->shape) == 0;
    bool by_rows = s.axis == rank - 1 && (rank <= 4 || !tw_fields_has(&call->args, "dim"));
    tw_spec spec = {input->dtype, input->shape, is_trivial ? input->layout : TW_TILED};

    /* A tiled copy, or the product with the scale. */
    tw_tensor *copy = NULL, *result = s.input;
    if (!is_trivial && (s.row->in_place || !(s.row->tilizes || (by_rows && rank == 4))))
        TW_TRY(tw_call_need_tiles(call, s.input, call->args.schema->params[0].name));
    if (spec.layout != input->layout || (s.row->is_attention && !s.mask))
        TW_TRY(tw_call_hold_next(call, input, input->shape, &copy));
    if (s.has_blocks && !is_trivial)
        TW_TRY(check_blocks(call, &s));
    if (s.row->in_place) {
        result->buffer->is_dry |= call->is_dry;
    } else {
        tw_call_place(call, input, &spec);
        TW_TRY(tw_call_create(call, &spec, &result));
    }
    if (!is_trivial)
        TW_TRY(s.has_blocks ? charge_shards(call, &s)
               : by_rows    ? charge_rows(call, &s)
                            : charge_general(call, &s));
    if (tw_shape_count(&input->shape) > 0)
        TW_TRY(compute(call, &s, s.is_stable || !by_rows, result));
    return tw_call_return(call, result);
}

#define SCALE_MASK "Tensor input_tensor, float? scale=None, Tensor? mask=None, *, "
#define PROGRAM "SoftmaxProgramConfig? program_config=None, "
#define COMPUTE "ComputeKernelConfig? compute_kernel_config=None, bool numeric_stable="
#define ATTENTION                                                                                  \
    "Tensor tensor, *, size? head_size=None, Tensor? attention_mask=None, " PROGRAM                \
    "bool? causal_mask=False, MemoryConfig? memory_config=None"
#define MASK_DOC " Each batch adds the first row of its mask, or all rows of a causal one."

const tw_ttnn_op tw_softmax_ops[] = {
    {"softmax",
     "Tensor input_tensor, int dim=-1, *, MemoryConfig? memory_config=None, " COMPUTE "True",
     softmax, &(const softmax_row){0}, "exp(x) / sum(exp(x)) along dim."},
    {"softmax_in_place", "Tensor input_tensor, int dim=-1, *, " PROGRAM COMPUTE "True", softmax,
     &(const softmax_row){.in_place = true}, "Replaces each row by its softmax."},
    {"scale_mask_softmax",
     SCALE_MASK "MemoryConfig? memory_config=None, bool is_causal_mask=False, " COMPUTE "True",
     softmax, &(const softmax_row){.tilizes = true}, "softmax(x * scale + mask)." MASK_DOC},
    {"scale_mask_softmax_in_place",
     SCALE_MASK PROGRAM "bool is_causal_mask=False, " COMPUTE "False", softmax,
     &(const softmax_row){.in_place = true}, "softmax(x * scale + mask), in place." MASK_DOC},
    {"scale_causal_mask_hw_dims_softmax_in_place", SCALE_MASK PROGRAM COMPUTE "False", softmax,
     &(const softmax_row){.in_place = true, .cycles_mask = true},
     "softmax(x * scale + mask) of a sharded tensor, in place. The rows of the mask repeat."},
    {"transformer.attention_softmax", ATTENTION, softmax,
     &(const softmax_row){.tilizes = true, .is_attention = true},
     "softmax(x / sqrt(head_size) + attention_mask)." MASK_DOC},
    {"transformer.attention_softmax_", ATTENTION, softmax,
     &(const softmax_row){.in_place = true, .is_attention = true},
     "softmax(x / sqrt(head_size) + attention_mask), in place." MASK_DOC},
    {0},
};
