// The cores of a row, or of a column, all need the same tiles of one operand. The first of them
// reads each block and multicasts it to the others. With WRITES_RESULT, it then stores the result.
#include "dataflow_api.h"

void kernel_main()
{
    constexpr uint32_t cb = get_compile_time_arg_val(0);
    constexpr uint32_t depth = get_compile_time_arg_val(1); // blocks, one for each tile of K
    constexpr uint32_t block = get_compile_time_arg_val(2); // tiles
    constexpr uint32_t tile_step = get_compile_time_arg_val(3);
    constexpr uint32_t block_step = get_compile_time_arg_val(4);
    constexpr uint32_t receivers = get_compile_time_arg_val(5);
    constexpr auto operand_args = TensorAccessorArgs<6>();
    constexpr uint32_t tile_bytes = get_tile_size(cb);
    const auto operand = TensorAccessor(operand_args, get_common_arg_val<uint32_t>(0), tile_bytes);

    // The NoC coordinates of the sender, and of the far end of its line.
    const uint32_t sender_x = get_arg_val<uint32_t>(0), sender_y = get_arg_val<uint32_t>(1);
    const uint32_t last_x = get_arg_val<uint32_t>(2), last_y = get_arg_val<uint32_t>(3);
    const bool sends = my_x[noc_index] == sender_x && my_y[noc_index] == sender_y;

    // The receivers count `ready` up on the sender, and the sender sets `arrived` on them.
    const uint32_t ready = get_semaphore(2 * cb), arrived = get_semaphore(2 * cb + 1);
    auto *ready_here = reinterpret_cast<volatile tt_l1_ptr uint32_t *>(ready);
    auto *arrived_here = reinterpret_cast<volatile tt_l1_ptr uint32_t *>(arrived);

    // NoC 1 runs the other way, so its multicasts start at the other corner.
    auto whole_line = [&](uint32_t address) {
        return noc_index == 0 ? get_noc_multicast_addr(sender_x, sender_y, last_x, last_y, address)
                              : get_noc_multicast_addr(last_x, last_y, sender_x, sender_y, address);
    };

    noc_semaphore_set(arrived_here, VALID);
    for (uint32_t step = 0; step < depth; step++) {
        cb_reserve_back(cb, block);
        const uint32_t room = get_write_ptr(cb);
        if (sends) {
            const uint32_t first = get_arg_val<uint32_t>(4) + step * block_step;
            for (uint32_t i = 0; i < block; i++)
                noc_async_read_page(first + i * tile_step, operand, room + i * tile_bytes);
            noc_async_read_barrier();
        }
        if (sends && receivers > 0) {
            noc_semaphore_wait(ready_here, receivers);
            noc_semaphore_set(ready_here, 0);
            noc_async_write_multicast(room, whole_line(room), block * tile_bytes, receivers);
            noc_semaphore_set_multicast(arrived, whole_line(arrived), receivers);
            noc_async_write_barrier();
        } else if (!sends) {
            noc_semaphore_set(arrived_here, INVALID);
            noc_semaphore_inc(get_noc_addr(sender_x, sender_y, ready), 1);
            noc_semaphore_wait(arrived_here, VALID);
        }
        cb_push_back(cb, block);
    }

#ifdef WRITES_RESULT
    // This kernel has the second operand, whose block and rows are as wide as the result's.
    constexpr auto result_args = TensorAccessorArgs<operand_args.next_compile_time_args_offset()>();
    const auto result =
        TensorAccessor(result_args, get_common_arg_val<uint32_t>(1), get_tile_size(16));
    const uint32_t rows = get_common_arg_val<uint32_t>(2);
    const uint32_t corner = get_absolute_logical_y() * rows * block_step + get_arg_val<uint32_t>(4);
    cb_wait_front(16, rows * block);
    for (uint32_t i = 0; i < rows * block; i++)
        noc_async_write_page(corner + i / block * block_step + i % block, result,
                             get_read_ptr(16) + i * get_tile_size(16));
    noc_async_write_barrier();
    cb_pop_front(16, rows * block);
#endif
}
