/* The hot loops of birdwatchd: sinusoid tracking, onsets, spectrograms and Viterbi.
 *
 * The caller owns every buffer that it passes. Only the _create functions allocate. What they make
 * serves one thread at a time; everything else is reentrant. Audio is mono, at BW_RATE unless stated.
 *
 * cffi reads this file without its #include lines, so it holds plain declarations only. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define BW_RATE 24000
#define BW_FRAME 128        /* 5.3 ms, rectangular */
#define BW_HOP 24           /* 1 ms */
#define BW_FFT 256          /* bins of 93.75 Hz */
#define BW_PEAK_FEATURES 26 /* magnitude shape, then phase continuity, at 13 bins */
#define BW_MAX_COMPONENTS 64
#define BW_FEATURES 6     /* kHz and magnitude in units of 10 dB, their deltas, their accelerations */
#define BW_MAX_FRAMES 400 /* a longer sinusoid is cut into several segments */
#define BW_MAX_TRACKS 24  /* open at once */
#define BW_OUTPUT_SEGMENTS 64
#define BW_OUTPUT_FRAMES 12800
#define BW_HMM_BLOCK 32 /* HMMs that are scored side by side */
#define BW_MAX_STATES 16

/* 256 if the CPU has AVX2 and FMA and BIRDWATCHD_VECTOR_BITS is not "128", otherwise 128. */
int bw_vector_bits(void);

typedef struct {
    float low_hz, high_hz; /* the band of peaks; within 750 to 11250 */
    float min_snr;         /* power of a peak over the noise floor */
    float echo_ratio;      /* power of a peak over the fading maximum of its bin; 0 keeps echoes */
    float min_log_ratio;   /* log-likelihood of the best chirp over that of noise */
    int min_frames;        /* shorter segments are dropped */
    int max_gap;           /* missed frames that a segment bridges */
    int components;        /* Gaussians in `mixture`, BW_MAX_COMPONENTS at most */
    int noise_components;  /* the first so many are of noise, the others of chirps */
    /* [components][1 + 2 * BW_PEAK_FEATURES]: the constant, the factors of y, the factors of y squared. */
    const float *mixture;
} bw_settings;

typedef struct {
    int64_t start;  /* ms from the first sample to the centre of the first frame */
    int64_t closed; /* ms of audio that it took to know that the segment had ended */
    int32_t frames;
    float level_db; /* mean power, relative to a full-scale sinusoid */
    float snr_db;   /* the same, relative to the noise floor */
    float low_hz, high_hz;
} bw_segment;

/* Closed segments in the order of closing, with their frames end to end. Calls append to it. */
typedef struct {
    bw_segment *segments;
    float *features; /* [frame_capacity][BW_FEATURES] */
    size_t segment_capacity, frame_capacity; /* at least BW_OUTPUT_SEGMENTS and BW_OUTPUT_FRAMES */
    size_t segment_count, frame_count;
} bw_output;

typedef struct bw_tracker bw_tracker;

/* Copies the settings. NULL if they are out of range or memory is short. */
bw_tracker *bw_tracker_create(const bw_settings *settings);
void bw_tracker_destroy(bw_tracker *tracker);
/* Returns the number of samples taken: fewer than `count` only if `out` must be emptied first. */
size_t bw_tracker_process(bw_tracker *tracker, const float *samples, size_t count, bw_output *out);
/* Closes every open segment into an empty `out`. The tracker can then go on. */
void bw_tracker_flush(bw_tracker *tracker, bw_output *out);

/* For training the mixture: the features of the strongest bin from `low_bin` to `high_bin` (8 to 120) in
 * the last frame of BW_HOP + BW_FRAME samples. */
void bw_peak_features(const float *samples, int low_bin, int high_bin, float *features);

/* power[frames][bands] of Hann-windowed frames of BW_FFT samples, `hop` apart. Bin k of BW_FFT / 2 lies
 * at the fractional band position[k] and is shared between the two nearest bands; bands <= 128. */
void bw_spectrogram(const float *samples, int frames, int hop, const float *position, int bands,
                    float *power);

#define BW_ONSET_BLOCK 4096   /* samples that the onset detector takes at once */
#define BW_ONSETS_PER_BLOCK 8 /* at most */

