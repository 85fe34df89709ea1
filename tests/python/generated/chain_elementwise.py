"""Steps of a chain that compute value by value."""

import torch

import ttnn
from generated.chain import FLOATS, RANGES, TILE
from generated.chain_arithmetic import as_floats
from generated.chain_movement import need
from tilework import _C

words = str.split
UNARY = words(
    """abs neg identity sign ceil floor trunc frac round eqz nez gez gtz lez ltz isfinite isinf
    isnan isneginf isposinf logical_not square cbrt exp exp2 expm1 sin cos atan sinh cosh tanh
    asinh erf erfc relu relu6 elu celu selu gelu silu mish sigmoid log_sigmoid softplus softsign
    tanhshrink softshrink hardshrink hardsigmoid hardswish hardtanh sqrt rsqrt reciprocal log log2
    log10 log1p acosh asin acos atanh"""
)
BINARY = words(
    """add subtract multiply add subtract multiply divide rsub maximum minimum eq ne lt le gt ge
    logical_and logical_or logical_xor squared_difference hypot logaddexp"""
)
ON_INTEGERS = words(
    """add subtract multiply maximum minimum eq ne lt gt bitwise_and bitwise_or bitwise_xor"""
)
WITH_SMALL_INTEGERS = words("""remainder fmod gcd lcm bitwise_left_shift bitwise_right_shift""")
GRADIENTS = words(
    """abs neg square exp expm1 sin cos atan tanh asinh erf relu relu6 elu gelu silu sigmoid
    log_sigmoid softplus softsign tanhshrink hardswish"""
)
WITH_NUMBERS = {
    "pow": [0, 1, 2, 3, 0.5, -1, -2.5],
    "leaky_relu": [0.0, 0.25, 3.0],
    "relu_max": [1.5],
    "relu_min": [1.5],
    "heaviside": [0.5],
    "fmod": [0.75, -2.0],
    "remainder": [0.75, -2.0],
    "rdiv": [3.0],
    "prelu": [0.25],
}
ACTIVATIONS = {ttnn.UnaryOpType.RELU: torch.relu, ttnn.UnaryOpType.TANH: torch.tanh}


def golden(name, *operands):
    return ttnn.get_golden_function(getattr(ttnn, name))(*operands).double()


def into(c, name, expected, terms, x, *args, **options):
    """The result goes to a new tensor, or over one that exists, which may be an operand."""
    if c.chance(0.15) and "output_tensor" in _C.ttnn_overloads(name)[0][0]:
        target = c.like(x, expected.shape)
        c.call(name, x, *args, output_tensor=target, **options)
        c.overwrite(target)
        return c.expect(target.tensor, expected, terms)
    options |= c.placement(expected.shape, x.layout)
    return c.expect(c.call(name, x, *args, **options), expected, terms)


def unary(c, x):
    if x.dtype in RANGES:
        name = c.pick("abs", "neg", "eqz", "nez", "gtz", "relu", "identity", "sign")
        return into(c, name, golden(name, x.values), 0, x)
    name = c.pick(*UNARY)
    expected = golden(name, x.values)
    return into(c, name, expected, expected.abs() + 1, x)


def binary(c, x):
    is_whole = x.dtype in RANGES
    name = c.pick(*ON_INTEGERS if is_whole else BINARY)
    if c.chance(0.2) and name != "hypot":
        y = right = c.pick(0, 1, 3) if is_whole else c.pick(0.0, 0.5, -2.0, 3)
    else:
        shape = [c.pick(1, 1, 3) if size == 1 else size for size in x.shape]
        y = c.like(x, c.narrowed(shape))
        x, y = c.pick((x, y), (x, y), (y, x))
        right = y.values
    if is_whole:
        return into(c, name, golden(name, x.values.long(), torch.as_tensor(right).long()), 0, x, y)
    expected, options = golden(name, x.values, torch.as_tensor(right).double()), {}
    terms = expected.abs() + 1
    if name in ("add", "subtract", "multiply"):
        if c.chance(0.3):
            kind = c.pick(*ACTIVATIONS)
            options["activations"], expected = [kind], ACTIVATIONS[kind](expected)
        if c.chance(0.3) and list(expected.shape) == x.shape:
            result = c.call(f"{name}_", x, y, **options)
            c.overwrite(x)
            return c.expect(result, expected, terms)
        if c.chance(0.3):
            options["dtype"] = c.float_dtype()
    return into(c, name, expected, terms, x, y, **options)


def ternary(c, x):
    y, z = c.like(x, c.narrowed(x.shape)), c.like(x, c.narrowed(x.shape))
    if x.dtype in RANGES or c.chance(0.4):
        shape = c.narrowed(x.shape)
        test = c.new(shape, x.dtype, x.layout, c.integers(0, 1, shape))
        return into(c, "where", torch.where(test.values != 0, x.values, y.values), 0, test, x, y)
    name = c.pick("mac", "addcmul", "clamp")
    if name == "clamp":
        return into(c, name, x.values.clamp(-0.5, 1), 0, x, -0.5, 1.0)
    expected = golden(name, x.values, y.values, z.values)
    terms = expected.abs() + x.values.abs() + z.values.abs()
    return c.expect(c.call(name, x, y, z), expected, terms)


def with_numbers(c, x):
    x = as_floats(c, x)
    name, numbers = c.pick(*WITH_NUMBERS.items())
    number = c.pick(*numbers)
    expected = golden(
        name, x.values, torch.full_like(x.values, number) if name == "pow" else number
    )
    return into(c, name, expected, 2 * expected.abs() + 1, x, number)


def extreme(c, x):
    """Values at which the steps of a formula overflow or cancel, though its result need not."""
    shape = [c.size(), c.size()]
    sizes = 10 ** (c.pick(2.5, 10, 37) * (2 * torch.rand(shape, generator=c.generator) - 1))
    x = c.new(shape, c.pick(*FLOATS), TILE, sizes * (2 * c.integers(0, 1, shape) - 1))
    name = c.pick(*UNARY)
    expected = golden(name, x.values)
    return into(c, name, expected, 4 * expected.abs() + x.values.abs().clamp(max=1), x)


def divide_integers(c, x):
    x = x if x.dtype == ttnn.int32 and x.layout == TILE else c.new(x.shape, ttnn.int32, TILE)
    name, shape = c.pick(*WITH_SMALL_INTEGERS), c.narrowed(x.shape)
    values = c.integers(1, 31, shape) * (1 if "shift" in name else c.pick(1, -1))
    y = c.new(shape, ttnn.int32, TILE, values)
    return into(c, name, golden(name, x.values.long(), values), 0, x, y)


def gradient(c, x):
    x, name = as_floats(c, x), c.pick(*GRADIENTS)
    incoming, values = c.like(x), x.values.clone().requires_grad_()
    need(values.isfinite().all() and incoming.values.isfinite().all())
    function = ttnn.get_golden_function(getattr(ttnn, name))
    results = function(values)
    need(not (results.float().isinf() & results.isfinite()).any())  # 0 times that is NaN in float32
    (expected,) = torch.autograd.grad(results, values, incoming.values)
    terms = expected.abs() + incoming.values.abs()
    return c.expect(c.call(f"{name}_bw", incoming, x)[0], expected, terms)


STEPS = [
    *[unary, binary, binary] * 3,
    *[ternary, ternary, with_numbers, extreme, divide_integers, gradient],
]
