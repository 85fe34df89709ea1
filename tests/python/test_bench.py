"""The benchmark's own workings, on a tiny model. No time is judged here."""

import math
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
import transformers
from torch import nn

import tilework
import ttnn
from bench import chart, eager, language, models
from bench.breakdown import Step, breakdown_section, profile
from bench.case_files import CaseFiles
from bench.machine import Ceilings
from bench.race import RaceError, Result, race
from bench.sweep import trial
from bench.tables import compile_section, speed_section
from bench.worker import relative_error

CEILINGS = Ceilings("avx2", flops=100e9, bytes=10e9)


def tiny_case():
    layers = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU())
    return models.image_case(layers, (3, 10, 10), batch=2)


def quick_race(case, runtimes):
    with tempfile.TemporaryDirectory() as folder:
        return race(case, CaseFiles(Path(folder)), runtimes, 1, rounds=2, seconds=0, progress=print)


def test_each_runtime_gets_every_round():
    results = quick_race(tiny_case(), ["tilework", "eager"])
    assert [len(result.rounds) for result in results.values()] == [2, 2]
    assert "All of forge.compile" in compile_section({"tiny": results})


def test_a_wrong_output_fails_the_race():
    never_the_same = nn.Dropout().train(), [torch.ones(100)]
    with pytest.raises(RaceError, match="Eager PyTorch differs from PyTorch"):
        quick_race(never_the_same, ["eager"])


@pytest.mark.parametrize("output", [[1.0, math.nan], [[1.0, 2.0]], [1.0, math.inf]])
def test_a_nan_or_another_shape_is_no_match(output):
    assert relative_error(np.array([1.0, 2.0]), output) == math.inf


def test_the_ratio_is_to_the_fastest_peer():
    results = {
        "tilework": Result("", {"flops": 1e9}, [0.018, 0.020, 0.022]),
        "onnxruntime": Result("", {}, [0.050, 0.050]),
        "eager": Result("", {}, [0.030, 0.030]),
    }
    row = speed_section({"model": results}, CEILINGS).splitlines()[-1]
    cells = [cell.strip() for cell in row.strip("|").split("|")]
    assert cells == ["model", "20.00 ±5%", "50.00 ±0%", "30.00 ±0%", "10.00", "1.50x"]


def test_the_chart_scales_bars_to_the_fastest_peer_and_keeps_names_as_text():
    times = {"tilework": 0.02, "onnxruntime": 0.06, "eager": 0.03}
    results = {"<a&b>": {name: Result("", {}, [time]) for name, time in times.items()}}
    drawn = list(ElementTree.fromstring(chart.draw(results)))
    assert {"<a&b>", "1.50x"} <= {part.text for part in drawn}
    bars = [float(part.get("width")) for part in drawn if part.get("height") == str(chart.BAR - 1)]
    assert [bar / bars[2] for bar in bars] == pytest.approx([1.5, 0.5, 1], abs=1e-3)


@torch.no_grad()
def test_the_decoder_that_is_timed_gives_the_models_logits():
    sizes = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 50, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes)
    model, tokens = transformers.LlamaForCausalLM(config).eval(), torch.randint(50, (5,))
    step = language.in_bfloat8(language.Decoder(model, 8, 1), 1)
    logits = torch.cat([step(tokens[at : at + 1], torch.tensor([at])) for at in range(5)])
    assert relative_error(model(tokens[None]).logits[0].numpy(), logits) < 0.05


def test_each_kernel_is_held_to_the_ceiling_that_bounds_it():
    steps = [Step("conv", (1,), 1e8, 1e3, 0.002), Step("copy", (1,), 0, 1e7, 0.004)]
    copy, conv, both = (
        " ".join(line.replace("|", " ").split())
        for line in breakdown_section(steps, CEILINGS).splitlines()[-3:]
    )
    assert conv == "conv 1 2.000 33.3% 50.0 0.0 arithmetic 50% 1.000"
    assert copy == "copy 1 4.000 66.7% 0.0 2.5 memory 25% 3.000"
    assert both == "all 2 6.000 100.0% 16.7 1.7 both 33% 4.000"


def test_a_profile_counts_the_arithmetic_of_the_model():
    steps = profile(tiny_case(), tilework.settings().threads, runs=2)
    multiply_adds = 2 * 8 * 8 * 8 * 3 * 3 * 3
    assert max(step.flops for step in steps) == 2 * multiply_adds


def test_an_unknown_model_lists_the_known_ones():
    with pytest.raises(ValueError, match="resnet50.*timm:NAME"):
        models.build("resnet51", 1)


def test_an_eager_case_is_checked_before_it_is_timed(device):
    x = torch.randn(32, 32).bfloat16()
    tiles = ttnn.from_torch(x, layout=ttnn.TILE_LAYOUT, device=device)
    eager.check(eager.Case("relu", lambda: ttnn.relu(tiles), x.relu))
    with pytest.raises(AssertionError):
        eager.check(eager.Case("wrong", lambda: ttnn.abs(tiles), x.relu))


def test_the_sweep_tells_a_match_from_a_failure(monkeypatch):
    verdict = trial.try_architecture("transformers:gpt2")
    assert verdict.outcome == trial.MATCHES and 0 < verdict.error < 1e-5
    assert trial.try_architecture("transformers:no_such_model").outcome == trial.NOT_BUILT
    monkeypatch.setattr(trial, "TOLERANCE", 0)
    assert trial.try_architecture("transformers:gpt2").outcome == trial.FAILS
    x = torch.tensor([1.0, -4.0, torch.inf])
    assert trial.relative_error(x, x + 1) == 0.25
    assert trial.relative_error(x, x.nan_to_num()) == trial.relative_error(x, x[1:]) == torch.inf
