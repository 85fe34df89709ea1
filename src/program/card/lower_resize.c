/* TT-NN makes images larger, and by whole factors only. */
#include "ops/images.h"
#include "program/card/builder.h"

tw_card_slot tw_lower_resize(tw_card_builder *builder, const tw_node *node)
{
    const tw_resize_params *params = node->params;
    tw_type input = tw_card_type(builder, node->inputs[0]);
    tw_arg factors[2];
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = input.shape.dims[1 + axis], factor = params->size[axis] / size;
        if (params->align_corners || factor * size != params->size[axis] ||
            (params->scale[axis] != 0 && params->scale[axis] != (double)factor))
            return tw_card_give_up(builder,
                                   "ttnn.upsample takes whole factors and aligns no corners");
        factors[axis] = TW_INT(factor);
    }
    tw_card_slot images = tw_card_get(builder, node->inputs[0], tw_card_dtype(input.dtype),
                                      &input.shape, TW_ROW_MAJOR);
    const char *mode = params->mode == TW_RESIZE_BILINEAR ? "bilinear" : "nearest";
    return tw_card_call(builder, "ttnn.upsample",
                        TW_ARGS(TW_SLOT(images), TW_LIST(factors[0], factors[1]),
                                tw_named("mode", TW_STRING(mode))));
}
