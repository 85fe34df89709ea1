"""Unary, binary and ternary ops, against their golden functions and PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from ttnn_support import assert_near, each_float, random, sharded, stored, tiled

import tilework
import ttnn

pytestmark = pytest.mark.filterwarnings("error::tilework.PortabilityWarning")
Kind = ttnn.UnaryOpType


def check(name, *args, **options):
    """Each element is within a few roundings of the golden function's in float64."""
    op = ttnn
    for part in name.split("."):
        op = getattr(op, part)
    values = [ttnn.to_torch(arg) if isinstance(arg, ttnn.Tensor) else arg for arg in args]
    wide = [v.double() if torch.is_tensor(v) and v.is_floating_point() else v for v in values]
    expected = ttnn.get_golden_function(op)(*wide, **options).double()
    result = op(*args, **options)
    actual = ttnn.to_torch(result).double()
    if result.dtype == ttnn.bfloat8_b:
        assert_near(result, expected)
    else:
        rtol = {ttnn.float32: 2e-6, ttnn.bfloat16: 2**-8}.get(result.dtype, 0)
        torch.testing.assert_close(actual, expected, rtol=rtol, atol=2e-6, equal_nan=True)
    return result


def between(device, low, high, dtype=ttnn.float32, shape=(2, 35, 20), **options):
    return tiled(low + (high - low) * torch.rand(shape), device, dtype, **options)


def integers(device, low, high, dtype=ttnn.int32, shape=(35, 20)):
    return tiled(torch.randint(low, high, shape, dtype=torch.int32), device, dtype)


DOMAINS = {
    (-4, 4): """abs neg identity sign signbit ceil floor trunc frac round eqz nez gez gtz lez ltz
        isfinite isinf isnan isneginf isposinf logical_not logical_not_ square cbrt exp exp2 expm1
        sin cos atan sinh cosh tanh asinh erf erfc i0 i1 relu relu6 elu celu selu gelu silu swish
        mish sigmoid sigmoid_accurate log_sigmoid softplus softsign tanhshrink softshrink
        hardshrink hardsigmoid hardswish hardmish hardtanh deg2rad rad2deg tril triu
        alt_complex_rotate90""",
    (2, 9): "sqrt rsqrt reciprocal log log2 log10 log1p acosh lgamma digamma multigammaln",
    (0.1, 0.9): "tan asin acos atanh erfinv logit",
}


@each_float
@pytest.mark.parametrize("domain", DOMAINS)
def test_unary(device, domain, dtype):
    for name in DOMAINS[domain].split():
        result = check(name, between(device, *domain, dtype, memory_config=ttnn.L1_MEMORY_CONFIG))
        assert (result.dtype, result.memory_config()) == (dtype, ttnn.L1_MEMORY_CONFIG), name


def test_special_values(device):
    values = torch.tensor([[0, -0.0, 1, -1, 2, -2, torch.inf, -torch.inf, torch.nan]])
    names = """isfinite isinf isnan isneginf isposinf eqz nez log log1p sqrt rsqrt reciprocal atanh
        asin erfinv exp tanh log_sigmoid softshrink hardshrink round"""
    for name in names.split():
        check(name, tiled(values, device))
    for name in ("logaddexp", "logaddexp2", "xlogy", "maximum", "isclose", "div_no_nan", "atan2"):
        check(name, tiled(values, device), tiled(values.T, device))
    check("isclose", tiled(values, device), tiled(values.T, device), equal_nan=True)


@pytest.mark.parametrize(
    ("name", "numbers", "options"),
    [
        ("fill", [2.5], {}),
        ("round", [], {"decimals": 1}),
        ("round", [], {"decimals": -1}),
        ("rdiv", [3.0], {}),
        ("rdiv", [30.0], {"round_mode": "floor"}),
        ("rpow", [1.5], {}),
        ("pow", [3], {}),
        ("pow", [0.5], {}),
        ("logit", [], {"eps": 0.25}),
        ("polygamma", [2], {}),
        ("relu_max", [1.5], {}),
        ("relu_min", [1.5], {}),
        ("leaky_relu", [0.2], {}),
        ("prelu", [0.2], {}),
        ("prelu", [[0.2]], {}),
        ("celu", [], {"alpha": 2.0}),
        ("selu", [], {"scale": 2.0, "alpha": 0.5}),
        ("softshrink", [], {"lambd": 2.0}),
        ("hardshrink", [], {"lambd": 2.0}),
        ("heaviside", [0.5], {}),
        ("threshold", [1.0, 9.0], {}),
        ("clip", [None, 1.0], {}),
        ("tril", [], {"diagonal": -3}),
        ("triu", [], {"diagonal": 5}),
        ("polyval", [[0.5, 0, 0.5, 900]], {}),
        ("mac", [2.0, 30.0], {}),
        ("where", [2.0, 3.0], {}),
        ("unary_chain", [[Kind.ABS, (Kind.ADD_UNARY_SFPU, 2.0), Kind.RECIP]], {}),
    ],
)
def test_one_tensor_and_numbers(device, name, numbers, options):
    check(name, between(device, -7, 7, shape=(2, 35, 20)), *numbers, **options)


