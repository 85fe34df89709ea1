"""What PyTorch gets from a dry run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from tilework import _tensors
from tilework._dry_run import refusal

_NEED_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class DryTensor(torch.Tensor):
    """A shape and a dtype. Unlike a meta tensor it mixes with CPU tensors, giving more like it."""

    comes_from_dry_run = True
    _shell: torch.Tensor  # on the meta device

    def __new__(cls, shell: torch.Tensor) -> DryTensor:
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            shell.shape,
            shell.stride(),
            shell.storage_offset(),
            dtype=shell.dtype,
            device=torch.device("cpu"),
        )
        tensor._shell = shell
        return tensor

    @classmethod
    def of_type(cls, tensor_type: _tensors.Type) -> DryTensor:
        return cls(_tensors.empty(tensor_type, "meta"))

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls,
        op: torch._ops.OpOverload,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        # Dynamo cannot trace this class, and would run the model eagerly, without a card plan.
        if torch._C._dynamo.eval_frame.get_eval_frame_callback():
            raise refusal("an input of torch.compile")
        named = dict(kwargs or {})
        written = _written(op, args, named)
        if any(not isinstance(tensor, DryTensor) for tensor in written):
            raise refusal(f"writing into a real tensor with {op}")
        if named.get("device") is not None:
            named["device"] = "meta"
        shells, named = tree_map_only(torch.Tensor, _shell_of, (args, named))
        try:
            results = op(*shells, **named)
        except RuntimeError:
            if _NEED_VALUES.isdisjoint(op.tags):
                raise
            raise refusal(_name_of(op)) from None
        if torch.Tag.inplace_view in op.tags:
            _follow_shell(args[0])
        given = {id(_shell_of(tensor)): tensor for tensor in written}
        return tree_map_only(
            torch.Tensor,
            lambda shell: given[id(shell)] if id(shell) in given else cls(shell),
            results,
        )

    def numpy(self, *, force: bool = False) -> NoReturn:
        raise refusal("Tensor.numpy")

    def tolist(self) -> NoReturn:
        raise refusal("Tensor.tolist")

    def __dlpack__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise refusal("DLPack")

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise refusal("saving")

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"<{_tensors.describe(_tensors.type_of(self))}: no values in a dry run>"

    def __format__(self, format_spec: str) -> str:
        return repr(self)


def _shell_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor._shell if isinstance(tensor, DryTensor) else tensor.detach().to("meta")


def _written(
    op: torch._ops.OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[torch.Tensor]:
    given = [
        args[index] if index < len(args) else kwargs.get(parameter.name)
        for index, parameter in enumerate(op._schema.arguments)
        if parameter.alias_info and parameter.alias_info.is_write
    ]
    return [leaf for leaf in tree_leaves(given) if isinstance(leaf, torch.Tensor)]


def _follow_shell(tensor: DryTensor) -> None:
    """After an op such as `squeeze_`, which changes the shape in place."""
    with torch.no_grad():
        tensor.data = DryTensor(tensor._shell)


def _name_of(op: torch._ops.OpOverload) -> str:
    is_item = op is torch.ops.aten._local_scalar_dense.default
    return "item(), or a branch on a tensor," if is_item else str(op)
