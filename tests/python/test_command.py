"""The tilework command, on small local models. test_twrun.py has its rules for .npy files."""

import json
import os
import pty
import subprocess
import sys
import wave
from pathlib import Path

import numpy
import pytest
import torch
import transformers
from PIL import Image

import tilework
from tilework._cli.comparison import _judge
from tilework._cli.main import main

MODELS = """
import os, torch
from torch import nn

class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(32, 3)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x, extra, flip=False):
        self.calls += 1
        return {"sum": self.layer(x.mul_(2)) + extra["y"] * self.calls}

class Odd(nn.Module):
    def forward(self, x):
        return torch.linalg.eigvalsh(x)

def nested():
    print("chatter")
    os.write(1, b"more chatter")
    return Counting(), {"x": torch.randn(2, 32), "extra": {"y": torch.ones(3)}, "flip": True}

def linear():
    return nn.Linear(32, 3), torch.randn(2, 32)

def alone():
    return nn.ReLU()

def huge():
    return nn.Linear(2**16, 2**16, device="meta"), torch.ones(1, 2**16, device="meta")

def odd():
    return Odd(), torch.eye(3)

def broken():
    return 1 / 0

class Silent(nn.Module):
    def forward(self, x):
        x.add_(1)

def silent():
    return Silent(), torch.ones(2)

class Noisy(nn.Module):
    def forward(self, x):
        return torch.rand_like(x)

def noisy():
    return Noisy(), torch.ones(8)
"""
SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "cat", "sat"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILEWORK_CARD", "n150")  # so that what --card sets is undone
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("models.py").write_text(MODELS)


@pytest.fixture
def command(capfd):
    """Checks the exit status, and gives all of standard output as JSON."""

    def call(line, *words, status=0):
        capfd.readouterr()
        actual = main([*line.split(), *words, "--json"])
        printed = capfd.readouterr()
        assert actual == status and "Traceback" not in printed.err, printed.err
        result = json.loads(printed.out, parse_constant=pytest.fail)
        assert result["ok"] == (status == 0) and result["version"] == 1
        return result

    return call


def shapes(tensors):
    return {tensor["name"]: tensor["shape"] for tensor in tensors}


def test_a_function_with_nested_inputs_and_state(command):
    result = command("verify models.py:nested --card p150")
    assert shapes(result["inputs"]) == {"x": [2, 32], "extra.y": [3]} and result["card"] == "p150"
    assert shapes(result["outputs"]) == {"sum": [2, 3]} and result["outputs"][0]["error"] < 1e-5


def test_compile_then_run_verify_and_bench_the_file(command, capfd):
    assert command("compile models.py:linear -o m.twp")["memory"]["dram_peak"] > 0
    numpy.save("x.npy", x := numpy.ones((2, 32), "float32"))
    first = command("run m.twp -o out x.npy")["outputs"][0]["first_values"]
    assert first == numpy.load("out/output0.npy").ravel()[:5].tolist()
    assert first == tilework.load("m.twp")(x)[0].ravel()[:5].tolist()
    assert "pytorch" not in command("bench m.twp --seconds 0")
    command("verify models.py:linear --program m.twp")

    assert main(["verify", "models.py:linear", "--program", "m.twp", "--seed", "1", "-q"]) == 4
    printed = capfd.readouterr()
    assert "FAIL" in printed.out and "the worst, at [" in printed.out and not printed.err


def test_a_saved_program_is_judged_by_its_own_format(command):
    command("compile models.py:linear --format bfloat8_b -o m.twp")
    result = command("verify models.py:linear --program m.twp")
    assert 1e-3 < result["outputs"][0]["error"] < result["tolerance"] == 0.1


def test_random_values_are_named_as_the_cause(command):
    assert "random values" in command("verify models.py:noisy", status=4)["precision"]


def test_an_output_replaces_only_a_file_and_keeps_its_permissions(command):
    os.mkfifo("output0.npy")
    assert "not a file" in command("run models.py:linear -o .", status=1)["error"]["message"]
    os.unlink("output0.npy")
    Path("output0.npy").touch(0o600)
    command("run models.py:linear -o .")
    assert numpy.load("output0.npy").shape == (2, 3) and os.stat("output0.npy").st_mode & 0o77 == 0


