"""One model's share of a `DataTree`, under the names that the model itself uses."""

from typing import Any

import numpy as np
import xarray as xr

from hdpzoo.data.spec import SPEC_NAME, decode_spec, qualify

SAMPLE_DIMS = ("chain", "draw")
GROUPS = ("posterior", "sample_stats", "constant_data", "observed_data")
MAX_OUTPUT_NUMBERS = 500_000_000


class Fit:
    """The draws, statistics and data of the model called `name`, or of the only model."""

    def __init__(self, idata: xr.DataTree, name: str | None = None) -> None:
        if not isinstance(idata, xr.DataTree):
            raise TypeError(
                f"Expected the DataTree that pm.sample() returns; got {type(idata).__name__}."
            )
        self.idata = idata
        stored = idata["constant_data"].data_vars if "constant_data" in idata.children else {}
        parts = [str(variable).rpartition("::") for variable in stored]
        names = [prefix for prefix, _, last in parts if last == SPEC_NAME]
        if not names:
            raise ValueError(
                "This DataTree holds no hdpzoo model: its `constant_data` group should have a "
                f"variable `{SPEC_NAME}`. Pass all of what pm.sample() returned."
            )
        if name in names:
            matches = [name]
        else:
            matches = [full for full in names if name is None or full.endswith(f"::{name}")]
        if len(matches) != 1:
            raise ValueError(f"Choose a model with `name=`; this DataTree holds {sorted(names)}.")
        self.prefix: str = matches[0]
        self.spec: dict[str, Any] = decode_spec(stored[self.full(SPEC_NAME)].values)
        self.kind: str = self.spec["kind"]

    def full(self, name: str) -> str:
        """`name` with the model's prefix."""
        return qualify(self.prefix, name)

    def require(self, function: str, *kinds: str) -> None:
        """Refuse a model of another kind than `function` is for."""
        if self.kind not in kinds:
            raise ValueError(
                f"`{function}` is for {' and '.join(kinds)} models; this is a {self.kind} model."
            )

    def has(self, name: str, *groups: str) -> bool:
        """Whether one of the groups holds `name`."""
        return any(
            group in self.idata.children and self.full(name) in self.idata[group].data_vars
            for group in groups
        )

    def get(self, name: str, *groups: str) -> xr.DataArray:
        """`name`, from the first group that holds it, with the prefix taken off its dims."""
        group = next((group for group in groups if self.has(name, group)), None)
        if group is None:
            hint = " Only CRFGibbs records it." if groups[0] == "sample_stats" else ""
            raise ValueError(f"`{self.full(name)}` is missing from `{groups[0]}`.{hint}")
        array = self.idata[group].dataset[self.full(name)]
        prefix = self.full("")
        return array.rename(name).rename({d: str(d).removeprefix(prefix) for d in array.dims})

    def draws(self, name: str, with_gaps: bool = False) -> xr.DataArray:
        """A variable or statistic as (chain, draw, ...). A fixed hyperparameter is repeated.

        The draws are those of `posterior`, and `with_gaps` also those between them.
        """
        if self.has(name, "constant_data", "observed_data"):
            fixed = self.get(name, "constant_data", "observed_data")
            return fixed.expand_dims(self.sample_coords)
        array = self.get(name, "posterior", "sample_stats")
        missing = [dim for dim in SAMPLE_DIMS if dim not in array.dims]
        array = array.expand_dims(missing).transpose(*SAMPLE_DIMS, ...)
        for dim, labels in self.sample_coords.items():
            if array.sizes[dim] != len(labels):
                own = array.get_index(dim)
                if not np.isin(labels, own).all():
                    raise ValueError(
                        f"`sample_stats` lacks some {dim}s that `posterior` has. Select from both "
                        f"at once, as with idata.sel({dim}=...)."
                    )
                is_spanned = (labels.min() <= own) & (own <= labels.max())
                array = array.sel({dim: own[is_spanned] if with_gaps and dim == "draw" else labels})
        return array

    def flat(self, name: str) -> np.ndarray:
        """The same as `draws`, with the chains joined into one leading axis."""
        values = self.draws(name).values
        return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])

    __getitem__ = flat

    def __contains__(self, name: str) -> bool:
        return self.has(name, *GROUPS)

    def last(self, name: str) -> np.ndarray:
        """The last draw of the last chain."""
        return self.draws(name)[-1, -1].values

    def chains(self) -> list["Fit"]:
        """The fit of each chain alone."""
        labels = self.sample_coords["chain"]
        if "chain" not in self.idata["posterior"].dims:
            return [self]
        used = self.idata.filter(lambda group: group.name in GROUPS)
        return [Fit(used.sel(chain=[label]), self.prefix) for label in labels]

    def by_chain(self, flat: np.ndarray, *dims: str) -> xr.DataArray:
        """An array whose first axis runs over all draws, as (chain, draw, *dims)."""
        coords = self.sample_coords
        shape = (*map(len, coords.values()), *flat.shape[1:])
        return xr.DataArray(flat.reshape(shape), coords, (*SAMPLE_DIMS, *dims))

    def constant(self, name: str) -> np.ndarray:
        """The values of a data variable, observed or not."""
        return self.get(name, "constant_data", "observed_data").values

    def remainder(self) -> np.ndarray:
        """In each of the flat draws, the position of the weight that holds what the sticks left.

        It is the last, unless the components have been reordered.
        """
        gaps = np.abs(self.flat("weights") - self.flat("leftover_mass")[:, None])
        return gaps.shape[1] - 1 - gaps[:, ::-1].argmin(axis=1)

    @property
    def sample_coords(self) -> dict[str, np.ndarray]:
        """The labels of the chains and of the draws."""
        if "posterior" not in self.idata.children:
            raise ValueError("This DataTree has no `posterior` group. Run pm.sample() first.")
        posterior = self.idata["posterior"].dataset
        coords = {dim: np.atleast_1d(posterior[dim].values) for dim in SAMPLE_DIMS}
        if not all(labels.size for labels in coords.values()):
            raise ValueError("The `posterior` group holds no draws.")
        return coords


def fit_or_model(source: Any, name: str | None) -> Fit:
    """The fit in a DataTree, or for a PyMC model one that has only its spec."""
    if hasattr(source, "named_vars"):
        specs = {
            variable.name: (f"{variable.name}_byte", variable.get_value())
            for variable in source.data_vars
            if variable.name.endswith(SPEC_NAME)
        }
        source = xr.DataTree.from_dict({"constant_data": xr.Dataset(specs)})
    return Fit(source, name)


def spread(n_draws: int, most: int) -> np.ndarray:
    """The positions of at most `most` evenly spaced draws."""
    return np.linspace(0, n_draws - 1, min(n_draws, most)).round().astype(np.int64)


def check_output_size(n_draws: int, per_draw: int) -> None:
    """Refuse a result of more than a few gigabytes."""
    if n_draws * per_draw > MAX_OUTPUT_NUMBERS:
        raise ValueError(
            f"The result would hold {n_draws:,} draws of {per_draw:,} numbers, and the limit is "
            f"{MAX_OUTPUT_NUMBERS:,} in all. Thin the draws, as with "
            "idata.sel(draw=slice(None, None, 10))."
        )
