"""Classifies a photograph with microsoft/resnet-50, in Tilework and in PyTorch."""

import argparse
import logging
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from rich.console import Console
from rich.table import Table

import forge
import tilework

MODEL = "microsoft/resnet-50"
TOLERANCE = 1e-4  # of the largest logit
HUB_SECONDS = 5

console = Console(markup=False, highlight=False, soft_wrap=True)


@contextmanager
def step(title: str) -> Iterator[None]:
    start = time.perf_counter()
    with console.status(title):
        yield
    console.print(f"{title}: {time.perf_counter() - start:.1f} s", style="dim")


def open_photo(path: str | None) -> Image.Image:
    if path is None:
        from skimage import data

        console.print(
            "Photograph: Chelsea the cat, by Stefan van der Walt (CC0), from scikit-image"
        )
        return Image.fromarray(data.chelsea())
    try:
        with Image.open(path) as photo:
            return ImageOps.exif_transpose(photo).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        sys.exit(f"Cannot read the photograph: {error}")


def to_pixels(photo: Image.Image) -> torch.Tensor:
    """As the model was trained: the middle 224 pixels of 256, normalised for ImageNet."""
    square = ImageOps.fit(photo, (256, 256), Image.Resampling.BICUBIC).crop((16, 16, 240, 240))
    pixels = torch.from_numpy(np.array(square)) / 255
    pixels = (pixels - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    return pixels.permute(2, 0, 1)[None].contiguous()


def pretrained_model() -> Any:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from transformers import ResNetForImageClassification

    try:
        return ResNetForImageClassification.from_pretrained(MODEL, local_files_only=True)
    except OSError:
        # One short request first: with no network, a download would retry for minutes.
        get_hf_file_metadata(hf_hub_url(MODEL, "config.json"), timeout=HUB_SECONDS)
        return ResNetForImageClassification.from_pretrained(MODEL)


def load_model() -> Any:
    import transformers

    transformers.logging.disable_progress_bar()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return pretrained_model().eval()
    except Exception as error:  # the hub's HTTP client has errors of its own, under no common base
        reason = str(error).partition("\n")[0] or type(error).__name__
        console.print(f"Cannot get the weights of {MODEL}: {reason}", style="yellow")
        console.print("Using random weights, so the labels mean nothing.", style="yellow")
    torch.manual_seed(0)
    config = transformers.ResNetConfig(num_labels=1000)
    return transformers.ResNetForImageClassification(config).eval()


def median_milliseconds(run: Callable[[], object]) -> float:
    times = []
    for _ in range(9):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def print_top_five(actual: torch.Tensor, expected: torch.Tensor, labels: dict[int, str]) -> None:
    table = Table("", "Tilework", "", "PyTorch", "", box=None, header_style="bold")
    columns = []
    for logits in (actual, expected):
        chances, classes = logits[0].softmax(0).topk(5)
        columns.append([labels[index].partition(",")[0] for index in classes.tolist()])
        columns.append([f"{chance:6.2%}" for chance in chances.tolist()])
    for rank, row in enumerate(zip(*columns, strict=True), start=1):
        table.add_row(str(rank), *row)
    console.print("", table, "", sep="\n")


def print_memory(program: tilework.Program) -> None:
    memory = program.memory()
    if memory.card == "none":
        return
    console.print(
        f"On a modelled {memory.card}: "
        f"DRAM {memory.dram_peak / 2**20:,.0f} of {memory.dram_size / 2**20:,.0f} MiB, "
        f"L1 {memory.l1_peak / 2**10:,.0f} of {memory.l1_size / 2**10:,.0f} KiB on the fullest core"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", help="an image file; by default, a photograph of a cat")
    pixels = to_pixels(open_photo(parser.parse_args().photo))
    threads, isa, _ = tilework.settings()
    torch.set_num_threads(threads)

    with step(f"Loading {MODEL} (100 MB to download, once)"):
        model = load_model()
    with step("Compiling"):
        compiled = forge.compile(model, sample_inputs=[pixels])
    with step("Running Tilework"):
        (actual,) = compiled(pixels)
        our_time = median_milliseconds(lambda: compiled(pixels))
    with step("Running PyTorch"), torch.inference_mode():
        expected = model(pixels).logits
        their_time = median_milliseconds(lambda: model(pixels))

    error = float((actual - expected).abs().max() / expected.abs().max())
    print_top_five(actual, expected, model.config.id2label)
    console.print(f"Error against PyTorch: {error:.1e} of the largest logit")
    console.print(
        f"Time: Tilework {our_time:.1f} ms ({isa}), eager PyTorch {their_time:.1f} ms, "
        f"on {threads} threads"
    )
    print_memory(compiled.program)
    if not error <= TOLERANCE:
        sys.exit(f"The error is above {TOLERANCE:g}: this is a bug in Tilework.")


if __name__ == "__main__":
    main()
