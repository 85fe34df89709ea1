"""Solutions, inverses and determinants."""

import torch

aten = torch.ops.aten


def linear_systems(x):
    a, b = (x[..., :5] / 4 + 3 * torch.eye(5)).flip(-1), x[0]
    triangle, solve = a.flip(-1), torch.linalg.solve_triangular
    return [
        *(solve(triangle, b, upper=True), solve(triangle[0, 0], x, upper=False)),
        solve(triangle, b.mT, upper=False, left=False, unitriangular=True),
        *(aten._linalg_solve_ex(a, b)[0], torch.linalg.solve(a, x[..., 0])),
        *(torch.linalg.solve(a[0], x.mT, left=False), torch.linalg.inv(a)),
        *(aten.linalg_inv_ex(a)[0], aten.linalg_inv_ex(a * (torch.arange(5) != 2))[1]),
        *(aten._linalg_det(a)[0], *aten._linalg_slogdet(a[0] * -1)[:2], a[..., :0, :0].det()),
    ]


CALLS = [linear_systems]
