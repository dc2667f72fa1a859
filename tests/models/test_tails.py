"""`log_density` far from the data, against the exact predictive."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import logsumexp

import hdpzoo as hz
from hdpzoo.families.regression_glm import PoissonResponse
from hdpzoo.families.students import log_joint_student, log_student
from tests import exact
from tests.fits import sample
from tests.proofs import N_BATCHES, assert_means, log_partition_prior, partitions

ROWS = np.array([[-1.3, 0.2], [-0.9, -0.4], [0.4, 0.1], [2.2, 1.9], [2.5, 3.0]])
COUNTS = np.array([[0, 1], [1, 0], [4, 2], [9, 7], [12, 9.0]])
FAR = np.array([[8, 9], [-30, 10], [1e4, 1e4], [25, np.nan]])
SCALE = np.array([[1.0, 0.3], [0.3, 0.8]])


def mvnormal(row, seen):
    kept = ~np.isnan(row)
    prior = np.zeros(kept.sum()), 0.5, 3 + kept.sum(), SCALE[kept][:, kept]
    return exact.mvnormal_predictive(row[kept], seen[:, kept], *prior)


def independent(predictive, *prior):
    return lambda row, seen: predictive(row[row == row], seen[:, row == row], *prior)


CASES = {
    "normal": (
        hz.Normal(0, 0.5, 2, 1),
        ROWS,
        FAR,
        independent(exact.normal_predictive, 0, 0.5, 2, 1),
    ),
    "mvnormal": (hz.MvNormal(0, 0.5, 5, SCALE), ROWS, FAR, mvnormal),
    "poisson": (
        hz.Poisson(2, 0.5),
        COUNTS,
        9 * np.abs(FAR),
        independent(exact.poisson_predictive, 2, 0.5),
    ),
}


def log_evidence(rows, predictive, discount):
    return logsumexp(
        [
            log_partition_prior(labels, 0.8, discount)
            + sum(exact.log_marginal(predictive, rows[labels == k]) for k in set(labels))
            for labels in map(np.array, partitions(len(rows)))
        ]
    )


def assert_scores(idata, score, expected):
    """Separate parts of the run each give the expected densities, within their own spread."""
    parts = [idata.isel(draw=slice(start, start + 40)) for start in range(0, 40 * N_BATCHES, 40)]
    ratios = np.array([np.exp(score(part) - expected) for part in parts])
    assert_means(ratios, 1.0)
    assert ratios.std(axis=0).max() < 0.4


@pytest.mark.parametrize(("case", "discount"), [*((case, 0.0) for case in CASES), ("normal", 0.3)])
def test_a_mixture_has_the_tails_that_enumeration_gives(case, discount):
    family, rows, far, predictive = CASES[case]
    evidence = partial(log_evidence, predictive=predictive, discount=discount)
    expected = np.array([evidence(np.vstack([rows, row])) for row in far]) - evidence(rows)
    model = hz.dp_mixture(rows, family=family, concentration=0.8, discount=discount)
    assert_scores(
        sample(model, draws=40 * N_BATCHES), lambda part: hz.log_density(part, far), expected
    )


def test_one_line_has_the_tails_of_a_student():
    x, y = np.arange(8.0), np.array([0.3, 0.8, 2.4, 2.9, 3.7, 5.5, 5.8, 7.1])
    idata = sample(hz.bayesian_linear("y ~ x", {"x": x, "y": y}))
    line, far = stats.linregress(x, y), np.array([10.0, 100.0])
    width = line.stderr * np.sqrt(8 * x.var() * (1 + 1 / 8))
    # The noise's prior adds a fifth of a degree of freedom.
    expected = stats.t.logpdf(far, 6.2, y.mean(), width * np.sqrt(6 / 6.2))
    np.testing.assert_allclose(hz.log_density(idata, {"x": [3.5, 3.5], "y": far}), expected, 1e-6)


def test_local_lines_have_the_tails_that_enumeration_gives():
    def predictive(row, seen):
        def evidence(rows):
            x, y = rows.T
            covariances = [np.eye(len(x)) + 1, np.eye(len(x)) + 1 + np.outer(x, x)]
            logs = [
                stats.multivariate_normal(cov=c).logpdf(v)
                for c, v in zip(covariances, (x, y), strict=True)
                if not np.isnan(v).any()
            ]
            return sum(logs)

        if np.isnan(row[1]):
            seen = seen * [1, np.nan]
        return evidence(np.vstack([seen, row])) - (evidence(seen) if len(seen) else 0)

    far = np.array([[0.5, 12.0], [2.0, -20.0]])
    joint, marginal = (
        np.array([log_evidence(np.vstack([ROWS, row]), predictive, 0.0) for row in rows])
        for rows in (far, far * [1, np.nan])
    )
    precisions = dict.fromkeys(["noise", "coefficient", "center", "covariate"], 1.0)
    table = partial(pd.DataFrame, columns=["x", "y"])
    idata = sample(
        hz.dp_glm("y ~ x", table(ROWS), precisions=precisions, concentration=0.8),
        draws=40 * N_BATCHES,
    )
    assert_scores(idata, lambda part: hz.log_density(part, table(far)), joint - marginal)


def test_a_sequences_first_step_has_the_tails_of_a_mixture():
    """With so large a `group_concentration`, the steps are independent given the weights."""
    family, rows, far, predictive = CASES["normal"]
    evidence = partial(log_evidence, predictive=predictive, discount=0.0)
    expected = np.array([evidence(np.vstack([rows, row])) for row in far]) - evidence(rows)
    fixed = {"concentration": 0.8, "group_concentration": 1e6, "stickiness": 0.0}
    idata = sample(hz.hdp_hmm(rows, family=family, **fixed), draws=40 * N_BATCHES)
    assert_scores(idata, lambda part: hz.log_density(part, far[:, None]), expected)
    # A step with nothing in it says nothing of the next.
    padded = np.stack([np.full_like(far, np.nan), far], axis=1)
    assert_scores(idata, lambda part: hz.log_density(part, padded)[1::2], expected)


@pytest.mark.parametrize("df", [3.0, 12.0, 400.0])
@pytest.mark.parametrize("noise", [0.0, 0.3, 30.0])
def test_a_rounded_student_is_the_convolution(df, noise):
    points = np.array([0, 1, 3, 5, 8]) * np.sqrt(1 + noise)
    expected = stats.t.logpdf(points, df)
    if noise:
        grid = np.linspace(-80, 80, 64001)
        terms = stats.t.pdf(grid, df) * stats.norm.pdf(points[:, None], grid, np.sqrt(noise))
        expected = np.log(integrate.trapezoid(terms, grid))
    found = log_student(points[:, None], np.array([noise]), np.array(df))
    np.testing.assert_allclose(found, expected, atol=3e-3)


def test_a_rounded_joint_student_is_a_scale_mixture_of_normals():
    noise, w = np.array([0.5, 2.0]), np.exp(np.linspace(-14, 4, 400))
    weights = stats.gamma.pdf(w, 2.5, scale=0.4) * w * 18 / 399
    normals = [stats.multivariate_normal(cov=SCALE / v + np.diag(noise)).pdf(FAR[:2]) for v in w]
    roots = np.linalg.cholesky(SCALE)[None]
    found = log_joint_student(FAR[:2], np.zeros((1, 2)), roots, noise, np.array([5.0]))
    np.testing.assert_allclose(found[0], np.log(weights @ normals), atol=3e-3)


def test_a_new_cluster_of_counts_is_a_poisson_lognormal():
    family = PoissonResponse(center=np.zeros(3), spread=np.ones(3))
    values = np.array([[count, 0.4, 1.5] for count in (0, 3, 500)])
    found = family.log_predictive(np.array([[0.0], [2.0]]), np.array([[0.2], [2.0]]), values)
    grid = np.linspace(-12, 12, 48001)
    prior = stats.norm.pdf(grid, 0.4 + 1.5 * 0.2, 1.5 / np.sqrt(2))
    expected = integrate.trapezoid(prior * stats.poisson.pmf(values[:, :1], np.exp(grid)), grid)
    np.testing.assert_allclose(found, [np.log(expected), np.full(3, np.nan)], atol=1e-4)
