/* The dtype, shape and layout in which a card plan keeps each value, and the calls between them. */
#include "base/numbers.h"
#include "program/card/builder.h"

tw_dtype tw_card_dtype(tw_dtype dtype)
{
    if (dtype == TW_FLOAT16 || dtype == TW_BOOL)
        return TW_BFLOAT16;
    return tw_dtype_is_float(dtype) ? dtype : TW_INT32;
}

bool tw_card_suits_tiles(const tw_shape *shape)
{
    const int64_t negligible = 1 << 18;
    tw_matrix padded = tw_spec_matrix(&(tw_spec){.shape = *shape, .layout = TW_TILED});
    return padded.height * padded.width <= tw_max(2 * tw_shape_count(shape), negligible);
}

static tw_shape shape_for_tiles(const tw_shape *shape)
{
    int64_t count = tw_shape_count(shape), last = tw_shape_back(shape, -1);
    tw_shape flat = TW_SHAPE(1, 1, last ? count / last : 0, last);
    for (int64_t width = 1024; width >= 16 && !tw_card_suits_tiles(&flat); width--)
        if (count % width == 0)
            flat = TW_SHAPE(1, 1, count / width, width);
    return flat;
}

tw_shape tw_card_free_shape(const tw_card_builder *builder, tw_value value)
{
    tw_card_slot slot = builder->slots[builder->same_as[value]];
    tw_shape shape = slot ? tw_card_spec(builder, slot).shape : tw_card_type(builder, value).shape;
    return slot && shape.rank == 4 && tw_card_suits_tiles(&shape) ? shape : shape_for_tiles(&shape);
}

tw_layout tw_card_layout(const tw_card_builder *builder, tw_value value, const tw_shape *from,
                         const tw_shape *to)
{
    tw_card_slot slot = builder->slots[builder->same_as[value]];
    bool is_in_rows = slot && tw_card_spec(builder, slot).layout == TW_ROW_MAJOR;
    return !is_in_rows && tw_card_suits_tiles(from) && tw_card_suits_tiles(to) ? TW_TILED
                                                                               : TW_ROW_MAJOR;
}

static tw_card_slot with_shape(tw_card_builder *builder, tw_card_slot slot, const tw_shape *shape)
{
    tw_spec spec = tw_card_spec(builder, slot);
    if (tw_shape_equal(&spec.shape, shape))
        return slot;
    tw_arg dims[TW_MAX_RANK];
    return tw_card_call(builder, "ttnn.reshape", TW_ARGS(TW_SLOT(slot), tw_card_ints(shape, dims)));
}

/* Reshapes on the side of the rows, where a shape costs no padding. */
static tw_card_slot with_form(tw_card_builder *builder, tw_card_slot slot, const tw_shape *shape,
                              tw_layout layout)
{
    if (layout == TW_TILED)
        slot = with_shape(builder, slot, shape);
    if (tw_card_spec(builder, slot).layout != layout)
        slot = tw_card_call(builder, "ttnn.to_layout",
                            TW_ARGS(TW_SLOT(slot), TW_STRING(tw_layout_names[layout])));
    return with_shape(builder, slot, shape);
}

tw_card_slot tw_card_convert(tw_card_builder *builder, tw_card_slot slot, tw_dtype dtype,
                             const tw_shape *shape, tw_layout layout)
{
    tw_spec spec = tw_card_spec(builder, slot);
    if (spec.dtype != dtype) {
        /* A card casts only tiles. */
        if (spec.layout != TW_TILED) {
            tw_shape tiled = layout == TW_TILED ? *shape : shape_for_tiles(shape);
            slot = with_form(builder, slot, &tiled, TW_TILED);
        }
        slot = tw_card_call(builder, "ttnn.typecast", TW_ARGS(TW_SLOT(slot), TW_DTYPE(dtype)));
        tw_card_note(builder, slot, "casts %s to %s", tw_dtype_name(spec.dtype),
                     tw_dtype_name(dtype));
    }
    return with_form(builder, slot, shape, layout);
}

