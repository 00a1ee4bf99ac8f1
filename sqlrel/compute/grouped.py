"""The SQL back end: a history stays in the engine, as a temporary table, and grouped queries give its statistics."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from sqlrel.compute.bins import EVERY_ROW, Bins, Histogram, Shape
from sqlrel.compute.encoding import encoded
from sqlrel.compute.examples import Examples
from sqlrel.compute.history import Cells, Column, History, Request, as_numbers
from sqlrel.compute.rows import Rows, sort_by_group
from sqlrel.language.functions import ENDS, FUNCTIONS, PICKS, Statistic
from sqlrel.language.inputs import comparison_of
from sqlrel.language.paths import is_category
from sqlrel.language.terms import Aggregate, Attribute, Condition, Path, Recency
from sqlrel.sql import nodes
from sqlrel.sql.compile.functions import JoinedRows, aggregate_rows
from sqlrel.sql.compile.histories import OWNER
from sqlrel.sql.search import histograms
from sqlrel.sql.search.histograms import PLACE, RECENCY, SLOT_SIZE, Pass, Tally
from sqlrel.sql.search.history_query import rows_per_owner
from sqlrel.sql.statement import Statement

_MAX_VALUES = 48_000_000  # in one query's result
_OTHER_COLUMNS = 4  # of a result, beside the tallies
_PASSES_PER_QUERY = 12  # on a cluster, where each query is slow to start


class GroupedHistory(History):
    """Of a shared history, the times are fetched, and whatever else decides which examples see a row."""

    def __init__(self, examples: Examples, path: Path, attributes: Sequence[Attribute], shared: bool) -> None:
        query = examples.history_query(path, attributes, shared)
        super().__init__(examples, path, attributes, query, examples.answer(query.examples))
        rows = histograms.numbered(query)
        columns = query.columns | ({query.recency: RECENCY} if query.recency else {})
        self._stored_names = rows.named_selects
        self._joined = JoinedRows(self.session.materialise(rows, self.fault), (OWNER,), columns, (*query.identity,))
        self._codes: dict[Bins, tuple[str, list[int]]] = {}
        if shared:
            skeleton = self._in_place_order([*query.times, *query.marks, *[RECENCY] * bool(query.identity)])
            if query.identity:
                ranks = skeleton.column(query.recency or RECENCY) + skeleton.starts[skeleton.owners]
                skeleton = replace(skeleton, is_new_row=np.diff(ranks, prepend=-1) != 0)
        else:  # a cell is placed by its owner alone
            n_owners = len(self._names)
            skeleton = Rows(np.empty((0, n_owners)), {}, {}, np.arange(n_owners + 1), np.empty(0, dtype=bool))
        self._start_timeline(skeleton, cache(lambda attribute: self._in_place_order([columns[attribute]])))

    def close(self) -> None:
        self.session.drop(self._joined.name)

    def _select(self, names: Sequence[str], where: nodes.Node | None = None) -> pa.Table:
        columns = nodes.columns_of("t", [OWNER, *names])
        return self.session.fetch(nodes.select(columns, nodes.relation(self._joined.name, "t"), where=where))

    def _in_place_order(self, names: Sequence[str]) -> Rows:
        joined = self._select([PLACE, *names])
        descending = pa.array(-joined[PLACE].to_numpy().astype(np.int64))
        return self._arranged(joined.set_column(1, PLACE, descending), [PLACE], None)

    @cached_property
    def _sizes(self) -> np.ndarray:
        """Rows by owner."""
        if self.timeline:
            return np.diff(self._rows.starts)
        names, counts = self.session.fetch(rows_per_owner(nodes.everything(nodes.relation(self._joined.name)))).columns
        return np.bincount(self.owner_of[names.to_numpy()], counts.to_numpy(), len(self._names))

    def sample(self, max_rows: int) -> tuple[Rows, np.ndarray]:
        chosen = histograms.in_sample(nodes.column("t", OWNER), self._sampled_share(self._sizes, max_rows))
        joined = self._select(list(self._joined.columns.values()), chosen)
        return self._arranged(joined, [], None), self._sampled_owners(self._sizes, max_rows)

    def _aggregate_unshared(self, aggregates: Sequence[Aggregate]) -> list[Column]:
        statement = Statement(self.problem, self.session.dialect)
        query = aggregate_rows(statement, self._joined, {f"v{i}": each for i, each in enumerate(aggregates)})
        names, *columns = self.session.fetch(statement.finish(query)).columns
        row_of = np.full(len(self._names), -1)
        row_of[self.owner_of[names.to_numpy()]] = np.arange(len(names))
        found: list[Column] = []
        for aggregate, column in zip(aggregates, columns, strict=True):
            if is_category(self.problem, self.problem.table, aggregate):
                found.append(column.take(pa.array(row_of, mask=row_of < 0)).combine_chunks())
            else:
                values, empty = np.append(as_numbers(column), np.nan)[row_of], FUNCTIONS[aggregate.function].empty
                found.append(values if empty is None else np.where(np.isnan(values), empty, values))
        return found

    def prepare(self, tested: Sequence[Bins]) -> None:
        """Stores each row's codes beside it."""
        slot, cases = 1, dict[str, nodes.Node]()
        for bins in tested:
            stride = SLOT_SIZE if bins.shape is Shape.EACH else 1
            codes = [slot * SLOT_SIZE + stride * step for step in range(len(bins.tests))]
            slot, name = codes[-1] // SLOT_SIZE + 1, f"code{len(cases)}"
            coding = [(Condition(bins.position, test), code) for test, code in zip(bins.tests, codes, strict=True)]
            cases[name] = histograms.code_of(self._joined, coding, self.problem.inclusive)
            self._codes[bins] = name, codes
        if cases:
            kept = nodes.columns_of(self._joined.name, self._stored_names)
            coded = self.session.materialise(nodes.select({**kept, **cases}, nodes.relation(self._joined.name)))
            self.close()
            self._joined = replace(self._joined, name=coded)

    def _cells(self, requests: Sequence[Request], histogram: Histogram) -> Iterator[Cells]:
        n_rows = self._sizes.sum() * (1 + len(histogram.parts))
        room = _MAX_VALUES // (1 + (n_rows if self.timeline else min(n_rows, histogram.n_bins * len(self._names))))
        pass_of = self._passes(requests, histogram, room)
        last_use = {pass_of[request]: i for i, request in enumerate(requests)}
        answers: dict[Pass, list[pa.Table]] = {}
        codes = [self._codes[bins][0] for bins in histogram.parts]
        bin_of = np.zeros(max((self._codes[bins][1][-1] for bins in histogram.parts), default=0) + 1, np.uint16)
        bin_of[[0, *(code for bins in histogram.parts for code in self._codes[bins][1])]] = range(
            EVERY_ROW, histogram.n_bins
        )
        for i, request in enumerate(requests):
            if (asked := pass_of[request]) not in answers:
                waiting = [each for each, last in last_use.items() if last >= i and each not in answers]
                batch = self._batch(asked, waiting, room)
                given = (codes, self.problem.inclusive, bool(self.timeline))
                queries = [histograms.cells(self.session.dialect, self._joined, each, *given) for each in batch]
                answers.update(zip(batch, map(_by_clause, self.session.fetch_alike(queries), batch), strict=True))
            rows = answers[asked][asked.clauses.index(request.conditions)]
            yield self._as_cells(request, rows, f"s{asked.tallies.index(self._tally(request))}_", bin_of, histogram)
            if last_use[asked] == i:
                del answers[asked]

    def _tally(self, request: Request) -> Tally:
        columns = self._joined.columns
        read = tuple(columns[each] for each in (request.measure, *request.branches) if each)
        latest = PLACE if self.timeline else RECENCY
        time = latest if request.statistic in ENDS else columns[request.age] if request.age else None
        return Tally(request.statistic, read, time)

    def _grouping(self, request: Request) -> Pass:
        """A pass with nothing to ask yet, whose groups suit the request."""
        columns, is_by_value = self._joined.columns, request.statistic in (Statistic.DISTINCT, Statistic.MODE)
        values = (columns[request.measure],) if request.measure and is_by_value else ()
        if not self.timeline:
            return Pass((), (), (), (values or self._joined.identity) if self._merges_first(request) else ())
        if self.query.identity or any(isinstance(each.value, Recency) for each in request.apart):
            return Pass((), (), (PLACE,), ())
        read = sorted(columns[(comparison_of(each) or [each])[0]] for each in request.apart)
        return Pass((), (), tuple(dict.fromkeys([*self.query.times, *self.query.marks, *read, *values])), ())

    def _passes(self, requests: Sequence[Request], histogram: Histogram, room: float) -> dict[Request, Pass]:
        """With few bins many measures share a pass, and otherwise many clauses do.

        On a cluster all do, as a pass costs more than the tallies that some of its clauses have no use for.
        """
        has_few_bins = all(bins.shape is Shape.WINDOWS for bins in histogram.parts)
        groups: dict[tuple[Pass, object], list[Request]] = defaultdict(list)
        for request in dict.fromkeys(requests):
            shared = request.conditions if has_few_bins else request.measure
            groups[self._grouping(request), shared if self.session.is_local else None].append(request)
        pass_of: dict[Request, Pass] = {}
        for (empty, _), group in groups.items():
            current, served = empty, list[Request]()
            for request in group:
                wider = _extended(current, request.conditions, self._tally(request))
                if served and _width(wider) > max(room, _width(current)):
                    pass_of |= dict.fromkeys(served, current)
                    wider, served = _extended(empty, request.conditions, self._tally(request)), []
                current = wider
                served.append(request)
            pass_of |= dict.fromkeys(served, current)
        return pass_of

    def _batch(self, asked: Pass, waiting: Sequence[Pass], room: float) -> list[Pass]:
        """On a cluster, further passes whose results have the same columns join it, while they fit in the room."""
        batch, statistics = [asked], [each.statistic for each in asked.tallies]
        if self.session.is_local or not {*ENDS, Statistic.DISTINCT, Statistic.MODE}.isdisjoint(statistics):
            return batch  # those give values, whose types differ
        for other in (each for each in waiting if each != asked):
            fits = len(batch) < _PASSES_PER_QUERY and sum(map(_width, [*batch, other])) <= room
            if fits and [each.statistic for each in other.tallies] == statistics:
                batch.append(other)
        return batch

    def _as_cells(
        self, request: Request, rows: pa.Table, prefix: str, bin_of: np.ndarray, histogram: Histogram
    ) -> Cells:
        parts = [rows[name] for name in rows.column_names if name.startswith(prefix)]
        places, statistic = self._rows.starts[self.owner_of[rows[OWNER].to_numpy()]], request.statistic
        is_merged, categories = self._merges_first(request), None
        has_values = statistic in (*PICKS, Statistic.DISTINCT) and not is_merged
        if request.measure and has_values and self.is_category(request.measure):
            categories, codes = encoded(parts[0])
            states = np.where(codes < 0, np.nan, codes)
        else:
            states = np.column_stack([as_numbers(part) for part in parts]) if len(parts) > 2 else as_numbers(parts[0])
        ranks = np.nan_to_num(as_numbers(parts[1]), nan=1).astype(np.int64) if statistic in ENDS else None
        if self.timeline:
            places += (rows[PLACE].to_numpy() if ranks is None else ranks) - 1
        if ranks is None or self.timeline:
            order = sort_by_group(places, len(self._rows))[0]
        else:
            order = np.lexsort((ranks, places))
        codes = rows["code"].to_numpy()[order]
        bins = bin_of[np.maximum(codes, -1 - codes)] + np.uint16(histogram.n_bins) * (codes < 0)
        if states.ndim > 1:
            states[states[:, 0] == 0] = np.nan
        elif statistic is Statistic.COUNT and self.timeline:
            states = np.where(states > 0, states, np.nan)
        sizes = as_numbers(parts[1])[order] if statistic is Statistic.MODE else None
        return Cells(states[order], bins[:, None], places[order], is_merged, categories, sizes)


def _extended(before: Pass, clause: tuple[Condition, ...], tally: Tally) -> Pass:
    clauses, tallies = dict.fromkeys([*before.clauses, clause]), dict.fromkeys([*before.tallies, tally])
    return replace(before, clauses=tuple(clauses), tallies=tuple(tallies))


def _width(asked: Pass) -> int:
    """The values in its result, for each owner and code."""
    return len(asked.clauses) * (2 * len(asked.tallies) + _OTHER_COLUMNS)


def _by_clause(rows: pa.Table, asked: Pass) -> list[pa.Table]:
    if len(asked.clauses) == 1:
        return [rows]
    order, starts = sort_by_group(rows["clause"].to_numpy(), len(asked.clauses))
    rows = rows.take(order)
    return [rows.slice(start, stop - start) for start, stop in pairwise(starts.tolist())]
