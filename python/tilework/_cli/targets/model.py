"""A PyTorch model from any source, with its sample inputs."""

import argparse
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch

import forge
import tilework
from tilework import _tensors
from tilework._cli import arrays
from tilework._cli.report import UsageError
from tilework._torch import trees
from tilework._torch.arguments import Arguments


class Prediction(NamedTuple):
    label: str
    probability: float


class Model:
    """`samples` are the module's arguments, or its keyword arguments."""

    def __init__(
        self, title: str, module: torch.nn.Module, samples: Sequence[Any] | dict[str, Any]
    ) -> None:
        self.title = title
        self.module = module.eval()
        self.predict: Callable[[dict[str, arrays.Array]], list[Prediction]] | None = None
        self.output_names: list[str] = []  # known once the module has been called or traced
        args, kwargs = ((), samples) if isinstance(samples, dict) else (samples, {})
        self._arguments = Arguments(module, args, kwargs)
        self.inputs = [tensor.detach() for tensor in trees.tensors_in(samples)]
        module.register_forward_hook(self._note_output_names)

    def read_inputs(self, options: argparse.Namespace) -> None:
        """Files keep the samples' dtypes, but bring their own shapes."""
        names = self._arguments.names
        if options.inputs and len(options.inputs) != len(names):
            raise UsageError(f"the model takes {len(names)} input files: {', '.join(names)}")
        for index, path in enumerate(options.inputs):
            self.inputs[index] = read_tensor(path, self.inputs[index].dtype, options.cast)

    def compile(self, data_format: str | None) -> tilework.Program:
        override = forge.DataFormat[data_format] if data_format else None
        config = forge.config.CompilerConfig(default_df_override=override)
        args, kwargs = self._arguments.nest(self.inputs)
        return forge.compile(self.module, kwargs or args, self.title, compiler_cfg=config).program

    def bind(self, inputs: Iterable[torch.Tensor]) -> Callable[[], Any]:
        """A function that runs the module in eager PyTorch."""
        args, kwargs = self._arguments.nest(list(inputs))
        return torch.no_grad()(lambda: self.module(*args, **kwargs))

    def _note_output_names(self, module: torch.nn.Module, args: Any, result: Any) -> None:
        if not self.output_names:
            found = trees.leaves(result)
            paths = [path for path, leaf in found if isinstance(leaf, torch.Tensor)]
            self.output_names += ["" if path.isdecimal() else path for path in paths]


def prepare_torch(seed: int) -> None:
    # It logs the backtrace of an error in tracing, and then raises that error too.
    logging.getLogger("torch._subclasses.fake_tensor").setLevel(logging.CRITICAL)
    torch.manual_seed(seed)
    torch.set_num_threads(tilework.settings().threads)


def read_tensor(path: str, dtype: torch.dtype, cast: bool) -> torch.Tensor:
    array = arrays.as_dtype(arrays.read(path), _tensors.dtype_name(dtype), cast, path)
    return torch.from_numpy(array).to(dtype)
