/* Which way a convolution takes through the card: folded or not, and whole or in slices. */
#include <inttypes.h>

#include "base/numbers.h"
#include "ttnn/window/conv.h"
#include "ttnn/window/fold.h"

/* Unless told, a card folds windows that tile the image, where it can do so cheaply. */
static bool wants_folding(const tw_conv *conv)
{
    const tw_window *window = &conv->sliding.window;
    const tw_spec *input = &conv->input;
    if (window->stride[0] * window->stride[1] == 1)
        return false;
    if (conv->options.folds >= 0)
        return conv->options.folds;
    for (int axis = 0; axis < 2; axis++)
        if (window->stride[axis] != window->size[axis] || window->dilation[axis] != 1 ||
            tw_sliding_padded_side(&conv->sliding, axis) % window->stride[axis])
            return false;
    return input->memory.layout == TW_HEIGHT_SHARDED ||
           (input->memory.buffer == TW_DRAM &&
            (input->layout == TW_ROW_MAJOR || !tw_window_is_padded(window)));
}

static tw_status fold(tw_call *call, tw_conv *conv)
{
    tw_sliding *sliding = &conv->sliding;
    const tw_window window = sliding->window;
    for (int axis = 0; axis < 2; axis++) {
        int64_t side = tw_sliding_padded_side(sliding, axis), stride = window.stride[axis];
        if (side % stride)
            return tw_refuse(call,
                             "Padded input %s (%" PRId64 ") must be divisible by stride (%" PRId64
                             ") for kernel stride folding",
                             axis ? "width" : "height", side, stride);
        if (stride > window.size[axis])
            return tw_refuse(call, "Conv2D kernel stride folding: Stride must be less than or "
                                   "equal to kernel size");
    }
    if (window.dilation[0] * window.dilation[1] > 1)
        return tw_refuse(call, "kernel stride folding cannot be used with dilation");
    tw_sliding images = *sliding;
    images.channels = tw_shape_back(&conv->input.shape, -1);
    conv->input = tw_folded_spec(&images, &conv->input, call->device->ledger.card.grid);
    sliding->channels *= window.stride[0] * window.stride[1];
    sliding->window = TW_UNIT_WINDOW;
    for (int axis = 0; axis < 2; axis++) {
        sliding->input[axis] = tw_sliding_padded_side(&images, axis) / window.stride[axis];
        sliding->window.size[axis] = tw_div_up(window.size[axis], window.stride[axis]);
    }
    return TW_OK;
}

/* Tiled outputs are cut along the width only between tiles. */
static int64_t slice_unit(const tw_conv *conv, int axis)
{
    return axis == 1 && conv->output_layout == TW_TILED ? TW_TILE_SIZE : 1;
}

static int64_t most_slices(const tw_conv *conv, int axis)
{
    return tw_div_up(conv->sliding.output[axis], slice_unit(conv, axis));
}

/* The first slices take one unit more than the rest. */
static tw_conv slice_of(const tw_conv_plan *plan, int64_t index)
{
    tw_conv slice = plan->conv;
    tw_sliding *sliding = &slice.sliding;
    tw_window *window = &sliding->window;
    int axis = plan->axis;
    int64_t unit = slice_unit(&slice, axis), units = most_slices(&slice, axis);
    int64_t each = units / plan->slice_count, longer = units % plan->slice_count;
    int64_t first = unit * (index * each + tw_min(index, longer));
    int64_t end = tw_min(first + unit * (each + (index < longer)), sliding->output[axis]);

    int64_t start = first * window->stride[axis] - window->pad_before[axis];
    int64_t stop = end == sliding->output[axis] ? sliding->input[axis] + window->pad_after[axis]
                                                : start + (end - first - 1) * window->stride[axis] +
                                                      tw_window_extent(window, axis);
    window->pad_before[axis] = tw_clamp(-start, 0, stop - start - 1);
    sliding->input[axis] = tw_max(tw_min(stop, sliding->input[axis]) - tw_max(start, 0), 1);
    window->pad_after[axis] = stop - start - window->pad_before[axis] - sliding->input[axis];
    sliding->output[axis] = end - first;

    int64_t added = tw_round_up(sliding->output[1], slice_unit(&slice, 1)) - sliding->output[1];
    sliding->output[1] += added;
    window->pad_after[1] += added * window->stride[1];
    slice.input.shape = TW_SHAPE(1, 1, tw_sliding_input_rows(sliding), sliding->channels);
    return slice;
}

/* Only the first slice, the last, and the first of each length in between can be new. */
static int distinct_slices(const tw_conv_plan *plan, tw_conv out_slices[TW_SLICE_KINDS])
{
    const int64_t indices[TW_SLICE_KINDS] = {
        0, 1, most_slices(&plan->conv, plan->axis) % plan->slice_count, plan->slice_count - 1};
    int count = 0;
    for (int64_t i = 0, previous = -1; i < TW_SLICE_KINDS; i++) {
        if (indices[i] > previous && indices[i] < plan->slice_count) {
            previous = indices[i];
            out_slices[count++] = slice_of(plan, indices[i]);
        }
    }
    return count;
}

