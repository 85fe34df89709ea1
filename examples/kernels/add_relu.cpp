// relu(a + b), from circular buffers 0 and 1 to 16.
#include "compute_kernel_api/eltwise_binary.h"
#include "compute_kernel_api/eltwise_unary/relu.h"

namespace NAMESPACE
{
void MAIN
{
    binary_op_init_common(0, 1, 16);
    add_tiles_init(0, 1);
    relu_tile_init();
    for (uint32_t tile = get_arg_val<uint32_t>(0); tile < get_arg_val<uint32_t>(1); tile++) {
        cb_wait_front(0, 1);
        cb_wait_front(1, 1);
        tile_regs_acquire();
        add_tiles(0, 1, 0, 0, 0);
        relu_tile(0);
        tile_regs_commit();
        cb_pop_front(0, 1);
        cb_pop_front(1, 1);

        cb_reserve_back(16, 1);
        tile_regs_wait();
        pack_tile(0, 16);
        tile_regs_release();
        cb_push_back(16, 1);
    }
}
} // namespace NAMESPACE
