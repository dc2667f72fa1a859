"""Independent yes/no columns: the binomial family with one trial."""

from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from hdpzoo.families.binomial import Binomial


@dataclass(frozen=True, eq=False)
class Bernoulli(Binomial):
    """Independent yes/no columns, with parameter `p` ~ Beta(a, b).

    Parameters
    ----------
    a, b : optional
        A number, or one per column. By default they are learned, as in `Binomial`.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> model = hz.dp_mixture([[1, 0, 0], [1, 0, 1], [0, 1, 1]], family=hz.Bernoulli(1, 1))
    """

    trials: ArrayLike = field(default=1, init=False, repr=False)
