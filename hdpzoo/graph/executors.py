"""Run chains somewhere else."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Executor, Future, as_completed, wait
from contextlib import suppress
from contextvars import copy_context
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import xarray as xr
from pymc.util import get_random_generator

from hdpzoo.data.arguments import Seed, whole_number
from hdpzoo.engine.stopping import CHECK_STOP, Stop
from hdpzoo.graph.options import check_joinable, report_convergence
from hdpzoo.graph.run import FIRST_CHAIN
from hdpzoo.graph.sampler import plan_of
from hdpzoo.graph.step import CRFGibbs

type Groups = dict[str, xr.Dataset]

PATIENCE = 30  # the seconds in which interrupted chains must hand in their draws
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
    worker has died, gives the same chain. Ctrl-C stops the chains, and returns their draws.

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
    check_joinable("sample_on", options)
    seeds = get_random_generator(random_seed).bit_generator.seed_seq.state
    starts = options.pop("initvals", None)
    if not isinstance(starts, Sequence):
        starts = [starts] * whole_number("chains", chains)
    elif len(starts) != chains:
        raise ValueError(f"`initvals` holds {len(starts)} starts for {chains} chains.")
    whole_number("draws", options.get("draws", 1))
    # Each worker checks its own chain. All of their draws must fit here.
    here = {"draws": 1000} | options | {"chains": chains, "cores": 0, "initvals": starts}
    steps = list(np.ravel(options.get("step") or []))
    taken = {value for step in steps for value in step.vars}
    if left := [
        rv for rv in model.free_RVs if plan_of(rv) and model.rvs_to_values[rv] not in taken
    ]:
        steps.append(CRFGibbs(left, model=model, **options.get("crf_gibbs", {})))
        if endings := steps[-1].endings:  # far less to send than the run that they are from
            options["crf_gibbs"] = options["crf_gibbs"] | {"start_from": endings}
    for step in steps:
        if isinstance(step, CRFGibbs):
            step.check_run(here)
    stop, started = Stop(executor), time.time()
    job = cloudpickle.dumps((model, options, starts, stop))
    futures = [executor.submit(_run_chain, job, seeds, chain) for chain in range(chains)]
    idata = _join(_gather(futures, stop), time.time() - started)
    if compute_convergence_checks and not options.get("quiet"):
        report_convergence(idata, model)
    return idata


def _run_chain(job: bytes, seeds: dict[str, Any], chain: int) -> Groups:
    # pm.sample gives each chain the next child of its seed, so a task skips the earlier ones.
    skipped = {"n_children_spawned": seeds["n_children_spawned"] + chain}
    rng = np.random.default_rng(np.random.SeedSequence(**seeds | skipped))
    alone = {"chains": 1, "cores": 1, "quiet": True, "compute_convergence_checks": False}

    def run() -> Groups:
        model, options, starts, stop = cloudpickle.loads(job)
        FIRST_CHAIN.set(chain)
        CHECK_STOP.set(stop.check)
        stop.check()
        idata = pm.sample(model=model, random_seed=rng, initvals=starts[chain], **options | alone)
        return {name: group.to_dataset() for name, group in idata.children.items()}

    with _ONE_CHAIN_AT_A_TIME, suppress(KeyboardInterrupt):
        return copy_context().run(run)
    return {}


def _gather(futures: list[Future[Groups]], stop: Stop) -> list[Groups]:
    """Each chain's groups, or after Ctrl-C, those of the chains that had something to hand in."""

    def tidy(_: object) -> None:
        if all(future.done() for future in futures):
            stop.remove()

    try:
        for future in as_completed(futures):
            future.result()
    except KeyboardInterrupt:
        stop.send()
        wait(futures, PATIENCE)
    except BaseException:
        stop.send()
        raise
    finally:
        for future in futures:
            future.cancel()
            future.add_done_callback(tidy)
    ended = [future for future in futures if future.done() and not future.cancelled()]
    return [future.result() for future in ended if not future.exception()]


def _join(chains: list[Groups], seconds: float) -> xr.DataTree:
    lengths = [chain["posterior"].sizes["draw"] if "posterior" in chain else 0 for chain in chains]
    if not any(lengths):
        raise KeyboardInterrupt("The run was interrupted before its first draw.")
    # Like PyMC, cut interrupted chains to the length that keeps the most draws.
    length = max(lengths, key=lambda length: length * sum(other >= length for other in lengths))
    chains = [chain for chain, own in zip(chains, lengths, strict=True) if own >= length]
    groups = dict(chains[0])
    for name, first in chains[0].items():
        if "chain" in first.dims:
            draws = slice(None if name.startswith("warmup") else length)
            parts = [chain[name].isel(draw=draws) for chain in chains]
            joined = xr.concat(parts, "chain", join="outer", fill_value=0)  # an overflow's length
            groups[name] = joined.assign_coords(chain=np.arange(len(chains)))
            groups[name].attrs["sampling_time"] = seconds
    return xr.DataTree.from_dict(groups)
