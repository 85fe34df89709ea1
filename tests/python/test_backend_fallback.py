"""What torch_ttnn leaves to PyTorch, and how it says so."""

import warnings

import pytest
import torch
from dynamo_support import assert_same, fresh_dynamo, pytorch_computes, strictly  # noqa: F401
from torch import nn

import torch_ttnn


@torch.library.custom_op("tilework_test::reverse", mutates_args=())
def reverse(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    values = x.tolist()[::-1]
    # The strides are not those that the fake result promises.
    return torch.tensor(values).t().contiguous().t(), torch.tensor(values[0])


@reverse.register_fake
def _(x):
    return x.new_empty(x.shape), x.new_empty(x.shape[1])


def subjects_of_warnings(compiled, reference, *calls):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for args in calls:
            assert_same(compiled(*args), reference(*args))
    ours = [str(each.message) for each in caught if each.category is torch_ttnn.FallbackWarning]
    return sorted(message.partition(" runs in PyTorch")[0] for message in ours)


def test_an_unknown_op_runs_between_two_programs_with_one_warning():
    def function(x):
        kept = x.exp()
        first, row = reverse(kept.t() * 2)
        return reverse(first.sin())[0].t() + kept, first[1:], row

    option = torch_ttnn.TorchTtnnOption()
    compiled = torch.compile(function, backend="ttnn", options=option)
    calls = [(torch.randn(rows, 3),) for rows in (2, 4, 5)]
    assert subjects_of_warnings(compiled, function, *calls) == ["tilework_test.reverse"]
    left = [node.target for node in option._out_fx_graphs[-1].nodes]
    left = [str(target) for target in left if isinstance(target, torch._ops.OpOverload)]
    assert left == ["tilework_test.reverse.default"] * 2
    with pytest.raises(NotImplementedError, match="tilework_test.reverse: .*reverse\\(kept"):
        strictly(function)(*calls[0])


@pytest.mark.parametrize("fullgraph", [False, True])
def test_shapes_that_depend_on_data(fullgraph):
    def function(x):
        places = (x > 0).nonzero()
        return (places * 2).sum(0), places.t() + places.shape[0], x.exp()

    compiled = torch.compile(function, backend="ttnn", fullgraph=fullgraph)
    calls = [(torch.randn(4, 3) + shift,) for shift in (0, 1, -100)]
    assert subjects_of_warnings(compiled, function, *calls) == ["aten.nonzero"]


def test_a_frame_with_no_graph_is_refused_too():
    with pytest.raises(NotImplementedError, match="aten.nonzero"):
        strictly(lambda x: x.nonzero())(torch.ones(2))


def test_numbers_from_tensors_are_checked():
    def function(x, count):
        n = count.item()
        torch._check(n == x.shape[0])
        return x + torch.ones(n)

    compiled = torch.compile(function, backend="ttnn", fullgraph=True)
    assert subjects_of_warnings(compiled, function, (torch.randn(3), torch.tensor([3]))) == []
    with pytest.raises(RuntimeError, match="assert"):
        compiled(torch.randn(3), torch.tensor([4]))


def test_dtypes_with_no_format_stay_in_pytorch():
    def function(x, wide):
        return torch.fft.rfft(x + 1).sin().abs() * 2, (wide * 3).exp()

    args = torch.randn(8), torch.randn(3, dtype=torch.float64)
    compiled = torch.compile(function, backend="ttnn")
    subjects = subjects_of_warnings(compiled, function, args)
    assert subjects == ["aten._fft_r2c", "aten.abs", "aten.exp", "aten.mul", "aten.sin"]
    assert torch.equal(compiled(*args)[1], function(*args)[1])


@pytest.mark.parametrize(
    ("options", "ops"),
    [
        ({"run_in_pytorch": [torch.ops.aten.tanh]}, ["tanh"]),
        ({"run_in_pytorch": ["linear"]}, ["mm"]),
        ({"bypass_compile": True}, ["mm", "tanh", "neg"]),
    ],
)
@torch.no_grad()
def test_chosen_ops_are_no_fallback(options, ops):
    layer, x = nn.Linear(4, 3, bias=False), torch.randn(2, 4)
    compiled = strictly(lambda x: -layer(x).tanh(), **options)
    assert_same(compiled(x), -layer(x).tanh())
    with pytorch_computes(*ops, *["resolve_conj"] * ("mm" in ops)):
        compiled(x)


@torch._dynamo.config.patch(recompile_limit=1)
def test_passing_the_recompile_limit_is_noticed():
    def function(x):
        return x + 1

    calls = [(torch.ones([2] * rank),) for rank in (1, 2, 3)]
    (subject,) = subjects_of_warnings(torch.compile(function, backend="ttnn"), function, *calls)
    assert f"all of function ({__file__}" in subject

    torch.compiler.reset()
    other = torch.compile(function, backend="eager")
    assert subjects_of_warnings(other, function, *calls) == []

    torch.compiler.reset()
    compiled = strictly(function)
    compiled(*calls[0])
    with pytest.raises(NotImplementedError, match="recompile limit"):
        compiled(*calls[1])


def test_a_function_that_dynamo_abandons_is_noticed():
    def function(x):
        for _ in range(3):
            x = x * 2
            if x.sum() > 5:
                break
        return x

    x = torch.ones(2)
    (subject,) = subjects_of_warnings(torch.compile(function, backend="ttnn"), function, (x,))
    assert subject.startswith(f"The body of function ({__file__}")
    torch.compiler.reset()
    with pytest.raises(NotImplementedError, match="Data-dependent branching"):
        strictly(function)(x)


def test_an_abandoned_wrapper_with_no_ops_is_no_fallback():
    def branch(x):
        return x + 1 if x.sum() > 0 else x - 1

    def wrapper(*args, **kwargs):
        try:
            return branch(*args, **kwargs)
        finally:
            kwargs.clear()

    assert_same(strictly(wrapper)(torch.ones(2)), torch.full((2,), 2.0))


def test_layers_beside_a_graph_break_are_noticed():
    class Branch(nn.Module):
        def forward(self, x):
            return x + 1 if x.sum() > 0 else x - 1

    model, x = nn.Sequential(nn.Linear(3, 3), Branch(), nn.Identity()), torch.randn(2, 3)
    compiled = torch.compile(model, backend="ttnn")
    assert subjects_of_warnings(compiled, model, (x,), (x,)) == ["The layer Linear"]
    torch.compiler.reset()
    assert subjects_of_warnings(torch.compile(model, backend="eager"), model, (x,)) == []


def test_a_recurrent_layer_names_the_setting_that_compiles_it():
    layer, x = nn.LSTM(3, 4), torch.randn(2, 3)
    with pytest.raises(NotImplementedError, match="LSTM.*allow_rnn"):
        strictly(layer)(x)
    torch.compiler.reset()
    with torch._dynamo.config.patch(allow_rnn=True):
        assert_same(strictly(layer)(x), layer(x))
