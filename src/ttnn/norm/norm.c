#include "ttnn/norm/norm.h"

tw_status tw_norm_run_program(tw_call *call, tw_core_set cores, const char *cure,
                              const tw_norm_buffer *buffers)
{
    tw_circular_buffers program = {.cores = cores, .cure = cure};
    for (; buffers->name; buffers++)
        tw_circular_buffers_add(&program, buffers->name, buffers->bytes);
    return tw_call_run_program(call, &program);
}

tw_core_set tw_norm_row_cores(const tw_call *call, const tw_spec *spec)
{
    tw_grid grid = call->device->ledger.card.grid;
    int64_t rows = tw_spec_matrix(spec).height / TW_TILE_SIZE;
    return tw_cores_first(tw_clamp(rows, 1, grid.x * grid.y), grid);
}

int64_t tw_norm_tile_bytes(const tw_call *call, const char *name)
{
    const tw_tensor *tensor = tw_fields_tensor(&call->args, name);
    return tensor ? tw_full_tile_bytes(tensor->spec.dtype) : 0;
}

tw_compute_config tw_norm_compute(const tw_call *call, bool float32_by_default)
{
    return tw_fields_compute(&call->args, "compute_kernel_config",
                             (tw_compute_config){TW_HIFI4, float32_by_default});
}

int64_t tw_norm_block_tiles(int64_t row_tiles, bool float32_dest)
{
    int64_t block = float32_dest ? 4 : 8;
    while (row_tiles % block || block == 5 || block == 7)
        block--;
    return block;
}

tw_status tw_norm_fit_width(tw_call *call, const char *name, int64_t width, tw_view *view)
{
    if (view->shape.rank == 0)
        TW_TRY(tw_call_reshape_view(call, view, &TW_SHAPE(1)));
    int64_t last = view->shape.rank - 1;
    int64_t own = view->shape.dims[last];
    TW_NEED(call,
            tw_round_up(own, TW_TILE_SIZE) == tw_round_up(width, TW_TILE_SIZE) &&
                (own >= width || tw_view_is_tiled(view)) && tw_shape_count(&view->shape) > 0,
            "Input and %s inner dimensions must match, but %s is %s for rows of %" PRId64, name,
            name, tw_shape_text(&view->shape).text, width);
    view->shape.dims[last] = width;
    view->strides[last] = 1;
    return TW_OK;
}

tw_status tw_norm_by_moments(tw_call *call, const tw_view *x, const tw_view *mean,
                             const tw_view *variance, double epsilon, const tw_view *weight,
                             const tw_view *bias, tw_tensor *result)
{
    tw_view scale;
    TW_TRY(
        tw_formula_view(call,
                        TW_FORMULA("1 / sqrt(variance + epsilon)", {"variance", .view = variance},
                                   {"epsilon", TW_FLOAT(epsilon)}),
                        &scale));
    return tw_formula_store(call,
                            TW_FORMULA("(x - mean) * scale * weight + bias", {"x", .view = x},
                                       {"mean", TW_FLOAT(0), mean}, {"scale", .view = &scale},
                                       {"weight", TW_FLOAT(1), weight},
                                       {"bias", TW_FLOAT(0), bias}),
                            result);
}