static void note_narrowing(tw_card_builder *builder, tw_value value, tw_card_slot slot)
{
    tw_dtype dtype = tw_card_type(builder, value).dtype;
    if (tw_card_dtype(dtype) != dtype)
        tw_card_note(builder, slot, "casts %s to %s", tw_dtype_name(dtype),
                     tw_dtype_name(tw_card_spec(builder, slot).dtype));
}

tw_card_slot tw_card_get(tw_card_builder *builder, tw_value value, tw_dtype dtype,
                         const tw_shape *shape, tw_layout layout)
{
    value = builder->same_as[value];
    const tw_value_info *info = &builder->graph->values[value];
    tw_card_slot slot = builder->slots[value];
    tw_spec kept = tw_card_spec(builder, slot);
    bool is_ready =
        kept.dtype == dtype && kept.layout == layout && tw_shape_equal(&kept.shape, shape);

    /* A constant is uploaded in each form that is read, so that no run has to convert it. */
    if (!slot || (info->is_constant && !is_ready)) {
        tw_spec spec = {info->is_constant ? dtype : tw_card_dtype(info->type.dtype), *shape,
                        layout};
        slot = tw_card_upload(builder, value, &spec, true);
        note_narrowing(builder, value, slot);
        if (slot)
            builder->slots[value] = slot;
    }
    return tw_card_convert(builder, slot, dtype, shape, layout);
}

tw_card_slot tw_card_get_any(tw_card_builder *builder, tw_value value)
{
    tw_card_slot slot = builder->slots[builder->same_as[value]];
    if (slot)
        return slot;
    tw_shape shape = tw_card_free_shape(builder, value);
    return tw_card_get(builder, value, tw_card_dtype(tw_card_type(builder, value).dtype), &shape,
                       tw_card_layout(builder, value, &shape, &shape));
}

void tw_card_set(tw_card_builder *builder, tw_value value, tw_card_slot slot)
{
    tw_type type = tw_card_type(builder, value);
    tw_spec spec = tw_card_spec(builder, slot);
    if (spec.dtype != tw_card_dtype(type.dtype)) {
        tw_shape shape = tw_card_suits_tiles(&spec.shape) || spec.layout == TW_TILED
                             ? spec.shape
                             : shape_for_tiles(&spec.shape);
        slot = tw_card_convert(builder, slot, tw_card_dtype(type.dtype), &shape, TW_TILED);
    }
    note_narrowing(builder, value, slot);
    builder->slots[value] = slot;
    if (slot && !builder->plan->calls[slot].holds)
        builder->plan->calls[slot].holds = value;
}

tw_folding tw_fold_axes(const tw_shape *shape, const int64_t *kinds)
{
    /* First count the places from the end. */
    tw_folding folding = {0};
    int64_t count = 0, kind = TW_AXIS_ALONE;
    for (int64_t axis = shape->rank - 1; axis >= 0; axis--) {
        if (shape->dims[axis] == 1 && kinds[axis] != TW_AXIS_ALONE) {
            folding.place[axis] = -1;
            continue;
        }
        count += count == 1 || kinds[axis] == TW_AXIS_ALONE || kinds[axis] != kind;
        kind = kinds[axis];
        folding.place[axis] = count;
    }
    folding.rank = tw_max(count, 4);
    for (int64_t axis = 0; axis < shape->rank; axis++)
        if (folding.place[axis] > 0)
            folding.place[axis] = folding.rank - folding.place[axis];
    return folding;
}

tw_shape tw_fold_shape(const tw_folding *folding, const tw_shape *shape)
{
    tw_shape folded = tw_shape_with_rank(&(tw_shape){0}, folding->rank);
    for (int64_t axis = 0; axis < shape->rank; axis++)
        if (folding->place[axis] >= 0)
            folded.dims[folding->place[axis]] *= shape->dims[axis];
    return folded;
}

int64_t tw_fold_around(tw_shape *shape, int64_t axis)
{
    int64_t kinds[TW_MAX_RANK] = {0};
    kinds[axis] = TW_AXIS_ALONE;
    tw_folding folding = tw_fold_axes(shape, kinds);
    *shape = tw_fold_shape(&folding, shape);
    return folding.place[axis];
}
