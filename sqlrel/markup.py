"""Names and values from a database are shown as text, whatever they hold."""

import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jinja2 import Environment

# Terminal escapes, and the marks that make text read backwards.
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def visible(text: object) -> str:
    """The text with its control characters spelled out."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


@cache
def templates(package: str) -> "Environment":
    """The HTML templates in a package's `templates` folder. They escape all that is not marked as HTML."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    return Environment(
        loader=PackageLoader(package),
        autoescape=True,
        finalize=lambda value: value if hasattr(value, "__html__") else visible(value),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
