"""Steps of a chain that reduce, multiply matrices or slide windows."""

import functools
import math

import torch
import torch.nn.functional as F
from ttnn_support import HIFI4

import ttnn
from generated.chain import FLOATS, RANGES, ROWS, TILE, is_same, values_of
from generated.chain_movement import need


def as_floats(c, x, tiles=True):
    """`x` in a form that most arithmetic takes."""
    if tiles and x.layout != TILE:
        x = c.expect(c.call("to_layout", x, TILE), x.values)
    return c.new(x.shape, c.float_dtype(), x.layout) if x.dtype in RANGES else x


def reduce(c, x):
    name = c.pick("sum", "sum", "mean", "max", "min", "var", "std")
    if x.dtype != ttnn.int32 or name not in ("sum", "max", "min"):
        x = as_floats(c, x, c.chance(0.8))
    axes = c.pick(None, [c.axis(x)], [c.axis(x)], c.rng.sample(range(x.rank), min(x.rank, 2)))
    axes, keeps = axes if x.rank else None, c.chance(0.5)
    over = axes or list(range(x.rank))
    need(name == "sum" or 0 not in x.shape)
    function = getattr(torch, {"max": "amax", "min": "amin"}.get(name, name))
    options = {"correction": False} if name in ("var", "std") else {}
    expected = function(x.values, over, keepdim=keeps, **options)
    terms = x.values.abs().nan_to_num(0, 0, 0)
    terms = (terms.sum if name == "sum" else terms.mean)(over, keepdim=keeps)
    if options:
        terms = expected + terms * (expected.sqrt() + 1e-5 * terms if name == "var" else 1)
    options |= c.placement(expected.shape, TILE)
    return c.expect(c.call(name, x, axes, keeps, **options), expected, terms)


def scan(c, x):
    need(x.rank)
    x = x if x.dtype == ttnn.int32 else as_floats(c, x)
    axis, is_reversed = c.axis(x), c.chance(0.3)
    turn = (lambda values: values.flip(axis)) if is_reversed else (lambda values: values)
    expected, terms = (turn(turn(values).cumsum(axis)) for values in (x.values, x.values.abs()))
    return c.expect(c.call("cumsum", x, axis, reverse_order=is_reversed), expected, terms)


def multiply_along(c, x):
    need(x.rank and 0 not in x.shape)
    values = (1 + torch.randn(x.shape, generator=c.generator) / 20) * c.pick(1, -1)
    x, axis = c.new(x.shape, c.pick(*FLOATS), TILE, values), c.axis(x)
    if c.chance(0.5):
        result, expected = c.call("cumprod", x, axis), x.values.cumprod(axis)
    else:
        keeps = c.chance(0.5)
        result, expected = c.call("prod", x, axis, keeps), x.values.prod(axis, keeps)
    return c.expect(result, expected, expected.abs() * math.sqrt(x.shape[axis]))


def moreh(c, x):
    need(x.rank >= 2 and 0 not in x.shape)
    x, axis = as_floats(c, x), c.axis(x) % x.rank
    options = {"dim": c.rng.sample(range(x.rank), c.pick(1, 2)), "keepdim": c.chance(0.7)}
    name = c.pick("sum", "mean", "norm", "logsoftmax", "softmin")
    if name in ("logsoftmax", "softmin"):
        expected = (F.softmin if name == "softmin" else F.log_softmax)(x.values, axis)
        terms = 2 + x.values.abs().nan_to_num(0, 0, 0).max()
        return c.expect(c.call(f"moreh_{name}", x, axis), expected, terms)
    numbers = [c.pick(1.0, 2.0, 3.0, math.inf)] if name == "norm" else []
    function = torch.linalg.vector_norm if name == "norm" else getattr(torch, name)
    expected, terms = (function(v, *numbers, **options) for v in (x.values, x.values.abs()))
    result = c.call(f"moreh_{name}", x, *numbers, **options)
    shape = list(result.shape)  # upstream keeps the last two dimensions in any case
    return c.expect(result, expected.reshape(shape), terms.reshape(shape))


def batch_norm(c, x):
    need(x.rank == 4 and 0 not in x.shape)
    x, shape = as_floats(c, x), [1, x.shape[1], 1, 1]
    weight, bias = c.like(x, shape), c.like(x, shape)
    variance, mean = torch.var_mean(x.values, (0, 2, 3), correction=0, keepdim=True)
    factor = weight.values * (variance + 0.01).rsqrt()
    result = c.call("batch_norm", x, training=True, eps=0.01, weight=weight, bias=bias)
    terms = x.values.abs().amax((0, 2, 3), keepdim=True) * factor.abs() + bias.values.abs()
    return c.expect(result, (x.values - mean) * factor + bias.values, terms)


