"""What every family must do. A new family is tested by adding it to `CASES`."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import hdpzoo as hz
from hdpzoo.data.table import read_frame
from hdpzoo.families.components import Components
from hdpzoo.families.dummies import Dummies
from hdpzoo.graph.builder import Builder
from hdpzoo.graph.product import ProductGraph
from hdpzoo.kernels import components
from tests import exact
from tests.families.custom import Gamma
from tests.fits import choose
from tests.proofs import assert_means, assert_same_means

RNG = np.random.default_rng(0)
N_ROWS = 8
PLAIN = "FAST_COMPILE"  # nothing here runs often enough to be worth compiling


class Case(NamedTuple):
    family: hz.Family
    data: np.ndarray
    predictive: object


def case(family, data, predictive, *prior):
    return Case(family, np.asarray(data, float), lambda row, seen: predictive(row, seen, *prior))


def mvnormal(width):
    prior = (np.full(width, 0.3), 0.7, width + 6.5, 5 * np.eye(width) + 1.5)
    data = RNG.normal(size=(N_ROWS, width))
    return case(hz.MvNormal(*prior), data, exact.mvnormal_predictive, *prior)


def normal(width):
    prior = (np.linspace(-1, 1, width), 0.4, 3.5, np.linspace(2, 3, width))
    return case(
        hz.Normal(*prior), RNG.normal(size=(N_ROWS, width)), exact.normal_predictive, *prior
    )


def undummied(rows):
    return np.stack([rows[..., :3] @ np.arange(3), 1 - rows[..., 3]], axis=-1)


def binomial_by_row(row, seen):
    successes, trials = seen[:, :2].sum(axis=0), seen[:, 2].sum()
    return stats.betabinom.logpmf(row[:2], row[2], 0.7 + successes, 2 + trials - successes).sum()


LABELS = np.column_stack([np.arange(N_ROWS) % 3, RNG.permutation(N_ROWS) % 2])
CASES = {
    **{f"normal-{width}": normal(width) for width in (1, 5)},
    **{f"mvnormal-{width}": mvnormal(width) for width in (2, 3, 6)},
    "poisson": case(
        hz.Poisson(2.5, 0.8), RNG.poisson(3, (N_ROWS, 2)), exact.poisson_predictive, 2.5, 0.8
    ),
    "bernoulli": case(
        hz.Bernoulli(0.7, 2),
        RNG.integers(2, size=(N_ROWS, 3)),
        exact.binomial_predictive,
        1,
        0.7,
        2,
    ),
    "binomial": case(
        hz.Binomial([5, 9], 0.7, 2),
        RNG.integers(6, size=(N_ROWS, 2)),
        exact.binomial_predictive,
        np.array([5, 9]),
        0.7,
        2,
    ),
    "binomial-by-row": Case(
        hz.Binomial("2", 0.7, 2),
        np.column_stack([RNG.integers(4, size=(N_ROWS, 2)), RNG.integers(3, 9, N_ROWS)]) * 1.0,
        binomial_by_row,
    ),
    "lognormal": Case(
        hz.LogNormal(0.3, 0.4, 3.5, 2.0),
        RNG.lognormal(size=(N_ROWS, 2)),
        lambda row, seen: exact.normal_predictive(np.log(row), np.log(seen), 0.3, 0.4, 3.5, 2.0),
    ),
    "categorical": case(hz.Categorical(0.8), LABELS, exact.categorical_predictive, [3, 2], 0.8),
    "dummies": Case(
        Dummies(0.8, widths=np.array([3, 1]), has_rest=np.array([False, True])),
        np.column_stack([np.eye(3)[LABELS[:, 0]], 1 - LABELS[:, 1]]),
        lambda row, seen: exact.categorical_predictive(
            undummied(row), undummied(seen), [3, 2], 0.8
        ),
    ),
    "multinomial": case(
        hz.Multinomial(0.8), RNG.poisson(2, (N_ROWS, 3)), exact.multinomial_predictive, 0.8
    ),
}
every_conjugate_family = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
# A family that is not conjugate has no predictive. Its posterior is in test_nonconjugate.py.
ALL_CASES = CASES | {
    "nonconjugate": Case(Gamma(), RNG.gamma(3, size=(N_ROWS, 2)), None),
    "studentt": Case(hz.StudentT(9), RNG.normal(size=(N_ROWS, 2)), None),
    "beta": Case(hz.Beta(), RNG.beta(2, 3, (N_ROWS, 2)), None),
    "negativebinomial": Case(hz.NegativeBinomial(), RNG.poisson(9.0, (N_ROWS, 2)) * 1.0, None),
    "vonmises": Case(hz.VonMises(), RNG.uniform(0, 9, (N_ROWS, 2)), None),
    "ordinal": Case(hz.Ordinal(0, 0.4, 3.5, 2.0), np.c_[LABELS[:, 0], 2.5 * LABELS.sum(1)], None),
}
every_family = pytest.mark.parametrize("case", ALL_CASES.values(), ids=ALL_CASES)


def filled(case, n_rows, n_slots=4, holes=()):
    """Components whose slot 0 holds the first `n_rows` rows, slot 1 the others, and slot 2 none."""
    product, values = choose(read_frame(case.data), case.family)
    for cell in holes:
        values[cell] = np.nan
    if case.family.given:
        values[:, -1] = case.data[:, -1]
    memory = Components(product, values, n_slots)
    components.tally(memory.blocks, 3, (np.arange(len(values)) >= n_rows).astype(np.int64))
    return memory


def log_predictive(memory, row, own):
    out = np.empty(3)
    components.log_predictive(memory.blocks, 0, row, own, out)
    return out


def log_likelihoods(case, slot, n_atoms, n_rows=3, holes=()):
    """The (atom, row) log likelihoods under atoms drawn from a slot's posterior."""
    memory, rng = filled(case, n_rows, n_atoms, holes), np.random.default_rng(1)
    for target in range(n_atoms):
        components.draw(memory.blocks, slot, target, rng)
    table = np.empty((n_atoms, N_ROWS))
    components.log_likelihood(memory.blocks, 0, table)
    return memory, table


