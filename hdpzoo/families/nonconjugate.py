"""A family made from a log density and a prior for each of its parameters.

The kernels are compiled once for all such families, and call the density by address. They move a
parameter θ on the scale w = asinh((u − center) / spread), where u is θ with its bounds sent to
infinity, and the center and spread are the prior's. Its density is tabulated at even steps of w.
"""

import inspect
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba import types
from numba.np.unsafe.ndarray import to_fixed_tuple
from numpy.random import Generator
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import _default_transform
from pytensor.tensor import TensorVariable
from scipy.special import exprel

from hdpzoo.data.columns import Column
from hdpzoo.families.base import COUNT, Family, Kernels, Layout, Matrix, Scope, Vector
from hdpzoo.kernels import laplace
from hdpzoo.kernels.components import RNG, VECTOR, address_of
from hdpzoo.kernels.jit import compiled, fused, kernel
from hdpzoo.kernels.pointers import call, evaluate
from hdpzoo.kernels.triangles import at

# The prior has a row for each entry of an atom, so column j's are prior[j::n_columns]. A row holds
# the addresses of the family's functions, the bounds of the column's cells, the parameter's scale,
# and at each knot its log density and then its distribution function.
ADD_EACH, TOTAL, DRAW_CELL, CELL_LOWER, CELL_UPPER, LOWER, UPPER, CENTER, SPREAD, TABLE = range(10)
N_KNOTS, REACH = 4097, 12.0
CUMULATIVE, KNOT_STEP = TABLE + N_KNOTS, 2 * REACH / (N_KNOTS - 1)
# A record holds the count, these moments of each column for `log_surrogate`, and then the atom.
PRESENT, SUM, SQUARES, N_MOMENTS = 1, 2, 3, 3

RUNS = 2  # about so many times √n cells stand for a cluster of n in its Laplace approximation
DIFFERENCE = 0.1  # the step of the finite differences, in conditional standard deviations
PLAIN = "FAST_COMPILE"  # these graphs run once
IMPOSSIBLE = (
    "A family's `log_density` is not finite for some values, under any parameters that were tried. "
    "Check it and the priors, and define `supports` to have such values named."
)

N_KEPT = 8
_LAYOUTS: dict[Any, Layout] = {}


class Posterior(NamedTuple):
    """That of one column's parameters in one cluster."""

    prior: Matrix
    cells: Vector
    counts: Vector  # of each cell
    parameters: Vector  # θ at the last point whose density was asked for
    steps: Vector  # of the finite differences


@kernel
def _unbounded(x: float, lower: float, upper: float) -> float:
    """u = log (x − lower) / (upper − x), less the infinite factors; x itself if both are."""
    u = math.log(x - lower) if lower > -np.inf else 0.0 if upper < np.inf else x
    return u - math.log(upper - x) if upper < np.inf else u


@kernel
def _parameter(prior: Vector, w: float) -> float:
    """θ as a function of w."""
    u, lower, upper = prior[CENTER] + prior[SPREAD] * math.sinh(w), prior[LOWER], prior[UPPER]
    if upper == np.inf:
        return lower + math.exp(u) if lower > -np.inf else u
    return lower + (upper - lower) / (1 + math.exp(-u)) if lower > -np.inf else upper - math.exp(-u)


@kernel
def _draw_prior(prior: Vector, rng: Generator) -> float:
    """Draw w by inversion. Between two knots its log density is linear."""
    knot = min(int(np.searchsorted(prior[CUMULATIVE + 1 :], rng.random())), N_KNOTS - 2)
    slope = (prior[TABLE + knot + 1] - prior[TABLE + knot]) or 1e-100
    return (knot + math.log1p(rng.random() * math.expm1(slope)) / slope) * KNOT_STEP - REACH


@kernel
def _log_posterior(posterior: Posterior, point: Vector) -> float:
    """Σ log p(w) + Σ log f(x | θ), which is −∞ wherever it is not a finite number."""
    prior, total = posterior.prior, 0.0
    for p in range(point.size):
        if not abs(point[p]) < REACH - KNOT_STEP:
            return -np.inf
        place = (point[p] + REACH) / KNOT_STEP
        knot, beyond = TABLE + int(place), place - int(place)
        total += (1 - beyond) * prior[p, knot] + beyond * prior[p, knot + 1]
        posterior.parameters[p] = _parameter(prior[p], point[p])
    if total > -np.inf:  # outside its prior's support, a parameter may mean nothing to the density
        address = np.int64(prior[0, TOTAL])
        total += evaluate(address, (posterior.parameters, posterior.cells, posterior.counts))
    return total if math.isfinite(total) else -np.inf


