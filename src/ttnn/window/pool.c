/* Pools work on bfloat16 in L1, all at once, and give [1, 1, N * H * W, C]. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ttnn/window/sliding.h"

enum {
    FACE_SIZE = 16
};

typedef struct pool {
    tw_sliding sliding;
    tw_pool2d_params params;
    tw_dtype dtype;
    tw_layout layout;
} pool;

/* An average whose divisor differs from window to window. */
static bool has_varying_divisor(const pool *p)
{
    const tw_window *window = &p->sliding.window;
    bool is_padded = false, overhangs = false;
    for (int axis = 0; axis < 2; axis++) {
        int64_t padding = window->pad_before[axis] + window->pad_after[axis];
        int64_t reach = (p->sliding.output[axis] - 1) * window->stride[axis] + window->size[axis];
        is_padded |= padding > 0;
        overhangs |= reach > p->sliding.input[axis] + padding;
    }
    return p->params.average && !p->params.divisor &&
           (overhangs || (is_padded && !p->params.count_padding));
}

static tw_circular_buffers buffers_of(const pool *p, const tw_split *split)
{
    int64_t tile = tw_full_tile_bytes(TW_BFLOAT16);
    int64_t window = p->sliding.window.size[0] * p->sliding.window.size[1];
    int64_t tiles = tw_div_up(tw_div_up(p->sliding.channels, split->channel_cores), TW_TILE_SIZE);
    int64_t leftover = p->sliding.channels / split->channel_cores % TW_TILE_SIZE;
    bool is_large = window > (leftover > 0 && leftover <= FACE_SIZE ? FACE_SIZE : TW_TILE_SIZE);
    int64_t tiles_at_once = tw_min(tiles, p->params.average && is_large ? 4 : 8);
    int64_t rows = window <= FACE_SIZE ? window : TW_TILE_SIZE;

    tw_circular_buffers buffers = {.cores = split->cores, .cure = "pool fewer images at once"};
    tw_circular_buffers_add(&buffers, "scalars", (has_varying_divisor(p) ? 4 : 2) * tile);
    tw_circular_buffers_add(&buffers, "clear value", tile);
    /* Two readers, each with two pages. */
    tw_circular_buffers_add(&buffers, "windows",
                            4 * tw_div_up(tiles_at_once * rows, TW_TILE_SIZE) * tile);
    if (p->layout == TW_TILED)
        tw_circular_buffers_add(&buffers, "untiled output", tiles * tile);
    return buffers;
}

static tw_split split_for(const pool *p, const tw_spec *input, tw_memory_layout scheme,
                          tw_grid grid)
{
    tw_grid limits = tw_split_limits(scheme, false, grid);
    bool has_tiles = input->layout == TW_TILED || p->layout == TW_TILED;
    int64_t rows =
        tw_div_up(tw_sliding_output_rows(&p->sliding), p->layout == TW_TILED ? TW_TILE_SIZE : 1);
    int64_t columns = tw_div_up(p->sliding.channels, has_tiles ? TW_TILE_SIZE : FACE_SIZE);
    int64_t blocks =
        scheme == TW_BLOCK_SHARDED ? tw_div_up(p->sliding.channels, TW_TILE_SIZE) : columns;
    int64_t channel_cores = limits.x;
    while (columns % channel_cores || blocks % channel_cores)
        channel_cores--;
    return tw_split_make(scheme, false, tw_busy_cores(rows, limits.y, 1), channel_cores, grid);
}

static tw_spec output_of(const pool *p, const tw_split *split, int64_t row_unit)
{
    tw_matrix size = {tw_sliding_output_rows(&p->sliding), p->sliding.channels};
    tw_matrix unit = p->layout == TW_TILED ? (tw_matrix){TW_TILE_SIZE, TW_TILE_SIZE}
                                           : (tw_matrix){row_unit, FACE_SIZE};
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
        int64_t bytes = tw_ledger_bank_bytes(ledger, &output) +
                        tw_circular_buffers_bytes(&buffers, &ledger->card);
        if (bytes < least) {
            least = bytes;
            best = split;
        }
    }
    return best;
}

