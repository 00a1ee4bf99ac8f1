"""Guesses which columns are not what their type suggests: codes, identifiers and free text."""

from dataclasses import replace

import numpy as np

from sqlrel.discovery.decisions import Decision, Topic
from sqlrel.discovery.names import YEARS, Marker, Name, word_set
from sqlrel.discovery.profile import TextRange, Variety
from sqlrel.discovery.serials import serials
from sqlrel.discovery.survey import Survey
from sqlrel.schema.digit_codes import SHORTEST_CODE, are_codes
from sqlrel.schema.tables import Column, Kind, Table, Type

_CODES = word_set("type kind status category class code cd zip zipcode postcode gender sex color colour region")
_CONTACTS = word_set("email mail phone telephone mobile fax url uri homepage website password hash token ssn isbn iban")
_PROSE = word_set("text body comment comments note notes description message content review summary abstract about bio")
_KINDS = {
    "code": Kind.CATEGORY,
    "category": Kind.CATEGORY,
    "number": Kind.NUMBER,
    "identifier": Kind.NONE,
    "text": Kind.TEXT,
}
_LOOKUP_ROWS = 200  # even the long descriptions in a table this small are categories of the rows that refer to it
_PROSE_LENGTH = 50
_GENERATED_LENGTH = 15
_FEW_VALUES = 20
_FEW_ENTITIES = 50
_LONG_NUMBER = 1e6  # no line or round is numbered so high
_LOOKED_AT = 1000  # different numbers

_Guess = tuple[str, str]  # what the column is, and the evidence


def guess_kinds(survey: Survey) -> None:
    links = survey.schema.links
    joined = _joined(survey)
    referenced = {link.to for link in links}
    guessed = {(found.table, found.columns) for found in survey.guessed if found.topic is Topic.LINK}
    parents = {(link.table, *link.columns): link.to for link in links if (link.table, link.columns) in guessed}
    for table in survey.examined():
        columns = _unsettled(table)
        suspects = {c.name: c for c in columns if (table.name, c.name) not in joined and _is_suspect(survey, table, c)}
        texts = survey.profile.text_ranges(table, [c for c in suspects.values() if c.type is Type.TEXT])
        for plain in (name for name, found in texts.items() if _is_plain_text(survey.name(table, name), found)):
            del suspects[plain]
        varieties = survey.profile.varieties(
            table, [c for c in suspects.values() if not _is_code(survey.name(table, c.name), c)]
        )
        for column in columns:
            name = survey.name(table, column.name)
            if parent := parents.get((table.name, column.name)):
                guess = _kind_of_natural_link(survey, table, column, survey.tables[parent])
            elif column.name not in suspects:
                continue
            elif _is_code(name, column):
                guess = "code", "a whole number, named as a code"
            elif column.type is Type.TEXT:
                guess = _kind_of_text(name, texts[column.name], varieties[column.name], table.name in referenced)
            else:
                guess = _kind_of_number(survey, table, column, varieties[column.name])
            if guess:
                _note(survey, table, column, guess)
        _guess_digit_codes(survey, table, [c for c in columns if (table.name, c.name) not in joined])


def guess_serials(survey: Survey) -> None:
    joined = _joined(survey)
    for table in (each for each in survey.examined() if not each.implied_by):
        columns = [c for c in _unsettled(table) if (table.name, c.name) not in joined]
        for column, evidence in serials(survey, table, columns):
            _note(survey, table, column, ("identifier", evidence))


def _joined(survey: Survey) -> set[tuple[str, str]]:
    ends = (end for link in survey.schema.links for end in ((link.table, link.columns), (link.to, link.to_columns)))
    return {(table, name) for table, names in ends for name in names}


def _unsettled(table: Table) -> list[Column]:
    return [c for c in table.columns if c.kind is None and table.key != (c.name,) and c.name != table.time]


def _note(survey: Survey, table: Table, column: Column, guess: _Guess) -> None:
    survey.tables[table.name] = survey.tables[table.name].with_column(replace(column, kind=_KINDS[guess[0]]))
    survey.guessed.append(Decision(table.name, Topic.KIND, (column.name,), True, guess[1], guess[0]))


def _guess_digit_codes(survey: Survey, table: Table, columns: list[Column]) -> None:
    """Phone numbers and the like, under any name. A frame holds them as reals if one is missing."""
    numbers = [column for column in columns if _may_be_digit_codes(survey, table, column)]
    for column, spread in zip(numbers, survey.profile.spreads(table, numbers).values(), strict=True):
        is_long = spread.high >= 10 ** (SHORTEST_CODE - 1)
        if is_long and are_codes(np.array(survey.profile.some_numbers(table, column, _LOOKED_AT))):
            variety = survey.profile.varieties(table, [column])[column.name]
            evidence = f"long whole numbers, spread as codes are; {_counted(variety)}"
            _note(survey, table, column, ("code" if variety.repeats else "identifier", evidence))


