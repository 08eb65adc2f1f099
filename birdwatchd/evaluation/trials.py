"""Runs the engine over labelled recordings."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np
from tqdm import tqdm

from birdwatchd.audio.files import open_audio
from birdwatchd.audio.times import recording_time
from birdwatchd.corpus.manifest import Recording
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.scope import EVERYWHERE, Scope
from birdwatchd.errors import InputError
from birdwatchd.evaluation.conditions import Condition, degrade, weather_by_fold
from birdwatchd.evaluation.metrics import Kind, Trial
from birdwatchd.models.model import Model, load_model
from birdwatchd.models.species import slug
from birdwatchd.place import Location

BLOCK_S = 10
LONGEST_DEGRADED_S = 1800  # a condition holds the whole recording in memory

Job = TypeVar("Job")
Result = TypeVar("Result")

cached_model = cache(load_model)  # once in each process


class Case(msgspec.Struct, frozen=True):
    """A recording to try, and how."""

    recording: Recording
    truth: Trial  # without the model's answers
    condition: Condition = "clean"
    weather: Sequence[Recording] = ()


def plan(model: Model, recordings: Sequence[Recording], condition: Condition = "clean") -> list[Case]:
    """Sorts the recordings into targets, strangers and non-bird audio. A condition applies to the birds."""
    found = model.look_up(
        {name for one in recordings for name in (one.species, *one.background_species) if name}
    )
    known = {
        slug(name): model.species[rows[0]].scientific_name for name, rows in found.items() if len(rows) == 1
    }
    birds = [one for one in recordings if one.species]
    weather = weather_by_fold(birds, recordings) if condition == "distant" else {}
    in_file = defaultdict(list)  # a file may be listed once for each species in it
    for one in birds:
        in_file[one.path].append(one.species)
    cases = []
    for one in recordings:
        kind: Kind = "target" if slug(one.species) in known else "stranger" if one.species else "non-bird"
        others = [*one.background_species, *(name for name in in_file[one.path] if name != one.species)]
        truth = Trial(
            kind=kind,
            species=known.get(slug(one.species), one.species),
            background_species=tuple(known.get(slug(name), name) for name in others),
            birds_possible=one.birds_possible,
            file=str(one.path),
        )
        cases.append(Case(one, truth, condition if one.species else "clean", weather.get(one.fold, ())))
    return cases


def run_cases(
    model: Path | None, cases: Sequence[Case], jobs: int, location: Location | None = None
) -> tuple[list[Trial], list[InputError]]:
    """The trials in the order of the cases, and the errors of the files that could not be read."""
    labels = frozenset(case.truth.species for case in cases)
    results = list(spread(partial(_attempt, model, location, labels), cases, jobs))
    return [r for r in results if isinstance(r, Trial)], [r for r in results if isinstance(r, InputError)]


def spread(work: Callable[[Job], Result], items: Sequence[Job], jobs: int) -> Iterator[Result]:
    """`map` over processes, with a progress bar."""
    progress = partial(tqdm, total=len(items), disable=None, leave=False)
    if min(jobs, len(items)) <= 1:
        yield from progress(map(work, items))
        return
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        yield from progress(pool.map(work, items))


def run_trial(
    model: Model,
    truth: Trial,
    rate: int,
    blocks: Iterable[np.ndarray],
    scope: Scope = EVERYWHERE,
    *,
    exact: bool = False,
) -> Trial:
    """The trial with what the model makes of this audio."""
    engine = Engine(model, rate, scope, ranking=True, exact=exact)
    detections = tuple((one.species.scientific_name, one.confidence) for one in engine.run(blocks))
    return msgspec.structs.replace(
        truth, seconds=engine.position_s, scores=engine.scores(), detections=detections
    )


def read_case(case: Case) -> tuple[np.ndarray, int]:
    """The whole recording under its condition, and its rate. The same file always gets the same noise."""
    with open_audio(case.recording.path) as audio:
        blocks, length = [np.zeros(0, np.float32)], 0
        for block in audio.blocks_within(BLOCK_S, case.recording.spans):
            length += len(block)
            if length > LONGEST_DEGRADED_S * audio.rate:
                raise InputError(
                    f"{case.recording.path}: a condition takes {LONGEST_DEGRADED_S // 60} minutes at most"
                )
            blocks.append(block)
        seed = zlib.crc32(bytes(Path(case.recording.path.name)))
        return degrade(np.concatenate(blocks), audio.rate, case.condition, case.weather, seed)


def in_blocks(samples: np.ndarray, rate: int) -> Iterator[np.ndarray]:
    return (samples[start : start + BLOCK_S * rate] for start in range(0, len(samples), BLOCK_S * rate))


def _attempt(
    path: Path | None, location: Location | None, labels: frozenset[str], case: Case
) -> Trial | InputError:
    model, file = cached_model(path), case.recording.path
    try:
        with open_audio(file) as audio:
            scope = Scope(location=location).for_recording(file, recording_time(file, audio))
            rate, blocks = audio.rate, audio.blocks_within(BLOCK_S, case.recording.spans)
            if case.condition != "clean":
                samples, rate = read_case(case)
                blocks = in_blocks(samples, rate)
            trial = run_trial(model, case.truth, rate, blocks, scope)
    except InputError as error:
        return error
    if model.birdnet:  # thousands of scores for each recording would swamp the results
        best = trial.best
        kept = {name: score for name, score in trial.scores.items() if name in labels or name == best}
        return msgspec.structs.replace(trial, scores=kept)
    return trial
