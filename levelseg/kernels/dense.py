"""Matrix products whose sums always run in one order. A BLAS library's order depends on its number of threads."""

import numpy as np

from levelseg.kernels.runtime import kernel
from levelseg.kernels.vectors import LANES, add_product, load, store_at_least

_ROWS = 8


def dense(left: np.ndarray, right: np.ndarray, bias: np.ndarray | None = None, *, rectify: bool = False) -> np.ndarray:
    """`left @ right + bias` in float32, on one thread, and with `rectify` no less than zero.

    `left` may be a transposed array at no cost. The columns of `right` are a multiple of `LANES`.
    """
    (rows, inner), columns = left.shape, right.shape[1]
    if inner != len(right) or columns % LANES or (bias is not None and bias.shape != (columns,)):
        raise ValueError(f"Cannot multiply {left.shape} by {right.shape}.")
    flat, (row_step, inner_step) = (left.T, (1, rows)) if left.flags.f_contiguous else (left, (inner, 1))
    offsets = np.zeros(columns, np.float32) if bias is None else bias
    product = np.empty((rows, columns), np.float32)
    a, b, c = (np.ascontiguousarray(array, np.float32).reshape(-1) for array in (flat, right, offsets))
    _multiply(a, b, c, row_step, inner_step, rows, inner, np.float32(0 if rectify else -np.inf), product.reshape(-1))
    return product


@kernel
def _multiply(
    left: np.ndarray,
    right: np.ndarray,
    bias: np.ndarray,
    row_step: int,
    inner_step: int,
    rows: int,
    inner: int,
    floor: np.float32,
    product: np.ndarray,
) -> None:
    columns, last = len(bias), rows - 1
    for row in range(0, rows, _ROWS):
        s0, s1, s2 = row * row_step, min(row + 1, last) * row_step, min(row + 2, last) * row_step
        s3, s4, s5 = min(row + 3, last) * row_step, min(row + 4, last) * row_step, min(row + 5, last) * row_step
        s6, s7 = min(row + 6, last) * row_step, min(row + 7, last) * row_step
        for column in range(0, columns, LANES):
            t0 = t1 = t2 = t3 = t4 = t5 = t6 = t7 = load(bias, column)
            for k in range(inner):
                w, at = load(right, k * columns + column), k * inner_step
                t0, t1 = add_product(left, s0 + at, w, t0), add_product(left, s1 + at, w, t1)
                t2, t3 = add_product(left, s2 + at, w, t2), add_product(left, s3 + at, w, t3)
                t4, t5 = add_product(left, s4 + at, w, t4), add_product(left, s5 + at, w, t5)
                t6, t7 = add_product(left, s6 + at, w, t6), add_product(left, s7 + at, w, t7)
            totals = (t0, t1, t2, t3, t4, t5, t6, t7)
            for offset in range(min(_ROWS, rows - row)):
                store_at_least(product, (row + offset) * columns + column, totals[offset], floor)
