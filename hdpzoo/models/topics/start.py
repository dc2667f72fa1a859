"""Where a chain starts, and the pilot run that sizes its draws."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.data.documents import ADVICE
from hdpzoo.data.memory import check_memory
from hdpzoo.kernels.hyperparameters import Hyperparameter
from hdpzoo.kernels.team import Team
from hdpzoo.models.topics.franchise import CONCENTRATION
from hdpzoo.models.topics.kept import Kept
from hdpzoo.models.topics.layout import Tokens
from hdpzoo.models.topics.lists import MAX_TOPICS, word_rows
from hdpzoo.models.topics.rotation import useful_team
from hdpzoo.models.topics.sweep import TopicChain, chain_bytes
from hdpzoo.models.topics.top_level import Priors

PILOT_TOKENS = 6_000_000  # the token updates that the pilot run may spend
# A corpus of three times this size is first fitted on an excerpt.
EXCERPT_TOKENS, EXCERPT_DOCUMENTS, EXCERPT_SWEEPS = 500_000, 1000, 100
GROWTH = 0.65  # in prose, the concentration rises as about this power of the number of tokens
LONG_DOCUMENT = 300  # tokens
TINY_CORPUS, TINY_SWEEPS = 1000, 50
COLD, HOTTEST = 0.01, 0.3

type Hyperparameters = Mapping[str, Hyperparameter]


class Pilot(NamedTuple):
    n_topics: int  # in the excerpt
    truncation: int


def run_pilot(tokens: Tokens, hyperparameters: Hyperparameters) -> Pilot:
    """Find roughly how many topics there are, and a truncation that will not bind."""
    check_memory(chain_bytes(tokens, 1), "A chain", ADVICE)
    rng, concentrations = np.random.default_rng(0), []
    excerpt, _ = _excerpt(tokens, rng)
    state = random_state(excerpt, hyperparameters, None, rng)
    chain = new_chain(excerpt, state, hyperparameters, rng, Team(rng))
    n_sweeps = min(max(PILOT_TOKENS // excerpt.words.size, 20), 400)
    for _ in range(n_sweeps if excerpt is tokens else EXCERPT_SWEEPS):
        chain.choose_direction()
        chain.sweep()
        concentrations.append(chain.slots.scalars[CONCENTRATION])
    scale = tokens.words.size / excerpt.words.size
    largest = 1.2 * max(concentrations[-n_sweeps // 2 :])
    if hyperparameters["concentration"].prior.knots.size:
        largest *= scale**GROWTH
    # T sticks leave (γ / (1 + γ))^T of the mass on average, and each table may land there.
    n_tables = scale * chain.tally.tables[:, chain.occupied()].sum()
    n_sticks = (math.log(n_tables) + 8) / math.log1p(1 / largest)
    n_topics = chain.occupied().size
    return Pilot(n_topics, min(int(max(n_sticks, 1.5 * n_topics)) + 10, MAX_TOPICS))


def new_chain(
    tokens: Tokens, state: Kept, hyperparameters: Hyperparameters, rng: Generator, team: Team
) -> TopicChain:
    """A chain that starts from `state`, on as much of the team as it has work for."""
    priors = Priors(*(hyperparameters[name].prior for name in Priors._fields))
    return TopicChain(tokens, state, priors, rng, useful_team(tokens, team, rng))


def first_state(
    tokens: Tokens,
    hyperparameters: Hyperparameters,
    n_topics: int | None,
    rng: Generator,
    team: Team,
) -> Kept:
    """A random state, or for a large corpus one that is copied from a fit of an excerpt.

    A random one would take many slow sweeps of a large corpus to lose its spare topics.
    """
    excerpt, chosen = _excerpt(tokens, rng)
    state = random_state(excerpt, hyperparameters, n_topics, rng)
    if excerpt is tokens:
        return state
    chain = new_chain(excerpt, state, hyperparameters, rng, team)
    for _ in range(EXCERPT_SWEEPS):
        chain.choose_direction()
        chain.sweep()
    state, ((first, end), by_word, _) = chain.state(), word_rows(excerpt)
    # Each token copies one of its word in the excerpt, or of the next word that is there.
    places = rng.integers(2**32, size=tokens.words.size, dtype=np.uint32)
    places %= np.maximum(end - first, 1)[tokens.words]
    places += np.minimum(first, by_word.size - 1)[tokens.words]
    labels = state.labels[by_word][places]
    labels[chosen] = state.labels
    return state._replace(labels=labels)


def _excerpt(tokens: Tokens, rng: Generator) -> tuple[Tokens, np.ndarray | slice]:
    """Some of the documents of a large corpus, or all of another, and where their tokens are."""
    lengths = np.diff(tokens.starts)
    share = max(EXCERPT_TOKENS / tokens.words.size, EXCERPT_DOCUMENTS / np.count_nonzero(lengths))
    if share > 1 / 3:
        return tokens, slice(None)
    documents = (rng.random(lengths.size) < share) & (lengths > 0)
    chosen, starts = np.repeat(documents, lengths), np.r_[0, lengths[documents].cumsum()]
    return Tokens(tokens.words[chosen], starts, tokens.n_words, None), chosen


def random_state(
    tokens: Tokens, hyperparameters: Hyperparameters, n_topics: int | None, rng: Generator
) -> Kept:
    """Labels in `n_topics` topics: by default more than prose needs, since they die fast.

    A word's tokens start together as far as they can, which makes the first sweeps fast, and the
    fit better at any given time, than scattering them does.
    """
    n_tokens = tokens.words.size
    n_topics = min(
        n_topics or min(int(2 * n_tokens**0.5), tokens.n_words, MAX_TOPICS // 4), n_tokens
    )
    labels = rng.integers(n_topics, size=tokens.n_words, dtype=np.uint16)[tokens.words]
    labels[rng.choice(n_tokens, n_topics, replace=False)] = np.arange(n_topics)
    values = np.array([hyperparameters[name].start for name in Priors._fields])
    return Kept(labels, np.full(n_topics + 1, 1 / (n_topics + 1)), values)


def cooling(tokens: Tokens, n_sweeps: int) -> list[tuple[float, float]]:
    """The least smoothing and the most `group_concentration`, for each of the first sweeps.

    Long documents share so many words that any grouping of them fits fairly well. At a low
    smoothing, which keeps words in their topics, the random start would last. A tiny corpus has
    another trap: once α is high, documents say nothing about topics, and nothing brings α down.
    """
    if tokens.words.size <= TINY_CORPUS:
        return [(0.0, 1.0)] * min(n_sweeps, TINY_SWEEPS)
    excess = tokens.words.size / (tokens.starts.size - 1) / LONG_DOCUMENT
    falling = np.geomspace(min(COLD * excess**1.5, HOTTEST), COLD, n_sweeps * (excess > 1))
    return [(smoothing, math.inf) for smoothing in falling.tolist()]
