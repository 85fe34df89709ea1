"""The process of one runtime in the race of training steps. It talks as bench.worker does.

Arguments: runtime, scratch folder, threads, model, batch size.
"""

import copy
import json
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from bench.runtimes import Variant
from bench.worker import fastest, median_call

LEARNING_RATE = 1e-3

Batch = tuple[torch.Tensor, torch.Tensor]


def mlp(batch: int) -> tuple[nn.Module, Batch]:
    hidden = nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU()
    model = nn.Sequential(*hidden, nn.Linear(512, 10))
    return model, (torch.rand(batch, 784), torch.randint(10, (batch,)))


def resnet18(batch: int) -> tuple[nn.Module, Batch]:
    import torchvision

    model = torchvision.models.resnet18()
    return model, (torch.randn(batch, 3, 224, 224), torch.randint(1000, (batch,)))


MODELS = {"mlp": mlp, "resnet18": resnet18}


def build(name: str, batch: int) -> tuple[nn.Module, Batch]:
    torch.manual_seed(0)
    return MODELS[name](batch)


def step_of(
    runtime: str, model: nn.Module, batch: Batch, fused: bool = False
) -> Callable[[], float]:
    """All take the loss from PyTorch. A fused optimizer is the runtime's own."""
    images, labels = batch
    optimizer: Any = torch.optim.SGD(model.parameters(), LEARNING_RATE, fused=fused)
    network: Any = torch.compile(model) if runtime == "compile" else model
    if runtime == "tilework":
        import forge

        optimizer = forge.optimizers.SGD(LEARNING_RATE) if fused else optimizer
        network = forge.compile(model, [images], optimizer=optimizer)

    def step() -> float:
        if isinstance(optimizer, torch.optim.Optimizer):  # forge's clears what it used
            optimizer.zero_grad()
        logits = network(images)
        loss = F.cross_entropy(logits[0] if runtime == "tilework" else logits, labels)
        loss.backward()
        if runtime == "tilework":
            network.backward()
        optimizer.step()
        return loss.item()

    return step


def variants(runtime: str, model: nn.Module, batch: Batch) -> Iterator[Variant]:
    yield Variant("default", step_of(runtime, copy.deepcopy(model), batch))
    yield Variant("fused SGD", step_of(runtime, copy.deepcopy(model), batch, fused=True))
    if runtime != "tilework" and batch[0].dim() == 4:
        layout: Any = {"memory_format": torch.channels_last}
        images = batch[0].contiguous(**layout)
        step = step_of(runtime, copy.deepcopy(model).to(**layout), (images, batch[1]), fused=True)
        yield Variant("channels-last, fused SGD", step)


def second_loss(step: Callable[[], float]) -> float:
    """It depends on every gradient of the first step."""
    step()
    return step()


def use_threads(runtime: str, threads: int) -> None:
    torch.set_num_threads(threads)
    if runtime == "tilework":
        import tilework

        tilework.configure(threads=threads)


def main() -> None:
    runtime, _, threads, name, size = sys.argv[1:]
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    use_threads(runtime, int(threads))

    model, batch = build(name, int(size))
    candidates = list(variants(runtime, model, batch))
    expected = second_loss(step_of("eager", model, batch))
    errors = [abs(second_loss(variant.run) / expected - 1) for variant in candidates]
    error = max(errors) if all(error >= 0 for error in errors) else float("inf")  # NaN fails
    best = fastest(candidates)
    print(json.dumps({"variant": best.name, "facts": {}}), file=replies)
    for line in sys.stdin:
        seconds = median_call(best.run, float(line))
        print(json.dumps({"seconds": seconds, "error": error}), file=replies)


if __name__ == "__main__":
    main()
