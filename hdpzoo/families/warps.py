"""Maps between a column's own values and the latent ones that its family's kernels see.

Each method takes NumPy's arrays, or with `xp=pytensor.tensor` symbolic ones.
"""

import math
import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from scipy.ndimage import map_coordinates

from hdpzoo.data.bounds import Range
from hdpzoo.data.rounding import measure
from hdpzoo.data.shapes import fit_normals
from hdpzoo.stats.fit import spread
from hdpzoo.stats.truncation import INSIDE

N_SOFTNESSES, N_JUDGED = 7, 500  # the bends that are tried, and the rows that judge them
# How far `_softplus_means` goes in asinh(μ / √(1 + σ²)) and in asinh(σ), and its step.
REACH, MEAN_STEP = 4.5, 0.03


class Warp(ABC):
    """A column's way to its latent values and back."""

    @abstractmethod
    def forward(self, values: Any, xp: Any = np) -> Any:
        """The latent values. NaN means that nothing is known of one."""

    @abstractmethod
    def backward(self, latent: Any, earlier: Any = None, xp: Any = np) -> Any:
        """The column's values. `earlier` are those that another family has already given it."""

    def log_slope(self, values: Any, xp: Any = np) -> Any:
        """What turns the latent values' log density into the column's."""
        return 0.0

    def check(self, values: np.ndarray, where: str, is_new: bool) -> None:
        """Refuse, or in new data warn of, values that `Family.supports` knows nothing against."""
        return None

    def resolution(self, values: np.ndarray) -> float:
        """The column's rounding step on the latent scale, where nearly all of it is finer."""
        known = values[~np.isnan(self.forward(values))]
        slope = np.quantile(np.exp(self.log_slope(known)), 0.95)
        return float(measure(known).resolution * slope)


