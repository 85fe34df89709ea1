"""Cores that pass numbers round. It runs as a script too, and needs no slow import for that."""

from kernel_support import READER, cb, cores, kernel

import ttnn

RING = """
uint32_t number = 100 * get_absolute_logical_x(), calls = 0;
void kernel_main() {
    auto *own = reinterpret_cast<volatile uint32_t *>(get_common_arg_val<uint32_t>(0));
    auto *flag = reinterpret_cast<volatile uint32_t *>(get_semaphore(0));
    uint32_t x = get_absolute_logical_x(), next = 18 + (x + 1) % 4, last = 18 + (x + 3) % 4;
    own[0] = number + ++calls;
    noc_semaphore_inc(get_noc_addr(last, 18, get_semaphore(0)), 1);
    while (*flag != 6) {}
    noc_async_read(get_noc_addr(next, 18, (uint32_t)own), get_write_ptr(0), 4);
    noc_async_read_barrier();
    own[1] = *reinterpret_cast<uint32_t *>(get_write_ptr(0));
    own[2] = number + ++calls + get_named_compile_time_arg_val("a \\"name\\"");
    DPRINT << "got " << own[1] << ' ' << HEX() << 255 << DEC() << SETW(6) << BF16(0x3FC0) << ENDL();
}
"""


TABLE = [[100 * x + 1, (x + 1) % 4 * 100 + 1, 100 * x + 12, 0] for x in range(4)]
LINES = [f"0:(x={x},y=0):NC: got {row[1]} ff   1.5" for x, row in enumerate(TABLE)]


def ring(device):
    """Each core has its own globals, makes a pointer of a tensor's address and polls."""
    rows = ttnn.ShardSpec(cores(4), (1, 4), ttnn.ShardOrientation.ROW_MAJOR)
    memory = ttnn.MemoryConfig(ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.BufferType.L1, rows)
    table = ttnn.zeros([4, 4], ttnn.int32, ttnn.ROW_MAJOR_LAYOUT, device, memory)
    named = [("other", 1), ('a "name"', 10)]
    passer = kernel(RING, READER, on=cores(4), tensors=[table], named_compile_time_args=named)
    flag = ttnn.SemaphoreDescriptor(core_ranges=cores(4), initial_value=5)
    program = ttnn.ProgramDescriptor([passer], [flag], [cb(0, 1, on=cores(4))])
    return ttnn.generic_op([table, table], program)


if __name__ == "__main__":
    ring(ttnn.open_device(device_id=0))
