"""A chain of ttnn calls: operands in any form, and the check of each result.

Each call is compared with PyTorch in float64 on what its operands really hold, so errors do not
add up, and the bound is the rounding of one result.
"""

import contextlib
import functools
import math
import random
from dataclasses import dataclass

import torch
import torch.nn.functional as F

import ttnn

TILE, ROWS = ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT
FLOATS = [ttnn.float32, ttnn.bfloat16]
BLOCKS = [ttnn.bfloat8_b, ttnn.bfloat4_b]
RANGES = {
    ttnn.int32: (-(2**31), 2**31 - 1),
    ttnn.uint32: (0, 2**32 - 1),
    ttnn.uint16: (0, 2**16 - 1),
    ttnn.uint8: (0, 2**8 - 1),
}
# As a share of a value, or of the largest among the 16 that share an exponent.
ROUNDING = {
    ttnn.float32: 2**-24,
    ttnn.bfloat16: 2**-8,
    ttnn.bfloat8_b: 2**-6,
    ttnn.bfloat4_b: 2**-2,
}
ARITHMETIC_ERROR = 3e-6  # of a few float32 steps, as a share of the size of their terms
SIZES = [1, 1, 2, 3, 5, 7, 15, 16, 17, 31, 32, 32, 32, 33, 48, 63, 64, 64, 65, 96, 130]
SPECIALS = [math.inf, -math.inf, math.nan, 0.0, -0.0]


class RefusedError(Exception):
    """The op said clearly that it does not take this call."""


@dataclass(eq=False)
class Held:
    """A tensor on the device, and its values in float64."""

    tensor: ttnn.Tensor
    values: torch.Tensor

    def __post_init__(self):
        self.shape, self.rank = list(self.values.shape), self.values.dim()
        self.dtype, self.layout = self.tensor.dtype, self.tensor.layout

    def __repr__(self):
        memory = spell(self.tensor.memory_config()) if self.tensor.is_allocated() else "freed"
        return f"<{self.shape} {self.dtype.name} {self.layout.name} {memory}>"


def spell(value):
    if isinstance(value, ttnn.MemoryConfig):
        text = f"{value.buffer_type.name} {value.memory_layout.name}"
        if shards := value.shard_spec or value.nd_shard_spec:
            shape = shards.shape if value.shard_spec else f"ND {shards.shard_shape}"
            text += f" {shape} {shards.grid} {shards.orientation.name}"
        return text
    return f"torch{list(value.shape)}" if torch.is_tensor(value) else repr(value)


def values_of(tensor):
    values = ttnn.to_torch(tensor)
    if not values.is_floating_point() and RANGES[tensor.dtype][0] == 0:
        return (values.long() & RANGES[tensor.dtype][1]).double()
    return values.double()


def is_same(a, b):
    return torch.equal(a, b) or bool(((a == b) | (a.isnan() & b.isnan())).all())


def largest_of_groups(sizes):
    rows = torch.atleast_1d(sizes)
    width = rows.shape[-1]
    groups = F.pad(rows, (0, -width % 16)).unflatten(-1, (-1, 16)).amax(-1)
    return groups.repeat_interleave(16, -1)[..., :width].reshape(sizes.shape)


def wrong_places(actual, expected, dtype, terms):
    error = ARITHMETIC_ERROR * torch.as_tensor(terms).nan_to_num(0, 0, 0)
    if dtype in RANGES:
        low, high = RANGES[dtype]
        return (actual != expected) & (expected >= low) & (expected <= high)
    sizes = expected.float().abs()
    if dtype in BLOCKS:
        sizes = largest_of_groups(sizes)
    near = (actual - expected).abs() <= (sizes + error) * ROUNDING[dtype] + error + 1e-30
    # An infinity takes the exponent of its whole group.
    same = dtype in BLOCKS or (actual == expected.float()) | (actual.isnan() & expected.isnan())
    return ~torch.where(sizes.isfinite(), near | (actual.isinf() & (sizes > 3.39e38)), same)


@functools.cache
def cores(x, y):
    return ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (x - 1, y - 1))])


