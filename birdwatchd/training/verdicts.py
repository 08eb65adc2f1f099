"""Learns from the verdicts in a state folder or a results folder. It needs only the base install."""

import math
from collections.abc import Container, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from birdwatchd.cells import plural
from birdwatchd.errors import UsageError
from birdwatchd.models import learnt
from birdwatchd.models.bundle import fingerprint, is_bundle, read_optional_part
from birdwatchd.models.lessons import Lessons
from birdwatchd.models.model import BUNDLED, Model, load_model
from birdwatchd.playback.sounds import model_of
from birdwatchd.store.queries import open_history
from birdwatchd.store.records import Row
from birdwatchd.training.lessons import FURTHER, Example, LessonFitter, examples_of
from birdwatchd.training.replacing import check_replaceable
from birdwatchd.training.trained import Trained

CHECKS = 5  # rounds of cross-validation
MOST_VERDICTS = 10_000  # the newest are read
MISSED_LOG_ODDS = -2  # of the species that a sound really was, which the bout does not keep
UNDO_PART, UNDO_STEPS = "undo", 3  # besides the one back to the base model


class Outcome(msgspec.Struct, frozen=True):
    accepted: bool
    verdicts: int  # that could be learnt from
    before: float | None  # the share of held-out verdicts with which the model agrees
    after: float | None
    summary: str


class _Step(msgspec.Struct, frozen=True):
    """A state of the bundle to go back to."""

    id: str
    lessons: Lessons | None
    status: learnt.Status | None


class _Verdict(NamedTuple):
    looks: list[Example]  # of the species that the model named, the surest first
    taught: list[Example]


class _Verdicts(msgspec.Struct):
    judged: list[_Verdict]  # the newest first
    inherited: list[Example]  # that the base model learnt elsewhere
    relearnt: set[str]  # the keys of the output's present examples that are from this folder
    unusable: int = 0

    def examples(self, without: Container[int] = ()) -> list[Example]:
        own = (one for at, verdict in enumerate(self.judged) if at not in without for one in verdict.taught)
        return [*own, *self.inherited]


def _model_of(folder: Path) -> Path:
    with open_history(folder) as history:
        return model_of(history, None) or BUNDLED


def _verdict(model: Model, row: Row, looks: list[Example]) -> _Verdict:
    """All of a wrong bout is wrong, but of a right one only the surest look is known to be the bird's."""
    taught = looks[:1] if row.verdict == "right" else [*looks]
    if row.verdict == "other" and (bird := model.called(row.scientific_name)):
        taught.append(
            looks[0]._replace(species=bird.scientific_name, right=True).at_log_odds(MISSED_LOG_ODDS)
        )
    return _Verdict(looks, taught)


def _read(folder: Path, model: Model, output: Path) -> _Verdicts:
    replaced = load_model(output).lessons if is_bundle(output) else None
    with open_history(folder) as history:

        def is_here(key: str) -> bool:
            return history.row(key.partition(FURTHER)[0]) is not None

        inherited = [one for one in examples_of(model) if not is_here(one.key)]
        found = _Verdicts([], inherited, set(filter(is_here, replaced.keys if replaced else ())))
        for row, packed in history.judged():
            if row.verdict == "unsure":
                continue
            if looks := Example.all_in(model, row.id, row.heard_as, packed, right=row.verdict == "right"):
                found.judged.append(_verdict(model, row, looks))
            else:
                found.unusable += 1
            if len(found.judged) == MOST_VERDICTS:
                break
    return found


def _agreed(model: Model, lessons: Lessons | None, verdicts: Iterable[_Verdict]) -> int:
    """How many of the bouts the model, with these lessons, reports if they are right and leaves out if wrong."""
    count = 0
    for looks, _ in verdicts:
        name = looks[0].species
        limit = model.species[model.index[name]].min_confidence
        log_odds = np.array([one.log_odds for one in looks])
        if lessons and name in lessons.species:
            log_odds += [lessons.shifts(one.embedding)[lessons.species.index(name)] for one in looks]
        # Rounding may have put a bout that just passed just under its limit.
        count += bool(log_odds.max() >= math.log(limit / (1 - limit)) - 0.01) == looks[0].right
    return count


