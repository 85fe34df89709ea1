/* Padding in all modes, and its gradients. */
#include <inttypes.h>

#include "base/numbers.h"
#include "graph/aten/movement.h"
#include "ops/rearrange.h"

enum {
    CONSTANT,
    REFLECT,
    REPLICATE,
    CIRCULAR,
};

/* What one axis gains at each end. A negative amount cuts. */
typedef struct margins {
    int64_t axis, before, after;
} margins;

/* From the last axis backwards. Gives their number. */
static int64_t margins_in(const aten_call *call, int64_t rank, margins *out_margins)
{
    int64_t amounts[2 * TW_MAX_RANK] = {0};
    int64_t count = aten_ints(call, aten_has(call, "pad") ? "pad" : "padding", amounts, 2 * rank);
    if (count % 2)
        return tw_builder_fail(call->builder, TW_ERR_INVALID, "the padding must hold pairs");
    for (int64_t i = 0; i < count / 2; i++)
        out_margins[i] = (margins){rank - 1 - i, amounts[2 * i], amounts[2 * i + 1]};
    return count / 2;
}

static tw_value part_of(tw_builder *builder, tw_value x, int64_t axis, int64_t start, int64_t count)
{
    return tw_emit_slice(builder, x, (tw_slice_params){axis, start, count, 1});
}

static tw_value cut(tw_builder *builder, tw_value x, margins m)
{
    int64_t kept = tw_shape_of(builder, x).dims[m.axis] + tw_min(m.before, 0) + tw_min(m.after, 0);
    return part_of(builder, x, m.axis, tw_max(-m.before, 0), kept);
}

static tw_value margin_of(tw_builder *builder, tw_value x, int mode, int64_t axis, int64_t width,
                          bool is_after)
{
    tw_shape shape = tw_shape_of(builder, x);
    int64_t size = shape.dims[axis];
    if (width <= 0)
        return part_of(builder, x, axis, 0, 0);
    if (size == 0 || (mode != REPLICATE && width > size - (mode == REFLECT)))
        return tw_builder_fail(builder, TW_ERR_INVALID,
                               "dimension %" PRId64 " of %s is too small for a padding of %" PRId64,
                               axis, tw_shape_text(&shape).text, width);
    if (mode == CIRCULAR)
        return part_of(builder, x, axis, is_after ? 0 : size - width, width);
    shape.dims[axis] = width;
    if (mode == REPLICATE)
        return tw_emit_broadcast(builder, part_of(builder, x, axis, is_after ? size - 1 : 0, 1),
                                 shape);
    x = part_of(builder, x, axis, is_after ? size - 1 - width : 1, width);
    return width > 1 ? tw_emit(builder, &tw_op_flip, &(tw_flip_params){1 << axis}, &x, 1) : x;
}

/* A circle closes over what is left after cutting; the other modes still see what is cut. */
static tw_value pad_with_itself(tw_builder *builder, tw_value x, int mode, margins m)
{
    x = mode == CIRCULAR ? cut(builder, x, m) : x;
    tw_value parts[] = {margin_of(builder, x, mode, m.axis, m.before, false), x,
                        margin_of(builder, x, mode, m.axis, m.after, true)};
    x = aten_join(builder, parts, 3, m.axis);
    return mode == CIRCULAR ? x : cut(builder, x, m);
}

static tw_value pad_with_constant(tw_builder *builder, tw_value x, const margins *all,
                                  int64_t count, tw_arg value)
{
    tw_dtype dtype = tw_dtype_of(builder, x);
    if (dtype == TW_BOOL)
        value = TW_INT(tw_scalar_of(builder, value, false).real != 0);
    tw_pad_params params = {.value = tw_scalar_of(builder, value, !tw_dtype_is_float(dtype))};
    bool grows = false;
    for (const margins *m = all; m < all + count; m++) {
        x = cut(builder, x, *m);
        params.before[m->axis] = tw_max(m->before, 0);
        params.after[m->axis] = tw_max(m->after, 0);
        grows |= m->before > 0 || m->after > 0;
    }
    return grows ? tw_emit(builder, &tw_op_pad, &params, &x, 1) : x;
}

