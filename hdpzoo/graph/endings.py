"""Where the chains of an earlier run stopped, if that run was of the same model."""

import zlib

import numpy as np
import pymc as pm
import xarray as xr
from pymc.pytensorf import extract_obs_data

from hdpzoo.data.arguments import positive_number
from hdpzoo.data.spec import SPEC_NAME, decode_spec
from hdpzoo.graph.binding import Binding
from hdpzoo.graph.remedies import agree, family_to_pass, keys_of, new_default
from hdpzoo.graph.sampler import Ending
from hdpzoo.graph.saved_priors import prior_difference
from hdpzoo.graph.truncation import truncation_of
from hdpzoo.stats.answers import inner_counts
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.truncation import MAX_BINDING_SHARE

# Entries of a spec that describe a run, and not the posterior that it is of.
INCIDENTAL = {"format", "label_free", "reasons", "room", "suggested_truncation", "index"}
COMPARED_APART = {"priors", "prior_quantiles", "other_priors", "truncation"}

PLAIN_NAMES = {"product": "columns, levels or family", "groups": "group labels"}
# Where the truncation binds, a draw lacks some small clusters. So many sweeps bring them back.
REFILL_SWEEPS = 50


class Endings(dict[str, list[Ending]]):
    """The ends of a run's chains, by the prefix of each of its models."""


def read_endings(binding: Binding, model: pm.Model, idata: xr.DataTree) -> list[Ending]:
    """The end of each chain of `idata`, for the model of `binding`."""
    fit = Fit(idata, binding.plan.prefix)
    chains = fit.chains()
    _check_same_model(binding, model, fit)
    return [
        Ending(
            binding.sampler.last_state(chain),
            positive_number("sweeps", chain.last("sweeps").item()),
            {
                move: positive_number(name, chain.last(name).item())
                for move in binding.sampler.moves
                if (name := f"{move}_per_sweep") in chain
            },
            REFILL_SWEEPS * _often_binds(chain),
            zlib.crc32(b"".join(draws.tobytes() for draws in inner_counts(chain).values())),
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
    if "product" in spec and (remedy := new_default(spec["product"], fit.spec["product"])):
        raise _refusal("it had other bounds or ranks than this model", remedy)
    _check_same_data(model, fit.idata)
    for name in binding.learned:
        if not fit.has(name, "posterior"):
            raise _refusal(f"it has no draws of `{binding.full(name)}`, which this model learns")
        binding.plan.domains[name].check(binding.full(name), fit.draws(name).values[:, -1])
    for name in (name for name in binding.plan.domains if fit.has(name, "posterior")):
        if remedy := prior_difference(name, spec, fit.spec):
            raise _refusal(f"it was fitted under another prior of `{binding.full(name)}`", remedy)
    # A result that records its priors records all. What only one side has is then a changed model,
    # unless `decode_spec` fills it in.
    is_strict = "priors" in fit.spec
    for key in sorted(keys_of(spec, fit.spec, is_strict) - INCIDENTAL - COMPARED_APART):
        if not agree(spec.get(key), fit.spec.get(key), is_strict):
            remedy = family_to_pass(spec, fit.spec, is_strict) if key == "product" else None
            raise _refusal(f"it differs from this model in its {PLAIN_NAMES.get(key, key)}", remedy)
    own, saved = spec["other_priors"], fit.spec.get("other_priors", {})
    for name in sorted(keys_of(own, saved, is_strict)):
        if not agree(own.get(name), saved.get(name), is_strict):
            raise _refusal(
                f"its prior of `{name}` was {saved.get(name)!s:.200}, and this model's is "
                f"{own.get(name)!s:.200}"
            )
    ours = truncation_of(model, binding.plan)
    if "truncation" in spec and (theirs := fit.draws("weights").shape[-1]) != ours:
        raise _refusal(f"it has truncation={theirs}, and this model {ours}")


def _refusal(reason: str, remedy: str | None = None) -> ValueError:
    remedy = remedy or "Build the model from the same data, with the same options."
    return ValueError(f"This run cannot be continued: {reason}. {remedy}")
