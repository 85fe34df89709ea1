/* What a card asks of layer_norm and rms_norm: program configs and circular buffers. */
#include "ttnn/norm/norm.h"

/* The bytes of one tile of each kind; zero for an operand that is absent. */
typedef struct tile_sizes {
    int64_t input, residual, weight, bias, inner, output;
} tile_sizes;

static tw_compute_config compute_config(const tw_call *call)
{
    const tw_row_norm *norm = call->op->variant;
    return tw_norm_compute(call, norm->removes_mean && norm->stage == TW_NORM_WHOLE);
}

/* Checks */

static tw_status check_blocks(tw_call *call, const tw_spec *input, const tw_fields *config)
{
    const tw_memory_config *shards = &input->memory;
    int64_t high = tw_fields_int(config, "block_h"), wide = tw_fields_int(config, "block_w");
    int64_t subblock = tw_fields_int(config, "subblock_w");
    tw_compute_config compute = compute_config(call);
    int64_t registers = (compute.full_dest ? 16 : 8) / (compute.float32_dest ? 2 : 1);
    TW_NEED(call, subblock > 0 && wide % subblock == 0,
            "block_w must be divisible by subblock_w, but they are %" PRId64 " and %" PRId64, wide,
            subblock);
    TW_NEED(call, subblock <= registers,
            "subblock_wt=%" PRId64 ", but subblock width must less than %" PRId64 " tiles or "
            "equal%s; lower subblock_w",
            subblock, registers, compute.float32_dest ? " in fp32 mode" : "");

    tw_grid grid = tw_fields_grid(config, "compute_with_storage_grid_size", (tw_grid){1, 1});
    tw_grid extent = tw_cores_extent(&shards->cores), last = tw_cores_bounds(&shards->cores).last;
    TW_NEED(call, extent.x <= grid.x && extent.y <= grid.y,
            "Bounding box dimensions must be smaller than compute grid size: the shards span "
            "%" PRId64 " by %" PRId64 " cores, and the config has %" PRId64 " by %" PRId64,
            extent.x, extent.y, grid.x, grid.y);

    /* A block's grid is counted from core (0, 0), wherever it starts. */
    int64_t rows = tw_spec_matrix(input).height / TW_TILE_SIZE;
    int64_t across = (shards->column_major ? last.y : last.x) + 1;
    int64_t down = (shards->column_major ? last.x : last.y) + 1;
    if (rows == high) {
        across = tw_cores_count(&shards->cores);
        down = 1;
    }
    TW_NEED(call, wide == tw_div_up(tw_norm_row_tiles(input), across),
            "block_w (%" PRId64 ") must equal to K (in tiles) / num_cores (%" PRId64 ")", wide,
            tw_div_up(tw_norm_row_tiles(input), across));
    TW_NEED(call, high == rows / down,
            "block_h (%" PRId64 ") must equal to M (in tiles) / num_cores (%" PRId64 ")", high,
            rows / down);
    TW_NEED(call,
            high * TW_TILE_SIZE == shards->shard_height &&
                wide * TW_TILE_SIZE == shards->shard_width,
            "block_h and block_w, in tiles, must match shard shape [%" PRId64 ", %" PRId64 "]",
            shards->shard_height, shards->shard_width);
    return TW_OK;
}

