"""Learns the word with which a database names its identifiers, such as Nummer in Kundennummer, in any language."""

from collections import Counter, defaultdict

from sqlrel.discovery.names import GENERIC, Marker, Words, is_long_enough
from sqlrel.discovery.survey import Survey
from sqlrel.schema.tables import Table, Type

_LEADING_COLUMNS = 2  # a row number may come before the identifier
_MIN_TABLES = 2


def learn_marker(survey: Survey) -> None:
    """It is the part that most tables' leading columns share, if some of those are unique."""
    tables = [t for t in survey.examined() if survey.settings(t).links is None and t.name not in survey.declares_links]
    n_uses = Counter(survey.name(table, name).words for table in tables for name in table.column_names)
    bearers: dict[str, list[tuple[Table, str]]] = defaultdict(list)
    known = set()
    for table in tables:
        for column in table.columns[:_LEADING_COLUMNS]:
            name = survey.name(table, column.name)
            if name.marker and name.stem and n_uses[name.words] > 1:
                known.add(table.name)
            elif name.marker is Marker.NONE and column.type in (Type.INTEGER, Type.TEXT) and not name.is_measure:
                for part in _parts(name.words) - GENERIC:
                    bearers[part].append((table, column.name))
    n_names = Counter(part for words in n_uses for part in _parts(words))
    support = {part: len({table.name for table, _ in places}) for part, places in bearers.items() if n_names[part] > 1}
    best = max(sorted(support), key=lambda part: (support[part], n_names[part], len(part)), default=None)
    if best is None or support[best] < max(_MIN_TABLES, len(known) + 1, len(tables) / 3):
        return
    unique = [survey.name(t, name).words for t, name in bearers[best] if survey.profile.identifies_rows(t, (name,))]
    if len(unique) >= _MIN_TABLES or any(n_uses[words] > 1 for words in unique):
        survey.learned_marker = best
        survey.read_names()


def _parts(words: Words) -> set[str]:
    """The first word, the last, and the last one's endings, as some languages join their words."""
    endings = (words[-1][start:] for start in range(1, len(words[-1]))) if words else ()
    whole = {word for word in (*words[:1], *words[-1:]) if not word.isdigit()}
    return whole | {ending for ending in endings if is_long_enough(ending) and words[-1] not in GENERIC}
