"""The engines that a model can be exported for."""

from sqlrel.errors import check_choice
from sqlrel.sources.cleaning import cleaned
from sqlrel.sql.dialect import Dialect, all_dialects

DIALECTS = all_dialects(cleaned)


def dialect_named(name: str) -> Dialect:
    check_choice("dialect", name, DIALECTS)
    return DIALECTS[name]