static tw_status lay_out(tw_call *call, const pool *p, const tw_spec *input,
                         tw_sliding_tensors *out_tensors)
{
    const tw_ledger *ledger = &call->device->ledger;
    int scheme = tw_fields_enum(&call->args, "applied_shard_scheme", -1);
    tw_sliding_tensors tensors = {.input = *input};
    if (tw_memory_is_sharded(&input->memory)) {
        if (scheme >= 0)
            return tw_refuse(call, "A sharding scheme should not be specified for a sharded input "
                                   "tensor");
        if (input->memory.column_major)
            return tw_refuse(call, "Only row major orientation is supported for input_tensor");
        tensors.split = tw_split_of(&input->memory);
        tensors.frees_input = tw_fields_flag(&call->args, "deallocate_input");
    } else {
        if (scheme == TW_INTERLEAVED)
            return tw_refuse(call,
                             "Only height, width, or block sharding strategies are supported");
        tensors.split = scheme < 0
                            ? choose_split(p, input, ledger)
                            : split_for(p, input, (tw_memory_layout)scheme, ledger->card.grid);
        tw_matrix size = {tw_sliding_input_rows(&p->sliding), p->sliding.channels};
        tw_matrix unit =
            input->layout == TW_TILED ? (tw_matrix){TW_TILE_SIZE, TW_TILE_SIZE} : (tw_matrix){1, 8};
        tensors.input = tw_split_spec(&tensors.split, input->dtype, input->layout, size, unit);
        tensors.reshards = true;
    }
    tensors.moves_halo = tw_fields_flag(&call->args, "reallocate_halo_output") ||
                         tw_fields_flag(&call->args, "reallocate_output");
    tensors.output = output_of(p, &tensors.split, 1);
    tensors.halo = tw_sliding_halo(&p->sliding, &tensors.split, &tensors.input, &tensors.output);
    *out_tensors = tensors;
    return TW_OK;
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
    if (tw_shape_back(&input->shape, -1) != p->sliding.channels)
        return tw_refuse(call,
                         "Input tensor shape %s does not match expected shape: it must have "
                         "%" PRId64 " channels, last",
                         tw_shape_text(&input->shape).text, p->sliding.channels);
    return TW_OK;
}

static tw_status run_pool(tw_call *call, pool *p, const tw_op_def *op, const void *params)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor"), *halo, *result;
    p->dtype = tw_fields_dtype(&call->args, "dtype", TW_BFLOAT16);
    p->layout = (tw_layout)tw_fields_enum(&call->args, "output_layout", TW_ROW_MAJOR);
    TW_TRY(check_formats(call, p, &input->spec));
    TW_TRY(tw_spec_check(&(tw_spec){.dtype = p->dtype, .layout = p->layout}, call->err));
    tw_view view;
    TW_TRY(tw_sliding_view(call, &p->sliding, input, &view));

    tw_sliding_tensors tensors;
    TW_TRY(lay_out(call, p, &input->spec, &tensors));
    TW_TRY(tw_sliding_charge_tables(call, &tensors.split));
    TW_TRY(tw_sliding_allocate(call, &tensors, input, &view, &halo, &result));
    tw_circular_buffers buffers = buffers_of(p, &tensors.split);
    TW_TRY(tw_call_run_program(call, &buffers));
    TW_TRY(tw_call_compute(call, op, &(tw_op_args){params, &view, 1}, result));

    tw_spec spec = result->spec;
    tw_call_place(call, &tensors.output, &spec);
    TW_TRY(tw_call_convert(call, result, &spec, &result));
    return tw_call_return(call, result);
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
    TW_TRY(tw_sliding_read_window(call, p.params.ceil_mode, &p.sliding));

    const tw_window *window = &p.sliding.window;
    for (int axis = 0; axis < 2; axis++)
        if (tw_max(window->pad_before[axis], window->pad_after[axis]) > window->size[axis] / 2)
            return tw_refuse(call, "Padding should not exceed half of kernel size");
    p.params.window = *window;
    return run_pool(call, &p, &tw_op_pool2d, &p.params);
}

/* A card turns this into one fixed window, which is the same thing only if the sizes divide. */
static tw_status adaptive_pool(tw_call *call)
{
    pool p = {.params.average = *(const bool *)call->op->variant};
    TW_TRY(tw_sliding_read_images(call, "input_h", "input_w", "channels", &p.sliding));
    tw_adaptive_pool2d_params params = {.average = p.params.average};
    tw_window *window = &p.sliding.window;
    bool divides = true;
    for (int axis = 0; axis < 2; axis++) {
        int64_t input = p.sliding.input[axis];
        int64_t output = tw_fields_get(&call->args, "output_size")->list.items[axis].integer;
        if (output < 1 || output > input)
            return tw_refuse(call, "output_size must be from 1 to the input's size");
        params.output_size[axis] = p.sliding.output[axis] = output;
        window->stride[axis] = input / output;
        window->size[axis] = input - (output - 1) * window->stride[axis];
        window->dilation[axis] = 1;
        divides &= input % output == 0;
    }
    if (!divides)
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
#define ADAPTIVE IMAGES "Pair output_size, " PLACEMENT "bool reallocate_output=True"
#define COMPUTE ", ComputeKernelConfig? compute_kernel_config=None"

static const bool maximum = false, average = true;

const tw_ttnn_op tw_pool_ops[] = {
    {"max_pool2d",
     WINDOW "size[] dilation, bool ceil_mode=False, " PLACEMENT FORMAT
            ", Unsupported return_indices=False",
     window_pool, &maximum},
    {"avg_pool2d",
     WINDOW "bool ceil_mode=False, bool count_include_pad=True, "
            "int? divisor_override=None, " PLACEMENT FORMAT COMPUTE,
     window_pool, &average},
    {"adaptive_max_pool2d", ADAPTIVE, adaptive_pool, &maximum},
    {"adaptive_avg_pool2d", ADAPTIVE COMPUTE, adaptive_pool, &average},
    {0},
};
