"""Seeded random schemas, data and features: small, and full of NULLs, ties, empty groups and fan-out."""

import random
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta, timezone

import duckdb
import pyarrow as pa

from sqlrel.language import paths, refinement, terms
from sqlrel.language.bias import Bias
from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.terms import Age, Aggregate, Condition, Field, Holds, Own, Ratio, Recency, Test, over
from sqlrel.schema.problem import Problem, define_problem
from sqlrel.schema.question import Length, Question
from sqlrel.schema.tables import Column, Kind, Late, Link, Schema, Table, Type
from sqlrel.search.coming import ahead, coming_dates

ARROW = {
    Type.INTEGER: pa.int64(),
    Type.REAL: pa.float64(),
    Type.TEXT: pa.string(),
    Type.BOOLEAN: pa.bool_(),
    Type.DATE: pa.date32(),
    Type.TIMESTAMP: pa.timestamp("us"),
    Type.ZONED: pa.timestamp("us", "Asia/Kolkata"),
}
DUCKDB_CONFIG = {"threads": 1, "disabled_optimizers": "common_subplan"}  # as in sqlrel's own databases
PAST_FUNCTIONS = tuple(name for name in FUNCTIONS if name != "until")
SHARED_FUNCTIONS = [name for name in PAST_FUNCTIONS if name != "median"]  # which needs each example's own rows
WORDS = ["a", "A", "a ", "", "NULL", "it's"]
PHRASES = ["b|A, É", "a a,é", "-2.5", " 7"]
NUMBERS = [-1.5, 0.0, 0.25, 0.5, 2.0, 7.0]


WEIGHTS = terms.WeightTable(("a", "A", "a ", "it's"), (3, -20, 100, 7))
WORD_WEIGHTS = terms.WeightTable(("a", "b", "é", "null"), (3, -20, 100, 7))


@dataclass
class World:
    problem: Problem
    tables: dict  # name: rows as dicts

    @property
    def examples(self):
        return self.tables[self.problem.table]

    def arrow(self, name):
        columns = self.problem.schema.table(name).columns
        return pa.Table.from_pylist(self.tables[name], pa.schema([(c.name, ARROW[c.type]) for c in columns]))

    def connection(self):
        connection = duckdb.connect(config=DUCKDB_CONFIG)
        for name in self.problem.schema.table_names:
            connection.from_arrow(self.arrow(name)).create(name)
        return connection


def _cell(rng, type):
    if type.is_moment:
        moment = datetime(2024, 2, 26) + timedelta(days=rng.randrange(7), hours=rng.choice([0, 0, 12, 23]))
        if type is Type.ZONED:
            return moment.replace(tzinfo=timezone(timedelta(hours=rng.choice([0, 0, -5]))))
        return date(moment.year, moment.month, moment.day) if type is Type.DATE else moment
    if type is Type.REAL:
        return rng.choice([*NUMBERS, *NUMBERS, float("nan"), float("inf")])
    return rng.choice(
        {Type.INTEGER: range(5), Type.TEXT: [*WORDS, *WORDS, *PHRASES], Type.BOOLEAN: [True, False]}[type]
    )


