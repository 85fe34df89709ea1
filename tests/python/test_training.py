"""Training through forge.compile, beside a copy of the model in eager PyTorch."""

import copy
import gc
import weakref

import pytest
import torch
import torch.nn.functional as F
from compiling import Apply, assert_near
from torch import nn
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

import forge
import tilework
from forge.verify import verify


def mlp():
    return nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 3))


def loss_of(outputs):
    return sum(output.float().sin().sum() for output in tree_leaves(outputs))


class Twins:
    """A compiled model, and a copy that PyTorch trains."""

    def __init__(self, model, *samples, **options):
        self.model, self.reference = model, copy.deepcopy(model)
        self.compiled = forge.compile(model, list(samples), training=True, **options)

    def forward(self, *inputs, loss=loss_of):
        """Up to the gradients of the compiled outputs."""
        loss(self.compiled(*inputs)).backward()
        loss(tree_leaves(self.reference(*inputs))).backward()

    def step(self, *inputs, loss=loss_of, tolerance=1e-4):
        self.forward(*inputs, loss=loss)
        self.compiled.backward()
        self.assert_alike(tolerance)

    def assert_alike(self, tolerance=1e-4):
        for theirs, ours in zip(self.reference.parameters(), self.model.parameters(), strict=True):
            if theirs.grad is None:
                assert ours.grad is None
            else:
                assert_near(theirs.grad, ours.grad, tolerance)
        for theirs, ours in zip(self.reference.buffers(), self.model.buffers(), strict=True):
            assert_near(theirs, ours, tolerance)


@pytest.fixture
def x():
    return torch.randn(4, 5)


@pytest.fixture
def twins(x):
    return Twins(mlp(), x)


def test_gradients_accumulate_over_batches_of_any_size_and_see_new_weights(twins, x):
    twins.step(x)
    for model in (twins.model, twins.reference):
        model[0].weight.data.mul_(2)
        model[2].bias = nn.Parameter(torch.ones(3))
    twins.step(x[:1])
    twins.step(x.T.contiguous().T)


def test_several_forward_passes_share_one_backward_call():
    layers = nn.Linear(5, 7, bias=False), nn.BatchNorm1d(7), nn.Tanh()
    a, b, c = torch.randn(4, 5), torch.randn(4, 5), torch.randn(6, 5)
    twins = Twins(nn.Sequential(*layers), a)
    for model in (lambda t: twins.compiled(t)[0], twins.reference):
        (model(a) * model(b) * model(c).square().mean()).sum().backward()
    twins.compiled.backward()
    twins.assert_alike()


def test_a_pass_that_runs_again_draws_the_same_dropout():
    ones = torch.ones(300)
    first, second = ones.clone().requires_grad_(), ones.clone().requires_grad_()
    dropout = Apply(lambda t: checkpoint(F.dropout, t, use_reentrant=False))
    compiled = forge.compile(dropout, [first], training=True)
    (a,), (b,) = compiled(first), compiled(second)
    (a + b).sum().backward()
    compiled.backward()
    assert not torch.equal(a, b)
    assert torch.equal(first.grad, a) and torch.equal(second.grad, b)


def test_a_convolutional_network_follows_train_and_eval():
    features = nn.Conv2d(3, 6, 3, bias=False), nn.BatchNorm2d(6), nn.ReLU(inplace=True)
    head = nn.MaxPool2d(2), nn.Flatten(), nn.Linear(6 * 3 * 4, 2)
    images = torch.randn(3, 3, 8, 11)
    twins = Twins(nn.Sequential(*features, *head).to(memory_format=torch.channels_last), images)
    twins.forward(images)
    twins.model.eval(), twins.reference.eval()
    with torch.no_grad():
        (output,) = twins.compiled(images[:2])
    assert not output.requires_grad
    assert_near(twins.reference(images[:2]), output, 1e-4)
    twins.compiled.backward()
    twins.assert_alike()
    assert twins.model[0].weight.grad.stride() == twins.model[0].weight.stride()
    twins.step(images)


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.first, self.second = nn.Linear(5, 5), nn.Linear(5, 5), nn.Linear(5, 2)
        self.first.weight = self.trunk.weight
        self.trunk.bias.requires_grad_(False)

    def forward(self, x):
        hidden = self.trunk(x)
        # The slope of the second is infinite, so a zero gradient for it would give NaN.
        return self.first(hidden), (0 * self.second(hidden)).sqrt(), hidden.argmax(1)


