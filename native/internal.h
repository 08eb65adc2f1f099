/* What the detector, the tracker and the vector kernels share. */
#pragma once
#include "birdwatch.h"

#define PI 3.14159265358979323846
#define BINS (BW_FFT / 2)
#define BIN_HZ ((float)BW_RATE / BW_FFT)
#define REACH 6 /* bins each side of a peak: the paper's M */
#define GROUP 8 /* frames that the detector takes at once: the widest vector */
#define GROUP_SAMPLES (GROUP * BW_HOP)
#define OVERLAP (BW_FRAME - BW_HOP)
#define TAPS 49
#define MAX_PEAKS 3     /* the strongest of a frame */
#define FLOOR_GROUPS 8  /* the noise floor is the least mean power of a 64 ms block... */
#define FLOOR_BLOCKS 12 /* ...in each of these spans... */
#define FLOOR_SPANS 4   /* ...and so in the last 2.3 to 3.1 s */

typedef struct {
    float bin, power, floor;
} peak;

typedef struct {
    int count;
    peak peaks[MAX_PEAKS]; /* strongest first */
} frame_peaks;

/* [bin][lane], with as many lanes as the kernels' vectors have. */
typedef struct {
    _Alignas(32) float re[BINS * GROUP];
    _Alignas(32) float im[BINS * GROUP];
} spectra;

typedef struct {
    spectra spectra[2]; /* the newest frames and the ones before them */
    _Alignas(32) float power_sum[BINS * GROUP];
    _Alignas(32) float mixture[1 + 2 * BW_PEAK_FEATURES][BW_MAX_COMPONENTS];
    float raw[TAPS - 1 + GROUP_SAMPLES];
    float filtered[OVERLAP + GROUP_SAMPLES];
    float taps[TAPS];
    float sampled[BINS], echo[BINS]; /* the power of a group's last frame, and its fading maximum */
    float threshold[BINS];           /* what a peak must exceed in the next group */
    float floor[BINS], span_floor[FLOOR_SPANS][BINS];
    bw_settings settings;
    int low_bin, high_bin, newest;
    int64_t groups;
} detector;

void detector_init(detector *self, const bw_settings *settings);
/* Finds the sinusoids in the GROUP frames that the new samples in `raw` complete. */
void detector_step(detector *self, frame_peaks *frames);

/* Writes features[frames][BW_FEATURES], and all of `segment` but its times. */
void describe_segment(const peak *points, int frames, bw_segment *segment, float *features);

/* The denoiser's frames overlap by half, and come in whole groups. */
static inline int denoise_frames(int count) { return (count / BINS + 2 + GROUP - 1) / GROUP * GROUP; }
/* A row of frames has a spare group, and an odd number of them, or all rows would share a few cache sets. */
static inline int denoise_row(int count) { return (denoise_frames(count) + GROUP) | GROUP; }
static inline size_t denoise_span(int count) { return (size_t)(denoise_frames(count) + 1) * BINS; }

typedef struct {
    int lanes;
    void (*find_peaks)(detector *, frame_peaks *);
    void (*peak_features)(const float *, int, int, float *);
    void (*spectrogram)(const float *, int, int, const float *, int, float *);
    void (*viterbi)(const bw_hmms *, const float *, const int64_t *, int, float *);
    void (*denoise)(const bw_subtraction *, float *, int, float *);
    void (*mel_picture)(const bw_picture *, const float *, int, float *);
    void (*dot_rows)(const int16_t *, int, const int64_t *, int, const float *, float *);
} kernel_set;

extern const kernel_set kernels_128, kernels_256;

/* Filled once, as the library loads. */
extern const kernel_set *kernels;
extern float turn_cos[BW_FFT], turn_sin[BW_FFT]; /* exp(-2 pi i k / BW_FFT) */
extern float long_turn_cos[BW_MAX_WINDOW];       /* cos(2 pi k / BW_MAX_WINDOW) */
extern uint8_t fft_order[BINS];                  /* where the FFT leaves each of its outputs */
