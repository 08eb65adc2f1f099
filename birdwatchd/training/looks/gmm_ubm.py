"""The GMM-UBM of Graciarena et al. (2010), with each species' own frame lengths."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np
from onnx import helper, numpy_helper, parser
from tqdm import tqdm

from birdwatchd.errors import UsageError
from birdwatchd.evaluation.metrics import equal_error_rate
from birdwatchd.models.elements.scoring import BACKGROUNDS
from birdwatchd.models.looks.cepstral import FRONT_ENDS_KEY, CepstralLook
from birdwatchd.models.looks.mfcc import DIMENSIONS, FrontEnd, features
from birdwatchd.models.looks.spectrogram import WINDOW_SAMPLES
from birdwatchd.tracks import RATE
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.training.data.takes import Take, samples_of
from birdwatchd.training.gmm import Gmm, fit_gmm
from birdwatchd.training.networks import IR_VERSION, OPSET

FRAME_LENGTHS_MS = (10, 15, 20, 25, 30, 35, 40)
SELECTION_SHARE = 0.05  # the paper's best
RELEVANCE = 16  # frames of a species that move a mean halfway to them
UBM_FRAMES_PER_COMPONENT = (20, 400)  # at least, and at most
VARIANCE_FLOOR = 0.01
TOP_COMPONENTS = 5  # of the UBM, for each frame: the only ones scored in the adapted models
COMPONENTS = 256  # the paper's 1,024 make the model four times as large
LOOK_HIGH_HZ = 10_400  # under what a 22 kHz recorder passes
WINDOWS_PER_RECORDING = 8
DEVELOPMENT_EVERY = 4  # one in so many of a class's recordists is held out to choose its frame lengths

NO_FRAMES = np.zeros((0, DIMENSIONS), np.float32)


class System(NamedTuple):
    """The models of one front end."""

    front: FrontEnd
    ubm: Gmm
    means: Floats  # [models, components, DIMENSIONS]


def train_look(
    takes: Sequence[Take], labels: Ints, species: int, rng: np.random.Generator, components: int = COMPONENTS
) -> bytes:
    """The graph of a CepstralLook. Label `species` is of other birds, and the next is of other sounds."""
    fronts = [FrontEnd(frame_ms=length, high_hz=LOOK_HIGH_HZ) for length in FRAME_LENGTHS_MS]
    windows: list[list[Floats]] = []  # each one's frames under each front end
    sources = []
    for index in tqdm([i for i, take in enumerate(takes) if take.number == 0], "cepstra", disable=None):
        for samples in _windows(takes[index], rng):
            heard = [features(samples, RATE, front) for front in fronts]
            if all(map(len, heard)):
                windows.append(heard)
                sources.append(index)
    if not windows:
        raise UsageError("no call stands out from the noise in these recordings")
    held_out, owners, classes = _held_out(takes, labels)[sources], labels[sources], species + BACKGROUNDS
    # The paper's UBM knows only other species. Without any, the model's own must serve.
    universe = owners == species if species in owners else np.ones(len(owners), bool)

    systems, eers = [], []
    for number, front in enumerate(tqdm(fronts, "GMM-UBM", disable=None)):
        utterances = [heard[number] for heard in windows]
        ubm = train_ubm(list(compress(utterances, universe)), components, rng)
        trial = System(front, ubm, adapt(ubm, utterances, np.where(held_out, -1, owners), classes))
        eers.append(species_eers(score(trial, list(compress(utterances, held_out))), owners[held_out]))
        systems.append(System(front, ubm, adapt(ubm, utterances, owners, classes)))
    return export(systems, select(np.array(eers)))


def _windows(take: Take, rng: np.random.Generator) -> list[Floats]:
    """Some windows with a labelled note. Each is normalised alone, so they are as long as the look's."""
    numbers = np.unique(take.records["start"][take.foreground] * (RATE // 1000) // WINDOW_SAMPLES)
    if not len(numbers):
        return []
    samples = samples_of(take.recording)
    return [
        samples[n * WINDOW_SAMPLES :][:WINDOW_SAMPLES]
        for n in rng.permutation(numbers)[:WINDOWS_PER_RECORDING]
    ]


def _held_out(takes: Sequence[Take], labels: Ints) -> np.ndarray:
    """Whole recordists, and never a class's first: one bird on both sides would choose what fits it."""
    seen: dict[int, dict[object, int]] = defaultdict(dict)
    order = [
        seen[label].setdefault(take.recording.recordist or take.recording.path, len(seen[label]))
        for take, label in zip(takes, labels, strict=True)
    ]
    return np.array(order) % DEVELOPMENT_EVERY == 1


def train_ubm(utterances: Sequence[Floats], components: int, rng: np.random.Generator) -> Gmm:
    """With fewer components if the frames are too few for them."""
    frames = np.concatenate([NO_FRAMES, *utterances])
    least, most = UBM_FRAMES_PER_COMPONENT
    components = max(1, min(components, len(frames) // least))
    return fit_gmm(
        frames[rng.permutation(len(frames))[: most * components]], components, rng, floor=VARIANCE_FLOOR
    )


def adapt(ubm: Gmm, utterances: Sequence[Floats], labels: Sequence[int] | Ints, models: int) -> Floats:
    """The MAP-adapted means for each label. A label without frames keeps the UBM's."""
    means = []
    for model in range(models):
        own = [frames for frames, label in zip(utterances, labels, strict=True) if label == model]
        counts, sums = ubm.statistics(np.concatenate([NO_FRAMES, *own]))
        means.append((sums[:, :DIMENSIONS] + RELEVANCE * ubm.means) / (counts[:, None] + RELEVANCE))
    return np.array(means)


def score(system: System, utterances: Sequence[Floats]) -> Floats:
    """[utterances, models] of mean log-likelihood ratios, by the same graph that a station runs."""
    models = len(system.means)
    look = CepstralLook(export([system], np.ones((1, models))))
    return np.array([look.score_features([frames]) for frames in utterances]).reshape(-1, models)


def species_eers(scores: Floats, labels: Sequence[int] | Ints) -> np.ndarray:
    """For each model, from [utterances, models]. NaN for one that has no true or no impostor trial."""
    return np.array([equal_error_rate(s, np.equal(labels, k)) for k, s in enumerate(scores.T)], float)


def select(eers: np.ndarray, share: float = SELECTION_SHARE) -> np.ndarray:
    """Weights [front ends, models] that average the front ends whose development EER is near a model's best.

    Near means within `share` of the way to its worst. A model without an EER averages them all.
    """
    eers = np.nan_to_num(eers)
    chosen = eers - eers.min(axis=0) <= share * np.ptp(eers, axis=0)
    return chosen / chosen.sum(axis=0)


def export(systems: Sequence[System], weights: np.ndarray) -> bytes:
    """One graph from each front end's frames to the models' weighted scores. Unused models are left out."""
    used = [(system, row) for system, row in zip(systems, weights, strict=True) if row.any()]
    branches, constants = [], {"middle": np.array([1, 2]), "last": np.array([2])}
    for n, ((_, ubm, means), row) in enumerate(used):
        linear = ubm.linear()
        # Adaptation moves only the means, so a model differs from the UBM by a linear function of the frame.
        change = np.array([Gmm(ubm.weights, own, ubm.variances).linear() - linear for own in means[row > 0]])
        parts = {
            "bias": linear[:, 0],
            "factors": linear[:, 1:].T,
            "bias_change": change[..., 0].T,
            "factor_change": change[..., 1 : 1 + DIMENSIONS].transpose(1, 2, 0),
            "weights": np.diag(row)[row > 0].astype(np.float32),
            "top": np.array([min(TOP_COMPONENTS, len(linear))]),
        }
        constants |= {f"{name}{n}": value for name, value in parts.items()}
        branches.append(_BRANCH.replace("#", str(n)))
    inputs = ", ".join(f"float[frames{n}, {DIMENSIONS}] x{n}" for n in range(len(used)))
    total = ", ".join(f"scores{n}" for n in range(len(used)))
    body = f"{''.join(branches)} scores = Sum({total})"
    graph = parser.parse_graph(f"gmm_ubm ({inputs}) => (float[1, {weights.shape[1]}] scores) {{ {body} }}")
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
    helper.set_model_props(model, {FRONT_ENDS_KEY: msgspec.json.encode([s.front for s, _ in used]).decode()})
    return model.SerializeToString()


# One front end's part of the graph. Shapes are [frames, top components, models] from `shift` to `adapted`.
_BRANCH = """
    squares# = Mul(x#, x#)
    both# = Concat<axis = 1>(x#, squares#)
    joint# = Gemm(both#, factors#, bias#)
    best#, which# = TopK(joint#, top#)
    posterior# = LogSoftmax(best#)
    rows# = Unsqueeze(x#, middle)
    slopes# = Gather(factor_change#, which#)
    product# = MatMul(rows#, slopes#)
    shift# = Squeeze(product#, last)
    offset# = Gather(bias_change#, which#)
    column# = Unsqueeze(posterior#, last)
    adapted# = Sum(column#, shift#, offset#)
    ratios# = ReduceLogSumExp<axes = [1], keepdims = 0>(adapted#)
    mean# = ReduceMean<axes = [0]>(ratios#)
    scores# = MatMul(mean#, weights#)
"""
