#include "ops/gradients.h"

#include <string.h>

/* Each is a formula in x. */
#define GELU "g * (0.5 + 0.5 * erf(x * sqrt(0.5)) + x * exp(-0.5 * square(x)) * rsqrt(2 * pi))"
#define GELU_TANH                                                                                  \
    "k = sqrt(8 / pi); u = x * (k + 0.044715 * k * square(x)); s = sigmoid(u); "                   \
    "g * (s + x * s * sigmoid(-u) * (k + 3 * 0.044715 * k * square(x)))"

const tw_gradient tw_gradients[] = {
    /* Arithmetic */
    {"identity", {"g"}},
    {"neg", {"-g"}},
    {"abs", {"g * sign(a)"}},
    {"square", {"2 * a * g"}},
    {"sqrt", {"g / (2 * sqrt(a))"}},
    {"rsqrt", {"r = rsqrt(a); -0.5 * g * (r * square(r))"}},
    {"reciprocal", {"-g * square(reciprocal(a))"}},
    {"deg2rad", {"g * (pi / 180)"}},
    {"rad2deg", {"g * (180 / pi)"}},
    {"add", {"g", "g"}},
    {"sub", {"g", "-g"}},
    {"rsub", {"-g", "g"}},
    {"addalpha", {"g", "g * c"}},
    {"subalpha", {"g", "g * -c"}},
    {"mul", {"g * b", "g * a"}},
    {"div", {"g / b", "-g * (a / b / b)"}},
    {"rdiv", {"-g * (b / a / a)"}},
    {"div_no_nan", {"where(b == 0, 0, g / b)"}},
    {"fmod", {"g", "-g * trunc_div(a, b)"}},
    {"remainder", {"g", "-g * floor_div(a, b)"}},
    {"pow",
     {"where(b == 0, 0, g * (b * pow(a, b - 1)))",
      "g * where(a == 0 && b >= 0, 0, pow(a, b) * log(a))"}},
    {"squared_difference", {"2 * (a - b) * g", "2 * (b - a) * g"}},
    {"hypot", {"g * (a / hypot(a, b))", "g * (b / hypot(a, b))"}},
    {"addcmul", {"g", "g * (c * d)", "g * (b * d)"}},
    {"addcdiv", {"g", "g * (d / c)", "-g * (d * b / c / c)"}},
    {"lerp", {"g * (1 - c)", "g * c", "g * (b - a)"}},

    /* Constant in pieces */
    {"fill", {"0"}},
    {"sign", {"0"}},
    {"floor", {"0"}},
    {"ceil", {"0"}},
    {"round", {"0"}},
    {"trunc", {"0"}},
    {"frac", {"g"}},
    {"trunc_div", {"0", "0"}},
    {"floor_div", {"0", "0"}},

    /* Choices */
    {"maximum", {"g * where(a == b, 0.5, !(a < b))", "g * where(a == b, 0.5, !(a > b))"}},
    {"minimum", {"g * where(a == b, 0.5, !(a > b))", "g * where(a == b, 0.5, !(a < b))"}},
    {"clamp", {"where(a >= b && a <= c, g, 0)"}},
    {"where", {NULL, "where(a, g, 0)", "where(a, 0, g)"}},

    /* Exponentials and logarithms */
    {"exp", {"g * exp(a)"}},
    {"exp2", {"g * exp2(a) * log(2)"}},
    {"expm1", {"g * exp(a)"}},
    {"log", {"g / a"}},
    {"log2", {"g / (a * log(2))"}},
    {"log10", {"g / (a * log(10))"}},
    {"log1p", {"g / (a + 1)"}},
    {"logit", {"where(a >= 0 && a <= 1, g / (a * (1 - a)), nan)"}},
    {"logiteps",
     {"low = maximum(b, 0); "
      "where(a >= low && a <= 1 - low, g / (a * (1 - a)), where(b < 0, nan, 0))"}},
    {"ldexp", {"g * exp2(b)", "g * a * exp2(b) * log(2)"}},
    {"logaddexp", {"g * sigmoid(a - b)", "g * sigmoid(b - a)"}},
    {"logaddexp2", {"g / (1 + exp2(b - a))", "g / (1 + exp2(a - b))"}},
    {"xlogy", {"where(a == 0 && b <= 0, 0, xlogy(g, b))", "g * a / b"}},

    /* Circular and hyperbolic */
    {"sin", {"g * cos(a)"}},
    {"cos", {"-g * sin(a)"}},
    {"tan", {"g * (1 + square(tan(a)))"}},
    {"asin", {"g * rsqrt((1 - a) * (1 + a))"}},
    {"acos", {"-g * rsqrt((1 - a) * (1 + a))"}},
    {"atan", {"g / (1 + square(a))"}},
    {"atan2", {"g * b / (square(a) + square(b))", "-g * a / (square(a) + square(b))"}},
    {"sinh", {"g * cosh(a)"}},
    {"cosh", {"g * sinh(a)"}},
    {"tanh", {"g * (1 - square(tanh(a)))"}},
    {"asinh", {"g * rsqrt(square(a) + 1)"}},
    {"acosh", {"g * rsqrt(square(a) - 1)"}},
    {"atanh", {"g / ((1 - a) * (1 + a))"}},

    /* Special functions */
    {"erf", {"g * exp(-square(a)) * (2 / sqrt(pi))"}},
    {"erfc", {"g * exp(-square(a)) * (-2 / sqrt(pi))"}},
    {"erfinv", {"g * exp(square(erfinv(a))) * (sqrt(pi) / 2)"}},
    {"lgamma", {"g * digamma(a)"}},
    {"digamma", {"g * polygamma(a, 1)"}},
    {"polygamma", {"g * polygamma(a, b + 1)"}},
    {"multigammaln", {"g * (digamma(a) + digamma(a - 0.5) + digamma(a - 1) + digamma(a - 1.5))"}},
    {"i0", {"g * i1(a)"}},

    /* Activations */
    {"relu", {"where(a <= 0, 0, g)"}},
    {"relu6", {"where(a <= 0 || a >= 6, 0, g)"}},
    {"leaky_relu", {"where(a > 0, g, g * b)"}},
    {"threshold", {"where(a <= b, 0, g)"}},
    {"elu", {"where(a > 0, g, g * b * exp(a))"}},
    {"celu", {"where(a > 0, g, g * exp(a / b))"}},
    {"selu", {"g * 1.050700987 * where(a > 0, 1, 1.673263242 * exp(a))"}},
    {"sigmoid", {"g * sigmoid(a) * sigmoid(-a)"}},
    {"log_sigmoid", {"g * sigmoid(-a)"}},
    {"silu", {"s = sigmoid(a); g * s * (1 + a * (1 - s))"}},
    {"softplus", {"where(a * b > c, g, g * sigmoid(a * b))"}},
    {"softsign", {"g / square(1 + abs(a))"}},
    {"mish", {"t = tanh(softplus(a, 1, 20)); g * (t + a * sigmoid(a) * (1 - square(t)))"}},
    {"gelu", {"x = a; " GELU}},
    {"gelu_tanh", {"x = a; " GELU_TANH}},
    {"bias_gelu", {"x = a + b; " GELU, "x = a + b; " GELU}},
    {"bias_gelu_tanh", {"x = a + b; " GELU_TANH, "x = a + b; " GELU_TANH}},
    {"hardtanh", {"where(a <= b || a >= c, 0, g)"}},
    {"hardsigmoid", {"where(abs(a) < 3, g / 6, 0)"}},
    {"hardswish", {"where(a <= -3, 0, where(a < 3, g * (a / 3 + 0.5), g))"}},
    {"hardshrink", {"where(abs(a) <= b, 0, g)"}},
    {"softshrink", {"where(abs(a) <= b, 0, g)"}},
    {"tanhshrink", {"g * square(tanh(a))"}},
    {0},
};

const tw_gradient *tw_gradient_find(const char *function)
{
    for (const tw_gradient *row = tw_gradients; row->function; row++)
        if (row->function[0] == function[0] && strcmp(row->function, function) == 0)
            return row;
    return NULL;
}
