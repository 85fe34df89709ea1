#include "program/card/functions.h"

#include "base/numbers.h"
#include "ops/formula.h"

/* Up to here float32 holds every integer. */
#define LARGEST_EXACT (1 << 24)

typedef struct function_row {
    const char *op;
    const char *keywords[TW_FN_MAX_ARITY]; /* of the operands that go by name */
    bool gives_bool;
    bool gives_floats; /* on a card, even of integers */
    const char *note;
    const char *formula; /* on floats a, b and c, where there is no op or it refuses */
} function_row;

static const function_row functions[TW_FN_COUNT] = {
    [TW_FN_IDENTITY] = {"ttnn.identity"},
    [TW_FN_NEG] = {"ttnn.neg"},
    [TW_FN_ABS] = {"ttnn.abs"},
    [TW_FN_SIGN] = {"ttnn.sign"},
    [TW_FN_SQUARE] = {"ttnn.square"},
    [TW_FN_SQRT] = {"ttnn.sqrt"},
    [TW_FN_RSQRT] = {"ttnn.rsqrt"},
    [TW_FN_RECIPROCAL] = {"ttnn.reciprocal"},
    [TW_FN_EXP] = {"ttnn.exp"},
    [TW_FN_LOG] = {"ttnn.log"},
    [TW_FN_SIN] = {"ttnn.sin"},
    [TW_FN_COS] = {"ttnn.cos"},
    [TW_FN_TANH] = {"ttnn.tanh"},
    [TW_FN_ERF] = {"ttnn.erf"},
    [TW_FN_FLOOR] = {"ttnn.floor"},
    [TW_FN_CEIL] = {"ttnn.ceil"},
    [TW_FN_RELU] = {"ttnn.relu"},
    [TW_FN_SIGMOID] = {"ttnn.sigmoid"},
    [TW_FN_SILU] = {"ttnn.silu"},
    [TW_FN_MISH] = {"ttnn.mish"},
    [TW_FN_GELU] = {"ttnn.gelu"},
    [TW_FN_GELU_TANH] = {"ttnn.gelu", .note = "stands for GELU's tanh form, which TT-NN lacks"},
    [TW_FN_HARDSIGMOID] = {"ttnn.hardsigmoid"},
    [TW_FN_HARDSWISH] = {"ttnn.hardswish"},
    [TW_FN_LOGICAL_NOT] = {"ttnn.logical_not", .gives_bool = true},
    [TW_FN_EXP2] = {"ttnn.exp2"},
    [TW_FN_EXPM1] = {"ttnn.expm1"},
    [TW_FN_LOG2] = {"ttnn.log2"},
    [TW_FN_LOG10] = {"ttnn.log10"},
    [TW_FN_LOG1P] = {"ttnn.log1p"},
    [TW_FN_CBRT] = {"ttnn.cbrt"},
    [TW_FN_TAN] = {"ttnn.tan"},
    [TW_FN_ASIN] = {"ttnn.asin"},
    [TW_FN_ACOS] = {"ttnn.acos"},
    [TW_FN_ATAN] = {"ttnn.atan"},
    [TW_FN_SINH] = {"ttnn.sinh"},
    [TW_FN_COSH] = {"ttnn.cosh"},
    [TW_FN_ASINH] = {"ttnn.asinh"},
    [TW_FN_ACOSH] = {"ttnn.acosh"},
    [TW_FN_ATANH] = {"ttnn.atanh"},
    [TW_FN_ERFC] = {"ttnn.erfc"},
    [TW_FN_ERFINV] = {"ttnn.erfinv"},
    [TW_FN_LGAMMA] = {"ttnn.lgamma"},
    [TW_FN_DIGAMMA] = {"ttnn.digamma"},
    [TW_FN_I0] = {"ttnn.i0"},
    [TW_FN_I1] = {"ttnn.i1"},
    [TW_FN_ROUND] = {"ttnn.round"},
    [TW_FN_TRUNC] = {"ttnn.trunc"},
    [TW_FN_BITWISE_NOT] = {"ttnn.bitwise_not"},
    [TW_FN_SIGNBIT] = {"ttnn.signbit", .gives_bool = true},
    [TW_FN_ISNAN] = {"ttnn.isnan", .gives_bool = true},
    [TW_FN_ISINF] = {"ttnn.isinf", .gives_bool = true},
    [TW_FN_ISFINITE] = {"ttnn.isfinite", .gives_bool = true},
    [TW_FN_ADD] = {"ttnn.add"},
    [TW_FN_SUB] = {"ttnn.subtract"},
    [TW_FN_MUL] = {"ttnn.multiply"},
    [TW_FN_DIV] = {"ttnn.divide"},
    [TW_FN_POW] = {"ttnn.pow"},
    [TW_FN_MAXIMUM] = {"ttnn.maximum"},
    [TW_FN_MINIMUM] = {"ttnn.minimum"},
    [TW_FN_LEAKY_RELU] = {"ttnn.leaky_relu", .formula = "where(a > 0, a, a * b)"},
    [TW_FN_ELU] = {"ttnn.elu", {NULL, "alpha"}},
    [TW_FN_EQ] = {"ttnn.eq", .gives_bool = true},
    [TW_FN_NE] = {"ttnn.ne", .gives_bool = true},
    [TW_FN_LT] = {"ttnn.lt", .gives_bool = true},
    [TW_FN_LE] = {"ttnn.le", .gives_bool = true},
    [TW_FN_GT] = {"ttnn.gt", .gives_bool = true},
    [TW_FN_GE] = {"ttnn.ge", .gives_bool = true},
    [TW_FN_LOGICAL_AND] = {"ttnn.logical_and", .gives_bool = true},
    [TW_FN_LOGICAL_OR] = {"ttnn.logical_or", .gives_bool = true},
    [TW_FN_ATAN2] = {"ttnn.atan2"},
    [TW_FN_HYPOT] = {"ttnn.hypot"},
    [TW_FN_NEXTAFTER] = {"ttnn.nextafter"},
    [TW_FN_COPYSIGN] = {.formula = "where(signbit(b), -abs(a), abs(a))"},
    [TW_FN_XLOGY] = {"ttnn.xlogy"},
    [TW_FN_LOGADDEXP] = {"ttnn.logaddexp"},
    [TW_FN_TRUNC_DIV] = {.formula = "trunc(a / b)"},
    [TW_FN_FLOOR_DIV] = {"ttnn.floor_div", .gives_floats = true},
    [TW_FN_FMOD] = {"ttnn.fmod"},
    [TW_FN_REMAINDER] = {"ttnn.remainder"},
    [TW_FN_BITWISE_AND] = {"ttnn.bitwise_and"},
    [TW_FN_BITWISE_OR] = {"ttnn.bitwise_or"},
    [TW_FN_BITWISE_XOR] = {"ttnn.bitwise_xor"},
    [TW_FN_GCD] = {"ttnn.gcd"},
    [TW_FN_LCM] = {"ttnn.lcm"},
    [TW_FN_LOGICAL_XOR] = {"ttnn.logical_xor", .gives_bool = true},
    [TW_FN_LEFT_SHIFT] = {"ttnn.bitwise_left_shift"},
    [TW_FN_RIGHT_SHIFT] = {"ttnn.bitwise_right_shift"},
    [TW_FN_CLAMP] = {"ttnn.clamp"},
    [TW_FN_WHERE] = {"ttnn.where"},
    [TW_FN_SOFTPLUS] = {"ttnn.softplus", {NULL, "beta", "threshold"}},
};

