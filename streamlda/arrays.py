"""Array types, and picking rows and moving columns."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.uint8]
Mask: TypeAlias = NDArray[np.bool_]

LARGEST_VALUE = 1e100
"""Of a feature. Squares of larger values, summed over a stream, could overflow."""

Item = TypeVar("Item")


def pick(column: Sequence[Item], rows: Ints) -> list[Item]:
    return list(map(column.__getitem__, rows.tolist()))


def select(column: list[Item], rising: Ints) -> list[Item]:
    """As `pick`, for rows in rising order. All of them give the same list back."""
    return column if len(rising) == len(column) else pick(column, rising)


def realign(
    array: NDArray[Any],
    old: Sequence[Hashable],
    new: Sequence[Hashable],
    fill: float | Floats = 0,
    axis: int = -1,
) -> NDArray[Any]:
    """Reorder one axis from the names `old` to the names `new`, filling the names it lacked."""
    place = {name: index for index, name in enumerate(old)}
    targets = [index for index, name in enumerate(new) if name in place]
    moved = np.moveaxis(array, axis, -1)
    result = np.full((*moved.shape[:-1], len(new)), fill, array.dtype)
    result[..., targets] = moved[..., [place[new[index]] for index in targets]]
    return np.ascontiguousarray(np.moveaxis(result, -1, axis))
