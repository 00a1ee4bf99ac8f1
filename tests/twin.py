"""The meaning of the language as nested loops over Python rows: slow, obvious, and sharing no code with the SQL."""

import math
import re
import statistics
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import pandas as pd

from sqlrel.language import terms
from sqlrel.language.terms import Age, Aggregate, Calendar, Day, Field, Holds, Own, Ratio, Recency, Step
from sqlrel.schema.tables import Kind


@dataclass(frozen=True)
class At:
    """A row, and how a path got there."""

    table: str
    cells: dict
    identity: object
    previous: "At | None" = None
    anchored: bool = False
    recency: int | None = None


def instant(moment):
    if not isinstance(moment, datetime):
        return datetime(moment.year, moment.month, moment.day)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def is_date(moment):
    return isinstance(moment, date) and not isinstance(moment, datetime)


def descending_nulls_last(value):
    return (value is not None, value if value is not None else 0)


def derived(value, first, second=None):
    """From inputs that are all known."""
    match value:
        case terms.Formula(_, "/", _):
            return first / second if second else None
        case terms.Formula(_, operator, _):
            return {"*": first * second, "+": first + second, "-": first - second}[operator]
        case terms.Decay(_, half_life, _):
            return 0.5 ** min(first / half_life, 200)
        case terms.TextLength():
            return len(first)
        case terms.AsNumber():
            return (
                float(first)
                if re.fullmatch(r"\s*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?\s*", first)
                else None
            )
        case terms.Words(_, separators):
            lowered = re.sub("[A-Z]", lambda letter: letter[0].lower(), first)
            return set(re.split(f"[ {re.escape(separators)}]", lowered))
        case terms.Contains(_, word):
            return int(word in first)
        case terms.Weight(_, table):
            present = first if isinstance(first, set) else {first}
            return sum(points for each, points in zip(table.values, table.points, strict=True) if each in present)
    raise TypeError(value)