def order(c, x):
    need(x.rank and 0 not in x.shape)
    name, axis, descends = c.pick("argmax", "sort", "topk"), c.axis(x), c.chance(0.5)
    if name == "argmax":
        keeps = c.chance(0.5)
        return c.expect(c.call(name, x, axis, keeps), x.values.argmax(axis, keeps))
    if x.dtype != ttnn.bfloat16 or x.layout != TILE:
        x = c.new(x.shape, ttnn.bfloat16, TILE)
    expected = x.values.sort(axis, descending=descends).values
    if name == "sort":
        values, places = c.call(name, x, axis, descends)
    else:
        count = c.rng.randint(1, x.shape[axis])
        values, places = c.call(name, x, count, axis, descends)
        expected = expected.narrow(axis, 0, count)
    places = values_of(places).long()
    assert is_same(x.values.gather(axis, places), expected)
    assert places.sort(axis).values.diff(dim=axis).all()
    return c.expect(values, expected)


def matmul(c, x):
    x = as_floats(c, x)
    need(x.rank >= 2)
    flips_a, flips_b, width = c.chance(0.15), c.chance(0.25), c.size()
    a = x.values.mT if flips_a else x.values
    shape = [width, a.shape[-1]] if flips_b else [a.shape[-1], width]
    need(math.prod(a.shape[:-1]) * width <= 4 * c.most_values)
    y = c.like(x, c.pick([], x.shape[:-2], [1] * (x.rank - 2)) + shape)
    b = y.values.mT if flips_b else y.values
    expected, terms = a @ b, a.abs() @ b.abs()
    name, options = "matmul", {"transpose_a": flips_a, "transpose_b": flips_b}
    if c.chance(0.4):
        name, options["bias"] = "linear", c.like(x, c.pick([width], [1, width]))
        expected, terms = expected + options["bias"].values, terms + options["bias"].values.abs()
    if c.chance(0.3):
        options["activation"], expected = "relu", expected.relu()
    if c.chance(0.3):
        options["dtype"] = c.float_dtype()
    options |= c.placement(expected.shape, TILE)
    return c.expect(c.call(name, x, y, compute_kernel_config=HIFI4, **options), expected, terms)


def softmax(c, x):
    x, axis = as_floats(c, x), c.axis(x)
    spread = x.values.abs().nan_to_num(0, 0, 0).max() if x.values.numel() else 0
    expected = x.values.softmax(axis)
    terms = expected * (2 + spread / 8) + 1e-6
    if axis == -1 and c.chance(0.3):
        result = c.call("softmax_in_place", x)
        c.overwrite(x)
        return c.expect(result, expected, terms)
    return c.expect(c.call("softmax", x, axis, **c.placement(x.shape, TILE)), expected, terms)


def norm(c, x):
    need(x.rank and 0 not in x.shape)
    x, name = as_floats(c, x), c.pick("layer_norm", "rms_norm")
    values, options = x.values, {}
    if c.chance(0.3):
        options["residual_input_tensor"] = c.like(x)
        values = values + options["residual_input_tensor"].values
    centred = values - values.mean(-1, keepdim=True) if name == "layer_norm" else values
    factor = (centred.square().mean(-1, keepdim=True) + 0.01).rsqrt()
    expected, terms = centred * factor, values.abs().amax(-1, keepdim=True) * factor
    for key, function in (("weight", torch.mul), ("bias", torch.add)):
        if c.chance(0.5):
            options[key] = c.new(x.shape[-1:], c.pick(*FLOATS), TILE)
            expected = function(expected, options[key].values)
            terms = function(terms, options[key].values.abs())
    return c.expect(c.call(name, x, epsilon=0.01, **options), expected, terms)


def attention_operand(c, *shape):
    values = torch.randn(shape, generator=c.generator)
    dtype = c.pick(ttnn.bfloat16, ttnn.bfloat16, ttnn.bfloat8_b)
    return c.new(shape, dtype, TILE, values, ttnn.DRAM_MEMORY_CONFIG)


