"""Draw the missing cells of the training sequences."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import maximum_filter1d

from hdpzoo.families.components import Components
from hdpzoo.kernels import components
from hdpzoo.models.hmm.posterior import REACH, Posterior, Steps
from hdpzoo.stats.fit import check_output_size


def draw_missing(posterior: Posterior, steps: Steps, rng: Generator) -> np.ndarray:
    """The (draw, cell) values of the missing cells, row by row, given the steps around them."""
    missing = np.isnan(steps.values)
    check_output_size(posterior.n_draws, int(missing.sum()))
    cells, has_gap = np.empty((posterior.n_draws, missing.sum())), missing.any(axis=1)
    if not cells.size:
        return cells
    is_near = maximum_filter1d(has_gap, 2 * REACH + 1)
    needed = np.flatnonzero(is_near & np.isin(steps.sequence, steps.sequence[has_gap]))
    held = Components(posterior.product, steps.values[has_gap], posterior.n_atoms)
    gaps, wanted = np.flatnonzero(has_gap[needed]), missing[has_gap]
    for draw, one in enumerate(posterior.filter(steps.take(needed), np.arange(len(cells)))):
        held.load(posterior.emissions(draw), posterior.n_atoms)
        components.complete(held.blocks, posterior.n_atoms, one.sample(rng)[gaps], rng)
        cells[draw] = held.observations(rng)[wanted]
    return cells
