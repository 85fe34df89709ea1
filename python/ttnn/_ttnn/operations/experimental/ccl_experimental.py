"""Models name this class in their annotations, even those that run on one chip."""

from collections.abc import Sequence

from ttnn._ttnn.global_semaphore import global_semaphore


class GlobalSemaphoreArg:
    """One semaphore, or several."""

    def __init__(self, semaphores: global_semaphore | Sequence[global_semaphore], /) -> None:
        self._semaphores = semaphores
