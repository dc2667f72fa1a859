"""The Chinese restaurant process and franchise: the same draws, with the sticks summed out."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from hdpzoo.data.arguments import Seed, positive_number, whole_number
from hdpzoo.processes.parameters import check_base, check_discount


class Restaurant:
    """The Chinese restaurant process.

    With t tables in use, the next customer joins one that seats n_k with probability ∝ n_k − d, and
    opens a new one with probability ∝ c + d·t.

    Parameters
    ----------
    concentration : float
        c.
    discount : float
        d, from 0 (the Dirichlet process) up to but not including 1.
    random_seed : int or Generator, optional

    Attributes
    ----------
    tables : list of int
        Each customer's table. Tables are numbered as they open.
    sizes : list of int
        Each table's number of customers.

    Examples
    --------
    >>> from hdpzoo import processes
    >>> restaurant = processes.Restaurant(concentration=3)
    >>> restaurant.seat()
    [0]
    >>> restaurant.probabilities().to_dict()
    {0: 0.25, 'new': 0.75}
    """

    def __init__(
        self, concentration: float, *, discount: float = 0.0, random_seed: Seed = None
    ) -> None:
        self.concentration = positive_number("concentration", concentration)
        self.discount = check_discount(discount)
        self._rng = np.random.default_rng(random_seed)
        self.tables: list[int] = []
        self.sizes: list[int] = []

    def seat(self, n: int = 1) -> list[int]:
        """Seat `n` more customers, and return their tables."""
        return [self._seat_one() for _ in range(whole_number("n", n, minimum=0))]

    def probabilities(self) -> pd.Series:
        """The next customer's probability of each table, and of a "new" one."""
        return _labelled(self._chances(), "table")

    def _chances(self) -> np.ndarray:
        c, d = self.concentration, self.discount
        weights = np.array([*self.sizes, c + d * len(self.sizes)])
        weights[:-1] -= d
        return weights / (len(self.tables) + c)

    def _seat_one(self) -> int:
        table = int(self._rng.multinomial(1, self._chances()).argmax())
        if table == len(self.sizes):
            self.sizes.append(0)
        self.sizes[table] += 1
        self.tables.append(table)
        return table

    def __repr__(self) -> str:
        return f"<Restaurant: {len(self.tables)} customers at {len(self.sizes)} tables>"


class Franchise:
    """The Chinese restaurant franchise: a restaurant for each group, and one menu for them all.

    A new table orders a dish with probability ∝ the number of tables that serve it anywhere, or a
    new dish with probability ∝ `concentration`. So the menu is itself a restaurant, whose customers
    are the groups' tables.

    Parameters
    ----------
    concentration : float
        The menu's. The larger it is, the more dishes.
    group_concentration : float
        Each restaurant's. The larger it is, the more tables, and the more alike the groups.
    base : SciPy distribution or function of a generator, optional
        Where a new dish's atom comes from; by default, uniform between 0 and 1.
    random_seed : int or Generator, optional

    Attributes
    ----------
    restaurants : dict of Restaurant
        By group. One opens when its first customer comes.
    orders : dict of list of int
        By group, the dish on each table. Dishes are numbered as they are first ordered.
    menu : Restaurant
        Its `sizes` count the tables that serve each dish.
    atoms : list
        Each dish's draw from `base`.

    Examples
    --------
    >>> from hdpzoo import processes
    >>> franchise = processes.Franchise(concentration=1, group_concentration=1)
    >>> franchise.seat("Paris")
    [0]
    >>> franchise.dish_probabilities("Paris").to_dict()
    {0: 0.75, 'new': 0.25}
    >>> franchise.dish_probabilities("Rome").to_dict()
    {0: 0.5, 'new': 0.5}
    """

    def __init__(
        self,
        concentration: float,
        group_concentration: float,
        base: Any = None,
        *,
        random_seed: Seed = None,
    ) -> None:
        self._rng = np.random.default_rng(random_seed)
        self._base = check_base(base)
        self.group_concentration = positive_number("group_concentration", group_concentration)
        self.menu = Restaurant(concentration, random_seed=self._rng)
        self.restaurants: dict[Hashable, Restaurant] = {}
        self.orders: dict[Hashable, list[int]] = {}
        self.atoms: list[Any] = []

    def seat(self, group: Hashable, n: int = 1) -> list[int]:
        """Seat `n` more customers in the restaurant of `group`, and return their dishes."""
        restaurant = self._restaurant(group)
        tables = restaurant.seat(n)
        self.restaurants[group] = restaurant
        orders = self.orders.setdefault(group, [])
        orders += self.menu.seat(len(restaurant.sizes) - len(orders))
        self.atoms += [self._base(self._rng) for _ in self.menu.sizes[len(self.atoms) :]]
        return [orders[table] for table in tables]

    def seating(self) -> pd.DataFrame:
        """A row for each table: its `group`, its number there, its `dish` and its `customers`."""
        rows = [
            (group, table, self.orders[group][table], size)
            for group, restaurant in self.restaurants.items()
            for table, size in enumerate(restaurant.sizes)
        ]
        return pd.DataFrame(rows, columns=["group", "table", "dish", "customers"])

    def table_probabilities(self, group: Hashable) -> pd.Series:
        """The probability that the group's next customer takes each table, or a "new" one."""
        return self._restaurant(group).probabilities()

    def dish_probabilities(self, group: Hashable) -> pd.Series:
        """The probability that the group's next customer eats each dish, or a "new" one."""
        *at_old_tables, at_new_table = self._restaurant(group)._chances()
        chances = at_new_table * self.menu._chances()
        for dish, chance in zip(self.orders.get(group, []), at_old_tables, strict=True):
            chances[dish] += chance
        return _labelled(chances, "dish")

    def _restaurant(self, group: Hashable) -> Restaurant:
        known = self.restaurants.get(group)
        return known or Restaurant(self.group_concentration, random_seed=self._rng)

    def __repr__(self) -> str:
        return (
            f"<Franchise: {len(self.restaurants)} restaurants, {len(self.menu.tables)} tables, "
            f"{len(self.atoms)} dishes>"
        )


def _labelled(chances: np.ndarray, kind: str) -> pd.Series:
    index = pd.Index([*range(len(chances) - 1), "new"], name=kind)
    return pd.Series(chances, index, name="probability")
