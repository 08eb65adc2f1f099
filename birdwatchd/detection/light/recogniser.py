"""From phrases to candidates, and to a ranking of a whole recording."""

import math
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from birdwatchd.detection.candidates import (
    NOTE_RANGE_DB,
    Candidate,
    Evidence,
    Extent,
    Wanted,
    confidence_of,
    extent_of,
)
from birdwatchd.detection.intake import Piece
from birdwatchd.detection.light.claims import Claims
from birdwatchd.detection.light.history import History
from birdwatchd.detection.light.phrases import Phrase, PhraseScorer
from birdwatchd.detection.light.singers import Singer, Singers, fuse
from birdwatchd.detection.scores import log_softmax
from birdwatchd.detection.sounds import join_sounds
from birdwatchd.models.lessons import trace_of
from birdwatchd.models.model import Model
from birdwatchd.tracks.binding import Floats

# The second look speaks for every segment of a phrase. This keeps noise and other singers out of the notes.
MIN_NOTE_POSTERIOR = math.log(0.05)
LOUDNESS_DB = 30  # a segment so much louder counts ten times: the subject of a recording is the nearest bird
PHRASE_FLOOR = 0.03  # the least that one phrase says for a class
SHARPNESS = 2  # a recording says more than its average phrase, but far less than their sum
BACKGROUND_PRIOR = 0.01  # whoever asks for a ranking expects a known bird


class MeanPosterior:
    """Log odds of each species against the others, from its mean log posterior: one scale for all files."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._total, self._weight = np.zeros(len(model.elements.repertoires)), 0.0
        self._shifts = np.zeros(len(model.species))

    def add(self, phrase: Phrase) -> None:
        if phrase.look is not None:
            weights = phrase.weights * 10 ** (phrase.sounds["level_db"].astype(float) / LOUDNESS_DB)
            posterior = np.exp(log_softmax(weights @ fuse(phrase, self._model.calibration) / weights.sum()))
            self._total += weights.sum() * np.log(posterior + PHRASE_FLOOR)
            self._weight += weights.sum()
            if self._model.lessons:
                self._shifts += weights.sum() * self._model.shifts(phrase.embedding)

    def scores(self) -> Floats | None:
        if not self._weight:
            return None
        scores, backgrounds = np.split(SHARPNESS * self._total / self._weight, [len(self._model.birds)])
        others = np.exp(scores) @ (1 - np.eye(len(scores))) + np.exp(backgrounds).sum() * BACKGROUND_PRIOR
        return (scores - np.log(others))[
            list(self._model.element_classes.values())
        ] + self._shifts / self._weight


class LightRecogniser:
    def __init__(self, model: Model, ranking: MeanPosterior | None = None, exact: bool = False) -> None:
        self._model, self._ranking = model, ranking
        self._scorer, self._claims = PhraseScorer(model, exact=exact), Claims()
        self._singers = [Singers(model.calibration) for _ in model.generations]
        self._histories = [History() for _ in model.generations]
        self._rows = [
            {bird: row for row, bird in model.element_classes.items() if bird in generation.answers}
            for generation in model.generations
        ]
        self.known_ms = 0

    def listen_for(self, shares: Floats) -> None:
        """Every class stays in the cohort, and none is weighed."""

    def process(self, piece: Piece, wanted: Wanted) -> Iterator[Candidate]:
        for history in self._histories:
            history.forget(self.known_ms)
        yield from self.judge(self._scorer.process(piece), wanted, piece.last)
        yield from self._claims.release(self._scorer.known_ms)
        self.known_ms = self._claims.settled(max(self.known_ms, self._scorer.known_ms))

    def judge(self, phrases: Iterable[Phrase], wanted: Wanted, last: bool = True) -> Iterator[Candidate]:
        for phrase in phrases:
            yield from self._claims.release(phrase.end_ms - 1)
            self.known_ms = phrase.end_ms
            if self._ranking:
                self._ranking.add(phrase)
            for generation, scored in enumerate((phrase, *phrase.earlier)):
                self._histories[generation].phrases.append(scored)
                self._propose(generation, scored, wanted)
            yield from self._claims.release(phrase.end_ms)
        if last:
            yield from self._claims.release(math.inf)

    def _propose(self, generation: int, phrase: Phrase, wanted: Wanted) -> None:
        model, rows = self._model, self._rows[generation]
        claims = generation < len(self._rows) - 1  # whether or not its birds are wanted
        for one in self._singers[generation].add(
            phrase, lambda bird: bird in rows and (claims or wanted(rows[bird]))
        ):
            if self._claims.is_taken(one, generation):
                continue
            row = rows[one.bird]
            untaught = float(one.cues @ model.calibration.cue_weights) + model.calibration.offsets[one.bird]
            shift = float(model.shifts(phrase.embedding)[row]) if model.lessons else 0
            confidence = confidence_of(untaught + shift)
            if claims:
                self._claims.claim(one, generation, confidence, model.species[row].min_confidence)
            if wanted(row):
                extent, trace = (
                    partial(self._extent, one),
                    trace_of(phrase.embedding, untaught, model.network_mark),
                )
                candidate = Candidate(row, phrase.end_ms, confidence, one.score, one.cues, extent, trace)
                self._claims.offer(candidate, one, generation)

    def _extent(self, singer: Singer, _sure: bool) -> Extent:
        sounds = join_sounds([one.sounds for one in singer.phrases])
        fitting = np.concatenate([one.tracks[:, singer.bird] for one in singer.phrases]) > MIN_NOTE_POSTERIOR
        own = singer.own & fitting if (singer.own & fitting).any() else singer.own
        own = own & (sounds["level_db"] > sounds["level_db"][own].max() - NOTE_RANGE_DB)
        elements = np.concatenate([one.elements[:, singer.bird] for one in singer.phrases])
        return extent_of(sounds[own], elements[own].tolist())

    def evidence(self, species: int, now_ms: int, anchor: Extent) -> Evidence:
        bird = self._model.element_classes[species]
        (history,) = (one for one, rows in zip(self._histories, self._rows, strict=True) if bird in rows)
        return history.evidence(bird, now_ms)
