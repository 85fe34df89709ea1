/* Pools work on bfloat16 in L1, all at once, and give [1, 1, N * H * W, C]. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ops/images.h"
#include "ttnn/window/halo.h"

enum {
    MOST_INDEXED_TAPS = 9
};

typedef struct pool {
    tw_sliding sliding;
    tw_pool2d_params params;
    tw_dtype dtype;
    tw_layout layout;
    bool returns_indices;
} pool;

/* An average whose divisor differs from window to window. */
static bool has_varying_divisor(const pool *p)
{
    const tw_sliding *sliding = &p->sliding;
    return p->params.average && !p->params.divisor &&
           (sliding->overhang[0] || sliding->overhang[1] ||
            (tw_window_is_padded(&sliding->window) && !p->params.count_padding));
}

/* How many of a window's taps along one axis count towards its average. */
static int64_t counted_taps(const pool *p, int axis, int64_t position)
{
    const tw_window *window = &p->sliding.window;
    int64_t start = position * window->stride[axis] - window->pad_before[axis];
    int64_t end = start + window->size[axis], side = p->sliding.input[axis];
    if (p->params.count_padding)
        return tw_min(end, side + window->pad_after[axis]) - start;
    return tw_max(tw_min(end, side) - tw_max(start, 0), 0);
}

/* Three entries for each run of outputs with one divisor, on the core that has the most runs. */
static int64_t divisor_table_entries(const pool *p, int64_t outputs_per_core)
{
    const int64_t *sides = p->sliding.output;
    int64_t outputs = tw_round_up(tw_sliding_output_rows(&p->sliding), outputs_per_core);
    int64_t most = 0, runs = 0, last = 0;
    for (int64_t at = 0; at < outputs; at++) {
        int64_t divisor =
            counted_taps(p, 0, at / sides[1] % sides[0]) * counted_taps(p, 1, at % sides[1]);
        runs = at % outputs_per_core == 0 ? 1 : runs + (divisor != last);
        most = tw_max(most, runs);
        last = divisor;
    }
    return 3 * most;
}

static tw_circular_buffers buffers_of(const pool *p, const tw_split *split)
{
    int64_t tile = tw_full_tile_bytes(TW_BFLOAT16);
    int64_t window = p->sliding.window.size[0] * p->sliding.window.size[1];
    int64_t tiles = tw_div_up(tw_div_up(p->sliding.channels, split->channel_cores), TW_TILE_SIZE);
    int64_t leftover = p->sliding.channels / split->channel_cores % TW_TILE_SIZE;
    bool is_large =
        window > (leftover > 0 && leftover <= TW_FACE_SIZE ? TW_FACE_SIZE : TW_TILE_SIZE);
    int64_t tiles_at_once = tw_min(tiles, p->returns_indices              ? 1
                                          : p->params.average && is_large ? 4
                                                                          : 8);
    int64_t rows = window <= TW_FACE_SIZE ? window : TW_TILE_SIZE;

    tw_circular_buffers buffers = {.cores = split->cores, .cure = "pool fewer images at once"};
    tw_circular_buffers_add(&buffers, "scalars", (has_varying_divisor(p) ? 4 : 2) * tile);
    tw_circular_buffers_add(&buffers, "clear value", tile);
    /* Two readers, each with two pages. */
    tw_circular_buffers_add(&buffers, "windows",
                            4 * tw_div_up(tiles_at_once * rows, TW_TILE_SIZE) * tile);
    if (p->returns_indices)
        tw_circular_buffers_add(&buffers, "indices", 6 * tile);
    if (p->layout == TW_TILED)
        tw_circular_buffers_add(&buffers, "untiled output", tiles * tile);
    return buffers;
}

static tw_split split_for(const pool *p, const tw_spec *input, tw_memory_layout scheme,
                          tw_grid grid)
{
    bool has_tiles = input->layout == TW_TILED || p->layout == TW_TILED;
    tw_split_request request = {
        .scheme = scheme,
        .pixels = tw_sliding_output_rows(&p->sliding),
        .in_channels = p->sliding.channels,
        .out_channels = p->sliding.channels,
        .unit = {p->layout == TW_TILED ? TW_TILE_SIZE : 1, has_tiles ? TW_TILE_SIZE : TW_FACE_SIZE},
        .block_unit = TW_TILE_SIZE,
    };
    return tw_split_choose(&request, grid);
}

static tw_spec output_of(const pool *p, const tw_split *split, int64_t row_unit)
{
    tw_matrix size = {tw_sliding_output_rows(&p->sliding), p->sliding.channels};
    tw_matrix unit = p->layout == TW_TILED ? TW_TILE_UNIT : (tw_matrix){row_unit, TW_FACE_SIZE};
    return tw_split_spec(split, p->dtype, p->layout, size, unit);
}

