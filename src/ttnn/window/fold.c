#include "ttnn/window/fold.h"

#include "base/numbers.h"
#include "ttnn/window/halo.h"

static tw_shape padded_shape(const tw_sliding *images)
{
    return TW_SHAPE(images->batch, tw_sliding_padded_side(images, 0),
                    tw_sliding_padded_side(images, 1), images->channels);
}

static tw_shape folded_shape(const tw_sliding *images)
{
    const int64_t *stride = images->window.stride;
    tw_shape shape = padded_shape(images);
    return TW_SHAPE(shape.dims[0], shape.dims[1] / stride[0], shape.dims[2] / stride[1],
                    shape.dims[3] * stride[0] * stride[1]);
}

static int64_t pixels_of(const tw_shape *shape)
{
    return shape->dims[0] * shape->dims[1] * shape->dims[2];
}

/* What the last program reads: padded rows, and if sharded, whole rows of patches on each core. */
static tw_spec padded_spec(const tw_sliding *images, const tw_spec *input, tw_grid grid)
{
    tw_spec spec = {tw_row_major_dtype(input->dtype), padded_shape(images),
                    .memory = input->memory};
    if (!tw_has_image_shards(input))
        return spec;
    int64_t pixels = pixels_of(&spec.shape), band = images->window.stride[0] * spec.shape.dims[2];
    if (tw_window_is_padded(&images->window))
        spec.memory.shard_height = tw_div_up(pixels, tw_cores_count(&spec.memory.cores));
    spec.memory.shard_width = images->channels;
    if (spec.memory.shard_height % band || spec.memory.layout != TW_HEIGHT_SHARDED)
        spec.memory = tw_split_bands(pixels / band, (tw_matrix){band, images->channels}, grid);
    return spec;
}

tw_spec tw_folded_spec(const tw_sliding *images, const tw_spec *input, tw_grid grid)
{
    tw_spec spec = padded_spec(images, input, grid);
    int64_t patch = images->window.stride[0] * images->window.stride[1];
    spec.shape = folded_shape(images);
    if (spec.memory.buffer != TW_DRAM)
        spec.shape = TW_SHAPE(1, 1, pixels_of(&spec.shape), spec.shape.dims[3]);
    spec.memory.shard_height /= patch;
    spec.memory.shard_width *= patch;
    return spec;
}

static tw_status check_sharding(tw_call *call, const tw_spec *input)
{
    if (!tw_memory_is_sharded(&input->memory) || input->memory.layout == TW_HEIGHT_SHARDED)
        return TW_OK;
    return tw_refuse(call, "fold op does not support non height-sharding, and the input is %s",
                     tw_memory_layout_names[input->memory.layout]);
}

/* Sharded images are padded by a halo. */
static tw_status replay_padding(tw_call *call, const tw_sliding *images, const tw_spec *input,
                                tw_tensor **out_padded)
{
    tw_sliding pixels = *images;
    for (int axis = 0; axis < 2; axis++) {
        pixels.window.size[axis] = pixels.window.stride[axis] = 1;
        pixels.output[axis] = tw_sliding_padded_side(images, axis);
    }
    int64_t each = tw_div_up(tw_sliding_output_rows(&pixels), tw_cores_count(&input->memory.cores));
    return tw_replay_halo(call, &pixels, input, each, false, out_padded);
}

tw_status tw_replay_fold(tw_call *call, const tw_sliding *images, tw_tensor *input,
                         tw_tensor **out_result)
{
    tw_grid grid = call->device->ledger.card.grid;
    tw_spec padded = padded_spec(images, &input->spec, grid);
    tw_spec folded = tw_folded_spec(images, &input->spec, grid);
    tw_tensor *rows = input;
    TW_TRY(check_sharding(call, &input->spec));
    if (tw_has_image_shards(&input->spec) && tw_window_is_padded(&images->window))
        TW_TRY(replay_padding(call, images, &input->spec, &rows));
    if (rows->spec.layout != TW_ROW_MAJOR || !tw_memory_equal(&rows->spec.memory, &padded.memory) ||
        tw_shape_count(&rows->spec.shape) < tw_shape_count(&padded.shape)) {
        tw_tensor *former = rows;
        TW_TRY(tw_replay_copy(call, former, &padded, &rows));
        tw_call_free(call, former);
    }
    TW_TRY(tw_replay_copy(call, rows, &folded, out_result));
    if (!tw_has_image_shards(&folded))
        TW_TRY(tw_call_stream(call, 1, padded.dtype, *out_result));
    tw_call_free(call, rows);
    return TW_OK;
}

