"""The program configs of `matmul`: fields as upstream reads them back, and a JSON form."""

from typing import Any, Self

from ttnn._cores import CoreCoord, CoreRangeSet
from ttnn._schemas import CONFIGS, ENUMS
from ttnn._values import _Serializable
from ttnn.types import UnaryWithParam

__all__ = [
    "MatmulMultiCoreReuseMultiCast1DProgramConfig",
    "MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig",
    "MatmulMultiCoreReuseMultiCastProgramConfig",
    "MatmulMultiCoreReuseProgramConfig",
    "MatmulProgramConfig",
]

_GRID = "compute_with_storage_grid_size"


def _as_activation(value: Any) -> UnaryWithParam | None:
    if value is None or isinstance(value, UnaryWithParam):
        return value
    return UnaryWithParam(*value) if isinstance(value, tuple | list) else UnaryWithParam(value)


class MatmulProgramConfig(_Serializable):
    """Any program config of `matmul`. Its JSON has an activation's name, not upstream's number."""

    def __init__(self, *values: object, **fields: object) -> None:
        super().__init__(*values, **fields)
        own = vars(self)
        if isinstance(own.get(_GRID), tuple | list):
            own[_GRID] = CoreCoord(own[_GRID])
        if "fused_activation" in own:
            own["fused_activation"] = _as_activation(own["fused_activation"])
        defaults = {
            "out_block_h": own["per_core_M"],
            "out_block_w": own["per_core_N"],
            "hop_cores": CoreRangeSet([]),
        }
        own.update({name: value for name, value in defaults.items() if own.get(name, 0) is None})

    def _to_data(self) -> dict[str, Any]:
        data = dict(vars(self))
        if _GRID in data:
            data[_GRID] = {"x": data[_GRID].x, "y": data[_GRID].y}
        if "hop_cores" in data:
            data["hop_cores"] = data["hop_cores"]._to_data()
        if activation := _as_activation(data.get("fused_activation")):
            name = activation.op_type.name
            data["fused_activation"] = {"op_type": name, "params": activation.params}
        return data

    @classmethod
    def _from_data(cls, data: Any) -> Self:
        fields = dict(data)
        for name, kind in ((_GRID, CoreCoord), ("hop_cores", CoreRangeSet)):
            if name in fields:
                fields[name] = kind._from_data(fields[name])
        if activation := fields.get("fused_activation"):
            op_type = ENUMS["UnaryOpType"][activation["op_type"]]
            fields["fused_activation"] = UnaryWithParam(op_type, *activation["params"])
        return cls(**fields)


def _complete(name: str) -> type:
    generated = CONFIGS[name]
    namespace = {"__module__": "ttnn", "__doc__": generated.__doc__}
    return type(name, (MatmulProgramConfig, generated), namespace)


MatmulMultiCoreReuseProgramConfig = _complete("MatmulMultiCoreReuseProgramConfig")
MatmulMultiCoreReuseMultiCastProgramConfig = _complete("MatmulMultiCoreReuseMultiCastProgramConfig")
MatmulMultiCoreReuseMultiCast1DProgramConfig = _complete(
    "MatmulMultiCoreReuseMultiCast1DProgramConfig"
)
MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig = _complete(
    "MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig"
)
