"""The options of the backend. They are read when a graph is compiled, not when they are set."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import ttnn
from torch_ttnn._listing import LazyGraphs
from torch_ttnn.mem_utils import MemoryManager
from torch_ttnn.metrics import InputVariation

_REFUSED = {
    "native_integration": "ttnn is not a device of PyTorch's, so keep the tensors on the CPU",
    "tracer_option": "set metrics_path to have the ops listed",
}


# Compared by identity, so that Dynamo compiles again for another option and fills its lists.
@dataclasses.dataclass(eq=False)
class TorchTtnnOption:
    """Upstream's fields in upstream's order, then two of our own."""

    device: ttnn.Device | None = None
    gen_graphviz: bool = False
    run_mem_analysis: bool = False
    run_eviction_opt: bool = False
    verbose: bool = True
    metrics_path: str = ""
    tracer_option: Mapping[str, Any] | None = None
    bypass_compile: bool = False
    use_less_ttnn_op_types: bool = True
    export_code: str | None = None
    total_num_iterations: int = 1
    data_parallel: bool = False
    load_params_once: bool = True
    native_integration: bool = False
    _: dataclasses.KW_ONLY
    allow_fallback: bool = True
    run_in_pytorch: Collection[object] = ()

    def __post_init__(self) -> None:
        self.memory_manager: MemoryManager | None = None
        self.reset_containers()

    def reset_containers(self) -> None:
        """Forget what has been recorded about the graphs compiled so far."""
        self._out_fx_graphs = LazyGraphs()
        self.original_schema_list: list[InputVariation] = []
        self.compiled_schema_list: list[InputVariation] = []


def option_from(options: object) -> TorchTtnnOption:
    """What torch.compile was given as `options`, checked."""
    if options is None or isinstance(options, Mapping):
        fields = [field.name for field in dataclasses.fields(TorchTtnnOption)]
        for name in options or ():
            if name not in fields:
                raise ValueError(f"{name!r} is not an option; they are {', '.join(fields)}")
        options = TorchTtnnOption(**(options or {}))
    if not isinstance(options, TorchTtnnOption):
        raise TypeError(f"options must be a TorchTtnnOption or a dict, not {options!r}")
    if not isinstance(options.device, ttnn.Device | None):
        raise TypeError(f"device must come from ttnn.open_device, not be {options.device!r}")
    for name, reason in _REFUSED.items():
        if getattr(options, name):
            raise NotImplementedError(f"the option {name} is not supported: {reason}")
    if options.export_code and options.export_code not in ("accuracy", "profiling"):
        raise ValueError(f"export_code is {options.export_code!r}, not 'accuracy' or 'profiling'")
    if options.run_eviction_opt and not options.run_mem_analysis:
        raise ValueError("the option run_eviction_opt needs run_mem_analysis")
    return options


def card_of(option: TorchTtnnOption) -> str | None:
    return None if option.device is None else str(option.device._info()["card"])