def attention(c, x):
    batch, heads, group = c.pick(1, 2), c.pick(1, 2), c.pick(1, 2)
    rows, depth, is_causal = c.pick(32, 64, c.size()), c.pick(32, 64), c.chance(0.5)
    keys = rows if is_causal else c.pick(32, 96, c.size())
    operand = functools.partial(attention_operand, c)
    q = operand(batch, heads * group, rows, depth)
    k, v = operand(batch, heads, keys, depth), operand(batch, heads, keys, depth)
    options = {"is_causal": is_causal, "scale": c.pick(None, 0.25)}
    mask = None if is_causal or c.chance(0.5) else operand(batch, 1, rows, keys)
    expected = F.scaled_dot_product_attention(
        q.values, k.values, v.values, mask and mask.values, enable_gqa=True, **options
    )
    name = "transformer.scaled_dot_product_attention"
    result = c.call(name, q, k, v, attn_mask=mask, compute_kernel_config=HIFI4, **options)
    return c.expect(result, expected, 10)


def decode(c, x):
    """A cache holds anything past a user's position, and that must not reach the result."""
    users, heads, group, depth = c.pick(1, 2, 3), c.pick(1, 2), c.pick(1, 3, 4), c.pick(32, 64)
    length, window_size = c.pick(32, 64, 160), c.pick(None, None, 20)
    positions = [c.rng.randrange(length) for _ in range(users)]
    lags = torch.tensor(positions).view(-1, 1, 1, 1) - torch.arange(length)
    q = attention_operand(c, 1, users, heads * group, depth)
    caches = torch.randn(2, users, heads, length, depth, generator=c.generator).bfloat16()
    k, v = (
        c.new(cache.shape, ttnn.bfloat16, TILE, cache, ttnn.DRAM_MEMORY_CONFIG)
        for cache in caches.masked_fill(lags.mT < 0, c.poison(ttnn.bfloat16))
    )
    seen = (lags >= 0) & (lags < (window_size or length))
    expected = F.scaled_dot_product_attention(
        q.values.permute(1, 2, 0, 3), *caches.double(), seen, enable_gqa=True
    )
    options = {"sliding_window_size": window_size, "compute_kernel_config": HIFI4}
    name = "transformer.scaled_dot_product_attention_decode"
    result = c.call(name, q, k, v, cur_pos=positions, **options)
    return c.expect(result, expected.permute(2, 0, 1, 3), 10)


def window(c, x):
    """A pool or a convolution, of a new image."""
    batch, channels = c.pick(1, 1, 2), c.pick(1, 3, 8, 16, 24, 32, 40)
    height, width = c.rng.randint(3, 12), c.rng.randint(3, 12)
    size, stride = [c.pick(1, 2, 3, 3) for _ in "hw"], [c.pick(1, 1, 2) for _ in "hw"]
    padding = [c.rng.randint(0, side // 2) for side in size]
    x = c.new([1, 1, batch * height * width, channels], ttnn.bfloat16)
    image = x.values.reshape(batch, height, width, channels).permute(0, 3, 1, 2)
    name, terms = c.pick("max_pool2d", "avg_pool2d", "conv2d", "conv2d"), None
    geometry = (x, batch, height, width, channels, size, stride, padding)
    if name == "max_pool2d":
        result = c.call(name, *geometry, [1, 1], output_layout=c.pick(TILE, ROWS))
        expected = terms = F.max_pool2d(image, size, stride, padding)
    elif name == "avg_pool2d":
        options = {"ceil_mode": c.chance(0.3), "count_include_pad": c.chance(0.5)}
        result = c.call(name, *geometry, **options)
        expected, terms = (
            F.avg_pool2d(values, size, stride, padding, **options)
            for values in (image, image.abs())
        )
    else:
        groups = c.pick(1, 1, channels, math.gcd(channels, 4))
        outputs = groups * c.pick(1, 1, 2, 5)
        weight = torch.randn(outputs, channels // groups, *size, generator=c.generator).bfloat16()
        bias = torch.randn(outputs, generator=c.generator).bfloat16()
        result = c.call(
            name,
            input_tensor=x,
            weight_tensor=ttnn.from_torch(weight),
            bias_tensor=ttnn.from_torch(bias.reshape(1, 1, 1, -1)),
            device=c.device,
            in_channels=channels,
            out_channels=outputs,
            batch_size=batch,
            input_height=height,
            input_width=width,
            kernel_size=size,
            stride=stride,
            padding=padding,
            groups=groups,
            compute_config=HIFI4,
        )
        operands = image, weight.double(), bias.double()
        expected = F.conv2d(*operands, stride, padding, groups=groups)
        terms = F.conv2d(*map(torch.abs, operands), stride, padding, groups=groups)
    expected, terms = (t.permute(0, 2, 3, 1).flatten(0, 2)[None, None] for t in (expected, terms))
    return c.expect(result, expected, terms.abs())


STEPS = [
    *[reduce, matmul] * 3,
    *[softmax, norm, order] * 2,
    *[scan, multiply_along, moreh, batch_norm, attention, decode, window],
]
