"""Simulate what follows a sequence."""

from typing import Any

import numpy as np
from numpy.random import Generator

from hdpzoo.data.columns import Column
from hdpzoo.data.sequences import VISIBLE
from hdpzoo.families.components import Components
from hdpzoo.families.multinomial import Multinomial
from hdpzoo.kernels import components
from hdpzoo.models.hmm import messages
from hdpzoo.models.hmm.posterior import Posterior, Steps
from hdpzoo.models.hmm.results import Results
from hdpzoo.stats.fit import check_output_size

MEMORY = 1000  # the observed steps from which the present state is inferred


def read_history(results: Results, history: Any) -> Steps:
    """The sequence to continue: `history`, or else the last training one."""
    steps = results.read(history, argument="history")
    if history is not None and steps.sequence.any():
        raise ValueError(f"`history` must be one sequence; got {steps.sequence[-1] + 1}.")
    return steps.take(np.flatnonzero(steps.sequence == steps.sequence[-1]))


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
    start = observed[-MEMORY] if len(observed) > MEMORY else 0
    recent = past.take(np.arange(start, len(past.values)))._replace(is_new=True)

    futures = np.full((posterior.n_draws, n_steps, past.values.shape[1]), np.nan)
    held = Components(product, futures[0].copy(), n_atoms)
    views, first = held.variables(n_atoms), np.zeros(n_steps, dtype=bool)
    for draw, one in enumerate(posterior.filter(recent, np.arange(posterior.n_draws))):
        transitions = one.dynamics.forward
        path = messages.simulate(
            one.table[-1] @ transitions, transitions, first, rng.random(n_steps)
        )
        posterior.install(draw, views)
        components.complete(held.blocks, n_atoms, path, rng)
        futures[draw] = held.observations(rng)
    return futures


def decode(column: Column, values: np.ndarray) -> np.ndarray:
    """A column's values as the user gave them. Levels that are all whole numbers are numbers."""
    if column.kind != "category":
        return column.decode(values)
    if all(
        level.removeprefix("-").isdecimal() and str(int(level)) == level for level in column.levels
    ):
        return np.array([int(level) for level in column.levels])[values.astype(int)]
    spaces = {symbol: space for space, symbol in VISIBLE.items()}
    return column._replace(levels=tuple(spaces.get(v, v) for v in column.levels)).decode(values)
