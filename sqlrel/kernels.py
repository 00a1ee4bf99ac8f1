"""How loops are compiled. A kernel is compiled on its first use after installing, and runs without the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_PART_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True}
_BARE_OPTIONS = {**_PART_OPTIONS, "_nrt": False}


def kernel(function: _Function) -> _Function:
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Numba has no folder that it may write to, so each process compiles for itself
        return njit(**_OPTIONS)(function)


def part(function: _Function) -> _Function:
    """A function that only kernels call, and which so compiles faster."""
    return njit(forceinline=True, **_PART_OPTIONS)(function)


def summing_part(function: _Function) -> _Function:
    """A `part` whose sums may be taken in any order, and so in vector registers."""
    return njit(fastmath={"reassoc"}, **_PART_OPTIONS)(function)


def bare_part(function: _Function) -> _Function:
    """A `part` that makes no arrays. It need not count references to them, which costs more than a short loop."""
    return njit(forceinline=True, **_BARE_OPTIONS)(function)
