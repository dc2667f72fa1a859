"""Simulate what follows a sequence."""

import numpy as np
from numpy.random import Generator

from hdpzoo.families.components import Components
from hdpzoo.families.multinomial import Multinomial
from hdpzoo.kernels import components
from hdpzoo.models.hmm import messages
from hdpzoo.models.hmm.posterior import REACH, Posterior, Steps
from hdpzoo.stats.fit import check_output_size


def simulate_futures(posterior: Posterior, past: Steps, n_steps: int, rng: Generator) -> np.ndarray:
    """One (step, column) future of the sequence `past` for each draw."""
    product, n_atoms = posterior.product, posterior.n_atoms
    check_output_size(posterior.n_draws, n_steps * past.values.shape[1])
    for block in product.blocks:
        # A multinomial takes each step's total as given, so it cannot say what the next will be.
        if isinstance(block.family, Multinomial) or not block.family.kernels.complete:
            raise ValueError(
                f"`forecast` cannot draw a whole step of the {block.family.name} family."
            )
    observed = np.flatnonzero(~np.isnan(past.values).all(axis=1))
    start = observed[-REACH] if len(observed) > REACH else 0
    recent = past.take(np.arange(start, len(past.values)))._replace(is_new=True)

    futures = np.full((posterior.n_draws, n_steps, past.values.shape[1]), np.nan)
    held = Components(product, futures[0].copy(), n_atoms)
    first = np.zeros(n_steps, dtype=bool)
    for draw, one in enumerate(posterior.filter(recent, np.arange(posterior.n_draws))):
        transitions = one.dynamics.forward
        path = messages.simulate(
            one.table[-1] @ transitions, transitions, first, rng.random(n_steps)
        )
        held.load(posterior.emissions(draw), n_atoms)
        components.complete(held.blocks, n_atoms, path, rng)
        futures[draw] = held.observations(rng)
    return futures
