"""The twrun command, and the .npy files that it and the tilework command read."""

import os
import resource
import shutil
import subprocess
from pathlib import Path

import numpy
import pytest
import torch
from compiling import Apply

import forge
import tilework
from tilework._cli.main import main

BUILDS = [os.environ.get("TILEWORK_TEST_BUILD", ""), *Path(__file__).parents[2].glob("build*")]
SEARCHED = os.pathsep.join([*map(os.path.abspath, BUILDS), os.environ["PATH"]])
TWRUN = shutil.which("twrun", path=SEARCHED)
X = numpy.arange(24, dtype="float32").reshape(2, 3, 4) - 5.5


def twrun(*words, **options):
    assert TWRUN, "twrun is not built"
    return subprocess.run([TWRUN, *words], capture_output=True, text=True, **options)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["twrun", "tilework run"])
def run(request, capsys):
    """Gives the exit status and the errors of either command."""

    def either(*words):
        if request.param == "twrun":
            result = twrun("m.twp", *words, "-o", "out/deep")
            return result.returncode, result.stderr
        return main(["run", "m.twp", *words, "-o", "out/deep"]), capsys.readouterr().err

    return either


def save_echo(*samples):
    """A program that gives its inputs back, made without the time that torch.export takes."""
    graph = tilework._C.Graph()
    for index, (dtype, shape) in enumerate(samples):
        graph.add_output(graph.add_input(f"x{index}", (dtype, shape)))
    tilework.Program(tilework._C.Program(graph, tilework._C.Weights(), None)).save("m.twp")


def output(index=0):
    return numpy.load(f"out/deep/output{index}.npy")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", ["<C", ">C", "<F", ">F"])
def test_npy_files_as_numpy_writes_them(run, version, order):
    dtypes = ["float32", "float16", "int64", "int32", "int16", "int8", "uint8", "uint16", "bool"]
    arrays = [(X + 5.5).astype(dtype) for dtype in dtypes]
    arrays += [X[1, 1, 1, ...], X[:, :0], X[0, 0], numpy.arange(6000).reshape(3000, 2)]
    save_echo(*((array.dtype.name, array.shape) for array in arrays))
    for index, array in enumerate(arrays):
        with open(f"{index}.npy", "wb") as file:
            stored = array.astype(array.dtype.newbyteorder(order[0]), order=order[1])
            numpy.lib.format.write_array(file, stored, version)
    assert run(*(f"{index}.npy" for index in range(len(arrays))))[0] == 0
    for index, array in enumerate(arrays):
        numpy.testing.assert_array_equal(output(index), array, strict=True)
    assert len(os.listdir("out/deep")) == len(arrays)


def test_float32_stands_for_bfloat16(run):
    save_echo(("bfloat16", (2000,)))
    x = torch.randn(2000)
    numpy.save("x.npy", x)
    assert run("x.npy")[0] == 0
    numpy.testing.assert_array_equal(output(), x.bfloat16().float().numpy(), strict=True)


