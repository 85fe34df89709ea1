"""Steps of a chain that move or convert values, in any format."""

import math

import torch
import torch.nn.functional as F

import ttnn
from generated.chain import (
    ARITHMETIC_ERROR,
    BLOCKS,
    FLOATS,
    RANGES,
    ROUNDING,
    ROWS,
    TILE,
    RefusedError,
)


def moved(c, name, expected, x, *args, **options):
    """For ops that take a memory config."""
    options |= c.placement(expected.shape, x.layout)
    return c.expect(c.call(name, x, *args, **options), expected)


def need(condition):
    if not condition:
        raise RefusedError


def to_layout(c, x):
    layout = ROWS if x.layout == TILE else TILE
    if c.chance(0.7):
        return c.expect(c.call("to_layout", x, layout, **c.placement(x.shape, layout)), x.values)
    if layout == TILE:
        # Upstream gives other tensors their padded shape.
        need(0 not in x.shape and list(x.tensor.padded_shape) == x.shape)
        if x.rank > 1 and c.chance(0.5):
            padded = x.shape[:-2] + [size + -size % 32 + c.pick(0, 32) for size in x.shape[-2:]]
            return moved(c, "tilize_with_val_padding", x.values, x, padded, c.poison(x.dtype))
        return moved(c, c.pick("tilize", "tilize_with_zero_padding"), x.values, x)
    ends = [c.pick(size, c.rng.randint(min(size, 1), size)) for size in x.shape]
    part = x.values[tuple(slice(end) for end in ends)]
    return c.expect(c.call("untilize_with_unpadding", x, [end - 1 for end in ends]), part)


def typecast(c, x):
    dtype = c.pick(*FLOATS * 3, *BLOCKS, *RANGES)
    name = c.pick("typecast", "typecast", "clone")
    expected = x.values
    if dtype in RANGES:
        need(expected.isfinite().all())
        expected = expected.trunc()
    result = c.call(name, x, dtype=dtype, **c.placement(x.shape, x.layout))
    assert result.dtype == dtype
    # An integer is rounded to float32 first.
    return c.expect(result, expected, expected.abs() / 32 if x.dtype in RANGES else 0)


def to_memory(c, x):
    memory = c.memory(x.shape, x.layout)
    names = ["to_memory_config"] * 3 + ["clone", "assign"]
    if x.tensor.is_sharded():
        names.append("reshard" if memory.is_sharded() else "sharded_to_interleaved")
    result = c.call(c.pick(*names), x, memory_config=memory)
    assert result.memory_config().buffer_type == memory.buffer_type
    assert result.is_sharded() == memory.is_sharded()
    return c.expect(result, x.values)


def through_the_host(c, x):
    host = c.call("from_device", x)
    if c.chance(0.5) and x.dtype not in BLOCKS:
        host = c.call("to_layout", host, c.pick(TILE, ROWS))
    memory = c.memory(x.shape, host.layout)
    return c.expect(c.call("to_device", host, c.device, memory_config=memory), x.values)


def copy(c, x):
    target = c.like(x)
    c.call("copy", x, target)
    c.overwrite(target)
    return c.expect(target.tensor, x.values)


def reallocate(c, x):
    c.overwrite(x)
    return c.expect(c.call(c.pick("reallocate", "move"), x), x.values)


