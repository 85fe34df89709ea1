"""ttnn.CONFIG."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

__all__ = ["CONFIG", "CONFIG_OVERRIDES", "CONFIG_PATH", "Config", "manage_config"]


class Config:
    """The settings of the package."""

    def __init__(self, other: Config | None = None) -> None:
        self.enable_fast_runtime_mode = True
        self.enable_logging = False
        self.throw_exception_on_fallback = False
        self.report_name = None
        vars(self).update(vars(other) if other else {})


CONFIG = Config()
CONFIG_PATH = os.environ.get("TTNN_CONFIG_PATH")
CONFIG_OVERRIDES = os.environ.get("TTNN_CONFIG_OVERRIDES")


@contextlib.contextmanager
def manage_config(name: str, value: object) -> Iterator[None]:
    """Changes one setting within the `with` block."""
    config = sys.modules["ttnn"].CONFIG
    former = getattr(config, name)
    setattr(config, name, value)
    try:
        yield
    finally:
        setattr(config, name, former)
