"""Complex tensors against PyTorch's."""

import pytest
import torch
from ttnn_support import each_float, random, stored, tiled

import ttnn

L1 = ttnn.L1_MEMORY_CONFIG
KINDS = {"z": torch.complex64, "x": torch.float32}


def operands(device, kinds):
    values = [torch.randn(3, 37, 10, dtype=KINDS[kind]) for kind in kinds]
    return values, [
        ttnn.complex_tensor(tiled(v.real, device), tiled(v.imag, device))
        if v.is_complex()
        else tiled(v, device)
        for v in values
    ]


def side_by_side(tensor):
    assert isinstance(tensor, ttnn.ComplexTensor)
    return torch.cat([stored(tensor.real), stored(tensor[1])], -1)


@pytest.mark.parametrize(
    "name", ["abs", "angle", "conj", "imag", "is_imag", "is_real", "polar", "real", "reciprocal"]
)
def test_op(device, name):
    operation = getattr(ttnn, name)
    values, tensors = operands(device, "z")
    expected = ttnn.get_golden_function(operation)(*values)
    result = operation(*tensors, memory_config=L1)
    if expected.is_complex():
        result, expected = side_by_side(result), torch.cat([expected.real, expected.imag], -1)
    else:
        result = stored(result)
    torch.testing.assert_close(result, expected.float(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "kinds"),
    [(name, "xz") for name in ["abs", "angle", "imag", "real"]]
    + [(name, "zz") for name in ["conj", "polar", "reciprocal"]]
    + [(name, "zzz") for name in ["add", "div", "mul", "sub"]],
)
def test_gradient(device, name, kinds):
    operation = getattr(ttnn, f"{name}_bw")
    values, tensors = operands(device, kinds)
    alpha = [0.3] if name in ("add", "sub") else []
    expected = ttnn.get_golden_function(operation)(*values, *alpha)
    for result, parts in zip(operation(*tensors, *alpha, memory_config=L1), expected, strict=True):
        torch.testing.assert_close(side_by_side(result), parts, rtol=1e-3, atol=1e-4)


def test_parts_are_checked(device):
    _, [z, x] = operands(device, "zx")
    with pytest.raises(RuntimeError, match="should be identical"):
        ttnn.complex_tensor(x, random(device, 3)[0])
    for wrong in (x, (x, x)):
        with pytest.raises(TypeError, match="must be a ttnn.ComplexTensor"):
            ttnn.conj(wrong, memory_config=L1)
    with pytest.raises(RuntimeError, match="on the host"):
        ttnn.conj(ttnn.complex_tensor(x, x.cpu()), memory_config=L1)
    z.deallocate()
    with pytest.raises(RuntimeError, match="not allocated"):
        ttnn.conj(z, memory_config=L1)


@each_float
def test_alternating_parts_are_multiplied_by_i(device, dtype):
    x, values = random(device, 2, 35, 50, dtype=dtype)
    expected = torch.view_as_real(1j * torch.view_as_complex(values.view(2, 35, 25, 2))).flatten(-2)
    assert torch.equal(stored(ttnn.alt_complex_rotate90(x)), expected)
    assert torch.equal(ttnn.get_golden_function(ttnn.alt_complex_rotate90)(values), expected)
    with pytest.raises(RuntimeError, match="must be even"):
        ttnn.alt_complex_rotate90(random(device, 4, 5)[0])
