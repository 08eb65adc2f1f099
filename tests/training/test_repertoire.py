import numpy as np

from birdwatchd.tracks.segments import offsets_of
from birdwatchd.training.elements.repertoire import Examples, discover


def test_types_of_note_are_found_without_labels():
    rng = np.random.default_rng(0)
    shapes = [(-2, 0, 2), (2, 0, -2), (-1, 2, -1), (1, -2, 1)]
    kinds, lengths = rng.integers(len(shapes), size=300), rng.integers(8, 20, 300)
    tracks = [
        np.interp(np.linspace(0, 2, n), range(3), shapes[kind])
        for kind, n in zip(kinds, lengths, strict=True)
    ]
    frames = np.concatenate(tracks)[:, None] + rng.normal(0, 0.15, (lengths.sum(), 2))
    examples = Examples(frames.astype(np.float32), offsets_of(lengths))
    repertoire = discover(examples, rng, states=5, elements=6, mixtures=6, general_mixtures=2, rounds=3)
    labels, path = repertoire.assign(examples)
    assert all(len(set(kinds[labels == element])) == 1 for element in set(labels) - {0})
    assert np.mean(labels == 0) < 0.3
    assert set(path[examples.offsets[:-1]]) == {0}
    assert set(path[examples.offsets[1:] - 1]) == {4}