int tw_conv_slices(const tw_conv_plan *plan, tw_grid grid, tw_conv out_slices[TW_SLICE_KINDS])
{
    if (plan->slice_count == 1) {
        out_slices[0] = plan->conv;
        return 1;
    }
    int count = distinct_slices(plan, out_slices);
    for (int i = 0; i < count; i++) {
        tw_conv *slice = &out_slices[i];
        slice->input = tw_conv_slice_shards(slice, grid);
        slice->output_layout = TW_TILED;
        slice->options.frees_input = slice->options.moves_halo = true;
    }
    return count;
}

/* One scheme serves all slices: the best for the first, were its input in `layout`. */
static void choose_slices_scheme(tw_conv_plan *plan, tw_layout layout, const tw_ledger *ledger)
{
    tw_conv first = slice_of(plan, 0);
    first.input.layout = layout;
    first.input.dtype = tw_row_major_dtype(first.input.dtype);
    first.input.memory = tw_dram;
    tw_conv_choose_scheme(&first, ledger);
    plan->conv.options = first.options;
}

/* They must fit both by upstream's reckoning and in fact. */
static bool slices_fit(const tw_conv_plan *plan, const tw_ledger *ledger)
{
    int64_t room = tw_banks_free(&ledger->banks[TW_L1]);
    tw_conv slices[TW_SLICE_KINDS];
    for (int i = distinct_slices(plan, slices); i-- > 0;)
        if (tw_conv_reckon_slice(&slices[i], plan->slice_count == 1, ledger) > room)
            return false;
    for (int i = tw_conv_slices(plan, ledger->card.grid, slices); i-- > 0;) {
        tw_conv_layout layout = tw_conv_lay_out(&slices[i], &ledger->card);
        if (tw_conv_layout_bytes(&layout, ledger) > room)
            return false;
    }
    return true;
}

/* False, with the thinnest slices, if none fit. */
static bool take_fewest_slices(tw_conv_plan *plan, const tw_ledger *ledger)
{
    const tw_conv_options asked = plan->conv.options;
    int64_t most = most_slices(&plan->conv, plan->axis);
    for (int64_t count = 1;; count = tw_min(count + 1 + count / 128, most)) {
        plan->slice_count = count;
        plan->conv.options = asked;
        choose_slices_scheme(plan, plan->conv.output_layout, ledger);
        bool fits = slices_fit(plan, ledger);
        if (fits || count == most)
            return fits;
    }
}

static void choose_slices(tw_conv_plan *plan, int slicing, int64_t count, const tw_ledger *ledger)
{
    const int64_t *side = plan->conv.sliding.input;
    bool is_tiled = plan->conv.output_layout == TW_TILED;
    bool is_wide = is_tiled ? side[1] >= 200 && side[0] <= side[1] : side[0] <= 3 * side[1];
    plan->axis = slicing < 0 ? is_wide : slicing == TW_SLICE_WIDTH;
    if (count > 0) {
        plan->slice_count = tw_min(count, most_slices(&plan->conv, plan->axis));
        if (plan->slice_count > 1)
            choose_slices_scheme(plan, plan->conv.input.layout, ledger);
        return;
    }
    tw_conv_plan by_height = *plan;
    by_height.axis = 0;
    if (!take_fewest_slices(plan, ledger) && slicing < 0 && plan->axis == 1 &&
        take_fewest_slices(&by_height, ledger))
        *plan = by_height;
}

tw_status tw_conv_make_plan(tw_call *call, const tw_conv *conv, int slicing, int64_t slice_count,
                            tw_conv_plan *out_plan)
{
    const tw_ledger *ledger = &call->device->ledger;
    tw_conv_plan plan = {
        .from_dram = slicing < 0 ? conv->input.memory.buffer == TW_DRAM : slicing != TW_SLICE_NOT,
        .folds = wants_folding(conv),
        .conv = *conv,
        .slice_count = 1,
    };
    if (plan.folds)
        TW_TRY(fold(call, &plan.conv));
    bool wants_shards = tw_has_image_shards(&plan.conv.input) || conv->options.scheme;
    if (tw_conv_is_pointwise(&plan.conv) && (plan.from_dram || !wants_shards)) {
        plan.path = TW_CONV_MATMUL;
        plan.weights = (tw_matrix){tw_round_up(plan.conv.sliding.channels, TW_TILE_SIZE),
                                   tw_round_up(conv->out_channels, TW_TILE_SIZE)};
        *out_plan = plan;
        return TW_OK;
    }
    if (plan.from_dram)
        choose_slices(&plan, slicing, slice_count, ledger);
    plan.path = plan.slice_count > 1 ? TW_CONV_IN_SLICES : TW_CONV_IN_L1;
    tw_conv_choose_scheme(&plan.conv, ledger);
    tw_conv slices[TW_SLICE_KINDS];
    tw_conv_slices(&plan, ledger->card.grid, slices);
    plan.weights = tw_conv_lay_out(&slices[0], &ledger->card).weights;
    *out_plan = plan;
    return TW_OK;
}
