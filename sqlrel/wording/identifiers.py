"""Names that stay distinct whatever an engine does to letter case and length."""

import re
import unicodedata
from collections.abc import Iterable

MAX_NAME_LENGTH = 63  # PostgreSQL's, so that a feature has one name on every engine


class Names:
    def __init__(self, max_bytes: int, taken: Iterable[str] = ()) -> None:
        self._max_bytes = max_bytes
        self._taken = {name.casefold() for name in taken}

    def unique(self, wanted: str) -> str:
        """The wanted name, cut to length, with a suffix if it is taken."""
        attempt = 1
        while True:
            suffix = f"_{attempt}" if attempt > 1 else ""
            name = wanted.encode()[: self._max_bytes - len(suffix)].decode(errors="ignore") + suffix
            if name.casefold() not in self._taken:
                self._taken.add(name.casefold())
                return name
            attempt += 1


def identifier(wording: str, max_length: int) -> str:
    """A feature's wording as a name that needs no quotes. Filler words go first when it is too long."""
    text = re.sub(r"(?<=\d),(?=\d)", "", wording.replace("'s ", " "))
    text = re.sub(r"(?<!\w)-(?=\d)", "minus ", text)
    words = re.findall(r"[a-z0-9]+", unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower())
    if len("_".join(words)) > max_length:
        short = {"number": "n", "average": "avg", "standard": "sd", "highest": "max", "lowest": "min"}
        filler = {"of", "the", "with", "and", "in", "that", "have", "are", "among", "is", "at", "deviation", "each"}
        words = [short.get(word, word) for word in words if word not in filler]
    name = "_".join(words)
    if len(name) > max_length:  # the ends tell similar features apart: the function, and the last condition
        name = f"{name[: max_length // 2 - 1].rstrip('_')}__{name[-(max_length // 2 - 1) :].lstrip('_')}"
    return name if re.match(r"[a-z]", name) else f"feature_{name}"[:max_length].rstrip("_")
