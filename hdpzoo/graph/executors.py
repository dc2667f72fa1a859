"""Run chains somewhere else."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import xarray as xr
from pymc.stats.convergence import log_warnings, run_convergence_checks
from pymc.util import get_random_generator

from hdpzoo.data.arguments import Seed, whole_number
from hdpzoo.graph.run import Run
from hdpzoo.graph.sampler import plan_of
from hdpzoo.graph.step import CRFGibbs

# PyTensor's settings are global, so the threads of one worker must take turns.
_ONE_CHAIN_AT_A_TIME = threading.Lock()


def sample_on(
    executor: Executor,
    model: pm.Model,
    *,
    chains: int = 4,
    random_seed: Seed = None,
    compute_convergence_checks: bool = True,
    **options: Any,
) -> xr.DataTree:
    """Run each chain as a task of `executor`, and join them as `pm.sample` would.

    With the same seed, the draws are those of `pm.sample`. A task that is run again, after its
    worker has died, gives the same chain.

    Parameters
    ----------
    executor : concurrent.futures.Executor
        Such as a process pool, or a Dask client's ``get_executor()``. Its workers need the same
        versions of hdpzoo and PyMC. Threads of one process run their chains in turn.
    model : pm.Model
    chains, random_seed, compute_convergence_checks, **options
        As in `pm.sample`, which each task calls for one chain.

    Examples
    --------
    >>> from concurrent.futures import ThreadPoolExecutor
    >>> import hdpzoo as hz
    >>> with ThreadPoolExecutor() as executor:
    ...     idata = hz.sample_on(executor, hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]), chains=2)
    >>> idata.posterior.sizes["chain"]
    2
    """
    if "cores" in options:
        raise ValueError(
            "`cores` does not apply: the executor decides how many chains run at once."
        )
    seeds = get_random_generator(random_seed).bit_generator.seed_seq.state
    starts = options.pop("initvals", None)
    if not isinstance(starts, Sequence):
        starts = [starts] * whole_number("chains", chains)
    elif len(starts) != chains:
        raise ValueError(f"`initvals` holds {len(starts)} starts for {chains} chains.")
    if "step" not in options and any(map(plan_of, model.free_RVs)):
        # Each worker checks its own chain. All of their draws must fit here.
        run = Run(chains, 0, options.get("draws", 1000), var_names=options.get("var_names"))
        CRFGibbs(model=model, **options.get("crf_gibbs", {})).check_memory(run)
    job, started = cloudpickle.dumps((model, options, starts)), time.time()
    futures = [executor.submit(_run_chain, job, seeds, chain) for chain in range(chains)]
    try:
        idata = _join([future.result() for future in futures], time.time() - started)
    finally:
        for future in futures:
            future.cancel()
    if compute_convergence_checks and not options.get("quiet"):
        log_warnings(run_convergence_checks(idata, model))
    return idata


def _run_chain(job: bytes, seeds: dict[str, Any], chain: int) -> dict[str, xr.Dataset]:
    # pm.sample gives each chain the next child of its seed, so a task skips the earlier ones.
    skipped = {"n_children_spawned": seeds["n_children_spawned"] + chain}
    rng = np.random.default_rng(np.random.SeedSequence(**seeds | skipped))
    alone = {"chains": 1, "cores": 1, "quiet": True, "compute_convergence_checks": False}
    with _ONE_CHAIN_AT_A_TIME:
        model, options, starts = cloudpickle.loads(job)
        idata = pm.sample(model=model, random_seed=rng, initvals=starts[chain], **options | alone)
    return {name: group.to_dataset() for name, group in idata.children.items()}


def _join(chains: list[dict[str, xr.Dataset]], seconds: float) -> xr.DataTree:
    groups = dict(chains[0])
    for name, first in chains[0].items():
        if "chain" in first.dims:
            joined = xr.concat([chain[name] for chain in chains], "chain", join="exact")
            groups[name] = joined.assign_coords(chain=np.arange(len(chains)))
            groups[name].attrs["sampling_time"] = seconds
    return xr.DataTree.from_dict(groups)
