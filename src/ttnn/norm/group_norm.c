/* group_norm of [N, 1, H * W, C], sharded or interleaved. */
#include "tensor/block.h"
#include "ttnn/norm/norm.h"

/* How a card splits the work. Cores in a row split the channels, by whole groups. */
typedef struct group_split {
    const tw_spec *input;
    tw_grid grid;
    int64_t batches, groups, group_size;
    tw_matrix matrix;
    int64_t core_width;   /* channels on one core */
    int64_t row_cores;    /* those that split the rows */
    int64_t block_height; /* tiles that one core has of one batch */
    int64_t block_width;  /* the most tiles that one group touches */
    bool untilizes, welford;
} group_split;

static bool one_divides_other(int64_t a, int64_t b)
{
    return tw_max(a, b) % tw_min(a, b) == 0;
}

static tw_status split_shards(tw_call *call, group_split *split)
{
    const tw_memory_config *shards = &split->input->memory;
    int64_t height = shards->shard_height, width = shards->shard_width;
    tw_matrix all = split->matrix;
    tw_grid grid = shards->column_major ? (tw_grid){split->grid.y, split->grid.x} : split->grid;
    TW_NEED(call, height > 0 && height % TW_TILE_SIZE == 0 && all.height % height == 0,
            "per_core_M (%" PRId64 "), the shard height, must be divisible by TILE_HEIGHT and "
            "divide the %" PRId64 " rows",
            height, all.height);
    TW_NEED(call, width % split->group_size == 0,
            "per_core_N (%" PRId64 "), the shard width, must be divisible by the %" PRId64
            " channels of a group",
            width, split->group_size);
    TW_NEED(call,
            width == all.width || (width * grid.x == all.width && height * grid.y == all.height),
            "per_core_N and per_core_M times the cores of core_grid must equal total width W and "
            "height H: shards of [%" PRId64 ", %" PRId64 "] do not tile [%" PRId64 ", %" PRId64
            "] on %" PRId64 " by %" PRId64 " cores",
            height, width, all.height, all.width, grid.y, grid.x);
    split->core_width = width;
    split->row_cores = all.height / height;
    TW_NEED(call, one_divides_other(split->batches, split->row_cores),
            "num_batches (%" PRId64 ") must be divisible by number of cores in a full column "
            "(%" PRId64 "), or divide it",
            split->batches, split->row_cores);
    split->block_height = height / TW_TILE_SIZE / tw_max(split->batches / split->row_cores, 1);
    return TW_OK;
}

/* Columns of the grid that the channels cannot use become further rows. */
static tw_status split_interleaved(tw_call *call, group_split *split)
{
    int64_t columns = tw_min(split->grid.x, split->groups), width = split->matrix.width;
    while (columns > 0 && (width / columns % TW_TILE_SIZE || split->groups % columns))
        columns--;
    TW_NEED(call, columns > 0,
            "Core Grid resulted in virtual cores x = 0: the %" PRId64 " channels must split into "
            "whole tiles; pad them to a multiple of 32",
            width);
    int64_t rows = split->grid.x / columns * split->grid.y;
    int64_t tiles = split->matrix.height / TW_TILE_SIZE, each = tiles / rows;
    TW_NEED(call, each > 0,
            "the %" PRId64 " rows of tiles must be greater than or equal to num_virtual_rows "
            "(%" PRId64 "). Reduce grid_size as needed",
            tiles, rows);
    split->core_width = width / columns;
    split->row_cores = tiles / each;
    if (split->batches >= split->row_cores) {
        bool is_uneven = split->batches % split->row_cores;
        split->block_height =
            is_uneven ? tiles / split->batches : each / (split->batches / split->row_cores);
        return TW_OK;
    }
    split->block_height = each;
    TW_NEED(call, tiles % each == 0 && split->row_cores % split->batches == 0,
            "H dim must be divisible by per_core_M, and the cores in a full column by "
            "num_batches: %" PRId64 " rows of tiles in %" PRId64 " batches do not split over "
            "%" PRId64 " rows of cores; choose another core_grid",
            tiles, split->batches, rows);
    if (split->row_cores == rows)
        return TW_OK;
    return tw_call_warn(call, "the rows do not split evenly over the grid, and a card leaves out "
                              "the rest; choose another core_grid");
}

