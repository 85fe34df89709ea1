"""`ttnn.tracer` under upstream's other name, whose traces need no change to `ttnn.CONFIG`."""

# ruff: noqa: F401, F403
from ttnn.tracer import *
from ttnn.tracer import _start as enable_tracing
from ttnn.tracer import _trace as trace
