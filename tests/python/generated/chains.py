"""Runs random chains of ttnn calls."""

import warnings

import tilework
import ttnn
from generated import chain_arithmetic, chain_elementwise, chain_movement
from generated.chain import BLOCKS, RANGES, Chain, RefusedError
from generated.settings import ISAS, configured

STEPS = chain_movement.STEPS + chain_elementwise.STEPS + chain_arithmetic.STEPS
LENGTH, MOST_TRIES = 4, 16


def can_go_on(c, x):
    """Not with values that float32 would overflow on, or that a block format could not hold."""
    if x.values.numel() > c.most_values or not x.tensor.is_allocated():
        return False
    sizes = x.values.abs() if x.dtype in BLOCKS else x.values.abs().nan_to_num(0, 0, 0)
    return x.dtype in RANGES or bool((sizes < 1e6).all())


def run_steps(c, counts):
    x, done = None, 0
    for _ in range(MOST_TRIES):
        step = c.pick(*STEPS)
        try:
            if x not in c.held or not can_go_on(c, x):
                x = c.new(c.shape())
            x = step(c, x)
        except RefusedError:
            counts["refused"] += 1
            continue
        counts[step.__name__] += 1
        counts["steps"] += 1
        done += 1
        if done == LENGTH:
            break
    c.check_nothing_changed()


def check_all_is_freed(device):
    device.clear_program_cache()
    for kind in (ttnn.BufferType.DRAM, ttnn.BufferType.L1, ttnn.BufferType.L1_SMALL):
        taken = ttnn.get_memory_view(device, kind).total_bytes_allocated_per_bank
        assert taken == 0, f"{taken} bytes of each bank of {kind.name} are still taken"


def run_chain(seed, device, counts):
    c = Chain(seed, device)
    settings = {"isa": c.pick(*ISAS), "threads": c.pick(1, 1, 2, 3, 4)}
    try:
        with configured(**settings), warnings.catch_warnings():
            warnings.simplefilter("ignore", tilework.PortabilityWarning)
            run_steps(c, counts)
    except Exception as error:
        error.add_note(f"In chain {seed}, with {settings}:\n{c.text()}")
        raise


def check_chain(seed, counts):
    """`counts` is a Counter of what was run."""
    device = ttnn.open_device(device_id=0, l1_small_size=32768)
    try:
        run_chain(seed, device, counts)
        check_all_is_freed(device)
    finally:
        ttnn.close_device(device)
