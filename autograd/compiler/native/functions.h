/* exp, log and their relatives, written without branches or calls so that the compiler can turn a
   loop over them into vector instructions. program.h includes this for float and for double. */

#define FRACTION_BITS (sizeof(REAL) == 4 ? 23 : 52)
#define EXPONENT_BIAS (sizeof(REAL) == 4 ? 127 : 1023)
#define EXP_TERMS (sizeof(REAL) == 4 ? 7 : 13)
#define LOG_TERMS (sizeof(REAL) == 4 ? 4 : 10)

static inline BITS NAME(to_bits)(REAL x) { return (union { REAL x; BITS bits; }){x}.bits; }
static inline REAL NAME(from_bits)(BITS bits) { return (union { BITS bits; REAL x; }){bits}.x; }

/* `test ? a : b`, in a form that the compiler will not turn back into a branch. */
static inline REAL NAME(choose)(int test, REAL a, REAL b) {
    BITS mask = -(BITS)test;
    return NAME(from_bits)((NAME(to_bits)(a) & mask) | (NAME(to_bits)(b) & ~mask));
}

/* 2**n for a whole number n. Adding 2**FRACTION_BITS moves n into the lowest bits. */
static inline REAL NAME(power_of_two)(REAL n) {
    REAL shifted = n + (((BITS)1 << FRACTION_BITS) + EXPONENT_BIAS);
    return NAME(from_bits)(NAME(to_bits)(shifted) << FRACTION_BITS);
}

/* log 2 in two parts. The first has few digits, so a whole number times it is exact. */
#define LOG2_HIGH (REAL)(sizeof(REAL) == 4 ? 0x1.62ep-1 : 0x1.62e42feep-1)
#define LOG2_LOW (REAL)(sizeof(REAL) == 4 ? 3.1946184945309417e-5 : 1.9082149292705877e-10)

/* Write x as n log 2 + r, with r small, and return exp(r) - 1 from its Taylor series. */
static inline REAL NAME(reduced_expm1)(REAL x, REAL *n) {
    static const REAL inverse_factorial[] = {
        1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
        1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    *n = NAME(rint)(x * (REAL)1.4426950408889634);
    REAL r = NAME(fma)(*n, -LOG2_LOW, NAME(fma)(*n, -LOG2_HIGH, x));
    REAL sum = inverse_factorial[EXP_TERMS];
#pragma GCC unroll 16
    for (int i = EXP_TERMS - 1; i > 1; i--) sum = NAME(fma)(sum, r, inverse_factorial[i]);
    return NAME(fma)(sum * r, r, r);
}

static inline REAL NAME(vector_exp)(REAL x) {
    REAL n, limit = (REAL)0.7 * (EXPONENT_BIAS + FRACTION_BITS); /* exp is 0 or infinite there */
    x = NAME(choose)(NAME(fabs)(x) > limit, NAME(copysign)(limit, x), x);
    REAL mantissa = 1 + NAME(reduced_expm1)(x, &n);
    REAL half = NAME(rint)(n / 2); /* 2**n itself may be out of range */
    return mantissa * NAME(power_of_two)(half) * NAME(power_of_two)(n - half);
}

/* tanh x = e / (e + 2), where e = exp(2x) - 1. From 20 on, it rounds to 1. */
static inline REAL NAME(vector_tanh)(REAL x) {
    REAL n, size = NAME(choose)(NAME(fabs)(x) > 20, 20, NAME(fabs)(x));
    REAL small = NAME(reduced_expm1)(2 * size, &n), scale = NAME(power_of_two)(n);
    REAL e = NAME(fma)(small, scale, scale - 1);
    return NAME(copysign)(e / (e + 2), x);
}

static inline REAL NAME(vector_cosh)(REAL x) {
    REAL root = NAME(vector_exp)(NAME(fabs)(x) / 2); /* exp(x) overflows before cosh(x) does */
    REAL half = root / 2 * root;
    return half + (REAL)0.25 / half;
}

/* Write x as 2**n (1 + f), with f small. Then log(1 + f) = 2 (s + s³/3 + ...), s = f / (2 + f). */
static inline REAL NAME(vector_log)(REAL x) {
    REAL boost = NAME(choose)(x < NAME(power_of_two)(1 - EXPONENT_BIAS), 60, 0); /* subnormal */
    BITS lowest = NAME(to_bits)(0.70710678), one = NAME(to_bits)(1);
    BITS bits = NAME(to_bits)(x * NAME(power_of_two)(boost)) + (one - lowest);
    REAL n = (REAL)(int32_t)(bits >> FRACTION_BITS) - boost - EXPONENT_BIAS;
    REAL f = NAME(from_bits)((bits & (((BITS)1 << FRACTION_BITS) - 1)) + lowest) - 1;
    REAL s = f / (2 + f), sum = 0;
#pragma GCC unroll 16
    for (int i = LOG_TERMS; i > 0; i--) sum = NAME(fma)(sum, s * s, (REAL)2 / (2 * i + 1));
    REAL result = n * LOG2_HIGH + (f - (s * (f - sum * s * s) - n * LOG2_LOW));
    result = NAME(choose)(x < (REAL)INFINITY, result, x);
    return NAME(choose)(x < 0, NAN, NAME(choose)(x == 0, -INFINITY, result));
}

/* The second term gives back what was lost in rounding 1 + x. */
static inline REAL NAME(vector_log1p)(REAL x) {
    REAL sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return NAME(copysign)(NAME(vector_log)(sum) + NAME(choose)(lost == lost, lost, 0), x);
}

static inline REAL NAME(vector_logaddexp)(REAL a, REAL b) {
    REAL distance = NAME(choose)(a == b, 0, NAME(fabs)(a - b)); /* also for two infinities */
    return NAME(choose)(a > b, a, b) + NAME(vector_log1p)(NAME(vector_exp)(-distance));
}

#undef REAL
#undef BITS
#undef NAME
