"""Matrix products in compiled models: fusion, packed weights and number formats."""

import math

import pytest
import torch
import torch.nn.functional as F
from compiling import Apply, assert_near, check, kernels
from torch import nn

import forge
import ttnn
from forge import CompilerConfig, DataFormat
from tilework import _C, _tensors

BLOCKS = {DataFormat.Bfp8_b: ttnn.bfloat8_b, DataFormat.Bfp4_b: ttnn.bfloat4_b}


def in_format(data_format, model, *inputs):
    config = CompilerConfig(default_df_override=data_format)
    return forge.compile(model.eval(), list(inputs), compiler_cfg=config)


def as_on_card(weight, dtype):
    """A weight with its output channels first, after a trip through tiles of `dtype`."""
    matrix = weight.detach().flatten(1).T.contiguous()
    tiles = ttnn.from_torch(matrix, dtype=dtype, layout=ttnn.TILE_LAYOUT)
    return ttnn.to_torch(tiles).float().T.reshape(weight.shape)


class Block(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.q, self.k, self.v, self.gate, self.up = (nn.Linear(width, width) for _ in range(5))

    def forward(self, x):
        x = F.scaled_dot_product_attention(self.q(x), self.k(x), self.v(x))
        return F.silu(self.gate(x)) * self.up(x)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.03)])
def test_projections_run_as_one_task_and_a_gate_joins_its_product(dtype, tolerance):
    x = torch.randn(1, 2, 9, 64, dtype=dtype)
    steps = kernels(check(Block().to(dtype), x, tolerance=tolerance), x)
    assert steps[0] == "merged matmuls"
    assert steps[-2:] == ["matmul", "matmul"]


def test_a_flattened_addmm_takes_its_activation_and_its_residual():
    weight, bias = torch.randn(24, 24), torch.randn(24)

    def layers(x):
        hidden = F.gelu(torch.addmm(bias, x.view(-1, 24), weight).view(x.shape))
        return x + torch.addmm(bias, hidden.view(-1, 24), weight).view(x.shape)

    x = torch.randn(2, 5, 24)
    assert kernels(check(layers, x), x) == ["matmul", "matmul"]


def test_gradients_of_a_layer_need_no_copy_of_an_operand():
    def backward(g, w, x):
        return torch.where(x > 0, g @ w, 0), g.T @ x, x @ w.T

    inputs = torch.randn(200, 70), torch.randn(70, 300), torch.randn(200, 300)
    assert check(backward, *inputs).program.memory().host_scratch == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_shared_weight_is_packed_once_in_its_own_dtype(dtype):
    layer = nn.Linear(128, 128, bias=False).to(dtype)
    x = torch.randn(3, 128, dtype=dtype)
    compiled = check(nn.Sequential(layer, nn.Tanh(), layer), x, tolerance=0.02)
    assert compiled.program.packed_bytes() == layer.weight.nbytes


@pytest.mark.parametrize(
    ("data_format", "size"),
    [(None, 4), ("bfloat16", 2), ("bfloat8_b", 17 / 16), ("bfloat4_b", 9 / 16)],
)
def test_programs_of_all_shapes_share_one_packed_copy(data_format, size):
    weights, programs = _C.Weights(), []
    tensors = {name: torch.randn(128, 64) for name in "qkv"}
    for name, tensor in tensors.items():
        weights.bind(name, _tensors.array_of(tensor))
    for shape, names in [((1, 64), "qkv"), ((2, 12, 64), "qkv"), ((300, 64), "kv")]:
        graph = _C.Graph()
        x = graph.add_input("x", ("float32", shape))
        for name in names:
            weight = graph.add_weight(name, ("float32", (128, 64)))
            graph.add_output(
                *graph.add_op("linear", {"input": {"value": x}, "weight": {"value": weight}}, 1)
            )
        programs.append(_C.Program(graph, weights, None, data_format))
        programs[-1].prepare()
        assert programs[-1].packed_bytes() == 3 * 128 * 64 * size
    with pytest.raises(ValueError, match="data_format is 'int8'.*bfloat4_b"):
        _C.Program(graph, weights, None, "int8")


@pytest.mark.parametrize("rows", [1, 5, 40])
@pytest.mark.parametrize("data_format", BLOCKS)
def test_block_weights_round_as_on_the_card(data_format, rows):
    layer, x = nn.Linear(70, 90), torch.randn(rows, 70).bfloat16().float()
    compiled = in_format(data_format, layer, x)
    expected = F.linear(x, as_on_card(layer.weight, BLOCKS[data_format]), layer.bias)
    torch.testing.assert_close(compiled(x)[0], expected, rtol=2**-8, atol=1e-5)
    assert BLOCKS[data_format].name.lower() in {s.dtype for s in compiled.program.card_steps()}


