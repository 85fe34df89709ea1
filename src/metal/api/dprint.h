// DPRINT: a stream whose lines the library writes out.
#pragma once

#include <cstdio>

#include "common.h"

// clang-format off
struct ENDL {};
struct FIXED {};
struct DEFAULTFLOAT {};
struct HEX {};
struct OCT {};
struct DEC {};
struct SETW { int width; SETW(int given) : width(given) {} };
struct SETPRECISION { int digits; SETPRECISION(int given) : digits(given) {} };
struct BF16 { uint16_t code; BF16(uint16_t given) : code(given) {} };
struct F32 { float value; F32(float given) : value(given) {} };
struct U32 { uint32_t value; U32(uint32_t given) : value(given) {} };

// Rows from h0 up to h1 in steps of hs, and likewise columns.
struct SliceRange {
    uint8_t h0, h1, hs, w0, w1, ws;
    static SliceRange hw0_32_16() { return {0, 32, 16, 0, 32, 16}; }
    static SliceRange hw0_32_8() { return {0, 32, 8, 0, 32, 8}; }
    static SliceRange hw0_32_4() { return {0, 32, 4, 0, 32, 4}; }
    static SliceRange h0_w0_32() { return {0, 1, 1, 0, 32, 1}; }
    static SliceRange h0_32_w0() { return {0, 32, 1, 0, 1, 1}; }
    static SliceRange h0_32_w1() { return {0, 32, 1, 1, 2, 1}; }
    static SliceRange hw041() { return {0, 4, 1, 0, 4, 1}; }
};
enum dprint_tslice_cb_t { TSLICE_INPUT_CB, TSLICE_OUTPUT_CB };
enum dprint_tslice_ptr_t { TSLICE_RD_PTR, TSLICE_WR_PTR };
// clang-format on

template <int = 0> struct TileSlice {
    uint32_t cb, tile;
    SliceRange range;
    bool at_back, ends_rows, untilizes;

    TileSlice(uint32_t buffer, uint32_t index, SliceRange part, dprint_tslice_cb_t,
              dprint_tslice_ptr_t end, bool breaks = true, bool in_rows = true)
        : cb(buffer), tile(index), range(part), at_back(end == TSLICE_WR_PTR), ends_rows(breaks),
          untilizes(in_rows)
    {
    }

    // A compute kernel sees the front.
    TileSlice(uint32_t buffer, uint32_t index, SliceRange part, bool breaks = true,
              bool in_rows = true)
        : TileSlice(buffer, index, part, TSLICE_INPUT_CB, TSLICE_RD_PTR, breaks, in_rows)
    {
    }
};
using TSLICE = TileSlice<>;

namespace tilework
{
// As in a C++ stream, a width lasts for one value and the rest until it is changed.
static struct {
    int width, digits = 6;
    char radix = 'u', notation = 'g';
} style;

struct printer {
    tw_kernel_site site;

    template <typename... Values> printer &put(const char *format, Values... values)
    {
        char text[400];
        int size = snprintf(text, sizeof text, format, std::exchange(style.width, 0), values...);
        tw_enter("DPRINT", site)->print(text, size < int{sizeof text} ? size : sizeof text - 1);
        return *this;
    }

    printer &operator<<(const char *text)
    {
        size_t size = 0;
        while (static_cast<const volatile char *>(text)[size]) // checked, as strlen would not be
            size++;
        if (style.width > static_cast<int>(size)) {
            style.width -= size;
            put("%*s", "");
        }
        style.width = 0;
        tw_enter("DPRINT", site)->print(text, size);
        return *this;
    }

    template <typename Value,
              typename = std::enable_if_t<std::is_arithmetic_v<Value> || std::is_enum_v<Value>>>
    printer &operator<<(Value value)
    {
        if constexpr (std::is_same_v<Value, char>) {
            return put("%*c", value);
        } else if constexpr (std::is_floating_point_v<Value>) {
            return put(style.notation == 'f' ? "%*.*f" : "%*.*g", style.digits, double{value});
        } else {
            if (std::is_signed_v<Value> && style.radix == 'u')
                return put("%*lld", static_cast<long long>(value));
            const char format[] = {'%', '*', 'l', 'l', style.radix, 0};
            uint64_t mask = sizeof value < 8 ? UINT32_MAX : UINT64_MAX;
            return put(format, static_cast<unsigned long long>(value) & mask);
        }
    }

    template <int size> printer &operator<<(const TileSlice<size> &slice)
    {
        const SliceRange &range = slice.range;
        for (uint32_t row = range.h0; row < range.h1 && range.hs; row += range.hs) {
            for (uint32_t column = range.w0; column < range.w1 && range.ws; column += range.ws) {
                // Without untilizing, the indexes count the values as they lie, face after face.
                uint32_t at = row * 32 + column;
                uint32_t y = slice.untilizes ? row : at / 512 * 16 + at / 16 % 16;
                uint32_t x = slice.untilizes ? column : at / 256 % 2 * 16 + at % 16;
                double value =
                    tw_enter("TileSlice", site)->peek(slice.cb, slice.tile, slice.at_back, y, x);
                *this << (column == range.w0 ? "" : " ") << value;
            }
            if (slice.ends_rows)
                *this << ENDL();
        }
        return *this;
    }

    // clang-format off
    printer &operator<<(ENDL) { return *this << "\n"; }
    printer &operator<<(BF16 given) { return *this << same_bits<float>(uint32_t{given.code} << 16); }
    printer &operator<<(F32 given) { return *this << given.value; }
    printer &operator<<(U32 given) { return *this << given.value; }
    printer &operator<<(SETW given) { style.width = given.width; return *this; }
    printer &operator<<(SETPRECISION given) { style.digits = given.digits; return *this; }
    printer &operator<<(FIXED) { style.notation = 'f'; return *this; }
    printer &operator<<(DEFAULTFLOAT) { style.notation = 'g'; return *this; }
    printer &operator<<(HEX) { style.radix = 'x'; return *this; }
    printer &operator<<(OCT) { style.radix = 'o'; return *this; }
    printer &operator<<(DEC) { style.radix = 'u'; return *this; }
    // clang-format on
};
} // namespace tilework

#define DPRINT (::tilework::printer{::tilework::here()})

#ifdef COMPILE_FOR_TRISC
#define DPRINT_MATH(...) __VA_ARGS__
#else
#define DPRINT_MATH(...)
#endif
#define DPRINT_UNPACK DPRINT_MATH
#define DPRINT_PACK DPRINT_MATH

#ifdef COMPILE_FOR_BRISC
#define DPRINT_DATA0(...) __VA_ARGS__
#else
#define DPRINT_DATA0(...)
#endif

#ifdef COMPILE_FOR_NCRISC
#define DPRINT_DATA1(...) __VA_ARGS__
#else
#define DPRINT_DATA1(...)
#endif
