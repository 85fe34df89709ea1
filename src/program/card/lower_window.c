/* Lowerings of convolutions and pools. Both take and give [1, 1, N * H * W, C]. */
#include <string.h>

#include "base/numbers.h"
#include "ops/images.h"
#include "program/card/lower_images.h"

enum {
    MOST_ARGUMENTS = 24,
    MOST_PARTS = 256,
};

typedef struct arguments {
    tw_arg items[MOST_ARGUMENTS];
    size_t count;
} arguments;

static void append(arguments *list, const tw_arg *args, size_t count)
{
    memcpy(&list->items[list->count], args, count * sizeof *args);
    list->count += count;
}

#define PAIR(pair) TW_LIST(TW_INT((pair)[0]), TW_INT((pair)[1]))
#define PADDING(window)                                                                            \
    TW_LIST(TW_INT((window)->pad_before[0]), TW_INT((window)->pad_after[0]),                       \
            TW_INT((window)->pad_before[1]), TW_INT((window)->pad_after[1]))

static tw_card_slot get_flat(tw_card_builder *builder, tw_value images, tw_dtype dtype)
{
    const int64_t *dims = builder->graph->values[images].type.shape.dims;
    tw_shape flat = TW_SHAPE(1, 1, dims[0] * dims[1] * dims[2], dims[3]);
    return tw_card_get(builder, images, dtype, &flat,
                       tw_card_layout(builder, images, &flat, &flat));
}

static tw_card_slot slice_rows(tw_card_builder *builder, tw_card_slot flat, int64_t first,
                               int64_t count)
{
    tw_shape shape = tw_card_spec(builder, flat).shape;
    if (count == shape.dims[2])
        return flat;
    tw_arg zero = TW_INT(0), one = TW_INT(1);
    return tw_card_call(builder, "ttnn.slice",
                        TW_ARGS(TW_SLOT(flat), TW_LIST(zero, zero, TW_INT(first), zero),
                                TW_LIST(one, one, TW_INT(first + count), TW_INT(shape.dims[3]))));
}

static tw_card_slot join_rows(tw_card_builder *builder, const tw_arg *parts, size_t count)
{
    tw_arg list = {.kind = TW_ARG_LIST, .list = {parts, count}};
    return count == 1 ? parts[0].value
                      : tw_card_call(builder, "ttnn.concat", TW_ARGS(list, TW_INT(2)));
}

typedef tw_card_slot call_adder(tw_card_builder *builder, const char *op, const tw_arg *args,
                                size_t count);

/* Calls one of the three ops that take the description of a convolution. */
static tw_card_slot call_conv(tw_card_builder *builder, call_adder *add, const char *op,
                              const tw_node *node, int64_t images, tw_dtype dtype,
                              const tw_arg *args, size_t count)
{
    const tw_conv2d_params *params = node->params;
    const tw_window *window = &params->window;
    tw_shape input = tw_card_type(builder, node->inputs[TW_PRODUCT_INPUT]).shape;
    tw_arg items[3];
    const tw_arg description[] = {
        tw_named("device", TW_DEVICE(NULL)),
        tw_named("in_channels", TW_INT(input.dims[3])),
        tw_named("out_channels", TW_INT(tw_card_type(builder, node->output).shape.dims[3])),
        tw_named("batch_size", TW_INT(images)),
        tw_named("input_height", TW_INT(input.dims[1])),
        tw_named("input_width", TW_INT(input.dims[2])),
        tw_named("kernel_size", PAIR(window->size)),
        tw_named("stride", PAIR(window->stride)),
        tw_named("padding", PADDING(window)),
        tw_named("dilation", PAIR(window->dilation)),
        tw_named("groups", TW_INT(params->groups)),
        tw_named("conv_config",
                 TW_LIST(TW_STRING("Conv2dConfig"),
                         tw_named("weights_dtype", TW_DTYPE(tw_card_weight_dtype(node, dtype))))),
        tw_named("compute_config", tw_card_compute_config(builder, dtype, items)),
    };
    arguments all = {0};
    append(&all, args, count);
    append(&all, description, TW_COUNT_OF(description));
    return add(builder, op, all.items, all.count);
}

