// NoC addresses, and the ways to find the pages of a tensor.
#pragma once

#include "common.h"

constexpr uint8_t noc_index = NOC_INDEX;

namespace tilework
{
constexpr uint64_t page_step(bool in_dram, uint32_t page_size)
{
    uint64_t alignment = in_dram ? DRAM_ALIGNMENT : L1_ALIGNMENT;
    return (page_size + alignment - 1) / alignment * alignment;
}

inline uint64_t interleaved_page(bool in_dram, uint32_t base, uint32_t page_size, uint32_t page,
                                 uint32_t offset, tw_kernel_site site)
{
    uint32_t banks = in_dram ? NUM_DRAM_BANKS : NUM_L1_BANKS;
    return tw_enter("get_noc_addr", site)
        ->page_address(in_dram, false, page % banks, base,
                       page / banks * page_step(in_dram, page_size) + offset);
}

constexpr uint32_t tile_bytes(DataFormat format, uint32_t values)
{
    switch (format) {
    case DataFormat::Float32:
    case DataFormat::Int32:
    case DataFormat::UInt32:
        return values * 4;
    case DataFormat::Int8:
    case DataFormat::UInt8:
        return values;
    case DataFormat::Bfp8:
    case DataFormat::Bfp8_b:
        return values + values / 16;
    case DataFormat::Bfp4:
    case DataFormat::Bfp4_b:
        return values / 2 + values / 16;
    default:
        return values * 2;
    }
}
} // namespace tilework

#define TW_INTERLEAVED_METHODS(bytes, step)                                                        \
    uint32_t page_bytes() const                                                                    \
    {                                                                                              \
        return bytes;                                                                              \
    }                                                                                              \
    uint64_t get_noc_addr(uint32_t page, uint32_t offset = 0, uint8_t = noc_index, TW_SITE) const  \
    {                                                                                              \
        return tilework::interleaved_page(in_dram, bank_base_address, step, page, offset,          \
                                          tw_site);                                                \
    }

template <bool in_dram> struct InterleavedAddrGen {
    uint32_t bank_base_address, page_size;
    TW_INTERLEAVED_METHODS(page_size, page_size)
};

// As upstream's, it steps by the format's tile size, whatever the page size says.
template <bool in_dram, uint32_t tile_values = 1024> struct InterleavedAddrGenFast {
    uint32_t bank_base_address, page_size;
    DataFormat data_format;
    TW_INTERLEAVED_METHODS(page_size, tilework::tile_bytes(data_format, tile_values))
};

template <bool in_dram> struct InterleavedPow2AddrGen {
    uint32_t bank_base_address, log_base_2_of_page_size;
    TW_INTERLEAVED_METHODS(1u << log_base_2_of_page_size, page_bytes())
};

template <bool in_dram> using InterleavedPow2AddrGenFast = InterleavedPow2AddrGen<in_dram>;

// Reads what ttnn.TensorAccessorArgs wrote: flags, and for shards the rank, the number of banks,
// the shapes of the tensor and of a shard in pages, and the banks' coordinates, two to a word.
template <uint32_t first, uint32_t first_common = 0> struct TensorAccessorArgs {
    static constexpr uint32_t flags = get_ct_arg<first>();
    static_assert(flags < 4 || !(flags & 1),
                  "this compile-time argument is not from TensorAccessorArgs, or it "
                  "asks for shapes at run time, which Tilework does not implement");
    static constexpr bool is_sharded = flags & 1, is_dram = flags & 2;
    static constexpr uint32_t rank = is_sharded ? get_ct_arg<first + is_sharded>() : 0;
    static constexpr uint32_t banks = is_sharded ? get_ct_arg<first + 2 * is_sharded>() : 0;

    // clang-format off
    static constexpr uint32_t num_compile_time_args() { return is_sharded ? 3 + 2 * rank + (banks + 1) / 2 : 1; }
    static constexpr uint32_t next_compile_time_args_offset() { return first + num_compile_time_args(); }
    static constexpr uint32_t num_common_runtime_args() { return 0; }
    static constexpr uint32_t next_common_runtime_args_offset() { return first_common; }

    static constexpr uint32_t tensor_size(uint32_t axis) { return kernel_compile_time_args[first + 3 + axis]; }
    static constexpr uint32_t shard_size(uint32_t axis) { return tensor_size(rank + axis); }
    static constexpr uint32_t coordinates(uint32_t bank) { return tensor_size(2 * rank + bank / 2) >> bank % 2 * 16 & 0xFFFF; }
    // clang-format on
};

template <typename Args> struct TensorAccessor {
    static constexpr bool is_dram = Args::is_dram;
    uint32_t bank_base_address, page_size;

    TensorAccessor(const Args &, size_t base, uint32_t bytes)
        : bank_base_address(base), page_size(bytes)
    {
    }

    uint32_t page_bytes() const
    {
        return page_size;
    }

    uint32_t shard_pages() const
    {
        static_assert(Args::is_sharded, "an interleaved tensor has no shards");
        uint32_t pages = 1;
        for (uint32_t axis = 0; axis < Args::rank; axis++)
            pages *= Args::shard_size(axis);
        return pages;
    }

    uint64_t get_shard_noc_addr(uint32_t shard, uint32_t offset = 0, uint8_t = noc_index,
                                TW_SITE) const
    {
        uint64_t before = shard / Args::banks * tilework::page_step(is_dram, page_size);
        return TW_CALL->page_address(is_dram, true, Args::coordinates(shard % Args::banks),
                                     bank_base_address, before * shard_pages() + offset);
    }

    uint64_t get_noc_addr(uint32_t page, uint32_t offset = 0, uint8_t noc = noc_index,
                          TW_SITE) const
    {
        if constexpr (Args::is_sharded) {
            uint32_t shard = 0, shards = 1, slot = 0, slots = 1;
            for (uint32_t axis = Args::rank; axis-- > 0;) {
                uint32_t whole = Args::tensor_size(axis), part = Args::shard_size(axis);
                uint32_t at = axis ? page % whole : page;
                page /= whole;
                shard += at / part * shards;
                slot += at % part * slots;
                shards *= (whole + part - 1) / part;
                slots *= part;
            }
            offset += slot * tilework::page_step(is_dram, page_size);
            return get_shard_noc_addr(shard, offset, noc, tw_site);
        } else {
            return tilework::interleaved_page(is_dram, bank_base_address, page_size, page, offset,
                                              tw_site);
        }
    }
};

inline uint64_t get_noc_addr(uint32_t x, uint32_t y, uint32_t address, uint8_t = noc_index)
{
    return tw_noc_address(x, y, address);
}

inline uint64_t get_noc_addr(uint32_t address, uint8_t = noc_index)
{
    return tw_noc_address(tw_core.noc_x, tw_core.noc_y, address);
}

template <typename Accessor, typename = decltype(&Accessor::page_bytes)>
uint64_t get_noc_addr(uint32_t page, const Accessor &tensor, uint32_t offset = 0,
                      uint8_t noc = noc_index, TW_SITE)
{
    return tensor.get_noc_addr(page, offset, noc, tw_site);
}

template <bool in_dram>
uint64_t get_noc_addr_from_bank_id(uint32_t bank, uint32_t address, uint8_t = noc_index, TW_SITE)
{
    return TW_CALL->page_address(in_dram, false, bank, address, 0);
}

inline uint64_t get_noc_multicast_addr(uint32_t first_x, uint32_t first_y, uint32_t last_x,
                                       uint32_t last_y, uint32_t address, uint8_t = noc_index)
{
    return tw_multicast_address(first_x, first_y, last_x, last_y, address);
}
