/* Special functions that libm lacks. They are too rare in models for a vector form, so they are
 * compiled once and work in double precision. */
#ifndef TW_KERNELS_SPECIAL_H
#define TW_KERNELS_SPECIAL_H

float tw_erfinv(float x);
float tw_lgamma(float x); /* unlike lgammaf, safe on several threads */
float tw_digamma(float x);
float tw_polygamma(float x, float order); /* NaN unless the order is a whole number from 0 */
float tw_bessel_i0(float x);
float tw_bessel_i1(float x);

#endif
