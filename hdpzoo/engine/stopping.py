"""Stop a chain soon and safely: on Ctrl-C, or on a signal from the process that waits for it."""

import _signal  # the same as `signal`, without conversions that would cost microseconds a draw
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

INTERVAL = 0.25  # the seconds between two looks at a `Stop`
# numba runs code of these as it enters and leaves a compiled function, and crashes if that raises.
FRAGILE = ("ctypes", "namedtuple_", "numba.core.serialize", "numba.typed")

# Raises KeyboardInterrupt if this thread's chain should stop.
CHECK_STOP: ContextVar[Callable[[], None]] = ContextVar("check_stop", default=lambda: None)


def batches(sweeps: int, size: int) -> Iterator[int]:
    """A draw's sweeps, `size` at a time, because compiled code is deaf to Ctrl-C."""
    for done in range(0, max(sweeps, 1), size):
        if done:
            CHECK_STOP.get()()
        yield min(size, sweeps - done)


class SafeInterrupts:
    """A block in which a Ctrl-C that would crash numba waits for the next batch, or the end."""

    def __enter__(self) -> None:
        CHECK_STOP.get()()
        self._is_waiting = self._is_installed = False
        if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
            try:
                _signal.signal(_signal.SIGINT, self._handle)
                self._is_installed = True
            except ValueError:  # only the main thread is interrupted
                pass

    def _handle(self, _: int, frame: Any) -> None:
        if not (frame and frame.f_globals.get("__name__", "").startswith(FRAGILE)):
            raise KeyboardInterrupt
        if not self._is_waiting:
            self._is_waiting = True
            self._token = CHECK_STOP.set(_interrupt)

    def __exit__(self, *_: object) -> None:
        if self._is_installed:
            _signal.signal(_signal.SIGINT, _signal.default_int_handler)
        if self._is_waiting:
            CHECK_STOP.reset(self._token)
            raise KeyboardInterrupt


def _interrupt() -> None:
    raise KeyboardInterrupt


class Stop:
    """A signal that pickles: a file for this machine's workers, and an event for Dask's.

    A channel that is out of order must not fail the chain that listens to it.
    """

    def __init__(self, executor: Executor) -> None:
        name = f"hdpzoo-stop-{uuid.uuid4().hex}"
        self._file, self._event, self._looked = Path(name), None, -float("inf")
        with suppress(OSError):
            self._file = Path(tempfile.gettempdir(), name)
        if type(executor).__module__.startswith("distributed."):
            self._event = sys.modules["distributed"].Event(name)

    def send(self) -> None:
        with suppress(OSError):
            self._file.touch()
        with suppress(Exception):
            _ = self._event and self._event.set()

    def remove(self) -> None:
        with suppress(OSError):
            self._file.unlink()

    def check(self) -> None:
        """Interrupt the calling thread if the signal has been sent."""
        if time.monotonic() > self._looked + INTERVAL:
            self._looked = time.monotonic()
            with suppress(Exception):
                if self._file.exists() or (self._event and self._event.is_set()):
                    raise KeyboardInterrupt