static tw_status plan_split(tw_call *call, const tw_spec *input, tw_layout layout,
                            group_split *split)
{
    tw_shape padded = tw_tensor_padded_shape(tw_first_operand(call));
    *split = (group_split){
        .input = input,
        .grid = tw_fields_grid(&call->args, "core_grid", (tw_grid){1, 1}),
        .batches = padded.dims[0],
        .groups = tw_fields_int(&call->args, "num_groups"),
        .matrix = {padded.dims[0] * padded.dims[2], padded.dims[3]},
        .untilizes = layout == TW_ROW_MAJOR,
        .welford = tw_fields_flag(&call->args, "use_welford"),
    };
    TW_NEED(call, padded.dims[1] == 1,
            "input tensor shape[1] must be 1; reshape it to [N, 1, "
            "H * W, C]");
    TW_NEED(call, padded.dims[3] % split->groups == 0,
            "channel must be divisible by num_groups, with its padding to %" PRId64,
            padded.dims[3]);
    split->group_size = padded.dims[3] / split->groups;
    TW_TRY(tw_memory_is_sharded(&input->memory) ? split_shards(call, split)
                                                : split_interleaved(call, split));
    /* The offsets within a tile repeat after 32 groups. */
    int64_t starts = tw_min(split->core_width / split->group_size, TW_TILE_SIZE);
    for (int64_t group = 0; group < starts; group++) {
        int64_t end = group * split->group_size % TW_TILE_SIZE + split->group_size;
        split->block_width = tw_max(split->block_width, tw_div_up(end, TW_TILE_SIZE));
    }
    if (!tw_shape_equal(&padded, &input->shape))
        return tw_call_warn(call, "a card counts the padding of %s as values",
                            tw_spec_text(input).text);
    return TW_OK;
}

/* Circular buffers */

static tw_status charge_shards(tw_call *call, const group_split *split)
{
    const tw_memory_config *shards = &split->input->memory;
    int64_t wide = tw_div_up(split->core_width, TW_TILE_SIZE), tile = TW_BFLOAT16_TILE;
    int64_t shard = shards->shard_height / TW_TILE_SIZE * wide * tile;
    int64_t negative = tw_norm_tile_bytes(call, "negative_mask");
    const tw_norm_buffer buffers[] = {
        {"tiled input", shard},
        {"tiled output", (split->untilizes && !negative) * shard},
        {"constants", 4 * tile},
        {"weight", wide * tw_norm_tile_bytes(call, "weight")},
        {"bias", wide * tw_norm_tile_bytes(call, "bias")},
        {"masks", 2 * split->block_width * (tw_norm_tile_bytes(call, "input_mask") + negative)},
        {"repacked rows", (split->core_width % TW_TILE_SIZE != 0) * 2L * wide * tile},
        {"one group", split->block_height * split->block_width * tile},
        {"statistics", (split->welford ? 7 : 4) * tile},
        {0},
    };
    return tw_norm_run_program(call, shards->cores,
                               "they grow with the shards; use more cores, pass a negative_mask, "
                               "or keep the input in DRAM",
                               buffers);
}

