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

    TW_FN_CLAMP,    /* a, held between b and c */
    TW_FN_WHERE,    /* a ? b : c */
    TW_FN_SOFTPLUS, /* beta b, threshold c */
    TW_FN_COUNT,
} tw_fn;

#define TW_FN_MAX_ARITY 3

/* Takes `count` floats or int64s from each of TW_FN_MAX_ARITY operands; repeat one for those that
 * the function does not use. `result` may be an operand. */
typedef void tw_map(int64_t count, const void *const *operands, void *result);

typedef struct tw_function {
    const char *name;
    int arity;
    tw_map *floats;
    tw_map *ints; /* NULL if the function is not defined on integers */
} tw_function;

#endif
