"""Report a truncation that was too small for the draws."""

import warnings
from pathlib import Path

import numpy as np

from hdpzoo.stats.fit import Fit

MAX_BINDING_SHARE = 0.01
INSIDE = (str(Path(__file__).parents[1]),)  # a warning points at the first caller beyond this


class TruncationWarning(UserWarning):
    """The truncation leaves too little room for the clusters."""


def check_chosen_truncation(chosen: int | None, most_clusters: int, suggested: int) -> None:
    """Warn, from a factory, if its pilot run did not fit in the truncation that the user chose."""
    if chosen and chosen <= most_clusters:
        warnings.warn(
            f"truncation={chosen} is too small: a pilot run had {most_clusters} clusters. "
            f"Use truncation={suggested}, or leave it out.",
            TruncationWarning,
            skip_file_prefixes=INSIDE,
        )


def check_truncation(fit: Fit) -> None:
    """Warn if a truncation that the user chose binds, or if a result lacks some of its clusters.

    The spec holds `suggested_truncation` if the user chose one. Results of version 0.2.0 had no
    `overflow`, or one with only so much `room`.
    """
    if not fit.has("truncation_binds", "sample_stats") or "weights" not in fit:
        return
    truncation, n_clusters = fit.draws("weights").shape[-1], fit["n_clusters"]
    most, share = int(n_clusters.max()), fit["truncation_binds"].mean()
    suggested = fit.spec.get("suggested_truncation", 0)
    # The graph's likelihood, and so LOO, lacks the atoms that are kept only in the overflow.
    overflows = np.mean(n_clusters >= truncation) > MAX_BINDING_SHARE
    binds = overflows or (share > MAX_BINDING_SHARE and truncation < suggested)
    is_whole = "overflow" in fit or fit.kind == "topics"
    if (suggested and binds) or most > fit.spec.get("room", most if is_whole else truncation - 1):
        warnings.warn(
            f"truncation={truncation} binds in {share:.0%} of the draws, which have up to {most} "
            f"clusters. Use truncation={max(suggested, 2 * most)}, or leave it out.",
            TruncationWarning,
            skip_file_prefixes=INSIDE,
        )