static bool is_transposed(const tw_node *node)
{
    return node->op == &tw_op_conv_transpose2d;
}

/* A card takes the weight of a transposed convolution with its first two axes the other way round.
 */
static tw_card_slot upload_plain(tw_card_builder *builder, tw_value value, const tw_spec *spec,
                                 bool swaps)
{
    tw_card_slot slot = tw_card_upload(builder, value, spec, swaps);
    if (!swaps)
        return slot;
    tw_arg order = TW_LIST(TW_INT(1), TW_INT(0), TW_INT(2), TW_INT(3));
    slot = tw_card_set_up(builder, "ttnn.permute", TW_ARGS(TW_SLOT(slot), order));
    return tw_card_set_up(builder, "ttnn.from_device", TW_ARGS(TW_SLOT(slot)));
}

/* Turns the weight or the bias into its matrix, before anything else runs. */
static tw_card_slot prepare(tw_card_builder *builder, const tw_node *node, int64_t images,
                            tw_product_input which, const tw_spec *input)
{
    tw_value value = node->inputs[which];
    if (!builder->graph->values[value].is_constant)
        return tw_card_give_up(builder, "ttnn.conv2d prepares its weights on the host, and these "
                                        "are not constants");
    bool is_weight = which == TW_PRODUCT_WEIGHT;
    tw_spec spec = {input->dtype, tw_card_type(builder, value).shape};
    if (!is_weight)
        spec.shape = TW_SHAPE(1, 1, 1, tw_shape_count(&spec.shape));
    tw_card_slot plain = upload_plain(builder, value, &spec, is_weight && is_transposed(node));

    const tw_arg args[] = {
        tw_named(is_weight ? "weight_tensor" : "bias_tensor", TW_SLOT(plain)),
        tw_named("input_memory_config", TW_LIST(TW_STRING("MemoryConfig"))),
        tw_named("input_layout", TW_STRING(tw_layout_names[input->layout])),
        tw_named("input_dtype", TW_DTYPE(input->dtype)),
        /* These two are for the weight alone. */
        tw_named("weights_format", TW_STRING(is_transposed(node) ? "IOHW" : "OIHW")),
        tw_named("has_bias", TW_FLAG(node->inputs[TW_PRODUCT_BIAS] != TW_NO_VALUE)),
    };
    static const char *const ops[2][2] = {
        {"ttnn.prepare_conv_bias", "ttnn.prepare_conv_weights"},
        {"ttnn.prepare_conv_transpose2d_bias", "ttnn.prepare_conv_transpose2d_weights"},
    };
    const char *op = ops[is_transposed(node)][is_weight];
    return call_conv(builder, tw_card_set_up, op, node, images, input->dtype, args,
                     TW_COUNT_OF(args) - (is_weight ? 0 : 2));
}

/* A card folds windows that tile the image into the channels, which it cannot do to flat rows. */
static tw_card_slot unflatten_to_fold(tw_card_builder *builder, const tw_node *node,
                                      tw_card_slot flat, int64_t images)
{
    const tw_window *window = &((const tw_conv2d_params *)node->params)->window;
    tw_shape shape = tw_card_type(builder, node->inputs[TW_PRODUCT_INPUT]).shape;
    if (is_transposed(node) || memcmp(window->size, window->stride, sizeof window->size) != 0 ||
        window->size[0] * window->size[1] == 1)
        return flat;
    shape.dims[0] = images;
    tw_arg dims[TW_MAX_RANK];
    return tw_card_call(builder, "ttnn.reshape",
                        TW_ARGS(TW_SLOT(flat), tw_card_ints(&shape, dims)));
}