def make_world(seed):
    rng = random.Random(seed)
    clock = rng.choice([None, "numbers", "calendar", "calendar", "calendar"])
    moments = [Type.INTEGER] if clock == "numbers" else [Type.DATE, Type.TIMESTAMP, Type.ZONED]
    tables, links = {}, []
    for name in ("t0", "t1", "t2", "t3")[: rng.randint(2, 4)]:
        key = rng.choice([("id",), ("id",), ("id", "part"), ()]) if tables else rng.choice([("id",), ("id", "part")])
        columns = [Column(part, Type.INTEGER) for part in key]
        columns += [Column("x", Type.REAL), Column("n", Type.INTEGER), Column("word", Type.TEXT)]
        columns += [Column("flag", Type.BOOLEAN), Column("at", rng.choice(moments))]
        columns.append(Column("closed", rng.choice(moments), planned=rng.random() < 0.3))
        table = Table(name, tuple(columns), key, time="at" if rng.random() < 0.65 else None)
        parents = [each for each in [*tables.values(), table] if each.key]
        for i in range(rng.choice([1, 1, 2, 3]) if tables else rng.choice([0, 1])):
            parent = rng.choice(parents if i or not tables else [p for p in parents if p.name != name])
            shares_key = i == 0 and key == parent.key and parent.name != name and rng.random() < 0.15
            names = key if shares_key else tuple(f"ref{i}_{part}" for part in parent.key)
            if not shares_key:
                table = replace(table, columns=(*table.columns, *(Column(each, Type.INTEGER) for each in names)))
            links.append(Link(name, names, parent.name, parent.key, at_cutoff=rng.random() < 0.25))
        if rng.random() < 0.4:
            delay = 1 if clock == "numbers" else rng.choice([86400, 43200])
            late = Late(after=delay) if table.time and rng.random() < 0.5 else Late("closed")
            table = table.with_column(
                replace(table.column(rng.choice(["x", "word", table.columns[-1].name])), late=late)
            )
        tables[name] = table
    examples = rng.choice(list(tables))
    nodes = [table for table in tables.values() if table.key == ("id",)]
    if nodes and rng.random() < 0.5:
        ends = (Column("a", Type.INTEGER), Column("b", Type.INTEGER), Column("ref0_id", Type.INTEGER))
        tables["edge"] = Table("edge", (*ends, Column("n", Type.INTEGER)), symmetric=("a", "b"))
        links += [Link("edge", (end,), nodes[0].name, ("id",)) for end in ("a", "b")]
        links.append(Link("edge", ("ref0_id",), nodes[-1].name, ("id",)))
    rows = {name: _rows(rng, table, name == examples) for name, table in tables.items()}
    schema = Schema(tuple(tables.values()), tuple(links))
    problem = define_problem(Problem(schema, examples, None, "at" if clock else None, rng.random() < 0.4))
    return World(problem, rows)


def with_plans(world, seed):
    """The world, if it has a cutoff, with a horizon and planned dates. Some tables are dated by one."""
    rng, problem = random.Random(seed), world.problem
    schema, lengths = problem.schema, [Length(1), Length(2)]
    if problem.has_calendar:
        is_date = problem.examples.column("at").type is Type.DATE
        lengths = [Length(1, "day"), Length(3, "day"), Length(1, "month"), *[Length(36, "hour")] * (not is_date)]
    for table in (each for each in schema.tables if not each.symmetric):
        for name in ("closed", "at")[: 1 if table.time and rng.random() < 0.5 else 2]:
            table = table.with_column(replace(table.column(name), planned=True))
        schema = schema.with_table(table)
    return replace(world, problem=replace(problem, schema=schema, question=Question(rng.choice(lengths))))


def _rows(rng, table, are_examples):
    rows = []
    for i in range(rng.randint(4, 7) if are_examples else rng.choice([0, 6, 8, 10, 10, 12, 12, 14])):
        row = {column.name: _cell(rng, column.type) for column in table.columns}
        row.update({name: rng.randrange(2 if name.endswith("part") else 4) for name in row if name.startswith("ref")})
        row.update({name: None for name in row if rng.random() < 0.1 and not (are_examples and name == "at")})
        row.update(zip(table.key, divmod(i, 2) if len(table.key) == 2 else [i], strict=False))
        rows.append(row)
        if not table.key and rng.random() < 0.3:
            rows.append({**row, "a": row["b"], "b": row["a"]} if table.symmetric and rng.random() < 0.7 else dict(row))
    return rows


