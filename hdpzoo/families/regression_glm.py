"""Counts and classes as responses. Their priors are not conjugate, so they stay uncollapsed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import expit, gammaln, logsumexp, roots_hermitenorm, softmax, wrightomega

from hdpzoo.data.columns import Column
from hdpzoo.families import regression_base
from hdpzoo.families import regression_glm_kernels as compiled
from hdpzoo.families.base import COUNT, Kernels, Layout, Matrix, Scope, is_count
from hdpzoo.families.regression_base import MEAN, OFFSET, RESPONSE, STRENGTH, TERMS, Response
from hdpzoo.kernels import glm

LARGEST_LOG_RATE = 40.0  # NumPy cannot draw a count at a much higher rate
NODES, NODE_WEIGHTS = roots_hermitenorm(24)


@dataclass(frozen=True, eq=False, kw_only=True)
class GlmResponse(Response, abstract=True):
    """A response whose coefficients are N(mean, 1 / strength)."""

    is_count: ClassVar[bool] = False
    line_column = (OFFSET, 1.0)
    kernels = Kernels(*(getattr(compiled, name, None) for name in Kernels._fields))  # type: ignore[arg-type]

    @classmethod
    def for_clusters(
        cls, values: np.ndarray, has_intercept: bool, orthogonal: bool, n_predictors: int = 1
    ) -> Self:
        """The prior that is learned from the clusters, for (row, column) values."""
        center, spread = cls.scaling(values, has_intercept)
        center[RESPONSE], spread[RESPONSE] = 0.0, 1.0
        basis, line = cls.basis_of(values, center, spread) if orthogonal else None, None
        if cls.is_count:
            log_rate = np.log((values[:, RESPONSE].sum() + 0.5) / np.exp(values[:, OFFSET]).sum())
            if has_intercept:
                center[OFFSET] = -log_rate
            elif basis and basis.has_constant:
                line = log_rate * np.eye(len(basis.matrix))[0]
        matrix = regression_base.unless_identity(basis.matrix) if basis else None
        return cls(center=center, spread=spread, basis=matrix, line=line, n_predictors=n_predictors)

    def layout(self, columns: Sequence[Column]) -> Layout:
        sizes = (1, self.n_predictors * (len(columns) - TERMS))
        return self._layout(columns, [self.is_count, 0.0, 0.0], sizes, {}, {})

    def variables(self, scope: Scope) -> Sequence[TensorVariable]:
        return [self._coefficients(scope, 1.0)]

    def global_fit(self, rows: np.ndarray) -> np.ndarray:
        prior = np.zeros((compiled.IS_COUNT + 1, self.n_predictors * (rows.shape[1] - TERMS)))
        prior[STRENGTH], prior[compiled.IS_COUNT] = 0.01, self.is_count
        rows = np.ascontiguousarray(rows)
        return glm.fit(compiled.gather(rows, np.arange(len(rows)), prior)).mode


@dataclass(frozen=True, eq=False, kw_only=True)
class PoissonResponse(GlmResponse):
    """y ~ Poisson(exp(offset + β·z))."""

    name = "poisson_response"
    is_count = True
    mean_spread = 1.0
    strength_median: float = 10.0

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        counts = values[:, RESPONSE, None]
        log_rates = values[:, OFFSET, None] + values[:, TERMS:] @ parameters[0].T
        log_rates = pt.minimum(log_rates, glm.MAX_LOG_RATE)
        return counts * log_rates - pt.exp(log_rates) - pt.gammaln(counts + 1)

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        log_rate = values[:, OFFSET] + (values[:, TERMS:] * parameters[0]).sum(axis=1)
        rate = pt.exp(pt.minimum(log_rate, LARGEST_LOG_RATE))
        return values[:, RESPONSE].set(pm.Poisson.dist(rate))

    def log_predictive(self, records: Matrix, prior: Matrix, values: Matrix) -> Matrix:
        """That of a cluster with no rows, whose log rate is normal: by quadrature at its mode."""
        counts, terms = values[:, RESPONSE, None], values[:, None, TERMS:]
        mean = values[:, OFFSET, None] + terms @ prior[MEAN]
        variance = np.maximum(terms**2 @ (1 / prior[STRENGTH]), 1e-12)
        excess = wrightomega(mean + variance * counts + np.log(variance)).clip(1e-300)
        mode = np.where(excess > 1, np.log(excess / variance), mean + variance * counts - excess)
        width = np.sqrt(variance / (1 + excess))
        log_rates = mode + width * NODES
        logs = counts * log_rates - np.exp(np.minimum(log_rates, glm.MAX_LOG_RATE))
        logs += (NODES**2 - (log_rates - mean) ** 2 / variance - np.log1p(excess)) / 2
        total = logsumexp(logs - gammaln(counts + 1), axis=1, b=NODE_WEIGHTS / NODE_WEIGHTS.sum())
        return np.where(records[:, [COUNT]] == 0, total, np.nan)

    def means(self, rows: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(self.predictors(rows, scaled)[:, 0], LARGEST_LOG_RATE))

    def supports(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        return is_count(values) | (np.arange(values.shape[1]) != RESPONSE), "counts"


@dataclass(frozen=True, eq=False, kw_only=True)
class CategoricalResponse(GlmResponse):
    """The multinomial logit: each class but the first has log odds β_class·z against the first."""

    name = "categorical_response"
    mean_spread = 2.5

    def _log_odds(self, terms: TensorVariable, scaled: TensorVariable) -> TensorVariable:
        """(..., class), from (..., 1, term) terms and (atom, coefficient) coefficients."""
        by_class = scaled.reshape((scaled.shape[0], self.n_predictors, len(self.center) - TERMS))
        odds = (terms * by_class).sum(axis=-1)
        return pt.concatenate([pt.zeros_like(odds[..., :1]), odds], axis=-1)

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        odds = self._log_odds(values[:, None, None, TERMS:], parameters[0])
        chosen = pt.eq(values[:, RESPONSE, None, None], np.arange(self.n_predictors + 1))
        return (odds * chosen).sum(axis=-1) - pt.logsumexp(odds, axis=-1)

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        odds = self._log_odds(values[:, None, TERMS:], parameters[0])
        return values[:, RESPONSE].set(pm.Categorical.dist(logit_p=odds))

    def means(self, rows: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        odds = np.zeros((len(scaled), self.n_predictors + 1, len(rows)))
        odds[:, 1:] = self.predictors(rows, scaled)
        return softmax(odds, axis=1)

    def supports(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        allowed = is_count(values) & (values <= self.n_predictors)
        rule = f"whole numbers from 0 to {self.n_predictors}"
        return allowed | (np.arange(values.shape[1]) != RESPONSE), rule


@dataclass(frozen=True, eq=False, kw_only=True)
class BernoulliResponse(CategoricalResponse):
    """The logit: y = 1 has log odds β·z."""

    name = "bernoulli_response"

    def means(self, rows: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        return expit(self.predictors(rows, scaled)[:, 0])
