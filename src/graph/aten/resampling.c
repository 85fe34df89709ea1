/* Resizing and sampling images. */
#include <math.h>

#include "graph/aten/windows.h"

/* From whichever of its arguments the overload has; zero unless they agree on a whole number. */
static int64_t upsampling_factor(const aten_call *call, int axis, int64_t size, int64_t output_size)
{
    tw_arg factors = aten_arg(call, "scale_factors", TW_NONE);
    double factor =
        aten_real(call, axis ? "scales_w" : "scales_h", (double)output_size / (double)size);
    if (factors.kind == TW_ARG_LIST && factors.list.count == 2)
        factor = tw_scalar_of(call->builder, factors.list.items[axis], false).real;
    bool is_whole = factor >= 1 && factor <= INT32_MAX && factor == floor(factor);
    return is_whole && (!output_size || factor * (double)size == (double)output_size)
               ? (int64_t)factor
               : 0;
}

static tw_value upsample_nearest(tw_builder *builder, aten_call *call)
{
    aten_image input = aten_channels_last(
        builder, aten_tensor(call, aten_has(call, "self") ? "self" : "input"), 2);
    tw_shape shape = tw_shape_of(builder, input.value);
    tw_shape spread = TW_SHAPE(shape.dims[0], shape.dims[1], 1, shape.dims[2], 1, shape.dims[3]);
    tw_value x = tw_emit_reshape(builder, input.value, spread);
    int64_t size[2] = {0};
    aten_read_pair(call, "output_size", &input, size);
    spread.dims[2] = upsampling_factor(call, 0, shape.dims[1], size[0]);
    spread.dims[4] = upsampling_factor(call, 1, shape.dims[2], size[1]);
    if (!spread.dims[2] || !spread.dims[4])
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                               "only whole scale factors are supported");
    x = tw_emit_broadcast(builder, x, spread);
    if (!x)
        return TW_NO_VALUE;
    shape.dims[1] *= spread.dims[2];
    shape.dims[2] *= spread.dims[4];
    return aten_channels_first(builder, &input, tw_emit_reshape(builder, x, shape));
}

const aten_row tw_aten_resampling[] = {
    {"upsample_nearest2d", "input output_size scale_factors self scales_h scales_w",
     upsample_nearest},
    {0},
};