/* The amounts go by the axes of [N, H, W, C]. */
static tw_status read_padding(tw_call *call, tw_pad_params *out_pad)
{
    tw_items list = tw_fields_items(&call->args, "padding");
    *out_pad = (tw_pad_params){0};
    if (list.count == 1 && list.items[0].integer == 0)
        return TW_OK;
    if (list.count != 2 && list.count != 4 && list.count != 6)
        return tw_refuse(call, "padding must be (height, width), (top, bottom, left, right), or "
                               "those four and then two for the channels");
    size_t each = list.count == 2 ? 1 : 2;
    for (size_t axis = 0; axis < list.count / each; axis++) {
        out_pad->before[1 + axis] = list.items[axis * each].integer;
        out_pad->after[1 + axis] = list.items[axis * each + each - 1].integer;
    }
    return TW_OK;
}

/* The route through transposes reads one amount for each axis, and pads interleaved images only at
 * the end, to whole tiles. */
static tw_status pad_as_transposes_do(tw_call *call, const tw_shape *shape, bool is_sharded,
                                      tw_pad_params *pad)
{
    if (pad->before[1] != pad->after[1] || pad->before[2] != pad->after[2] || pad->before[3])
        return tw_refuse(call, "use_transpose_as_fold cannot pad unevenly, or before the channels");
    for (int axis = 1; axis < 3 && !is_sharded; axis++) {
        pad->after[axis] =
            tw_round_up(shape->dims[axis] + pad->before[axis], TW_TILE_SIZE) - shape->dims[axis];
        pad->before[axis] = 0;
    }
    return TW_OK;
}

static tw_status describe(tw_call *call, const tw_shape *shape, const tw_pad_params *pad,
                          tw_sliding *out_images)
{
    *out_images = (tw_sliding){.batch = shape->dims[0],
                               .channels = pad->before[3] + shape->dims[3] + pad->after[3],
                               .input = {shape->dims[1], shape->dims[2]},
                               .window = TW_UNIT_WINDOW};
    tw_window *window = &out_images->window;
    for (int axis = 0; axis < 2; axis++) {
        const char *name = axis ? "stride_w" : "stride_h";
        window->stride[axis] = tw_fields_int(&call->args, name);
        window->pad_before[axis] = pad->before[1 + axis];
        window->pad_after[axis] = pad->after[1 + axis];
        if (window->stride[axis] == 0 ||
            tw_sliding_padded_side(out_images, axis) % window->stride[axis])
            return tw_refuse(call, "Fold: Input %s must be divisible by %s, with its padding",
                             axis ? "width" : "height", name);
    }
    tw_shape padded = padded_shape(out_images);
    return tw_shape_check(&padded, call->err);
}

static tw_status place_transposed(tw_call *call, const tw_sliding *images, const tw_spec *input,
                                  tw_tensor **out_result)
{
    tw_shape whole = folded_shape(images);
    tw_spec spec = {tw_row_major_dtype(input->dtype), whole, .memory.buffer = TW_L1};
    if (tw_fields_has(&call->args, "output_shape"))
        TW_TRY(tw_fields_shape(&call->args, "output_shape", &spec.shape, call->err));
    for (int axis = 0; axis < 4; axis++)
        if (spec.shape.rank != 4 || spec.shape.dims[axis] > whole.dims[axis])
            return tw_refuse(call, "output_shape must lie within the folded images, %s",
                             tw_shape_text(&whole).text);

    tw_spec temporary = spec;
    temporary.shape = whole;
    int64_t temporaries = 4;
    if (tw_memory_is_sharded(&input->memory)) {
        tw_core_set cores = tw_fields_cores(&call->args, "grid_size");
        if (tw_cores_count(&cores) == 0)
            cores = tw_cores_of_grid((tw_grid){2, 2});
        spec.memory.layout = temporary.memory.layout = TW_HEIGHT_SHARDED;
        spec.memory.column_major = input->memory.column_major;
        tw_spec_spread(&spec, &cores);
        tw_spec_spread(&temporary, &cores);
        spec.memory = tw_fields_memory(&call->args, "override_memory_config", &spec.memory);
        temporaries = 1;
    }
    TW_TRY(tw_call_create(call, &spec, out_result));
    TW_TRY(tw_call_stream(call, 1, input->dtype, *out_result));
    return tw_call_estimate(call, TW_EVENT_TEMPORARY, TW_L1,
                            temporaries * tw_ledger_bank_bytes(&call->device->ledger, &temporary));
}

