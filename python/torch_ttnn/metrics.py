"""Lists of the calls in a graph, in the form that upstream's reports read."""

import builtins
import dataclasses
import pickle
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Node

from tilework._files import replacing
from torch_ttnn.utils import get_opname


def save_pickle(obj: object, base_path: str, filename: str) -> None:
    """Write metrics/`base_path`/`filename`.pickle under the current folder."""
    with replacing(f"metrics/{base_path}/{filename}.pickle") as path:
        path.write_bytes(pickle.dumps(obj))


@dataclasses.dataclass
class InputVariation:
    """One call: its op, a text for each argument, and more about those that are tensors."""

    opname: str
    inputs: list[str]
    tensor_infos: list[builtins.dict[str, Any]]

    def dict(self) -> builtins.dict[str, Any]:
        return {"opname": self.opname, "inputs": self.inputs}

    def dict_for_pickle(self) -> builtins.dict[str, Any]:
        return self.dict() | {"tensor_infos": self.tensor_infos}


def collect_input_variations_from_list_nodes(nodes: Iterable[Node]) -> list[InputVariation]:
    """The calls of PyTorch's and TT-NN's ops among `nodes`."""
    return [
        _variation(node)
        for node in nodes
        if isinstance(node.target, torch._ops.OpOverload) or "card_step" in node.meta
    ]


def _variation(node: Node) -> InputVariation:
    variation = InputVariation(get_opname(node), [], [])
    schema = node.target._schema.arguments if isinstance(node.target, torch._ops.OpOverload) else []
    given = dict(zip((argument.name for argument in schema), node.args, strict=False)) | node.kwargs
    for argument in (argument for argument in schema if argument.name in given):
        value = given[argument.name]
        example = value.meta.get("val") if isinstance(value, Node) else None
        if not isinstance(example, torch.Tensor):
            variation.inputs.append(f"{argument.type} {argument.name} = {_text(value)}")
            continue
        variation.inputs.append(f"{argument.type}<{list(example.shape)}> {argument.name} = ?")
        variation.tensor_infos.append(
            {
                "name": variation.inputs[-1],
                "data_type": str(example.dtype),
                "buffer_type": "default",
                "layout": str(example.layout),
                "grid_shape": [],
                "shape": [size if type(size) is int else size.node.hint for size in example.shape],  # type: ignore[attr-defined]
            }
        )
    return variation


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, Node):
        example = value.meta.get("val")
        return f"<{list(example.shape) if isinstance(example, torch.Tensor) else example}>"
    return "?" if value is None else str(value)
