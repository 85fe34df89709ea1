"""The helpers of `ttnn.experimental`."""

from ttnn._ttnn.operations.experimental import ccl_experimental

__all__ = ["ccl_experimental"]
