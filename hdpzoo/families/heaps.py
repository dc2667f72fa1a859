"""The probability that a bounded column lies on a bound: the first part of a hurdle model.

Another family models the same column, and takes such a cell as missing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from hdpzoo.data.columns import Column
from hdpzoo.families.base import Family
from hdpzoo.families.categorical import Categorical
from hdpzoo.families.warps import Bounded, Warp, bounded_of


@dataclass(frozen=True)
class HeapCodes(Warp):
    """0 for a value between the bounds, and then a code for each heap."""

    bounded: Bounded

    def forward(self, values: Any, xp: Any = np) -> Any:
        codes = xp.where(self.bounded.is_inside(values), np.float64(0), np.nan)
        for code, heap in enumerate(self.bounded.heaps, 1):
            codes = xp.where(xp.equal(values, np.float64(heap)), code, codes)
        return codes

    def backward(self, latent: Any, earlier: Any = None, xp: Any = np) -> Any:
        for code, heap in enumerate(self.bounded.heaps, 1):
            earlier = xp.where(xp.equal(latent, code), np.float64(heap), earlier)
        return earlier


@dataclass(frozen=True, eq=False, kw_only=True)
class Heaps(Categorical):
    """`Categorical`, with the parameter `heap`, for the `HeapCodes` of some columns."""

    bounds: np.ndarray

    kinds = ("number",)
    is_public = False
    parameter = "heap"

    def warps(self) -> list[HeapCodes]:
        return [HeapCodes(bounded) for bounded in bounded_of(self.bounds) if bounded]

    def levels(self, columns: Sequence[Column]) -> list[list[str]]:
        return [
            [f"{column.name} inside", *(f"{column.name}={end:g}" for end in warp.bounded.heaps)]
            for column, warp in zip(columns, self.warps(), strict=True)
        ]


def heap_families(warps: Mapping[int, Warp]) -> list[tuple[Family, list[int]]]:
    """The family for the heaps of the columns with these warps, if there are any."""
    heaped = {j: astuple(w) for j, w in warps.items() if isinstance(w, Bounded) and w.heaps}
    return [(Heaps(bounds=np.array([*heaped.values()])), list(heaped))] if heaped else []
