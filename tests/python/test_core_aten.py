"""Every overload that PyTorch tags as core is called once, with arguments made from its schema."""

import functools

import pytest
import torch
from compiling import check
from torch.utils._pytree import tree_leaves, tree_map_only

EXCEPTIONS = {
    "nonzero": "the shape of its result depends on values",
    **dict.fromkeys(
        ["sym_is_contiguous", "sym_numel", "sym_size", "sym_storage_offset", "sym_stride"],
        "with static shapes it is a number before there is a graph",
    ),
}
UNSPECIFIED_VALUES = {"empty", "empty_strided", "rand", "randn", "randperm"}


def floats(*shape):
    return torch.rand(shape) * 0.8 + 0.1


def integers(*shape, below=2):
    return torch.randint(below, shape)


def by_name(name, op):
    """An argument that suits most ops, or None if its type decides."""
    axes = next((n for n in (1, 2, 3) if f"{n}d" in op), 2)
    image = floats(2, *[4] * (axes + 1))
    window = {"kernel_size": 2, "stride": 2, "padding": 1, "dilation": 1, "output_size": 3}
    if name in window:
        return [window[name]] * axes * (2 if "_pad" in op else 1)
    if op.startswith("bitwise") and name in ("self", "other"):
        return integers(4, 4, below=99)
    if name in ("self", "input") and any(word in op for word in ("pool", "_pad", "upsample")):
        return image
    return {
        **dict.fromkeys(["weight", "bias", "running_mean", "running_var"], floats(4)),
        **dict.fromkeys(["condition", "mask"], floats(4, 4) < 0.5),
        "index": integers(4, 4),
        "size": [4, 4],
        "normalized_shape": [4],
        "output_mask": [True] * 3,
    }.get(name)


def by_type(kind):
    return {
        "Tensor": floats(4, 4),
        "List[Tensor]": [floats(4, 4), floats(4, 4)],
        "List[Optional[Tensor]]": [None, torch.tensor([3, 0, -2, 1])],
        "List[int]": [1],
        "number": 2,
        "int": 1,
        "float": 0.5,
        "bool": False,
    }.get(kind)


def particular_arguments():
    image, cube = floats(2, 4, 4, 4), floats(4, 4, 4)
    convolution = {"input": image, "weight": floats(4, 4, 3, 3), "output_padding": [0, 0]}
    groups = {"input": cube, "N": 4, "C": 4, "HxW": 4, "group": 2}
    pooled = {"grad_output": floats(2, 4, 2, 2)}
    return {
        "_adaptive_avg_pool2d_backward": pooled,
        "_embedding_bag": {
            "weight": floats(4, 4),
            "indices": integers(5),
            "offsets": torch.tensor([0, 2]),
        },
        "_fft_c2r": {"self": floats(4, 3, 2), "last_dim_size": 4},
        "_native_batch_norm_legit": {"training": True},
        "_local_scalar_dense": {"self": floats()},
        "as_strided": {"stride": [1, 2]},
        "avg_pool2d_backward": {"grad_output": floats(2, 4, 3, 3), "divisor_override": None},
        "bmm": {"self": cube, "mat2": cube},
        "col2im": {"self": floats(2, 8, 4), "output_size": [3, 3]},
        "constant_pad_nd": {"self": cube, "pad": [1, 2]},
        "convolution": convolution,
        "convolution_backward": convolution | pooled | {"bias_sizes": [4]},
        "embedding": {"weight": floats(4, 4), "indices": integers(3)},
        "embedding_dense_backward": {"indices": integers(4), "num_weights": 3},
        "flip": {"dims": [0]},
        "grid_sampler_2d": {"input": image, "grid": floats(2, 3, 3, 2)},
        "index_select": {"index": integers(3)},
        "max_pool2d_with_indices_backward": {
            "grad_output": floats(2, 4, 3, 3),
            "indices": integers(2, 4, 3, 3, below=16),
        },
        "native_group_norm": groups,
        "native_group_norm_backward": groups
        | {"grad_out": floats(4, 4, 4), "mean": floats(4, 2), "rstd": floats(4, 2)},
        "native_layer_norm_backward": {"mean": floats(4, 1), "rstd": floats(4, 1)},
        "native_dropout": {"train": False},
        "permute": {"dims": [1, 0]},
        "repeat": {"repeats": [2, 1, 3]},
        "resize_": {"size": [2, 8]},
        "scatter_reduce": {"reduce": "amax"},
        "select": {"index": 2},
        "select_scatter": {"src": floats(4), "index": 2},
        "split_with_sizes": {"split_sizes": [1, 3]},
        "div": {"rounding_mode": "floor"},
        "clamp": {"min": 0.3},
        "upsample_bilinear2d": {"scale_factors": None},
        "upsample_nearest2d": {"scale_factors": None},
    }


def name_of(op):
    return op.overloadpacket.__name__


@functools.cache
def core_ops():
    ops = []
    for qualified in sorted(torch._C._dispatch_get_all_op_names()):
        name, _, overload = qualified.removeprefix("aten::").partition(".")
        if qualified.startswith("aten::"):
            ops.append(getattr(getattr(torch.ops.aten, name), overload or "default"))
    return [op for op in ops if torch.Tag.core in op.tags]


def arguments_of(op, particular):
    named = {}
    for argument in op._schema.arguments:
        kind = str(argument.type).removeprefix("Optional[")
        kind = kind[:-1] if kind != str(argument.type) else kind
        if argument.name in particular:
            value = particular[argument.name]
            is_number_for_tensor = kind == "Tensor" and isinstance(value, float)
            named[argument.name] = torch.tensor(value) if is_number_for_tensor else value
        elif not argument.has_default_value():
            value = by_name(argument.name, name_of(op))
            suits = value is not None and torch.is_tensor(value) == (kind == "Tensor")
            named[argument.name] = value if suits else by_type(kind)
    return named


def call(op, named):
    """Gives real tensors whose values can be compared."""
    if name_of(op) == "_fft_c2r":
        named["self"] = torch.view_as_complex(named["self"])
    if op._schema.is_mutable:
        named = tree_map_only(torch.Tensor, torch.clone, named)
    positional = []
    for argument in op._schema.arguments:
        if argument.kwarg_only or argument.name not in named:
            break
        positional.append(named.pop(argument.name))
    results = tree_leaves(op(*positional, **named))
    if name_of(op) == "_local_scalar_dense":
        return [torch.ones(2) * results[0]]
    # The others are left open, or differ between PyTorch's eager and traced kernels.
    if name_of(op) in ("_embedding_bag", "native_dropout") or "batch_norm" in name_of(op):
        return results[:1]
    results = [torch.view_as_real(x) if x.is_complex() else x for x in results]
    return [x * 0 == 7 for x in results] if name_of(op) in UNSPECIFIED_VALUES else results


@pytest.mark.parametrize("share", range(8))
def test_core_ops_compile_and_agree(share):
    ops = [op for op in core_ops() if name_of(op) not in EXCEPTIONS][share::8]
    particular = particular_arguments()
    calls = [arguments_of(op, particular.get(name_of(op), {})) for op in ops]

    def all_calls(*tensors):
        given = iter(tensors)
        return list(map(call, ops, tree_map_only(torch.Tensor, lambda _: next(given), calls)))

    assert len(ops) > 20
    check(all_calls, *filter(torch.is_tensor, tree_leaves(calls)))


def test_each_exception_is_a_core_op():
    assert EXCEPTIONS.keys() <= set(map(name_of, core_ops()))
