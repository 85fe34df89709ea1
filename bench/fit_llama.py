"""Times `tilework fit` on a Llama of 70 billion parameters, for every card.

A profiling timer samples the stack. A sample is Tilework's own unless it falls in an import, in
building the model or in torch.export; what our code asks of PyTorch elsewhere counts as ours.
"""

import json
import resource
import signal
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from types import FrameType

CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
}
OTHERS = {
    "<frozen importlib": "imports",
    "/transformers/": "transformers",
    "/torch/export/": "export",
}


class Sampler:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._latest = time.process_time()

    def __call__(self, _: int, frame: FrameType | None) -> None:
        part = "Tilework"
        while frame is not None:
            file = frame.f_code.co_filename
            part = next((name for mark, name in OTHERS.items() if mark in file), part)
            frame = frame.f_back
        # Signals wait for a call into C to end, so a sample has the weight of all since the last.
        now = time.process_time()
        self.seconds[part] += now - self._latest
        self._latest = now


def main() -> None:
    sampler = Sampler()
    signal.signal(signal.SIGPROF, sampler)
    signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
    from tilework._cli.main import main as tilework

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(CONFIG))
        tilework(["fit", folder, "--card", "all", "--quiet", *sys.argv[1:]])
    signal.setitimer(signal.ITIMER_PROF, 0)
    print()
    total = sum(sampler.seconds.values())
    for part, seconds in sorted(sampler.seconds.items()):
        print(f"{part:<14}{seconds:6.1f} s of CPU {seconds / total:7.1%}")
    unit = 1 if sys.platform == "darwin" else 1024
    print(f"peak memory   {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