static tw_status charge_blocks(tw_call *call, const group_split *split)
{
    enum {
        VALUES_IN_A_BLOCK = 256 * 256,
        MOST_BLOCKS = 256
    };
    int64_t blocks = (int64_t)tw_fields_number(&call->args, "num_out_blocks", 1);
    int64_t columns = split->matrix.width / split->core_width;
    int64_t cores = split->grid.x / columns * columns * split->grid.y;
    TW_NEED(call, blocks > 0 || blocks == -1, "num_out_blocks must be positive, or -1 to choose");
    if (blocks == -1) {
        int64_t batch = split->matrix.height / split->batches * split->matrix.width;
        for (blocks = 1; blocks < tw_min(batch / (VALUES_IN_A_BLOCK * cores), MOST_BLOCKS);)
            blocks *= 2;
    }
    int64_t wide = split->core_width / TW_TILE_SIZE, tile = TW_BFLOAT16_TILE;
    int64_t block = split->block_height / blocks * split->block_width * tile;
    int64_t sharers = tw_max(split->row_cores / split->batches, 1);
    const tw_norm_buffer buffers[] = {
        {"input", 2 * block},
        {"output", (1 + split->untilizes) * block},
        {"constants", 3 * tile},
        {"weight", wide * tw_norm_tile_bytes(call, "weight")},
        {"bias", wide * tw_norm_tile_bytes(call, "bias")},
        {"mask", 2 * split->block_width * tw_norm_tile_bytes(call, "input_mask")},
        {"intermediates", (split->welford ? 3 : 4) * block},
        {"statistics", ((split->welford ? 6 : 5) + 2 * sharers) * tile},
        {0},
    };
    return tw_norm_run_program(call, tw_cores_of_grid(split->grid),
                               "raise num_out_blocks, or use more cores", buffers);
}

/* Operands */

/* Whether each group's first row marks its channels, from their place in a tile. */
static bool mask_suits(const group_split *split, const tw_view *mask, float inside)
{
    int64_t per_core = split->core_width / split->group_size;
    for (int64_t group = 0; group < split->groups; group++) {
        int64_t start = group % per_core * split->group_size % TW_TILE_SIZE;
        for (int64_t first = 0; first < mask->shape.dims[3]; first += TW_TILE_SIZE) {
            float buffer[TW_TILE_SIZE];
            tw_block block = {tw_view_locate(mask, 2, group) + first, 1, 0, TW_TILE_SIZE, 1};
            const float *values = tw_block_read(mask, &block, TW_FLOATS, buffer);
            for (int64_t i = 0; i < TW_TILE_SIZE; i++) {
                bool is_inside = first + i >= start && first + i < start + split->group_size;
                if (values[i] != (is_inside ? inside : 1 - inside))
                    return false;
            }
        }
    }
    return true;
}

/* A card finds the groups by the masks. Here they are only checked. */
static tw_status check_mask(tw_call *call, const group_split *split, const char *name, float inside)
{
    const tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    if (!tensor)
        return TW_OK;
    TW_TRY(tw_need_operand_layout(call, name, TW_TILED));
    tw_shape padded = tw_spec_padded_shape(&tensor->spec);
    tw_shape wanted = TW_SHAPE(tw_max(padded.dims[0], 1), split->groups, TW_TILE_SIZE,
                               split->block_width * TW_TILE_SIZE);
    TW_NEED(call, tw_shape_equal(&padded, &wanted),
            "%s must match number of groups and have the same width as block_wt * TILE_WIDTH: it "
            "is %s, not %s",
            name, tw_shape_text(&padded).text, tw_shape_text(&wanted).text);
    tw_view mask;
    TW_TRY(tw_operand_view(call, name, NULL, &mask));
    if (call->is_dry || mask_suits(split, &mask, inside))
        return TW_OK;
    return tw_call_warn(call,
                        "%s does not mark the groups, so a card would give other values; make it "
                        "for %" PRId64 " cores across the channels",
                        name, split->matrix.width / split->core_width);
}

