"""The text of a script that makes a card plan's calls. It needs only torch and upstream's ttnn."""

import math
import os
import string
from collections.abc import Iterable, Iterator, Sequence

from tilework import _C, _sources
from tilework._card.names import Names, Namespace, identifier
from tilework._card.plan import CardPlan, Config, Device, Name, Result, Slot, Step, Upload, Value

FORMAT = 1
WEIGHTS_FILE = "weights.pt"
SAMPLE_FILE = "sample.pt"

_WIDTH = 100
_RESERVED = ("torch", "ttnn", "math", "device", "weights", "stored", "outputs", "check_inputs")

# A convolution and the preparations of its weights all take these.
_GEOMETRY = (
    *("in_channels", "out_channels", "batch_size", "input_height", "input_width", "kernel_size"),
    *("stride", "padding", "dilation", "groups", "conv_config", "compute_config"),
)

_TEMPLATE = string.Template('''\
"""A model as TT-NN calls, which Tilework $version planned for the $card.

`run(device, *inputs)` takes and gives torch tensors. To upload the weights only once, call
`load_weights` and then `forward`. Run this file to try the model and time it.
"""

import math
import pathlib
import time
import types

import torch
import ttnn

FOLDER = pathlib.Path(__file__).resolve().parent
L1_SMALL_SIZE = $l1_small_size
$constants


def load_weights(device):
    stored = read_file("$weights_file")["tensors"]
    weights = types.SimpleNamespace()
$load_weights
    return weights


$forward


def run(device, *inputs):
    check_inputs(inputs)
    return forward(device, load_weights(device), *inputs)


def check_inputs(inputs):
    given = [(tensor.dtype, tuple(tensor.shape)) for tensor in inputs]
    if given != INPUT_TYPES:
        raise ValueError(f"the inputs are {given}, but the plan is for {INPUT_TYPES}")


def read_file(name):
    contents = torch.load(str(FOLDER / name), weights_only=True, mmap=True)
    if contents.get("format") != $format:
        raise ValueError(f"{name} has format {contents.get('format')}; this script reads $format")
    return contents


def main():
    if (FOLDER / "$sample_file").exists():
        sample = read_file("$sample_file")
    else:
        sample = {"inputs": [torch.rand(shape).to(dtype) for dtype, shape in INPUT_TYPES]}
    device = ttnn.open_device(device_id=0, l1_small_size=L1_SMALL_SIZE)
    try:
        weights = load_weights(device)
        outputs = forward(device, weights, *sample["inputs"])
        start = time.perf_counter()  # of the second call, since the first compiles the kernels
        forward(device, weights, *sample["inputs"])
        print(f"forward: {(time.perf_counter() - start) * 1000:.1f} ms")
    finally:
        ttnn.close_device(device)
    for index, output in enumerate(outputs):
        line = f"output {index}: {output.dtype} {list(output.shape)}"
        if "outputs" in sample and output.numel():
            actual, expected = output.double(), sample["outputs"][index].double()
            same = (actual == expected) | (actual.isnan() & expected.isnan())
            error = (actual - expected).masked_fill(same, 0).abs().max()
            scale = expected.nan_to_num(0, 0, 0).abs().max()
            line += f", largest error {error:.3g} in values of up to {scale:.3g}"
        print(line)


if __name__ == "__main__":
    main()
''')


