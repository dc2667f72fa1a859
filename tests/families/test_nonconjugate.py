"""Families made from a log density and priors: exact posteriors, and use as any other family."""

import importlib
import math
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

import hdpzoo as hz
from hdpzoo.data.table import read_frame
from hdpzoo.families.base import FAMILIES
from hdpzoo.families.components import Components
from hdpzoo.kernels import components
from hdpzoo.kernels.hyperparameters import FIXED, Hyperparameter
from hdpzoo.kernels.team import Team
from hdpzoo.models.hmm.chain import Problem
from hdpzoo.models.hmm.franchise import Priors
from tests import exact
from tests.families.custom import Gamma, Geometric, Laplace
from tests.fits import choose, sample
from tests.models.hmm.references import log_path_prior, moves_of
from tests.models.mixture.chains import Moves, make_chain, run
from tests.models.mixture.test_enumeration import log_franchise_prior, posterior
from tests.proofs import assert_frequencies, assert_means, canonical, log_partition_prior

MOVES = {
    "collapsed": {"collapsed_rows": 5},
    "split-merge": {"split_merges": 4},
    "tables": {"tables": 5},
    "blocked": {"blocked": True},
    "all": {"collapsed_rows": 2, "split_merges": 1, "tables": 2, "blocked": True},
}


def sampled_partitions(data, family, moves, groups=None, **hyperparameters):
    """A chain's partitions under some moves, between which the atoms are updated."""
    chain, states = make_chain(data, family, groups, **hyperparameters), []
    for _ in range(8000):
        run(chain, Moves(**MOVES[moves]), 1)
        states.append(canonical(chain.seating.labels.tolist()))
    return states


GAMMA = (
    lambda x, alpha, beta: stats.gamma.logpdf(x, alpha, scale=1 / beta),
    [stats.lognorm(0.8, scale=np.e), stats.gamma(2, scale=1 / 1.5)],
)
LAPLACE = (lambda x, mu: stats.laplace.logpdf(x, mu, 0.7), [stats.t(3, 1, 2)])
GEOMETRIC = (stats.geom.logpmf, [stats.beta(0.8, 1.5)])
WAITS = np.array([0.3, 0.5, 1.6, 4.0, 5.5])


@cache
def waits_marginal(rows):
    return exact.log_marginal_by_quadrature(WAITS[list(rows)], *GAMMA)


@pytest.mark.parametrize("moves", ["collapsed", "split-merge", "blocked"])
def test_plain_mixture(moves):
    prior = partial(log_partition_prior, concentration=0.8, discount=0.2)
    expected = posterior(5, prior, waits_marginal)
    if moves == "blocked":  # it keeps the two clusters that the chain starts with
        expected = {labels: logp for labels, logp in expected.items() if max(labels) == 1}
    states = sampled_partitions(WAITS, Gamma(), moves, concentration=0.8, discount=0.2)
    assert_frequencies(states, expected)


@pytest.mark.parametrize("moves", ["tables", "split-merge", "all"])
def test_hierarchical_mixture(moves):
    fixed = {"groups": [0, 1, 0, 0, 1], "concentration": 1.5, "group_concentration": 0.9}
    expected = posterior(5, partial(log_franchise_prior, **fixed), waits_marginal)
    assert_frequencies(sampled_partitions(WAITS, Gamma(), moves, **fixed), expected)


@pytest.mark.parametrize("moves", [moves_of(8, 0, 0), moves_of(8, 15, 0)], ids=["paths", "steps"])
def test_hidden_markov_model(moves):
    settings, first, paths = (1.5, 2.0, 0.4), np.arange(5) == 0, []
    fixed = {
        name: Hyperparameter(v, FIXED) for name, v in zip(Priors._fields, settings, strict=True)
    }
    problem = Problem(*choose(read_frame(WAITS), Gamma()), first, fixed)
    chain = problem.seeded(2, rng := np.random.default_rng(0), Team(rng))
    for _ in range(15_000):
        moves(chain, 1)
        paths.append(canonical(chain.path.labels.tolist()))
    expected = posterior(5, lambda path: log_path_prior(path, first, *settings), waits_marginal)
    assert_frequencies(paths, expected)


TABLE = pd.DataFrame(
    {
        "a": [-1.0, np.nan, 0.3, 1.9, 2.6],
        "b": [0.2, 0.1, 1.4, np.nan, 0.9],
        "visits": [0, 1, None, 6, 4],
        "tries": [1, 2, 9, np.nan, 4],
    }
)
MIXED = {("a", "b"): Laplace(), "visits": hz.Poisson(1.5, 0.5), "tries": Geometric()}