@pytest.mark.parametrize("data_format", BLOCKS)
def test_a_convolution_rounds_its_weights_too(data_format):
    layer, x = nn.Conv2d(5, 40, 2), torch.randn(1, 5, 6, 6).bfloat16().float()
    compiled = in_format(data_format, layer, x)
    expected = F.conv2d(x, as_on_card(layer.weight, BLOCKS[data_format]), layer.bias)
    torch.testing.assert_close(compiled(x)[0], expected, rtol=2**-8, atol=1e-5)
    assert BLOCKS[data_format].name.lower() in {s.dtype for s in compiled.program.card_steps()}


def test_a_nan_among_block_weights_shows():
    layer, x = nn.Linear(20, 40), torch.full((1, 20), 0.01)
    layer.weight.data[3, 7] = math.nan
    finite = in_format(DataFormat.Bfp8_b, layer, x)(x)[0].isfinite()
    assert not finite[0, 3]
    assert finite[0, 16:].all()


def test_smaller_formats_shrink_both_plans():
    model, x = Block(256), torch.randn(1, 1, 7, 256)
    cases = [
        (DataFormat.Float32, 4, 1e-5),
        (DataFormat.Float16_b, 2, 0.02),
        (DataFormat.Bfp8_b, 17 / 16, 0.05),
        (DataFormat.Bfp4_b, 9 / 16, 0.6),
    ]
    peaks = []
    for data_format, size, tolerance in cases:
        compiled = in_format(data_format, model, x)
        assert_near(model(x), compiled(x)[0], tolerance)
        weights = 5 * 256 * 256 * size
        assert compiled.program.packed_bytes() == weights
        peaks.append(compiled.program.memory().dram_peak - weights)
    assert peaks[0] > max(peaks[1:]) < 1.2 * min(peaks[1:])


@pytest.mark.parametrize(
    "function",
    [lambda x: x == x.amax(-1, keepdim=True), lambda x: x[:] * 1 >= x.sort().values[:, -1:]],
)
def test_both_sides_of_a_comparison_are_rounded_alike(function):
    x = torch.randn(40, 5)
    (found,) = in_format(DataFormat.Float16_b, Apply(function), x)(x)
    assert torch.equal(found, function(x.bfloat16()))


def test_float32_widens_a_bfloat16_model_between_its_ends():
    model = nn.Sequential(nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 32)).bfloat16()
    x = torch.randn(4, 32).bfloat16()
    (actual,) = in_format(DataFormat.Float32, model, x)(x)
    torch.testing.assert_close(actual, model.float()(x.float()).bfloat16(), rtol=2**-7, atol=1e-6)


def test_bfloat16_spares_positions_and_keeps_masks_finite():
    def attend(scores, positions):
        masked = scores.masked_fill(positions[:, None] > 1000, torch.finfo(torch.float32).min)
        return masked.softmax(-1), (positions * 1.001).sin()

    inputs = torch.randn(3, 8), torch.tensor([1, 999, 3001])
    weights, angles = in_format(DataFormat.Float16_b, Apply(attend), *inputs)(*inputs)
    assert_near(attend(*inputs)[0], weights, 0.02)
    assert torch.equal(weights, weights.bfloat16().float())
    assert_near(attend(*inputs)[1], angles, 1e-3)


@pytest.mark.parametrize(
    ("left", "right"),
    [((11, 2048), (2048, 128256)), ((11, 128256), (128256, 2048)), ((2048, 784), (784, 512))],
)
def test_wide_and_deep_products_fit_the_card_in_any_transposition(left, right):
    def products(a, b, a_turned, b_turned):
        return a @ b, a_turned.T @ b, a @ b_turned.T

    inputs = [torch.empty(s, device="meta") for s in (left, right, left[::-1], right[::-1])]
    memory = forge.compile(Apply(products), inputs).program.memory()
    assert (memory.card, memory.estimated_steps) == ("n150", 0)


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        ("mm", {"self": (2, 3, 4), "mat2": (4, 5)}, "must have 2 and 2 axes"),
        ("matmul", {"self": (), "other": (4,)}, "at least one axis"),
        ("mv", {"self": (3, 4), "vec": (5,)}, r"are not \[..., M, K\]"),
        ("bmm", {"self": (2, 3, 4), "mat2": (1, 4, 5)}, r"are not \[B, M, K\]"),
        ("addbmm", {"self": (), "batch1": (2, 3, 6), "batch2": (3, 4, 5)}, r"are not \[B, M, K\]"),
        ("addmm", {"self": (2, 3, 5), "mat1": (3, 4), "mat2": (4, 5)}, "does not broadcast"),
    ],
)
def test_bad_shapes_are_named(name, shapes, message):
    graph = _C.Graph()
    values = {key: {"value": graph.add_input(key, ("float32", s))} for key, s in shapes.items()}
    with pytest.raises(ValueError, match=message):
        graph.add_op(name, values, 1)
