"""A few full states of a chain, cut into stripes so that they travel with the draws.

PyMC records the same number of bytes at every draw. A state is therefore taken at one draw, and
sent out a stripe at a time over the draws that follow.
"""

import io
import math
import zlib
from collections.abc import Callable, Iterable, Mapping

import numpy as np

STATISTIC = "snapshot"  # the name in `sample_stats`; its dtype is `object`

# Each stripe starts with this. `count` is the number of stripes in a state, or 0 in an idle draw.
HEADER = np.dtype(
    [("state", "<u4"), ("index", "<u4"), ("count", "<u4"), ("checksum", "<u4"), ("length", "<u8")]
)
BYTES_PER_ARRAY = 256  # for an array's name, dtype and shape
# An interrupted run needs one whole state, so a state is never spread far, nor needlessly thin.
MOST_STRIPES, NARROWEST = 200, 1024

type Arrays = Mapping[str, np.ndarray]


class Striper:
    """Keeps at least `n_states` evenly spaced states of a chain of `tune` and then `draws` draws.

    `capacity` is the most bytes that a state can take. It must be the same in every chain, and sets
    the size of the trace.
    """

    def __init__(self, tune: int, draws: int, n_states: int, capacity: int) -> None:
        count = max(min(draws // n_states, MOST_STRIPES, -(-capacity // NARROWEST)), 1)
        self.starts = range(draws % count, draws, count)  # the draws at which states are taken
        self._capacity = capacity
        # A stripe is square, because every dim is stored with an int64 coordinate.
        self._side = math.isqrt(HEADER.itemsize + -(-capacity // count)) + 1
        self.nbytes = draws * self._side**2
        self._draw = -tune
        self._packed = b""
        self._checksum = 0

    def stripe(self, state: Callable[[], Arrays]) -> np.ndarray:
        """This draw's statistic. Call it once per draw; it calls `state` when it needs one."""
        draw, self._draw = self._draw, self._draw + 1
        if draw < 0:
            return np.zeros((1, 1, 1), np.uint8)
        stripe = np.zeros(self._side**2, np.uint8)
        if draw >= self.starts.start:
            number, index = divmod(draw - self.starts.start, self.starts.step)
            if index == 0:
                self._packed = pack(state())
                self._checksum = zlib.crc32(self._packed)
                if len(self._packed) > self._capacity:
                    raise RuntimeError(f"A state outgrew the {self._capacity} bytes set aside.")
            header = (number, index, self.starts.step, self._checksum, len(self._packed))
            width = stripe.size - HEADER.itemsize
            start = index * width
            piece = np.array(header, HEADER).tobytes() + self._packed[start : start + width]
            stripe[: len(piece)] = np.frombuffer(piece, np.uint8)
        return stripe.reshape(1, self._side, self._side)  # PyMC joins draws along the first axis


def capacity_for(sizes: Iterable[int]) -> int:
    """The bytes of a state whose arrays take at most these numbers of bytes."""
    return BYTES_PER_ARRAY + sum(size + BYTES_PER_ARRAY for size in sizes)


def pack(arrays: Arrays) -> bytes:
    """The names and then the arrays, each in NumPy's own format."""
    file = io.BytesIO()
    for array in (np.array(list(arrays), dtype="S"), *arrays.values()):
        np.save(file, array, allow_pickle=False)
    return file.getvalue()


def unpack(packed: bytes) -> dict[str, np.ndarray]:
    """The inverse of `pack`."""
    file = io.BytesIO(packed)
    return {name.decode(): np.load(file, allow_pickle=False) for name in np.load(file)}
