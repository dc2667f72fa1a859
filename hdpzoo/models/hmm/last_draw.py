"""The last draw of a stored chain, from which that chain can go on."""

from typing import NamedTuple

import numpy as np

from hdpzoo.families.product import Product
from hdpzoo.models.hmm.path import LIGHTEST, MAX_STATES
from hdpzoo.stats.fit import Fit


class LastDraw(NamedTuple):
    """The draw's sticks, without the atom that stands for all that they leave.

    Unless the truncation binds, the path that the chain had was among these.
    """

    masses: np.ndarray
    transitions: np.ndarray
    emissions: dict[str, np.ndarray]  # the atoms, and the base measure if it is learned
    header: dict[str, float]  # the leftover and the learned hyperparameters
    typical_states: float


def read_last_draw(fit: Fit, product: Product, truncation: int, learned: list[str]) -> LastDraw:
    """The end of the one chain in `fit`, checked."""

    def read(
        name: str, *shape: int, lowest: float = -np.inf, highest: float = np.inf
    ) -> np.ndarray:
        value = fit.last(name).astype(float)
        if value.shape != shape or not np.all(
            np.isfinite(value) & (lowest <= value) & (value <= highest)
        ):
            raise ValueError(
                f"This run cannot be continued: the last draw of `{fit.full(name)}` is not one "
                "that this model could have made."
            )
        return value

    weights = np.maximum(read("weights", truncation, lowest=0, highest=1), LIGHTEST)
    transitions = read("transitions", truncation, truncation, lowest=0, highest=1)
    rest = fit.remainder()[-1]
    kept, emissions = np.arange(truncation) != rest, {}
    for block in product.blocks:
        for parameter in block.layout.parameters:
            name = block.names[parameter]
            emissions[name] = read(name, truncation, *block.shape(parameter))[kept]
        for name, (index, _) in block.layout.learned.items():
            emissions[block.names[name]] = read(block.names[name], *block.layout.prior[index].shape)
    header = {name: float(read(name)) for name in learned} | {"log_leftover": np.log(weights[rest])}
    typical = float(np.nan_to_num(fit.flat("n_clusters")).clip(1, MAX_STATES).mean())
    among_kept = np.ascontiguousarray(transitions[np.ix_(kept, kept)])
    return LastDraw(weights[kept], among_kept, emissions, header, typical)