static tw_status check_sharded(tw_call *call, const tw_spec *input, const tw_memory_config *output,
                               const tw_fields *config)
{
    const tw_row_norm *norm = call->op->variant;
    TW_NEED(call, input->memory.layout != TW_HEIGHT_SHARDED,
            "Height sharded inputs are not supported; shard by block or width, or interleave");
    TW_NEED(call, tw_memory_is_sharded(output),
            "Sharded inputs require sharded outputs; leave out memory_config");
    TW_NEED(call, tw_fields_has(config, "block_w"),
            "LayerNormDefaultProgramConfig is being used with sharded input. Please use "
            "LayerNormShardedMultiCoreProgramConfig, or interleave the tensors");
    TW_NEED(call, output->layout == input->memory.layout && output->buffer == input->memory.buffer,
            "Input and output memory layouts must match, and so must their buffer types");
    TW_TRY(check_blocks(call, input, config));
    if (norm->stage == TW_NORM_WHOLE)
        return TW_OK;
    TW_NEED(call, input->shape.dims[2] <= TW_TILE_SIZE,
            "Only activations with batch size = 32 are supported, not %s",
            tw_shape_text(&input->shape).text);
    if (norm->stage == TW_NORM_BEFORE_GATHER)
        return TW_OK;
    const tw_memory_config *stats = &tw_fields_tensor(&call->args, "stats")->spec.memory;
    TW_NEED(call, tw_memory_is_sharded(stats) && tw_cores_count(&stats->cores) == 1,
            "Stats must be sharded with num_cores = 1, since the input is sharded");
    TW_NEED(call, output->shard_height == input->memory.shard_height,
            "Output shard spec must have the same height as input shard spec");
    return tw_need_operand_dtype(call, "stats", TW_TAKES_BFLOAT16);
}

static tw_status check_interleaved_second_half(tw_call *call, const tw_row_norm *norm)
{
    TW_TRY(tw_need_operand_dtype(call, "input_tensor", TW_TAKES_BFLOAT16 | TW_TAKES_BFLOAT8));
    TW_TRY(tw_need_operand_dtype(call, "stats", TW_TAKES_BFLOAT16 | TW_TAKES_BFLOAT8));
    for (int i = 0; i < 2; i++) {
        TW_TRY(tw_need_operand_layout(call, i ? "bias" : "weight", TW_ROW_MAJOR));
        TW_TRY(tw_need_operand_dtype(call, i ? "bias" : "weight", TW_TAKES_BFLOAT16));
    }
    TW_NEED(call,
            !tw_fields_has(&call->args, "weight") ||
                tw_fields_has(&call->args, "bias") == norm->removes_mean,
            "Beta tensor must be present if and only if using layernorm (vs rmsnorm)");
    return TW_OK;
}

tw_status tw_row_norm_check_config(tw_call *call, const tw_memory_config *output)
{
    const tw_row_norm *norm = call->op->variant;
    const tw_spec *input = &tw_first_operand(call)->spec;
    tw_fields config = tw_fields_config(&call->args, "program_config");
    bool is_sharded = tw_memory_is_sharded(&input->memory);
    TW_TRY(tw_need_operand_layout(call, "stats", TW_TILED));
    if (norm->stage != TW_NORM_WHOLE && !is_sharded)
        return norm->stage == TW_NORM_AFTER_GATHER ? check_interleaved_second_half(call, norm)
                                                   : TW_OK;
    TW_NEED(call,
            !tw_fields_flag(&config, "use_welford") ||
                (norm->removes_mean && norm->stage == TW_NORM_WHOLE),
            "Welford's algorithm is not supported for RMSNorm or for distributed layernorm");
    if (is_sharded)
        return check_sharded(call, input, output, &config);
    TW_NEED(call, !tw_fields_has(&config, "block_w"),
            "LayerNormShardedMultiCoreProgramConfig is used with non-sharded input. Please use "
            "LayerNormDefaultProgramConfig, or shard the tensors");
    return TW_OK;
}

/* Circular buffers */

/* Welford's method reads 1 / n from a table in the L1 of each core. */
static tw_status hold_reciprocals(tw_call *call, tw_core_set cores, int64_t count)
{
    tw_spec spec = {TW_FLOAT32, TW_SHAPE(tw_cores_count(&cores), count),
                    .memory = {.layout = TW_HEIGHT_SHARDED, .buffer = TW_L1}};
    tw_spec_spread(&spec, &cores);
    tw_tensor *table;
    return tw_call_create(call, &spec, &table);
}

/* Zero for whole rows, unless upstream's own sum passes 95 % of L1. That sum counts buffers that
 * the op may not have, and only layer_norm with tiled weights can then work in pieces. */
