import importlib.util
import inspect
import itertools
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ttnn
from tilework import _C
from ttnn import _missing

ROOT = Path(__file__).parents[2]


def test_a_name_that_only_upstream_has_says_so():
    for dotted in _missing.upstream_only():
        module, _, name = dotted.rpartition(".")
        assert not hasattr(sys.modules[module], name), f"take {dotted} out of _missing.txt"
        with pytest.raises(
            AttributeError, match=f"^{dotted} is not implemented .* upstream has it"
        ):
            getattr(sys.modules[module], name)
    assert {"ttnn.dram_prefetcher", "ttnn.tracer.TracedTensor"} <= _missing.upstream_only()


def test_a_mistyped_name_gets_suggestions():
    with pytest.raises(AttributeError, match=r"no attribute 'sofmax'; did you mean ttnn\.softmax"):
        _ = ttnn.sofmax
    with pytest.raises(AttributeError, match=r"did you mean ttnn\.device\.is_blackhole"):
        _ = ttnn.device.is_black_hole


def test_every_public_class_and_callable_is_documented():
    modules = ttnn, ttnn.experimental, ttnn.transformer, ttnn.kv_cache, ttnn.prim
    bare = [
        f"{module.__name__}.{name}"
        for module in modules
        for name, value in vars(module).items()
        if not name.startswith("_") and callable(value) and not value.__doc__
    ]
    assert bare == []
    assert "dim" in inspect.signature(ttnn.softmax).parameters


USER_SCRIPT = """\
import ttnn
device = ttnn.open_device(device_id=0)
x = ttnn.ones([2, 2], ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
config = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi2)
ttnn.softmax(x, -1, memory_config=ttnn.L1_MEMORY_CONFIG, compute_kernel_config=config, cq_id=0)
ttnn.experimental.typecast(x + 1, ttnn.float32)
ttnn.softmax(x, dimension=1)
ttnn.relu("x")
ttnn.sofmax(x)
config.math_fidelity = 2
"""


@pytest.mark.skipif(not importlib.util.find_spec("mypy"), reason="needs mypy")
def test_the_stubs_let_mypy_find_mistakes(tmp_path):
    package = tmp_path / "ttnn"
    for source in (ROOT / "python" / "ttnn").rglob("*.py"):
        link = package / source.relative_to(ROOT / "python" / "ttnn")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(source)
    subprocess.run([sys.executable, ROOT / "tools" / "write_ttnn_stubs.py", package], check=True)
    (tmp_path / "user.py").write_text(USER_SCRIPT)
    options = ["--follow-imports=silent", "--no-site-packages", "--cache-dir=/dev/null"]
    command = [sys.executable, "-m", "mypy", *options, "user.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    faulty = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    assert faulty == {7, 8, 9, 10}, report


# The types of schemas that take every value of others.
WIDER = {
    "AnyTensor": {"Tensor"},
    "Tensor": {"AnyTensor"},  # where a tensor lies is checked after the overload is chosen
    "TensorOrScalar": {"Tensor", "AnyTensor", "float", "int", "size", "bool"},
    "float": {"int", "size", "bool"},
    "int": {"size", "bool"},
    "bool": {"int", "size"},
}


def parameters_of(schema):
    by_position, _, by_name = schema.partition("*")
    pattern = r"(\w+)(\[\])?(\?)? ([\w|]+)(=?)"
    return re.findall(pattern, by_position), re.findall(pattern, by_name)


def takes_as_much(first, second):
    """Of two parameters. Their names are left out: users pass most operands by position."""
    kind, is_list, takes_none, _, has_default = first
    return (
        (kind == second[0] or second[0] in WIDER.get(kind, ()))
        and is_list >= second[1]
        and takes_none >= second[2]
        and has_default >= second[4]
    )


def hides(first, second):
    (ordered, named), (other_ordered, other_named) = parameters_of(first), parameters_of(second)
    rest = {parameter[3]: parameter for parameter in ordered[len(other_ordered) :] + named}
    pairs = [*zip(ordered, other_ordered, strict=False)]
    pairs += [(rest.pop(other[3]), other) for other in other_named if other[3] in rest]
    return (
        len(pairs) == len(other_ordered + other_named)
        and all(takes_as_much(*pair) for pair in pairs)
        and all(has_default for *_, has_default in rest.values())
    )


def test_every_overload_can_be_reached_and_is_documented():
    assert hides("Tensor x, float[] y, *, bool z=False", "Tensor x, int y")
    assert not hides("Tensor x, int y", "Tensor x, float y")
    for name in _C.ttnn_ops():
        schemas, docs = zip(*_C.ttnn_overloads(name), strict=True)
        assert all(docs), name
        for first, second in itertools.combinations(schemas, 2):
            assert not hides(first, second), f"{name}({second}) never runs"
