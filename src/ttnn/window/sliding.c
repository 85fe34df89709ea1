#include "ttnn/window/sliding.h"

#include <inttypes.h>

#include "base/numbers.h"

/* Keeps the product of any two window sizes far from overflow. */
#define LARGEST_WINDOW ((int64_t)1 << 24)

tw_status tw_sliding_read_images(tw_call *call, const char *height, const char *width,
                                 const char *channels, tw_sliding *sliding)
{
    const char *names[] = {"batch_size", height, width, channels};
    tw_shape shape = {.rank = 4};
    for (int i = 0; i < 4; i++) {
        shape.dims[i] = tw_fields_int(&call->args, names[i]);
        if (shape.dims[i] == 0)
            return tw_refuse(call, "%s must be greater than 0", names[i]);
    }
    *sliding = (tw_sliding){
        .batch = shape.dims[0], .channels = shape.dims[3], .input = {shape.dims[1], shape.dims[2]}};
    return tw_shape_check(&shape, call->err);
}

static tw_status read_pair(tw_call *call, const char *name, int64_t out_pair[2])
{
    out_pair[0] = out_pair[1] = 1;
    if (!tw_fields_has(&call->args, name))
        return TW_OK;
    tw_items list = tw_fields_items(&call->args, name);
    if (list.count != 1 && list.count != 2)
        return tw_refuse(call, "%s must be (height, width)", name);
    for (size_t axis = 0; axis < 2; axis++) {
        out_pair[axis] = list.items[axis % list.count].integer;
        if (out_pair[axis] < 1 || out_pair[axis] > LARGEST_WINDOW)
            return tw_refuse(call, "%s must be greater than 0 and at most 2^24", name);
    }
    return TW_OK;
}

static tw_status read_padding(tw_call *call, tw_window *window)
{
    tw_items list = tw_fields_items(&call->args, "padding");
    if (list.count != 1 && list.count != 2 && list.count != 4)
        return tw_refuse(call, "padding must be (height, width) or (top, bottom, left, right)");
    for (size_t axis = 0; axis < 2; axis++) {
        size_t first = axis * list.count / 2;
        window->pad_before[axis] = list.items[first].integer;
        window->pad_after[axis] = list.items[first + list.count / 4].integer;
    }
    return TW_OK;
}

tw_status tw_sliding_read_window(tw_call *call, bool ceil_mode, tw_sliding *sliding)
{
    tw_window *window = &sliding->window;
    TW_TRY(read_pair(call, "kernel_size", window->size));
    TW_TRY(read_pair(call, "stride", window->stride));
    TW_TRY(read_pair(call, "dilation", window->dilation));
    TW_TRY(read_padding(call, window));

    int64_t padded[2];
    for (int axis = 0; axis < 2; axis++) {
        int64_t stride = window->stride[axis], extent = tw_window_extent(window, axis);
        int64_t input_end = window->pad_before[axis] + sliding->input[axis];
        padded[axis] = input_end + window->pad_after[axis];
        if (extent > padded[axis])
            return tw_refuse(call,
                             "Effective kernel size (%" PRId64 ") cannot exceed padded input size "
                             "(%" PRId64 ")",
                             extent, padded[axis]);
        int64_t steps = (padded[axis] - extent + (ceil_mode ? stride - 1 : 0)) / stride;
        /* A last window that starts in the padding does not count. */
        sliding->output[axis] = steps + !(ceil_mode && steps * stride >= input_end);
    }
    return tw_shape_check(&TW_SHAPE(sliding->batch, padded[0], padded[1], sliding->channels),
                          call->err);
}

tw_status tw_sliding_view(tw_call *call, const tw_sliding *sliding, tw_tensor *input,
                          tw_view *out_view)
{
    const tw_shape *shape = &input->spec.shape;
    tw_shape images =
        TW_SHAPE(sliding->batch, sliding->input[0], sliding->input[1], sliding->channels);
    int64_t rows = tw_sliding_input_rows(sliding);
    if (shape->rank != 4 || shape->dims[0] * shape->dims[1] * shape->dims[2] != rows ||
        shape->dims[3] < sliding->channels)
        return tw_refuse(call,
                         "Input tensor shape %s does not match expected shape %s or [1, 1, "
                         "%" PRId64 ", %" PRId64 "]; channels come last",
                         tw_shape_text(shape).text, tw_shape_text(&images).text, rows,
                         sliding->channels);
    TW_TRY(tw_call_need_floats(call, input, "input_tensor"));
    TW_TRY(tw_call_view(call, input, out_view));
    *out_view = tw_view_slice(out_view, 3, 0, sliding->channels, 1);
    return tw_call_reshape_view(call, out_view, &images);
}

int64_t tw_busy_cores(int64_t units, int64_t limit, int64_t step)
{
    int64_t cores = limit;
    while (cores > 1 && tw_round_up(tw_div_up(units, cores), step) * (cores - 1) >= units)
        cores--;
    return cores;
}

tw_grid tw_split_limits(tw_memory_layout scheme, bool column_major, tw_grid grid)
{
    if (scheme == TW_HEIGHT_SHARDED)
        return (tw_grid){1, grid.x * grid.y};
    if (scheme == TW_WIDTH_SHARDED)
        return (tw_grid){grid.x * grid.y, 1};
    return column_major ? (tw_grid){grid.y, grid.x} : grid;
}

