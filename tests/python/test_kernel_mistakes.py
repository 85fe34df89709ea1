"""Planted bugs. One program has them all, each behind a run-time argument, so it compiles once."""

import re

import pytest
import torch
from kernel_support import COMPUTE, READER, WRITER, cb, cores, kernel, run, tiled
from kernel_support import kernel_settings as kernel_settings

import tilework
import ttnn

TILES = 4

READ = """
#include <cstdlib>
uint32_t descend(uint32_t depth) {
    volatile uint32_t room[64] = {depth};
    return depth ? descend(depth + 1) + room[depth % 64] : 0;
}
void kernel_main() {
    auto input = TensorAccessor(TensorAccessorArgs<0>(), get_common_arg_val<uint32_t>(0), 2048);
    auto *flag = reinterpret_cast<volatile uint32_t *>(get_semaphore(0));
    uint32_t zero = get_arg_val<uint32_t>(1), words[2] = {1, 2}, start = get_write_ptr(0);
    uint64_t both = get_noc_multicast_addr(18, 18, 19, 18, start);
    if (BUG(unsignalled)) noc_semaphore_wait(flag, 1);
    if (BUG(one_signal_short)) noc_semaphore_wait(flag, 2);
    if (BUG(polls)) while (*flag == 0) {}
    if (BUG(spins)) for (volatile int forever = 1; forever;) {}
    if (BUG(polls_far)) while (*flag == 0) {
        noc_async_read(get_noc_addr(19, 18, start), start, 128);
        noc_async_read_barrier();
    }
    if (BUG(exits)) exit(1);
    if (BUG(compares_past_end)) *flag = memcmp((void *)(start + 4000), words, 200 + zero);
    if (BUG(long_packet)) noc_async_read_one_packet(input.get_noc_addr(0), start, 1 << 15);
    if (BUG(missing_argument)) *flag = get_arg_val<uint32_t>(2);
    if (BUG(missing_cb)) cb_reserve_back(5, 1);
    if (BUG(missing_semaphore)) get_semaphore(1);
    if (BUG(too_many_pages)) cb_reserve_back(0, 3);
    if (BUG(pointer_past_end)) reinterpret_cast<uint32_t *>(start)[1024] = 1;
    if (BUG(null_pointer)) *flag = *reinterpret_cast<uint32_t *>(zero);
    if (BUG(noc_pointer)) *flag = *reinterpret_cast<uint32_t *>(input.get_noc_addr(0));
    if (BUG(memset_past_end)) memset(reinterpret_cast<void *>(start), 0, 5000 + zero);
    if (BUG(array_index)) *flag = words[zero + 2];
    if (BUG(division)) *flag = start / zero;
    if (BUG(recursion)) *flag = descend(1);
    if (BUG(assertion)) ASSERT(zero == 1);
    if (BUG(logical_coordinates)) noc_semaphore_inc(get_noc_addr(1, 1, get_semaphore(0)), 1);
    if (BUG(wrong_count)) noc_async_write_multicast(start, both, 16, 2);
    if (BUG(wrong_corner))
        noc_async_write(start, get_noc_addr(18, 18, start), 0), noc_async_write_multicast(
            start, get_noc_multicast_addr(19, 18, 18, 18, start), 16, 1), noc_async_write_barrier();
    if (BUG(freed_tensor)) noc_async_read(get_noc_addr_from_bank_id<true>(0, 1 << 20), start, 32);
    if (BUG(long_read)) noc_async_read(get_noc_addr(start), start + 4080, 32);
    for (uint32_t page = 0; page < 4 - BUG(short_reader); page++) {
        if (!BUG(no_reserve)) cb_reserve_back(0, 1);
        uint32_t room = get_write_ptr(0);
        noc_async_read_page(page + BUG(page_past_end), input, room + 16 * BUG(misaligned));
        if (BUG(early_use)) *flag = *reinterpret_cast<uint32_t *>(room);
        if (!BUG(no_read_barrier)) noc_async_read_barrier();
        if (!BUG(no_push)) cb_push_back(0, 1 + 2 * BUG(overrun) + (page == 1 && BUG(wraps)));
        if (BUG(wraps)) cb_reserve_back(0, 2);
    }
}
"""
DOUBLE = """
#include "compute_kernel_api/eltwise_binary.h"
namespace NAMESPACE { void MAIN {
    if (!BUG(no_init)) binary_op_init_common(0, 0, 16);
    for (uint32_t page = 0; page < 4; page++) {
        if (!BUG(no_wait)) cb_wait_front(0, 1);
        if (!BUG(no_acquire)) tile_regs_acquire();
        add_tiles(0, 0, 0, 2 * BUG(tile_index), 8 * BUG(register_index));
        tile_regs_commit();
        if (!BUG(no_pop)) cb_pop_front(0, 1 + 2 * BUG(double_pop));
        if (!BUG(pack_without_room)) cb_reserve_back(16, 1);
        tile_regs_wait();
        pack_tile(0, 16);
        if (!BUG(no_release)) tile_regs_release();
        cb_push_back(16, 1);
    }
} }
"""
WRITE = """
void kernel_main() {
    auto output = TensorAccessor(TensorAccessorArgs<0>(), get_common_arg_val<uint32_t>(0), 2048);
    if (BUG(one_signal_short)) noc_semaphore_inc(get_noc_addr(get_semaphore(0)), 1);
    for (uint32_t page = 0; page < 4 - 2 * BUG(short_writer); page++) {
        if (!BUG(pop_without_wait)) cb_wait_front(16, 1);
        noc_async_write_page(page, output, get_read_ptr(16));
        if (!BUG(no_write_barrier)) noc_async_write_barrier();
        cb_pop_front(16, 1);
    }
}
"""
NAMES = sorted({*re.findall(r"BUG\((\w+)\)", READ + DOUBLE + WRITE)})

