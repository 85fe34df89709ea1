"""The processes of one mpirun. MPI is loaded when a mesh is opened, or a rank is asked for."""

import atexit
import functools
import os
import sys

from tilework import _C

__all__ = [
    "distributed_context_barrier",
    "distributed_context_get_rank",
    "distributed_context_get_size",
    "using_distributed_env",
]


def using_distributed_env() -> bool:
    """Whether this process is one of several ranks."""
    return _C.ranks_launched() > 1


def _leave() -> None:
    try:
        _C.ranks_leave()
    except RuntimeError as error:
        # The launcher ends all ranks when one fails, and an exit handler has no other way to fail.
        print(f"tilework: {error}", file=sys.stderr, flush=True)
        sys.stdout.flush()
        os._exit(1)


@functools.cache
def join() -> tuple[int, int]:
    """This rank, and the number of ranks."""
    place = _C.ranks_join()
    atexit.register(_leave)
    return place


def distributed_context_get_rank() -> int:
    """The number of this process under mpirun, and otherwise 0."""
    return join()[0]


def distributed_context_get_size() -> int:
    """The number of processes under mpirun, and otherwise 1."""
    return join()[1]


def distributed_context_barrier() -> None:
    """Waits for all ranks."""
    join()
    _C.ranks_barrier()
