"""The work of a product of families' kernels, in about nanoseconds."""

from hdpzoo.families.components import Components


class Prices:
    """Worked out from the sizes of the families' arrays."""

    def __init__(self, components: Components) -> None:
        blocks = components.blocks
        size = float(blocks["record_width"].sum())
        uncollapsed = float(blocks["atom_width"] @ (blocks["log_importance"] > 0))
        extra = [block.layout.prices for block in components.product.blocks]
        density, predictive = map(sum, zip(*extra, strict=True))
        self._density = 1.5 * len(blocks) + size / 25 + uncollapsed + density
        self._predictive = 7 * len(blocks) + 1.5 * float(blocks["n_columns"].sum()) + size / 10
        self._predictive += predictive
        self._row = 8 * self._density + 10 * float(blocks["n_columns"] @ (blocks["complete"] > 0))
        self._row += 40 * uncollapsed
        self._learning = 1000 * sum(components.product.learned.values())
        self.refresh = 30 * len(blocks) + 2 * size
        self.allocation = self.collapsed(1) + 20 * uncollapsed

    def blocked(self, n_rows: int, n_clusters: int) -> float:
        """For each row: drawing the atoms and the base measure, then all rows given them."""
        fixed = self._learning + 4 * self.refresh * n_clusters
        return fixed / n_rows + self._row + self._density * n_clusters

    def collapsed(self, n_clusters: int) -> float:
        """One row's predictive density in every cluster and in a new one, and its move."""
        return 50 + 0.7 * self.refresh + self._predictive * (n_clusters + 1)
