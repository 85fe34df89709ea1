/* Winograd's method for 3x3 windows: each square tile of the result takes 2.25 or 4 times fewer
 * multiplications, in one matrix product for each point of the transform. This is what the
 * convolution and its weight's gradient share. */
#ifndef TW_OPS_PRODUCT_WINOGRAD_H
#define TW_OPS_PRODUCT_WINOGRAD_H

#include "ops/product/convolution.h"
#include "ops/product/panels.h"

/* Floats between runs that are used together, which keep them out of each other's cache sets. */
#define TW_WINOGRAD_GAP 16

/* Tiles go through in rounds whose transforms stay in the last cache. */
typedef struct tw_winograd_round {
    int64_t size, tiles_down, tiles_across, pad_before[2];
    int64_t first_tile, tiles;
    int64_t all_tiles, rounds_left;
} tw_winograd_round;

typedef struct tw_winograd_corner {
    int64_t image, y, x;
} tw_winograd_corner;

/* The side of the tiles that cost least for `channels` inputs; 0 if the direct method does. The
 * room that `weight` takes once transformed is charged to the schedule; it is NULL for a gradient.
 */
int64_t tw_winograd_size(tw_schedule *schedule, const tw_window *window, int64_t channels,
                         const tw_shape *output, const tw_view *weight);

/* Comes before the first round. */
tw_winograd_round tw_winograd_start(int64_t size, const tw_window *window, int64_t channels,
                                    const tw_shape *output);
/* False after the last. */
bool tw_winograd_next(tw_winograd_round *round);

static inline int64_t tw_winograd_point_count(int64_t size)
{
    return (size + 2) * (size + 2);
}

static inline tw_winograd_corner tw_winograd_corner_of(const tw_winograd_round *round,
                                                       int64_t index)
{
    int64_t tile = round->first_tile + index, row = tile / round->tiles_across;
    return (tw_winograd_corner){row / round->tiles_down, row % round->tiles_down * round->size,
                                tile % round->tiles_across * round->size};
}

static inline int64_t tw_winograd_offset(const tw_view *images, tw_winograd_corner at)
{
    return at.image * images->strides[0] + at.y * images->strides[1] + at.x * images->strides[2];
}

/* The pixel at (y, x) of the padded input that starts at `at`, or `padding`. */
static inline const float *tw_winograd_pixel(const tw_winograd_round *round, const tw_view *input,
                                             tw_winograd_corner at, int64_t y, int64_t x,
                                             const float *padding)
{
    at.y += y - round->pad_before[0];
    at.x += x - round->pad_before[1];
    bool is_inside =
        at.y >= 0 && at.y < input->shape.dims[1] && at.x >= 0 && at.x < input->shape.dims[2];
    return is_inside ? tw_view_floats(input) + tw_winograd_offset(input, at) : padding;
}

/* Transforms the input under some tiles, each to a row of `points`. `zeros` is room for a pixel. */
void tw_winograd_transform(const tw_kernels *kernels, const tw_winograd_round *round,
                           const tw_view *input, int64_t begin, int64_t end, tw_floats points,
                           float *zeros);

/* A temporary of [tiles, points, channels]. */
tw_view tw_winograd_points(tw_schedule *schedule, const tw_winograd_round *round, int64_t channels);

/* The same, with the transforms of a staged input. */
tw_view tw_winograd_patches(tw_schedule *schedule, const tw_winograd_round *round,
                            const tw_view *input);

/* `args` are those of tw_op_conv2d, with one group. */
void tw_schedule_winograd(tw_schedule *schedule, const tw_op_args *args, const tw_view *output,
                          int64_t size);

/* The gradient is staged. A value that is not finite spreads over all nine taps. */
void tw_schedule_winograd_gradient(tw_schedule *schedule, const tw_window *window,
                                   const tw_view *input, const tw_view *gradient,
                                   const tw_view *output, int64_t size);

#endif
