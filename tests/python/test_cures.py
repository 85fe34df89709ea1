"""Scripts with planted faults. Each cure in the message is applied to the script's text."""

import ast
import random
import re

import pytest

import tilework
import ttnn

PRELUDE = """\
import torch, ttnn
device = ttnn.open_device(device_id=0, l1_small_size=0)
tiles = dict(dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
L1 = ttnn.L1_MEMORY_CONFIG
def blocks(rows, k, columns):
    return ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
        compute_with_storage_grid_size=(8, 8), in0_block_w=k, out_subblock_h=1, out_subblock_w=1,
        per_core_M=rows, per_core_N=columns, transpose_mcast=False, fused_activation=None)
"""

# The line that fails is the last, and the one to blame has a comment.
FAULTS = {
    "a forgotten result": (
        """
x = ttnn.empty((65536, 32000), **tiles)
scores = ttnn.exp(x)  # blamed
total = ttnn.sum(scores, dim=-1)
y = ttnn.relu(x)
z = ttnn.add(x, y)
""",
        "Cause: exhaustion",
        ["deallocate the bfloat16 [65536, 32000] TILE from ttnn.exp", "last used at line 12"],
    ),
    "a leak in a loop": (
        """
x = ttnn.empty((32768, 16000), **tiles)
kept = [ttnn.relu(x) for _ in range(11)]  # blamed
y = ttnn.add(x, x)
""",
        "Cause: exhaustion",
        ["deallocate the 11 x"],
    ),
    "weights in float32": (
        """
weight, place = torch.empty(8192, 28672, device="meta"), dict(tiles, dtype=ttnn.float32)
weights = [ttnn.from_torch(weight, **place) for _ in range(20)]  # blamed
""",
        "13 x float32",
        ["Pass dtype=ttnn.bfloat16 to ttnn.from_torch"],
    ),
    "padded weights": (
        """
filters = [ttnn.empty((1280, 1920, 1, 1), **tiles) for _ in range(2)]  # blamed
x = ttnn.empty((65536, 32000), **tiles)
""",
        "Much of this is padding",
        ["layout=ttnn.ROW_MAJOR_LAYOUT to ttnn.empty at model.py:10", "bfloat8_b"],
    ),
    "a hole on each side": (
        """
first = ttnn.empty((65536, 48000), **tiles)
bias = ttnn.empty((32, 32), **tiles)  # blamed
ttnn.deallocate(first)
x = ttnn.empty((65536, 64000), **tiles)
""",
        "In the way: bfloat16 [32, 32]",
        ["reallocate the bfloat16 [32, 32]"],
    ),
    "blocks too large": (
        """
a, b = ttnn.empty((2048, 4096), **tiles), ttnn.empty((4096, 2048), **tiles)
c = ttnn.matmul(a, b, program_config=blocks(8, 32, 8))  # blamed
""",
        "even in an empty L1",
        ["program_config.in0_block_w=16", "program_config=None"],
    ),
    "blocks too large in every way": (
        """
a, b = ttnn.empty((65536, 64), **tiles), ttnn.empty((64, 65536), **tiles)
c = ttnn.matmul(a, b, program_config=blocks(256, 2, 256))  # blamed
""",
        "even in an empty L1",
        [" and program_config."],
    ),
    "an L1 tensor in the way of blocks": (
        """
a, b = ttnn.empty((2048, 4096), **tiles), ttnn.empty((4096, 2048), **tiles)
cache = ttnn.empty((2048, 10240), memory_config=L1, **tiles)  # blamed
c = ttnn.matmul(a, b, program_config=blocks(8, 16, 8))
""",
        "Cause: exhaustion",
        ["move to DRAM the bfloat16 [2048, 10240]", "in0_block_w=8", "DRAM_MEMORY_CONFIG to ttnn"],
    ),
    "a small tensor left low in L1": (
        """
a, b = ttnn.empty((2048, 4096), **tiles), ttnn.empty((4096, 2048), **tiles)
staging = ttnn.empty((2048, 16384), memory_config=L1, **tiles)
mask = ttnn.empty((32, 32), memory_config=L1, **tiles)  # blamed
del staging
c = ttnn.matmul(a, b, program_config=blocks(8, 16, 8))
""",
        "Cause: fragmentation",
        ["reallocate the bfloat16 [32, 32]"],
    ),
    "a result that follows its operand into L1": (
        """
x = ttnn.empty((2048, 12288), memory_config=L1, **tiles)  # blamed
y = ttnn.relu(x)
""",
        "an operand of this call",
        ["memory_config=ttnn.DRAM_MEMORY_CONFIG to this call", "move to DRAM"],
    ),
    "no room for index tables": (
        """
x = ttnn.empty((1, 1, 1024, 32), **tiles)
w = ttnn.from_torch(torch.empty(32, 32, 3, 3), ttnn.bfloat16)
sizes = dict(in_channels=32, out_channels=32, batch_size=1, input_height=32, input_width=32)
window = dict(kernel_size=(3, 3), stride=(1, 1), padding=(1, 1), conv_config=ttnn.Conv2dConfig())
y = ttnn.conv2d(input_tensor=x, weight_tensor=w, device=device, **sizes, **window)  # blamed
""",
        "the device's l1_small_size",
        ["l1_small_size=32768", "conv_config.config_tensors_in_dram=True"],
    ),
    "chunks of attention too large": (
        """
q = ttnn.empty((1, 8, 2048, 128), **tiles)
grid = dict(compute_with_storage_grid_size=(8, 8))
chunks = ttnn.SDPAProgramConfig(q_chunk_size=512, k_chunk_size=1024, **grid)
y = ttnn.transformer.scaled_dot_product_attention(q, q, q, program_config=chunks)  # blamed
""",
        "even in an empty L1",
        ["_chunk_size="],
    ),
}

