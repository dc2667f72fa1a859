"""Stick-breaking, and exact draws from the infinite measure that it defines."""

from bisect import bisect_right
from typing import Any

import numpy as np

from hdpzoo.data.arguments import Seed, positive_number, whole_number
from hdpzoo.processes.parameters import check_base, check_discount

MAX_PIECES = 1_000_000


def stick_breaking(
    n: int, concentration: float, *, discount: float = 0.0, random_seed: Seed = None
) -> np.ndarray:
    """The first `n` weights of a Dirichlet or Pitman-Yor process.

    Piece k takes the share v_k ~ Beta(1 − d, c + k·d) of what is left of a stick of length one.

    Parameters
    ----------
    n : int
        The number of pieces. What they lack of one is the unbroken rest.
    concentration : float
        c. The larger it is, the smaller the pieces.
    discount : float
        d, from 0 (the Dirichlet process) up to but not including 1.
    random_seed : int or Generator, optional

    Examples
    --------
    >>> from hdpzoo import processes
    >>> weights = processes.stick_breaking(100, concentration=2, random_seed=1)
    >>> print(weights.sum().round(6))
    1.0
    """
    k = np.arange(1, whole_number("n", n) + 1)
    c, d = positive_number("concentration", concentration), check_discount(discount)
    shares = np.random.default_rng(random_seed).beta(1 - d, c + k * d)
    left_before = np.cumprod(np.r_[1.0, 1 - shares[:-1]])
    return shares * left_before


class DirichletProcess:
    """One random measure G ~ DP(concentration, base), built only as far as its draws need.

    A draw throws a uniform dart at the stick, breaks off pieces until the dart is covered, and
    returns the atom of the piece that it hit. Nothing is truncated, so draws are exact.

    Parameters
    ----------
    concentration : float
    base : SciPy distribution, function of a generator, or DirichletProcess, optional
        Where atoms come from; by default, uniform between 0 and 1. Another process makes a
        hierarchy, of any depth: each new piece then gets its atom by a dart at that parent.
    discount : float
        Above 0, a Pitman-Yor process. From about 0.5, a dart can need more than the limit of a
        million pieces; `Restaurant` has no such limit.
    random_seed : int or Generator, optional
        For the top level only. The levels below share its generator.

    Attributes
    ----------
    weights, atoms : list
        Of the pieces broken so far.
    remainder : float
        The length of the unbroken rest.
    darts, hits : list
        Where each dart landed, and the piece that it hit.
    parent : DirichletProcess or None
    parent_pieces : list
        For each piece, the parent's piece that gave it its atom.

    Examples
    --------
    >>> from scipy import stats
    >>> from hdpzoo import processes
    >>> shared = processes.DirichletProcess(2, stats.norm(0, 1), random_seed=1)
    >>> group = processes.DirichletProcess(5, shared)
    >>> set(group.sample(100)) <= set(shared.atoms)
    True
    """

    def __init__(
        self,
        concentration: float,
        base: Any = None,
        *,
        discount: float = 0.0,
        random_seed: Seed = None,
    ) -> None:
        self.concentration = positive_number("concentration", concentration)
        self.discount = check_discount(discount)
        self.parent = base if isinstance(base, DirichletProcess) else None
        if self.parent and random_seed is not None:
            # Groups that were given the same seed would break identical sticks.
            raise ValueError("Give `random_seed` to the top level only; the others share it.")
        self._rng: np.random.Generator = (
            self.parent._rng if self.parent else np.random.default_rng(random_seed)
        )
        self._base = check_base(None if self.parent else base)
        self.weights: list[float] = []
        self.atoms: list[Any] = []
        self.remainder = 1.0
        self.darts: list[float] = []
        self.hits: list[int] = []
        self.parent_pieces: list[int] = []
        self._right_ends: list[float] = []

    def draw(self) -> Any:
        """Throw one dart, and return the atom that it hits."""
        dart = self._rng.random()
        while dart >= 1 - self.remainder:
            self._break_piece()
        piece = bisect_right(self._right_ends, dart)
        self.darts.append(dart)
        self.hits.append(piece)
        return self.atoms[piece]

    def sample(self, n: int) -> list[Any]:
        """Throw `n` darts, and return the atoms that they hit."""
        return [self.draw() for _ in range(whole_number("n", n, minimum=0))]

    def _break_piece(self) -> None:
        k = len(self.weights) + 1
        if k > MAX_PIECES:
            raise ValueError(
                f"This dart needs over {MAX_PIECES:,} pieces. Lower `concentration` or `discount`, "
                "or use a Restaurant, which breaks no stick."
            )
        share = self._rng.beta(1 - self.discount, self.concentration + k * self.discount)
        if self.parent:
            self.atoms.append(self.parent.draw())
            self.parent_pieces.append(self.parent.hits[-1])
        else:
            self.atoms.append(self._base(self._rng))
        self.weights.append(share * self.remainder)
        self.remainder *= 1 - share
        self._right_ends.append(1 - self.remainder)

    def __repr__(self) -> str:
        return (
            f"<DirichletProcess: {len(self.darts)} darts, {len(self.weights)} pieces, "
            f"{self.remainder:.3g} unbroken>"
        )
