"""A product of families in a PyMC model."""

from collections.abc import Iterator, Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import extract_obs_data
from pytensor.tensor import TensorVariable

from hdpzoo.families.base import Scope
from hdpzoo.families.heaps import Heaps
from hdpzoo.families.product import Block, Product
from hdpzoo.graph.builder import Builder


class ProductGraph:
    """Adds a product's priors to the open model, and builds its likelihood and its draws.

    `dim` names the dim of the components, which the model must already have.
    """

    def __init__(self, builder: Builder, product: Product, dim: str = "component") -> None:
        self.product = product
        self.parameters: list[TensorVariable] = []
        self._scopes = [_scope(builder, block, dim) for block in product.blocks]
        for block, scope in zip(product.blocks, self._scopes, strict=True):
            self.parameters += block.family.variables(scope)

    def parts(
        self, values: TensorVariable, parameters: Sequence[TensorVariable]
    ) -> Iterator[tuple[Block, Scope, TensorVariable, list[TensorVariable]]]:
        """Each block, with its scope, its columns of `values`, and its own parameters."""
        table = values[:, None] if values.ndim == 1 else values
        remaining = iter(parameters)
        for block, scope in zip(self.product.blocks, self._scopes, strict=True):
            is_whole = block.positions == list(range(len(self.product.schema.columns)))
            own = [next(remaining) for _ in block.layout.parameters]
            yield (
                block,
                scope,
                table if is_whole and not block.warps else block.read(table, pt),
                own,
            )

    def logp(self, values: TensorVariable, parameters: Sequence[TensorVariable]) -> TensorVariable:
        """The (row, component) log densities of a vector or a table of values."""
        try:
            is_complete = not np.isnan(extract_obs_data(values)).any()
        except TypeError:
            is_complete = False
        is_complete &= not any(isinstance(block.family, Heaps) for block in self.product.blocks)
        latent = sum(
            block.family.logp(scope._replace(is_complete=is_complete), part, *own)
            for block, scope, part, own in self.parts(values, parameters)
        )
        if not any(block.warps for block in self.product.blocks):
            return latent
        table = values[:, None] if values.ndim == 1 else values
        log_slope = pt.shape_padright(self.product.log_slope(table, pt))
        return pt.where(log_slope > -np.inf, latent + log_slope, -np.inf)

    def random(
        self, values: TensorVariable, labels: TensorVariable, parameters: Sequence[TensorVariable]
    ) -> TensorVariable:
        """New values in place of `values`, each row from the component in `labels`."""
        chosen = [parameter[labels] for parameter in parameters]
        drawn = [
            block.family.random(scope, part, *own).astype("float64")
            for block, scope, part, own in self.parts(values, chosen)
        ]
        table = self.product.join(drawn, pt)
        return table[:, 0] if values.ndim == 1 else table


def _scope(builder: Builder, block: Block, component: str) -> Scope:
    dims = {axis: builder.dim(dim, block.labels(axis)) for axis, dim in block.dims.items()}
    dims["component"] = builder.dim(component)
    lengths = {axis: builder.model.dim_lengths[dim] for axis, dim in dims.items()}
    return Scope(
        columns=block.columns,
        name=block.names.__getitem__,
        dims=lambda *axes: tuple(dims[axis] for axis in axes),
        shape=lambda *axes: tuple(lengths[axis] for axis in axes),
    )


def observed_table(
    builder: Builder, product: Product, values: np.ndarray, dim: str
) -> tuple[TensorVariable, list[str]]:
    """Add the values as `data`, a vector if they have one column, and return it and its dims."""
    dims = [builder.dim(dim)]
    if values.shape[1] == 1:
        return builder.constant("data", values[:, 0].copy(), dims), dims
    dims.append(builder.dim("column", product.schema.names))
    return builder.constant("data", values.copy(), dims), dims
