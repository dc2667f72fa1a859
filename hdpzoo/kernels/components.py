"""A product of families, as compiled code sees it.

`blocks` has one entry per family. Each holds the addresses of that family's kernels and arrays;
`hdpzoo.families.components.Components` owns the arrays. The functions here apply a kernel to every
block. A *slot* is a row of the records and of the atoms, and stands for one cluster. Blocks that
are not conjugate, and so stay uncollapsed, come last.
"""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from numba import types
from numpy.random import Generator

from hdpzoo.kernels.jit import by_address, compiled, fused, kernel
from hdpzoo.kernels.pointers import call, evaluate, view

# Rows whose likelihoods are computed together. A power of two would crowd a few cache sets.
TILE = 224
# Not plain constants, for each of which numba would compile a callee again.
FIRST_SLOT: Any = np.int64(0)
NO_SLOT: Any = np.int64(-1)

VECTOR, MATRIX, LABELS = types.float64[::1], types.float64[:, ::1], types.int64[::1]
RNG = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
SIGNATURES = {
    "add": types.void(VECTOR, VECTOR, MATRIX, types.float64),
    "refresh": types.void(VECTOR, MATRIX),
    "log_predictive": types.void(MATRIX, VECTOR, MATRIX, types.int64, VECTOR),
    "log_marginal": types.float64(VECTOR, MATRIX),
    "draw": types.void(VECTOR, MATRIX, VECTOR, RNG),
    "log_likelihood": types.void(MATRIX, MATRIX, MATRIX, MATRIX),
    "complete": types.void(MATRIX, LABELS, MATRIX, MATRIX, MATRIX, RNG),
    "learn": types.void(MATRIX, MATRIX, RNG),
    "update_atoms": types.void(MATRIX, MATRIX, LABELS, MATRIX, MATRIX, RNG),
    "log_importance": types.float64(VECTOR, MATRIX, LABELS, MATRIX, types.int64, RNG),
    "log_surrogate": types.void(MATRIX, VECTOR, MATRIX, VECTOR),
}
ARRAYS = ("values", "rows", "seen", "records", "atoms", "prior", "tile", "spare")
SIZES = ("n_columns", "n_statistics", "record_width", "atom_width", "prior_height", "prior_width")
FIELDS = (*SIGNATURES, *ARRAYS, *SIZES, "is_censored")
BLOCK = np.dtype([(field, np.int64) for field in FIELDS], align=True)


@cache
def address_of(
    function: Callable[..., Any], signature: Any, allocates: bool = False, width: int = 0
) -> tuple[int, Any]:
    """Compile a function, with a `width` as its global `WIDTH`. Gives its address and its owner.

    Only the package's own plain functions are cached on disk, since nothing would notice a change
    in what any other calls or reads. Code that names no real file is never cached.
    """
    plain: Any = getattr(function, "py_func", function)
    code, names = plain.__code__, plain.__globals__
    if plain.__closure__ or not names.get("__name__", "").startswith("hdpzoo."):
        code = code.replace(co_filename=f"<{code.co_filename}>")
    elif width:
        names = names | {"WIDTH": np.int64(width)}
    variant = FunctionType(code, names, closure=plain.__closure__)
    variant.__qualname__ += f"_{width}"  # the cache's files and the linker go by this name
    return by_address(variant, signature, allocates=allocates)


@compiled
def _prior(block: np.record) -> np.ndarray:
    return view(block.prior, (block.prior_height, block.prior_width))


@compiled
def _record(block: np.record, slot: int) -> np.ndarray:
    return view(block.records + 8 * slot * block.record_width, (block.record_width,))


@compiled
def _row(block: np.record, row: int) -> np.ndarray:
    return view(block.seen + 8 * row * block.n_columns, (block.n_columns,))


@compiled
def _values(block: np.record, row: int) -> np.ndarray:
    return view(block["values"] + 8 * row * block.n_columns, (block.n_columns,))


@kernel
def clear(blocks: np.ndarray, slot: int) -> None:
    """Zero a slot's statistics."""
    for block in blocks:
        record = _record(block, slot)
        for i in range(block.n_statistics):
            record[i] = 0.0


@kernel
def copy(blocks: np.ndarray, source: int, target: int) -> None:
    """Copy one slot's record to another."""
    for block in blocks:
        old, new = _record(block, source), _record(block, target)
        for i in range(block.record_width):
            new[i] = old[i]


@kernel
def combine(blocks: np.ndarray, first: int, second: int, sign: float, target: int) -> None:
    """Set the statistics of `target` to those of `first` plus `sign` times those of `second`."""
    for block in blocks:
        a, b, result = _record(block, first), _record(block, second), _record(block, target)
        for i in range(block.n_statistics):
            result[i] = a[i] + sign * b[i]


@fused
def add(blocks: np.ndarray, slot: int, row: int, sign: float) -> None:
    """Add a row to a slot's statistics, or with a sign of −1 take it out."""
    for block in blocks:
        call(block.add, (_record(block, slot), _row(block, row), _prior(block), sign))


