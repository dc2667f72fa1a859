"""The options of `pm.sample` that would be ignored, or would fail once the draws are made."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pymc as pm
import xarray as xr
from pymc.backends.base import MultiTrace
from pymc.backends.ndarray import NDArray
from pymc.stats.convergence import log_warnings, run_convergence_checks

from hdpzoo.graph.binding import Binding, Point
from hdpzoo.stats.truncation import INSIDE

# Free variables that no result function reads.
UNREAD = {"sticks", "seating", "group_scores", "transition_scores", "covariate_term"}
FEWEST_CHECKED = 100  # PyMC checks the convergence of no fewer draws


def check_options(model: pm.Model, bindings: Sequence[Binding], given: Mapping[str, Any]) -> None:
    """Refuse what would lose the run, and warn of what would leave less than was asked for."""
    if any(kind.__name__ == "ZarrTrace" for kind in type(given.get("trace")).__mro__):
        raise ValueError(
            "A ZarrTrace renames the sampler's statistics and cannot hold those that are arrays, "
            "and the results need them. Leave out `trace`, and save with idata.to_zarr(...). To "
            "save as you go, sample in pieces with hz.resume."
        )
    if given.get("draws") == 0 and given.get("discard_tuned_samples", True):
        raise ValueError("With draws=0 nothing would be returned. Ask for at least one draw.")
    if given.get("return_inferencedata") is False:
        _warn(
            "hdpzoo's result functions need a DataTree. Make one from what "
            "return_inferencedata=False gives, with pm.to_inference_data(trace, model=model)."
        )
    if (names := given.get("var_names")) is None:
        return
    is_checked = given.get("compute_convergence_checks") and given.get("chains") != 1
    is_checked = is_checked and (given.get("draws") or 0) >= FEWEST_CHECKED
    if is_checked and not any(variable.name in names for variable in model.free_RVs):
        raise ValueError(
            "`var_names` holds no free variable, so PyMC's convergence checks would fail after "
            "sampling. Add one, or pass compute_convergence_checks=False."
        )
    needed = [
        binding.full(name)
        for binding in bindings
        for name in (*binding.learned, *binding.plan.variables, *binding.plan.derived)
        if name not in UNREAD
    ]
    if lacking := [name for name in needed if name not in names]:
        _warn(
            f"`var_names` leaves out {lacking}, so hdpzoo's result functions and hz.resume may "
            "refuse this run. To use them, add these names, or leave out `var_names`."
        )


def check_starts(
    model: pm.Model, bindings: Sequence[Binding], initvals: Any, is_continued: bool
) -> None:
    """Warn of the initial values, the model's own or `initvals`, that the samplers cannot use."""
    asked = set(_names(model, initvals))
    if not is_continued:
        asked |= {rv.name for rv, value in model.rvs_to_initial_values.items() if value is not None}
    ignored = [
        binding.full(name)
        for binding in bindings
        for name in (*binding.plan.variables, *binding.plan.derived, *binding.learned)
        if binding.full(name) in asked and (is_continued or name not in binding.learned)
    ]
    if ignored:
        reason = (
            "each chain goes on from where it stopped"
            if is_continued
            else "it draws them given the clusters. It can start from given hyperparameters, such "
            'as `concentration`, and from crf_gibbs={"initial_clusters": ...}'
        )
        _warn(f"CRFGibbs ignores the initial values of {ignored}: {reason}.")


def _names(model: pm.Model, initvals: Any) -> Iterator[str]:
    """The variables that any chain's start names, by themselves or on their transformed scale."""
    plain = {value.name: rv.name for value, rv in model.values_to_rvs.items()}
    for start in initvals if isinstance(initvals, Sequence) else [initvals]:
        for key in start if isinstance(start, Mapping) else ():
            name = str(getattr(key, "name", key))
            yield plain.get(name, name)


def rehearse(model: pm.Model, point: Point, given: Mapping[str, Any]) -> int:
    """Convert a run of one draw as `idata_kwargs` ask, and return the bytes that they add to it."""
    if not (asked := given.get("idata_kwargs")):
        return 0
    with warnings.catch_warnings(action="ignore"):
        try:
            trace = _one_draw(model, point, given.get("var_names"))
            plain = pm.to_inference_data(trace, model=model)
        except Exception:  # the rehearsal is at fault, and not the options
            return 0
        try:
            whole = pm.to_inference_data(trace, **{"model": model, **asked})
        except Exception as error:
            reason = str(error).partition("\n")[0]
            raise ValueError(
                f"idata_kwargs={asked!r:.200} would fail after sampling, and lose the draws, so "
                f"leave it out. {type(error).__name__}: {reason}"
            ) from error
    added = whole.children.keys() - plain.children.keys()
    return sum(array.nbytes for group in added for array in whole[group].data_vars.values())


def _one_draw(model: pm.Model, point: Point, names: Collection[str] | None) -> MultiTrace:
    recorded = None
    if names is not None:
        recorded = model.replace_rvs_by_values([v for v in model.unobserved_RVs if v.name in names])
    chain = NDArray(model=model, vars=recorded, test_point=point)
    chain.setup(1, 0, [{}])
    chain.record(point, [{}], in_warmup=False)
    return MultiTrace([chain])


def check_joinable(function: str, options: Mapping[str, Any]) -> None:
    """Refuse the options under which `pm.sample` gives no `DataTree` that can be joined."""
    if not options.get("return_inferencedata", True) or options.get("trace") is not None:
        raise ValueError(
            f"`{function}` joins DataTrees in memory, so `return_inferencedata` and `trace` do not "
            "apply."
        )


def report_convergence(idata: xr.DataTree, model: pm.Model) -> None:
    """Log PyMC's checks of a joined run, if it holds a variable that they can check."""
    if any(variable.name in idata["posterior"] for variable in model.free_RVs):
        log_warnings(run_convergence_checks(idata, model))


def _warn(message: str) -> None:
    warnings.warn(message, skip_file_prefixes=(*INSIDE, str(Path(pm.__file__).parent)))