/* As upstream does, it weighs only the output and the circular buffers. */
static tw_split choose_split(const pool *p, const tw_spec *input, const tw_ledger *ledger)
{
    tw_split best = {0};
    int64_t least = INT64_MAX;
    for (tw_memory_layout scheme = TW_HEIGHT_SHARDED; scheme <= TW_BLOCK_SHARDED; scheme++) {
        tw_split split = split_for(p, input, scheme, ledger->card.grid);
        tw_spec output = output_of(p, &split, TW_TILE_SIZE);
        tw_circular_buffers buffers = buffers_of(p, &split);
        int64_t bytes = (p->returns_indices ? 2 : 1) * tw_ledger_bank_bytes(ledger, &output) +
                        tw_circular_buffers_bytes(&buffers, &ledger->card);
        if (bytes < least) {
            least = bytes;
            best = split;
        }
    }
    return best;
}

/* Gives the input itself if it is sharded, or else a copy that is. */
static tw_status replay_sharding(tw_call *call, const pool *p, tw_tensor *input,
                                 tw_tensor **out_shards)
{
    const tw_ledger *ledger = &call->device->ledger;
    const tw_spec *spec = &input->spec;
    int scheme = tw_fields_enum(&call->args, "applied_shard_scheme", -1);
    if (tw_has_image_shards(spec)) {
        if (scheme >= 0)
            return tw_refuse(call, "A sharding scheme should not be specified for a sharded input "
                                   "tensor");
        if (spec->memory.column_major)
            return tw_refuse(call, "Only row major orientation is supported for input_tensor");
        *out_shards = input;
        return TW_OK;
    }
    if (scheme >= 0 && !tw_is_image_scheme(scheme))
        return tw_refuse(call, "Only height, width, or block sharding strategies are supported");
    tw_split split = scheme < 0 ? choose_split(p, spec, ledger)
                                : split_for(p, spec, (tw_memory_layout)scheme, ledger->card.grid);
    tw_matrix size = {tw_sliding_input_rows(&p->sliding), p->sliding.channels};
    tw_spec shards = tw_split_spec(&split, spec->dtype, spec->layout, size,
                                   spec->layout == TW_TILED ? TW_TILE_UNIT : (tw_matrix){1, 8});
    return tw_replay_copy(call, input, &shards, out_shards);
}

/* Places the values and, if asked for, their indices. If the caller's tensor is freed on the way,
 * `view` is moved to a copy of it. */
static tw_status replay(tw_call *call, const pool *p, tw_tensor *input, tw_view *view,
                        tw_tensor *out_results[2])
{
    const tw_fields *args = &call->args;
    tw_tensor *shards, *halo;
    TW_TRY(replay_sharding(call, p, input, &shards));
    tw_split split = tw_split_of(&shards->spec.memory);
    tw_spec output = output_of(p, &split, 1);
    int64_t each = output.memory.shard_height;
    TW_TRY(tw_replay_halo(call, &p->sliding, &shards->spec, each, false, &halo));
    if (tw_fields_flag(args, "deallocate_input") ||
        (shards != input && input->spec.memory.buffer == TW_DRAM)) {
        if (shards == input)
            TW_TRY(tw_detach_view(call, view));
        tw_tensor_deallocate(shards, true);
    }
    if (tw_fields_flag(args, "reallocate_halo_output") || tw_fields_flag(args, "reallocate_output"))
        TW_TRY(tw_replay_move(call, &halo));

    TW_TRY(tw_call_create(call, &output, &out_results[0]));
    if (p->returns_indices) {
        output.dtype = TW_UINT16;
        TW_TRY(tw_call_create(call, &output, &out_results[1]));
    }
    tw_digest key = tw_replay_key("pool", &halo->spec, &output);
    key = tw_digest_add(tw_digest_add(key, &p->sliding, sizeof p->sliding), &p->params,
                        sizeof p->params);
    tw_circular_buffers buffers = buffers_of(p, &split);
    tw_index_tables tables = {{tw_window_table_entries(&p->sliding, each, (int64_t[]){each, 0})}};
    /* Only a real card's L1 bounds the work of sizing this one. */
    if (has_varying_divisor(p) && !tw_program_is_cached(call, key) &&
        call->device->ledger.card.l1_size != TW_UNLIMITED)
        tables.entries[1] = divisor_table_entries(p, each);
    TW_TRY(tw_replay_program(call, key, &buffers, &tables));
    TW_TRY(tw_replay_placement(call, &out_results[0]));
    return p->returns_indices ? tw_replay_placement(call, &out_results[1]) : TW_OK;
}

