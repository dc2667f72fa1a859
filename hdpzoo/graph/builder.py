"""The parts of a `pm.Model` that every factory builds in the same way."""

from collections.abc import Callable, Sequence
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.abstract import MeasurableOp
from pymc.pytensorf import rvs_in_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

import hdpzoo.graph.step  # noqa: F401  (importing it lets pm.sample find the step)
from hdpzoo.data.spec import SPEC_NAME, encode_spec, qualify
from hdpzoo.engine.schedule import Pilot
from hdpzoo.engine.stopping import SafeInterrupts
from hdpzoo.graph.binding import checksums, mark_derived
from hdpzoo.graph.model import FactoryModel
from hdpzoo.graph.priors import median, tabulate
from hdpzoo.graph.sampler import POSITIVE, Domain, Inputs, Plan, Sampler, attach_plan
from hdpzoo.graph.saved_priors import save_priors
from hdpzoo.kernels.hyperparameters import FIXED, Hyperparameter, Prior

# Left out, a number, a distribution from `.dist`, or a variable of the enclosing model.
type HyperparameterLike = float | TensorVariable | None
type DefaultPrior = Callable[[], TensorVariable]


class Builder:
    """Builds one model, on its own or inside the model whose context is open.

    Use it as a context, in which PyMC's distributions join the model, then call `finish`.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError(f"`name` must be a string; got {name!r}.")
        self.model = FactoryModel(name=name)
        if qualify(self.model.prefix, SPEC_NAME) in self.model.root.named_vars:
            raise ValueError(
                f"The enclosing model already holds an hdpzoo model with name={name!r}. "
                "Give each its own `name`."
            )
        # Each hyperparameter as a pilot run should treat it.
        self.hyperparameters: dict[str, Hyperparameter] = {}
        self.learned: dict[str, Hyperparameter] = {}
        self._domains: dict[str, Domain] = {}

    def __enter__(self) -> "Builder":
        self._interrupts = SafeInterrupts()  # for the pilot run
        self._interrupts.__enter__()
        self.model.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.model.__exit__(*exception)
        self._interrupts.__exit__(*exception)

    def dim(self, name: str, labels: Sequence[Any] | np.ndarray | None = None) -> str:
        """The full name of a dim, which is added to the model if `labels` are given."""
        full_name = qualify(self.model.prefix, name)
        if labels is not None:
            self.model.add_coord(full_name, labels)
        return full_name

    def constant(
        self, name: str, values: np.ndarray, dims: Sequence[str] | None = None
    ) -> TensorVariable:
        """Add a data variable. Unlike `pm.Data`, this keeps the dtype, and accepts NaN."""
        variable = pytensor.shared(values, name=qualify(self.model.prefix, name))
        for axis, dim in enumerate(dims or ()):
            if dim not in self.model.dim_lengths:
                self.model.add_coord(dim, length=values.shape[axis])
        self.model.register_data_var(variable, dims=dims and tuple(dims))
        return variable

    def hyperparameter(
        self,
        name: str,
        value: HyperparameterLike,
        default: DefaultPrior,
        *,
        domain: Domain = POSITIVE,
        dim: str | None = None,
    ) -> TensorVariable:
        """Add a hyperparameter, fixed, learned by our step, or owned by the enclosing model.

        With `dim` it is a vector, whose entries share the prior if it is learned.
        """
        self._domains[name] = domain
        dims = [dim] if dim else None
        shape = (len(self.model.coords[dim]),) if dim else ()
        if value is None:
            return self._learn(name, default(), _default_table(name, default, domain), dims, shape)
        if not isinstance(value, TensorVariable):
            numbers = np.asarray(value)
            if not (isinstance(value, Real) or numbers.shape == shape) or (
                numbers.dtype.kind not in "iuf"
            ):
                raise ValueError(
                    f"`{name}` must be a number, a distribution such as pm.Gamma.dist(2, 1), or a "
                    f"variable of the enclosing model; got {value!r}."
                )
            domain.check(name, numbers)
            self.hyperparameters[name] = Hyperparameter(float(numbers.mean()), FIXED)
            return self.constant(name, np.full(shape, numbers, dtype=float), dims)

        if value.ndim and value.ndim != len(shape):
            raise ValueError(f"`{name}` must be a scalar, and this one has {value.ndim} dims.")
        named = set(self.model.root.named_vars.values())
        is_distribution = value not in named and isinstance(
            value.owner and value.owner.op, MeasurableOp
        )
        if is_distribution and not value.ndim and named.isdisjoint(ancestors([value])):
            return self._learn(name, value, tabulate(name, value, domain.upper), dims, shape)
        if rvs_in_graph(value) - named - ({value} if is_distribution else set()):
            raise ValueError(f"`{name}` depends on a variable that is not in the enclosing model.")
        # Another step owns it. A pilot run learns it under the default prior instead.
        table = _default_table(name, default, domain)
        self.hyperparameters[name] = Hyperparameter(median(table), table)
        if is_distribution:
            return self.model.register_rv(change_dist_size(value, shape), name, dims=dims)
        if self.model.root.named_vars.get(qualify(self.model.prefix, name)) is value:
            return value
        return pm.Deterministic(name, value + np.zeros(shape), model=self.model, dims=dims)

    def _learn(
        self,
        name: str,
        distribution: TensorVariable,
        prior: Prior,
        dims: list[str] | None,
        shape: tuple[int, ...],
    ) -> TensorVariable:
        self.hyperparameters[name] = self.learned[name] = Hyperparameter(median(prior), prior)
        # Resizing makes a copy, so one distribution can serve as several priors.
        return self.model.register_rv(change_dist_size(distribution, shape), name, dims=dims)

    def finish(
        self,
        spec: dict[str, Any],
        observed: TensorVariable,
        make_sampler: Callable[[Inputs], Sampler],
        pilot: Pilot | None = None,
    ) -> pm.Model:
        """Store `spec` and the priors, and hand the free variables to `CRFGibbs`.

        `spec` must hold `kind`, the model's folder, and `label_free`, the statistics and
        variables that `summary` gives as inner counts. `make_sampler` must pickle.
        """
        model = self.model
        free, derived, data = (
            {name: v for v in group if (name := model.name_of(v.name)) not in self._domains}
            for group in (model.free_RVs, model.deterministics, model.data_vars)
        )
        self.constant(SPEC_NAME, encode_spec(spec | save_priors(model, self.learned, observed)))
        plan = Plan(
            prefix=model.prefix,
            observed=model.name_of(observed.name),
            variables=tuple(free),
            derived=tuple(derived),
            data=checksums(model, data | {model.name_of(observed.name): observed}),
            learned=self.learned,
            domains=self._domains,
            make_sampler=make_sampler,
            counts=tuple(spec["label_free"]),
            pilot=pilot,
            is_elastic=bool(pilot) and not spec["suggested_truncation"],
        )
        for name in (*plan.variables, *plan.learned):
            attach_plan(model[model.name_for(name)], plan)
        for variable in derived.values():
            mark_derived(variable)
        return model


@cache
def _default_table(name: str, default: DefaultPrior, domain: Domain) -> Prior:
    return tabulate(name, default(), domain.upper)
