"""The threads that share one chain's work."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from numpy.random import Generator

ROWS_PER_THREAD = 10_000  # with fewer, handing work to a thread costs more than it saves
_POOL: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


@contextmanager
def kept_threads(workers: int) -> Iterator[ThreadPoolExecutor]:
    """Let the teams in this block use the same threads, which start when needed and end with it.

    So none is left for a later fork to inherit.
    """
    if pool := _POOL.get():
        yield pool
        return
    with ThreadPoolExecutor(max(workers - 1, 1)) as pool:
        token = _POOL.set(pool)
        try:
            yield pool
        finally:
            _POOL.reset(token)


class Team:
    """Splits work into `size` parts, and runs them on `workers` threads.

    Each part has its own generator, so the draws depend on `size` and never on `workers`.
    """

    def __init__(self, rng: Generator, size: int = 1, workers: int = 1) -> None:
        self.size, self.workers = size, min(size, workers)
        self.rngs = [rng] if size == 1 else rng.spawn(size)

    def map[T](self, function: Callable[..., T], *parts: Iterable[Any]) -> list[T]:
        """Call a compiled `function` on each part, like the built-in, and wait for all."""
        calls = [partial(function, *arguments) for arguments in zip(*parts, strict=True)]
        if self.workers == 1 or len(calls) == 1:
            return _call_each(calls)
        first, *others = (calls[part] for part in cut(len(calls), self.workers))
        with kept_threads(self.workers) as pool:
            futures = [pool.submit(_call_each, part) for part in others]
            return _call_each(first) + [result for future in futures for result in future.result()]


def cut(length: int, n_parts: int) -> list[slice]:
    """Consecutive slices, as even as can be, that cover `length` items."""
    return [slice(length * i // n_parts, length * (i + 1) // n_parts) for i in range(n_parts)]


def _call_each[T](calls: list[partial[T]]) -> list[T]:
    return [call() for call in calls]
