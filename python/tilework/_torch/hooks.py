"""Hooks on every module, for the length of a block."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from torch.nn.modules import module


@contextlib.contextmanager
def around_every_module(
    enter: Callable[..., Any], leave: Callable[..., Any], *, always_leave: bool = False
) -> Iterator[None]:
    """`leave` gets the keyword arguments too."""
    with (
        module.register_module_forward_pre_hook(enter),
        module.register_module_forward_hook(
            leave, with_kwargs=True, always_call=always_leave
        ) as handle,
    ):
        try:
            yield
        finally:
            # PyTorch forgets this entry, and torch.compile then warns of global hooks for good.
            module._global_forward_hooks_with_kwargs.pop(handle.id, None)
