/* Ops on complex tensors, which are pairs of tensors. Rows that share a name with a real op are its
 * last overloads. */
#include <string.h>

#include "ops/rotate_pairs.h"
#include "ttnn/formulas.h"
#include "ttnn/operands.h"

enum {
    MOST_OPERANDS = 3,
    MOST_PARTS = 4
};

/* The operand is x, or they are g, x and y for a gradient; xr and xi are the parts of x, and a real
 * operand has only the first. One formula gives a real result, and each two give a complex one. */
typedef struct complex_op {
    const char *parts[MOST_PARTS];
} complex_op;

/* A formula that only names a part gives a view of it. */
static tw_status compute_part(tw_call *call, tw_formula formula, const tw_spec *like,
                              tw_tensor **out_tensor)
{
    for (const tw_binding *part = formula.bindings; part->name; part++) {
        if (strcmp(part->name, formula.text) == 0) {
            *out_tensor = part->arg.tensor;
            return TW_OK;
        }
    }
    for (const tw_binding *part = formula.bindings; part->name; part++) {
        TW_TRY(tw_call_need_floats(call, part->arg.tensor, "an operand"));
        if (!tw_memory_is_sharded(&part->arg.tensor->spec.memory))
            TW_TRY(tw_call_need_tiles(call, part->arg.tensor, "an operand"));
    }
    TW_TRY(tw_formula_result(call, formula, like, "", out_tensor));
    return tw_formula_charge_steps(call, formula, *out_tensor);
}

static tw_status run_complex(tw_call *call)
{
    static const char *const names[MOST_OPERANDS][2] = {{"gr", "gi"}, {"xr", "xi"}, {"yr", "yi"}};
    const complex_op *row = call->op->variant;
    bool is_gradient = call->op->returns_list;
    tw_binding parts[2 * MOST_OPERANDS + 1] = {0};
    for (size_t i = 0, count = 0; i + !is_gradient < MOST_OPERANDS; i++) {
        const tw_arg *operand = tw_fields_at(&call->args, i);
        const char *const *pair = names[i + !is_gradient];
        if (i < call->args.schema->positional_count && operand->kind == TW_ARG_LIST)
            for (size_t k = 0; k < 2; k++)
                parts[count++] = (tw_binding){pair[k], operand->list.items[k]};
        else if (operand->kind == TW_ARG_TENSOR)
            parts[count++] = (tw_binding){pair[0], *operand};
    }
    const tw_spec *like = &parts[0].arg.tensor->spec;
    for (int i = 0; i < MOST_PARTS && row->parts[i]; i++) {
        tw_tensor *result;
        TW_TRY(compute_part(call, (tw_formula){row->parts[i], parts}, like, &result));
        TW_TRY(tw_call_return_in(call, row->parts[1] ? tw_complex_parts[i % 2] : NULL,
                                 TW_TENSOR(result)));
    }
    return TW_OK;
}

static tw_status alt_complex_rotate90(tw_call *call)
{
    tw_tensor *input = tw_first_operand(call), *result;
    TW_TRY(tw_call_need_floats(call, input, "input_tensor"));
    TW_TRY(tw_call_need_tiles(call, input, "input_tensor"));
    tw_spec spec = input->spec;
    tw_view view;
    tw_call_place(call, &input->spec, &spec);
    TW_TRY(tw_call_output(call, "output_tensor", &spec, &result));
    TW_TRY(tw_call_stream(call, 1, spec.dtype, result));
    TW_TRY(tw_call_view(call, input, &view));
    tw_rotate_pairs_params params = {result->spec.dtype};
    TW_TRY(tw_call_compute(call, &tw_op_rotate_pairs, &(tw_op_args){&params, &view, 1}, result));
    return tw_call_return(call, result);
}

#define MEMORY "*, MemoryConfig memory_config"
#define ANY_MEMORY "*, MemoryConfig? memory_config=None"
#define ONE "ComplexTensor input_tensor, "
#define TWO "ComplexTensor input_tensor_a, ComplexTensor input_tensor_b, "
#define REAL_GRAD "Tensor grad_tensor, "
#define GRAD "ComplexTensor grad_tensor, "

