"""Shapes, strides, aliases, updates and weights under torch.compile."""

import concurrent.futures
import gc
import weakref

import pytest
import torch
from dynamo_support import assert_same, fresh_dynamo, pytorch_computes, strictly  # noqa: F401
from torch import nn

import tilework
import torch_ttnn
import ttnn
from torch_ttnn import _program, _segment, _weights


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def lowerings(monkeypatch):
    """Grows by one for each program that is compiled."""
    calls, build = [], _segment.SegmentProgram
    monkeypatch.setattr(_segment, "SegmentProgram", lambda *args: calls.append(0) or build(*args))
    return calls


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(7, 600), nn.Linear(600, 5)
        self.register_buffer("shift", torch.randn(5))

    def forward(self, x):
        return self.second(self.first(x).relu()) + self.shift


def test_new_shapes_need_no_new_trace_and_old_ones_no_new_program(lowerings, monkeypatch):
    monkeypatch.setattr(_program, "MAX_PROGRAMS", 3)
    model = Small()

    def function(x, n):
        return model(x).reshape(x.shape[0] * 5)[:n] * n, x.shape[0] // 2 + n

    compiled = strictly(function, dynamic=True)
    compiled(torch.randn(4, 7), 3)
    with torch.compiler.set_stance("fail_on_recompile"):
        for rows, n, programs in (5, 3, 2), (4, 3, 2), (4, 6, 3), (33, 2, 4), (4, 3, 4), (5, 3, 5):
            x = torch.randn(rows, 7)
            expected = function(x, n)
            with pytorch_computes():
                actual = compiled(x, n)
            assert_same(actual, expected)
            assert len(lowerings) == programs


def test_a_float_that_changes_is_no_fallback():
    compiled, x = strictly(lambda x, scale: (x + 1) * (scale * 2)), torch.randn(3)
    for scale in 0.5, 0.25, 3.0:
        assert_same(compiled(x, scale), (x + 1) * (scale * 2))


def test_results_have_the_strides_and_the_aliases_of_eager():
    def function(x, image):
        y = x.t() * 2
        wide = x.sum(0).expand(2, -1)
        return y, y[1:, ::2], y, wide, x[2], x.clone(), image.relu(), *(x + 1).split(2), None

    def layouts(tensors):
        storages = [tensor.untyped_storage().data_ptr() for tensor in tensors]
        return [(t.stride(), t.storage_offset()) for t in tensors], [*map(storages.index, storages)]

    compiled = strictly(function)
    for start in 0, 1:
        x = torch.randn(6, 5)[start : start + 4]
        image = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
        actual, expected = compiled(x, image), function(x, image)
        assert_same(actual, expected)
        assert layouts([x, *actual[:-1]]) == layouts([x, *expected[:-1]])


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.t(), lambda x: x[::2, 1:]])
def test_inputs_are_updated_in_place(view):
    def function(cache, row):
        before = cache.sum(1)
        cache[1] = row
        return before, cache.mul_(2)

    ours, theirs = torch.arange(30.0).view(6, 5), torch.arange(30.0).view(6, 5)
    row, compiled = torch.randn(view(ours).shape[1]), strictly(function)
    for _ in range(2):
        version = ours._version
        actual = compiled(view(ours), row)
        assert_same(actual, function(view(theirs), row))
        assert_same(ours, theirs)
        assert actual[1].data_ptr() == view(ours).data_ptr()
        assert ours._version > version


def test_inputs_that_overlap_see_each_others_updates():
    def function(a, b):
        a.add_(1)
        return a * b

    ours, theirs = torch.arange(6.0), torch.arange(6.0)
    assert_same(strictly(function)(ours[:4], ours[2:]), function(theirs[:4], theirs[2:]))
    assert_same(ours, theirs)


def test_changed_weights_are_seen_in_each_instance(lowerings):
    models, x = [Small(), Small()], torch.randn(3, 7)
    compiled = strictly(lambda model, x: model(x))
    changes = [
        lambda model: None,
        lambda model: model.first.weight[300, 3].add_(50),
        lambda model: model.second.weight.data.mul_(2),
        lambda model: model.shift.data[2].add_(1),
        lambda model: setattr(model.first.weight, "data", torch.randn(600, 7)),
        lambda model: model.load_state_dict(Small().state_dict()),
        lambda model: (model.second.weight.data[2, 100:200].add_(5), torch_ttnn.refresh_weights()),
    ]
    for change in changes:
        change(models[0])
        for model in models:
            assert_same(compiled(model, x), model(x))
    assert len(lowerings) == 2
    models[0].first.weight = nn.Parameter(torch.randn(600, 7))
    assert_same(compiled(models[0], x), models[0](x))


