"""Models that write to their inputs and buffers."""

import copy

import pytest
import torch
from compiling import Apply, assert_near, check, kernels
from torch import nn

import forge


def swap(a, b):
    old = a.clone()
    a.copy_(b)
    b.copy_(old)
    return a - b


def old_and_new(a, b):
    before = a * 2
    a.add_(b)
    b.mul_(a.flip(0))
    return before, a, b


def through_views(a, b):
    a[1:, ::2] = b[:-1, ::2] * 3
    b.t()[0].zero_()
    return a + b


def from_its_own_transpose(a, b):
    a.copy_(a.t() + b)
    b.copy_(b @ b)
    return a.sum()


def only_writes(a, b):
    a.fill_(2)
    b.relu_()


WRITERS = [swap, old_and_new, through_views, from_its_own_transpose, only_writes]
LAYOUTS = {
    "apart": lambda x: (x[0], x[1]),
    "strided": lambda x: (x[0].t(), x[1:, 0]),
    "the same": lambda x: (x[0], x[0]),
}


def assert_same_effect(function, compiled, inputs_of):
    ours = torch.randn(5, 4, 4)
    theirs = ours.clone()
    expected = function(*inputs_of(theirs))
    expected = [] if expected is None else expected if isinstance(expected, tuple) else [expected]
    for wanted, got in zip(expected, compiled(*inputs_of(ours)), strict=True):
        assert_near(wanted, got)
    assert_near(theirs, ours)


@pytest.mark.parametrize("function", WRITERS)
def test_inputs_are_written_as_pytorch_writes_them(function):
    samples = [torch.ones(4, 4), torch.ones(4, 4)]
    compiled = forge.compile(Apply(function), samples)
    assert all(sample.eq(1).all() for sample in samples)
    for inputs_of in LAYOUTS.values():
        assert_same_effect(function, compiled, inputs_of)


def test_a_write_is_seen_through_an_input_that_overlaps():
    def function(a, b):
        a.add_(1)
        return a * b

    compiled = forge.compile(Apply(function), [torch.ones(4, 4), torch.ones(4, 4)])
    assert_same_effect(function, compiled, lambda x: (x[1], x.view(-1, 4)[2:6]))
    assert_same_effect(function, compiled, lambda x: (x[2].t(), x[2]))
    x = torch.zeros(4, 4)
    with pytest.raises(ValueError, match="share memory"):
        compiled(torch.zeros(4).expand(4, 4), x)


def test_autograd_learns_of_a_write():
    x, weight = torch.randn(3), torch.randn(3, requires_grad=True)
    loss = (x * weight).sum()
    forge.compile(nn.ReLU(inplace=True), [x])(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(2, 512, 64))
        self.register_buffer("count", torch.zeros(1, dtype=torch.int64))

    def forward(self, row):
        self.rows.index_copy_(1, self.count, row)
        self.count = self.count + 1
        return self.rows.sum(1)


def test_a_buffer_is_updated_in_place():
    model = Cache()
    reference, address = copy.deepcopy(model), model.rows.data_ptr()
    compiled = forge.compile(model, [torch.randn(2, 1, 64)])
    timings = compiled.program.timings
    for step in range(5):
        if step == 3:
            model.count.zero_(), reference.count.zero_()
        row = torch.randn(2, 1, 64)
        assert_near(reference(row), compiled(row)[0])
    assert_near(reference.rows, model.rows)
    assert model.count.item() == 2 and model.rows.data_ptr() == address
    assert compiled.program.timings is timings
    assert compiled.program.memory().host_scratch < model.rows.nbytes / 8
    assert "copy" not in kernels(compiled, row)


def test_another_program_sees_an_updated_buffer():
    model, row = Cache(), torch.randn(2, 1, 64)
    reader = Apply(lambda x: x + reader.cache.rows.sum(1))
    reader.cache = model
    compiled = check(reader, row[:, 0])
    model.count += 7
    forge.compile(model, [row])(row)
    assert_near(2 * row[:, 0], compiled(row[:, 0])[0])


class TwoBuffers(nn.Module):
    def __init__(self, written, read):
        super().__init__()
        self.register_buffer("written", written)
        self.register_buffer("read", read)

    def forward(self, x, y):
        self.written.add_(1)
        return x.add_(1) * y * (self.read * 2)


@pytest.mark.parametrize("training", [False, True])
def test_a_write_that_the_module_and_an_input_would_share_is_refused(training):
    model, x = TwoBuffers(torch.ones(4), torch.ones(4)), torch.ones(4)
    compiled = forge.compile(model, [x, x.clone()], training=training)
    for inputs in [(x, model.written), (model.read, x)] + [(x, x)] * training:
        with pytest.raises(ValueError, match="whose memory overlaps"):
            compiled(*inputs)
    assert all(tensor.eq(1).all() for tensor in (x, model.written, model.read))
    assert compiled(x, model.read)[0].tolist() == [4] * 4


def test_a_written_buffer_may_interleave_with_another_but_not_overlap():
    x, both = torch.ones(4), torch.ones(8)
    with pytest.raises(ValueError, match="'written', whose memory overlaps .* 'read'"):
        forge.compile(TwoBuffers(both[:4], both[2:6]), [x, x.clone()])
    model = TwoBuffers(torch.ones(4), torch.ones(4))
    compiled = forge.compile(model, [x, x.clone()])
    model.written, model.read = both[:4], both[2:6]
    with pytest.raises(ValueError, match="'written', whose memory overlaps .* 'read'"):
        compiled(x, x.clone())
    model.written, model.read = both[::2], both[1::2]
    assert compiled(x, x.clone())[0].tolist() == [4] * 4 and both.tolist() == [2, 1] * 4
