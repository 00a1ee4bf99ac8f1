"""What the user has said about features: those to keep, to leave out, and to follow in one direction only."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy.stats import rankdata

from sqlrel.errors import SqlrelError, suggest, warn
from sqlrel.findings import Finding, Severity
from sqlrel.language.movement import Place, movement, parts_of, place_of
from sqlrel.language.terms import Earlier, Path, UserFeature, Value, aggregates_in, walk
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind, Type
from sqlrel.search.config import EFFORTS, Effort
from sqlrel.search.feature_kinds import KINDS, LEARNED, PEERS
from sqlrel.search.sampling import evenly
from sqlrel.sql.labels.questions import target_of
from sqlrel.sql.labels.references import Expression, end_table
from sqlrel.sql.labels.user_features import definition_of, user_features
from sqlrel.trees.block import Block
from sqlrel.wording.column_words import column_words
from sqlrel.wording.identifiers import MAX_NAME_LENGTH, Names, identifier

_TWINS, _COMPARED = 0.95, 2000  # the rank correlation from which a feature could stand in for another; the examples
_WITH_NO_TABLE = ("cutoff", "outcome")  # a feature's name has one of these words, or a table's or a column's


@dataclass(frozen=True)
class Wishes:
    """An estimator's `exclude`, `monotone` and `effort`."""

    exclude: Sequence[str] = ()
    monotone: Mapping[str, int] = field(default_factory=dict)
    effort: Effort = EFFORTS["normal"]