def test_a_buffer_that_is_replaced_at_each_call_stops_costing_a_compile(lowerings):
    class Counting(Small):
        def forward(self, x):
            self.shift = self.shift + 1
            return super().forward(x)

    model, x = Counting(), torch.randn(3, 7)
    compiled = strictly(model)
    for _ in range(5):
        assert_same(compiled(x), Small.forward(model, x))
    assert len(lowerings) == 2


def test_graphs_share_their_weights_and_free_them_with_the_model():
    def with_break(model, x):
        hidden = model.first(x)
        torch._dynamo.graph_break()
        return model.second(hidden)

    def stores():
        return set(_weights._stores) - before

    gc.collect()
    model, x, before = Small(), torch.randn(3, 7), set(_weights._stores)
    broken, whole = strictly(with_break), strictly(lambda model, x: model(x))
    broken(model, x)
    assert len(stores()) == 2
    assert_same(whole(model, x), model(x))
    assert_same(broken(model, x), with_break(model, x))
    assert len(stores()) == 1
    memory = weakref.ref(model.first.weight.untyped_storage())
    del model
    gc.collect()
    assert not stores() and memory() is None


def test_inference_mode_and_threads():
    with torch.inference_mode():
        model = Small()
    compiled, inputs = strictly(model, dynamic=True), [torch.randn(2 + i, 7) for i in range(12)]

    @torch.inference_mode()
    def check(x):
        assert_same(compiled(x), model(x))

    check(inputs[0])
    with torch.inference_mode():
        model.first.weight.mul_(2)
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(check, inputs * 2))


def test_the_plan_is_for_the_card_of_the_device(device, monkeypatch):
    def function(x):
        return (x[:, None] * x).exp().t() @ x

    x = torch.zeros(70_000)
    monkeypatch.setenv("TILEWORK_CARD", "none")
    with torch._dynamo.config.patch(suppress_errors=True), pytest.raises(tilework.OutOfMemory):
        strictly(function, device=device)(x)


def test_what_upstreams_tools_read(device, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    option = torch_ttnn.TorchTtnnOption(device, run_mem_analysis=True, run_in_pytorch=["tanh"])
    compiled = torch.compile(lambda x, y: (x + y).tanh(), backend="ttnn", options=option)
    option.gen_graphviz, option.metrics_path = True, "sum"
    compiled(torch.randn(64, 32), torch.randn(32))

    (graph,) = option._out_fx_graphs
    targets = [node.target for node in graph.nodes]
    assert targets.count(ttnn.add) == targets.count(torch.ops.aten.tanh.default) == 1
    assert option.original_schema_list[0].dict() == {
        "opname": "aten.add.Tensor",
        "inputs": ["Tensor<[64, 32]> self = ?", "Tensor<[32]> other = ?"],
    }
    assert "ttnn.add" in [call.opname for call in option.compiled_schema_list]
    assert '"add" -> "tanh"' in (tmp_path / "metrics/sum/00.origin.dot").read_text()
    assert 'label="ttnn.add"' in (tmp_path / "metrics/sum/00.card.dot").read_text()
    assert option.memory_manager.peak_dram_usage >= 2 * 64 * 32 * 4
    assert capsys.readouterr().out.startswith("n150: ")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"export_code": "speed"}, ValueError, "export_code is 'speed'"),
        ({"native_integration": True}, NotImplementedError, "native_integration"),
        ({"tracer_option": {"model_name": "a"}}, NotImplementedError, "tracer_option"),
        ({"run_eviction_opt": True}, ValueError, "needs run_mem_analysis"),
        ({"devise": None}, ValueError, "'devise' is not an option; they are device"),
        ({"device": "cpu"}, TypeError, "ttnn.open_device"),
        ({"run_in_pytorch": ["gleu"]}, ValueError, "'gleu' is not an op"),
        ({"run_in_pytorch": "gelu"}, TypeError, "a list"),
        ("fast", TypeError, "TorchTtnnOption or a dict"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        torch.compile(lambda x: x + 1, backend="ttnn", options=options)(torch.ones(2))
