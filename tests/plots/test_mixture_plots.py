import io

import numpy as np
import pandas as pd
import pytest
from arviz_plots import PlotCollection

import hdpzoo as hz
from tests.fits import blobs, sample

AWKWARD = r"$\cost$ in $_"
POINTS, TRUTH = blobs([[0, 0], [9, 3]], [40, 20])
PLOTS = [
    hz.plot_density,
    hz.plot_clusters,
    hz.plot_n_clusters,
    hz.plot_weights,
    hz.plot_coclustering,
    hz.plot_convergence,
]


@pytest.fixture(scope="module")
def line():
    return sample(hz.dp_mixture(pd.Series(POINTS[:, 0], name=AWKWARD)))


@pytest.fixture(scope="module")
def table():
    data = pd.DataFrame(POINTS, columns=[AWKWARD, "b"]).assign(kind=np.where(TRUTH, "$^$", "other"))
    return sample(hz.hdp_mixture(data, np.where(np.arange(60) % 2, "$_$", "two")))


def panels(collection):
    assert isinstance(collection, PlotCollection)
    collection.viz["figure"].item().savefig(io.BytesIO(), dpi=30)
    return collection.viz["plot"].values.ravel()


@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize("fit", ["line", "table"])
def test_every_plot_renders_awkward_labels(plot, fit, request):
    assert all(axes.has_data() for axes in panels(plot(request.getfixturevalue(fit))))


def test_the_density_curve_is_the_predictive(line):
    [axes] = panels(hz.plot_density(line, ci_prob=0.5, visuals={"density": {"color": "red"}}))
    [curve] = axes.lines
    assert curve.get_ydata() == pytest.approx(np.exp(hz.log_density(line, curve.get_xdata())))
    assert curve.get_color() == "red"
    assert "50% ETI" in axes.get_legend_handles_labels()[1]
    assert not panels(hz.plot_density(line, visuals={"density": False}))[0].lines


def test_panels_by_group_and_column(table):
    assert len(panels(hz.plot_density(table, columns=[AWKWARD, "b"]))) == 2
    [axes] = panels(hz.plot_density(table, columns="kind", groups="unseen"))
    assert axes.lines[0].get_ydata().sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="`columns` must be among"):
        hz.plot_density(table, columns="c")


def test_clusters_and_sharing_show_the_results(table):
    [axes] = panels(hz.plot_clusters(table))
    assert [len(points.get_offsets()) for points in axes.collections] == [40, 20]
    [axes] = panels(hz.plot_sharing(table))
    assert axes.images[0].get_array().data == pytest.approx(hz.group_weights(table).to_numpy())


def test_the_prior_and_posterior_bars_are_distributions(line):
    [axes] = panels(hz.plot_n_clusters(line))
    assert [bars.datavalues.sum() for bars in axes.containers] == pytest.approx([1, 1], abs=0.02)
