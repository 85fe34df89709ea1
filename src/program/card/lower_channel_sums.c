/* Lowerings of a batch norm's sums. ttnn.batch_norm keeps its statistics to itself, and a backward
 * pass needs them, so these are reductions. */
#include "program/card/lower_images.h"

static tw_card_slot get_pixels(tw_card_builder *builder, tw_value value)
{
    const int64_t *dims = builder->graph->values[value].type.shape.dims;
    return tw_card_get(builder, value, TW_FLOAT32, &TW_SHAPE(dims[0], 1, dims[1], dims[2]),
                       TW_TILED);
}

static tw_card_slot over_pixels(tw_card_builder *builder, const char *op, tw_card_slot x)
{
    return tw_card_call(
        builder, op,
        TW_ARGS(TW_SLOT(x), tw_named("dim", TW_INT(2)), tw_named("keepdim", TW_FLAG(true))));
}

static tw_card_slot binary(tw_card_builder *builder, const char *op, tw_card_slot a, tw_card_slot b)
{
    return tw_card_call(builder, op, TW_ARGS(TW_SLOT(a), TW_SLOT(b)));
}

tw_card_slot tw_lower_channel_moments(tw_card_builder *builder, const tw_node *node)
{
    tw_card_slot x = get_pixels(builder, node->inputs[0]),
                 mean = over_pixels(builder, "ttnn.mean", x);
    tw_card_slot centred = binary(builder, "ttnn.subtract", x, mean);
    tw_card_slot squares = binary(builder, "ttnn.multiply", centred, centred);
    tw_card_set(builder, node->output + 1, over_pixels(builder, "ttnn.mean", squares));
    return mean;
}

tw_card_slot tw_lower_channel_gradient_sums(tw_card_builder *builder, const tw_node *node)
{
    tw_card_slot gradient = get_pixels(builder, node->inputs[0]),
                 x = get_pixels(builder, node->inputs[1]);
    tw_card_slot centred =
        binary(builder, "ttnn.subtract", x, get_pixels(builder, node->inputs[2]));
    tw_card_slot products = binary(builder, "ttnn.multiply", gradient, centred);
    tw_card_set(builder, node->output + 1, over_pixels(builder, "ttnn.sum", products));
    return over_pixels(builder, "ttnn.sum", gradient);
}
