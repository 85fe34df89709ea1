"""Figures that upstream's host code gave on its mock n150, and the tool that compares them."""

import random
import sys

import pytest

import tilework
import ttnn
from tools.agreement import memory_cases, op_cases
from tools.agreement.comparison import CAUSES, Comparison, Reason, read_reasons
from tools.agreement.probe import held_bytes, run_case
from tools.agreement.sides import Case, ProbeError, Side
from tools.agreement.vocabulary import Vocabulary

HELD, CIRCULAR = "bytes held afterwards", "circular buffers"


def conv(side, scheme, config="", options=""):
    return (
        f"ttnn.conv2d(input_tensor=tiles([1, 1, {side * side}, 64], bf16, L1), device=device, "
        "weight_tensor=host([72, 64, 3, 3]), bias_tensor=host([1, 1, 1, 72]), in_channels=64, "
        f"out_channels=72, batch_size=1, input_height={side}, input_width={side}, "
        "kernel_size=(3, 3), padding=(1, 1), conv_config=ttnn.Conv2dConfig("
        f"shard_layout=ttnn.TensorMemoryLayout.{scheme}_SHARDED, {config}), {options})"
    )


CLASHING_PRODUCT = (
    "ttnn.matmul(tiles([512, 512], bf16, block((1, 1), [512, 512])), tiles([512, 512]), "
    "program_config=ttnn.MatmulMultiCoreReuseMultiCastProgramConfig("
    "compute_with_storage_grid_size=(1, 1), in0_block_w=4, out_subblock_h=1, out_subblock_w=1, "
    "per_core_M=16, per_core_N=16, transpose_mcast=False, fused_activation=None))"
)

UPSTREAM = {
    "a scalar's padding": ("rows([])", {"shape": [[]], "padded shape": [[1]]}),
    "a map of narrow tiles": (
        "ttnn.reshape(tiles([3, 3, 28, 38]), [3192, 3])",
        {"address": [4128], HELD: [38656, 0, 0]},
    ),
    "a sampled map": (
        "ttnn.reshape(tiles([8, 197, 768]), [8, 197, 12, 64])",
        {HELD: [902656, 0, 0]},
    ),
    "a map between casts": (
        "ttnn.reshape(tiles([2, 50, 96], bf8), [4, 25, 96])",
        {"address": [6496], HELD: [3456, 0, 0]},
    ),
    "a dropped dimension": (
        "ttnn.max(tiles([113, 81], bf16, L1), dim=1)",
        {"address": [1460224], HELD: [512, 4096, 0]},
    ),
    "a vector as a column": (
        "ttnn.matmul(tiles([64]), tiles([64]))",
        {"address": [6688], HELD: [6656, 0, 0]},
    ),
    "no blocks of 5": (
        "ttnn.softmax(tiles([40, 300]), dim=-1, numeric_stable=False)",
        {CIRCULAR: 43008},
    ),
    "no blocks of 7": (
        "ttnn.softmax(tiles([32, 448]), dim=-1, compute_kernel_config=compute())",
        {CIRCULAR: 102400},
    ),
    "a multicast's scratch": (
        CLASHING_PRODUCT,
        {"outcome": "clash with L1 buffers", "figures of a refusal": ("942080", "1150304")},
    ),
    "a halo of tiles": (
        "ttnn.max_pool2d(tiles([1, 1, 12544, 64]), 1, 112, 112, 64, [2, 2], [1, 1], [0, 0], "
        "[1, 1])",
        {HELD: [135168, 24704, 320]},
    ),
    "a table of divisors": (
        "ttnn.avg_pool2d(rows([1, 1, 722, 512]), 2, 19, 19, 512, [2, 2], [2, 2], [0, 0], "
        "ceil_mode=True)",
        {HELD: [62464, 3200, 288]},
    ),
    "a prepared bias": (
        conv(7, "BLOCK", options="return_weights_and_bias=True"),
        {
            "shape": [[1, 1, 49, 72], [1, 1, 576, 72], [1, 1, 1, 72]],
            "padded shape": [[1, 1, 64, 96], [1, 1, 576, 96], [1, 1, 32, 96]],
        },
    ),
    "tables in DRAM": (conv(14, "BLOCK", "config_tensors_in_dram=True"), {HELD: [224, 4096, 0]}),
    "blocks of width shards": (conv(7, "WIDTH", "act_block_h_override=64"), {CIRCULAR: 94272}),
}


