"""Upstream's home of the matmul program configs, which older code imports."""

from ttnn._schemas import CONFIGS

globals().update((name, kind) for name, kind in CONFIGS.items() if name.startswith("Matmul"))
