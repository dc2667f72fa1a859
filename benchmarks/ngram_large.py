"""Time and memory of a trigram on a large simulated text, from the factory to each result.

    python benchmarks/ngram_large.py [--tokens 20000000] [--draws 20] [--per-context]

Times are CPU seconds, those of the two parallel chains included. Memory is the peak of all the
processes' proportional set sizes, with the text itself. It needs Linux. Run it twice, so that the
compiled code is cached.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pymc as pm
import xarray as xr

import hdpzoo as hz

N_WORDS, SENTENCE = 200_000, 20


def simulate(n_tokens, seed):
    """Sentences with Zipfian words, in which each context has its own favourite next words."""
    rng = np.random.default_rng(seed)
    weights = 1 / (np.arange(N_WORDS) + 2.7) ** 1.15
    cumulative = np.cumsum(weights) / weights.sum()
    n_sentences = n_tokens // SENTENCE
    lengths = np.minimum(1 + rng.poisson(SENTENCE - 2, n_sentences), 2 * SENTENCE)
    words = np.zeros((2 + 2 * SENTENCE, n_sentences), np.uint32)
    for i in range(2, len(words)):
        reach = rng.choice(3, n_sentences, p=[0.2, 0.55, 0.25])
        context = words[i - 1] + np.uint64(N_WORDS) * words[i - 2] * (reach == 2)
        rank = rng.zipf(1.5, n_sentences).astype(np.uint64)
        darts = np.where(
            reach == 0, rng.random(n_sentences), scramble(context * 7919 + (rank << 50))
        )
        words[i] = np.searchsorted(cumulative, darts)
    names = np.array([f"w{number}" for number in range(N_WORDS + 1)], object)
    return [" ".join(names[row[:n]]) for row, n in zip(words[2:].T, lengths, strict=True)]


def scramble(keys):
    """A number between 0 and 1 that looks random, and is fixed by its key."""
    for _ in range(3):
        keys = (keys ^ (keys >> 31)) * np.uint64(0x9E3779B97F4A7C15)
    return keys / 2.0**64


def watch(pid):
    """Each time that a line comes in, print the peak gigabytes since the last."""
    import select

    root, peak = psutil.Process(pid), 0
    while True:
        with suppress(psutil.NoSuchProcess):
            family = [p for p in (root, *root.children()) if p.pid != os.getpid()]
            peak = max(peak, sum(process.memory_full_info().pss for process in family))
        if select.select([sys.stdin], [], [], 0.1)[0]:
            if not sys.stdin.readline():
                return
            print(peak / 1e9, flush=True)
            peak = 0


def main(options, scratch, watcher):
    @contextmanager
    def step(name):
        start = sum(os.times()[:4])
        yield
        seconds = sum(os.times()[:4]) - start
        print(file=watcher.stdin, flush=True)
        print(f"{name:32}{seconds:8.2f} s{float(watcher.stdout.readline()):6.1f} GB", flush=True)

    run = {"cores": 2, "quiet": True, "random_seed": 1}
    with step("simulating"):
        train, test = simulate(options.tokens, 0), simulate(options.tokens // 20, 1)
    words = test[0].split()
    with step("from_counts"):
        hz.LanguageModel.from_counts(train)
    with step("hdp_ngram"):
        model = hz.hdp_ngram(train, concentration="per_context" if options.per_context else None)
    with step(f"pm.sample, 2 × (10 + {options.draws})"):
        idata = pm.sample(options.draws, tune=10, chains=2, model=model, **run)
    chain, kept = hz.CRFGibbs(model=model).samplers[0].footprint(1000, 1)
    print(f"  a chain is estimated at {chain / 1e9:.2f} GB, and 1,000 draws at {kept / 1e9:.2f} GB")
    with step("resume, 2 × 2"):
        hz.resume(idata, model, draws=2, **run)
    with step("summary"):
        hz.summary(idata)
    with step("to_netcdf"):
        idata.to_netcdf(scratch / "run.nc")
    with step("load_datatree"):
        idata = xr.load_datatree(scratch / "run.nc")
    with step("plot_backoff"):
        hz.plot_backoff(idata, words[:2])
    with step("language_model"):
        lm = hz.language_model(idata)
    with step(f"perplexity, {options.tokens // 20:,} tokens"):
        perplexity = lm.perplexity(test)
    print(f"  {lm}, of perplexity {perplexity:.2f}")
    calls = {
        "probability": lambda: lm.probability(words[2], words[:2]),
        "next_words": lambda: lm.next_words(words[:2]),
        "backoff": lambda: lm.backoff(words[:2]),
        "generate, 100 sentences": lambda: [lm.generate(random_seed=i) for i in range(100)],
        "decode, 20 × 100 candidates": lambda: lm.decode([lm.vocabulary[1:101]] * 20),
        "merged": lm.merged,
        "to_arpa": lambda: lm.to_arpa(scratch / "model.arpa"),
    }
    for name, call in calls.items():
        with step(name):
            call()
    print("  " + ", ".join(f"{f.name}: {f.stat().st_size / 1e6:.0f} MB" for f in scratch.iterdir()))
    with open(scratch / "model.arpa") as file:
        print("  " + ", ".join([file.readline().strip() for _ in range(4)][1:]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=20_000_000)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--per-context", action="store_true")
    parser.add_argument("--watch", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.watch:
        sys.exit(watch(options.watch))
    warnings.simplefilter("ignore")
    command = [sys.executable, __file__, "--watch", str(os.getpid())]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(command, **pipes) as watcher:
        main(options, Path(folder), watcher)
