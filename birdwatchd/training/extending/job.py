"""One run of `train` that builds on a model: what is new to it, what passes its check, and what is reported."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from birdwatchd.audio.files import open_audio
from birdwatchd.corpus.manifest import ANY_SPECIES, Recording
from birdwatchd.errors import InputError, UsageError
from birdwatchd.models.model import Model
from birdwatchd.models.species import Species
from birdwatchd.place import Location
from birdwatchd.training.data.met import is_learnt, is_met, with_met, without_copies
from birdwatchd.training.data.naming import Names
from birdwatchd.training.extending import birdnet
from birdwatchd.training.extending.checks import Check, is_found
from birdwatchd.training.extending.rejects import reject
from birdwatchd.training.replacing import check_replaceable
from birdwatchd.training.report import SpeciesReport, credits_of
from birdwatchd.training.trained import Trained

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    keep_listed: bool  # or else the base's species that were not asked for stay on only as the cohort
    location: Location | None
    cache: Path | None
    seed: int
    jobs: int
    output: Path


@dataclass
class Result:
    trained: Trained
    reports: list[SpeciesReport]
    unreadable: set[Path] = field(default_factory=set)


def names_of(base: Trained) -> Names:
    model = base.model
    return Names(model.species if model.birdnet else model.birds, base.provenance.strangers, model.called)


def _halves(one: Recording) -> Iterator[Recording]:
    """Of a species' only recording, so that each can be held out."""
    spans = one.spans
    if len(spans) < 2:
        with suppress(InputError), open_audio(one.path) as audio:
            start_s, end_s = spans[0] if spans else (0, audio.duration_s)
            spans = (start_s, (start_s + end_s) / 2), ((start_s + end_s) / 2, end_s)
    middle = len(spans) // 2
    yield from (replace(one, spans=part) for part in (spans[:middle], spans[middle:]) if part or not spans)


class _Examiner:
    """Judges the checks, and keeps a report of each."""

    def __init__(self, base: Trained, names: Names, given: dict[str, list[Recording]]) -> None:
        self._base, self._given = base, given
        self._common = {bird.scientific_name: bird.common_name for bird in names.birds}
        self.reports: dict[str, SpeciesReport] = {}

    def __call__(self, checks: dict[str, Check]) -> set[str]:
        self.reports = {name: self._report(name, check) for name, check in checks.items()}
        return {name for name, report in self.reports.items() if not report.failed}

    def _report(self, name: str, check: Check) -> SpeciesReport:
        model, provenance = self._base.model, self._base.provenance
        unmet = [one for one in check.found if not is_met(one, provenance.met)]
        before = {one: is_found(model, one) for one in unmet} if name in model.index else {}
        tried = {one.path for one in check.found}
        new = {one.path for one in self._given[name] if not is_learnt(one, provenance.met)}
        earlier = provenance.reports.get(name)
        return SpeciesReport(
            name=self._common[name],
            recordings=len(new & tried or new)
            + (earlier.recordings if earlier and not earlier.failed else 0),
            held_out=len({one.path for one in unmet}),
            recall=sum(check.found[one] for one in unmet) / len(unmet) if unmet else None,
            precision=check.precision if unmet else None,
            confused_with=[self._common[rival] for rival, _ in check.rivals.most_common(2)],
            tonal_share=check.tonal_share,
            failed=not check.passes(before),
        )


def _teach(
    base: Trained,
    birds: Sequence[Species],
    targets: list[Recording],
    others: list[Recording],
    judge: _Examiner,
    options: Options,
) -> tuple[Trained, set[Path]]:
    """With the files that could not be read."""
    if base.model.birdnet:
        return birdnet.teach(base, birds, targets, others, judge, options.seed)
    from birdwatchd.training.data.dataset import load_dataset
    from birdwatchd.training.data.takes import default_cache
    from birdwatchd.training.extending import layers

    cache, known = options.cache or default_cache(), len(base.model.birds)
    dataset = load_dataset(targets, others, birds, known, base.model.tracker, cache, options.jobs)
    return layers.teach(base, dataset, judge, seed=options.seed, jobs=options.jobs), dataset.unreadable


def _with_listed(model: Model, asked: set[str], keep_listed: bool) -> Model:
    names = (bird.scientific_name for bird in model.birds)
    unlisted = [name for name in names if name not in asked and (name in model.unlisted or not keep_listed)]
    return model if model.birdnet else replace(model, unlisted=unlisted)


def extend(
    base: Trained, sources: Sequence[Recording], backgrounds: Sequence[Recording], options: Options
) -> Result:
    names, met = names_of(base), base.provenance.met
    sources = without_copies(names.named(sources, add=True))
    others = [*(one for one in sources if not one.species), *names.named(backgrounds, add=False)]
    given = defaultdict(list)
    for one in sources:
        if one.species:
            given[one.species].append(one)
    listed = base.model.species if options.keep_listed else []
    check_replaceable(
        options.output,
        [*listed, *(bird for bird in names.birds if bird.scientific_name in given)],
        base,
        given,
    )
    known = {bird.scientific_name for bird in names.birds[: names.known]}
    learnt = {name for name in {*given} & known if all(is_learnt(one, met) for one in given[name])}
    for name in sorted(learnt):
        log.info("%s stays as it is: the model was trained on these recordings of it", name)

    trained, examiner, unreadable = base, _Examiner(base, names, given), set[Path]()
    if fresh := {name: own for name, own in given.items() if name not in learnt}:
        targets = [part for own in fresh.values() for part in (own if own[1:] else _halves(own[0]))]
        # What is only said not to be one species may be another of them.
        against = [
            one for one in others if one.not_species in ("", ANY_SPECIES) or {one.not_species} == {*fresh}
        ]
        trained, unreadable = _teach(base, names.birds, targets, against, examiner, options)
    passed = {name: report for name, report in examiner.reports.items() if not report.failed}
    used = [one for name in passed for one in given[name] if one.path not in unreadable]
    provenance = replace(
        trained.provenance,
        reports=base.provenance.reports | passed,
        credits=credits_of([*used, *others], base.provenance.credits),
        met=with_met(met, used),
    )
    asked = {*passed, *({*given} & known & (learnt | {*base.model.index}))}
    model = _with_listed(trained.model, asked, options.keep_listed)
    trained, examples = reject(
        trained.having(model, provenance), others, {*given}, options.location, unreadable
    )
    if not given and not examples:
        raise UsageError(
            "the model takes none of these sounds for a bird, so there is nothing to learn from them"
        )
    reports = {
        name: provenance.reports[name] for name in learnt if name in provenance.reports
    } | examiner.reports
    return Result(trained, [reports[name] for name in sorted(reports)], unreadable)
