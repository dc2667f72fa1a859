"""The size of the run that `pm.sample` is about to make, and whether the machine can hold it."""

import inspect
from typing import NamedTuple

import joblib
from pymc.sampling.mcmc import sample

from hdpzoo.data.memory import check_memory, gigabytes
from hdpzoo.graph.sampler import Footprint

# PyMC holds the draws as they were recorded, then as a DataTree, and copies arrays in between.
COPIES = 3


class Run(NamedTuple):
    """The arguments of a call of `pm.sample`, with its defaults filled in."""

    chains: int = 1
    cores: int = 1  # the chains that run at once
    draws: int = 0
    tune: int = 0
    in_memory: bool = True  # whether the draws are kept there

    @property
    def cores_per_chain(self) -> int:
        return max(joblib.cpu_count() // self.cores, 1)

    def check_memory(self, footprint: Footprint, recorded: int, advice: str) -> None:
        """Refuse the run if it cannot fit. `recorded` is the bytes of one draw's variables."""
        working = self.cores * footprint.chain
        per_chain = recorded * (self.tune + COPIES * self.draws) + COPIES * footprint.statistics
        trace = self.chains * per_chain * self.in_memory
        changes = [
            f"The draws take {gigabytes(trace)}: lower `draws` ({self.draws:,}), `tune` "
            f"({self.tune:,}) or `chains` ({self.chains}), and gain mixing instead with "
            'crf_gibbs={"sweeps": ...}.',
            f"Each running chain takes {gigabytes(footprint.chain)}"
            + (f": lower `cores` ({self.cores})." if self.cores > 1 else "."),
        ]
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
    return Run(given["chains"], given["cores"], given["draws"], tune, given["trace"] is None)
