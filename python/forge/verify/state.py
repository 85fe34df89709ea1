"""Lets a module and its compiled form start from the same buffers, which they share."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from forge.compiled_graph_state import CompiledModel


@contextmanager
def buffers_restored(compiled: CompiledModel) -> Iterator[None]:
    layers = compiled.framework_module.modules()
    saved = [
        (layer._buffers, key, buffer, buffer.detach().clone())
        for layer in layers
        for key, buffer in layer._buffers.items()
        if buffer is not None
    ]
    try:
        yield
    finally:
        for holder, key, buffer, values in saved:
            holder[key] = buffer
            # A needless write would have the compiled model fold its weights again.
            if not torch.equal(buffer, values):
                buffer.detach().copy_(values)
