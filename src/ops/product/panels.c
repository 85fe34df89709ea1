#include "ops/product/panels.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "tensor/float_bits.h"

enum {
    FACE = TW_BLOCK_GROUP,
    TILE = 2 * FACE,
    TILE_VALUES = TILE * TILE,
};

static bool lies_in_faces(const tw_view *view, const tw_block *block)
{
    return view->tile.height == TILE && view->tile.width == TILE &&
           tw_dtype_is_float(view->dtype) && view->dtype != TW_FLOAT16 && block->step == 1 &&
           block->at % FACE == 0 && (block->row_step == view->padded_width || block->rows == 1);
}

/* Whole groups of columns only. The block to the right is the next that a product wants. */
static void unpack_faces(const tw_kernels *kernels, const tw_view *view, tw_block block,
                         uint32_t keep, tw_floats target)
{
    int bits = tw_dtypes[view->dtype].bits;
    int64_t tile_bytes = tw_tile_bytes(view->dtype, view->tile);
    int64_t values_at = tile_bytes - TILE_VALUES * bits / 8,
            tiles_across = view->padded_width / TILE;
    int64_t top = block.at / view->padded_width, left = block.at % view->padded_width;
    int64_t tiles_ahead = tw_div_up(block.columns, TILE);
    tw_face face = {.bits = bits, .keep = keep, .target_step = target.row_step};
    for (int64_t y = top; y < top + block.rows; y += face.rows) {
        face.rows = tw_min(FACE - y % FACE, top + block.rows - y);
        for (int64_t x = left; x < left + block.columns; x += FACE) {
            uint8_t *tile =
                (uint8_t *)view->data + (y / TILE * tiles_across + x / TILE) * tile_bytes;
            int64_t group = (y % TILE / FACE * 2 + x % TILE / FACE) * FACE + y % FACE;
            face.exponents = tile + group;
            face.codes = tile + values_at + group * FACE * bits / 8;
            face.ahead = x / TILE + tiles_ahead < tiles_across ? tiles_ahead * tile_bytes : 0;
            face.target = target.values + (y - top) * target.row_step + (x - left);
            kernels->unpack_face(&face);
        }
    }
}

/* Returns false, with nothing done, unless the block is rows of adjacent floats of one size. */
static bool unpack_plain(const tw_kernels *kernels, const tw_view *view, tw_block block,
                         tw_floats target)
{
    void (*unpack)(const tw_plain_block *) = view->dtype == TW_FLOAT32    ? kernels->copy_float32
                                             : view->dtype == TW_BFLOAT16 ? kernels->widen_bfloat16
                                             : view->dtype == TW_FLOAT16  ? kernels->widen_float16
                                                                          : NULL;
    if (!unpack || tw_view_is_tiled(view) || block.step != 1)
        return false;
    unpack(&(tw_plain_block){(const char *)view->data + block.at * tw_dtype_size(view->dtype),
                             block.row_step, block.rows, block.columns, target.values,
                             target.row_step});
    return true;
}

static void unpack_rows(const tw_kernels *kernels, const tw_view *view, tw_block block,
                        uint32_t keep, tw_floats target)
{
    if (keep == UINT32_MAX && unpack_plain(kernels, view, block, target))
        return;
    tw_block faces = block;
    faces.columns = lies_in_faces(view, &block) ? block.columns / FACE * FACE : 0;
    if (faces.columns)
        unpack_faces(kernels, view, faces, keep, target);
    tw_block rest = {block.at + faces.columns, 1, 0, block.columns - faces.columns, block.step};
    for (int64_t row = 0; row < block.rows && rest.columns; row++, rest.at += block.row_step) {
        float *into = target.values + row * target.row_step + faces.columns;
        const float *values = tw_block_read(view, &rest, TW_FLOATS, into);
        if (keep != UINT32_MAX)
            for (int64_t i = 0; i < rest.columns; i++)
                into[i] = tw_float_from_bits(tw_float_bits(values[i]) & keep);
        else if (values != into)
            memcpy(into, values, (size_t)rest.columns * sizeof(float));
    }
}

/* For a block whose columns, not its rows, are adjacent in memory. */
static void unpack_columns(const tw_kernels *kernels, const tw_view *view, tw_block block,
                           uint32_t keep, tw_floats target)
{
    enum {
        LENGTH = 128
    };
    _Alignas(TW_CACHE_LINE) float strip[FACE][LENGTH];
    if (view->dtype == TW_FLOAT32 && !tw_view_is_tiled(view) && keep == UINT32_MAX) {
        kernels->transpose(&(tw_plain_block){(const float *)view->data + block.at, block.step,
                                             block.columns, block.rows, target.values,
                                             target.row_step});
        return;
    }
    for (int64_t column = 0; column < block.columns; column += FACE) {
        for (int64_t row = 0; row < block.rows; row += LENGTH) {
            tw_block piece = {block.at + row + column * block.step,
                              tw_min(FACE, block.columns - column), block.step,
                              tw_min(LENGTH, block.rows - row), 1};
            unpack_rows(kernels, view, piece, keep, (tw_floats){&strip[0][0], LENGTH});
            kernels->transpose(&(tw_plain_block){strip, LENGTH, piece.rows, piece.columns,
                                                 target.values + row * target.row_step + column,
                                                 target.row_step});
        }
    }
}

void tw_unpack_block(const tw_kernels *kernels, const tw_view *view, tw_block block,
                     int dropped_bits, tw_floats target)
{
    if (block.row_step == 1 && block.step != 1)
        unpack_columns(kernels, view, block, tw_mask_without(dropped_bits), target);
    else
        unpack_rows(kernels, view, block, tw_mask_without(dropped_bits), target);
}

void tw_pack_block(const tw_view *view, tw_block block, tw_floats source)
{
    tw_block row = {block.at, 1, 0, block.columns, block.step};
    for (int64_t i = 0; i < block.rows; i++, row.at += block.row_step)
        tw_block_write(view, &row, TW_FLOATS, source.values + i * source.row_step);
}

tw_floats tw_panel_of(const tw_kernels *kernels, float *memory, int64_t columns)
{
    return (tw_floats){memory, tw_round_up(columns, kernels->lanes)};
}

void tw_multiply_panel(const tw_kernels *kernels, const tw_panel_product *product)
{
    int64_t row_starts[TW_PANEL_MAX_ROWS];
    for (int64_t row = 0; row < product->rows; row++)
        row_starts[row] = row * product->input.row_step;
    const tw_floats *result = &product->result;
    kernels->gemm(&(tw_gemm_panel){
        .input = product->input.values,
        .row_starts = row_starts,
        .rows = product->rows,
        .columns = product->columns,
        .depth = {.outer = 1, .inner = 1, .length = product->depth},
        .weights = product->panel,
        .sums = {.addend = product->adds ? result->values : NULL,
                 .result = result->values,
                 .addend_step = result->row_step,
                 .result_step = result->row_step,
                 .low = -INFINITY,
                 .high = INFINITY},
        .prefetch = product->panel,
    });
}