@fused
def refresh(blocks: np.ndarray, slot: int) -> None:
    """Bring what a slot's record caches up to date with its statistics and the prior."""
    for block in blocks:
        if block.refresh:
            call(block.refresh, (_record(block, slot), _prior(block)))


@kernel
def log_marginal(blocks: np.ndarray, slot: int) -> float:
    """The log marginal likelihood of the rows in a refreshed slot, in the conjugate blocks."""
    total = 0.0
    for block in blocks:
        if block.log_marginal:
            total += evaluate(block.log_marginal, (_record(block, slot), _prior(block)))
    return total


@kernel
def _log_predictive_from_marginals(
    block: np.record, records: np.ndarray, row: np.ndarray, own: int, out: np.ndarray
) -> None:
    """log p(x | rows) = log p(x, rows) − log p(rows)."""
    changed, prior = view(block.spare, (block.record_width,)), _prior(block)
    for k in range(out.size):
        sign = -1.0 if k == own else 1.0
        for i in range(block.record_width):
            changed[i] = records[k, i]
        call(block.add, (changed, row, prior, sign))
        if block.refresh:
            call(block.refresh, (changed, prior))
        after = evaluate(block.log_marginal, (changed, prior))
        out[k] += sign * (after - evaluate(block.log_marginal, (records[k], prior)))


@fused
def _log_predictive(
    block: np.record, first: int, row: np.ndarray, own: int, out: np.ndarray
) -> None:
    """Add one block's part of `log_predictive`."""
    width = block.record_width
    records = view(block.records + 8 * first * width, (out.size, width))
    if block.log_predictive:
        call(block.log_predictive, (records, row, _prior(block), own, out))
    else:
        _log_predictive_from_marginals(block, records, row, own, out)


@fused
def log_predictive(blocks: np.ndarray, first: int, row: int, own: int, out: np.ndarray) -> None:
    """Fill out[k] with a row's log predictive density in the refreshed slot `first + k`.

    The row is left out of the slot with k = `own`, which holds it; `own` is −1 if none does.
    """
    for k in range(out.size):
        out[k] = 0.0
    for block in blocks:
        _log_predictive(block, FIRST_SLOT + first, _row(block, row), FIRST_SLOT + own, out)


@fused
def log_allocation(blocks: np.ndarray, first: int, row: int, out: np.ndarray) -> None:
    """Fill out[:2] with the log weights by which a split allocates a row to two adjacent slots.

    They are its predictive densities, or where a block is not conjugate a surrogate, if it has one.
    """
    out[0] = out[1] = 0.0
    for block in blocks:
        if not block.log_importance:
            _log_predictive(block, first, _row(block, row), NO_SLOT, out[:2])
        elif block.log_surrogate:
            halves = view(block.records + 8 * first * block.record_width, (2, block.record_width))
            call(block.log_surrogate, (halves, _row(block, row), _prior(block), out))


@kernel
def draw(blocks: np.ndarray, slot: int, target: int, rng: Generator) -> None:
    """Draw the atom in `target` from the posterior given the rows in the refreshed `slot`."""
    for block in blocks:
        atom = view(block.atoms + 8 * target * block.atom_width, (block.atom_width,))
        call(block.draw, (_record(block, slot), _prior(block), atom, rng))


@kernel
def _add_log_likelihood(block: np.record, first_atom: int, start: int, out: np.ndarray) -> None:
    """Add one block's part of `log_likelihood`, with the tile's rows transposed to vectorise."""
    n_atoms, n_rows = out.shape
    columns = view(block.tile, (block.n_columns, n_rows))
    for i in range(n_rows):
        values = _values(block, start + i)
        for j in range(block.n_columns):
            columns[j, i] = values[j]
    atoms = view(block.atoms + 8 * first_atom * block.atom_width, (n_atoms, block.atom_width))
    call(block.log_likelihood, (atoms, columns, _prior(block), out))


@kernel
def log_likelihood(blocks: np.ndarray, start: int, out: np.ndarray) -> None:
    """Fill out[k, i] with the log density of row `start + i` under atom k, for up to `TILE` rows.

    Missing cells and latent variables are summed out.
    """
    for k in range(out.shape[0]):
        for i in range(out.shape[1]):
            out[k, i] = 0.0
    for block in blocks:
        _add_log_likelihood(block, FIRST_SLOT, start, out)


@kernel
def log_prior_predictive(
    blocks: np.ndarray, empty: int, start: int, out: np.ndarray, scratch: np.ndarray
) -> None:
    """Fill out[i] with the log prior predictive density of row `start + i`, for up to `TILE` rows.

    The slot `empty` is refreshed, and has no rows. Where there is no closed form, for holes,
    ranks or a non-conjugate family, its atom, a draw from the prior, gives an unbiased estimate.
    """
    for i in range(out.size):
        out[i] = 0.0
    for block in blocks:
        estimates = view(scratch.ctypes.data, (1, out.size))
        for i in range(out.size):
            estimates[0, i] = 0.0
        _add_log_likelihood(block, empty, start, estimates)
        for i in range(out.size):
            values = _values(block, start + i)
            closed_form = not (block.log_importance or block.is_censored)
            for value in values:
                closed_form &= value == value
            if closed_form:
                _log_predictive(block, empty, values, NO_SLOT, out[i : i + 1])
            else:
                out[i] += estimates[0, i]


