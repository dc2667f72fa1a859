"""What a family provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from pytensor.tensor import TensorVariable

from hdpzoo.data.columns import Column, Kind
from hdpzoo.families.warps import Warp

# Every family that has been defined, by its name and its `module`.
FAMILIES: dict[tuple[str, str], type["Family"]] = {}

type Vector = np.ndarray
type Matrix = np.ndarray

COUNT = 0  # where the package's families keep a record's number of rows
# A kernel that reads this is compiled apart for each small number of columns that is fitted, with
# that number here, so that its loops over the columns unroll. Otherwise it is zero.
WIDTH = 0


class Kernels(NamedTuple):
    """A family's mathematics, as plain functions that numba can compile.

    They work on float arrays. A `record` describes one cluster: sufficient statistics that add over
    its rows, then anything that `refresh` caches. An `atom` holds one component's parameters, end
    to end. A `row` is an observation with nothing missing. `prior` is `Layout.prior`. Only
    `log_likelihood`, `complete`, `learn`, `update_atoms` and `log_importance` may allocate arrays.

    A non-conjugate family stays uncollapsed: the cached part of its record is the atom. It has
    `log_importance` and `update_atoms`, but no `log_marginal`. Its `log_predictive` is the
    density under that atom, and its `draw` gives that atom, or one from the prior if the record has
    no rows. Its rows keep their NaN cells, unless it is `latent`. `NonConjugate` does all this.
    """

    # add(record, row, prior, sign): add the row's statistics, times a sign of 1 or −1.
    add: Callable[..., None]
    # log_marginal(record, prior): the log marginal likelihood of the record's rows.
    log_marginal: Callable[..., float] | None
    # draw(record, prior, atom, rng): fill the atom with a draw from the record's posterior.
    draw: Callable[..., None]
    # log_likelihood(atoms, columns, prior, out): add to out[k, i] the log density of
    # columns[:, i] under atoms[k], summing out the cells that are NaN.
    log_likelihood: Callable[..., None]
    # complete(atoms, labels, values, prior, rows, rng): draw rows[i] given values[i] and
    # atoms[labels[i]]. Without it the family refuses missing cells.
    complete: Callable[..., None] | None = None
    # refresh(record, prior): recompute the cached part of the record.
    refresh: Callable[..., None] | None = None
    # log_predictive(records, row, prior, own, out): add to out[k] the row's log predictive density
    # given records[k], less the row itself if k == own. Without it, marginals are divided.
    log_predictive: Callable[..., None] | None = None
    # learn(atoms, prior, rng): update the learned entries of the prior.
    learn: Callable[..., None] | None = None
    # update_atoms(records, atoms, labels, rows, prior, rng): any update of the occupied atoms and
    # the prior that needs the data. Uncollapsed atoms are changed in the records too.
    update_atoms: Callable[..., None] | None = None
    # log_importance(record, rows, members, prior, is_new, rng): log p(θ) f(rows[members] | θ)/q(θ)
    # for the record's atom θ, drawn from q first if `is_new`. q depends on those rows and the prior
    # only, and not on their order.
    log_importance: Callable[..., float] | None = None
    # log_surrogate(halves, row, prior, out): add to out[k] any guess at the row's log predictive
    # density that reads only the statistics of the two records. It guides a non-conjugate split.
    log_surrogate: Callable[..., None] | None = None


@dataclass(frozen=True)
class Layout:
    """The shapes of a family's arrays, for the columns that it models."""

    prior: np.ndarray  # a matrix of whatever the kernels need
    n_statistics: int
    # The axes of each parameter of one component, in the atom's order: "column", or one of `axes`.
    parameters: Mapping[str, tuple[str, ...]]
    n_cached: int = 0
    axes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # labels of the other axes
    # Where each learned hyperparameter sits in `prior`, and its axes.
    learned: Mapping[str, tuple[Any, tuple[str, ...]]] = field(default_factory=dict)
    latent: bool = False  # whether rows must be drawn even where no cell is missing
    is_censored: bool = False  # whether a value stands for an interval, which has a probability
    # The nanoseconds, beyond a normal's, of a row's density under an atom and of its predictive.
    prices: tuple[float, float] = (0.0, 0.0)