static tw_arg as_tensor(tw_card_builder *builder, tw_arg operand, tw_dtype dtype)
{
    if (operand.kind == TW_ARG_VALUE)
        return operand;
    tw_arg one = TW_INT(1);
    return TW_SLOT(tw_card_call(
        builder, "ttnn.full",
        TW_ARGS(TW_LIST(one, one, one, one), operand, tw_named("dtype", TW_DTYPE(dtype)),
                tw_named("layout", TW_STRING("TILE")), tw_named("device", TW_DEVICE(NULL)))));
}

static tw_card_slot call_op(tw_card_builder *builder, tw_fn fn, tw_dtype dtype,
                            const tw_arg *operands)
{
    const function_row *row = &functions[fn];
    if (!row->op)
        return tw_card_give_up(builder, "the card plan has no TT-NN op for %s",
                               tw_function_of(fn)->name);
    /* The first operand of a TT-NN op is always a tensor. */
    tw_arg args[TW_FN_MAX_ARITY] = {as_tensor(builder, operands[0], dtype)};
    if (fn == TW_FN_IDENTITY)
        return args[0].value;
    for (int i = 1; i < tw_function_of(fn)->arity; i++)
        args[i] = tw_named(row->keywords[i], operands[i]);
    tw_card_slot slot = tw_card_call(builder, row->op, args, (size_t)tw_function_of(fn)->arity);
    if (row->note)
        tw_card_note(builder, slot, "%s", row->note);
    return slot;
}

/* Some ops take no numbers, or only some. */
static tw_card_slot call_on_tensors(tw_card_builder *builder, tw_fn fn, tw_dtype dtype,
                                    const tw_arg *operands)
{
    tw_arg tensors[TW_FN_MAX_ARITY] = {0};
    for (int i = 0; i < tw_function_of(fn)->arity; i++)
        tensors[i] = as_tensor(builder, operands[i], dtype);
    return call_op(builder, fn, dtype, tensors);
}

