/* Makes one channel of several, and keeps the birds of each.
 *
 * A mean would cancel an inverted twin, and add a failed microphone's noise. So one channel leads: the one in
 * which sounds have lately stood clearest of its own noise. Another joins it only while it has a sound that
 * those already in the mix lack. The weights are the same at all frequencies and change slowly, so the result
 * has no artefacts; and while the lead is alone, it passes unchanged.
 *
 * Two birds at once are harder to name than each alone, and a faint one is lost in two channels' noise. So a
 * channel with a sound that the lead hardly hears can be set apart, for an engine of its own. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

#define STEP 1024 /* samples at about BW_RATE, to which the channels are thinned for measuring: 43 ms */
#define FRAMES (STEP / BINS)
#define BANDS 32
#define KNEE_BIN 14.0f /* bands are a bin wide well below this, and grow with frequency above */
#define SIDE 6         /* a sound has quieter bands within so many on both sides, which a click or a gust lacks */
#define SMOOTHED 3     /* steps in a level */
#define SPAN 24        /* steps; the noise floor is the least level of the last SPANS spans */
#define SPANS 4
#define LEAST_POWER 1e-13f /* of a band: under the noise of 16 bits */
#define DEAD_DB (-100.0f)  /* noise of a bit or two: nothing is plugged in */
#define CLEAR_DB 3.0f      /* steady noise seldom stands out by this much... */
#define ONE_BIN_DB 5.0f    /* ...and this much more in a band of one bin */
#define BROAD_DB 4.0f      /* where the whole spectrum rose by more than this... */
#define UNEVEN_SHARE 0.5f  /* ...a band must stand out further, by this share of it */

#define RECENT_RATE (1.0f / 70)  /* a step: 3 s */
#define USUAL_RATE (1.0f / 1400) /* a minute */
#define TAKEOVER 1.5f            /* times the lead's merit, so that twins do not take turns */
#define QUIET_EVIDENCE 0.02f     /* a step, for the quietest live channel, which so leads until a bird sings */

#define GUEST_DB 6.0f /* by which a channel must hear a sound better to join the mix */
#define GUEST_STEPS 35
#define PEAK_SHARE 0.3f   /* a guest's gain matches its sounds to the lead's by this share, and else its noise */
#define PEAK_FALL_DB 0.1f /* a step */
#define MAX_GAIN_DB 30.0f

#define APART_DB 12.0f     /* by which a channel must hear a sound better to be set apart... */
#define APART_SHARE 0.4f   /* ...or, as a faint sound has no more to give, by this share of its rise... */
#define APART_NEWS_DB 3.0f /* ...and then by this much, summed over the bands */
#define APART_STEPS 230    /* 10 s */
#define RIVAL_STEPS 230    /* for so long after a sound of its own, the lead keeps its place from one that is apart */
#define PAUSE_STEPS 35     /* and that one takes over only after so long without a sound */

typedef struct {
    float thinned[BINS + STEP];
    float power[SMOOTHED][BANDS], least[SPANS][BANDS];
    float rise[BANDS];  /* dB over the noise floor */
    float clear[BANDS]; /* dB by which a band stands out more than noise would make it, or 0 */
    float noise_db, peak_db;
    float recent, usual; /* means of the sum of `clear` */
    float agreement;     /* with the lead: negative if they would cancel */
    float sign, weight, last_weight;
    int hold;         /* steps for which it stays in the mix */
    int lacking;      /* steps to go since the lead had a sound that it lacked */
    int apart;        /* steps for which it stays apart */
} channel;

struct bw_mixer {
    int count, thinning, separates, lead;
    size_t step, filled;
    int64_t steps;
    float position[BINS], chance_db[BANDS];
    float *waiting, *filling; /* [step][count] each: measured but not yet mixed, and not yet measured */
    int has_waiting;
    channel channels[];
};

