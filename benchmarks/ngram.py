"""Quality, speed and memory of the language models, beside KenLM and cpyp where they are given.

    python benchmarks/ngram.py DATA [--kenlm BIN] [--cpyp HPYPLM] [--figure PNG] [PART ...]

DATA holds train.txt.gz and test.txt.gz, one sentence to a line. BIN is the folder of KenLM's
`lmplz`, and HPYPLM is cpyp's trigram program. Scoring is compared with the `kenlm` package if it is
installed. Times are CPU seconds. Run it twice, so that the compiled code is cached.
"""

import argparse
import gzip
import importlib.util
import os
import subprocess
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pymc as pm

import hdpzoo as hz

SHORT_RUN = {"tune": 10, "draws": 20, "chains": 1}
HOMOPHONES = (("their", "there"), ("to", "too", "two"))


def read(folder, name):
    with gzip.open(folder / f"{name}.txt.gz", "rt", encoding="utf-8") as file:
        return file.read().splitlines()


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return result, time.process_time() - start


def sample(model, **run):
    return pm.sample(model=model, cores=1, quiet=True, random_seed=1, **run)


def fit(sentences, **options):
    return hz.language_model(sample(hz.hdp_ngram(sentences, **options), **SHORT_RUN))


def peak_megabytes(process="self"):
    """Linux's high-water mark, which unlike getrusage's does not start from the parent's."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return max((int(line.split()[1]) / 1024 for line in lines if "VmHWM" in line), default=0)


def run_peer(*command):
    """A program's CPU seconds and peak megabytes."""
    before, peak = os.times(), 0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, peak_megabytes(process.pid))
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return sum(os.times()[2:4]) - sum(before[2:4]), peak


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def load_kenlm(path):
    import kenlm

    config = kenlm.Config()
    config.show_progress = False
    config.arpa_complain = kenlm.ARPALoadComplain.NONE
    return kenlm.Model(str(path), config)


def kenlm_perplexity(model, sentences):
    n_tokens = sum(len(sentence.split()) + 1 for sentence in sentences)
    return 10 ** (-sum(map(model.score, sentences)) / n_tokens)


def train_kenlm(options, order):
    path = options.scratch / "kenlm.arpa"
    files = "--text", options.text, "--arpa", path, "-T", options.scratch
    seconds, _ = run_peer(options.kenlm / "lmplz", "-o", str(order), "-S", "200M", *files)
    return load_kenlm(path), seconds


def ladder(options):
    """Perplexity of every model at orders 2, 3 and 5."""
    from_counts, train = hz.LanguageModel.from_counts, options.train
    rungs = {
        "maximum likelihood": lambda order: from_counts(train, order, 0),
        "DP, uniform base": lambda order: from_counts(train, order),
        "empirical Bayes": lambda order: from_counts(train, order, base="empirical"),
        "HDP": lambda order: fit(train, order=order, discount=0),
        "HDP, per context": lambda order: fit(
            train, order=order, discount=0, concentration="per_context"
        ),
        "Pitman-Yor": lambda order: fit(train, order=order),
        "Pitman-Yor, per context": lambda order: fit(
            train, order=order, concentration="per_context"
        ),
    }
    for name, make in rungs.items():
        runs = (timed(make, order) for order in (2, 3, 5))
        print(f"{name:24}", *(f"{lm.perplexity(options.test):9.2f} ({s:.1f} s)" for lm, s in runs))
    if options.kenlm:
        runs = (train_kenlm(options, order) for order in (2, 3, 5))
        cells = (f"{kenlm_perplexity(lm, options.test):9.2f} ({s:.1f} s)" for lm, s in runs)
        print(f"{'KenLM':24}", *cells)


def first_fit(folder):
    sentences = [line.split() for line in read(folder, "train")]
    model, seconds = timed(fit, sentences)
    return seconds, model.perplexity(read(folder, "test"))


def sampling_memory(folder):
    factory = hz.hdp_ngram  # which imports it
    before = peak_megabytes()
    sample(factory(read(folder, "train")), **SHORT_RUN)
    return peak_megabytes() - before


def sweep_seconds(sentences):
    """The mean time of a draw, after 8 to leave the start, as `pm.sample` reports each."""
    times = []
    model = hz.hdp_ngram(sentences)
    sample(
        model, tune=14, draws=1, chains=1, callback=lambda **_: times.append(time.process_time())
    )
    return np.diff(times[7:-1]).mean()


