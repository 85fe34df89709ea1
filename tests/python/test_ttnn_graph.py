"""ttnn.graph."""

import json
import shutil
import sqlite3

import pytest
import torch

import tilework
import ttnn
from ttnn.graph_tracer_utils import GraphTracerUtils


def capture(device, mode=ttnn.graph.RunMode.NORMAL):
    x = ttnn.ones((64, 64), ttnn.bfloat16, ttnn.TILE_LAYOUT, device, ttnn.L1_MEMORY_CONFIG)
    ttnn.graph.begin_graph_capture(mode)
    y = ttnn.neg(ttnn.add(x, 3))
    return ttnn.graph.end_graph_capture(), y


def test_nodes_link_each_result_to_its_reader_and_its_buffer(device):
    graph, y = capture(device)
    assert torch.equal(ttnn.to_torch(y).float(), torch.full((64, 64), -4.0))
    assert json.loads(json.dumps(graph)) == graph
    assert [node["counter"] for node in graph] == list(range(len(graph)))
    assert ttnn.graph.extract_calltrace(graph) == ["ttnn::add", "ttnn::neg"]

    def of_kind(kind, counters=None):
        return [graph[i] for i in counters or range(len(graph)) if graph[i]["node_type"] == kind]

    (middle,) = of_kind("tensor", of_kind("function_end")[0]["connections"])
    assert [graph[i]["params"]["name"] for i in middle["connections"]] == ["ttnn::neg"]
    (freed,) = of_kind("buffer_deallocate")
    assert graph[freed["connections"][0]]["connections"] == [middle["counter"]]
    assert of_kind("buffer_allocate")[-1]["params"]["address"] == str(y.buffer_address())
    lines = ttnn.graph.pretty_format(graph).splitlines()
    assert lines[:3] == ["Capture Start", "Function Start: ttnn::add", "    Add Tensor: 2"]


def test_no_dispatch_gives_the_same_graph_and_no_values(device):
    real = capture(device)[0]
    graph, y = capture(device, ttnn.graph.RunMode.NO_DISPATCH)
    assert graph == real
    with pytest.raises(tilework.NoValues):
        ttnn.to_torch(y).tolist()
    # Three tensors of four tiles, and two tiles each for an operand and a result.
    assert ttnn.graph.extract_peak_L1_memory_usage(graph) == (3 * 4 + 4) * 2048


def test_misuse_is_refused():
    with pytest.raises(TypeError, match="RunMode"):
        ttnn.graph.begin_graph_capture("NORMAL")
    with pytest.raises(RuntimeError, match="begin_graph_capture"):
        ttnn.graph.end_graph_capture()
    with pytest.raises(ValueError, match="suffix"):
        ttnn.graph.visualize([], file_name="graph.txt")


def test_arguments_are_serialized(device):
    call = GraphTracerUtils.serialize_graph(capture(device)[0])["content"][0]
    spec = call["arguments"][0]["arg0"]["Tensor"]["tensor_spec"]
    assert (call["operation"], call["arguments"][1]) == ("ttnn::add", {"arg1": "3"})
    assert spec["logical_shape"] == [64, 64]
    assert spec["tensor_layout"]["memory_config"]["buffer_type"] == "BufferType::L1"


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_a_graph_is_drawn(device, tmp_path):
    pytest.importorskip("graphviz")
    ttnn.graph.visualize(capture(device)[0], file_name=tmp_path / "graph.svg")
    assert "ttnn::neg" in (tmp_path / "graph.svg").read_text()


def test_the_logging_report_holds_a_graph_of_each_op(device, tmp_path, monkeypatch):
    x = ttnn.ones((32, 32), layout=ttnn.TILE_LAYOUT, device=device)
    monkeypatch.setattr(ttnn, "CONFIG", ttnn.Config())
    settings = {"enable_fast_runtime_mode": False, "enable_logging": True, "report_name": "graphs"}
    settings |= {"enable_graph_report": True, "root_report_path": tmp_path}
    ttnn.load_config_from_dictionary(settings)
    ttnn.neg(x)
    connection = sqlite3.connect(ttnn.CONFIG.report_path / "db.sqlite")
    ((text,),) = connection.execute("SELECT captured_graph FROM captured_graph")
    connection.close()
    assert ttnn.graph.extract_calltrace(json.loads(text)) == ["ttnn::neg"]