def test_tied_and_frozen_weights_and_outputs_without_a_gradient(x):
    twins = Twins(Heads(), x)
    assert [output.requires_grad for output in twins.compiled(x)] == [True, True, False]
    twins.step(x, loss=lambda outputs: loss_of(outputs[0]))
    for model in (twins.model, twins.reference):
        model.trunk.bias.requires_grad_()
    twins.step(x, loss=lambda outputs: loss_of(outputs[0]))


def test_gradients_pass_through_inputs_and_hooks(x):
    before, middle = nn.Linear(5, 5), mlp()
    middle[0].bias.register_hook(torch.neg)
    weights = [*before.parameters(), *middle.parameters()]
    expected = torch.autograd.grad(loss_of(middle(before(x))), weights)
    compiled = forge.compile(middle, [x], training=True)
    loss_of(compiled(before(x))).backward()
    assert [t.to_torch().shape for t in compiled.backward()][:2] == [(4, 5), (7, 5)]
    for wanted, weight in zip(expected, weights, strict=True):
        assert_near(wanted, weight.grad, 1e-4)


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, gradient: -gradient)


class Unusual(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(5, 5)
        self.register_buffer("scale", torch.rand(5))
        self.carried = torch.ones(5)

    def forward(self, x):
        y = checkpoint(self.layer, Reversed.apply(self.layer(x)), use_reentrant=False)
        y = y * self.scale * self.carried + self.layer.bias.data
        self.scale, self.carried = self.scale + y.detach().mean(0), self.carried * 2
        return y


def test_own_gradients_checkpoints_and_state_that_forward_replaces(x):
    twins = Twins(Unusual(), x)
    twins.step(x)
    twins.step(x)


def test_recurrent_and_weight_normed_layers():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.cells = nn.LSTM(5, 3)
            self.head = nn.utils.parametrizations.weight_norm(nn.Linear(3, 2))

        def forward(self, x):
            return self.head(self.cells(x)[0])

    steps = torch.randn(2, 3, 5)
    Twins(Recurrent(), steps).step(steps)


class Product(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(1024, 1024) / 32)

    def forward(self, x):
        return x @ self.weight


def test_neighbouring_products_of_both_passes_stay_apart():
    row = torch.randn(1, 1024)
    Twins(Product(), row).step(row, tolerance=1e-3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_bfloat16_models_and_overrides(x, dtype):
    config = forge.CompilerConfig(default_df_override=forge.DataFormat.Float16_b)
    twins = Twins(mlp().to(dtype), x.to(dtype), compiler_cfg=config)
    twins.step(x.to(dtype), tolerance=0.03)


def test_misuse_is_refused_and_changes_nothing(twins, x):
    compiled, start = twins.compiled, copy.deepcopy(twins.model.state_dict())

    def refused(phrase):
        with pytest.raises(RuntimeError, match=phrase):
            compiled.backward()
        assert all(weight.grad is None for weight in twins.model.parameters())

    refused("needs a forward pass first")
    compiled(x)
    refused("no output .* has received a gradient")
    loss_of(compiled(x)).backward()
    twins.model.load_state_dict(start)
    refused("'0.weight' was changed between")
    loss_of(compiled(x)).backward()
    x.add_(1)
    refused("'input' was changed between")
    loss_of(compiled(x)).backward()
    twins.model[0].bias.data = start["0.bias"].clone()
    refused("replaced between")
    with pytest.raises(RuntimeError, match="AOT autograd"):
        compiled(torch.randn(4, 6))
    with pytest.raises(RuntimeError, match="optimizer.step"):
        compiled.step()

    twins.step(x)
    twins.model.zero_grad()
    refused("twice")
    with pytest.raises(RuntimeError, match="training=True"):
        forge.compile(mlp(), [x]).backward()


def test_a_weight_that_no_layer_holds_is_refused(x):
    hidden = torch.ones(5, requires_grad=True)
    with pytest.raises(NotImplementedError, match="register it as a parameter"):
        forge.compile(Apply(lambda t: t * hidden), [x], training=True)


def test_a_saved_model_is_for_inference(tmp_path, x):
    model = nn.Sequential(nn.Linear(5, 3), nn.Dropout())
    forge.compile(model, [x], training=True).save(tmp_path / "model.twp")
    assert model[1].training
    assert_near(model[0](x), tilework.load(tmp_path / "model.twp")(x)[0])


def test_a_gradient_that_is_still_held_is_not_overwritten(twins, x):
    twins.step(x)
    row, array = twins.model[0].weight.grad[0], twins.model[0].bias.grad.numpy()
    before = row.clone(), array.copy()
    twins.model.zero_grad(), twins.reference.zero_grad()
    twins.step(2 * x)
    assert torch.equal(row, before[0]) and (array == before[1]).all()


def test_passes_are_freed_without_the_garbage_collector(twins):
    gc.disable()
    try:
        unused, used = torch.randn(4, 5), torch.randn(4, 5)
        references = weakref.ref(unused), weakref.ref(used)
        twins.compiled(unused)
        loss_of(twins.compiled(used)).backward()
        twins.compiled.backward()
        del unused, used
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_the_card_plan_holds_activations_and_the_optimizers_state(monkeypatch):
    monkeypatch.setenv("TILEWORK_CARD", "n150")
    with torch.device("meta"):
        deep = nn.Sequential(*(m for _ in range(4) for m in (nn.Linear(1024, 1024), nn.Tanh())))
        rows = torch.empty(2**19, 1024)  # 2 GiB
        wide, row = nn.Linear(2**15, 25_000), torch.empty(32, 2**15)  # 3 GiB of weights
    forge.compile(deep, [rows])
    with pytest.raises(tilework.OutOfMemory, match="does not fit the n150"):
        forge.compile(deep, [rows], training=True)
    plain = forge.compile(wide, [row], optimizer=forge.SGD(0.1)).program.memory()
    assert plain.dram_peak > 2 * wide.weight.nbytes
    with pytest.raises(tilework.OutOfMemory, match="does not fit the n150"):
        forge.compile(wide, [row], optimizer=forge.Adam(0.1))


def test_verify_compares_gradients_and_steps_the_statistics_once(x):
    twins = Twins(nn.Sequential(nn.Linear(5, 7), nn.BatchNorm1d(7)), x.requires_grad_())
    verify([x], twins.model, twins.compiled, with_backward=True)
    twins.reference(x)
    twins.assert_alike()
    assert x.grad is None
    twins.reference[1].weight.register_hook(lambda gradient: 2 * gradient)
    with pytest.raises(ValueError, match="the gradient of 1.weight"):
        verify([x], twins.reference, twins.compiled, with_backward=True)


def test_an_attached_loss_runs_the_models_backward_pass_too(twins, x):
    labels = F.one_hot(torch.tensor([0, 2, 1, 1])).float()
    loss = forge.op.loss.CrossEntropyLoss("loss")
    samples = forge.tensor.to_forge_tensors([torch.rand(4, 3, requires_grad=True), labels])
    compiled_loss = forge.compile(loss, samples, attach_to=twins.compiled)
    (value,) = compiled_loss(twins.compiled(x)[0], labels)
    compiled_loss.backward()
    expected = F.cross_entropy(twins.reference(x), labels)
    expected.backward()
    assert_near(expected.view(1, 1), value.detach())
    twins.assert_alike()


def test_an_attached_loss_does_not_drop_an_earlier_batch(twins, x):
    target = torch.rand(4, 3)
    loss = forge.compile(nn.MSELoss(), [torch.rand(4, 3), target], attach_to=twins.compiled)
    for batch in (x, -x):
        loss(twins.compiled(batch)[0], target)
    with pytest.raises(RuntimeError, match="scored 2 forward passes"):
        loss.backward()
    twins.assert_alike()

    sum(loss(twins.compiled(batch)[0], target)[0] for batch in (x, -x)).backward()
    loss.backward()
    sum(F.mse_loss(twins.reference(batch), target) for batch in (x, -x)).backward()
    twins.assert_alike()


@pytest.mark.parametrize("is_forges", [False, True])
def test_a_step_before_the_backward_pass_is_refused(x, is_forges):
    model = mlp()
    optimizer = forge.SGD(0.1) if is_forges else torch.optim.SGD(model.parameters(), 0.1)
    compiled, start = forge.compile(model, [x], optimizer=optimizer), model[0].weight.clone()
    loss_of(compiled(x)).backward()
    compiled.backward()
    loss_of(compiled(x)).backward()
    with pytest.raises(RuntimeError, match="have not reached its weights"):
        optimizer.step()
    assert torch.equal(model[0].weight, start)
    compiled.backward()
    optimizer.step()
    assert not torch.equal(model[0].weight, start)


def test_an_input_that_the_model_cannot_take_is_set_beside_its_sample(twins):
    with pytest.raises(RuntimeError, match=r"'input' is .*4, 6.*its sample was .*4, 5"):
        twins.compiled(torch.ones(4, 6))