def training(options):
    """The short run in a new process, and the time and memory of a sweep."""
    seconds, perplexity = in_new_process(first_fit, options.data)
    print(f"token lists to a trigram of perplexity {perplexity:.2f}: {seconds:.1f} s")
    megabytes = in_new_process(sampling_memory, options.data)
    print(
        f"hdpzoo: {sweep_seconds(options.train):.3f} s a sweep, {megabytes:.0f} MB beyond imports"
    )
    if options.cpyp:
        (one, _), (six, megabytes) = (
            run_peer(options.cpyp, options.text, os.devnull, sweeps) for sweeps in ("1", "6")
        )
        print(f"cpyp: {(six - one) / 5:.3f} s a sweep, {megabytes:.0f} MB")


def scaling(options):
    """A sweep of ten times the text: repeated, and with new words in each copy."""
    train, once = options.train, sweep_seconds(options.train)
    renamed = [f"{line} ".replace(" ", f"_{copy} ") for copy in range(10) for line in train]
    for name, sentences in (("repeated", train * 10), ("new words", renamed)):
        seconds = sweep_seconds(sentences)
        print(f"{name}: {seconds:.2f} s a sweep, {seconds / once:.1f} times as long")
    print(f"peak memory of this process: {peak_megabytes():.0f} MB")


def choose_homophones(model, sentences, group):
    """How often `decode` restores the group's words, and how often they occur."""
    right = places = 0
    for words in map(str.split, sentences):
        if not set(group).isdisjoint(words):
            chosen = model.decode([group if word in group else [word] for word in words])
            right += sum(a == b for a, b in zip(words, chosen, strict=True) if a in group)
            places += sum(word in group for word in words)
    return right, places


def kenlm_homophones(model, sentences, group):
    """How often the true word outscores the group's others, one place at a time."""
    right = 0
    for words in map(str.split, sentences):
        for i in (i for i, word in enumerate(words) if word in group):
            scores = [model.score(" ".join([*words[:i], word, *words[i + 1 :]])) for word in group]
            right += group[np.argmax(scores)] == words[i]
    return right


def use(options):
    """Scoring, decoding, generating and export."""
    test, path = options.test, options.scratch / "hdpzoo.arpa"
    n_tokens = sum(len(sentence.split()) + 1 for sentence in test)
    for order in (3, 5):
        model = fit(options.train, order=order)
        peer = options.kenlm and train_kenlm(options, order)[0]
        print(f"order {order}")
        for name, lm in (("averaged", model), ("merged", model.merged())):
            lm.perplexity(test[:1])
            perplexity, seconds = timed(lm.perplexity, test)
            print(f"  {name}: {perplexity:.3f}, {n_tokens / seconds / 1e6:.1f} million tokens/s")
        print(f"  to_arpa: {timed(model.to_arpa, path)[1]:.1f} s")
        if importlib.util.find_spec("kenlm"):
            perplexity, seconds = timed(kenlm_perplexity, load_kenlm(path), test)
            print(f"  in kenlm: {perplexity:.3f}, {n_tokens / seconds / 1e6:.1f} million tokens/s")
        for group in HOMOPHONES:
            (right, places), seconds = timed(choose_homophones, model, test, group)
            share = f"{right} of {places}, {right / max(places, 1):.2%}"
            print(f"  {'/'.join(group)}: {share}, in {seconds:.2f} s")
            if peer:
                print(f"    KenLM: {kenlm_homophones(peer, test, group)}")
        words, seconds = timed(model.generate, max_words=10, random_seed=1)
        print(f"  generate: {len(words)} words in {seconds:.3f} s")
        if options.figure and order == 3:
            hz.plot_backoff(model, ["a", "lasting"], n=12).savefig(options.figure, dpi=100)


def default_run(options):
    """`pm.sample()` with nothing set but one core."""
    idata, seconds = timed(sample, hz.hdp_ngram(options.train))
    print(f"{seconds:.0f} s; {idata.nbytes / 1e6:.0f} MB")
    print(hz.summary(idata).to_string())
    for chains in ([0], [1], [0, 1]):
        model = hz.language_model(idata.sel(chain=chains))
        print(f"chains {chains}: perplexity {model.perplexity(options.test):.3f}")
    print("their/there: {} of {}".format(*choose_homophones(model, options.test, HOMOPHONES[0])))


def main():
    parts = {part.__name__: part for part in (training, use, ladder, scaling, default_run)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    for option in ("--kenlm", "--cpyp", "--figure"):
        parser.add_argument(option, type=Path)
    options = parser.parse_intermixed_args()
    for peer in ("kenlm", "cpyp"):
        if not getattr(options, peer):
            print(f"--{peer} was not given, so that comparison is left out.")
    warnings.filterwarnings("ignore", ".*tokens are unknown words")
    options.train, options.test = read(options.data, "train"), read(options.data, "test")
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch, options.text = Path(scratch), Path(scratch, "train.txt")
        options.text.write_text("\n".join(options.train) + "\n", encoding="utf-8")
        for name in options.parts or parts:
            print(f"\n{parts[name].__doc__}")
            parts[name](options)


if __name__ == "__main__":
    main()
