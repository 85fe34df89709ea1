"""What forge.compile returns for training."""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import torch

from forge._C import runtime
from forge.compiled_graph_state import CompiledModel
from forge.module import PyTorchModule
from forge.optimizers import Optimizer
from forge.tensor import to_pt_tensor, unwrapped, unwrapped_arguments
from tilework._torch import in_place
from tilework._torch.training import ForwardPass, TrainingProgram


class TrainableModel(CompiledModel):
    """Its outputs are leaves for PyTorch's autograd; `backward` goes on from their `.grad`."""

    program: TrainingProgram

    def __init__(
        self,
        program: TrainingProgram,
        module: PyTorchModule,
        optimizer: Optimizer | torch.optim.Optimizer | None,
        attached_module: "TrainableModel | None",
    ) -> None:
        super().__init__(program, module)
        self.attached_module = attached_module
        self._optimizer = optimizer if isinstance(optimizer, Optimizer) else None
        self._latest: ForwardPass | None = None
        self._leaves: list[torch.Tensor] = []  # the latest outputs
        # Any other pass lives only as long as its outputs do.
        self._waiting: dict[ForwardPass, dict[int, torch.Tensor]] = {}
        self._batches_scored = 0  # passes of the attached model, since the last backward()
        self._scored: weakref.ref[ForwardPass] | None = None
        if isinstance(optimizer, Optimizer):
            optimizer.linked_modules.append(self)
        elif optimizer is not None:
            check = weakref.WeakMethod(self.check_ready_for_step)
            optimizer.register_step_pre_hook(lambda *_: (alive := check()) and alive())

    def forward(self, *args: Any, **kwargs: Any) -> list[torch.Tensor]:
        if not torch.is_grad_enabled():
            return super().forward(*args, **kwargs)
        run = self.program.forward(*unwrapped_arguments(args, kwargs))
        leaves = [output.detach() for output in run.outputs]
        for index in run.differentiable:
            note = functools.partial(_note_gradient, self._waiting, run, index)
            leaves[index].requires_grad_().register_post_accumulate_grad_hook(note)
        self._latest, self._leaves = run, leaves
        self._count_batch(run)
        return list(leaves)

    def backward(self) -> list[runtime.Tensor]:
        """Add to `.grad` for every forward pass whose outputs have received a gradient.

        Returns the gradients of the last of them: those of its inputs, then those of the weights.
        """
        passes = self._take_waiting()
        for run in passes:
            self.program.check(run)
        # The last pass goes first, because its activations are still there.
        results = [self._run_backward(*item) for item in reversed(passes.items())]
        if self.attached_module is not None:
            self.attached_module.backward()
        return results[0]

    def step(self) -> None:
        """Have forge's optimizer update this model's weights."""
        if self._optimizer is None:
            return super().step()
        self.check_ready_for_step()
        return self._optimizer.update(self.weights())

    def check_ready_for_step(self) -> None:
        """Without this, a loop that forgets `backward` would run and learn nothing."""
        if any(not run.is_spent for run in self._waiting):
            raise RuntimeError(
                f"the outputs of {self.module_name} have gradients that have not reached its "
                "weights; call the compiled model's backward() before the optimizer's step()"
            )

    def training(self) -> bool:
        return True

    def optimizer_on_device(self) -> bool:
        return self._optimizer is not None

    def weights(self) -> list[torch.Tensor]:
        """The module's own tensors that require a gradient."""
        return list(self.program.trainable().values())

    @property
    def gradient_inputs(self) -> list[runtime.Tensor | None]:
        """The gradients of the latest outputs. Assign a list to give them without a loss."""
        return [None if leaf.grad is None else runtime.Tensor(leaf.grad) for leaf in self._leaves]

    @gradient_inputs.setter
    def gradient_inputs(self, gradients: Sequence[runtime.Tensor | None]) -> None:
        if len(gradients) != len(self._leaves):
            raise ValueError(f"got {len(gradients)} gradients for {len(self._leaves)} outputs")
        for leaf, gradient in zip(self._leaves, gradients, strict=True):
            leaf.grad = None if gradient is None else to_pt_tensor(unwrapped(gradient))

    def _is_loss(self) -> bool:
        """Whether its backward pass starts by itself, from a gradient of 1."""
        assert self._latest is not None
        sizes = [self._leaves[index].numel() for index in self._latest.differentiable]
        is_attached_scalar = self.attached_module is not None and sizes == [1]
        return bool(sizes) and (self.framework_module.is_loss or is_attached_scalar)

    def _count_batch(self, run: ForwardPass) -> None:
        model = self.attached_module
        if model is None or model._latest is None or model._latest.is_spent:
            return
        is_new = self._scored is None or self._scored() is not model._latest
        if is_new and any(tensor is leaf for tensor in run.tensors for leaf in model._leaves):
            self._scored = weakref.ref(model._latest)
            self._batches_scored += 1

    def _take_waiting(self) -> dict[ForwardPass, dict[int, torch.Tensor]]:
        """A refused pass is dropped, so that the next step starts clean."""
        passes, latest = self._waiting.copy(), self._latest
        self._waiting.clear()
        batches, self._batches_scored, self._scored = self._batches_scored, 0, None
        if latest is None:
            raise RuntimeError(
                f"{self.module_name}.backward() needs a forward pass first, outside torch.no_grad()"
            )
        if not latest.is_spent:
            passes.pop(latest, None)
            leaves = [(index, self._leaves[index]) for index in latest.differentiable]
            if given := {index: leaf.grad for index, leaf in leaves if leaf.grad is not None}:
                passes[latest] = given
            elif not passes and self._is_loss():
                if batches > 1:
                    raise RuntimeError(
                        f"{self.module_name} has scored {batches} forward passes since its last "
                        "backward(); call that after each, or first call backward() on the sum of "
                        "the losses. Evaluate under torch.no_grad()"
                    )
                one = torch.tensor(1.0)
                passes[latest] = {i: torch.empty_like(leaf).copy_(one) for i, leaf in leaves}
        if passes:
            return passes
        self.program.check(latest)
        raise RuntimeError(
            f"no output of {self.module_name} has received a gradient; "
            + (
                "compute a loss from them, without detach(), and call its backward() first"
                if latest.differentiable
                else "none depends on a tensor that requires one"
            )
        )

    def _run_backward(
        self, run: ForwardPass, tangents: dict[int, torch.Tensor]
    ) -> list[runtime.Tensor]:
        gradients = self.program.backward(run, tangents)
        _accumulate(gradients.of_inputs, gradients.of_weights)
        return [runtime.Tensor(pair[1]) for pair in (*gradients.of_inputs, *gradients.of_weights)]


