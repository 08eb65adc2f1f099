"""What training tells the user about each species, and the card that travels with the model."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from birdwatchd.corpus.manifest import Recording
from birdwatchd.evaluation.metrics import NO_SCORE, Metrics
from birdwatchd.models.looks.spectrogram import HOP
from birdwatchd.models.model import Model
from birdwatchd.tracks import RATE

if TYPE_CHECKING:  # it needs the `train` extra
    from birdwatchd.training.data.dataset import Dataset

MIN_TONAL_SHARE = 0.025  # of a recording's time, in segments of the foreground
ENOUGH_RECORDINGS, ENOUGH_RECALL = 15, 0.5
TAUGHT = "\n## Taught since\n"  # in the card of a BirdNET bundle


class SpeciesReport(msgspec.Struct, frozen=True):
    """Recall and precision are of recordings that were held out, and None if there were too few."""

    name: str
    recordings: int
    held_out: int
    recall: float | None
    precision: float | None
    confused_with: list[str]
    tonal_share: float | None = None  # None for BirdNET, which needs no notes
    failed: bool = False  # its check, and so was not taught

    @property
    def advice(self) -> str:
        verdict, is_weak = "NOT TAUGHT: " * self.failed, self.failed or (self.recall or 0) < ENOUGH_RECALL
        if is_weak and self.tonal_share is not None and self.tonal_share < MIN_TONAL_SHARE:
            return f"{verdict}not tonal enough for this method"
        if is_weak or self.recordings < ENOUGH_RECORDINGS:
            return f"{verdict}needs more recordings, by other recordists"
        return "ready"


class Provenance(msgspec.Struct, frozen=True):
    reports: dict[str, SpeciesReport]  # by scientific name
    credits: dict[str, list[str]]  # the recordists under each licence
    strangers: dict[str, str] = {}  # the common names of the other birds, by scientific name
    met: dict[str, list[int]] = {}  # see data/met.py


def tonal_shares(dataset: "Dataset") -> dict[int, float]:
    """For each label, the share of a typical recording's time that its clear notes fill."""
    tonal = defaultdict(list)
    for take, label in zip(dataset.takes, dataset.labels.tolist(), strict=True):
        if take.number == 0 and len(take.codes):
            seconds = len(take.codes) * HOP / RATE
            tonal[label].append(take.records["frames"][take.foreground].sum() / 1000 / seconds)
    return {label: round(float(np.median(shares)), 3) for label, shares in tonal.items()}


def species_reports(dataset: "Dataset", metrics: Metrics) -> dict[str, SpeciesReport]:
    """For the birds that have recordings in the dataset."""
    common, tonal = {bird.scientific_name: bird.common_name for bird in dataset.birds}, tonal_shares(dataset)
    reports = {}
    for label, (bird, count) in enumerate(zip(dataset.birds, dataset.counts, strict=True)):
        if count:
            own = metrics.species[bird.scientific_name]
            reports[bird.scientific_name] = SpeciesReport(
                name=bird.common_name,
                recordings=count,
                held_out=own.recordings,
                recall=None if own.recall is None else own.recall.value,
                precision=None if own.precision is None else own.precision.value,
                confused_with=[common[name] for name in own.confused_with if name != NO_SCORE][:2],
                tonal_share=tonal.get(label, 0),
            )
    return reports


def credits_of(recordings: Iterable[Recording], earlier: dict[str, list[str]]) -> dict[str, list[str]]:
    names = defaultdict(set, {licence: set(people) for licence, people in earlier.items()})
    for one in recordings:
        if one.recordist:
            names[one.licence or "no licence given"].add(one.recordist)
    return {
        licence: sorted(names[licence], key=lambda name: (name.casefold(), name)) for licence in sorted(names)
    }


def format_reports(reports: Iterable[SpeciesReport]) -> str:
    def percent(share: float | None) -> str:
        return "-" if share is None else f"{share:.0%}"

    rows: list[Sequence[str]] = [
        ("Species", "Recordings", "Held out", "Recall", "Precision", "Confused with", "Advice")
    ]
    rows += [
        (
            r.name,
            str(r.recordings),
            str(r.held_out),
            percent(r.recall),
            percent(r.precision if r.recall else None),  # of no finds, it would say nothing
            ", ".join(r.confused_with) or "-",
            r.advice,
        )
        for r in reports
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def format_card(model: Model, provenance: Provenance, birdnet_card: str = "") -> str:
    reports = [provenance.reports[name] for name in model.index if name in provenance.reports]
    credits = "".join(
        f"\n### {licence}\n\n{'; '.join(names)}\n" for licence, names in provenance.credits.items()
    )
    card = (
        f"{birdnet_card.replace('{id}', model.id)}{TAUGHT}"
        if birdnet_card
        else f"# birdwatchd model {model.id}\n"
    )
    if reports:
        card += "\nRecall and precision are estimates from recordings that were held out during training.\n"
        card += f"\n```\n{format_reports(reports)}\n```\n"
    if model.lessons:
        card += f"\n{len(model.lessons.keys)} examples correct it, from verdicts or sounds to reject.\n"
    if credits:
        card += "\n## Credits\n\nThe model was made from recordings by these people, and carries their licences.\n"
    return card + credits
