"""Config classes. Their fields and defaults are in src/ttnn/configs.c."""

from ttnn._schemas import Config
from ttnn.types import Arch, MathFidelity, _Enum


class WormholeComputeKernelConfig(Config):
    """Only `math_fidelity` changes values here; the rest sizes circular buffers."""


class GrayskullComputeKernelConfig(Config):
    """Only `math_fidelity` changes values here."""


class MatmulMultiCoreReuseProgramConfig(Config):
    """Each core multiplies whole rows, of one batch or several."""


class MatmulMultiCoreReuseMultiCastProgramConfig(Config):
    """A grid of cores splits the rows and the columns."""


class MatmulMultiCoreReuseMultiCast1DProgramConfig(Config):
    """The cores split the columns (`mcast_in0`) or the rows."""


class MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig(Config):
    """For weights that are sharded over the DRAM banks."""


class Conv2dConfig(Config):
    """A convolution's formats, activation and sharding."""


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
) -> Config:
    """`device_kernel_config` if there is one, or else the class for `arch` with these fields."""
    if device_kernel_config is not None:
        return device_kernel_config
    if arch is not Arch.GRAYSKULL:
        return WormholeComputeKernelConfig(math_fidelity=math_fidelity, **options)
    for absent in ("fp32_dest_acc_en", "packer_l1_acc", "throttle_level"):
        options.pop(absent, None)
    return GrayskullComputeKernelConfig(math_fidelity=math_fidelity, **options)