static tw_card_slot cast(tw_card_builder *builder, tw_card_slot slot, tw_dtype dtype)
{
    tw_shape shape = tw_card_spec(builder, slot).shape;
    return tw_card_convert(builder, slot, dtype, &shape, TW_TILED);
}

/* NOLINTBEGIN(misc-no-recursion): integers lead to floats, and those to formulas of plain ops. */
static tw_card_slot apply(tw_card_builder *builder, tw_fn fn, tw_dtype dtype,
                          const tw_arg *operands);

static tw_card_slot call_on_floats(tw_card_builder *builder, tw_fn fn, const tw_arg *operands)
{
    tw_arg floats[TW_FN_MAX_ARITY] = {0};
    for (int i = 0; i < tw_function_of(fn)->arity; i++) {
        if (operands[i].kind == TW_ARG_VALUE)
            floats[i] = TW_SLOT(cast(builder, operands[i].value, TW_FLOAT32));
        else if (operands[i].integer >= -LARGEST_EXACT && operands[i].integer <= LARGEST_EXACT)
            floats[i] = TW_FLOAT((double)operands[i].integer);
        else
            return tw_card_give_up(builder, "float32 would round an operand");
    }
    return cast(builder, apply(builder, fn, TW_FLOAT32, floats), TW_INT32);
}

static tw_card_slot spell_out(tw_card_builder *builder, tw_fn fn, tw_dtype dtype,
                              const tw_arg *operands)
{
    tw_expr expr = {.input_count = (uint8_t)tw_function_of(fn)->arity};
    tw_formula_scope scope = {TW_NAMES({"a", 0}, {"b", 1}, {"c", 2})};
    builder->status =
        tw_formula_append(&expr, functions[fn].formula, &scope, NULL, &builder->error);
    tw_arg registers[TW_EXPR_REGISTERS] = {operands[0], operands[1], operands[2]};
    return tw_card_evaluate(builder, &expr, dtype, registers);
}

static tw_card_slot apply(tw_card_builder *builder, tw_fn fn, tw_dtype dtype,
                          const tw_arg *operands)
{
    if (builder->status != TW_OK)
        return 0;
    if (dtype == TW_INT32 && functions[fn].gives_floats)
        return call_on_floats(builder, fn, operands);
    tw_card_slot slot = call_op(builder, fn, dtype, operands);
    if (!tw_card_was_refused(builder))
        return slot;
    tw_error reason = builder->error;
    slot = call_on_tensors(builder, fn, dtype, operands);
    if (dtype == TW_INT32 && tw_card_was_refused(builder))
        slot = call_on_floats(builder, fn, operands);
    else if (functions[fn].formula && tw_card_was_refused(builder))
        slot = spell_out(builder, fn, dtype, operands);
    return tw_card_was_refused(builder) ? tw_card_give_up(builder, "%s", reason.message) : slot;
}

tw_card_slot tw_card_evaluate(tw_card_builder *builder, const tw_expr *expr, tw_dtype dtype,
                              tw_arg *registers)
{
    for (int i = 0; i < expr->constant_count; i++)
        registers[TW_EXPR_FIRST_CONSTANT + i] =
            expr->on_ints ? TW_INT(expr->constants[i].integer) : TW_FLOAT(expr->constants[i].real);
    tw_card_slot slot = registers[0].value;
    for (int i = 0; i < expr->step_count; i++) {
        const tw_expr_step *step = &expr->steps[i];
        tw_arg operands[TW_FN_MAX_ARITY] = {0};
        for (int k = 0; k < tw_function_of((tw_fn)step->fn)->arity; k++)
            operands[k] = registers[step->operands[k]];
        slot = apply(builder, (tw_fn)step->fn, dtype, operands);
        registers[TW_EXPR_FIRST_STEP + i] = TW_SLOT(slot);
    }
    return slot;
}
/* NOLINTEND(misc-no-recursion) */

bool tw_card_gives_bool(const tw_expr *expr)
{
    return expr->step_count > 0 && functions[expr->steps[expr->step_count - 1].fn].gives_bool;
}

tw_card_slot tw_card_wrap(tw_card_builder *builder, tw_card_slot slot, tw_dtype dtype)
{
    const tw_dtype_traits *format = &tw_dtypes[dtype];
    if (format->is_float || dtype == TW_BOOL || format->bits >= 32)
        return slot;
    tw_arg mask = TW_INT((1 << format->bits) - 1), least = TW_INT(format->min);
    slot = cast(builder, slot, TW_INT32);
    if (least.integer)
        slot = tw_card_call(builder, "ttnn.subtract", TW_ARGS(TW_SLOT(slot), least));
    slot = tw_card_call(builder, "ttnn.bitwise_and", TW_ARGS(TW_SLOT(slot), mask));
    return least.integer ? tw_card_call(builder, "ttnn.add", TW_ARGS(TW_SLOT(slot), least)) : slot;
}