static tw_status check_operands(tw_call *call, const group_split *split)
{
    const tw_fields *args = &call->args;
    TW_TRY(check_mask(call, split, "input_mask", 1));
    TW_TRY(check_mask(call, split, "negative_mask", 0));
    TW_NEED(call,
            !tw_fields_has(args, "negative_mask") ||
                (tw_memory_is_sharded(&split->input->memory) &&
                 split->input->layout == TW_ROW_MAJOR && split->untilizes),
            "Negative mask support is only available for sharded input tensors, with input and "
            "output in ROW_MAJOR layout");
    TW_NEED(call, split->welford || !tw_fields_has(args, "reciprocals"),
            "Reciprocals tensor can only be provided when use_welford is True");
    TW_TRY(tw_need_operand_dtype(call, "reciprocals", TW_TAKES_FLOAT32));
    if (!tw_fields_has(args, "input_mask"))
        TW_TRY(tw_call_warn(call, "a card needs an input_mask; see create_group_norm_input_mask"));
    if (tw_fields_dtype(args, "dtype", TW_BFLOAT16) != TW_BFLOAT16)
        TW_TRY(tw_call_warn(call, "dtype has no effect: the result is bfloat16, as on a card"));
    return TW_OK;
}

/* The channels of each core are padded to whole tiles in a weight or a bias. */
static tw_status read_channels(tw_call *call, const group_split *split, const char *name,
                               tw_view *view)
{
    TW_TRY(tw_need_operand_layout(call, name, TW_ROW_MAJOR));
    TW_TRY(tw_need_operand_dtype(call, name, TW_TAKES_BFLOAT16));
    TW_TRY(tw_operand_view(call, name, NULL, view));
    if (!tw_view_is_present(view))
        return TW_OK;
    int64_t cores = split->matrix.width / split->core_width, count = tw_shape_count(&view->shape);
    int64_t padded = tw_round_up(split->core_width, TW_TILE_SIZE);
    TW_NEED(call, tw_shape_back(&view->shape, -1) == TW_TILE_SIZE && count >= cores * padded,
            "the inner dimension of %s must be TILE_WIDTH (32), with %" PRId64 " rows, but it is "
            "%s; make it with create_group_norm_weight_bias_rm for %" PRId64 " cores",
            name, cores * padded / TW_TILE_SIZE, tw_shape_text(&view->shape).text, cores);
    if (count > cores * padded)
        TW_TRY(tw_call_warn(call,
                            "%s was padded for more than %" PRId64 " cores across the "
                            "channels, and is misread here as on a card",
                            name, cores));
    TW_TRY(tw_call_reshape_view(call, view, &TW_SHAPE(count)));
    *view = tw_view_slice(view, 0, 0, cores * padded, 1);
    TW_TRY(tw_call_reshape_view(call, view, &TW_SHAPE(cores, padded)));
    *view = tw_view_slice(view, 1, 0, split->core_width, 1);
    TW_TRY(tw_call_reshape_view(call, view, &TW_SHAPE(split->matrix.width)));
    *view = tw_view_slice(view, 0, 0, split->input->shape.dims[3], 1);
    return TW_OK;
}

/* Values */

/* The mean over each group, as [N, 1, 1, C]. Rows go first, since they are read in long runs. */
static tw_status group_mean(tw_call *call, const tw_view *x, const tw_view *centres, int64_t groups,
                            tw_view *mean)
{
    tw_view channels;
    TW_TRY(tw_mean_over(call, x, centres, 1 << 2, &channels));
    tw_shape flat = channels.shape, grouped = TW_SHAPE(flat.dims[0], groups, flat.dims[3] / groups);
    TW_TRY(tw_call_reshape_view(call, &channels, &grouped));
    TW_TRY(tw_mean_over(call, &channels, NULL, 1 << 2, mean));
    *mean = tw_view_broadcast(mean, &grouped);
    return tw_call_reshape_view(call, mean, &flat);
}

static tw_status compute(tw_call *call, const group_split *split, tw_tensor *result)
{
    tw_view x, weight, bias, mean, variance;
    TW_TRY(tw_operand_view(call, "input_tensor", NULL, &x));
    TW_TRY(read_channels(call, split, "weight", &weight));
    TW_TRY(read_channels(call, split, "bias", &bias));
    TW_TRY(group_mean(call, &x, NULL, split->groups, &mean));
    TW_TRY(group_mean(call, &x, &mean, split->groups, &variance));
    return tw_norm_by_moments(call, &x, &mean, &variance,
                              tw_fields_number(&call->args, "epsilon", 0), &weight, &bias, result);
}

