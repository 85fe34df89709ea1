"""Runs both models backward from the same random gradients of their outputs."""

import math
from collections.abc import Callable
from typing import Any

import torch

from forge.compiled_graph_state import CompiledModel
from forge.training import TrainableModel
from forge.verify.state import buffers_restored
from tilework._torch.trees import tensors_in, with_tensors

_NOISE = 3e-5  # of the largest gradient, in float32


def run_both_backward(
    inputs: list[Any], reference: Callable[..., object], compiled: CompiledModel
) -> tuple[Any, list[torch.Tensor], tuple[dict[str, torch.Tensor], list[torch.Tensor]]]:
    """Gives the reference's result, the compiled outputs, and the gradients of both."""
    if not isinstance(compiled, TrainableModel):
        raise ValueError("with_backward needs a model that was compiled with training=True")
    leaves = [t.detach().clone().requires_grad_(t.requires_grad) for t in tensors_in(inputs)]
    ours = {f"input {i}": leaf for i, leaf in enumerate(leaves) if leaf.requires_grad}
    ours |= compiled.program.trainable()
    theirs = ours | _counterparts(compiled.framework_module.module, reference)

    with torch.enable_grad(), buffers_restored(compiled):
        result = reference(*with_tensors(inputs, (leaf.clone() for leaf in leaves)))
        outputs = tensors_in(result)
        tangents = _random_tangents(outputs)
        expected = torch.autograd.grad(
            [outputs[index] for index in tangents],
            [theirs[name] for name in ours],
            list(tangents.values()),
            materialize_grads=True,
        )
        result = with_tensors(result, (output.detach().clone() for output in outputs))

    run = compiled.program.forward(with_tensors(inputs, iter(leaves)), {})
    actual = run.outputs
    if [t.numel() for t in actual] != [t.numel() for t in outputs]:
        raise ValueError("the models' outputs differ in count or size, so no gradient fits both")
    shared = (index for index in run.differentiable if index in tangents)
    fitted = {i: tangents[i].reshape(actual[i].shape).to(actual[i].dtype) for i in shared}
    gradients = compiled.program.backward(run, fitted)
    found = dict(gradients.of_inputs + gradients.of_weights)
    pairs = {
        f"the gradient of {name}": (want.to_dense(), found.get(tensor, torch.zeros_like(tensor)))
        for (name, tensor), want in zip(ours.items(), expected, strict=True)
    }
    kept = _above_noise(pairs)
    return result, actual, ({n: pair[0] for n, pair in kept.items()}, [p[1] for p in kept.values()])


def _counterparts(
    module: torch.nn.Module, reference: Callable[..., object]
) -> dict[str, torch.Tensor]:
    """The reference's own weights, if it is a copy of the compiled module."""
    if not isinstance(reference, torch.nn.Module):
        return {}
    shared = set(module.parameters())
    return {name: weight for name, weight in reference.named_parameters() if weight not in shared}


def _random_tangents(outputs: list[torch.Tensor]) -> dict[int, torch.Tensor]:
    generator = torch.Generator().manual_seed(0)
    tangents = {
        index: torch.randn(output.shape, generator=generator).to(output.dtype)
        for index, output in enumerate(outputs)
        if output.requires_grad
    }
    if not tangents:
        raise ValueError(
            "with_backward has nothing to compare: no input or weight needs a gradient"
        )
    return tangents


def _above_noise(
    pairs: dict[str, tuple[torch.Tensor, torch.Tensor]],
) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """One that should be zero, as a bias's before a batch norm, is rounding on both sides."""
    largest = max(_size(want) for want, _ in pairs.values())
    return {
        name: pair
        for name, pair in pairs.items()
        if not all(_size(t) <= largest * max(_NOISE, torch.finfo(t.dtype).eps) for t in pair)
    }


def _size(tensor: torch.Tensor) -> float:
    """NaN if it is not finite, so that it is always compared."""
    size = tensor.abs().max().item() if tensor.numel() else 0.0
    return size if math.isfinite(size) else math.nan