def test_bench_races_pytorch_but_only_with_right_answers(command):
    result = command("bench models.py:linear --seconds 0 --format bfloat8_b")
    assert result["speedup"] == result["pytorch"]["median_ms"] / result["tilework"]["median_ms"]
    assert 1e-4 < result["outputs"][0]["error"] < result["tolerance"]
    wrong = command("bench models.py:linear --format bfloat8_b --tolerance 1e-5", status=4)
    assert "speedup" not in wrong


def test_an_exported_program(command):
    class Scaled(torch.nn.Linear):
        def forward(self, x, *, scale):
            return super().forward(x) * scale

    samples = (torch.ones(2, 4),), {"scale": torch.tensor(3.0)}
    sizes = {"x": {0: torch.export.Dim("batch")}, "scale": None}
    torch.export.save(torch.export.export(Scaled(4, 3), *samples, dynamic_shapes=sizes), "m.pt2")
    numpy.save("x.npy", torch.randn(5, 4))
    numpy.save("scale.npy", numpy.float32(2))
    assert shapes(command("verify m.pt2 x.npy scale.npy")["inputs"]) == {"x": [5, 4], "scale": []}


def test_a_module_alone_takes_files_and_json_has_no_nan(command):
    numpy.save("x.npy", numpy.float32([-1, 2, numpy.nan]))
    assert command("run models.py:alone x.npy")["outputs"][0]["first_values"] == [0, 2, None]


def test_a_text_model(command):
    config = transformers.BertConfig(vocab_size=len(WORDS), intermediate_size=16, **SMALL)
    model = transformers.BertForMaskedLM(config).eval()
    model.save_pretrained("bert")
    assert "tokenizer" in command("run bert --text cat", status=1)["error"]["message"].lower()
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained("bert")

    result = command("run bert --length 6 --text", "a [MASK] sat", "--text", "cat")
    assert shapes(result["inputs"]) == {"input_ids": [2, 6], "attention_mask": [2, 6]}
    shares = model(torch.tensor([[2, 5, 4, 7, 3]])).logits[0, 2].softmax(0).detach()
    best = {
        "label": repr(WORDS[shares.argmax()]),
        "probability": pytest.approx(shares.max().item(), 1e-4),
    }
    assert result["predictions"][0] == best
    assert "limit of 512" in command("run bert --length 513", status=1)["error"]["message"]
    assert "does not apply" in command("run bert --image-size 8", status=2)["error"]["message"]


def test_an_image_model_from_its_config(command):
    config = transformers.ViTConfig(image_size=8, patch_size=4, intermediate_size=16, **SMALL)
    config.save_pretrained("vit")
    size = {"image_processor_type": "ViTImageProcessor", "size": {"height": 8, "width": 8}}
    Path("vit/preprocessor_config.json").write_text(json.dumps(size))
    Image.new("L", (20, 9)).save("grey.png")
    assert "--random-weights" in command("run vit", status=1)["error"]["message"]
    kind = "AutoModelForImageClassification"
    result = command(f"run vit --random-weights --model-class {kind} --image grey.png --batch 3")
    assert shapes(result["inputs"]) == {"pixel_values": [3, 3, 8, 8]}
    assert {guess["label"] for guess in result["predictions"]} == {"LABEL_0", "LABEL_1"}


def test_a_sound_model_with_a_decoder(command):
    sides = [f"{side}_{part}" for side in ("encoder", "decoder") for part in ("layers", "ffn_dim")]
    config = transformers.WhisperConfig(
        d_model=12, num_mel_bins=8, max_source_positions=50, **dict.fromkeys(sides, 1)
    )
    config.architectures = ["WhisperForConditionalGeneration"]
    config.save_pretrained("whisper")
    transformers.WhisperFeatureExtractor(feature_size=8, chunk_length=1).save_pretrained("whisper")
    with wave.open("a.wav", "wb") as file:
        file.setparams((2, 2, 16000, 0, "NONE", ""))
        file.writeframes(numpy.arange(4000, dtype="<i2").tobytes())
    result = command("verify whisper --random-weights --audio a.wav --decoder-length 3")
    assert shapes(result["inputs"]) == {"input_features": [1, 8, 100], "decoder_input_ids": [1, 3]}