# The bug, the kernel that is named, and the cause.
FINDINGS = [
    ("short_reader", "compute", r"cb_wait_front\(0, 1\).*3 pushed.*reader.*has finished"),
    ("no_push", "compute", r"cb_wait_front\(0, 1\).*cb_push_back from the reader"),
    ("no_pop", "reader", r"cb_reserve_back\(0, 1\).*cb_pop_front from the compute.*finished"),
    ("short_writer", "compute", r"cb_reserve_back\(16, 1\).*writer.*has finished"),
    ("unsignalled", "reader", "noc_semaphore_wait for 1 in semaphore 0, which holds 0. No signal"),
    ("one_signal_short", "reader", "for 2 in semaphore 0, which holds 1.*came from the writer"),
    ("polls", "reader", "keeps reading semaphore 0"),
    ("spins", "reader", "loop that changes nothing"),
    ("polls_far", "reader", "(keeps reading|loop that)"),
    ("exits", "reader", "aborts or exits"),
    ("compares_past_end", "reader", "104 bytes outside circular buffer 0"),
    ("long_packet", "reader", "one packet holds at most"),
    ("no_init", "compute", "nothing has set up the packer.*TILEWORK_STRICT"),
    ("too_many_pages", "reader", "Deadlock: it waits for 3 pages.*room for only 2"),
    ("missing_argument", "reader", "runtime argument 2, outside the 2"),
    ("missing_cb", "reader", "no circular buffer 5"),
    ("missing_semaphore", "reader", "no semaphore 1"),
    ("page_past_end", "reader", r"page 4 on, outside the tensor bfloat16 \[32, 128\]"),
    ("freed_tensor", "reader", "DRAM address 1048576 of bank 0, outside every tensor"),
    ("long_read", "reader", "16 bytes outside circular buffer 0"),
    ("pointer_past_end", "reader", "inside circular buffer 16.*past the end of circular buffer 0"),
    ("memset_past_end", "reader", "904 bytes outside circular buffer 0"),
    ("null_pointer", "reader", "L1 address 0, outside every"),
    ("noc_pointer", "reader", "address outside L1"),
    ("array_index", "reader", "outside its array"),
    ("division", "reader", "divides by zero"),
    ("recursion", "reader", "overflows its stack"),
    ("assertion", "reader", "zero == 1 is false"),
    ("misaligned", "reader", "misaligned transfer.*by 32"),
    ("logical_coordinates", "reader", r"NoC coordinates \(1, 1\).*worker_core_from_logical_core"),
    ("wrong_count", "reader", "num_dests is 2, but the multicast reaches 1"),
    ("wrong_corner", "reader", "must start at its lowest corner.*TILEWORK_STRICT"),
    ("overrun", "reader", "overrun of circular buffer 0: it pushes 3"),
    ("wraps", "reader", "2 pages from page 1 cross the end"),
    ("no_reserve", "reader", "overrun of circular buffer 0: it overwrites pages"),
    ("no_read_barrier", "reader", "cb_push_back: it publishes data before its read barrier"),
    ("early_use", "reader", "pointer.*uses data before its read barrier"),
    ("no_write_barrier", "writer", "overwritten before its write barrier"),
    ("pop_without_wait", "writer", "cb_wait_front before they are sent"),
    ("double_pop", "compute", "cb_pop_front: underrun of circular buffer 0"),
    ("no_wait", "compute", "add_tiles: underrun of circular buffer 0"),
    ("tile_index", "compute", "outside circular buffer 0"),
    ("pack_without_room", "compute", "pack_tile: overrun of circular buffer 16"),
    ("register_index", "compute", "register 8 is outside the 8"),
    ("no_acquire", "compute", "without tile_regs_acquire"),
    ("no_release", "compute", "tile_regs_release is missing"),
]


