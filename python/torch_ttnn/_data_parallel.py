"""On a mesh, each chip runs a graph on its share of the batch. The weights are packed once."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch.fx import GraphModule, Node

import ttnn
from tilework import _dry_run
from torch_ttnn._batch_axes import BatchAxes, MixesSamplesError
from torch_ttnn._dataflow import Dataflow
from torch_ttnn.utils import get_input_nodes, get_output_nodes
from ttnn import _portability

_Run = Callable[[list[Any]], list[Any]]


def _batches(inputs: Sequence[Any]) -> list[int]:
    """The positions of the inputs that are as long as the first that is no weight."""
    found = [
        index
        for index, value in enumerate(inputs)
        if isinstance(value, torch.Tensor)
        and value.dim() > 0
        and not isinstance(value, torch.nn.Parameter)
        and not hasattr(value, "_dynamo_static_input_type")
    ]
    return [index for index in found if len(inputs[index]) == len(inputs[found[0]])]


def ask_for_symbolic_batch(inputs: Sequence[Any]) -> None:
    """Has Dynamo trace again, so that one graph suits the whole batch and a chip's share."""
    tensors = [inputs[index] for index in _batches(inputs)]
    unmarked = [t for t in tensors if 0 not in getattr(t, "_dynamo_weak_dynamic_indices", ())]
    needs_gradients = torch.is_grad_enabled() and any(
        getattr(value, "requires_grad", False) for value in inputs
    )
    if unmarked and not needs_gradients:
        for tensor in unmarked:
            torch._dynamo.maybe_mark_dynamic(tensor, 0)
        raise TensorifyScalarRestartAnalysis  # the only restart that a backend may ask for


class DataParallel:
    def __init__(self, module: GraphModule, run: _Run, mesh: ttnn.Device, trains: bool) -> None:
        self._module, self._run, self._mesh, self._trains = module, run, mesh, trains
        self._chips = mesh.get_num_devices()
        self._inputs = get_input_nodes(module.graph)
        self._axes: BatchAxes | None = None
        self._obstacle = ""
        self._has_warned = False

    def run(self, args: list[Any]) -> list[Any]:
        batches = _batches(args)
        if not batches:
            return self._run(args)
        if not self._axes and not self._obstacle:
            self._obstacle = self._analyse(batches)
        size = len(args[batches[0]])
        if self._axes and size % self._chips == 0:
            return self._run_shares(args, self._axes)
        if not self._has_warned:
            uneven = f"a batch of {size} does not divide evenly"
            _portability.warn(
                f"torch_ttnn runs this graph whole, on one of the {self._chips} chips: "
                f"{uneven if size % self._chips else self._obstacle}. Upstream would split the "
                "batch regardless, and fail or give other values",
                stacklevel=2,
            )
            self._has_warned = True
        return self._run(args)

    def _analyse(self, batches: list[int]) -> str:
        """Why the batch cannot be split, or nothing."""
        if self._trains:
            return "it computes gradients, which torch.no_grad() would turn off"
        sizes = [self._inputs[index].meta["val"].shape[0] for index in batches]
        symbols = [
            s.node.expr for s in sizes if isinstance(s, torch.SymInt) and s.node.expr.is_Symbol
        ]
        if not symbols:
            return "the model fixes the size of its batch"
        if Dataflow(self._module).mutated:
            return "it writes to an input or a buffer"
        try:
            self._axes = BatchAxes(self._module.graph, symbols)
        except MixesSamplesError as error:
            return f"{error} may mix its samples"
        return ""

    def _run_shares(self, args: list[Any], axes: BatchAxes) -> list[Any]:
        def share(node: Node, value: Any, chip: int) -> Any:
            if node in axes.places:
                return value.chunk(self._chips, axes.places[node].axis)[chip]
            return value // self._chips if axes.has_batch(node.meta.get("val")) else value

        own = ttnn.distributed_context_get_rank()
        ranks = self._mesh._ranks()
        chips = [chip for chip, rank in enumerate(ranks) if rank == own]
        if not chips:
            raise RuntimeError(f"rank {own} has no chip of the mesh that torch_ttnn was given")
        shares = {
            chip: self._run([share(*pair, chip) for pair in zip(self._inputs, args, strict=True)])
            for chip in chips
        }
        outputs = list(shares[chips[0]])
        for index, node in enumerate(get_output_nodes(self._module.graph)):
            if isinstance(node, Node) and node in axes.places:
                parts = {chip: results[index] for chip, results in shares.items()}
                outputs[index] = self._join(parts, axes.places[node].axis)
        return outputs

    def _join(self, parts: dict[int, torch.Tensor], axis: int) -> torch.Tensor:
        first = next(iter(parts.values()))
        if len(parts) == self._chips or _dry_run.is_on():
            return torch.cat([parts.get(chip, first) for chip in range(self._chips)], axis)
        # The other ranks' shares come as bytes, which every dtype has.
        rows = torch.empty(self._chips, first.nbytes, dtype=torch.uint8)
        for chip, part in parts.items():
            rows[chip].view(part.dtype).view(part.shape).copy_(part)
        spread = ttnn.from_torch(rows, mesh_mapper=ttnn.ShardTensorToMesh(self._mesh, 0))
        rows = ttnn.to_torch(spread, mesh_composer=ttnn.ConcatMeshToTensor(self._mesh, 0))
        return torch.cat(rows.view(first.dtype).view(self._chips, *first.shape).unbind(), axis)