static tw_status check_formats(tw_call *call, const pool *p, const tw_spec *input)
{
    if (input->dtype != TW_BFLOAT16 && !tw_dtype_is_block(input->dtype))
        return tw_refuse(call,
                         "Only BFLOAT16 supported for now, but input_tensor is %s; convert it "
                         "with ttnn.typecast",
                         tw_dtype_name(input->dtype));
    if (p->dtype != TW_BFLOAT16 && !tw_dtype_is_block(p->dtype))
        return tw_refuse(call, "Currently only BFLOAT16, BFLOAT8_B, and BFLOAT4_B output data "
                               "formats are supported");
    if (tw_dtype_is_block(input->dtype) &&
        tw_shape_back(&input->shape, -2) != tw_sliding_input_rows(&p->sliding))
        return tw_refuse(call,
                         "For block format inputs only flattened format is supported; reshape "
                         "input_tensor to [1, 1, N * H * W, C]");
    if (input->shape.rank != 4 || tw_shape_back(&input->shape, -1) != p->sliding.channels)
        return tw_refuse(call,
                         "Input tensor shape %s does not match expected shape: it must have "
                         "4 dimensions and %" PRId64 " channels, last",
                         tw_shape_text(&input->shape).text, p->sliding.channels);
    return TW_OK;
}

static tw_status check_indices(tw_call *call, const pool *p)
{
    const tw_sliding *sliding = &p->sliding;
    if (sliding->input[0] * sliding->input[1] > UINT16_MAX)
        return tw_refuse(call, "Input HW %" PRId64 " will overflow uint16 indices max 65535",
                         sliding->input[0] * sliding->input[1]);
    if (sliding->window.size[0] * sliding->window.size[1] > MOST_INDEXED_TAPS)
        return tw_refuse(call, "only kernel sizes less than or equal to 9 are supported with "
                               "return_indices, counting all of the window's pixels");
    if (p->layout != TW_ROW_MAJOR)
        return tw_refuse(call, "Only ROW_MAJOR supported when return_indices is true");
    return TW_OK;
}

static tw_status run_pool(tw_call *call, pool *p, const tw_op_def *op, const void *params)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor"), *results[2];
    p->dtype = tw_fields_dtype(&call->args, "dtype", TW_BFLOAT16);
    p->layout = (tw_layout)tw_fields_enum(&call->args, "output_layout", TW_ROW_MAJOR);
    p->returns_indices = tw_fields_flag(&call->args, "return_indices");
    TW_TRY(check_formats(call, p, &input->spec));
    TW_TRY(tw_spec_check(&(tw_spec){.dtype = p->dtype, .layout = p->layout}, call->err));
    if (p->returns_indices)
        TW_TRY(check_indices(call, p));
    tw_view view;
    TW_TRY(tw_sliding_view(call, &p->sliding, input, &view));
    TW_TRY(replay(call, p, input, &view, results));

    call->results->is_list = p->returns_indices;
    for (int i = 0; i < (p->returns_indices ? 2 : 1); i++) {
        TW_TRY(tw_call_compute(call, i ? &tw_op_max_pool2d_indices : op,
                               &(tw_op_args){params, &view, 1}, results[i]));
        TW_TRY(tw_call_return(call, results[i]));
    }
    return TW_OK;
}

static tw_status window_pool(tw_call *call)
{
    const tw_fields *args = &call->args;
    pool p = {.params = {.average = *(const bool *)call->op->variant,
                         .ceil_mode = tw_fields_flag(args, "ceil_mode"),
                         .count_padding = tw_fields_flag(args, "count_include_pad")}};
    int64_t divisor = tw_fields_int(args, "divisor_override");
    if (tw_fields_has(args, "divisor_override") &&
        (divisor == 0 || divisor < INT32_MIN || divisor > INT32_MAX))
        return tw_refuse(call, "divisor_override must be a 32-bit integer other than zero");
    p.params.divisor = (int32_t)divisor;
    TW_TRY(tw_sliding_read_images(call, "input_h", "input_w", "channels", &p.sliding));
    TW_TRY(tw_read_window(call, &p.sliding.window));
    TW_TRY(tw_sliding_finish(call, p.params.ceil_mode, &p.sliding));
    if (tw_fields_has(args, "in_place_halo"))
        TW_TRY(tw_call_warn(call, "in_place_halo has no effect, and tt-metal of 2025-11-10 refuses "
                                  "it; leave it out"));

    const tw_window *window = &p.sliding.window;
    for (int axis = 0; axis < 2; axis++)
        if (tw_max(window->pad_before[axis], window->pad_after[axis]) > window->size[axis] / 2)
            return tw_refuse(call, "Padding should not exceed half of kernel size");
    p.params.window = *window;
    return run_pool(call, &p, &tw_op_pool2d, &p.params);
}