HELPERS = """
def given(op, changes):
    def call(*args, **kwargs):
        for name, value in changes.items():
            config, _, field = name.rpartition(".")
            setattr(kwargs[config], field, value) if config else kwargs.update({name: value})
        return op(*args, **kwargs)
    return call

def each(action, held):
    return [each(action, item) for item in held] if isinstance(held, list) else action(held)

def to_dram(tensor):
    moved = ttnn.to_memory_config(tensor, ttnn.DRAM_MEMORY_CONFIG)
    ttnn.deallocate(tensor)
    return moved
"""


def run(lines):
    """The error, if the script has one."""
    scope = {"ttnn": ttnn}
    exec(HELPERS, scope)
    try:
        with tilework.dry_run():
            exec(compile("\n".join(lines), "model.py", "exec"), scope)
    except tilework.OutOfMemory as error:
        return str(error)
    finally:
        ttnn.close_device(scope["device"])
    return None


def apply(cure, lines, failing_op):
    lines = lines.copy()
    if size := re.fullmatch(r"Open the device with (\w+)=(\d+)\.", cure):
        lines[1] = re.sub(rf"{size[1]}=\d+", f"{size[1]}={size[2]}", lines[1])
    elif cure.startswith(("Pass ", "Set ")):
        place = re.search(r" to (ttnn\.\w+) at model\.py:(\d+)", cure)
        op, index = (place[1], int(place[2]) - 1) if place else (failing_op, -1)
        changes = ", ".join(f"{k!r}: {v}" for k, v in re.findall(r"([\w.]+)=([\w.]+)", cure))
        lines[index] = lines[index].replace(f"{op}(", f"given({op}, {{{changes}}})(")
    else:
        action = re.match(r"Before this call, (ttnn\.\w+|move to DRAM) the", cure)[1]
        for number in re.findall(r"from ttnn\.\w+ at model\.py:(\d+)", cure):
            name = ast.unparse(ast.parse(lines[int(number) - 1]).body[0].targets[0])
            lines.insert(-1, f"{name} = each({action.replace('move to DRAM', 'to_dram')}, {name})")
    return lines


