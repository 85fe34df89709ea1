"""Calling a compiled model: inputs, changing weights, threads and errors."""

import copy
import gc
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from compiling import Apply, assert_follows, assert_near, check, norm
from torch import nn

import forge
import tilework


@pytest.fixture
def model():
    return nn.Sequential(nn.Conv2d(3, 16, 3, bias=False), norm(16), nn.Conv2d(16, 4, 1)).eval()


@pytest.fixture
def image():
    return torch.randn(2, 3, 40, 40)


def test_inputs_may_have_any_strides(model, image):
    compiled = check(model, image.to(memory_format=torch.channels_last))
    spread = torch.randn(2, 3, 80, 41)[:, :, ::2, 1:]
    negated = torch.complex(image, image).conj().imag
    for other in (image, image.mT, image[:1].expand(2, -1, -1, -1), spread, negated):
        assert_follows(model, compiled, other)


def test_one_sample_for_two_inputs_does_not_merge_them():
    model, x = Apply(lambda a, b: a - b), torch.randn(5)
    assert_follows(model, forge.compile(model, [x, x]), x, torch.randn(5))


def test_outputs_belong_to_the_caller(image):
    compiled = check(lambda x: {"same": x, "none": None, "twice": [x * 2] * 2}, image)
    outputs = compiled(image)
    compiled(image + 1)
    assert len({tensor.data_ptr() for tensor in (image, *outputs)}) == 4
    assert_near(image * 2, outputs[2])


def test_a_wrong_call_says_what_was_expected(model, image):
    compiled = check(model, image)
    expected = r"float32 \[2, 3, 40, 40\]"
    with pytest.raises(ValueError, match=f"got 2 inputs, but the program takes 1.*{expected}"):
        compiled(image, image)
    with pytest.raises(ValueError, match=rf"input 0.*got float32 \[1, 3, 40, 40\].*{expected}"):
        compiled(image[:1])
    for dtype in ("bfloat16", "float64", "complex64"):
        with pytest.raises(ValueError, match=f"got {dtype}.*{expected}"):
            compiled(image.to(getattr(torch, dtype)))
    with pytest.raises(TypeError, match=f"ndarray.*{expected}"):
        compiled(image.numpy())
    with pytest.raises(ValueError, match="on the CPU"):
        compiled(image.to("meta"))
    assert_follows(model, compiled, image)


CHANGES = {
    "in place": lambda m: m[0].weight[3, 1, 1, 1].add_(5),
    "state dict": lambda m: m.load_state_dict({k: v + 1 for k, v in m.state_dict().items()}),
    "through data": lambda m: m[0].weight.data.mul_(2),
    "statistics through numpy": lambda m: m[1].running_mean.numpy().__setitem__(5, 3.0),
    "other strides": lambda m: setattr(m[0].weight, "data", m[0].weight.data.mT),
    "new data": lambda m: setattr(m[0].weight, "data", torch.randn(16, 3, 3, 3)),
    "new parameter": lambda m: setattr(m[0], "weight", nn.Parameter(m[0].weight.mT)),
    "new bias": lambda m: setattr(m[0], "bias", nn.Parameter(torch.randn(16))),
    "lost bias": lambda m: setattr(m[2], "bias", None),
    "new layer": lambda m: m.__setitem__(2, nn.Conv2d(16, 7, 1)),
    "added layer": lambda m: m.append(nn.ReLU()),
    "attribute": lambda m: setattr(m[1], "eps", 0.5),
    "tuple": lambda m: setattr(m[0], "stride", (2, 1)),
    "hook": lambda m: m[0].register_forward_hook(lambda layer, inputs, output: -output),
    "hook before": lambda m: m.register_forward_pre_hook(lambda layer, inputs: -inputs[0]),
    "own forward": lambda m: setattr(m[1], "forward", torch.tanh),
}


@pytest.mark.parametrize("change", CHANGES)
@torch.no_grad()
def test_changes_to_the_model_are_seen(model, image, change):
    compiled = check(model, image)
    CHANGES[change](model)
    gc.collect()
    assert_follows(model, compiled, image)


class Holder(nn.Module):
    """Keeps tensors elsewhere than in parameters and buffers of its own."""

    def __init__(self):
        super().__init__()
        self.terms = nn.ParameterList([torch.randn(4)])
        self.nested = {"factors": ([torch.randn(4)],)}
        self.mask = None

    def forward(self, x):
        x = sum(self.terms, x) * self.nested["factors"][0][0] * getattr(self, "extra", 1)
        return x if self.mask is None else x * self.mask


HOLDER_CHANGES = {
    "longer parameter list": lambda m: m.terms.append(torch.randn(4)),
    "item of a list": lambda m: m.nested["factors"][0].__setitem__(0, torch.randn(4)),
    "item of a dict": lambda m: m.nested.update(factors=[[torch.randn(4)]]),
    "tensor for None": lambda m: setattr(m, "mask", torch.randn(4)),
    "new buffer": lambda m: m.register_buffer("extra", torch.randn(4)),
}


@pytest.mark.parametrize("change", HOLDER_CHANGES)
def test_tensors_in_containers_and_attributes_are_followed(change):
    model, x = Holder(), torch.randn(4)
    compiled = check(model, x)
    HOLDER_CHANGES[change](model)
    assert_follows(model, compiled, x)


def test_another_compile_or_a_new_weight_does_not_cause_a_new_trace():
    model, x = Holder(), torch.randn(4)
    compiled = check(model, x)
    timings = compiled.program.timings
    check(model, torch.randn(2, 4))
    model.terms[0] = torch.randn(4)
    assert_follows(model, compiled, x)
    assert compiled.program.timings is timings