def doubled(device, values, bug=None):
    source = tiled(values, device)
    result = ttnn.zeros_like(source)
    arguments = [NAMES.index(bug) + 1 if bug else 0, 0]
    defines = [("BUG(name)", "(get_arg_val<uint32_t>(0) == bug_##name)")]
    defines += [(f"bug_{name}", str(number + 1)) for number, name in enumerate(NAMES)]
    kernels = [
        kernel(READ, READER, arguments, tensors=[source], defines=defines),
        kernel(DOUBLE, COMPUTE, arguments, defines=defines),
        kernel(WRITE, WRITER, arguments, tensors=[result], defines=defines),
    ]
    semaphore = ttnn.SemaphoreDescriptor(core_ranges=cores(), initial_value=0)
    return run([source, result], kernels, [cb(0, 2, on=cores(2)), cb(16, 1)], [semaphore])


def test_every_planted_bug_has_a_finding():
    assert sorted(name for name, *_ in FINDINGS) == NAMES


@pytest.mark.parametrize(("bug", "role", "cause"), FINDINGS, ids=[row[0] for row in FINDINGS])
def test_a_bug_is_named_and_the_device_lives_on(device, bug, role, cause):
    values = torch.randn(32, 32 * TILES).bfloat16()
    place = rf"core \(0, 0\), {role} kernel inline_kernel.cpp:\d+"
    with pytest.raises(RuntimeError, match=f"{place}[^\n]*{cause}"):
        doubled(device, values, bug)
    assert torch.equal(doubled(device, values), values * 2)


def test_messages_have_the_line_and_put_the_cause_first(device):
    def line_of(text, code):
        return code[: code.index(text)].count("\n") + 1

    values = torch.ones(32, 32 * TILES).bfloat16()
    with pytest.raises(RuntimeError, match=f"cpp:{line_of('start / zero', READ)}: it divides"):
        doubled(device, values, "division")
    with pytest.raises(RuntimeError, match="Deadlock") as caught:
        doubled(device, values, "short_reader")
    _, first, second = str(caught.value).splitlines()
    assert f"compute kernel inline_kernel.cpp:{line_of('cb_wait_front', DOUBLE)}:" in first
    assert "writer kernel" in second and "which is stuck too" in second


def test_what_only_a_card_would_get_wrong_is_a_warning(device, monkeypatch):
    monkeypatch.delenv("TILEWORK_STRICT")
    values = torch.randn(32, 32 * TILES).bfloat16()
    with pytest.warns(tilework.PortabilityWarning, match="lowest corner"):
        assert torch.equal(doubled(device, values, "wrong_corner"), values * 2)


def test_two_kernels_of_a_core_cannot_share_a_noc(device):
    tensor, idle = tiled(torch.zeros(32, 32), device), "void kernel_main() {}"
    kernels = [kernel(idle, READER), kernel(idle, ttnn.DataMovementConfigDescriptor())]
    with pytest.raises(RuntimeError, match="cannot use the same NOC"):
        run([tensor, tensor], kernels)


RACE = """
void kernel_main() {
    auto output = TensorAccessor(TensorAccessorArgs<0>(), get_common_arg_val<uint32_t>(0), 32);
    *reinterpret_cast<uint32_t *>(get_write_ptr(0)) = get_absolute_logical_x();
    noc_async_write(get_write_ptr(0), output.get_noc_addr(0), 4);
    noc_async_write_barrier();
    if (get_arg_val<uint32_t>(0)) cb_wait_front(0, 1);
}
"""


def test_a_seed_exposes_a_race_and_repeats_it(device, monkeypatch):
    output = ttnn.from_torch(torch.zeros(1, 8, dtype=torch.int32), device=device)

    def winner(seed, hangs=False):
        monkeypatch.setenv("TILEWORK_KERNEL_SEED", str(seed))
        racers = kernel(RACE, WRITER, [hangs], cores(8), [output])
        return run([output, output], [racers], [cb(0, 1, on=cores(8))])[0, 0].item()

    assert {winner(0) for _ in range(5)} == {7}
    winners = [winner(seed) for seed in range(1, 20)]
    assert len(set(winners)) > 3
    assert winners == [winner(seed) for seed in range(1, 20)]
    with pytest.raises(RuntimeError, match=r"(?s)no other kernel. The same on 7 more.*the seed 5"):
        winner(5, hangs=True)
    with pytest.raises(RuntimeError, match="TILEWORK_KERNEL_SEED is 'often'"):
        winner("often")