BINARY = """add sub subtract rsub mul multiply div divide squared_difference ldexp logaddexp
    logaddexp2 bias_gelu eq ne lt le gt ge logical_and logical_or logical_xor"""
NEVER_IN_PLACE = "pow maximum minimum xlogy div_no_nan floor_div fmod remainder"


@each_float
def test_binary_broadcasts_and_takes_scalars(device, dtype):
    a = tiled(torch.randint(0, 5, (33, 1)) / 2, device, dtype)
    b = tiled(torch.randint(1, 5, (2, 1, 40)) / 2, device, ttnn.bfloat16)
    for name in BINARY.split() + NEVER_IN_PLACE.split():
        assert check(name, a, b).dtype == check(name, a, 1.5).dtype == dtype, name
    for name in ("hypot", "atan2", "nextafter", "isclose"):
        check(name, a, b)
    check("addalpha", a, b, 3.0)
    check("subalpha", a, b, alpha=3.0)
    check("div", a, b, round_mode="trunc")
    assert_near(ttnn.pow(2.0, a), 2 ** stored(a))
    assert_near(ttnn.prim.binary(a, b, ttnn.BinaryOpType.DIV), stored(a) / stored(b))


def test_options_that_a_card_ignores_are_honoured_with_a_warning(device):
    x = between(device, -2, 2)
    with pytest.warns(tilework.PortabilityWarning, match="ignores"):
        check("maximum", x, -1.0, activations=[Kind.ABS])
    with pytest.warns(tilework.PortabilityWarning, match="ignores dtype"):
        assert check("minimum", x, x, dtype=ttnn.bfloat16).dtype == ttnn.bfloat16


def test_in_place_forms_overwrite_their_first_operand(device):
    for name in BINARY.split():
        a, b = between(device, 1, 3), between(device, 1, 3, shape=(20,))
        result = check(f"{name}_", a, b)
        assert result.buffer_address() == a.buffer_address()
        assert torch.equal(stored(a), stored(result))


def test_a_scalar_is_compared_in_the_tensors_format(device):
    assert stored(ttnn.eq(tiled(torch.tensor([0.1]), device, ttnn.bfloat16), 0.1)).item() == 1


def test_integer_ops_are_exact(device):
    a, b = integers(device, -(2**31), 2**31), integers(device, 1, 32, shape=(20,))
    names = """add subtract multiply rsub maximum minimum gt eq bitwise_and bitwise_or bitwise_xor
        bitwise_left_shift logical_left_shift bitwise_right_shift logical_right_shift gcd fmod
        remainder floor_div"""
    for name in names.split():
        assert check(name, a, b).dtype == ttnn.int32
    check("lcm", integers(device, -999, 999), b)
    with pytest.warns(tilework.PortabilityWarning, match="divides integers only"):
        check("divide", a, b)
    check("bitwise_not", a)
    check("fill", a, -2.5)
    with pytest.warns(tilework.PortabilityWarning, match="round the scalar"):
        check("add", b, 2**24 + 1)
    check("div", a, b, round_mode="floor")
    check("where", between(device, -1, 1, shape=(35, 1)) > 0, a, b)
    check("clamp", a, -5, 2**30 + 1)
    assert check("div", a, b).dtype == check("clamp", a, -0.5, 0.5).dtype == ttnn.float32
    with pytest.warns(tilework.PortabilityWarning, match="no kernel for this op on uint16"):
        check("maximum", *(integers(device, 0, 999, ttnn.uint16) for _ in "ab"))


@each_float
def test_ternary(device, dtype):
    a, b, c = (between(device, 1, 2, dtype, shape) for shape in [(2, 35, 20), (35, 1), (20,)])
    check("addcmul", a, b, c, value=3.0)
    check("addcdiv", a, b, c, value=3.0)
    check("lerp", a, b, c)
    check("mac", a, b, c)
    check("clamp", a, b, c)
    check("experimental.where", a > 1.5, a, -1 * a)


