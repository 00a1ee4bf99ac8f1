"""Pieces of a schema file, for writing one and for advice that users paste into theirs."""

from collections.abc import Mapping

import tomlkit


def toml_key(name: str) -> str:
    return tomlkit.key(name).as_string()


def toml_text(value: object) -> str:
    """On one line, with a space inside the braces of a table."""
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{toml_key(name)} = {toml_text(each)}" for name, each in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_text, value))}]"
    return tomlkit.item(value).as_string()
