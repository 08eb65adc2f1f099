/* The second trigger: hoots, croaks and drumming, which are too low or too harsh for the tracker.
 *
 * It follows the level of narrow bands under 1.4 kHz and of wide ones above. A band has an onset when it
 * rises quickly, by more than it usually varies, and by more than the rest of the spectrum does. Wind and rain
 * vary a lot, traffic swells slowly, and a change of gain lifts all bands alike. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

#define LOW_BANDS 40
#define HIGH_BANDS 24
#define BANDS (LOW_BANDS + HIGH_BANDS)
#define LOWEST_HZ 90.0f
#define SPLIT_HZ 1400.0f
#define HIGHEST_HZ 10400.0f
#define DECIMATION 4 /* for the low bands: bins of 23 Hz */
#define HALVING_TAPS 9
#define STEPS 4      /* in a block: 43 ms each */
#define STEP_SAMPLES (BW_ONSET_BLOCK / STEPS)
#define SMOOTHED 3   /* steps in a level: longer than a raindrop */
#define RECENT 12    /* steps within which a band must have risen */
#define SILENCE 1e-16f
#define LEAST_SPREAD_DB 0.5f
#define FIRST_SPREAD_DB 1.5f
#define USUAL_RATE 0.03f  /* a step, at which the usual level follows */
#define SPREAD_RATE 0.015f
#define CLEAR_SPREADS 1.5f /* a level further up moves the usual one no faster */
#define MIN_CLARITY 4.0f
#define RUN_REACH 4 /* bands by which a sound may move in a step */
#define EXTENT_DB 12 /* an onset's band reaches as far as its neighbours rose nearly as much */

struct bw_onset_detector {
    float raw[HALVING_TAPS - 1 + BW_ONSET_BLOCK], half[HALVING_TAPS - 1 + BW_ONSET_BLOCK / 2];
    float low[BINS + BW_ONSET_BLOCK / DECIMATION];
    float low_position[BINS], high_position[BINS], hz[BANDS];
    float power[SMOOTHED][BANDS], level[RECENT][BANDS];
    float usual[BANDS], spread[BANDS]; /* dB; the spread is measured below the usual level, where no bird is */
    int run[2], run_band[2];           /* of the low and the high bands */
    int64_t steps;
};

bw_onset_detector *bw_onsets_create(void) {
    bw_onset_detector *self = calloc(1, sizeof *self);
    if (!self) return NULL;
    const float low_width = (SPLIT_HZ - LOWEST_HZ) / LOW_BANDS;
    const float high_width = logf(HIGHEST_HZ / SPLIT_HZ) / (HIGH_BANDS - 1);
    for (int k = 1; k < BINS; k++) {
        self->low_position[k] = ((float)k * BIN_HZ / DECIMATION - LOWEST_HZ) / low_width;
        self->high_position[k] = logf((float)k * BIN_HZ / SPLIT_HZ) / high_width;
    }
    for (int b = 0; b < BANDS; b++) {
        self->hz[b] = b < LOW_BANDS ? LOWEST_HZ + (float)b * low_width
                                    : SPLIT_HZ * expf((float)(b - LOW_BANDS) * high_width);
        self->spread[b] = FIRST_SPREAD_DB;
    }
    return self;
}

void bw_onsets_destroy(bw_onset_detector *self) { free(self); }

/* Halves the rate with a binomial filter, and keeps the end of `from` for the next call. */
static void halve(float *restrict from, int count, float *restrict to) {
    for (int n = 0; n < count / 2; n++) {
        const float *x = from + 2 * n;
        to[n] = (x[0] + x[8] + 8 * (x[1] + x[7]) + 28 * (x[2] + x[6]) + 56 * (x[3] + x[5]) + 70 * x[4]) * (1.0f / 256);
    }
    memcpy(from, from + count, (HALVING_TAPS - 1) * sizeof(float));
}

/* To 0.02 dB, in a form that the compiler can put in vectors. */
static inline float decibels(float power) {
    int32_t bits;
    memcpy(&bits, &power, sizeof bits);
    const float share = (float)(bits & 0x7fffff) * 0x1p-23f;
    return 3.0103f * ((float)bits * 0x1p-23f - 127 + 0.3466f * share * (1 - share));
}

static inline float least(float a, float b) { return a < b ? a : b; }
static inline float most(float a, float b) { return a > b ? a : b; }

static float mean(const float *values, int first, int end) {
    float sum = 0;
    for (int b = first; b < end; b++) sum += values[b];
    return sum / (float)(end - first);
}

