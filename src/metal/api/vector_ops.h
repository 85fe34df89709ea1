// The vector unit's functions of destination registers. A scalar is the bits of a float32. Template
// arguments that choose an approximation have no names: every function here is the exact one.
#pragma once

#include "compute.h"

namespace ckernel
{
enum VectorMode {
    None,
    R,
    C,
    RC = 4,
};
} // namespace ckernel

namespace tilework
{
constexpr tw_tile_operand bits(uint32_t word)
{
    return {TW_CONSTANT, word};
}

inline tw_tile_operand number(float value)
{
    return bits(same_bits<uint32_t>(value));
}

inline uint32_t faces_of(const tw_kernel_calls *calls, int mode)
{
    if (mode != R && mode != C && mode != RC)
        calls->fail("Tilework implements only the vector modes R, C and RC");
    return mode == R ? TW_MAP_TOP_FACES : mode == C ? TW_MAP_LEFT_FACES : 0;
}
} // namespace tilework

// Within these, x is the register `dst`, y the register `other`, and k the scalar.
#define TW_X tilework::in(tilework::dest(dst))
#define TW_Y tilework::in(tilework::dest(other))
#define TW_K tilework::bits(scalar)
#define TW_ZERO tilework::bits(0)
#define TW_MAP(function, a, b, c, flags)                                                           \
    TW_CALL->map(TW_FN_##function, tilework::dest(dst), a, b, c, flags)

#define TW_UNARY_WITH(name, function, b, flags)                                                    \
    TW_NO_SETUP(name##_init)                                                                       \
    template <bool = false, bool = false> void name(uint32_t dst, TW_SITE)                         \
    {                                                                                              \
        TW_CALL->map(function, tilework::dest(dst), TW_X, b, b, flags);                            \
    }
#define TW_UNARY(name, function) TW_UNARY_WITH(name##_tile, TW_FN_##function, TW_X, 0)
#define TW_SIGN_TEST(name, function) TW_UNARY_WITH(name##_tile, TW_FN_##function, TW_ZERO, 0)

#define TW_SCALAR(name, function, a, b, flags)                                                     \
    TW_NO_SETUP(name##_init)                                                                       \
    inline void name(uint32_t dst, uint32_t scalar, TW_SITE)                                       \
    {                                                                                              \
        TW_CALL->map(TW_FN_##function, tilework::dest(dst), a, b, b, flags);                       \
    }
#define TW_FLOAT_SCALAR(name, function) TW_SCALAR(name##_tile, function, TW_X, TW_K, 0)
#define TW_INT_SCALAR(name, function) TW_SCALAR(name, function, TW_X, TW_K, TW_MAP_INTS)

#define TW_BINARY(name, function, a, b, flags)                                                     \
    TW_NO_SETUP(name##_init)                                                                       \
    inline void name(uint32_t dst, uint32_t other, uint32_t result, TW_SITE)                       \
    {                                                                                              \
        TW_CALL->map(TW_FN_##function, tilework::dest(result), a, b, b, flags);                    \
    }
#define TW_FLOAT_BINARY(name, function) TW_BINARY(name##_tile, function, TW_X, TW_Y, 0)
#define TW_INT_BINARY(name, function) TW_BINARY(name##_tile, function, TW_X, TW_Y, TW_MAP_INTS)

// clang-format off
TW_UNARY(abs, ABS) TW_UNARY(negative, NEG) TW_UNARY(sign, SIGN) TW_UNARY(signbit, SIGNBIT)
TW_UNARY(identity, IDENTITY) TW_UNARY(square, SQUARE) TW_UNARY(sqrt, SQRT) TW_UNARY(rsqrt, RSQRT)
TW_UNARY(cbrt, CBRT) TW_UNARY(exp2, EXP2) TW_UNARY(expm1, EXPM1) TW_UNARY(log, LOG)
TW_UNARY(log1p, LOG1P) TW_UNARY(sin, SIN) TW_UNARY(cos, COS) TW_UNARY(tan, TAN)
TW_UNARY(asin, ASIN) TW_UNARY(acos, ACOS) TW_UNARY(atan, ATAN) TW_UNARY(sinh, SINH)
TW_UNARY(cosh, COSH) TW_UNARY(tanh, TANH) TW_UNARY(asinh, ASINH) TW_UNARY(acosh, ACOSH)
TW_UNARY(atanh, ATANH) TW_UNARY(erf, ERF) TW_UNARY(erfc, ERFC) TW_UNARY(erfinv, ERFINV)
TW_UNARY(i0, I0) TW_UNARY(i1, I1) TW_UNARY(relu, RELU) TW_UNARY(gelu, GELU) TW_UNARY(silu, SILU)
TW_UNARY(hardsigmoid, HARDSIGMOID) TW_UNARY(floor, FLOOR) TW_UNARY(ceil, CEIL)
TW_UNARY(trunc, TRUNC) TW_UNARY(isnan, ISNAN) TW_UNARY(isinf, ISINF) TW_UNARY(isfinite, ISFINITE)
TW_UNARY(logical_not_unary, LOGICAL_NOT)
TW_UNARY_WITH(bitwise_not_tile, TW_FN_BITWISE_NOT, TW_X, TW_MAP_INTS)

TW_SIGN_TEST(eqz, EQ) TW_SIGN_TEST(nez, NE) TW_SIGN_TEST(ltz, LT) TW_SIGN_TEST(lez, LE)
TW_SIGN_TEST(gtz, GT) TW_SIGN_TEST(gez, GE)

TW_FLOAT_SCALAR(add_unary, ADD) TW_FLOAT_SCALAR(sub_unary, SUB) TW_FLOAT_SCALAR(mul_unary, MUL)
TW_FLOAT_SCALAR(div_unary, MUL) // upstream's host passes the reciprocal
TW_FLOAT_SCALAR(unary_max, MAXIMUM) TW_FLOAT_SCALAR(unary_min, MINIMUM)
TW_FLOAT_SCALAR(relu_min, MAXIMUM) TW_FLOAT_SCALAR(leaky_relu, LEAKY_RELU) TW_FLOAT_SCALAR(elu, ELU)
TW_FLOAT_SCALAR(unary_eq, EQ) TW_FLOAT_SCALAR(unary_ne, NE) TW_FLOAT_SCALAR(unary_lt, LT)
TW_FLOAT_SCALAR(unary_le, LE) TW_FLOAT_SCALAR(unary_gt, GT) TW_FLOAT_SCALAR(unary_ge, GE)
TW_SCALAR(rsub_unary_tile, SUB, TW_K, TW_X, 0)
TW_SCALAR(fill_tile_bitcast, IDENTITY, TW_K, TW_K, 0)
TW_SCALAR(fill_tile_int, IDENTITY, TW_K, TW_K, TW_MAP_INTS)

TW_INT_SCALAR(add_unary_tile_int32, ADD) TW_INT_SCALAR(sub_unary_tile_int32, SUB)
TW_INT_SCALAR(bitwise_and_tile, BITWISE_AND) TW_INT_SCALAR(bitwise_or_tile, BITWISE_OR)
TW_INT_SCALAR(bitwise_xor_tile, BITWISE_XOR) TW_INT_SCALAR(left_shift_tile, LEFT_SHIFT)
TW_INT_SCALAR(right_shift_tile, RIGHT_SHIFT)

TW_FLOAT_BINARY(add_binary, ADD) TW_FLOAT_BINARY(sub_binary, SUB) TW_FLOAT_BINARY(mul_binary, MUL)
TW_FLOAT_BINARY(div_binary, DIV) TW_FLOAT_BINARY(power_binary, POW)
TW_FLOAT_BINARY(binary_max, MAXIMUM) TW_FLOAT_BINARY(binary_min, MINIMUM)
TW_BINARY(rsub_binary_tile, SUB, TW_Y, TW_X, 0)
TW_INT_BINARY(add_int32, ADD) TW_INT_BINARY(sub_int32, SUB) TW_INT_BINARY(mul_int32, MUL)

TW_NO_SETUP(add_int_tile_init) TW_NO_SETUP(sub_int_tile_init) TW_NO_SETUP(rounding_op_tile_init)
TW_NO_SETUP(binop_with_scalar_tile_init) TW_NO_SETUP(recip_tile_init) TW_NO_SETUP(sigmoid_tile_init)
TW_NO_SETUP(max_tile_init) TW_NO_SETUP(fill_tile_init) TW_NO_SETUP(relu_max_tile_init)
TW_NO_SETUP(softplus_tile_init) TW_NO_SETUP(typecast_tile_init) TW_NO_SETUP(clamp_tile_init)
TW_NO_SETUP(power_tile_init)
    // clang-format on

    template <bool = false, bool = true, uint32_t scale = 0x3F800000>
    void exp_tile_init()
{
    static_assert(scale == 0x3F800000, "a scale in exp_tile_init is not implemented in Tilework");
}

template <bool = false, bool = true, bool scales = false, bool = false, int iterations = 8>
void exp_tile(uint32_t dst, int mode = RC, uint16_t bfloat16_scale = 0x3F80, TW_SITE)
{
    static_assert(iterations == 8, "parts of a face are not implemented in Tilework");
    uint32_t faces = tilework::faces_of(TW_CALL, mode), scalar = uint32_t{bfloat16_scale} << 16;
    if (scales)
        TW_MAP(MUL, TW_X, TW_K, TW_K, faces);
    TW_MAP(EXP, TW_X, TW_X, TW_X, faces);
}

template <bool = true> void recip_tile(uint32_t dst, int mode = RC, TW_SITE)
{
    TW_MAP(RECIPROCAL, TW_X, TW_X, TW_X, tilework::faces_of(TW_CALL, mode));
}

template <int mode = RC, bool = false> void sigmoid_tile(uint32_t dst, TW_SITE)
{
    TW_MAP(SIGMOID, TW_X, TW_X, TW_X, tilework::faces_of(TW_CALL, mode));
}

inline void max_tile(uint32_t dst, uint32_t other, int mode = RC, TW_SITE)
{
    TW_MAP(MAXIMUM, TW_X, TW_Y, TW_Y, tilework::faces_of(TW_CALL, mode));
}

inline void fill_tile(uint32_t dst, float value, TW_SITE)
{
    fill_tile_bitcast(dst, tilework::number(value).bits, tw_site);
}

inline void power_tile(uint32_t dst, uint32_t whole_exponent, TW_SITE)
{
    TW_MAP(POW, TW_X, tilework::number(whole_exponent), TW_X, 0);
}

inline void relu_max_tile(uint32_t dst, uint32_t scalar, TW_SITE)
{
    TW_MAP(CLAMP, TW_X, TW_ZERO, TW_K, 0);
}

inline void clamp_tile(uint32_t dst, uint32_t low, uint32_t high, TW_SITE)
{
    TW_MAP(CLAMP, TW_X, tilework::bits(low), tilework::bits(high), 0);
}

// The third argument is the reciprocal of beta.
inline void softplus_tile(uint32_t dst, uint32_t beta, uint32_t, uint32_t threshold, TW_SITE)
{
    TW_MAP(SOFTPLUS, TW_X, tilework::bits(beta), tilework::bits(threshold), 0);
}

// Registers hold 32 bits, so a float's format matters only when it is packed.
template <uint32_t from, uint32_t to> void typecast_tile(uint32_t dst, TW_SITE)
{
    constexpr DataFormat source{from}, target{to};
    static_assert(target != DataFormat::UInt16 && target != DataFormat::UInt8,
                  "casts to narrow integers are not implemented in Tilework");
    TW_CALL->convert(tilework::dest(dst),
                     target == DataFormat::Int32 || target == DataFormat::UInt32,
                     source == DataFormat::UInt32 || target == DataFormat::UInt32);
}
