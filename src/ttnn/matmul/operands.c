#include "ttnn/matmul/operands.h"

#include <inttypes.h>

#include "base/numbers.h"

static tw_status need(tw_call *call, bool holds, const char *name, int64_t value,
                      const char *relation, const char *other_name, int64_t other)
{
    TW_NEED(call, holds, "%s (%" PRId64 ") must %s %s (%" PRId64 ")", name, value, relation,
            other_name, other);
    return TW_OK;
}

tw_status tw_need_equal(tw_call *call, const char *name, int64_t value, const char *other_name,
                        int64_t other)
{
    return need(call, value == other, name, value, "equal", other_name, other);
}

tw_status tw_need_at_most(tw_call *call, const char *name, int64_t value, const char *limit_name,
                          int64_t limit)
{
    return need(call, value <= limit, name, value, "be at most", limit_name, limit);
}

tw_status tw_need_divisible(tw_call *call, const char *name, int64_t value,
                            const char *divisor_name, int64_t divisor)
{
    return need(call, divisor > 0 && value % divisor == 0, name, value, "be divisible by",
                divisor_name, divisor);
}

tw_status tw_need_dtype(tw_call *call, const char *name, tw_dtype dtype, int dtypes)
{
    if (dtypes >> dtype & 1)
        return TW_OK;
    tw_error_set(call->err, "Unsupported data type: %s is %s; cast it with ttnn.typecast to", name,
                 tw_dtype_name(dtype));
    for (int each = 0; each < TW_DTYPE_COUNT; each++)
        if (dtypes >> each & 1)
            tw_error_append(call->err, " %s%s", tw_dtype_name((tw_dtype)each),
                            dtypes >> each > 1 ? " or" : "");
    return TW_ERR_INVALID;
}

tw_status tw_need_layout(tw_call *call, const char *name, const tw_memory_config *memory,
                         int layouts)
{
    if (layouts >> memory->layout & 1)
        return TW_OK;
    tw_error_set(call->err, "the memory layout of %s is %s, but here it must be", name,
                 tw_memory_layout_names[memory->layout]);
    for (int each = 0; layouts >> each; each++)
        if (layouts >> each & 1)
            tw_error_append(call->err, " %s%s", tw_memory_layout_names[each],
                            layouts >> each > 1 ? " or" : "");
    return TW_ERR_INVALID;
}

tw_status tw_need_dram(tw_call *call, const char *name, const tw_tensor *tensor)
{
    TW_NEED(call, !tensor || tensor->spec.memory.buffer == TW_DRAM,
            "%s must be in DRAM; move it with ttnn.to_memory_config", name);
    return TW_OK;
}

tw_status tw_need_row_order(tw_call *call, const char *name, const tw_memory_config *memory)
{
    TW_NEED(call, !memory->column_major,
            "Shard orientation must be ROW_MAJOR, and that of %s is not", name);
    return TW_OK;
}

tw_status tw_need_grid(tw_call *call, const char *name, tw_grid grid)
{
    const tw_card *card = &call->device->ledger.card;
    if (grid.x <= card->grid.x && grid.y <= card->grid.y)
        return TW_OK;
    return tw_fail(call->err, TW_ERR_CARD_LIMIT,
                   "%s uses %" PRId64 " by %" PRId64 " cores, but the grid of the %s is %" PRId64
                   " by %" PRId64,
                   name, grid.x, grid.y, card->name, card->grid.x, card->grid.y);
}

tw_status tw_need_whole_rows(tw_call *call, const char *name, const tw_spec *spec)
{
    TW_TRY(tw_need_layout(call, name, &spec->memory, TW_BY_HEIGHT | TW_BY_BLOCK));
    TW_NEED(call, spec->memory.shard_width == tw_spec_matrix(spec).width,
            "the shard width of %s (%" PRId64 ") must equal its padded width (%" PRId64 ")", name,
            spec->memory.shard_width, tw_spec_matrix(spec).width);
    return TW_OK;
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

tw_status tw_copy_into(tw_call *call, const tw_view *source, const tw_view *target)
{
    tw_copy_params params = {.dtype = target->dtype};
    return tw_call_run(call, &tw_op_copy, &(tw_op_args){&params, source, 1}, target);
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
    return tw_copy_into(call, view, &copy);
}

tw_status tw_read_floats(tw_call *call, const tw_view *view, const float **out_values)
{
    tw_view copy;
    TW_TRY(tw_call_scratch(call, (tw_type){TW_FLOAT32, view->shape}, &copy));
    *out_values = copy.data;
    return tw_copy_into(call, view, &copy);
}

tw_status tw_take_cores(tw_call *call, tw_core_set cores, int64_t skipped, int64_t count,
                        bool column_major, tw_core_set *out_cores)
{
    if (skipped + count > tw_cores_count(&cores))
        return tw_fail(call->err, TW_ERR_CARD_LIMIT,
                       "Target number of cores %" PRId64
                       " is greater than total number of available cores %" PRId64,
                       skipped + count, tw_cores_count(&cores));
    *out_cores = (tw_core_set){0};
    int64_t index = 0;
    for (tw_core_range range; tw_cores_take_range(&cores, &range);) {
        int64_t width = range.last.x - range.first.x + 1, height = range.last.y - range.first.y + 1;
        for (int64_t i = 0; i < width * height; i++, index++) {
            tw_grid core = {range.first.x + (column_major ? i / height : i % width),
                            range.first.y + (column_major ? i % height : i / width)};
            if (index >= skipped && index < skipped + count)
                tw_cores_add(out_cores, (tw_core_range){core, core});
        }
    }
    return TW_OK;
}

bool tw_cores_meet(const tw_core_set *a, const tw_core_set *b)
{
    for (size_t y = 0; y < TW_COUNT_OF(a->rows); y++)
        if (a->rows[y] & b->rows[y])
            return true;
    return false;
}

int64_t tw_dest_tiles(tw_compute_config compute, tw_tile tile)
{
    int64_t full_tiles = (compute.full_dest ? 16 : 8) / (compute.float32_dest ? 2 : 1);
    return full_tiles * TW_TILE_SIZE * TW_TILE_SIZE / tile.height / tile.width;
}

tw_dropped_bits tw_bits_dropped_by(tw_fidelity fidelity)
{
    /* HiFi3 leaves out one cross term of the low bits, which no mask can express. */
    if (fidelity >= TW_HIFI3)
        return (tw_dropped_bits){0};
    return (tw_dropped_bits){23 - 6, 23 - (fidelity == TW_LOFI ? 4 : 9)};
}

tw_status tw_multiply_views(tw_call *call, tw_fidelity fidelity, const tw_view *input,
                            const tw_view *weight, const tw_view *target)
{
    tw_streamed_matmul_params params = {{.dtype = target->dtype}, tw_bits_dropped_by(fidelity)};
    tw_view views[] = {*input, *weight};
    return tw_call_run(call, &tw_op_streamed_matmul, &(tw_op_args){&params, views, 2}, target);
}

tw_view tw_view_transposed(const tw_view *view)
{
    int64_t order[TW_MAX_RANK] = {0}, rank = view->shape.rank;
    for (int64_t axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return tw_view_permute(view, order);
}

tw_view tw_view_matrix(const tw_view *view, int64_t index)
{
    int64_t rows = view->shape.rank - 2;
    tw_view matrix = *view;
    matrix.offset = tw_view_locate(view, rows, index);
    matrix.shape = TW_SHAPE(view->shape.dims[rows], view->shape.dims[rows + 1]);
    matrix.strides[0] = view->strides[rows];
    matrix.strides[1] = view->strides[rows + 1];
    return matrix;
}