def test_ops_on_parts_of_their_operands(device):
    x = between(device, -2, 2, shape=(2, 3, 5, 128))
    for name in [
        "glu",
        "reglu",
        "geglu",
        "swiglu",
        "var_hw",
        "std_hw",
        "normalize_hw",
        "normalize_global",
    ]:
        check(name, x)
    check("prelu", x, between(device, 0, 1, shape=(3,)))
    (u, left), (v, right) = random(device, 1, 1, 1, 40), random(device, 1, 33, 1, 1)
    assert_near(ttnn.outer(u, v), torch.outer(left.flatten(), right.flatten())[None, None])
    for dim, shape in {"H": (32, 128), "W": (5, 9), "HW": (2, 2)}.items():
        check(
            "bcast",
            x,
            between(device, 1, 2, shape=shape),
            ttnn.BcastOpMath.SUB,
            ttnn.BcastOpDim[dim],
        )


def test_examples_copy(device):
    x, values = random(device, 3, 40)
    assert torch.equal(stored(ttnn.composite_example(ttnn.prim.example(x))), values)
    assert ttnn.prim.example_multiple_return(x, True, False)[1] is None
    assert torch.equal(stored(ttnn.composite_example_multiple_return(x, False, True)[1]), values)


def test_shards_grow_with_a_broadcast(device):
    column, _ = random(device, 128, 1, memory_config=sharded("HEIGHT_SHARDED", 4, 1, (32, 32)))
    row, _ = random(device, 1, 96)
    assert check("add", column, row).memory_config() == sharded("HEIGHT_SHARDED", 4, 1, (32, 96))
    assert ttnn.add(row, column).memory_config() == ttnn.DRAM_MEMORY_CONFIG
    result = ttnn.add(row, column, memory_config=ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG)
    assert result.memory_config() == sharded("HEIGHT_SHARDED", 4, 1, (32, 96))


def test_legacy_kernels_need_equal_shards(device):
    configs = [sharded("HEIGHT_SHARDED", cores, 1, (128 // cores, 32)) for cores in (2, 4)]
    a, b = (between(device, 1, 2, ttnn.bfloat8_b, (128, 32), memory_config=c) for c in configs)
    check("add", a, b, use_legacy=False)
    with pytest.raises(RuntimeError, match="same shard spec"):
        ttnn.add(a, b)


def test_a_binary_program_serves_every_shape_and_scalar(device):
    before = device.num_program_cache_entries()
    tensors = [tiled(torch.ones(size, size), device) for size in (32, 64)]
    for scalar, x in enumerate(tensors):
        ttnn.add(x, scalar)
        ttnn.relu(x)
    assert device.num_program_cache_entries() - before == 3


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda x, rows: ttnn.pow(x, -1), "positive exponents"),
        (lambda x, rows: ttnn.div(x, x, round_mode="up"), "Incorrect rounding mode"),
        (lambda x, rows: ttnn.bitwise_not(x), "Unsupported data type"),
        (lambda x, rows: ttnn.add_(rows, rows), "Row Major input is not supported"),
        (lambda x, rows: ttnn.add(rows, x, use_legacy=True), "must be tilized"),
        (lambda x, rows: ttnn.add(x, x, dtype=ttnn.float32, output_tensor=x), "should match"),
        (lambda x, rows: ttnn.add_(ttnn.sum(x, -1, True), x), "Shape of Output tensor"),
        (lambda x, rows: ttnn.add(x, ttnn.reshape(x, (2, 1, 1, 1, 1, 1, 20))), "rank >= 6"),
        (lambda x, rows: ttnn.exp(x, memory_config=ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG), "match"),
        (lambda x, rows: ttnn.glu(x), "multiple of 64"),
        (lambda x, rows: ttnn.prelu(x, x), "Mismatch of parameter numbers"),
        (lambda x, rows: ttnn.unary_chain(x, []), "cannot be empty"),
        (lambda x, rows: ttnn.unary_chain(x, [Kind.POWER]), "needs its exponent"),
        (lambda x, rows: ttnn.unary_chain(x, [Kind.DROPOUT]), "not implemented"),
        (lambda x, rows: ttnn.unary_chain(x, [Kind.SIN] * 40), "at most 39 functions"),
        (lambda x, rows: ttnn.sigmoid(x, vector_mode=2), "16 columns"),
    ],
)
def test_refusals(device, call, phrase):
    x, _ = random(device, 1, 1, 1, 40)
    with pytest.raises(RuntimeError, match=phrase):
        call(x, ttnn.to_layout(x, ttnn.ROW_MAJOR_LAYOUT))


