/* Spectral subtraction, in frames of BW_FFT samples that overlap by half. */
#pragma once
#include "fft.h"

#define POWER_REACH 2  /* frames each side over which a bin's power is averaged */
#define MEDIAN_BITS 13 /* a float's exponent, and five bits more */

INLINE float sine_window(int n) {
    return long_turn_cos[(n * (BW_MAX_WINDOW / 2 / BW_FFT) + 3 * BW_MAX_WINDOW / 4) % BW_MAX_WINDOW];
}

/* Positive floats sort as their bits do, so the median is found bit by bit. `count` is a multiple of GROUP. */
INLINE float median(const float *values, int count, int real_count) {
    int32_t found = 0;
    for (int bit = 30; bit > 30 - MEDIAN_BITS; bit--) {
        const int32_t trial = found | 1 << bit;
        mask below = {0};
        for (int i = 0; i < count; i += LANES) below -= (mask)load(values + i) < trial;
        if (sum_lanes(__builtin_convertvector(below, vec)) < (float)(count - real_count / 2)) found = trial;
    }
    float value;
    memcpy(&value, &found, sizeof value);
    return value;
}

/* `power` is scratch, with zeros on both sides. */
INLINE void subtract(const bw_subtraction *how, float *re, float *im, int frames, int real_frames, float *power) {
    for (int t = 0; t < frames; t += LANES)
        store(power + t, load(re + t) * load(re + t) + load(im + t) * load(im + t));
    const float noise = how->strength * (2 * POWER_REACH + 1) * median(power, frames, real_frames);
    for (int t = 0; t < frames; t += LANES) {
        vec sum = splat(1e-30f);
        for (int near = -POWER_REACH; near <= POWER_REACH; near++) sum += load(power + t + near);
        const vec gain = vmax(1 - noise / sum, splat(how->least_gain));
        store(re + t, load(re + t) * gain), store(im + t, load(im + t) * gain);
    }
}

static void denoise(const bw_subtraction *how, float *samples, int count, float *scratch) {
    const int frames = denoise_frames(count);
    const size_t row = (size_t)denoise_row(count), span = denoise_span(count);
    float *all_re = scratch, *all_im = all_re + BINS * row, *power = all_im + BINS * row, *padded = power + row;
    memset(power, 0, (row + span) * sizeof(float));
    memcpy(padded + BINS, samples, (size_t)count * sizeof(float));

    vec z[BW_FFT], re[BINS], im[BINS];
    for (int t = 0; t < frames; t += LANES) {
        gather_frames(padded + (size_t)t * BINS, BINS, LANES, BW_FFT, z);
        for (int n = 0; n < BW_FFT; n++) z[n] = sanitise(z[n]) * sine_window(n);
        real_fft(z, 0, re, im);
        for (int k = 0; k < BINS; k++) store(all_re + k * row + t, re[k]), store(all_im + k * row + t, im[k]);
    }
    for (int k = 0; k < BINS; k++) {
        float *x = all_re + k * row, *y = all_im + k * row;
        if (k >= how->low_bins)
            subtract(how, x, y, frames, count / BINS, power + POWER_REACH);
        else
            for (int t = 0; t < frames; t++) x[t] *= how->low_gain, y[t] *= how->low_gain;
    }

    /* The Hartley transform, which is the real part of the DFT less the imaginary one, is its own inverse. */
    memset(padded, 0, span * sizeof(float));
    for (int t = 0; t < frames; t += LANES) {
        z[0] = load(all_re + t), z[BINS] = load(all_im + t);
        for (int k = 1; k < BINS; k++) {
            const vec x = load(all_re + k * row + t), y = load(all_im + k * row + t);
            z[k] = x - y, z[BW_FFT - k] = x + y;
        }
        real_fft(z, 0, re, im);
        z[0] = re[0], z[BINS] = im[0];
        for (int n = 1; n < BINS; n++) z[n] = re[n] - im[n], z[BW_FFT - n] = re[n] + im[n];
        for (int n = 0; n < BW_FFT; n++) z[n] *= sine_window(n) * (0.25f / BW_FFT);
        add_frames(z, BINS, BW_FFT, padded + (size_t)t * BINS);
    }
    memcpy(samples, padded + BINS, (size_t)count * sizeof(float));
}
