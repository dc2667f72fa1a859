"""The results of a regression. `hdpzoo.results` and `prediction` document them."""

from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from hdpzoo.data.table import read_frame
from hdpzoo.families.regression_base import COEFFICIENTS, RESPONSE, Response
from hdpzoo.families.regression_glm import CategoricalResponse
from hdpzoo.families.regression_normal import NOISE
from hdpzoo.models.mixture import results as mixture
from hdpzoo.models.regression.predictive import Predictive
from hdpzoo.models.regression.reader import Reader, build_table, fitted_table, response_of
from hdpzoo.stats.fit import SAMPLE_DIMS, check_output_size


class Results(mixture.Results):
    """The mixture's results, with densities that are conditional on the covariates."""

    impute = None  # type: ignore[assignment]

    @cached_property
    def reader(self) -> Reader:
        reader = Reader.from_spec(self.fit.spec)
        if self.fit.spec["format"] == 1 and self.fit.has("inputs", "constant_data"):
            design, terms = reader.formula.design(self.fit.constant("inputs"), "data")
            stored = self.fit.constant("design")
            for j in np.flatnonzero(~np.isclose(design, stored).all(axis=0))[:1]:
                raise ValueError(
                    f"The version of hdpzoo that fitted this result computed {terms[j]} wrongly. "
                    "Fit the model again."
                )
        return reader

    @cached_property
    def predictive(self) -> Predictive:
        return Predictive(self.fit)

    @cached_property
    def family(self) -> Response:
        return response_of(self.posterior.product)

    @property
    def classes(self) -> list[str]:
        """The labels of a categorical response, and otherwise none."""
        column = self.posterior.product.blocks[-1].columns[RESPONSE]
        return list(column.levels) if type(self.family) is CategoricalResponse else []

    @property
    def event(self) -> str | None:
        """The label whose probability a Bernoulli response of two labels gives."""
        levels = self.posterior.product.blocks[-1].columns[RESPONSE].levels
        return levels[1] if levels and not self.classes else None

    @cached_property
    def values(self) -> np.ndarray:
        return fitted_table(self.posterior.product, self.fit)

    def table(self, arrays: dict[str, np.ndarray], argument: str) -> np.ndarray:
        """The families' table, from data variables of which the response may be left out."""
        used = {name: arrays[name] for name in self.fit.spec["table"] if name in arrays}
        return build_table(self.posterior.product, used, argument, True)

    def read(
        self, new: Any, groups: Any, with_response: bool | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """New rows and their groups. By default the response is read if it is there."""
        if new is None:
            return super().read(None, groups)
        frame = read_frame(new, "new")
        if with_response is None:
            with_response = self.reader.has_response(frame)
        values = self.table(self.reader.read(frame, "new", with_response), "new")
        return values, self.reader.group_index(frame, new, groups)

    def log_density(self, new: Any, groups: Any) -> np.ndarray:
        rows = self.read(new, groups, True)
        return self.predictive.log_density(*rows, collapsed=self.collapsed_log_density)

    def density(self, points: Any, groups: Any) -> xr.DataArray:
        values, codes = self.read(points, groups, True)
        check_output_size(self.posterior.n_draws, len(values))
        result = np.empty((self.posterior.n_draws, len(values)))
        for terms, logs in self.predictive.log_densities(values, codes, np.arange(len(result))):
            result[terms.draw, terms.rows] = np.exp(logs)
        return self.fit.by_chain(result, "point").rename("density")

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