@kernel
def _shifted(posterior: Posterior, point: Vector, p: int, q: int, multiple: float) -> float:
    """The log posterior at a multiple of one step along p and one along q, which may be p."""
    first, second = point[p], point[q]
    point[p] += multiple * posterior.steps[p]
    point[q] += multiple * posterior.steps[q]
    height = _log_posterior(posterior, point)
    point[p], point[q] = first, second
    return height


@kernel
def _derivatives(
    posterior: Posterior, point: Vector, height: float, gradient: Vector, curvature: Vector
) -> None:
    """Central differences, with steps that follow the curvature. Near an edge they give up."""
    steps = posterior.steps
    for p in range(point.size):
        up, down = _shifted(posterior, point, p, p, 0.5), _shifted(posterior, point, p, p, -0.5)
        gradient[p] = (up - down) / (2 * steps[p]) if math.isfinite(up + down + height) else 0.0
        curvature[at(p, p)] = (2 * height - up - down) / steps[p] ** 2
        for q in range(p):
            both = _shifted(posterior, point, p, q, 1.0) + _shifted(posterior, point, p, q, -1.0)
            alone = curvature[at(p, p)] * steps[p] ** 2 + curvature[at(q, q)] * steps[q] ** 2
            mixed = (2 * height - both - alone) / (2 * steps[p] * steps[q])
            curvature[at(p, q)] = mixed if math.isfinite(mixed) else 0.0
    for p in range(point.size):
        size = abs(curvature[at(p, p)])
        curvature[at(p, p)] = max(size, 0.5) if size < np.inf else 1.0
        steps[p] = DIFFERENCE / math.sqrt(curvature[at(p, p)])


