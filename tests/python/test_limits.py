"""Input past a limit of docs/reliability.md is refused before memory is spent on it."""

import contextlib
import os
import resource
import struct
import sys
from pathlib import Path

import pytest
import torch
from compiling import check

import forge
import tilework
import ttnn
from tilework import _C

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="others ignore RLIMIT_AS")
VERSION_1 = Path(__file__).parent / "data" / "version1.twp"
ONE = torch.ones(1)


@contextlib.contextmanager
def room_for(size):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


@pytest.fixture
def x(monkeypatch):
    """On a card that sets no limits of its own, with the threads and imports of a first call."""
    monkeypatch.setenv("TILEWORK_CARD", "none")
    check(torch.neg, ONE)
    device = ttnn.open_device(device_id=0)
    yield ttnn.ones([32, 32], ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
    ttnn.close_device(device)


RANK, SIZE, HOST = "(limit|rank) (is|of) 8", r"limit of 2\^44 elements", "the host has no room"
PAST_A_LIMIT = {
    "rank of a new tensor": (lambda x: ttnn.ones([1] * 9), RANK),
    "rank from torch": (lambda x: ttnn.from_torch(torch.ones([1] * 9)), RANK),
    "rank of a result": (lambda x: ttnn.reshape(x, [1] * 8 + [1024]), RANK),
    "rank of an input": (lambda x: check(torch.neg, torch.ones([1] * 9)), RANK),
    "rank in a graph": (lambda x: check(lambda x: x.view([1] * 9).neg().view(1), ONE), RANK),
    "size of a new tensor": (lambda x: ttnn.ones([2**23, 2**22], device=x.device()), SIZE),
    "size that overflows": (lambda x: ttnn.ones([2**32 - 1] * 4), SIZE),
    "size from torch": (lambda x: ttnn.from_torch(ONE.expand(2**23, 2**22)), SIZE),
    "size of a result": (lambda x: ttnn.repeat(x, [2**20, 2**20]), SIZE),
    "size in a graph": (lambda x: check(lambda x: x.expand(2**23, 2**22).neg(), ONE), SIZE),
    "concatenation": (lambda x: ttnn.concat([x] * 4097, 0), "1 to 4096 tensors"),
    "split": (lambda x: ttnn.split(ttnn.ones([2**17], device=x.device()), 1, 0), "limit of 65536"),
    "threads": (lambda x: tilework.configure(threads=257), "from 1 to 256"),
    "host for a tensor": (lambda x: ttnn.ones([2**16, 2**16], device=x.device()), HOST),
    "host for a program": (
        lambda x: check(lambda x: x.expand(2**16, 2**16).cumsum(0).sum(), ONE),
        HOST,
    ),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_call_past_a_limit(x, case):
    action, phrase = PAST_A_LIMIT[case]
    errors = MemoryError if phrase == HOST else (RuntimeError, ValueError)
    with pytest.raises(errors, match=phrase), room_for(256 << 20):
        action(x)
    assert ttnn.sum(x).item() == 1024


def test_a_tensor_at_the_limits_can_be_planned(x):
    shape = [2] * 6 + [2**19] * 2
    with room_for(256 << 20), tilework.dry_run():
        tensor = ttnn.empty(shape, ttnn.bfloat16, ttnn.TILE_LAYOUT, x.device())
        assert ttnn.neg(tensor).volume() == 2**44
        program = forge.compile(torch.nn.ReLU(), [torch.empty(shape, device="meta")]).program
    assert program.memory().dram_peak >= 4 * 2**44


def test_a_graph_stops_growing_at_its_limit():
    graph = _C.Graph()
    x = graph.add_input("x", ("float32", (1024,)))
    with pytest.raises(ValueError, match="limit of 1048576 tensors"), room_for(2 << 30):
        for count in range(1025):  # noqa: B007
            (x,) = graph.add_op("neg", {"self": {"value": x}}, 1)
            graph.add_op("split", {"self": {"value": x}, "split_size": 1}, 1024)
    assert count == 1023


def sparse_file(path, start):
    path.write_bytes(start)
    os.truncate(path, 1 << 36)
    return path


@pytest.mark.parametrize("start, phrase", [(b"other", "not a Tilework"), (None, "past its end")])
def test_a_huge_file_is_judged_by_its_header(tmp_path, start, phrase):
    path = sparse_file(tmp_path / "a.twp", start or VERSION_1.read_bytes())
    with pytest.raises(ValueError, match=phrase):
        tilework.load(path)
    with pytest.raises(MemoryError, match="Cannot map"), room_for(64 << 20):
        tilework.load(path)


@pytest.mark.parametrize("offset, value", [(32, 2**20 + 1), (40, 2**26 + 1)])
def test_a_program_file_that_claims_too_much(tmp_path, offset, value):
    whole = bytearray(VERSION_1.read_bytes())
    struct.pack_into("<Q", whole, offset, value)
    (tmp_path / "a.twp").write_bytes(whole)
    with pytest.raises(ValueError, match="past the limits"), room_for(64 << 20):
        tilework.load(tmp_path / "a.twp")


def test_a_tensor_file_that_claims_too_much(tmp_path):
    path = sparse_file(tmp_path / "a.tensorbin", struct.pack("<Q", 2**20 + 1))
    with pytest.raises(RuntimeError, match="header size is too large"), room_for(64 << 20):
        ttnn.load_tensor(path)
