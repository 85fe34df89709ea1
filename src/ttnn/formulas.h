/* Formulas (ops/formula.h) on the views and arguments of a call, computed on floats.
 *
 * For ops that are more than one element-wise function: their operands may be slices, reshaped
 * vectors or earlier results, in any format. Operands broadcast. */
#ifndef TW_TTNN_FORMULAS_H
#define TW_TTNN_FORMULAS_H

#include "ttnn/call.h"

/* Gives a name to `view`, unless that is NULL or absent, or else to `arg`, a tensor or a number. */
typedef struct tw_binding {
    const char *name;
    tw_arg arg;
    const tw_view *view;
} tw_binding;

/* A name that is not bound is a parameter of the row. */
typedef struct tw_formula {
    const char *text;
    const tw_binding *bindings; /* NULL, or ended by an entry of zeros */
} tw_formula;

#define TW_BINDINGS(...) ((const tw_binding[]){__VA_ARGS__, {0}})
#define TW_FORMULA(text, ...) ((tw_formula){text, TW_BINDINGS(__VA_ARGS__)})

/* Fills `output`, whose shape the operands must broadcast to. The card is not charged. */
TW_MUST_USE tw_status tw_formula_fill(tw_call *call, tw_formula formula, tw_tensor *output);
TW_MUST_USE tw_status tw_formula_fill_view(tw_call *call, tw_formula formula,
                                           const tw_view *output);

/* The same for an `output` that has as many values as the operands broadcast to, in any shape. */
TW_MUST_USE tw_status tw_formula_store(tw_call *call, tw_formula formula, tw_tensor *output);

/* Computes into the tensor given as the parameter `output_name`, or else into a new one that is
 * placed after `like` and has at least its shape. Charges the circular buffers. */
TW_MUST_USE tw_status tw_formula_result(tw_call *call, tw_formula formula, const tw_spec *like,
                                        const char *output_name, tw_tensor **out_tensor);

/* These compute in float32 scratch memory, which the card does not see. `axes` has a bit for each
 * axis to reduce with `fn`; they stay, with size 1. */
TW_MUST_USE tw_status tw_formula_view(tw_call *call, tw_formula formula, tw_view *out_view);
TW_MUST_USE tw_status tw_formula_reduce(tw_call *call, tw_formula formula, tw_fn fn, int32_t axes,
                                        tw_view *out_view);

/* The float32 mean over `axes` of the values, or of their squared distances from `centres`. */
TW_MUST_USE tw_status tw_mean_over(tw_call *call, const tw_view *input, const tw_view *centres,
                                   int32_t axes, tw_view *out_mean);

/* Whether a condition holds for some element. Never in a dry run. */
TW_MUST_USE tw_status tw_formula_holds_somewhere(tw_call *call, tw_formula condition,
                                                 bool *out_holds);

/* Upstream runs a formula as one op for each step. This is the estimate for the temporaries. */
TW_MUST_USE tw_status tw_formula_charge_steps(tw_call *call, tw_formula formula,
                                              const tw_tensor *result);

#endif
