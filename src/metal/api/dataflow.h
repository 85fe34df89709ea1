// Transfers and semaphores. Template arguments that only tune a card's speed have no names here.
#pragma once

#include "accessors.h"

constexpr uint32_t NOC_UNICAST_WRITE_VC = 1;

#define TW_NOC uint8_t noc = noc_index
#define TW_TUNABLE template <uint32_t = 0, bool = true, bool = false>

// clang-format off
inline uint32_t get_write_ptr(uint32_t cb, TW_SITE) { return TW_CALL->cb_address(cb, true); }
inline uint32_t get_read_ptr(uint32_t cb, TW_SITE) { return TW_CALL->cb_address(cb, false); }
inline bool cb_pages_reservable_at_back(uint32_t cb, uint32_t pages, TW_SITE) { return TW_CALL->has_pages(cb, pages, true); }
inline bool cb_pages_available_at_front(uint32_t cb, uint32_t pages, TW_SITE) { return TW_CALL->has_pages(cb, pages, false); }

inline void noc_async_read_barrier(TW_NOC, TW_SITE) { TW_CALL->read_barrier(noc); }
inline void noc_async_write_barrier(TW_NOC, TW_SITE) { TW_CALL->write_barrier(); }
inline void noc_async_writes_flushed(TW_NOC, TW_SITE) { TW_CALL->write_barrier(); }
inline void noc_async_posted_writes_flushed(TW_NOC, TW_SITE) { TW_CALL->write_barrier(); }
inline void noc_async_atomic_barrier(TW_NOC, TW_SITE) { TW_CALL->write_barrier(); }
inline void noc_async_full_barrier(TW_NOC, TW_SITE) { TW_CALL->read_barrier(noc); TW_CALL->write_barrier(); }

inline uint32_t get_semaphore(uint32_t id, TW_SITE) { return TW_CALL->semaphore(id); }
inline void noc_semaphore_set(volatile uint32_t *semaphore, uint32_t value, TW_SITE) { TW_CALL->set_semaphore((uintptr_t)semaphore, value); }
inline void noc_semaphore_wait(volatile uint32_t *semaphore, uint32_t value, TW_SITE) { TW_CALL->await_semaphore((uintptr_t)semaphore, value, false); }
inline void noc_semaphore_wait_min(volatile uint32_t *semaphore, uint32_t value, TW_SITE) { TW_CALL->await_semaphore((uintptr_t)semaphore, value, true); }
inline void noc_semaphore_set_remote(uint32_t source, uint64_t target, TW_NOC, TW_SITE) { TW_CALL->write(source, target, 4, true); }
// clang-format on

TW_TUNABLE void noc_semaphore_inc(uint64_t target, uint32_t amount, TW_NOC, uint8_t = 0, TW_SITE)
{
    TW_CALL->write_word(target, amount, true);
}

inline void noc_inline_dw_write(uint64_t target, uint32_t value, uint8_t bytes = 0xF, TW_NOC,
                                uint8_t = 0, TW_SITE)
{
    if (bytes != 0xF)
        TW_CALL->fail("writing only some bytes of the word is not implemented in Tilework");
    TW_CALL->write_word(target, value, false);
}

#define TW_CHECK_SIZE(most)                                                                        \
    if (size > (most))                                                                             \
    TW_CALL->fail(                                                                                 \
        "one packet holds at most NOC_MAX_BURST_SIZE bytes; use the form without _one_packet")

#define TW_TRANSFERS(suffix, most)                                                                 \
    TW_TUNABLE void noc_async_read##suffix(uint64_t source, uint32_t target, uint32_t size,        \
                                           TW_NOC, uint32_t = 0, TW_SITE)                          \
    {                                                                                              \
        TW_CHECK_SIZE(most);                                                                       \
        TW_CALL->read(source, target, size, noc);                                                  \
    }                                                                                              \
    TW_TUNABLE void noc_async_write##suffix(uint32_t source, uint64_t target, uint32_t size,       \
                                            TW_NOC, uint32_t = 0, TW_SITE)                         \
    {                                                                                              \
        TW_CHECK_SIZE(most);                                                                       \
        TW_CALL->write(source, target, size, false);                                               \
    }
TW_TRANSFERS(, UINT32_MAX)
TW_TRANSFERS(_one_packet, NOC_MAX_BURST_SIZE)

