"""The card plan with values: replayed, written out as a script, and as torch_ttnn's fx graphs."""

import ast
import runpy

import pytest
import torch
import torch.nn.functional as F
from compiling import Apply, assert_near, norm
from torch import nn

import forge
import tilework
import torch_ttnn
import ttnn

pytestmark = pytest.mark.filterwarnings("error::tilework.PortabilityWarning")


@pytest.fixture(autouse=True)
def n150(monkeypatch):
    monkeypatch.setenv("TILEWORK_CARD", "n150")


def program_of(model, *inputs, **options):
    model = model if isinstance(model, nn.Module) else Apply(model)
    return forge.compile(model.eval(), list(inputs), **options).program


def run_script(program, folder, device, *inputs):
    """Also checks that the script's peaks are the program's."""
    script = runpy.run_path(str(program.to_python(folder)))
    with tilework.record() as run:
        outputs = script["run"](device, *inputs)
    assert (run.dram_peak, run.l1_peak) == (program.memory().dram_peak, program.memory().l1_peak)
    return outputs


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 8, 3), norm(8)
        self.up, self.head = nn.ConvTranspose2d(8, 4, 2, 2), nn.Linear(144, 5)

    def forward(self, image):
        features = self.up(F.max_pool2d(self.norm(self.conv(image)).relu(), 2))
        scores = self.head(features.flatten(1))
        return scores, scores.argmax(1), scores > 0


@pytest.fixture
def image():
    return torch.randn(2, 3, 8, 8)


def test_a_script_gives_the_values_and_the_peaks_of_its_program(device, image, tmp_path):
    model = Net()
    program = program_of(model, image)
    model.norm.running_mean.add_(0.5)
    program.save(tmp_path / "net.twp")
    for index, each in enumerate([program, tilework.load(tmp_path / "net.twp")]):
        outputs = run_script(each, tmp_path / str(index) / "new", device, image)
        replayed = each.run_card_plan(image)
        for expected, actual, again in zip(model(image), outputs, replayed, strict=True):
            assert_near(expected, actual, 2**-8)
            assert torch.equal(actual, again)

    text = (tmp_path / "0/new/model.py").read_text()
    imports = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Import)]
    assert {node.names[0].name for node in imports} == {
        *("math", "pathlib", "time", "types", "torch", "ttnn")
    }
    assert "head_linear = ttnn.linear(" in text and "weights.head_weight" in text
    assert "bias_tensor=weights.conv_bias" in text or "bias_tensor=weights.norm_bias" in text
    assert ": scores = self.head(features.flatten(1))\n" in text


def test_running_the_script_compares_with_the_sample(image, tmp_path, capsys):
    path = program_of(Net(), image).to_python(tmp_path, [image])
    script = runpy.run_path(str(path), run_name="__main__")
    assert "output 0: torch.float32 [2, 5], largest error 0 in" in capsys.readouterr().out
    with pytest.raises(ValueError, match=r"\(1, 3, 8, 8\).*plan is for.*\(2, 3, 8, 8\)"):
        script["run"](None, image[:1])
    torch.save({"format": 2}, tmp_path / "weights.pt")
    with pytest.raises(ValueError, match="weights.pt has format 2"):
        script["run"](None, image)


def test_a_replay_takes_a_fidelity_and_shows_each_call(tmp_path, device):
    model, x = nn.Linear(64, 64), torch.randn(4, 64)
    program, seen = program_of(model, x), []
    exact = program.run_card_plan(x, observe=lambda step, *_: seen.append(step.op))[0]
    assert seen == [step.op for step in program.card_steps()]
    assert_near(model(x), exact)
    rough = program.run_card_plan(x, math_fidelity=ttnn.MathFidelity.LoFi)[0]
    assert 1e-3 < (rough - exact).abs().max() < 0.2
    script = runpy.run_path(str(program.to_python(tmp_path, math_fidelity="LoFi")))
    assert torch.equal(script["run"](device, x)[0], rough)
    with pytest.raises(ValueError, match="one of LoFi, HiFi2"):
        program.run_card_plan(x, math_fidelity="low")


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(3))

    def forward(self, x, log):
        self.total.add_(x)
        log.mul_(2)
        return self.total + log