@pytest.mark.parametrize("moves", ["collapsed", "split-merge", "all"])
def test_two_such_families_around_a_conjugate_one_with_missing_cells(moves):
    def marginal(rows):
        part = TABLE.iloc[list(rows)]
        visits = part[["visits"]].dropna().to_numpy()
        return exact.log_marginal(
            partial(exact.poisson_predictive, shape=1.5, rate=0.5), visits
        ) + sum(
            exact.log_marginal_by_quadrature(part[name], *model)
            for name, model in {"a": LAPLACE, "b": LAPLACE, "tries": GEOMETRIC}.items()
        )

    expected = posterior(5, partial(log_partition_prior, concentration=1.0), marginal)
    states = sampled_partitions(TABLE, MIXED, moves, concentration=1.0, discount=0.0)
    assert_frequencies(states, expected)


def memory(data, family, n_slots=1):
    return Components(*choose(read_frame(data), family), n_slots)


def test_blocks_are_ordered_for_the_moves_and_arrays_as_the_product():
    found = memory(TABLE, MIXED, 2)
    assert components.n_collapsed(found.blocks) == 1 and not found.blocks[0]["log_importance"]
    assert [arrays.values.shape[1] for arrays in found.arrays] == [2, 1, 1]
    atoms = {"mu": [[0.5, 1.0]] * 2, "rate": [[2.0]] * 2, "p": [[0.3]] * 2}
    found.load(atoms, 2)
    assert found.arrays[2].records[0, -1] == 0.3
    part, whole, alone = found.share(slice(2, 5)), np.empty((2, 5)), np.empty((2, 3))
    components.log_likelihood(found.blocks, 0, whole)
    components.log_likelihood(part.blocks, 0, alone)
    assert (alone == whole[:, 2:]).all()


@pytest.mark.parametrize(("shape", "rate"), [(0.4, 0.05), (3, 1), (40, 4)])
def test_on_hundreds_of_rows_the_proposal_is_nearly_the_posterior(shape, rate):
    """So a split or a merge is accepted as if the atoms were integrated out."""
    rng = np.random.default_rng(0)
    found = memory(rng.gamma(shape, 1 / rate, 500), Gamma())
    log_weight = partial(components.log_importance, found.blocks, 0)
    logs = np.array([log_weight(np.arange(500), 500, 1, rng) for _ in range(500)])
    assert np.exp(2 * logsumexp(logs) - logsumexp(2 * logs)) > 0.8 * len(logs)
    assert log_weight(rng.permutation(500), 500, 0, rng) == pytest.approx(logs[-1])


def test_a_split_is_guided_by_the_cells():
    found = memory([0.1, 0.2, 0.15, 20, 30, 25, 0.12, 28], Gamma(), 2)
    components.tally(found.blocks, 2, np.repeat([0, 1], 3))
    for row, side in [(6, 0), (7, 1)]:
        components.log_allocation(found.blocks, 0, row, out := np.empty(2))
        assert out[side] > out[1 - side] + 5


@pytest.fixture
def changed():
    """Make a Laplace family with other priors, or other attributes."""

    def make(prior=None, **attributes):
        priors = {"priors": lambda self: {"mu": prior}} if prior is not None else {}
        return type("Changed", (Laplace,), priors | attributes | {"__module__": __name__})()

    yield make
    FAMILIES.pop(("changed", __name__), None)


@pytest.mark.parametrize(
    ("prior", "reference"),
    [
        (pm.Normal.dist([1e6, -3], [0.01, 50]), stats.norm([1e6, -3], [0.01, 50])),
        (pm.HalfCauchy.dist(2), stats.halfcauchy(scale=2)),
        (pm.Uniform.dist(-2, 5), stats.uniform(-2, 7)),
        (pm.Beta.dist(0.5, 0.5), stats.beta(0.5, 0.5)),
        (pm.Pareto.dist(2, 3), stats.pareto(2, scale=3)),
        (pm.TruncatedNormal.dist(0, 1, upper=0.5), stats.truncnorm(-np.inf, 0.5)),
    ],
    ids=["real", "positive", "interval", "unit", "above", "below"],
)
def test_priors_of_any_support_are_drawn_from(changed, prior, reference):
    found, rng = memory([[0.0, 1.0]], changed(prior), 20_000), np.random.default_rng(0)
    for target in range(20_000):
        components.draw(found.blocks, 0, target, rng)
    levels = np.array([0.01, 0.2, 0.5, 0.9, 0.99])
    below = reference.cdf(found.arrays[0].atoms)[..., None] < levels
    assert_means(below.reshape(20_000, -1), np.tile(levels, 2))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prior": pm.Poisson.dist(3)}, "must be a continuous"),
        ({"prior": pm.Gamma.dist(0.001, 0.001)}, "not so vague"),
        ({"log_density": staticmethod(lambda x, center: 0.0)}, r"then \['mu'\]"),
        ({"log_density": staticmethod(lambda x, mu, b: -abs(x - mu) / b)}, "differ"),
    ],
)
def test_mistakes_are_refused(changed, changes, message):
    with pytest.raises(ValueError, match=message):
        hz.dp_mixture(WAITS, family=changed(**changes))


