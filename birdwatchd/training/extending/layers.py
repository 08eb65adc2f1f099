"""Teaches species to a light model. It needs the `train` extra.

The networks' trunks stay as they are. New last layers learn the examples against the bundle's exemplars, and
decide the taught species alone: the old ones are kept for the rest.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from msgspec.structs import replace

from birdwatchd.errors import UsageError
from birdwatchd.evaluation.metrics import NO_SCORE
from birdwatchd.models.elements.hmms import Hmms
from birdwatchd.models.elements.scoring import BACKGROUNDS, ElementModel
from birdwatchd.models.looks.small import NetworkLook
from birdwatchd.models.model import Layers, Model
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.training.calibration import score_recordings, trials
from birdwatchd.training.data.dataset import Dataset
from birdwatchd.training.data.sampling import take_shares
from birdwatchd.training.elements import element_network
from birdwatchd.training.elements.aligned import Aligned
from birdwatchd.training.elements.tracks import TrackSettings, train_class, transitions_of
from birdwatchd.training.exemplars import draw_exemplars
from birdwatchd.training.extending.checks import CHECKS, Check, Judge
from birdwatchd.training.looks import look_network
from birdwatchd.training.memory import Exemplars
from birdwatchd.training.networks import Params, optimise
from birdwatchd.training.report import tonal_shares
from birdwatchd.training.trained import Trained

log = logging.getLogger(__name__)

OVERSAMPLING = 4  # the heads learn from so many times the examples that the bundle keeps
LOOK_STEPS, LOOK_BATCH, LOOK_RATE = 1200, 256, 5e-2
TRACK_STEPS, TRACK_RATE = 400, 1e-2
NEW_WEIGHT = 1.5  # of a new class, beside an average old one: the trunks have not learnt to tell it apart


@dataclass(frozen=True)
class _Widened:
    """The base model with room for what is new, and the exemplars in its numbering."""

    elements: ElementModel
    look: NetworkLook
    exemplars: Exemplars
    aligned: Aligned
    free_elements: np.ndarray  # masks of what may learn
    free_columns: np.ndarray


def _widen_look(look: NetworkLook, old_birds: int, dataset: Dataset) -> tuple[NetworkLook, Ints]:
    """With the new column of each old one. A stranger that has become a species hands over its column."""
    birds = [bird.scientific_name for bird in dataset.birds]
    # The class of other birds needs a column even when no stranger is left.
    strangers = sorted({*look.strangers, *dataset.strangers} - {*birds}) or [""]
    column = {name: index for index, name in enumerate([*birds, *strangers])}
    moved = np.array(
        [*range(old_birds), *(column[name] for name in look.strangers), len(birds) + len(strangers)]
    )
    head = np.zeros((len(look.head), moved[-1] + 1), np.float32)
    head[:, moved] = look.head
    return NetworkLook(look.trunk, head, strangers), moved


def _widen(base: Model, exemplars: Exemplars, dataset: Dataset, rng: np.random.Generator) -> _Widened:
    assert isinstance(base.look, NetworkLook)
    old, old_birds, birds = base.elements, len(base.birds), len(dataset.birds)
    shares, settings = take_shares(dataset.takes, dataset.labels, birds), TrackSettings(frames=old.settings)
    banks: list[Hmms] = []
    repertoires, parts, firsts = [], [], []
    moved_elements: list[int] = []
    for label in range(birds + BACKGROUNDS):
        repertoire, count = [], sum(map(len, banks))
        if not old_birds <= label < birds:
            was = label if label < old_birds else label - birds + old_birds
            own = slice(old.first[was], old.first[was + 1])
            banks.append(Hmms(old.banks[0].emissions[own], old.banks[0].transitions[own]))
            repertoire = old.repertoires[was]
            moved_elements += range(count, count + len(repertoire))
        if (own_shares := shares * (dataset.labels == label)).any():
            new = train_class(dataset.takes, own_shares / own_shares.sum(), settings, rng, None)
            head = element_network.initial_head(len(new.description), old.settings.states, rng)
            banks.append(Hmms(head[:, :, None], transitions_of([new])))
            parts.append(new.aligned)
            firsts.append(count + len(repertoire))
            halves = 2 if repertoire else 1
            repertoire = [replace(one, share=one.share / halves) for one in [*repertoire, *new.description]]
        repertoires.append(repertoire)
    if not parts:
        raise UsageError("these recordings hold no tonal sound, so there is nothing to learn from them")
    elements = replace(old, banks=[Hmms.join(banks)], repertoires=repertoires)
    look, moved_columns = _widen_look(base.look, old_birds, dataset)
    exemplars = replace(
        exemplars,
        window_columns=moved_columns[exemplars.window_columns],
        bout_columns=moved_columns[exemplars.bout_columns],
        bout_elements=np.array(moved_elements)[exemplars.bout_elements],
    )
    # Bouts of a former stranger are aligned to the background's elements, which must now unlearn them.
    exemplars = exemplars.where(
        np.s_[:], (exemplars.bout_columns < old_birds) | (exemplars.bout_columns >= birds)
    )
    free_elements = np.arange(elements.first[-1]) >= elements.first[birds]
    free_elements[np.setdiff1d(np.arange(len(free_elements)), moved_elements)] = True
    free_columns = np.arange(look.head.shape[1]) >= old_birds
    free_columns[dataset.labels[dataset.labels < birds]] = True
    return _Widened(
        elements, look, exemplars, Aligned.join(parts, np.array(firsts)), free_elements, free_columns
    )


def _draws(old: int, new: int, size: int, rng: np.random.Generator, new_share: float) -> Iterator[Ints]:
    """Indices into the old examples followed by the new ones."""
    while True:
        is_new = rng.random(size) < new_share * (new > 0)
        yield np.where(is_new, old + rng.integers(max(new, 1), size=size), rng.integers(old, size=size))


def _fit_look(
    wide: _Widened, old: Exemplars, new: Exemplars, birds: int, share: float, rng: np.random.Generator
) -> Floats:
    both, start = Exemplars.join([old, new]), wide.look.head
    embeddings = both.embeddings.astype(np.float32)
    # The embedding is far from white, and plain gradient steps would crawl along its narrow directions.
    centre = embeddings.mean(0)
    spread, axes = np.linalg.eigh(np.cov(embeddings, rowvar=False))
    whiten = (axes / np.sqrt(spread + 0.05 * spread.mean())).astype(np.float32)
    basis = np.block([[np.ones((1, 1)), -centre[None] @ whiten], [np.zeros((len(centre), 1)), whiten]])

    def head_of(params: Params) -> Any:
        return start + basis @ params["head"] * wide.free_columns

    def loss(params: Params, _: Any, embedding: Any, column: Any) -> Any:
        head = head_of(params)
        return look_network.head_loss(
            embedding @ head[1:] + head[0], jax.nn.one_hot(column, head.shape[1]), birds
        )

    draws = _draws(len(old.embeddings), len(new.embeddings), LOOK_BATCH, rng, share)
    batches = ((embeddings[rows], both.window_columns[rows]) for rows in draws)
    params = {"head": np.zeros_like(start)}
    params = optimise(loss, params, batches, steps=LOOK_STEPS, rate=LOOK_RATE, decay=0.1, title="second look")
    return np.asarray(head_of(params), np.float32)


def _fit_elements(
    wide: _Widened, old: Exemplars, new: Exemplars, share: float, rng: np.random.Generator
) -> Floats:
    both, start = Exemplars.join([old, new]), wide.elements.banks[0].emissions[:, :, 0]
    owners = np.repeat(np.arange(len(wide.elements.repertoires)), np.diff(wide.elements.first))
    usage = sum(
        weight
        * (np.bincount(part.bout_elements.ravel(), minlength=len(owners)) + 0.1)
        / (part.bout_elements.size + 1)
        for part, weight in ((old, 1 - share), (new, share))
    )

    def head_of(params: Params) -> Any:
        return jnp.where(wide.free_elements[:, None, None], params["head"], start)

    def loss(params: Params, _: Any, hidden: Any, element: Any) -> Any:
        hidden = hidden.reshape(-1, *hidden.shape[2:]).astype(np.float32)
        return element_network.head_loss(
            head_of(params), hidden, element.ravel(), owners, np.asarray(usage, np.float32), 1
        )

    draws = _draws(len(old.bottlenecks), len(new.bottlenecks), element_network.BOUTS, rng, share)
    batches = ((both.bottlenecks[rows], both.bout_elements[rows]) for rows in draws)
    params = optimise(
        loss, {"head": start}, batches, steps=TRACK_STEPS, rate=TRACK_RATE, decay=0, title="elements"
    )
    return np.asarray(head_of(params))[:, :, None]


def _claims(model: Model, bird: int, old: Exemplars, new: Exemplars) -> Ints:
    """The true columns of the windows in which the second look finds the bird.

    They give its precision, as the user's recordings hold none of the birds that might be mistaken for it.
    """
    look = model.look
    assert isinstance(look, NetworkLook)

    def claimed(exemplars: Exemplars) -> np.ndarray:
        posteriors = [np.exp(look.classify(one)[bird]) for one in exemplars.embeddings.astype(np.float32)]
        return exemplars.window_columns[np.array(posteriors) > model.birds[bird].min_confidence]

    return np.concatenate([claimed(old), claimed(new)])


def _kept_layers(base: Model, taught: set[int]) -> list[Layers]:
    assert isinstance(base.look, NetworkLook)
    elements, answers = base.elements, sorted(base.generations[0].answers)
    newest = Layers(answers, elements.banks, elements.repertoires, base.look.head, base.look.strangers)
    layers = [replace(one, answers=sorted({*one.answers} - taught)) for one in (newest, *base.earlier)]
    return [one for one in layers if one.answers]


class _Fitter:
    def __init__(self, base: Trained, dataset: Dataset, seed: int) -> None:
        assert base.exemplars is not None
        self._base, self._dataset, self._rng = base.model, dataset, np.random.default_rng(seed)
        self._wide = wide = _widen(base.model, base.exemplars, dataset, self._rng)
        self.old = wide.exemplars
        self.new, self._window_takes, self._bout_takes = draw_exemplars(
            dataset, wide.aligned, wide.elements, wide.look, self._rng, times=OVERSAMPLING
        )

    def fit(self, old: Exemplars, new: Exemplars) -> Model:
        """A model with the new layers alone."""
        base, wide, rng, known = self._base, self._wide, self._rng, len(self._base.birds)
        classes = NEW_WEIGHT * len(np.unique(self._dataset.labels))
        share = classes / (classes + known + BACKGROUNDS)
        limit = float(np.median([bird.min_confidence for bird in base.birds]))
        added = [replace(bird, min_confidence=limit) for bird in self._dataset.birds[known:]]
        bank = replace(wide.elements.banks[0], emissions=_fit_elements(wide, old, new, share, rng))
        offsets = base.calibration.offsets + [base.calibration.intercept] * len(added)
        return replace(
            base,
            birds=[*base.birds, *added],
            elements=replace(wide.elements, banks=[bank]),
            look=replace(wide.look, head=_fit_look(wide, old, new, known + len(added), share, rng)),
            calibration=replace(base.calibration, offsets=offsets),
            unlisted=[],
            earlier=[],
        )

    def check(self, jobs: int) -> dict[str, Check]:
        """Every recording and every exemplar is tried on layers that were fitted without it."""
        dataset = self._dataset
        checks = {label: Check() for label in dataset.wanted}
        parts = np.arange(len(self.old.embeddings)) % CHECKS
        for part, held_out in enumerate(dataset.split(CHECKS)):
            kept = np.array([take.recording not in held_out for take in dataset.takes])
            windows = kept[self._window_takes]
            model = self.fit(
                self.old.where(parts != part, np.s_[:]), self.new.where(windows, kept[self._bout_takes])
            )
            pairs = [pair for pair in dataset.recordings.items() if pair[0] in held_out and pair[1] in checks]
            heard = score_recordings(model, pairs, jobs, altered_too=False)
            for (recording, label), trial in zip(pairs, trials(model, heard), strict=True):
                checks[label].found[recording] = trial.found
                checks[label].rivals.update({trial.best} - {trial.species, NO_SCORE})
            unseen = self.new.where(~windows, np.s_[:0]).where(np.s_[::OVERSAMPLING], np.s_[:])
            for label, check in checks.items():
                columns = _claims(model, label, self.old.where(parts == part, np.s_[:0]), unseen)
                check.right += int(np.sum(columns == label))
                check.wrong += int(np.sum(columns != label))
                rivals, counts = np.unique(columns[columns < len(model.birds)], return_counts=True)
                check.rivals.update(
                    model.birds[one].scientific_name for one in rivals[counts > 1] if one != label
                )
        for label, share in tonal_shares(dataset).items():
            if label in checks:
                checks[label].tonal_share = share
        return {dataset.birds[label].scientific_name: check for label, check in sorted(checks.items())}


def teach(base: Trained, dataset: Dataset, judge: Judge, *, seed: int, jobs: int) -> Trained:
    """Teaches the dataset's wanted species, but for those whose checks `judge` fails."""
    fitter, known = _Fitter(base, dataset, seed), len(base.model.birds)
    log.info("Checking on held-out recordings")
    passed = judge(fitter.check(jobs))
    if not passed:
        return base
    log.info("Training on all the recordings")
    names = [bird.scientific_name for bird in dataset.birds]
    model = replace(
        fitter.fit(fitter.old, fitter.new),
        unlisted=[name for name in (*base.model.unlisted, *names[known:]) if name not in passed],
        earlier=_kept_layers(base.model, {names.index(name) for name in passed}),
    )
    sample = np.s_[::OVERSAMPLING]
    provenance = replace(base.provenance, strangers=base.provenance.strangers | dataset.strangers)
    return Trained(model, provenance, Exemplars.join([fitter.old, fitter.new.where(sample, sample)]))
