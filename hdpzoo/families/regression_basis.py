"""The basis of a design in which its coefficients get their default prior.

The terms are made orthonormal over the training rows, each against those before it. A prior that
is weak for every coefficient there is weak in every direction of the design, and does not depend
on the covariates' origins or units.
"""

from typing import NamedTuple

import numpy as np

ROUNDING = 1e-13  # a term is redundant if less than this fraction of what went into it is left


class Basis(NamedTuple):
    matrix: np.ndarray  # terms @ matrix has orthogonal columns
    is_spanning: np.ndarray  # which columns have a mean square of one; the others are zero
    has_constant: bool  # whether the first column is all ones


def orthonormal_basis(terms: np.ndarray, magnitudes: np.ndarray) -> Basis:
    """Gram-Schmidt on (row, term) values, which were as large as `magnitudes` before centring."""
    n_rows, n_terms = terms.shape
    root = np.linalg.qr(np.column_stack([terms, np.ones(n_rows)]), mode="r") / np.sqrt(n_rows)
    plain, spans = _gram_schmidt(root, np.eye(n_terms + 1), np.r_[magnitudes, 1.0])
    if spans[-1]:
        return Basis(plain[:-1, :-1], spans[:-1], False)
    # The terms add up to a constant, with an intercept or without. It takes the place of one.
    constant = -plain[:-1, -1]
    replaced = np.flatnonzero(np.abs(constant) > 1e-6 * np.abs(constant).max())[-1]
    start = np.column_stack([constant, np.delete(np.eye(n_terms), replaced, axis=1)])
    return Basis(*_gram_schmidt(root[:, :-1], start, magnitudes), True)


def _gram_schmidt(
    root: np.ndarray, start: np.ndarray, magnitudes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    matrix, is_spanning = start.copy(), np.zeros(len(start), dtype=bool)
    for j, column in enumerate(matrix.T):
        earlier = matrix[:, is_spanning]
        for _ in range(2):  # the second pass removes what rounding left of the first
            column -= earlier @ ((root @ column) @ root @ earlier)
        size = np.linalg.norm(root @ column)
        is_spanning[j] = size > ROUNDING * (np.abs(column) @ magnitudes)
        column /= size if is_spanning[j] else 1.0
    return matrix, is_spanning
