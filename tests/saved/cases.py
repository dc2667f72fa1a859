"""The models whose results are kept here, and the questions that they must go on answering.

At a release, `python -m tests.saved.cases FOLDER` saves each result and its answers in a new
folder. Never run it on a folder that exists: its files stand for what users have on their disks.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

import hdpzoo as hz

# NumPy promises that this generator's stream never changes.
RNG = np.random.RandomState(0)
N = 60
HIGH = np.arange(N) % 20 < 8
TABLE = pd.DataFrame(
    {
        "x": RNG.normal(size=N) + 6 * HIGH,
        "body mass": RNG.normal(30, 2, N) + 9 * HIGH,
        "age": np.round(RNG.normal(40, 3, N) + 20 * HIGH),
        "kind": np.where(HIGH ^ (RNG.rand(N) < 0.1), "tall", "short"),
        "dose": np.array([-1, 0, 1])[np.arange(N) % 3],
        "size": pd.Categorical.from_codes(RNG.randint(3, size=N), ["small", "medium", "large"]),
        "flag": RNG.rand(N) < 0.5,
        "day": pd.to_datetime(["2020-01-01", "2020-06-01"])[np.arange(N) % 2],
        "site": np.array([3, 10, 7])[np.arange(N) % 3],
        "hours": RNG.uniform(1, 3, N),
    }
)
TABLE["y"] = np.abs(TABLE["x"] - 3) + TABLE["flag"] + 0.3 * RNG.normal(size=N)
TABLE["count"] = RNG.poisson(TABLE["hours"] * (1 + 3 * HIGH))
HOLED = TABLE[["x", "body mass", "age", "kind", "flag", "count"]].copy()
HOLED.loc[[7, 31], "x"], HOLED.loc[12, "kind"] = np.nan, None
DUMMIES = pd.get_dummies(TABLE[["x", "size"]])
SERIES = HOLED[["x", "kind"]].set_axis(pd.date_range("2001-01-01", periods=N, freq="MS"))
SUBJECTS = [
    ["Cats", "purr", "kittens", "nap", "whiskers", "the"],
    ["stocks", "bonds", "e-mail", "rally", "NASA", "was"],
]
TOKENS = [RNG.choice(words, 15).tolist() for words in SUBJECTS * 8]
TEXTS = [" ".join(tokens) + "." for tokens in TOKENS]


class Case(NamedTuple):
    build: Callable  # of the factory's options
    ask: Callable  # of the DataTree; gives a dict of answers


def about_clusters(idata, new):
    return {
        "log_density": hz.log_density(idata, new),
        "partition": hz.partition(idata),
        "clusters": hz.clusters(idata),
        "membership": hz.membership(idata, new),
    }


def about_mixture(idata, new=HOLED[:9]):
    answers = about_clusters(idata, new) | {"density": hz.density(idata, new).mean("draw")}
    if new["x"].isna().any():
        answers["impute"] = hz.impute(idata)["x"].mean("draw")
    return answers


def about_groups(idata):
    return about_mixture(idata, TABLE[:5]) | {
        "group_weights": hz.group_weights(idata),
        "known_groups": hz.density(idata, TABLE[:5], TABLE["day"][:5]).mean("draw"),
    }


def about_regression(idata):
    return about_clusters(idata, TABLE[:5]) | {
        "predict": hz.predict(idata, TABLE[:5]),
        "quantiles": hz.predict_quantiles(idata, TABLE[:5], [0.1, 0.9], of="mean"),
    }


def about_series(idata):
    return about_clusters(idata, SERIES[:9]) | {
        "transition_matrix": hz.transition_matrix(idata),
        "change_points": hz.change_points(idata),
        "impute": hz.impute(idata)["x"].mean("draw"),
    }


def about_topics(idata, new):
    return {
        "topics": hz.topics(idata),
        "top_words": hz.top_words(idata, 3),
        "document_topics": hz.document_topics(idata),
        "new_documents": hz.document_topics(idata, new),
        "perplexity": hz.perplexity(idata, new),
    }


def about_language(idata):
    model = hz.language_model(idata)
    return {"log_prob": model.log_prob(TOKENS[:4]), "next": model.next_words(["Cats"], 3)}


def regression(formula, factory=hz.dp_glm, **options):
    return Case(partial(factory, formula, TABLE, **options), about_regression)


CASES = {
    "mixture": Case(partial(hz.dp_mixture, HOLED, family={"count": "poisson"}), about_mixture),
    "mixture_of_dummies": Case(
        partial(hz.dp_mixture, DUMMIES), partial(about_mixture, new=DUMMIES[:5])
    ),
    "mixture_in_groups": Case(partial(hz.hdp_mixture, TABLE[["x", "day"]], "day"), about_groups),
    "regression": regression("y ~ center(x) * flag + C(dose) + size + scale(`body mass`)"),
    "regression_of_counts": regression(
        "count ~ x", response="poisson", exposure="hours", groups="site"
    ),
    "regression_of_two_labels": regression("kind ~ poly(x, 2)", response="bernoulli"),
    "regression_of_classes": regression("size ~ log(age)"),
    "linear": regression(
        "log(age) ~ bs(x, df=4) + C(site, contr.sum) + cr(y, df=3):flag", hz.bayesian_linear
    ),
    "hmm": Case(partial(hz.hdp_hmm, SERIES), about_series),
    "topics_of_strings": Case(partial(hz.hdp_topics, TEXTS), partial(about_topics, new=TEXTS[:4])),
    "topics_of_tokens": Case(partial(hz.hdp_topics, TOKENS), partial(about_topics, new=TOKENS[:4])),
    "ngram": Case(partial(hz.hdp_ngram, TOKENS), about_language),
}


def answers(case, idata):
    """What a result says, as nested lists."""
    table = hz.summary(idata, round_to="none")
    found = CASES[case].ask(idata) | {"summary": table["mean"].drop(table.attrs["answers"])}
    return {question: np.asarray(answer).tolist() for question, answer in found.items()}


def save(folder):
    folder.mkdir()
    for case, (build, _) in CASES.items():
        idata = pm.sample(30, tune=200, chains=2, cores=1, model=build(), random_seed=0, quiet=True)
        idata.to_netcdf(folder / f"{case}.nc")
        found = answers(case, xr.load_datatree(folder / f"{case}.nc"))
        (folder / f"{case}.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    save(Path(sys.argv[1]))
