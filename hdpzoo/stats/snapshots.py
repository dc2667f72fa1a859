"""Read back the full states that a large model striped across its draws."""

import math
import zlib
from dataclasses import dataclass

import numpy as np
import xarray as xr

from hdpzoo.data.stripes import HEADER, STATISTIC, Striper, capacity_for, unpack
from hdpzoo.stats.fit import Fit, spread

# A joined run lists its states evenly. This array says how many draws later one was really taken.
DELAY = "delay"


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One whole state, which stays in the trace until `arrays` is called."""

    chain: int  # the labels of the draw at which it is listed
    draw: int
    length: int  # in bytes
    stripes: xr.Variable  # all of its chain's
    positions: np.ndarray  # of its own

    def arrays(self) -> dict[str, np.ndarray]:
        """The state's arrays. They may come from a file: check them before compiled code does."""
        return {name: array for name, array in self._unpacked().items() if name != DELAY}

    def taken(self) -> int:
        """The label of the draw at which it was really taken."""
        return self.draw + int(self._unpacked().get(DELAY, 0))

    def _unpacked(self) -> dict[str, np.ndarray]:
        own = self.stripes[self.positions].values
        rows = own.astype(np.uint8, copy=False).reshape(len(own), -1)
        header = _headers(rows)[0]
        packed = rows[:, HEADER.itemsize :].tobytes()[: header["length"]]
        if zlib.crc32(packed) != header["checksum"]:
            raise ValueError(
                f"The state kept at draw {self.draw} of chain {self.chain} is damaged: "
                f"`{STATISTIC}` in `sample_stats` is not as it was recorded."
            )
        return unpack(packed)


def read_snapshots(fit: Fit, most: int) -> list[Snapshot]:
    """Up to `most` evenly spaced states of each chain, earliest first, ending with its last."""
    stripes = fit.draws(STATISTIC, with_gaps=True)
    found, needed = [], 0
    for position in range(stripes.sizes["chain"]):
        whole, count = _whole_states(stripes[position])
        found += [whole[i] for i in len(whole) - 1 - spread(len(whole), most)[::-1]]
        needed = max(needed, count)
    if not found:
        across = f"{needed} consecutive draws" if needed else "a run of consecutive draws"
        raise ValueError(
            f"These {stripes.sizes['draw']} draws hold no whole state of the model. Each state is "
            f"stored in `{fit.full(STATISTIC)}` across {across}, and some of those are missing: "
            "the draws were thinned or cut, or sampling was interrupted. Use all of the draws, or "
            "sample for longer."
        )
    return found


def join_stripes(first: xr.DataArray, second: xr.DataArray) -> np.ndarray:
    """The statistic of one run that made the draws of both: (chain, draw, side, side).

    Each of its places for a state gets the one that was taken nearest, and the last the newest.
    """
    draws = np.concatenate([first["draw"], second["draw"]])
    chains = [
        [_whole_states(part[position])[0] for part in (first, second)]
        for position in range(first.sizes["chain"])
    ]
    n_states = max(len(part) for parts in chains for part in parts)
    capacity = capacity_for([8]) + max(s.length for old, new in chains for s in old + new)
    joined = []
    for old, new in chains:
        states, striper = old + new, Striper(0, len(draws), n_states, capacity)
        taken, places = np.array([state.taken() for state in states]), draws[striper.starts]
        picks = [*(np.abs(taken - place).argmin() for place in places[:-1]), -1]
        listed = (
            states[i].arrays() | {DELAY: np.array(taken[i] - place)}
            for i, place in zip(picks, places, strict=True)
        )
        joined.append(np.concatenate([striper.stripe(listed.__next__) for _ in draws]))
    return np.stack(joined)


def _whole_states(stripes: xr.DataArray) -> tuple[list[Snapshot], int]:
    """The states of one chain whose stripes are all there, and how many stripes a state has."""
    chain, draws, stored = stripes["chain"].item(), stripes["draw"].values, stripes.variable
    tops = stored[:, : math.ceil(HEADER.itemsize / stored.shape[-1])].values
    headers = _headers(tops.astype(np.uint8).reshape(len(draws), -1))
    busy = np.flatnonzero(headers["count"])
    # This sorts the stripes, and drops those that a selection has repeated.
    busy = busy[np.unique(headers[["state", "index"]][busy], return_index=True)[1]]
    states = np.split(busy, np.flatnonzero(np.diff(headers["state"][busy])) + 1)
    whole = [
        Snapshot(chain, draws[own[0]].item(), int(headers["length"][own[0]]), stored, own)
        for own in states
        if own.size and own.size == headers["count"][own[0]]
    ]
    return whole, int(headers["count"].max())


def _headers(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rows[:, : HEADER.itemsize]).view(HEADER)[:, 0]
