"""A model as TT-NN calls, which Tilework 0.1.0 planned for the n150.

`run(device, *inputs)` takes and gives torch tensors. To upload the weights only once, call
`load_weights` and then `forward`. Run this file to try the model and time it.
"""

import math
import pathlib
import time
import types

import torch
import ttnn

FOLDER = pathlib.Path(__file__).resolve().parent
L1_SMALL_SIZE = 32768
INPUT_TYPES = [(torch.float32, (2, 4))]

COMPUTE_CONFIG = ttnn.WormholeComputeKernelConfig(
    math_fidelity=ttnn.MathFidelity.HiFi4, fp32_dest_acc_en=True
)


def load_weights(device):
    stored = read_file("weights.pt")["tensors"]
    weights = types.SimpleNamespace()

    # linear.py:134: return F.linear(input, self.weight, self.bias)
    weights.layer_0_weight = ttnn.from_torch(
        stored["layer_0_weight"].reshape([1, 1, 4, 3]),
        dtype=ttnn.float32,
        layout=ttnn.TILE_LAYOUT,
        device=device,
    )
    weights.layer_0_bias = ttnn.from_torch(
        stored["layer_0_bias"].reshape([1, 1, 1, 3]),
        dtype=ttnn.float32,
        layout=ttnn.TILE_LAYOUT,
        device=device,
    )
    weights.layer_1_weight = ttnn.from_torch(
        stored["layer_1_weight"].reshape([1, 1, 3, 2]),
        dtype=ttnn.float32,
        layout=ttnn.TILE_LAYOUT,
        device=device,
    )
    weights.layer_1_bias = ttnn.from_torch(
        stored["layer_1_bias"].reshape([1, 1, 1, 2]),
        dtype=ttnn.float32,
        layout=ttnn.TILE_LAYOUT,
        device=device,
    )
    return weights


def forward(device, weights, input_1):
    check_inputs([input_1])

    # linear.py:134: return F.linear(input, self.weight, self.bias)
    tt_input_1 = ttnn.from_torch(
        input_1.reshape([1, 1, 2, 4]), dtype=ttnn.float32, layout=ttnn.TILE_LAYOUT, device=device
    )
    layer_0_linear = ttnn.linear(
        tt_input_1,
        weights.layer_0_weight,
        bias=weights.layer_0_bias,
        compute_kernel_config=COMPUTE_CONFIG,
    )  # float32 [1, 1, 2, 3]
    ttnn.deallocate(tt_input_1, force=False)
    layer_1_linear = ttnn.linear(
        layer_0_linear,
        weights.layer_1_weight,
        bias=weights.layer_1_bias,
        compute_kernel_config=COMPUTE_CONFIG,
    )  # float32 [1, 1, 2, 2]
    ttnn.deallocate(layer_0_linear, force=False)

    # activation.py:143: return F.relu(input, inplace=self.inplace)
    relu_out = ttnn.relu(layer_1_linear)  # float32 [1, 1, 2, 2]
    ttnn.deallocate(layer_1_linear, force=False)

    outputs = [ttnn.to_torch(relu_out, dtype=torch.float32).reshape([2, 2])]
    return outputs


def run(device, *inputs):
    check_inputs(inputs)
    return forward(device, load_weights(device), *inputs)


def check_inputs(inputs):
    given = [(tensor.dtype, tuple(tensor.shape)) for tensor in inputs]
    if given != INPUT_TYPES:
        raise ValueError(f"the inputs are {given}, but the plan is for {INPUT_TYPES}")


def read_file(name):
    contents = torch.load(str(FOLDER / name), weights_only=True, mmap=True)
    if contents.get("format") != 1:
        raise ValueError(f"{name} has format {contents.get('format')}; this script reads 1")
    return contents


def main():
    if (FOLDER / "sample.pt").exists():
        sample = read_file("sample.pt")
    else:
        sample = {"inputs": [torch.rand(shape).to(dtype) for dtype, shape in INPUT_TYPES]}
    device = ttnn.open_device(device_id=0, l1_small_size=L1_SMALL_SIZE)
    try:
        weights = load_weights(device)
        outputs = forward(device, weights, *sample["inputs"])
        start = time.perf_counter()  # of the second call, since the first compiles the kernels
        forward(device, weights, *sample["inputs"])
        print(f"forward: {(time.perf_counter() - start) * 1000:.1f} ms")
    finally:
        ttnn.close_device(device)
    for index, output in enumerate(outputs):
        line = f"output {index}: {output.dtype} {list(output.shape)}"
        if "outputs" in sample and output.numel():
            actual, expected = output.double(), sample["outputs"][index].double()
            same = (actual == expected) | (actual.isnan() & expected.isnan())
            error = (actual - expected).masked_fill(same, 0).abs().max()
            scale = expected.nan_to_num(0, 0, 0).abs().max()
            line += f", largest error {error:.3g} in values of up to {scale:.3g}"
        print(line)


if __name__ == "__main__":
    main()
