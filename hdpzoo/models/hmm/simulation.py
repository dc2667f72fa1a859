"""Draw what was not seen: a sequence's future, and its missing cells."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import maximum_filter1d

from hdpzoo.families.components import Components
from hdpzoo.kernels import components
from hdpzoo.models.hmm import messages
from hdpzoo.models.hmm.posterior import REACH, Posterior, Steps
from hdpzoo.stats.fit import check_output_size


def simulate_futures(posterior: Posterior, past: Steps, n_steps: int, rng: Generator) -> np.ndarray:
    """One (step, column) future of the sequence `past` for each draw."""
    check_output_size(posterior.n_draws, n_steps * past.values.shape[1])
    for block in posterior.product.blocks:
        if block.family.is_conditional or not block.family.kernels.complete:
            raise ValueError(
                f"`forecast` cannot draw a whole step of the {block.family.name} family."
            )
    observed = np.flatnonzero(~np.isnan(past.values).all(axis=1))
    start = observed[-REACH] if len(observed) > REACH else 0
    recent = past.take(np.arange(start, len(past.values)))._replace(is_new=True)

    futures = np.full((posterior.n_draws, n_steps, past.values.shape[1]), np.nan)
    loaded = Components(posterior.product, futures[0].copy(), posterior.n_atoms)
    first = np.zeros(n_steps, dtype=bool)
    for draw, one in enumerate(posterior.filter(recent, np.arange(posterior.n_draws))):
        transitions = one.dynamics.forward
        entry = one.table[-1] @ transitions
        path = messages.simulate(entry, transitions, first, rng.random(n_steps))
        futures[draw] = _emit(loaded, posterior, draw, path, rng)
    return futures


def draw_missing(posterior: Posterior, steps: Steps, rng: Generator) -> np.ndarray:
    """The (draw, cell) values of the missing cells, row by row, given the steps around them."""
    missing = np.isnan(steps.values)
    check_output_size(posterior.n_draws, int(missing.sum()))
    cells, has_gap = np.empty((posterior.n_draws, missing.sum())), missing.any(axis=1)
    if not cells.size:
        return cells
    is_near = maximum_filter1d(has_gap, 2 * REACH + 1)
    needed = np.flatnonzero(is_near & np.isin(steps.sequence, steps.sequence[has_gap]))
    loaded = Components(posterior.product, steps.values[has_gap], posterior.n_atoms)
    gaps, wanted = np.flatnonzero(has_gap[needed]), missing[has_gap]
    for draw, one in enumerate(posterior.filter(steps.take(needed), np.arange(len(cells)))):
        cells[draw] = _emit(loaded, posterior, draw, one.sample(rng)[gaps], rng)[wanted]
    return cells


def _emit(
    loaded: Components, posterior: Posterior, draw: int, path: np.ndarray, rng: Generator
) -> np.ndarray:
    """The steps' values, with the missing ones drawn given their states."""
    loaded.load(posterior.emissions(draw), posterior.n_atoms)
    components.complete(loaded.blocks, posterior.n_atoms, path, rng)
    return loaded.observations(rng)
