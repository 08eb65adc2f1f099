/* Calls the library from outside Python, for the sanitizers and for qemu: `driver FUNCTION`.
 *
 * The arguments come on standard input, each as a 64-bit size and so many bytes. Each gets an allocation
 * of exactly that size, so that ASan sees any overrun. Results leave on standard output in the same form. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "birdwatch.h"

#define MAX_ARGUMENTS 8

static void *argument[MAX_ARGUMENTS];
static size_t size[MAX_ARGUMENTS];

static void give(const void *data, size_t bytes) {
    fwrite(&bytes, sizeof bytes, 1, stdout);
    fwrite(data, 1, bytes, stdout);
}

static void drain(bw_output *out) {
    if (!out->segment_count) return;
    give(out->segments, out->segment_count * sizeof *out->segments);
    give(out->features, out->frame_count * BW_FEATURES * sizeof(float));
    out->segment_count = out->frame_count = 0;
}

/* settings, mixture, samples. Blocks have many sizes, and the output the least that the header allows. */
static void track(void) {
    bw_settings *settings = argument[0];
    settings->mixture = argument[1];
    const float *samples = argument[2];
    bw_tracker *tracker = bw_tracker_create(settings);
    if (!tracker) exit(1);
    bw_output out = {.segments = calloc(BW_OUTPUT_SEGMENTS, sizeof(bw_segment)),
                     .features = malloc(BW_OUTPUT_FRAMES * BW_FEATURES * sizeof(float)),
                     .segment_capacity = BW_OUTPUT_SEGMENTS,
                     .frame_capacity = BW_OUTPUT_FRAMES};
    for (size_t left = size[2] / sizeof(float), block = 1; left; block = block * 31 % 4999) {
        size_t taken = bw_tracker_process(tracker, samples, block < left ? block : left, &out);
        samples += taken, left -= taken;
        drain(&out);
    }
    bw_tracker_flush(tracker, &out);
    drain(&out);
    bw_tracker_destroy(tracker);
    free(out.segments);
    free(out.features);
}

/* samples, in whole blocks. */
static void onsets(void) {
    const int blocks = (int)(size[0] / sizeof(float) / BW_ONSET_BLOCK);
    bw_onset_detector *detector = bw_onsets_create();
    bw_onset *found = calloc((size_t)blocks * BW_ONSETS_PER_BLOCK, sizeof *found);
    give(found, (size_t)bw_onsets_process(detector, argument[0], blocks, found) * sizeof *found);
    bw_onsets_destroy(detector);
    free(found);
}

int main(int argc, char **argv) {
    int count = 0;
    for (; count < MAX_ARGUMENTS && fread(size + count, sizeof *size, 1, stdin); count++) {
        argument[count] = malloc(size[count]);
        if (fread(argument[count], 1, size[count], stdin) != size[count]) return 1;
    }
    if (argc != 2 || !count) return 2;
    if (!strcmp(argv[1], "track")) {
        track();
        return 0;
    }
    if (!strcmp(argv[1], "onsets")) {
        onsets();
        return 0;
    }
    /* The others take their whole numbers first, and fill their last argument. */
    const int *n = argument[0];
    void *result = argument[count - 1];
    if (!strcmp(argv[1], "vector_bits")) {
        *(int *)result = bw_vector_bits();
    } else if (!strcmp(argv[1], "peak_features")) {
        bw_peak_features(argument[1], n[0], n[1], result);
    } else if (!strcmp(argv[1], "spectrogram")) {
        bw_spectrogram(argument[1], n[0], n[1], argument[2], n[2], result);
    } else if (!strcmp(argv[1], "viterbi")) {
        bw_hmms hmms = {.blocks = n[0], .states = n[1], .mixtures = n[2], .inputs = n[3],
                        .weights = argument[1], .transitions = argument[2]};
        bw_viterbi(&hmms, argument[3], argument[4], n[4], result);
    } else if (!strcmp(argv[1], "denoise")) {
        const float *gains = argument[1];
        bw_subtraction how = {gains[0], gains[1], n[1], gains[2]};
        float *scratch = malloc(bw_denoise_scratch(n[0]) * sizeof(float));
        bw_denoise(&how, memcpy(result, argument[2], size[2]), n[0], scratch);
        free(scratch);
    } else if (!strcmp(argv[1], "mel_picture")) {
        const float *shape = argument[4];
        bw_picture layout = {n[0], n[1], n[2], n[3], argument[1], argument[2], argument[3], shape[0], shape[1], shape[2]};
        bw_mel_picture(&layout, argument[5], n[4], result);
    } else if (!strcmp(argv[1], "dot_rows")) {
        bw_dot_rows(argument[1], n[0], argument[2], n[1], argument[3], result);
    } else if (!strcmp(argv[1], "align")) {
        bw_align(argument[1], argument[2], n[0], argument[3], n[1], result);
    } else {
        return 2;
    }
    give(result, size[count - 1]);
    return 0;
}
