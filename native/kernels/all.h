/* One source for every vector width: the includer defines LANES and KERNELS. */
#include "birdnet.h"
#include "denoise.h"
#include "peaks.h"
#include "spectrogram.h"
#include "viterbi.h"

const kernel_set KERNELS = {LANES, find_peaks, peak_features, spectrogram, viterbi, denoise, mel_picture, dot_rows};
