"""Views, joins and splits."""

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def views(x):
    return [
        *(
            x,
            x.clone(),
            x.detach(),
            torch.tensor([1.0, 2]),
            aten.alias(x),
            x.transpose(1, 3).contiguous(),
        ),
        *(x.view(-1, 7), x.permute(3, 0, 2, 1).reshape(14, -1), aten._unsafe_view(x, [-1])),
        *(x.flatten().view_as(x), x.mT.reshape_as(x), x.flatten(1, 2), x.unflatten(1, (2, -1))),
        *(x[:1].squeeze(), x[:1, :1].squeeze(1), x[:1].squeeze((0, 2)), x.unsqueeze(-2)),
        *(x[:, :1].expand(3, -1, 4, -1, -1), x[0].expand_as(x), x.repeat(2, 1, 3, 1, 2)),
        *(x[0, 0].t(), x[0, 0].T, x[0, 0, 0, 0].flatten(), aten.copy(x, x[0, 1])),
        *(x[:, 1:-1, ::2, -100:100], x[:, 3:1], x.narrow(-1, -3, 2), x[:, -1]),
    ]


def joins_and_splits(x):
    return [
        *x.unbind(1),
        *x.split(3, -1),
        *x.split([1, 0, 3], 1),
        *x.chunk(3, 2),
        torch.cat([x, x.relu(), x], 1),
        torch.concat([x.bfloat16(), x > 0, x], -1),
        torch.cat([x.new_zeros(0), x]),
        torch.stack([x, -x], 2),
        F.pad(x, (1, 2, 0, 1), value=1.5),
        aten.constant_pad_nd(x, [-1, 2, 1, -2, 1, 0]),
    ]


CALLS = [views, joins_and_splits]
