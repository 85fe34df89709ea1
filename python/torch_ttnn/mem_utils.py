"""What `run_mem_analysis` leaves in `option.memory_manager`, and the sizes of tensors."""

import math
from collections.abc import Iterable, Sequence

import torch

from tilework import Memory


class MemoryManager:
    """The card plans of one graph, in bytes. SRAM is the L1 of the fullest core."""

    def __init__(self, plans: Sequence[Memory]) -> None:
        self.device = plans[0].card
        self.usable_sram_limit = plans[0].l1_size
        self.peak_sram_usage = max(plan.l1_peak for plan in plans)
        self.dram_limit = plans[0].dram_size
        self.peak_dram_usage = max(plan.dram_peak for plan in plans)
        self.logs = (
            f"{self.device}: {self.peak_sram_usage:,} of {self.usable_sram_limit:,} B of L1 on the "
            f"fullest core, {self.peak_dram_usage:,} of {self.dram_limit:,} B of DRAM"
        )

    def has_sram_overflow(self) -> bool:
        return self.peak_sram_usage > self.usable_sram_limit


def check_sram_overflow(mm: MemoryManager) -> bool:
    return mm.has_sram_overflow()


def get_dtype_size(dtype: torch.dtype) -> int:
    return dtype.itemsize


def get_tensor_size(shape: Iterable[int], dtype: torch.dtype) -> int:
    return math.prod(shape) * dtype.itemsize
