"""Files of each format's first version, which must never be saved anew.

test_saved_programs.py opens the program file.
"""

import runpy
from pathlib import Path

import torch
from compiling import assert_near
from torch import nn
from ttnn_support import sharded, stored

import ttnn
from ttnn.model_preprocessing import preprocess_model_parameters

DATA = Path(__file__).parent / "data"
SHARDS = sharded("WIDTH_SHARDED", 2, 1, (32, 32))


def steps(*shape):
    """Exact in every format."""
    return (torch.arange(torch.Size(shape).numel()) * 7 % 11 / 4 - 1).view(shape)


def model():
    layers = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 2), nn.ReLU()).eval()
    for weight in layers.parameters():
        weight.data = steps(*weight.shape)
    return layers


def convolve(device, weight):
    x = ttnn.from_torch(steps(1, 1, 4, 2), ttnn.bfloat16, device=device)
    options = {"in_channels": 2, "out_channels": 2, "kernel_size": (1, 1), "stride": (2, 2)}
    options |= {"batch_size": 1, "input_height": 2, "input_width": 2, "padding": (1, 1)}
    return ttnn.conv2d(
        input_tensor=x, weight_tensor=weight, device=device, return_weights_and_bias=True, **options
    )


def test_a_tensor_file(device):
    tensor = ttnn.load_tensor(DATA / "version1.tensorbin", device=device)
    assert (tensor.dtype, tensor.layout) == (ttnn.bfloat8_b, ttnn.TILE_LAYOUT)
    assert tensor.memory_config() == SHARDS and torch.equal(stored(tensor), steps(3, 40))


def test_a_tensor_file_of_prepared_weights(device):
    weight = ttnn.load_tensor(DATA / "version1_prepared.tensorbin", device=device)
    image = steps(1, 2, 2, 2).permute(0, 3, 1, 2)
    expected = nn.functional.conv2d(image, steps(2, 2, 1, 1), stride=2, padding=1)
    result = stored(convolve(device, weight)[0])
    assert expected.any() and torch.equal(result, expected.permute(0, 2, 3, 1).view(1, 1, 4, 2))


def test_a_model_cache():
    with (
        ttnn.manage_config("enable_model_cache", True),
        ttnn.manage_config("model_cache_path", DATA),
    ):
        tree = preprocess_model_parameters(model_name="version1", version="a")
    assert torch.equal(stored(tree[0].weight), steps(3, 4).T)
    assert torch.equal(tree[1].weight, steps(2, 3).T)


def test_a_written_out_plan(device):
    script = runpy.run_path(str(DATA / "version1_script" / "model.py"))
    sample = script["read_file"]("sample.pt")
    (result,) = script["run"](device, *sample["inputs"])
    assert_near(model()(steps(2, 4)), result)
    assert_near(sample["outputs"][0], result)