/* A convolution that goes through L1 whole leaves its result there, in shards. */
static tw_arg in_dram(tw_card_builder *builder, tw_card_slot slot)
{
    if (tw_card_spec(builder, slot).memory.buffer != TW_DRAM)
        slot = tw_card_call(builder, "ttnn.to_memory_config",
                            TW_ARGS(TW_SLOT(slot), TW_LIST(TW_STRING("MemoryConfig"))));
    return TW_SLOT(slot);
}

/* Each part has `most` images. A shorter last one needs weights prepared for it. */
static tw_card_slot conv_parts(tw_card_builder *builder, const tw_node *node, tw_card_slot input,
                               int64_t most)
{
    tw_spec spec = tw_card_spec(builder, input);
    int64_t batch = tw_card_type(builder, node->output).shape.dims[0];
    int64_t rows = spec.shape.dims[2] / batch;
    tw_arg weight = TW_NONE, bias = TW_NONE, results[MOST_PARTS] = {0};
    size_t count = 0;
    for (int64_t first = 0; first < batch; first += most) {
        int64_t images = tw_min(most, batch - first);
        if (first == 0 || images < most) {
            weight = TW_SLOT(prepare(builder, node, images, TW_PRODUCT_WEIGHT, &spec));
            if (node->inputs[TW_PRODUCT_BIAS] != TW_NO_VALUE)
                bias = TW_SLOT(prepare(builder, node, images, TW_PRODUCT_BIAS, &spec));
        }
        tw_card_slot part = slice_rows(builder, input, first * rows, images * rows);
        part = unflatten_to_fold(builder, node, part, images);
        arguments operands = {0};
        append(&operands,
               TW_ARGS(tw_named("input_tensor", TW_SLOT(part)), tw_named("weight_tensor", weight),
                       tw_named("bias_tensor", bias)));
        const int64_t *added =
            is_transposed(node) ? ((const tw_conv_transpose2d_params *)node->params)->output_padding
                                : (const int64_t[2]){0};
        const tw_arg output_padding = tw_named("output_padding", PAIR(added));
        append(&operands, &output_padding, is_transposed(node));
        const char *op = is_transposed(node) ? "ttnn.conv_transpose2d" : "ttnn.conv2d";
        results[count++] = in_dram(builder, call_conv(builder, tw_card_call, op, node, images,
                                                      spec.dtype, operands.items, operands.count));
    }
    return join_rows(builder, results, count);
}

static tw_card_slot retry_conv(tw_card_builder *builder, const tw_node *node, tw_card_slot input,
                               int64_t most)
{
    if (builder->status == TW_ERR_NO_MEMORY)
        return 0;
    builder->status = TW_OK;
    return conv_parts(builder, node, input, most);
}

tw_card_slot tw_lower_conv2d(tw_card_builder *builder, const tw_node *node)
{
    const tw_conv2d_params *params = node->params;
    if (params->epilogue.activation.step_count > 0 ||
        node->inputs[TW_PRODUCT_RESIDUAL] != TW_NO_VALUE)
        return tw_card_give_up(builder, "the card plan does not take a fused convolution");
    tw_type output = tw_card_type(builder, node->output);
    tw_card_slot input =
        get_flat(builder, node->inputs[TW_PRODUCT_INPUT], tw_card_dtype(output.dtype));
    if (!input)
        return 0;

    /* ttnn.conv2d slices the images but never the batch, so that may not fit even then. */
    int64_t batch = output.shape.dims[0];
    tw_card_slot result = conv_parts(builder, node, input, batch);
    /* Equal parts come first, since one prepared weight suits them all. */
    for (int64_t count = 2; !result && count <= tw_min(batch, MOST_PARTS); count++)
        if (batch % count == 0)
            result = retry_conv(builder, node, input, batch / count);
    for (int64_t count = 2; !result && count <= tw_min(batch, MOST_PARTS); count *= 2)
        if (batch % count != 0)
            result = retry_conv(builder, node, input, tw_div_up(batch, count));
    return result;
}

