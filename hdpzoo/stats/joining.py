"""Join a run and its continuation into one."""

import numpy as np
import xarray as xr

from hdpzoo.data.stripes import STATISTIC
from hdpzoo.stats.snapshots import join_stripes

JOINED = ("posterior", "sample_stats")


def join_runs(first: xr.DataTree, second: xr.DataTree) -> xr.DataTree:
    """The draws of `first`, then those of `second`, without what was computed from either."""
    groups = {
        name: group.to_dataset()
        for name, group in first.children.items()
        if "draw" not in group.dims or name.startswith(("prior", "warmup"))
    }
    # An interruption can leave a chain with too few draws for PyMC to return it.
    chains = first["posterior"].dataset["chain"].values[second["posterior"].dataset["chain"].values]
    for name in JOINED:
        old, new = first[name].to_dataset().sel(chain=chains), second[name].to_dataset()
        later = old["draw"].values.max() + 1 + np.arange(new.sizes["draw"])
        groups[name] = _join(old, new.assign_coords(chain=chains, draw=later))
    return xr.DataTree.from_dict(groups)


def _join(old: xr.Dataset, new: xr.Dataset) -> xr.Dataset:
    shared = [name for name in old.data_vars if name in new]
    striped = [name for name in shared if str(name).rpartition("::")[2] == STATISTIC]
    plain = [name for name in shared if name not in striped]
    # Only a table of overflowing atoms can differ in length, and zeros are its empty rows.
    joined = xr.concat([old[plain], new[plain]], "draw", join="outer", fill_value=0)
    for name in striped:
        joined[name] = old[name].dims, join_stripes(old[name], new[name])
    joined.attrs = old.attrs | {
        "sampling_time": sum(part.attrs.get("sampling_time", 0.0) for part in (old, new))
    }
    return joined.drop_encoding()
