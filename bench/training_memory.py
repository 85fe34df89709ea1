"""Prints, as JSON, the resident memory that one runtime needs for training steps. Linux only.

Arguments: runtime, threads, model, batch size, steps.
"""

import json
import sys

import torch

from bench.memory import status
from bench.training_worker import build, step_of, use_threads

WARM_UP_STEPS = 10


def main() -> None:
    runtime, threads, name, size, steps = sys.argv[1:]
    use_threads(runtime, int(threads))
    model, batch = build(name, int(size))
    torch.optim.SGD(model.parameters())  # it imports PyTorch's compiler, whoever trains
    start = status("VmRSS")
    step = step_of(runtime, model, batch)
    for _ in range(WARM_UP_STEPS):
        step()
    early = status("VmHWM")
    for _ in range(int(steps)):
        step()
    print(json.dumps({"start": start, "peak": early, "growth": status("VmHWM") - early}))


if __name__ == "__main__":
    main()
