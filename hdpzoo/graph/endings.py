"""Where the chains of an earlier run stopped, if that run was of the same model."""

import math
import zlib
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from numpy.random import Generator
from pymc.pytensorf import extract_obs_data

from hdpzoo.data.arguments import whole_number
from hdpzoo.data.spec import SPEC_NAME, decode_spec
from hdpzoo.graph.binding import Binding
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.summary import label_free
from hdpzoo.stats.truncation import MAX_BINDING_SHARE

# Entries of a spec that describe a run, and not the posterior that it is of.
INCIDENTAL = {"format", "label_free", "prior_quantiles", "room", "suggested_truncation", "index"}

PLAIN_NAMES = {"product": "columns, levels or family", "groups": "group labels"}
# Where the truncation binds, a draw lacks some small clusters. So many sweeps bring them back.
REFILL_SWEEPS = 50


class Ending(NamedTuple):
    """The end of one chain."""

    state: Any
    sweeps: int
    owed_sweeps: int
    fingerprint: int

    def generator(self, rng: Generator) -> Generator:
        """A generator that depends on both `rng` and the draws so far."""
        return np.random.default_rng([int(rng.integers(2**63)), self.fingerprint])


def read_endings(binding: Binding, model: pm.Model, idata: xr.DataTree) -> list[Ending]:
    """The end of each chain of `idata`, for the model of `binding`."""
    fit = Fit(idata, binding.plan.prefix)
    chains = fit.chains()
    _check_same_model(binding, model, fit)
    return [
        Ending(
            binding.sampler.last_state(chain),
            whole_number("sweeps", chain.last("sweeps").item()),
            REFILL_SWEEPS * _often_binds(chain),
            zlib.crc32(b"".join(draws.values.tobytes() for draws in label_free(chain).values())),
        )
        for chain in chains
    ]


def _often_binds(fit: Fit) -> bool:
    if not fit.has("truncation_binds", "sample_stats"):
        return False
    return bool(fit.flat("truncation_binds").mean() > MAX_BINDING_SHARE)


def _check_same_data(model: pm.Model, idata: xr.DataTree) -> None:
    """Compare all data and fixed values, those of an enclosing model too."""
    stored = {
        name: (group, idata[group].dataset[name])
        for group in {"constant_data", "observed_data", "posterior"} & idata.children.keys()
        for name in idata[group].data_vars
    }
    observed = {rv.name: model.rvs_to_values[rv] for rv in model.observed_RVs}
    for name, variable in (observed | {data.name: data for data in model.data_vars}).items():
        if name not in stored or name.rpartition("::")[2] == SPEC_NAME:
            continue
        if stored[name][0] == "posterior":
            raise _refusal(f"it learned `{name}`, which this model holds fixed")
        ours, theirs = np.ravel(extract_obs_data(variable)), np.ravel(stored[name][1])
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, 1e-12, 0, equal_nan=True):
            raise _refusal(f"its `{name}` differs from this model's")


def _check_same_model(binding: Binding, model: pm.Model, fit: Fit) -> None:
    spec = decode_spec(extract_obs_data(model[binding.full(SPEC_NAME)]))
    if spec["kind"] != fit.kind:
        raise _refusal(f"it is of a {fit.kind} model, and this is a {spec['kind']} model")
    _check_same_data(model, fit.idata)
    for name in binding.plan.learned:
        if not fit.has(name, "posterior"):
            raise _refusal(f"it has no draws of `{binding.full(name)}`, which this model learns")
        binding.plan.domains[name].check(binding.full(name), fit.draws(name).values[:, -1])
    for key in sorted(spec.keys() & fit.spec.keys() - INCIDENTAL - {"truncation"}):
        if not _agree(spec[key], fit.spec[key]):
            raise _refusal(f"it differs from this model in its {PLAIN_NAMES.get(key, key)}")
    if spec.get("truncation") != fit.spec.get("truncation"):
        theirs, ours = fit.spec["truncation"], spec["truncation"]
        raise _refusal(f"it has truncation={theirs}, and this model {ours}")


def _agree(ours: Any, theirs: Any) -> bool:
    """Whether two pieces of JSON are equal, but for rounding and for keys that one lacks."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return all(_agree(ours[key], theirs[key]) for key in ours.keys() & theirs.keys())
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_agree, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, abs_tol=1e-12) or math.isnan(ours) & math.isnan(theirs)
    return bool(ours == theirs)


def _refusal(reason: str) -> ValueError:
    return ValueError(
        f"This run cannot be continued: {reason}. Build the model from the same data, with the "
        "same options."
    )