def reshape(c, x):
    shape = list(x.shape)
    for _ in range(c.pick(1, 1, 2, 3)):
        at = c.rng.randint(0, len(shape))
        if at + 1 < len(shape) and c.chance(0.5):
            shape[at : at + 2] = [shape[at] * shape[at + 1]]
        elif at < len(shape):
            part = c.pick(*(d for d in (1, 2, 3, 4, 5, 8, 16, 32) if shape[at] % d == 0))
            shape[at : at + 1] = c.pick([part, shape[at] // part], [shape[at] // part, part])
        else:
            c.rng.shuffle(shape)
    need(len(shape) <= 8)
    expected = x.values.reshape(shape)
    if c.chance(0.2):
        return c.expect(c.call("view", x, shape), expected)
    if shape and 0 not in shape and c.chance(0.3):
        shape[c.rng.randrange(len(shape))] = -1
    return moved(c, "reshape", expected, x, shape)


def squeeze(c, x):
    if x.rank < 8 and c.chance(0.5):
        axis = c.rng.randint(-x.rank - 1, x.rank)
        return c.expect(c.call("unsqueeze", x, axis), x.values.unsqueeze(axis))
    if x.rank <= 4 and c.chance(0.5):
        return c.expect(c.call("unsqueeze_to_4D", x), x.values[(None,) * (4 - x.rank)])
    axis = c.axis(x)
    return c.expect(c.call("squeeze", x, axis), x.values.squeeze(axis))


def permute(c, x):
    if c.chance(0.5):
        axes = c.axis(x), c.axis(x)
        return moved(c, "transpose", x.values.transpose(*axes), x, *axes)
    order = c.rng.sample(range(x.rank), x.rank)
    return moved(c, "permute", x.values.permute(order), x, order)


def slice_of(c, x):
    need(x.rank)
    starts = [c.pick(0, 0, c.rng.randint(0, size) // 32 * 32, size // 3) for size in x.shape]
    ends = [c.pick(b, b, c.rng.randint(a, b)) for a, b in zip(starts, x.shape, strict=True)]
    steps = [c.pick(1, 1, 1, 1, 1, 1, 2, 3) for _ in x.shape]
    index = tuple(map(slice, starts, ends, steps))
    if c.chance(0.3):
        return c.expect(c.call("Tensor.__getitem__", x, index), x.values[index])
    return moved(c, "slice", x.values[index], x, starts, ends, steps)


def write_slice(c, x):
    need(x.rank and 0 not in x.shape)
    starts = [c.pick(0, size // 3, size // 64 * 32) for size in x.shape]
    ends = [c.pick(b, c.rng.randint(a + 1, b)) for a, b in zip(starts, x.shape, strict=True)]
    steps = [c.pick(1, 1, 1, 2) for _ in x.shape]
    index, expected = tuple(map(slice, starts, ends, steps)), x.values.clone()
    part = c.like(x, expected[index].shape)
    expected[index] = part.values
    result = c.call("slice_write", part, x, starts, ends, steps)
    c.overwrite(x)
    return c.expect(result, expected)


def concat(c, x):
    need(x.rank)
    axis, parts = c.axis(x), [x]
    if x.rank < 8 and c.chance(0.2):
        parts.append(c.like(x))
        expected = torch.stack([part.values for part in parts], axis)
        return c.expect(c.call("stack", parts, axis), expected)
    for _ in range(c.pick(1, 1, 2)):
        shape = list(x.shape)
        shape[axis] = c.pick(shape[axis], shape[axis], 1, 3, 32, 0)
        parts.insert(c.pick(0, len(parts)), c.like(x, shape))
    expected = torch.cat([part.values for part in parts], axis)
    options = c.placement(expected.shape, x.layout)
    return c.expect(c.call("concat", parts, axis, **options), expected)


def split(c, x):
    need(x.rank and 0 not in x.shape)
    axis = c.axis(x)
    if c.chance(0.5):
        name, number = "split", -(-x.shape[axis] // c.pick(1, 2, 3))
    else:
        name, number = "chunk", c.pick(1, 2, 3)
    pairs = zip(c.call(name, x, number, axis), getattr(x.values, name)(number, axis), strict=True)
    return c.pick(*[c.expect(part, expected) for part, expected in pairs])


def pad(c, x):
    need(x.rank)
    value = c.pick(0, 3, 3 if x.dtype not in FLOATS else -math.inf)
    fronts = x.layout == ROWS or c.chance(0.2)
    padding = [(c.pick(0, 0, 2) * fronts, c.pick(0, 1, 3)) for _ in x.shape[-c.pick(1, 2, 4) :]]
    padding[-1] = (padding[-1][0], c.pick(0, 1, 32, -x.shape[-1] % 32))
    expected = F.pad(x.values, [side for pair in padding[::-1] for side in pair], value=value)
    if x.layout == TILE:
        c.overwrite(x)  # upstream may fill the tiles where they lie
    return moved(c, "pad", expected, x, padding, value)


def repeat(c, x):
    need(x.rank)
    counts, axis = [c.pick(1, 1, 1, 2, 3) for _ in x.shape], c.axis(x)
    if c.chance(0.4):
        return moved(c, "repeat", x.values.repeat(counts), x, counts)
    if c.chance(0.5):
        shape = [c.pick(1, 2, 33) if size == 1 else size for size in x.shape[-3:]]
        shape = x.shape[:-3] + shape
        return moved(c, "expand", x.values.expand(shape), x, shape)
    expected = x.values.repeat_interleave(counts[0], axis)
    return moved(c, "repeat_interleave", expected, x, counts[0], axis)


def roll(c, x):
    need(x.rank)
    axes = c.rng.sample(range(x.rank), min(x.rank, c.pick(1, 2)))
    shifts = [c.rng.randint(-40, 40) for _ in axes]
    # Upstream's slices of a block format are rounded again, in their new groups.
    error = (
        ROUNDING[x.dtype] * x.values.abs().max() if x.dtype in BLOCKS and 0 not in x.shape else 0
    )
    expected = x.values.roll(shifts, axes)
    return c.expect(c.call("roll", x, shifts, axes), expected, 2 * error / ARITHMETIC_ERROR)


def triangle(c, x):
    need(x.rank >= 2)
    name, diagonal = c.pick("tril", "triu"), c.pick(0, 0, 1, -2, 33)
    return moved(c, name, getattr(x.values, name)(diagonal), x, diagonal=diagonal)


def gather(c, x):
    need(x.rank and 0 not in x.shape)
    axis = c.axis(x)
    shape = [c.pick(size, size, c.rng.randint(1, size)) for size in x.shape]
    shape[axis] = c.pick(1, 3, 33)
    places = c.integers(0, x.shape[axis] - 1, shape)
    index = c.new(shape, c.pick(ttnn.uint16, ttnn.uint32), x.layout, places)
    return moved(c, "gather", x.values.gather(axis, places), x, axis, index)


def scatter(c, x):
    need(x.rank and 0 not in x.shape)
    axis = c.axis(x)
    places = torch.rand(x.shape, generator=c.generator).argsort(axis)
    places = places.narrow(axis, 0, c.rng.randint(1, x.shape[axis]))
    index = c.new(places.shape, c.pick(ttnn.int32, ttnn.uint32), x.layout, places)
    source = c.new(places.shape, x.dtype, x.layout)
    expected = x.values.scatter(axis, places, source.values)
    return moved(c, "scatter", expected, x, axis, index, source)


def embedding(c, x):
    if x.rank != 2 or x.dtype != ttnn.bfloat16 or 0 in x.shape:
        x = c.new([c.size(), c.size()], ttnn.bfloat16)
    places = c.integers(0, x.shape[0] - 1, [c.pick(1, 2, 3), c.size()])
    index = c.new(places.shape, ttnn.uint32, values=places)
    return c.expect(c.call("embedding", index, x, layout=c.pick(TILE, ROWS)), x.values[places])


def fill(c, x):
    value = c.pick(0, 1, 5)
    name = c.pick("full_like", "fill")
    return moved(c, name, torch.full_like(x.values, value), x, value)


STEPS = [
    *[to_layout, typecast, to_memory, reshape, permute, slice_of, concat] * 2,
    *[through_the_host, copy, reallocate, squeeze, split, pad, repeat, roll, triangle],
    *[gather, scatter, embedding, fill, write_slice],
]
