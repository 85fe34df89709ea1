"""`tilework fit`. The scripts import no PyTorch, so that their processes start quickly."""

import json
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import forge
import tilework
from tilework._cli.fit import batches
from tilework._cli.fit.verdict import Verdict
from tilework._cli.main import main

GIB = 2**30
MODELS = """
import torch
from torch import nn

def wide():
    layers = [nn.Linear(2**15, 2**15, bias=False) for _ in range(5)]
    return nn.Sequential(*layers), torch.ones(2, 2**15)

def small():
    return nn.Linear(1024, 2**16), torch.ones(32, 1024)

def needs_values():
    return nn.Linear(int(torch.tensor(8)), 4), torch.ones(2, 8)

class Scan(nn.Module):
    def forward(self, x):
        return x.logcumsumexp(1)

def scan():
    return Scan(), torch.ones(4, 4)

def long_pool():
    return nn.MaxPool2d(2), torch.ones(1, 64, 2, 2**20)
"""
SCRIPT = """\
import os, sys, threading, ttnn
device = ttnn.open_device(device_id=0)
def empty(rows):
    return ttnn.empty((rows, 2**15), ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
x = ttnn.relu(empty(32))
"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILEWORK_CARD", "n150")
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("models.py").write_text(MODELS)


@pytest.fixture
def fit(capfd):
    """Checks the exit status, and gives the verdicts by card."""

    def call(line, status):
        capfd.readouterr()
        actual = main(["fit", "--json", *line.split()])
        printed = capfd.readouterr()
        assert actual == status, printed
        result = json.loads(printed.out)
        return result.get("error") or {each["card"]: each for each in result["cards"]}

    return call


def test_cards_are_compared_without_weights(fit, capfd):
    cards = fit("models.py:wide --card n150 --card p150", 3)
    small, large = cards["n150"], cards["p150"]
    assert (small["verdict"], large["verdict"]) == ("does_not_fit", "fits")
    assert 8 * GIB < small["dram_excess"] < 8.1 * GIB and small["fits_as"] == "bfloat16"
    assert (small["holders"][0]["what"], small["holders"][0]["count"]) == ("*.weight", 5)
    assert sum(holder["bytes"] for holder in small["holders"]) == small["dram_peak"]
    assert "ttnn.matmul" in [estimate["op"] for estimate in large["estimates"]]
    assert fit("models.py:wide --format bfloat16", 0)["n150"]["dram_peak"] < 10.1 * GIB

    assert main(["fit", "models.py:wide", "--card", "all"]) == 3
    text = capfd.readouterr().out
    assert "5 x *.weight" in text and "It fits with --format bfloat8_b." in text


def test_the_figures_are_those_of_the_compiled_model(fit):
    compiled = forge.compile(nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU()), torch.ones(2, 3, 16, 16))
    compiled.save("model.twp")
    verdict, memory = fit("model.twp", 0)["n150"], compiled.program.memory()
    assert (verdict["dram_peak"], verdict["l1_peak"]) == (memory.dram_peak, memory.l1_peak)
    assert fit("models.py:needs_values", 0)["n150"]["dram_peak"] > 0


def test_steps_without_an_op_are_listed(fit):
    steps = [each for each in fit("models.py:scan", 0)["n150"]["estimates"] if each["note"]]
    assert steps and all("models.py:" in step["source"] for step in steps)
    assert "no way to fit" in fit("models.py:long_pool", 5)["n150"]["reason"]


def test_the_largest_batch_compiles_and_the_next_does_not(fit):
    largest = fit("models.py:small --max-batch", 0)["n150"]["largest_batch"]
    with torch.device("meta"):
        model = nn.Linear(1024, 2**16)
        forge.compile(model, torch.ones(largest, 1024))
        with pytest.raises(tilework.OutOfMemory):
            forge.compile(model, torch.ones(largest + 1, 1024))


def test_a_report_shows_where_it_ends(fit):
    Path("run.py").write_text(SCRIPT + "empty(2**20)")
    fit("run.py --report script.html", 3)
    fit("models.py:small --report model.html", 0)
    assert "Out of Memory" in Path("script.html").read_text()
    assert "linear" in Path("model.html").read_text()


@pytest.mark.parametrize("limit", [0, 1, 2, 77, 5000, batches.MOST])
@pytest.mark.parametrize("peak", [lambda b: b * 10, lambda b: b * b, lambda b: 5, lambda b: None])
def test_the_search_ends_at_the_limit_whatever_the_peaks_suggest(limit, peak):
    tried = []

    def trial(batch):
        tried.append(batch)
        answer = "fits" if batch <= limit else "does_not_fit"
        return Verdict("n150", answer, dram_peak=peak(batch), dram_size=1000)

    assert batches.search(trial, 4, trial(4))[0] == limit
    assert len(set(tried)) == len(tried) < 35


def test_a_bare_config_of_hugging_face(fit):
    sizes = {"hidden_size": 8192, "intermediate_size": 2**17, "num_attention_heads": 64}
    config = {"model_type": "llama", "num_hidden_layers": 1, "vocab_size": 64, **sizes}
    Path("config.json").write_text(json.dumps(config))
    verdict = fit("config.json --batch 2 --length 64", 3)["n150"]
    assert "layers.*.mlp." in verdict["holders"][0]["what"]
    assert verdict["holders"][0]["bytes"] == pytest.approx(4 * GIB, rel=0.01)


@pytest.mark.parametrize(
    ("ending", "status", "reason"),
    [
        ("", 0, ""),
        ("if __name__ == '__main__':\n    sys.exit(0)", 0, ""),
        ("sys.exit(0)\nempty(2**20)", 5, "run.py:6 exited before"),
        ("sys.exit('no weights')", 5, "exited with 'no weights'"),
        ("os._exit(0)", 5, "process ended"),
        ("1 / 0", 5, "run.py:6 raised ZeroDivisionError"),
        ("threading.Thread(target=lambda: 1 / 0).start()", 5, "A thread raised"),
        ("if not os.fork():\n    empty(2**20)\nos.wait()", 5, "another process"),
        ("os.system(sys.executable + ' -c \"import ttnn; ttnn.open_device()\"')", 5, "another"),
        ("os.system('true')\nif os.fork():\n    os.wait()", 0, ""),
        ("import atexit\natexit.register(empty, 2**20)", 3, "Out of Memory"),
        (
            "seen = threading.Event()\n"
            "def work():\n    seen.set(), threading.Event().wait()\n"
            "threading.Thread(target=work, daemon=True).start(), seen.wait()",
            5,
            "daemon thread was still at run.py:8",
        ),
        ("if x.to_list()[0][0]:\n    empty(2**20)", 5, "--values"),
        ("try:\n    x.to_list()\nexcept Exception:\n    pass", 5, "went on after"),
        ("try:\n    ttnn.matmul(x, x)\nexcept Exception:\n    pass", 5, "ttnn.matmul"),
        (
            "os.environ['TILEWORK_CARD'] = 'p150'\nttnn.ones((1,), device=ttnn.open_device())",
            5,
            "p150",
        ),
        ("try:\n    empty(2**20)\nexcept Exception:\n    pass", 3, "Out of Memory"),
    ],
)
def test_a_script_that_is_cut_short_never_fits(fit, ending, status, reason):
    Path("run.py").write_text(SCRIPT + ending)
    assert reason in fit("run.py", status)["n150"]["reason"]


def test_a_script_gets_its_batch_and_its_values(fit):
    Path("run.py").write_text(SCRIPT + "held = [empty(2**14) for _ in range(int(sys.argv[1]))]")
    verdict = fit("run.py --batch 20 --max-batch -- {batch}", 3)["n150"]
    assert verdict["largest_batch"] == 11 and "11 x bfloat16 [16384, 32768]" in verdict["reason"]
    assert 8 * GIB < verdict["dram_excess"] < 8.1 * GIB
    assert [estimate["op"] for estimate in verdict["estimates"]] == ["ttnn.relu"]

    Path("run.py").write_text(SCRIPT + "assert ttnn.sum(x).item() == 0")
    fit("run.py --values", 0)
    Path("idle.py").write_text("")
    assert "No op" in fit("idle.py", 5)["n150"]["reason"]


def test_pytest_fits_only_if_every_test_passes(fit, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    tests = "import pytest\ndef test_a(): empty(64)\ndef test_b(): pytest.skip()\n"
    Path("test_it.py").write_text(SCRIPT + tests + "def test_c(): empty(2**20)\n")
    assert fit("test_it.py::test_a", 0)["n150"]["dram_peak"] > 0
    assert "test_b was skipped" in fit("pytest -- -k test_b", 5)["n150"]["reason"]
    assert "Out of Memory" in fit("test_it.py", 3)["n150"]["reason"]


@pytest.mark.parametrize(
    "line",
    [
        "models.py --format bfloat16",
        "models.py --max-batch",
        "models.py extra",
        "models.py:small --values",
        "models.py:small --length 3",
        "models.py:small --card all --report r.html",
        "models.py:small --report models.py",
    ],
)
def test_an_option_that_cannot_act_is_refused(fit, line):
    assert fit(line, 2)["kind"] == "usage"
