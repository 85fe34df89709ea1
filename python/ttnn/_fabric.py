"""The settings of the links between chips."""

import enum

from ttnn._values import _Enum


class FabricConfig(enum.Enum):
    """How the chips of a mesh are linked."""

    DISABLED = 0
    FABRIC_1D = 1
    FABRIC_1D_RING = 2
    FABRIC_2D = 3
    FABRIC_2D_TORUS_X = 4
    FABRIC_2D_TORUS_Y = 5
    FABRIC_2D_TORUS_XY = 6
    FABRIC_2D_DYNAMIC = 7
    FABRIC_2D_DYNAMIC_TORUS_X = 8
    FABRIC_2D_DYNAMIC_TORUS_Y = 9
    FABRIC_2D_DYNAMIC_TORUS_XY = 10
    CUSTOM = 11


class FabricReliabilityMode(enum.Enum):
    """Whether a dead link stops a mesh from opening."""

    STRICT_INIT = 0
    RELAXED_INIT = 1
    DYNAMIC_RECONFIG = 2


class FabricTensixConfig(enum.Enum):
    """Whether compute cores help the routers."""

    DISABLED = 0
    MUX = 1


class Topology(_Enum):
    """The path of a collective op through a mesh."""

    Ring = 0
    Linear = 1


_config = FabricConfig.DISABLED


def is_enabled() -> bool:
    return _config is not FabricConfig.DISABLED


def set_fabric_config(
    config: FabricConfig,
    reliability_mode: FabricReliabilityMode = FabricReliabilityMode.STRICT_INIT,
    num_planes: int | None = None,
    fabric_tensix_config: FabricTensixConfig = FabricTensixConfig.DISABLED,
) -> None:
    """Collectives work on the meshes that are opened afterwards with any config but DISABLED."""
    global _config
    if not isinstance(config, FabricConfig):
        raise TypeError(f"config must be a ttnn.FabricConfig, not {type(config).__name__}")
    if fabric_tensix_config is FabricTensixConfig.MUX:
        raise NotImplementedError("FabricTensixConfig.MUX is not implemented in Tilework")
    _config = config
