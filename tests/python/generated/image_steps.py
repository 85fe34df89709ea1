"""Steps of a graph on images: the blocks of convolutional networks, with odd geometry."""

import math

import torch
import torch.nn.functional as F

ACTIVATIONS = [F.relu, F.relu, F.relu6, F.hardswish, F.silu, F.gelu, F.leaky_relu, torch.sigmoid]
MOST_PRODUCTS = 6e7  # in one convolution


def new_image(r):
    """Some outgrow the caches, or have the channels that Winograd's method needs."""
    channels, side = r.pick(
        (3, 20),
        (8, 12),
        (20, 20),
        (r.size(), 9),
        (96, 20),
        (r.pick(130, 192), 13),
        (16, 110),
        (32, 80),
    )
    sides = [r.rng.randint(r.pick(1, side // 2, side // 2), side) for _ in "hw"]
    shape = [r.pick(1, 1, 1, 2, 3), channels, *sides]
    if r.chance(0.2):
        return r.new([shape[0], *sides, channels], 0).permute(0, 3, 1, 2)
    return r.new(shape, 0)


def some_channels(r):
    return r.pick(1, 3, 8, 12, 16, 16, 24, 32, 40, 64, 67, 96)


def per_channel(r, x, low=-0.5):
    return r.new([x.shape[1]], 1, lambda shape: low + torch.rand(shape))


def conv(r, x, outputs, size=1, stride=1, groups=1, padding=None, dilation=1):
    size = (size, size) if isinstance(size, int) else size
    padding = [side // 2 * dilation for side in size] if padding is None else padding
    depth = x.shape[1] // groups * math.prod(size)
    if x.numel() / x.shape[1] * outputs * depth > MOST_PRODUCTS and size != (1, 1):
        return conv(r, x, outputs, 1, stride, groups)
    shape = [outputs, x.shape[1] // groups, *size]
    weight = r.new(shape, 0.97, lambda shape: torch.randn(shape) / math.sqrt(depth))
    bias = r.new([outputs], 0.97) if r.chance(0.5) else None
    return F.conv2d(x, weight, bias, stride, padding, dilation, groups)


def finish(r, x, activates=True):
    if r.chance(0.5):
        mean = r.new([x.shape[1]], 1, learns=False)
        variance = r.new([x.shape[1]], 1, lambda shape: 0.5 + torch.rand(shape), learns=False)
        x = F.batch_norm(x, mean, variance, per_channel(r, x, 0.5), per_channel(r, x))
    return r.pick(*ACTIVATIONS)(x) if activates and r.chance(0.9) else x


def depthwise(r, x, stride=1):
    size, dilation = r.pick(3, 3, 3, 5, 7, (1, 5), (3, 1)), r.pick(1, 1, 1, 1, 2)
    return conv(r, x, x.shape[1], size, stride, x.shape[1], dilation=dilation)


def plus_residual(r, x, y):
    return r.pick(lambda: x + y, lambda: y + x, lambda: y - x)() if x.shape == y.shape else y


def squeeze_and_excite(r, x):
    pooled = x.mean((2, 3), keepdim=True) if r.chance(0.5) else F.adaptive_avg_pool2d(x, 1)
    gate = conv(r, F.relu(conv(r, pooled, r.pick(4, 7))), x.shape[1])
    return x * r.pick(torch.sigmoid, F.hardsigmoid)(gate)


def inverted_residual(r, x):
    wide = finish(r, conv(r, x, min(x.shape[1] * r.pick(1, 3, 4, 6), 144)))
    wide = finish(r, depthwise(r, wide, r.pick(1, 1, 2)))
    wide = squeeze_and_excite(r, wide) if r.chance(0.25) else wide
    outputs = r.pick(x.shape[1], x.shape[1], some_channels(r))
    return plus_residual(r, x, finish(r, conv(r, wide, outputs), False))


def ghost_module(r, x):
    first = finish(r, conv(r, x, some_channels(r)))
    both = torch.cat([first, finish(r, depthwise(r, first))], 1)
    return plus_residual(r, x, both[:, : both.shape[1] - r.pick(0, 0, 1)])


def residual_block(r, x):
    y = finish(r, conv(r, x, r.pick(x.shape[1], some_channels(r)), 3, r.pick(1, 1, 2)))
    y = finish(r, conv(r, y, x.shape[1], r.pick(1, 3, 3)), False)
    return F.relu(plus_residual(r, x if x.shape == y.shape else conv(r, x, x.shape[1], 1, 2), y))


def grouped_block(r, x):
    groups, each = r.pick(2, 3, 6, 8), r.pick(2, 4, 8, 8, 24)
    y = finish(r, conv(r, x, groups * each))
    return finish(r, conv(r, y, groups * each, r.pick(3, 3, 5), r.pick(1, 2), groups))


def shuffle_unit(r, x):
    if x.shape[1] % 2:
        return conv(r, x, 2 * some_channels(r))
    kept, y = x.chunk(2, 1)
    y = finish(r, conv(r, depthwise(r, finish(r, conv(r, y, y.shape[1]))), y.shape[1]))
    return torch.cat([kept, y], 1).unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2)


def any_conv(r, x):
    groups = r.pick(1, 1, x.shape[1], math.gcd(x.shape[1], r.pick(2, 4, 12)))
    size = [r.pick(1, 2, 3, 3, 3, 4, 5) for _ in "hw"]
    size, dilation = r.pick(size, [size[0]] * 2), r.pick(1, 1, 1, 2, 3)
    if r.chance(0.3):
        x = F.pad(x, [r.pick(0, 1, 2) for _ in range(4)], value=r.pick(0, 0, 0.5))
    least = [
        -((side - dilation * (taps - 1) - 1) // 2)
        for side, taps in zip(x.shape[2:], size, strict=True)
    ]
    padding = [max(each, r.pick(0, 1, 1, 2, 4)) for each in least]
    outputs = some_channels(r) if groups == 1 else groups * r.pick(1, 1, 2, 3)
    stride = r.pick(1, 1, 2, (1, 2), (3, 1))
    return finish(r, conv(r, x, outputs, size, stride, groups, padding, dilation))


def pool(r, x):
    size = [min(r.pick(2, 3, 3, 5), side) for side in x.shape[2:]]
    padding = [r.rng.randint(0, side // 2) for side in size]
    window = size, r.pick(1, 2, 2, (2, 3)), padding
    return r.pick(
        lambda: F.max_pool2d(x, *window, ceil_mode=r.chance(0.4)),
        lambda: F.avg_pool2d(x, *window, r.chance(0.4), r.chance(0.5)),
        lambda: F.adaptive_avg_pool2d(x, [r.rng.randint(1, side) for side in x.shape[2:]]),
        lambda: torch.cat([F.max_pool2d(x, 3, 1, 1), x, F.avg_pool2d(x, 3, 1, 1)], 1),
    )()


def resample(r, x):
    x = x[:, :16, :30, :30]
    size = [r.rng.randint(1, 40) for _ in "hw"]

    def transposed():
        taps, stride = r.pick(2, 3, 4), r.pick(1, 2, 3)
        weight = r.new([x.shape[1], r.size(), taps, taps], 0.9, lambda s: torch.randn(s) / 8)
        return F.conv_transpose2d(x, weight, None, stride, (taps - 1) // 2, r.rng.randrange(stride))

    return r.pick(
        lambda: F.interpolate(x, scale_factor=2),
        lambda: F.interpolate(x, size, mode="bilinear", align_corners=r.chance(0.5)),
        lambda: F.pad(x, (1, 2, 2, 0), mode="replicate"),
        lambda: F.pixel_shuffle(conv(r, x, 12, 3), 2),
        lambda: finish(r, transposed()),
    )()


def normalize(r, x):
    weight, bias = per_channel(r, x, 0.5), per_channel(r, x)
    return (
        r.pick(
            lambda: F.group_norm(x, math.gcd(x.shape[1], 4), weight, bias, 0.1),
            lambda: F.layer_norm(x.movedim(1, 3), x.shape[1:2], weight, bias, 0.1).movedim(3, 1),
            lambda: F.batch_norm(x, None, None, weight, bias, True, eps=0.1),
            lambda: F.prelu(x, bias),
        )()
        if min(x.shape[2:]) > 1
        else x * weight[:, None, None]
    )


def mix(r, x):
    """With operands that differ from row to row, and moves that a band of rows must follow."""
    return r.pick(
        lambda: x + r.like(r.narrowed(x.shape)),
        lambda: x * r.like(r.narrowed(x.shape)).sigmoid(),
        lambda: torch.maximum(x, r.like(x.shape)),
        lambda: x.transpose(2, 3),
        lambda: x.flip(r.pick(0, 2, 3)) + x,
        lambda: x[:, :, r.pick(0, x.shape[2] // 2) :: r.pick(1, 2)],
        lambda: torch.cat([x, x.tanh()], r.pick(0, 1, 2, 3)),
        lambda: x.softmax(r.pick(1, 2, 3)),
    )()


STEPS = [inverted_residual, ghost_module, residual_block, any_conv, pool] * 2
STEPS += [
    inverted_residual,
    squeeze_and_excite,
    grouped_block,
    shuffle_unit,
    resample,
    normalize,
    mix,
    mix,
]
