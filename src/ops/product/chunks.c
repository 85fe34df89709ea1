#include "ops/product/chunks.h"

#include "base/numbers.h"
#include "ops/product/narrow_weights.h"

tw_block tw_piece_of(const tw_view *view, tw_region area, int64_t done)
{
    int64_t last = view->shape.rank - 1, height = view->shape.dims[last - 1], row = area.row + done;
    return (tw_block){tw_view_locate(view, last, row) + area.column * view->strides[last],
                      tw_min(area.rows - done, height - row % height), view->strides[last - 1],
                      area.columns, view->strides[last]};
}

static tw_block weights_of(const tw_chunk *chunk)
{
    int64_t row = chunk->matrix * tw_shape_back(&chunk->weight->shape, -2) + chunk->start;
    return tw_piece_of(chunk->weight,
                       (tw_region){row, chunk->length, chunk->column, chunk->columns}, 0);
}

static tw_sums sums_from(const tw_chunk *chunk, int64_t column)
{
    tw_sums sums = chunk->sums;
    sums.bias = sums.bias ? sums.bias + column : NULL;
    sums.addend = sums.addend ? sums.addend + column : NULL;
    sums.result += column;
    return sums;
}

/* What all panels of a chunk have in common. */
static tw_gemm_panel start_panels(const tw_chunk *chunk, int64_t row_starts[TW_PANEL_MAX_ROWS])
{
    for (int64_t row = 0; row < chunk->rows; row++)
        row_starts[row] = row * chunk->input.row_step;
    return (tw_gemm_panel){.input = chunk->input.values,
                           .row_starts = row_starts,
                           .rows = chunk->rows,
                           .depth = {.outer = 1, .inner = 1, .length = chunk->length},
                           .weights = chunk->panel,
                           .prefetch = chunk->panel};
}

/* Has the kernel fetch a block of plain weights meanwhile. */
static void fetch_ahead(const tw_view *weight, tw_block block, tw_gemm_panel *panel)
{
    int64_t size = tw_dtype_size(weight->dtype);
    bool is_turned = block.step != 1;
    panel->prefetch = (const char *)weight->data + block.at * size;
    panel->prefetch_rows = is_turned ? block.columns : block.rows;
    panel->prefetch_row_bytes = (is_turned ? block.rows : block.columns) * size;
    panel->prefetch_row_step = (is_turned ? block.step : block.row_step) * size;
}

static void multiply_panels(const tw_chunk *chunk, bool reads_in_place)
{
    const tw_kernels *kernels = chunk->kernels;
    int64_t row_starts[TW_PANEL_MAX_ROWS];
    tw_gemm_panel panel = start_panels(chunk, row_starts);
    tw_block block = weights_of(chunk);
    for (int64_t done = 0; done < chunk->columns; done += block.columns) {
        panel.columns = block.columns = tw_min(kernels->panel_columns, chunk->columns - done);
        panel.sums = sums_from(chunk, done);
        /* The kernel reads whole vectors. */
        if (reads_in_place && block.columns % kernels->lanes == 0) {
            panel.weights = (const float *)chunk->weight->data + block.at;
            panel.weight_step = block.row_step;
        } else {
            tw_unpack_block(kernels, chunk->weight, block, chunk->dropped_bits,
                            tw_panel_of(kernels, chunk->panel, block.columns));
            panel.weights = chunk->panel;
            panel.weight_step = 0;
        }
        /* The next panel, or else the first of the next chunk. */
        block.at += block.columns * block.step;
        if (done + block.columns == chunk->columns)
            block.at += block.rows * block.row_step - chunk->columns * block.step;
        if (!tw_view_is_tiled(chunk->weight))
            fetch_ahead(chunk->weight, block, &panel);
        kernels->gemm(&panel);
    }
}

void tw_multiply_unpacking(const tw_chunk *chunk)
{
    multiply_panels(chunk, false);
}

void tw_multiply_in_place(const tw_chunk *chunk)
{
    multiply_panels(chunk, true);
}

void tw_multiply_as_dots(const tw_chunk *chunk)
{
    tw_block block = weights_of(chunk);
    chunk->kernels->dots(&(tw_dots){
        chunk->input.values, (const float *)chunk->weight->data + block.at, chunk->input.row_step,
        block.step, chunk->rows, chunk->columns, chunk->length, chunk->sums});
}

/* The panel that starts `done` columns into the chunk. It fetches the one that is wanted next. */
static tw_narrow_panel narrow_panel(const tw_chunk *chunk, int64_t done)
{
    const tw_view *packed = chunk->weight;
    int64_t slab_bytes = tw_slab_bytes(tw_narrow_format_of(chunk->format));
    int64_t panel_bytes = tw_shape_back(&packed->shape, -1);
    int64_t slabs = tw_div_up(chunk->length, TW_SLAB_STEPS);
    const uint8_t *first = (const uint8_t *)packed->data +
                           tw_view_locate(packed, packed->shape.rank - 2, chunk->matrix) +
                           chunk->column / TW_NARROW_COLUMNS * panel_bytes +
                           chunk->start / TW_SLAB_STEPS * slab_bytes;
    const uint8_t *weights = first + done / TW_NARROW_COLUMNS * panel_bytes;
    bool is_last = done + TW_NARROW_COLUMNS >= chunk->columns;
    bool ends_depth = (chunk->start / TW_SLAB_STEPS + slabs) * slab_bytes == panel_bytes;
    return (tw_narrow_panel){
        .input = chunk->input.values,
        .input_step = chunk->input.row_step,
        .rows = chunk->rows,
        .columns = tw_min(TW_NARROW_COLUMNS, chunk->columns - done),
        .slabs = slabs,
        .weights = weights,
        .sums = sums_from(chunk, done),
        .prefetch =
            is_last ? (ends_depth ? weights : first) + slabs * slab_bytes : weights + panel_bytes,
    };
}

void tw_multiply_narrow(const tw_chunk *chunk)
{
    for (int64_t done = 0; done < chunk->columns; done += TW_NARROW_COLUMNS) {
        tw_narrow_panel panel = narrow_panel(chunk, done);
        chunk->kernels->narrow[tw_narrow_format_of(chunk->format)].multiply(&panel);
    }
}

void tw_multiply_pairs(const tw_chunk *chunk)
{
    for (int64_t done = 0; done < chunk->columns; done += TW_NARROW_COLUMNS) {
        tw_narrow_panel panel = narrow_panel(chunk, done);
        chunk->kernels->narrow[TW_NARROW_BFLOAT16].multiply_pairs(&panel);
    }
}

void tw_multiply_widening(const tw_chunk *chunk)
{
    const tw_kernels *kernels = chunk->kernels;
    tw_narrow_format format = tw_narrow_format_of(chunk->format);
    int64_t row_starts[TW_PANEL_MAX_ROWS];
    tw_gemm_panel panel = start_panels(chunk, row_starts);
    for (int64_t done = 0; done < chunk->columns; done += TW_NARROW_COLUMNS) {
        tw_narrow_panel narrow = narrow_panel(chunk, done);
        for (int64_t first = 0; first < narrow.columns; first += panel.columns) {
            panel.columns = tw_min(kernels->panel_columns, narrow.columns - first);
            panel.sums = sums_from(chunk, done + first);
            panel.prefetch =
                narrow.prefetch + narrow.slabs * tw_slab_bytes(format) * first / TW_NARROW_COLUMNS;
            kernels->narrow[format].widen(narrow.weights, narrow.slabs, first, panel.columns,
                                          chunk->panel);
            kernels->gemm(&panel);
        }
    }
}
