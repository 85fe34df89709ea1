"""Trains a small convolutional network on handwritten digits, through forge."""

import argparse
import copy
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from rich.console import Console
from rich.progress import Progress, TextColumn
from sklearn.datasets import load_digits
from torch import nn

import forge

CREDIT = (
    "Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak (UCI Machine Learning "
    "Repository), as bundled with scikit-learn"
)
BATCH = 64
LEARNING_RATE = 2e-3
HELD_OUT = 450

Digits = tuple[torch.Tensor, torch.Tensor]
Step = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
Predict = Callable[[torch.Tensor], torch.Tensor]

console = Console(markup=False, highlight=False, soft_wrap=True)


@dataclass
class Run:
    losses: list[float]
    accuracy: float
    seconds: float


def split_digits() -> tuple[Digits, Digits]:
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16
    labels, order = torch.tensor(digits.target), torch.randperm(len(images))
    seen, unseen = order[HELD_OUT:], order[:HELD_OUT]
    return (images[seen], labels[seen]), (images[unseen], labels[unseen])


def network() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 4 * 4, 10)),
    )


def in_tilework(model: nn.Module, sample: torch.Tensor) -> tuple[Step, Predict]:
    optimizer = forge.optimizers.Adam(LEARNING_RATE)
    with console.status("Compiling"):
        compiled = forge.compile(model, [sample], optimizer=optimizer)
    memory = compiled.program.memory()
    if memory.card != "none":
        console.print(
            f"A step takes {memory.dram_peak / 2**20:.1f} MiB of a modelled {memory.card}"
        )

    def step(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        loss = F.cross_entropy(compiled(images)[0], labels)
        loss.backward()  # through the loss, in PyTorch
        compiled.backward()  # through the network, in Tilework
        optimizer.step()
        return loss

    return step, lambda images: compiled(images)[0]


def in_pytorch(model: nn.Module, sample: torch.Tensor) -> tuple[Step, Predict]:
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE)

    def step(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step, model


TRAINERS = {"Tilework": in_tilework, "PyTorch": in_pytorch}


def train(
    title: str, model: nn.Module, seen: Digits, unseen: Digits, batches: list[torch.Tensor]
) -> Run:
    images, labels = seen
    step, predict = TRAINERS[title](model, images[:BATCH])
    losses, start = [], time.perf_counter()
    columns = *Progress.get_default_columns(), TextColumn("loss {task.fields[loss]:.4f}")
    with Progress(*columns, console=console) as progress:
        bar = progress.add_task(f"{title:8}", total=len(batches), loss=0)
        for batch in batches:
            losses.append(step(images[batch], labels[batch]).item())
            progress.update(bar, advance=1, loss=losses[-1])
    seconds = time.perf_counter() - start
    model.eval()
    with torch.no_grad():
        hits = predict(unseen[0]).argmax(1) == unseen[1]
    return Run(losses, hits.float().mean().item(), seconds)


def plot(runs: dict[str, Run], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for (title, run), style in zip(runs.items(), ("-", ":"), strict=False):
        axes.semilogy(run.losses, style, label=f"{title}: {run.accuracy:.1%} of held-out digits")
    axes.set(xlabel="Step", ylabel="Cross-entropy of the batch", title="Training loss")
    axes.legend()
    figure.savefig(path, format="png", dpi=120)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--epochs", type=int, default=12, help="default: 12")
    add("--compare", action="store_true", help="train in PyTorch too, from the same start")
    add("--plot", type=Path, default="digits_loss.png", help="default: digits_loss.png")
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    if options.plot.is_dir() or not options.plot.parent.is_dir():
        parser.error(f"--plot: cannot write a file at {options.plot}")
    return options


def main() -> None:
    options = parse_arguments()
    torch.manual_seed(0)
    seen, unseen = split_digits()
    count = len(seen[0])
    console.print(f"Data: {CREDIT}\n{count:,} digits to train on, {HELD_OUT} held out")
    batches = [part for _ in range(options.epochs) for part in torch.randperm(count).split(BATCH)]
    start = network()

    runs = {}
    for title in TRAINERS if options.compare else ["Tilework"]:
        runs[title] = train(title, copy.deepcopy(start), seen, unseen, batches)
    for title, run in runs.items():
        console.print(f"{title}: {run.accuracy:.1%} of held-out digits, in {run.seconds:.1f} s")
    try:
        plot(runs, options.plot)
    except OSError as error:
        sys.exit(f"Cannot write the plot: {error}")
    console.print(f"Loss plot: {options.plot}")


if __name__ == "__main__":
    main()