class Features:
    """Draws from the whole language, with no regard to what a search would try."""

    def __init__(self, problem, seed):
        self.problem, self.rng = problem, random.Random(seed)
        self.own = [v for v in refinement.row_values(problem, (), 1) if isinstance(v, Field)]

    def draw(self, n):
        found = [self.aggregate((), nesting=2) for _ in range(n)]
        found = [each for each in found if each is not None]
        found += [Ratio(self.conditioned(each, (), 1), each) for each in found if each.function == "count"]
        numbers = [each for each in found if not paths.is_category(self.problem, self.problem.table, each)]
        if numbers:
            found += [terms.Formula(self.rng.choice(numbers), each, self.rng.choice(numbers)) for each in "*-"]
            found += [terms.Formula(self.rng.choice(numbers), "/", Field("n"))] * self.has_all_columns(())
        modes = [each for each in found if isinstance(each, Aggregate) and each.of == Field("word")]
        found += [terms.Weight(each, WEIGHTS) for each in modes if each.function in ("mode", "latest")]
        found += [self.derived(()) for _ in range(3 * self.has_all_columns(()))]
        found += self.rng.sample(values := refinement.example_values(self.problem, Bias()), min(6, len(values)))
        matched = self.matched(n // 3, nesting=2)
        totals = [each for each in (*matched, *found) if getattr(each, "function", None) in ("sum", "count")]
        return found + matched + [self.shrunk(each) for each in totals[:2]] + self.seasonal([*matched, *found])

    def seasonal(self, found):
        """A season, a level times it, and a rate, if any of the aggregates has dated rows. Its years are short."""
        dated = [each for each in found if getattr(each, "function", None) in ("count", "sum", "avg")]
        if not (dated := [each for each in dated if refinement.own_age(self.problem, each.path)]):
            return []
        changing = self.rng.choice(dated)
        last, age = len(changing.clause) - 1, refinement.own_age(self.problem, changing.path)

        def between(near, far):
            return changing.where(Condition(last, Test(age, ">", near))).where(
                Condition(last, Test(age, "within", far))
            )

        years = [(between(end - 1, end), between(end, end + 3)) for end in range(1, self.rng.choice([2, 4, 6]), 2)]
        season = terms.Season(*zip(*years, strict=True), self.rng.choice([1.0, 0.25]))
        total = replace(changing, function=changing.function.replace("avg", "sum"))
        rate = Ratio(total, Aggregate("max", total.clause, age), 0.0, 3)
        return [season, terms.Formula(self.rng.choice(dated), "*", season), rate]

    def shrunk(self, total):
        part = total if total.of else self.conditioned(total, (), 1)
        return Ratio(part, replace(total, function="count"), self.rng.choice([-1.5, 0.0, 0.3]), self.rng.choice([1, 5]))

    def matched(self, n, nesting, functions=PAST_FUNCTIONS):
        """Aggregates over matches, if any table has a time."""
        return [
            self.aggregate((), nesting, functions, (self.match(),))
            for _ in range(n * bool(paths.matchable_tables(self.problem)))
        ]

    def coming(self, n):
        """Aggregates over the coming rows of links and matches, with the time until the next."""
        problem, found, dates = self.problem, [], coming_dates(self.problem)
        for _ in range(n * bool(dates)):
            path = getattr(self.aggregate((), 0), "path", ())
            if not path or path[-1].up or path[-1].target not in dates:
                path = (self.match(self.rng.choice(list(dates))),)
            path = ahead(problem, path, self.rng.choice(dates[path[-1].target]))
            until = over(path, "until", terms.Attribute(len(path) - 1, refinement.planned_age(problem, path)))
            drawn = (self.aggregate((), 1, path=path) for _ in range(3))
            found += [until, over(path), *(each for each in drawn if each.path == path)]
        return found

    def match(self, table=None):
        rng, problem = self.rng, self.problem
        table, shared = table or rng.choice(paths.matchable_tables(problem)), set()
        everyone = (terms.matching(problem.table, table, (), problem.naming),)
        for _ in range(rng.choice([0, 1, 1, 1, 2])):
            theirs, own = (self.keys(path) for path in (everyone, ()))
            pairs = [(a, b) for a in theirs for b in own if theirs[a] is own[b]]
            shared.update(rng.sample(pairs, min(1, len(pairs))))
        return terms.matching(problem.table, table, shared, problem.naming)

    def keys(self, path):
        """The fields that a match could share, of one row that is looked up from there, with their types."""
        problem, table = self.problem, paths.end_of(self.problem, path).name
        via = self.rng.choice(paths.lookups(problem, path, self.rng.choice([0, 0, 1, 2])))
        columns = [each for each in paths.end_of(problem, path + via).columns if each.name not in problem.outcome]
        return {Field(c.name, via): c.type for c in columns if paths.can_match(problem, table, Field(c.name, via))}

    def aggregate(self, start, nesting, functions=PAST_FUNCTIONS, path=()):
        """`path` is how its own begins."""
        rng, problem = self.rng, self.problem
        for _ in range(rng.choice([0, 0, 0, 1, 2] if path else [1, 1, 2, 2, 3])):
            steps = list(paths.next_steps(problem, start + path))
            path += tuple(rng.sample(steps, min(1, len(steps))))
        if not path:
            return None
        table, function = path[-1].target, FUNCTIONS[rng.choice(functions)]
        if function.timed and not refinement.own_age(problem, path):
            function = FUNCTIONS["count"]
        aggregate = over(path)
        if Kind.MOMENT in function.takes:
            age = refinement.own_age(problem, path)
            aggregate = Aggregate(function.name, aggregate.clause, age) if age else aggregate
        elif function.takes:
            values = [self.value(start + path, nesting - 1) for _ in range(12)]
            kinds = [Kind.CATEGORY if paths.is_category(problem, table, each) else Kind.NUMBER for each in values]
            values = [each for each, kind in zip(values, kinds, strict=True) if kind in function.takes]
            # Rounding noise would decide whether two sums count as different.
            values = [each for each in values if function.name != "count_distinct" or paths.is_exact(each)]
            aggregate = Aggregate(function.name, aggregate.clause, values[0]) if values else aggregate
        else:
            aggregate = replace(aggregate, function=function.name)
        for _ in range(rng.choice([0, 0, 1, 1, 2])):
            aggregate = self.conditioned(aggregate, start, nesting)
        return aggregate

    def value(self, path, nesting):
        if nesting > 0 and self.rng.random() < 0.3:
            functions = ("exists", "count", "instances", "instances", "sum", "max", "latest")
            if nested := self.aggregate(path, nesting, functions):
                return nested
        if self.rng.random() < 0.25 and self.has_all_columns(path):
            return self.derived(path)
        return self.rng.choice(refinement.row_values(self.problem, path, self.rng.choice([0, 0, 2])))

    def has_all_columns(self, path):
        """As a random world's tables do, but for its edges."""
        return {"x", "n", "word", "at", "closed"} <= set(paths.end_of(self.problem, path).column_names)

    def derived(self, path):
        """What is worked out from the columns of a row, or of one that it looks up."""
        rng, problem = self.rng, self.problem
        via = rng.choice([(), *paths.lookups(problem, path, 1)])
        table, text = paths.end_of(problem, path + via), Field("word", via)
        words = terms.Words(text, rng.choice(["", "|,", "\\'\n,"]))
        found = [
            terms.Formula(Field("x", via), rng.choice("*/+-"), Field("n")),
            terms.TextLength(text),
            terms.AsNumber(text),
            terms.Contains(words, rng.choice(["a", "é"])),
            terms.Weight(words, WORD_WEIGHTS),
            terms.Weight(text, WEIGHTS),
        ]
        for link in problem.schema.links_from(table.name)[:1]:
            found.append(terms.Weight(Field(link.columns[0], via), terms.WeightTable((0, 2), (5, -1))))
        if table.column("at").type.is_moment:
            found.append(terms.Elapsed(terms.Day("at", via), terms.Day("closed", via)))
        if path and (age := refinement.own_age(problem, path)):
            found.append(terms.Decay(age, rng.choice([2, 0.01]), rng.choice([None, Field("x")])))
        return rng.choice(found)

    def conditioned(self, aggregate, start, nesting):
        rng, problem = self.rng, self.problem
        position = rng.randrange(len(aggregate.clause))
        path = start + aggregate.path[: position + 1]
        table, age = path[-1].target, refinement.own_age(problem, path)
        if age and rng.random() < 0.4:
            is_last = position == len(aggregate.clause) - 1
            test = Test(Recency(), "<=", rng.randint(1, 2)) if is_last and rng.random() < 0.4 else None
            return aggregate.where(Condition(position, test or Test(age, "within", rng.randint(1, 3))))
        value = self.value(path, nesting - 1)
        if rng.random() < 0.15:
            test = Test(value, "missing")
        elif isinstance(value, Field) and rng.random() < 0.3 and (twins := self.comparable(table, value)):
            operator = "=" if paths.is_category(problem, table, value) else rng.choice([">", "<="])
            test = Test(value, operator, Own(rng.choice(twins)))
        elif paths.is_category(problem, table, value):
            test = Test(value, "=", rng.choice([*WORDS, "true", "false"]))
        else:
            # Off every sum's grid unless the value is exact, where landing on the constant is the point.
            constant = rng.choice([0, 0, 1, 2, 0.5]) + (0 if paths.is_exact(value) else 0.01)
            test = Test(value, rng.choice([">", ">", "<=", *([] if isinstance(value, Age) else ["="])]), constant)
        return aggregate.where(Condition(position, test))

    def comparable(self, table, field):
        kind = paths.column_of(self.problem, table, field).kind
        return [own for own in self.own if paths.column_of(self.problem, self.problem.table, own).kind is kind]


def numeric(problem, feature):
    """The feature as a model would hold it: a category becomes a test."""
    return Holds(Test(feature, "=", "a")) if paths.is_category(problem, problem.table, feature) else feature