def test_channels_last_weights_are_followed(model, image):
    compiled = check(model.to(memory_format=torch.channels_last), image)
    model[0].weight.data.neg_()
    assert_follows(model, compiled, image)


@torch.no_grad()
def test_a_single_element_of_a_large_weight_is_seen_by_its_version_or_by_a_refresh():
    model, x = nn.Linear(300, 300), torch.ones(1, 300)
    compiled = check(model, x)
    model.weight[5, 17] = -30
    assert_follows(model, compiled, x)
    model.weight.data[17, 17] = 50
    compiled.refresh_weights()
    assert_follows(model, compiled, x)


def test_weights_made_in_inference_mode(image):
    with torch.inference_mode():
        model = nn.Conv2d(3, 4, 3)
        compiled = check(model, image)
        model.weight.mul_(3)
        assert_follows(model, compiled, image)


def test_tied_weights_may_be_untied():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), torch.randn(2, 4)
    for untied in model:
        model[1].weight = model[0].weight
        compiled = check(model, x)
        untied.weight = nn.Parameter(torch.randn(4, 4))
        assert_follows(model, compiled, x)


def test_a_weight_of_another_type_is_named(model, image):
    compiled = check(model, image)
    model.bfloat16()
    with pytest.raises(ValueError, match=r"'0\.weight' is now bfloat16.*compile again"):
        compiled(image)
    assert_follows(model.float(), compiled, image)


def test_training_mode_is_left_at_compile_time_and_followed_later(model, image):
    with pytest.warns(UserWarning, match=r"called eval\(\)"):
        compiled = forge.compile(model.train(), [image])
    assert_follows(model, compiled, image)
    twin = copy.deepcopy(model.train())
    assert_follows(twin, compiled, image)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    assert_follows(model.eval(), compiled, image)


@torch.no_grad()
def test_data_may_be_read_and_changed_but_not_assigned():
    class Scale(nn.Linear):
        def forward(self, x):
            y = x * self.weight.data
            y.data.add_(1)
            return y

    def assign(x):
        y = x * 2
        y.data = y + 1
        return y

    model, x = Scale(3, 3), torch.randn(3)
    compiled = check(model, x)
    model.weight = nn.Parameter(torch.randn(3, 3))
    assert_follows(model, compiled, x)
    with pytest.raises(NotImplementedError, match=r"assigning to a tensor's \.data"):
        check(assign, x)


def test_a_model_without_weights_is_planned_and_one_too_large_is_refused():
    with torch.device("meta"):
        small, x = nn.Linear(32768, 32768), torch.empty(1, 32768)
        large = nn.Sequential(*(nn.Linear(32768, 32768) for _ in range(4)))
    compiled = forge.compile(small, [x])
    assert compiled.program.memory().dram_peak >= 4 * 2**30
    with pytest.raises(ValueError, match="weight 'weight'.*meta"):
        compiled(torch.zeros(1, 32768))
    with pytest.raises(tilework.OutOfMemory, match="DRAM"):
        forge.compile(large, [x])


def test_memory_says_how_many_steps_are_estimates(model, image):
    assert check(model, image).program.memory().estimated_steps == 0
    assert check(lambda x: x.logcumsumexp(1).relu(), image).program.memory().estimated_steps == 1


def test_pytorch_only_carries_tensors(model, image):
    compiled = check(model, image)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as watch:
        compiled(image)
    assert {event.name for event in watch.events() if "aten::" in event.name} == {"aten::empty"}


def test_calls_from_several_threads(model, image):
    programs = [check(model, image), check(model, image)]
    images = [image + i for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: programs[i % 2](images[i])[0], range(40)))
    for given, result in zip(images, results, strict=True):
        assert_near(model(given), result)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_call(model, image):
    compiled = check(model, image)
    expected = compiled(image)[0].numpy()
    child = os.fork()
    if child == 0:
        os._exit(0 if (compiled(image)[0].numpy() == expected).all() else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_waits_for_a_call_in_another_thread(model, image):
    compiled, inside = check(model, image), threading.Event()

    def linger(layer, inputs):
        inside.set()
        time.sleep(0.1)

    # The new hook is traced in the next call.
    model.register_forward_pre_hook(linger)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(compiled, image)
        assert inside.wait(60)
        child = os.fork()
        if child == 0:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            try:
                os._exit(0 if compiled(image)[0].shape == (2, 4, 38, 38) else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert_near(model(image), call.result()[0])


def test_a_fork_lets_a_call_take_more_locks():
    script = """
import os, threading, time
from tilework._fork_guard import new_lock

locks, inside = [new_lock() for _ in range(8)], threading.Event()

def call():
    with locks[0]:
        inside.set()
        time.sleep(0.1)
        for lock in [*locks, new_lock()]:
            with lock:
                pass

threading.Thread(target=call).start()
inside.wait()
if os.fork() == 0:
    os._exit(0 if all(lock.acquire(blocking=False) for lock in locks) else 1)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_denormals_survive_a_call(model, image):
    check(model, image)
    assert (torch.tensor(1e-38) / 100).item() > 0


@pytest.mark.parametrize(
    ("variable", "phrase"),
    [("TILEWORK_ISA", "scalar"), ("TILEWORK_THREADS", "1 to 256"), ("TILEWORK_LOG", "ops")],
)
def test_a_mistyped_setting_lists_the_valid_values(variable, phrase):
    script = "import sys, tilework; assert 'torch' not in sys.modules; tilework.settings()"
    environment = os.environ | {variable: "fast"}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    message = result.stderr.decode().splitlines()[-1]
    assert message.startswith("ValueError") and variable in message and phrase in message