class Chain:
    def __init__(self, seed, device):
        self.rng, self.device = random.Random(seed), device
        self.generator = torch.Generator().manual_seed(seed)
        self.held, self.calls = [], []
        self.has_specials = self.chance(0.3)
        # Only large tensors reach several threads, several panels and tables of functions.
        self.is_large = self.chance(0.02)
        self.most_values = 600_000 if self.is_large else 20_000

    def chance(self, share):
        return self.rng.random() < share

    def pick(self, *choices):
        return self.rng.choice(choices)

    def size(self):
        if self.is_large and self.chance(0.7):
            return self.pick(self.rng.randint(100, 800), 32 * self.rng.randint(4, 24))
        return self.rng.choice(SIZES)

    def axis(self, x):
        axis = self.rng.randrange(max(x.rank, 1))
        return self.pick(axis, axis - max(x.rank, 1), -1)

    def shape(self):
        rank = self.pick(0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 5, 6, 7, 8)
        shape = [self.pick(1, 1, 2, 3) for _ in range(rank - 2)]
        shape += [self.size() for _ in range(min(rank, 2))]
        if rank and self.chance(0.15):
            shape[self.rng.randrange(rank)] = self.pick(0, 0, 33, 40, 300, 1100)
        return shape if math.prod(shape) <= self.most_values else self.shape()

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        if self.chance(0.5):
            return shape
        shape = [self.pick(size, size, 1) for size in shape]
        return shape[self.pick(0, self.rng.randint(0, len(shape))) :]

    def float_dtype(self):
        return self.pick(*FLOATS * 4, ttnn.bfloat8_b, ttnn.bfloat8_b, ttnn.bfloat4_b)

    def memory(self, shape, layout):
        """Interleaved, or in shards of any kind whose last ones may be short."""
        if self.chance(0.7) or 0 in shape:
            return self.pick(ttnn.DRAM_MEMORY_CONFIG, ttnn.L1_MEMORY_CONFIG)
        unit = 32 if layout == TILE else 1
        *batch, height, width = [1, 1, *shape]
        height, width = math.prod(batch) * -(-height // unit), -(-width // unit)
        x, y = self.rng.randint(1, 4), self.rng.randint(1, 4)
        order = self.pick(*ttnn.ShardOrientation)
        if len(shape) > 1 and self.chance(0.1):
            shard = [self.rng.randint(1, size) for size in shape]
            shard[-2:] = [-(-size // unit) * unit for size in shard[-2:]]
            spec = ttnn.NdShardSpec(shard, cores(x, y), order)
            return ttnn.MemoryConfig(ttnn.BufferType.L1, spec)
        blocks = (y, x) if order == ttnn.ShardOrientation.ROW_MAJOR else (x, y)
        kind, (down, across) = self.pick(
            ("HEIGHT", (x * y, 1)), ("WIDTH", (1, x * y)), ("BLOCK", blocks)
        )
        shard = [-(-height // down) * unit, -(-width // across) * unit]
        if layout == ROWS and across > 1 and self.chance(0.7):
            shard[1] += -shard[1] % 16
        layout = ttnn.TensorMemoryLayout[f"{kind}_SHARDED"]
        spec = ttnn.ShardSpec(cores(x, y), shard, order)
        return ttnn.MemoryConfig(layout, ttnn.BufferType.L1, spec)

    def placement(self, shape, layout):
        """Options for a call whose result has this shape."""
        return {"memory_config": self.memory(list(shape), layout)} if self.chance(0.25) else {}

    def integers(self, low, high, shape):
        return torch.randint(low, high + 1, shape, generator=self.generator)

    def random_values(self, shape, dtype):
        if dtype in RANGES:
            low, high = RANGES[dtype]
            reach = self.pick(9, 200, 2**30)  # the last is more than float32 holds exactly
            return self.integers(max(low, -reach), min(high, reach), shape)
        values = torch.randn(shape, generator=self.generator) * self.pick(1, 1, 4)
        if self.chance(0.15):
            values = values.round()  # for ties
        if self.chance(0.15):
            values = self.pick(1, -1) * (values.abs() + 0.5)  # so that a stray zero shows
        if self.has_specials and dtype in FLOATS and values.numel():
            for _ in range(self.pick(0, 1, 3)):
                values.view(-1)[self.rng.randrange(values.numel())] = self.pick(*SPECIALS)
        return values

    def poison(self, dtype):
        if dtype in FLOATS:
            return self.pick(math.nan, math.nan, math.inf, -math.inf, 1e30)
        return 7 if dtype in BLOCKS else 251  # a block's values share their padding's exponent

    def new(self, shape, dtype=None, layout=None, values=None, memory=None):
        dtype = dtype or (self.float_dtype() if self.chance(0.8) else self.pick(*RANGES))
        layout = TILE if dtype in BLOCKS else layout or self.pick(TILE, TILE, ROWS)
        if math.prod(shape) > 4 * self.most_values:
            raise RefusedError
        values = self.random_values(shape, dtype) if values is None else values
        options = {"layout": layout, "memory_config": memory or self.memory(list(shape), layout)}
        if layout == TILE:
            options["pad_value"] = self.poison(dtype)
        if layout == TILE and dtype not in BLOCKS and self.chance(0.02):
            options["tile"] = ttnn.Tile(self.pick((16, 16), (16, 32), (32, 16), (8, 32), (1, 32)))
        if dtype not in BLOCKS and len(shape) > 1 and not memory and self.chance(0.08):
            tensor = self.with_spare_padding(values, dtype, layout)
        else:
            tensor = self.call("from_torch", values, dtype, device=self.device, **options)
        # The padding of a block format may have the largest exponent of a group.
        terms = 7 * ROUNDING[dtype] / ARITHMETIC_ERROR if dtype in BLOCKS else 0
        return self.expect(tensor, values.double(), terms, poisons=False)

    def with_spare_padding(self, values, dtype, layout):
        """More than whole tiles need, so that the values are a strided view of the buffer."""
        unit = 32 if layout == TILE else 1
        padded = [size + self.chance(0.1) for size in values.shape]
        padded[-2:] = [size + -size % unit + self.pick(0, 32) for size in padded[-2:]]
        host = self.call("from_torch", values, dtype)
        host = self.call("Tensor.pad", host, padded, [0] * len(padded), self.poison(dtype))
        return self.call("to_device", self.call("Tensor.to", host, layout), self.device)

    def like(self, x, shape=None):
        """Mostly in the form of `x`, and at times an earlier tensor, which may be `x` itself."""
        shape = x.shape if shape is None else list(shape)
        known = [old for old in self.held if (old.shape, old.dtype) == (shape, x.dtype)]
        if known and self.chance(0.25):
            return self.pick(*known)
        is_mixed = x.dtype not in RANGES and self.chance(0.15)
        memory = x.tensor.memory_config() if shape == x.shape and self.chance(0.6) else None
        return self.new(shape, self.float_dtype() if is_mixed else x.dtype, x.layout, None, memory)

    def call(self, name, *args, **options):
        def plain(value):
            if isinstance(value, list):
                return [plain(item) for item in value]
            return value.tensor if isinstance(value, Held) else value

        op = functools.reduce(getattr, name.split("."), ttnn)
        self.calls.append((name, args, options))
        try:
            return op(*map(plain, args), **{key: plain(value) for key, value in options.items()})
        except RuntimeError as error:
            assert "ttnn." in str(error), f"a refusal that names no op: {error}"
            self.calls.pop()
            raise RefusedError(str(error)) from None

    def expect(self, tensor, expected, terms=0, poisons=True):
        """`terms` is the size of what was added up on the way to each value."""
        actual = values_of(tensor)
        assert actual.shape == expected.shape, f"shape {actual.shape}, not {expected.shape}"
        expected = expected.double()
        if not torch.equal(actual, expected):
            wrong = wrong_places(actual, expected, tensor.dtype, terms)
            assert not wrong.any(), (
                f"{wrong.sum()} wrong values of {tensor.dtype.name}; at {wrong.nonzero()[0]} is "
                f"{actual[wrong][0]}, not {expected[wrong][0]}"
            )
        held = Held(tensor, actual)
        self.held.append(held)
        if poisons and held.layout == TILE and held.dtype not in BLOCKS and self.chance(0.6):
            self.poison_padding(held)
        return held

    def poison_padding(self, x):
        # Another view of the buffer may have values where this one has padding.
        if len(self.sharers(x)) == 1:
            with contextlib.suppress(RefusedError):
                self.call("fill_implicit_tile_padding", x, self.poison(x.dtype))

    def sharers(self, x):
        def place(held):
            return held.tensor.buffer_address(), held.tensor.memory_config().buffer_type

        address = x.tensor.buffer_address()
        alike = [old for old in self.held if old.tensor.buffer_address() == address]
        return [old for old in alike if old is x or place(old) == place(x)]

    def overwrite(self, x):
        """Stops following the values of `x` and of its views."""
        gone = self.sharers(x)
        self.held = [old for old in self.held if old not in gone]

    def check_nothing_changed(self):
        for old in self.held:
            assert is_same(values_of(old.tensor), old.values), f"a later call changed {old}"

    def text(self):
        return "\n".join(
            f"ttnn.{name}("
            + ", ".join([*map(spell, args), *(f"{k}={spell(v)}" for k, v in options.items())])
            + ")"
            for name, args, options in self.calls
        )
