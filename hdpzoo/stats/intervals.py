"""Credible intervals, with ArviZ's defaults."""

from typing import NamedTuple

import numpy as np
from arviz_base import rcParams
from arviz_stats.base import array_stats

from hdpzoo.data.arguments import probability


class Interval(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray
    label: str  # such as "89% ETI"


def credible_interval(draws: np.ndarray, ci_prob: float | None, ci_kind: str | None) -> Interval:
    """The interval of each column of `draws`, whose first axis runs over the draws."""
    ci_prob = probability("ci_prob", rcParams["stats.ci_prob"] if ci_prob is None else ci_prob)
    ci_kind = ci_kind or rcParams["stats.ci_kind"]
    if ci_kind not in ("eti", "hdi"):
        raise ValueError(f"`ci_kind` must be 'eti' or 'hdi'; got {ci_kind!r}.")
    bounds = getattr(array_stats, ci_kind)(np.moveaxis(draws, 0, -1), ci_prob, axis=-1)
    return Interval(bounds[..., 0], bounds[..., 1], f"{100 * ci_prob:g}% {ci_kind.upper()}")
