"""Views and element-wise chains: what they cost, and random ones against PyTorch."""

import math
import random

import pytest
import torch
import torch.nn.functional as F
from compiling import check, kernels


def rotate_half(x):
    first, second = x.chunk(2, -1)
    return torch.cat([-second, first], -1)


def repeat_heads(x):
    return x[:, :, None].expand(-1, -1, 2, -1, -1).reshape(3, 4, 5, 32)


ONE_PASS = {
    "repeat_interleave": lambda x, y: x[..., :4].repeat_interleave(8, 3) * y,
    "repeated heads": lambda x, y: repeat_heads(x[:, :2]) + y,
    "transpose and reshape": lambda x, y: x.transpose(1, 2).reshape(15, 128) - y.view(15, 128),
    "across reshapes": lambda x, y: ((x + y[0, :, :1]).view(12, 5, 4, 8).relu() * 2).flatten() + 1,
    "casts": lambda x, y: (x.float() * y + 1).bfloat16(),
    "masks": lambda x, y: torch.where((x > y) & ~(y < 0), x, y * (x != 0).float()),
    "a diamond": lambda x, y: (lambda z: z * z.sigmoid() + z)(x + y),
}


@pytest.mark.parametrize("name", ONE_PASS)
def test_one_pass_with_no_buffer(name):
    inputs = torch.randn(3, 4, 5, 32), torch.randn(3, 4, 5, 32)
    compiled = check(ONE_PASS[name], *inputs)
    assert kernels(compiled, *inputs) == ["elementwise"]
    assert compiled.program.memory().host_scratch == 0


def test_integers_and_their_comparisons_are_one_exact_pass():
    x = torch.tensor([2**53 + 1, 2**53, -7, 0])
    check(lambda x: x.float().long(), x)
    compiled = check(lambda x: torch.where((x - 1 == 2**53) | (x < 0), x * 3, x + 2), x)
    assert kernels(compiled, x) == ["elementwise"]


def test_a_rotary_embedding_is_one_pass_over_each_half():
    inputs = torch.randn(3, 4, 5, 32), torch.randn(5, 32), torch.randn(5, 32)
    compiled = check(lambda x, cos, sin: x * cos + rotate_half(x) * sin, *inputs)
    assert kernels(compiled, *inputs) == ["elementwise"] * 2
    assert compiled.program.memory().host_scratch == 0


def test_what_is_the_same_along_an_axis_is_computed_once():
    mask = torch.rand(1, 64) > 0.5
    compiled = check(lambda mask: ((1 - mask.expand(500, 64).float()) * -9).softmax(1), mask)
    assert compiled.program.memory().host_scratch <= 64 * 4


def test_a_chain_rounds_and_wraps_where_the_difference_would_show():
    def steps(x, small, whole):
        return [
            x - (x * 3).bfloat16().float() / 4,
            *(small * 3 == (x * 3).bfloat16(), (small * 100).floor(), (small * 50).long()),
            *((whole * 3).long(), whole + 100 > 0, (x * 9).int().float(), (x * 2).bool() * 5),
        ]

    x = torch.randn(2000)
    check(steps, x, x.bfloat16(), torch.randint(-128, 128, [99], dtype=torch.int8), tolerance=0)


def test_a_product_rounds_where_the_difference_would_show():
    def steps(x, w):
        return (x @ w * 3).bfloat16().float() * 5, (x.bfloat16() @ (w / 64).bfloat16()).floor()

    check(steps, *torch.randint(-99, 99, (2, 20, 20)).float(), tolerance=0)


def test_a_chain_that_is_too_long_for_one_expression():
    def long(*values):
        total = values[0]
        for step in range(60):
            total = total * 0.5 + values[step % 11].view(4, 6).relu().view(24)
        return total

    check(long, *torch.randn(11, 24).clone().unbind())


def random_shape(rng, count):
    shape = [1] * rng.randint(1, 4)
    for factor in range(2, count + 1):
        while count % factor == 0:
            shape[rng.randrange(len(shape))] *= factor
            count //= factor
    return shape


def random_step(rng, x):
    """A function of `x` and of another tensor of as many elements. All keep small whole numbers,
    so results are exact."""
    axis, order = rng.randrange(x.dim()), rng.sample(range(x.dim()), x.dim())
    size, shape = x.shape[axis], random_shape(rng, x.numel())
    start, dtype = rng.randrange(size), rng.choice([torch.float32, torch.bfloat16, torch.int64])
    before, small = (slice(None),) * axis, x.numel() < 3000

    def picks(y):
        return y.flatten()[:size].long().abs().clamp(max=size - 1)

    views = [
        lambda x, _: x.reshape(shape),
        lambda x, _: x.reshape(shape),
        lambda x, _: x.permute(order),
        lambda x, _: x[(*before, slice(start // 2, None, 1 + start % 2))],
        lambda x, _: x.repeat_interleave(2 if small else 1, axis),
        lambda x, _: x.narrow(axis, start, 1).expand_as(x),
        lambda x, _: x.flip(axis),
        lambda x, _: x.roll(start, axis),
        lambda x, _: x.unfold(axis, min(size, 2), 1).flatten(-2) if small else x,
        lambda x, _: F.pad(x, (1, 0)),
        lambda x, y: torch.cat([-x, y.reshape(x.shape).to(x.dtype)], axis) if small else x,
        lambda x, y: x.index_select(axis, picks(y)),
        lambda x, y: x.index_add(axis, picks(y), x.sign()).clamp(-9, 9),
        lambda x, _: x.select_scatter(x.select(axis, 0) - 1, axis, start),
    ]
    arithmetic = [
        lambda x, y: (x + y.reshape(x.shape)).clamp(-9, 9),
        lambda x, y: x * y.reshape(x.shape).narrow(axis, start, 1).sign(),
        lambda x, y: torch.where((y.reshape(x.shape) > 0) | (x == 2), x, -x),
        lambda x, y: (x < y.reshape(x.shape)).to(dtype) + x,
        lambda x, _: x.to(dtype),
        lambda x, _: 1 - x.relu(),
    ]
    return rng.choice(rng.choice([views, arithmetic]))


def random_chain(seed, x, length=30):
    rng, tensors, steps = random.Random(seed), [x], []
    for _ in range(length):
        first = len(tensors) - 1 - int(rng.expovariate(2)) % len(tensors)
        alike = [i for i, t in enumerate(tensors) if t.numel() == tensors[first].numel()]
        steps.append((random_step(rng, tensors[first]), first, rng.choice(alike)))
        tensors.append(steps[-1][0](tensors[first], tensors[steps[-1][2]]))

    def chain(x):
        values = [x]
        for step, first, second in steps:
            values.append(step(values[first], values[second]))
        return values[-1], values[-2], values[length // 2]

    return chain


@pytest.mark.parametrize("seed", range(25))
def test_random_chains(seed):
    shape = [(2, 3, 4, 32), (6, 35), (40, 2, 2, 3), (3, 1, 1100)][seed % 4]
    x = torch.randint(-5, 6, [math.prod(shape)]).view(shape).float()
    check(random_chain(seed, x), x, tolerance=0)
