"""How compile time and memory grow at ten times a model's usual depth, and its usual batch.

Each case gets a process of its own. Linux only.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

import forge
from bench.machine import describe_hardware
from bench.memory import status
from bench.tables import table
from tilework._torch.module_program import ModuleProgram

USUAL_BATCH = 8
COLUMNS = ["Export, s", "Plan, s", "Pack, s", "Weights, MB", "Peak growth, MB", "Arena, MB"]


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x + super().forward(x))  # type: ignore[no-untyped-call]


def convolutions(depth: int, batch: int) -> tuple[nn.Module, torch.Tensor]:
    def layer(inputs: int, outputs: int, size: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, size, padding=size // 2), nn.BatchNorm2d(outputs)]

    blocks = (
        Residual(*layer(256, 64, 1), nn.ReLU(), *layer(64, 64, 3), nn.ReLU(), *layer(64, 256, 1))
        for _ in range(depth)
    )
    return nn.Sequential(*blocks), torch.randn(batch, 256, 14, 14)


def encoder(depth: int, batch: int) -> tuple[nn.Module, torch.Tensor]:
    layers = (nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True) for _ in range(depth))
    return nn.Sequential(*layers), torch.randn(batch, 64, 256)


# With the depths of ResNet-50 and of BERT-base.
MODELS: dict[str, tuple[Callable[[int, int], tuple[nn.Module, torch.Tensor]], int]] = {
    "Bottlenecks": (convolutions, 16),
    "Encoder": (encoder, 12),
}


def measure(name: str, depth: int, batch: int) -> list[float]:
    build = MODELS[name][0]
    small, sample = build(1, 1)
    forge.compile(small.eval(), [sample])(sample)  # the imports and threads of a first call
    model, sample = build(depth, batch)
    before = status("VmRSS")
    program = forge.compile(model.eval(), [sample]).program
    program(sample)
    assert isinstance(program, ModuleProgram)
    weights = sum(weight.nbytes for weight in model.parameters())
    sizes = weights, status("VmHWM") - before, program.memory().host_scratch
    return [*program.timings, *(size / 1e6 for size in sizes)]


def main() -> None:
    print(describe_hardware(), end="\n\n")
    rows = []
    for name, (_, usual) in MODELS.items():
        for depth, batch in (
            (usual, USUAL_BATCH),
            (10 * usual, USUAL_BATCH),
            (usual, 10 * USUAL_BATCH),
        ):
            command = [sys.executable, "-m", "bench.growth", name, str(depth), str(batch)]
            figures = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[1]))
            cells = [f"{x:.2f}" for x in figures[:3]] + [f"{x:.0f}" for x in figures[3:]]
            rows.append([name, str(depth), str(batch), *cells])
    print(table(["Model", "Depth", "Batch", *COLUMNS], rows))


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        print(json.dumps(measure(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))))
