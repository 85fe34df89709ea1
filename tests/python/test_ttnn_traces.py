import contextlib

import pytest
import torch
from ttnn_support import assert_near, random, stored, tiled

import tilework
import ttnn
from ttnn._ttnn import reports

pytestmark = pytest.mark.filterwarnings("error::tilework.PortabilityWarning")


@pytest.fixture
def device_params():
    return {"trace_region_size": 1 << 20, "l1_small_size": 32768, "num_command_queues": 2}


@pytest.fixture
def device(device_params):
    with ttnn.create_mesh_device(**device_params) as opened:
        yield opened


@contextlib.contextmanager
def capture(device):
    trace = ttnn.begin_trace_capture(device, cq_id=0)
    try:
        yield lambda: ttnn.execute_trace(device, trace, cq_id=0, blocking=False)
    finally:
        ttnn.end_trace_capture(device, trace, cq_id=0)


def refill(tensor, **options):
    host, values = random(None, *tensor.shape, dtype=tensor.dtype, layout=tensor.layout)
    ttnn.copy_host_to_device_tensor(host, tensor, **options)
    return values


def test_a_replay_computes_what_the_calls_would_into_the_same_buffer(device):
    def model():
        hidden = ttnn.matmul(x, weight, memory_config=ttnn.L1_MEMORY_CONFIG)
        joined = ttnn.concat([ttnn.softmax(hidden, dim=-1), ttnn.gelu(hidden)], dim=0)
        ttnn.deallocate(hidden)
        return ttnn.reshape(joined, [1, 80, 50])[:, 3:70]

    (x, _), (weight, _) = random(device, 40, 70), random(device, 70, 50)
    model()
    with capture(device) as execute:
        output = model()
    buffers = reports.get_buffers(device)
    for _ in range(3):
        refill(x)
        execute()
        assert reports.get_buffers(device) == buffers
        assert torch.equal(stored(output), stored(model()))


SHARDED = ttnn.create_sharded_memory_config(
    [64, 32], ttnn.CoreGrid(y=1, x=2), ttnn.ShardStrategy.HEIGHT
)


@pytest.mark.parametrize("memory", [ttnn.L1_MEMORY_CONFIG, SHARDED])
@pytest.mark.parametrize("is_made_before", [False, True])
def test_a_traced_reallocation_keeps_the_values(device, memory, is_made_before):
    x, values = random(device, 64, 32)
    x = ttnn.to_memory_config(x, memory)
    placed = ttnn.neg(x)
    if not is_made_before:
        ttnn.reallocate(placed)
    with capture(device) as execute:
        moved = ttnn.reallocate(placed if is_made_before else ttnn.neg(x))
    for _ in range(2):
        execute()
        assert torch.equal(stored(moved), -values)


def test_a_convolution_with_prepared_weights_is_traced(device):
    x, _ = random(device, 1, 1, 64, 16, layout=ttnn.ROW_MAJOR_LAYOUT)
    options = {"input_tensor": x, "device": device, "in_channels": 16, "out_channels": 32}
    options |= {"batch_size": 1, "input_height": 8, "input_width": 8, "kernel_size": (3, 3)}
    options |= {"stride": (1, 1), "padding": (1, 1), "return_weights_and_bias": True}
    weight = ttnn.from_torch(torch.randn(32, 16, 3, 3), ttnn.bfloat16)
    weight = ttnn.conv2d(weight_tensor=weight, **options)[1][0]
    with capture(device) as execute:
        output, _ = ttnn.conv2d(weight_tensor=weight, **options)
    refill(x)
    execute()
    assert torch.equal(stored(output), stored(ttnn.conv2d(weight_tensor=weight, **options)[0]))


def test_an_op_in_place_takes_effect_once_per_replay_and_not_in_the_capture(device):
    counter = tiled(torch.zeros(3), device)
    ttnn.add_(counter, 1)
    with capture(device) as execute:
        ttnn.add_(counter, 1)
    assert stored(counter).tolist() == [1] * 3
    execute()
    execute()
    assert stored(counter).tolist() == [3] * 3


def test_an_input_is_found_by_its_address(device):
    x, _ = random(device, 64, 64, memory_config=ttnn.L1_MEMORY_CONFIG)
    spec, address = x.spec, x.buffer_address()
    ttnn.neg(x)
    with capture(device) as execute:
        output = ttnn.neg(x)
        ttnn.deallocate(x)
        x = ttnn.allocate_tensor_on_device(spec, device)
    assert x.buffer_address() == address
    values = refill(x)
    for _ in range(2):
        execute()
        assert_near(output, -values)
    ttnn.deallocate(x)
    with pytest.raises(RuntimeError, match=rf"L1 address {address}, made at .*support.py.* freed"):
        execute()


