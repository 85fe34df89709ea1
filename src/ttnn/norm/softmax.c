#include "base/numbers.h"
#include "ttnn/call.h"

/* Upstream keeps a whole row in L1, twice, and falls back to blocks of it when that is too much. */
static tw_status charge_rows(tw_call *call, const tw_spec *spec, int64_t axis)
{
    enum {
        BLOCK_TILES = 8,
        SMALL_BUFFER_TILES = 16
    };
    int64_t tile = tw_max(tw_full_tile_bytes(spec->dtype), tw_full_tile_bytes(TW_BFLOAT16));
    int64_t row = spec->shape.rank ? tw_div_up(spec->shape.dims[axis], TW_TILE_SIZE) : 1;
    if ((2 * row + SMALL_BUFFER_TILES) * tile > tw_ledger_circular_room(&call->device->ledger))
        row = tw_min(row, BLOCK_TILES);
    return tw_call_estimate(call, TW_EVENT_CIRCULAR_BUFFERS, TW_L1,
                            (2 * row + SMALL_BUFFER_TILES) * tile);
}

static tw_status softmax(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor"), *result;
    TW_TRY(tw_call_need_floats(call, input, "input_tensor"));
    tw_spec spec = {.dtype = input->spec.dtype, .shape = input->spec.shape, .layout = TW_TILED};
    int64_t axis;
    TW_TRY(tw_axis_of(tw_fields_int(&call->args, "dim"), spec.shape.rank, &axis, call->err));
    tw_call_place(call, &input->spec, &spec);
    TW_TRY(tw_call_create(call, &spec, &result));
    TW_TRY(charge_rows(call, &spec, axis));

    tw_view view;
    TW_TRY(tw_call_view(call, input, &view));
    if (spec.shape.rank == 0)
        TW_TRY(tw_call_reshape_view(call, &view, &TW_SHAPE(1)));
    tw_softmax_params params = {.axis = (int32_t)axis};
    TW_TRY(tw_call_compute(call, &tw_op_softmax, &(tw_op_args){&params, &view, 1}, result));
    return tw_call_return(call, result);
}

const tw_ttnn_op tw_softmax_ops[] = {
    {"softmax",
     "Tensor input_tensor, int dim=-1, *, MemoryConfig? memory_config=None, "
     "ComputeKernelConfig? compute_kernel_config=None, bool numeric_stable=True",
     softmax},
    {0},
};