def _may_be_digit_codes(survey: Survey, table: Table, column: Column) -> bool:
    is_settled = survey.tables[table.name].column(column.name).kind is not None or column.unit
    if is_settled or not column.type.is_number or survey.is_described(table):
        return False
    # A table that declares its key and links is not scanned only to check its amounts.
    is_declared = survey.given.table(table.name).key and table.name in survey.declares_links
    return not (is_declared and survey.name(table, column.name).is_measure)


def _is_suspect(survey: Survey, table: Table, column: Column) -> bool:
    """Whether the column is worth a look. The more was said of a table, the less is guessed."""
    name = survey.name(table, column.name)
    if column.type.is_number and name.marker is Marker.ID:
        return True
    if survey.is_described(table):
        return False
    if column.type is Type.TEXT:
        is_hinted = name.marker is Marker.ID or not (_CONTACTS | _PROSE).isdisjoint(name.words[-2:])
        return is_hinted or not (survey.given.table(table.name).key or table.name in survey.declares_links)
    if column.type is not Type.INTEGER or name.is_measure:
        return False
    is_reference = not name.is_plural and bool(survey.names.other_tables_named_by(table.name, column.name))
    return _is_code(name, column) or bool(name.marker) or is_reference or not _CONTACTS.isdisjoint(name.words[-1:])


def _is_code(name: Name, column: Column) -> bool:
    is_named_so = not _CODES.isdisjoint(name.words[-1:]) or "zip" in name.words
    return column.type is Type.INTEGER and is_named_so and not name.is_measure


def _kind_of_natural_link(survey: Survey, table: Table, column: Column, parent: Table) -> _Guess | None:
    """A guessed link must not cost a column that meant something by itself."""
    name, profile = survey.name(table, column.name), survey.profile
    if column.type is Type.TEXT and name.marker is not Marker.ID and (n := profile.n_rows(parent)) <= _LOOKUP_ROWS:
        names_entities = n > _FEW_ENTITIES and profile.text_range(table, column.name).looks_generated
        return None if names_entities else ("category", "a link, but also a category in itself")
    if column.type.is_number and not YEARS.isdisjoint(name.stem[-1:]) and name.marker is Marker.NONE:
        return "number", "a link, but also a year"
    return None


def _counted(variety: Variety) -> str:
    return f"{variety.n_distinct:,} different values among {variety.n_known:,}"


def _kind_of_number(survey: Survey, table: Table, column: Column, variety: Variety) -> _Guess | None:
    name = survey.name(table, column.name)
    if name.marker is Marker.ID:
        return "code" if variety.repeats else "identifier", f"named as an identifier; {_counted(variety)}"
    is_unique = name.marker and variety.n_distinct == variety.n_known >= _FEW_VALUES
    if is_unique or survey.profile.spread(table, column.name).high >= _LONG_NUMBER:
        return "identifier", f"named as a reference number; {_counted(variety)}"
    return None


def _is_named_as_an_identifier(name: Name) -> bool:
    return name.marker is Marker.ID or not _CONTACTS.isdisjoint(name.words[-2:])


def _is_generated(texts: TextRange) -> bool:
    """Digits alone may be a quantity, and are judged by their spread."""
    return texts.looks_generated and texts.mean_length >= _GENERATED_LENGTH and not texts.last.isdigit()


def _is_plain_text(name: Name, texts: TextRange) -> bool:
    """It is a category however many values it has, which spares counting them."""
    return texts.mean_length < _PROSE_LENGTH and not (_is_named_as_an_identifier(name) or _is_generated(texts))


def _kind_of_text(name: Name, texts: TextRange, variety: Variety, is_referenced: bool) -> _Guess | None:
    if 10 * variety.n_distinct < 9 * variety.n_known or variety.n_known < _FEW_VALUES:
        return None
    is_lookup = is_referenced and variety.n_known <= _LOOKUP_ROWS
    if texts.mean_length >= _PROSE_LENGTH and not is_lookup and not _is_generated(texts):
        return "text", f"{texts.mean_length:.0f} characters on average; {_counted(variety)}"
    if _is_named_as_an_identifier(name):
        return "identifier", f"named as an identifier or an address; {_counted(variety)}"
    return ("identifier", f"spelled as an identifier; {_counted(variety)}") if _is_generated(texts) else None
