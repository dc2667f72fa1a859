"""The sticky HDP-HMM beside hmmlearn: held-out fit, speed, and recovery of simulated states.

    OMP_NUM_THREADS=1 python benchmarks/hmm.py speed recovery
    OMP_NUM_THREADS=1 python benchmarks/hmm.py alice well_log --data FOLDER

FOLDER holds alice_train.txt, alice_test.txt and well_log.txt; docs/hmm.md gives their sources.
"""

import argparse
import logging
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from hmmlearn.hmm import CategoricalHMM, GaussianHMM
from scipy.optimize import linear_sum_assignment

import hdpzoo as hz

STATE_COUNTS = (2, 3, 4, 5, 7, 10, 15, 20, 30, 40, 50)
RESTARTS = 5


def timed[T](function: Callable[[], T]) -> tuple[T, float]:
    start = time.process_time()
    return function(), time.process_time() - start


def sample(model: pm.Model, **options: Any) -> xr.DataTree:
    return pm.sample(model=model, **{"chains": 2, **options}, cores=1, random_seed=0, quiet=True)


def simulate(n_states: int, n_steps: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """States that stay with probability 0.97, and unit normals on a grid of spacing 3."""
    rng = np.random.default_rng(seed)
    states = np.cumsum((rng.random(n_steps) > 0.97) * rng.integers(1, n_states, n_steps)) % n_states
    return states, rng.normal(3.0 * np.column_stack(np.divmod(states, int(n_states**0.5))))


def peer_scores(make: Callable[..., Any], train: np.ndarray, test: np.ndarray) -> None:
    """hmmlearn's best of several restarts at each size, scored from a uniform first state."""
    rows = []
    for n_states in STATE_COUNTS:
        options = {"n_iter": 200, "implementation": "scaling", "transmat_prior": 1.01}
        fits = [make(n_states, random_state=seed, **options).fit(train) for seed in range(RESTARTS)]
        best = max(fits, key=lambda fit: fit.score(train))
        bic = best.bic(train)
        best.startprob_, best.implementation = np.full(n_states, 1 / n_states), "log"
        rows.append((n_states, bic, best.score(test) / len(test)))
    for title, row in [
        ("by BIC", min(rows, key=lambda row: row[1])),
        ("best in hindsight", max(rows, key=lambda row: row[2])),
    ]:
        print(f"  hmmlearn, {title}: {row[2]:.3f} ({row[0]} states)")


def held_out(train: Any, test: Any) -> None:
    idata, seconds = timed(lambda: sample(hz.hdp_hmm(train)))
    chains = [hz.log_density(idata.sel(chain=[chain]), test).mean() for chain in (0, 1)]
    n_states = idata.sample_stats["n_clusters"].mean().item()
    print(f"  hdpzoo: {hz.log_density(idata, test).mean():.3f} ({n_states:.0f} states)")
    print(f"  each chain alone: {np.round(chains, 3)}; {seconds:.0f} s in all")
    table = hz.summary(idata, round_to="none")
    print(f"  worst R-hat {table['r_hat'].max():.3f}, least ESS {table['ess_bulk'].min():.0f}")


def alice(folder: Path) -> None:
    texts = [(folder / f"alice_{part}.txt").read_text() for part in ("train", "test")]
    train, test = (
        pd.Categorical(list(text), list("abcdefghijklmnopqrstuvwxyz ")) for text in texts
    )
    held_out(train, test)
    make = partial(CategoricalHMM, n_features=27, emissionprob_prior=1.1)
    _, seconds = timed(lambda: peer_scores(make, train.codes[:, None], test.codes[:, None]))
    print(f"  hmmlearn's search: {seconds:.0f} s")


def well_log(folder: Path) -> None:
    values = np.loadtxt(folder / "well_log.txt")[:, None]
    train, test = np.split((values - values[:3000].mean()) / values[:3000].std(), [3000])
    held_out(train, test)
    _, seconds = timed(lambda: peer_scores(GaussianHMM, train, test))
    print(f"  hmmlearn's search: {seconds:.0f} s")


def sweep_seconds(values: np.ndarray) -> tuple[float, float]:
    """The cost of a sweep, from two calls that differ only in sweeps per draw; and the states."""
    model, options = hz.hdp_hmm(values), {"chains": 1, "tune": 1, "draws": 9}
    extra = max(2_000_000 // len(values), 4)
    sample(model, **options)
    _, few = timed(lambda: sample(model, crf_gibbs={"sweeps": 1}, **options))
    idata, many = timed(lambda: sample(model, crf_gibbs={"sweeps": 1 + extra}, **options))
    return (many - few) / (10 * extra), idata.sample_stats["n_clusters"].mean().item()


def speed(_folder: Path) -> None:
    for n_steps in (10_000, 100_000, 1_000_000):
        values = simulate(20, n_steps, 0)[1]
        sweep, n_states = sweep_seconds(values)
        n_iter = max(1_000_000 // n_steps, 2)
        peer = GaussianHMM(20, "full", n_iter=n_iter, tol=-np.inf, implementation="scaling")
        peer.fit(values[:2000]).set_params(init_params="")
        iteration = timed(partial(peer.fit, values))[1] / peer.monitor_.iter
        print(
            f"  {n_steps:>9,} steps, {n_states:.1f} states: a sweep {1e3 * sweep:.1f} ms, "
            f"an EM iteration {1e3 * iteration:.0f} ms, ratio {iteration / sweep:.1f}"
        )


def recovery(_folder: Path) -> None:
    for n_states, n_steps in [(4, 3000), (12, 10_000)]:
        states, values = simulate(n_states, n_steps, 1)
        idata, seconds = timed(lambda values=values: sample(hz.hdp_hmm(values), chains=4))
        rhat = hz.summary(idata, round_to="none")["r_hat"].max()
        print(f"  {n_states} states, {n_steps:,} steps: {seconds:.0f} s, worst R-hat {rhat:.3f}")
        for chain in range(4):
            table = pd.crosstab(states, hz.partition(idata.sel(chain=[chain]))).to_numpy()
            wrong = 1 - table[linear_sum_assignment(-table)].sum() / n_steps
            found = (table.sum(axis=0) > 0.01 * n_steps).sum()
            print(
                f"    chain {chain}: {found} states above 1% of the steps, {wrong:.2%} mislabelled"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (alice, well_log, speed, recovery)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, default=Path())
    arguments = parser.parse_args()
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    # The worst R-hat and ESS are printed instead.
    warnings.simplefilter("ignore", hz.ConvergenceWarning)
    for name in arguments.parts:
        print(name)
        parts[name](arguments.data)
