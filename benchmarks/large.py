"""The largest inputs, and threads.

    python benchmarks/large.py [mixture] [topics] [hmm] [threads]

It prints the figures of docs/performance.md. `threads` needs two idle cores. For trigrams, see
ngram_large.py.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import itertools
import multiprocessing
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pymc as pm
import simulated
from meter import Meter
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture

import hdpzoo as hz

QUIET = {"random_seed": 0, "quiet": True, "compute_convergence_checks": False}


def load_kernels(factory, data):
    pm.sample(model=factory(data), draws=10, tune=10, chains=1, **QUIET)


def show(label, function, *arguments, **options):
    with Meter() as meter:
        result = function(*arguments, **options)
    print(f"  {label}: {meter.cpu:.1f} CPU-s, {meter.wall:.1f} s, {meter.peak:.2f} GB", flush=True)
    return result


def fit_mixture(rows, **options):
    return pm.sample(model=hz.dp_mixture(rows), cores=1, **QUIET, **options)


def mixture():
    for skew in (0.0, 0.4):
        train, truth = simulated.points(10**6, 0, skew)
        test, _ = simulated.points(10**5, 1, skew)
        print(f"A million rows by 4, {'skewed' if skew else 'normal'} clusters")
        load_kernels(hz.dp_mixture, train[:30_000])
        for options in ({"draws": 50, "tune": 50}, {}):
            idata = show(f"hdpzoo, {options or 'defaults'}", fit_mixture, train, **options)
            rhat = hz.summary(idata, round_to="none")["r_hat"].max()
            fits = [hz.log_density(idata.sel(chain=c), test).mean() for c in ([0, 1], [0], [1])]
            print("    held out {:.5f}; the chains {:.5f} and {:.5f}".format(*fits))
            count = float(idata.sample_stats["n_clusters"].mean())
            print(f"    worst R-hat {rhat:.3f}, {count:.0f} clusters")
        found = show("partition", hz.partition, idata)
        print(f"    {found.max() + 1} clusters, ARI {adjusted_rand_score(truth, found):.3f}")
        # Its tolerance is on the sum over the rows, so its default would take far longer.
        peer = BayesianGaussianMixture(n_components=20, max_iter=1000, tol=10.0, random_state=0)
        show("BayesianGaussianMixture", peer.fit, train)
        print(f"    held out {peer.score(test):.5f}, {peer.n_iter_} iterations, {peer.converged_=}")


def _short_run(title, factory, data, results, **options):
    print(title)
    load_kernels(factory, data[:1000])
    model = show("factory", factory, data)
    idata = show(f"pm.sample, {options}", pm.sample, model=model, cores=2, **QUIET, **options)
    for label, function in results.items():
        print("   ", show(label, function, idata))


def topics():
    new = simulated.documents(100_000, 1, 100_000)
    results = {
        "topics": lambda idata: hz.topics(idata).shape,
        "document_topics": lambda idata: hz.document_topics(idata).shape,
        "perplexity": lambda idata: hz.perplexity(idata, new),
    }
    data = simulated.documents(20_000_000, 0, 100_000)
    _short_run("Topics of 20 million tokens", hz.hdp_topics, data, results, draws=12, tune=30)


def hmm():
    new = simulated.regimes(10_000, 1)
    results = {
        "partition": lambda idata: np.bincount(hz.partition(idata)),
        "log_density": lambda idata: hz.log_density(idata, new).mean(),
    }
    data = simulated.regimes(10**6)
    _short_run("An HMM of a million steps", hz.hdp_hmm, data, results, draws=100, tune=100)


def threads():
    series = simulated.regimes(200_000).to_numpy()
    cases = {
        "dp_mixture, a million rows": (hz.dp_mixture, simulated.points(10**6, skew=0.4)[0], 300),
        "hdp_topics, 2 million tokens": (hz.hdp_topics, simulated.documents(2 * 10**6), 150),
        "hdp_hmm, 200 sequences of 1,000": (hz.hdp_hmm, np.split(series, 200), 700),
        "hdp_hmm, 2,000 sequences of 100": (hz.hdp_hmm, np.split(series, 2000), 700),
    }
    for title, (factory, data, draws) in cases.items():
        model, seconds = factory(data), {1: [], 2: []}
        pm.sample(model=model, draws=5, tune=0, chains=1, crf_gibbs={"threads": 2}, **QUIET)
        for seed, n in itertools.product(range(2), seconds):
            options = QUIET | {"draws": draws, "tune": draws, "chains": 1, "random_seed": seed}
            start = time.perf_counter()
            pm.sample(model=model, step=hz.CRFGibbs(model=model, threads=n), **options)
            seconds[n].append(time.perf_counter() - start)
        one, two = np.mean(seconds[1]), np.mean(seconds[2])
        print(
            f"{title}: {one:.1f} s, {two:.1f} s on two threads, {one / two:.2f} times", flush=True
        )


def run(name):
    warnings.simplefilter("ignore", hz.ConvergenceWarning)  # the runs are short on purpose
    multiprocessing.set_start_method(None, force=True)
    PARTS[name]()


PARTS = {part.__name__: part for part in (mixture, topics, hmm, threads)}

if __name__ == "__main__":
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        list(pool.map(run, sys.argv[1:] or PARTS))
