"""Which aggregates over a long history have SQL that costs rows plus examples. The others take the plain join."""

from sqlrel.language.functions import FUNCTIONS, PICKS, Statistic
from sqlrel.language.inputs import branches_of
from sqlrel.language.paths import column_of, is_to_one, n_leading_lookups, repeats_rows
from sqlrel.language.terms import Age, Aggregate, Calendar, Day, Field, Own, Path, Recency, Step, Test, Value, walk
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind, Table, Type


def has_linear_form(problem: Problem, aggregate: Aggregate) -> bool:
    """Whether each row counts, with one value, for one span of cutoffs."""
    path, statistics = aggregate.path, set(FUNCTIONS[aggregate.function].statistics)
    start = n_leading_lookups(problem, path)
    attributes = values_read(aggregate) + [(len(path) - 1, Recency())] * (Statistic.LATEST in statistics)
    return (
        Statistic.MODE not in statistics
        and (not isinstance(aggregate.of, Age) or statistics <= set(PICKS))
        and not (branches_of(aggregate) or repeats_rows(problem, path) or is_to_one(problem, path[start]))
        and not all(step.link.at_cutoff for step in path[: start + 1])
        and all(_is_plain(problem, step) for step in path[start:])
        and all(at >= start and _has_one_value(problem, path[at].target, value) for at, value in attributes)
        and all(_holds_for_a_span(problem, path[: at + 1], test) for at, test in aggregate.conditions)
    )


def values_read(aggregate: Aggregate) -> list[tuple[int, Value]]:
    return [(at, test.value) for at, test in aggregate.conditions] + [*filter(None, [aggregate.measure])]


def dated_parents(problem: Problem, step: Step) -> list[Step]:
    """The lookups whose rows must be visible for an undated row to be, apart from the one that led to it."""
    links = [] if problem.schema.table(step.target).time else problem.schema.links_from(step.target)
    return [Step(link, True) for link in links if link.to in problem.timed_tables and Step(link, False) != step]


def n_left_out(problem: Problem, path: Path) -> int:
    """How many visible rows the last step may have to leave out, where 2 stands for several."""
    table, names = problem.examples, problem.example_identity
    returns = len(path) > 2 and path[-1].target == path[-2].source
    is_hidden = table.time == problem.cutoff and problem.cutoff in names and not problem.inclusive
    if path[-1].target != table.name or not names or is_hidden:
        return returns
    return returns + (1 if names == table.key else 2)


def _is_plain(problem: Problem, step: Step) -> bool:
    """Whether the step's rows appear at one time for all examples, and stay."""
    schema, parents = problem.schema, dated_parents(problem, step)
    ends = [(s.source, s.source_columns) for s in (step, *parents)]
    ends += [(s.target, s.target_columns) for s in (step, *parents)]
    return (
        not schema.table(step.target).symmetric
        and not any(schema.table(table).column(name).late for table, names in ends for name in names)
        and all(schema.table(each.target).time and each.target != problem.table for each in parents)
    )


def _has_one_value(problem: Problem, table: str, value: Value) -> bool:
    """Whether every example that sees the value at all sees the same one, or for an age the same date."""
    steps = [term for term in walk(value) if isinstance(term, Step)]
    if isinstance(value, Recency):  # ties are broken by the key, or else by all columns
        rows = problem.schema.table(table)
        return bool(rows.key and not rows.null_keys) or not _changes(rows)
    if isinstance(value, Field | Age | Day):
        is_raw_date = isinstance(value, Field) and column_of(problem, table, value).type.is_moment
        return not is_raw_date and all(_is_plain(problem, step) for step in steps)
    if not isinstance(value, Aggregate):
        return False
    tables = [problem.schema.table(step.target) for step in steps]
    return (
        not any(isinstance(term, Age | Calendar | Own) for term in walk(value))
        and not any(each.name == problem.table or (problem.cutoff and (each.time or _changes(each))) for each in tables)
        and all(_is_plain(problem, step) and not dated_parents(problem, step) for step in steps)
    )


def _changes(table: Table) -> bool:
    columns = [each for each in table.columns if each.name != table.time]
    return any(each.late or (each.type.is_moment and each.kind is not Kind.NONE) for each in columns)


def _holds_for_a_span(problem: Problem, path: Path, test: Test) -> bool:
    value = test.value
    if isinstance(value, Recency):
        is_direct = n_leading_lookups(problem, path) == len(path) - 1
        is_last_k = test.operator == "<=" and isinstance(test.operand, int | float) and test.operand >= 1
        return is_last_k and is_direct and n_left_out(problem, path) < 2
    if isinstance(test.operand, Own):
        return test.operator == "=" and isinstance(value, Field)
    if test.operator == "missing":  # the example's own row is missing for it alone
        return all(step.target != problem.table for step in getattr(value, "via", ()))
    if isinstance(value, Age):  # with fractions, adding to the time and subtracting it round differently
        types = (column_of(problem, path[-1].target, value).type, problem.examples.column(problem.cutoff or "").type)
        return test.operator != "=" and Type.REAL not in types
    return True
