"""The Python names around convolutions."""

from collections.abc import Callable
from typing import Any

from ttnn._configs import Conv2dConfig, Conv2dSliceConfig
from ttnn._ttnn.operations.conv import ParallelConfig

__all__ = [
    "Conv1dConfig",
    "Conv2dDRAMSliceHeight",
    "Conv2dDRAMSliceWidth",
    "Conv2dL1Full",
    "Conv2dL1FullSliceConfig",
    "SlidingWindowParallelConfig",
    "get_conv_output_dim",
]

Conv1dConfig = Conv2dConfig
SlidingWindowParallelConfig = ParallelConfig

Conv2dL1Full = Conv2dSliceConfig.SliceTypeEnum.L1Full
Conv2dDRAMSliceHeight = Conv2dSliceConfig.SliceTypeEnum.DRAMSliceHeight
Conv2dDRAMSliceWidth = Conv2dSliceConfig.SliceTypeEnum.DRAMSliceWidth
Conv2dL1FullSliceConfig = Conv2dSliceConfig(slice_type=Conv2dL1Full)


def get_conv_output_dim(
    input: int, window: int, stride: int = 1, pad: int = 0, dilation: int = 1
) -> int:
    """How many windows fit along one axis, with `pad` at each end."""
    extent = (window - 1) * dilation + 1
    return (input + 2 * pad - extent) // stride + 1


def get_torch_act_func_from_string(activation: Any) -> Callable[[Any], Any] | None:
    """The activation of a Conv2dConfig as a function of a torch tensor; None for None."""
    from ttnn._golden.eltwise import activate

    return None if activation is None else lambda values: activate(values, [activation])
