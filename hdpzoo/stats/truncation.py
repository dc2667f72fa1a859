"""Report a truncation that was too small for the draws."""

import warnings
from pathlib import Path

import numpy as np

from hdpzoo.stats.fit import Fit

MAX_BINDING_SHARE = 0.01
INSIDE = (str(Path(__file__).parents[1]),)  # a warning points at the first caller beyond this


class TruncationWarning(UserWarning):
    """The truncation leaves too little room for the clusters."""


def roomy_truncation(most_clusters: float) -> int:
    """A truncation with ample room for a run that was seen to reach `most_clusters`."""
    return int(1.5 * most_clusters) + 10


def check_chosen_truncation(truncation: int, most_clusters: int) -> None:
    """Warn, from a factory, if its pilot run did not fit in the truncation."""
    if truncation <= most_clusters:
        warnings.warn(
            f"truncation={truncation} is too small: a pilot run reached {most_clusters} clusters. "
            f"Use truncation={roomy_truncation(most_clusters)}, or leave it out.",
            TruncationWarning,
            skip_file_prefixes=INSIDE,
        )


def check_truncation(fit: Fit) -> None:
    """Warn if the clusters outnumbered the sticks, or a truncation that the user chose binds.

    The spec holds `truncation`, `suggested_truncation` if the user chose one, and `room` if atoms
    beyond the truncation are kept.
    """
    if not fit.has("truncation_binds", "sample_stats"):
        return
    truncation, n_clusters = fit.spec["truncation"], fit.flat("n_clusters")
    most, share = int(n_clusters.max()), fit.flat("truncation_binds").mean()
    suggested = fit.spec.get("suggested_truncation", 0)
    # The graph's likelihood, and so LOO, lacks the atoms that are kept only in the overflow.
    overflows = np.mean(n_clusters >= truncation) > MAX_BINDING_SHARE
    is_lost = most > fit.spec.get("room", truncation - 1)
    if is_lost or overflows or (share > MAX_BINDING_SHARE and truncation < suggested):
        warnings.warn(
            f"truncation={truncation} binds in {share:.0%} of the draws, which have up to {most} "
            f"clusters. Use truncation={max(suggested, roomy_truncation(most))}.",
            TruncationWarning,
            skip_file_prefixes=INSIDE,
        )