def test_a_script_keeps_states_and_updates_inputs_and_a_replay_does_not(device, tmp_path):
    model, x, log = Counter(), torch.tensor([1.0, 2, 3]), torch.ones(3)
    program = program_of(model, x, log)
    assert program.run_card_plan(x, log)[0].tolist() == [4, 5, 6]
    assert log.tolist() == model.total.tolist() == [1, 1, 1]
    run = runpy.run_path(str(program.to_python(tmp_path)))["run"]
    assert [run(device, x, log)[0].tolist() for _ in range(2)] == [[4, 5, 6], [7, 9, 11]]
    assert log.tolist() == [4, 4, 4]


def test_names_and_paths_stay_text(device, tmp_path):
    names = ['a"]); raise SystemExit #\n', "class", "device", "\u5c64", "\u5c42"]
    source = "def forward(self, ttnn):\n for f in self.children(): ttnn = f(ttnn)"
    source += '  # """ $card \u202e\n return ttnn'
    file = tmp_path / "model\nexit()\r.py"
    file.write_text(source)
    scope = {}
    exec(compile(source, str(file), "exec"), scope)
    model, x = type("Odd", (nn.Module,), {"forward": scope["forward"]})(), torch.randn(2, 4)
    for name in names[1:]:
        model.add_module(name, nn.Linear(4, 4))
    graph, weights = tilework._C.Graph(), tilework._C.Weights()
    graph.set_source(str(file), 2)
    given = [add(names[0], ("float32", (2, 4))) for add in (graph.add_input, graph.add_weight)]
    weights.bind(names[0], tilework._tensors.array_of(x))
    graph.add_output(
        graph.add_op("mul", {"self": {"value": given[0]}, "other": {"value": given[1]}}, 1)[0]
    )
    by_hand = tilework.Program(tilework._C.Program(graph, weights, None))
    assert_near(x * x, run_script(by_hand, tmp_path / "it's $1", device, x)[0])
    assert "\\u202e" in (tmp_path / "it's $1/model.py").read_text()
    assert_near(model(x), run_script(program_of(model, x), tmp_path / "b", device, x)[0])


@pytest.mark.parametrize("name", ["model.py", "weights.pt", "sample.pt"])
def test_no_file_is_replaced(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match=name):
        program_of(torch.relu, torch.ones(2)).to_python(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


def test_a_refusal_names_its_cause_and_leaves_nothing(tmp_path):
    x = torch.ones(2, 3)
    program = program_of(lambda x: x.logcumsumexp(1), x)
    for attempt in lambda: program.to_python(tmp_path / "a"), lambda: program.run_card_plan(x):
        with pytest.raises(NotImplementedError, match=r"scan at .*\.py:\d+: a card scans only"):
            attempt()
    with pytest.raises(ValueError, match="does not fit int32"):
        program_of(lambda x: x.long() + torch.arange(3) * 2**40, x).to_python(tmp_path / "a/b")
    program = program_of(torch.relu, x)
    with tilework.dry_run(), pytest.raises(RuntimeError, match="dry run"):
        program.to_python(tmp_path, [x])
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(NotImplementedError, match="to_python"):
        forge.compile(nn.ReLU(), [x]).export_to_cpp(tmp_path / "model.cpp")


def test_index_tables_that_overflow_l1_small_are_cleared(device, tmp_path):
    def pools(x):
        return [F.max_pool2d(x[:, :, rows:], 3, 1, 1) for rows in range(12)]

    x = torch.randn(1, 1, 20000, 3).bfloat16()
    program = program_of(pools, x)
    assert any(step.clears_programs for step in program.card_plan().steps)
    for index in range(2):
        assert_near(pools(x)[-1], run_script(program, tmp_path / str(index), device, x)[-1], 0)


def test_fx_graphs_run_and_export_code_writes_scripts(device, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    option = torch_ttnn.TorchTtnnOption(device, export_code="accuracy", metrics_path="net")
    inputs = torch.randn(4, 8), torch.randn(8, 3)
    expected = torch.compile(lambda a, b: (a @ b) * 2, backend="ttnn", options=option)(*inputs)
    (graph,) = option._out_fx_graphs
    (scaling,) = (node for node in graph.nodes if node.target is ttnn.mul)
    assert (scaling.args[0].target, scaling.meta["val"].shape) == (ttnn.matmul, (4, 3))
    interpreter = torch.fx.Interpreter(nn.Module(), graph=graph)
    assert_near(expected, interpreter.run(device, *inputs)[0])
    runpy.run_path("export_code/accuracy/net/00/model.py", run_name="__main__")
    assert "[4, 3], largest error 0 in" in capsys.readouterr().out
