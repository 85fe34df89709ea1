"""Runs cases on whichever `ttnn` this interpreter has, and writes a line of JSON for each.

Usage: probe.py SIDE CASES.json FACTS.jsonl. Runs under upstream's Python too, which may be 3.10.
"""

from __future__ import annotations

import gc
import json
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ttnn
from tools.agreement import usage
from tools.agreement.vocabulary import BUFFER_TYPES, Vocabulary

# The figures that both versions print; a program's number is left out.
REFUSALS = {
    "out of memory": r"allocate (\d+) B (\w+) buffer across (\d+) banks, where each bank needs to "
    r"store (\d+) B, but bank size is (?:only )?(\d+) B",
    "circular buffers too large": r"grow to (\d+) B which is beyond max L1 size of (\d+) B",
    "clash with L1 buffers": r"L1 buffer allocated at (\d+) and static circular buffer region ends "
    r"at (\d+)",
}


def tensors_in(result: Any) -> Iterator[ttnn.Tensor]:
    if isinstance(result, ttnn.Tensor):
        yield result
    elif isinstance(result, list | tuple):
        for item in result:
            yield from tensors_in(item)


def describe_memory(memory: ttnn.MemoryConfig) -> list[Any]:
    described: list[Any] = [memory.buffer_type.name, memory.memory_layout.name]
    if shards := memory.shard_spec:
        # The same cores can be cut into ranges in several ways.
        points = {
            (x, y)
            for part in shards.grid.ranges()
            for x in range(part.start.x, part.end.x + 1)
            for y in range(part.start.y, part.end.y + 1)
        }
        rows = [sum(1 << x for x, y in points if y == row) for row in range(16)]
        described += [list(shards.shape), shards.orientation.name, len(points)]
        described.append(".".join(f"{row:x}" for row in rows).rstrip(".0"))
    return described


def describe_results(result: Any) -> dict[str, Any]:
    tensors = list(tensors_in(result))
    if not tensors:
        return {} if result is None else {"plain result": result}
    facts: dict[str, Any] = {
        "shape": [list(tensor.shape) for tensor in tensors],
        "padded shape": [list(tensor.padded_shape) for tensor in tensors],
        "dtype and layout": [[tensor.dtype.name, tensor.layout.name] for tensor in tensors],
        "memory config": [describe_memory(tensor.memory_config()) for tensor in tensors],
    }
    if addresses := [t.buffer_address() for t in tensors if t.device() is not None]:
        facts["address"] = addresses
    return facts


def describe_refusal(error: Exception) -> dict[str, Any]:
    note = f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
    for name, pattern in REFUSALS.items():
        if found := re.search(pattern, str(error)):
            return {"outcome": name, "figures of a refusal": found.groups(), "note": note}
    return {"outcome": "refused", "note": note}


def held_bytes(device: ttnn.Device) -> list[int]:
    return [ttnn.get_memory_view(device, k).total_bytes_allocated_per_bank for k in BUFFER_TYPES]


def run_case(code: str, vocabulary: Vocabulary) -> dict[str, Any]:
    expression = compile(code, "<case>", "eval")
    watch = usage.of_upstream if vocabulary.side == "upstream" else usage.of_tilework
    with watch(vocabulary.device) as used:
        try:
            result = eval(expression, vocabulary.names())
        except NameError:  # a slip in a case must not pass for a refusal on both sides
            raise
        except Exception as error:
            return describe_refusal(error)
    facts = {"outcome": "ok", **describe_results(result), **vocabulary.facts, **used}
    if "address" in facts:
        facts["bytes held afterwards"] = held_bytes(vocabulary.device)
    return facts


def main(side: str, cases_path: Path, facts_path: Path) -> None:
    warnings.simplefilter("ignore")
    gc.freeze()
    device, open_options = None, None
    with facts_path.open("a") as output:
        for code, options in json.loads(cases_path.read_text()):
            # Opening a mock device is slow, so an empty one is used again.
            if device is None or options != open_options or any(held_bytes(device)):
                if device is not None:
                    ttnn.close_device(device)
                device, open_options = ttnn.open_device(device_id=0, **options), options
            facts = run_case(code, Vocabulary(device, facts_path.parent, side))
            print(json.dumps(facts), file=output, flush=True)
            gc.collect()
            device.clear_program_cache()
    if device is not None:
        ttnn.close_device(device)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
