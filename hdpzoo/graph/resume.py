"""Continue the chains of a finished run."""

from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np
import pymc as pm
import xarray as xr
from pymc.util import get_random_generator

from hdpzoo.data.arguments import Seed, whole_number
from hdpzoo.distributions.recording import is_summed
from hdpzoo.graph.executors import sample_on
from hdpzoo.graph.options import check_joinable, report_convergence
from hdpzoo.graph.sampler import plan_of
from hdpzoo.graph.step import CRFGibbs, match_truncations
from hdpzoo.stats import answers
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.joining import join_runs
from hdpzoo.stats.summary import warn_of_failures

# draws="auto" lets a run grow to this many times its length, which counts as at least so many.
AUTO_GROWTH, AUTO_FEWEST = 10, 1000


def resume(
    idata: xr.DataTree,
    model: pm.Model | None = None,
    *,
    draws: int | Literal["auto"] = 1000,
    executor: Executor | None = None,
    random_seed: Seed = None,
    compute_convergence_checks: bool = True,
    **options: Any,
) -> xr.DataTree:
    """Add `draws` to each chain of a run, with no new warm-up, and return the whole run.

    Parameters
    ----------
    idata : DataTree
        What `pm.sample` returned, perhaps interrupted, or saved and opened again. It is not
        changed. Groups that were computed from its draws, such as `log_likelihood`, are left out of
        the result.
    model : pm.Model, optional
        The same model, of the same data. By default, the model whose context is open. Unless you
        chose its `truncation`, it takes that of the run.
    draws : int or "auto"
        The number of new draws in each chain. "auto" doubles the run until every row of `summary`
        passes, up to ten times its length, or 10,000 draws if that is more. It does not go on for
        inner counts that are too slow to pass by then, and it warns of what has not passed.
    executor : concurrent.futures.Executor, optional
        Where to run the chains, as in `sample_on`.
    random_seed, compute_convergence_checks, **options
        As in `pm.sample`. If other step methods sample part of the model, they start from their
        last draws, and tune again for `tune` draws.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]):
    ...     idata = pm.sample(draws=300, quiet=True)
    ...     longer = hz.resume(idata, draws=700, quiet=True)
    >>> longer.posterior.sizes["draw"]
    1000
    """
    model = pm.modelcontext(model)
    if not isinstance(model, pm.Model):
        raise TypeError(f"`model` must be a pm.Model; got {model!r:.40}. Give `draws=` by name.")
    for name in {"chains", "initvals"} & options.keys():
        raise ValueError(f"`{name}` does not apply: each chain goes on from where it stopped.")
    check_joinable("resume", options)
    steps = np.ravel(options.get("step") or [])
    if any(isinstance(step, CRFGibbs) for step in steps):
        raise ValueError("`resume` builds CRFGibbs itself. Give its options as crf_gibbs={...}.")
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise TypeError("`idata` must be the DataTree that pm.sample() returned.")
    posterior = idata["posterior"].to_dataset()
    if not {"chain", "draw"} <= set(posterior.dims):
        raise ValueError(
            "`idata` has lost its `chain` or `draw` dim. Select with lists: chain=[0]."
        )
    if not posterior.sizes["draw"]:
        raise ValueError("The `posterior` group holds no draws.")
    _check_recording(posterior, model, options)
    match_truncations(model, idata)
    rng = get_random_generator(random_seed, copy=False)
    if isinstance(draws, str) and draws == "auto":
        options |= {"executor": executor, "random_seed": rng, "compute_convergence_checks": False}
        return _until_converged(idata, model, options)
    taken = {model.values_to_rvs.get(value) for step in steps for value in step.vars}
    others = [
        rv.name
        for rv in model.free_RVs
        if (rv in taken or not plan_of(rv)) and rv.name in posterior
    ]
    initvals = [
        {name: posterior[name].isel(chain=chain, draw=-1).values for name in others}
        for chain in range(posterior.sizes["chain"])
    ]
    options |= {
        "draws": whole_number("draws", draws),
        "chains": len(initvals),
        "initvals": initvals,
        "crf_gibbs": options.get("crf_gibbs", {}) | {"start_from": idata},
        "random_seed": int(rng.integers(2**63)),
        "compute_convergence_checks": False,
    }
    more = sample_on(executor, model, **options) if executor else pm.sample(model=model, **options)
    whole = join_runs(idata, more)
    if compute_convergence_checks and not options.get("quiet"):
        report_convergence(whole, model)
    return whole


def _until_converged(idata: xr.DataTree, model: pm.Model, options: dict[str, Any]) -> xr.DataTree:
    """Double the run until its answers pass, and its inner counts if the cap leaves them a hope."""
    prefixes = {plan.prefix for plan in map(plan_of, model.free_RVs) if plan}
    CRFGibbs(model=model, start_from=idata)  # refuses another model, even if no draw is needed
    asked = idata["posterior"].sizes["draw"]
    cap, whole = AUTO_GROWTH * max(asked, AUTO_FEWEST), idata.copy()
    while True:
        length, enough = whole["posterior"].sizes["draw"], answers.MIN_ESS_PER_CHAIN
        tiers = [answers.label_free(Fit(whole, prefix)) for prefix in sorted(prefixes)]
        failed = [{group: answers.failures(rows) for group, rows in own.items()} for own in tiers]
        reach = enough * whole["posterior"].sizes["chain"] * length / cap
        is_worthwhile = any(
            len(rows) and (group != answers.COUNTS or not (rows["ess"] < reach).all())
            for own in failed
            for group, rows in own.items()
        )
        # A run that is shorter than was asked for has been interrupted.
        if not is_worthwhile or length == cap or length < asked:
            for own in failed:
                warn_of_failures(own, f"`resume` stopped at {length} draws; its cap was {cap}.")
            return whole
        asked = min(max(2 * length, AUTO_FEWEST), cap)
        whole = resume(whole, model, draws=asked - length, **options)


def _check_recording(posterior: xr.Dataset, model: pm.Model, options: dict[str, Any]) -> None:
    """Refuse to record what could not be joined to the earlier draws."""
    for key in ("log_likelihood", "log_prior"):
        if (options.get("idata_kwargs") or {}).get(key):
            raise ValueError(
                f"`resume` leaves out `{key}`. Call pm.compute_{key} on the run that it returns."
            )
    held = [variable.name for variable in model.unobserved_RVs if variable.name in posterior]
    names = options.get("var_names")
    large = [rv.name for rv in model.free_RVs if is_summed(rv) and rv.name in held]
    has_sums = any(posterior[name][0, 0].size == 1 for name in large)
    # By name a large variable is recorded whole, and otherwise as its sum.
    if names is not None and (has_sums or not set(held) <= set(names)):
        remedy = "leave out `var_names`" if has_sums else f"pass var_names={held}"
    elif names is None and large and not has_sums:
        remedy = f"pass var_names={held}"
    else:
        return
    raise ValueError(f"The new draws must hold what the earlier ones do: {remedy}.")