/* rise[BANDS] in dB, from the newest power. Updates what is usual. */
static void measure(bw_onset_detector *self, float *rise) {
    float *level = self->level[self->steps % RECENT];
    const float known = (float)(self->steps - SMOOTHED + 1);
    /* At first the usual level is the plain mean of what there has been. */
    const float rate = most(USUAL_RATE, 1 / known), spread_rate = most(SPREAD_RATE, 1 / (known + RECENT));
    for (int b = 0; b < BANDS; b++) level[b] = decibels(self->power[0][b] + self->power[1][b] + self->power[2][b] + SILENCE);
    if (known == 1) {
        memcpy(self->usual, level, sizeof self->usual);
        for (int i = 0; i < RECENT; i++) memmove(self->level[i], level, sizeof self->usual);
    }
    float lowest[BANDS];
    memcpy(lowest, level, sizeof lowest);
    for (int i = 0; i < RECENT; i++)
        for (int b = 0; b < BANDS; b++) lowest[b] = least(lowest[b], self->level[i][b]);
    for (int b = 0; b < BANDS; b++) {
        const float over = level[b] - self->usual[b], spread = self->spread[b];
        rise[b] = least(over, level[b] - lowest[b]);
        /* A level that has stayed up is the usual one now: a gain was changed, or silence has ended. */
        self->usual[b] = most(self->usual[b] + rate * least(over, CLEAR_SPREADS * spread), lowest[b] - 2 * spread);
        self->spread[b] = most(spread + spread_rate * (over < 0) * 2 * (least(-over, 3 * spread) - spread), LEAST_SPREAD_DB);
    }
}

/* The clearest band from `first` to `end`, if it is clear enough. */
static int find_onset(bw_onset_detector *self, const float *rise, float common, int first, int end,
                      bw_onset *onset) {
    int best = -1;
    float clarity = MIN_CLARITY;
    for (int b = first; b < end; b++)
        if (rise[b] - common > clarity * self->spread[b]) best = b, clarity = (rise[b] - common) / self->spread[b];
    const int high_bands = first > 0;
    int *run = &self->run[high_bands];
    *run = best < 0 ? 0 : abs(best - self->run_band[high_bands]) <= RUN_REACH ? *run + 1 : 1;
    self->run_band[high_bands] = best;
    if (best < 0) return 0;
    int low = best, high = best;
    const float edge = most(rise[best] - EXTENT_DB, rise[best] / 2);
    while (low > 0 && rise[low - 1] > edge) low--;
    while (high < BANDS - 1 && rise[high + 1] > edge) high++;
    const int64_t start = (self->steps - SMOOTHED / 2) * STEP_SAMPLES * 1000 / BW_RATE;
    const int64_t known = (self->steps / STEPS + 1) * BW_ONSET_BLOCK * 1000 / BW_RATE;
    *onset = (bw_onset){known, start, rise[best], clarity, common, self->hz[best],
                        self->hz[low] * 0.95f, self->hz[high] * 1.05f, *run};
    return 1;
}

static int step(bw_onset_detector *self, bw_onset *onsets) {
    float rise[BANDS];
    measure(self, rise);
    /* What every part of the spectrum rose by. */
    float common = INFINITY;
    for (int b = 0; b < BANDS; b += 8) common = least(common, mean(rise, b, b + 8));
    common = most(common, 0);
    const int found = find_onset(self, rise, common, 0, LOW_BANDS, onsets);
    return found + find_onset(self, rise, common, LOW_BANDS, BANDS, onsets + found);
}

int bw_onsets_process(bw_onset_detector *self, const float *samples, int blocks, bw_onset *onsets) {
    enum { LOW_FRAMES = STEP_SAMPLES / DECIMATION / BINS, HIGH_FRAMES = STEP_SAMPLES / BW_FFT };
    int found = 0;
    for (; blocks; blocks--, samples += BW_ONSET_BLOCK) {
        float low[STEPS][LOW_FRAMES][LOW_BANDS], high[STEPS][HIGH_FRAMES][HIGH_BANDS];
        memcpy(self->raw + HALVING_TAPS - 1, samples, BW_ONSET_BLOCK * sizeof(float));
        halve(self->raw, BW_ONSET_BLOCK, self->half + HALVING_TAPS - 1);
        halve(self->half, BW_ONSET_BLOCK / 2, self->low + BINS);
        kernels->spectrogram(self->low, STEPS * LOW_FRAMES, BINS, self->low_position, LOW_BANDS, (float *)low);
        kernels->spectrogram(samples, STEPS * HIGH_FRAMES, BW_FFT, self->high_position, HIGH_BANDS, (float *)high);
        memcpy(self->low, self->low + BW_ONSET_BLOCK / DECIMATION, BINS * sizeof(float));
        for (int s = 0; s < STEPS; s++, self->steps++) {
            float *power = self->power[self->steps % SMOOTHED];
            for (int b = 0; b < LOW_BANDS; b++) power[b] = low[s][0][b] + low[s][1][b];
            for (int b = 0; b < HIGH_BANDS; b++)
                power[LOW_BANDS + b] = high[s][0][b] + high[s][1][b] + high[s][2][b] + high[s][3][b];
            if (self->steps >= SMOOTHED) found += step(self, onsets + found);
        }
    }
    return found;
}