bw_mixer *bw_mixer_create(int rate, int channels, int separates) {
    const int thinning = rate < BW_RATE ? 1 : (rate + BW_RATE / 2) / BW_RATE;
    const size_t step = (size_t)STEP * (size_t)thinning, floats = step * (size_t)channels;
    bw_mixer *self = calloc(1, sizeof *self + (size_t)channels * sizeof(channel) + 2 * floats * sizeof(float));
    if (!self) return NULL;
    self->count = channels, self->thinning = thinning, self->step = step, self->separates = separates;
    self->waiting = (float *)(self->channels + channels), self->filling = self->waiting + floats;
    const float scale = (BANDS - 1) / logf((KNEE_BIN + BINS - 1) / (KNEE_BIN + 1));
    for (int k = 1; k < BINS; k++) self->position[k] = scale * logf((KNEE_BIN + (float)k) / (KNEE_BIN + 1));
    /* The level of noise varies less in a band of more bins. */
    for (int b = 0; b < BANDS; b++) self->chance_db[b] = CLEAR_DB + ONE_BIN_DB * expf(-0.5f * (float)b / scale);
    for (int c = 0; c < channels; c++) self->channels[c].sign = 1;
    self->channels[0].weight = self->channels[0].last_weight = 1;
    return self;
}

void bw_mixer_destroy(bw_mixer *self) { free(self); }

size_t bw_mixer_step(const bw_mixer *self) { return self->step; }

static inline float least(float a, float b) { return a < b ? a : b; }
static inline float most(float a, float b) { return a > b ? a : b; }

static inline __attribute__((always_inline)) void thin(const float *restrict from, int count, int thinning,
                                                       float *restrict to) {
    for (int n = 0; n < STEP; n++) {
        float sum = 0;
        for (int i = 0; i < thinning; i++) sum += from[(n * thinning + i) * count];
        to[n] = fabsf(sum) < 1e6f ? sum * (1.0f / (float)thinning) : 0;
    }
}

static void measure(bw_mixer *self, int index) {
    channel *one = self->channels + index;
    memcpy(one->thinned, one->thinned + STEP, BINS * sizeof(float));
    if (self->count == 2 && self->thinning == 2) /* the usual case, which the compiler can put in vectors */
        thin(self->filling + index, 2, 2, one->thinned + BINS);
    else
        thin(self->filling + index, self->count, self->thinning, one->thinned + BINS);
    float frames[FRAMES][BANDS], *power = one->power[self->steps % SMOOTHED];
    kernels->spectrogram(one->thinned, FRAMES, BINS, self->position, BANDS, (float *)frames);
    const int first = self->steps == 0; /* its first frame begins before the audio */
    for (int b = 0; b < BANDS; b++) power[b] = LEAST_POWER;
    for (int f = first; f < FRAMES; f++)
        for (int b = 0; b < BANDS; b++) power[b] += frames[f][b] * (1.0f / FRAMES / SMOOTHED);
    for (int i = 1; first && i < SMOOTHED; i++) memcpy(one->power[i], power, sizeof *one->power);
}

static void find_sounds(const bw_mixer *self, channel *one) {
    const int first = self->steps == 0;
    float level[BANDS], *span = one->least[self->steps / SPAN % SPANS], noise_db = 0;
    for (int b = 0; b < BANDS; b++) level[b] = 10 * log10f(one->power[0][b] + one->power[1][b] + one->power[2][b]);
    if (self->steps % SPAN == 0) memcpy(span, level, sizeof level);
    for (int i = 1; first && i < SPANS; i++) memcpy(one->least[i], level, sizeof level);
    for (int b = 0; b < BANDS; b++) {
        float floor_db = span[b] = least(span[b], level[b]);
        for (int i = 0; i < SPANS; i++) floor_db = least(floor_db, one->least[i][b]);
        one->rise[b] = level[b] - floor_db;
        noise_db += floor_db * (1.0f / BANDS);
    }
    one->noise_db = noise_db;
    one->peak_db = first ? noise_db : most(one->peak_db - PEAK_FALL_DB, noise_db);

    float rise[SIDE + BANDS + SIDE];
    for (int b = 0; b < SIDE; b++) rise[b] = one->rise[0], rise[SIDE + BANDS + b] = one->rise[BANDS - 1];
    memcpy(rise + SIDE, one->rise, sizeof one->rise);
    for (int b = 0; b < BANDS; b++) {
        float below = INFINITY, above = INFINITY;
        for (int i = 0; i < SIDE; i++) below = least(below, rise[b + i]), above = least(above, rise[SIDE + b + 1 + i]);
        /* The spectrum of a crack or a burst of static is more uneven than that of steady noise. */
        const float base = most(below, above), uneven = UNEVEN_SHARE * most(0, base - BROAD_DB);
        one->clear[b] = most(0, one->rise[b] - base - uneven - self->chance_db[b]);
    }
    for (int b = 0; b < BANDS; b++)
        if (one->clear[b] > 0) one->peak_db = most(one->peak_db, level[b]);
}

