"""The DNN-HMM of Jancovic and Kokuer (2019, section III-D): trained on HMM states alone, frame by frame."""

from itertools import count

import jax
import numpy as np

from birdwatchd.models.elements.hmms import Hmms
from birdwatchd.models.graph import Graph
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.tracks.segments import offsets_of, rows_of
from birdwatchd.training.elements.element_network import DECAY, initial_head, trunk
from birdwatchd.training.elements.repertoire import Examples, Repertoire
from birdwatchd.training.networks import JaxOps, export, initialise, optimise

BATCH = 768  # frames
RATE = 0.02
CHUNK = 500  # segments that are scored at a time


def first_elements(repertoires: list[Repertoire]) -> Ints:
    """Where each species' HMMs start among all, its general one first."""
    return offsets_of(np.array([1 + len(one.elements) for one in repertoires]))


def align(repertoires: list[Repertoire], examples: Examples, labels: Ints) -> Ints:
    """Each frame's state, numbered through all the HMMs of all the species."""
    states, first = np.empty(len(examples.frames), np.int64), first_elements(repertoires)
    for species, repertoire in enumerate(repertoires):
        own = np.flatnonzero(labels == species)
        part = examples.take(own)
        elements, path = repertoire.assign(part)
        hmms = first[species] + elements[part.segment]
        states[rows_of(examples.offsets, own)] = hmms * repertoire.general.states + path
    return states


def loss(params, _, frames, states):
    """A softmax over the states of the batch's own frames, and not over the many thousands that there are.

    A state is among them as often as its prior says, so the outputs come to be the logarithms of posterior over
    prior: the scaled likelihoods that the HMMs need.
    """
    hidden, head = trunk(JaxOps(params), frames), params["head"][states]
    right = (hidden * head[:, 1:]).sum(axis=1) + head[:, 0]
    return (jax.nn.logsumexp(hidden @ head[:, 1:].T + head[:, 0], axis=1) - right).mean()


def train(repertoires: list[Repertoire], inputs: Floats, states: Ints, steps: int) -> tuple[Graph, Hmms]:
    """From each frame's spliced features and its state. The HMMs keep their transitions."""
    rng, shape = np.random.default_rng(0), inputs.shape[1:]
    transitions = np.concatenate([b.transitions for one in repertoires for b in (one.general, one.elements)])
    head = initial_head(*transitions.shape[:2], rng)
    params = {**initialise(trunk, shape, rng), "head": head.reshape(-1, head.shape[2])}
    drawn = (rng.integers(len(inputs), size=BATCH) for _ in count())
    batches = ((inputs[rows], states[rows]) for rows in drawn)
    params = optimise(loss, params, batches, steps=steps, rate=RATE, decay=DECAY / 10, title="DNN")
    emissions = params["head"].reshape(head.shape)[:, :, None]
    return Graph(export(trunk, params, shape)), Hmms(emissions, transitions)


def score(repertoires: list[Repertoire], network: Graph, hmms: Hmms, inputs: Examples) -> Floats:
    """[segments, species]: the scaled log-likelihood of each species' best HMM."""
    parts = map(inputs.take, np.split(np.arange(len(inputs)), range(CHUNK, len(inputs), CHUNK)))
    scores = np.concatenate([hmms.viterbi(network(part.frames), part.offsets) for part in parts])
    return np.maximum.reduceat(scores, first_elements(repertoires)[:-1], axis=1)
