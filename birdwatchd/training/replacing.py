"""Keeps a new bundle from erasing what the old one at its path was taught."""

from collections.abc import Collection, Iterable
from pathlib import Path

from birdwatchd.errors import UsageError
from birdwatchd.models.bundle import is_bundle
from birdwatchd.models.model import Model
from birdwatchd.models.species import Species
from birdwatchd.training.trained import Trained

SHOWN = 3


def _taught(model: Model) -> set[str]:
    """The species that `train --extend` has added or changed."""
    if model.birdnet:
        return {*model.birdnet.taught}
    birds = (bird for one in model.generations[:-1] for bird in one.answers)
    return {model.birds[bird].scientific_name for bird in birds} & {*model.index}


def check_replaceable(
    path: Path,
    species: Iterable[Species],
    base: Trained | None = None,
    given: Collection[str] | None = None,
    relearnt: Collection[str] = (),
) -> None:
    """Raises UsageError unless a model of these species, built on `base`, has all that the one at `path` has.

    `given` are the species that are taught anew, by default all, and `relearnt` the keys of such corrections.
    """
    if not is_bundle(path):
        return
    old, kept = Trained.load(path), {one.scientific_name for one in species}
    if base and old.model.id == base.model.id and kept >= {*old.model.index}:
        return
    lost = {*old.model.index} - kept
    for name in _taught(old.model):
        is_in_base = base and base.provenance.reports.get(name) == old.provenance.reports.get(name)
        if not is_in_base and not (name in given if given is not None else not old.model.birdnet):
            lost.add(name)
    names = sorted(old.model.species[old.model.index[name]].common_name for name in lost)
    losses = [*names[:SHOWN], *([f"{len(names) - SHOWN:,} more species"] * (len(names) > SHOWN))]
    if old.model.lessons:
        inherited = base.model.lessons.keys if base and base.model.lessons else []
        losses += ["its corrections"] * bool({*old.model.lessons.keys} - {*inherited, *relearnt})
    if losses:
        raise UsageError(
            f"replacing {path} would lose {', '.join(losses)}. To add to it, use `train --extend` with no other "
            "--model. To start afresh, delete it or choose another name."
        )