@compiled
def _approximate(
    rows: Matrix, members: Vector, j: int, prior: Matrix, atom: Vector
) -> tuple[Posterior, laplace.Proposal, Vector]:
    """Column j's posterior given `members`, its Laplace approximation, and the atom's own w."""
    cells, n = np.empty(members.size), 0
    for row in members:
        cells[n] = rows[row, j]
        n += not math.isnan(rows[row, j])
    cells, own = cells[:n], prior[j :: rows.shape[1]]
    mode, point, parameters = np.zeros(len(own)), np.zeros(len(own)), np.zeros(len(own))
    steps, counts, n_distinct = np.empty(len(own)), np.zeros(n), 0
    for p in range(len(own)):
        u = _unbounded(atom[j + p * rows.shape[1]], own[p, LOWER], own[p, UPPER])
        point[p], steps[p] = math.asinh((u - own[p, CENTER]) / own[p, SPREAD]), DIFFERENCE
    cells.sort()
    # Runs of sorted cells stand as their middle one, and are shorter towards the ends.
    n_runs = min(n, int(RUNS * math.sqrt(n + 16)))
    middles, lengths, start = np.empty(n_runs), np.empty(n_runs), 0
    for i in range(n_runs):
        stop = i + 1 + round((n - n_runs) * math.sin(math.pi / 2 * (i + 1) / n_runs) ** 2)
        middles[i], lengths[i], start = cells[(start + stop - i % 2) // 2], stop - start, stop
    proposal = _climb(Posterior(own, middles, lengths, parameters, steps), mode)
    for i in range(n):
        n_distinct += i == 0 or cells[i] != cells[n_distinct - 1]
        cells[n_distinct - 1] = cells[i]
        counts[n_distinct - 1] += 1
    exact = Posterior(own, cells[:n_distinct], counts[:n_distinct], parameters, steps)
    return exact, proposal, point


@compiled
def _climb(posterior: Posterior, mode: Vector) -> laplace.Proposal:
    """Newton's method, from `mode`."""
    return laplace.climb(_log_posterior, _derivatives, posterior, mode)


def add(record: Vector, row: Vector, prior: Matrix, sign: float) -> None:
    """Count the row, and add 1, u and u² for each cell x, where u is x with its bounds removed."""
    record[COUNT] += sign
    for j in range(row.size):
        u, moments = _unbounded(row[j], prior[j, CELL_LOWER], prior[j, CELL_UPPER]), N_MOMENTS * j
        if math.isfinite(u):
            record[moments + PRESENT] += sign
            record[moments + SUM] += sign * u
            record[moments + SQUARES] += sign * u * u


def log_surrogate(halves: Matrix, row: Vector, prior: Matrix, out: Vector) -> None:
    """A Student-t for each u, whose variance is shrunk towards that of both halves."""
    for j in range(row.size):
        u = _unbounded(row[j], prior[j, CELL_LOWER], prior[j, CELL_UPPER])
        a, b = halves[0, N_MOMENTS * j :], halves[1, N_MOMENTS * j :]
        counts, means = (a[PRESENT], b[PRESENT]), (a[SUM] / a[PRESENT], b[SUM] / b[PRESENT])
        scatters = abs(a[SQUARES] - a[SUM] * means[0]), abs(b[SQUARES] - b[SUM] * means[1])
        pooled = scatters[0] + scatters[1] + (means[0] - means[1]) ** 2 / 4
        for k in range(2 if math.isfinite(u) and pooled > 0 else 0):
            spread = (scatters[k] + 2 * pooled / (counts[0] + counts[1] - 1)) * (1 + 1 / counts[k])
            df, distance = counts[k] + 2, (u - means[k]) ** 2 / spread
            out[k] -= (math.log(spread / df) + (df + 1) * math.log1p(distance)) / 2


def draw(record: Vector, prior: Matrix, atom: Vector, rng: Generator) -> None:
    """The record's own θ, or one from the prior if it has no rows."""
    own = record[record.size - atom.size :]
    for p in range(atom.size):
        atom[p] = own[p] if record[COUNT] > 0 else _parameter(prior[p], _draw_prior(prior[p], rng))


def log_predictive(records: Matrix, row: Vector, prior: Matrix, own: int, out: Vector) -> None:
    """Π f(x | θ) under each record's own θ, as in Neal's (2000) algorithm 8."""
    address, atom = np.int64(prior[0, ADD_EACH]), records.shape[1] - len(prior)
    for j in range(row.size):
        for k in range(out.size):
            call(address, (records[k, atom + j :: row.size], row[j : j + 1], out[k:]))


def log_likelihood(atoms: Matrix, columns: Matrix, prior: Matrix, out: Matrix) -> None:
    """Π f(x | θ), over the cells that are present."""
    for j in range(len(columns)):
        for k in range(len(atoms)):
            call(np.int64(prior[0, ADD_EACH]), (atoms[k, j :: len(columns)], columns[j], out[k]))


def complete(
    atoms: Matrix, labels: Vector, values: Matrix, prior: Matrix, rows: Matrix, rng: Generator
) -> None:
    """Draw each missing cell from f(x | θ), if the family can. No move reads these draws."""
    address, n = np.int64(prior[0, DRAW_CELL]), values.shape[1]
    for i in range(labels.size if address else 0):
        for j in range(n):
            if math.isnan(values[i, j]):
                rows[i, j] = evaluate(address, (atoms[labels[i], j::n], rng))


def update_atoms(
    records: Matrix, atoms: Matrix, labels: Vector, rows: Matrix, prior: Matrix, rng: Generator
) -> None:
    """Move each column's θ in each cluster, by elliptical slice sampling (`laplace`)."""
    (members, starts), n = laplace.group_rows(labels, len(atoms)), rows.shape[1]
    for k in range(len(atoms)):
        atom, own = atoms[k], records[k, records.shape[1] - len(prior) :]
        cluster = members[starts[k] : starts[k + 1]]
        for j in range(n):
            posterior, q, point = _approximate(rows, cluster, j, prior, atom)
            attempts = 0
            while _log_posterior(posterior, point) == -np.inf:  # only at a chain's start
                if (attempts := attempts + 1) > 1000:
                    raise ValueError(IMPOSSIBLE)
                for p in range(point.size):
                    point[p] = _draw_prior(prior[j + p * n], rng)
            laplace.elliptical_slice(_log_posterior, posterior, q, point, rng)
            for p in range(point.size):
                atom[j + p * n] = own[j + p * n] = _parameter(prior[j + p * n], point[p])


def log_importance(
    record: Vector, rows: Matrix, members: Vector, prior: Matrix, is_new: int, rng: Generator
) -> float:
    """Σ over the columns of log p(w) f(cells | θ) / q(w), where q is the Laplace approximation."""
    atom, n, total = record[record.size - len(prior) :], rows.shape[1], 0.0
    for j in range(n):
        posterior, proposal, point = _approximate(rows, members, j, prior, atom)
        if is_new:
            laplace.propose(proposal, point, rng)
            for p in range(point.size):
                atom[j + p * n] = _parameter(prior[j + p * n], point[p])
        total += _log_posterior(posterior, point) - laplace.log_proposal(proposal, point)
    return total


@cache
def _addresses(functions: tuple[Any, ...], n: int, settings: tuple[float, ...]) -> list[int]:
    """Compile a family's density, constant and draw, of n parameters and some settings."""
    *plain, draw = (getattr(f, "py_func", f) for f in functions)
    (density, constant), draw = map(fused, plain), draw and compiled(draw)

    def add_each(parameters: Vector, cells: Vector, out: Vector) -> None:
        arguments = to_fixed_tuple(parameters, n) + settings
        common = constant(*arguments)
        for i in range(cells.size):
            value = 0.0 if math.isnan(cells[i]) else common + density(cells[i], *arguments)
            out[i] += value if value < np.inf else -np.inf

    def total(parameters: Vector, cells: Vector, counts: Vector) -> float:
        arguments, result = to_fixed_tuple(parameters, n) + settings, 0.0
        common = constant(*arguments)
        for i in range(cells.size):
            result += counts[i] * (common + density(cells[i], *arguments))
        return result

    def draw_cell(parameters: Vector, rng: Generator) -> float:
        return draw(rng, *(to_fixed_tuple(parameters, n) + settings))

    strided = types.float64[:]
    return [
        address_of(add_each, types.void(strided, VECTOR, VECTOR))[0],
        address_of(total, types.float64(strided, VECTOR, VECTOR))[0],
        address_of(draw_cell, types.float64(strided, RNG), True)[0] if draw else 0,
    ]


def _bounds(variable: TensorVariable, n: int) -> Matrix:
    """The lower and upper ends of the supports of n variables, as PyMC's transform knows them."""
    ends = pt.as_tensor(np.outer([-np.inf, np.inf], np.ones(n)))
    if transform := _default_transform(variable.owner.op, variable):
        ends = transform.backward(ends, *variable.owner.inputs)
    return np.sort(ends.eval(mode=PLAIN), axis=0)


@np.errstate(all="ignore")
def _tabulate(name: str, distribution: TensorVariable, n: int) -> Matrix:
    """The rows of the prior for one parameter of n columns."""
    rows, knots = np.zeros((n, CUMULATIVE + N_KNOTS)), np.linspace(-REACH, REACH, N_KNOTS)
    rows[:, LOWER], rows[:, UPPER] = lower, upper = _bounds(distribution, n)
    draws = pm.draw(change_dist_size(distribution, (200, n)), random_seed=0, mode=PLAIN)
    low, high = np.vectorize(_unbounded)(np.quantile(draws, [0.25, 0.75], axis=0), lower, upper)
    rows[:, CENTER], rows[:, SPREAD] = (low + high) / 2, high - low
    values = np.array([[_parameter(row, w) for row in rows] for w in knots])
    slopes = 1 / (values - lower) + 1 / (upper - values)  # du/dθ, unless there is no bound
    logs = pm.logp(distribution, values).eval(mode=PLAIN) - np.log(np.where(slopes, slopes, 1))
    logs += np.log(np.cosh(knots)[:, None] * (high - low))
    logs[~(np.abs(logs) < 1e100)] = -np.inf
    tops, drops = np.maximum(logs[1:], logs[:-1]), np.abs(np.diff(logs, axis=0))
    masses = np.nancumsum(np.exp(tops) * exprel(-drops) * KNOT_STEP, axis=0)
    if distribution.dtype.startswith("int") or not np.allclose(masses[-1], 1, atol=0.02):
        raise ValueError(
            f"The prior of `{name}` must be a continuous distribution on an interval, and not so "
            "vague that its draws round to a bound."
        )
    rows[:, TABLE:CUMULATIVE] = (logs - np.log(masses[-1])).T
    rows[:, CUMULATIVE + 1 :] = (masses / masses[-1]).T
    return rows


@dataclass(frozen=True, eq=False)
class NonConjugate(Family, abstract=True):
    """The base of a family of independent columns that is given by a log density and priors.

    Attributes
    ----------
    log_density : staticmethod
        log_density(x, *parameters, *settings) of one cell, for numba to compile. The parameters
        are named and ordered as in `priors`. Any further arguments name numeric fields.
    log_constant : staticmethod, optional
        log_constant(*parameters, *settings) is a term that `log_density` leaves out, since it is
        the same for all cells.
    distribution : callable
        The same distribution in PyMC, from the parameters by name.
    draw : staticmethod, optional
        draw(rng, *parameters, *settings) gives one cell. `impute` needs it.

    Examples
    --------
    >>> import math, pymc as pm, hdpzoo as hz
    >>> class Waits(hz.NonConjugate):
    ...     distribution = pm.Exponential.dist
    ...     log_density = staticmethod(lambda x, lam: math.log(lam) - lam * x)
    ...
    ...     def priors(self):
    ...         return {"lam": pm.LogNormal.dist(0, 2)}
    >>> model = hz.dp_mixture([0.2, 0.1, 14.0, 31.0], family=Waits())
    """

    log_density: ClassVar[Any]
    distribution: ClassVar[Callable[..., TensorVariable]]
    log_constant: ClassVar[Any] = staticmethod(lambda *arguments: 0.0)
    draw: ClassVar[Any] = None
    price: ClassVar[float] = 15.0  # about the nanoseconds of one `log_density`
    kernels = Kernels(*(globals().get(name) for name in Kernels._fields))  # type: ignore[arg-type]

    @abstractmethod
    def priors(self) -> Mapping[str, TensorVariable]:
        """Each parameter's prior, a continuous `.dist()` of one number or one for each column."""

    def _arguments(self) -> tuple[list[str], tuple[float, ...]]:
        """The parameters' names, and the settings that follow them."""
        names, (_, *arguments) = list(self.priors()), inspect.signature(self.log_density).parameters
        rest = arguments[len(names) :]
        if arguments[: len(names)] != names or not all(hasattr(self, name) for name in rest):
            raise ValueError(
                f"`log_density` of {type(self).__name__} must be a static method of a cell, then "
                f"{names}, then only fields; after the cell it takes {arguments}."
            )
        return names, tuple(float(getattr(self, name)) for name in rest)

    def _given(self, parameters: Any) -> TensorVariable:
        return self.distribution(**dict(zip(self.priors(), parameters, strict=True)))

    def layout(self, columns: Sequence[Column]) -> Layout:
        # Every result function asks again, and tabulating takes longer than most of them.
        key = type(self), len(columns), repr([np.asarray(v).tolist() for v in vars(self).values()])
        if key not in _LAYOUTS:
            _LAYOUTS[key] = self._new_layout(len(columns))
            if len(_LAYOUTS) > N_KEPT:
                del _LAYOUTS[next(iter(_LAYOUTS))]
        return _LAYOUTS[key]

    def _new_layout(self, n: int) -> Layout:
        names, settings = self._arguments()
        prior = np.vstack([_tabulate(name, one, n) for name, one in self.priors().items()])
        typical = np.reshape(
            [_parameter(row, 0.3) for row in prior], (-1, n)
        )  # 1 could hide errors
        prior[:n, CELL_LOWER], prior[:n, CELL_UPPER] = _bounds(cell := self._given(typical), n)
        cells = pm.draw(cell, random_seed=0, mode=PLAIN)
        ours = np.vectorize(self.log_density)(1.0 * cells, *typical, *settings)
        ours += np.vectorize(self.log_constant)(*typical, *settings)
        if not np.allclose(ours, theirs := pm.logp(cell, cells).eval(mode=PLAIN), atol=1e-4):
            raise ValueError(
                f"`log_density` and `distribution` of {type(self).__name__} differ: at {cells}, "
                f"with {names} at {typical.tolist()}, they give {ours} and {theirs}."
            )
        parameters, prices = dict.fromkeys(names, ("column",)), (n * self.price, 100.0 * n)
        return Layout(prior, 1 + N_MOMENTS * n, parameters, len(prior), prices=prices)

    def prepare(self, records: Matrix, prior: Matrix) -> None:
        names, settings = self._arguments()
        functions = self.log_density, self.log_constant, self.draw
        prior[:, : DRAW_CELL + 1] = _addresses(functions, len(names), settings)
        records[:, -len(prior) :] = [_parameter(row, 0.0) for row in prior]

    def observe(self, rows: np.ndarray, rng: Generator) -> np.ndarray:
        if self.draw is None:
            raise ValueError(f"{type(self).__name__} needs a `draw` to fill in missing cells.")
        return rows

    def variables(self, scope: Scope) -> Sequence[TensorVariable]:
        model, axes = pm.modelcontext(None), ("component", "column")
        shape, dims = scope.shape(*axes), scope.dims(*axes)
        return [
            model.register_rv(change_dist_size(prior, shape), scope.name(name), dims=dims)
            for name, prior in self.priors().items()
        ]

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        # A missing cell borrows its column's largest value, so that gradients stay finite.
        missing = pt.isnan(values)
        cells = pt.where(missing, pt.where(missing, -np.inf, values).max(axis=0), values)
        logs = pm.logp(self._given(parameters), cells[:, None], warn_rvs=False)
        return pt.where(missing[:, None], 0.0, logs).sum(axis=-1)

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        return self._given(parameters)