tw_card_slot tw_lower_conv_transpose2d(tw_card_builder *builder, const tw_node *node)
{
    const tw_conv_transpose2d_params *params = node->params;
    const tw_window *window = &params->conv.window;
    if (params->conv.groups > 1)
        return tw_card_give_up(builder,
                               "a card cannot prepare a transposed convolution with groups");
    for (int axis = 0; axis < 2; axis++)
        if (params->output_padding[axis] > 1 ||
            window->pad_before[axis] > (window->size[axis] - 1) * window->dilation[axis])
            return tw_card_give_up(builder,
                                   "ttnn.conv_transpose2d gives other values for this padding");
    return tw_lower_conv2d(builder, node);
}

/* Some whole images, or a band of one image's rows. */
typedef struct pool_part {
    int64_t first_image, image_count;
    int64_t first_row, row_count; /* of the input */
    tw_window window;
} pool_part;

static pool_part band_of(pool_part image, int64_t first_output, int64_t end_output, bool is_last)
{
    const tw_window *window = &image.window;
    int64_t start = first_output * window->stride[0] - window->pad_before[0];
    int64_t end = (end_output - 1) * window->stride[0] - window->pad_before[0] +
                  (window->size[0] - 1) * window->dilation[0] + 1;
    pool_part band = image;
    band.first_row = tw_max(start, 0);
    band.row_count = (is_last ? image.row_count : tw_min(end, image.row_count)) - band.first_row;
    band.window.pad_before[0] = tw_max(-start, 0);
    if (!is_last)
        band.window.pad_after[0] = tw_max(end - image.row_count, 0);
    return band;
}

static tw_card_slot call_pool(tw_card_builder *builder, const tw_node *node, const char *op,
                              tw_card_slot input, const pool_part *part)
{
    const int64_t *dims = builder->graph->values[node->inputs[0]].type.shape.dims;
    int64_t first = (part->first_image * dims[1] + part->first_row) * dims[2];
    input = slice_rows(builder, input, first, part->image_count * part->row_count * dims[2]);

    tw_arg images = tw_named("batch_size", TW_INT(part->image_count));
    tw_arg height = tw_named("input_h", TW_INT(part->row_count));
    tw_arg width = tw_named("input_w", TW_INT(dims[2]));
    tw_arg channels = tw_named("channels", TW_INT(dims[3]));
    tw_arg place = tw_named("memory_config", TW_LIST(TW_STRING("MemoryConfig")));
    if (node->op == &tw_op_adaptive_pool2d) {
        const tw_adaptive_pool2d_params *params = node->params;
        return tw_card_call(builder, op,
                            TW_ARGS(TW_SLOT(input), images, height, width, channels,
                                    tw_named("output_size", PAIR(params->output_size)), place));
    }
    const tw_pool2d_params *params = node->params;
    const tw_window *window = &part->window;
    const tw_arg shared[] = {TW_SLOT(input),
                             images,
                             height,
                             width,
                             channels,
                             tw_named("kernel_size", PAIR(window->size)),
                             tw_named("stride", PAIR(window->stride)),
                             tw_named("padding", PADDING(window)),
                             place,
                             tw_named("ceil_mode", TW_FLAG(params->ceil_mode != 0))};
    const tw_arg dilation = tw_named("dilation", PAIR(window->dilation));
    arguments all = {0};
    append(&all, shared, TW_COUNT_OF(shared));
    if (params->average)
        append(&all, TW_ARGS(tw_named("count_include_pad", TW_FLAG(params->count_padding != 0)),
                             tw_named("divisor_override",
                                      params->divisor ? TW_INT(params->divisor) : TW_NONE)));
    else
        append(&all, &dilation, 1);
    return tw_card_call(builder, op, all.items, all.count);
}