static int64_t piece_tiles(const tw_call *call, const tile_sizes *tile, int64_t row, int64_t block,
                           bool welford)
{
    const tw_row_norm *norm = call->op->variant;
    const tw_tensor *vector = tw_fields_tensor(&call->args, tile->weight ? "weight" : "bias");
    int64_t input = tile->residual ? 2 * block : row, sum = tile->residual ? row : 2 * block;
    int64_t vectors = (tile->weight ? tile->weight : TW_BFLOAT16_TILE) +
                      (tile->bias ? tile->bias : TW_BFLOAT16_TILE);
    int64_t bytes = input * tile->input + 2 * block * (tile->residual + tile->output) +
                    (2 * row + sum + 2 * block + 12) * tile->inner + row * vectors +
                    4L * TW_BFLOAT16_TILE + welford * row * TW_TILE_SIZE * (int64_t)sizeof(float);
    if ((double)bytes < 0.95 * (double)call->device->ledger.card.l1_size || !norm->removes_mean ||
        (vector && vector->spec.layout == TW_ROW_MAJOR))
        return 0;
    return vector || tile->input == TW_FLOAT32_TILE ? 60 : 120;
}

static tw_status charge_rows(tw_call *call, const tw_spec *input, const tile_sizes *tile,
                             bool welford)
{
    const tw_row_norm *norm = call->op->variant;
    tw_core_set cores = tw_norm_row_cores(call, input);
    int64_t row = tw_norm_row_tiles(input), inner = tile->inner;
    int64_t block = tw_norm_block_tiles(row, inner == TW_FLOAT32_TILE);
    int64_t piece = piece_tiles(call, tile, row, block, welford), kept = piece ? piece : row;
    bool centres = norm->removes_mean, adds = tile->residual;
    if (welford)
        TW_TRY(hold_reciprocals(call, cores, row * TW_TILE_SIZE));
    TW_NEED(call, kept % block == 0,
            "Buffer size (%" PRId64 ") must be divisible by block_size (%" PRId64 ") for rows too "
            "long for L1; set fp32_dest_acc_en in the compute_kernel_config",
            kept, block);
    const tw_norm_buffer buffers[] = {
        {"input", (adds ? 2 * block : kept) * tile->input},
        {"output", 2 * block * tile->output},
        {"statistics", (2 * centres + 10 + 16 * (welford && piece)) * inner},
        {"constants", (welford ? 2L : 4L) * TW_BFLOAT16_TILE},
        {"centred input", (centres || adds) * kept * inner},
        {"squares", !welford * kept * inner},
        {"before the bias", (tile->weight || tile->bias) * 2L * block * inner},
        {"weight", kept * tile->weight},
        {"bias", kept * tile->bias},
        {"input plus residual", (centres && adds) * kept * inner},
        {"residual", 2 * block * tile->residual},
        {0},
    };
    return tw_norm_run_program(call, cores,
                               "they grow with the last dimension; shard the input by width, turn "
                               "off fp32_dest_acc_en, or give layer_norm tiled weights",
                               buffers);
}

