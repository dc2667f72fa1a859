"""One class that scores, generates and decodes text, whichever model it came from."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from hdpzoo.data.arguments import Seed, whole_number
from hdpzoo.data.sentences import START, UNKNOWN, Sentences, Vocabulary
from hdpzoo.data.vocabulary import UnknownWordWarning, warn
from hdpzoo.models.ngram import arpa, closed_form
from hdpzoo.models.ngram.decoding import decode
from hdpzoo.models.ngram.generating import Menus, build_menus, draw_word
from hdpzoo.models.ngram.predictor import Predictor, predict_text, predict_words, terms_by_level
from hdpzoo.models.ngram.trie import BOUNDARY

type Context = str | Sequence[str]


class LanguageModel:
    """An n-gram language model, from `language_model` or from `LanguageModel.from_counts`.

    A context is a list of words, oldest first, of which the last `order` − 1 count. Begin it with
    ``"<s>"`` for the start of a sentence; without that, a short context is one whose earlier words
    are not known. ``"</s>"`` is the word that ends a sentence.

    Attributes
    ----------
    order : int
    vocabulary : tuple of str
        All that the model can predict, ``"</s>"`` included.
    n_states : int
        How many states of the sampler its probabilities are averaged over.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> lm = hz.LanguageModel.from_counts(["they lost their way", "there they were"], order=2)
    >>> lm.decode([["they"], ["lost"], ["their", "there"], ["way"]])
    ['they', 'lost', 'their', 'way']
    """

    def __init__(self, predictor: Predictor, vocabulary: Vocabulary) -> None:
        self._predictor, self._vocabulary = predictor, vocabulary
        self.order: int = predictor.trie.order
        self.vocabulary: tuple[str, ...] = vocabulary.words
        self.n_states: int = predictor.own.shape[1]

    def __repr__(self) -> str:
        words = f"{len(self.vocabulary):,} words"
        return f"<LanguageModel of order {self.order}: {words}, {self.n_states} state(s)>"

    @classmethod
    def from_counts(
        cls,
        sentences: Sentences,
        order: int = 3,
        concentration: float | None = None,
        base: str = "uniform",
        *,
        vocabulary: Iterable[str] | None = None,
        unit: str = "word",
    ) -> "LanguageModel":
        """A model that needs no sampling: P(w | u) = (n_uw + c·base_w) / (n_u + c).

        Parameters
        ----------
        sentences, order, vocabulary, unit
            As in `hdp_ngram`.
        concentration : float, optional
            c. Zero gives maximum likelihood, under which a word never seen after its context has
            probability zero, and a context never seen gets the base. By default, the likeliest
            value given the corpus, under a weak prior, LogNormal(1, 2).
        base : {"uniform", "empirical"}
            Equal probabilities, or the corpus's word frequencies.

        Examples
        --------
        >>> import hdpzoo as hz
        >>> lm = hz.LanguageModel.from_counts(["a b", "a c"], order=2, concentration=0)
        >>> lm.probability("b", ["a"])
        0.5
        """
        return cls(*closed_form.fit_counts(sentences, order, concentration, base, vocabulary, unit))

    def probability(self, word: str, context: Context = ()) -> float:
        """The probability of `word` after `context`.

        An unknown word gets that of ``"<unk>"``, which stands for all of them, and a warning.

        Examples
        --------
        >>> import hdpzoo as hz
        >>> lm = hz.LanguageModel.from_counts(["a b", "a c"], order=2, concentration=0)
        >>> lm.probability("a", ["<s>"]), lm.probability("</s>", ["b"])
        (1.0, 1.0)
        """
        number = np.array([self._vocabulary.number(word, "`word`")], np.int32)
        if word not in self._vocabulary:
            message = (
                f"{word!r} is unknown, and gets the probability of all unknown words together."
            )
            warn(message, UnknownWordWarning)
        return float(self._predict(self._vocabulary.context(context), number)[0])

    def next_words(self, context: Context = (), n: int | None = None) -> pd.Series:
        """The probability of every word after `context`, largest first; or of the `n` likeliest.

        Examples
        --------
        >>> import hdpzoo as hz
        >>> lm = hz.LanguageModel.from_counts(["a b", "a b", "a c"], order=2)
        >>> list(lm.next_words(["a"], n=2).index)
        ['b', 'c']
        """
        numbers, probabilities = self._likeliest(self._vocabulary.context(context), n)
        return pd.Series(probabilities, self._index(numbers), name="probability")

    def backoff(self, context: Context = (), n: int | None = None) -> pd.DataFrame:
        """Split the probabilities of `next_words` by where they come from.

        The columns run from the whole context to the empty one, ``"no context"``, and ``"base"``.

        Examples
        --------
        >>> import hdpzoo as hz
        >>> lm = hz.LanguageModel.from_counts(["a b", "a c"], order=2)
        >>> list(lm.backoff(["a"]).columns)
        ['after "a"', 'no context', 'base']
        """
        numbers = self._vocabulary.context(context)
        words, _ = self._likeliest(numbers, n)
        path, length = self._predictor.locate(numbers)
        shown = [
            START if w == BOUNDARY else UNKNOWN if w < 0 else self.vocabulary[w] for w in numbers
        ]
        joiner = " " if self._vocabulary.unit == "word" else ""
        columns = [f'after "{joiner.join(shown[-k:])}"' for k in range(length, 0, -1)]
        terms = terms_by_level(self._predictor, path, length, words)[:, ::-1]
        return pd.DataFrame(terms, self._index(words), [*columns, "no context", "base"])

    def score(self, sentences: Sentences) -> pd.DataFrame:
        """Each sentence's `log_prob`, `n_tokens` with the end symbol, and `n_unknown` words.

        Examples
        --------
        >>> import hdpzoo as hz
        >>> lm = hz.LanguageModel.from_counts(["a b"])
        >>> lm.score(["z q a"])[["n_tokens", "n_unknown"]].values.tolist()
        [[4, 2]]
        """
        index = sentences.index if isinstance(sentences, pd.Series) else None
        return pd.DataFrame(self._score(sentences), index)

    def log_prob(self, sentences: Sentences) -> np.ndarray:
        """The natural log of each sentence's probability, its end symbol included.

        Unknown words are scored as ``"<unk>"``, and a warning says how many there were.

        Examples
        --------
        >>> import hdpzoo as hz
        >>> lm = hz.LanguageModel.from_counts(["a b", "a c"], order=2, concentration=0)
        >>> lm.log_prob(["a b", "b a"]).round(2).tolist()
        [-0.69, -inf]
        """
        return _reported(self._score(sentences))["log_prob"]

    def perplexity(self, sentences: Sentences) -> float:
        """exp(−log probability per token), with end symbols counted as tokens.

        Unknown words are scored as ``"<unk>"``, and a warning says how many there were.

        Examples
        --------
        >>> import hdpzoo as hz
        >>> lm = hz.LanguageModel.from_counts(["a b", "a c"], order=2, concentration=0)
        >>> round(lm.perplexity(["a b"]), 2)
        1.26
        """
        scores = _reported(self._score(sentences))
        if not scores["n_tokens"].size:
            raise ValueError("`sentences` is empty, so it has no perplexity.")
        return float(np.exp(-scores["log_prob"].sum() / scores["n_tokens"].sum()))

    def generate(
        self,
        context: Context = (),
        *,
        max_words: int = 200,
        random_seed: Seed = None,
    ) -> list[str]:
        """Draw the rest of a sentence that begins with `context`, up to `max_words` words of it.

        Examples
        --------
        >>> import hdpzoo as hz
        >>> lm = hz.LanguageModel.from_counts(["a b c"], concentration=0)
        >>> lm.generate(), lm.generate(["a"], max_words=1)
        (['a', 'b', 'c'], ['b'])
        """
        rng = np.random.default_rng(random_seed)
        history = [BOUNDARY, *self._vocabulary.context(context)]
        history = history[1:] if history[1:2] == [BOUNDARY] else history
        words = []
        for _ in range(whole_number("max_words", max_words)):
            word = draw_word(self._predictor, self._menus, *self._predictor.locate(history), rng)
            if word == BOUNDARY:
                break
            history.append(word)
            words.append(self.vocabulary[word])
        return words

    def decode(self, candidates: Iterable[Sequence[str] | Mapping[str, float]]) -> list[str]:
        """The most probable whole sentence that takes one candidate from each position.

        A candidate that is not in the vocabulary counts as one of ten million unknown words, which
        share the probability of ``"<unk>"``.

        Parameters
        ----------
        candidates : list
            For each position, a list of words, or a dict of each word's acoustic log-likelihood
            (a natural log), which is added to the sentence's log probability.

        Examples
        --------
        >>> import hdpzoo as hz
        >>> lm = hz.LanguageModel.from_counts(["their way", "there they were"], order=2)
        >>> lm.decode([{"their": -1.2, "there": -1.1}, ["way", "weigh"]])
        ['their', 'way']
        """
        words, best = decode(self._predictor, self._vocabulary, candidates)
        if best == -np.inf:
            message = "Every sentence has probability zero, so the choice among them is arbitrary."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return words

    def merged(self) -> "LanguageModel":
        """The model of one state whose counts are the means of this one's; `to_arpa` writes it.

        It predicts almost as well, and is smaller and faster.

        Examples
        --------
        >>> import hdpzoo as hz
        >>> hz.LanguageModel.from_counts(["a b"]).merged().n_states
        1
        """
        return LanguageModel(self._predictor.merged(), self._vocabulary)

    def to_arpa(self, path: str | os.PathLike[str]) -> None:
        """Write `merged()` as an ARPA file in UTF-8, for KenLM and speech decoders.

        The format cannot hold an average of back-off models, so it gets the model of the average
        counts. White space in a token is percent-encoded: a space becomes ``%20``. So is a token
        ``<UNK>``, which KenLM would take for ``<unk>``.

        Examples
        --------
        >>> import tempfile, hdpzoo as hz
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     hz.LanguageModel.from_counts(["a b"]).to_arpa(f"{folder}/model.arpa")
        """
        words = arpa.spell(self.vocabulary)
        with open(path, "w", encoding="utf-8", newline="\n") as file:
            arpa.write_arpa(file, self._predictor.merged(), words)

    @cached_property
    def _menus(self) -> Menus:
        return build_menus(self._predictor.trie)

    def _predict(self, context: Sequence[int], words: np.ndarray) -> np.ndarray:
        path, length = self._predictor.locate(context)
        return predict_words(self._predictor, path, length, words)[0]

    def _likeliest(self, context: Sequence[int], n: int | None) -> tuple[np.ndarray, np.ndarray]:
        probabilities = self._predict(context, np.arange(len(self.vocabulary), dtype=np.int32))
        most = None if n is None else whole_number("n", n)
        words = np.argsort(-probabilities, kind="stable")[:most]
        return words.astype(np.int32), probabilities[words]

    def _index(self, numbers: np.ndarray) -> pd.Index:
        return pd.Index([self.vocabulary[number] for number in numbers.tolist()], name="word")

    def _score(self, sentences: Sentences) -> dict[str, np.ndarray]:
        tokens, unknown = self._vocabulary.encode(sentences)
        start, _ = self._predictor.locate([BOUNDARY])
        with np.errstate(divide="ignore"):
            logs = np.log(predict_text(self._predictor, tokens, start))
        edges = np.r_[0, np.flatnonzero(tokens == BOUNDARY) + 1]
        return {
            "log_prob": np.add.reduceat(logs, edges[:-1]),
            "n_tokens": np.diff(edges),
            "n_unknown": np.diff(np.searchsorted(unknown, edges)),
        }


def _reported(scores: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    if n_unknown := scores["n_unknown"].sum():
        warn(
            f"{n_unknown:,} of {scores['n_tokens'].sum():,} tokens are unknown words, and were "
            f"scored as {UNKNOWN!r}. `score` counts them by sentence.",
            UnknownWordWarning,
        )
    return scores