@pytest.mark.parametrize("fault", FAULTS)
def test_the_line_is_named_and_every_cure_works(fault, monkeypatch):
    monkeypatch.setenv("TILEWORK_CARD", "n150")
    script, cause, expected = FAULTS[fault]
    lines = (PRELUDE + script).splitlines()
    message = run(lines)
    facts, _, cures = message.partition("\nCures")
    (blamed,) = (number for number, line in enumerate(lines, 1) if line.endswith("# blamed"))
    assert re.search(rf"Wanted: .* at model\.py:{len(lines)}\n", facts)
    assert re.search(rf"(In the way: |per bank:\n|Wanted: ).* at model\.py:{blamed}\b", facts)
    assert cause in facts
    assert [cure for cure in expected if cure not in cures] == []
    for cure in re.findall(r"\n  - (.*)", cures):
        assert run(apply(cure, lines, message.partition(":")[0])) is None, cure


def random_script(seed):
    """Makes, uses and frees tensors of L1 until it runs out."""
    draw, lines, live = random.Random(seed), PRELUDE.splitlines(), []
    while (message := run(lines)) is None:
        name, kind = f"t{len(lines)}", draw.random() if live else 0
        if kind < 0.5:
            shape = (2048, 32 * draw.choice([1, 8, 40, 90, 150]))
            lines.append(f"{name} = ttnn.empty({shape}, memory_config=L1, **tiles)")
        elif kind < 0.7:
            operand = draw.choice(live)
            lines.append(f"{name} = ttnn.add({operand}, {operand})")
        else:
            lines.append(f"del {live.pop(draw.randrange(len(live)))}")
            continue
        live.append(name)
    return lines, message


@pytest.mark.filterwarnings("ignore::tilework.PortabilityWarning")
def test_every_cure_works_in_random_scripts(monkeypatch):
    monkeypatch.setenv("TILEWORK_CARD", "n150")
    offered = []
    for seed in range(25):
        lines, message = random_script(seed)
        for cure in re.findall(r"\n  - (.*)", message):
            assert run(apply(cure, lines, message.partition(":")[0])) is None, (seed, cure)
            offered.append(cure)
    for kind in "deallocate", "reallocate", "dtype=", "memory_config=", "move to":
        assert any(kind in cure for cure in offered), kind


def empty(device, *shape, **options):
    return ttnn.empty(shape, ttnn.bfloat16, ttnn.TILE_LAYOUT, device, **options)


def test_what_would_not_help_is_not_offered(device):
    small, x = ttnn.relu(empty(device, 32, 32)), empty(device, 65536, 65536)
    with tilework.dry_run():
        ttnn.sum(x, dim=-1)
    with pytest.raises(tilework.OutOfMemory, match="No cure was found") as failure:
        ttnn.exp(x)
    assert "deallocate" not in str(failure.value)
    assert small.is_allocated()


def test_seeking_cures_leaves_the_device_and_its_values_alone(device):
    x = ttnn.full((32, 32), 3.0, ttnn.bfloat16, ttnn.TILE_LAYOUT, device, ttnn.L1_MEMORY_CONFIG)
    hog = empty(device, 2048, 12288, memory_config=ttnn.L1_MEMORY_CONFIG)
    before = device._info(), hog.buffer_address()
    with tilework.record() as run, pytest.raises(tilework.OutOfMemory, match="Cures"):
        ttnn.add(hog, hog)
    assert before == (device._info(), hog.buffer_address())
    assert (len(run.ops), ttnn.to_torch(x).mean()) == (1, 3)


def test_cures_outlast_the_history(device):
    hole, hog = empty(device, 32, 32), ttnn.empty((65536, 65536), ttnn.bfloat16, device=device)
    del hole
    for _ in range(9000):
        empty(device, 32, 64)
    with pytest.raises(tilework.OutOfMemory, match=r"deallocate the bfloat16 \[65536, 65536\]"):
        empty(device, 65536, 65536)
    assert hog.is_allocated()
