/* The quick ways between tiles give the bytes that copying one value at a time gives. */
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "kernels/kernels.h"
#include "support.h"
#include "tensor/block.h"

typedef struct tiles {
    tw_view view;
    size_t bytes;
} tiles;

static tw_dtype any_dtype(void)
{
    static const tw_dtype dtypes[] = {TW_UINT8, TW_UINT16, TW_INT32, TW_INT64};
    return dtypes[pick(0, 3)];
}

static tw_tile any_tile(void)
{
    return pick(0, 2) ? TW_FULL_TILE : (tw_tile){1 << pick(0, 5), 16 << pick(0, 1)};
}

/* Of rank 3, with random bytes in the padding too. */
static tiles random_tiles(tw_dtype dtype, tw_shape shape, tw_tile tile)
{
    tw_view view = tw_view_tiled(NULL, (tw_type){dtype, shape}, tile);
    size_t bytes = (size_t)(shape.dims[0] * view.strides[0] * tw_dtype_size(dtype));
    uint8_t *data = view.data = malloc(bytes);
    CHECK(data);
    for (size_t i = 0; i < bytes; i++)
        data[i] = (uint8_t)pick(0, 255);
    return (tiles){view, bytes};
}

/* Copies into `to`, a part of `target`, and frees both tensors. */
static void expect_copy(tiles source, const tw_view *from, tiles target, const tw_view *to)
{
    tw_view expected = *to;
    expected.data = malloc(target.bytes);
    CHECK(expected.data);
    memcpy(expected.data, to->data, target.bytes);
    for (int64_t i = 0; i < tw_shape_count(&to->shape); i++) {
        int64_t buffer, rank = to->shape.rank;
        tw_block a = {tw_view_locate(from, rank, i), 1, 1, 1, 1}, b = a;
        b.at = tw_view_locate(to, rank, i);
        tw_block_write(&expected, &b, TW_INTS, tw_block_read(from, &a, TW_INTS, &buffer));
    }
    CHECK_OK(
        tw_op_run(&tw_op_copy, &(tw_op_args){&(tw_copy_params){to->dtype}, from, 1}, to, &err));
    CHECK(memcmp(to->data, expected.data, target.bytes) == 0);
    free(expected.data);
    free(source.view.data);
    free(target.view.data);
}

/* A box of `shape` in a larger tensor; it starts on a tile if `is_aligned`. */
static tw_view any_box(tiles *out_whole, tw_dtype dtype, tw_shape shape, tw_tile tile,
                       bool is_aligned)
{
    int64_t starts[3], steps[3];
    tw_shape whole = shape;
    for (int axis = 0; axis < 3; axis++) {
        starts[axis] = axis == 0 ? pick(0, 1) : is_aligned ? 32 * pick(0, 1) : pick(0, 20);
        steps[axis] = is_aligned || pick(0, 3) ? 1 : pick(2, 3);
        whole.dims[axis] = starts[axis] + shape.dims[axis] * steps[axis] + pick(0, 1);
    }
    *out_whole = random_tiles(dtype, whole, tile);
    tw_view box = out_whole->view;
    for (int axis = 0; axis < 3; axis++)
        box = tw_view_slice(&box, axis, starts[axis], shape.dims[axis], steps[axis]);
    return box;
}

static void boxes_move_in_any_order_of_axes(void)
{
    static const int64_t orders[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {2, 0, 1}, {2, 1, 0}};
    for (int round = 0; round < 150; round++) {
        tiles source, target;
        tw_dtype dtype = any_dtype();
        tw_tile tile = any_tile();
        bool is_aligned = pick(0, 1);
        tw_shape shape = TW_SHAPE(pick(1, 3), pick(1, 70), pick(1, 70));
        tw_view from = any_box(&source, dtype, shape, tile, is_aligned);
        from = tw_view_permute(&from, orders[pick(0, 1) * pick(0, 4)]);
        tw_view to =
            any_box(&target, dtype, from.shape, pick(0, 3) ? tile : any_tile(), is_aligned);
        expect_copy(source, &from, target, &to);
    }
}

static void rows_may_change_their_length(void)
{
    for (int round = 0; round < 40; round++) {
        tw_dtype dtype = any_dtype();
        tiles source = random_tiles(dtype, TW_SHAPE(3, 32, 32 * pick(1, 3)), any_tile());
        int64_t count = tw_shape_count(&source.view.shape), width = 3 << pick(0, 6);
        tw_shape shape = TW_SHAPE(2, count / 2 / width, width);
        tw_view from;
        CHECK(tw_view_reshape(&source.view, &shape, &from));
        tiles target = random_tiles(dtype, shape, any_tile());
        expect_copy(source, &from, target, &target.view);
    }
}

static void columns_stretch_by_any_count(void)
{
    static const int64_t counts[] = {2, 3, 5, 7, 8, 16, 17, 32, 70};
    for (int round = 0; round < 36; round++) {
        tw_dtype dtype = any_dtype();
        int64_t times = counts[round % 9], planes = pick(1, 2), rows = pick(1, 40);
        int64_t width = pick(10, 50);
        tiles source = random_tiles(dtype, TW_SHAPE(planes, rows, width), TW_FULL_TILE);
        tiles target = random_tiles(dtype, TW_SHAPE(planes, rows, width * times), TW_FULL_TILE);
        tw_view from = source.view, to;
        from.shape = TW_SHAPE(planes, rows, width, times);
        CHECK(tw_view_reshape(&target.view, &from.shape, &to));
        expect_copy(source, &from, target, &to);
    }
}

static void every_isa_shuffles_rows(void)
{
    for (tw_isa isa = TW_ISA_SCALAR; isa < TW_ISA_COUNT; isa++) {
        for (int64_t width = 16; width <= 64 && tw_cpu_supports(isa); width *= 2) {
            uint8_t pattern[64], from[3 * 64], to[3 * 64 + 1] = {0};
            for (int64_t i = 0; i < width; i++)
                pattern[i] = (uint8_t)((width - 1 - i) / 16 * 16 + pick(0, 15));
            for (int64_t i = 0; i < 3 * width; i++)
                from[i] = (uint8_t)(i + 1);
            tw_kernels_for(isa)->shuffle_rows(3, width, pattern, from, to);
            for (int64_t i = 0; i < 3 * width; i++)
                CHECK(to[i] == from[i / width * width + pattern[i % width]]);
            CHECK(to[3 * width] == 0);
        }
    }
}

RUN_TESTS(every_isa_shuffles_rows, boxes_move_in_any_order_of_axes, rows_may_change_their_length,
          columns_stretch_by_any_count)