/* Whether a fixed window covers the same pixels as each adaptive one. */
static bool matches_adaptive(const tw_sliding *sliding, int axis)
{
    const tw_window *window = &sliding->window;
    int64_t input = sliding->input[axis], output = sliding->output[axis];
    for (int64_t i = 0; i < output; i++) {
        int64_t start = i * window->stride[axis] - window->pad_before[axis];
        if (tw_max(start, 0) != i * input / output ||
            tw_min(start + window->size[axis], input) != tw_div_up((i + 1) * input, output))
            return false;
    }
    return true;
}

/* A card turns an adaptive pool into one fixed window: the plain one, or one that is a pixel longer
 * and padded at both ends. If neither matches, this leaves one that gives as many results. */
static bool fit_window(tw_sliding *sliding, int axis)
{
    tw_window *window = &sliding->window;
    int64_t input = sliding->input[axis], output = sliding->output[axis];
    for (int64_t padding = 0; padding < 2; padding++) {
        window->size[axis] = tw_div_up(input, output) + padding;
        window->stride[axis] = input / output + padding;
        window->pad_before[axis] = window->pad_after[axis] = padding;
        if (matches_adaptive(sliding, axis))
            return true;
    }
    window->pad_before[axis] = window->pad_after[axis] = 0;
    window->stride[axis] = input / output;
    window->size[axis] = input - (output - 1) * window->stride[axis];
    return false;
}

static tw_status adaptive_pool(tw_call *call)
{
    pool p = {.params.average = *(const bool *)call->op->variant};
    TW_TRY(tw_sliding_read_images(call, "input_h", "input_w", "channels", &p.sliding));
    tw_adaptive_pool2d_params params = {.average = p.params.average};
    TW_TRY(tw_read_pair(call, "output_size", 1, params.output_size));
    p.sliding.window = TW_UNIT_WINDOW;
    bool fits = true;
    for (int axis = 0; axis < 2; axis++) {
        if (params.output_size[axis] > p.sliding.input[axis])
            return tw_refuse(call, "output_size must be from 1 to the input's size");
        p.sliding.output[axis] = params.output_size[axis];
        fits &= fit_window(&p.sliding, axis);
    }
    if (!fits)
        TW_TRY(tw_call_warn(call, "output_size does not divide the input's size; a card uses one "
                                  "fixed window, and may refuse this or give other values"));
    return run_pool(call, &p, &tw_op_adaptive_pool2d, &params);
}

#define IMAGES "Tensor input_tensor, size batch_size, size input_h, size input_w, size channels, "
#define WINDOW IMAGES "size[] kernel_size, size[] stride, size[] padding, "
#define PLACEMENT                                                                                  \
    "*, MemoryConfig? memory_config=None, TensorMemoryLayout? applied_shard_scheme=None, "         \
    "bool deallocate_input=False, "
#define FORMAT                                                                                     \
    "bool reallocate_halo_output=True, DataType dtype=bfloat16, Layout output_layout=ROW_MAJOR"
#define ADAPTIVE IMAGES "size[] output_size, " PLACEMENT "bool reallocate_output=True"
#define COMPUTE ", ComputeKernelConfig? compute_kernel_config=None"

static const bool maximum = false, average = true;

const tw_ttnn_op tw_pool_ops[] = {
    {"max_pool2d",
     WINDOW "size[] dilation, bool ceil_mode=False, " PLACEMENT FORMAT
            ", bool return_indices=False, bool? in_place_halo=None",
     window_pool, &maximum,
     "The maximum of each window of [N, H, W, C], flat or not, as sharded [1, 1, N * H * W, C]. "
     "With return_indices, also where each lies in its image, as y * W + x."},
    {"avg_pool2d",
     WINDOW "bool ceil_mode=False, bool count_include_pad=True, "
            "int? divisor_override=None, " PLACEMENT FORMAT COMPUTE,
     window_pool, &average,
     "The mean of each window of [N, H, W, C], flat or not, as sharded [1, 1, N * H * W, C]."},
    {"adaptive_max_pool2d", ADAPTIVE, adaptive_pool, &maximum,
     "As max_pool2d, with the windows that give output_size."},
    {"adaptive_avg_pool2d", ADAPTIVE COMPUTE, adaptive_pool, &average,
     "As avg_pool2d, with the windows that give output_size."},
    {0},
};
