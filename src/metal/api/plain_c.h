/* The kernel API for C11, under upstream's names and without their optional arguments. Every kind
 * of kernel starts at kernel_main. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "link.h"

void kernel_main(void);

void tw_kernel_main(void)
{
    kernel_main();
}

enum {
    INVALID,
    VALID
};

static const uint32_t kernel_compile_time_args[TW_COMPILE_ARG_COUNT + 1] = {
    KERNEL_COMPILE_TIME_ARGS};
static const uint32_t tw_tile_sizes[] = {TW_CB_TILE_SIZES};

#define TW_HERE ((tw_kernel_site){__FILE__, __LINE__})
#define TW_CALL(name) tw_enter(#name, TW_HERE)

/* For a call that may be an argument of another, which must keep its name in messages. */
#define TW_VALUE(call)                                                                             \
    __extension__({                                                                                \
        const char *tw_outer = tw_swap_call(NULL);                                                 \
        __auto_type tw_value = (call);                                                             \
        tw_swap_call(tw_outer);                                                                    \
        tw_value;                                                                                  \
    })

/* An interleaved tensor. */
typedef struct InterleavedAddrGen {
    bool is_dram;
    uint32_t bank_base_address, page_size;
} InterleavedAddrGen;

static inline uint64_t tw_page(const tw_kernel_calls *calls, uint32_t page,
                               InterleavedAddrGen tensor)
{
    uint32_t banks = tensor.is_dram ? NUM_DRAM_BANKS : NUM_L1_BANKS;
    uint64_t alignment = tensor.is_dram ? DRAM_ALIGNMENT : L1_ALIGNMENT;
    uint64_t step = (tensor.page_size + alignment - 1) / alignment * alignment;
    return calls->page_address(tensor.is_dram, false, page % banks, tensor.bank_base_address,
                               page / banks * step);
}

static inline void tw_move_page(const tw_kernel_calls *calls, uint32_t page,
                                InterleavedAddrGen tensor, uint32_t address, bool reads)
{
    if (reads)
        calls->read(tw_page(calls, page, tensor), address, tensor.page_size, NOC_INDEX);
    else
        calls->write(address, tw_page(calls, page, tensor), tensor.page_size, false);
}

static inline uint32_t tw_compile_arg(const tw_kernel_calls *calls, uint32_t index)
{
    if (index >= TW_COMPILE_ARG_COUNT)
        calls->fail("Index out of range: too few compile_time_args");
    return kernel_compile_time_args[index];
}

static inline void tw_map_tiles(const tw_kernel_calls *calls, tw_fn function, int32_t a, int32_t b,
                                int32_t result)
{
    tw_tile_operand x = {a, 0}, y = {b, 0};
    calls->map(function, result, x, y, y, 0);
}

/* With TW_FN_COUNT, the matrix product. Products add to what the register holds. */
static inline void tw_combine(const tw_kernel_calls *calls, tw_fn function, uint32_t cb_a,
                              uint32_t cb_b, uint32_t a, uint32_t b, uint16_t dst)
{
    uint32_t both = TW_UNPACK_SOURCE_A | TW_UNPACK_SOURCE_B;
    uint32_t first = function == TW_FN_COUNT ? TW_UNPACK_SOURCE_B
                     : function == TW_FN_MUL ? TW_UNPACK_SOURCE_A
                                             : 0;
    calls->unpack((tw_tile_place){cb_a, a, 0}, TW_SPARE_A, first);
    calls->unpack((tw_tile_place){cb_b, b, 0}, TW_SPARE_B, first ? both ^ first : 0);
    if (function == TW_FN_COUNT)
        calls->multiply(dst);
    else
        tw_map_tiles(calls, function, TW_SPARE_A, TW_SPARE_B, first ? TW_SPARE_A : dst);
    if (function == TW_FN_MUL)
        tw_map_tiles(calls, TW_FN_ADD, dst, TW_SPARE_A, dst);
}

/* DPRINT takes what printf takes, up to 1,023 bytes a call. */
#define DPRINT(...)                                                                                \
    do {                                                                                           \
        char tw_text[1024];                                                                        \
        snprintf(tw_text, sizeof tw_text, __VA_ARGS__);                                            \
        TW_CALL(DPRINT)->print(tw_text, strlen(tw_text));                                          \
    } while (0)

/* clang-format off */
#define ASSERT(condition) ((condition) ? (void)0 : TW_CALL(ASSERT)->fail(#condition " is false"))
#define get_arg_val(index) TW_VALUE(tw_argument(index, false, TW_HERE))
#define get_common_arg_val(index) TW_VALUE(tw_argument(index, true, TW_HERE))
#define get_compile_time_arg_val(index) TW_VALUE(tw_compile_arg(TW_CALL(get_compile_time_arg_val), index))
#define get_absolute_logical_x() tw_core.x
#define get_absolute_logical_y() tw_core.y
#define get_tile_size(cb) tw_tile_sizes[cb]