class Steering:
    def __init__(self, problem: Problem, wishes: Wishes, peers: Collection[Path] = ()) -> None:
        """`peers` are the paths that lead to other entities' rows."""
        self._problem, self._peers, self._own = problem, peers, user_features(problem)
        self._kinds, self._banned = set[str](), set[Place | str]()
        self._unmet: dict[Place | str, str] = {}
        self._names = cache(_names_of)
        for name in wishes.exclude:
            if name.casefold() in (*KINDS, PEERS) and not self._is_own(name):
                self._kinds.add(name.casefold())
            else:
                self._banned.add(self._meant("exclude", name))
        self._signs = {self._meant("monotone", name): sign for name, sign in wishes.monotone.items()}
        self._columns = {place: sign for place, sign in self._signs.items() if not isinstance(place, str)}
        self._reads_names = any(isinstance(each, str) for each in (*self._banned, *self._signs))
        self._check_directions()
        self.own = [each for each in self._own if self.allows(each)]
        if LEARNED in self._kinds and not self.own:
            raise SqlrelError(
                f"exclude={LEARNED!r} leaves only your own features, and the task has none. Give it some."
            )
        # A feature of one column alone stands for it, and any other that read the column could undo its direction.
        for definition in (definition_of(problem, each.name) for each in self.own if self._sign_by_name(each)):
            if not definition.summaries and len(places := self._places_in(definition)) == 1:
                self._banned |= places - self._columns.keys()

    def _is_own(self, name: str) -> bool:
        return name.casefold() in (each.name.casefold() for each in self._own)

    def _meant(self, option: str, name: str) -> Place | str:
        """A column, or else a feature's name in the form that is compared."""
        tables = sorted(self._problem.stored_schema.tables, key=lambda each: each.name != self._problem.entities.name)
        places = [(table.name, column) for table in tables for column in table.column_names]
        found = [each for each in places if name.casefold() in (".".join(each).casefold(), each[1].casefold())]
        if found and not self._is_own(name):
            if found[1:] and found[0][0] != self._problem.entities.name:
                raise SqlrelError(f"{option} names {name!r}, which several tables have. Write {'.'.join(found[0])}.")
            return found[0]
        words = {*_WITH_NO_TABLE, *(word for place in places for each in place for word in _words(each))}
        is_worded = len(_words(name)) > 1 and any(word[: max(3, len(word) - 2)] in name.casefold() for word in words)
        if not self._is_own(name) and (not is_worded or re.fullmatch(r"[^\s.]+\.[^\s.]+", name)):
            known = [
                *(each.name for each in self._own),
                *map(".".join, places),
                *self._problem.entities.column_names,
                *([*KINDS, PEERS] * (option == "exclude")),
            ]
            raise SqlrelError(
                f"{option} names {name!r}, which is no {'kind of feature, ' * (option == 'exclude')}feature or column; "
                f"{suggest(name, known)} A model's get_feature_names_out() gives its features' names."
            )
        self._unmet[_plain(name)] = f"{option} names {name!r}"
        return _plain(name)

    def _check_directions(self) -> None:
        for table, name in self._columns:
            column = self._problem.schema.table(table).column(name)
            if column.kind is not Kind.NUMBER and not (column.kind is Kind.CATEGORY and column.type is Type.BOOLEAN):
                raise SqlrelError(
                    f"monotone names {table}.{name}, which is not used as a number, and so has no direction. If it is "
                    "one, list it under numeric in the schema; else name a feature that is made from it."
                )
        for feature in (each for each in self._own if not self._sign_by_name(each) and not self._is_banned(each)):
            if read := self._places_in(definition_of(self._problem, feature.name)) & self._columns.keys():
                raise SqlrelError(
                    f"The feature {feature.name!r} reads {'.'.join(min(read))}, and so could undo its direction. "
                    f"Give {feature.name!r} a direction in monotone too."
                )

    def _places_in(self, expression: Expression) -> set[Place]:
        return {(end_table(self._problem, each.via).name, each.column) for each in expression.fields}

    def _named(self, value: Value, names: Collection[Place | str]) -> str | None:
        found = next((each for each in self._names(value) if each in names), None) if self._reads_names else None
        self._unmet.pop(found or "", None)
        return found

    def _sign_by_name(self, value: Value) -> int:
        return self._signs.get(self._named(value, self._signs) or "", 0)

    def _is_banned(self, value: Value, table: str | None = None) -> bool:
        """Whether it is named, or is made from something that is. `table` has its row, if not the example."""
        if place_of(self._problem, table, value) in self._banned or (not table and self._named(value, self._banned)):
            return True
        if isinstance(value, Earlier) and self._places_in(target_of(self._problem)) & self._banned:
            return True
        return any(self._is_banned(part, row) for row, part in parts_of(value, table))

    def _is_of_a_banned_kind(self, feature: Value) -> bool:
        terms = list(walk(feature))
        if PEERS in self._kinds:
            reads_their_outcomes = any(isinstance(each, Earlier) and each.via for each in terms)
            if reads_their_outcomes or any(each.path in self._peers for each in aggregates_in(feature)):
                return True
        return any(KINDS[kind](term) for kind in self._kinds - {PEERS} for term in terms)

    def direction(self, feature: Value) -> int | None:
        """1 or -1 if the score may only rise or fall with it, 0 if it is free, and None if neither would do."""

        def of_a_part(value: Value, table: str | None) -> int | None:
            if not table and (sign := self._sign_by_name(value)):
                return sign
            if isinstance(value, Earlier) and self._places_in(target_of(self._problem)) & self._columns.keys():
                return None
            return self._columns.get(place_of(self._problem, table, value) or ("", ""), 0)

        return movement(self._problem, feature, of_a_part) if self._signs else 0

    def allows(self, feature: Value) -> bool:
        is_excluded = (self._kinds and self._is_of_a_banned_kind(feature)) or (
            self._banned and self._is_banned(feature)
        )
        return not is_excluded and self.direction(feature) is not None

    def allowed(self, block: Block) -> Block:
        if not (self._kinds or self._banned or self._signs):
            return block
        return block.take(np.flatnonzero([self.allows(block.feature(i)) for i in range(len(block))]))

    def kept(self, features: Iterable[Value]) -> list[Value]:
        """The user's own, and those of these that have a direction by name. A model has them whatever they gain."""
        return list(dict.fromkeys([*self.own, *(filter(self._sign_by_name, features) if self._signs else ())]))

    def directions(self, block: Block) -> dict[Value, int]:
        """A near copy of a named feature takes its direction, or the trees would use the copy to go the other way."""
        features = list(map(block.feature, range(len(block))))
        found = {each: sign for each in features if (sign := self.direction(each))}
        if named := [i for i, each in enumerate(features) if each in found and self._sign_by_name(each)]:
            for i, j, sign in _twins(block.values, named):
                found.setdefault(features[j], sign * found[features[i]])
        return found

    def warn_of_unmet_names(self) -> None:
        if self._unmet:
            evidence = f"{', and '.join(self._unmet.values())}, but the search met no such feature."
            advice = "If one is still there, copy its name from get_feature_names_out() or from the list of features."
            warn(Finding("unmet_name", Severity.WARNING, evidence, advice=advice))


def _twins(values: np.ndarray, rows: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Each of these rows with another that has nearly the same order, or the reverse one."""
    ranks = rankdata(values[:, evenly(values.shape[1], _COMPARED)], axis=1, nan_policy="omit")
    ranks = np.nan_to_num(ranks - (np.count_nonzero(ranks == ranks, axis=1, keepdims=True) + 1) / 2)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-9)
    for i in rows:
        likeness = ranks @ ranks[i]
        yield from ((i, j, int(np.sign(likeness[j]))) for j in np.flatnonzero(np.abs(likeness) >= _TWINS).tolist())


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _plain(name: str) -> str:
    return " ".join(_words(name))


def _names_of(value: Value) -> list[str]:
    """Its English, and its column's name, which is numbered where other features have the same."""
    if isinstance(value, UserFeature):
        return [_plain(value.name)]
    names, column = Names(MAX_NAME_LENGTH), identifier(column_words(value), MAX_NAME_LENGTH)
    return [_plain(str(value)), *(names.unique(column).replace("_", " ").replace("  ", " ") for _ in range(3))]
