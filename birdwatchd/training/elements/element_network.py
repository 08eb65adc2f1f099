"""Trains the DNN of the DNN-HMM (Jancovic and Kokuer 2019, section III-D).

The network ends in a bottleneck, and its last layer becomes the HMMs' emissions. That layer's outputs are
kept as log scaled likelihoods: the state priors are added only here, to make posteriors for the loss.
"""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from birdwatchd.models.graph import Graph
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.training.elements.aligned import Aligned
from birdwatchd.training.networks import JaxOps, Ops, Params, export, initialise, optimise

WIDTH, BOTTLENECK = 128, 32
NEIGHBOUR_WIDTH, CONTEXT = 48, 48
DROPOUT = 0.1
BOUTS, BOUT = 64, 6  # a batch is so many runs of so many segments
RATE, DECAY = 6e-3, 0.05
SHARPNESS = 3  # of the soft maximum that stands in for the best element
STATE_WEIGHT = 0.1  # of the paper's loss, beside that on the species


def context_network(ops: Ops, x: Any) -> Any:
    """Pools the neighbours, so that a stray segment among them shifts nothing."""
    x = ops.relu(ops.dense(x, "neighbour1", NEIGHBOUR_WIDTH))
    x = ops.relu(ops.dense(x, "neighbour2", NEIGHBOUR_WIDTH))
    return ops.dense(ops.dropout(ops.pool(x), DROPOUT), "context", CONTEXT)


def trunk(ops: Ops, x: Any) -> Any:
    x = ops.relu(ops.dense(x, "hidden1", WIDTH))
    x = ops.relu(ops.dense(x, "hidden2", WIDTH))
    return ops.dense(x, "bottleneck", BOTTLENECK)


def draw_bouts(data: Aligned, rng: np.random.Generator) -> Iterator[Ints]:
    """Batches without end, of BOUTS runs of BOUT segments. A run stays within one take."""
    cumulative = np.cumsum(data.weight)
    while True:
        drawn = np.searchsorted(cumulative, rng.uniform(0, cumulative[-1], (BOUTS, 1)))
        first, end = (np.searchsorted(data.take, data.take[drawn], side) for side in ("left", "right"))
        onward = np.cumsum(rng.integers(1, 8, (BOUTS, BOUT)), axis=1)
        yield (first + (drawn - first + onward) % (end - first)).ravel()


def head_loss(
    head: Any, hidden: Any, element: Any, owners: Ints, usage: Floats, species_weight: float
) -> Any:
    """`hidden` is [segments, states, BOTTLENECK], in runs of BOUT; `usage` is each element's prior."""
    count, states, _ = hidden.shape
    hidden = jnp.concatenate([jnp.ones_like(hidden[..., :1]), hidden], axis=2)

    # The paper's loss, on one frame of every other segment: a softmax over all states is the dearest part.
    some = np.arange(0, count, 2)
    state = np.arange(len(some)) % states
    logits = hidden[some, state] @ head.reshape(-1, head.shape[2]).T + np.repeat(np.log(usage), states)
    wanted = logits[np.arange(len(some)), element[some] * states + state]
    state_loss = (jax.nn.logsumexp(logits, axis=1) - wanted).mean()

    # What recognition does, with the training alignment in place of Viterbi's.
    membership = jax.nn.one_hot(owners, owners.max() + 1)
    scores = hidden.reshape(count, -1) @ head.reshape(len(head), -1).T * (SHARPNESS / states)
    scores = jnp.maximum(scores - jax.lax.stop_gradient(scores.max(1, keepdims=True)), -60)
    classes = jax.nn.log_softmax(jnp.log(jnp.exp(scores) @ membership) / SHARPNESS)
    bouts = jax.nn.log_softmax(classes.reshape(count // BOUT, BOUT, -1).mean(1) * 2)
    truth = membership[element]
    species_loss = -(classes * truth).sum(1).mean() - 0.5 * (bouts * truth[::BOUT]).sum(1).mean()
    return STATE_WEIGHT * state_loss + species_weight * species_loss


def initial_head(elements: int, states: int, rng: np.random.Generator) -> Floats:
    return rng.normal(0, 0.02, (elements, states, 1 + BOTTLENECK)).astype(np.float32)


def train_network(
    data: Aligned, owners: Ints, steps: int, species_weight: float, rng: np.random.Generator
) -> tuple[Graph, Graph | None, Floats]:
    """The trunk, the context network, and emissions [elements, states, 1 + BOTTLENECK].

    `owners` is each element's class.
    """
    usage = (np.bincount(data.element, data.weight, len(owners)) / data.weight.sum() + 1e-5).astype(
        np.float32
    )
    frames, outline, around = data.inputs(np.zeros(1, np.int64))
    has_context = data.settings.neighbours > 0
    shape = (frames.shape[2] + has_context * (outline.shape[1] + CONTEXT),)

    def loss(params: Params, key: Any, element: Any, frames: Any, outline: Any, around: Any) -> Any:
        ops = JaxOps(params, key)
        if has_context:
            whole = jnp.concatenate([outline, context_network(ops, around)], axis=1)
            frames = jnp.concatenate([frames, jnp.repeat(whole[:, None], frames.shape[1], axis=1)], axis=2)
        return head_loss(params["head"], trunk(ops, frames), element, owners, usage, species_weight)

    params = {
        **initialise(trunk, shape, rng),
        **(initialise(context_network, around.shape[1:], rng) if has_context else {}),
        "head": initial_head(len(owners), data.settings.states, rng),
    }
    batches = ((data.element[chosen], *data.inputs(chosen, rng)) for chosen in draw_bouts(data, rng))
    params = optimise(loss, params, batches, steps=steps, rate=RATE, decay=DECAY, title="element DNN")
    context = Graph(export(context_network, params, around.shape[1:])) if has_context else None
    return Graph(export(trunk, params, shape)), context, params["head"]
