#ifndef _REENTRANT
#define _REENTRANT /* NOLINT: macOS declares lgamma_r only under this name */
#endif
#include "kernels/special.h"

#include <math.h>
#include <stddef.h>

#include "base/numbers.h"

/* B(2), B(4), ...: the Bernoulli numbers of the Euler-Maclaurin formula. */
static const double bernoulli[] = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66};

float tw_erfinv(float x)
{
    double size = fabsf(x);
    if (!(size < 1))
        return size == 1 ? x * INFINITY : NAN;
    /* Winitzki's estimate has three digits, and each of Halley's steps triples them. */
    double log_gap = log1p(-size * size), middle = 2 / (M_PI * 0.147) + log_gap / 2;
    double y = size < 0.01 ? size * 0.886 : sqrt(sqrt(middle * middle - log_gap / 0.147) - middle);
    for (int step = 0; step < 2; step++) {
        double miss = size < 0.5 ? erf(y) - size : (1 - size) - erfc(y);
        y -= miss / (M_2_SQRTPI * exp(-y * y) + y * miss);
    }
    return copysignf((float)y, x);
}

float tw_lgamma(float x)
{
    int sign;
    return (float)lgamma_r(x, &sign);
}

static double positive_digamma(double x)
{
    double sum = 0;
    for (int i = 0; i < 10 && x < 10; i++)
        sum -= 1 / x++;
    double power = 1;
    for (size_t k = 0; k < TW_COUNT_OF(bernoulli); k++) {
        power /= x * x;
        sum -= bernoulli[k] * power / (double)(2 * k + 2);
    }
    return sum + log(x) - 0.5 / x;
}

float tw_digamma(float x)
{
    if (x == 0)
        return -1 / x;
    if (!(x < 0))
        return (float)positive_digamma(x);
    double fraction = x - truncf(x);
    return fraction == 0 ? NAN : (float)(positive_digamma(1.0 - x) - M_PI / tan(M_PI * fraction));
}

/* The sum of (x + k)^-s over k from 0, for x > 0. */
static double hurwitz_zeta(double s, double x)
{
    double sum = 0;
    for (int i = 0; i < 20 && x < 20; i++)
        sum += pow(x++, -s);
    double term = pow(x, -s), factor = term * s / (2 * x);
    sum += pow(x, 1 - s) / (s - 1) + term / 2;
    for (size_t k = 0; k < TW_COUNT_OF(bernoulli); k++) {
        double n = (double)(2 * k + 2);
        sum += bernoulli[k] * factor;
        factor *= (s + n - 1) * (s + n) / ((n + 1) * (n + 2) * x * x);
    }
    return sum;
}

float tw_polygamma(float x, float order)
{
    if (order == 0)
        return tw_digamma(x);
    if (!(order > 0) || order != floorf(order))
        return NAN;
    double s = order + 1.0, parity = fmod(s, 2) == 0 ? 1 : -1, fraction = x - floor((double)x), sum;
    if (!(x <= 0))
        sum = hurwitz_zeta(s, x);
    else if (fraction == 0)
        sum = INFINITY;
    else /* The sum over every integer k has period 1; take away its terms with k < 0. */
        sum = hurwitz_zeta(s, fraction) +
              parity * (hurwitz_zeta(s, 1 - fraction) - hurwitz_zeta(s, 1.0 - x));
    return (float)(parity * tgamma(s) * sum);
}

/* The power series has no cancellation, and overflows a float before it gets long. */
static float bessel_i(int order, float x)
{
    double half = (fabsf(x) > 100 ? copysignf(100, x) : x) / 2.0;
    double term = order ? half : 1, sum = term;
    for (int k = 1; fabs(term) > fabs(sum) * 1e-10; k++) {
        term *= half * half / (k * (k + order));
        sum += term;
    }
    return isnan(x) ? x : (float)sum;
}

float tw_bessel_i0(float x)
{
    return bessel_i(0, x);
}

float tw_bessel_i1(float x)
{
    return bessel_i(1, x);
}
