#include "ttnn/checks.h"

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
    tw_error_set(call->err, "Unsupported data type: %s must be", name);
    for (int each = 0; each < TW_DTYPE_COUNT; each++)
        if (dtypes >> each & 1)
            tw_error_append(call->err, " %s%s", tw_dtype_name((tw_dtype)each),
                            dtypes >> each > 1 ? " or" : "");
    tw_error_append(call->err, ", but it is %s; cast it with ttnn.typecast", tw_dtype_name(dtype));
    return TW_ERR_INVALID;
}

tw_status tw_need_memory_layout(tw_call *call, const char *name, const tw_memory_config *memory,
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
    TW_TRY(tw_need_memory_layout(call, name, &spec->memory, TW_BY_HEIGHT | TW_BY_BLOCK));
    TW_NEED(call, spec->memory.shard_width == tw_spec_matrix(spec).width,
            "the shard width of %s (%" PRId64 ") must equal its padded width (%" PRId64 ")", name,
            spec->memory.shard_width, tw_spec_matrix(spec).width);
    return TW_OK;
}

tw_status tw_need_sub_cores(tw_call *call, int64_t most_ranges)
{
    const tw_arg *ranges = tw_fields_get(&call->args, "sub_core_grids");
    if (ranges->kind == TW_ARG_NONE || !call->device)
        return TW_OK;
    TW_NEED(call, ranges->list.count > 0, "sub_core_grids has no cores; leave it out to use all");
    if (most_ranges)
        TW_TRY(tw_need_at_most(call, "the number of ranges in sub_core_grids",
                               (int64_t)ranges->list.count, "what this op supports", most_ranges));
    const tw_card *card = &call->device->ledger.card;
    tw_core_set cores = tw_fields_cores(&call->args, "sub_core_grids");
    tw_grid last = tw_cores_bounds(&cores).last;
    if (last.x < card->grid.x && last.y < card->grid.y)
        return TW_OK;
    return tw_call_warn(call,
                        "sub_core_grids reaches past the %" PRId64 " by %" PRId64
                        " cores of the %s, and a card fails if it uses those",
                        card->grid.x, card->grid.y, card->name);
}

tw_status tw_need_operand_dtype(tw_call *call, const char *name, int dtypes)
{
    const tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    return tensor ? tw_need_dtype(call, name, tensor->spec.dtype, dtypes) : TW_OK;
}

tw_status tw_need_operand_layout(tw_call *call, const char *name, tw_layout layout)
{
    const tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    if (!tensor || tensor->spec.layout == layout)
        return TW_OK;
    if (layout == TW_TILED)
        return tw_call_need_tiles(call, tensor, name);
    return tw_refuse(call,
                     "Only ROW_MAJOR layout is supported for %s, which is %s; convert it with "
                     "ttnn.to_layout",
                     name, tw_spec_text(&tensor->spec).text);
}

tw_status tw_need_operand_interleaved(tw_call *call, const char *name)
{
    const tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    if (!tensor || !tw_memory_is_sharded(&tensor->spec.memory))
        return TW_OK;
    return tw_refuse(call,
                     "Only INTERLEAVED memory layout is supported for %s, which is sharded; "
                     "convert it with ttnn.sharded_to_interleaved",
                     name);
}
