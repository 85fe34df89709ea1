"""Upstream's asynchronous spellings of the collectives, and those that are fused with a product.

Semaphores, links and workers decide how a card moves the values, but not what arrives. They are
checked, and each call ends in the rows of the plain collectives.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tilework import _C
from ttnn import _portability
from ttnn._schemas import PythonOperation
from ttnn._tensor import Tensor
from ttnn._ttnn.global_semaphore import global_semaphore
from ttnn._values import _Enum
from ttnn.device import MeshDevice


class ReduceType(_Enum):
    """What a collective makes of its inputs."""

    Sum = 0
    Mean = 1
    Max = 2
    Min = 3
    Std = 4
    Var = 5


_LINKS = "num_links topology subdevice_id"
_TUNING = "chunks_per_sync num_workers_per_link num_buffers_per_channel"
_PRODUCT = "bias transpose_a transpose_b dtype program_config activation compute_kernel_config"
_PRODUCT += " core_grid"
_SEMAPHORE = "multi_device_global_semaphore"
_MAY_BE_LEFT_OUT = {"persistent_output_buffers"}

_Given = dict[str, Any]
OPERATIONS: dict[str, PythonOperation] = {}


def _suits(name: str, value: object) -> bool:
    if "semaphore" in name:
        items = value if isinstance(value, list | tuple) else [value]
        is_optional = "barrier" in name or name.endswith("s")
        return all(isinstance(item, global_semaphore) for item in items) or (
            value is None and is_optional
        )
    if name == "mesh_device":
        return isinstance(value, MeshDevice)
    if name in ("dim", "num_devices"):
        return isinstance(value, int)
    return name != "input_tensor" or isinstance(value, Tensor)


def _bind(signature: str, args: Sequence[Any], kwargs: _Given) -> _Given | None:
    """A signature is the names that must be given, a star, and those of the options."""
    required, options = (part.split() for part in signature.split("*"))
    given = dict(zip(required, args, strict=False))
    if len(args) > len(required) or given.keys() & kwargs.keys():
        return None
    given |= kwargs
    if {*required} - _MAY_BE_LEFT_OUT <= given.keys() <= {*required, *options}:
        return given if all(map(_suits, given, given.values())) else None
    return None


def _spelling(*signatures: str) -> Callable[[Callable[[_Given], Any]], Callable[[_Given], Any]]:
    def register(function: Callable[[_Given], Any]) -> Callable[[_Given], Any]:
        name = function.__name__
        forms = "\n".join(f"{name}({', '.join(each.split())})" for each in signatures)

        def call(*args: Any, **kwargs: Any) -> Any:
            for signature in signatures:
                if given := _bind(signature, args, kwargs):
                    mesh = given["input_tensor"].device()
                    if given.get("mesh_device", mesh) is not mesh:
                        raise RuntimeError(f"{name}: input_tensor is not on mesh_device")
                    return function(given)
            raise TypeError(f"ttnn.experimental.{name}: incompatible arguments; it takes\n{forms}")

        doc = f"{forms}\n\n{function.__doc__}"
        OPERATIONS[name] = PythonOperation(f"experimental.{name}", call, doc)
        return function

    return register


def _collective(name: str, given: _Given, *args: Any, **options: Any) -> Any:
    shared = {key: given.get(key) for key in (*_LINKS.split(), "cluster_axis", "memory_config")}
    return _C.ttnn_call(name, args, shared | options)


def _product(given: _Given, tensor: Tensor) -> Any:
    options = {key: given[key] for key in _PRODUCT.split() if key in given}
    options["memory_config"] = given.get("memory_config_mm")
    return _C.ttnn_call("linear", (tensor, given["weight_tensor"]), options)


def _warn_of_older_spelling(name: str, argument: str) -> None:
    message = f"ttnn.experimental.{name}: upstream no longer takes {argument}"
    _portability.warn(message, stacklevel=2)


_GATHER = f"{_LINKS} memory_config use_optimal_ccl_for_llama barrier_semaphore"


@_spelling(
    f"input_tensor dim {_SEMAPHORE} * {_GATHER}",
    f"input_tensor persistent_output_buffer dim {_SEMAPHORE} * {_GATHER} cluster_axis {_TUNING}"
    " persistent_intermediate_buffer",
    f"input_tensor dim cluster_axis mesh_device topology {_SEMAPHORE} * {_GATHER}"
    " persistent_output_tensor",
)
def all_gather_async(given: _Given) -> Any:
    """ttnn.all_gather."""
    if "persistent_intermediate_buffer" in given:
        _warn_of_older_spelling("all_gather_async", "persistent_intermediate_buffer")
    output = given.get("persistent_output_buffer", given.get("persistent_output_tensor"))
    return _collective(
        "all_gather", given, given["input_tensor"], given["dim"], output_tensor=output
    )


@_spelling(
    f"input_tensor persistent_output_buffers dim {_SEMAPHORE} * {_LINKS} {_TUNING} cluster_axis"
    " barrier_semaphore memory_config intermediate_memory_config",
    f"input_tensor persistent_intermediate_buffer persistent_output_buffer dim {_SEMAPHORE} *"
    f" {_LINKS} memory_config",
)
def reduce_scatter_minimal_async(given: _Given) -> Any:
    """ttnn.reduce_scatter. The persistent buffers are one for partial sums, and the result."""
    persistent: list[Any] = list(given.get("persistent_output_buffers") or ())
    if "reduce_scatter_core_grid_offset" not in given and "persistent_output_buffer" in given:
        _warn_of_older_spelling("reduce_scatter_minimal_async", "its buffers one by one")
        persistent = [given["persistent_intermediate_buffer"], given["persistent_output_buffer"]]
    intermediate, output = [*persistent, None, None][:2]
    tensor = given["input_tensor"]
    if intermediate is None and (memory := given.get("intermediate_memory_config")):
        like = tensor.shape, tensor.dtype, tensor.layout, tensor.device(), memory
        intermediate = _C.ttnn_call("allocate_tensor_on_device", like, {})
    buffers = {"intermediate_tensor": intermediate, "output_tensor": output}
    return _collective("reduce_scatter", given, tensor, given["dim"], **buffers)


_REDUCE = f"barrier_semaphores rs_global_semaphores ag_global_semaphores math_op * {_LINKS}"


@_spelling(
    f"input_tensor num_devices {_REDUCE} memory_config",
    f"input_tensor cluster_axis mesh_device {_REDUCE} memory_config",
    f"input_tensor buffer_tensor cluster_axis mesh_device {_SEMAPHORE} * {_LINKS} memory_config"
    " dtype use_noc1_only use_optimal_ccl_for_llama",
)
def all_reduce_async(given: _Given) -> Any:
    """ttnn.all_reduce."""
    tensor = given["input_tensor"]
    if given.get("math_op", ReduceType.Sum) is not ReduceType.Sum:
        raise RuntimeError(f"all_reduce_async only sums, and math_op is {given['math_op']}")
    if given.get("num_devices", tensor._shard_count()) != tensor._shard_count():
        raise RuntimeError(f"num_devices must be that of input_tensor, {tensor._shard_count()}")
    options = {"intermediate_tensor": given.get("buffer_tensor"), "dtype": given.get("dtype")}
    return _collective("all_reduce", given, tensor, **options)


@_spelling(
    "input_tensor persistent_intermediate_buffer persistent_output_buffer in_dim out_dim"
    f" {_SEMAPHORE} * {_LINKS} memory_config"
)
def all_to_all_async(given: _Given) -> Any:
    """ttnn.experimental.all_to_all_async_generic over the whole mesh."""
    arguments = given["input_tensor"], given["in_dim"], given["out_dim"]
    output = given["persistent_output_buffer"]
    return _collective(
        "experimental.all_to_all_async_generic", given, *arguments, output_tensor=output
    )


@_spelling(
    f"input_tensor weight_tensor persistent_output_buffer dim {_SEMAPHORE}"
    f" all_gather_core_grid_offset * {_LINKS} {_TUNING} {_PRODUCT} barrier_semaphore"
    " memory_config_ag memory_config_mm"
)
def all_gather_matmul_async(given: _Given) -> Any:
    """The result of ttnn.all_gather, and that of ttnn.linear on it."""
    gathered = all_gather_async(given | {"memory_config": given.get("memory_config_ag")})
    return [gathered, _product(given, gathered)]


@_spelling(
    "input_tensor weight_tensor persistent_intermediate_buffer persistent_output_buffer dim"
    f" {_SEMAPHORE} reduce_scatter_core_grid_offset * {_LINKS} {_PRODUCT} barrier_semaphore"
    " memory_config_rs intermediate_memory_config_rs memory_config_mm"
)
def matmul_reduce_scatter_async(given: _Given) -> Any:
    """The result of ttnn.linear, and that of ttnn.reduce_scatter on it."""
    product = _product(given, given["input_tensor"])
    buffers = given["persistent_intermediate_buffer"], given["persistent_output_buffer"]
    renamed = {
        "input_tensor": product,
        "persistent_output_buffers": buffers,
        "memory_config": given.get("memory_config_rs"),
        "intermediate_memory_config": given.get("intermediate_memory_config_rs"),
    }
    return [product, reduce_scatter_minimal_async(given | renamed)]