/* Each part gives `images` images, or `rows` rows of one. `results` has room for them all. */
static tw_card_slot pool_parts(tw_card_builder *builder, const tw_node *node, const char *op,
                               tw_card_slot input, int64_t images, int64_t rows, tw_arg *results)
{
    tw_shape output = tw_card_type(builder, node->output).shape;
    pool_part part = {.row_count = tw_card_type(builder, node->inputs[0]).shape.dims[1]};
    if (node->op == &tw_op_pool2d)
        part.window = ((const tw_pool2d_params *)node->params)->window;
    size_t count = 0;
    for (; part.first_image < output.dims[0]; part.first_image += images) {
        part.image_count = tw_min(images, output.dims[0] - part.first_image);
        for (int64_t row = 0; row < output.dims[1]; row += rows) {
            pool_part band = band_of(part, row, row + rows, row + rows >= output.dims[1]);
            results[count++] = TW_SLOT(call_pool(builder, node, op, input, &band));
        }
    }
    return join_rows(builder, results, count);
}

/* A pool must hold all its input in L1. So the batch is halved until it does, and then the rows. */
static tw_card_slot pool_in_parts(tw_card_builder *builder, const tw_node *node, const char *op)
{
    tw_type output = tw_card_type(builder, node->output);
    if (!tw_dtype_is_float(output.dtype))
        return tw_card_give_up(builder, "a card pools only bfloat16");
    tw_card_slot input = get_flat(builder, node->inputs[0], TW_BFLOAT16);
    const int64_t *dims = output.shape.dims;
    tw_arg results[MOST_PARTS] = {0};
    for (int64_t images = dims[0], rows = dims[1]; input; builder->status = TW_OK) {
        tw_card_slot result = pool_parts(builder, node, op, input, images, rows, results);
        if (images > 1)
            images = tw_div_up(images, 2);
        else if (rows > 1 && node->op == &tw_op_pool2d)
            rows = tw_div_up(rows, 2);
        else
            return result;
        if (builder->status != TW_ERR_CARD_LIMIT ||
            tw_div_up(dims[0], images) * tw_div_up(dims[1], rows) > MOST_PARTS)
            return result;
    }
    return 0;
}

/* A window over the whole image is a reduction, which keeps float32. */
static tw_card_slot pool_globally(tw_card_builder *builder, const tw_node *node, bool average)
{
    tw_type type = tw_card_type(builder, node->inputs[0]);
    const int64_t *dims = type.shape.dims;
    tw_card_slot input = tw_card_get(builder, node->inputs[0], tw_card_dtype(type.dtype),
                                     &TW_SHAPE(dims[0], 1, dims[1] * dims[2], dims[3]), TW_TILED);
    return tw_card_call(
        builder, average ? "ttnn.mean" : "ttnn.max",
        TW_ARGS(TW_SLOT(input), tw_named("dim", TW_INT(2)), tw_named("keepdim", TW_FLAG(true))));
}

tw_card_slot tw_lower_pool2d(tw_card_builder *builder, const tw_node *node)
{
    const tw_pool2d_params *params = node->params;
    const tw_window *window = &params->window;
    tw_shape images = tw_card_type(builder, node->inputs[0]).shape;
    bool is_global = !params->divisor;
    for (int axis = 0; axis < 2; axis++)
        is_global &= window->size[axis] == images.dims[1 + axis] && !window->pad_before[axis] &&
                     !window->pad_after[axis];
    if (is_global)
        return pool_globally(builder, node, params->average);
    if (params->average && (window->dilation[0] != 1 || window->dilation[1] != 1))
        return tw_card_give_up(builder, "ttnn.avg_pool2d has no dilation");
    return pool_in_parts(builder, node, params->average ? "ttnn.avg_pool2d" : "ttnn.max_pool2d");
}

tw_card_slot tw_lower_adaptive_pool2d(tw_card_builder *builder, const tw_node *node)
{
    const tw_adaptive_pool2d_params *params = node->params;
    const int64_t *size = params->output_size;
    tw_shape images = tw_card_type(builder, node->inputs[0]).shape;
    if (size[0] == images.dims[1] && size[1] == images.dims[2])
        return tw_card_get_any(builder, node->inputs[0]);
    if (size[0] == 1 && size[1] == 1)
        return pool_globally(builder, node, params->average);
    return pool_in_parts(builder, node,
                         params->average ? "ttnn.adaptive_avg_pool2d" : "ttnn.adaptive_max_pool2d");
}
