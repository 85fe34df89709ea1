// What every C++ kernel sees: arguments, number formats and circular buffers.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "link.h"

using uint = unsigned;

namespace tilework
{
constexpr tw_kernel_site here(const char *file = __builtin_FILE(), int line = __builtin_LINE())
{
    return {file, line};
}
} // namespace tilework

// A last parameter that holds the caller's line, and the library's functions called from there.
#define TW_SITE tw_kernel_site tw_site = ::tilework::here()
#define TW_CALL tw_enter(__func__, tw_site)

#define ASSERT(condition, ...)                                                                     \
    ((condition) ? (void)0 : tw_enter("ASSERT", ::tilework::here())->fail(#condition " is false"))

enum class DataFormat : uint8_t {
    Float32 = 0,
    Float16 = 1,
    Bfp8 = 2,
    Bfp4 = 3,
    Tf32 = 4,
    Float16_b = 5,
    Bfp8_b = 6,
    Bfp4_b = 7,
    Int32 = 8,
    UInt16 = 9,
    Int8 = 14,
    UInt32 = 24,
    UInt8 = 30,
    Invalid = 0xff,
};

#define TW_EIGHT(name) name##0, name##1, name##2, name##3, name##4, name##5, name##6, name##7
#define TW_TEN(name) TW_EIGHT(name), name##8, name##9

namespace tt
{
using ::DataFormat;

enum CBIndex : uint8_t {
    TW_TEN(c_),
    TW_TEN(c_1),
    TW_TEN(c_2),
    c_30,
    c_31,
    SIZE,
};

enum CB : uint8_t {
    TW_EIGHT(c_in),
    TW_EIGHT(dataflow),
    TW_EIGHT(c_out),
    TW_EIGHT(c_intermed),
};

namespace constants
{
constexpr uint32_t TILE_HEIGHT = 32, TILE_WIDTH = 32, TILE_HW = 1024;
constexpr uint32_t FACE_HEIGHT = 16, FACE_WIDTH = 16, FACE_HW = 256;
constexpr uint32_t BFLOAT8_B_TILE_HW = 1088, BFLOAT4_B_TILE_HW = 576;
} // namespace constants
} // namespace tt

constexpr uint32_t INVALID = 0, VALID = 1;

constexpr std::array<uint32_t, TW_COMPILE_ARG_COUNT> kernel_compile_time_args = {
    KERNEL_COMPILE_TIME_ARGS};

template <uint32_t index> constexpr uint32_t get_ct_arg()
{
    static_assert(index < TW_COMPILE_ARG_COUNT, "Index out of range: too few compile_time_args");
    return kernel_compile_time_args[index];
}
#define get_compile_time_arg_val(index) get_ct_arg<index>()

namespace tilework
{
struct named_argument {
    const char *name;
    uint32_t value;
};
constexpr named_argument named_arguments[] = {TW_NAMED_ARGS{nullptr, 0}};
constexpr DataFormat formats[] = {TW_CB_FORMATS};
constexpr uint32_t tile_sizes[] = {TW_CB_TILE_SIZES};

constexpr int find_named(const char *name)
{
    for (int index = 0; named_arguments[index].name; index++) {
        const char *ours = named_arguments[index].name, *theirs = name;
        for (; *ours && *ours == *theirs; ours++)
            theirs++;
        if (*ours == *theirs)
            return index;
    }
    return -1;
}

template <int index> constexpr uint32_t named_value()
{
    static_assert(index >= 0, "named_compile_time_args has no such name");
    return named_arguments[index].value;
}

template <typename To, typename From> inline To same_bits(From from)
{
    static_assert(sizeof(To) == sizeof(From), "only types of 4 bytes are supported");
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}
} // namespace tilework

#define get_named_compile_time_arg_val(name) ::tilework::named_value<::tilework::find_named(name)>()

template <typename Value> FORCE_INLINE Value get_arg_val(int index, TW_SITE)
{
    if constexpr (std::is_pointer_v<Value>)
        return reinterpret_cast<Value>(uintptr_t{tw_argument(index, false, tw_site)});
    else
        return tilework::same_bits<Value>(tw_argument(index, false, tw_site));
}

template <typename Value> FORCE_INLINE Value get_common_arg_val(int index, TW_SITE)
{
    return tilework::same_bits<Value>(tw_argument(index, true, tw_site));
}

// clang-format off
inline uint32_t get_arg_addr(int index, TW_SITE) { return TW_CALL->argument(index, false, true); }
inline uint32_t get_common_arg_addr(int index, TW_SITE) { return TW_CALL->argument(index, true, true); }

inline uint8_t get_absolute_logical_x() { return tw_core.x; }
inline uint8_t get_absolute_logical_y() { return tw_core.y; }
inline uint8_t get_relative_logical_x() { return tw_core.relative_x; }
inline uint8_t get_relative_logical_y() { return tw_core.relative_y; }
inline void invalidate_l1_cache() {}

constexpr int32_t get_tile_size(int32_t cb) { return tilework::tile_sizes[cb]; }
constexpr DataFormat get_dataformat(int32_t cb) { return tilework::formats[cb]; }
constexpr uint32_t get_tile_hw(int32_t) { return 1024; }
constexpr uint32_t get_tile_num_faces(int32_t) { return 4; }

inline void cb_reserve_back(uint32_t cb, uint32_t pages, TW_SITE) { TW_CALL->reserve(cb, pages); }
inline void cb_push_back(uint32_t cb, uint32_t pages, TW_SITE) { TW_CALL->push(cb, pages); }
inline void cb_wait_front(uint32_t cb, uint32_t pages, TW_SITE) { TW_CALL->wait(cb, pages); }
inline void cb_pop_front(uint32_t cb, uint32_t pages, TW_SITE) { TW_CALL->pop(cb, pages); }
// clang-format on

#ifdef COMPILE_FOR_TRISC
#define NAMESPACE tw_compute_kernel
#define MAIN math_main()
#define ALWI FORCE_INLINE

// A card builds a compute kernel three times; here one thread plays all three parts.
#define UNPACK(...) __VA_ARGS__
#define MATH(...) __VA_ARGS__
#define PACK(...) __VA_ARGS__

namespace NAMESPACE
{
void MAIN;
}

void tw_kernel_main()
{
    NAMESPACE::MAIN;
}
#else
void kernel_main();

void tw_kernel_main()
{
    kernel_main();
}

#include "dataflow.h"
#include "dprint.h"
#endif
