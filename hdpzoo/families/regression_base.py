"""What the families of a response have in common.

A response's columns are the response, an offset, then the terms of the design. The kernels see them
standardised, and the terms in an orthonormal basis. A cluster's coefficients are drawn around a
common `coefficient_mean`, with a `coefficient_strength` each. Both are learned, unless `strength`
is given: the mean is then zero.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from hdpzoo.data.columns import Column
from hdpzoo.families.base import Family, Layout, Scope
from hdpzoo.families.gaussian import log_normal
from hdpzoo.families.regression_basis import Basis, orthonormal_basis
from hdpzoo.families.warps import Bounded

RESPONSE, OFFSET, TERMS = range(3)  # the columns
# The first rows of the prior, which has a column for each coefficient. Each family adds its own.
MEAN, STRENGTH, MEAN_PRECISION, STRENGTH_MEDIAN, OWN = range(5)

COEFFICIENTS = "scaled_coefficients"
INTERCEPT = "Intercept"


@dataclass(frozen=True, eq=False, kw_only=True)
class Response(Family, abstract=True):
    """A generalised linear model of one cluster's response."""

    center: np.ndarray  # of each column
    spread: np.ndarray
    basis: np.ndarray | None = None  # what the standardised terms are multiplied by
    line: np.ndarray | None = None  # coefficients in that basis, from which the others are measured
    n_predictors: int = 1  # linear predictors per row
    strength: float | None = None
    strength_median: float = 1.0

    kinds = ("number", "boolean", "category")
    is_public = False
    line_column: ClassVar[tuple[int, float]]  # the column that takes in the line, and its sign
    mean_spread: ClassVar[float]  # the prior standard deviation of `coefficient_mean`

    @staticmethod
    def scaling(values: np.ndarray, has_intercept: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each column's centre and spread. Without an intercept, a shift would change the model."""
        least, most = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        center = np.where(least == most, least, np.nanmean(values, axis=0)) * has_intercept
        center[OFFSET] = center[TERMS] = 0.0
        size = np.maximum(abs(most - center), abs(least - center))
        spread = size * np.sqrt(
            np.nanmean(((values - center) / np.where(size, size, 1)) ** 2, axis=0)
        )
        spread = np.where(size, spread, np.maximum(np.abs(center), 1.0))
        spread[OFFSET] = 1.0
        return center, spread

    @staticmethod
    def basis_of(values: np.ndarray, center: np.ndarray, spread: np.ndarray) -> Basis:
        """The orthonormal basis of the standardised terms."""
        terms = ((values - center) / spread)[:, TERMS:]
        return orthonormal_basis(terms, (1 + np.abs(center) / spread)[TERMS:])

    @cached_property
    def _basis(self) -> np.ndarray:
        return np.eye(len(self.center) - TERMS) if self.basis is None else self.basis

    @property
    def _line(self) -> np.ndarray:
        return np.zeros(len(self._basis)) if self.line is None else self.line

    @property
    def warp(self) -> Bounded | None:
        """A bounded response's. The table holds its latent values, standardised."""
        return None

    def standardise(self, values: Any) -> Any:
        """(row, column) values as the kernels see them. They may be symbolic."""
        scaled = (values - self.center) / self.spread
        if self.basis is None and self.line is None:
            return scaled
        mixing, (column, sign) = np.pad(self._basis, ((0, 0), (TERMS, 0))), self.line_column
        mixing[:, column] = sign * self._basis @ self._line
        return scaled * (np.arange(len(self.center)) < TERMS) + scaled[:, TERMS:] @ mixing

    def in_data_units(self, scaled: Any) -> Any:
        """The (..., predictor, term) coefficients, from the (..., coefficient) scaled ones."""
        center, spread = self.center[TERMS:], self.spread[TERMS:]
        first = np.arange(len(center)) == 0
        slopes = scaled.reshape((-1, len(center))) + self._line
        slopes = slopes if self.basis is None else slopes @ self.basis.T
        slopes = slopes * (self.spread[RESPONSE] / spread)
        shift = self.center[RESPONSE] - self.center[OFFSET]
        slopes = slopes + first * (shift - (slopes * center).sum(axis=-1, keepdims=True))
        return slopes.reshape((*tuple(scaled.shape)[:-1], self.n_predictors, len(center)))

    def predictors(self, rows: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        """The (atom, predictor, row) linear predictors of standardised rows."""
        products = scaled.reshape(-1, rows.shape[1] - TERMS) @ rows[:, TERMS:].T
        products += rows[:, OFFSET].copy()  # a strided column would slow each row's addition
        return products.reshape(len(scaled), self.n_predictors, len(rows))

    def prior_variance(self, atom: np.ndarray) -> float:
        """That of an atom's coefficients, at a strength of one."""
        return 1.0

    @abstractmethod
    def means(self, rows: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        """The (atom, row) expected responses before any `warp`, or (atom, class, row) chances."""

    @abstractmethod
    def global_fit(self, rows: np.ndarray) -> np.ndarray:
        """The scaled coefficients of one model for all rows, under next to no prior."""

    def _layout(
        self,
        columns: Sequence[Column],
        own: Sequence[float],
        sizes: tuple[int, int],
        parameters: Mapping[str, tuple[str, ...]],
        learned: Mapping[str, Any],
        latent: bool = False,
    ) -> Layout:
        """The layout, given the family's own part of it and its (statistics, cached) `sizes`."""
        if not np.shape(self.center) == np.shape(self.spread) == (len(columns),) or (
            len(columns) <= TERMS or self.n_predictors < 1
        ):
            raise ValueError("The stored response does not match its columns.")
        labels = [column.name for column in columns[TERMS:]]
        if self.n_predictors > 1:
            labels = [f"{i + 1}: {label}" for i in range(self.n_predictors) for label in labels]
        common = [0.0, self.strength, 0.0, 0.0]
        if self.strength is None:
            common = [0.0, self.strength_median, self.mean_spread**-2, self.strength_median]
            learned = {
                "coefficient_mean": (MEAN, ("coefficient",)),
                "coefficient_strength": (STRENGTH, ("coefficient",)),
                **learned,
            }
        return Layout(
            prior=np.outer(np.array([*common, *own], dtype=float), np.ones(len(labels))),
            n_statistics=sizes[0],
            n_cached=sizes[1],
            parameters={COEFFICIENTS: ("coefficient",), **parameters},
            axes={"coefficient": labels},
            learned=learned,
            latent=latent,
        )

    def _coefficients(self, scope: Scope, variance: Any) -> TensorVariable:
        """Add the coefficients, whose prior variance is `variance` over their strength."""
        mean, strength = 0.0, np.float64(self.strength or 1)
        if self.strength is None:
            dims = scope.dims("coefficient")
            mean = pm.Normal(scope.name("coefficient_mean"), 0.0, self.mean_spread, dims=dims)
            strength = log_normal(
                scope, "coefficient_strength", self.strength_median, "coefficient"
            )
        dims = scope.dims("component", "coefficient")
        return pm.Normal(scope.name(COEFFICIENTS), mean, (variance / strength) ** 0.5, dims=dims)


def unless_identity(basis: np.ndarray) -> np.ndarray | None:
    """A basis, or None if it would change nothing."""
    return None if np.allclose(basis, np.eye(len(basis)), 0, 1e-12) else basis
