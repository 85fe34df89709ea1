/* Finds a GELU that a chain spells out, however its factors are ordered: each step is multiplied
 * out to p(x) + q(x) * t, where p and q are cubics and t is the tanh or erf of another. */
#include <math.h>

#include "base/numbers.h"
#include "graph/passes.h"

enum {
    TERMS = 4,
};

/* Lowest power first. */
typedef struct cubic {
    double terms[TERMS];
} cubic;

typedef struct expansion {
    bool is_known;
    tw_fn gelu; /* the one whose t this has, or zero for none */
    cubic p, q;
} expansion;

static const struct {
    tw_fn curve, gelu;
    cubic argument;
} forms[] = {
    {TW_FN_TANH, TW_FN_GELU_TANH, {{0, 0.7978845608028654, 0, 0.7978845608028654 * 0.044715}}},
    {TW_FN_ERF, TW_FN_GELU, {{0, 0.7071067811865476}}},
};

/* Models write these constants with as few as seven digits. */
static bool is_near(cubic given, cubic exact)
{
    bool near = true;
    for (int i = 0; i < TERMS; i++)
        near &= fabs(given.terms[i] - exact.terms[i]) <= 2e-7 * exact.terms[i];
    return near;
}

/* Adds a * b to `sum`. False if the degree is too high. */
static bool add_product(cubic *sum, cubic a, cubic b)
{
    for (int i = 0; i < TERMS; i++) {
        for (int k = 0; k < TERMS; k++) {
            if (i + k < TERMS)
                sum->terms[i + k] += a.terms[i] * b.terms[k];
            else if (a.terms[i] != 0 && b.terms[k] != 0)
                return false;
        }
    }
    return true;
}

static expansion number(double value)
{
    return (expansion){true, .p = {{value}}};
}

static expansion times(expansion a, expansion b)
{
    expansion result = {.gelu = a.gelu ? a.gelu : b.gelu};
    result.is_known = a.is_known && b.is_known && !(a.gelu && b.gelu) &&
                      add_product(&result.p, a.p, b.p) && add_product(&result.q, a.p, b.q) &&
                      add_product(&result.q, a.q, b.p);
    return result;
}

static expansion plus(expansion a, expansion b)
{
    a.is_known &= b.is_known && !(a.gelu && b.gelu);
    a.gelu = a.gelu ? a.gelu : b.gelu;
    for (int i = 0; i < TERMS; i++) {
        a.p.terms[i] += b.p.terms[i];
        a.q.terms[i] += b.q.terms[i];
    }
    return a;
}

static expansion expand(const tw_expr *expr, const tw_expr_step *step, const expansion *operands)
{
    expansion a = operands[step->operands[0]];
    for (size_t i = 0; i < TW_COUNT_OF(forms); i++)
        if (step->fn == forms[i].curve && a.is_known && !a.gelu && is_near(a.p, forms[i].argument))
            return (expansion){true, forms[i].gelu, .q = {{1}}};
    if (step->fn == TW_FN_SQUARE)
        return times(a, a);
    if (tw_function_of((tw_fn)step->fn)->arity != 2)
        return (expansion){0};
    if (step->fn == TW_FN_ADD || step->fn == TW_FN_MUL)
        return (step->fn == TW_FN_ADD ? plus : times)(a, operands[step->operands[1]]);
    int constant = step->operands[1] - TW_EXPR_FIRST_CONSTANT;
    double b =
        constant >= 0 && constant < expr->constant_count ? expr->constants[constant].real : NAN;
    if (step->fn == TW_FN_POW && b == 3)
        return times(a, times(a, a));
    return step->fn == TW_FN_DIV ? times(a, number(1 / b)) : (expansion){0};
}

/* Replaces each step that is a GELU of operand `x`. */
static bool replace_gelus(tw_expr *expr, int x)
{
    const cubic half = {{0, 0.5}};
    expansion operands[TW_EXPR_REGISTERS] = {0};
    for (int i = 0; i < expr->constant_count; i++)
        operands[TW_EXPR_FIRST_CONSTANT + i] = number(expr->constants[i].real);
    operands[x] = (expansion){true, .p = {{0, 1}}};
    bool changed = false;
    for (int i = 0; i < expr->step_count; i++) {
        expansion *own = &operands[TW_EXPR_FIRST_STEP + i];
        *own = expand(expr, &expr->steps[i], operands);
        if (own->is_known && is_near(own->p, half) && is_near(own->q, half)) {
            expr->steps[i] =
                (tw_expr_step){(uint8_t)own->gelu, {(uint8_t)x, (uint8_t)x, (uint8_t)x}};
            changed = true;
        }
    }
    return changed;
}

static tw_expr without_dead_steps(const tw_expr *expr)
{
    bool is_live[TW_EXPR_REGISTERS] = {0};
    is_live[TW_EXPR_FIRST_STEP + expr->step_count - 1] = true;
    for (int i = expr->step_count; i-- > 0;)
        for (int k = 0; k < tw_function_of((tw_fn)expr->steps[i].fn)->arity; k++)
            is_live[expr->steps[i].operands[k]] |= is_live[TW_EXPR_FIRST_STEP + i];
    tw_expr result = {.input_count = expr->input_count};
    int places[TW_EXPR_REGISTERS] = {0};
    for (int i = 0; i < TW_EXPR_FIRST_STEP; i++)
        places[i] = i >= TW_EXPR_FIRST_CONSTANT && is_live[i]
                        ? tw_expr_constant(&result, expr->constants[i - TW_EXPR_FIRST_CONSTANT])
                        : i;
    for (int i = 0; i < expr->step_count; i++) {
        const uint8_t *operands = expr->steps[i].operands;
        if (is_live[TW_EXPR_FIRST_STEP + i])
            places[TW_EXPR_FIRST_STEP + i] =
                tw_expr_apply(&result, (tw_fn)expr->steps[i].fn, places[operands[0]],
                              places[operands[1]], places[operands[2]]);
    }
    return result;
}

tw_value tw_fuse_gelu(tw_builder *builder, const tw_match *node)
{
    const tw_expr *chain = tw_float_expr(node->op, node->params);
    if (!chain || chain->step_count < 4)
        return TW_NO_VALUE;
    tw_elementwise_params params = {*chain, node->type.dtype};
    bool changed = false;
    for (int x = 0; x < chain->input_count; x++)
        changed |= replace_gelus(&params.expr, x);
    if (!changed)
        return TW_NO_VALUE;
    params.expr = without_dead_steps(&params.expr);
    return tw_emit(builder, &tw_op_elementwise, &params, node->inputs, node->input_count);
}
