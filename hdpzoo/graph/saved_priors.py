"""The priors that a result was fitted under: how its spec holds them, and how they are compared."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
from pymc.pytensorf import rvs_in_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from hdpzoo.graph.evaluation import value_of
from hdpzoo.graph.priors import quantiles, tabulate
from hdpzoo.kernels.hyperparameters import Hyperparameter
from hdpzoo.stats.truncation import INSIDE

N_QUANTILES = 256
# Of the mean log ratio of two priors' quantiles. Rounding can move a few of them by one knot.
TOLERANCE = 1e-3

# Version 0.2.0 saved only the quantiles for mixtures and regressions, and for the rest nothing.
# These were its defaults.
OLD_QUANTILES_OF = [(pm.Gamma, 2, 4), (pm.Gamma, 1, 1), (pm.Gamma, 1, 0.1), (pm.LogNormal, 0, 1.5)]
UNSAVED = {
    "topics": {
        "concentration": "pm.Gamma.dist(1, 0.1)",
        "group_concentration": "pm.Gamma.dist(1, 0.1)",
        "smoothing": "pm.Pareto.dist(1, 0.01)",
    },
    "ngram": {
        "concentration": "pm.LogNormal.dist(1, 2)",
        "discount": "pm.Beta.dist(1, 1)",
        "concentration_spread": "pm.Gamma.dist(4, 4)",
    },
    "hmm": {
        "concentration": "pm.Gamma.dist(1, 1)",
        "group_concentration": "pm.Gamma.dist(1, 0.1)",
        "stickiness": "pm.Beta.dist(1, 1)",
    },
}


def save_priors(
    model: pm.Model, learned: Mapping[str, Hyperparameter], observed: TensorVariable
) -> dict[str, Any]:
    """The entries of a spec that describe the priors.

    `other_priors` has those of a family's hyperparameters, and of an enclosing model's variables.
    """
    own = {name: model[model.name_for(name)] for name in learned}
    named = set(model.root.named_vars.values())
    others = set(ancestors([observed])).intersection(model.root.free_RVs) - set(own.values())
    return {
        "priors": {name: _as_code(variable) for name, variable in own.items()},
        "prior_quantiles": {name: quantiles(h.prior, N_QUANTILES) for name, h in learned.items()},
        "other_priors": {
            variable.name: [variable.owner.op.name, *_parameters(variable, named)]
            for variable in sorted(others, key=lambda variable: variable.name)
            if isinstance(variable.owner.op, RandomVariable)
        },
    }


def _parameters(variable: TensorVariable, unknown: Iterable[TensorVariable] = ()) -> list[Any]:
    """Each parameter's distinct values, or None if it depends on a variable."""
    return [
        None
        if rvs_in_graph(parameter) or not set(ancestors([parameter])).isdisjoint(unknown)
        else np.unique(value_of(parameter)).astype(float).tolist()
        for parameter in variable.owner.op.dist_params(variable.owner)
    ]


def _as_code(variable: TensorVariable) -> str | None:
    """The call that makes this distribution, if it is one of PyMC's plain ones."""
    with suppress(Exception):
        op, numbers = variable.owner.op, np.ravel(_parameters(variable))
        name = next(name for name, kind in vars(pm).items() if _makes(kind, op))
        # An Op may hold a scale where PyMC takes a rate, or a location that PyMC leaves out.
        for arguments in (numbers, [*numbers[:-1], 1 / numbers[-1]], numbers[1:]):
            with suppress(Exception):
                if np.allclose(np.ravel(_parameters(vars(pm)[name].dist(*arguments))), numbers):
                    return _call(name, *arguments)
    return None


def _makes(kind: Any, op: Any) -> bool:
    return isinstance(kind, type) and vars(kind).get("rv_type") is type(op)


def _call(name: str, *arguments: float) -> str:
    return f"pm.{name}.dist({', '.join(f'{number:.7g}' for number in arguments)})"


def prior_difference(name: str, ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> str | None:
    """What to pass, if the saved spec `theirs` gives a hyperparameter another prior than ours."""
    if "prior_quantiles" not in theirs:
        default = UNSAVED.get(theirs["kind"], {}).get(name)
        if default and default != ours["priors"].get(name):
            warnings.warn(
                f"This result does not record the prior of `{name}`. If it was fitted under the "
                f"default of its time, pass {name}={default} to continue it.",
                skip_file_prefixes=INSIDE,
            )
        return None
    own, saved = (spec["prior_quantiles"].get(name) for spec in (ours, theirs))
    if saved is None:
        return own and f"Pass as `{name}` the variable of the enclosing model that it was given."
    if own and _are_close(own, saved):
        return None
    candidates = (
        _call(kind.__name__, *arguments)
        for kind, *arguments in OLD_QUANTILES_OF
        if _are_close(saved, quantiles(tabulate(name, kind.dist(*arguments), np.inf), N_QUANTILES))
    )
    if code := theirs.get("priors", {}).get(name) or next(candidates, None):
        return f"Pass {name}={code}."
    low, middle, high = np.quantile(saved, [0.05, 0.5, 0.95])
    return (
        f"Pass as `{name}` the distribution that it was given, which has the median {middle:.3g}, "
        f"and 90% of its mass from {low:.3g} to {high:.3g}."
    )


def _are_close(first: Any, second: Any) -> bool:
    return bool(np.abs(np.log(first) - np.log(second)).mean() < TOLERANCE)
