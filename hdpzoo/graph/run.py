"""The size of the run that `pm.sample` is about to make, and whether the machine can hold it."""

import inspect
from collections.abc import Mapping
from typing import NamedTuple

import joblib
from pymc.sampling.mcmc import sample

from hdpzoo.data.memory import check_memory, in_units
from hdpzoo.graph.sampler import Footprint

# PyMC holds the draws as they were recorded, then as a DataTree, and copies arrays in between.
COPIES, JOIN_COPIES = 3, 2


class Run(NamedTuple):
    """The arguments of a call of `pm.sample`, with its defaults filled in."""

    chains: int = 1
    cores: int = 1  # the chains that run at once on this machine
    draws: int = 0
    tune: int = 0
    in_memory: bool = True  # whether the draws are kept there
    var_names: tuple[str, ...] | None = None

    @property
    def cores_per_chain(self) -> int:
        return max(joblib.cpu_count() // self.cores, 1)

    def check_memory(
        self, footprint: Footprint, recorded: Mapping[str, int], earlier: int, advice: str
    ) -> None:
        """Refuse the run if it cannot fit.

        `recorded` has the bytes of each variable in a draw, and `earlier` those of the run that
        this one will be joined to.
        """
        working = self.cores * footprint.chain
        per_draw = sum(recorded.get(name, 0) for name in self.var_names or recorded)
        per_chain = per_draw * (self.tune + COPIES * self.draws) + COPIES * footprint.statistics
        trace = self.chains * per_chain * self.in_memory
        if earlier:
            working += JOIN_COPIES * earlier
            advice = (
                f"Joining it to the earlier draws takes {in_units(JOIN_COPIES * earlier)}. {advice}"
            )
        changes = [
            f"The draws take {in_units(trace)}: lower `draws` ({self.draws:,}), `tune` "
            f"({self.tune:,}) or `chains` ({self.chains}), and gain mixing instead with "
            'crf_gibbs={"sweeps": ...}.',
        ]
        if self.cores:
            remedy = f": lower `cores` ({self.cores})" if self.cores > 1 else ""
            changes.append(f"Each running chain takes {in_units(footprint.chain)}{remedy}.")
        largest_first = changes if trace > working else changes[::-1]
        check_memory(working + trace, "This run", " ".join([*largest_first, advice]).strip())


def current_run(default_tune: int) -> Run | None:
    """The call of `pm.sample` that is under way, if there is one.

    PyMC tells a step method none of this before it allocates the trace, so it is read from the
    call's own frame.
    """
    frame, code = inspect.currentframe(), inspect.unwrap(sample).__code__
    while frame and frame.f_code is not code:
        frame = frame.f_back
    if frame is None:
        return None
    given = frame.f_locals
    tune = default_tune if given["tune"] is None else given["tune"]
    names = given["var_names"] and tuple(given["var_names"])
    return Run(given["chains"], given["cores"], given["draws"], tune, given["trace"] is None, names)
