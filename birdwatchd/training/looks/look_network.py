"""Trains the second look's spectrogram network."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from birdwatchd.models.graph import Graph
from birdwatchd.models.looks.small import ABSENCE, NetworkLook
from birdwatchd.models.looks.spectrogram import BANDS, WINDOW_FRAMES
from birdwatchd.tracks.binding import Ints
from birdwatchd.training.data.takes import Take
from birdwatchd.training.looks.windows import scenes
from birdwatchd.training.networks import JaxOps, Ops, Params, export, initialise, optimise

SHAPE = (2, WINDOW_FRAMES, BANDS)
EMBEDDING = 128
BATCH, PARTS = 48, 6
RATE, DECAY = 3e-3, 0.5  # the recordings are few, so it overfits long before it runs out of steps
SMOOTHING = 0.05  # labels cover whole recordings, so some windows are of another bird
PRESENT, ABSENT = 0.97, 0.002  # and some hold a bird that no label names
PRESENCE_WEIGHT = 0.6  # of asking whether each class is heard, against asking which one is


def trunk(ops: Ops, x: Any) -> Any:
    """Shapes of notes at any pitch, then their pitch, then their rhythm."""
    x = ops.relu(ops.conv(ops.image(x), "stem", 24, (6, 4), (6, 2), (0, 1)))
    x = ops.relu(ops.conv(x, "shape1", 40, (3, 3), (2, 2), (1, 1)))
    x = ops.relu(ops.conv(x, "shape2", 64, (3, 3), (1, 2), (1, 1)))
    x = ops.dropout(ops.sequence(x, 64 * BANDS // 8), 0.1)
    x = ops.dropout(ops.relu(ops.dense(x, "pitch", 128)), 0.15)
    for spread in (1, 3, 6):
        x = ops.add(x, ops.relu(ops.dense(ops.splice(x, spread), f"rhythm{spread}", 128)))
    return ops.dense(ops.dropout(ops.pool(x), 0.2), "embedding", EMBEDDING)


def columns_of(takes: Sequence[Take], labels: Ints, species: int, strangers: Sequence[str]) -> Ints:
    """Each take's column of the head: the species, then each of the other birds, and last all other sounds."""
    of_stranger = {name: species + index for index, name in enumerate(strangers)}
    return np.array(
        [
            label
            if label < species
            else of_stranger[take.recording.species]
            if label == species
            else species + len(strangers)
            for take, label in zip(takes, labels, strict=True)
        ]
    )


def head_loss(logits: Any, wanted: Any, species: int) -> Any:
    """`wanted` holds each window's share of each column.

    The other birds are told apart as well, which keeps the embedding fit for new species.
    """

    def classes(columns: Any, pool: Any) -> Any:
        strangers = pool(columns[:, species:-1], axis=1, keepdims=True)
        return jnp.concatenate([columns[:, :species], strangers, columns[:, -1:]], axis=1)

    pooled = classes(logits, jax.nn.logsumexp)
    which = (1 - SMOOTHING) * (jax.nn.log_softmax(logits) * wanted).sum(1)
    which += SMOOTHING * jax.nn.log_softmax(pooled).mean(1)
    heard = jnp.where(classes(wanted, jnp.sum) > 0, PRESENT, ABSENT)
    whether = optax.sigmoid_binary_cross_entropy(pooled - ABSENCE, heard).sum(1)
    return (PRESENCE_WEIGHT * whether - (1 - PRESENCE_WEIGHT) * which).mean()


def train_network(
    takes: Sequence[Take],
    labels: Ints,
    species: int,
    strangers: Sequence[str],
    steps: int,
    rng: np.random.Generator,
    start: Params | None = None,
) -> Params:
    """From nothing, or more gently from `start`."""
    columns, width = columns_of(takes, labels, species, strangers), species + len(strangers) + 1

    def network(ops: Ops, x: Any) -> Any:
        return ops.dense(trunk(ops, x), "head", width)

    def loss(params: Params, key: Any, planes: Any, wanted: Any) -> Any:
        return head_loss(network(JaxOps(params, key), planes), wanted, species)

    def batches() -> Iterator[tuple[Any, ...]]:
        source = scenes(takes, labels, species, rng)
        while True:
            planes, wanted = np.empty((BATCH, *SHAPE), np.float32), np.zeros((BATCH, width), np.float32)
            for row, (picture, first, second, share) in enumerate(islice(source, BATCH)):
                planes[row] = picture
                wanted[row, columns[first]] += share
                wanted[row, columns[second]] += 1 - share
            yield planes, wanted

    params = start or initialise(network, SHAPE, rng)
    rate = RATE if start is None else RATE / 2
    return optimise(
        loss, params, batches(), steps=steps, rate=rate, decay=DECAY, title="second look", parts=PARTS
    )


def to_look(params: Params, strangers: Sequence[str]) -> NetworkLook:
    head = np.vstack([params["head.bias"], params["head"]])
    return NetworkLook(Graph(export(trunk, params, SHAPE)), head, list(strangers))
