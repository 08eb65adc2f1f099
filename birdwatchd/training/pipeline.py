"""Trains a model from nothing."""

import logging
from multiprocessing.pool import ThreadPool

import msgspec
import numpy as np

from birdwatchd.errors import UsageError
from birdwatchd.models.graph import Graph
from birdwatchd.models.looks.small import GmmUbmLook, NetworkLook
from birdwatchd.models.model import Calibration, Look, Model
from birdwatchd.tracks.tracker import TrackerSettings
from birdwatchd.training.calibration import calibrate, score_recordings
from birdwatchd.training.data.dataset import Dataset
from birdwatchd.training.data.met import with_met
from birdwatchd.training.elements.aligned import Aligned
from birdwatchd.training.elements.tracks import TrackSettings, train_tracks
from birdwatchd.training.exemplars import draw_exemplars
from birdwatchd.training.looks import gmm_ubm, look_network
from birdwatchd.training.networks import Params
from birdwatchd.training.report import Provenance, credits_of, species_reports
from birdwatchd.training.trained import Trained

log = logging.getLogger(__name__)

HELD_OUT_ONE_IN = 4
# Steps for each recording, in the first round and in the second.
LOOK_STEPS, TRACK_STEPS = (1.5, 1.8), (1.8, 4.5)
MIN_STEPS = 40
SURE_FAILURE = 8  # held-out recordings, none of them found. With fewer, that befalls good species by chance.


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
    reports = {
        name: msgspec.structs.replace(one, failed=one.recall == 0 and one.held_out >= SURE_FAILURE)
        for name, one in species_reports(dataset, metrics).items()
    }
    model = msgspec.structs.replace(model, unlisted=[name for name, one in reports.items() if one.failed])
    learnt = [
        one if one.species in model.index else msgspec.structs.replace(one, species="") for one in recordings
    ]
    provenance = Provenance(reports, credits_of(recordings, {}), dataset.strangers, with_met({}, learnt))
    return Trained(model, provenance, exemplars)
