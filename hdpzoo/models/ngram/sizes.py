"""The sizes of a dish's tables, given how many tables and customers it has.

In a random order, t tables have sizes with weight ∏ w(s), where w(s) = Γ(s − d) / (Γ(1 − d)·s!),
and a fixed sum n. Nothing else in the franchise bears on them.
"""

import math

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.draws import draw_below, shuffle
from hdpzoo.kernels.jit import compiled, kernel
from hdpzoo.models.ngram.franchise import Franchise
from hdpzoo.models.ngram.seating import Seating, fill_tables

NEGLIGIBLE = 1e-200  # beside a weight of one; arithmetic near underflow is slow


@compiled
def size_weights(franchise: Franchise, length: int, discount: float) -> np.ndarray:
    """The running sum of w(s), and s·w(s), for every size possible in contexts of one length."""
    largest = 1
    for row in range(franchise.starts[length + 1], franchise.starts[length + 2]):
        largest = max(largest, franchise.dishes[row]["customers"])
    weights = np.zeros((2, largest + 1))
    biased = 1.0
    for size in range(1, largest + 1):
        weights[0, size], weights[1, size] = weights[0, size - 1] + biased / size, biased
        biased *= 1.0 - discount / size
    return weights


@kernel
def resize_tables(
    franchise: Franchise, seating: Seating, length: int, weights: np.ndarray, rng: Generator
) -> None:
    """Update the sizes of the tables in contexts of one length, keeping their number.

    One customer at a time, a table of size s takes about s sweeps to change. Here each table in
    turn gets a proposal from w, and a random customer's table makes up the difference. As that
    table was picked by size, the Metropolis-Hastings ratio is of its s·w(s).
    """
    cumulative, biased = weights[0], weights[1]
    for row in range(franchise.starts[length + 1], franchise.starts[length + 2]):
        dish = franchise.dishes[row]
        first, n_tables = dish["slot"], dish["tables"]
        largest = dish["customers"] - n_tables + 1
        if largest < 3 or n_tables < 2:
            continue
        sizes = seating.size[first : first + franchise.occurrences[row]]
        found = 0
        for table, size in enumerate(sizes):
            if size == 0:
                break
            sizes[table] = 0
            sizes[found] = max(size, 0)
            found += size > 0
        # Which slot a table has says something about its size, so the order must be redrawn.
        shuffle(sizes[:n_tables], rng)
        partner, customer = 0, draw_below(dish["customers"], rng)
        while customer >= sizes[partner]:
            customer -= sizes[partner]
            partner += 1
        for table in range(n_tables):
            dart = rng.random() * cumulative[largest]
            proposal = 1 if dart < 1.0 else np.searchsorted(cumulative[: largest + 1], dart)
            rest = sizes[partner] + sizes[table] - proposal
            possible = table != partner and proposal != sizes[table] and rest > 0
            if possible and rng.random() * biased[sizes[partner]] < biased[rest]:
                sizes[table], sizes[partner] = proposal, rest
        fill_tables(dish, seating)


@compiled
def draw_sizes(
    franchise: Franchise, seating: Seating, length: int, discount: float, rng: Generator
) -> None:
    """Seat the customers in the empty contexts of one length, exactly, by rejection sampling.

    A random customer's table has weight s·w(s). The others are proposed independently, that one
    takes the customers who are left, and the proposal is accepted with probability s·w(s)·xˢ⁻¹.
    Multiplying each w(s) by xˢ⁻¹ changes nothing, as the sum is fixed, but makes that sum likely.
    """
    tails, biased = size_weights(franchise, length, discount)
    runs = np.empty((biased.size, 2), np.int64)
    for row in range(franchise.starts[length + 1], franchise.starts[length + 2]):
        dish = franchise.dishes[row]
        n_tables, spare = dish["tables"], dish["customers"] - dish["tables"]
        sizes = seating.size[dish["slot"] : dish["slot"] + n_tables]
        sizes[:] = 1
        if n_tables > 1 and spare > 1:
            # These two are indexed by a table's customers after its first.
            own, tail = biased[1 : spare + 2], tails[: spare + 1]
            log_tilt = _best_tilt(own, n_tables - 1, tail)
            while True:
                n_runs, left = _propose(tail, n_tables - 1, runs, rng)
                if left >= 0 and rng.random() < own[left] * math.exp(log_tilt * left):
                    break
            sizes[0] += left
            for run in range(n_runs):
                sizes[n_tables - runs[run, 1] : n_tables] = runs[run, 0]
                n_tables -= runs[run, 1]
        else:
            sizes[:1] += spare
        fill_tables(dish, seating)


@kernel
def _best_tilt(biased: np.ndarray, n_proposed: int, tail: np.ndarray) -> float:
    """The log x at which most proposals are accepted. `tail` is left as `_tilt` fills it for x.

    At that x the proposed tables expect to take all the spare customers, unless it would raise a
    probability of acceptance above one. Those are log-convex in s, so only the last can get there.
    """
    spare = biased.size - 1
    low, high = math.log(spare / (spare + n_proposed)), -math.log(biased[spare]) / spare
    while (high - low) * (spare + n_proposed) > 0.5:
        middle = (low + high) / 2
        if n_proposed * _tilt(biased, middle, tail) < spare:
            low = middle
        else:
            high = middle
    _tilt(biased, high, tail)
    return high


@kernel
def _tilt(biased: np.ndarray, log_tilt: float, tail: np.ndarray) -> float:
    """Set tail[k] to the sum of w(s)·xˢ⁻¹ over s > k, and return the mean of s − 1 under those."""
    tilt, power, moment = math.exp(log_tilt), 1.0, 0.0
    for extra in range(tail.size):
        tail[extra] = biased[extra] * power / (extra + 1)
        moment += extra * tail[extra]
        power = power * tilt if power > NEGLIGIBLE else 0.0
    for extra in range(tail.size - 2, -1, -1):
        tail[extra] += tail[extra + 1]
    return moment / tail[0]


@kernel
def _propose(
    tail: np.ndarray, n_proposed: int, runs: np.ndarray, rng: Generator
) -> tuple[int, int]:
    """Draw independent sizes into `runs`, as rows of a size and how many tables have it.

    The smallest still to come is drawn each time, so the work follows the number of distinct sizes.
    Return that number, and the spare customers left; if they run out, the draw is abandoned.
    """
    rising, top = tail[::-1], tail[0]
    n_runs, left = 0, tail.size - 1
    while n_proposed and left >= 0:
        highest = top * (1.0 - rng.random()) ** (1.0 / n_proposed)
        rank = np.searchsorted(rising, highest)
        top = rising[rank - 1] if rank else 0.0
        count = 1 + rng.binomial(n_proposed - 1, 1.0 - top / highest)
        runs[n_runs, 0], runs[n_runs, 1] = tail.size - rank, count
        left -= (runs[n_runs, 0] - 1) * count
        n_proposed -= count
        n_runs += 1
    return n_runs, left
