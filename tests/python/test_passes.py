"""What the passes make of a model, and random graphs of image layers against PyTorch."""

import math
import random

import pytest
import torch
import torch.nn.functional as F
from compiling import assert_follows, check, kernels, norm
from torch import nn

import tilework


class Bottleneck(nn.Module):
    def __init__(self):
        super().__init__()
        self.expand = nn.Sequential(nn.Conv2d(8, 24, 1), norm(24), nn.ReLU6(inplace=True))
        self.depthwise = nn.Sequential(nn.Conv2d(24, 24, 3, padding=1, groups=24), norm(24))
        self.project = nn.Sequential(nn.Conv2d(24, 8, 1, bias=False), norm(8))

    def forward(self, x):
        wide = self.depthwise(self.expand(x))
        out = self.project(wide * wide.sigmoid())
        out += x
        return out.relu_()


def test_layers_of_a_large_image_run_by_bands_in_little_memory(monkeypatch):
    block = Bottleneck()
    model, image = (
        nn.Sequential(block.expand, block.depthwise, nn.Conv2d(24, 4, 1)),
        torch.randn(1, 8, 400, 60),
    )
    banded = check(model, image)
    monkeypatch.setenv("TILEWORK_SKIP_PASSES", "chain_bands")
    plain = check(model, image)
    assert torch.equal(banded(image)[0], plain(image)[0])
    assert "conv depthwise" not in kernels(banded, image)
    assert banded.program.memory().host_scratch < plain.program.memory().host_scratch / 2


def test_norms_residuals_activations_and_permutes_leave_no_kernel(monkeypatch):
    monkeypatch.setenv("TILEWORK_SKIP_PASSES", "chain_bands")
    image = torch.randn(1, 8, 9, 9)
    compiled = check(nn.Sequential(Bottleneck(), Bottleneck()), image)
    block = ["conv pointwise", "conv depthwise", "conv pointwise"]
    assert [name for name in kernels(compiled, image) if name != "copy"] == block * 2
    assert kernels(compiled, image).count("copy") <= 3  # to and from channels-last, at the ends


def test_winograds_weights_take_limited_room():
    layers = nn.Sequential(*(nn.Conv2d(512, 512, 3, padding=1) for _ in range(3)))
    image = torch.randn(1, 512, 16, 16)
    compiled = check(layers, image)
    weights = sum(weight.nbytes for weight in layers.parameters())
    assert 2 * weights < compiled.program.packed_bytes() <= 2 * weights + (32 << 20)


@pytest.mark.parametrize("side", [8, 30])
def test_winograd_keeps_nan_and_infinity_to_their_own_windows(side):
    model = nn.Sequential(nn.Conv2d(96, 100, 3, padding=1), nn.LeakyReLU())
    image = torch.randn(2, 96, side, side)
    image[0, 5, 3, 3], image[1, 70, 0, 6] = math.nan, math.inf
    compiled = check(model, torch.randn_like(image))
    assert {"winograd product", "winograd blocks"} & set(kernels(compiled, image))
    assert_follows(model, compiled, image)


def test_a_chain_is_one_pass_and_repeated_work_is_done_once():
    def chain(x, y):
        x.exp().cumsum(0)  # dead, so it need not even be supported
        return ((x + y).tanh() * 2 - y).relu() + (x + y).tanh().detach() * 0

    inputs = torch.randn(40, 50), torch.randn(50)
    assert len(kernels(check(chain, *inputs), *inputs)) == 1


def test_parts_of_a_concatenation_are_computed_in_place():
    x = torch.randn(6, 7)
    compiled = check(lambda x: torch.cat([x.relu(), torch.cat([x * 2, x.exp()], 1)], 1), x)
    assert kernels(compiled, x) == ["elementwise"] * 3
    assert compiled.program.memory().host_scratch == 0


def test_the_arena_does_not_grow_with_depth():
    x = torch.randn(64, 32)
    model = nn.Sequential(*(nn.Linear(32, 32) for _ in range(20)))
    assert check(model, x).program.memory().host_scratch == 2 * x.nbytes