@pytest.fixture
def run(device, tmp_path):
    return lambda code: run_case(code, Vocabulary(device, tmp_path, "tilework"))


@pytest.mark.parametrize(("code", "expected"), UPSTREAM.values(), ids=UPSTREAM)
def test_figures_are_upstreams(run, code, expected):
    facts = run(code)
    assert {kind: facts.get(kind) for kind in expected} == expected, facts


@pytest.mark.parametrize("side", [5, 14])
def test_blocks_that_do_not_divide_width_shards_are_refused(run, side):
    facts = run(conv(side, "WIDTH", "act_block_h_override=64"))
    assert facts["outcome"] == "refused"
    assert "should be divisible by act_block_h_ntiles 2" in facts["note"]


def test_a_reshapes_map_is_made_once_and_goes_with_the_program_cache(device, run):
    for _ in range(2):
        run("ttnn.reshape(tiles([3, 3, 28, 38]), [3192, 3])")
        assert held_bytes(device) == [16128, 0, 0]
    device.clear_program_cache()
    assert held_bytes(device) == [0, 0, 0]
    device.disable_and_clear_program_cache()
    facts = run("ttnn.reshape(tiles([3, 3, 28, 38]), [3192, 3])")
    assert facts["reach while running"] == [38688, None]
    assert held_bytes(device) == [0, 0, 0]


def test_moving_into_nd_shards_warns(device, tmp_path):
    names = Vocabulary(device, tmp_path, "tilework").names()
    with pytest.warns(tilework.PortabilityWarning, match="a card refuses ND shards"):
        ttnn.to_memory_config(names["tiles"]([4, 64, 64]), names["nd"]((2, 2), [1, 64, 32]))


def test_a_slip_in_a_case_is_not_a_refusal(run):
    with pytest.raises(NameError):
        run("tyles([32, 32])")


def test_cases_are_expressions_that_depend_on_the_seed_alone():
    def codes(seed):
        allocations = memory_cases.random_tensor(random.Random(seed), 100)
        return [allocations, *(case.code for case in op_cases.seeded(seed))]

    assert codes(1) == codes(1) != codes(2)
    for code in codes(1) + [case.code for case in (*op_cases.listed(), *memory_cases.reads())]:
        compile(code, "<case>", "eval")
    assert {reason.cause for reason in read_reasons()} == set(CAUSES)


def test_only_the_listed_kinds_of_the_matching_cases_are_explained():
    comparison = Comparison([Reason("version", r"^pools: a\(", ["address"], "it moved")])
    upstream = {"outcome": "ok", "address": [32], "shape": [[1]], CIRCULAR: 100}
    ours = upstream | {"address": [64], CIRCULAR: 50, "estimates": {CIRCULAR: True}}
    comparison.add(Case("pools", "a()"), upstream, ours)
    comparison.add(Case("pools", "b()"), upstream, ours)
    comparison.add(Case("pools", "a(1)"), upstream, {"outcome": "ok", "address": [32]})
    comparison.add(Case("pools", "a(2)"), upstream, {"outcome": "refused"})
    comparison.add(Case("pools", "c()"), upstream, upstream)
    assert [(each.case.code, each.kind, each.cause) for each in comparison.differences] == [
        ("a()", "address", "version"),
        ("b()", "address", "unexplained"),
        ("a(1)", "shape", "unexplained"),
        ("a(1)", CIRCULAR, "unexplained"),
        ("a(2)", "outcome", "unexplained"),
    ]
    kinds, families, estimates, reasons = comparison.tables()
    assert "| address | 4 | 2 | 1 | 0 | 0 | 1 |" in kinds
    assert "| pools | 5 | 1 |" in families
    assert "| pools | 2 | 0.50 | 50 | 0 |" in estimates
    assert "| version | it moved | 1 |" in reasons


def test_an_interpreter_that_cannot_run_the_probe_is_named(tmp_path):
    with pytest.raises(ProbeError, match="could not start the probe"):
        Side("upstream", sys.executable, {}).run([Case("card", "card()")], tmp_path)
