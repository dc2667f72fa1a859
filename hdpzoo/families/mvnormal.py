"""Jointly normal columns, with a normal-inverse-Wishart prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable
from scipy.special import multigammaln

from hdpzoo.data.columns import Column
from hdpzoo.distributions.custom import custom
from hdpzoo.families import mvnormal_kernels as compiled
from hdpzoo.families.base import COUNT, Layout, Matrix, Scope, per_column
from hdpzoo.families.gaussian import DEGREES, STRENGTH, Gaussian
from hdpzoo.families.students import log_joint_student
from hdpzoo.kernels.exponentials import LOG_2PI


class LogCholeskyExcess(Transform):
    """Maps a covariance to the Cholesky triangle of its excess over the noise, diagonal in logs."""

    name = "choleskyexcess"
    ndim_supp = 1

    def __init__(self, noise: np.ndarray) -> None:
        self.noise = noise
        self.rows, self.columns = np.tril_indices(len(noise))
        self.on_diagonal = self.rows == self.columns

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        packed = pt.linalg.cholesky(value - np.diag(self.noise))[..., self.rows, self.columns]
        diagonal = packed[..., np.flatnonzero(self.on_diagonal)]
        return diagonal.set(pt.log(diagonal))

    def forward_array(self, value: np.ndarray) -> np.ndarray:
        return compiled.pack_log_cholesky(value, self.noise)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        n = len(self.noise)
        positions = np.zeros((n, n), dtype=int)
        positions[self.rows, self.columns] = np.arange(len(self.rows))
        square = value[:, positions.ravel()].reshape((-1, n, n))
        root = square * np.tri(n, k=-1) + np.eye(n) * pt.exp(square * np.eye(n))
        return (root[:, :, None, :] * root[:, None, :, :]).sum(axis=-1) + np.diag(self.noise)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        n = len(self.noise)
        return n * np.log(2) + (value * (self.on_diagonal * (n + 1 - self.rows))).sum(axis=-1)


def _log_root_determinant(root: TensorVariable) -> TensorVariable:
    return pt.log(pt.diagonal(root, axis1=-2, axis2=-1)).sum(axis=-1)


def _normal_logp(residuals: TensorVariable, covariance: TensorVariable) -> TensorVariable:
    """The (..., point) log densities of (..., column, point) residuals, but for the 2π."""
    root = pt.linalg.cholesky(covariance)
    scores = pt.linalg.solve_triangular(root, residuals, lower=True, b_ndim=2)
    return -(scores**2).sum(axis=-2) / 2 - _log_root_determinant(root)[..., None]


@dataclass(frozen=True, eq=False)
class MvNormal(Gaussian):
    """Jointly normal columns, with parameters `mu` and `cov`.

    Σ ~ InverseWishart(df, scale) and μ ~ N(mean, Σ / mean_strength). What is given is in the data's
    units, and is held fixed.

    Parameters
    ----------
    mean : optional
        By default, each column's median.
    mean_strength : float, optional
        By default, learned.
    df : float, optional
        More than the number of columns less one. By default, the number of columns plus three.
    scale : optional
        A positive definite matrix, or its diagonal. By default it is diagonal, and learned.
    resolution : optional
        The step to which each column was rounded. (⅔·resolution)² is added to the diagonal of Σ.
        By default it is found from the tied values, or is zero if `scale` is given.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> family = hz.MvNormal([3.5, 71], 0.05, 4, [0.1, 15])
    >>> model = hz.dp_mixture([[3.6, 79], [1.8, 54], [3.3, 74]], family=family)
    """

    mean: ArrayLike | None = None
    mean_strength: float | None = None
    df: float | None = None
    scale: ArrayLike | None = None

    kernels = compiled.KERNELS

    def adapt(self, values: np.ndarray, columns: Sequence[Column]) -> Self:
        width = len(columns)
        settings, floor, variance = self._defaults(values, self.scale is None)
        [df] = per_column(self, "df", width + 3, 1)
        if df <= width - 1:
            raise ValueError(f"`df` of MvNormal must exceed {width - 1} for {width} columns.")
        if self.mean_strength is not None:
            [settings["mean_strength"]] = per_column(self, "mean_strength", None, 1)
        # Each variance then has the inverse-gamma prior that `Normal` would give it.
        degrees = df - width + 1
        if self.scale is None:
            settings["scale_median"] = degrees * variance
        if np.ndim(self.scale) < 2:  # type: ignore[arg-type]
            scale = np.diag(per_column(self, "scale", degrees * floor, width))
        else:
            scale = np.array(self.scale, dtype=float)
            is_symmetric = scale.shape == (width, width) and np.allclose(scale, scale.T, atol=0)
            if not (is_symmetric and np.isfinite(scale).all() and np.linalg.eigvalsh(scale)[0] > 0):
                raise ValueError(
                    f"`scale` of MvNormal must be a positive definite {width} × {width} matrix."
                )
        return replace(self, df=float(df), scale=scale, **settings)

    def layout(self, columns: Sequence[Column]) -> Layout:
        to = compiled.offsets(len(columns))
        return Layout(
            prior=self._prior(self.mean, self.mean_strength, self.df, self.scale),
            n_statistics=to.constant,
            n_cached=to.end - to.constant,
            parameters={"mu": ("column",), "cov": ("column", "column_bis")},
            axes={"column_bis": [column.name for column in columns]},
            learned=self._learned(self.mean_strength, ()),
            latent=bool(self.noise.any()),
        )

    def log_predictive(self, records: Matrix, prior: Matrix, values: Matrix) -> Matrix:
        """A multivariate Student-t for the cells that are present, plus their rounding."""
        n = values.shape[1]
        to, counts = compiled.offsets(n), records[:, COUNT]
        whiteners = np.zeros((len(records), n, n))
        whiteners[:, *np.tril_indices(n)] = records[:, to.whitener : to.scratch]
        strength, df = prior[STRENGTH, 0] + counts, prior[DEGREES, 0] + counts - n + 1
        roots = np.linalg.inv(whiteners) * np.sqrt((1 + 1 / strength) / df)[:, None, None]
        return log_joint_student(values, records[:, to.center : to.whitener], roots, self.noise, df)

    def readable(self, *parameters: np.ndarray) -> Sequence[np.ndarray]:
        mu, cov = parameters
        latent = np.sqrt(cov.diagonal(0, -2, -1))
        mu, sigma = self._in_data_units(mu, latent)
        return mu, cov * (sigma / latent)[..., None] * (sigma / latent)[..., None, :]

    def variables(self, scope: Scope) -> Sequence[TensorVariable]:
        learned_scale, strength = self._hyperpriors(scope, self.mean_strength, ())
        n, df, noise = len(scope.columns), np.float64(self.df), np.diag(self.noise)
        mean = np.asarray(self.mean)

        def draw_cov(scale: TensorVariable) -> TensorVariable:
            shape = tuple(scale.shape)
            chi = pt.sqrt(pm.ChiSquared.dist(df - n + 1 + np.arange(n), shape=shape[:2]))
            bartlett = pm.Normal.dist(shape=shape) * np.tri(n, k=-1) + chi[:, None] * np.eye(n)
            root = pt.linalg.cholesky(scale) @ pt.linalg.inv(bartlett)
            return root @ root.mT + noise

        def cov_logp(cov: TensorVariable, scale: TensorVariable) -> TensorVariable:
            root, scale_root = pt.linalg.cholesky(cov - noise), pt.linalg.cholesky(scale)
            ratio = pt.linalg.solve_triangular(root, scale_root, lower=True, b_ndim=2)
            return (
                df * _log_root_determinant(scale_root)
                - (df + n + 1) * _log_root_determinant(root)
                - (ratio**2).sum(axis=(-2, -1)) / 2
                - (df * n / 2 * np.log(2) + multigammaln(df / 2, n))
            )

        axes = ("component", "column", "column_bis")
        cov = custom(
            scope.name("cov"),
            pt.broadcast_to(self.scale + learned_scale * np.eye(n), scope.shape(*axes)),
            label="InverseWishart",
            draw=draw_cov,
            logp=cov_logp,
            start=lambda scale: scale / (df - n + 1) + noise,
            support_ndim=2,
            default_transform=LogCholeskyExcess(self.noise),
            dims=scope.dims(*axes),
        )
        mu = custom(
            scope.name("mu"),
            (cov - noise) / strength,
            label="MvNormal",
            draw=lambda spread: pm.MvNormal.dist(mean, cov=spread),
            logp=lambda mu, spread: (
                _normal_logp((mu - mean)[..., None], spread)[..., 0] - n * LOG_2PI / 2
            ),
            start=lambda spread: mean + pt.zeros(tuple(spread.shape)[:2]),
            support_ndim=1,
            dims=scope.dims("component", "column"),
        )
        return mu, cov

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        mu, cov = parameters
        n = len(scope.columns)
        if scope.is_complete:
            return _normal_logp(values.T - mu[..., None], cov).T - n * LOG_2PI / 2
        # A missing cell becomes a standard normal at its mean, independent of the others.
        present = ~pt.isnan(values)[:, None, :]
        residuals = pt.where(present, pt.where(present, values[:, None], 0.0) - mu, 0.0)
        masked = pt.where(present[..., None] & present[..., None, :], cov, np.eye(n))
        constant = present.sum(axis=-1) * LOG_2PI / 2
        return _normal_logp(residuals[..., None], masked)[..., 0] - constant

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        mu, cov = parameters
        return pm.MvNormal.dist(mu, cov=cov)