class Script:
    """`stored` has the constants and the states under their keys in the file of weights."""

    def __init__(self, plan: CardPlan) -> None:
        self._plan = plan
        self._names = Names(plan, _RESERVED)
        self._globals = Namespace(["FOLDER", "L1_SMALL_SIZE", "INPUT_TYPES", "STATES"])
        self._shared: dict[str, str] = {}  # the names of module constants, by their definitions
        self.stored = {key: v for v, key in self._names.values.items() if v.kind != "input"}
        self._states = [value for value in plan.updates if value.kind == "state"]

        loading = [step for step in plan.steps if step.is_setup and not self._is_fed(step)]
        running = [step for step in plan.steps if not step.is_setup or self._is_fed(step)]
        read = {slot for step in running for slot in step.operands()}
        read |= {result.slot for result in (*plan.outputs, *plan.updates.values())}
        self._kept = read & {step.slot for step in loading}

        load_weights = [*self._first_states(), *self._statements(loading)]
        forward = list(self._forward(running))
        self.text = _TEMPLATE.substitute(
            version=_C.version,
            card=plan.card,
            l1_small_size=plan.l1_small_size,
            constants="\n".join(self._constants()),
            load_weights="\n".join(load_weights),
            forward="\n".join(forward),
            weights_file=WEIGHTS_FILE,
            sample_file=SAMPLE_FILE,
            format=FORMAT,
        )

    def _is_fed(self, step: Step) -> bool:
        """Whether it uploads what differs from run to run."""
        value = step.upload.value if step.upload else None
        return value is not None and (value.kind == "input" or value in self._plan.updates)

    def _constants(self) -> Iterator[str]:
        types = [f"(torch.{value.type[0]}, {value.type[1]})" for value in self._plan.inputs]
        yield _wrapped("INPUT_TYPES = [", types, "]", "")
        if self._states:
            yield "\n# What the model changes as it runs. Clear it to start again from the file."
            yield "STATES = {}"
        for definition, name in self._shared.items():
            head, *items = definition.split("\n")
            yield "\n" + _wrapped(f"{name} = {head}(", items, ")", "")

    def _first_states(self) -> Iterator[str]:
        for state in self._states:
            key = f'"{self._names.values[state]}"'
            yield _wrapped("STATES.setdefault(", [key, f"stored[{key}]"], ")")

    def _forward(self, steps: Sequence[Step]) -> Iterator[str]:
        inputs = [self._names.values[value] for value in self._plan.inputs]
        yield _wrapped("def forward(", ["device", "weights", *inputs], "):", "")
        yield _wrapped("check_inputs([", inputs, "])")
        yield from self._statements(steps)
        yield ""
        yield _wrapped("outputs = [", list(map(self._download, self._plan.outputs)), "]")
        for value, result in self._plan.updates.items():
            if value.kind == "input":
                head = f"{self._on_host(value)}.detach().copy_("
                yield _wrapped(head, [self._download(result)], ")")
            else:
                yield f"    {self._on_host(value)} = {self._download(result)}"
        yield "    return outputs"

    def _download(self, result: Result) -> str:
        dtype, shape = result.type
        tensor = self._text(Slot(result.slot))
        return f"ttnn.to_torch({tensor}, dtype=torch.{dtype}).reshape({list(shape)})"

    def _statements(self, steps: Iterable[Step]) -> Iterator[str]:
        source = ""
        for step in steps:
            if step.source != source:
                source = step.source
                yield ""
                if source:
                    yield f"    # {_comment(step.file, step.line)}"
            if step.clears_programs:
                yield "    device.clear_program_cache()  # its tables do not all fit L1_SMALL"
            if step.note:
                yield f"    # {_printable(step.note)}"
            yield self._statement(step)

    def _statement(self, step: Step) -> str:
        named = {key: self._text(item) for key, item in step.kwargs.items()}
        spread = []
        if all(key in named for key in _GEOMETRY):
            geometry = [f"{key}={named.pop(key)}" for key in _GEOMETRY]
            name = self._share(f"{self._names.layer_of(step) or 'conv'}_args", "dict", geometry)
            spread.append(f"**{name}")
        items = [*map(self._text, step.args), *(f"{k}={v}" for k, v in named.items()), *spread]
        if step.type is None:
            return _wrapped(f"{step.op}(", items, ")")
        tail = ")" if step.item is None else f")[{step.item}]"
        text = _wrapped(f"{self._text(Slot(step.slot))} = {step.op}(", items, tail)
        result = f"  # {step.type[0]} {list(step.type[1])}"
        has_room = len(text.rpartition("\n")[2] + result) <= _WIDTH
        return text + result * (has_room and not step.is_setup)

    def _on_host(self, value: Value) -> str:
        name = self._names.values[value]
        if value.kind == "input":
            return name
        return f'{"STATES" if value in self._plan.updates else "stored"}["{name}"]'

    def _text(self, argument: object) -> str:
        match argument:
            case Slot(number):
                return "weights." * (number in self._kept) + self._names.slots[number]
            case Upload(value, shape):
                return self._on_host(value) + f".reshape({list(shape)})" * (shape != value.type[1])
            case Device():
                return "device"
            case Name(path):
                return f"ttnn.{path}"
            case Config(name, fields):
                items = [f"{key}={self._text(field)}" for key, field in fields]
                wanted = "compute_config" if "Compute" in name else "conv_config"
                return self._share(wanted, f"ttnn.{name}", items)
            case list():
                return f"[{', '.join(map(self._text, argument))}]"
            case str():
                return f'"{argument}"'  # one of the lowerings' own words
            case float() if not math.isfinite(argument):
                return "-" * (argument < 0) + f"math.{abs(argument)}"
        return repr(argument)

    def _share(self, wanted: str, function: str, items: Sequence[str]) -> str:
        definition = "\n".join([function, *items])
        if definition not in self._shared:
            self._shared[definition] = self._globals.claim(identifier(wanted).upper())
        return self._shared[definition]


def _wrapped(head: str, items: Sequence[str], tail: str, indent: str = "    ") -> str:
    joined = ", ".join(items)
    if len(indent + head + joined + tail) <= _WIDTH:
        return indent + head + joined + tail
    inner = indent + "    "
    rows = [joined] if len(inner + joined) <= _WIDTH else [f"{item}," for item in items]
    return "\n".join([indent + head, *(inner + row for row in rows), indent + tail])


def _comment(file: str, line: int) -> str:
    code = "".join(_sources.lines_of(file)[line - 1 : line]).strip()
    text = _printable(f"{os.path.basename(file)}:{line}{code and ': '}{code}")
    return text if len(text) <= _WIDTH - 6 else f"{text[: _WIDTH - 9]}..."


def _printable(text: str) -> str:
    """No character of it can end a comment."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
