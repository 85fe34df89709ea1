#include "ttnn/operands.h"

tw_status tw_operand_view(tw_call *call, const char *name, const tw_shape *shape, tw_view *out_view)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    *out_view = (tw_view){0};
    if (!tensor)
        return TW_OK;
    TW_TRY(tw_call_view(call, tensor, out_view));
    if (!shape)
        return TW_OK;
    TW_NEED(call, tw_shape_count(shape) == tw_shape_count(&out_view->shape),
            "%s is %s, but it must have %" PRId64 " values", name, tw_spec_text(&tensor->spec).text,
            tw_shape_count(shape));
    return tw_call_reshape_view(call, out_view, shape);
}

tw_status tw_read_operand(tw_call *call, const char *name, int64_t rank, int dtypes,
                          tw_operand *out_operand)
{
    tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    *out_operand = (tw_operand){name, tensor};
    if (!tensor)
        return TW_OK;
    const tw_shape *shape = &tensor->spec.shape;
    out_operand->spec = &tensor->spec;
    TW_NEED(call, rank == 0 || shape->rank == rank,
            "%s must have rank %" PRId64 ", but its shape is %s", name, rank,
            tw_shape_text(shape).text);
    TW_NEED(call, tw_shape_count(shape) > 0, "%s must not be empty, but its shape is %s", name,
            tw_shape_text(shape).text);
    TW_TRY(tw_need_dtype(call, name, tensor->spec.dtype, dtypes));
    TW_TRY(tw_call_view(call, tensor, &out_operand->view));
    out_operand->padded = out_operand->view;
    if (shape->rank >= 2 && tensor->spec.layout == TW_TILED)
        out_operand->padded.shape = tw_tensor_padded_shape(tensor);
    return TW_OK;
}

tw_status tw_read_tiles(tw_call *call, const char *name, int64_t rank, int dtypes,
                        tw_operand *out_operand)
{
    TW_TRY(tw_read_operand(call, name, rank, dtypes, out_operand));
    return out_operand->tensor ? tw_call_need_tiles(call, out_operand->tensor, name) : TW_OK;
}

tw_status tw_read_page_table(tw_call *call, const char *name, tw_operand *out_table)
{
    const tw_tensor *table = tw_fields_tensor(&call->args, name);
    bool is_sharded = table && tw_memory_is_sharded(&table->spec.memory);
    TW_NEED(call, !table || table->spec.layout == TW_ROW_MAJOR, "Page table must be row major");
    TW_TRY(
        tw_read_operand(call, name, 2, is_sharded ? TW_TAKES_UINT16 : TW_TAKES_INT32, out_table));
    if (is_sharded)
        out_table->view.shape.dims[0] /= tw_cores_count(&table->spec.memory.cores);
    return TW_OK;
}

tw_status tw_view_indexes(tw_call *call, const char *name, tw_view *out_view)
{
    tw_items list = tw_fields_items(&call->args, name);
    TW_TRY(tw_call_scratch(call, (tw_type){TW_INT32, TW_SHAPE((int64_t)list.count)}, out_view));
    for (size_t i = 0; i < list.count; i++) {
        int64_t index = list.items[i].integer;
        TW_NEED(call, index >= INT32_MIN && index <= INT32_MAX,
                "%s has %" PRId64 ", which is no index", name, index);
        if (out_view->data)
            ((int32_t *)out_view->data)[i] = (int32_t)index;
    }
    return TW_OK;
}

tw_status tw_read_integers(tw_call *call, const tw_view *view, const int32_t **out_values)
{
    tw_view copy;
    TW_TRY(tw_call_scratch(call, (tw_type){TW_INT32, view->shape}, &copy));
    *out_values = copy.data;
    return tw_call_copy_view(call, view, &copy);
}

tw_status tw_read_floats(tw_call *call, const tw_view *view, const float **out_values)
{
    tw_view copy;
    TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, view->shape}, &copy));
    *out_values = copy.data;
    return tw_call_copy_view(call, view, &copy);
}

tw_status tw_read_per_axis(tw_call *call, const char *name, int64_t rank, tw_shape *out_ints)
{
    TW_TRY(tw_fields_ints(&call->args, name, out_ints, call->err));
    if (out_ints->rank != rank)
        return tw_refuse(call, "%s has %" PRId64 " items, but the tensor's rank is %" PRId64, name,
                         out_ints->rank, rank);
    return TW_OK;
}

tw_status tw_read_axis(tw_call *call, const char *name, const tw_tensor *tensor, int64_t *out_axis)
{
    *out_axis = 0;
    if (tensor->spec.shape.rank == 0)
        return tw_refuse(call, "Dimension out of range: a scalar has none for %s to name", name);
    return tw_axis_of(tw_fields_int(&call->args, name), tensor->spec.shape.rank, out_axis,
                      call->err);
}

tw_status tw_read_axes(tw_call *call, const char *name, int64_t rank, int32_t *out_axes)
{
    tw_items dims = tw_fields_items(&call->args, name);
    int32_t all = (1 << rank) - 1, axes = dims.count ? 0 : all;
    for (size_t i = 0; i < dims.count; i++) {
        int64_t axis;
        TW_TRY(tw_axis_of(dims.items[i].integer, rank, &axis, call->err));
        axes |= 1 << axis;
    }
    *out_axes = axes & all;
    return TW_OK;
}