def test_a_value_with_two_readers_is_neither_fused_nor_overwritten():
    class Taps(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.norm, self.second = nn.Conv2d(4, 4, 1), norm(4), nn.Conv2d(4, 4, 1)

        def forward(self, x):
            raw = self.first(x)
            normed = self.norm(raw)
            return raw, self.second(normed) + normed, normed + normed.mT, raw

    check(Taps(), torch.randn(2, 4, 40, 40))


def test_writing_in_place_is_seen_through_a_view():
    def through_view(x):
        y = x * 2
        flat = y.flatten()
        y.relu_()
        return flat + 1

    check(through_view, torch.randn(3, 4))


def test_a_block_without_gradients_is_inlined():
    def guarded(x):
        with torch.enable_grad():
            return x.relu() + 1

    check(guarded, torch.randn(3, 4))


class RandomNetwork(nn.Module):
    """Each step reads earlier tensors, so there are forks, joins and dead ends."""

    def __init__(self, seed, image):
        super().__init__()
        self.random = random.Random(seed)
        self.layers = nn.ModuleList()
        self.steps = []
        tensors = [image]
        for _ in range(14):
            source = len(tensors) - 1 - int(self.random.expovariate(1)) % len(tensors)
            size = tensors[source].shape
            alike = [i for i, tensor in enumerate(tensors) if tensor.shape == size]
            self.steps.append((self.random_step(size), source, self.random.choice(alike)))
            with torch.no_grad():
                tensors.append(self.steps[-1][0](tensors[source], tensors[self.steps[-1][2]]))

    def random_step(self, size):
        pick, channels = self.random.choice, size[1]
        groups = pick([g for g in (1, 1, 2, channels // 4, channels) if g and channels % g == 0])
        window = pick([1, 1, 3, 3, 5])
        outputs = pick([channels, channels, groups * pick([1, 2, 5])])
        conv = nn.Conv2d(channels, outputs, window, pick([1, 1, 1, 2]), window // 2, groups=groups)
        layers = [conv, conv, nn.Sequential(conv, norm(outputs)), norm(channels)]
        layer = pick([*layers, nn.Linear(size[3], size[3]), nn.PReLU(channels)]).eval()
        self.layers.append(layer)
        functions = [
            lambda x, y: x + y,
            lambda x, y: (x + y).relu(),
            lambda x, y: x * y.mean((2, 3), keepdim=True).sigmoid(),
            lambda x, y: torch.cat([x, y], 1)[:, : channels + 3],
            lambda x, y: torch.cat([y, x.tanh()], 2)[:, :, ::2],
            lambda x, _: F.hardswish(x),
            lambda x, _: F.max_pool2d(x, 3, 1, 1),
            lambda x, _: F.pad(x, (1, 0, 0, 1, 1, 1)),
            lambda x, _: x.transpose(2, 3),
            lambda x, _: x.softmax(1),
            lambda x, _: x.flatten(1).reshape(x.shape[0], -1, x.shape[3], x.shape[2]),
        ]
        return pick([lambda x, _: layer(x), pick(functions)])

    def forward(self, image):
        tensors = [image]
        for step, first, second in self.steps:
            tensors.append(step(tensors[first], tensors[second]))
        return tensors[-1], tensors[-3], tensors[7]


@pytest.fixture
def settings():
    before = tilework.settings()
    yield
    tilework.configure(threads=before.threads, isa=before.isa)


@pytest.mark.parametrize("seed", range(40))
def test_random_networks_on_any_kernels_and_threads(seed, settings):
    image = torch.randn(1 + seed % 2, [3, 8, 16, 20][seed % 4], 9 + seed % 7 * 4, 23)
    model = RandomNetwork(seed, image)
    tilework.configure(threads=1, isa="scalar" if seed % 5 == 0 else None)
    alone = check(model, image, tolerance=3e-5)(image)
    tilework.configure(threads=3)
    for one, three in zip(alone, check(model, image, tolerance=3e-5)(image), strict=True):
        assert torch.equal(one, three)


def test_a_pass_can_be_skipped(monkeypatch):
    x = torch.randn(4, 5)

    def kernel_count(skipped):
        monkeypatch.setenv("TILEWORK_SKIP_PASSES", skipped)
        return len(kernels(check(lambda x: (x + 1).tanh() * 2, x), x))

    counts = [kernel_count(names) for names in ("", "fuse_norm", "fuse_norm,fuse_chain", "all")]
    assert counts == [1, 1, 3, 3]
    with pytest.raises(ValueError, match="has 'fuse'; the valid values are: all, fuse_attention"):
        kernel_count("fuse_chain,fuse")
