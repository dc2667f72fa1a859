"""Report a truncation that was too small for the draws."""

import warnings

from hdpzoo.stats.fit import Fit

MAX_BINDING_SHARE = 0.01


class TruncationWarning(UserWarning):
    """The truncation leaves too little room for the clusters."""


def roomy_truncation(most_clusters: float) -> int:
    """A truncation with ample room for a run that was seen to reach `most_clusters`."""
    return int(1.5 * most_clusters) + 10


def check_truncation(fit: Fit) -> None:
    """Warn if the clusters outnumbered the sticks, or a truncation that the user chose binds.

    The spec holds `truncation`, and `suggested_truncation` if the user chose one.
    """
    if not fit.has("truncation_binds", "sample_stats"):
        return
    truncation, most = fit.spec["truncation"], int(fit.flat("n_clusters").max())
    share = fit.flat("truncation_binds").mean()
    suggested = fit.spec.get("suggested_truncation", 0)
    if most >= truncation or (share > MAX_BINDING_SHARE and truncation < suggested):
        warnings.warn(
            f"truncation={truncation} binds in {share:.0%} of the draws, which have up to {most} "
            f"clusters. Use truncation={max(suggested, roomy_truncation(most))}.",
            TruncationWarning,
            stacklevel=3,
        )