/* A moment at which a band stands clear of its recent past. */
typedef struct {
    int64_t known; /* ms from the first sample to the end of its block */
    int64_t start; /* ms from the first sample */
    float snr_db;  /* over the band's usual level */
    float clarity; /* the same, in units of the band's usual spread */
    float common_db; /* what the whole spectrum rose by, as it does at a click */
    float peak_hz, low_hz, high_hz;
    int32_t run; /* onsets in a row at about this pitch, this one included */
} bw_onset;

typedef struct bw_onset_detector bw_onset_detector;

/* NULL if memory is short. */
bw_onset_detector *bw_onsets_create(void);
void bw_onsets_destroy(bw_onset_detector *detector);
/* Takes one block of BW_ONSET_BLOCK samples after another, and returns how many onsets it wrote. */
int bw_onsets_process(bw_onset_detector *detector, const float *samples, int blocks, bw_onset *onsets);

typedef struct {
    float strength, least_gain; /* a bin's gain is 1 - strength * its median power / its power, or the least */
    int low_bins;               /* so many of BW_FFT / 2 get one gain throughout: */
    float low_gain;
} bw_subtraction;

/* Spectral subtraction in place, at any rate. `scratch` holds bw_denoise_scratch(count) floats. */
size_t bw_denoise_scratch(int count);
void bw_denoise(const bw_subtraction *how, float *samples, int count, float *scratch);

#define BW_MAX_WINDOW 2048
#define BW_MAX_PICTURE_BINS 384

/* One of BirdNET's pictures: scale * ((mel x the real part of the spectrum) ^ 2) ^ exponent + offset. */
typedef struct {
    int window, hop; /* a Hann window of 1024 or 2048 samples */
    int bins, bands; /* bins <= BW_MAX_PICTURE_BINS */
    const int64_t *first_bin, *end_bin; /* [bands]: where each row of `mel` is not zero */
    const float *mel;                   /* [bands][bins] */
    float exponent, scale, offset;
} bw_picture;

/* picture[bands][frames], from (frames - 1) * hop + window finite samples. */
void bw_mel_picture(const bw_picture *layout, const float *samples, int frames, float *picture);

#define BW_MAX_ROW 1024

/* products[count]: of `vector` with each of the chosen rows of matrix[][width]. `width` is a multiple of 32,
 * and BW_MAX_ROW at most. */
void bw_dot_rows(const int16_t *matrix, int width, const int64_t *rows, int count, const float *vector,
                 float *products);

/* Left-to-right HMMs without skips, whose states score a frame by the best of `mixtures` linear functions. */
typedef struct {
    int blocks, states, mixtures, inputs; /* states <= BW_MAX_STATES */
    const float *weights;                 /* [blocks][states][mixtures][1 + inputs][BW_HMM_BLOCK], bias first */
    const float *transitions;             /* [blocks][states][2][BW_HMM_BLOCK]: log P(stay), log P(leave) */
} bw_hmms;

/* scores[segments][blocks * BW_HMM_BLOCK]: the best path of each segment through each HMM. Segment j has
 * the rows offsets[j] to offsets[j + 1] of frames[][inputs]: from `states` to BW_MAX_FRAMES of them. */
void bw_viterbi(const bw_hmms *hmms, const float *frames, const int64_t *offsets, int segments,
                float *scores);

/* For training: the state of each row on the best path, given emissions[rows][states] and
 * transitions[segments][states][2]. Segments are laid out as for bw_viterbi. */
void bw_align(const float *emissions, const float *transitions, int states, const int64_t *offsets,
              int segments, int32_t *path);

typedef struct bw_mixer bw_mixer;

/* Calls append to it. It has room for the frames that the mixer holds, and for those that it is given. */
typedef struct {
    float *mono;       /* [capacity] */
    float *apart;      /* [channels][capacity]: written only in the steps in which that channel is apart */
    uint8_t *is_apart; /* [steps][channels] */
    size_t capacity, count;
} bw_mix;

/* Makes one channel of several, at any rate. If it `separates`, it leaves out a channel while that has sounds
 * that the mix lacks. NULL if memory is short. */
bw_mixer *bw_mixer_create(int rate, int channels, int separates);
void bw_mixer_destroy(bw_mixer *mixer);
/* In frames. The mixer holds back from one step to just under two. */
size_t bw_mixer_step(const bw_mixer *mixer);
/* Takes frames[count][channels]. */
void bw_mixer_process(bw_mixer *mixer, const float *frames, size_t count, bw_mix *out);
/* Writes what is held. The mixer can then go on. */
void bw_mixer_flush(bw_mixer *mixer, bw_mix *out);
