"""Layer, RMS and group norms, and their gradients."""

import torch
import torch.nn.functional as F
from torch._decomp import decomposition_table

aten = torch.ops.aten


def norms(x):
    c, w = x[0, :, 0, 0], x[0, 0, 0]
    return [
        *(F.layer_norm(x, (7,), w, -w), F.layer_norm(x, (5, 7), eps=0.5)),
        aten.native_layer_norm(x, [7], None, w, 0.1)[0],
        *(F.rms_norm(x * 1e-3, (7,), w), F.rms_norm(x, (5, 7), x[1, 1], 0.5)),
        *aten._fused_rms_norm(x, [5, 7], None, 0.1),
        *(F.group_norm(x, 2, c, -c), F.group_norm(x[..., 0, 0], 1), F.group_norm(x[..., 0], 4, c)),
    ]


def layer_norm_gradients(x):
    results = []
    for w, wanted in [(x[0, 0], [True, True, True]), (x[0, 0, 0], [True, False, False])]:
        y, *saved = aten.native_layer_norm(x, w.shape, w, -w, 1e-3)
        gradients = aten.native_layer_norm_backward(x.sin(), x, w.shape, *saved, w, -w, wanted)
        results += [y, *saved, *gradients[: sum(wanted)]]
    return results


def rms_norm_gradients(x):
    backward, w = aten._fused_rms_norm_backward.default, x[0, 0, 0]
    if not torch.compiler.is_exporting():  # it has no CPU kernel
        backward = decomposition_table[backward]
    return backward(x.sin(), x, [7], aten._fused_rms_norm(x, [7], w, 0.1)[1], w, [True, True])


def group_norm_gradients(x):
    c, sizes = x[0, :, 0, 0].contiguous(), (2, 4, 35, 2)  # PyTorch's kernel ignores its stride
    y, *saved = aten.native_group_norm(x, c, -c, *sizes, 1e-3)
    return [y, *saved, *aten.native_group_norm_backward(x.sin(), x, *saved, c, *sizes, [True] * 3)]


CALLS = [norms, layer_norm_gradients, rms_norm_gradients, group_norm_gradients]