/* The cores that share a row send their partial sums to each other, in one stage or in two. */
static tw_status charge_shards(tw_call *call, const tw_spec *input, const tw_spec *output,
                               const tile_sizes *tile, bool welford)
{
    const tw_row_norm *norm = call->op->variant;
    const tw_memory_config *shards = &input->memory;
    int64_t high = shards->shard_height / TW_TILE_SIZE, wide = shards->shard_width / TW_TILE_SIZE;
    tw_grid extent = tw_cores_extent(&shards->cores);
    bool is_one_row = tw_spec_matrix(input).height == shards->shard_height;
    bool two_stages =
        is_one_row && extent.x > 1 &&
        (shards->column_major ? extent.y == call->device->ledger.card.grid.y : extent.y > 1);
    int64_t sharers = is_one_row && !two_stages ? tw_cores_count(&shards->cores)
                      : shards->column_major    ? extent.y
                                                : extent.x;
    int64_t own_rows = tw_div_up(high, sharers), statistics = tw_row_norm_statistics(norm);
    if (welford)
        TW_TRY(hold_reciprocals(call, shards->cores, own_rows * TW_TILE_SIZE));

    int64_t each = welford ? 2 : norm->stage == TW_NORM_WHOLE ? 1 : statistics;
    int64_t senders =
        two_stages ? extent.x + extent.y - 1 : tw_div_up(tw_norm_row_tiles(input), wide);
    int64_t received = senders * (norm->stage == TW_NORM_AFTER_GATHER ? 1 : each);
    int64_t reduction = (2 * high * each + received) * tile->inner;
    bool is_second_half = norm->stage == TW_NORM_AFTER_GATHER;
    bool reshards = is_second_half && !tw_memory_equal(shards, &output->memory);
    const tw_norm_buffer buffers[] = {
        {"weight", wide * tile->weight},
        {"bias", wide * tile->bias},
        {"intermediates", 2 * high * wide * tile->inner},
        {"means", norm->removes_mean * reduction},
        {"constants", !welford * 3L * TW_BFLOAT16_TILE},
        {"variances", !welford * (reduction + own_rows * tile->inner)},
        {"shared statistics", (1 + welford) * high * each * tile->inner},
        {"gathered statistics", is_second_half * (statistics + high * each) * tile->inner},
        {"output", reshards * high * wide * tile->output},
        {0},
    };
    return tw_norm_run_program(call, shards->cores,
                               "they grow with the shards; use more cores, or turn off "
                               "fp32_dest_acc_en, which layer_norm has on by default",
                               buffers);
}

static tw_status charge_half(tw_call *call, const tw_spec *input, const tile_sizes *tile)
{
    const tw_row_norm *norm = call->op->variant;
    int64_t row = tw_norm_row_tiles(input), statistics = tw_row_norm_statistics(norm);
    const tw_tensor *stats = tw_fields_tensor(&call->args, "stats");
    const tw_norm_buffer before[] = {
        {"input", 2 * row * tile->input},
        {"squares", (2 * row + 1) * TW_BFLOAT16_TILE},
        {"output", statistics * tile->output},
        {0},
    };
    int64_t inner_rows = 1 + norm->removes_mean + (norm->removes_mean && tile->bias);
    const tw_norm_buffer after[] = {
        {"input", row * tile->input},
        {"stats", stats ? tw_norm_row_tiles(&stats->spec) * tw_norm_tile_bytes(call, "stats") : 0},
        {"weight", row * tile->weight},
        {"bias", row * tile->bias},
        {"constants", 2L * TW_BFLOAT16_TILE},
        {"intermediates", (inner_rows * row + 2 * statistics + 2) * tile->inner},
        {"output", row * tile->output},
        {0},
    };
    /* That grid cuts the rows in a way that we do not follow. */
    if (tw_fields_flag(&call->args, "use_2d_core_grid"))
        return tw_call_estimate(call, TW_EVENT_CIRCULAR_BUFFERS, TW_L1,
                                tw_div_up(row, call->device->ledger.card.grid.y) * 4 * tile->inner);
    return tw_norm_run_program(call, tw_norm_row_cores(call, input),
                               "they grow with the last dimension; split it over more devices",
                               stats ? after : before);
}

tw_status tw_row_norm_charge(tw_call *call, const tw_spec *output)
{
    const tw_row_norm *norm = call->op->variant;
    const tw_spec *input = &tw_first_operand(call)->spec;
    tw_fields config = tw_fields_config(&call->args, "program_config");
    bool welford = tw_fields_flag(&config, "use_welford");
    tile_sizes tile = {
        .input = tw_full_tile_bytes(input->dtype),
        .residual = tw_norm_tile_bytes(call, "residual_input_tensor"),
        .weight = tw_norm_tile_bytes(call, "weight"),
        .bias = tw_norm_tile_bytes(call, "bias"),
        .inner = compute_config(call).float32_dest ? TW_FLOAT32_TILE : TW_BFLOAT16_TILE,
        .output = tw_full_tile_bytes(output->dtype),
    };
    if (tw_memory_is_sharded(&input->memory))
        return charge_shards(call, input, output, &tile, welford);
    return norm->stage == TW_NORM_WHOLE ? charge_rows(call, input, &tile, welford)
                                        : charge_half(call, input, &tile);
}
