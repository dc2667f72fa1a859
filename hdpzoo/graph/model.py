"""The class of a factory's model, which spares `pm.sample` three kinds of needless work.

Each shortcut recognises one call inside PyMC. If that changes, only the time is lost.
"""

import copyreg
import pickle
import sys
from contextlib import suppress
from typing import Any, NoReturn

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from hdpzoo.graph.evaluation import numpy_function
from hdpzoo.graph.sampler import plan_of
from hdpzoo.graph.truncation import DIMS


class _NeedsCloudpickle(type(pm.Model)):  # type: ignore[misc]
    """The type of a class that `pickle` refuses with a reason."""


def _refuse_pickle(_: type) -> NoReturn:
    raise pickle.PicklingError(
        "A PyMC model holds functions that `pickle` cannot save. Use cloudpickle.dumps(model), or "
        "save the result with idata.to_netcdf(...) and call the factory again."
    )


copyreg.pickle(_NeedsCloudpickle, _refuse_pickle)


class _Shortcuts(pm.Model):
    def compile_fn(self, outs: Any, **options: Any) -> Any:
        """A trace's function is run by NumPy: compiling it would take longer than most runs."""
        if sys._getframe(1).f_globals.get("__name__") == "pymc.backends.base":
            with suppress(Exception):
                inputs = [each.variable for each in options["inputs"]]
                return numpy_function(inputs, [each.variable for each in outs])
        return super().compile_fn(outs, **options)

    def logp(self, *arguments: Any, **options: Any) -> Any:
        """PyMC differentiates this to choose steps, and `CRFGibbs` wins with a gradient or none."""
        is_choosing = sys._getframe(1).f_code.co_name == "assign_step_methods"
        if is_choosing and self.free_RVs and all(map(plan_of, self.free_RVs)):
            return pt.stack([value.sum() for value in self.value_vars]).sum()
        return super().logp(*arguments, **options)

    @property
    def free_RVs(self) -> list[TensorVariable]:
        """PyMC's convergence checks skip the components, whose order is redrawn at every draw."""
        caller, every = sys._getframe(1), vars(self)["free_RVs"]
        if caller.f_code.co_name == "run_convergence_checks":
            with suppress(Exception):
                draws = caller.f_locals["idata"]["posterior"].data_vars
                dims = {name: {d.rpartition("::")[2] for d in draws[name].dims} for name in draws}
                kept = [v for v in every if dims.get(v.name, DIMS.keys()).isdisjoint(DIMS)]
                return kept or [v for v in every if v.name in dims][:1]  # it needs one
        return every

    @free_RVs.setter
    def free_RVs(self, variables: list[TensorVariable]) -> None:
        self.__dict__.update(free_RVs=variables)


# It has no importable name, so cloudpickle saves it by value.
FactoryModel = _NeedsCloudpickle("Model", (_Shortcuts,), {"__doc__": pm.Model.__doc__})
