"""Trains the element model: GMM-HMMs, and then the DNN on their alignments. Its settings give the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from tqdm import tqdm

from birdwatchd.models.elements.frames import (
    CENTRE,
    SCALE,
    FrameSettings,
    frame_features,
    network_inputs,
    outlines,
    scored_frames,
)
from birdwatchd.models.elements.hmms import Hmms
from birdwatchd.models.elements.scoring import BACKGROUNDS, Element, ElementModel
from birdwatchd.tracks.binding import Ints
from birdwatchd.tracks.segments import KHZ, Segments, offsets_of
from birdwatchd.training.data.sampling import take_shares
from birdwatchd.training.data.takes import Take
from birdwatchd.training.elements.aligned import TAKE_SPACING_MS, Aligned
from birdwatchd.training.elements.element_network import train_network
from birdwatchd.training.elements.repertoire import Examples, Repertoire, discover

MAX_TAKE_SEGMENTS = 250  # a longer take gives a sample
ELEMENTS = (3, 22)  # the least and the most for a species
BACKGROUND_ELEMENTS = (40, 16)
SEGMENTS_PER_SQUARED_ELEMENT = 8


@dataclass(frozen=True)
class TrackSettings:
    frames: FrameSettings = field(default_factory=FrameSettings)
    elements: int | None = None  # for each class. None follows the amount of data; 0 gives one HMM a class.
    mixtures: int = 12  # in each state of the single HMM, which the clustering starts from
    general_mixtures: int = 2
    rounds: int = 3  # of label re-assignment
    max_segments: int = 3000  # of each class, for the GMM-HMMs
    steps: int = 6000  # of the DNN; 0 keeps the GMM-HMMs
    species_weight: float = 1  # 0 trains the DNN on state labels alone, as the paper does


@dataclass(frozen=True)
class TrainedClass:
    repertoire: Repertoire
    description: list[Element]
    aligned: Aligned  # elements count within the class, and weights add up to the takes' shares


def _describe(
    segments: Segments, examples: Examples, labels: Ints, path: Ints, count: int, states: int
) -> list[Element]:
    segment = examples.segment
    cell = labels[segment] * states + path
    frame_ms = (segments.records["frames"] / np.diff(examples.offsets))[segment]
    hz = (examples.frames[:, KHZ] / SCALE[KHZ] + CENTRE[KHZ]) * 1000
    frames, hz, ms = (
        np.bincount(cell, w, count * states).reshape(count, states) for w in (None, hz, frame_ms)
    )
    uses = np.bincount(labels, minlength=count)
    return [
        Element(
            hz=(hz[e] / np.maximum(frames[e], 1)).astype(int).tolist(),
            state_ms=(ms[e] / max(uses[e], 1)).round(1).tolist(),
            share=round(float(uses[e] / uses.sum()), 4),
        )
        for e in range(count)
    ]


def train_class(
    all_takes: Sequence[Take],
    shares: np.ndarray,
    settings: TrackSettings,
    rng: np.random.Generator,
    elements: int | None,
) -> TrainedClass:
    """Finds the repertoire in the takes that have a share, and aligns their foreground segments to it."""
    own = np.flatnonzero(shares)
    takes, shares = [all_takes[index] for index in own.tolist()], shares[own]
    parts, outline, places, first = [], [], [], 0
    for take in takes:
        whole, chosen = take.segments(), np.sort(rng.permutation(take.foreground)[:MAX_TAKE_SEGMENTS])
        parts.append(whole.take(chosen))
        outline.append(outlines(whole, settings.frames))
        places.append(chosen + first)
        first += len(whole)
    counts = np.array([len(part) for part in parts])
    segments, weights = Segments.join(parts), np.repeat(shares / np.maximum(counts, 1), counts)
    scored, states = scored_frames(segments.records["frames"], settings.frames), settings.frames.states
    examples = Examples(
        frame_features(segments, scored.segment, scored.position, settings.frames), scored.offsets
    )

    # Elements are shapes of real notes, so the unchanged takes count for most.
    unchanged = np.repeat([take.number == 0 for take in takes], counts)
    priority = rng.exponential(size=len(weights)) / (weights * np.where(unchanged, 1, 0.02) + 1e-30)
    sample = np.sort(np.argsort(priority)[: min(settings.max_segments, max(unchanged.sum(), 200))])
    if elements is None:
        elements = int(np.clip(np.sqrt(unchanged.sum() / SEGMENTS_PER_SQUARED_ELEMENT), *ELEMENTS))
    repertoire = discover(
        examples.take(sample),
        rng,
        states=states,
        elements=elements,
        mixtures=settings.mixtures,
        general_mixtures=settings.general_mixtures,
        rounds=settings.rounds,
    )
    labels, path = repertoire.assign(examples)
    stays = np.bincount(scored.segment * states + path)
    rows = offsets_of(stays)[:-1] + rng.integers(stays)
    frames = network_inputs(segments, scored.segment[rows], scored.position[rows], settings.frames)
    aligned = Aligned(
        settings.frames,
        frames.astype(np.float16).reshape(len(segments), states, -1),
        labels,
        weights,
        np.repeat(np.arange(len(takes)), counts),
        np.repeat(own, counts),
        np.concatenate(places),
        np.concatenate(outline),
        np.concatenate([take.records["start"] + i * TAKE_SPACING_MS for i, take in enumerate(takes)]),
        np.concatenate([take.records["level_db"] for take in takes]),
    )
    description = _describe(segments, examples, labels, path, 1 + len(repertoire.elements), states)
    return TrainedClass(repertoire, description, aligned)


def transitions_of(classes: Sequence[TrainedClass]) -> np.ndarray:
    return np.concatenate(
        [b.transitions for c in classes for b in (c.repertoire.general, c.repertoire.elements)]
    )


def train_tracks(
    takes: Sequence[Take], labels: Ints, species: int, settings: TrackSettings, rng: np.random.Generator
) -> tuple[ElementModel, Aligned | None]:
    """The model, and what its DNN learnt from. Labels from `species` on are the backgrounds, if there are any."""
    shares, classes = take_shares(takes, labels, species), []
    for label in tqdm(range(min(labels.max() + 1, species + BACKGROUNDS)), "elements", disable=None):
        elements = settings.elements
        if elements is None and label >= species:
            elements = BACKGROUND_ELEMENTS[label - species]
        classes.append(train_class(takes, shares * (labels == label), settings, rng, elements))
    repertoires = [one.description for one in classes]
    if not settings.steps:
        banks = [
            Hmms.join([c.repertoire.general for c in classes]),
            Hmms.join([c.repertoire.elements for c in classes]),
        ]
        return ElementModel(
            settings.frames, None, None, [bank for bank in banks if len(bank)], repertoires
        ), None

    sizes, transitions = np.array([len(one) for one in repertoires]), transitions_of(classes)
    data = Aligned.join([one.aligned for one in classes], offsets_of(sizes))
    del classes  # a second copy of all the frames
    owners = np.repeat(np.arange(len(sizes)), sizes)
    network, context, head = train_network(data, owners, settings.steps, settings.species_weight, rng)
    return ElementModel(
        settings.frames, network, context, [Hmms(head[:, :, None], transitions)], repertoires
    ), data
