"""A mixture's answers, for `summary`."""

from hdpzoo.engine.answers import Densities
from hdpzoo.families.product import Product
from hdpzoo.stats.fit import Fit


def of_fit(fit: Fit) -> Densities:
    product = Product.from_json(fit.spec["product"])
    return Densities(product, product.check(fit.constant("y"), "observed_data"))
