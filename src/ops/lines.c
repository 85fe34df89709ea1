#include "ops/lines.h"

#include "base/numbers.h"

tw_view tw_lines_along(const tw_view *view, int64_t axis)
{
    int64_t order[TW_MAX_RANK] = {0}, rank = view->shape.rank;
    for (int64_t i = 0; i < rank; i++)
        order[i] = i + 1 == rank ? axis : i + (i >= axis);
    return tw_view_permute(view, order);
}

int64_t tw_lines_bundle(const tw_view *lines, int64_t widest)
{
    int64_t last = lines->shape.rank - 1;
    if (last == 0 || lines->strides[last - 1] >= lines->strides[last])
        return 1;
    return tw_clamp(lines->shape.dims[last - 1], 1, widest);
}

int64_t tw_lines_bundle_count(const tw_view *lines, int64_t bundle)
{
    int64_t count = tw_div_up(tw_shape_back(&lines->shape, -2), bundle);
    for (int64_t axis = 0; axis + 2 < lines->shape.rank; axis++)
        count *= lines->shape.dims[axis];
    return count;
}

int64_t tw_lines_in_bundle(const tw_view *lines, int64_t bundle, int64_t index)
{
    int64_t across = tw_shape_back(&lines->shape, -2);
    return tw_min(bundle, across - index % tw_div_up(across, bundle) * bundle);
}

tw_block tw_lines_block(const tw_view *lines, int64_t bundle, int64_t index, int64_t first,
                        int64_t count)
{
    int64_t last = lines->shape.rank - 1, step = lines->strides[last];
    if (bundle == 1)
        return (tw_block){tw_view_locate(lines, last, index) + first * step, 1, 0, count, step};
    int64_t across = lines->shape.dims[last - 1], bundles = tw_div_up(across, bundle);
    int64_t line = index / bundles * across + index % bundles * bundle;
    return (tw_block){tw_view_locate(lines, last, line) + first * step, count, step,
                      tw_lines_in_bundle(lines, bundle, index), lines->strides[last - 1]};
}
