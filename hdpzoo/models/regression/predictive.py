"""The response given the covariates: its density, mean and quantiles, for checked rows."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import softmax

from hdpzoo.families.regression_base import MEAN, RESPONSE, STRENGTH
from hdpzoo.families.regression_glm import BernoulliResponse, CategoricalResponse, PoissonResponse
from hdpzoo.families.regression_normal import NormalResponse
from hdpzoo.models.mixture.posterior import Terms
from hdpzoo.models.regression import quantiles
from hdpzoo.models.regression.experts import Experts
from hdpzoo.models.regression.ranges import ranges_of
from hdpzoo.models.regression.reader import response_log_slope, response_of, response_positions
from hdpzoo.stats.fit import Fit, spread

# A large table gets one sweep per draw, so neighbouring draws add little. Predictions use as many
# as make this many pairs with the training rows, whichever rows are asked about.
DRAW_BUDGET, FEWEST_DRAWS = 20_000_000, 200
QUANTILE_DRAWS = 1000
NEW_CLUSTERS = 8
CHUNK_NUMBERS = 8_000_000  # quantiles need all draws at once, so they take a few rows at a time


class Predictive:
    """A new row's covariates are evidence too, so draws count by their density there."""

    def __init__(self, fit: Fit) -> None:
        self.experts = Experts(fit)
        self._family = response_of(self.experts.product)
        self._ranges = ranges_of(self.experts.product)
        self._block = self.experts.product.blocks[-1]
        self._has_classes = type(self._family) is CategoricalResponse
        self._n_new = NEW_CLUSTERS if self.experts.has_prior_atom else 1
        self._most = max(DRAW_BUDGET // fit.constant("y").size, FEWEST_DRAWS)

    def log_densities(
        self, values: np.ndarray, codes: np.ndarray, draws: np.ndarray
    ) -> Iterator[tuple[Terms, np.ndarray]]:
        """Each draw's log p(y | x)."""
        joints, marginals = (
            self.experts.terms(values, codes, draws),
            self._gates(values, codes, draws),
        )
        log_slope = response_log_slope(self.experts.product, values)
        for joint, marginal in zip(joints, marginals, strict=True):
            yield joint, joint.log_density - marginal.log_density + log_slope[joint.rows]

    def log_density(
        self,
        values: np.ndarray,
        codes: np.ndarray,
        most: int | None = None,
        collapsed: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    ) -> np.ndarray:
        """log E[p(x, y)] / E[p(x)], over at most `most` draws.

        Where that is noisy, `collapsed` gives the two logs instead.
        """
        if isinstance(self._family, CategoricalResponse):
            shares = self.mean(values, codes, most)
            shares = shares if self._has_classes else np.column_stack([1 - shares, shares])
            seen = values[:, self._block.positions[RESPONSE]].astype(int)
            return np.log(np.maximum(shares[np.arange(len(seen)), seen], 1e-300))
        pair = np.stack([values, self._without_response(values)])
        joint, marginal = (self.experts.mean_density(v, codes, self._draws(most)) for v in pair)
        result = joint.value - marginal.value
        if collapsed and (noisy := joint.is_noisy).any():
            logs = collapsed(np.concatenate(pair[:, noisy]), np.tile(codes[noisy], 2))
            result[noisy] = np.subtract(*logs.reshape(2, -1))
        return result + response_log_slope(self.experts.product, values)

    def mean(self, values: np.ndarray, codes: np.ndarray, most: int | None = None) -> np.ndarray:
        """The (row) expected response, or its (row, class) probabilities."""
        family, total = self._family, np.full(len(values), -np.inf)
        result = np.zeros(
            (family.n_predictors + 1, len(values)) if self._has_classes else len(values)
        )
        # A new cluster's mean is that of the central line. For counts under a learned prior it is
        # infinite, so that line has to stand in for it too.
        is_unbounded = isinstance(family, PoissonResponse) and family.strength is None
        is_central = is_unbounded or isinstance(family, NormalResponse)
        for terms, means in self._means(values, codes, self._draws(most), is_central):
            log_density, rows = terms.log_density, terms.rows
            total[rows] = np.logaddexp(total[rows], log_density)
            share = np.exp(log_density - total[rows])
            result[..., rows] += share * (_mix(terms, means).mean(axis=0) - result[..., rows])
        return result.T

    def quantiles(
        self, values: np.ndarray, codes: np.ndarray, q: np.ndarray, of: str
    ) -> np.ndarray:
        """The (row, quantile) quantiles of the "response" or "mean", or (row, class, quantile)."""
        if of == "response" and self._has_classes:
            raise ValueError("Classes have no quantiles. Use `predict`, or of='mean'.")
        if of == "response" and isinstance(self._family, BernoulliResponse):
            return (1 - self.mean(values, codes)[:, None] < q).astype(float)
        draws = self._draws(QUANTILE_DRAWS)
        per_row = len(draws) * self._n_new * (self._family.n_predictors + self._has_classes)
        per_row += self.experts.sizes[draws].sum() * (of == "response")
        step = max(CHUNK_NUMBERS // per_row, 1)
        method = self._response_quantiles if of == "response" else self._mean_quantiles
        chunks = [slice(start, start + step) for start in range(0, len(values), step)]
        return np.concatenate([method(values[rows], codes[rows], draws, q) for rows in chunks])

    def _draws(self, most: int | None) -> np.ndarray:
        return spread(self.experts.n_draws, min(self._most, most or self._most))

    def _without_response(self, values: np.ndarray) -> np.ndarray:
        values = values.copy()
        values[:, response_positions(self.experts.product)] = np.nan
        return values

    def _gates(self, values: np.ndarray, codes: np.ndarray, draws: np.ndarray) -> Iterator[Terms]:
        """Each draw's weights given the covariates alone."""
        return self.experts.terms(self._without_response(values), codes, draws)

    def _means(
        self, values: np.ndarray, codes: np.ndarray, draws: np.ndarray, is_central: bool = False
    ) -> Iterator[tuple[Terms, np.ndarray]]:
        """The same as `_centers`, with the expected values of a bounded response."""
        for terms, centers in self._centers(values, codes, draws, is_central):
            if self._ranges:
                n_atoms = len(terms.table)
                atoms, named = (
                    np.arange(len(centers)).clip(max=n_atoms - 1),
                    terms.components.variables(n_atoms),
                )
                sigmas, chances = self._ranges.sigmas(named), self._ranges.chances(named)
                if self.experts.has_prior_atom and n_atoms > 1:
                    # A draw of a new cluster's noise may have no mean, so the others' stands in.
                    sigmas = np.append(sigmas[:-1], np.median(sigmas[:-1]))
                shares = (terms.table / terms.table.sum(axis=0))[atoms]
                centers = self._ranges.means(centers, sigmas[atoms], chances[atoms], shares)
            yield terms, centers

    def _centers(
        self, values: np.ndarray, codes: np.ndarray, draws: np.ndarray, is_central: bool = False
    ) -> Iterator[tuple[Terms, np.ndarray]]:
        """Each draw's gates, and its atoms' expected responses before any warp.

        The last atom, a new cluster, is replaced by the prior's central line, or by `_n_new` lines
        that divide its weight. Far from the data a few draws have all the weight, and one line from
        each would not show the spread.
        """
        n = self._block.layout.prior.shape[1]
        scores = np.random.default_rng(0).standard_normal((len(draws), NEW_CLUSTERS // 2, n))
        scores = 0 * scores[:, :1] if is_central else np.concatenate([scores, -scores], axis=1)
        for terms in self._gates(values, codes, draws):
            own = terms.components.arrays[-1]
            coefficients = own.atoms[:, :n]
            if self.experts.has_prior_atom:
                spreads = np.sqrt(self._family.prior_variance(own.atoms[-1]) / own.prior[STRENGTH])
                new = own.prior[MEAN] + spreads * scores[terms.draw]
                coefficients = np.concatenate([coefficients[:-1], new])
            yield terms, self._family.means(own.values, coefficients)

    def _mean_quantiles(
        self, values: np.ndarray, codes: np.ndarray, draws: np.ndarray, q: np.ndarray
    ) -> np.ndarray:
        n_curves = self._family.n_predictors + self._has_classes
        log_weights = np.empty((len(draws), len(values)))
        curves = np.empty((n_curves, len(draws), self._n_new, len(values)))
        for terms, means in self._means(values, codes, draws):
            log_weights[terms.draw, terms.rows] = terms.log_density
            mixed = _mix(terms, means).reshape(self._n_new, n_curves, -1)
            curves[:, terms.draw, :, terms.rows] = mixed.swapaxes(0, 1)
        weights = np.repeat(softmax(log_weights, axis=0), self._n_new, axis=0)
        found = [quantiles.of_points(weights, curve.reshape(weights.shape), q) for curve in curves]
        return np.stack(found, axis=1) if self._has_classes else found[0]

    def _response_quantiles(
        self, values: np.ndarray, codes: np.ndarray, draws: np.ndarray, q: np.ndarray
    ) -> np.ndarray:
        edges = np.r_[0, np.cumsum(self.experts.sizes[draws] - 1 + self._n_new)]
        weights, centers = np.empty((2, edges[-1], len(values)))
        log_scales, last_cells = np.empty((len(draws), len(values))), np.empty(edges[-1])
        chances = np.ones((edges[-1], 1 + len(self._ranges.warp.heaps) if self._ranges else 0))
        for terms, means in self._centers(values, codes, draws):
            start, stop = edges[terms.draw : terms.draw + 2]
            new, atoms = stop - self._n_new, terms.components.arrays[-1].atoms
            weights[start:new, terms.rows] = terms.table[:-1]
            weights[new:stop, terms.rows] = terms.table[-1] / self._n_new
            centers[start:stop, terms.rows] = means
            last_cells[start:new], last_cells[new:stop] = atoms[:-1, -1], atoms[-1, -1]
            log_scales[terms.draw, terms.rows] = terms.log_scale
            if self._ranges:
                own = self._ranges.chances(terms.components.variables(len(atoms)))
                chances[start:new], chances[new:stop] = own[:-1], own[-1]
        for draw, share in enumerate(softmax(log_scales, axis=0)):
            weights[edges[draw] : edges[draw + 1]] *= share
        if not isinstance(self._family, NormalResponse):
            return quantiles.of_counts(weights, centers, q)
        noise = last_cells * self._family.spread[RESPONSE]
        if self._family.variance:
            noise[:] = np.sqrt(self._family.variance)
        if self._ranges:
            return self._ranges.quantiles(weights, centers, noise, chances, q)
        return quantiles.of_normals(weights, centers, noise, q)


def _mix(terms: Terms, means: np.ndarray) -> np.ndarray:
    """One draw's (new cluster, ..., row) regression functions, from what `_means` gives."""
    table, n_old = terms.table, len(terms.table) - 1
    old = np.einsum("ki,k...i->...i", table[:-1], means[:n_old])
    return (old + table[-1] * means[n_old:]) / table.sum(axis=0)