@every_conjugate_family
def test_predictive_matches_scipy(case):
    found = log_predictive(filled(case, 5), row=6, own=1)
    others = [case.data[:5], case.data[[5, 7]], case.data[:0]]
    assert found == pytest.approx(
        [case.predictive(case.data[6], seen) for seen in others], abs=1e-9
    )


@every_conjugate_family
def test_predictive_can_be_left_to_the_marginals(case):
    memory = filled(case, 5)
    direct = log_predictive(memory, row=6, own=1)
    memory.blocks["log_predictive"] = 0
    assert log_predictive(memory, row=6, own=1) == pytest.approx(direct, abs=1e-9)


@every_conjugate_family
@given(n_rows=st.integers(0, N_ROWS))
def test_marginal_is_the_product_of_predictives(case, n_rows):
    memory = filled(case, n_rows)
    expected = exact.log_marginal(case.predictive, case.data[:n_rows])
    assert components.log_marginal(memory.blocks, 0) == pytest.approx(expected, abs=1e-9)


@every_family
@given(rows=st.lists(st.integers(0, N_ROWS - 1), max_size=10))
def test_adding_then_removing_changes_nothing(case, rows):
    memory = filled(case, 4)
    before = log_predictive(memory, 7, -1)
    for sign in (1.0, -1.0):
        for row in rows:
            components.add(memory.blocks, 0, row, sign)
    components.refresh(memory.blocks, 0)
    assert log_predictive(memory, 7, -1) == pytest.approx(before, abs=1e-9)


@every_conjugate_family
def test_posterior_draws_average_to_the_predictive(case):
    _, table = log_likelihoods(case, slot=0, n_atoms=20_000)
    assert_means(
        np.exp(table[:, :3]), np.exp([case.predictive(row, case.data[:3]) for row in case.data[:3]])
    )


def graph_of(memory, n_atoms):
    with Builder("") as builder:
        builder.dim("component", range(n_atoms))
        return builder.model, ProductGraph(builder, memory.product)


@every_family
@pytest.mark.parametrize("holes", [(), [(1, 0), (2, -1), (3, slice(None))]], ids=["whole", "holes"])
def test_graph_likelihood_matches_the_kernel(case, holes):
    memory, table = log_likelihoods(case, slot=0, n_atoms=4, holes=holes)
    atoms = [pt.as_tensor(values) for values in memory.variables(4).values()]
    values = np.where(np.isnan(memory.arrays[0].values), np.nan, case.data)
    logp = graph_of(memory, 4)[1].logp(pt.as_tensor(values), atoms)
    expected = table + memory.product.log_slope(values)
    assert logp.eval(mode=PLAIN) == pytest.approx(expected.T, abs=1e-9)
    if holes:
        assert table[:, 3] == pytest.approx(0)


@every_family
def test_graph_and_kernel_draw_the_same_prior(case):
    memory, _ = log_likelihoods(case, slot=2, n_atoms=3000)
    drawn = pm.draw(graph_of(memory, 3000)[1].parameters, random_seed=0, mode=PLAIN)
    for pair in zip(memory.variables(3000).values(), drawn, strict=True):
        assert_same_means(*(np.arcsinh(draws).reshape(3000, -1) for draws in pair))


