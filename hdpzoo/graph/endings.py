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

# Entries of a spec that describe a run, and not the posterior that it is of.
INCIDENTAL = {"format", "label_free", "prior_quantiles", "room", "suggested_truncation", "index"}


class Ending(NamedTuple):
    """The end of one chain."""

    state: Any
    sweeps: int
    fingerprint: int

    def generator(self, rng: Generator) -> Generator:
        """A generator that depends on both `rng` and the draws so far."""
        return np.random.default_rng([int(rng.integers(2**63)), self.fingerprint])


def read_endings(binding: Binding, model: pm.Model, idata: xr.DataTree) -> list[Ending]:
    """The end of each chain of `idata`, for the model of `binding`."""
    fit = Fit(idata, binding.plan.prefix)
    _check_same_model(binding, model, fit)
    return [
        Ending(
            binding.sampler.last_state(chain),
            whole_number("sweeps", chain.last("sweeps").item()),
            zlib.crc32(b"".join(draws.values.tobytes() for draws in label_free(chain).values())),
        )
        for chain in fit.chains()
    ]


def _check_same_model(binding: Binding, model: pm.Model, fit: Fit) -> None:
    spec = decode_spec(extract_obs_data(model[binding.full(SPEC_NAME)]))
    if spec["kind"] != fit.kind:
        raise _refusal(f"it is of a {fit.kind} model, and this is a {spec['kind']} model")
    observed = model[binding.full(binding.plan.observed)]
    data = {observed.name: model.rvs_to_values[observed]} | {v.name: v for v in model.data_vars}
    for full_name, variable in data.items():
        prefix, _, name = full_name.rpartition("::")
        if prefix != fit.prefix or name == SPEC_NAME:
            continue
        if not fit.has(name, "constant_data", "observed_data"):
            if fit.has(name, "posterior"):
                raise _refusal(f"it learned `{full_name}`, which this model holds fixed")
            continue
        ours, theirs = np.ravel(extract_obs_data(variable)), np.ravel(fit.constant(name))
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, 1e-12, 0, equal_nan=True):
            raise _refusal(f"its `{full_name}` differs from this model's")
    for name in binding.plan.learned:
        if not fit.has(name, "posterior"):
            raise _refusal(f"it has no draws of `{binding.full(name)}`, which this model learns")
        binding.plan.domains[name].check(binding.full(name), fit.draws(name).values[:, -1])
    for key in sorted(spec.keys() & fit.spec.keys() - INCIDENTAL):
        if key == "truncation" and spec[key] != fit.spec[key]:
            raise _refusal(f"it has truncation={fit.spec[key]}, and this model {spec[key]}")
        if not _agree(spec[key], fit.spec[key]):
            raise _refusal(f"its {'family' if key == 'product' else key} differs from this model's")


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
