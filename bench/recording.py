"""What tilework.record costs: the same calls with and without it, in turn, by CPU time."""

import argparse
import contextlib
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

import forge
import tilework
import ttnn
from bench.machine import describe_hardware
from bench.models import MODELS
from bench.tables import table

Call = Callable[[], Any]

_ROUND_SECONDS = 0.02


def encoder_layer(device: ttnn.Device, tokens: int, width: int) -> Call:
    def tiles(*shape: int) -> ttnn.Tensor:
        values = torch.randn(shape) / shape[0] ** 0.5
        return ttnn.from_torch(values, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)

    x, up, down = tiles(tokens, width), tiles(width, 4 * width), tiles(4 * width, width)
    *projections, out = (tiles(width, width) for _ in range(4))

    def call() -> Any:
        q, k, v = (ttnn.linear(x, weight) for weight in projections)
        shares = ttnn.softmax(ttnn.matmul(q, k, transpose_b=True) * width**-0.5, dim=-1)
        y = ttnn.layer_norm(x + ttnn.linear(shares @ v, out))
        return ttnn.layer_norm(y + ttnn.linear(ttnn.gelu(ttnn.linear(y, up)), down))

    return call


def cases(device: ttnn.Device) -> Iterator[tuple[str, Call]]:
    def compiled(model: torch.nn.Module, inputs: list[torch.Tensor]) -> Call:
        program = forge.compile(model.eval(), inputs)
        return lambda: program(*inputs)

    tile = ttnn.ones((32, 32), layout=ttnn.TILE_LAYOUT, device=device)
    yield "Eager `add` of one tile, alone", lambda: ttnn.add(tile, tile)
    yield "Eager encoder layer, 32 tokens of 64", encoder_layer(device, 32, 64)
    yield "Eager encoder layer, 128 tokens of 768", encoder_layer(device, 128, 768)
    layers = torch.nn.Linear(784, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10)
    yield "Compiled MLP, 784-128-10", compiled(torch.nn.Sequential(*layers), [torch.randn(1, 784)])
    yield "Compiled ResNet-50", compiled(*MODELS["resnet50"](1))


def seconds_a_call(call: Call, repeats: int, is_recorded: bool) -> float:
    start = time.process_time()
    with tilework.record() if is_recorded else contextlib.nullcontext():
        for _ in range(repeats):
            call()
    return (time.process_time() - start) / repeats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=31)
    rounds = parser.parse_args().rounds
    tilework.configure(threads=1)  # threads that wait would count as CPU time
    rows = []
    for title, call in cases(ttnn.open_device(device_id=0)):
        call()
        repeats = max(1, round(_ROUND_SECONDS / seconds_a_call(call, 3, False)))
        pairs = [[seconds_a_call(call, repeats, on) for on in (False, True)] for _ in range(rounds)]
        plain = statistics.median(plain for plain, _ in pairs)
        ratio = statistics.median(recorded / plain for plain, recorded in pairs)
        rows.append([title, f"{plain * 1e6:,.1f}", f"{ratio - 1:+.1%}"])
    print(describe_hardware())
    print(table(["Calls", "Microseconds", "With a recorder"], rows))


if __name__ == "__main__":
    main()