static tw_status check_plain(tw_call *call, const tw_sliding *images, const tw_spec *input)
{
    tw_shape padded = padded_shape(images);
    tw_dtype dtype = tw_row_major_dtype(input->dtype);
    if (!tw_dtype_is_float(dtype) && dtype != TW_UINT16)
        TW_TRY(tw_call_warn(call, "a card would give this %s as bfloat16", tw_dtype_name(dtype)));
    if (input->memory.buffer == TW_DRAM || tw_memory_is_sharded(&input->memory))
        return TW_OK;
    if (images->channels * tw_dtype_size(dtype) % 16)
        return tw_refuse(call, "Fold: Expect input tensor's pages to be multiples of 16 bytes; pad "
                               "the channels, or move the input to DRAM");
    if (!tw_shape_equal(&padded, &input->shape))
        TW_TRY(tw_call_warn(call, "a card leaves out the padding of an input interleaved in L1"));
    return TW_OK;
}

static tw_status fold_values(tw_call *call, const tw_sliding *images, const tw_pad_params *pad,
                             tw_view view, bool is_cropped, tw_tensor *result)
{
    const int64_t *stride = images->window.stride;
    tw_shape padded = padded_shape(images), folded = folded_shape(images);
    if (!tw_shape_equal(&padded, &view.shape)) {
        tw_view source = view;
        TW_TRY(tw_call_scratch(call, (tw_type){result->spec.dtype, padded}, &view));
        TW_TRY(tw_call_run(call, &tw_op_pad, &(tw_op_args){pad, &source, 1}, &view));
    }
    TW_TRY(tw_call_reshape_view(call, &view,
                                &TW_SHAPE(images->batch, folded.dims[1], stride[0], folded.dims[2],
                                          stride[1], images->channels)));
    view = tw_view_permute(&view, (int64_t[]){0, 1, 3, 2, 4, 5});
    if (is_cropped) {
        TW_TRY(tw_call_reshape_view(call, &view, &folded));
        view.shape = result->spec.shape;
    }
    return tw_call_copy(call, &view, result);
}

static tw_status fold(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input"), *result;
    bool transposes = tw_fields_flag(&call->args, "use_transpose_as_fold");
    tw_pad_params pad;
    tw_sliding images;
    tw_view view;
    TW_TRY(tw_need_images(call, input, "input"));
    TW_TRY(check_sharding(call, &input->spec));
    TW_TRY(read_padding(call, &pad));
    TW_TRY(tw_call_view(call, input, &view));
    if (transposes) {
        view = tw_view_permute(&view, (int64_t[]){0, 2, 3, 1});
        TW_TRY(pad_as_transposes_do(call, &view.shape, tw_memory_is_sharded(&input->spec.memory),
                                    &pad));
    }
    TW_TRY(describe(call, &view.shape, &pad, &images));
    if (transposes) {
        TW_TRY(place_transposed(call, &images, &input->spec, &result));
    } else {
        TW_TRY(check_plain(call, &images, &input->spec));
        TW_TRY(tw_replay_fold(call, &images, input, &result));
    }
    bool is_cropped = tw_fields_has(&call->args, "output_shape");
    if (is_cropped && !transposes)
        TW_TRY(tw_call_warn(call, "output_shape has no effect without use_transpose_as_fold"));
    TW_TRY(fold_values(call, &images, &pad, view, is_cropped && transposes, result));
    return tw_call_return(call, result);
}

const tw_ttnn_op tw_fold_ops[] = {
    {"fold",
     "Tensor input, size stride_h, size stride_w, bool use_transpose_as_fold=False, "
     "size[]? output_shape=None, size[] padding=0, CoreRangeSet? grid_size=None, "
     "MemoryConfig? override_memory_config=None",
     fold,
     .doc =
         "Moves each patch of stride_h by stride_w pixels of [N, H, W, C] into the channels. With "
         "use_transpose_as_fold the input is [N, C, H, W]. Otherwise a result in L1 is flat."},
    {0},
};
