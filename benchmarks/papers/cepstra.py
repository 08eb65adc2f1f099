"""The comparisons of Graciarena et al. (2010): bandwidth, scale, frame length and its selection."""

import numpy as np
from tqdm import tqdm

from benchmarks import corpus
from benchmarks.papers.runs import PROTOCOLS, TEST_FOLD, markdown
from birdwatchd.audio.files import read_audio
from birdwatchd.detection.scores import t_norm
from birdwatchd.models.looks.mfcc import HOP_S, FrontEnd, from_spectra, power_spectra
from birdwatchd.training.looks import gmm_ubm

RATE = 48_000
DEVELOPMENT_FOLD = 3
ENOUGH_S = 1  # of active frames

# Each front end with the paper's test EER.
BANDWIDTHS = {
    FrontEnd(high_hz=hz, filters=filters): eer
    for hz, filters, eer in [
        *((6400, 24, 12.24), (10_000, 24, 11.02), (10_000, 32, 11.04), (13_000, 24, 11.45)),
        *((13_000, 32, 10.60), (13_000, 41, 10.22), (13_000, 52, 10.53), (16_000, 52, 10.97)),
    ]
}
SCALES = {FrontEnd(): 10.22, FrontEnd(scale="linear"): 13.26}
LENGTHS = {
    FrontEnd(frame_ms=ms): eer
    for ms, eer in zip(
        gmm_ubm.FRAME_LENGTHS_MS, (10.75, 10.65, 10.61, 10.22, 11.49, 11.70, 10.95), strict=True
    )
}
SHARES = {1.0: 10.01, 0.1: 8.38, 0.05: 8.01, 0.01: 8.05}


def name(front):
    return f"cepstra-{front.frame_ms}ms-{front.high_hz}hz-{front.filters}-{front.scale}"


def thirds(recordings, fronts, seconds):
    """For each front end, the frames of each third of each recording. One pass, as decoding is dear."""
    frames = {front: [] for front in fronts}
    for one in tqdm(recordings, "cepstra", disable=None):
        parts = np.array_split(read_audio(one.path, RATE)[: seconds * RATE], 3)
        spectra = {
            ms: [power_spectra(part, RATE, ms) for part in parts] for ms in {f.frame_ms for f in fronts}
        }
        for front in fronts:
            frames[front].append(
                [from_spectra(s, RATE, front).astype(np.float16) for s in spectra[front.frame_ms]]
            )
    return frames


def experiment(front, targets, frames, strangers, components):
    """The development and test scores under both protocols, with their labels."""
    species, labels = np.unique([one.species for one in targets], return_inverse=True)
    folds, everyone = np.array([one.fold for one in targets]), np.ones(len(targets), bool)
    whole, tested, held = slice(None), folds == TEST_FOLD, folds == DEVELOPMENT_FOLD
    # Which recordings and which of their thirds train, and which are scored.
    splits = {
        "paper_dev": ((everyone, slice(1)), (everyone, slice(1, 2))),
        "paper_test": ((everyone, slice(2)), (everyone, slice(2, 3))),
        "new_dev": ((~tested & ~held, whole), (held, whole)),
        "new_test": ((~tested, whole), (tested, whole)),
    }

    def utterances(chosen, parts):
        return [np.concatenate(frames[i][parts], dtype=np.float32) for i in np.flatnonzero(chosen)]

    universe = [np.concatenate(parts, dtype=np.float32) for parts in strangers]
    ubm, arrays = gmm_ubm.train_ubm(universe, components, np.random.default_rng(0)), {}
    for split, (training, scored) in splits.items():
        means = gmm_ubm.adapt(ubm, utterances(*training), labels[training[0]], len(species))
        arrays[split] = gmm_ubm.score(gmm_ubm.System(front, ubm, means), utterances(*scored))
        arrays[f"{split}_labels"] = labels[scored[0]]
        arrays[f"{split}_active_s"] = HOP_S * np.array([len(one) for one in utterances(*scored)])
    return arrays


def run(runs, folder, size, wanted):
    fronts = [front for front in LENGTHS | SCALES | BANDWIDTHS if wanted(name(front))]
    if not fronts:
        return
    targets = corpus.read(folder, "targets")
    strangers = [one for one in corpus.read(folder, "other-birds") if one.fold != TEST_FOLD]
    frames, universe = (thirds(recordings, fronts, size.cepstral_s) for recordings in (targets, strangers))
    for front in fronts:
        runs.save(
            name(front), experiment(front, targets, frames.pop(front), universe[front], size.ubm_components)
        )


def figures(scores, labels):
    """The EER averaged over species, and top-1. An utterance without active frames is wrong."""
    right = (scores.argmax(axis=1) == labels) & scores.any(axis=1)
    return 100 * np.nanmean(gmm_ubm.species_eers(scores, labels)), 100 * right.mean()


def by_length(arrays):
    """Rows for the short utterances and the others, and for t-norm, which the paper does not use."""
    choices = [
        ("all", 0, np.inf, np.asarray),
        (f"under {ENOUGH_S} s of active frames", 0, ENOUGH_S, np.asarray),
        (f"{ENOUGH_S} s or more", ENOUGH_S, np.inf, np.asarray),
        ("all, with t-norm", 0, np.inf, t_norm),
    ]
    for title, least, most, normalise in choices:
        row = [title]
        for split in (f"{protocol}_test" for protocol in PROTOCOLS):
            kept = (least <= arrays[f"{split}_active_s"]) & (arrays[f"{split}_active_s"] < most)
            row += [
                str(kept.sum()),
                figures(normalise(arrays[split][kept]), arrays[f"{split}_labels"][kept])[0],
            ]
        yield row


def report(runs):
    if best := runs.get(name(FrontEnd())):
        columns = [f"{title}: {what}" for title in PROTOCOLS.values() for what in ("utterances", "EER")]
        markdown("The length of an utterance", ["", *columns], by_length(best))
    header = [
        "",
        "Paper's EER",
        *(f"{title}: {what}" for title in PROTOCOLS.values() for what in ("EER", "top-1")),
    ]

    def rows(fronts, describe):
        for front, theirs in fronts.items():
            if arrays := runs.get(name(front)):
                ours = [figures(arrays[f"{p}_test"], arrays[f"{p}_test_labels"]) for p in PROTOCOLS]
                yield describe(front), theirs, *np.ravel(ours)

    bandwidths = rows(BANDWIDTHS, lambda front: f"to {front.high_hz / 1000:g} kHz, {front.filters} filters")
    markdown("Table 3: bandwidth and filters", header, bandwidths)
    markdown("Table 4: frequency scale", header, rows(SCALES, lambda front: front.scale))
    markdown("Table 5: frame length", header, rows(LENGTHS, lambda front: f"{front.frame_ms} ms"))

    lengths = [runs.get(name(front)) for front in LENGTHS]

    def combined(share, chosen_on):
        for protocol in PROTOCOLS:
            split = f"{protocol}_{chosen_on}"
            eers = np.array([gmm_ubm.species_eers(one[split], one[f"{split}_labels"]) for one in lengths])
            scores = np.einsum(
                "fum,fm->um", [one[f"{protocol}_test"] for one in lengths], gmm_ubm.select(eers, share)
            )
            yield from figures(scores, lengths[0][f"{protocol}_test_labels"])

    if all(lengths):
        selections = [
            (f"within {share:.0%}".replace("%", " %"), eer, *combined(share, "dev"))
            for share, eer in SHARES.items()
        ]
        oracle = "oracle: the best on the test set", 5.75, *combined(0, "test")
        markdown("Table 7: each species' own frame lengths", header, [*selections, oracle])
