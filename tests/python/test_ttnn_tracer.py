"""Graphs of PyTorch and ttnn calls, their drawings, and the code that they give."""

import shutil
import threading
from xml.etree import ElementTree

import pytest
import torch
from ttnn_support import stored, tiled

import tilework
import ttnn
from ttnn import tracer
from ttnn.torch_tracer import trace


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = torch.nn.Linear(8, 16)
        self.register_buffer("gain", torch.rand(8))

    def forward(self, x, *, shift):
        left, right = self.dense(x).chunk(2, dim=-1)
        y = left * self.gain + right.relu() + shift
        y[..., :2] = float("-inf")
        return {"shares": y.softmax(-1), "right": right.T}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList([Block(), Block()])

    def forward(self, x):
        first = self.blocks[0](x, shift=x)
        return self.blocks[1](first["shares"], shift=first["right"].T)["shares"]


def names(graph):
    return [str(step) for _, step in graph.nodes(data="operation")]


def generated(output):
    exec(source := tracer.codegen(output), scope := {})
    return source, scope["top_level_module"]


def test_a_graph_has_one_node_for_each_call():
    with trace():
        tensor = ttnn.reshape(ttnn.from_torch(torch.randint(0, 9, (4, 64))), (2, 4, 32))
        result = tensor.to_torch()
    graph = tracer.get_graph(result)
    assert names(graph) == ["torch.randint", "ttnn.from_torch", "ttnn.reshape", "ttnn.to_torch"]
    assert list(graph.edges()) == list(zip(graph, list(graph)[1:], strict=False))
    assert graph.nodes[tensor.node]["shapes"] == ((2, 4, 32),)
    assert type(result) is torch.Tensor and not hasattr(result + 1, "graph")


def test_a_flat_graph_joins_the_calls_across_modules():
    model, x = Model(), torch.randn(3, 8)
    with trace():
        y = model(x)
    assert names(y.graph) == ["torch.Tensor", "Model"]
    flat = tracer.get_graph(y, flatten=True)
    assert names(flat).count("torch.nn.functional.linear") == 2
    roots = {str(flat.nodes[node]["operation"]) for node in flat if not flat.in_degree(node)}
    assert roots == {"torch.Tensor", "torch.nn.Parameter"}
    assert sum(not flat.in_degree(node) for node in flat) == 7
    transpose = next(node for node in flat if "Tensor.T" in node.name)
    assert [edge["source_output_index"] for *_, edge in flat.in_edges(transpose, True)] == [1]


def test_generated_code_repeats_a_model_on_other_values():
    model, x = Model(), torch.randn(3, 8)
    with trace():
        y = model(x)
    assert not any(hasattr(tensor, "graph") for tensor in [*model.parameters(), *model.buffers()])
    source, run = generated(y)
    assert source.count("def Linear(") == 1 and "def Block_1(config, x, shift, *" in source
    other, x = Model(), torch.randn(3, 8)
    assert torch.equal(run({}, x, parameters=other), other(x))


def test_generated_code_repeats_ttnn_calls(device):
    def layer(x):
        tensor = tiled(x, device, ttnn.bfloat16, memory_config=ttnn.L1_MEMORY_CONFIG)
        values, _ = ttnn.topk(ttnn.exp(tensor) + tensor, 32)
        ttnn.deallocate(tensor)
        return stored(values)

    x = torch.randn(1, 1, 32, 64)
    with trace():
        y = layer(x)
    assert device._info()["l1_used"] == 0
    source, run = generated(y)
    assert "memory_config=ttnn.L1_MEMORY_CONFIG" in source and "ttnn.deallocate(" in source
    assert torch.equal(run({"MeshDevice_0": device}, x + 1), layer(x + 1))


def test_names_stay_text(tmp_path):
    name = 'a"]; \\ <b>&lt;\nimport os'
    model, x = torch.nn.Sequential(), torch.randn(2, 2)
    model.add_module(name, type("not a name", (torch.nn.Linear,), {})(2, 2))
    with trace():
        y = model(x)
    assert torch.equal(generated(y)[1]({}, x, parameters=model), y)
    drawing = tracer.visualize(y, file_name=tmp_path / "graph.dot")
    assert (tmp_path / "graph.dot").read_text() == drawing.source
    assert '\\"]; \\\\ <b>&amp;lt;\\nimport os' in drawing.source
    if shutil.which("dot"):
        tracer.visualize(y, file_name=tmp_path / "graph.svg")
        assert name.split("\n")[0] in "".join(
            ElementTree.parse(tmp_path / "graph.svg").getroot().itertext()
        )


def test_drawings_open_modules_to_a_depth(tmp_path, monkeypatch):
    model, x = Model(), torch.randn(3, 8)
    with trace():
        y = model(x)
    whole, shallow = tracer.visualize(y).source, tracer.visualize(y, max_depth=2).source
    assert "functional.linear" in whole and "functional.linear" not in shallow
    assert "Block blocks.1" in shallow and "cluster" in whole
    assert "cluster" not in tracer.visualize(y, show_modules=False).source
    assert "dim=-1" in tracer.visualize(y, verbose=True).source and "dim=-1" not in whole
    with pytest.raises(ValueError, match="must end in"):
        tracer.visualize(y, file_name=tmp_path / "graph.txt")
    monkeypatch.setenv("PATH", "")
    with pytest.warns(UserWarning, match="install Graphviz"):
        tracer.visualize(y, file_name=tmp_path / "graph.svg")
    assert not list(tmp_path.iterdir())


def test_failures_and_other_threads_leave_a_trace_whole():
    layer, x = torch.nn.Linear(2, 2), torch.ones(2)
    with trace():
        with pytest.raises(RuntimeError, match="size"):
            torch.nn.Unflatten(0, (3, 3))(x)
        thread = threading.Thread(target=layer, args=[x])
        thread.start()
        thread.join()
        with pytest.raises(ValueError, match="do not nest"), trace():
            pass
        y = x.neg()
    assert names(y.graph) == ["torch.Tensor", "torch.Tensor.neg"]
    with pytest.raises(KeyError), trace():
        raise KeyError
    assert not tracer.is_tracing_enabled()
    with pytest.raises(ValueError, match="no tensor of this value"):
        tracer.get_graph(layer(x))


def test_fast_runtime_mode_traces_with_a_warning(monkeypatch):
    with pytest.warns(tilework.PortabilityWarning, match="fast runtime mode"), tracer.trace():
        assert tracer.is_tracing_enabled()
    monkeypatch.setenv("TILEWORK_STRICT", "1")
    with pytest.raises(RuntimeError, match="fast runtime mode"):
        tracer.enable_tracing()
    with ttnn.manage_config("enable_fast_runtime_mode", False), tracer.trace():
        assert hasattr(torch.ones(1), "node")
