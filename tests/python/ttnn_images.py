"""What the tests of convolutions, pools and resampling share."""

from ttnn_support import assert_near, random, stored

import ttnn

SCHEMES = [layout for layout in ttnn.TensorMemoryLayout if layout.name != "INTERLEAVED"]


def images(device, batch, channels, height, width, **options):
    """Flat on the device, and as PyTorch takes them."""
    tensor, values = random(device, 1, 1, batch * height * width, channels, **options)
    return tensor, values.reshape(batch, height, width, channels).permute(0, 3, 1, 2)


def flat(values):
    return values.permute(0, 2, 3, 1).reshape(1, 1, -1, values.shape[1])


def assert_golden(operation, *args, **options):
    """Calls an op and its golden function alike, and gives the op's result."""

    def plain(value):
        return stored(value) if isinstance(value, ttnn.Tensor) else value

    golden = ttnn.get_golden_function(operation)
    expected = golden(*map(plain, args), **{name: plain(value) for name, value in options.items()})
    result = operation(*args, **options)
    assert_near(result, expected)
    return result


def l1_small_used(device):
    return ttnn.get_memory_view(device, ttnn.BufferType.L1_SMALL).total_bytes_allocated_per_bank