class Twin:
    """`tables` maps a table's name to its rows, as dicts. `example` is a row of X."""

    def __init__(self, problem, tables, example):
        self.problem, self.tables = problem, tables
        self.example = At(problem.table, example, "example", anchored=True)
        self.cutoff = example[problem.cutoff] if problem.cutoff else None

    def feature(self, value):
        return self.value(self.example, value)

    def age(self, moment, delay=0.0):
        if not isinstance(moment, date):
            return self.cutoff - (moment + delay)
        then, now = instant(moment) + timedelta(seconds=delay), instant(self.cutoff)
        if is_date(moment) or is_date(self.cutoff):
            return (now.date() - then.date()).days
        return (now - then) / timedelta(days=1)

    def has_passed(self, moment, delay=0.0, or_now=False):
        if moment is None:
            return False
        age = self.age(moment, delay)
        return age > 0 or (age == 0 and (or_now or self.problem.inclusive))

    def known(self, row, name):
        """The cell, unless it is late and still unknown."""
        table = self.problem.schema.table(row.table)
        late = table.column(name).late
        if late and self.problem.cutoff:
            time = late.column or table.time or self.problem.cutoff
            if not self.has_passed(row.cells[time], late.after):
                return None
        return row.cells[name]

    def cell(self, row, name):
        table = self.problem.schema.table(row.table)
        value = self.known(row, name)
        dates_the_row = name == (self.problem.cutoff if row is self.example else table.time)
        is_other_date = isinstance(value, date) and not dates_the_row and not table.column(name).planned
        return None if self.problem.cutoff and is_other_date and not self.has_passed(value) else value

    def stored(self, step):
        """(identity, cells) of each row that a step can meet; a symmetric row once per direction."""
        table, rows = self.problem.schema.table(step.target), self.tables[step.target]
        if step.up or not table.symmetric:
            return list(enumerate(rows))
        a, b = table.symmetric
        surrogate = table.key if len(table.key) == 1 else ()
        others = [c.name for c in table.columns if c.name not in (a, b, *surrogate)]
        found = []
        for i, row in enumerate(rows):
            alike = [(other[a], other[b]) for other in rows if all(other[name] == row[name] for name in others)]
            same, reverse = alike.count((row[a], row[b])), alike.count((row[b], row[a]))
            is_forward = row[b] is None or (row[a] is not None and row[a] <= row[b])
            if same > reverse or (same == reverse and is_forward):
                found.append((i, row))
                if row[a] != row[b]:
                    found.append((i, {**row, a: row[b], b: row[a]}))
        return found

    def linked(self, row, step):
        keys = [self.known(row, name) for name in step.source_columns]
        for identity, cells in self.stored(step):
            reached = At(step.target, cells, identity, row, row.anchored and step.link.at_cutoff)
            if None not in keys and keys == [self.known(reached, name) for name in step.target_columns]:
                yield reached

    def is_example(self, row):
        if row.table != self.problem.table:
            return False
        table, own = self.problem.examples, self.example.cells
        if table.key:
            return all(own[name] is not None and row.cells[name] == own[name] for name in table.key)
        links = [name for link in self.problem.schema.links_from(row.table) for name in link.columns]
        return all(row.cells[name] == own[name] for name in [*links, *filter(None, [self.problem.cutoff])])

    def is_visible(self, row, arrival, followed=(), is_matched=False):
        """The example's undated rows are visible to it at once. A match goes by time alone."""
        table = self.problem.schema.table(row.table)
        if not self.problem.cutoff:
            return True
        if arrival.coming and not self.is_coming(self.known(row, arrival.coming.column), arrival.coming.horizon):
            return False
        if table.time:
            is_known_in_advance = arrival.coming and table.column(table.time).planned
            return is_known_in_advance or self.has_passed(row.cells[table.time], or_now=row.anchored)
        return all(
            (self.is_example(parent) and not is_matched)
            or self.is_visible(parent, Step(link, True), (*followed, link), is_matched)
            for link in self.problem.schema.links_from(row.table)
            if link not in followed and arrival != Step(link, False)
            for parent in self.linked(row, Step(link, True))
        )

    def is_coming(self, moment, horizon):
        if horizon.unit:
            end = instant(self.cutoff) + pd.DateOffset(months=horizon.months, seconds=horizon.seconds)
            end = end.date() if is_date(self.cutoff) else end.to_pydatetime()
        else:
            end = self.cutoff + horizon.amount
        later = Twin(self.problem, self.tables, {**self.example.cells, self.problem.cutoff: end})
        return later.has_passed(moment) and not self.has_passed(moment)

    def follow(self, row, step):
        back = row.previous
        return [
            reached
            for reached in self.linked(row, step)
            if not self.is_example(reached)
            and not (back and (back.table, back.identity) == (reached.table, reached.identity))
            and self.is_visible(reached, step, is_matched=step.is_match)
            and all(self.holds(reached, test) for test in step.shared)
        ]

    def looked_up(self, row, value):
        for step in value.via:
            reached = self.follow(row, step)
            if not reached:
                return None, None
            [row] = reached
        return row, self.cell(row, value.column)

    def field(self, row, value):
        row, cell = self.looked_up(row, value)
        if cell is None:
            return None
        if isinstance(value, Age):
            return self.age(cell)
        if isinstance(value, Day):
            return (instant(cell).date() - date(1970, 1, 1)).days
        if (
            isinstance(cell, float | Decimal)
            or self.problem.schema.table(row.table).column(value.column).kind is Kind.NUMBER
        ):
            return float(cell) if math.isfinite(cell) else None
        return str(cell).lower() if isinstance(cell, bool) else cell

    def value(self, row, value):
        match value:
            case Field() | Age() | Day():
                return self.field(row, value)
            case Calendar("value"):
                return self.cutoff
            case Calendar("weekday"):
                return instant(self.cutoff).isoweekday()
            case Calendar(part):
                return getattr(instant(self.cutoff), part)
            case Recency():
                return row.recency
            case Holds(test):
                return int(self.holds(row, test))
            case Ratio(numerator, denominator, prior, n):
                above, below = self.value(row, numerator), self.value(row, denominator)
                return None if None in (above, below) or not below + n else (above + n * prior) / (below + n)
            case Aggregate():
                return self.aggregate(row, value)
            case terms.Season(then, before, usual):
                years = [(self.value(row, a), self.value(row, b)) for a, b in zip(then, before, strict=True)]
                years = [(a, b) for a, b in years if None not in (a, b) and b > 0]
                return sum(a for a, _ in years) / sum(b for _, b in years) if years else usual
            case terms.Elapsed(start, end):
                moments = [self.looked_up(row, each)[1] for each in (start, end)]
                if None in moments:
                    return None
                start, end = (instant(each).date() if any(map(is_date, moments)) else instant(each) for each in moments)
                return (end - start) / timedelta(days=1)
        inputs = [self.value(row, each) for each in vars(value).values() if isinstance(each, terms.Value)]
        return None if None in inputs else derived(value, *inputs)

    def holds(self, row, test):
        value = self.value(row, test.value)
        if test.operator == "missing":
            return value is None
        operand = self.feature(test.operand.field) if isinstance(test.operand, Own) else test.operand
        if value is None or operand is None:
            return False
        if test.operator == "=":
            return value == operand
        if test.operator == "within" and self.problem.inclusive:
            return value < operand
        return value > operand if test.operator == ">" else value <= operand

    def lateness(self, row):
        table = self.problem.schema.table(row.table)
        if table.key and not table.null_keys:
            stored = self.tables[row.table][row.identity]
            rest = [stored[name] for name in table.key]
        else:
            names = sorted(table.column_names, key=lambda name: (name not in table.key, name))
            is_moment = {column.name: column.type.is_moment for column in table.columns}
            rest = [self.field(row, Age(n) if is_moment[n] else Field(n)) for n in names if n != table.time]
        return [row.cells[table.time], *map(descending_nulls_last, rest), row.identity]

    def instances(self, row, aggregate):
        instances = [[row]]
        for literal in aggregate.clause:
            instances = [
                [*instance, reached] for instance in instances for reached in self.follow(instance[-1], literal.step)
            ]
        last = aggregate.clause[-1].step
        if self.problem.cutoff and self.problem.schema.table(last.target).time and not last.coming:
            ends = {instance[-1].identity: instance[-1] for instance in instances}
            order = sorted(ends, key=lambda identity: self.lateness(ends[identity]), reverse=True)
            for instance in instances:
                instance[-1] = At(**{**vars(instance[-1]), "recency": order.index(instance[-1].identity) + 1})
        return [
            instance[1:]
            for instance in instances
            if all(self.holds(instance[1 + position], test) for position, test in aggregate.conditions)
        ]

    def aggregate(self, row, aggregate):
        instances, function = self.instances(row, aggregate), aggregate.function
        if function == "instances":
            branches = {
                (position, test.value)
                for position, test in aggregate.conditions
                if isinstance(test.value, Aggregate) and test.value.function == "instances"
            }
            return sum(math.prod(self.value(instance[at], branch) for at, branch in branches) for instance in instances)
        per_row = {}
        for instance in instances:
            value = 1 if aggregate.of is None else self.value(instance[-1 - aggregate.back], aggregate.of)
            if value is not None:
                end = instance[-1]
                per_row[end.identity] = end, max(value, per_row.get(end.identity, (end, value))[1])
        values = [value for _, value in per_row.values()]
        if function in ("exists", "count", "count_distinct", "sum"):
            totals = {"exists": any, "count": len, "count_distinct": lambda each: len(set(each)), "sum": math.fsum}
            return float(totals[function](values))
        if not values:
            return None
        if function == "latest":
            return min(per_row.values(), key=lambda pair: pair[0].recency)[1]
        if function == "first":
            return max(per_row.values(), key=lambda pair: pair[0].recency)[1]
        if function in ("gap", "overdue"):
            gaps = [older - newer for newer, older in pairwise(sorted(values))]
            gap = statistics.fmean(gaps) if gaps else None
            return gap if function == "gap" else min(values) / gap if gap else None
        if function == "until":
            return min(-age for age in values)
        if function == "trend":
            time = self.problem.schema.table(aggregate.clause[-1].step.target).time
            times = [-self.age(end.cells[time]) for end, _ in per_row.values()]
            return statistics.linear_regression(times, values).slope if len(set(times)) > 1 else None
        if function == "stddev":
            return statistics.stdev(values) if len(values) > 1 else None
        if function == "mode":
            counts = Counter(values)
            return min(value for value in counts if counts[value] == max(counts.values()))
        return {"avg": statistics.fmean, "median": statistics.median, "min": min, "max": max}[function](values)
