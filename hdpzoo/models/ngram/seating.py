"""Gibbs moves on who sits at which table, each in constant time per customer.

A dish owns as many slots as it has occurrences, which is the most customers that it can have.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.draws import draw_below
from hdpzoo.kernels.jit import inlined, kernel
from hdpzoo.models.ngram.franchise import Franchise, set_tables


class Seating(NamedTuple):
    """Arrays by slot. A dish's customers fill its first slots, in no particular order.

    Its free tables form a list, which starts at the dish's `free`. A table that has been used holds
    the complement of the next one's slot, ~slot; an unused one holds 0, and its neighbour is next.
    """

    table: np.ndarray  # the slot of each customer's table
    size: np.ndarray  # each table's number of customers, unless it is free


def empty_seating(franchise: Franchise) -> Seating:
    """Space for any seating of the franchise."""
    return Seating(*np.zeros((2, franchise.slots[-1]), np.int32))


@kernel
def seat_afresh(franchise: Franchise, seating: Seating, exponent: float) -> None:
    """Give each dish about n ** exponent tables, with all its spare customers at the first."""
    seating.size[:] = 0
    owed = 0.5
    for row in range(franchise.dishes.size - 1, 0, -1):
        dish = franchise.dishes[row]
        if dish["customers"]:
            owed += dish["customers"] ** exponent
            tables = min(max(int(owed), 1), dish["customers"])
            owed -= tables
            set_tables(franchise, row, tables)
            seating.size[dish["slot"] : dish["slot"] + tables] = 1
            seating.size[dish["slot"]] += dish["customers"] - tables
            fill_tables(dish, seating)


@inlined
def fill_tables(dish: np.void, seating: Seating) -> None:
    """Seat the customers at the tables whose sizes are in the first slots."""
    slot = dish["slot"]
    dish["free"] = slot + dish["tables"]
    for table in range(dish["slot"], dish["free"]):
        for _ in range(seating.size[table]):
            seating.table[slot] = table
            slot += 1


@inlined
def _leave(
    dish: np.void, restaurant: np.void, seating: Seating, among: int, rng: Generator
) -> bool:
    """Remove one of the dish's first `among` customers, and return whether that closed a table.

    The others among them stay first.
    """
    slot, last = dish["slot"] + draw_below(among, rng), dish["slot"] + among - 1
    table = seating.table[slot]
    dish["customers"] -= 1
    restaurant["customers"] -= 1
    seating.table[slot] = seating.table[last]
    seating.table[last] = seating.table[dish["slot"] + dish["customers"]]
    seating.size[table] -= 1
    if seating.size[table]:
        return False
    seating.size[table] = ~dish["free"]
    dish["free"] = table
    dish["tables"] -= 1
    restaurant["tables"] -= 1
    return True


@inlined
def _enter(
    dish: np.void,
    restaurant: np.void,
    seating: Seating,
    discount: float,
    opening: float,
    rng: Generator,
) -> bool:
    """Seat a customer with weight size − d at each table, and `opening` at a new one.

    Return whether the table is new.
    """
    customers = dish["customers"]
    joining = customers - discount * dish["tables"]
    opens = customers == 0 or rng.random() * (joining + opening) < opening
    if opens:
        table = dish["free"]
        dish["free"] = ~seating.size[table] if seating.size[table] else table + 1
        seating.size[table] = 1
        dish["tables"] += 1
        restaurant["tables"] += 1
    else:
        # A random customer's table, kept with probability 1 − d / size.
        table = seating.table[dish["slot"]]
        while dish["tables"] > 1:
            dart = rng.random() * customers
            customer = min(int(dart), customers - 1)
            table = seating.table[dish["slot"] + customer]
            if (dart - customer) * seating.size[table] >= discount:
                break
        seating.size[table] += 1
    seating.table[dish["slot"] + customers] = table
    dish["customers"] += 1
    restaurant["customers"] += 1
    return opens


@kernel
def reseat(
    franchise: Franchise,
    seating: Seating,
    discounts: np.ndarray,
    path: np.ndarray,
    openings: np.ndarray,
    rng: Generator,
) -> None:
    """Redraw the table of each customer who is not alone with a dish, in random order (Teh 2006).

    The customer leaves, and a table that empties takes a customer from the parent. Then the
    customer joins a table with weight size − d, or opens one with weight (c + d·t_u)·P(w | u′) and
    so sends a customer to the parent. `path` and `openings` are workspace, by context length.
    """
    dishes, restaurants = franchise.dishes, franchise.restaurants
    for top in range(discounts.size - 1, -1, -1):
        for row in range(franchise.starts[top + 1], franchise.starts[top + 2]):
            if dishes[row]["customers"] < 2:
                continue
            path[top] = row
            for k in range(top, 0, -1):
                path[k - 1] = dishes[path[k]]["parent"]
            for waiting in range(dishes[row]["customers"], 0, -1):
                for k in range(top, -1, -1):
                    dish = dishes[path[k]]
                    among = waiting if k == top else dish["customers"]
                    if not _leave(dish, restaurants[dish["restaurant"]], seating, among, rng):
                        break
                probability = 1.0 / franchise.n_words
                for k in range(top + 1):
                    dish = dishes[path[k]]
                    restaurant = restaurants[dish["restaurant"]]
                    c, d = restaurant["concentration"], discounts[k]
                    openings[k] = probability * (c + d * restaurant["tables"])
                    joining = dish["customers"] - d * dish["tables"]
                    probability = (joining + openings[k]) / (restaurant["customers"] + c)
                for k in range(top, -1, -1):
                    dish = dishes[path[k]]
                    restaurant = restaurants[dish["restaurant"]]
                    if not _enter(dish, restaurant, seating, discounts[k], openings[k], rng):
                        break
