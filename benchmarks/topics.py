"""The topic model against tomotopy, on one thread, in CPU seconds; and on two threads.

    python benchmarks/topics.py FOLDER [default] [quality] [throughput] [scaling] [threads]

FOLDER holds train.ldac.gz, test.ldac.gz and vocab.txt. docs/topics.md names their source.
`threads` needs two idle cores.
"""

import argparse
import gzip
import itertools
import resource
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pymc as pm
import tomotopy

import hdpzoo as hz
from hdpzoo.data.documents import read_documents
from hdpzoo.models.topics.kept import Kept
from hdpzoo.models.topics.layout import unfold
from hdpzoo.models.topics.lists import word_rows
from hdpzoo.models.topics.quality import completion_perplexity
from hdpzoo.models.topics.states import State

PEER_SECONDS = 20
LDA_SETTINGS = [{"k": 100}, {"k": 200}, {"k": 400, "alpha": 0.03}]


def read_ldac(path, vocabulary):
    with gzip.open(path, "rt") as lines:
        cells = [[cell.split(":") for cell in line.split()[1:]] for line in lines]
    return [[vocabulary[int(word)] for word, n in row for _ in range(int(n))] for row in cells]


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return result, time.process_time() - start


def sample(model, sweeps, seed=1, **options):
    """One chain, half of it warm-up, and the time of the whole call."""
    settings = {"tune": sweeps // 2, "chains": 1, "quiet": True, "random_seed": seed}
    step = {"crf_gibbs": {"sweeps": 1, **options}}
    return timed(pm.sample, sweeps // 2, model=model, **settings, **step)


def default(train, test, vocabulary):
    model, building = timed(hz.hdp_topics, train, vocabulary=vocabulary)
    idata, sampling = timed(pm.sample, model=model, chains=2, cores=1, quiet=True, random_seed=1)
    print(f"hdp_topics {building:.1f} s; pm.sample, two chains, {sampling:.0f} s")
    for result in (hz.top_words, hz.document_topics, hz.topic_reliability, hz.coherence):
        print(f"{result.__name__} {timed(result, idata)[1]:.1f} s")
    with tempfile.TemporaryDirectory() as folder:
        idata.to_netcdf(file := Path(folder) / "topics.nc")
        print(f"file {file.stat().st_size / 1e6:.0f} MB")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")
    print(f"draws in which the truncation binds: {int(idata.sample_stats.truncation_binds.sum())}")
    for chains in ([0], [1], [0, 1]):
        part = idata.sel(chain=chains)
        quarters = part.sample_stats["n_clusters"].values.reshape(len(chains), 4, -1).mean((0, 2))
        quarters = quarters.round()
        print(f"chains {chains}: perplexity {hz.perplexity(part, test):.0f}, {quarters} topics")
    print(hz.summary(idata)[["mean", "ess_bulk", "r_hat"]])
    table = hz.topic_reliability(idata)
    solid = table.query("recurrence > 0.8")
    print(
        f"{len(solid)} of {len(table)} topics recur, with {solid['share'].sum():.0%} of the tokens"
    )
    print(hz.top_words(idata, 8)[:12].agg(" ".join, axis=1).to_string())


def peer(kind, train, **options):
    model = kind(seed=1, **options)
    for document in train:
        model.add_doc(document)
    model.train(0, workers=1)
    return model


def lda_state(model, vocabulary):
    """tomotopy's present state, in the form that our scorer takes."""
    position = {word: i for i, word in enumerate(vocabulary)}
    words = np.array([position[word] for word in model.vocabs])
    words = words[np.concatenate([document.words for document in model.docs])]
    tokens = unfold(words, np.array([len(document) for document in model.docs]), len(vocabulary))
    labels = np.concatenate([document.topics for document in model.docs]).astype(np.int16)
    kept = Kept(
        labels if tokens.order is None else labels[tokens.order],
        np.append(model.alpha / model.alpha.sum(), 0),
        np.array([1, model.alpha.sum(), model.eta]),
    )
    return State(tokens, word_rows(tokens), kept)


def quality(train, test, vocabulary):
    for options in LDA_SETTINGS:
        model, seconds = timed(peer, tomotopy.LDAModel, train, **options)
        states = []
        for until in np.linspace(PEER_SECONDS / 2, PEER_SECONDS, 6):
            while seconds < until:
                seconds += timed(model.train, 10, workers=1)[1]
            states.append(lda_state(model, vocabulary))
        held_out = read_documents(test, vocabulary)
        score = completion_perplexity(states, held_out, np.random.default_rng(0))
        print(f"tomotopy LDA {options}: {seconds:.1f} s, perplexity {score:.0f}")
    model = hz.hdp_topics(train, vocabulary=vocabulary)
    for sweeps in (36, 120, 300, 600):
        idata, seconds = sample(model, sweeps)
        print(
            f"hdpzoo, {sweeps} sweeps: {seconds:.1f} s, perplexity {hz.perplexity(idata, test):.0f}"
        )


def throughput(train, test, vocabulary):
    millions = sum(map(len, train)) / 1e6
    theirs = peer(tomotopy.HDPModel, train, initial_k=200, alpha=5, gamma=50)
    theirs.train(40, workers=1)
    ours = hz.hdp_topics(train, vocabulary=vocabulary, smoothing=0.05)
    for _ in range(2):
        rate = 40 * millions / timed(theirs.train, 40, workers=1)[1]
        print(f"tomotopy HDP: {theirs.live_k} topics, {rate:.1f} million tokens a second")
        idata, seconds = sample(ours, 300, initial_clusters=260)
        n_topics = idata.sample_stats["n_clusters"].values.mean()
        print(
            f"hdpzoo: {n_topics:.0f} topics, {300 * millions / seconds:.1f} million tokens a second"
        )


def scaling(train, test, vocabulary):
    for label, documents in {
        "a tenth": train[::10],
        "all": train,
        "ten copies": train * 10,
    }.items():
        model = hz.hdp_topics(documents, vocabulary=vocabulary)
        times, n_topics = [], int(2 * sum(map(len, documents)) ** 0.5)
        pm.sample(
            6,
            tune=34,
            chains=1,
            model=model,
            quiet=True,
            random_seed=1,
            crf_gibbs={"sweeps": 1, "initial_clusters": n_topics},
            callback=lambda times=times, **_: times.append(time.process_time()),
        )
        tracemalloc.start()
        idata, _ = sample(model, 12, initial_clusters=n_topics)
        n_topics = idata.sample_stats["n_clusters"].values[0, -1]
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        sweep = 1e3 * np.median(np.diff(times[20:]))
        print(f"{label}: {n_topics} topics, {sweep:.1f} ms a sweep, {peak:.0f} MB")


def threads(train, test, vocabulary):
    for label, documents, sweeps in [("all", train, 300), ("ten copies", train * 10, 120)]:
        model, totals = hz.hdp_topics(documents, vocabulary=vocabulary), {1: 0.0, 2: 0.0}
        sample(model, 2, threads=2)  # compiles
        for seed, n in itertools.product(range(3), totals):
            start = time.perf_counter()
            idata, cpu = sample(model, sweeps, seed, threads=n)
            totals[n] += (wall := time.perf_counter() - start)
            n_topics = idata.sample_stats["n_clusters"].values.mean()
            print(
                f"{label}, threads={n}: {wall:.1f} s, {cpu:.1f} CPU-s, {n_topics:.0f} topics, "
                f"perplexity {hz.perplexity(idata, test):.0f}"
            )
        print(f"{label}: {totals[1] / totals[2]:.2f} times as fast")


def main():
    parts = {part.__name__: part for part in (default, quality, throughput, scaling, threads)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default, all")
    arguments = parser.parse_args()
    vocabulary = (arguments.folder / "vocab.txt").read_text().split()
    train, test = (
        read_ldac(arguments.folder / f"{n}.ldac.gz", vocabulary) for n in ("train", "test")
    )
    hz.perplexity(sample(hz.hdp_topics(train[:5], vocabulary=vocabulary), 12)[0], test)  # compiles
    for name in arguments.parts or parts:
        print(f"\n{name}")
        parts[name](train, test, vocabulary)


if __name__ == "__main__":
    main()
