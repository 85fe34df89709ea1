"""Modules written with forge.op, and the wrapper that names a PyTorch module."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from forge.parameter import Parameter
from forge.tensor import SomeTensor, Tensor, to_pt_tensor, unwrapped


class Module(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.is_loss = False

    def get_name(self) -> str:
        return self.name


class PyTorchModule(Module):
    def __init__(self, name: str, module: torch.nn.Module, redirect_forward: bool = True) -> None:
        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"module must be a torch.nn.Module, not {type(module).__name__}")
        super().__init__(name)
        self.module = module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def get_parameters(self) -> list[Parameter]:
        tensors = (*self.module.named_parameters(), *self.module.named_buffers())
        return [Parameter(t, requires_grad=t.requires_grad, name=name) for name, t in tensors]


class ForgeModule(Module):
    """Subclass it with a `forward` that calls forge.op. Called directly, it runs in PyTorch."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._added: dict[str, Parameter] = {}
        self._constants: dict[str, _Constant] = {}

    def add_parameter(self, name: str, parameter: Parameter, prepend_name: bool = False) -> None:
        if name in self._own_parameters():
            raise RuntimeError(f"Module {self.name} already has parameter '{name}'")
        parameter.name = parameter.name or (f"{self.name}.{name}" if prepend_name else name)
        self._added[name] = parameter

    def get_parameter(self, name: str) -> Parameter:  # type: ignore[override]
        parameter = self._own_parameters().get(name)
        if parameter is None:
            raise RuntimeError(f"Module {self.name} has no parameter '{name}'")
        return parameter

    def set_parameter(self, name: str, data: SomeTensor) -> None:
        self.get_parameter(name).set_value(data)

    def load_parameter_dict(self, data: Mapping[str, SomeTensor]) -> None:
        for name, value in data.items():
            self.set_parameter(name, value)

    def get_parameters(self, submodules: bool = True) -> list[Parameter]:
        parts = _parts(self, {}) if submodules else _children(self)
        return [part for part in parts if isinstance(part, Parameter)]

    def add_constant(
        self,
        name: str,
        prepend_name: bool = False,
        shape: tuple[int, ...] | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        if name in self._constants:
            raise RuntimeError(f"Module {self.name} already has constant '{name}'")
        self._constants[name] = _Constant(torch.zeros(shape, dtype=dtype) if shape else None)

    def get_constant(self, name: str) -> Tensor:
        tensor = self._constant(name).tensor
        if tensor is None:
            raise RuntimeError(f"Constant '{name}' of module {self.name} has not been set")
        return Tensor(tensor, constant=True)

    def set_constant(self, name: str, data: SomeTensor) -> None:
        self._constant(name).tensor = to_pt_tensor(data).detach()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if isinstance(value, Parameter) and value.name is None:
            value.name = f"{self.name}.{name}"

    def _constant(self, name: str) -> "_Constant":
        if name not in self._constants:
            raise RuntimeError(f"Module {self.name} has no constant '{name}'")
        return self._constants[name]

    def _own_parameters(self) -> dict[str | None, Parameter]:
        named = [(part.name, part) for part in _children(self) if isinstance(part, Parameter)]
        attributes = [item for item in self._modules.items() if isinstance(item[1], Parameter)]
        return dict([*named, *attributes, *self._added.items()])  # type: ignore[list-item]


class _Constant(torch.nn.Module):
    tensor: torch.Tensor | None

    def __init__(self, tensor: torch.Tensor | None) -> None:
        super().__init__()
        self.register_buffer("tensor", tensor)


def _children(module: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """Unlike PyTorch, forge finds layers in plain lists and dicts too."""
    return (leaf for leaf in tree_leaves(vars(module)) if isinstance(leaf, torch.nn.Module))


def _parts(module: torch.nn.Module, found: dict[torch.nn.Module, None]) -> list[torch.nn.Module]:
    for child in _children(module):
        if child not in found:
            found[child] = None
            _parts(child, found)
    return list(found)


class _OnTorchTensors(torch.nn.Module):
    """A ForgeModule as PyTorch's tracers need it."""

    def __init__(self, module: ForgeModule) -> None:
        super().__init__()
        self.module = module
        registered = set(module.modules())
        self.parts = torch.nn.ModuleList(p for p in _parts(module, {}) if p not in registered)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = tree_map_only(torch.Tensor, Tensor, (args, kwargs))
        return tree_map(unwrapped, self.module(*args, **kwargs))


FrameworkModule: TypeAlias = torch.nn.Module
AnyModule: TypeAlias = torch.nn.Module


def as_torch_module(module: torch.nn.Module) -> torch.nn.Module:
    """A module that takes and gives torch tensors, and shares its weights with `module`."""
    if isinstance(module, PyTorchModule):
        return module.module
    return _OnTorchTensors(module) if isinstance(module, ForgeModule) else module
