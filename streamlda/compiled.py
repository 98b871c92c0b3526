"""The one way that hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Reassociation lets sums use vector instructions. NaN and infinity keep their meaning.
VECTORISING = {"reassoc", "contract"}


def compiler(**options: Any) -> Callable[[Function], Function]:
    """A decorator for kernels that Python calls, with more of Numba's options."""
    compile_function = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
    return cast(Callable[[Function], Function], compile_function)


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL. Arithmetic is as written."""
    return compiler()(function)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered."""
    return compiler(fastmath=VECTORISING)(function)
