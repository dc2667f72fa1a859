"""Time every public function of every model, at a usual size and at ten times it.

    python benchmarks/functions.py [MODEL ...] [--draws N] [--scale N]

It prints the tables of docs/performance.md. Each size runs in a new process, on one core, after a
tiny run has loaded the compiled code. New data are a tenth the size of the training data.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["MPLBACKEND"] = "agg"

import argparse
import inspect
import io
import multiprocessing
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import pymc as pm
import simulated
import xarray as xr
from meter import Meter

import hdpzoo as hz

# These take a simulated process, or only pass their work on to `pm.sample`.
NOT_OF_A_RESULT = {
    "column_families",
    "plot_darts",
    "plot_group_sticks",
    "plot_restaurants",
    "sample_on",
}


class Case(NamedTuple):
    size: int
    unit: str
    simulate: Callable
    factory: Callable
    of_idata: str  # the functions that take the result alone
    of_new: str = ""  # those that take new data too
    others: Callable = lambda idata, new: {}


def clustering(idata, new):
    return {"coclustering": partial(hz.coclustering, idata, rows=slice(0, 1000))}


def regression(idata, new):
    return {"predict_quantiles": partial(hz.predict_quantiles, idata, new, [0.05, 0.95])}


def language(idata, new):
    model, context = hz.language_model(idata), new[0].split()[:2]
    choices = [[word, "w1", "w2", "w3"] for word in new[0].split()]
    return {
        "LanguageModel.probability": partial(model.probability, "w1", context),
        "LanguageModel.next_words": partial(model.next_words, context),
        "LanguageModel.backoff": partial(model.backoff, context),
        "LanguageModel.score": partial(model.score, new),
        "LanguageModel.log_prob": partial(model.log_prob, new),
        "LanguageModel.perplexity": partial(model.perplexity, new),
        "LanguageModel.generate": partial(model.generate, random_seed=0),
        "LanguageModel.decode": partial(model.decode, choices),
        "LanguageModel.merged": model.merged,
        "LanguageModel.to_arpa": partial(model.to_arpa, "model.arpa"),
        "LanguageModel.from_counts": partial(hz.LanguageModel.from_counts, 10 * new),
        "plot_backoff": partial(hz.plot_backoff, idata, context),
    }


CHAINS = "summary plot_convergence plot_n_clusters "
CLUSTERS = CHAINS + "plot_weights partition credible_ball clusters relabel plot_coclustering "
MIXTURE = CLUSTERS + "impute plot_density plot_clusters "
CASES = {
    "dp_mixture": Case(
        1000,
        "rows",
        lambda *options: simulated.survey(*options).drop(columns="site"),
        hz.dp_mixture,
        MIXTURE,
        "log_density density membership",
        clustering,
    ),
    "hdp_mixture": Case(
        1000,
        "rows",
        simulated.survey,
        partial(hz.hdp_mixture, groups="site"),
        MIXTURE + "group_weights plot_sharing",
        "log_density density membership",
        clustering,
    ),
    "dp_glm": Case(
        1000,
        "rows",
        simulated.curve,
        partial(hz.dp_glm, "y ~ x + z"),
        CLUSTERS + "plot_regression plot_conditional_density plot_local_fits",
        "log_density membership predict new_data",
        lambda *both: clustering(*both) | regression(*both),
    ),
    "bayesian_linear": Case(
        1000,
        "rows",
        simulated.curve,
        partial(hz.bayesian_linear, "y ~ x + z"),
        "summary plot_convergence plot_regression plot_conditional_density",
        "log_density predict",
        regression,
    ),
    "hdp_hmm": Case(
        2000,
        "steps",
        simulated.regimes,
        hz.hdp_hmm,
        CLUSTERS + "change_points transition_matrix plot_states plot_transitions plot_forecast",
        "log_density membership",
        lambda idata, new: clustering(idata, new) | {"forecast": partial(hz.forecast, idata, 50)},
    ),
    "hdp_topics": Case(
        50_000,
        "tokens",
        simulated.documents,
        hz.hdp_topics,
        CHAINS + "plot_weights topics top_words topic_states topic_reliability typical_documents "
        "coherence plot_topics plot_document_topics",
        "document_topics perplexity",
    ),
    "hdp_ngram": Case(
        50_000, "tokens", simulated.sentences, hz.hdp_ngram, CHAINS + "language_model", "", language
    ),
}


def finish(result):
    """Do the work that a lazy result puts off."""
    if plt.get_fignums():
        plt.savefig(io.BytesIO(), format="png")
        plt.close("all")
    if type(result).__name__ == "TopicStates":
        for _ in result:
            pass
    return result


def measure(name, size, options):
    """The CPU seconds and the peak memory of each function."""
    case, found = CASES[name], {}
    data, new = case.simulate(size), case.simulate(max(size // 10, 300 * ("tok" in case.unit)), 1)

    def run(label, call):
        with Meter() as meter:
            result = finish(call())
        found[label] = meter.cpu, meter.peak
        return result

    model = run(name, partial(case.factory, data))
    common = {"cores": 1, "random_seed": 0, "quiet": True}
    idata = run("pm.sample", partial(pm.sample, model=model, **common | options))
    run("resume", partial(hz.resume, idata, model, draws=10, **common))
    run("to_netcdf", partial(idata.to_netcdf, "result.nc"))
    run("load_datatree", partial(xr.load_datatree, "result.nc"))
    for function in case.of_idata.split():
        run(function, partial(getattr(hz, function), idata))
    for function in case.of_new.split():
        run(function, partial(getattr(hz, function), idata, new))
    for label, call in case.others(idata, new).items():
        run(label, call)
    return found


def warm_and_measure(name, size, options):
    warnings.simplefilter("ignore")  # other benchmarks judge convergence
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(Path(folder))
        measure(name, CASES[name].size // 10, {"draws": 20, "tune": 10})
        return measure(name, size, options)


def report(name, scale, options):
    sizes, context = (
        (scale * CASES[name].size * n for n in (1, 10)),
        multiprocessing.get_context("spawn"),
    )
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        found = {n: pool.submit(warm_and_measure, name, n, options).result() for n in sizes}
    (few, small), (many, large) = found.items()
    print(f"\n### `{name}`\n\n| Call | {few:,} {CASES[name].unit}: s | GB | {many:,}: s | GB |")
    print("|---|--:|--:|--:|--:|")
    for label in small:
        cells = [f"{number:.2f}" for number in (*small[label], *large[label])]
        print(f"| `{label}` | {' | '.join(cells)} |", flush=True)
    return set(small)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"some of {', '.join(CASES)}")
    parser.add_argument("--draws", type=int, help="a shorter run, with as many warm-up draws")
    parser.add_argument("--scale", type=int, default=1, help="multiplies both sizes")
    arguments = parser.parse_args()
    short = dict.fromkeys(["draws", "tune"], arguments.draws) if arguments.draws else {}
    timed = set().union(
        *(report(name, arguments.scale, short) for name in arguments.models or CASES)
    )
    public = {name for name in hz.__all__ if inspect.isfunction(getattr(hz, name))}
    if not arguments.models and (missed := public - timed - NOT_OF_A_RESULT):
        raise SystemExit(f"Not timed: {sorted(missed)}")
