"""Ctrl-C at every point of a call. What is interrupted must be right when it is called again."""

import contextlib
import itertools
import os
import re
import signal
import sys
import threading
from pathlib import Path

import pytest
import torch
from compiling import assert_follows, assert_near, check
from torch import nn
from ttnn_support import stored, tiled

import forge
import tilework
import torch_ttnn
import ttnn
from tilework._files import replacing

OURS = re.compile(
    re.escape(str(Path(tilework.__file__).parents[1])) + "/(tilework|forge|ttnn|torch_ttnn)/"
)


def is_interrupted(action, point, places=OURS):
    """Python raises KeyboardInterrupt where a function starts and where one in C returns."""
    points = itertools.count()

    def watch(frame, event, _):
        if places.search(frame.f_code.co_filename) and event != "c_call" and next(points) == point:
            raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return next(points) > point  # it was raised in a finalizer


def at_each_point(before, action, after, places=OURS):
    for point in itertools.count():
        before()
        was_interrupted = is_interrupted(action, point, places)
        after()
        if not was_interrupted:
            assert point > 5
            return


def through_dynamo(model, x):
    compiled = torch.compile(model, backend=torch_ttnn.backend)
    call = torch.no_grad()(lambda x: [compiled(x)])
    call(x)
    return call


pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.mark.parametrize("is_undone", [False, True])
@pytest.mark.parametrize("compile_model", [check, through_dynamo])
def test_while_new_weights_are_bound(compile_model, is_undone):
    model, x = nn.Linear(4, 4), torch.randn(2, 4)
    compiled, former = compile_model(model, x), []

    def change():
        former[:] = [model.weight.data]
        model.weight.data = torch.randn(4, 4)

    def look():
        if is_undone:
            model.weight.data = former[0]
        assert_follows(model, compiled, x)

    at_each_point(change, lambda: compiled(x), look)


def test_while_a_changed_module_is_compiled_again():
    model, x = nn.LeakyReLU(), torch.randn(8)
    compiled = check(model, x)

    def change():
        model.negative_slope += 1

    def look():
        assert_follows(model, compiled, x)

    at_each_point(change, lambda: compiled(x), look, re.compile("module_program"))


def test_in_a_training_step():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh()), torch.randn(2, 4)
    compiled = forge.compile(model, [x], training=True)

    def step(x):
        model.zero_grad()
        compiled(x)[0].square().sum().backward()
        compiled.backward()

    def change():
        model[0].weight.data = torch.randn(4, 4)

    def look():
        with contextlib.suppress(RuntimeError):
            compiled.backward()  # of a pass that has its gradients and still waits
        step(x)
        expected = torch.autograd.grad(model(x).square().sum(), model[0].weight)
        assert_near(expected[0], model[0].weight.grad)

    at_each_point(change, lambda: step(x + 1), look)


def test_in_eager_ops(device):
    def compute():
        x = tiled(torch.ones(2, 2), device, memory_config=ttnn.L1_MEMORY_CONFIG)
        return stored(ttnn.matmul(x, x) + 1)

    def look():
        assert ttnn._ttnn.reports.get_buffers(device) == []
        assert compute().tolist() == [[3, 3], [3, 3]]

    at_each_point(lambda: None, compute, look)


def test_while_a_folder_is_replaced(tmp_path):
    def write():
        with replacing(tmp_path / "folder") as new:
            new.mkdir()
            (new / "file").write_text("whole")

    def look():
        assert (tmp_path / "folder" / "file").read_text() == "whole"

    at_each_point(write, write, look, re.compile("_files|pathlib"))


def test_a_signal_during_a_call_in_c_is_raised_when_it_returns():
    model, x = nn.Linear(512, 512), torch.randn(512, 512)
    compiled, has_begun = check(model, x), threading.Event()

    def press():
        has_begun.wait()  # and then for the GIL, which a run gives up
        os.kill(os.getpid(), signal.SIGINT)

    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            has_begun.set()
            while True:
                compiled(x)
    finally:
        signal.signal(signal.SIGINT, former)
    assert_follows(model, compiled, x)
