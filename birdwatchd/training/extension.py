"""Adds species, recordings and sounds to reject to a trained model, without the audio that it was trained on.

The networks' trunks stay as they are. Their last layers learn the new examples against the bundle's exemplars.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from msgspec.structs import replace

from birdwatchd.errors import UsageError
from birdwatchd.evaluation.metrics import measure
from birdwatchd.models.bundle import read_part
from birdwatchd.models.elements.hmms import Hmms
from birdwatchd.models.elements.scoring import BACKGROUNDS, ElementModel
from birdwatchd.models.looks.small import NetworkLook
from birdwatchd.models.model import Model, load_model
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.training.calibration import score_recordings, trials
from birdwatchd.training.data.dataset import Dataset
from birdwatchd.training.data.sampling import take_shares
from birdwatchd.training.elements import element_network
from birdwatchd.training.elements.aligned import Aligned
from birdwatchd.training.elements.tracks import TrackSettings, train_class, transitions_of
from birdwatchd.training.exemplars import Exemplars, draw_exemplars
from birdwatchd.training.looks import look_network
from birdwatchd.training.networks import Params, optimise
from birdwatchd.training.pipeline import Trained
from birdwatchd.training.report import Provenance, SpeciesReport, credits_of, species_reports

log = logging.getLogger(__name__)

OVERSAMPLING = 4  # the heads learn from so many times the examples that the bundle keeps
LOOK_STEPS, LOOK_BATCH, LOOK_RATE = 1200, 256, 5e-2
TRACK_STEPS, TRACK_RATE = 400, 1e-2
NEW_WEIGHT = 1.5  # of a new class, beside an average old one: the trunks have not learnt to tell it apart
CHECKS = 2  # rounds of cross-validation for the report


def load_base(path: Path) -> Trained:
    exemplars = read_part(path, "memory", Exemplars | None)  # type: ignore[arg-type]
    if exemplars is None:
        raise UsageError(f"{path}: only a model whose second look is the network can be built on")
    return Trained(load_model(path), read_part(path, "provenance", Provenance), exemplars)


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


def _with_rivals(
    report: SpeciesReport, model: Model, bird: int, old: Exemplars, new: Exemplars
) -> SpeciesReport:
    """Precision from the exemplars, as the user's recordings hold none of the birds that might be mistaken.

    It is that of the second look, on single windows, among examples that its head was not fitted to.
    """
    assert isinstance(model.look, NetworkLook)

    def claimed(exemplars: Exemplars) -> np.ndarray:
        posteriors = [np.exp(model.look.classify(e)[bird]) for e in exemplars.embeddings.astype(np.float32)]  # type: ignore[union-attr]
        return exemplars.window_columns[np.array(posteriors) > model.birds[bird].min_confidence]

    columns = np.concatenate([claimed(old), claimed(new)[::OVERSAMPLING]])
    rivals = np.bincount(columns[(columns != bird) & (columns < len(model.birds))], minlength=1)
    names = [model.birds[rival].common_name for rival in np.argsort(-rivals)[:2] if rivals[rival] > 1]
    precision = float(np.mean(columns == bird)) if (columns == bird).any() else None
    return replace(
        report, precision=precision, confused_with=[*dict.fromkeys(report.confused_with + names)][:2]
    )


def extend(base: Trained, dataset: Dataset, *, keep_listed: bool, seed: int = 0, jobs: int = 1) -> Trained:
    """Without `keep_listed`, the base's species that were not asked for stay on only as the cohort."""
    assert base.exemplars is not None
    rng, birds, old_birds = np.random.default_rng(seed), len(dataset.birds), len(base.model.birds)
    wide = _widen(base.model, base.exemplars, dataset, rng)
    new, window_takes, bout_takes = draw_exemplars(
        dataset, wide.aligned, wide.elements, wide.look, rng, times=OVERSAMPLING
    )
    classes = NEW_WEIGHT * len(np.unique(dataset.labels))
    share = classes / (classes + old_birds + BACKGROUNDS)

    calibration, counts = base.model.calibration, dataset.counts
    offsets = [calibration.intercept] * (birds - old_birds)
    limit = float(np.median([bird.min_confidence for bird in base.model.birds]))
    unasked = [bird.scientific_name for n, bird in enumerate(dataset.birds) if n not in dataset.wanted]

    def fit(old: Exemplars, new: Exemplars) -> Model:
        bank = replace(wide.elements.banks[0], emissions=_fit_elements(wide, old, new, share, rng))
        return replace(
            base.model,
            birds=[
                *base.model.birds,
                *(replace(bird, min_confidence=limit) for bird in dataset.birds[old_birds:]),
            ],
            elements=replace(wide.elements, banks=[bank]),
            look=replace(wide.look, head=_fit_look(wide, old, new, birds, share, rng)),
            calibration=replace(calibration, offsets=calibration.offsets + offsets),
            unlisted=[name for name in unasked if not keep_listed or name in base.model.unlisted],
        )

    reports = {}
    if any(counts):
        log.info("Checking on held-out recordings")
        results, odd = [], np.arange(len(wide.exemplars.embeddings)) % 2 == 1
        for held_out in dataset.split(CHECKS):
            kept = np.array([take.recording not in held_out for take in dataset.takes])
            model = fit(wide.exemplars.where(odd, np.s_[:]), new.where(kept[window_takes], kept[bout_takes]))
            pairs = [pair for pair in dataset.recordings.items() if pair[0] in held_out]
            results += trials(
                replace(model, unlisted=[]), score_recordings(model, pairs, jobs, altered_too=False)
            )
        reports = species_reports(dataset, measure(results, [bird.scientific_name for bird in dataset.birds]))
        unseen = wide.exemplars.where(~odd, np.s_[:0]), new.where(~kept[window_takes], np.s_[:0])
        for label, bird in enumerate(dataset.birds):
            if counts[label]:
                name = bird.scientific_name
                earlier = base.provenance.reports[name].recordings if label < old_birds else 0
                report = replace(reports[name], recordings=counts[label] + earlier)
                reports[name] = _with_rivals(report, model, label, *unseen)

    log.info("Training on all %d recordings", len(dataset.recordings))
    provenance = Provenance(
        base.provenance.reports | reports,
        credits_of(dataset.recordings, base.provenance.credits),
        base.provenance.strangers | dataset.strangers,
    )
    sample = np.s_[::OVERSAMPLING]
    return Trained(
        fit(wide.exemplars, new), provenance, Exemplars.join([wide.exemplars, new.where(sample, sample)])
    )
