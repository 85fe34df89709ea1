"""Saving and loading programs. tests/c/test_program_files.c changes files in every way."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
import torch
from compiling import Apply, assert_follows, assert_near, norm
from torch import nn

import forge
import tilework
from forge.config import CompilerConfig

VERSION_1 = Path(__file__).parent / "data" / "version1.twp"


class Everything(nn.Module):
    """The model in data/version1.twp, which must never be saved anew."""

    def __init__(self):
        super().__init__()
        self.conv, self.embedding = nn.Conv2d(2, 4, 3, padding=1), nn.Embedding(6, 4)
        self.norm, self.head = nn.LayerNorm(4), nn.Linear(4, 6, bias=False)
        self.head.weight = self.embedding.weight
        self.register_buffer("total", torch.ones(6))
        for index, weight in enumerate(self.parameters()):
            steps = torch.arange(weight.numel()) * 7 + index
            weight.data = (steps % 11 / 8 - 0.6).view_as(weight)

    def forward(self, image, ids):
        pixels = nn.functional.max_pool2d(self.conv(image).relu(), 2).flatten(2).transpose(1, 2)
        x = self.norm(torch.cat([pixels, self.embedding(ids)], 1))
        x = nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)
        logits = self.head(nn.functional.gelu(x, approximate="tanh"))
        self.total.add_(logits.softmax(-1).mean((0, 1)), alpha=0.5)
        return logits * self.total, ids > 2


def inputs_of_everything():
    return [torch.randn(1, 2, 4, 6), torch.randint(6, (1, 3))]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.twp"


def reloaded(path, model, *inputs, **options):
    model = model if isinstance(model, nn.Module) else Apply(model)
    compiled = forge.compile(model.eval(), list(inputs), **options)
    compiled.save(path)
    return compiled, tilework.load(path)


def test_a_file_of_version_1_opens():
    model, loaded = Everything().eval(), tilework.load(VERSION_1)
    assert [each.name for each in loaded.inputs()] == ["image", "ids"]
    for _ in range(2):
        assert_follows(model, loaded, *inputs_of_everything())


def test_the_bytes_depend_on_the_model_alone(path, tmp_path):
    _, loaded = reloaded(path, Everything(), *inputs_of_everything())
    loaded.save(tmp_path / "again.twp")
    before = tilework.settings()
    try:
        tilework.configure(isa="scalar", threads=3)
        reloaded(tmp_path / "scalar.ttnn", Everything(), *inputs_of_everything())
    finally:
        tilework.configure(**before._asdict())
    whole = path.read_bytes()
    assert whole == (tmp_path / "again.twp").read_bytes() == (tmp_path / "scalar.ttnn").read_bytes()
    assert Path(__file__).name.encode() in whole
    assert str(Path(__file__).parent).encode() not in whole


def test_tied_weights_are_held_once(path):
    model, x = nn.Sequential(*(nn.Linear(8, 8) for _ in range(3))), torch.randn(1, 8)
    model[1].weight, model[2].weight.data = model[0].weight, model[0].weight.data
    assert_follows(model, reloaded(path, model, x)[1], x)
    assert path.read_bytes().count(model[0].weight.detach().numpy().tobytes()) == 1


def test_states_are_saved_as_they_are_and_then_private(path):
    model, inputs = Everything().eval(), inputs_of_everything()
    compiled = forge.compile(model, inputs)
    compiled(*inputs)
    compiled.save(path)
    first, second = tilework.load(path), tilework.load(path)
    expected = [compiled(*inputs)[0] for _ in range(2)]
    assert not torch.equal(*expected)
    assert torch.equal(first(*inputs)[0], expected[0])
    first.save(path)
    assert torch.equal(second(*inputs)[0], expected[0])
    assert torch.equal(tilework.load(path)(*inputs)[0], expected[1])


def test_saving_catches_up_with_the_module(path):
    model, x = nn.Sequential(nn.Conv2d(3, 4, 3), norm(4)).eval(), torch.randn(1, 3, 5, 5)
    compiled = forge.compile(model, [x])
    model[0].weight = nn.Parameter(torch.randn(3, 3, 3, 4).permute(3, 0, 1, 2))
    model[1].running_mean.data += 1
    model.append(nn.Tanh())
    compiled.save(path)
    assert_follows(model, tilework.load(path), x)


@pytest.mark.parametrize("data_format", [forge.DataFormat.Float16_b, forge.DataFormat.Bfp4_b])
def test_the_options_are_kept_but_not_the_card(path, data_format):
    x, config = torch.randn(3, 64), CompilerConfig(default_df_override=data_format)
    model = nn.Linear(64, 32)
    compiled, loaded = reloaded(path, model, x, compiler_cfg=config)
    assert torch.equal(loaded(x)[0], compiled(x)[0])
    assert (loaded(x)[0] - model(x)).abs().max() > 1e-4
    assert loaded.memory() == compiled.program.memory()
    assert tilework.load(path, card="p150").memory().card == "p150"


def test_a_model_in_training_is_saved_for_inference(path):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Dropout()), torch.randn(2, 4)
    forge.compile(model, [x], training=True).save(path)
    assert model[1].training
    assert_follows(model.eval(), tilework.load(path), x)


def test_numpy_arrays_of_any_layout(path):
    _, loaded = reloaded(path, lambda x, n: (x * n, x[:0]), torch.ones(3, 4), torch.tensor(2))
    x = numpy.arange(12, dtype="float32").reshape(3, 4)
    unaligned = numpy.frombuffer(b"\0" + x.tobytes(), "float32", offset=1).reshape(3, 4)
    for given in x, x[::-1], x.astype(">f4"), numpy.asfortranarray(x), unaligned:
        product, empty = loaded(given, numpy.int64(3))
        assert isinstance(product, numpy.ndarray) and (product == given * 3).all()
        assert empty.shape == (0, 4)
    with pytest.raises(ValueError, match=r"input 0: got float64 \[3, 4\], but expected float32"):
        loaded(x.astype("float64"), numpy.int64(3))
    with pytest.raises(TypeError, match="input 1 must be a torch.Tensor or a NumPy array, not int"):
        loaded(x, 3)
    with pytest.raises(ValueError, match="got 1 input, but the program takes 2"):
        loaded(x)


def test_float32_stands_for_bfloat16_in_numpy(path):
    x = torch.cat([torch.randn(100), torch.tensor([torch.nan, torch.inf, 1 + 2**-8, 3.4e38])])
    _, loaded = reloaded(path, torch.neg, x.bfloat16())
    assert_near(-x.bfloat16().float(), torch.from_numpy(loaded(x.numpy())[0]), 0)


def test_inputs_that_the_program_writes(path):
    _, loaded = reloaded(path, lambda x, y: x.add_(1) + y, torch.ones(3), torch.ones(3))
    x, tensor = numpy.float32([1, 2, 3]), torch.zeros(3)
    assert loaded(x[::-1], x.copy())[0].tolist() == [5, 5, 5] and x.tolist() == [2, 3, 4]
    loaded(tensor, torch.ones(3))
    assert tensor.tolist() == [1, 1, 1] and tensor._version == 1
    for shared in x, tensor:
        with pytest.raises(ValueError, match="overlaps that of input 1"):
            loaded(shared, shared)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="input 0 is read-only"):
        loaded(x, x.copy())


def test_a_loaded_program_needs_no_torch():
    script = f"""
