"""A sampled mixture's random measures, read back from a `DataTree` in a canonical order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hdpzoo.engine.blocked import apply_weights
from hdpzoo.families.components import Components
from hdpzoo.families.product import Product
from hdpzoo.kernels import components
from hdpzoo.kernels.components import TILE
from hdpzoo.kernels.jit import compiled
from hdpzoo.kernels.pointers import view
from hdpzoo.stats.averages import LogMean
from hdpzoo.stats.fit import Fit

MAX_TABLE_CELLS = 2**19


class Terms(NamedTuple):
    """For one draw and some rows, each atom's weight times its density, over exp(log_scale)."""

    draw: int  # its position among those asked for
    rows: slice
    table: np.ndarray  # (atom, row), the last atom being the leftover mass; reused by the next
    log_scale: np.ndarray
    components: Components  # holds these rows and this draw's atoms

    @property
    def log_density(self) -> np.ndarray:
        return np.log(self.table.sum(axis=0)) + self.log_scale


@compiled
def _weigh(
    blocks: np.ndarray,
    log_weights: np.ndarray,
    groups: np.ndarray,
    last_is_leftover: bool,
    table: np.ndarray,
    log_scale: np.ndarray,
) -> None:
    n_atoms, n_rows = table.shape
    scratch = np.empty((n_atoms + 1) * TILE)
    components.refresh(blocks, n_atoms - 1)
    for start in range(0, n_rows, TILE):
        length = min(TILE, n_rows - start)
        tile = view(scratch.ctypes.data, (n_atoms, length))
        components.log_likelihood(blocks, start, tile)
        if last_is_leftover:
            spare = scratch[n_atoms * TILE :]
            components.log_prior_predictive(blocks, n_atoms - 1, start, tile[n_atoms - 1], spare)
        apply_weights(tile, log_weights, groups[start:], log_scale[start:])
        for k in range(n_atoms):
            for i in range(length):
                table[k, start + i] = tile[k, i]
    scratch[0] = 0.0  # keeps the memory alive while `tile` points into it


def numbers_per_atom(product: Product, n_groups: int) -> int:
    """How many numbers describe a component: its weight in each group, its own, and its atom."""
    return n_groups + 1 + sum(block.atom_width for block in product.blocks)


class Posterior:
    """The atoms of each draw, heaviest first, with the leftover mass last.

    Weights have a row for each group, then one for the top level, which a new group takes.
    """

    def __init__(self, fit: Fit) -> None:
        self.product = Product.from_json(fit.spec["product"])
        self.groups: list[str] = fit.spec["groups"] or []
        self._weights = fit.flat("weights")
        self._group_weights = fit.flat("group_weights") if self.groups else None
        self.n_draws, truncation = self._weights.shape
        self._parameters = {name: fit.flat(name) for name in self.product.parameters}
        self._hyperparameters = {name: fit.flat(name) for name in self.product.learned}
        # Under another sampler the model is truncated, and its last atom is like any other.
        self.has_leftover = fit.has("leftover_mass", "sample_stats")
        self._overflow = np.zeros((self.n_draws, 0, 1 + len(self.groups)))
        if fit.has("overflow", "sample_stats"):
            width, flat = numbers_per_atom(self.product, len(self.groups)), fit["overflow"]
            overflow = flat[:, : flat.shape[1] // width * width].reshape(
                self.n_draws, flat.shape[1] // width, width
            )
            self._overflow = overflow[:, overflow[:, :, len(self.groups)].any(axis=0)]
        self._last = fit.remainder() if self.has_leftover else self._weights.argmin(axis=1)
        rank = np.hstack([self._weights, self._overflow[:, :, len(self.groups)]])
        rank[np.arange(self.n_draws), self._last] = -1.0
        self._order = np.argsort(-rank, axis=1, kind="stable")
        self.n_atoms = rank.shape[1]
        # A place in the overflow that holds no atom borrows one, which it gives no weight.
        is_unused = (np.take_along_axis(rank, self._order, 1) == 0) & (self._order >= truncation)
        self._sources = np.where(is_unused, self._last[:, None], self._order)

    def weights(self, draw: int) -> np.ndarray:
        """The (group, atom) weights of one draw."""
        weights = self._weights[draw][None]
        if self._group_weights is not None:
            weights = np.vstack([self._group_weights[draw], weights])
        if self._overflow.shape[1]:
            extra = self._overflow[draw, :, : len(weights)].T
            weights = np.hstack([weights, extra])
            weights[:, self._last[draw]] -= extra.sum(axis=1)
        return np.maximum(weights[:, self._order[draw]], 0.0)

    def parameters(self, draw: int) -> dict[str, np.ndarray]:
        """Each parameter of one draw, with the atoms along its first axis."""
        found, start = {}, 1 + len(self.groups)
        for name, values in self._parameters.items():
            stored = values[draw]
            if self._overflow.shape[1]:
                extra = self._overflow[draw, :, start : start + stored[0].size]
                start += stored[0].size
                stored = np.concatenate([stored, extra.reshape(-1, *stored.shape[1:])])
            found[name] = stored[self._sources[draw]]
        return found

    def values(self, draw: int) -> dict[str, np.ndarray]:
        """The same, with the learned hyperparameters of the base measure."""
        return self.parameters(draw) | {k: v[draw] for k, v in self._hyperparameters.items()}

    def terms(self, values: np.ndarray, groups: np.ndarray, draws: np.ndarray) -> Iterator[Terms]:
        """Weigh checked rows, of checked groups, under each of `draws`, some rows at a time."""
        step = max(TILE, MAX_TABLE_CELLS // self.n_atoms)
        for start in range(0, len(values), step):
            rows = slice(start, min(start + step, len(values)))
            held = Components(self.product, values[rows], self.n_atoms)
            views, codes = held.variables(self.n_atoms), np.array(groups[rows], dtype=np.int64)
            table, log_scale = np.empty((self.n_atoms, len(codes))), np.empty(len(codes))
            for position, draw in enumerate(draws):
                for name, value in self.values(draw).items():
                    views[name][...] = value
                with np.errstate(divide="ignore"):
                    log_weights = np.log(self.weights(draw), order="C")
                _weigh(held.blocks, log_weights, codes, self.has_leftover, table, log_scale)
                yield Terms(position, rows, table, log_scale, held)

    def mean_density(self, values: np.ndarray, groups: np.ndarray, draws: np.ndarray) -> LogMean:
        """The density of checked rows, averaged over `draws`."""
        mean = LogMean(len(values), len(draws))
        for terms in self.terms(values, groups, draws):
            n_drawn = len(terms.table) - self.has_leftover
            parts = terms.table[:n_drawn].sum(axis=0), terms.table[n_drawn:].sum(axis=0)
            mean.add(terms.rows, terms.log_scale, *parts)
        return mean
