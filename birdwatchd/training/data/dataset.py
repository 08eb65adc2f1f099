"""The recordings of one training run, as labelled takes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from birdwatchd.corpus.manifest import Recording
from birdwatchd.errors import UsageError
from birdwatchd.models.species import Species
from birdwatchd.tracks.binding import Ints
from birdwatchd.tracks.tracker import TrackerSettings
from birdwatchd.training.data.band import is_too_low
from birdwatchd.training.data.folds import deal
from birdwatchd.training.data.takes import Take, load_takes

MAX_SPECIES = 500
FEW_RECORDINGS = 30  # a species with no more gets more takes of each
TAKES, TAKES_OF_FEW, TAKES_OF_SYNTHETIC = 3, 5, 2
MIN_SEGMENTS = 10  # of a species, in all its recordings
USE_BIRDNET = (
    "A light model cannot learn hoots, croaks or drumming: leave the species out, or teach the BirdNET bundle "
    "with --extend --model birdnet.model"
)


@dataclass(frozen=True)
class Dataset:
    """Labels index `birds`. The next label is of the other birds, and the one after it of all other sounds."""

    birds: list[Species]
    takes: list[Take]
    labels: Ints
    wanted: frozenset[int] = frozenset()  # the birds that were asked for, rather than met in a background
    unreadable: set[Path] = field(default_factory=set)  # and so left out

    def where(self, keep: Sequence[bool] | np.ndarray) -> "Dataset":
        chosen = np.flatnonzero(keep)
        return Dataset(self.birds, [self.takes[i] for i in chosen], self.labels[chosen])

    def without(self, recordings: Collection[Recording]) -> "Dataset":
        return self.where([take.recording not in recordings for take in self.takes])

    @property
    def recordings(self) -> dict[Recording, int]:
        """With their labels."""
        return {take.recording: label for take, label in zip(self.takes, self.labels.tolist(), strict=True)}

    @property
    def counts(self) -> list[int]:
        """Recordings of each bird."""
        counted = Counter(label for _, label in {(one.path, label) for one, label in self.recordings.items()})
        return [counted[label] for label in range(len(self.birds))]

    @property
    def strangers(self) -> dict[str, str]:
        """The other birds' common names, by scientific name."""
        others = (one for one, label in self.recordings.items() if label == len(self.birds))
        return dict(sorted((one.species, one.common_name) for one in others))

    def split(self, parts: int) -> list[set[Recording]]:
        """Disjoint sets, each of about one in `parts` of every class, and never the whole of a class.

        One recordist's recordings of a species stay together, and so do those of a stranger, as a bird that
        has been heard before is far easier than a new one.
        """
        classes = defaultdict(list)
        for take, label in zip(self.takes, self.labels.tolist(), strict=True):
            if take.number == 0 and (len(take.foreground) or label >= len(self.birds)):
                classes[label].append(take.recording)

        def key(label: int, one: Recording) -> str:
            return one.species if label == len(self.birds) else one.recordist if one.species else ""

        dealt = [
            deal(own, parts, partial(key, label), may_part=label < len(self.birds))
            for label, own in classes.items()
        ]
        return [{one for sets in dealt for one in sets[part]} for part in range(parts)]


def load_dataset(
    targets: Sequence[Recording],
    backgrounds: Sequence[Recording],
    birds: Sequence[Species],
    known: int,
    tracker: TrackerSettings,
    cache: Path,
    jobs: int,
) -> Dataset:
    """The recordings go by the names of `birds`, of which the model has the first `known` already.

    A background recording of one of the birds counts as that bird's.
    """
    if len(birds) > MAX_SPECIES:
        raise UsageError(f"a model holds {MAX_SPECIES} species at most, and this would have {len(birds)}")
    index = {bird.scientific_name: label for label, bird in enumerate(birds)}
    labels = {one: index.get(one.species, len(birds) + (not one.species)) for one in [*targets, *backgrounds]}
    wanted = frozenset(labels[one] for one in targets)
    new = [label for label in sorted(wanted) if label >= known]
    counts = Counter(labels.values())

    def takes_of(one: Recording) -> int:
        if one.synthetic:
            return TAKES_OF_SYNTHETIC
        if counts[labels[one]] <= FEW_RECORDINGS:
            return TAKES_OF_FEW if one.species else TAKES
        return TAKES if one.species else 1

    takes, unreadable = load_takes([(one, takes_of(one)) for one in labels], tracker, cache, jobs)
    take_labels = np.array([labels[take.recording] for take in takes], np.int64)
    dataset = Dataset(list(birds), takes, take_labels, wanted, unreadable)
    segments = np.bincount(dataset.labels, [len(t.foreground) * (t.number == 0) for t in takes], len(birds))
    band = f"{tracker.low_hz:.0f} and {tracker.high_hz:.0f} Hz"
    for label in new:
        name, own = birds[label].scientific_name, [one for one in targets if labels[one] == label]
        if segments[label] < MIN_SEGMENTS:
            raise UsageError(
                f"hardly a tonal note was found between {band} in the recordings of {name}. {USE_BIRDNET}"
            )
        if is_too_low(own, tracker.low_hz):
            raise UsageError(
                f"the voice of {name} lies under the band between {band}, so the birds behind it would be "
                f"learnt in its place. {USE_BIRDNET}"
            )
    return dataset
