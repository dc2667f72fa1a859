"""Paths through the covariates, along which a regression is plotted."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hdpzoo.data.arguments import positive_number
from hdpzoo.data.columns import Column, encode
from hdpzoo.data.groups import match_groups
from hdpzoo.families.regression_base import COEFFICIENTS
from hdpzoo.models.regression.results import Results
from hdpzoo.stats.fit import SAMPLE_DIMS

MOST_PANELS = 9


class Path(NamedTuple):
    """Rows that differ in one input."""

    grid: np.ndarray  # that input's values
    arrays: dict[str, np.ndarray]
    codes: np.ndarray


class Slices:
    """The training rows of a regression, and paths through them.

    `at` fixes inputs, the exposure or the group by name. Other inputs are fixed at their median or
    their commonest level, the exposure at 1, and the group is a new one.
    """

    def __init__(self, results: Results, at: Mapping[str, Any] | None = None) -> None:
        self.results, reader = results, results.reader
        self.columns = reader.formula.inputs.columns
        if not self.columns:
            raise ValueError("The formula has no covariate to plot against.")
        self.inputs = results.fit.constant("inputs")
        self.label = reader.formula.response_column.name
        if not isinstance(at, Mapping | pd.Series | None):
            raise ValueError(f"`at` must be a dict of columns and their values; got {at!r:.80}.")
        self._fixed, at = {}, {} if at is None else {str(k): v for k, v in at.items()}
        self._group, self.rows = len(reader.groups), np.arange(len(self.inputs))
        if reader.group_column in at:
            [self._group] = match_groups([at[reader.group_column]], None, 1, reader.groups)
        if self._group < len(reader.groups):
            self.rows = np.flatnonzero(results.codes == self._group)
        for j, column in enumerate(self.columns):
            if column.name in at:
                self._fixed[j] = encode(column, pd.Series([at[column.name]]))[0]
                if np.isnan(self._fixed[j]):
                    raise ValueError(f"`at` gives no value for {column.name!r}.")
        known = [
            *reader.formula.inputs.names,
            *filter(None, (reader.exposure, reader.group_column)),
        ]
        for name in [name for name in at if name not in known][:1]:
            raise ValueError(f"`at` names {name!r}, and the model's columns are {known}.")
        self._exposure = positive_number(
            f"at[{reader.exposure!r}]", at.get(reader.exposure or "", 1.0)
        )
        # Counts are shown as they would be at the exposure of the paths.
        self.response = results.fit.constant("y").astype(float)
        if reader.exposure:
            self.response *= self._exposure / results.fit.constant("exposure")
            self.label += f" per {self._exposure:g} {reader.exposure}"

    def choose(self, covariates: str | Sequence[str] | None) -> list[int]:
        """The positions of the inputs that are named, or by default of the first that are free."""
        names = [column.name for column in self.columns]
        if covariates is None:
            free = [j for j in range(len(names)) if j not in self._fixed]
            numbers = [j for j in free if self.columns[j].kind == "number"]
            return (numbers or free or [0])[:MOST_PANELS]
        chosen = [covariates] if np.isscalar(covariates) else list(covariates)
        if not chosen or not {*chosen} <= {*names}:
            raise ValueError(f"The covariates to plot must be among {names}; got {covariates!r}.")
        return [names.index(name) for name in chosen]

    def path(self, j: int, n_points: int, rows: np.ndarray | slice = slice(None)) -> Path:
        """Sweep input j over its range in `rows`, with the others at what is typical of those."""
        inputs = self.inputs[rows]
        grid = np.unique(inputs[:, j])
        if self.columns[j].kind == "number" and len(grid) > 2:
            grid = np.linspace(grid[0], grid[-1], n_points)
        typical = [
            self._fixed.get(i, _typical(column, inputs[:, i]))
            for i, column in enumerate(self.columns)
        ]
        table = np.tile(typical, (len(grid), 1))
        table[:, j] = grid
        arrays = self.results.reader.from_inputs(table, "at")
        arrays["exposure"] = np.full(len(grid), self._exposure)
        return Path(grid, arrays, np.full(len(grid), self._group))

    def line(self, path: Path, scaled: np.ndarray) -> np.ndarray:
        """The (point) mean of one regression along a path, or its (class, point) probabilities.

        Of a bounded response, it is the median of the values inside the range.
        """
        own, family = self.results.posterior.product.blocks[-1].positions, self.results.family
        line = family.means(self.results.table(path.arrays, "at")[:, own], scaled[None])[0]
        return family.warp.backward(line) if family.warp else line

    def local_coefficients(self) -> np.ndarray:
        """The posterior mean of each cluster's scaled coefficients."""
        return self.results.aligned[COEFFICIENTS].mean(SAMPLE_DIMS).values

    def global_coefficients(self) -> np.ndarray:
        """The scaled coefficients of one regression for all rows."""
        own = self.results.posterior.product.blocks[-1].positions
        return self.results.family.global_fit(self.results.values[:, own])

    def log_density(self, path: Path, responses: np.ndarray, n_draws: int) -> np.ndarray:
        """The (response, point) log predictive densities along a path."""
        arrays = {name: np.concatenate([a] * len(responses)) for name, a in path.arrays.items()}
        arrays["response"] = np.repeat(responses, len(path.grid))
        values, codes = self.results.table(arrays, "at"), np.tile(path.codes, len(responses))
        logs = self.results.predictive.log_density(values, codes, n_draws)
        return logs.reshape(len(responses), -1)


def _typical(column: Column, values: np.ndarray) -> float:
    if column.kind == "number":
        return float(np.quantile(values, 0.5, method="lower"))
    return float(np.bincount(values.astype(int)).argmax())
