/* What every generated program starts with. */

#include <math.h>

#include "runtime.h"

/* Without an instruction for it, the C library's fma is very slow. */
#if !defined __FMA__ && !defined __aarch64__
#define fma(a, b, c) ((a) * (b) + (c))
#define fmaf fma
#endif

#define REAL float
#define BITS uint32_t
#define NAME(name) name##f
#include "functions.h"

#define REAL double
#define BITS uint64_t
#define NAME(name) name
#include "functions.h"

/* A loop long enough for vector instructions. Everything that it calls is inlined into it. */
#define LONG_LOOP __attribute__((noinline, flatten))

/* As in NumPy, and unlike fmax, a NaN wins. */
#define maximum(a, b) ((((a) > (b)) | ((a) != (a))) ? (a) : (b))
#define minimum(a, b) ((((a) < (b)) | ((a) != (a))) ? (a) : (b))

/* OpenMP's own max and min would lose a NaN. */
#pragma omp declare reduction(largest : float, double : omp_out = maximum(omp_out, omp_in)) \
    initializer(omp_priv = omp_orig)
#pragma omp declare reduction(smallest : float, double : omp_out = minimum(omp_out, omp_in)) \
    initializer(omp_priv = omp_orig)

/* An index as NumPy reads it. A bad one is reported before this; here it only must do no harm. */
static inline int64_t position(int64_t index, int64_t length) {
    uint64_t from_start = index < 0 ? index + length : index;
    return from_start < (uint64_t)length ? from_start : 0;
}

/* The two routines below work on `count` small matrices. Like NumPy, they always use double. They
   set *failed for a matrix that is out of range or nearly singular, and NumPy then does the step
   again. (Whether such a matrix is refused depends on rounding, so NumPy must decide.) */
#define NEARLY_ZERO 1e-10

/* Gaussian elimination with row swaps, on rows [A | B] of n + m entries. It leaves the solution
   of A X = B in place of B, and finds det A. */
static inline void eliminate(double *rows, double *det, uint8_t *failed, long count, long n,
                             long m) {
    long width = n + m;
    for (*failed = 0; count--; rows += n * width, det++) {
        double largest = 0;
        for (long i = 0; i < n; i++)
            for (long j = 0; j < n; j++) largest = maximum(largest, fabs(rows[i * width + j]));
        *det = 1;
        for (long k = 0; k < n; k++) {
            double *pivot = rows + k * width, *best = pivot;
            for (long i = k + 1; i < n; i++)
                if (fabs(rows[i * width + k]) > fabs(best[k])) best = rows + i * width;
            for (long j = k; best != pivot && j < width; j++) {
                double old = pivot[j];
                pivot[j] = best[j], best[j] = -old; /* with the minus, det A keeps its sign */
            }
            *failed |= !isnormal(*det *= pivot[k]) || fabs(pivot[k]) < NEARLY_ZERO * largest;
            for (long i = k + 1; i < n; i++) {
                double *row = rows + i * width, factor = row[k] / pivot[k];
                for (long j = k + 1; j < width; j++) row[j] -= factor * pivot[j];
            }
        }
        for (long k = n - 1; k >= 0; k--)
            for (long j = n; j < width; j++) {
                double *row = rows + k * width, rest = row[j];
                for (long i = k + 1; i < n; i++) rest -= row[i] * rows[i * width + j];
                row[j] = rest / row[k];
            }
    }
}

/* Replace A by the lower triangular L with L Lᵀ = A. */
static inline void cholesky(double *a, uint8_t *failed, long count, long n) {
    for (*failed = 0; count--; a += n * n)
        for (long i = 0; i < n; i++) {
            double *diagonal = a + i * n + i, before = *diagonal;
            for (long j = 0; j <= i; j++) {
                double rest = a[i * n + j];
                for (long k = 0; k < j; k++) rest -= a[i * n + k] * a[j * n + k];
                a[i * n + j] = j < i ? rest / a[j * n + j] : sqrt(rest);
            }
            *failed |= !isnormal(*diagonal) || *diagonal * *diagonal < NEARLY_ZERO * before;
            for (long j = i + 1; j < n; j++) a[i * n + j] = 0;
        }
}
