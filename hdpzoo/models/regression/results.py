"""The results of a regression. `hdpzoo.results` and `prediction` document them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import softmax

from hdpzoo.data.table import read_frame
from hdpzoo.families.regression_base import COEFFICIENTS, MEAN, RESPONSE, STRENGTH, Response
from hdpzoo.families.regression_held import BernoulliResponse, CategoricalResponse, PoissonResponse
from hdpzoo.families.regression_normal import NOISE, NormalResponse
from hdpzoo.models.mixture import results as mixture
from hdpzoo.models.mixture.posterior import Terms
from hdpzoo.models.regression import quantiles
from hdpzoo.models.regression.experts import Experts
from hdpzoo.models.regression.reader import Reader, build_table, response_of, stored_table
from hdpzoo.stats.fit import SAMPLE_DIMS, check_output_size, spread

QUANTILE_DRAWS = 1000
NEW_CLUSTERS = 8
MAX_HELD_NUMBERS = 8_000_000  # quantiles need all draws at once, so they take a few rows at a time


class Results(mixture.Results):
    """The mixture's results, with densities that are conditional on the covariates.

    A new row's covariates are evidence too, so draws count in proportion to their density there.
    """

    impute = None  # type: ignore[assignment]

    @cached_property
    def reader(self) -> Reader:
        return Reader.from_spec(self.fit.spec)

    @cached_property
    def experts(self) -> Experts:
        return Experts(self.fit)

    @cached_property
    def family(self) -> Response:
        return response_of(self.posterior.product)

    @property
    def classes(self) -> list[str]:
        """The labels of a categorical response, and otherwise none."""
        column = self.posterior.product.blocks[-1].columns[RESPONSE]
        return list(column.levels) if type(self.family) is CategoricalResponse else []

    @cached_property
    def values(self) -> np.ndarray:
        def get(name: str) -> np.ndarray:
            return self.fit.constant("y" if name == "response" else name)

        return stored_table(self.posterior.product, self.fit.spec["table"], get)

    def table(self, arrays: dict[str, np.ndarray], argument: str) -> np.ndarray:
        """The families' table, from data variables of which the response may be left out."""
        used = {name: arrays[name] for name in self.fit.spec["table"] if name in arrays}
        return build_table(self.posterior.product, used, argument)

    def read(
        self, new: Any, groups: Any, with_response: bool | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """New rows and their groups. By default the response is read if it is there."""
        if new is None:
            return super().read(None, groups)
        frame = read_frame(new, "new")
        if with_response is None:
            with_response = frame.named and {*self.reader.formula.outcome.names} <= {*frame.cells}
        values = self.table(self.reader.read(frame, "new", with_response), "new")
        return values, self.reader.group_index(frame, new, groups)

    def _without_response(self, values: np.ndarray) -> np.ndarray:
        values = values.copy()
        values[:, self.posterior.product.blocks[-1].positions[RESPONSE]] = np.nan
        return values

    def _pairs(
        self, values: np.ndarray, codes: np.ndarray, draws: np.ndarray
    ) -> Iterator[tuple[Terms, np.ndarray, np.ndarray]]:
        """Each draw's log p(x, y), in the response's units, and its log p(x)."""
        marginals = self.experts.terms(self._without_response(values), codes, draws)
        log_spread = np.log(self.family.spread[RESPONSE])
        for joint, marginal in zip(
            self.experts.terms(values, codes, draws), marginals, strict=True
        ):
            yield joint, joint.log_density - log_spread, marginal.log_density

    def log_conditional(self, values: np.ndarray, codes: np.ndarray, most: int) -> np.ndarray:
        """log E[p(x, y)] / E[p(x)] for checked rows, over at most `most` draws."""
        if isinstance(self.family, CategoricalResponse):
            shares = self.mean(values, codes, most)
            shares = shares if self.classes else np.column_stack([1 - shares, shares])
            seen = values[:, self.posterior.product.blocks[-1].positions[RESPONSE]].astype(int)
            return np.log(np.maximum(shares[np.arange(len(seen)), seen], 1e-300))
        totals = np.full((2, len(values)), -np.inf)
        for terms, *parts in self._pairs(values, codes, spread(self.experts.n_draws, most)):
            np.logaddexp(totals[:, terms.rows], parts, out=totals[:, terms.rows])
        return totals[0] - totals[1]

    def log_density(self, new: Any, groups: Any) -> np.ndarray:
        return self.log_conditional(*self.read(new, groups, True), self.experts.n_draws)

    def density(self, points: Any, groups: Any) -> xr.DataArray:
        values, codes = self.read(points, groups, True)
        check_output_size(self.experts.n_draws, len(values))
        result = np.empty((self.experts.n_draws, len(values)))
        for terms, joint, marginal in self._pairs(values, codes, np.arange(len(result))):
            result[terms.draw, terms.rows] = np.exp(joint - marginal)
        return self.fit.by_chain(result, "point").rename("density")

    @property
    def _n_new(self) -> int:
        return NEW_CLUSTERS if self.experts.has_prior_atom else 1

    def _gated(
        self, values: np.ndarray, codes: np.ndarray, draws: np.ndarray, is_averaged: bool = False
    ) -> Iterator[tuple[Terms, np.ndarray]]:
        """Each draw's weights given the covariates alone, and its atoms' expected responses.

        The last atom, a new cluster, is replaced by `_n_new` that share its weight. Far from the
        data a few draws have all the weight, and one line from each would not show the spread.
        """
        n, family = self.posterior.product.blocks[-1].layout.prior.shape[1], self.family
        scores = np.random.default_rng(0).standard_normal((len(draws), NEW_CLUSTERS // 2, n))
        scores = np.concatenate([scores, -scores], axis=1)
        # A new cluster's mean is that of the central line. For counts under a learned prior it is
        # infinite, so that line has to stand in for it too.
        is_unbounded = isinstance(family, PoissonResponse) and family.strength is None
        if is_averaged and (is_unbounded or isinstance(family, NormalResponse)):
            scores[:] = 0.0
        for terms in self.experts.terms(self._without_response(values), codes, draws):
            own = terms.components.arrays[-1]
            coefficients = own.atoms[:, :n]
            if self.experts.has_prior_atom:
                spreads = np.sqrt(family.prior_variance(own.atoms[-1]) / own.prior[STRENGTH])
                new = own.prior[MEAN] + spreads * scores[terms.draw]
                coefficients = np.concatenate([coefficients[:-1], new])
            yield terms, family.means(own.values, coefficients)

    def mean(self, values: np.ndarray, codes: np.ndarray, most: int | None = None) -> np.ndarray:
        """The (row) expected response of checked rows, or its (row, class) probabilities."""
        draws = spread(self.experts.n_draws, most or self.experts.n_draws)
        total = np.full(len(values), -np.inf)
        result = np.zeros((len(self.classes), len(values)) if self.classes else len(values))
        for terms, means in self._gated(values, codes, draws, is_averaged=True):
            log_density, rows = terms.log_density, terms.rows
            total[rows] = np.logaddexp(total[rows], log_density)
            share = np.exp(log_density - total[rows])
            result[..., rows] += share * (_mix(terms, means).mean(axis=0) - result[..., rows])
        return result.T

    def quantiles(
        self, values: np.ndarray, codes: np.ndarray, q: np.ndarray, of: str
    ) -> np.ndarray:
        """The (row, quantile) quantiles for checked rows, or (row, class, quantile) ones."""
        if of == "response" and self.classes:
            raise ValueError("Classes have no quantiles. Use `predict`, or of='mean'.")
        if of == "response" and isinstance(self.family, BernoulliResponse):
            return (1 - self.mean(values, codes)[:, None] < q).astype(float)
        draws = spread(self.experts.n_draws, QUANTILE_DRAWS)
        per_draw = self._n_new * max(len(self.classes), 1) + self.experts.n_atoms * (
            of == "response"
        )
        step = max(MAX_HELD_NUMBERS // (len(draws) * per_draw), 1)
        method = self._response_quantiles if of == "response" else self._mean_quantiles
        chunks = [slice(start, start + step) for start in range(0, len(values), step)]
        return np.concatenate([method(values[rows], codes[rows], draws, q) for rows in chunks])

    def _mean_quantiles(
        self, values: np.ndarray, codes: np.ndarray, draws: np.ndarray, q: np.ndarray
    ) -> np.ndarray:
        log_weights = np.empty((len(draws), len(values)))
        curves = np.empty((len(draws), self._n_new, max(len(self.classes), 1), len(values)))
        for terms, means in self._gated(values, codes, draws):
            log_weights[terms.draw, terms.rows] = terms.log_density
            curves[terms.draw, ..., terms.rows] = _mix(terms, means).reshape(*curves.shape[1:3], -1)
        weights = np.repeat(softmax(log_weights, axis=0), self._n_new, axis=0).T
        by_class = curves.reshape(-1, *curves.shape[2:]).transpose(1, 2, 0)
        found = np.stack([quantiles.of_points(weights, curve, q) for curve in by_class], axis=1)
        return found if self.classes else found[:, 0]

    def _response_quantiles(
        self, values: np.ndarray, codes: np.ndarray, draws: np.ndarray, q: np.ndarray
    ) -> np.ndarray:
        atoms = np.minimum(
            np.arange(self.experts.n_atoms - 1 + self._n_new), self.experts.n_atoms - 1
        )
        weights, centers = np.empty((2, len(values), len(draws), len(atoms)))
        log_scales, last_cells = np.empty(weights.shape[:2]), np.empty(weights.shape[1:])
        for terms, means in self._gated(values, codes, draws):
            where = terms.rows, terms.draw
            weights[where], centers[where] = terms.table[atoms].T, means.T
            log_scales[where] = terms.log_scale
            last_cells[terms.draw] = terms.components.arrays[-1].atoms[atoms, -1]
        weights[..., -self._n_new :] /= self._n_new
        weights *= softmax(log_scales, axis=1)[..., None]
        weights, centers = weights.reshape(len(values), -1), centers.reshape(len(values), -1)
        weights /= weights.sum(axis=1, keepdims=True)
        if not isinstance(self.family, NormalResponse):
            return quantiles.of_counts(weights, centers, q)
        noise = last_cells.ravel() * self.family.spread[RESPONSE]
        if self.family.variance:
            noise[:] = np.sqrt(self.family.variance)
        return quantiles.of_normals(weights, centers, noise, q)

    def draw_labels(self, n_draws: int, rows: np.ndarray | slice) -> np.ndarray:
        if self.fit.spec["is_local"]:
            return super().draw_labels(n_draws, rows)
        return np.zeros((len(self.values[rows]), 1), dtype=np.int16)

    @cached_property
    def aligned(self) -> xr.Dataset:
        """What `relabel` gives, with the response's parameters still scaled."""
        if self.fit.spec["is_local"]:
            return super().relabel()
        names = ["weights", *self.posterior.product.blocks[0].layout.parameters]
        whole = xr.Dataset({name: self.fit.draws(name) for name in names})
        return whole.rename(component="cluster")

    def relabel(self) -> xr.Dataset:
        aligned, stored = self.aligned, self.fit.draws("coefficients")
        axes = [str(dim) for dim in stored.dims[2:] if dim != "component"]
        coefficients = self.family.in_data_units(aligned[COEFFICIENTS].values)
        readable = aligned[["weights"]].assign_coords({axis: stored[axis].values for axis in axes})
        readable["coefficients"] = (
            (*SAMPLE_DIMS, "cluster", *axes),
            coefficients if self.classes else coefficients[..., 0, :],
        )
        if NOISE in aligned:
            readable["noise"] = aligned[NOISE] * self.family.spread[RESPONSE]
        rest = [name for name in aligned.data_vars if name not in ("weights", COEFFICIENTS, NOISE)]
        return readable.assign({name: aligned[name] for name in rest})

    def prior_n_clusters(self, most: int) -> np.ndarray | None:
        return super().prior_n_clusters(most) if self.fit.spec["is_local"] else None


def _mix(terms: Terms, means: np.ndarray) -> np.ndarray:
    """One draw's (new cluster, ..., row) regression functions, from what `_gated` gives."""
    shares, n_old = terms.table / terms.table.sum(axis=0), len(terms.table) - 1
    return np.einsum("ki,k...i->...i", shares[:-1], means[:n_old]) + shares[-1] * means[n_old:]
