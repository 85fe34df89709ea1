"""Full disks, kills, forks and lifetimes. docs/reliability.md lists the tests of other faults."""

import contextlib
import gc
import itertools
import os
import resource
import signal
import sys
import threading

import pytest
import torch
from compiling import assert_near, check
from torch import nn
from torch.utils.data import DataLoader
from ttnn_support import stored, tiled

import tilework
import ttnn
from ttnn.model_preprocessing import preprocess_model_parameters

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def in_a_child(action):
    """Its exit code, or minus its signal. SIGALRM stands for a hang."""
    child = os.fork()
    if child == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.fixture
def savers(device, tmp_path):
    """Each writes more than 2,000 bytes, over what its last call wrote."""
    model, x = nn.Linear(64, 64), torch.ones(1, 64)
    compiled, tensor = check(model, x), tiled(torch.ones(64, 64), device)
    with tilework.record() as run:
        compiled(x)

    versions = itertools.count()

    def cache():
        with (
            ttnn.manage_config("enable_model_cache", True),
            ttnn.manage_config("model_cache_path", tmp_path),
        ):
            preprocess_model_parameters(
                model_name="m", version=str(next(versions)), initialize_model=lambda: model
            )

    return {
        "program": lambda: compiled.save(tmp_path / "model.twp"),
        "tensor": lambda: ttnn.dump_tensor(tmp_path / "a.tensorbin", tensor),
        "report": lambda: run.save_html(tmp_path / "report.html"),
        "visualizer": lambda: run.save_visualizer(tmp_path / "visualizer"),
        "cache": cache,
        "script": lambda: compiled.program.to_python(tmp_path / str(len(os.listdir(tmp_path)))),
    }


each_saver = pytest.mark.parametrize(
    "kind", ["program", "tensor", "report", "visualizer", "cache", "script"]
)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@contextlib.contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@each_saver
def test_a_full_disk_is_named_and_leaves_what_was_there(savers, kind, tmp_path):
    savers[kind]()
    before, descriptors = contents(tmp_path), len(os.listdir("/dev/fd"))
    # Upstream's tensor files raise RuntimeError.
    error = RuntimeError if kind in ("tensor", "cache") else OSError
    with pytest.raises(error, match="File too large|disk"), room_for(2000):
        savers[kind]()
    assert contents(tmp_path) == before and len(os.listdir("/dev/fd")) <= descriptors


@each_saver
def test_a_kill_in_the_middle_of_a_save_leaves_what_was_there(savers, kind, tmp_path):
    def die_while_writing():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with room_for(2000):
            savers[kind]()

    savers[kind]()
    before = contents(tmp_path)
    assert in_a_child(die_while_writing) == -signal.SIGXFSZ
    after = contents(tmp_path)
    assert before.items() <= after.items()
    drafts = [path for path in after.keys() - before.keys() if path.is_file()]
    assert all(".tilework-" in str(path) for path in drafts)
    if kind in ("program", "tensor") and has_nameless_files(tmp_path):
        assert not drafts
    savers[kind]()


def has_nameless_files(folder):
    with contextlib.suppress(OSError):
        return sys.platform == "linux" and not os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    return False


def test_a_fork_waits_for_an_op_in_another_thread(device):
    x, is_over = tiled(torch.ones(512, 512), device), threading.Event()

    def keep_busy():
        while not is_over.is_set():
            ttnn.matmul(x, x)

    def compute():
        assert ttnn.sum(ttnn.matmul(x, x)[0, :2]).item() == 1024

    thread = threading.Thread(target=keep_busy)
    thread.start()
    try:
        assert all(in_a_child(compute) == 0 for _ in range(5))
    finally:
        is_over.set()
        thread.join()


def test_the_workers_of_a_data_loader_use_what_their_parent_made(device):
    model, rows = nn.Linear(256, 256), torch.randn(4, 256, 256)
    compiled, weight = check(model, rows[0]), tiled(torch.eye(256), device)
    ttnn.matmul(weight, weight)  # both have now run on the parent's threads

    def collate(batch):
        return compiled(batch[0])[0], stored(ttnn.add(tiled(batch[0], device), weight))

    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
    loader = DataLoader(rows, collate_fn=collate, **options)
    for given, (result, total) in zip(rows, loader, strict=True):
        assert_near(model(given), result)
        assert_near(given + torch.eye(256), total)


def test_a_tensor_outlives_its_device_and_leaves_the_next_one_alone():
    device = ttnn.open_device(device_id=0)
    old = tiled(torch.ones(2), device)
    on_host = ttnn.from_device(old)
    ttnn.close_device(device)
    del device
    gc.collect()

    device = ttnn.open_device(device_id=0)
    try:
        new = tiled(torch.zeros(2), device)
        for use in stored, ttnn.neg, lambda x: ttnn.add(new, x):
            with pytest.raises(RuntimeError, match="closed|same device"):
                use(old)
        ttnn.deallocate(old)
        del old
        assert stored(new).tolist() == [0, 0] and stored(on_host).tolist() == [1, 1]
    finally:
        ttnn.close_device(device)


def test_a_program_outlives_its_module():
    model, x = nn.Embedding(4, 4), torch.tensor([1, 3])
    program, expected = check(model, x).program, model(x).detach()
    del model
    gc.collect()
    assert torch.equal(program(x)[0], expected)
