#include "ops/formula.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

enum {
    LONGEST_NAME = 39,
    MOST_LOCALS = 32,
    LITERAL = -1
};

/* A literal takes a place in the expression only when a step reads it. */
typedef struct term {
    int operand; /* or LITERAL */
    tw_scalar literal;
} term;

typedef struct word {
    const char *start;
    size_t length;
} word;

typedef struct parser {
    tw_expr *expr;
    const tw_formula_scope *scope;
    const char *text, *at;
    tw_error *err;
    int local_count;
    struct {
        word name;
        term value;
    } locals[MOST_LOCALS];
} parser;

typedef struct infix {
    char symbol[3];
    int tightness;
    tw_fn fn;
} infix;

/* A symbol comes before any that it starts with. */
static const infix infixes[] = {
    {"||", 1, TW_FN_LOGICAL_OR}, {"&&", 2, TW_FN_LOGICAL_AND}, {"==", 3, TW_FN_EQ},
    {"!=", 3, TW_FN_NE},         {"<=", 3, TW_FN_LE},          {">=", 3, TW_FN_GE},
    {"<", 3, TW_FN_LT},          {">", 3, TW_FN_GT},           {"+", 4, TW_FN_ADD},
    {"-", 4, TW_FN_SUB},         {"*", 5, TW_FN_MUL},          {"/", 5, TW_FN_DIV},
};

/* Building */

static tw_status refuse_length(const parser *p)
{
    return tw_fail(p->err, TW_ERR_UNSUPPORTED,
                   "Tilework fuses at most %d functions and %d scalars in one op",
                   TW_EXPR_MAX_STEPS, TW_EXPR_MAX_CONSTANTS);
}

static term term_of(const tw_expr *expr, int operand)
{
    if (operand >= TW_EXPR_FIRST_CONSTANT && operand < TW_EXPR_FIRST_STEP)
        return (term){LITERAL, expr->constants[operand - TW_EXPR_FIRST_CONSTANT]};
    return (term){operand};
}

static tw_status operand_of(const parser *p, term value, int *out_operand)
{
    *out_operand = value.operand;
    if (value.operand != LITERAL)
        return TW_OK;
    for (int i = 0; i < p->expr->constant_count; i++) {
        if (p->expr->constants[i].integer == value.literal.integer) {
            *out_operand = TW_EXPR_FIRST_CONSTANT + i;
            return TW_OK;
        }
    }
    if (p->expr->constant_count == TW_EXPR_MAX_CONSTANTS)
        return refuse_length(p);
    *out_operand = tw_expr_constant(p->expr, value.literal);
    return TW_OK;
}

static tw_scalar fold(const tw_function *function, bool on_ints, const term *terms)
{
    float reals[TW_FN_MAX_ARITY];
    int64_t integers[TW_FN_MAX_ARITY];
    const void *operands[TW_FN_MAX_ARITY];
    for (int i = 0; i < TW_FN_MAX_ARITY; i++) {
        tw_scalar literal = terms[i < function->arity ? i : 0].literal;
        reals[i] = (float)literal.real;
        integers[i] = literal.integer;
        operands[i] = on_ints ? (void *)&integers[i] : &reals[i];
    }
    if (on_ints) {
        function->ints(1, operands, integers);
        return (tw_scalar){.integer = integers[0]};
    }
    function->floats(1, operands, reals);
    return (tw_scalar){.real = reals[0]};
}

