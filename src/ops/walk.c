#include "ops/walk.h"

#include "base/numbers.h"

/* The side of a block that is read across the grain: a few cache lines each way. */
#define TRANSPOSE_SIDE 32

/* Finding a smaller block costs more than working on it. */
#define SMALLEST_BLOCK 32

/* A block that is moved face by face has a tile's height and several tiles' width. */
#define FACES_HEIGHT ((int64_t)32)
#define FACES_WIDTH ((int64_t)256)

/* Axes of more than one element, by falling stride. */
static int64_t sort_axes(const tw_view *view, int64_t *axes)
{
    int64_t count = 0;
    for (int64_t axis = 0; axis < view->shape.rank; axis++) {
        if (view->shape.dims[axis] == 1)
            continue;
        int64_t at = count++;
        for (; at > 0 && view->strides[axes[at - 1]] < view->strides[axis]; at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
    return count;
}

/* Merges it with the previous axis if every view steps evenly across the two. */
static void append_axis(tw_walk *walk, const tw_view *views, int64_t axis, bool may_merge)
{
    int64_t size = views[0].shape.dims[axis];
    bool merges = may_merge && walk->rank > 0;
    for (int64_t v = 0; v < walk->view_count && merges; v++)
        merges = walk->strides[v][walk->rank - 1] == size * views[v].strides[axis];
    if (!merges)
        walk->dims[walk->rank++] = 1;
    walk->dims[walk->rank - 1] *= size;
    for (int64_t v = 0; v < walk->view_count; v++)
        walk->strides[v][walk->rank - 1] = views[v].strides[axis];
}

static void swap(int64_t *a, int64_t *b)
{
    int64_t kept = *a;
    *a = *b;
    *b = kept;
}

static void swap_axes(tw_walk *walk, int64_t a, int64_t b)
{
    swap(&walk->dims[a], &walk->dims[b]);
    for (int64_t v = 0; v < walk->view_count; v++)
        swap(&walk->strides[v][a], &walk->strides[v][b]);
}

/* An axis along which a view that is scattered along the columns lies adjacent; otherwise -1. */
static int64_t find_cross_grain(const tw_walk *walk)
{
    for (int64_t v = 0; v < walk->view_count; v++)
        for (int64_t axis = 0; axis < walk->rank - 1; axis++)
            if (walk->strides[v][axis] == 1 && walk->strides[v][walk->rank - 1] > 1)
                return axis;
    return -1;
}

/* Puts the axes in order. True if a block has to be read across the grain. */
static bool order_axes(tw_walk *walk, const tw_view *views, bool may_merge)
{
    int64_t axes[TW_MAX_RANK], axis_count = sort_axes(&views[walk->view_count - 1], axes);
    for (int64_t i = 0; i < axis_count; i++)
        append_axis(walk, views, axes[i], may_merge);
    while (walk->rank < 2) {
        walk->dims[walk->rank++] = 1;
        swap_axes(walk, 0, walk->rank - 1);
    }
    walk->row_axis = walk->rank - 2;
    int64_t cross_grain = find_cross_grain(walk);
    for (int64_t axis = cross_grain; axis >= 0 && axis < walk->rank - 2; axis++)
        swap_axes(walk, axis, axis + 1);
    return cross_grain >= 0;
}

static void cut_blocks(tw_walk *walk, int64_t tallest, int64_t widest)
{
    int64_t rows = walk->dims[walk->row_axis], columns = walk->dims[walk->rank - 1];
    walk->block_columns = tw_min(columns, widest);
    walk->block_rows = tw_min(rows, tallest);
    walk->block_count = 1;
    for (int64_t axis = 0; axis < walk->rank; axis++) {
        int64_t side = axis == walk->rank - 1   ? walk->block_columns
                       : axis == walk->row_axis ? walk->block_rows
                                                : 1;
        walk->counts[axis] = tw_div_up(walk->dims[axis], side);
        walk->block_count *= walk->counts[axis];
    }
}

tw_walk tw_walk_plan(const tw_view *views, int view_count, int64_t largest)
{
    tw_walk walk = {.view_count = view_count};
    if (tw_shape_count(&views[0].shape) == 0)
        return walk;
    int64_t widest = largest;
    if (order_axes(&walk, views, true)) {
        widest = tw_max(1, largest / TRANSPOSE_SIDE / walk.dims[walk.rank - 2]) * TRANSPOSE_SIDE;
        widest = tw_min(widest, largest);
    }
    for (int64_t axis = walk.rank - 3; axis >= 0; axis--)
        if (walk.dims[walk.row_axis] * walk.dims[walk.rank - 1] < tw_min(SMALLEST_BLOCK, largest) &&
            walk.dims[axis] > walk.dims[walk.row_axis])
            walk.row_axis = axis;
    cut_blocks(&walk, largest / tw_min(walk.dims[walk.rank - 1], widest), widest);
    return walk;
}

tw_walk tw_walk_plan_faces(const tw_view *views, int view_count)
{
    tw_walk walk = {.view_count = view_count};
    if (tw_shape_count(&views[0].shape) == 0)
        return walk;
    order_axes(&walk, views, false);
    int64_t width = tw_min(walk.dims[walk.rank - 1], FACES_WIDTH);
    int64_t height = tw_min(walk.dims[walk.rank - 2], FACES_HEIGHT);
    cut_blocks(&walk, FACES_WIDTH / width * FACES_HEIGHT, FACES_HEIGHT / height * FACES_WIDTH);
    return walk;
}

void tw_walk_blocks(const tw_walk *walk, const tw_view *views, int64_t index, tw_block *out_blocks)
{
    int64_t row_axis = walk->row_axis, column_axis = walk->rank - 1, count = walk->view_count;
    int64_t position[TW_MAX_RANK] = {0}, axis = walk->rank;
    while (index) {
        axis--;
        position[axis] = index % walk->counts[axis];
        index /= walk->counts[axis];
    }
    position[row_axis] *= walk->block_rows;
    position[column_axis] *= walk->block_columns;
    int64_t rows = tw_min(walk->block_rows, walk->dims[row_axis] - position[row_axis]);
    int64_t columns = tw_min(walk->block_columns, walk->dims[column_axis] - position[column_axis]);
    for (int64_t v = 0; v < count; v++) {
        const int64_t *strides = walk->strides[v];
        int64_t at = views[v].offset;
        for (int64_t i = axis; i <= column_axis; i++)
            at += position[i] * strides[i];
        out_blocks[v] = (tw_block){at, rows, strides[row_axis], columns, strides[column_axis]};
    }
}
