/* The two ends of BirdNET's network: its pictures, and its last layer. */
#pragma once
#include "fft.h"

INLINE float long_cos(int turn) { return long_turn_cos[turn & (BW_MAX_WINDOW - 1)]; }

/* The real part of the DFT of Hann-windowed frames, in the first `bins` bins.
 *
 * Every `phases`-th sample makes one short FFT. A cosine cannot tell a frame from its mirror image, so the
 * later phases are folded onto the earlier ones, which saves three FFTs of eight. */
INLINE void cosine_spectrum(const vec *columns, int window, int bins, vec *spectrum) {
    const int phases = window / BW_FFT, step = BW_MAX_WINDOW / window;
    memset(spectrum, 0, (size_t)bins * sizeof *spectrum);
    for (int phase = 0; phase <= phases / 2; phase++) {
        const int folded = phase > 0 && phase < phases / 2;
        vec z[BW_FFT], re[BINS + 1], im[BINS + 1];
        for (int m = 0, n = phase; m < BW_FFT; m++, n += phases) {
            float half_hann = 0.25f - 0.25f * long_turn_cos[n * step]; /* real_fft doubles */
            z[m] = columns[n] * half_hann;
            if (folded) z[m] += columns[window - n] * half_hann;
        }
        real_fft(z, 0, re, im);
        re[BINS] = im[0], im[0] = im[BINS] = splat(0);
        for (int k = 0; k < bins; k++) {
            const int turn = k * phase * step, bin = k % BW_FFT, mirrored = bin > BINS;
            const int at = mirrored ? BW_FFT - bin : bin;
            const float sine = long_cos(turn + (mirrored ? 1 : 3) * BW_MAX_WINDOW / 4);
            spectrum[k] += re[at] * long_cos(turn) + im[at] * sine;
        }
    }
}

static void mel_picture(const bw_picture *layout, const float *samples, int frames, float *picture) {
    for (int first = 0; first < frames; first += LANES) {
        const int count = frames - first < LANES ? frames - first : LANES;
        vec columns[BW_MAX_WINDOW], spectrum[BW_MAX_PICTURE_BINS];
        gather_frames(samples + (size_t)first * layout->hop, layout->hop, count, layout->window, columns);
        cosine_spectrum(columns, layout->window, layout->bins, spectrum);
        for (int band = 0; band < layout->bands; band++) {
            vec sum = {0};
            for (int64_t k = layout->first_bin[band]; k < layout->end_bin[band]; k++)
                sum += spectrum[k] * layout->mel[band * layout->bins + k];
            const vec value = vpow(vabs(sum), 2 * layout->exponent) * layout->scale + layout->offset;
            float *row = picture + (size_t)band * frames + first;
            if (count == LANES)
                store(row, value);
            else
                for (int lane = 0; lane < count; lane++) row[lane] = value[lane];
        }
    }
}

static void dot_rows(const int16_t *matrix, int width, const int64_t *rows, int count, const float *vector,
                     float *products) {
    /* Each 32-bit lane holds two weights, which shifts take apart. */
    float even[BW_MAX_ROW / 2], odd[BW_MAX_ROW / 2];
    for (int k = 0; k < width / 2; k++) even[k] = vector[2 * k], odd[k] = vector[2 * k + 1];
    typedef uint32_t pairs __attribute__((vector_size(4 * LANES)));
    for (int i = 0; i < count; i++) {
        vec sums[4] = {0};
        for (int k = 0; k < width / 2; k += 2 * LANES)
            for (int j = 0; j < 2; j++) {
                const int at = k + j * LANES;
                pairs two;
                memcpy(&two, matrix + rows[i] * width + 2 * at, sizeof two);
                sums[2 * j] += __builtin_convertvector((mask)(two << 16) >> 16, vec) * load(even + at);
                sums[2 * j + 1] += __builtin_convertvector((mask)two >> 16, vec) * load(odd + at);
            }
        products[i] = sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
}
