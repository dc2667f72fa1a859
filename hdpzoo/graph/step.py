"""The step method that `pm.sample` picks for our models."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import cloudpickle
import numpy as np
import pymc as pm
import xarray as xr
from numpy.random import Generator
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence, StepMethodState
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.sharedvar import TensorSharedVariable
from rich.markup import escape
from rich.progress import TextColumn
from rich.table import Column

from hdpzoo.data.arguments import whole_number
from hdpzoo.data.ragged import Longest
from hdpzoo.data.spec import qualify
from hdpzoo.distributions.recording import recorded_bytes
from hdpzoo.engine.stopping import SafeInterrupts
from hdpzoo.graph.binding import Binding, Point, changed_data, checksum
from hdpzoo.graph.endings import Endings, read_endings
from hdpzoo.graph.options import check_options, check_starts, rehearse
from hdpzoo.graph.run import FRESH_PROCESS, IDENTITY, Run, current_call
from hdpzoo.graph.sampler import Chain, Footprint, Sampler, plan_of
from hdpzoo.graph.truncation import resize, truncation_of
from hdpzoo.kernels.team import Team, kept_threads
from hdpzoo.progress import progress
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.joining import CONTINUES, JOINED

MAX_THREADS = 256


class CRFGibbs(BlockedStep):
    """Compiled Gibbs sampling in the Chinese restaurant franchise.

    `pm.sample()` picks this step unasked. Build it yourself only to set an option, or pass the
    options as ``pm.sample(crf_gibbs={"sweeps": 10})``.

    Parameters
    ----------
    vars : list of variables, optional
        The variables to sample. By default, those of every hdpzoo model in `model`.
    sweeps : int, optional
        Sweeps over the data per draw. By default each chain chooses during warm-up, and records
        its choice in ``sample_stats["sweeps"]``.
    initial_clusters : int, optional
        The number of clusters that every chain starts with. By default some chains start with too
        few and some with too many, so that R-hat can tell when one is stuck.
    threads : int
        Threads that share each chain's sweeps, for large mixtures, regressions, topics and HMMs. A
        seed and this number fix the draws. Fewer really run if the chains leave too few cores.
    start_from : DataTree, optional
        An earlier run of this model, whose chains go on with no warm-up. `resume` does this, and
        joins the two runs.
    model : pm.Model, optional
        By default, the model whose context is open.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]):
    ...     idata = pm.sample(step=hz.CRFGibbs(sweeps=10), quiet=True)
    """

    name = "crf_gibbs"
    _state_class = StepMethodState

    def __new__(cls, *_: Any, **__: Any) -> Self:
        # PyMC's would keep the arguments, and send `start_from` whole to each chain's process.
        return object.__new__(cls)

    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, Any]]:
        return (), {}

    def __init__(
        self,
        vars: Sequence[TensorVariable] | None = None,
        *,
        sweeps: int | None = None,
        initial_clusters: int | None = None,
        threads: int = 1,
        start_from: xr.DataTree | Endings | None = None,
        model: pm.Model | None = None,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        rng: Generator | int | None = None,
        blocked: bool = True,
    ) -> None:
        model = pm.modelcontext(model)
        self._sweeps = None if sweeps is None else whole_number("sweeps", sweeps)
        self._initial_clusters = (
            None if initial_clusters is None else whole_number("initial_clusters", initial_clusters)
        )
        self._threads = whole_number("threads", threads)
        if self._threads > MAX_THREADS:
            raise ValueError(f"`threads` must be at most {MAX_THREADS}; got {threads}.")
        if start_from is not None and initial_clusters is not None:
            raise ValueError("`initial_clusters` does not apply to chains that are continued.")
        if vars is None:
            claimed = [variable for variable in model.free_RVs if plan_of(variable)]
        else:
            claimed = [model.values_to_rvs[v] for v in get_value_vars_from_user_vars(vars, model)]
        plans = [plan for variable in claimed if (plan := plan_of(variable))]
        if not plans or len(plans) < len(claimed):
            raise ValueError("CRFGibbs samples only variables that an hdpzoo factory made.")
        self._vars = [model.rvs_to_values[variable] for variable in claimed]
        self.rng = get_random_generator(rng)
        self._model, self._claimed = model, claimed
        self._plans = list({plan.prefix: plan for plan in plans}.values())
        self.endings, self._earlier = Endings(), 0
        if initial_point is None and isinstance(start_from, xr.DataTree):
            match_truncations(model, start_from)
        # Once PyMC has made its initial points, it is too late for the truncation to change.
        start = self._bind(initial_point, may_grow=initial_point is None and start_from is None)
        if isinstance(start_from, Endings):
            self.endings = start_from
        elif start_from is not None:
            for binding in self._bindings:
                self.endings[binding.plan.prefix] = read_endings(binding, model, start_from)
            self._earlier = sum(start_from[name].nbytes for name in JOINED)
        self._call: object = None
        self._run, self._draws_left = Run(), 0
        self._is_started = False
        self.tune = True

        dtypes = {k: v for binding in self._bindings for k, v in binding.statistics.items()}
        dtypes |= {} if start_from is None else {CONTINUES: np.int64}
        self.stats_dtypes = [dtypes]
        self.stats_dtypes_shapes: dict[str, Any] = {
            name: (dtype, None if dtype is object else []) for name, dtype in dtypes.items()
        }
        tune = max(sampler.tune for sampler in self.samplers)
        self.default_tune_steps = tune if start_from is None else 0
        self._prepare(start)

    @property
    def vars(self) -> list[TensorVariable]:
        """The value variables that this step draws."""
        # `pm.sample` reads this from a step that was built for it, before it allocates the trace.
        self._prepare()
        return self._vars

    def _bind(self, start: Point | None, may_grow: bool) -> Point:
        """Make the samplers for the model as it is now, and return its initial point."""
        model, call = self._model, current_call() or {}
        with progress("CRFGibbs", bool(call.get("progressbar", True))):
            start = start or model.initial_point()
            self._bindings = [Binding(plan, model, self._claimed, start) for plan in self._plans]
            for binding in self._bindings if may_grow else ():
                pilot, before = binding.sampler.pilot, truncation_of(model, binding.plan)
                if pilot and pilot is not binding.plan.pilot and pilot.truncation > before:
                    resize(model, binding.plan, pilot.truncation)
                    if truncation_of(model, binding.plan) > before:
                        return self._bind(None, True)
        self._bound_to = _contents(model)
        return start

    def _prepare(self, start: Point | None = None) -> None:
        """Catch up with the model, and once for each call of `pm.sample`, check its arguments."""
        call = current_call()
        if call and call[IDENTITY] is self._call:
            return
        self._draws_left = 0
        if call:
            self._run = self.check_run(call, start)
            self._call = call[IDENTITY]
            for binding in self._bindings:
                binding.longest = Longest()
        else:
            self._catch_up()

    def _catch_up(self) -> None:
        if _contents(self._model) != self._bound_to:
            if self.endings:
                raise ValueError(
                    "The model or its data have changed since this step was built, so it cannot "
                    "continue the run in `start_from`."
                )
            self._bind(None, True)

    def check_run(self, arguments: Mapping[str, Any], start: Point | None = None) -> Run:
        """The run that these arguments of `pm.sample` ask for, unless it would be lost."""
        self._catch_up()
        model, run = self._model, Run.of(arguments, self.default_tune_steps)
        start = start or model.initial_point()
        check_options(model, self._bindings, arguments)
        check_starts(model, self._bindings, arguments.get("initvals"), bool(self.endings))
        per_draw = recorded_bytes(model, start, arguments.get("var_names"))
        per_draw += rehearse(model, start, arguments)
        footprints = [sampler.footprint(run.draws, self._threads) for sampler in self.samplers]
        chain, statistics = map(sum, zip(*footprints, strict=True))
        if run.cores > 1 and not run.is_forked:
            # Each process is sent the step, and holds it both pickled and loaded.
            chain += FRESH_PROCESS + 2 * len(cloudpickle.dumps(self))
        advice = " ".join(dict.fromkeys(sampler.advice for sampler in self.samplers))
        run.check_memory(Footprint(chain, statistics), per_draw, self._earlier, advice)
        return run

    @property
    def samplers(self) -> list[Sampler]:
        """The sampler of each model that this step draws."""
        return [binding.sampler for binding in self._bindings]

    @staticmethod
    def competence(var: TensorVariable, has_grad: bool) -> Competence:
        """Claim the variables that a factory made, and no others."""
        plan, call = plan_of(var), current_call()
        if plan and call and var.name == qualify(plan.prefix, "sticks"):
            # This is the last that a step hears from `pm.sample` before shapes are fixed.
            model, options = call.get("model"), call.get("kwargs", {}).get("crf_gibbs", {})
            if model and "start_from" not in options and changed_data(model, plan):
                CRFGibbs([v for v in model.free_RVs if plan_of(v) is plan], model=model)
        return Competence.IDEAL if plan_of(var) else Competence.INCOMPATIBLE

    def setup_chain(self, rng: Generator, tune: int, draws: int) -> None:
        """Start a new chain."""
        super().setup_chain(rng, tune, draws)
        self._prepare()
        if self._draws_left:
            # With one core, PyMC answers Ctrl-C by going on to the next chain.
            raise KeyboardInterrupt
        self._draws_left = tune + draws
        keys = getattr(self.rng.bit_generator.seed_seq, "spawn_key", None) or (0,)
        self._workers = min(self._threads, self._run.cores_per_chain) if self._threads > 1 else 1
        self.tune = tune > 0
        self._is_started = True
        position = self._run.position(keys, len(self._vars) == len(self._model.value_vars))
        n_ended = max(map(len, self.endings.values()), default=0)
        self._origin = {CONTINUES: position % n_ended} if n_ended else {}
        for binding in self._bindings:
            endings = self.endings.get(binding.plan.prefix)
            ending = endings[self._origin[CONTINUES]] if endings else None
            # The seed of the first run must not serve the same random numbers again.
            own = ending.generator(self.rng) if ending else self.rng
            team = Team(own, self._threads, self._workers)
            chain = Chain(own, sum(keys), tune, draws, self._initial_clusters, team)
            with SafeInterrupts(), self._with_threads():
                binding.start(
                    chain._replace(previous=ending and ending.state), self._sweeps, ending
                )

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Make one draw."""
        if not self._is_started:
            self.setup_chain(self.rng, 0, 1)
        recorded = dict(self._origin)
        with SafeInterrupts(), self._with_threads():
            for binding in self._bindings:
                updates, statistics = binding.advance(point, self.tune)
                point, recorded = point | updates, recorded | statistics
        self._draws_left -= 1
        return point, [recorded]

    def _with_threads(self) -> AbstractContextManager[object]:
        return kept_threads(self._workers) if self._workers > 1 else nullcontext()

    def _progressbar_config(self, n_chains: int = 1) -> tuple[list[TextColumn], dict[str, Any]]:
        headings = {
            f"hdpzoo_{i}": escape(f"{binding.plan.prefix} {binding.sampler.progress[1]}".strip())
            for i, binding in enumerate(self._bindings)
        }
        columns = [
            TextColumn(f"{{task.fields[{field}]}}", table_column=Column(heading, ratio=2))
            for field, heading in headings.items()
        ]
        return columns, {field: [0] * n_chains for field in headings}

    def _make_progressbar_update_functions(self) -> tuple[Callable[..., dict[str, Any]]]:
        shown = [binding.full(binding.sampler.progress[0]) for binding in self._bindings]
        return (lambda stats: {f"hdpzoo_{i}": stats[name] for i, name in enumerate(shown)},)


def match_truncations(model: pm.Model, idata: xr.DataTree) -> None:
    """Give each of the model's parts the truncation that it had in `idata`."""
    for plan in filter(None, set(map(plan_of, model.free_RVs))):
        if plan.is_elastic and "weights" in (fit := Fit(idata, plan.prefix)):
            resize(model, plan, fit.draws("weights").shape[-1])


def _contents(model: pm.Model) -> list[Any]:
    """What a user can change in a model after a step is built: its variables, and their data."""
    graph = ancestors([*model.named_vars.values(), *model.rvs_to_values.values()])
    data = (checksum(leaf) for leaf in graph if isinstance(leaf, TensorSharedVariable))
    return [*model.named_vars, *data]


STEP_METHODS.append(CRFGibbs)