@every_family
def test_graph_prior_matches_scipy(case):
    """The prior's log density is SciPy's, and each transform's Jacobian is the numerical one."""
    memory, _ = log_likelihoods(case, slot=0, n_atoms=4)
    model, graph = graph_of(memory, 1)
    atom = [values.copy() for values in memory.variables(1).values()]
    point, log_jacobian = {}, 0.0
    for variable, value in zip(graph.parameters, atom, strict=True):
        transform, unconstrained = model.rvs_to_transforms[variable], model.rvs_to_values[variable]
        point[unconstrained.name] = value
        if transform is None:
            continue
        given = variable.owner.inputs
        moved = transform.forward(pt.as_tensor(value), *given).eval(mode=PLAIN)
        point[unconstrained.name] = moved
        if hasattr(transform, "forward_array"):
            assert transform.forward_array(value) == pytest.approx(moved)
        backward = pytensor.function(
            [unconstrained], transform.backward(unconstrained, *given), mode=PLAIN
        )
        assert backward(moved) == pytest.approx(value)
        steps = 1e-6 * np.eye(moved.size).reshape(-1, *moved.shape)
        slopes = np.array(
            [(backward(moved + h) - backward(moved - h)).ravel() / 2e-6 for h in steps]
        )
        log_jacobian += np.linalg.slogdet(slopes[:, free_entries(case, value)])[1]
    expected = log_prior(memory.product.blocks[0].family, *(values[0] for values in atom))
    assert model.compile_logp(mode=PLAIN)(point) == pytest.approx(expected + log_jacobian, abs=1e-5)


def free_entries(case, value):
    """Those of a flattened parameter that determine the rest."""
    if value.ndim == 3:
        return np.flatnonzero(np.tri(value.shape[1]))
    last = {hz.Categorical: [2, 4], Dummies: [2, 4], hz.Multinomial: [2]}.get(type(case.family), [])
    return np.delete(np.arange(value.size), last)


def log_prior(family, first, second=None):
    match family:
        case hz.Normal():
            variance = stats.invgamma.logpdf(second**2, family.shape, scale=family.scale)
            mean = stats.norm.logpdf(first, family.mean, second / np.sqrt(family.mean_strength))
            return (variance + np.log(2 * second) + mean).sum()
        case hz.MvNormal():
            mean = stats.multivariate_normal.logpdf(
                first, family.mean, second / family.mean_strength
            )
            return mean + stats.invwishart.logpdf(second, family.df, family.scale)
        case hz.Poisson():
            return stats.gamma.logpdf(first, family.shape, scale=1 / family.rate).sum()
        case Gamma():
            shape = stats.lognorm.logpdf(first, 0.8, scale=np.e)
            return (shape + stats.gamma.logpdf(second, 2, scale=1 / 1.5)).sum()
        case hz.NonConjugate():
            priors = exact.DENSITIES[family.name](family)[1]
            return priors[0].logpdf(first).sum() + priors[1].logpdf(second).sum()
        case hz.Binomial():
            return stats.beta.logpdf(first, family.a, family.b).sum()
    parts = [part for part in np.split(first, [3]) if part.size]
    return sum(stats.dirichlet.logpdf(part, np.full(len(part), family.smoothing)) for part in parts)


@every_family
def test_graph_and_kernel_simulate_alike(case):
    n_rows, rng = 5000, np.random.default_rng(2)
    memory, _ = log_likelihoods(case, slot=0, n_atoms=4)
    template = np.repeat(case.data[:1], n_rows, axis=0)
    atoms = [pt.as_tensor(values) for values in memory.variables(4).values()]
    labels = np.zeros(n_rows, dtype=np.int64)
    random = graph_of(memory, 4)[1].random(pt.as_tensor(template), labels, atoms)
    simulated = pm.draw(random, random_seed=0, mode=PLAIN)
    if isinstance(case.family, hz.Multinomial):
        assert_means(simulated, template[0].sum() * memory.variables(1)["p"][0])
        return
    template[:, : template.shape[1] - len(case.family.given)] = np.nan
    blank = Components(memory.product, template, 1)
    blank.arrays[0].atoms[0] = memory.arrays[0].atoms[0]
    components.complete(blank.blocks, 1, labels, rng)
    moments = partial(np.einsum, "ni,nj->nij")
    pair = np.array(
        [
            np.hstack([x, moments(x, x).reshape(n_rows, -1)])
            for x in (simulated, blank.observations(rng))
        ]
    )
    # Trials, and the product of two dummies of one label, are constant and have no standard error.
    assert_same_means(*pair[..., np.ptp(pair, axis=(0, 1)) > 0])


def test_multinomial_completion_keeps_the_conditional_likelihood():
    """With the third count unknown, the data say nothing of its probability: it keeps its prior."""
    product, _ = choose(read_frame([[3, 1, 0]]), hz.Multinomial(2.0))
    memory, rng = Components(product, np.array([[3, 1, np.nan]]), 2), np.random.default_rng(0)
    labels, draws = np.zeros(1, np.int64), []
    for _ in range(20_000):
        components.tally(memory.blocks, 1, labels)
        components.draw(memory.blocks, 0, 0, rng)
        components.complete(memory.blocks, 1, labels, rng)
        p = memory.arrays[0].atoms[0]
        draws.append([p[2], p[0] / (p[0] + p[1])])
    assert_means(draws, [1 / 3, 5 / 8])