static tw_status place_result(tw_call *call, tw_tensor *input, tw_layout layout,
                              tw_tensor **out_result)
{
    bool is_sharded = tw_memory_is_sharded(&input->spec.memory);
    if (tw_fields_flag(&call->args, "inplace")) {
        TW_NEED(call, input->spec.layout == TW_ROW_MAJOR && layout == TW_ROW_MAJOR,
                "In-place operation not supported: Tile layout requires non-inplace tensors; "
                "pass inplace=False");
        TW_NEED(call, is_sharded,
                "inplace groupnorm not supported for unsharded tensors; pass inplace=False");
        input->buffer->is_dry |= call->is_dry;
        *out_result = input;
        return TW_OK;
    }
    tw_spec spec = {input->spec.dtype, input->spec.shape, layout, .memory = tw_dram};
    if (tw_fields_has(&call->args, "memory_config"))
        tw_call_place(call, &input->spec, &spec);
    TW_NEED(call, !is_sharded || spec.memory.buffer != TW_DRAM,
            "Only L1 buffers can have an associated circular buffer: the result of a sharded "
            "input cannot be in DRAM; pass the input's memory_config");
    return tw_call_create(call, &spec, out_result);
}

static tw_status group_norm(tw_call *call)
{
    tw_tensor *input = tw_first_operand(call), *result;
    const tw_spec *spec = &input->spec;
    int64_t groups = tw_fields_int(&call->args, "num_groups");
    tw_layout layout = (tw_layout)tw_fields_enum(&call->args, "output_layout", spec->layout);
    TW_NEED(call, tw_fields_has(&call->args, "core_grid"),
            "Automatic grid size determination is not supported; pass core_grid");
    TW_NEED(call, spec->memory.layout != TW_WIDTH_SHARDED,
            "Input tensor cannot be width-sharded; shard it by height or block");
    TW_NEED(call, spec->shape.rank == 4, "Input tensor must have rank 4, but it is %s",
            tw_shape_text(&spec->shape).text);
    TW_NEED(call, groups > 0 && spec->shape.dims[3] % groups == 0,
            "Number of channels (%" PRId64 ") must be divisible by the number of groups "
            "(%" PRId64 ")",
            spec->shape.dims[3], groups);
    TW_NEED(call, tw_spec_matrix(spec).height % TW_TILE_SIZE == 0,
            "The product of NHW dimensions must be divisible by the tile size, in %s",
            tw_shape_text(&spec->shape).text);
    if (tw_shape_count(&spec->shape) == 0) {
        TW_TRY(tw_call_create(call, spec, &result));
        return tw_call_return(call, result);
    }

    group_split split;
    TW_TRY(tw_need_operand_dtype(call, "input_tensor", TW_TAKES_BFLOAT16));
    TW_TRY(plan_split(call, spec, layout, &split));
    TW_TRY(check_operands(call, &split));
    TW_TRY(place_result(call, input, layout, &result));
    TW_TRY(tw_memory_is_sharded(&spec->memory) ? charge_shards(call, &split)
                                               : charge_blocks(call, &split));
    TW_TRY(compute(call, &split, result));
    return tw_call_return(call, result);
}

const tw_ttnn_op tw_group_norm_ops[] = {
    {"group_norm",
     "Tensor input_tensor, *, size num_groups, float epsilon=1e-12, Tensor? input_mask=None, "
     "Tensor? weight=None, Tensor? bias=None, Tensor? reciprocals=None, "
     "MemoryConfig? memory_config=None, DataType? dtype=None, Grid? core_grid=None, "
     "bool? inplace=True, Layout? output_layout=None, int? num_out_blocks=None, "
     "ComputeKernelConfig? compute_kernel_config=None, Tensor? negative_mask=None, "
     "bool use_welford=False",
     group_norm,
     .doc = "Normalises each group of channels of [N, 1, H * W, C] over its image. The mask, the "
            "weight and the bias come from the create_group_norm functions."},
    {0},
};
