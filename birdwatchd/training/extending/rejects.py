"""Teaches a model the sounds that it must not report. It changes only where it took them for a bird."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from tqdm import tqdm

from birdwatchd.audio.files import open_audio
from birdwatchd.corpus.manifest import ANY_SPECIES, Recording
from birdwatchd.detection.candidates import Candidate
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.scope import Scope
from birdwatchd.errors import InputError
from birdwatchd.models.model import Model
from birdwatchd.place import Location
from birdwatchd.training.data.met import digest_of
from birdwatchd.training.extending.checks import BLOCK_S
from birdwatchd.training.lessons import RECORDED, Example, LessonFitter, examples_of
from birdwatchd.training.trained import Trained

log = logging.getLogger(__name__)

LEAST_CONFIDENCE = 0.2  # a likeness so slight today may pass the limit on another day
MOST_EXAMPLES = 20  # of one species in one recording: the surest


def _is_false(name: str, one: Recording, taught: Collection[str], model: Model) -> bool:
    """Whether a detection of this species in the recording is known to be wrong."""
    if name == one.species or name in one.background_species:
        return False
    if one.not_species not in ("", ANY_SPECIES):
        return name == one.not_species
    return name in taught or not (one.birds_possible or one.species in model.index)


def _examples(
    model: Model, one: Recording, taught: Collection[str], location: Location | None
) -> Iterator[Example]:
    heard = defaultdict(list)

    def note(candidate: Candidate) -> None:
        if candidate.confidence >= LEAST_CONFIDENCE:
            trace = np.asarray(candidate.embedding, "<f2").tobytes()
            heard[candidate.species].append((candidate.confidence, candidate.at_ms, trace))

    with open_audio(one.path) as audio:
        engine = Engine(model, audio.rate, Scope(location=location))
        engine.on_candidate = note
        list(engine.run(audio.blocks_within(BLOCK_S, one.spans)))
    for row, candidates in heard.items():
        if _is_false(name := model.species[row].scientific_name, one, taught, model):
            for _, at_ms, trace in sorted(candidates, reverse=True)[:MOST_EXAMPLES]:
                key = f"{RECORDED}{digest_of(one.path)[:12]} {at_ms}"
                yield from Example.all_in(model, key, name, trace, right=False)


def reject(
    trained: Trained,
    recordings: Sequence[Recording],
    taught: Collection[str],
    location: Location | None,
    unreadable: set[Path],
) -> tuple[Trained, int]:
    """With the number of false candidates that it learnt from. Adds to `unreadable`."""
    model = trained.model
    untaught, examples = replace(model, lessons=None), list[Example]()
    for one in tqdm(
        [one for one in recordings if one.path not in unreadable], "sounds to reject", disable=None
    ):
        try:
            examples += _examples(untaught, one, taught, location)
        except InputError as error:
            log.error("%s", error)
            unreadable.add(one.path)
    if not examples:
        return trained, 0
    names = sorted({model.species[model.index[one.species]].common_name for one in examples})
    log.info("Sounds to reject were like %s, and no longer count as such", ", ".join(names))
    lessons = LessonFitter(model, trained.exemplars).fit([*examples, *examples_of(model)])
    return trained.having(replace(model, lessons=lessons)), len(examples)
