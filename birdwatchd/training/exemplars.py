"""Draws the exemplars that a bundle keeps."""

import math
from itertools import islice

import numpy as np

from birdwatchd.models.elements.scoring import ElementModel
from birdwatchd.models.looks.small import NetworkLook
from birdwatchd.tracks.binding import Ints
from birdwatchd.training.data.dataset import Dataset
from birdwatchd.training.elements.aligned import Aligned
from birdwatchd.training.elements.element_network import BOUT, BOUTS, draw_bouts
from birdwatchd.training.looks.look_network import columns_of
from birdwatchd.training.looks.windows import scenes
from birdwatchd.training.memory import Exemplars

WINDOWS_PER_CLASS, BOUTS_PER_CLASS = 440, 24  # on average


def _bottlenecks(model: ElementModel, data: Aligned, chosen: Ints) -> np.ndarray:
    assert model.network is not None and model.context is not None
    frames, outline, around = data.inputs(chosen)
    whole = np.repeat(np.concatenate([outline, model.context(around)], axis=1), frames.shape[1], axis=0)
    hidden = model.network(np.concatenate([frames.reshape(len(whole), -1), whole], axis=1))
    return hidden.reshape(-1, BOUT, frames.shape[1], hidden.shape[1]).astype(np.float16)


def draw_exemplars(
    dataset: Dataset,
    aligned: Aligned,
    elements: ElementModel,
    look: NetworkLook,
    rng: np.random.Generator,
    *,
    times: int = 1,
) -> tuple[Exemplars, Ints, Ints]:
    """A sample of the dataset, `times` the usual size, and the take of each of its windows and bouts."""
    species, classes = len(dataset.birds), len(np.unique(dataset.labels)) * times
    columns = columns_of(dataset.takes, dataset.labels, species, look.strangers)
    solos = (scene for scene in scenes(dataset.takes, dataset.labels, species, rng) if scene[1] == scene[2])
    seen = [
        (look.trunk(planes[None])[0], take)
        for planes, take, _, _ in islice(solos, WINDOWS_PER_CLASS * classes)
    ]
    window_takes = np.array([take for _, take in seen])

    chosen = list(islice(draw_bouts(aligned, rng), math.ceil(BOUTS_PER_CLASS * classes / BOUTS)))
    hidden = [_bottlenecks(elements, aligned, batch) for batch in chosen]
    rows = np.concatenate(chosen).reshape(-1, BOUT)
    bout_takes = aligned.source[rows[:, 0]]
    exemplars = Exemplars(
        np.array([embedding for embedding, _ in seen], np.float16),
        columns[window_takes].astype(np.int32),
        np.concatenate(hidden),
        aligned.element[rows].astype(np.int32),
        columns[bout_takes].astype(np.int32),
    )
    return exemplars, window_takes, bout_takes