tw_value aten_pad_with_zeros(tw_builder *builder, tw_value value, int64_t axis, int64_t before,
                             int64_t after)
{
    return pad_with_constant(builder, value, &(margins){axis, before, after}, 1, TW_INT(0));
}

/* The variant is the mode, unless the call names one. */
static int mode_in(const aten_call *call)
{
    static const char *const names[] = {"constant", "reflect", "replicate", "circular"};
    for (int mode = 0; mode < (int)TW_COUNT_OF(names); mode++)
        if (aten_text_is(call, "mode", names[mode]))
            return mode;
    if (aten_has(call, "mode"))
        tw_builder_fail(call->builder, TW_ERR_INVALID,
                        "'mode' must be \"constant\", \"reflect\", \"replicate\" or \"circular\"");
    return call->row->variant;
}

static tw_value pad(tw_builder *builder, aten_call *call)
{
    tw_value x = aten_tensor(call, "self");
    margins all[TW_MAX_RANK];
    int64_t count = margins_in(call, tw_shape_of(builder, x).rank, all);
    int mode = mode_in(call);
    if (mode == CONSTANT)
        return pad_with_constant(builder, x, all, count, aten_arg(call, "value", TW_INT(0)));
    if (aten_real(call, "value", 0) != 0)
        return tw_builder_fail(builder, TW_ERR_INVALID, "only the mode \"constant\" takes a value");
    for (int64_t i = 0; i < count; i++)
        x = pad_with_itself(builder, x, mode, all[i]);
    return x;
}

/* Padding the positions along an axis tells where each element came from. */
static tw_value pad_backward(tw_builder *builder, aten_call *call)
{
    tw_value gradient = aten_tensor(call, "grad_output");
    tw_shape shape = tw_shape_of(builder, aten_tensor(call, "self"));
    tw_dtype dtype = tw_dtype_of(builder, gradient);
    gradient = tw_emit_cast(builder, gradient, tw_dtype_is_float(dtype) ? TW_FLOAT32 : dtype);
    margins all[TW_MAX_RANK];
    for (int64_t i = margins_in(call, shape.rank, all); i-- > 0;) {
        int64_t axis = all[i].axis, size = shape.dims[axis];
        tw_value sources =
            pad_with_itself(builder, aten_positions(builder, size), call->row->variant,
                            (margins){0, all[i].before, all[i].after});
        gradient = aten_add_back(builder, gradient, axis, sources, size);
    }
    return tw_emit_cast(builder, gradient, dtype);
}

#define BACKWARD "grad_output self padding", pad_backward

const aten_row tw_aten_padding[] = {
    {"pad", "self pad mode value", pad},
    {"constant_pad_nd", "self pad value", pad},
    {"reflection_pad1d", "self padding", pad, .variant = REFLECT},
    {"reflection_pad2d", "self padding", pad, .variant = REFLECT},
    {"reflection_pad3d", "self padding", pad, .variant = REFLECT},
    {"replication_pad1d", "self padding", pad, .variant = REPLICATE},
    {"replication_pad2d", "self padding", pad, .variant = REPLICATE},
    {"replication_pad3d", "self padding", pad, .variant = REPLICATE},
    {"reflection_pad1d_backward", BACKWARD, .variant = REFLECT},
    {"reflection_pad2d_backward", BACKWARD, .variant = REFLECT},
    {"reflection_pad3d_backward", BACKWARD, .variant = REFLECT},
    {"replication_pad1d_backward", BACKWARD, .variant = REPLICATE},
    {"replication_pad2d_backward", BACKWARD, .variant = REPLICATE},
    {"replication_pad3d_backward", BACKWARD, .variant = REPLICATE},
    {0},
};
