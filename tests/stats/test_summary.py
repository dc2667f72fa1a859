import warnings

import numpy as np
import pytest
import xarray as xr

import hdpzoo as hz
from hdpzoo.data.spec import FORMAT_VERSION, SPEC_NAME, encode_spec


def tree(n_clusters, **spec):
    spec = {"kind": "mixture", "label_free": ["n_clusters", "concentration"], **spec}
    draws = xr.Dataset({"n_clusters": (("chain", "draw"), n_clusters)})
    draws = draws.assign_coords(chain=[0, 1], draw=np.arange(draws.sizes["draw"]))
    constants = xr.Dataset({SPEC_NAME: ("byte", encode_spec(spec)), "concentration": 1.0})
    groups = {
        "posterior": draws.drop_vars("n_clusters"),
        "sample_stats": draws,
        "constant_data": constants,
    }
    return xr.DataTree.from_dict(groups)


MIXED = np.random.default_rng(0).poisson(5, (2, 1000))


@pytest.mark.parametrize("draws", [MIXED, np.full((2, 1000), 3)])
def test_converged_chains_raise_no_warning(draws):
    with warnings.catch_warnings(action="error"):
        table = hz.summary(tree(draws), round_to="none")
    assert table.index.tolist() == ["n_clusters"]
    assert table.loc["n_clusters", "mean"] == pytest.approx(draws.mean())


@pytest.mark.parametrize(
    "draws",
    [
        MIXED + np.array([[0], [2]]),
        np.repeat([[2], [3]], 1000, axis=1),
        np.repeat(MIXED[:, :20], 50, axis=1),
    ],
)
def test_chains_that_disagree_or_crawl_do(draws):
    with pytest.warns(hz.ConvergenceWarning, match="n_clusters"):
        hz.summary(tree(draws))


def test_results_that_cannot_be_read():
    with pytest.raises(ValueError, match="Upgrade hdpzoo"):
        hz.summary(tree(MIXED, format=FORMAT_VERSION + 1))
    with pytest.raises(ValueError, match="holds no hdpzoo model"):
        hz.summary(xr.DataTree())
    with pytest.raises(ValueError, match="does not apply to a os model"):
        hz.partition(tree(MIXED, kind="os"))


def test_large_numbers_are_shown_with_digits_enough_to_read():
    with warnings.catch_warnings(action="ignore"):
        table = hz.summary(tree(200 * MIXED - 1_800_000))
    shown = str(table).splitlines()[1].split()[1:5]
    np.testing.assert_allclose(list(map(float, shown)), table.iloc[0, :4], atol=0.5)
    assert "e" not in "".join(shown)
