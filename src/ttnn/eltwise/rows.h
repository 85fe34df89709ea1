/* An op that is one formula, and the rules that a card's kernels add to it. */
#ifndef TW_TTNN_ELTWISE_ROWS_H
#define TW_TTNN_ELTWISE_ROWS_H

#include "ttnn/eltwise/eltwise.h"

enum {
    TW_ON_INT32 = 1 << TW_INT32,
    TW_ON_UINT32 = 1 << TW_UINT32,
    TW_ON_UINT16 = 1 << TW_UINT16,
    TW_ON_32_BITS = TW_ON_INT32 | TW_ON_UINT32,
    TW_ON_INTS = TW_ON_32_BITS | TW_ON_UINT16,
};

typedef struct tw_formula_row {
    const char *formula;
    unsigned int_formats; /* those that a card has a kernel for; the others get a warning */
    int temporaries;      /* of the result's size, that upstream's composite holds at its peak */
    bool in_place;        /* the result overwrites the first operand */
    bool compares;        /* so a scalar is first rounded like the tensor's values */

    /* Of binary ops. */
    bool takes_blocks;    /* the others convert block floats to bfloat16 first */
    bool scalar_is_unary; /* with a scalar, upstream runs a unary kernel */
    bool has_unary_steps; /* so operands must be tiled */
    bool card_ignores_dtype;
} tw_formula_row;

/* The formula is also the doc. Further arguments are fields of tw_formula_row. */
#define TW_FORMULA_ROW(name, schema, run, formula, ...)                                            \
    {name, schema, run, &(const tw_formula_row){formula, __VA_ARGS__},                             \
     "For each element: " formula ", where x or a, b and c are the first three arguments."}

#define TW_MEMORY_OPTION "MemoryConfig? memory_config=None"

extern const tw_ttnn_op tw_unary_ops[], tw_binary_ops[], tw_ternary_ops[];
extern const char *const tw_unary_op_types[], *const tw_binary_op_types[];

/* The run of a row whose first argument is its one tensor. `dtype` is the result's. */
TW_MUST_USE tw_status tw_run_unary(tw_call *call, const tw_formula_row *row, tw_dtype dtype);

/* The run of a row whose tensors broadcast as binary ops' do. */
TW_MUST_USE tw_status tw_run_binary(tw_call *call, const tw_formula_row *row, tw_dtype dtype);

/* Chooses the formula of the `round_mode` argument: none, "trunc" or "floor". */
TW_MUST_USE tw_status tw_choose_rounding(tw_call *call, const char *const formulas[3],
                                         tw_formula_row *row);

/* Refuses a sigmoid that would leave part of a tensor of this width alone. */
TW_MUST_USE tw_status tw_check_vector_mode(tw_call *call, const tw_fields *args, int64_t width);

/* Applies each activation of the list parameter `name`. */
TW_MUST_USE tw_status tw_eltwise_activate_all(tw_call *call, tw_eltwise *eltwise, const char *name,
                                              int *operand);

/* The tensor that the caller gave for the result, or NULL. */
tw_tensor *tw_row_given_output(const tw_call *call, const tw_formula_row *row);

/* Names the program, whose key upstream makes of the functions, formats and memory configs, and of
 * `size`. Scalars are part of it only if they are compiled in. */
TW_MUST_USE tw_status tw_row_cache_program(tw_call *call, const tw_eltwise *eltwise,
                                           const tw_spec *result, int64_t size,
                                           bool compiles_scalars);

/* Computes into the given output, or into a new tensor of `spec`. `views` are the expression's
 * inputs; NULL for the whole of each input tensor. */
TW_MUST_USE tw_status tw_row_compute(tw_call *call, const tw_formula_row *row,
                                     const tw_eltwise *eltwise, const tw_view *views,
                                     const tw_spec *spec, tw_tensor **out_tensor);

#endif
