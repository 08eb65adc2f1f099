"""Trains a model from nothing."""

import logging
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path

import msgspec
import numpy as np

from birdwatchd.errors import UsageError
from birdwatchd.models.bundle import fingerprint, write_bundle
from birdwatchd.models.graph import Graph
from birdwatchd.models.looks.small import GmmUbmLook, NetworkLook
from birdwatchd.models.model import Calibration, Look, Model
from birdwatchd.place import Location
from birdwatchd.tracks.tracker import TrackerSettings
from birdwatchd.training.calibration import calibrate, score_recordings
from birdwatchd.training.data.dataset import Dataset
from birdwatchd.training.elements.aligned import Aligned
from birdwatchd.training.elements.tracks import TrackSettings, train_tracks
from birdwatchd.training.exemplars import Exemplars, draw_exemplars
from birdwatchd.training.looks import gmm_ubm, look_network
from birdwatchd.training.networks import Params
from birdwatchd.training.report import Provenance, credits_of, format_card, species_reports

log = logging.getLogger(__name__)

HELD_OUT_ONE_IN = 4
# Steps for each recording, in the first round and in the second.
LOOK_STEPS, TRACK_STEPS = (1.5, 1.8), (1.8, 4.5)
MIN_STEPS = 40


@dataclass(frozen=True)
class Trained:
    model: Model
    provenance: Provenance
    exemplars: Exemplars | None  # None if the model cannot be extended

    def at(self, location: Location) -> "Trained":
        """With the birds that do not occur there left to serve as the cohort."""
        model = self.model
        absent = [
            one for one, share in zip(model.species, model.shares(location, None), strict=True) if not share
        ]
        if len(absent) == len(model.species):
            raise UsageError("none of the model's species occurs at that --location")
        if absent:
            log.info(
                "Not found at that location, so never reported: %s",
                ", ".join(one.common_name for one in absent),
            )
        unlisted = [*model.unlisted, *(one.scientific_name for one in absent)]
        return Trained(msgspec.structs.replace(model, unlisted=unlisted), self.provenance, self.exemplars)

    def save(self, path: Path) -> None:
        model = msgspec.structs.replace(self.model, id=fingerprint(self.model))
        parts = {"model": model, "provenance": self.provenance, "memory": self.exemplars}
        write_bundle(path, parts, format_card(model, self.provenance), model.version)


def _train_round(
    dataset: Dataset,
    look_kind: str,
    strangers: list[str],
    scale: float,
    seed: int,
    round_: int,
    start: Params | None,
) -> tuple[Model, Aligned | None, Params | None]:
    """The element model and the second look, side by side, as neither fills two cores."""
    data = dataset.takes, dataset.labels, len(dataset.birds)
    look_rng, track_rng = np.random.default_rng([seed, round_]).spawn(2)
    look_steps, track_steps = (
        max(int(steps[round_] * scale), MIN_STEPS) for steps in (LOOK_STEPS, TRACK_STEPS)
    )
    look: Look = None
    params = None
    with ThreadPool(1) as pool:  # unlike an executor, it does not make Ctrl-C wait for its job
        tracks = pool.apply_async(train_tracks, (*data, TrackSettings(steps=track_steps), track_rng))
        if look_kind == "network":
            params = look_network.train_network(*data, strangers, look_steps, look_rng, start)
            look = look_network.to_look(params, strangers)
        elif look_kind == "gmm-ubm":
            look = GmmUbmLook(Graph(gmm_ubm.train_look(*data, look_rng)))
        elements, aligned = tracks.get()
    return Model("", dataset.birds, TrackerSettings(), elements, look, Calibration()), aligned, params


def train(
    dataset: Dataset, *, look: str = "network", effort: float = 1, seed: int = 0, jobs: int = 1
) -> Trained:
    """Trains on most of the recordings, calibrates on the rest, and then trains on them all.

    `effort` scales the steps of both networks.
    """
    # Not the first set, which has the largest groups, nor the last, which may be empty.
    held_out = dataset.split(HELD_OUT_ONE_IN)[1]
    kept = dataset.without(held_out)
    if not any(len(take.foreground) for take in kept.where(kept.labels == len(kept.birds)).takes):
        raise UsageError(
            "to train from nothing, --background needs recordings of other birds, in a manifest with a "
            "`species` column"
        )
    recordings, strangers = dataset.recordings, list(dataset.strangers)
    scale = effort * len(recordings)

    log.info("Training on %d recordings; %d are held out to calibrate", len(kept.recordings), len(held_out))
    model, _, params = _train_round(kept, look, strangers, scale, seed, 0, None)
    log.info("Calibrating")
    heard = score_recordings(model, [pair for pair in recordings.items() if pair[0] in held_out], jobs)
    calibrated, metrics = calibrate(model, heard)
    del heard

    log.info("Training on all %d recordings", len(recordings))
    model, aligned, _ = _train_round(dataset, look, strangers, scale, seed, 1, params)
    model = msgspec.structs.replace(model, birds=calibrated.birds, calibration=calibrated.calibration)
    exemplars = None
    if aligned is not None and isinstance(model.look, NetworkLook):
        exemplars = draw_exemplars(dataset, aligned, model.elements, model.look, np.random.default_rng(seed))[
            0
        ]
    provenance = Provenance(species_reports(dataset, metrics), credits_of(recordings, {}), dataset.strangers)
    return Trained(model, provenance, exemplars)
