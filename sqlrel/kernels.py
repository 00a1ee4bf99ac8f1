"""How loops are compiled. A kernel is compiled on its first use after installing, and runs without the GIL.

Kernels make no arrays, so callers pass in those for results and for scratch. Numba then counts no references, which
would cost more than a short loop does, and much of the time to compile.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from numba import njit, types
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


class _QuickCache(FunctionCache):
    """Before it loads code, Numba readies its whole compiler. That is a sixth of a small fit, and kernels need none of
    it, as they do not use its runtime."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: _Function) -> _Function:
    compiled: Any = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # Numba has no folder that it may write to, so each process compiles for itself
        compiled._cache = _QuickCache(function)  # noqa: SLF001 (what `cache=True` does, with another class)
    return compiled


def part(function: _Function) -> _Function:
    """A function that only kernels call, and which so compiles faster."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def summing_part(function: _Function) -> _Function:
    """A `part` whose sums may be taken in any order, and so in vector registers."""
    return register_jitable(fastmath={"reassoc"}, **_OPTIONS)(function)


def _choosing(operator: str) -> Any:
    """In place of `max` and `min`, which Numba compiles anew for each pair of types."""

    def choose(typing: Any, first: Any, second: Any) -> Any:
        is_float = isinstance(first, types.Float) or isinstance(second, types.Float)
        kind = types.float64 if is_float else types.int64

        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            compare = builder.fcmp_ordered if is_float else builder.icmp_signed
            return builder.select(compare(operator, given[1], given[0]), given[1], given[0])

        return kind(kind, kind), generate

    return intrinsic(choose)


larger, smaller = _choosing(">"), _choosing("<")