@dataclass(frozen=True)
class Bounded(Warp):
    """z ∝ x + s·log(1 − e^(−(x − lower)/s)) − s·log(1 − e^(−(upper − x)/s)), for the softness s.

    That is a logarithm within s of a bound, and a straight line further off, so that a normal z
    gives x a finite mean. It is shifted and scaled to agree with x near the `pivot`. A value on a
    bound says nothing of z: `Heaps` gives it a probability.
    """

    lower: float
    upper: float
    softness: float
    pivot: float
    lower_heap: float  # these three are 0 or 1
    upper_heap: float
    is_stated: float

    @classmethod
    def fit(
        cls, column: np.ndarray, ends: Range, is_stated: bool, design: np.ndarray | None = None
    ) -> Self:
        """The softness under which a few normals fit best, about a line in `design` if given."""
        gaps = np.minimum(column - ends[0], ends[1] - column)
        rows = np.flatnonzero(gaps > 0)
        rows = rows[np.argsort(column[rows], kind="stable")]
        pivot, heaps = column[rows[len(rows) // 2]], [float(end in column) for end in ends]
        # The first leaves every value as it is.
        bends = np.geomspace(np.quantile(gaps[rows], 0.1), 2 * gaps[rows].max(), N_SOFTNESSES)
        options = [
            cls(*ends, float(softness), float(pivot), heaps[0], heaps[1], float(is_stated))
            for softness in (max(gaps[rows].min() / 30, 1e-12 * bends[0]), *bends)
        ]
        rows = rows[spread(len(rows), N_JUDGED)]
        terms = np.ones((len(rows), 1)) if design is None else design[rows]
        latent = np.array([each.forward(column[rows]) for each in options])
        residuals = latent - (terms @ np.linalg.lstsq(terms, latent.T)[0]).T
        slopes = np.array([each.log_slope(column[rows]) for each in options])
        steps = measure(column[gaps > 0]).resolution * np.exp(np.quantile(slopes, 0.95, axis=1))
        least = 1e-4 * residuals.var(axis=1) + 1e-16 * np.mean(latent**2, axis=1) + 1e-200
        scores = fit_normals(residuals, np.maximum((2 * steps / 3) ** 2, least), 3)[0]
        scores[0] += math.log(len(rows)) + 1  # a bend has to earn its place
        return options[np.argmax(scores + slopes.sum(axis=1))]

    @property
    def heaps(self) -> list[float]:
        """The bounds on which rows lie."""
        return [self.lower] * int(self.lower_heap) + [self.upper] * int(self.upper_heap)

    def __str__(self) -> str:
        opening, closing = "(["[int(self.lower_heap)], ")]"[int(self.upper_heap)]
        return f"{opening}{self.lower:g}, {self.upper:g}{closing}"

    def is_inside(self, values: Any) -> Any:
        return (values > np.float64(self.lower)) & (values < np.float64(self.upper))

    def _bend(self, values: Any, xp: Any) -> tuple[Any, Any]:
        """The formula before its shift and scale, and its slope."""
        bent, slope, softness = values, 1.0, np.float64(self.softness)
        for sign, end in ((1, self.lower), (-1, self.upper)):
            if math.isfinite(end):
                gap = xp.minimum(sign * (values - np.float64(end)), 700 * softness)
                kept = xp.maximum(-xp.expm1(-gap / softness), 1e-300)
                bent, slope = bent + sign * softness * xp.log(kept), slope + (1 - kept) / kept
        return bent, slope

    @cached_property
    def _at_pivot(self) -> tuple[np.float64, np.float64]:
        return self._bend(np.float64(self.pivot), np)

    def forward(self, values: Any, xp: Any = np) -> Any:
        (start, slope), pivot, inside = (
            self._at_pivot,
            np.float64(self.pivot),
            self.is_inside(values),
        )
        bent = self._bend(xp.where(inside, values, pivot), xp)[0]
        return xp.where(inside, pivot + (bent - start) / slope, np.nan)

    def log_slope(self, values: Any, xp: Any = np) -> Any:
        inside, is_possible = self.is_inside(values), xp.isnan(values)
        for heap in self.heaps:
            is_possible |= xp.equal(values, np.float64(heap))
        slope = self._bend(xp.where(inside, values, np.float64(self.pivot)), xp)[1]
        otherwise = xp.where(is_possible, 0.0, -np.inf)
        return xp.where(inside, xp.log(slope / self._at_pivot[1]), otherwise)

    def _unbend(self, latent: Any, softplus: Any, xp: Any) -> Any:
        """lower + s·softplus((u − lower)/s) − s·softplus((u − upper)/s), for the bent value u."""
        lower, upper, softness, pivot = np.array(
            [self.lower, self.upper, self.softness, self.pivot]
        )
        values = bent = self._at_pivot[0] + (latent - pivot) * self._at_pivot[1]
        if lower > -np.inf:
            values = lower + softness * softplus((bent - lower) / softness)
        if upper < np.inf:
            values = values - softness * softplus((bent - upper) / softness)
        margin = 1e-100 * softness
        inner = np.nextafter([lower + margin, upper - margin], [upper, lower])
        return xp.clip(values, *inner)

    def backward(self, latent: Any, earlier: Any = None, xp: Any = np) -> Any:
        return self._unbend(latent, lambda u: xp.logaddexp(0.0, u), xp)

    def mean(self, centers: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
        """The mean of x, to about a thousandth, if z is normal."""
        sigmas = sigmas * (self._at_pivot[1] / self.softness)
        widths, places = np.hypot(1, sigmas), np.arcsinh(sigmas) / MEAN_STEP

        def softplus_mean(u: np.ndarray) -> np.ndarray:
            scores = np.arcsinh(u / widths)
            at = np.broadcast_arrays((scores + REACH) / MEAN_STEP, places)
            logs = map_coordinates(_softplus_means(), at, order=1, mode="nearest")
            return np.where(scores > REACH, u, widths * np.exp(logs))

        return self._unbend(centers, softplus_mean, np)

    def check(self, values: np.ndarray, where: str, is_new: bool) -> None:
        rows = np.flatnonzero(self.log_slope(values) == -np.inf)
        if self.is_stated:
            check_within(values, (self.lower, self.upper), where)
        for row in rows[:1]:
            found = (
                f"{where} has {values[row]:g} in row {row}, outside the range {self} that was "
                f"{'found in' if self.is_stated else 'guessed from'} the fitted rows"
            )
            remedy = "Fit a model with other `bounds`, or to rows that include such values."
            if not is_new:
                raise ValueError(f"{found}. {remedy}")
            warnings.warn(
                f"{found}. Such cells ({len(rows)} in all) have a density of zero, and otherwise "
                f"count as missing. {remedy}",
                skip_file_prefixes=INSIDE,
            )


def check_within(values: np.ndarray, ends: Range, where: str) -> None:
    """Refuse values beyond the stated `ends`."""
    for row in np.flatnonzero((values < ends[0]) | (values > ends[1]))[:1]:
        raise ValueError(
            f"{where} has {values[row]:g} in row {row}, outside its `bounds` of {ends[0]:g} and "
            f"{ends[1]:g}."
        )


def bounded_of(table: Any) -> list[Bounded | None]:
    """The warps that a family stores as rows of numbers, with NaN for a column that has none."""
    return (
        [] if table is None else [None if np.isnan(r[0]) else Bounded(*r) for r in table.tolist()]
    )


@cache
def _softplus_means() -> np.ndarray:
    """A table of log E[softplus(μ + σε)] / √(1 + σ²), by the trapezoid rule in the normal ε."""
    scores = np.sinh(np.arange(-REACH, REACH + MEAN_STEP / 2, MEAN_STEP))[:, None]
    noise, columns = np.linspace(-7, 7, 101), []
    weights = np.exp(-(noise**2) / 2) / np.exp(-(noise**2) / 2).sum()
    for sigma in np.sinh(np.arange(0, REACH + MEAN_STEP / 2, MEAN_STEP)):
        width = math.hypot(1, sigma)
        columns.append(np.logaddexp(0, scores * width + sigma * noise) @ weights / width)
    return np.log(np.column_stack(columns) + 1e-300)