static float merit(const channel *one) { return one->recent + one->usual; }

/* Among live channels, that is. Of those that seem dead, the loudest is the least so. */
static int quieter(const channel *one, const channel *other) {
    return one->noise_db > DEAD_DB && other->noise_db > DEAD_DB ? one->noise_db < other->noise_db
                                                                : one->noise_db > other->noise_db;
}

static void choose_lead(bw_mixer *self) {
    channel *quietest = self->channels, *lead = self->channels + self->lead, *best = lead;
    for (channel *one = self->channels; one < self->channels + self->count; one++)
        if (quieter(one, quietest)) quietest = one;
    for (channel *one = self->channels; one < self->channels + self->count; one++) {
        float evidence = one == quietest ? QUIET_EVIDENCE : 1e-12f; /* never down to slow denormals */
        for (int b = 0; b < BANDS; b++) evidence += one->clear[b];
        one->recent += RECENT_RATE * (evidence - one->recent);
        one->usual += USUAL_RATE * (evidence - one->usual);
        const int is_free = !one->apart || (!one->lacking && one->apart < APART_STEPS - PAUSE_STEPS);
        if (is_free && merit(one) > merit(best)) best = one;
    }
    if (merit(best) <= TAKEOVER * merit(lead)) return;
    lead->lacking = best->lacking = best->hold = best->apart = 0;
    self->lead = (int)(best - self->channels);
}

/* How far the sounds of a channel stand over the `others`' rise, beyond a margin of at most `share` of their own. */
static float news(const channel *one, const float *others, float margin_db, float share) {
    float sum = 0;
    for (int b = 0; b < BANDS; b++)
        sum += most(0, least(one->clear[b], one->rise[b] - others[b] - least(margin_db, share * one->rise[b])));
    return sum;
}

static int stands_apart(const channel *one, const float *others) {
    return news(one, others, APART_DB, APART_SHARE) > APART_NEWS_DB;
}

static void cover(float *covered, const channel *one) {
    for (int b = 0; b < BANDS; b++) covered[b] = most(covered[b], one->rise[b]);
}

static void set_apart(bw_mixer *self) {
    const channel *lead = self->channels + self->lead;
    float covered[BANDS];
    memcpy(covered, lead->rise, sizeof covered);
    for (int was_apart = 1; was_apart >= 0; was_apart--) /* those come first, and spare their twins */
        for (channel *one = self->channels; one < self->channels + self->count; one++) {
            if (one == lead || (one->apart > 0) != was_apart) continue;
            one->lacking = stands_apart(lead, one->rise) ? RIVAL_STEPS : one->lacking - (one->lacking > 0);
            one->apart -= one->apart > 0;
            if (stands_apart(one, covered)) one->apart = APART_STEPS, one->hold = 0;
            if (one->apart) cover(covered, one);
        }
}

/* Of the differences between samples, so that rumble and offsets do not count. */
static float correlation(const float *a, const float *b) {
    float sums[GROUP] = {0}, sum = 0;
    for (int n = BINS; n < BINS + STEP; n += GROUP)
        for (int i = 0; i < GROUP; i++) sums[i] += (a[n + i] - a[n + i - 1]) * (b[n + i] - b[n + i - 1]);
    for (int i = 0; i < GROUP; i++) sum += sums[i];
    return sum;
}

