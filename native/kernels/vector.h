/* Vectors of LANES floats, and the few operations that GCC's vector extension lacks. */
#pragma once
#include <math.h>
#include <string.h>

#include "../internal.h"

typedef float vec __attribute__((vector_size(4 * LANES), may_alias));
typedef int32_t mask __attribute__((vector_size(4 * LANES), may_alias));

#define INLINE static inline __attribute__((always_inline))

#if defined(__aarch64__)
#include <arm_neon.h>
INLINE vec vmax(vec a, vec b) { return vmaxq_f32(a, b); }
INLINE vec vsqrt(vec a) { return vsqrtq_f32(a); }
INLINE unsigned lane_bits(mask m) { return (unsigned)vaddvq_s32(m & (mask){1, 2, 4, 8}); }
#elif LANES == 8
#include <immintrin.h>
INLINE vec vmax(vec a, vec b) { return _mm256_max_ps(a, b); }
INLINE vec vsqrt(vec a) { return _mm256_sqrt_ps(a); }
INLINE unsigned lane_bits(mask m) { return (unsigned)_mm256_movemask_ps((vec)m); }
#else
#include <xmmintrin.h>
INLINE vec vmax(vec a, vec b) { return _mm_max_ps(a, b); }
INLINE vec vsqrt(vec a) { return _mm_sqrt_ps(a); }
INLINE unsigned lane_bits(mask m) { return (unsigned)_mm_movemask_ps((vec)m); }
#endif

INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec vabs(vec a) { return (vec)((mask)a & INT32_MAX); }
INLINE vec pick(mask m, vec yes, vec no) { return (vec)((m & (mask)yes) | (~m & (mask)no)); }

INLINE vec load(const float *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store(float *to, vec v) { memcpy(to, &v, sizeof v); }

/* Zero for NaN, for values far outside any audio, and for those whose squares would be slow denormals. */
INLINE vec sanitise(vec x) { return (vec)((mask)x & (vabs(x) < 1e6f) & (vabs(x) > 1e-12f)); }

/* Exchanges the rows and lanes of LANES vectors. */
INLINE void transpose(vec *rows) {
#if LANES == 8
    /* AVX shuffles are quick only within 128 bits, so the halves change places in a step of their own. */
    const mask low = {0, 8, 1, 9, 4, 12, 5, 13}, high = {2, 10, 3, 11, 6, 14, 7, 15};
    for (int i = 0; i < 4; i++) {
        vec a = rows[i], b = rows[i + 4];
        rows[i] = __builtin_shuffle(a, b, (mask){0, 1, 2, 3, 8, 9, 10, 11});
        rows[i + 4] = __builtin_shuffle(a, b, (mask){4, 5, 6, 7, 12, 13, 14, 15});
    }
#else
    const mask low = {0, 4, 1, 5}, high = {2, 6, 3, 7};
#endif
    for (vec *r = rows; r < rows + LANES; r += 4) {
        vec a = __builtin_shuffle(r[0], r[2], low), b = __builtin_shuffle(r[0], r[2], high);
        vec c = __builtin_shuffle(r[1], r[3], low), d = __builtin_shuffle(r[1], r[3], high);
        r[0] = __builtin_shuffle(a, c, low);
        r[1] = __builtin_shuffle(a, c, high);
        r[2] = __builtin_shuffle(b, d, low);
        r[3] = __builtin_shuffle(b, d, high);
    }
}

INLINE float sum_lanes(vec v) {
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++) sum += v[lane];
    return sum;
}

/* For x >= 0 and 0 < exponent < 1, to about one part in a million. */
INLINE vec vpow(vec x, float exponent) {
    const mask bits = (mask)vmax(x, splat(1e-37f)), octave = (bits - 0x3f3504f3) >> 23;
    const vec mantissa = (vec)(bits - octave * (1 << 23)); /* from 0.707 to 1.414 */
    const vec s = (mantissa - 1) / (mantissa + 1), s2 = s * s;
    const vec ln = 2 * s * (1 + s2 * (1.0f / 3 + s2 * (1.0f / 5 + s2 * (1.0f / 7))));
    const vec log2 = exponent * (__builtin_convertvector(octave, vec) + ln * (float)M_LOG2E);
    const mask whole = __builtin_convertvector(log2 + 128.5f, mask) - 128;
    const vec r = (log2 - __builtin_convertvector(whole, vec)) * (float)M_LN2;
    const vec tail = 1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720)));
    return (vec)((mask)(1 + r * (1 + r * (0.5f + r * tail))) + whole * (1 << 23));
}

/* Good to 0.002 radians; 0 at the origin. */
INLINE vec vatan2(vec y, vec x) {
    vec ax = vabs(x), ay = vabs(y);
    mask steep = ay > ax;
    vec ratio = pick(steep, ax, ay) / vmax(vmax(ax, ay), splat(1e-30f));
    vec angle = ratio * ((float)(PI / 4) + (1 - ratio) * (0.2447f + 0.0663f * ratio));
    angle = pick(steep, (float)(PI / 2) - angle, angle);
    angle = pick(x < 0, (float)PI - angle, angle);
    return pick(y < 0, -angle, angle);
}
