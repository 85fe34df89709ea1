"""What torch.compile calls: AOT autograd gives graphs of ATen ops, and each is compiled."""

import functools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.export._trace import _ignore_backend_decomps
from torch.fx import GraphModule, Node

from tilework import _C
from tilework._torch.partition import partition
from torch_ttnn._compiled_graph import CompiledGraph
from torch_ttnn._data_parallel import DataParallel, ask_for_symbolic_batch
from torch_ttnn._dataflow import KEPT_DENSE
from torch_ttnn._frames import watch_frames
from torch_ttnn._option import TorchTtnnOption, option_from
from torch_ttnn.utils import get_output_nodes

__all__ = ["TorchTtnnOption", "ttnn_backend"]


def ttnn_backend(
    gm: GraphModule,
    example_inputs: Sequence[Any],
    options: TorchTtnnOption | dict[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """The backend. A `mode` tunes PyTorch's own compiler and changes no result, so it is unused."""
    option = option_from(options)
    _C.share_openmp()
    mesh = option.device if option.device and option.device.get_num_devices() > 1 else None
    if mesh:
        ask_for_symbolic_batch(example_inputs)

    def compile_graph(module: GraphModule, _: object, packs: bool = False) -> Callable[..., Any]:
        graph = CompiledGraph(module, option, packs_weights=packs and option.load_params_once)
        spread = DataParallel(module, graph.run, mesh, trains=not packs) if mesh else graph
        run = functools.partial(spread.run)
        vars(run)["_boxed_call"] = True  # it takes one list
        return run

    compile_module = aot_autograd(
        fw_compiler=compile_graph,
        inference_compiler=functools.partial(compile_graph, packs=True),
        partition_fn=_partition,
        keep_inference_input_mutations=True,
    )
    # Without oneDNN, an LSTM comes as its products.
    with _ignore_backend_decomps() if torch._dynamo.config.allow_rnn else nullcontext():
        return compile_module(gm, example_inputs)


def _partition(joint: GraphModule, inputs: Any, **options: Any) -> tuple[GraphModule, GraphModule]:
    """The partitioner permutes activations into the order in which they should be saved."""
    forward, backward = partition(joint, inputs, **options)
    outputs, count = get_output_nodes(forward.graph), options["num_fwd_outputs"]
    for saved in set(outputs[count:]) - set(outputs[:count]):
        if isinstance(saved, Node) and saved.target is torch.ops.aten.permute.default:
            saved.meta[KEPT_DENSE] = True
    return forward, backward


watch_frames(ttnn_backend)
