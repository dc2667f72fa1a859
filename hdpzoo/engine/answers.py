"""The density of a few fixed rows under every draw, which tells whether predictions mix."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from hdpzoo.families.components import Components
from hdpzoo.families.product import Product
from hdpzoo.kernels import components
from hdpzoo.stats.answers import FIT, Draws, Series, occupancy
from hdpzoo.stats.fit import spread

N_PROBES, N_CANDIDATES = 25, 1000
SHOWN = (0.15, 0.5, 0.85)  # the quantiles of the probes that have a row of their own
MOST_NUMBERS = 2**20  # that are worked on at once


class Densities:
    """Gives a mixture's answers. The *probes* are rows at even quantiles of the first column."""

    def __init__(self, product: Product, values: np.ndarray) -> None:
        self.product, self.names = product, ["weights", *product.parameters]
        candidates = spread(len(values), N_CANDIDATES)
        ranked = candidates[np.argsort(values[candidates, 0], kind="stable")]
        self.rows = ranked[spread(len(ranked), N_PROBES + 2)[1:-1]] if len(ranked) > 2 else ranked
        self.probes = values[self.rows]

    def __call__(self, draws: Draws) -> Series:
        with np.errstate(divide="ignore"):
            log_weights = np.log(occupancy(draws))[..., None]
        parts = self.log_likelihoods(draws, self.probes)
        logs = np.concatenate([logsumexp(log_weights[part] + own, axis=1) for part, own in parts])
        return self.shown("log_density", logs) | {FIT: logs.mean(axis=1)}

    def shown(self, name: str, by_probe: np.ndarray) -> Series:
        """A few of the (draw, probe) values, named by their rows."""
        chosen = (int(quantile * len(self.rows)) for quantile in SHOWN)
        return {f"{name}[row {self.rows[i]}]": by_probe[:, i] for i in chosen}

    def log_likelihoods(self, draws: Draws, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """The (draw, atom, row) log densities of `rows`, for some draws at a time."""
        parameters = {name: draws[name] for name in self.product.parameters}
        n_draws, n_atoms = draws["weights"].shape
        width = len(rows) + sum(block.atom_width for block in self.product.blocks)
        step = min(max(MOST_NUMBERS // (n_atoms * width), 1), n_draws)
        loaded, log_slope = (
            Components(self.product, rows, step * n_atoms),
            self.product.log_slope(rows),
        )
        for start in range(0, n_draws, step):
            part = slice(start, min(start + step, n_draws))
            table = np.empty(((part.stop - start) * n_atoms, len(rows)))
            views = loaded.variables(len(table))
            for name, values in parameters.items():
                views[name][...] = values[part].reshape(views[name].shape)
            components.log_likelihood(loaded.blocks, 0, table)
            table += log_slope
            yield part, table.reshape(-1, n_atoms, len(rows))