@kernel
def complete(blocks: np.ndarray, n_atoms: int, labels: np.ndarray, rng: Generator) -> None:
    """Draw each row's missing cells and latent variables, given its atom."""
    for block in blocks:
        if block.complete:
            atoms = view(block.atoms, (n_atoms, block.atom_width))
            values = view(block["values"], (labels.size, block.n_columns))
            rows = view(block.rows, (labels.size, block.n_columns))
            call(block.complete, (atoms, labels, values, _prior(block), rows, rng))


@kernel
def learn(blocks: np.ndarray, n_atoms: int, rng: Generator) -> None:
    """Update the learned parts of the base measure, given the first `n_atoms` atoms."""
    for block in blocks:
        if block.learn:
            call(block.learn, (view(block.atoms, (n_atoms, block.atom_width)), _prior(block), rng))


@kernel
def update_atoms(blocks: np.ndarray, n_atoms: int, labels: np.ndarray, rng: Generator) -> None:
    """Update the first `n_atoms` atoms and the base measure, where that needs the rows."""
    for block in blocks:
        if block.update_atoms:
            records = view(block.records, (n_atoms, block.record_width))
            atoms = view(block.atoms, (n_atoms, block.atom_width))
            rows = view(block.seen, (labels.size, block.n_columns))
            call(block.update_atoms, (records, atoms, labels, rows, _prior(block), rng))


@kernel
def keep_atoms(blocks: np.ndarray, n_atoms: int) -> None:
    """Copy the first atoms into their own records, in the blocks that are not collapsed."""
    for block in blocks[n_collapsed(blocks) :]:
        atoms = view(block.atoms, (n_atoms, block.atom_width))
        for k in range(n_atoms):
            for i in range(block.atom_width):
                _record(block, k)[block.n_statistics + i] = atoms[k, i]


@kernel
def n_collapsed(blocks: np.ndarray) -> int:
    """The number of conjugate blocks, which come before the uncollapsed ones."""
    count = 0
    for block in blocks:
        count += block.log_importance == 0
    return count


@kernel
def draw_auxiliary(blocks: np.ndarray, empty: int, donor: int, rng: Generator) -> None:
    """Give the empty slot the atom that a new cluster would have (Neal 2000, algorithm 8).

    It is a draw from the prior, unless the rows on the move are all that slot `donor` has: then it
    is theirs. `donor` is otherwise −1.
    """
    for block in blocks:
        record = _record(block, empty)
        atom = record[block.n_statistics :]
        if donor < 0:
            call(block.draw, (record, _prior(block), atom, rng))
        else:
            own = _record(block, donor)[block.n_statistics :]
            for i in range(atom.size):
                atom[i] = own[i]


@kernel
def log_importance(
    blocks: np.ndarray, slot: int, members: np.ndarray, n_rows: int, is_new: int, rng: Generator
) -> float:
    """What stands for the log marginal likelihood of `members` when a slot's atom is not collapsed.

    That is log p(θ) f(rows | θ) / q(θ), with θ first drawn from the proposal q if `is_new`.
    """
    total = 0.0
    for block in blocks:
        rows, record = view(block.seen, (n_rows, block.n_columns)), _record(block, slot)
        total += evaluate(
            block.log_importance, (record, rows, members, _prior(block), np.int64(is_new), rng)
        )
    return total


@kernel
def log_uncollapsed(blocks: np.ndarray, labels: np.ndarray, scratch: np.ndarray) -> float:
    """The log likelihood of all rows under their clusters' uncollapsed atoms."""
    total = 0.0
    for row in range(labels.size if blocks.size else 0):
        log_predictive(blocks, labels[row], row, NO_SLOT, scratch[:1])
        total += scratch[0]
    return total


@kernel
def accumulate(blocks: np.ndarray, n_slots: int, labels: np.ndarray) -> None:
    """Recompute the statistics of the first `n_slots` slots from the rows' labels."""
    for slot in range(n_slots):
        clear(blocks, slot)
    for block in blocks:
        prior = _prior(block)
        for row in range(labels.size):
            call(block.add, (_record(block, labels[row]), _row(block, row), prior, 1.0))


@kernel
def tally(blocks: np.ndarray, n_slots: int, labels: np.ndarray) -> None:
    """The same as `accumulate`, and refresh those slots."""
    accumulate(blocks, n_slots, labels)
    for slot in range(n_slots):
        refresh(blocks, slot)


@kernel
def pool(blocks: np.ndarray, n_slots: int, parts: np.ndarray) -> None:
    """Set the first slots to the sums of what the (thread, block) `parts` have accumulated."""
    for slot in range(n_slots):
        clear(blocks, slot)
        for thread in range(parts.shape[0]):
            for b in range(blocks.size):
                total, part = _record(blocks[b], slot), _record(parts[thread, b], slot)
                for i in range(blocks[b].n_statistics):
                    total[i] += part[i]
        refresh(blocks, slot)