/* Of the channels that have a sound which the mix lacks, the clearest comes first, and may spare the others. */
static void choose_guests(bw_mixer *self) {
    const channel *lead = self->channels + self->lead;
    float covered[BANDS];
    memcpy(covered, lead->rise, sizeof covered);
    for (channel *one = self->channels; one < self->channels + self->count; one++) {
        one->hold -= one->hold > 0;
        if (one->apart) cover(covered, one);
    }
    for (;;) {
        channel *best = NULL;
        float most_news = 0;
        for (channel *one = self->channels; one < self->channels + self->count; one++) {
            const float brings = news(one, covered, GUEST_DB, 1) * (one->hold ? TAKEOVER * TAKEOVER : 1);
            if (brings > most_news) best = one, most_news = brings;
        }
        if (!best) return;
        best->hold = GUEST_STEPS;
        cover(covered, best);
    }
}

static void weigh(bw_mixer *self) {
    const channel *lead = self->channels + self->lead;
    for (channel *one = self->channels; one < self->channels + self->count; one++) {
        one->weight = 0;
        if (one == lead) {
            one->weight = one->sign;
            continue;
        }
        one->agreement += RECENT_RATE * (lead->sign * correlation(one->thinned, lead->thinned) + 1e-20f - one->agreement);
        if (one->last_weight == 0) one->sign = one->agreement < 0 ? -1 : 1;
        if (!one->hold) continue;
        const float db = (1 - PEAK_SHARE) * (lead->noise_db - one->noise_db) + PEAK_SHARE * (lead->peak_db - one->peak_db);
        one->weight = one->sign * powf(10, least(most(db, -MAX_GAIN_DB), MAX_GAIN_DB) / 20);
    }
}

/* Appends `count` frames to `out`. Each weight glides from its last value to its new one. */
static void mix(const bw_mixer *self, const float *restrict frames, int count, bw_mix *out) {
    const size_t stride = (size_t)self->count;
    float *restrict mono = out->mono + out->count;
    memset(mono, 0, (size_t)count * sizeof(float));
    for (size_t c = 0; c < stride; c++) {
        const channel *one = self->channels + c;
        const float from = one->last_weight, slope = (one->weight - from) / (float)self->step;
        out->is_apart[out->count / self->step * stride + c] = one->apart > 0;
        for (size_t n = 0; one->apart && n < (size_t)count; n++)
            out->apart[c * out->capacity + out->count + n] = frames[c + stride * n];
        if (from == 0 && slope == 0) continue;
        if (stride == 2)
            for (int n = 0; n < count; n++) mono[n] += (from + slope * (float)n) * frames[c + 2 * (size_t)n];
        else
            for (int n = 0; n < count; n++) mono[n] += (from + slope * (float)n) * frames[c + stride * (size_t)n];
    }
    out->count += (size_t)count;
}

static void settle(bw_mixer *self) {
    for (int c = 0; c < self->count; c++) self->channels[c].last_weight = self->channels[c].weight;
}

void bw_mixer_process(bw_mixer *self, const float *frames, size_t count, bw_mix *out) {
    const size_t stride = (size_t)self->count;
    while (count) {
        const size_t room = self->step - self->filled, taken = count < room ? count : room;
        memcpy(self->filling + self->filled * stride, frames, taken * stride * sizeof(float));
        frames += taken * stride, count -= taken, self->filled += taken;
        if (self->filled < self->step) return;
        for (int c = 0; c < self->count; c++) measure(self, c), find_sounds(self, self->channels + c);
        if (self->separates) set_apart(self);
        choose_lead(self);
        choose_guests(self);
        weigh(self);
        /* The step before takes these weights, so a channel is in the mix by the time that its sound begins. */
        if (self->has_waiting) mix(self, self->waiting, (int)self->step, out);
        settle(self);
        float *spare = self->waiting;
        self->waiting = self->filling, self->filling = spare;
        self->has_waiting = 1, self->filled = 0, self->steps++;
    }
}

void bw_mixer_flush(bw_mixer *self, bw_mix *out) {
    if (self->has_waiting) mix(self, self->waiting, (int)self->step, out);
    if (self->filled) mix(self, self->filling, (int)self->filled, out);
    self->has_waiting = 0, self->filled = 0;
}
