"""A line on standard error that says what is going on, once that has taken a while."""

import functools
import inspect
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

DELAY = 2.0  # seconds
_TASKS: ContextVar[list[str] | None] = ContextVar("tasks", default=None)


@contextmanager
def progress(task: str, is_shown: bool = True) -> Iterator[None]:
    """Show `task` and its seconds so far. Inside another, only add `task` to that one's line."""
    if (tasks := _TASKS.get()) is not None:
        tasks.append(task)
        try:
            yield
        finally:
            tasks.pop()
        return
    tasks, done = [task], threading.Event()
    token, reporter = _TASKS.set(tasks), threading.Thread(target=_report, args=(tasks, done))
    if is_shown:
        reporter.start()
    try:
        yield
    finally:
        _TASKS.reset(token)
        done.set()
        if is_shown:
            reporter.join()  # so that a fork inherits no thread


def _report(tasks: list[str], done: threading.Event) -> None:
    start, width = time.monotonic(), 0
    while not done.wait(1.0 if width else DELAY):
        line = f"{': '.join(dict.fromkeys(tasks.copy()))} ({time.monotonic() - start:.0f} s)"
        width = max(width, len(line))
        print(f"\r{line:{width}}", end="", file=sys.stderr, flush=True)
    if width:
        print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)


def shows_progress[R](function: Callable[..., R]) -> Callable[..., R]:
    """Give a public function a line of progress, and the keyword `progressbar` to hide it."""

    @functools.wraps(function)
    def shown(*arguments: Any, progressbar: bool = True, **options: Any) -> R:
        with progress(function.__name__, progressbar):
            return function(*arguments, **options)

    signature, kind = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
    added = inspect.Parameter("progressbar", kind, default=True, annotation=bool)
    parameters = sorted([*signature.parameters.values(), added], key=lambda each: each.kind)
    vars(shown)["__signature__"] = signature.replace(parameters=parameters)
    return shown