def _note_gradient(
    waiting: dict[ForwardPass, dict[int, torch.Tensor]],
    run: ForwardPass,
    index: int,
    leaf: torch.Tensor,
) -> None:
    if leaf.grad is not None:
        waiting.setdefault(run, {})[index] = leaf.grad


def _accumulate(
    of_inputs: list[tuple[torch.Tensor, torch.Tensor]],
    of_weights: list[tuple[torch.Tensor, torch.Tensor]],
) -> None:
    """What lies beyond an input, and any hook, is PyTorch's to run."""
    onward = [pair for pair in of_inputs if pair[0].requires_grad]
    fresh, sums = [], []
    for weight, gradient in of_weights:
        if not weight.is_leaf or weight._backward_hooks or weight._post_accumulate_grad_hooks:
            onward.append((weight, gradient))
        else:
            fresh.append((weight, gradient))
    if onward:
        tensors, gradients = zip(*onward, strict=True)
        torch.autograd.backward(tensors, gradients, retain_graph=True)
    for weight, gradient in fresh:
        if weight.grad is not None:
            sums.append((weight.grad, gradient))
        elif weight.is_contiguous():
            weight.grad = gradient
        else:  # PyTorch's fused optimizers need a gradient to have its weight's strides
            weight.grad = torch.empty_like(weight).copy_(gradient)
    if sums:
        in_place.update(_add, sums)


def _add(_: object, total: in_place.Value, term: in_place.Value) -> list[in_place.Value]:
    return [total + term]
