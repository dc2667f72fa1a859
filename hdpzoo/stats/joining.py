"""Join a run and its continuation into one."""

import warnings

import numpy as np
import xarray as xr

from hdpzoo.data.stripes import STATISTIC
from hdpzoo.stats.snapshots import join_stripes
from hdpzoo.stats.truncation import INSIDE

JOINED = ("posterior", "sample_stats")
# The position of the chain that a draw continues. PyMC renumbers those that an interruption leaves.
CONTINUES = "continues_chain"


def join_runs(first: xr.DataTree, second: xr.DataTree) -> xr.DataTree:
    """The draws of `first`, then those of `second`, without what was computed from either."""
    groups = {
        name: group.to_dataset()
        for name, group in first.children.items()
        if "draw" not in group.dims or name.startswith(("prior", "warmup"))
    }
    labels, n_old = first["posterior"].dataset["chain"].values, first["posterior"].sizes["draw"]
    n_new, kept = second["posterior"].sizes["draw"], second["sample_stats"].dataset[CONTINUES][:, 0]
    if len(kept) < len(labels):
        lagging = f"The interruption left chains {np.delete(labels, kept).tolist()} behind"
        if len(kept) * (n_old + n_new) <= len(labels) * n_old:
            _warn(f"{lagging}. Dropping them would lose more than it gains, so no draw was added.")
            return first.copy()
        _warn(f"{lagging}, so they are dropped. Only the run that you passed still has them.")
    for name in JOINED:
        old, new = first[name].to_dataset(), second[name].to_dataset()
        old = old.sel(chain=labels[kept.values])
        later = old["draw"].values.max() + 1 + np.arange(n_new)
        if name == "posterior":
            new = _labelled_like(old, new)
        groups[name] = _join(old, new.assign_coords(chain=old["chain"].values, draw=later))
    return xr.DataTree.from_dict(groups)


def _labelled_like(old: xr.Dataset, new: xr.Dataset) -> xr.Dataset:
    """The new draws under the old dims and labels, which `idata_kwargs` may have changed."""
    for name in old.data_vars.keys() & new.data_vars.keys():
        if set(old[name].dims) != set(new[name].dims):
            new[name] = old[name].dims, new[name].values
    other = [
        dim
        for dim in (old.indexes.keys() & new.indexes.keys()) - {"chain", "draw"}
        if old.sizes[dim] == new.sizes[dim] and set(old.indexes[dim]) != set(new.indexes[dim])
    ]
    return new.assign_coords({dim: old[dim] for dim in other})


def _join(old: xr.Dataset, new: xr.Dataset) -> xr.Dataset:
    for name in (name for name in new if str(name).endswith("overflow") and name not in old):
        old[name] = new[name].isel(draw=0, drop=True).expand_dims(draw=old["draw"], axis=1) * 0
    shared = [name for name in old.data_vars if name in new and name != CONTINUES]
    if lost := [name for name in old.data_vars if name not in new]:
        _warn(f"The new draws lack {lost}, so the joined run does too.")
    striped = [name for name in shared if str(name).rpartition("::")[2] == STATISTIC]
    plain = [name for name in shared if name not in striped]
    # Only what is beyond the truncation can differ in length, and zeros pad it.
    joined = xr.concat([old[plain], new[plain]], "draw", join="outer", fill_value=0)
    for name in striped:
        joined[name] = old[name].dims, join_stripes(old[name], new[name])
    joined.attrs = old.attrs | {
        "sampling_time": sum(part.attrs.get("sampling_time", 0.0) for part in (old, new))
    }
    return joined.drop_encoding()


def _warn(message: str) -> None:
    warnings.warn(message, skip_file_prefixes=INSIDE)
