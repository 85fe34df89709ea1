"""The indices of maxima, and the gradients of pools."""

import torch

aten = torch.ops.aten


def average_gradients(x):
    results = []
    for image, window in [
        (x, ([2, 2], [2, 2], [0, 0], False, True, None)),
        (x, ([3, 2], [2, 1], [1, 1], True, False, None)),
        (x, ([2], [], [1], True, True, None)),
        (x[0], ([1, 2], [3, 3], [0, 0], False, True, 5)),
    ]:
        results.append(aten.avg_pool2d_backward(aten.avg_pool2d(image, *window), image, *window))
    small = x[:, :, :3, :4]
    return [
        *results,
        aten._adaptive_avg_pool2d_backward(small, x),
        aten._adaptive_avg_pool2d_backward(x, small),
    ]


def maximum_gradients(x):
    results = []
    for image, window in [
        (x.relu(), ([3, 3], [2, 2], [1, 1], [1, 1], False)),
        (x[0], ([2, 3], [], [0, 1], [2, 1], True)),
    ]:
        values, indices = aten.max_pool2d_with_indices(image, *window)
        results += [
            indices,
            aten.max_pool2d_with_indices_backward(values + 1, image, *window, indices),
            aten.adaptive_max_pool2d_backward(values + 1, image, indices),
        ]
    return results


CALLS = [average_gradients, maximum_gradients]
