"""Keeps the members that only sqlrel's own modules use out of a user's completions."""

from collections.abc import Iterable
from typing import ClassVar


class Surface:
    """A class that users hold. They are shown its documented members, and not those named in `internal`."""

    _internal: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls, internal: str = "", **options: object) -> None:
        super().__init_subclass__(**options)
        cls._internal = frozenset(internal.split()).union(*(getattr(base, "_internal", ()) for base in cls.__bases__))

    def __dir__(self) -> Iterable[str]:
        return [name for name in super().__dir__() if name not in self._internal]