def test_code_that_comes_with_a_model_is_not_run(command):
    os.mkdir("custom")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    Path("custom/config.json").write_text(json.dumps(config))
    Path("custom/own.py").write_text("open('was_run', 'w')")
    assert "code of its own" in command("compile custom", status=1)["error"]["message"]
    assert not os.path.exists("was_run")


@pytest.mark.parametrize(
    ("line", "status", "kind", "phrase"),
    [
        ("", 2, "usage", "COMMAND"),
        ("fly", 2, "usage", "invalid choice"),
        ("run m.twp --card n1", 2, "usage", "n150"),
        ("run m.twp --format bfloat16", 2, "usage", "--format applies only"),
        ("run models.py:linear --batch 2", 2, "usage", "--batch applies only"),
        ("run models.py", 2, "usage", "models.py:build"),
        ("verify m.twp", 2, "usage", "--program m.twp"),
        ("verify models.py:linear --program m.twp --format float32", 2, "usage", "its format"),
        ("verify models.py:silent", 1, "error", "nothing to compare"),
        ("compile models.py:linear -o models.py", 2, "usage", ".twp"),
        ("compile models.py:linear -o no/m.twp", 1, "error", "no folder"),
        ("run m.twp", 1, "error", "m.twp"),
        ("run m.pt2", 1, "error", "m.pt2"),
        ("run ./nothing", 1, "error", "does not exist"),
        ("run .", 1, "error", "no config.json"),
        ("run models.py:other", 1, "error", "nested, linear"),
        ("run models.py:alone", 1, "error", "(module, sample inputs)"),
        ("run models.py:broken", 1, "error", "models.py:37 raised ZeroDivisionError"),
        ("compile models.py:odd", 1, "unsupported", "eig"),
        ("compile models.py:huge", 3, "does_not_fit", "n150"),
    ],
)
def test_errors(command, line, status, kind, phrase):
    error = command(line, status=status)["error"]
    assert error["kind"] == kind and phrase in error["message"]


@pytest.mark.parametrize(
    ("expected", "actual", "passes"),
    [
        ([1000.0, 0.0], [1000.0, 0.9], True),
        ([1.0, 2.0], [1.01, 2.02], False),
        ([1.0, -3e38], [2.0, -3e38], False),
        ([torch.nan, torch.inf, 0.0], [torch.nan, torch.inf, 0.0], True),
        ([1.0, torch.inf], [1.0, -torch.inf], False),
        ([1.0, 2.0], [1.0, torch.nan], False),
        ([0.0], [1e-9], False),
        ([2**60], [2**60 + 1], False),
        ([1.0], [[1.0]], False),
        ([], [], True),
    ],
)
def test_error_bounds(expected, actual, passes):
    assert (_judge(torch.tensor(expected), torch.tensor(actual), 1e-3)[1] is None) == passes


def test_cards_and_saved_programs_need_no_torch_and_a_terminal_gets_a_clock():
    saved = Path(__file__).parent / "data" / "version1.twp"
    script = f"""
import sys
from tilework._cli.main import main
assert main(["cards"]) == 0 and "numpy" not in sys.modules
assert main(["bench", {str(saved)!r}, "--seconds", "0"]) == 0 and "torch" not in sys.modules
"""
    ours, theirs = pty.openpty()
    environment = os.environ | {
        "TERM": "xterm",
        "PYTHONPATH": str(Path(tilework.__file__).parents[1]),
    }
    printed = subprocess.check_output(
        [sys.executable, "-c", script], stderr=theirs, env=environment
    )
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"*  n150" in printed and b"12.0 GiB" in printed and b"median" in printed
    assert b"Timing... 0 s" in shown and b"\n" not in shown
