"""The run that `pm.sample` is about to make, and whether the machine can hold it."""

import inspect
import multiprocessing
from collections.abc import Mapping
from contextvars import ContextVar
from numbers import Integral
from typing import Any, NamedTuple, Self

import joblib
from pymc.sampling import sample
from pymc.util import get_random_generator

from hdpzoo.data.memory import check_memory, in_units
from hdpzoo.graph.sampler import Footprint

# PyMC holds the draws as they were recorded, then as a DataTree, and copies arrays in between.
COPIES, JOIN_COPIES = 3, 2
FRESH_PROCESS = 300_000_000  # what one that is not forked takes to import PyMC and load the kernels

# The position of this call's first chain, when a run is cut into several calls.
FIRST_CHAIN: ContextVar[int] = ContextVar("first_chain", default=0)
IDENTITY = "hdpzoo_call"


def current_call() -> Mapping[str, Any] | None:
    """The arguments of the call of `pm.sample` that is under way, and an `IDENTITY` for it.

    PyMC tells a step method none of this before it allocates the trace, so it is read from the
    call's own frame. Any entry may be absent, and so may the call: no fit may depend on them.
    """
    frame, code = inspect.currentframe(), getattr(inspect.unwrap(sample), "__code__", None)
    while frame and frame.f_code is not code:
        frame = frame.f_back
    if frame is None:
        return None
    # A frame's address is used again by the next call, and holding the frame would hold the trace.
    frame.f_locals.setdefault(IDENTITY, object())
    return dict(frame.f_locals)


class Run(NamedTuple):
    """The size of a run, as far as it is known."""

    chains: int = 1
    cores: int = 1  # the chains that run at once on this machine
    draws: int = 0
    tune: int = 0
    is_forked: bool = True  # whether the chains' processes share what this one holds
    seed_key: tuple[int, ...] = ()  # the spawn key that the first chain's generator has

    @classmethod
    def of(cls, arguments: Mapping[str, Any], default_tune: int) -> Self:
        """The run that these arguments of `pm.sample` ask for."""
        sizes: dict[str, Any] = {"tune": default_tune} | {
            name: int(arguments[name])
            for name in ("chains", "cores", "draws", "tune")
            if isinstance(arguments.get(name), Integral)
        }
        if "random_seed" in arguments:
            seeds = get_random_generator(arguments["random_seed"]).bit_generator.seed_seq
            sizes["seed_key"] = (*seeds.spawn_key, seeds.n_children_spawned - FIRST_CHAIN.get())
        if isinstance(context := arguments.get("mp_ctx"), multiprocessing.context.BaseContext):
            sizes["is_forked"] = context.get_start_method() == "fork"
        return cls(**sizes)

    @property
    def cores_per_chain(self) -> int:
        return max(joblib.cpu_count() // max(self.cores, 1), 1)

    def position(self, key: tuple[int, ...], is_alone: bool) -> int:
        """Which chain has the generator with this spawn key, in a step that `is_alone` or not.

        PyMC does not say, but spawns the chains' generators in order, and from each the steps'.
        Without the seed, the chains may be numbered from another one than the first.
        """
        return sum(key[: len(self.seed_key) or len(key) - (not is_alone)]) - sum(self.seed_key)

    def check_memory(self, footprint: Footprint, per_draw: int, earlier: int, advice: str) -> None:
        """Refuse the run if it cannot fit. `earlier` has the bytes of a run that it continues."""
        # In parallel, PyMC starts every chain at once, and those that must wait keep their state.
        working = footprint.chain * (self.chains if self.cores > 1 else self.cores)
        per_chain = per_draw * (self.tune + COPIES * self.draws) + COPIES * footprint.statistics
        trace = self.chains * per_chain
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
            remedy = f", and all start at once unless `cores` ({self.cores}) is 1"
            changes.append(
                f"Each running chain takes {in_units(footprint.chain)}{remedy * (self.cores > 1)}."
            )
        largest_first = changes if trace > working else changes[::-1]
        check_memory(working + trace, "This run", " ".join([*largest_first, advice]).strip())