class Scope(NamedTuple):
    """The names and dims that a family's variables take in the model."""

    columns: Sequence[Column]
    name: Callable[[str], str]  # of a parameter or hyperparameter
    dims: Callable[..., tuple[str, ...]]  # of the axes given, which may include "component"
    shape: Callable[..., tuple[TensorVariable, ...]]  # the same axes' lengths
    is_complete: bool = False  # whether the values are known to have no missing cell


class Family(ABC):
    """A distribution for some columns of one cluster, with its prior.

    A subclass is a frozen dataclass whose fields are numbers, arrays or None. They are saved with
    the draws as JSON. It is known by its `name`, which by default is the class's in lower case,
    and by its module, so that it never takes the place of another.
    """

    name: ClassVar[str]
    module: ClassVar[str]  # empty for the package's own
    is_public: ClassVar[bool] = True  # whether users may ask for it by name
    kernels: ClassVar[Kernels]
    kinds: ClassVar[tuple[Kind, ...]] = ("number", "boolean")  # the columns that it can model

    def __init_subclass__(cls, abstract: bool = False) -> None:
        if not abstract:
            cls.name = vars(cls).get("name", cls.__name__.lower())
            cls.module = "" if cls.__module__.startswith("hdpzoo.") else cls.__module__
            FAMILIES[cls.name, cls.module] = cls

    def adapt(self, values: np.ndarray, columns: Sequence[Column]) -> Self:
        """This family, with what was left out of its prior set from the (row, column) values."""
        return self

    def supports(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        """Which of the (row, column) values it can produce, and that rule in words."""
        return np.ones(values.shape, dtype=bool), "numbers"

    @property
    def given(self) -> list[str]:
        """The names of further columns that it reads, and does not model. They come last."""
        return []

    @property
    def is_conditional(self) -> bool:
        """Whether it takes part of each row as given, so that it cannot draw a row from nothing."""
        return bool(self.given)

    def warps(self) -> Sequence[Warp | None]:
        """An adapted family's map of each column, if any. All below sees the latent values."""
        return []

    def readable(self, *parameters: np.ndarray) -> Sequence[np.ndarray]:
        """(..., atom) parameters, as a table of clusters should show them."""
        return parameters

    def observe(self, rows: np.ndarray, rng: Generator) -> np.ndarray:
        """Observations, given the (..., column) rows that `complete` drew for missing cells."""
        return rows

    def prepare(self, records: Matrix, prior: Matrix) -> None:
        """Write into new arrays what belongs to this process alone, such as addresses."""
        return None

    def log_predictive(self, records: Matrix, prior: Matrix, values: Matrix) -> Matrix | None:
        """The (record, row) log predictive densities of `values`, where the kernel's are not right.

        The kernel knows nothing of missing cells, rounding or drawn atoms. NaN means no answer.
        """
        return None

    @abstractmethod
    def layout(self, columns: Sequence[Column]) -> Layout:
        """The shapes of the kernels' arrays. It is called on an adapted family."""

    @abstractmethod
    def variables(self, scope: Scope) -> Sequence[TensorVariable]:
        """Add the prior to the open model, and return the parameters in the atom's order."""

    @abstractmethod
    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        """The (row, component) log densities of (row, column) values, summing out NaN cells."""

    @abstractmethod
    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        """New (row, column) values in place of `values`, given each row's own parameters."""


def per_column(
    family: Family, argument: str, default: Any, n_columns: int, positive: bool = True
) -> np.ndarray:
    """A family's argument, or `default` if it was left out, as one checked number per column."""
    value = getattr(family, argument)
    try:
        numbers = np.broadcast_to(np.asarray(default if value is None else value, float), n_columns)
        if np.isfinite(numbers).all() and (not positive or (numbers > 0).all()):
            return numbers.copy()
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"`{argument}` of {type(family).__name__} must be a {'positive' if positive else 'finite'} "
        f"number{f', or one for each of its {n_columns} columns' * (n_columns > 1)}; got {value!r}."
    )


def is_count(values: np.ndarray) -> np.ndarray:
    """Which values are whole numbers from zero up to what a float can count."""
    return (values >= 0) & (values < 2.0**53) & (values == np.round(values))
