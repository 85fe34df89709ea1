"""Precision reports name the line at fault, and their cures work when they are applied."""

import re

import pytest
import torch
from compiling import Apply

import forge
import tilework
import ttnn
from forge.verify import AllCloseValueChecker, VerifyConfig, verify

SETUP = """import torch, ttnn
torch.manual_seed(0)
tiles = {"layout": ttnn.TILE_LAYOUT, "device": device}
x = ttnn.from_torch(torch.randn(64, 256), dtype=ttnn.bfloat16, **tiles)
w = ttnn.from_torch(torch.randn(256, 64) / 16, dtype=ttnn.bfloat16, **tiles)
"""
FAULTS = {
    "an outlier shares its exponent": """
values = torch.randn(256, 64).index_fill(1, torch.arange(0, 64, 16), 500)
weights = ttnn.from_torch(values, dtype=ttnn.bfloat8_b, **tiles)  # fault
y = ttnn.matmul(x, ttnn.clip(weights, -3, 3))
""",
    "low fidelity": """
low = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.LoFi)
hidden = ttnn.relu(x)
y = ttnn.linear(hidden, w, compute_kernel_config=low)  # fault
y = ttnn.softmax(ttnn.multiply(y, 4), dim=-1)
""",
    "an offset cancels": """
shifted = ttnn.add(x, 1000)  # fault
moved = ttnn.to_memory_config(shifted, ttnn.L1_MEMORY_CONFIG).reshape(128, 128)
y = ttnn.subtract(moved, 1000)
""",
    "positions in bfloat16": """
positions = ttnn.from_torch(torch.arange(4096.0).view(64, 64), dtype=ttnn.bfloat16, **tiles)  # fault
y = ttnn.multiply(ttnn.matmul(x, w), ttnn.cos(positions))
""",  # noqa: E501
    "narrow keys in attention": """
values = torch.randn(1, 1, 64, 192).index_fill(3, torch.tensor([64]), 100)
fused = ttnn.from_torch(values, dtype=ttnn.bfloat8_b, **tiles)  # fault
heads = ttnn.experimental.nlp_create_qkv_heads(fused, num_heads=1, transpose_k_heads=False)
y = ttnn.experimental.nlp_concat_heads(ttnn.transformer.scaled_dot_product_attention(*heads))
""",
    "a sum stalls": """
step = ttnn.from_torch(torch.rand(32, 32) * 0.003, dtype=ttnn.bfloat16, **tiles)
y = ttnn.ones_like(step)
for _ in range(40):
    y = ttnn.add(y, step)  # fault
""",
}


def run_script(lines, device):
    with tilework.compare_precision() as report:
        exec(compile("\n".join(lines), "script.py", "exec"), {"device": device})
    return report


def cured(line, cure):
    if match := re.fullmatch(r"pass a (\w+) with (.*)", cure):
        cure = f"pass {match[1]}=ttnn.WormholeComputeKernelConfig({match[2]})"
    key, value = re.fullmatch(r"pass (\w+)=(.*)", cure).groups()
    call = re.sub(rf", {key}=[\w.]+", "", line.removesuffix("  # fault"))
    return f"{call[:-1]}, {key}={value})"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_named_and_cured(device, fault):
    lines = (SETUP + FAULTS[fault]).splitlines()
    (index,) = (i for i, line in enumerate(lines) if line.endswith("# fault"))
    report = run_script(lines, device)
    cause = report.worst.causes[0]
    assert cause.source == f"script.py:{index + 1}" and cause.share > 0.9
    assert f"at {cause.source} {cause.reason}; cure: {cause.cure}" in str(report)
    assert not report.not_compared
    lines[index] = cured(lines[index], cause.cure)
    assert run_script(lines, device).first is None


def test_the_twin_follows_writes_in_place_and_prepared_weights(device):
    def tensor(*shape, **options):
        return ttnn.from_torch(torch.randn(shape), ttnn.bfloat16, **options)

    sizes = {"in_channels": 32, "out_channels": 32, "input_height": 8, "input_width": 8}
    window = dict(
        batch_size=1, kernel_size=(3, 3), stride=(1, 1), padding=(1, 1), device=device, **sizes
    )
    with tilework.compare_precision(0.05) as report:
        image, weight = tensor(1, 8, 8, 32, device=device), tensor(32, 32, 3, 3)
        for _ in range(2):
            y, (weight, _) = ttnn.conv2d(
                input_tensor=image, weight_tensor=weight, return_weights_and_bias=True, **window
            )
        assert report.first is None and report.ops[-1].error == report.ops[-2].error > 0
        ttnn.add_(y, 20000)
        ttnn.subtract(y, 20000)
    assert [cause.op for cause in report.first.causes] == ["ttnn.add_"]
    assert report.first.op == "ttnn.subtract" and not report.not_compared


