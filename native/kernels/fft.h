/* A real FFT of LANES frames at once, one frame in each lane. */
#pragma once
#include "vector.h"

/* columns[n][lane] = sample n of the frame in that lane. Lanes past `frames` repeat the last frame. */
INLINE void gather_frames(const float *samples, int hop, int frames, int length, vec *columns) {
    for (int n = 0; n < length; n += LANES) {
        vec rows[LANES];
        for (int lane = 0; lane < LANES; lane++)
            rows[lane] = load(samples + (lane < frames ? lane : frames - 1) * hop + n);
        transpose(rows);
        for (int i = 0; i < LANES; i++) columns[n + i] = rows[i];
    }
}

/* The reverse: adds each lane's frame to the samples that it came from. */
INLINE void add_frames(const vec *columns, int hop, int length, float *samples) {
    for (int n = 0; n < length; n += LANES) {
        vec rows[LANES];
        for (int i = 0; i < LANES; i++) rows[i] = columns[n + i];
        transpose(rows);
        for (int lane = 0; lane < LANES; lane++)
            store(samples + lane * hop + n, load(samples + lane * hop + n) + rows[lane]);
    }
}

INLINE void rotate(vec x, vec y, int turn, vec *re, vec *im) {
    *re = x * turn_cos[turn] - y * turn_sin[turn];
    *im = x * turn_sin[turn] + y * turn_cos[turn];
}

/* Decimation in frequency, on each run of 4 * quarter points. Points are pairs of re and im. */
INLINE void radix4(vec *z, int quarter) {
    for (int run = 0; run < BINS; run += 4 * quarter)
        for (int n = 0; n < quarter; n++) {
            vec *a = z + 2 * (run + n), *b = a + 2 * quarter, *c = b + 2 * quarter, *d = c + 2 * quarter;
            vec sr = a[0] + c[0], si = a[1] + c[1], dr = a[0] - c[0], di = a[1] - c[1];
            vec tr = b[0] + d[0], ti = b[1] + d[1], ur = b[1] - d[1], ui = d[0] - b[0];
            a[0] = sr + tr, a[1] = si + ti;
            if (quarter == 1) {
                b[0] = dr + ur, b[1] = di + ui;
                c[0] = sr - tr, c[1] = si - ti;
                d[0] = dr - ur, d[1] = di - ui;
            } else {
                int turn = n * (BW_FFT / 4 / quarter);
                rotate(dr + ur, di + ui, turn, b, b + 1);
                rotate(sr - tr, si - ti, 2 * turn, c, c + 1);
                rotate(dr - ur, di - ui, 3 * turn, d, d + 1);
            }
        }
}

/* Twice the DFT of z[BW_FFT]. Bins 0 and BINS are real, and are left in re[0] and im[0]. If `padded`, the
 * second half of z counts as zero. Even and odd samples are taken as one complex signal. Destroys z. */
INLINE void real_fft(vec *z, int padded, vec *re, vec *im) {
    for (int n = 0; n < BINS; n += 2) {
        vec *a = z + n, *b = a + BINS, x = a[0], y = a[1];
        if (!padded) {
            a[0] = x + b[0], a[1] = y + b[1];
            x -= b[0], y -= b[1];
        }
        rotate(x, y, n, b, b + 1);
    }
    radix4(z, 16);
    radix4(z, 4);
    radix4(z, 1);
    re[0] = 2 * (z[0] + z[1]), im[0] = 2 * (z[0] - z[1]);
    for (int k = 1; k <= BINS / 2; k++) {
        const vec *a = z + 2 * fft_order[k], *b = z + 2 * fft_order[BINS - k];
        vec even_re = a[0] + b[0], even_im = a[1] - b[1], odd_re, odd_im;
        rotate(a[1] + b[1], b[0] - a[0], k, &odd_re, &odd_im);
        re[k] = even_re + odd_re, im[k] = even_im + odd_im;
        re[BINS - k] = even_re - odd_re, im[BINS - k] = odd_im - even_im;
    }
}
