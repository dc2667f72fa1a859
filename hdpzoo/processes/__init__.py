"""Small simulators of the priors behind the models, written to be read.

`sticks.py` builds a random measure and draws from it. `restaurants.py` gives the same draws without
ever building it. `counts.py` says how many clusters to expect.
"""

from hdpzoo.processes.counts import cluster_distribution, concentration_for, expected_clusters
from hdpzoo.processes.restaurants import Franchise, Restaurant
from hdpzoo.processes.sticks import DirichletProcess, stick_breaking

__all__ = [
    "DirichletProcess",
    "Franchise",
    "Restaurant",
    "cluster_distribution",
    "concentration_for",
    "expected_clusters",
    "stick_breaking",
]
