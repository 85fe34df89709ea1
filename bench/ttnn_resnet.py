"""The hand-written ResNet-50 of a tt-metal checkout, through eager ttnn, beside eager PyTorch."""

import importlib
import sys
from pathlib import Path
from typing import Any

import torch

import ttnn
from bench.race import Result, alternate
from bench.tables import milliseconds, table

BATCH = 16  # the only one that the model takes on an n150
L1_SMALL_BYTES = 24576
MOST_ROUNDS = 3  # each makes five calls of about a second


def harness_of(checkout: Path, device: ttnn.Device) -> Any:
    sys.path.insert(0, str(checkout))
    importlib.import_module("loguru").logger.remove()
    tests = importlib.import_module("models.demos.ttnn_resnet.tests.common.resnet50_test_infra")
    formats = ttnn.bfloat8_b, ttnn.bfloat8_b, ttnn.MathFidelity.LoFi
    return tests.create_test_infra(device, BATCH, *formats, use_pretrained_weight=False)


def race_on(device: ttnn.Device, checkout: Path, rounds: int) -> dict[str, Result]:
    import torchvision

    harness = harness_of(checkout, device)
    host_input, placement = harness.setup_l1_sharded_input(device)

    def run_ttnn() -> object:
        harness.input_tensor = host_input.to(device, placement)
        return ttnn.to_torch(harness.run())

    plain, images = torchvision.models.resnet50().eval(), torch.rand(BATCH, 3, 224, 224)
    last = torchvision.models.resnet50().eval().to(memory_format=torch.channels_last)
    last_images = images.contiguous(memory_format=torch.channels_last)
    runs = {
        "Tilework, eager ttnn, bfloat8_b": run_ttnn,
        "Eager PyTorch, float32": lambda: plain(images),
        "Eager PyTorch, float32, channels-last": lambda: last(last_images),
    }
    with torch.no_grad():
        results = alternate(runs, min(rounds, MOST_ROUNDS), 0)
    harness.validate()
    return results


def measure(checkout: Path | None, rounds: int) -> tuple[str, dict[str, Result]]:
    if checkout is None:
        return "Upstream's ResNet-50 was left out: name a checkout with --tt-metal.", {}
    device = ttnn.open_device(device_id=0, l1_small_size=L1_SMALL_BYTES)
    try:
        results = race_on(device, checkout, rounds)
    finally:
        ttnn.close_device(device)
    ours = next(iter(results.values())).median
    rows = [[name, milliseconds(r), f"{r.median / ours:.2f}x"] for name, r in results.items()]
    header = ["Runtime", "Milliseconds", "Tilework's speed over it"]
    return f"Upstream's hand-written ResNet-50, batch {BATCH}.\n\n{table(header, rows)}", results
