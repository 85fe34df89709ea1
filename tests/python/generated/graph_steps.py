"""Steps of a graph: what the passes look for, and near misses."""

import math

import torch
import torch.nn.functional as F


def arithmetic(r, x):
    return r.rng.choice(
        [
            lambda: x + r.operand(x),
            lambda: x * r.operand(x),
            lambda: x - r.operand(x),
            lambda: r.like(r.narrowed(x.shape)) - x,
            lambda: x * r.new(x.shape[-1:], weights=1) + r.new(x.shape[-1:], weights=1),
            lambda: r.like(x.shape) + x,
            lambda: x / r.new(r.narrowed(x.shape), make=lambda shape: torch.rand(shape) + 0.5),
            lambda: x.masked_fill(r.mask(x), r.rng.choice([0.0, -2.0])),
            lambda: torch.where(r.mask(x), x, r.like(r.narrowed(x.shape))),
            lambda: x + r.mask(x),
            lambda: r.rng.choice([torch.relu, torch.tanh, F.gelu, F.hardtanh, F.silu])(x),
            lambda: 0.5 * x * (1 + torch.erf(x / math.sqrt(2))),
        ]
    )()


def movement(r, x):
    axis, order = r.axis(x), r.rng.sample(range(x.dim()), x.dim())
    size = x.shape[axis]
    part = x.narrow(axis, size // 2, size - size // 2)
    return r.rng.choice(
        [
            lambda: x.permute(order),
            lambda: x.reshape([x.shape[i] for i in order]),
            lambda: x.flatten(0, 1) if x.dim() > 2 else x[None],
            lambda: x.unsqueeze(axis) if x.dim() < 5 else x[0],
            lambda: part,
            lambda: x.narrow(axis, 0, 1).expand(x.shape),
            lambda: torch.cat([-part, x.narrow(axis, 0, size // 2)], axis),
            lambda: torch.cat([arithmetic(r, x), r.like(x.shape)], axis),
            lambda: x.slice_scatter(arithmetic(r, part), axis, size // 2),
            lambda: x.flip(axis),
            lambda: x.cumsum(axis) / size,
            lambda: x.amax(axis, keepdim=True),
            lambda: F.pad(x, (1, 0, 0, 1)),
        ]
    )()


def product(r, x):
    depth, width = x.shape[-1], r.size()
    if r.rng.random() < 0.5:
        return F.linear(x, r.like([width, depth]), r.rng.choice([None, r.new([width])])) / 2
    return x @ r.like([*r.narrowed(x.shape[:-2]), depth, width])


def image_op(r, x):
    x = x.reshape(-1, *[1, *x.shape][-3:])
    channels, side = x.shape[1], r.rng.choice([1, 3])
    groups = r.rng.choice([1, channels, math.gcd(channels, 2)])
    each = r.rng.choice([1, 2, 4])

    def convolve(function, *shape):
        weight = r.new([*shape, side, side], 0.9, lambda shape: torch.randn(shape) / side / 2)
        bias = r.rng.choice([None, r.new([groups * each], 0.9)])
        y = function(x, weight, bias, r.rng.randint(1, 2), side // 2, groups=groups)
        return y * r.new([groups * each, 1, 1], 0.9) if r.rng.random() < 0.5 else y

    return r.rng.choice(
        [
            lambda: convolve(F.conv2d, groups * each, channels // groups),
            lambda: convolve(F.conv_transpose2d, channels, each),
            lambda: F.max_pool2d(x, 3, 1, 1),
            lambda: F.avg_pool2d(x, 3, 2, 1),
        ]
    )()


def attention(r, q):
    keys = r.size()
    k = r.like([*r.narrowed(q.shape[:-2]), keys, q.shape[-1]])
    v = r.like([*r.narrowed(q.shape[:-2]), keys, r.size()])
    if q.dim() == k.dim() == v.dim() == 4 and r.rng.random() < 0.5:
        axis = r.rng.randint(0, 1)
        q, k, v = (x.repeat_interleave(2, axis) if x.shape[axis] > 1 else x for x in (q, k, v))
    scores = (q * 0.5 if r.rng.random() < 0.5 else q) @ k.transpose(-1, -2)
    shape = scores.shape
    for _ in range(r.rng.randint(0, 3)):
        if r.rng.random() < 0.3:
            scores = scores.reshape(*r.rng.choice([[-1], [1, -1], shape[-3::-1]]), *shape[-2:])
        scores = arithmetic(r, scores)
    if r.rng.random() < 0.3:
        hidden = r.new(shape[-2:], make=lambda shape: (torch.rand(shape) < 0.6).triu(1))
        scores = scores.masked_fill(hidden, -math.inf)
    return scores.softmax(r.axis(scores)).reshape(shape) @ v


def norm(r, x):
    def mean(y):
        axis = r.axis(y)
        if r.rng.random() < 0.2:
            return y.mean(axis).unsqueeze(axis)
        return y.mean(axis, keepdim=True)

    def square(y):
        return y * y if r.rng.random() < 0.5 else y**2

    centred = x - mean(x)
    y, measured = r.rng.choice([(x, x), (centred, centred), (centred, x), (x, centred)])
    return r.rng.choice(
        [
            lambda: y * (mean(square(measured)) + 0.5).rsqrt(),
            lambda: y / (0.5 + mean(square(measured))).sqrt(),
            lambda: y / (x.var(r.axis(x), keepdim=True, correction=0) + 0.5).sqrt(),
            lambda: F.layer_norm(x, x.shape[-1:], r.new(x.shape[-1:]), eps=0.5),
        ]
    )()


def whole_attention(r, q):
    q = q.reshape(-1, *[1, 1, *q.shape][-3:])
    batch, heads, rows, depth = q.shape
    keys, shared = r.pick(rows, r.size()), r.pick(heads, heads, 1)
    k, v = r.like([batch, shared, keys, depth]), r.like([batch, shared, keys, depth])
    options = r.pick(
        dict,
        lambda: {"is_causal": True},
        lambda: {"attn_mask": r.new([r.pick(1, rows), keys], learns=False), "scale": 0.3},
    )()
    return F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)


def plain_attention(r, q):
    """As models spell it out, with a rotary embedding."""
    q = q.reshape(-1, *[1, 1, *q.shape][-3:])
    *heads, rows, depth = q.shape
    if r.chance(0.6):
        depth = r.pick(32, 38)
        q = q[..., :1] + r.like([*heads, rows, depth])
        turned = torch.cat([-q[..., depth // 2 :], q[..., : depth // 2]], -1)
        q = q * r.new([rows, depth]) + turned * r.new(r.narrowed(q.shape))
    keys = r.size()
    k, v = r.like([*heads, keys, depth]), r.like([*heads, keys, r.pick(depth, r.size())])
    scores = q @ k.mT
    scores = scores / math.sqrt(depth) if r.chance(0.5) else scores * 0.25
    scores = r.pick(
        lambda: scores,
        lambda: scores + r.new(r.narrowed(scores.shape)),
        lambda: scores.masked_fill(r.mask(scores), r.pick(-1e4, -3.0)),
    )()
    return scores.softmax(-1) @ v


def feed_forward(r, x):
    """Products that share an input, a gate, a residual and a norm."""
    depth, width = x.shape[-1], r.size()

    def linear(y, outputs):
        weight = r.new([outputs, y.shape[-1]], 0.9, lambda s: torch.randn(s) / math.sqrt(s[1]))
        rows = y.reshape(-1, y.shape[-1]) if r.chance(0.3) else y
        result = F.linear(rows, weight, r.new([outputs], 0.9) if r.chance(0.5) else None)
        return result.reshape(*y.shape[:-1], outputs)

    gate, up = linear(x, width), linear(x, width)
    hidden = r.pick(
        lambda: F.silu(gate) * up,
        lambda: up - gate,
        lambda: up * gate * (1 + torch.tanh(0.7978845608 * (gate + 0.044715 * gate**3))) * 0.5,
        lambda: 0.5 * gate * (1 + torch.tanh(0.7978845608 * (gate + 0.044715 * gate**3))) + up,
    )()
    total = r.pick(x, x.flip(-1)) + r.pick(linear(hidden, depth), r.like(x.shape))
    normed = r.pick(F.layer_norm, F.rms_norm)(total, [depth], r.new([depth], 0.9), eps=0.1)
    return normed + total if r.chance(0.3) else normed


def reduction(r, x):
    axes = r.rng.sample(range(x.dim()), r.rng.randint(1, min(x.dim(), 3)))
    return r.pick(
        lambda: x - x.mean(axes, keepdim=True),
        lambda: x.sum(axes, keepdim=True) / 4,
        lambda: x.amin(axes, keepdim=True) * x,
        lambda: x.logsumexp(axes, keepdim=True),
        lambda: x.log_softmax(r.axis(x)),
        lambda: x.sort(dim=r.axis(x), descending=r.chance(0.5), stable=True).values,
        lambda: F.normalize(x, dim=r.axis(x), eps=0.5),
    )()


def indexing(r, x):
    axis = r.axis(x)
    size = x.shape[axis]

    def places(*shape):
        return r.new(shape, make=lambda shape: torch.randint(size, shape))

    return r.pick(
        lambda: x.index_select(axis, places(r.size())),
        lambda: x.gather(axis, places(*x.shape)),
        lambda: x.index_add(axis, places(size), r.like(x.shape)),
        lambda: x.roll(r.pick(1, -2), axis),
        lambda: x.tril(r.pick(0, 1, -1)),
        lambda: torch.stack(x.unbind(axis)[:3][::-1], r.axis(x)),
        lambda: x.repeat_interleave(2, axis),
    )()


def conversion(r, x):
    """Integers and truth values in the midst of a chain of floats."""
    counts = r.new(r.narrowed(x.shape), make=lambda shape: torch.randint(-9, 10, shape))
    return r.pick(
        lambda: x * (counts // r.pick(2, -3)).to(x.dtype),
        lambda: x + (counts % r.pick(4, -4) - r.mask(x).int()),
        lambda: torch.where((counts > 2) ^ r.mask(x), x, counts.abs().to(x.dtype) / 4),
        lambda: x - (r.new(x.shape[-1:]) * 3).to(r.pick(torch.int32, torch.int64, torch.bool)) * 1,
        lambda: x * (counts * 50).to(r.pick(torch.uint8, torch.int8)).sign(),
        lambda: x + counts.cumsum(-1).clamp(-3, 3),
    )()


STEPS = [arithmetic] * 4 + [movement] * 3 + [product, product, image_op, attention, norm]
STEPS += [
    whole_attention,
    plain_attention,
    plain_attention,
    feed_forward,
    feed_forward,
    reduction,
    indexing,
    conversion,
]