#define cb_reserve_back(cb, pages) TW_CALL(cb_reserve_back)->reserve(cb, pages)
#define cb_push_back(cb, pages) TW_CALL(cb_push_back)->push(cb, pages)
#define cb_wait_front(cb, pages) TW_CALL(cb_wait_front)->wait(cb, pages)
#define cb_pop_front(cb, pages) TW_CALL(cb_pop_front)->pop(cb, pages)

#ifndef COMPILE_FOR_TRISC
#define get_write_ptr(cb) TW_VALUE(TW_CALL(get_write_ptr)->cb_address(cb, true))
#define get_read_ptr(cb) TW_VALUE(TW_CALL(get_read_ptr)->cb_address(cb, false))
#define get_noc_addr(x, y, address) tw_noc_address(x, y, address)
#define get_page_noc_addr(page, tensor) TW_VALUE(tw_page(TW_CALL(get_page_noc_addr), page, tensor))
#define get_noc_multicast_addr(...) tw_multicast_address(__VA_ARGS__)
#define noc_async_read(source, target, size) TW_CALL(noc_async_read)->read(source, target, size, NOC_INDEX)
#define noc_async_write(source, target, size) TW_CALL(noc_async_write)->write(source, target, size, false)
#define noc_async_read_page(page, tensor, target) tw_move_page(TW_CALL(noc_async_read_page), page, tensor, target, true)
#define noc_async_write_page(page, tensor, source) tw_move_page(TW_CALL(noc_async_write_page), page, tensor, source, false)
#define noc_async_read_tile noc_async_read_page
#define noc_async_write_tile noc_async_write_page
#define noc_async_write_multicast(source, targets, size, count) TW_CALL(noc_async_write_multicast)->multicast(source, targets, size, false, count, false, NOC_INDEX)
#define noc_async_read_barrier() TW_CALL(noc_async_read_barrier)->read_barrier(NOC_INDEX)
#define noc_async_write_barrier() TW_CALL(noc_async_write_barrier)->write_barrier()
#define noc_async_writes_flushed noc_async_write_barrier
#define noc_async_atomic_barrier noc_async_write_barrier
#define get_semaphore(id) TW_VALUE(TW_CALL(get_semaphore)->semaphore(id))
#define noc_semaphore_set(pointer, value) TW_CALL(noc_semaphore_set)->set_semaphore((uintptr_t)(pointer), value)
#define noc_semaphore_wait(pointer, value) TW_CALL(noc_semaphore_wait)->await_semaphore((uintptr_t)(pointer), value, false)
#define noc_semaphore_wait_min(pointer, value) TW_CALL(noc_semaphore_wait_min)->await_semaphore((uintptr_t)(pointer), value, true)
#define noc_semaphore_inc(target, amount) TW_CALL(noc_semaphore_inc)->write_word(target, amount, true)
#define noc_semaphore_set_multicast(source, targets, count) TW_CALL(noc_semaphore_set_multicast)->multicast(source, targets, 4, true, count, false, NOC_INDEX)
#else
#define tile_regs_acquire() TW_CALL(tile_regs_acquire)->dest(TW_DEST_ACQUIRE)
#define tile_regs_commit() TW_CALL(tile_regs_commit)->dest(TW_DEST_COMMIT)
#define tile_regs_wait() TW_CALL(tile_regs_wait)->dest(TW_DEST_WAIT)
#define tile_regs_release() TW_CALL(tile_regs_release)->dest(TW_DEST_RELEASE)
#define copy_tile(cb, tile, dst) TW_CALL(copy_tile)->unpack((tw_tile_place){cb, tile, 0}, (uint16_t)(dst), 0)
#define transpose_wh_tile(cb, tile, dst) TW_CALL(transpose_wh_tile)->unpack((tw_tile_place){cb, tile, 0}, (uint16_t)(dst), TW_UNPACK_TRANSPOSED)
#define pack_tile(dst, cb) TW_CALL(pack_tile)->pack((uint16_t)(dst), (tw_tile_place){cb, 0, 0}, TW_PACK_NEXT)
#define add_tiles(...) tw_combine(TW_CALL(add_tiles), TW_FN_ADD, __VA_ARGS__)
#define sub_tiles(...) tw_combine(TW_CALL(sub_tiles), TW_FN_SUB, __VA_ARGS__)
#define mul_tiles(...) tw_combine(TW_CALL(mul_tiles), TW_FN_MUL, __VA_ARGS__)
#define matmul_tiles(...) tw_combine(TW_CALL(matmul_tiles), TW_FN_COUNT, __VA_ARGS__)
/* Any function of one or two registers, by its name in functions.h: map_tile(EXP, 0, 0, 0). */
#define map_tile(function, a, b, dst) tw_map_tiles(TW_CALL(map_tile), TW_FN_##function, (uint16_t)(a), (uint16_t)(b), (uint16_t)(dst))
#endif
/* clang-format on */
