#include "ttnn/products.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "ttnn/taping.h"

enum {
    FRACTION_BITS = 23 /* of float32 */
};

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

tw_dropped_bits tw_call_use_fidelity(const tw_call *call, tw_fidelity fidelity)
{
    tw_taping_fidelity(call, fidelity);
    /* HiFi3 leaves out one cross term of the low bits, which no mask can express. */
    if (fidelity >= TW_HIFI3)
        return (tw_dropped_bits){0};
    return (tw_dropped_bits){FRACTION_BITS - 6, FRACTION_BITS - (fidelity == TW_LOFI ? 4 : 9)};
}

static tw_status drop_bits(tw_call *call, tw_view *view, int dropped)
{
    int bits = FRACTION_BITS - dropped;
    static const int stored_bits[TW_DTYPE_COUNT] = {
        [TW_FLOAT32] = FRACTION_BITS, [TW_BFLOAT16] = 7, [TW_BFLOAT8_B] = 6, [TW_BFLOAT4_B] = 2};
    if (stored_bits[view->dtype] <= bits)
        return TW_OK;
    tw_expr mask = tw_expr_of(TW_FN_KEEP_FRACTION, 1, (double[]){bits});
    return tw_call_map_view(call, view, &mask);
}

tw_status tw_call_apply_fidelity(tw_call *call, tw_fidelity fidelity, tw_view *input,
                                 tw_view *weight)
{
    tw_dropped_bits dropped = tw_call_use_fidelity(call, fidelity);
    TW_TRY(drop_bits(call, input, dropped.input));
    return drop_bits(call, weight, dropped.weight);
}

tw_status tw_multiply_views(tw_call *call, tw_fidelity fidelity, const tw_view *input,
                            const tw_view *weight, const tw_view *target)
{
    tw_streamed_matmul_params params = {{.dtype = target->dtype},
                                        tw_call_use_fidelity(call, fidelity)};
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
