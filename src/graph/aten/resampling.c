/* Resizing images. The other modes, volumes and grids come through decompositions. */
#include <math.h>

#include "graph/aten/windows.h"
#include "ops/images.h"

#define RESIZE(mode, axes) ((mode) << 2 | (axes))
#define MAX_SIZE 0x1p40

/* From whichever of its arguments the overload has; zero if there is none. */
static double read_scale(const aten_call *call, const aten_image *input, int axis)
{
    tw_arg factors = aten_arg(call, "scale_factors", TW_NONE);
    if (axis < 2 - input->axes)
        return 0;
    if (factors.kind == TW_ARG_LIST && factors.list.count == (size_t)input->axes)
        return tw_scalar_of(call->builder, factors.list.items[axis - 2 + input->axes], false).real;
    return aten_real(call, input->axes == 1 ? "scales" : axis ? "scales_w" : "scales_h", 0);
}

static tw_value resize(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, aten_has(call, "self") ? "self" : "input");
    aten_image input = aten_channels_last(builder, x, call->row->variant & 3);
    tw_shape shape = tw_shape_of(builder, input.value);
    tw_resize_params params = {
        .size = {input.axes == 1},
        .mode = (tw_resize_mode)(call->row->variant >> 2),
        .align_corners = aten_int(call, "align_corners", false) != 0,
    };
    aten_read_pair(call, "output_size", &input, params.size);
    for (int axis = 0; axis < 2; axis++) {
        int64_t old_size = shape.dims[1 + axis];
        double scale = read_scale(call, &input, axis), size = floor(scale * (double)old_size);
        if (params.size[axis] == 0 && size >= 0 && size < MAX_SIZE)
            params.size[axis] = (int64_t)size;
        /* For these sizes PyTorch does not look at the scale. */
        bool is_plain = params.size[axis] == old_size ||
                        (params.mode == TW_RESIZE_NEAREST && params.size[axis] == 2 * old_size);
        if (is_plain && scale > 0 && scale * (double)old_size != (double)params.size[axis])
            return tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                                   "the scale disagrees with the size");
        params.scale[axis] = scale;
    }
    return aten_channels_first(builder, &input,
                               tw_emit(builder, &tw_op_resize, &params, &input.value, 1));
}

#define NEAREST "input output_size scale_factors self "
#define LINEAR "input output_size align_corners scale_factors self "

const aten_row tw_aten_resampling[] = {
    {"upsample_nearest1d", NEAREST "scales", resize, .variant = RESIZE(TW_RESIZE_NEAREST, 1)},
    {"upsample_nearest2d", NEAREST "scales_h scales_w", resize,
     .variant = RESIZE(TW_RESIZE_NEAREST, 2)},
    {"_upsample_nearest_exact2d", NEAREST "scales_h scales_w", resize,
     .variant = RESIZE(TW_RESIZE_NEAREST_EXACT, 2)},
    {"upsample_linear1d", LINEAR "scales", resize, .variant = RESIZE(TW_RESIZE_BILINEAR, 1)},
    {"upsample_bilinear2d", LINEAR "scales_h scales_w", resize,
     .variant = RESIZE(TW_RESIZE_BILINEAR, 2)},
    {0},
};
