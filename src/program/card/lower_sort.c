/* The lowering of sorting. A card sorts only bfloat16, and keeps no order among equal values. */
#include "ops/order.h"
#include "program/card/builder.h"
#include "program/card/expand.h"

tw_card_slot tw_lower_sort(tw_card_builder *builder, const tw_node *node)
{
    const tw_sort_params *params = node->params;
    tw_type input = tw_card_type(builder, node->inputs[0]);
    int64_t size = input.shape.dims[params->axis];
    if (node->input_count > 1 || !tw_dtype_is_float(input.dtype) ||
        tw_pairs_are_few(tw_shape_count(&input.shape) / size, size, size))
        return tw_card_give_up(builder, "ttnn.sort takes only bfloat16, and is not stable");
    int64_t axis = tw_fold_around(&input.shape, params->axis);
    tw_card_slot values =
        tw_card_get(builder, node->inputs[0], tw_card_dtype(input.dtype), &input.shape, TW_TILED);
    tw_card_slot keys = tw_card_convert(builder, values, TW_BFLOAT16, &input.shape, TW_TILED);
    tw_card_slot positions =
        tw_card_call_for(builder, 1, "ttnn.sort",
                         TW_ARGS(TW_SLOT(keys), tw_named("dim", TW_INT(axis)),
                                 tw_named("descending", TW_FLAG(params->descending != 0))));
    tw_card_note(builder, positions, "values that are equal in bfloat16 may come in any order");

    /* A card slices no uint16. */
    positions = tw_card_convert(builder, positions, TW_UINT32, &input.shape, TW_TILED);
    if (params->count < size) {
        tw_arg items[2][TW_MAX_RANK];
        input.shape.dims[axis] = params->count;
        positions = tw_card_call(builder, "ttnn.slice",
                                 TW_ARGS(TW_SLOT(positions),
                                         tw_card_ints(&(tw_shape){input.shape.rank}, items[0]),
                                         tw_card_ints(&input.shape, items[1])));
    }
    tw_card_set(builder, node->output + 1, positions);
    return tw_card_call(builder, "ttnn.gather",
                        TW_ARGS(TW_SLOT(values), TW_INT(axis), TW_SLOT(positions)));
}
