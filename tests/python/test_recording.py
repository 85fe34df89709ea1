"""tilework.record(): what it hears, and from whom."""

import inspect
import linecache
import threading

import pytest
import torch

import forge
import tilework
import ttnn

TILE_BYTES = 2048


def tiles(device, *shape, **options):
    return ttnn.from_torch(
        torch.ones(shape), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device, **options
    )


def names(run):
    return [op.name.removeprefix("ttnn.") for op in run.ops]


def test_an_op_has_its_line_arguments_tensors_and_transfers(device):
    with tilework.record() as run:
        x = tiles(device, 40, 64)
        y, line = ttnn.multiply(x, 0.5, memory_config=ttnn.L1_MEMORY_CONFIG), inspect.stack()[0][2]
        ttnn.to_torch(y)
    upload, op, read = run.ops
    assert names(run) == ["from_torch", "multiply", "to_torch"]
    assert op.source == f"{__file__}:{line}"
    assert list(op.arguments.values())[:2] == ["inputs[0]", "0.5"]
    assert "L1" in op.arguments["memory_config"]
    assert op.inputs[0].buffer is upload.outputs[0].buffer
    assert (op.outputs[0].shape, op.outputs[0].memory) == ((40, 64), "L1")
    assert op.outputs[0].buffer.address == y.buffer_address()
    assert op.is_estimate and op.circular_buffers[0].size == 4 * TILE_BYTES
    assert upload.uploaded == read.downloaded == op.dram_traffic == 4 * TILE_BYTES
    assert (op.uploaded, op.downloaded, read.source.startswith(__file__)) == (0, 0, True)


def test_peaks_are_the_devices_own_and_count_what_was_there_before(device):
    held = tiles(device, 32, 32 * 13)
    with tilework.record() as idle:
        pass
    with tilework.record() as run:
        ttnn.matmul(tiles(device, 64, 32), held, memory_config=ttnn.L1_MEMORY_CONFIG)
        assert run.dram_peak > idle.dram_peak
        with pytest.raises(RuntimeError, match="still running"):
            names(run)
    assert (idle.dram_peak, idle.ops) == (2 * 12 * TILE_BYTES, [])
    info = device._info()
    assert (run.dram_peak, run.l1_peak) == (info["dram_peak"], info["l1_peak"])
    assert max(op.l1_peak for op in run.ops) == run.l1_peak
    earlier = run.ops[-1].inputs[1].buffer
    assert (earlier.first, earlier.site.name, earlier.site.file) == (
        -1,
        "ttnn.from_torch",
        __file__,
    )


def test_a_device_opened_and_dropped_inside_is_recorded():
    with tilework.record() as run:
        device = ttnn.open_device(device_id=0)
        ttnn.relu(tiles(device, 32, 32))
        ttnn.close_device(device)
        del device
    assert names(run) == ["from_torch", "relu"]
    assert run.dram_peak == 2 * 12 * TILE_BYTES


def test_a_failure_is_kept_and_the_recording_ends(device):
    with pytest.raises(tilework.OutOfMemory), tilework.record() as run:
        ttnn.empty((65536, 65536 * 2), ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
    tiles(device, 32, 32)
    assert [op.failure.split(":")[0] for op in run.ops] == ["Out of Memory"]


def test_recorders_nest_and_hear_every_thread(device):
    x = tiles(device, 32, 32)

    def work():
        for _ in range(200):
            with tilework.record():
                ttnn.neg(x)

    with tilework.record() as outer:
        with tilework.record() as inner:
            ttnn.abs(x)
        threads = [threading.Thread(target=work) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert names(inner) == ["abs"]
    assert names(outer) == ["abs"] + ["neg"] * 600
    assert all(op.outputs[0].buffer.last is not None for op in outer.ops)


@pytest.mark.parametrize("mode", [tilework.dry_run, torch.no_grad])
def test_rooflines_count_products_and_only_what_must_be_read(device, mode):
    config = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi3)
    a, b, heads = tiles(device, 64, 128), tiles(device, 128, 96), tiles(device, 1, 2, 64, 32)
    with mode(), tilework.record() as run:
        ttnn.matmul(a, b, compute_kernel_config=config)
        ttnn.slice(b, (0, 0), (32, 32))
        ttnn.reshape(a, (2, 32, 128))
        ttnn.transformer.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
    product, part, view, attention = run.ops
    assert (product.flops, product.fidelity) == (2 * 64 * 128 * 96, "HiFi3")
    assert product.compute_seconds == pytest.approx(2 * 4 * 3 * 48 / 64 * 1e-9)
    assert product.roofline_seconds == pytest.approx((8 + 12 + 6) * TILE_BYTES / 288e9)
    assert (part.dram_traffic, view.dram_traffic) == (2 * TILE_BYTES, 0)
    assert attention.flops == 2 * 2 * (64 * 65 // 2) * (32 + 32)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(8, 16, 3)
        self.norm = torch.nn.BatchNorm2d(16)

    def forward(self, x):
        x = self.conv(x)
        return torch.logcumsumexp(self.norm(x), 1)


def test_a_compiled_model_is_recorded_as_its_card_plan_once_for_each_call():
    x = torch.randn(1, 8, 10, 10)
    with tilework.record() as run:
        compiled = forge.compile(Net().eval(), [x], module_name="net")
        compiled(x)
        with tilework.dry_run():
            compiled(x)
    memory, (chip,) = compiled.program.memory(), run.chips
    assert (run.dram_peak, run.l1_peak) == (memory.dram_peak, memory.l1_peak)
    assert (chip.name, run.ops) == ("net", chip.ops * 2)
    (conv,) = (op for op in chip.ops if op.name == "ttnn.conv2d")
    assert (conv.flops, conv.site.file) == (2 * 8 * 8 * 16 * 8 * 9, __file__)
    assert "self.conv(x)" in linecache.getline(__file__, conv.site.line)
    program = max(conv.circular_buffers, key=lambda each: len(each.parts))
    assert 0 <= program.size - sum(size for _, size in program.parts) < 32 * len(program.parts)
    estimates = [step.op for step in compiled.program.card_steps() if step.estimate]
    assert estimates and [op.name for op in chip.ops if op.stands_for and op.inputs] == estimates
