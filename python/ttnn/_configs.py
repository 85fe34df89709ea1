"""What the config classes need beyond what is generated from their schemas."""

import abc
from collections.abc import Callable
from typing import Any

from ttnn._schemas import CONFIGS, Config, _defaults
from ttnn.types import Arch, MathFidelity, _Enum


def _union(name: str, doc: str, belongs: Callable[[str], bool]) -> type:
    """A class that `isinstance` finds in each generated config class whose name `belongs`."""
    union = abc.ABCMeta(name, (), {"__module__": "ttnn", "__doc__": doc})
    for member in filter(belongs, CONFIGS):
        union.register(CONFIGS[member])
    return union


DeviceComputeKernelConfig = _union(
    "DeviceComputeKernelConfig",
    "The compute kernel config of any card.",
    lambda name: name.endswith("ComputeKernelConfig"),
)


class Conv2dConfig(Config):
    """A convolution's formats, activation and sharding."""

    def __init__(self, **fields: object) -> None:
        super().__init__(**{name: self._taken(name, value) for name, value in fields.items()})

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, self._taken(name, value))

    def _taken(self, name: str, value: object) -> object:
        """Upstream's binding of this class reads None as False, and models rely on that."""
        is_flag = isinstance(_defaults(self._schema).get(name), bool)
        return False if is_flag and value is None else value


class Conv2dSliceConfig(Config):
    """How a convolution in DRAM goes through L1. With `num_slices=0`, in as few slices as fit."""

    class SliceTypeEnum(_Enum):
        DRAMSliceHeight = 0
        DRAMSliceWidth = 1
        L1Full = 2


def init_device_compute_kernel_config(
    arch: Arch,
    device_kernel_config: Config | None = None,
    *,
    math_fidelity: MathFidelity = MathFidelity.LoFi,
    **options: object,
) -> Any:
    """`device_kernel_config` if there is one, or else the class for `arch` with these fields."""
    if device_kernel_config is not None:
        return device_kernel_config
    if arch is not Arch.GRAYSKULL:
        return CONFIGS["WormholeComputeKernelConfig"](math_fidelity=math_fidelity, **options)
    for absent in ("fp32_dest_acc_en", "packer_l1_acc", "throttle_level"):
        options.pop(absent, None)
    return CONFIGS["GrayskullComputeKernelConfig"](math_fidelity=math_fidelity, **options)
