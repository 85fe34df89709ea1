"""Element-wise ops, reductions and data movement, against PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from ttnn_support import assert_near, each_float, random, stored, tiled

import ttnn

SPELLED_OTHERWISE = {"identity": torch.clone, "leaky_relu": lambda x: F.leaky_relu(x, 0.2)}


@each_float
@pytest.mark.parametrize("name", [kind.name.lower() for kind in ttnn.UnaryOpType])
def test_unary(device, name, dtype):
    values = 3 * torch.randn(2, 35, 20)
    if name in ("log", "sqrt", "rsqrt", "reciprocal"):
        values = values.abs() + 1
    tensor = tiled(values, device, dtype, memory_config=ttnn.L1_MEMORY_CONFIG)
    reference = SPELLED_OTHERWISE.get(name) or getattr(F, name, None) or getattr(torch, name)
    result = getattr(ttnn, name)(tensor, *([0.2] if name == "leaky_relu" else []))
    assert (result.dtype, result.memory_config()) == (dtype, ttnn.L1_MEMORY_CONFIG)
    assert_near(result, reference(stored(tensor)))


def test_unary_parameters(device):
    x, values = random(device, 40, 40, dtype=ttnn.float32)
    assert_near(ttnn.elu(x, alpha=0.3), F.elu(values, 0.3))
    assert_near(ttnn.softplus(x, beta=2, threshold=1), F.softplus(values, 2, 1))
    assert_near(ttnn.hardtanh(x, max_val=0.25), F.hardtanh(values, -1, 0.25))
    with pytest.raises(RuntimeError, match="to_layout"):
        ttnn.relu(ttnn.to_layout(x, ttnn.ROW_MAJOR_LAYOUT))


BINARY = "add sub subtract rsub mul multiply div divide pow maximum minimum eq ne lt le gt ge"


@each_float
@pytest.mark.parametrize("name", [*BINARY.split(), "logical_and", "logical_or"])
def test_binary_broadcasts_and_takes_scalars(device, name, dtype):
    a = tiled(torch.randint(0, 5, (33, 1)) / 2, device, dtype)
    b = tiled(torch.randint(1, 5, (2, 1, 40)) / 2, device, ttnn.bfloat16)
    op, reference = getattr(ttnn, name), getattr(torch, name)
    assert op(a, b).dtype == dtype
    assert_near(op(a, b), reference(stored(a), stored(b)))
    assert_near(op(a, 1.5), reference(stored(a), torch.tensor(1.5)))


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
    with pytest.raises(RuntimeError, match="typecast"):
        ttnn.add(tensor, random(device, 1, 2)[0])


@each_float
def test_where_and_clamp(device, dtype):
    (a, left), (b, right) = (random(device, 4, 40, dtype=dtype) for _ in range(2))
    chosen = tiled(torch.tensor([[1.0], [0], [0], [1]]), device, dtype)
    assert_near(ttnn.where(chosen, a, b), torch.where(stored(chosen) != 0, left, right))
    assert_near(ttnn.where(a > 0, 2.0, b), torch.where(left > 0, 2.0, right))
    assert_near(ttnn.clamp(a, -0.5, 0.25), left.clamp(-0.5, 0.25))
    assert_near(ttnn.clamp(a, max=b), left.clamp(max=right))


@each_float
@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("dim", [None, -1, 0, [1, 2]])
@pytest.mark.parametrize("name", ["sum", "mean", "max", "min"])
def test_reductions_ignore_padding(device, name, dim, keepdim, dtype):
    tensor = tiled(torch.randn(3, 35, 18) + (-5 if name == "max" else 5), device, dtype)
    reference = getattr(torch, {"max": "amax", "min": "amin"}.get(name, name))
    expected = reference(2 * stored(tensor), (0, 1, 2) if dim is None else dim, keepdim)
    assert_near(getattr(ttnn, name)(tensor, dim, keepdim, scalar=2), expected)


@each_float
@pytest.mark.parametrize("dim", [-1, 0, 1])
def test_softmax(device, dim, dtype):
    tensor, values = random(device, 3, 7, 41, dtype=dtype)
    assert_near(ttnn.softmax(tensor, dim), values.softmax(dim))


MOVES = {
    "reshape": (lambda x: ttnn.reshape(x, (-1, 15)), lambda x: x.reshape(-1, 15)),
    "permute": (lambda x: ttnn.permute(x, (2, 0, -1, 1)), lambda x: x.permute(2, 0, 3, 1)),
    "slice": (
        lambda x: ttnn.slice(x, [1, 0, -30, 2], [2, 1, 99, -1], [1, 1, 4, 1]),
        lambda x: x[1:2, :, -30::4, 2:-1],
    ),
    "concat": (lambda x: ttnn.concat([x, x, x], -1), lambda x: torch.cat([x, x, x], -1)),
    "pad": (
        lambda x: ttnn.pad(x, [(0, 2), (0, 30)], 3),
        lambda x: F.pad(x, (0, 30, 0, 2), value=3),
    ),
    "repeat": (lambda x: ttnn.repeat(x, [2, 2, 3, 1, 2]), lambda x: x.repeat(2, 2, 3, 1, 2)),
    "expand": (lambda x: ttnn.expand(x, [-1, 4, 35, -1]), lambda x: x.expand(-1, 4, 35, -1)),
}


@pytest.mark.parametrize(
    ("dtype", "layout"),
    [
        (ttnn.float32, ttnn.TILE_LAYOUT),
        (ttnn.bfloat8_b, ttnn.TILE_LAYOUT),
        (ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT),
        (ttnn.int32, ttnn.ROW_MAJOR_LAYOUT),
    ],
)
@pytest.mark.parametrize("name", MOVES)
def test_movement_is_exact(device, name, dtype, layout):
    values = torch.randint(-60, 60, (2, 1, 35, 9)).float()
    move, reference = MOVES[name]
    result = move(ttnn.from_torch(values, dtype, layout=layout, device=device))
    assert (result.dtype, result.layout) == (dtype, layout)
    assert torch.equal(stored(result), reference(values))


@pytest.mark.parametrize(
    ("move", "phrase"),
    [
        (lambda x: ttnn.reshape(x, (5, -1)), "different volumes"),
        (lambda x: ttnn.permute(x, (0, 0)), "twice"),
        (lambda x: ttnn.slice(x, [0, 0], [1, 1], [1, 0]), "positive"),
        (lambda x: ttnn.concat([x, ttnn.reshape(x, (3, 4))]), r"\[3, 4\]"),
        (lambda x: ttnn.expand(x, [4, 6]), "size 1"),
        (lambda x: ttnn.repeat(x, [2**22, 2**22]), "ttnn.repeat"),
        (lambda x: ttnn.sum(x, 2), "out of range"),
    ],
)
def test_bad_shapes_are_refused(device, move, phrase):
    with pytest.raises(RuntimeError, match=phrase):
        move(random(device, 2, 6)[0])


def test_empty_tensors(device):
    nothing, _ = random(device, 0, 5)
    assert ttnn.exp(nothing).shape == ttnn.repeat(nothing, [2, 1]).shape == (0, 5)
    assert torch.equal(stored(ttnn.sum(nothing, 0)), torch.zeros(5))
    assert torch.equal(stored(ttnn.permute(nothing, (1, 0)) @ nothing), torch.zeros(5, 5))


def test_no_number_of_a_fused_activation_is_ignored(device):
    x, values = random(device, 5, 5, dtype=ttnn.float32)

    def fused(name, *numbers):
        return ttnn.add(x, 0, activations=[ttnn.UnaryWithParam(ttnn.UnaryOpType[name], *numbers)])

    assert_near(fused("GELU", True), F.gelu(values))
    assert_near(fused("SIGMOID", 4, False), values.sigmoid())
    with pytest.raises(RuntimeError, match="relu6 takes at most 0 numbers"):
        fused("RELU6", 3)
    with pytest.raises(NotImplementedError, match="vector_mode"):
        fused("SIGMOID", 2, False)