static tw_status apply(const parser *p, tw_fn fn, const term terms[TW_FN_MAX_ARITY], term *out)
{
    tw_expr *expr = p->expr;
    const tw_function *function = tw_function_of(fn);
    if (expr->on_ints ? !function->ints : !function->floats)
        return tw_fail(p->err, TW_ERR_INVALID,
                       "Unsupported data type: %s is not defined on %s; cast with ttnn.typecast",
                       function->name, expr->on_ints ? "integers" : "floats");
    bool is_constant = true;
    for (int i = 0; i < TW_FN_MAX_ARITY; i++)
        is_constant &= i >= function->arity || terms[i].operand == LITERAL;
    if (is_constant) {
        *out = (term){LITERAL, fold(function, expr->on_ints, terms)};
        return TW_OK;
    }

    tw_expr_step step = {(uint8_t)fn};
    for (int i = 0, operand; i < TW_FN_MAX_ARITY; i++) {
        TW_TRY(operand_of(p, terms[i < function->arity ? i : 0], &operand));
        step.operands[i] = (uint8_t)operand;
    }
    int index = 0;
    while (index < expr->step_count && memcmp(&expr->steps[index], &step, sizeof step) != 0)
        index++;
    if (index == TW_EXPR_MAX_STEPS)
        return refuse_length(p);
    if (index == expr->step_count)
        expr->steps[expr->step_count++] = step;
    *out = (term){TW_EXPR_FIRST_STEP + index};
    return TW_OK;
}

/* Reading */

