"""The tensors that a module holds at one moment, which a training step reads where they lie."""

import operator
from collections import defaultdict

import torch

from tilework import _C, _tensors
from tilework._torch.joint import Place, Source
from tilework._torch.outline import Outline
from tilework._torch.watch import align

_requires_grad = operator.attrgetter("requires_grad")


class HeldTensors:
    """Each counts once, however many layers share it."""

    def __init__(self, module: torch.nn.Module) -> None:
        names: dict[torch.Tensor, str] = {}
        places: dict[torch.Tensor, list[Place]] = defaultdict(list)
        for path, layer in module.named_modules():
            for holder in (layer._parameters, layer._buffers, vars(layer)):
                for key, value in holder.items():
                    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
                        names.setdefault(value, f"{path}.{key}" if path else key)
                        places[value].append((holder, key))
        self.tensors = list(names)
        for tensor in self.tensors:
            align(tensor)
        self.sources = [
            Source(name, _tensors.type_of(tensor), tensor.requires_grad, tuple(places[tensor]))
            for tensor, name in names.items()
        ]
        self._ties = [[(id(holder), key) for holder, key in each] for each in places.values()]
        self._outline = Outline(module)
        # Aliases keep the memory alive even if a parameter is given other data.
        self._aliases = {name: tensor.detach() for tensor, name in names.items()}
        self._bound: set[str] = set()
        self._watched = (
            tuple(self._outline.containers),
            tuple(tensor for tensor in self.tensors if tensor.is_cpu),
            torch.Tensor.__dlpack_c_exchange_api__,
        )
        self._seen = self._look()

    def is_current(self) -> bool:
        return self._look() == self._seen

    def traces_like(self, other: "HeldTensors") -> bool:
        return (
            self._outline.matches(other._outline)
            and self._ties == other._ties
            and [source[:3] for source in self.sources] == [source[:3] for source in other.sources]
        )

    def lies_like(self, other: "HeldTensors") -> bool:
        """Whether both have the same tensors in the same memory, as across train() and eval()."""
        return self is other or self._addresses() == other._addresses()

    def bind(self, weights: _C.Weights, names: set[str]) -> None:
        for name in names - self._bound:
            self._aliases[name] = _tensors.readable(self._aliases[name], f"weight '{name}'")
            weights.bind(name, _tensors.array_of(self._aliases[name]))
            self._bound.add(name)

    def _look(self) -> tuple[int, list[bool]]:
        return _C.fingerprint(*self._watched), list(map(_requires_grad, self.tensors))

    def _addresses(self) -> list[object]:
        return [*map(id, self.tensors), *map(_tensors.array_of, self._aliases.values())]
