/* The element-wise functions. Each is one row of the table in functions.c. */
#ifndef TW_KERNELS_FUNCTIONS_H
#define TW_KERNELS_FUNCTIONS_H

#include <stdint.h>

/* Operands are a, b and c. Comparisons and logic give 0 or 1. */
typedef enum tw_fn {
    TW_FN_IDENTITY,
    TW_FN_NEG,
    TW_FN_ABS,
    TW_FN_SIGN,
    TW_FN_SQUARE,
    TW_FN_SQRT,
    TW_FN_RSQRT,
    TW_FN_RECIPROCAL,
    TW_FN_EXP,
    TW_FN_LOG,
    TW_FN_SIN,
    TW_FN_COS,
    TW_FN_TANH,
    TW_FN_ERF,
    TW_FN_FLOOR,
    TW_FN_CEIL,
    TW_FN_RELU,
    TW_FN_SIGMOID,
    TW_FN_SILU,
    TW_FN_MISH,
    TW_FN_GELU,
    TW_FN_GELU_TANH,
    TW_FN_HARDSIGMOID,
    TW_FN_HARDSWISH,
    TW_FN_LOGICAL_NOT,
    TW_FN_EXP2,
    TW_FN_EXPM1,
    TW_FN_LOG2,
    TW_FN_LOG10,
    TW_FN_LOG1P,
    TW_FN_CBRT,
    TW_FN_TAN,
    TW_FN_ASIN,
    TW_FN_ACOS,
    TW_FN_ATAN,
    TW_FN_SINH,
    TW_FN_COSH,
    TW_FN_ASINH,
    TW_FN_ACOSH,
    TW_FN_ATANH,
    TW_FN_ERFC,
    TW_FN_ERFINV,
    TW_FN_LGAMMA,
    TW_FN_DIGAMMA,
    TW_FN_I0,
    TW_FN_I1,
    TW_FN_ROUND, /* halves go to the even integer */
    TW_FN_TRUNC,
    TW_FN_SIGNBIT,
    TW_FN_ISNAN,
    TW_FN_ISINF,
    TW_FN_ISFINITE,
    TW_FN_BITWISE_NOT,

    TW_FN_ADD,
    TW_FN_SUB,
    TW_FN_MUL,
    TW_FN_DIV,
    TW_FN_POW,
    TW_FN_MAXIMUM,
    TW_FN_MINIMUM,
    TW_FN_LEAKY_RELU,    /* slope b */
    TW_FN_ELU,           /* alpha b */
    TW_FN_KEEP_FRACTION, /* clears all but the first b fraction bits, as a math fidelity does */
    TW_FN_EQ,
    TW_FN_NE,
    TW_FN_LT,
    TW_FN_LE,
    TW_FN_GT,
    TW_FN_GE,
    TW_FN_LOGICAL_AND,
    TW_FN_LOGICAL_OR,
    TW_FN_ATAN2,
    TW_FN_HYPOT,
    TW_FN_NEXTAFTER,
    TW_FN_COPYSIGN,
    TW_FN_POLYGAMMA, /* order b */
    TW_FN_XLOGY,     /* a * log(b), and 0 where a is 0 and b is a number */
    TW_FN_LOGADDEXP,
    TW_FN_TRUNC_DIV, /* on integers, this and the next three give 0 where b is 0 */
    TW_FN_FLOOR_DIV,
    TW_FN_FMOD,      /* takes the sign of a */
    TW_FN_REMAINDER, /* takes the sign of b */
    TW_FN_LOGICAL_XOR,
    TW_FN_BITWISE_AND,
    TW_FN_BITWISE_OR,
    TW_FN_BITWISE_XOR,
    TW_FN_LEFT_SHIFT,
    TW_FN_RIGHT_SHIFT, /* keeps the sign */
    TW_FN_GCD,
    TW_FN_LCM,

    TW_FN_CLAMP,    /* a, held between b and c */
    TW_FN_WHERE,    /* a ? b : c */
    TW_FN_SOFTPLUS, /* beta b, threshold c */
    TW_FN_COUNT,
} tw_fn;

#define TW_FN_MAX_ARITY 3

/* Takes `count` floats or int64s from each of TW_FN_MAX_ARITY operands; repeat one for those that
 * the function does not use. `result` may be an operand. */
typedef void tw_map(int64_t count, const void *const *operands, void *result);

/* An operand that is an array of bfloat16, or else one value. */
typedef struct tw_codes {
    const uint16_t *codes;
    int64_t mask; /* of an index, so that runs of 32 can repeat */
    float value;
} tw_codes;

/* The same function straight from and to bfloat16. `count` is a multiple of 32. */
typedef void tw_code_map(int64_t count, tw_codes a, tw_codes b, uint16_t *result);

typedef struct tw_function {
    const char *name;
    int arity;
    tw_map *floats, *ints; /* NULL where the function is not defined */
    tw_code_map *codes;    /* only for functions that cost less than unpacking and packing do */
} tw_function;

#endif