def _held_out(model: Model, fitter: LessonFitter, found: _Verdicts) -> tuple[int, int]:
    """As `_agreed`: without this folder's verdicts, and then with all but the ones that are being tried."""
    judged, after = found.judged, 0
    # So that each round has its share of each species' right and wrong.
    order = sorted(
        range(len(judged)), key=lambda at: (judged[at].looks[0].species, judged[at].looks[0].right)
    )
    for part in range(min(CHECKS, len(judged))):
        tried = {*order[part::CHECKS]}
        after += _agreed(model, fitter.fit(found.examples(tried)), (judged[at] for at in tried))
    return _agreed(model, fitter.fit(found.inherited), judged), after


def _steps(output: Path, base: Model, origin: str) -> list[_Step]:
    """What `undo` can go back to once the output has been replaced, the base model first."""
    steps = read_optional_part(output, UNDO_PART, list[_Step]) if is_bundle(output) else None
    if steps and (old := load_model(output)).lessons and old.lessons.origin == origin:
        steps.append(_Step(old.id, old.lessons, read_optional_part(output, learnt.PART, learnt.Status)))
        return [steps[0], *steps[1:][-UNDO_STEPS:]]
    return [_Step(base.id, base.lessons, None)]


def learn(folder: Path, base: Path | None, output: Path | None = None) -> Outcome:
    """Writes `base`, with what the verdicts teach it, unless it would be worse. Raises BirdwatchError.

    By default the base is the model that made the folder, and the output is the
    folder's own learnt model, which a station there takes up by itself.
    """
    output, trained = output or folder / learnt.LEARNT_NAME, Trained.load(base or _model_of(folder))
    model = trained.model
    if not model.embedding_size:
        raise UsageError(f"model {model.id} cannot learn from verdicts, as its second look is not a network")
    found = _read(folder, model, output)
    # The folder's own file is only ever derived, and must follow the station to another model.
    if is_bundle(output) and not (output == folder / learnt.LEARNT_NAME and learnt.is_derived(output)):
        check_replaceable(output, model.species, trained, (), found.relearnt)
    count, notes = len(found.judged), ""
    if found.unusable:
        notes = (
            f" {plural(found.unusable, 'verdict')} could not be used: another model made those detections, or "
            "release 0.1.0, which kept nothing to learn from."
        )
    if not count:
        summary = f"Nothing was learnt: there is no verdict of right, wrong or another species to use.{notes}"
        return Outcome(False, 0, None, None, summary)

    fitter = LessonFitter(model, trained.exemplars)
    before, after = _held_out(model, fitter, found)
    figures = (
        f"On verdicts that were held out, the model agreed with {before:,} of {count:,} ({before / count:.0%}) "
        f"before learning, and with {after:,} ({after / count:.0%}) after."
    )
    if after < before:
        summary = (
            f"{figures} That is worse, so nothing was changed. Do some of the verdicts contradict others?"
        )
        return Outcome(False, count, before / count, after / count, summary + notes)
    lessons = fitter.fit(found.examples())
    assert lessons
    status = learnt.Status(count, datetime.now(UTC).replace(microsecond=0))
    parts = {learnt.PART: status, UNDO_PART: _steps(output, model, lessons.origin)}
    trained.having(replace(model, id=fingerprint(lessons), lessons=lessons)).save(output, **parts)
    summary = f"Learnt from {plural(count, 'verdict')}. {figures}{notes}"
    return Outcome(True, count, before / count, after / count, summary)


def undo(path: Path) -> str:
    """Takes back the last `learn` that wrote this bundle, and says what it is now. Raises UsageError."""
    steps = read_optional_part(path, UNDO_PART, list[_Step])
    if not steps:
        raise UsageError(f"{path} has learnt nothing from verdicts, so there is nothing to undo")
    trained, step = Trained.load(path), steps.pop()
    model = replace(trained.model, id=step.id, lessons=step.lessons)
    trained.having(model).save(path, **{learnt.PART: step.status, UNDO_PART: steps})
    if step.status:
        return f"Undone. It is back to what it learnt from {plural(step.status.verdicts, 'verdict')}."
    return "Undone. It is as it was before it learnt from verdicts."
