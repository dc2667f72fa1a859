"""Read back the full states that a large model striped across its draws."""

import math
import zlib
from dataclasses import dataclass

import numpy as np
import xarray as xr

from hdpzoo.data.stripes import HEADER, STATISTIC, unpack
from hdpzoo.stats.fit import Fit


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One whole state, which stays in the trace until `arrays` is called."""

    chain: int  # the labels of the draw at which it was taken
    draw: int
    stripes: xr.DataArray

    def arrays(self) -> dict[str, np.ndarray]:
        """The state's arrays. They may come from a file: check them before compiled code does."""
        rows = self.stripes.values.astype(np.uint8, copy=False).reshape(len(self.stripes), -1)
        header = _headers(rows)[0]
        packed = rows[:, HEADER.itemsize :].tobytes()[: header["length"]]
        if zlib.crc32(packed) != header["checksum"]:
            raise ValueError(
                f"The state kept at draw {self.draw} of chain {self.chain} is damaged: "
                f"`{STATISTIC}` in `sample_stats` is not as it was recorded."
            )
        return unpack(packed)


def read_snapshots(fit: Fit) -> list[Snapshot]:
    """Every state whose stripes are all in the trace, chain by chain, earliest first."""
    fit.sample_coords  # noqa: B018  (refuses a DataTree without draws)
    stripes = fit.draws(STATISTIC)
    chains, draws = stripes["chain"].values, stripes["draw"].values
    header_rows = math.ceil(HEADER.itemsize / stripes.shape[-1])
    found, needed = [], 0
    for position, chain in enumerate(chains):
        tops = stripes[position, :, :header_rows].values
        headers = _headers(tops.astype(np.uint8).reshape(len(draws), -1))
        busy = np.flatnonzero(headers["count"])
        for state in np.unique(headers["state"][busy]):
            own = busy[headers["state"][busy] == state]
            own = own[np.unique(headers["index"][own], return_index=True)[1]]
            needed = int(headers["count"][own[0]])
            if len(own) == needed:
                found.append(Snapshot(chain.item(), draws[own[0]].item(), stripes[position, own]))
    if not found:
        spread = f"{needed} consecutive draws" if needed else "a run of consecutive draws"
        raise ValueError(
            f"These {len(draws)} draws hold no whole state of the model. Each state is stored in "
            f"`{fit.full(STATISTIC)}` across {spread}, and some of those are missing: the draws "
            "were thinned or cut, or sampling was interrupted. Use all of the draws, or sample "
            "for longer."
        )
    return found


def _headers(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rows[:, : HEADER.itemsize]).view(HEADER)[:, 0]
