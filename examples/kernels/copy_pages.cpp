// Copies a tensor page by page, through one page of L1.
#include "dataflow_api.h"

void kernel_main()
{
    constexpr uint32_t scratch = 0;
    constexpr auto source_args = TensorAccessorArgs<0>();
    constexpr auto target_args = TensorAccessorArgs<source_args.next_compile_time_args_offset()>();
    const uint32_t pages = get_arg_val<uint32_t>(2);
    const auto source =
        TensorAccessor(source_args, get_arg_val<uint32_t>(0), get_tile_size(scratch));
    const auto target =
        TensorAccessor(target_args, get_arg_val<uint32_t>(1), get_tile_size(scratch));

    for (uint32_t page = 0; page < pages; page++) {
        noc_async_read_page(page, source, get_write_ptr(scratch));
        noc_async_read_barrier();
        noc_async_write_page(page, target, get_write_ptr(scratch));
        noc_async_write_barrier();
    }
}