#define OP(name, doc, ...) {name, ONE MEMORY, run_complex, &(const complex_op){{__VA_ARGS__}}, doc}
#define GRADIENT(name, schema, ...)                                                                \
    {name "_bw",                                                                                   \
     schema,                                                                                       \
     run_complex,                                                                                  \
     &(const complex_op){{__VA_ARGS__}},                                                           \
     "Given the gradient of the result of " name ", the gradient of each complex operand.",        \
     .returns_list = true}

/* These define v as 1 / x or 1 / y, scaled so that no square overflows. */
#define INVERSE(z) "n = hypot(" z "r, " z "i); vr = " z "r / n / n; vi = -" z "i / n / n; "
/* And then q as the derivative of 1 / x by x, or of x / y by y. */
#define SLOPE_OF_RECIPROCAL INVERSE("x") "qr = vi * vi - vr * vr; qi = -2 * vr * vi; "
#define SLOPE_OF_QUOTIENT                                                                          \
    INVERSE("y")                                                                                   \
    "sr = vi * vi - vr * vr; si = -2 * vr * vi; "                                                  \
    "qr = xr * sr - xi * si; qi = xr * si + xi * sr; "
/* The two parts of g times the conjugate of a derivative. */
#define CHAIN(definitions, z)                                                                      \
    definitions "gr * " z "r + gi * " z "i", definitions "gi * " z "r - gr * " z "i"

const tw_ttnn_op tw_complex_ops[] = {
    OP("abs", "The magnitude.", "hypot(xr, xi)"),
    OP("angle", "The argument, from -pi to pi.", "atan2(xi, xr)"),
    OP("conj", "The conjugate.", "xr", "-xi"),
    OP("imag", "A view of the imaginary part.", "xi"),
    OP("is_imag", "1 where the real part is 0.", "xr == 0"),
    OP("is_real", "1 where the imaginary part is 0.", "xi == 0"),
    OP("polar", "The number whose magnitude and angle are the two parts of the input.",
       "xr * cos(xi)", "xr * sin(xi)"),
    OP("real", "A view of the real part.", "xr"),
    OP("reciprocal", "The complex reciprocal.", INVERSE("x") "vr", INVERSE("x") "vi"),

    GRADIENT("abs", REAL_GRAD ONE MEMORY, "n = hypot(xr, xi); where(n, gr * xr / n, 0)",
             "n = hypot(xr, xi); where(n, gr * xi / n, 0)"),
    GRADIENT("add", GRAD TWO "float alpha, " ANY_MEMORY, "gr", "gi", "gr * alpha", "gi * alpha"),
    GRADIENT("angle", REAL_GRAD ONE MEMORY, INVERSE("x") "where(n, gr * vi, 0)",
             INVERSE("x") "where(n, gr * vr, 0)"),
    GRADIENT("conj", GRAD ONE MEMORY, "gr", "-gi"),
    GRADIENT("div", GRAD TWO ANY_MEMORY, CHAIN(INVERSE("y"), "v"), CHAIN(SLOPE_OF_QUOTIENT, "q")),
    GRADIENT("imag", REAL_GRAD ONE MEMORY, "0", "gr"),
    GRADIENT("mul", GRAD TWO ANY_MEMORY, CHAIN("", "y"), CHAIN("", "x")),
    GRADIENT("polar", GRAD ONE MEMORY, "sign(xr) * (gr * cos(xi) + gi * sin(xi))",
             "xr * (gi * cos(xi) - gr * sin(xi))"),
    GRADIENT("real", REAL_GRAD ONE MEMORY, "gr", "0"),
    GRADIENT("reciprocal", GRAD ONE MEMORY, CHAIN(SLOPE_OF_RECIPROCAL, "q")),
    GRADIENT("sub", GRAD TWO "float alpha, " ANY_MEMORY, "gr", "gi", "gr * -alpha", "gi * -alpha"),

    {"alt_complex_rotate90", "Tensor input_tensor, *, " TW_OUTPUT_OPTIONS, alt_complex_rotate90,
     .doc = "Each pair (x, y) along the last dimension becomes (-y, x)."},
    {0},
};
