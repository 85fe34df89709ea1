"""Which cores hand out the commands. That decides the grid of those that compute."""

import enum

from tilework import _C
from ttnn._fabric import FabricTensixConfig
from ttnn.cluster import ClusterType, get_cluster_type


class DispatchCoreType(enum.Enum):
    """Compute cores or Ethernet cores."""

    WORKER = 0
    ETH = 1


class DispatchCoreAxis(enum.Enum):
    """Whether a row or a column of compute cores is given up."""

    ROW = 0
    COL = 1


def _is_blackhole() -> bool:
    return bool(_C.ttnn_card()["arch"] == "blackhole")


def get_default_dispatch_core_type() -> DispatchCoreType:
    """Ethernet cores on the cards of several chips, and workers on the others."""
    has_several = get_cluster_type() in (ClusterType.N300, ClusterType.T3K)
    return DispatchCoreType.ETH if has_several else DispatchCoreType.WORKER


def get_default_dispatch_core_axis(
    fabric_tensix_config: FabricTensixConfig | None = None,
) -> DispatchCoreAxis:
    """A column on Blackhole, and a row on the others."""
    by_column = _is_blackhole() and fabric_tensix_config is not FabricTensixConfig.MUX
    return DispatchCoreAxis.COL if by_column else DispatchCoreAxis.ROW


class DispatchCoreConfig:
    """A type and an axis of dispatch cores. What is left out takes the card's default."""

    def __init__(
        self,
        type: DispatchCoreType | None = None,
        axis: DispatchCoreAxis | None = None,
        fabric_tensix_config: FabricTensixConfig | None = None,
    ) -> None:
        for name, value, kind in ("type", type, DispatchCoreType), ("axis", axis, DispatchCoreAxis):
            if value is not None and not isinstance(value, kind):
                raise ValueError(f"Invalid dispatch core {name}: {value!r} is no {kind.__name__}")
        default_axis = get_default_dispatch_core_axis(fabric_tensix_config)
        if axis is DispatchCoreAxis.ROW and default_axis is DispatchCoreAxis.COL:
            raise ValueError("ROW dispatch core axis is not supported for blackhole; use COL")
        if axis is DispatchCoreAxis.COL:
            if type is DispatchCoreType.ETH:
                raise ValueError("COL axis is not supported for ETH dispatch core type; use ROW")
            type = DispatchCoreType.WORKER
        self.type = type or get_default_dispatch_core_type()
        self.axis = axis or default_axis

    @property
    def _dispatch(self) -> int:
        """As a tw_dispatch."""
        return 3 if self.type is DispatchCoreType.ETH else 1 + self.axis.value

    def __repr__(self) -> str:
        return f"DispatchCoreConfig({self.type}, {self.axis})"
