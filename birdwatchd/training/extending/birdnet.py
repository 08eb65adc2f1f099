"""Teaches species to the BirdNET bundle, with numpy alone: each gets a row in the last layer.

The row is a linear discriminant between the species' embeddings and all other sound. The user brings few
examples of the latter, so it is pieced together: from the rows of the species that are most alike, from made-up
songs, and from the user's own recordings at wrong speeds.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from msgspec.structs import replace
from tqdm import tqdm

from birdwatchd.audio.files import open_audio
from birdwatchd.corpus.manifest import Recording
from birdwatchd.errors import InputError
from birdwatchd.models.birdnet.look import (
    EMBEDDING,
    HEAD_ROWS,
    RATE,
    WINDOW_SAMPLES,
    BirdnetLook,
    without_noise,
)
from birdwatchd.models.bundle import Attachment
from birdwatchd.models.model import Model
from birdwatchd.models.species import Species
from birdwatchd.tracks.binding import Floats
from birdwatchd.training.data.babble import scene
from birdwatchd.training.data.folds import deal
from birdwatchd.training.extending.checks import CHECKS, Check, Judge, is_found
from birdwatchd.training.trained import Trained

log = logging.getLogger(__name__)

WINDOW_S, HOP_S = WINDOW_SAMPLES / RATE, 2
WINDOWS_OF_SPECIES, LEAST_WINDOWS, WINDOWS_OF_OTHER = 160, 8, 4  # the last two are of each recording
WRONG_SPEEDS = (0.55, -0.72, -1.4, 1.8)  # backwards if negative
BABBLES, MOST_CONTRASTS = 100, 400
# Logits: of a new species in sound at large and in its own mean window, and of BirdNET's in sound at large.
ABSENT_LOGIT, PRESENT_LOGIT, USUAL_LOGIT = -10, 6.5, -15
FEW_LOGITS = 8  # shared among the recordings: the fewer, the further a new one lies from their mean
CLAIM_LOGIT = 2  # a window counts as the species' from here on
RIVALS, RIVAL_WEIGHT, CONTRAST_WEIGHT, MEAN_RIDGE = 1000, 20, 0.5, 50
SHARE_OF_OTHER, MOST_SHARE_OF_OTHERS = (
    0.1,
    0.4,
)  # in the mean of all sound: of each species, or ten recordings


class _Heard(NamedTuple):
    """The embeddings of one recording."""

    windows: Floats
    distorted: Floats


def _windows(recording: Recording, most: int) -> Iterator[Floats]:
    """At RATE, spread over the recording or its labelled spans."""
    with open_audio(recording.path) as audio:
        seconds = sum(end - start for start, end in recording.spans) or audio.duration_s
        size, hop = (
            round(one * audio.rate) for one in (WINDOW_S, max(HOP_S, (seconds - WINDOW_S) / (most - 1)))
        )
        pending, start, count = np.empty(0, np.float32), 0, 0
        for block in audio.blocks_within(WINDOW_S, recording.spans):
            pending = np.concatenate([pending, np.nan_to_num(block, posinf=0, neginf=0)])
            while start + size <= len(pending):
                yield soxr.resample(pending[start : start + size], audio.rate, RATE)
                start, count = start + hop, count + 1
            if count >= most:
                return
            passed = max(min(start, len(pending) - size), 0)
            pending, start = pending[passed:], start - passed
        if len(pending) and (not count or len(pending) - start > size / 2):
            yield soxr.resample(pending[-size:], audio.rate, RATE)


def _embed(look: BirdnetLook, samples: Floats) -> Floats:
    return look.embed(look.draw(without_noise(np.ascontiguousarray(samples[:WINDOW_SAMPLES])))).mean(0)


def _hear(look: BirdnetLook, recording: Recording, most: int, distort: bool) -> _Heard:
    windows = [one for one in _windows(recording, most) if len(one) >= RATE // 10 and one.any()]
    if not windows:
        raise InputError(f"{recording.path}: it holds no sound")
    distorted = []
    for at, speed in enumerate(WRONG_SPEEDS if distort else ()):
        samples = soxr.resample(
            windows[at * len(windows) // len(WRONG_SPEEDS)], RATE * abs(speed), RATE, "LQ"
        )
        distorted.append(_embed(look, samples[:: 1 if speed > 0 else -1]))
    return _Heard(np.array([_embed(look, one) for one in windows]), np.array(distorted))


def _own_mean(heard: Sequence[_Heard], usual: Floats) -> Floats:
    """Of the half of each recording that is most like the rest: a label covers pauses and other birds too."""
    mean = np.mean([one.windows.mean(0) for one in heard], axis=0)
    for _ in range(2):
        ranked = (one.windows[np.argsort(one.windows @ (usual - mean))] for one in heard)
        mean = np.mean([windows[: max(len(windows) // 2, 1)].mean(0) for windows in ranked], axis=0)
    return mean


class _Rows:
    """Fits rows for the last layer."""

    def __init__(self, model: Model, seed: int) -> None:
        assert model.birdnet
        self._model, look = model, model.birdnet
        self._weights = np.concatenate([run.array() for run in look.head]) * look.head_scale[:, None]
        self._bias, self._mean_row = look.head_bias, self._weights.mean(0)
        self._babble = np.array([_embed(look, scene(BABBLES * seed + number)) for number in range(BABBLES)])
        # Nearest to a flat embedding, the one in which BirdNET finds none of its species.
        flat = np.full(EMBEDDING, self._babble.mean(), np.float32)
        gram = self._weights.T @ self._weights + MEAN_RIDGE * np.eye(EMBEDDING, dtype=np.float32)
        self._empty = flat + np.linalg.solve(
            gram, (USUAL_LOGIT - self._bias - self._weights @ flat) @ self._weights
        )

    def _fit(self, name: str, own: Sequence[_Heard], contrasts: list[Floats], usual: Floats) -> Floats:
        mean = _own_mean(own, usual)
        rivals = self._weights[np.argsort(-(self._weights @ mean + self._bias))[:RIVALS]] - self._mean_row
        rivals *= RIVAL_WEIGHT / np.sqrt(len(rivals)) / (np.linalg.norm(rivals, axis=1, keepdims=True) + 1e-9)
        spreads = np.concatenate(
            [rivals, *((some - usual) * (CONTRAST_WEIGHT / len(some) ** 0.5) for some in contrasts)]
        )
        direction = np.linalg.solve(spreads.T @ spreads + np.eye(EMBEDDING, dtype=np.float32), mean - usual)
        direction /= direction @ (mean - usual) + 1e-9
        weights, bias = np.zeros(EMBEDDING, np.float32), float(ABSENT_LOGIT)
        if (
            row := self._model.index.get(name)
        ) is not None:  # it keeps what it knows, and adds what it misses
            weights, bias = self._weights[row], self._bias[row]
        added = direction * max(PRESENT_LOGIT + FEW_LOGITS / max(len(own), 3) - weights @ mean - bias, 0)
        return np.concatenate([[bias - added @ usual], weights + added], dtype=np.float32)

    def fit(self, heard: dict[Recording, _Heard], targets: set[Recording]) -> dict[str, Floats]:
        """For each species of the targets, its bias and then its weights."""
        groups = defaultdict(list)
        for recording in heard:
            if recording in targets:
                groups[recording.species].append(heard[recording])
        rows = {}
        for name, own in groups.items():
            distorted = np.concatenate([one.distorted for group in groups.values() for one in group])
            usual, contrasts = (
                (self._empty + self._babble.mean(0) + distorted.mean(0)) / 3,
                [self._babble, distorted],
            )
            others = [one for one in heard if name != one.species and name not in one.background_species]
            if others:
                contrasts.append(np.concatenate([heard[one].windows for one in others]))
                kinds = len(groups) - 1 + len({*others} - targets) / 10
                usual += min(SHARE_OF_OTHER * kinds, MOST_SHARE_OF_OTHERS) * (contrasts[-1].mean(0) - usual)
            contrasts = [some[:: len(some) // MOST_CONTRASTS + 1] for some in contrasts]
            rows[name] = self._fit(name, own, contrasts, usual)
        return rows


def _with_rows(model: Model, rows: dict[str, Floats], birds: Sequence[Species]) -> Model:
    """New species follow the animals, before the sounds that are never reported."""
    look = model.birdnet
    assert look
    new = [bird for bird in birds[len(model.index) :] if bird.scientific_name in rows]
    end = look.birds + look.animals
    classes = [*look.classes[:end], *(bird.scientific_name for bird in new), *look.classes[end:]]
    head = np.concatenate([run.array() for run in look.head])
    head, scale, bias = (
        np.insert(part, [end] * len(new), 0, axis=0) for part in (head, look.head_scale, look.head_bias)
    )
    for name, row in rows.items():
        at = classes.index(name)
        scale[at], bias[at] = abs(row[1:]).max() / np.iinfo(np.int16).max or 1, row[0]
        head[at] = np.rint(row[1:] / scale[at])

    def with_names(names: Attachment) -> Attachment:
        lines = names.read().decode().split("\n")
        return Attachment.of("\n".join([*lines[:end], *(bird.common_name for bird in new), *lines[end:]]))

    taught = replace(
        look,
        classes=classes,
        animals=look.animals + len(new),
        added=look.added + len(new),
        taught=sorted({*look.taught, *rows}),
        names={language: with_names(names) for language, names in look.names.items()},
        head=[Attachment.of(head[first : first + HEAD_ROWS]) for first in range(0, len(head), HEAD_ROWS)],
        head_scale=scale,
        head_bias=bias,
    )
    return replace(model, look=taught)


def _check(
    model: Model,
    birds: Sequence[Species],
    fitter: _Rows,
    heard: dict[Recording, _Heard],
    targets: list[Recording],
) -> dict[str, Check]:
    """Precision is among these recordings, so a species that comes alone has none."""
    checks = {name: Check() for name in sorted({one.species for one in targets})}
    readable = {*targets} & {*heard}
    groups = [[one for one in targets if one.species == name and one in heard] for name in checks]
    dealt = [
        deal(group, CHECKS, lambda one: one.recordist)
        for group in (*groups, [one for one in heard if one not in readable])
    ]
    for part in range(CHECKS):
        held_out = {one: heard[one] for sets in dealt for one in sets[part]}
        rows = fitter.fit({one: heard[one] for one in heard if one not in held_out}, readable)
        trial = _with_rows(model, rows, birds)
        for name, row in rows.items():
            check, rivals = (
                checks[name],
                [one for one in held_out if name not in (one.species, *one.background_species)],
            )
            found = {one: is_found(trial, one) for one in held_out if one.species == name and one in readable}
            taken = [one for one in rivals if (heard[one].windows @ row[1:] + row[0]).max() > CLAIM_LOGIT]
            check.found |= found
            check.right, check.wrong = (
                check.right + sum(found.values()) * bool(rivals),
                check.wrong + len(taken),
            )
            check.rivals.update(one.species for one in taken if one.species in trial.index)
    return checks


def teach(
    base: Trained,
    birds: Sequence[Species],
    targets: list[Recording],
    others: list[Recording],
    judge: Judge,
    seed: int,
) -> tuple[Trained, set[Path]]:
    """Teaches the targets' species, but for those that `judge` fails. With the files that could not be read."""
    model, heard, unreadable = base.model, {}, set()
    assert model.birdnet
    names = [one.species for one in targets]
    wanted = [
        (one, max(WINDOWS_OF_SPECIES // names.count(one.species), LEAST_WINDOWS), True) for one in targets
    ]
    for recording, most, distort in tqdm(
        [*wanted, *((one, WINDOWS_OF_OTHER, False) for one in others if one not in targets)],
        "listening",
        disable=None,
    ):
        try:
            heard[recording] = _hear(model.birdnet, recording, most, distort)
        except InputError as error:
            log.error("%s", error)
            unreadable.add(recording.path)
    fitter = _Rows(model, seed)
    log.info("Checking on held-out recordings")
    passed = judge(_check(model, birds, fitter, heard, targets))
    rows = {name: row for name, row in fitter.fit(heard, {*targets}).items() if name in passed}
    return base.having(_with_rows(model, rows, birds)) if rows else base, unreadable