def test_prepared_weights_keep_their_orientation_and_ties_are_no_loss(device):
    sizes = {"in_channels": 32, "out_channels": 32, "input_height": 8, "input_width": 8}
    window = dict(batch_size=1, kernel_size=(2, 2), stride=(2, 2), device=device, **sizes)
    with tilework.compare_precision(0.05) as report:
        image = ttnn.from_torch(torch.randn(1, 8, 8, 32), ttnn.bfloat16, device=device)
        weight = ttnn.from_torch(torch.randn(32, 32, 2, 2), ttnn.bfloat16)
        for _ in range(3):
            _, (weight, _) = ttnn.conv_transpose2d(
                input_tensor=image,
                weight_tensor=weight,
                mirror_kernel=False,
                return_weights_and_bias=True,
                **window,
            )
        assert len(report.ops) == 5
        ttnn.topk(ttnn.ones([1, 1, 32, 64], layout=ttnn.TILE_LAYOUT, device=device), 32)
    assert report.first is None


def test_what_has_no_reference_is_listed_and_the_block_ends_cleanly(device):
    with pytest.raises(RuntimeError, match="host"), tilework.compare_precision() as report:
        ttnn.exp(ttnn.rand((32, 32), device=device))
        ttnn.exp(ttnn.from_torch(torch.ones(2, 2)))
    assert report.first is None and "Not compared: ttnn.rand (1)" in str(report)
    count = len(report.ops)
    ttnn.from_torch(torch.ones(2))
    assert len(report.ops) == count
    with pytest.raises(ValueError, match="threshold"), tilework.compare_precision(0):
        pass


def test_blocks_nest_and_leave_no_mark_on_a_recording(device):
    x = ttnn.from_torch(torch.randn(32, 32), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
    with tilework.record() as run, tilework.compare_precision() as outer:
        with tilework.compare_precision() as inner:
            shifted = ttnn.add(x, 1000)
        ttnn.subtract(shifted, 1000)
    assert outer.first.causes[0].op == "ttnn.add" and len(inner.ops) == 1
    assert [op.name for op in run.ops] == ["ttnn.add", "ttnn.subtract"]
    with pytest.raises(tilework.NoValues), tilework.dry_run(), tilework.compare_precision():
        pass


class Cancels(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.raised, self.last = (torch.nn.Linear(32, 32) for _ in range(3))
        self.register_buffer("calls", torch.zeros(()))
        torch.nn.init.constant_(self.raised.bias, 256)

    def forward(self, x):
        self.calls += 1
        left, right = self.raised(self.first(x).relu_()).chunk(2, -1)
        return self.last(torch.cat([left - right, left.t().flip(0).t() - right], -1))


def compiled_in(data_format, model, *inputs):
    config = forge.CompilerConfig(default_df_override=getattr(forge.DataFormat, data_format))
    return forge.compile(model, list(inputs), compiler_cfg=config)


def test_a_failed_verify_points_to_the_layer():
    model, x = Cancels(), torch.randn(8, 32)
    with pytest.raises(
        ValueError, match=r"First.*: sub at .*\n.*linear at .*\(in raised\)"
    ) as info:
        verify([x], model, compiled_in("Float16_b", model, x))
    assert model.calls == 1
    (cure,) = re.findall(r"Cure: compile with .*DataFormat\.(\w+)", str(info.value))
    verify([x], model, compiled_in(cure, model, x))


def test_the_mildest_format_that_works_is_the_cure():
    model, x = torch.nn.Linear(64, 64), torch.randn(8, 64)
    report = compiled_in("Bfp4_b", model, x).program.compare_precision(x)
    assert report.first.op == "linear" and report.cure.endswith("Bfp8_b")


def test_a_failed_verify_tells_other_causes_from_rounding():
    model, x = torch.nn.Linear(8, 8), torch.randn(4, 8)
    compiled = forge.compile(model, [x])
    with pytest.raises(ValueError, match="not the one that was compiled: 'weight' differs"):
        verify([x], torch.nn.Linear(8, 8), compiled)
    with pytest.raises(ValueError, match="rounding in the compiled model is not the cause"):
        verify([x], lambda x: -model(x), compiled)
    noisy = forge.compile(Apply(lambda x: x + torch.rand_like(x)), [x])
    report = noisy.program.compare_precision(x)
    assert report.first is None and list(report.not_compared) == ["rand_like"]


def test_verify_runs_the_card_plan_at_a_fidelity():
    model, x = Apply(lambda x, y: (x @ y).relu()), [torch.randn(32, 64), torch.randn(64, 32)]
    compiled = forge.compile(model, x)
    checker = AllCloseValueChecker(rtol=0, atol=0.01)
    verify(x, model, compiled, VerifyConfig(value_checker=checker, card_plan=True))
    low = VerifyConfig(value_checker=checker, card_plan=True, math_fidelity=forge.MathFidelity.LoFi)
    with pytest.raises(
        ValueError, match=r"(?s)ttnn\.\w+ at .*\.py:\d+ drops low bits.*Cure.*HiFi4"
    ):
        verify(x, model, compiled, low)
    with pytest.raises(ValueError, match="set card_plan too"):
        verify(x, model, compiled, VerifyConfig(math_fidelity="LoFi"))
