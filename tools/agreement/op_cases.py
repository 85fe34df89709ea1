"""Seeded cases for each family of ops. Only their shapes and memory matter, not their values."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from pathlib import Path

from tools.agreement.memory_cases import random_shape
from tools.agreement.sides import Case

UNARY = (
    "relu gelu silu exp log sqrt rsqrt tanh sigmoid abs neg reciprocal erf sin floor square "
    "softplus mish hardswish log1p cosh acosh softsign logical_not isnan tril lgamma"
)
BINARY = "add subtract multiply divide maximum gt eq logical_and squared_difference pow hypot atan2"
GRADIENTS = "relu_bw gelu_bw tanh_bw exp_bw sigmoid_bw sqrt_bw"
REDUCTIONS = "sum mean max min std var"
CONVOLUTION_OPTIONS = (
    *("enable_act_double_buffer=True", "enable_weights_double_buffer=True", "output_layout=ROWS"),
    *("deallocate_activation=True", "reallocate_halo_output=False", "transpose_shards=True"),
    *("full_inner_dim=True", "config_tensors_in_dram=True"),
)
SHARDED_TILES = (
    "tiles([1, 1, 512, 96], bf16, height((8, 1), [64, 96]))",
    "tiles([1, 1, 64, 1024], bf8, width((8, 2), [64, 64]))",
    "tiles([2, 1, 128, 256], bf16, block((4, 4), [64, 64]))",
    "tiles([1, 1, 200, 100], bf16, block((4, 2), [64, 64], True))",
)


def _memory(source: random.Random) -> str:
    return source.choice(["DRAM", "DRAM", "L1"])


def _tiles(source: random.Random, shape: list[int], dtypes: str = "bf16 bf16 f32 bf8") -> str:
    return f"tiles({shape}, {source.choice(dtypes.split())}, {_memory(source)})"


def _either(source: random.Random, shape: list[int]) -> str:
    make = source.choice(["tiles", "rows"])
    return f"{make}({shape}, {source.choice(['bf16', 'bf16', 'f32'])}, {_memory(source)})"


def elementwise(source: random.Random) -> Iterator[str]:
    for name in UNARY.split():
        yield f"ttnn.{name}({_tiles(source, random_shape(source, 200))})"
    for name in BINARY.split():
        shape = random_shape(source, 200)
        other = [source.choice([1, extent, extent]) for extent in shape]
        dtype = source.choice(["bf16", "f32"])
        yield f"ttnn.{name}({_tiles(source, shape, dtype)}, {_tiles(source, other, dtype)})"
        if name not in ("hypot", "atan2"):
            yield f"ttnn.{name}({_tiles(source, shape, dtype)}, 2.5)"
    for name in GRADIENTS.split():
        shape = random_shape(source, 200)
        yield f"ttnn.{name}(tiles({shape}), tiles({shape}))"
    for x in SHARDED_TILES:
        yield from (f"ttnn.relu({x})", f"ttnn.add({x}, {x})", f"ttnn.multiply({x}, 2.0)")
        yield f"ttnn.add({x}, {x}, memory_config=DRAM)"


def movement(source: random.Random) -> Iterator[str]:
    for _ in range(8):
        shape = [source.randint(1, 3), source.randint(1, 4), *random_shape(source, 100)[-2:]]
        axis, order = source.randrange(4), source.sample(range(4), 4)
        ends = [source.randint(1, extent) for extent in shape]
        starts = [source.randrange(end) for end in ends]
        x, count = _either(source, shape), math.prod(shape)
        yield f"ttnn.permute({x}, {order})"
        yield f"ttnn.transpose({x}, {axis}, {source.choice([2, 3])})"
        yield f"ttnn.reshape({x}, {[count // shape[axis], shape[axis]]})"
        yield f"ttnn.slice({x}, {starts}, {ends})"
        yield f"ttnn.concat([{x}, {x}], {axis})"
        yield f"ttnn.pad({x}, {[(0, source.choice([0, 3, 32])) for _ in range(4)]}, 0.0)"
        yield f"ttnn.repeat({x}, {[source.randint(1, 2) for _ in range(4)]})"
        yield f"ttnn.repeat_interleave(tiles({shape}), 2, {axis})"


def conversions(source: random.Random) -> Iterator[str]:
    for _ in range(6):
        shape = random_shape(source, 200)
        yield f"ttnn.to_layout({_tiles(source, shape)}, ROWS)"
        yield f"ttnn.to_layout(rows({shape}, bf16, {_memory(source)}), TILE)"
        yield f"ttnn.typecast({_tiles(source, shape)}, {source.choice(['bf16', 'f32', 'i32'])})"
        yield f"ttnn.to_memory_config({_either(source, shape)}, {_memory(source)})"
    for x in SHARDED_TILES:
        yield from (f"ttnn.to_memory_config({x}, {memory})" for memory in ("DRAM", "L1"))
        yield from (f"ttnn.to_layout({x}, ROWS)", f"ttnn.reallocate({x})", f"ttnn.clone({x})")


def reductions(source: random.Random) -> Iterator[str]:
    for name in REDUCTIONS.split():
        for _ in range(4):
            shape = random_shape(source, 200)
            options = f"dim={source.randrange(len(shape))}, keepdim={source.random() < 0.5}"
            yield f"ttnn.{name}({_tiles(source, shape, 'bf16 f32')}, {options})"


def norms(source: random.Random) -> Iterator[str]:
    for columns in (40, 300, 448, 768, 1000, 2240, 4096, 8192, 16384):
        shape = [1, source.randint(1, 2), source.choice([1, 32, 70]), columns]
        x, vector = _tiles(source, shape), f"tiles([1, {columns}])"
        config = f"compute_kernel_config=compute(fp32_dest_acc_en={source.random() < 0.5})"
        yield from (f"ttnn.softmax({x}, dim=-1)", f"ttnn.softmax({x}, dim=-1, {config})")
        yield f"ttnn.softmax({x}, dim={source.randrange(3)})"
        yield from (f"ttnn.layer_norm({x})", f"ttnn.rms_norm({x}, weight={vector})")
        yield f"ttnn.layer_norm({x}, weight={vector}, bias={vector}, {config})"
        yield f"ttnn.layer_norm({x}, residual_input_tensor={x}, weight={vector})"


def _product(source: random.Random, a: str, k: int, n: int, options: str) -> str:
    b = f"tiles([{k}, {n}], {source.choice(['bf16', 'bf8', 'bf4'])})"
    wide, packs = source.random() < 0.3, source.random() < 0.5
    options += f", compute_kernel_config=compute(fp32_dest_acc_en={wide}, packer_l1_acc={packs})"
    options += source.choice(["", "", ", dtype=bf8", f", bias=tiles([1, {n}])"])
    return f"ttnn.linear({a}, {b}, {options})"


def configured_products(source: random.Random) -> Iterator[str]:
    """Per core, `m` by `n` tiles of the result from blocks `k` tiles deep."""
    for _ in range(15):
        x, y = source.randint(2, 4), source.randint(2, 4)
        m, n, k = source.choice([1, 2, 4, 12]), source.choice([1, 3, 8, 20]), source.choice([1, 4])
        blocks = (
            f"compute_with_storage_grid_size=({x}, {y}), in0_block_w={k}, out_subblock_h=1, "
            f"out_subblock_w=1, per_core_M={m}, per_core_N={n}"
        )
        is_sharded = source.random() < 0.5
        rows, depth = 32 * m, 32 * k

        memory = f"block(({x}, {y}), [{rows}, {depth}])" if is_sharded else "DRAM"
        config = (
            f"ttnn.MatmulMultiCoreReuseMultiCastProgramConfig({blocks}, transpose_mcast=False, "
            "fused_activation=None)"
        )
        result = "ttnn.L1_BLOCK_SHARDED_MEMORY_CONFIG" if is_sharded else "DRAM"
        a = f"tiles([1, 1, {rows * y}, {depth * x}], bf16, {memory})"
        options = f"program_config={config}, memory_config={result}"
        yield _product(source, a, depth * x, 32 * n * x, options)

        for by_width in (True, False):
            kind = "width" if by_width else "height"
            shape = [rows, depth * x * y] if by_width else [rows * x * y, depth * 2]
            shard = [rows, depth] if by_width else [rows, depth * 2]
            memory = f"{kind}(({x}, {y}), {shard})" if is_sharded else "DRAM"
            result = f"ttnn.L1_{kind.upper()}_SHARDED_MEMORY_CONFIG" if is_sharded else "DRAM"
            config = (
                f"ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig({blocks}, fuse_batch=True, "
                f"fused_activation=None, mcast_in0={by_width})"
            )
            a = f"tiles({[1, 1, *shape]}, bf16, {memory})"
            options = f"program_config={config}, memory_config={result}"
            yield _product(source, a, shape[1], 32 * n * (x * y if by_width else 1), options)

        a, b = f"tiles([2, 2, {rows}, {depth * 2}])", f"tiles([2, 2, {depth * 2}, {32 * n}])"
        config = f"ttnn.MatmulMultiCoreReuseProgramConfig({blocks})"
        yield f"ttnn.matmul({a}, {b}, program_config={config})"


def products(source: random.Random) -> Iterator[str]:
    yield from configured_products(source)
    for _ in range(16):
        m, k, n = (source.choice([1, 12, 64, 197, 384, 768, 1024]) for _ in range(3))
        batch = source.choice([[], [1], [2, 3]])
        a, b = _tiles(source, [*batch, m, k]), _tiles(source, [*source.choice([[], batch]), k, n])
        grid = source.choice(["", "", ", core_grid=ttnn.CoreGrid(y=8, x=8)"])
        yield f"ttnn.matmul({a}, {b}{grid})"


def _image(source: random.Random, batch: int, size: int, channels: int) -> str:
    make = source.choice(["rows", "tiles"]) if channels % 32 == 0 else "rows"
    return f"{make}([1, 1, {batch * size * size}, {channels}], bf16, {_memory(source)})"


def convolutions(source: random.Random) -> Iterator[str]:
    for _ in range(100):
        size, inputs = source.choice([(64, 3), (56, 64), (28, 128), (14, 256), (7, 512), (19, 40)])
        batch, outputs = source.randint(1, 2), source.choice([16, 64, 96, 256])
        kernel, stride = source.choice([1, 3, 3, 3, 5]), source.choice([1, 1, 2])
        groups = source.choice([1, 1, 1, 1, inputs])
        outputs = outputs if groups == 1 else inputs
        settings = [f"weights_dtype={source.choice(['bf16', 'bf8'])}"]
        if layout := source.choice(["", "", "HEIGHT", "BLOCK", "WIDTH"]):
            settings.append(f"shard_layout=ttnn.TensorMemoryLayout.{layout}_SHARDED")
        if source.random() < 0.6:
            settings.append(f"act_block_h_override={source.choice([32, 32, 64])}")
        settings += source.sample(CONVOLUTION_OPTIONS, source.randint(0, 2))
        bias = source.choice(["None", f"host([1, 1, 1, {outputs}])"])
        slices = source.choice(["None", *["ttnn.Conv2dL1FullSliceConfig"] * 3])
        yield (
            f"ttnn.conv2d(input_tensor={_image(source, batch, size, inputs)}, "
            f"weight_tensor=host({[outputs, inputs // groups, kernel, kernel]}), "
            f"bias_tensor={bias}, device=device, in_channels={inputs}, out_channels={outputs}, "
            f"batch_size={batch}, input_height={size}, input_width={size}, groups={groups}, "
            f"kernel_size={kernel, kernel}, stride={stride, stride}, "
            f"padding={kernel // 2, kernel // 2}, slice_config={slices}, "
            f"conv_config=ttnn.Conv2dConfig({', '.join(settings)}))"
        )


def pools(source: random.Random) -> Iterator[str]:
    for _ in range(50):
        size, channels = source.choice([(112, 64), (56, 16), (28, 128), (12, 64), (19, 512)])
        batch, kernel, stride = source.randint(1, 2), source.choice([2, 3, 5]), source.randint(1, 2)
        name = source.choice(["max_pool2d", "avg_pool2d"])
        counts_padding = f"count_include_pad={source.random() < 0.5}, "
        options = "dilation=[1, 1], " if name == "max_pool2d" else counts_padding
        if layout := source.choice(["", "", "HEIGHT", "BLOCK"]):
            options += f"applied_shard_scheme=ttnn.TensorMemoryLayout.{layout}_SHARDED, "
        yield (
            f"ttnn.{name}({_image(source, batch, size, channels)}, {batch}, {size}, {size}, "
            f"{channels}, {[kernel] * 2}, {[stride] * 2}, {[(kernel - 1) // 2] * 2}, {options}"
            f"ceil_mode={source.random() < 0.3})"
        )


def attention(source: random.Random) -> Iterator[str]:
    for _ in range(12):
        heads, shared, size = source.choice([(4, 4, 64), (8, 2, 128), (8, 1, 256)])
        length, chunk = source.choice([128, 512]), source.choice([32, 128, 512])
        dtype, is_causal = source.choice(["bf16", "bf8"]), source.random() < 0.5
        options = (
            "program_config=ttnn.SDPAProgramConfig(compute_with_storage_grid_size=(8, 8), "
            f"q_chunk_size={min(chunk, length)}, k_chunk_size={min(chunk, length)}), "
            f"compute_kernel_config=compute(fp32_dest_acc_en={source.random() < 0.3})"
        )
        keys = f"tiles({[2, shared, length, size]}, {dtype})"
        yield (
            f"ttnn.transformer.scaled_dot_product_attention(tiles({[2, heads, length, size]}), "
            f"{keys}, {keys}, is_causal={is_causal}, {options})"
        )
        yield (
            f"ttnn.transformer.scaled_dot_product_attention_decode(tiles({[1, 2, heads, size]}), "
            f"{keys}, {keys}, cur_pos=[5, 100], {options})"
        )


def seeded(seed: int) -> Iterator[Case]:
    for family in (
        *(elementwise, conversions, movement, reductions, norms),
        *(products, convolutions, pools, attention),
    ):
        source = random.Random(f"{family.__name__} {seed}")
        yield from (Case(family.__name__, code) for code in family(source))


def listed() -> Iterator[Case]:
    """The cases of `calls.txt`: one a line, under the `[family]` above it."""
    family = ""
    for line in (Path(__file__).parent / "calls.txt").read_text().splitlines():
        if line.startswith("["):
            family = line.strip("[]")
        elif line and not line.startswith("#"):
            yield Case(family, line)
