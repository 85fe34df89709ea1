// Drains circular buffer 16 into a run of tiles of a tensor.
#include "dataflow_api.h"

void kernel_main()
{
    const auto result =
        TensorAccessor(TensorAccessorArgs<0>(), get_common_arg_val<uint32_t>(0), get_tile_size(16));
    for (uint32_t tile = get_arg_val<uint32_t>(0); tile < get_arg_val<uint32_t>(1); tile++) {
        cb_wait_front(16, 1);
        noc_async_write_page(tile, result, get_read_ptr(16));
        noc_async_write_barrier();
        cb_pop_front(16, 1);
    }
}