@pytest.mark.parametrize(
    "action, phrase",
    [
        (lambda x: ttnn.to_torch(x), "Reads"),
        (lambda x: x.cpu(), "Reads"),
        (lambda x: refill(x), "Writes"),
        (lambda x: tiled(torch.ones(2), x.device()), "Writes"),
        (lambda x: ttnn.ones([2], device=x.device()), "Writes"),
        (lambda x: ttnn.synchronize_device(x.device()), "Event Synchronization"),
        (lambda x: ttnn.record_event(x.device(), 0), "Event Synchronization"),
    ],
)
def test_the_host_is_out_of_reach_during_a_capture(device, action, phrase):
    x, values = random(device, 32, 32)
    with capture(device), pytest.raises(RuntimeError, match=f"{phrase} .* during trace capture"):
        action(x)
    assert torch.equal(stored(x), values)


def test_the_other_queue_is_not_captured(device):
    x, _ = random(device, 32, 32)
    with capture(device):
        values = refill(x, cq_id=1)
        assert torch.equal(ttnn.to_torch(x, torch.float32, cq_id=1), values)
    assert torch.equal(stored(x), values)


def test_calls_that_name_no_queue_take_that_of_their_block(device):
    x, _ = random(device, 32, 32)
    ttnn.neg(x)
    with capture(device), ttnn.command_queue(1):
        values = refill(x)
    with ttnn.command_queue(1):
        trace = ttnn.begin_trace_capture(device)
        traced = ttnn.neg(x)
    assert torch.equal(stored(ttnn.neg(x)), -values)  # queue 0 is not capturing
    with ttnn.command_queue(1):
        ttnn.end_trace_capture(device, trace)
        values = refill(x)
        ttnn.execute_trace(device, trace)
    assert torch.equal(stored(traced), -values)
    with ttnn.manage_device(0) as other:
        x, _ = random(other, 32, 32)
        with pytest.raises(RuntimeError, match="cq_id 1 is out of range"), ttnn.command_queue(1):
            ttnn.neg(x)
        with pytest.raises(RuntimeError, match="cq_id 1 is out of range"):
            ttnn.to_torch(x, cq_id=1)


def test_what_a_card_would_get_wrong_gives_a_warning(device):
    x, values = random(device, 32, 32)
    with capture(device) as execute, pytest.warns(tilework.PortabilityWarning, match="once first"):
        output = ttnn.neg(ttnn.abs(x))
    late, late_values = random(device, 32, 32)
    with pytest.warns(tilework.PortabilityWarning, match="would overwrite .* ttnn.from_torch"):
        execute()
    assert torch.equal(stored(output), -values.abs()) and torch.equal(stored(late), late_values)


def test_a_failed_replay_leaves_its_inputs(device):
    table, values = random(device, 4, 32, layout=ttnn.ROW_MAJOR_LAYOUT)
    indices = ttnn.from_torch(torch.tensor([[1, 2]]), device=device)
    ttnn.embedding(indices, table)
    with capture(device) as execute:
        ttnn.embedding(indices, table)
    ttnn.copy_host_to_device_tensor(ttnn.from_torch(torch.tensor([[1, 9]])), indices)
    with pytest.raises(RuntimeError, match="ttnn.embedding"):
        execute()
    assert torch.equal(stored(table), values)


@pytest.mark.parametrize("device_params", [{}])
def test_a_trace_needs_a_region(device):
    x, values = random(device, 32, 32)
    ttnn.neg(x)
    with pytest.raises(tilework.OutOfMemory, match="allocated for trace region"), capture(device):
        ttnn.neg(x)
    assert torch.equal(stored(ttnn.neg(x)), -values)


def test_misused_ids_are_refused(device):
    trace = ttnn.begin_trace_capture(device)
    with pytest.raises(RuntimeError, match="still being captured"):
        ttnn.begin_trace_capture(device)
    with pytest.raises(RuntimeError, match="during trace capture"):
        ttnn.execute_trace(device, trace)
    ttnn.end_trace_capture(device, trace)
    with pytest.raises(RuntimeError, match="not being captured"):
        ttnn.end_trace_capture(device, trace)
    ttnn.release_trace(device, trace)
    with pytest.raises(RuntimeError, match="must exist"):
        ttnn.execute_trace(device, trace)
