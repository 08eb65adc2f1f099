"""The recordings of one training run, as labelled takes."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from birdwatchd.corpus.manifest import Recording
from birdwatchd.errors import UsageError
from birdwatchd.models.species import Species
from birdwatchd.tracks.binding import Ints
from birdwatchd.tracks.tracker import TrackerSettings
from birdwatchd.training.data.naming import Names
from birdwatchd.training.data.takes import Take, load_takes

MAX_SPECIES = 500
FEW_RECORDINGS = 30  # a species with no more gets more takes of each
TAKES, TAKES_OF_FEW, TAKES_OF_SYNTHETIC = 3, 5, 2
MIN_SEGMENTS = 10  # of a species, in all its recordings


@dataclass(frozen=True)
class Dataset:
    """Labels index `birds`. The next label is of the other birds, and the one after it of all other sounds."""

    birds: list[Species]
    takes: list[Take]
    labels: Ints
    wanted: frozenset[int] = frozenset()  # the birds that were asked for, rather than met in a background
    unreadable: int = 0  # recordings that were left out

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
        counted = Counter(self.recordings.values())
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
        groups: dict[int, dict[str, list[Recording]]] = defaultdict(lambda: defaultdict(list))
        for take, label in zip(self.takes, self.labels.tolist(), strict=True):
            if take.number == 0 and (len(take.foreground) or label >= len(self.birds)):
                one = take.recording
                key = one.species if label == len(self.birds) else one.recordist if one.species else ""
                groups[label][key or one.path.name].append(one)
        sets: list[set[Recording]] = [set() for _ in range(parts)]
        for label, by_key in groups.items():
            bundles = [by_key[key] for key in sorted(by_key, key=lambda key: zlib.crc32(key.encode()))]
            if len(bundles) == 1:
                bundles = [[one] for one in bundles[0]] if label < len(self.birds) else []
            sizes = [0] * parts
            for bundle in sorted(bundles if len(bundles) > 1 else [], key=len, reverse=True):
                smallest = sizes.index(min(sizes))
                sets[smallest].update(bundle)
                sizes[smallest] += len(bundle)
        return sets


def load_dataset(
    targets: Sequence[Recording],
    backgrounds: Sequence[Recording],
    names: Names,
    tracker: TrackerSettings,
    cache: Path,
    jobs: int,
) -> Dataset:
    """Adds the targets' birds to `names`. A background recording of one of its birds counts as that bird's."""
    known = len(names.birds)
    added = {one: names.add(one) for one in sorted(targets, key=lambda one: one.species)}
    labels, birds = {one: added[one] for one in targets}, names.birds
    if len(birds) > MAX_SPECIES:
        raise UsageError(f"a model holds {MAX_SPECIES} species at most, and this would have {len(birds)}")
    for one in backgrounds:
        if (label := names.find(one)) is None:
            labels[one] = len(birds) + (not one.species)
        else:
            labels[replace(one, species=birds[label].scientific_name)] = label
    counts = Counter(labels.values())

    def takes_of(one: Recording) -> int:
        if one.synthetic:
            return TAKES_OF_SYNTHETIC
        if counts[labels[one]] <= FEW_RECORDINGS:
            return TAKES_OF_FEW if one.species else TAKES
        return TAKES if one.species else 1

    takes, errors = load_takes([(one, takes_of(one)) for one in labels], tracker, cache, jobs)
    take_labels = np.array([labels[take.recording] for take in takes], np.int64)
    dataset = Dataset(birds, takes, take_labels, frozenset(added.values()), len(errors))
    segments = np.bincount(dataset.labels, [len(t.foreground) * (t.number == 0) for t in takes], len(birds))
    if mute := [birds[n].scientific_name for n in range(known, len(birds)) if segments[n] < MIN_SEGMENTS]:
        raise UsageError(
            f"hardly a tonal note was found between {tracker.low_hz:.0f} and {tracker.high_hz:.0f} Hz in the "
            f"recordings of {', '.join(mute)}. Add clearer ones, or leave the species out: this method cannot "
            "learn hoots, croaks or drumming."
        )
    return dataset
