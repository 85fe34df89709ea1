"""Ops that a model asks to run in PyTorch on the host, as they do beside a card."""

from tt_lib.fallback_ops import fallback_ops as fallback_ops
from tt_lib.fallback_ops.fallback_ops import *  # noqa: F403