@pytest.mark.parametrize(
    ("given", "wanted", "refusal"),
    [
        (numpy.float64([0.1, -1e300]), "float32", None),
        (numpy.int32([7, -(2**31)]), "int64", None),
        (numpy.uint64([7, 2**40]), "float32", None),
        (numpy.int64([0, 1]), "bool", None),
        (numpy.int64([1, 2]), "bool", "does not fit bool"),
        (numpy.int64([1, -1]), "uint8", "does not fit uint8"),
        (numpy.uint64([1, 2**63]), "int64", "9223372036854775808"),
        (numpy.float32([1, 2]), "int64", "takes int64"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_another_dtype_needs_cast(run, given, wanted, refusal):
    save_echo((wanted, (2,)))
    numpy.save("x.npy", given)
    status, errors = run("x.npy")
    assert status == 1 and given.dtype.name in errors and not os.path.exists("out")
    status, errors = run("x.npy", "--cast")
    if refusal:
        assert status == 1 and refusal in errors
    else:
        numpy.testing.assert_array_equal(output(), given.astype(wanted), strict=True)


def test_bad_input_files_are_named(run):
    save_echo(("float32", X.shape))
    numpy.save("whole.npy", X)
    whole = Path("whole.npy").read_bytes()
    numpy.save("objects.npy", numpy.array([{}], object))
    numpy.save("complex.npy", X.astype("complex64"))
    numpy.save("records.npy", numpy.zeros(2, [("a", "f4")]))
    numpy.save("flat.npy", X.ravel())
    numpy.savez("zipped", X)
    Path("huge.npy").write_bytes(
        whole.replace(b"(2, 3, 4), }" + b" " * 9, b"(2, 3, 4000000000), }")
    )
    Path("short.npy").write_bytes(whole[:-1])
    causes = {"objects.npy": "objects", "short.npy": "cut short", "flat.npy": "[24]"}
    for size in 0, 5, 9, 40:
        Path(f"cut{size}.npy").write_bytes(whole[:size])
    for name in {"missing.npy", *os.listdir()} - {"whole.npy"}:
        status, errors = run(name)
        assert status == 1 and name in errors and causes.get(name, "") in errors
    status, errors = run("whole.npy", "whole.npy")
    assert status != 0 and "x0 (float32 [2, 3, 4])" in errors
    assert not os.path.exists("out")


def test_info_bench_and_seeds():
    function = Apply(lambda table, ids: table[ids] + torch.rand(4))
    forge.compile(function, [torch.ones(3, 4), torch.tensor([1])]).save("m.twp")
    info = twrun("m.twp", "--info", "--card", "p150").stdout
    assert "input 1     int64 [1]" in info and "output 0    float32 [1, 4]" in info
    assert "p150" in info and "DRAM peak" in info
    bench = twrun("--bench", "m.twp", "--seconds", "0.01", "--threads", "2")
    assert bench.returncode == 0 and "median of" in bench.stdout and "threads     2" in bench.stdout

    numpy.save("table.npy", X[0])
    numpy.save("ids.npy", [2])
    draws = []
    for seed in "1", "2", "1":
        twrun("m.twp", "table.npy", "ids.npy", "-o", "out/deep", "--seed", seed, check=True)
        draws.append(output().tolist())
    assert draws[0] == draws[2] != draws[1]
    numpy.save("ids.npy", [3])
    failed = twrun("m.twp", "table.npy", "ids.npy", "-o", "other")
    assert failed.returncode == 1 and "range" in failed.stderr and not os.path.exists("other")


@pytest.mark.parametrize(
    ("words", "status", "phrase"),
    [
        ("--help", 0, "--bench"),
        ("--version", 0, tilework.__version__),
        ("", 2, "name a program file"),
        ("m.twp x.npy", 2, "-o FOLDER"),
        ("m.twp --fast", 2, "--fast is not an option"),
        ("m.twp x.npy -o", 2, "-o needs a value"),
        ("m.twp --bench --threads 0", 2, "--threads must be"),
        ("m.twp --info --card n1", 1, "one of n150"),
        ("x.npy --info", 1, "not a Tilework program file"),
        ("m.twp x.npy -o x.npy", 1, "Not a directory"),
    ],
)
def test_exit_statuses(words, status, phrase):
    save_echo(("float32", X.shape))
    numpy.save("x.npy", X)
    result = twrun(*words.split())
    assert result.returncode == status and phrase in (result.stderr if status else result.stdout)


def test_a_program_that_does_not_fit(monkeypatch):
    monkeypatch.setenv("TILEWORK_CARD", "none")
    save_echo(("float32", (2**16, 2**16)))
    assert twrun("m.twp", "--info").returncode == 0
    result = twrun("m.twp", "--info", "--card", "n150")
    assert result.returncode == 3 and "does not fit the n150" in result.stderr


def test_a_full_disk_leaves_no_file():
    save_echo(("float32", X.shape))
    numpy.save("x.npy", X)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150, 150))

    result = twrun("m.twp", "x.npy", "-o", "out", preexec_fn=limit)
    assert result.returncode == 1 and "output0.npy" in result.stderr and not os.listdir("out")