#define TW_MULTICASTS(suffix, loops_back)                                                          \
    TW_TUNABLE void noc_async_write_multicast##suffix(uint32_t source, uint64_t targets,           \
                                                      uint32_t size, uint32_t count, bool = false, \
                                                      TW_NOC, TW_SITE)                             \
    {                                                                                              \
        TW_CALL->multicast(source, targets, size, false, count, loops_back, noc);                  \
    }                                                                                              \
    inline void noc_semaphore_set_multicast##suffix(uint32_t source, uint64_t targets,             \
                                                    uint32_t count, bool = false, TW_NOC, TW_SITE) \
    {                                                                                              \
        TW_CALL->multicast(source, targets, 4, true, count, loops_back, noc);                      \
    }
TW_MULTICASTS(, false)
TW_MULTICASTS(_loopback_src, true)
#define noc_async_write_multicast_one_packet noc_async_write_multicast

#define TW_PAGE_READ(name)                                                                         \
    template <typename Accessor>                                                                   \
    void name(uint32_t page, const Accessor &tensor, uint32_t target, uint32_t offset = 0, TW_NOC, \
              TW_SITE)                                                                             \
    {                                                                                              \
        uint64_t source = tensor.get_noc_addr(page, offset, noc, tw_site);                         \
        TW_CALL->read(source, target, tensor.page_bytes(), noc);                                   \
    }
TW_PAGE_READ(noc_async_read_page)
TW_PAGE_READ(noc_async_read_tile)

template <typename Accessor>
void noc_async_write_page(uint32_t page, const Accessor &tensor, uint32_t source, uint32_t size = 0,
                          uint32_t offset = 0, TW_NOC, TW_SITE)
{
    uint64_t target = tensor.get_noc_addr(page, offset, noc, tw_site);
    TW_CALL->write(source, target, size ? size : tensor.page_bytes(), false);
}

template <typename Accessor>
void noc_async_write_tile(uint32_t page, const Accessor &tensor, uint32_t source, TW_NOC, TW_SITE)
{
    uint64_t target = tensor.get_noc_addr(page, 0, noc, tw_site);
    TW_CALL->write(source, target, tensor.page_bytes(), false);
}

template <typename Accessor>
void noc_async_read_shard(uint32_t shard, const Accessor &tensor, uint32_t target, TW_NOC, TW_SITE)
{
    uint64_t source = tensor.get_shard_noc_addr(shard, 0, noc, tw_site);
    TW_CALL->read(source, target, tensor.shard_pages() * tensor.page_size, noc);
}

template <typename Accessor>
void noc_async_write_shard(uint32_t shard, const Accessor &tensor, uint32_t source, TW_NOC, TW_SITE)
{
    uint64_t target = tensor.get_shard_noc_addr(shard, 0, noc, tw_site);
    TW_CALL->write(source, target, tensor.shard_pages() * tensor.page_size, false);
}

// Transfers that set the coordinates, and perhaps the size, once for many.
namespace tilework
{
struct transfer_state {
    uint64_t core;
    uint32_t size;

    void set(uint64_t address, uint32_t bytes)
    {
        core = address >> TW_NOC_X_SHIFT << TW_NOC_X_SHIFT & ((1ull << TW_NOC_UPPER_SHIFT) - 1);
        size = bytes;
    }
};
static transfer_state read_state, write_state;
} // namespace tilework

// clang-format off
inline void noc_async_read_set_state(uint64_t source, TW_NOC) { tilework::read_state.set(source, 0); }
TW_TUNABLE void noc_async_read_one_packet_set_state(uint64_t source, uint32_t size, uint32_t = 0, TW_NOC) { tilework::read_state.set(source, size); }
TW_TUNABLE void noc_async_write_one_packet_set_state(uint64_t target, uint32_t size, TW_NOC, uint8_t = 0) { tilework::write_state.set(target, size); }
inline void noc_async_read_inc_num_issued(uint32_t, TW_NOC) {}
// clang-format on

TW_TUNABLE void noc_async_read_with_state(uint32_t source, uint32_t target, uint32_t size, TW_NOC,
                                          TW_SITE)
{
    TW_CALL->read(tilework::read_state.core | source, target, size, noc);
}

TW_TUNABLE void noc_async_read_one_packet_with_state(uint32_t source, uint32_t target, uint32_t = 0,
                                                     TW_NOC, TW_SITE)
{
    TW_CALL->read(tilework::read_state.core | source, target, tilework::read_state.size, noc);
}

TW_TUNABLE void noc_async_write_one_packet_with_state(uint32_t source, uint32_t target, TW_NOC,
                                                      TW_SITE)
{
    TW_CALL->write(source, tilework::write_state.core | target, tilework::write_state.size, false);
}
