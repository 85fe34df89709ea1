"""Python names for a card plan's tensors, made from whatever text the model's author chose."""

import builtins
import itertools
import keyword
import re
from collections.abc import Iterable

from tilework._card.plan import CardPlan, Slot, Step, Value

_LONGEST = 40

# These only change a tensor's form, so their result is named after their operand.
_SUFFIXES = {
    "ttnn.reshape": "reshaped",
    "ttnn.typecast": "cast",
    "ttnn.to_layout": "relaid",
    "ttnn.permute": "permuted",
    "ttnn.transpose": "permuted",
    "ttnn.repeat": "repeated",
    "ttnn.slice": "part",
    "ttnn.to_memory_config": "moved",
    "ttnn.from_device": "host",
}


class Namespace:
    """Gives each identifier once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._counts = dict.fromkeys([*taken, *keyword.kwlist, *dir(builtins)], 1)

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._counts:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted] - 1}"
        self._counts[name] = 1
        return name


def identifier(text: str) -> str:
    words = re.findall("[a-z0-9]+", text.lower()) or ["tensor"]
    return "_".join(["layer"] * words[0][0].isdigit() + words)


class Names:
    """`values` are the inputs, weights and states on the host, and `slots` the steps' results."""

    def __init__(self, plan: CardPlan, taken: Iterable[str] = ()) -> None:
        self._space = Namespace(taken)
        self._stems: dict[int, str] = {}
        self._layers: dict[int, str] = {}  # of the slots that hold weights
        held = [step.upload.value for step in plan.steps if step.upload] + list(plan.updates)
        paths = [value.name.split(".")[:-2] for value in held if "." in value.name]
        shared = itertools.takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))
        self._prefix = "".join(f"{parts[0]}." for parts in shared)
        self.values = {value: self._space.claim(identifier(value.name)) for value in plan.inputs}
        keys = Namespace()
        biases = _biases(plan)
        for value in held:
            if value not in self.values:
                self.values[value] = keys.claim(self._label(value, value in biases))
        self.slots = {s.slot: self._space.claim(self._wanted(s)) for s in plan.steps if s.type}

    def layer_of(self, step: Step) -> str | None:
        """That of the first weight which the step reads."""
        return next(filter(None, map(self._layers.get, step.operands())), None)

    def _label(self, value: Value, is_bias: bool) -> str:
        """A bias that is folded from a batch norm comes with the name of one of its statistics."""
        layer, _, last = value.name.removeprefix(self._prefix).rpartition(".")
        return identifier(f"{layer}.{'bias' if is_bias and layer else last}")

    def _wanted(self, step: Step) -> str:
        op = step.op.rpartition(".")[2]
        if step.upload:
            value = step.upload.value
            stem = self._stems[step.slot] = self.values[value]
            if value.kind == "input":
                return f"tt_{stem}"
            if layer := value.name.removeprefix(self._prefix).rpartition(".")[0]:
                self._layers[step.slot] = identifier(layer)
            return f"{stem}_host" if "device" not in step.kwargs else stem
        operands = step.operands()
        if operands and (step.is_setup or step.op in _SUFFIXES):
            stem = self._stems[step.slot] = self._stems[operands[0]]
            if operands[0] in self._layers:
                self._layers[step.slot] = self._layers[operands[0]]
            return f"{stem}_{_SUFFIXES[step.op]}" if step.op in _SUFFIXES else stem
        stem = _shortened(self.layer_of(step) or "")
        stem = f"{stem}_{op}" if stem and not stem.endswith(op) else stem or f"{op}_out"
        self._stems[step.slot] = stem
        return stem


def _biases(plan: CardPlan) -> set[Value]:
    read = {step.kwargs.get(key) for step in plan.steps for key in ("bias", "bias_tensor")}
    return {step.upload.value for step in plan.steps if step.upload and Slot(step.slot) in read}


def _shortened(layer: str) -> str:
    while len(layer) > _LONGEST and "_" in layer:
        layer = layer.partition("_")[2]
    return layer and identifier(layer)