import sys, numpy, tilework
program = tilework.load({str(VERSION_1)!r})
flags = program(numpy.zeros((1, 2, 4, 6), "float32"), numpy.array([[1, 3, 5]]))[1]
assert flags.tolist() == [[False, True, True]] and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_failed_save_leaves_what_was_there(path, tmp_path):
    compiled, _ = reloaded(path, nn.Linear(64, 64), torch.ones(1, 64))
    whole, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match="too large.*model.twp"):
            compiled.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises(FileNotFoundError):
        compiled.save(tmp_path / "missing" / "model.twp")
    with pytest.raises(ValueError, match=r"'\.ttnn' extension, or '\.twp'"):
        compiled.save(tmp_path / "model.bin")
    assert os.listdir(tmp_path) == ["model.twp"] and path.read_bytes() == whole


def test_what_is_no_program_file(path, tmp_path):
    with pytest.raises(FileNotFoundError, match="model.twp"):
        tilework.load(path)
    os.mkfifo(path)
    for other, cause in (
        (path, "not a file"),
        (tmp_path, "not a file"),
        (__file__, "not a Tilework"),
    ):
        with pytest.raises(ValueError, match=cause):
            tilework.load(other)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Large enough to be mapped. The table is read by each run, and the matrix only when packed."""
    path = tmp_path_factory.mktemp("large") / "large.twp"
    model, ids = nn.Sequential(nn.Embedding(9, 1024), nn.Linear(1024, 4096)), torch.tensor([8, 1])
    forge.compile(model, [ids]).save(path)
    return path, model, ids


def test_a_mapped_file_that_is_replaced_or_overwritten(large, path):
    original, model, ids = large
    shutil.copy(original, path)
    replaced = tilework.load(path)
    tilework.load(VERSION_1).save(path)
    assert_follows(model, replaced, ids)

    shutil.copy(original, path)
    loaded = tilework.load(path)
    os.utime(path, (1, 1))
    assert_follows(model, loaded, ids)
    with path.open("r+b") as file:
        file.seek(10_000)
        file.write(b"other weights")
    for _ in "changed", "cut short":
        with pytest.raises(ValueError, match="model.twp.* was overwritten"):
            loaded(ids)
        path.write_bytes(b"")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_packed_weights_leave_the_mapping(large):
    path, model, ids = large
    loaded = tilework.load(path)
    assert_follows(model, loaded, ids)
    after_name = Path("/proc/self/smaps").read_text().partition(str(path))[2]
    resident = int(after_name.partition("Rss:")[2].split()[0]) * 1024
    assert resident < path.stat().st_size / 3
