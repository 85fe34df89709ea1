// Keeps a core's whole block of the result in the destination registers. Each step adds the product
// of a column of tiles from circular buffer 0 and a row of tiles from 1.
#include "compute_kernel_api/matmul.h"

namespace NAMESPACE
{
void MAIN
{
    constexpr uint32_t rows = get_compile_time_arg_val(0), columns = get_compile_time_arg_val(1);
    constexpr uint32_t depth = get_compile_time_arg_val(2);

    mm_init(0, 1, 16);
    tile_regs_acquire();
    for (uint32_t step = 0; step < depth; step++) {
        cb_wait_front(0, rows);
        cb_wait_front(1, columns);
        for (uint32_t row = 0; row < rows; row++)
            for (uint32_t column = 0; column < columns; column++)
                matmul_tiles(0, 1, row, column, row * columns + column, false);
        cb_pop_front(0, rows);
        cb_pop_front(1, columns);
    }
    tile_regs_commit();

    cb_reserve_back(16, rows * columns);
    tile_regs_wait();
    for (uint32_t tile = 0; tile < rows * columns; tile++)
        pack_tile(tile, 16);
    tile_regs_release();
    cb_push_back(16, rows * columns);
}
} // namespace NAMESPACE
