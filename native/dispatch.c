/* Chooses the kernels that the CPU can run, and builds their tables. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

const kernel_set *kernels = &kernels_128;
float turn_cos[BW_FFT], turn_sin[BW_FFT];
float long_turn_cos[BW_MAX_WINDOW];
uint8_t fft_order[BINS];

__attribute__((constructor)) static void choose_kernels(void) {
    for (int k = 0; k < BW_FFT; k++) {
        turn_cos[k] = (float)cos(2 * PI * k / BW_FFT);
        turn_sin[k] = (float)-sin(2 * PI * k / BW_FFT);
    }
    for (int k = 0; k < BW_MAX_WINDOW; k++) long_turn_cos[k] = (float)cos(2 * PI * k / BW_MAX_WINDOW);
    /* One radix-2 stage and three radix-4 stages, so the digits come out reversed. */
    for (int k = 0; k < BINS; k++)
        fft_order[k] = (uint8_t)((k & 1) * 64 + (k >> 1 & 3) * 16 + (k >> 3 & 3) * 4 + (k >> 5));
#ifdef __x86_64__
    const char *bits = getenv("BIRDWATCHD_VECTOR_BITS");
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && !(bits && !strcmp(bits, "128")))
        kernels = &kernels_256;
#endif
}

int bw_vector_bits(void) { return 32 * kernels->lanes; }

void bw_peak_features(const float *samples, int low_bin, int high_bin, float *features) {
    kernels->peak_features(samples, low_bin, high_bin, features);
}

void bw_spectrogram(const float *samples, int frames, int hop, const float *position, int bands,
                    float *power) {
    kernels->spectrogram(samples, frames, hop, position, bands, power);
}

void bw_viterbi(const bw_hmms *hmms, const float *frames, const int64_t *offsets, int segments,
                float *scores) {
    kernels->viterbi(hmms, frames, offsets, segments, scores);
}

size_t bw_denoise_scratch(int count) {
    return (size_t)(BW_FFT + 1) * (size_t)denoise_row(count) + denoise_span(count);
}

void bw_denoise(const bw_subtraction *how, float *samples, int count, float *scratch) {
    kernels->denoise(how, samples, count, scratch);
}

void bw_mel_picture(const bw_picture *layout, const float *samples, int frames, float *picture) {
    kernels->mel_picture(layout, samples, frames, picture);
}

void bw_dot_rows(const int16_t *matrix, int width, const int64_t *rows, int count, const float *vector,
                 float *products) {
    kernels->dot_rows(matrix, width, rows, count, vector, products);
}
