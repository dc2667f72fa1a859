"""Time and memory of a trigram on a large simulated text, from the factory to each result.

    python benchmarks/ngram_large.py [--tokens 20000000] [--draws 20] [--per-context]

Run it twice, so that the compiled code is cached.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import pymc as pm
import simulated
import xarray as xr
from large import QUIET, show

import hdpzoo as hz

N_WORDS = 200_000


def main(options, scratch):
    train = simulated.sentences(options.tokens, 0, N_WORDS)
    test = simulated.sentences(options.tokens // 20, 1, N_WORDS)
    *context, word = test[0].split()[:3]
    show("from_counts", hz.LanguageModel.from_counts, train)
    concentration = "per_context" if options.per_context else None
    model = show("hdp_ngram", hz.hdp_ngram, train, concentration=concentration)
    run = {"model": model, "cores": 2, **QUIET}
    idata = show("pm.sample", pm.sample, options.draws, tune=10, chains=2, **run)
    chain, kept = hz.CRFGibbs(model=model).samplers[0].footprint(1000, 1)
    print(f"    counted: {chain / 1e9:.2f} GB a chain, {kept / 1e9:.2f} GB for its 1,000 draws")
    show("resume, for one draw", hz.resume, idata, draws=1, **run)
    show("to_netcdf", idata.to_netcdf, scratch / "run.nc")
    idata = show("load_datatree", xr.load_datatree, scratch / "run.nc")
    show("plot_backoff", hz.plot_backoff, idata, context)
    lm = show("language_model", hz.language_model, idata)
    print("   ", lm, show("perplexity", lm.perplexity, test))
    show("probability", lm.probability, word, context)
    show("next_words", lm.next_words, context)
    show("backoff", lm.backoff, context)
    show("generate, 100 times", lambda: [lm.generate(random_seed=i) for i in range(100)])
    show("decode, 20 places of 100 candidates", lm.decode, [lm.vocabulary[1:101]] * 20)
    show("merged", lm.merged)
    show("to_arpa", lm.to_arpa, scratch / "model.arpa")
    with open(scratch / "model.arpa") as file:
        print("   ", *[file.readline().strip() for _ in range(4)][1:])
    print("   ", *(f"{f.name}: {f.stat().st_size / 1e6:.0f} MB" for f in scratch.iterdir()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=20_000_000)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--per-context", action="store_true")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
