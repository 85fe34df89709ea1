#include "tensor/cores.h"

#include "base/numbers.h"

static unsigned row_mask(int64_t first, int64_t last)
{
    return ((1U << (last - first + 1)) - 1) << first;
}

void tw_cores_add(tw_core_set *cores, tw_core_range range)
{
    for (int64_t y = range.first.y; y <= range.last.y; y++)
        cores->rows[y] |= (uint16_t)row_mask(range.first.x, range.last.x);
}

tw_core_set tw_cores_of_grid(tw_grid grid)
{
    return tw_cores_first(grid.x * grid.y, grid);
}

tw_core_set tw_cores_first(int64_t count, tw_grid grid)
{
    tw_core_set cores = {0};
    for (int64_t y = 0; y < grid.y && count > 0; y++, count -= grid.x)
        cores.rows[y] = (uint16_t)row_mask(0, tw_min(count, grid.x) - 1);
    return cores;
}

int64_t tw_cores_count(const tw_core_set *cores)
{
    int64_t count = 0;
    for (int y = 0; y < TW_MAX_GRID; y++)
        count += __builtin_popcount(cores->rows[y]);
    return count;
}

tw_core_range tw_cores_bounds(const tw_core_set *cores)
{
    tw_core_range bounds = {{TW_MAX_GRID - 1, TW_MAX_GRID - 1}, {0, 0}};
    for (int y = 0; y < TW_MAX_GRID; y++) {
        if (!cores->rows[y])
            continue;
        bounds.first.x = tw_min(bounds.first.x, __builtin_ctz(cores->rows[y]));
        bounds.last.x = tw_max(bounds.last.x, 31 - __builtin_clz(cores->rows[y]));
        bounds.first.y = tw_min(bounds.first.y, y);
        bounds.last.y = y;
    }
    return bounds;
}

tw_grid tw_cores_extent(const tw_core_set *cores)
{
    tw_core_range bounds = tw_cores_bounds(cores);
    return (tw_grid){bounds.last.x - bounds.first.x + 1, bounds.last.y - bounds.first.y + 1};
}

bool tw_cores_take_range(tw_core_set *cores, tw_core_range *out_range)
{
    int top = 0;
    while (top < TW_MAX_GRID && !cores->rows[top])
        top++;
    if (top == TW_MAX_GRID)
        return false;
    int left = __builtin_ctz(cores->rows[top]);
    int right = left + __builtin_ctz(~((unsigned)cores->rows[top] >> left)) - 1;
    unsigned mask = row_mask(left, right);
    int y = top;
    for (; y < TW_MAX_GRID && (cores->rows[y] & mask) == mask; y++)
        cores->rows[y] &= (uint16_t)~mask;
    *out_range = (tw_core_range){{left, top}, {right, y - 1}};
    return true;
}
