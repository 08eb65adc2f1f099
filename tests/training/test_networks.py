import numpy as np
import pytest

from birdwatchd.models.graph import Graph
from birdwatchd.training.elements import element_network
from birdwatchd.training.looks import look_network
from birdwatchd.training.networks import JaxOps, export, initialise


@pytest.mark.parametrize(
    ("network", "shape"),
    [
        (look_network.trunk, look_network.SHAPE),
        (element_network.trunk, (40,)),
        (element_network.context_network, (20, 14)),
    ],
)
def test_the_exported_graph_computes_what_was_trained(network, shape):
    rng = np.random.default_rng(0)
    params = {
        k: v + rng.normal(0, 0.02, v.shape).astype(np.float32)
        for k, v in initialise(network, shape, rng).items()
    }
    batch = rng.standard_normal((3, *shape), np.float32)
    np.testing.assert_allclose(
        Graph(export(network, params, shape))(batch), network(JaxOps(params), batch), atol=1e-3
    )