def test_values_that_no_parameters_explain_are_refused():
    with pytest.raises(ValueError, match="has -1 in row 5, and Gamma takes positive numbers"):
        hz.dp_mixture([*WAITS, -1], family=Gamma())

    @dataclass(frozen=True)
    class Careless(Gamma):
        supports = hz.Family.supports

    with pytest.raises(ValueError, match="define `supports`"):
        hz.dp_mixture([*WAITS, -1], family=Careless())
    del FAMILIES["careless", __name__]


def test_a_change_in_what_a_users_kernel_reads_is_never_missed(tmp_path, monkeypatch):
    (tmp_path / "own_kernel.py").write_text("def constant(record, prior):\n    return VALUE\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("own_kernel")
    for module.VALUE in (1.0, 2.0):
        found = memory(WAITS, Gamma())
        function = importlib.reload(module).constant
        found.blocks["log_marginal"], _ = components.address_of(
            function, components.SIGNATURES["log_marginal"]
        )
        assert components.log_marginal(found.blocks, 0) == module.VALUE


def test_graph_and_kernel_agree():
    found = memory(TABLE, MIXED, 3)
    for target in range(3):
        components.draw(found.blocks, 0, target, np.random.default_rng(target))
    components.log_likelihood(found.blocks, 0, table := np.empty((3, 5)))
    logp = sum(
        block.family.logp(None, pt.as_tensor(arrays.values), pt.as_tensor(arrays.atoms))
        for block, arrays in zip(found.product.blocks, found.arrays, strict=True)
    )
    assert logp.eval() == pytest.approx(table.T, abs=1e-6)
    assert table[0, 4] == pytest.approx(
        stats.laplace.logpdf([2.6, 0.9], found.arrays[0].atoms[0], 0.7).sum()
        + stats.poisson.logpmf(4, found.arrays[1].atoms[0, 0])
        + stats.geom.logpmf(4, found.arrays[2].atoms[0, 0])
    )


@pytest.mark.filterwarnings("ignore::hdpzoo.ConvergenceWarning")
@pytest.mark.parametrize("factory", [hz.dp_mixture, hz.hdp_mixture, hz.hdp_hmm])
def test_a_fit_is_saved_continued_and_imputed(factory, tmp_path):
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], 60)
    table = pd.DataFrame({"wait": rng.gamma(8, 0.1 + 2 * truth), "x": rng.normal(12 * truth)})
    table.loc[[0, 119], "wait"] = np.nan
    groups = [np.arange(120) % 2] if factory is hz.hdp_mixture else []
    model = factory(table, *groups, family={"wait": Gamma()})
    short = {"crf_gibbs": {"sweeps": 2}, "draws": 60}
    sample(model, tune=30, **short).to_netcdf(tmp_path / "fit.nc")
    saved = xr.load_datatree(tmp_path / "fit.nc")
    idata = hz.resume(saved, model=model, cores=1, quiet=True, random_seed=0, **short)
    assert canonical(hz.partition(idata)) == canonical(truth)
    small, large = hz.impute(idata)["wait"].median(["chain", "draw"])
    assert 0.5 < small < 1.2 and 10 < large < 25
    far = table.iloc[:3].assign(wait=[0.8, 300.0, math.nan])
    assert np.isfinite(hz.log_density(idata, far, *[g[:3] for g in groups])).all()
    drawn = pm.sample_posterior_predictive(idata, model, random_seed=0, progressbar=False)
    assert (drawn["posterior_predictive"][model.observed_RVs[0].name][..., 0] > 0).all()


def test_without_a_draw_only_imputation_is_refused():
    idata = sample(hz.dp_mixture(TABLE["a"], family=Laplace()), draws=5, tune=0)
    with pytest.raises(ValueError, match="Laplace needs a `draw`"):
        hz.impute(idata)
