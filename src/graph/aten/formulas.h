/* Element-wise nodes from formulas (ops/formula.h), and PyTorch's rules for their operands. */
#ifndef TW_GRAPH_ATEN_FORMULAS_H
#define TW_GRAPH_ATEN_FORMULAS_H

#include "graph/aten/aten.h"

/* The dtype of a result, given the promoted dtype of the operands. */
typedef enum aten_result_kind {
    ATEN_PROMOTED,
    ATEN_FLOATING, /* float32 if that is an integer */
    ATEN_TRUTH,    /* bool */
    ATEN_STEPPED,  /* promoted, for a function with jumps, whose operands are rounded to it first */
} aten_result_kind;

/* A value or a number as it would be stored in `dtype`. */
tw_arg aten_rounded_to(tw_builder *builder, tw_arg operand, tw_dtype dtype);

/* `operands` are values or numbers, as many as `fn` takes. */
tw_value aten_emit_promoted(tw_builder *builder, tw_fn fn, aten_result_kind kind,
                            const tw_arg *operands);

#define ATEN_EMIT(builder, fn, kind, ...)                                                          \
    aten_emit_promoted((builder), (fn), (kind), (const tw_arg[TW_FN_MAX_ARITY]){__VA_ARGS__})

/* `names` lists the operands, as a row does. It computes on integers if `operand_dtype` is an
 * integer format. */
tw_value aten_emit_formula(tw_builder *builder, const char *text, const char *names,
                           const tw_arg *operands, tw_dtype operand_dtype, tw_dtype dtype);

/* For up to six operands, named a to f: ATEN_FLOATS(builder, dtype, "a * b + 1", TW_VALUE(x),
 * TW_FLOAT(2)) */
#define ATEN_FORMULA(builder, operand_dtype, dtype, text, ...)                                     \
    aten_emit_formula((builder), (text), "a b c d e f", (const tw_arg[6]){__VA_ARGS__},            \
                      (operand_dtype), (dtype))
#define ATEN_FLOATS(builder, dtype, text, ...)                                                     \
    ATEN_FORMULA(builder, TW_FLOAT32, dtype, text, __VA_ARGS__)

/* `text` on the call's arguments, which `names` lists. Only tensors decide the dtype. */
tw_value aten_apply_formula(aten_call *call, const char *text, const char *names);

/* Two `lower` functions, whose variant is an aten_result_kind. The first applies the row's function
 * to its first arguments, and the second its formula. */
tw_value aten_function_row(tw_builder *builder, aten_call *call);
tw_value aten_formula_row(tw_builder *builder, aten_call *call);

#define ATEN_FORMULA_ROW(name, params, kind, text)                                                 \
    {(name), (params), aten_formula_row, .variant = (kind), .formula = (text)}

/* `value`, after a check at each run that none of it is zero. */
tw_value aten_require(tw_builder *builder, tw_value value, const char *message);

#endif