def test_unary_parameters(device):
    x, values = random(device, 40, 40, dtype=ttnn.float32)
    assert_near(ttnn.elu(x, alpha=0.3), F.elu(values, 0.3))
    assert_near(ttnn.softplus(x, beta=2, threshold=1), F.softplus(values, 2, 1))
    assert_near(ttnn.hardtanh(x, max_val=0.25), F.hardtanh(values, -1, 0.25))
    with pytest.raises(RuntimeError, match="to_layout"):
        ttnn.relu(ttnn.to_layout(x, ttnn.ROW_MAJOR_LAYOUT))


def test_binary_options(device):
    (a, left), (b, right) = random(device, 3, 40), random(device, 3, 40)
    result = ttnn.add(
        a,
        b,
        dtype=ttnn.float32,
        input_tensor_a_activations=[ttnn.UnaryOpType.ABS],
        input_tensor_b_activations=[ttnn.UnaryWithParam(ttnn.UnaryOpType.LEAKY_RELU, 0.5)],
        activations=[ttnn.UnaryOpType.SQUARE, ttnn.UnaryOpType.NEG],
    )
    assert_near(result, -((left.abs() + F.leaky_relu(right, 0.5)) ** 2))
    assert ttnn.multiply(a, b, output_tensor=a).buffer_address() == a.buffer_address()
    assert_near(a, left * right)
    rows = ttnn.to_layout(b, ttnn.ROW_MAJOR_LAYOUT)
    assert ((rows + rows).layout, (rows + b).layout) == (ttnn.ROW_MAJOR_LAYOUT, ttnn.TILE_LAYOUT)
    with pytest.raises(RuntimeError, match=r"Broadcasting rule violation.*\[3, 40\].*\[2, 40\]"):
        ttnn.add(a, random(device, 2, 40)[0])


def test_integers_never_pass_through_floats(device):
    values = torch.tensor([[2**30 + 1, -7]], dtype=torch.int32)
    tensor = tiled(values, device)
    assert torch.equal(ttnn.to_torch(ttnn.neg(tensor + 2)), -(values + 2))
    with pytest.raises(RuntimeError, match="typecast"):
        ttnn.exp(tensor)
    with pytest.warns(tilework.PortabilityWarning, match="does not promote"):
        assert ttnn.to_torch(ttnn.add(tensor, tiled(torch.ones(2), device)))[0, 1] == -6


@each_float
def test_where_and_clamp(device, dtype):
    (a, left), (b, right) = (random(device, 4, 40, dtype=dtype) for _ in range(2))
    chosen = tiled(torch.tensor([[1.0], [0], [0], [1]]), device, dtype)
    assert_near(ttnn.where(chosen, a, b), torch.where(stored(chosen) != 0, left, right))
    assert_near(ttnn.where(a > 0, 2.0, b), torch.where(left > 0, 2.0, right))
    assert_near(ttnn.clamp(a, -0.5, 0.25), left.clamp(-0.5, 0.25))
    assert_near(ttnn.clamp(a, max=b), left.clamp(max=right))


def test_no_number_of_a_fused_activation_is_ignored(device):
    x, values = random(device, 5, 5, dtype=ttnn.float32)

    def fused(name, *numbers):
        return ttnn.add(x, 0, activations=[ttnn.UnaryWithParam(ttnn.UnaryOpType[name], *numbers)])

    assert_near(fused("RELU", True), values.relu())
    assert_near(fused("GELU", True), F.gelu(values))
    assert_near(fused("SIGMOID", 4, False), values.sigmoid())
    with pytest.raises(RuntimeError, match="relu6 takes at most 0 numbers"):
        fused("RELU6", 3)
    with pytest.raises(NotImplementedError, match="vector_mode"):
        fused("SIGMOID", 2, False)


def test_a_torch_tensor_of_one_value_is_a_scalar(device):
    x, values = random(device, 3, 40)
    assert_near(ttnn.multiply(x, torch.tensor([1.5])), values * 1.5)
    with pytest.raises(TypeError, match="from_torch"):
        ttnn.multiply(x, torch.ones(2))


def test_bcast_shares_sharded_rows_among_the_batches(device):
    memory = sharded("BLOCK_SHARDED", 2, 4, [32, 32])
    (a, x), (b, y) = (
        random(device, 1, 1, 128, 64, memory_config=memory),
        random(device, 2, 1, 1, 64),
    )
    how = ttnn.BcastOpMath.ADD, ttnn.BcastOpDim.H
    assert_near(ttnn.bcast(a, b, *how), (x.view(2, 1, 64, 64) + y).view(x.shape))
    with pytest.raises(RuntimeError, match="divisible by batch size"):
        ttnn.bcast(a, random(device, 3, 1, 1, 64)[0], *how)
    with pytest.raises(RuntimeError, match="Broadcast with batch"):
        ttnn.bcast(ttnn.sharded_to_interleaved(a), b, *how)