tw_split tw_split_make(tw_memory_layout scheme, bool column_major, int64_t pixel_cores,
                       int64_t channel_cores, tw_grid grid)
{
    tw_split split = {scheme, scheme == TW_BLOCK_SHARDED && column_major, pixel_cores,
                      channel_cores};
    if (scheme != TW_BLOCK_SHARDED)
        split.cores = tw_cores_first(pixel_cores * channel_cores, grid);
    else if (column_major)
        split.cores = tw_cores_of_grid((tw_grid){pixel_cores, channel_cores});
    else
        split.cores = tw_cores_of_grid((tw_grid){channel_cores, pixel_cores});
    return split;
}

tw_split tw_split_of(const tw_memory_config *memory)
{
    tw_grid grid = memory->layout == TW_BLOCK_SHARDED
                       ? tw_cores_extent(&memory->cores)
                       : (tw_grid){tw_cores_count(&memory->cores), 1};
    tw_grid counts = tw_split_limits(memory->layout, memory->column_major, grid);
    return (tw_split){memory->layout, memory->column_major, counts.y, counts.x, memory->cores};
}

tw_spec tw_split_spec(const tw_split *split, tw_dtype dtype, tw_layout layout, tw_matrix size,
                      tw_matrix unit)
{
    return (tw_spec){
        .dtype = dtype,
        .shape = TW_SHAPE(1, 1, size.height, size.width),
        .layout = layout,
        .memory = {.layout = split->scheme,
                   .buffer = TW_L1,
                   .cores = split->cores,
                   .shard_height =
                       tw_round_up(tw_div_up(size.height, split->pixel_cores), unit.height),
                   .shard_width =
                       tw_round_up(tw_div_up(size.width, split->channel_cores), unit.width),
                   .column_major = split->column_major},
    };
}

static int64_t padded_side(const tw_sliding *sliding, int axis)
{
    const tw_window *window = &sliding->window;
    int64_t last_window = (sliding->output[axis] - 1) * window->stride[axis];
    return tw_max(window->pad_before[axis] + sliding->input[axis] + window->pad_after[axis],
                  last_window + tw_window_extent(window, axis));
}

/* The first pixel that an output reads, counted through all the padded images. */
static int64_t first_pixel_of(const tw_sliding *sliding, int64_t output)
{
    const int64_t *stride = sliding->window.stride;
    int64_t x = output % sliding->output[1], line = output / sliding->output[1];
    int64_t y = line % sliding->output[0], image = line / sliding->output[0];
    return (image * padded_side(sliding, 0) + y * stride[0]) * padded_side(sliding, 1) +
           x * stride[1];
}

tw_spec tw_sliding_halo(const tw_sliding *sliding, const tw_split *split, const tw_spec *input,
                        const tw_spec *output)
{
    int64_t outputs = tw_sliding_output_rows(sliding), per_core = output->memory.shard_height;
    int64_t longest = 0;
    for (int64_t first = 0; first < outputs; first += per_core) {
        int64_t last = tw_min(first + per_core, outputs) - 1;
        longest = tw_max(longest, first_pixel_of(sliding, last) - first_pixel_of(sliding, first));
    }
    longest += (tw_window_extent(&sliding->window, 0) - 1) * padded_side(sliding, 1) +
               tw_window_extent(&sliding->window, 1);
    tw_matrix shard = {longest, input->memory.shard_width};
    tw_matrix size = {shard.height * split->pixel_cores, shard.width * split->channel_cores};
    tw_dtype dtype = input->dtype == TW_FLOAT32 ? TW_FLOAT32 : TW_BFLOAT16;
    return tw_split_spec(split, dtype, TW_ROW_MAJOR, size, shard);
}

tw_status tw_sliding_charge_tables(tw_call *call, const tw_split *split)
{
    tw_matrix size = {split->pixel_cores, split->channel_cores};
    tw_spec spec = tw_split_spec(split, TW_UINT16, TW_ROW_MAJOR, size, (tw_matrix){1, 1});
    spec.memory.buffer = TW_L1_SMALL;
    tw_tensor *tables;
    return tw_call_create(call, &spec, &tables);
}

tw_status tw_sliding_allocate(tw_call *call, const tw_sliding_tensors *tensors, tw_tensor *input,
                              tw_view *view, tw_tensor **out_halo, tw_tensor **out_result)
{
    if (tensors->frees_input && input->buffer->device) {
        tw_view source = *view;
        tw_copy_params params = {.dtype = source.dtype};
        TW_TRY(tw_call_scratch(call, tw_view_type(&source), view));
        TW_TRY(tw_call_run(call, &tw_op_copy, &(tw_op_args){&params, &source, 1}, view));
    }

    tw_tensor *shards = NULL;
    if (tensors->reshards) {
        TW_TRY(tw_call_create(call, &tensors->input, &shards));
        if (tensors->frees_input)
            tw_tensor_deallocate(input, true);
    }
    TW_TRY(tw_call_create(call, &tensors->halo, out_halo));
    if (shards)
        tw_tensor_deallocate(shards, true);
    if (tensors->frees_input)
        tw_tensor_deallocate(input, true);
    if (tensors->moves_halo) {
        tw_tensor_deallocate(*out_halo, true);
        TW_TRY(tw_call_create(call, &tensors->halo, out_halo));
    }
    return tw_call_create(call, &tensors->output, out_result);
}