static tw_status refuse_text(const parser *p, const char *at, const char *wanted)
{
    return tw_fail(p->err, TW_ERR_INVALID, "the formula '%s' needs %s at '%.20s'", p->text, wanted,
                   at);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static char peek(parser *p)
{
    while (*p->at == ' ')
        p->at++;
    return *p->at;
}

static bool accept(parser *p, char symbol)
{
    bool is_next = peek(p) == symbol;
    p->at += is_next;
    return is_next;
}

/* Empty if no name is next. */
static word read_word(parser *p)
{
    bool is_name = is_letter(peek(p));
    const char *start = p->at;
    while (is_name && (is_letter(*p->at) || is_digit(*p->at)))
        p->at++;
    return (word){start, (size_t)(p->at - start)};
}

static bool spells(word name, const char *text)
{
    return text[0] == name.start[0] && strncmp(text, name.start, name.length) == 0 &&
           text[name.length] == '\0';
}

/* Not strtod, whose decimal point follows the locale. */
static tw_status read_number(parser *p, term *out)
{
    const char *start = p->at;
    char *end;
    int64_t whole = strtoll(start, &end, start[0] == '0' && start[1] == 'x' ? 16 : 10);
    p->at = end;
    if (p->expr->on_ints) {
        *out = (term){LITERAL, {.integer = whole}};
        return *end == '.' || *end == 'e' ? refuse_text(p, start, "floats") : TW_OK;
    }
    double digits = (double)whole;
    long exponent = 0;
    if (*p->at == '.')
        for (p->at++; is_digit(*p->at); p->at++, exponent--)
            digits = digits * 10 + (*p->at - '0');
    if (*p->at == 'e') {
        exponent += strtol(p->at + 1, &end, 10);
        p->at = end;
    }
    *out = (term){LITERAL, {.real = exponent ? digits * pow(10, (double)exponent) : digits}};
    return TW_OK;
}

static tw_status define(parser *p, word name, term value)
{
    if (p->local_count == MOST_LOCALS)
        return refuse_text(p, name.start, "fewer names");
    p->locals[p->local_count].name = name;
    p->locals[p->local_count++].value = value;
    return TW_OK;
}

static bool find_name(const parser *p, word name, term *out)
{
    static const struct {
        const char *name;
        double value;
    } numbers[] = {{"inf", INFINITY}, {"nan", NAN}, {"pi", 3.14159265358979323846}};

    for (int i = p->local_count - 1; i >= 0; i--) {
        word local = p->locals[i].name;
        if (local.length == name.length && memcmp(local.start, name.start, name.length) == 0)
            return *out = p->locals[i].value, true;
    }
    for (const tw_formula_name *bound = p->scope->names; bound && bound->name; bound++)
        if (spells(name, bound->name))
            return *out = term_of(p->expr, bound->operand), true;
    for (size_t i = 0; i < TW_COUNT_OF(numbers) && !p->expr->on_ints; i++)
        if (spells(name, numbers[i].name))
            return *out = (term){LITERAL, {.real = numbers[i].value}}, true;
    return false;
}

static tw_status resolve(parser *p, word name, term *out)
{
    if (find_name(p, name, out))
        return TW_OK;
    int operand = -1;
    if (p->scope->look_up && name.length <= LONGEST_NAME) {
        char text[LONGEST_NAME + 1] = {0};
        memcpy(text, name.start, name.length);
        TW_TRY(p->scope->look_up(p->scope->context, text, &operand));
    }
    if (operand < 0)
        return refuse_text(p, name.start, "a known name");
    *out = term_of(p->expr, operand);
    return define(p, name, *out);
}

static tw_status read_terms(parser *p, int tightness, term *out);

static tw_status read_call(parser *p, word name, term *out)
{
    const tw_function *functions = tw_function_of(0);
    int fn = 0;
    while (fn < TW_FN_COUNT && !spells(name, functions[fn].name))
        fn++;
    if (fn == TW_FN_COUNT)
        return refuse_text(p, name.start, "a known function");
    term terms[TW_FN_MAX_ARITY] = {0};
    for (int i = 0; i < functions[fn].arity; i++) {
        TW_TRY(read_terms(p, 0, &terms[i]));
        bool is_last = i + 1 == functions[fn].arity;
        if (!accept(p, is_last ? ')' : ','))
            return refuse_text(p, p->at, is_last ? "')'" : "another operand");
    }
    return apply(p, (tw_fn)fn, terms, out);
}

static tw_status read_term(parser *p, term *out)
{
    char first = peek(p);
    if (is_digit(first))
        return read_number(p, out);
    if (accept(p, '(')) {
        TW_TRY(read_terms(p, 0, out));
        return accept(p, ')') ? TW_OK : refuse_text(p, p->at, "')'");
    }
    if (accept(p, '-') || accept(p, '!')) {
        term terms[TW_FN_MAX_ARITY] = {0};
        TW_TRY(read_term(p, terms));
        return apply(p, first == '-' ? TW_FN_NEG : TW_FN_LOGICAL_NOT, terms, out);
    }
    word name = read_word(p);
    if (name.length == 0)
        return refuse_text(p, p->at, "a value");
    return accept(p, '(') ? read_call(p, name, out) : resolve(p, name, out);
}

static const infix *peek_infix(parser *p)
{
    char first = peek(p);
    for (const infix *op = infixes; op < infixes + TW_COUNT_OF(infixes); op++)
        if (op->symbol[0] == first && (!op->symbol[1] || op->symbol[1] == p->at[1]))
            return op;
    return NULL;
}

/* Terms joined by operators that bind tighter than `tightness`. */
static tw_status read_terms(parser *p, int tightness, term *out)
{
    TW_TRY(read_term(p, out));
    for (const infix *op = peek_infix(p); op && op->tightness > tightness; op = peek_infix(p)) {
        p->at += strlen(op->symbol);
        term terms[TW_FN_MAX_ARITY] = {*out};
        TW_TRY(read_terms(p, op->tightness, &terms[1]));
        TW_TRY(apply(p, op->fn, terms, out));
    }
    return TW_OK;
}

static tw_status read_definitions(parser *p)
{
    for (;;) {
        word name = read_word(p);
        if (name.length == 0 || !accept(p, '=') || *p->at == '=') {
            p->at = name.start;
            return TW_OK;
        }
        term value;
        TW_TRY(read_terms(p, 0, &value));
        if (!accept(p, ';'))
            return refuse_text(p, p->at, "';'");
        TW_TRY(define(p, name, value));
    }
}

tw_status tw_formula_append(tw_expr *expr, const char *text, const tw_formula_scope *scope,
                            int *out_operand, tw_error *err)
{
    parser p = {expr, scope, text, text, err};
    term value;
    int operand;
    TW_TRY(read_definitions(&p));
    TW_TRY(read_terms(&p, 0, &value));
    if (peek(&p) != '\0')
        return refuse_text(&p, p.at, "an operator");
    TW_TRY(operand_of(&p, value, &operand));
    if (expr->step_count == 0 || operand != TW_EXPR_FIRST_STEP + expr->step_count - 1) {
        if (expr->step_count == TW_EXPR_MAX_STEPS)
            return refuse_length(&p);
        operand = tw_expr_apply(expr, TW_FN_IDENTITY, operand, 0, 0);
    }
    if (out_operand)
        *out_operand = operand;
    return TW_OK;
}
