"""The franchise in plain Python, sharing no code with the sampler."""

from collections import Counter, defaultdict
from itertools import product

import numpy as np

from hdpzoo.graph.sampler import Chain
from hdpzoo.kernels.team import Team
from hdpzoo.models.ngram.franchise import build_franchise, nodes_with_rows
from hdpzoo.models.ngram.joint import SeatingVector
from hdpzoo.models.ngram.sampler import NgramSampler
from hdpzoo.models.ngram.trie import build_trie
from tests.proofs import log_partition_prior, partitions

# A seating is a dict from n-gram to the sizes of its tables. Word 0 is both start and end symbol.


def events(tokens, order):
    """Each token, after as much of its context as the model reads."""
    history = [0]
    for token in tokens:
        yield (*history, token)[-order:]
        history = [0] if token == 0 else [*history, token]


def log_probability(seating, n_words, concentration, discount):
    """Of the seating and the words. `concentration` is a function of the context."""
    restaurants = defaultdict(list)
    for gram, sizes in seating.items():
        restaurants[gram[:-1]] += sizes
    total = -len(restaurants[()]) * np.log(n_words)
    for context, sizes in restaurants.items():
        labels = np.repeat(np.arange(len(sizes)), sizes)
        total += log_partition_prior(labels, concentration(context), discount[len(context)])
    return total


def seatings(customers, length):
    """Every seating, with the number of ways to put labelled customers in it."""
    if length == 0:
        yield {}, 1
        return
    grams = [gram for gram in customers if len(gram) == length]
    for choice in product(*(shapes(customers[gram]).items() for gram in grams)):
        here = {gram: sizes for gram, (sizes, _) in zip(grams, choice, strict=True)}
        above = Counter(customers)
        for gram, sizes in here.items():
            above[gram[1:]] += len(sizes)
        for rest, ways in seatings(above, length - 1):
            yield here | rest, ways * np.prod([n for _, n in choice])


def shapes(n):
    """How many partitions of n customers have each list of sizes."""
    return Counter(tuple(sorted(Counter(labels).values())) for labels in partitions(n))


def predictive(seating, gram, n_words, concentration, discount):
    """P(gram's last word | the others), in one seating."""
    if not gram:
        return 1 / n_words
    context, own = gram[:-1], seating.get(gram, ())
    tables = [size for other, sizes in seating.items() if other[:-1] == context for size in sizes]
    c, d = concentration(context), discount[len(context)]
    below = predictive(seating, gram[1:], n_words, concentration, discount)
    return (sum(own) - d * len(own) + (c + d * len(tables)) * below) / (sum(tables) + c)


def simulate(n_tokens, order, n_words, concentration, discount, rng):
    """Draw a text and its seating from the model."""
    restaurants = defaultdict(list)

    def serve(context):
        tables, d = restaurants[context], discount[len(context)]
        dart = rng.random() * (sum(size for _, size in tables) + concentration(context))
        for table in tables:
            dart -= table[1] - d
            if dart < 0:
                table[1] += 1
                return table[0]
        tables.append([serve(context[1:]) if context else int(rng.integers(n_words)), 1])
        return tables[-1][0]

    tokens, history = [], [0]
    for _ in range(n_tokens):
        tokens.append(serve(tuple(history[max(len(history) - order + 1, 0) :])))
        history = [0] if tokens[-1] == 0 else [*history, tokens[-1]]
    seating = defaultdict(list)
    for context, tables in restaurants.items():
        for word, size in tables:
            seating[*context, word].append(size)
    return tokens, dict(seating)


def grams_of(trie):
    """The n-gram of each node."""
    grams = [()]
    for word, parent in zip(trie.word[1:].tolist(), trie.parents()[1:], strict=True):
        grams.append((word, *grams[parent]))
    return grams


class Harness:
    """A started sampler, whose seating can be read and set as a dict."""

    def __init__(self, tokens, n_words, order, hyperparameters, rng):
        self.trie = build_trie(np.array(tokens, np.int32), n_words, order)
        grams = grams_of(self.trie)
        self.rows = [grams[node] for node in nodes_with_rows(self.trie)]
        self.lone = {g: (1,) for g, n in zip(grams, self.trie.occurrences, strict=True) if n == 1}
        self.layout = SeatingVector(build_franchise(self.trie))
        self.sampler = NgramSampler(self.layout, hyperparameters)
        self.sampler.start(Chain(rng, 0, 10**9, 1, None, Team(rng)))

    def read(self):
        sizes, franchise = (
            self.sampler.chain.seating.size.tolist(),
            self.sampler.chain.state.franchise,
        )
        spans = zip(self.rows, franchise.dishes["slot"], franchise.occurrences, strict=True)
        found = {
            gram: tuple(sorted(size for size in sizes[slot : slot + count] if size > 0))
            for gram, slot, count in spans
            if gram and count
        }
        return found | self.lone

    def write(self, seating):
        sampler, (table, size) = self.sampler, self.sampler.chain.seating
        counts = np.array([len(seating.get(gram, ())) for gram in self.rows])
        sampler.chain.state = sampler.chain.state._replace(
            franchise=self.layout.franchise.with_tables(counts)
        )
        size[:] = 0
        for gram, dish in zip(self.rows, sampler.chain.state.franchise.dishes, strict=True):
            sizes, first = seating.get(gram, []), dish["slot"]
            dish["free"] = first + len(sizes)
            size[first : dish["free"]] = sizes
            table[first : first + sum(sizes)] = np.repeat(np.arange(first, dish["free"]), sizes)
