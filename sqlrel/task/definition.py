"""From a task's options, and the schema file's, to what it may read."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from sqlglot import exp

from sqlrel.checks.audit import trusted_columns
from sqlrel.checks.newcomers import newcomers_filter
from sqlrel.discovery.decisions import Discovery, Topic
from sqlrel.errors import SqlrelError, suggest
from sqlrel.schema.computed import with_entity, with_first_sight
from sqlrel.schema.file import TaskSettings
from sqlrel.schema.merge import holders_of, implying_column, time_column
from sqlrel.schema.problem import Problem, define_problem, without_dated_rows
from sqlrel.schema.question import Question, read_length
from sqlrel.schema.tables import Column, Kind, Link, Schema, Table, Type
from sqlrel.sources.integrity import warn_of_rows_at_cutoff, warn_of_unmatched_rows
from sqlrel.sql import nodes
from sqlrel.sql.dialect import DUCKDB
from sqlrel.sql.expressions import parse, row_expression
from sqlrel.sql.labels.questions import check_question, labels_the_absent, time_columns
from sqlrel.sql.labels.references import has_aggregate
from sqlrel.sql.labels.target import columns_read, parse_target
from sqlrel.sql.ranking.validity import check_ranking
from sqlrel.task.clocks import on_one_clock
from sqlrel.task.database import Database
from sqlrel.task.inputs import check_flag
from sqlrel.task.moments import read_moment
from sqlrel.task.user_features import read_features
from sqlrel.wording.identifiers import MAX_NAME_LENGTH, Names

MAX_CUTOFFS = 10_000
_MAX_NAME = 120  # of one that is no column's, in a message


def define(db: Database, given: TaskSettings) -> Problem:
    for option, wanted, value in (
        ("table", "the name of a table or view", given.table),
        ("target", "a column name or a SQL expression", given.target),
        ("where", "a SQL condition", given.where),
        ("items", "a SQL condition", given.items),
    ):
        if value is not None and not (isinstance(value, str) and value.strip()):
            raise SqlrelError(f"{option} must be {wanted}, not {value!r}.")
    for option in (name for name in ("inclusive", "new_only") if getattr(given, name) is not None):
        check_flag(option, getattr(given, option))
    name = given.table or db.settings.task.table
    if name is None:
        raise SqlrelError(f"Name the table with a row per example (--table); {suggest('', db.schema.table_names)}")
    db.include([name])
    discovery, name = _with_entity(db.discovery, name, given, db.settings.task)
    table = discovery.schema.table(name)
    settings = _with_defaults(given, db.settings.task, table)
    if not isinstance(settings.cutoff, str | None) and settings.cutoff is not False:
        raise SqlrelError(f"cutoff must name a column of {table.name!r}, or be False; not {settings.cutoff!r}.")
    question = replace(_question(settings), features=read_features(settings.features))
    asked = Problem(discovery.schema, table.name, settings.target, None, bool(settings.inclusive), (), question)
    if isinstance(settings.cutoff, str) or not question.horizon:
        if table.implied_by and (settings.target or settings.cutoff):
            raise SqlrelError(
                f"{table.name!r} is implied by a column, and holds no label or cutoff. Ask a question about it: "
                f"""--target "count({table.implied_by[0].table}.*) = 0" --horizon "30 days"."""
            )
        asked = _of_stored_examples(db, asked, settings)
    else:
        asked = _of_generated_examples(db, discovery, asked)
    _check_lengths(asked)
    problem = define_problem(asked)
    trusted = tuple(sorted(trusted_columns(problem.stored_schema, db.settings)))
    problem = replace(problem, question=replace(problem.question, trusted=trusted))
    check_question(problem)
    check_ranking(problem)
    if settings.cutoff is None and settings.target and not question.horizon:
        problem = without_dated_rows(problem)
    warn_of_doubtful_rows(db, problem)
    return problem


def _with_entity(discovery: Discovery, name: str, given: TaskSettings, file: TaskSettings) -> tuple[Discovery, str]:
    """A question may be about a thing that has no table, but only a column."""
    schema = discovery.schema
    if not (given.horizon or file.horizon) or not (column := implying_column(schema, name)):
        return discovery, name
    for link in (each for each in schema.links if each.columns == (column,)):
        return discovery, link.to if schema.table(link.to).implied_by else name
    holders = holders_of(schema, column)
    if not holders or any(schema.table(table).key == (each,) for table, each in holders):
        return discovery, name
    guessed = {(each.table, *each.columns) for each in discovery.decisions if each.guessed and each.topic is Topic.KIND}
    for table, each in ((schema.table(table), each) for table, each in holders if (table, each) in guessed):
        schema = schema.with_table(table.with_column(replace(table.column(each), kind=None)))
    return replace(discovery, schema=with_entity(schema, name, column, holders)), name


def _with_defaults(given: TaskSettings, defaults: TaskSettings, table: Table) -> TaskSettings:
    if (defaults.table or table.name).casefold() != table.name.casefold():
        cutoff = None if given.horizon else defaults.cutoff
        defaults = TaskSettings(None, defaults.target, cutoff, defaults.inclusive)
    if given.target not in (None, defaults.target):  # they belong to the file's own list
        defaults = replace(defaults, new_only=None, items=None)
    if given.every is not None or given.cutoffs is not None or given.cutoff:
        defaults = replace(defaults, every=None, cutoffs=None)
    return replace(defaults, **{option: value for option, value in vars(given).items() if value is not None})


def _question(settings: TaskSettings) -> Question:
    horizon, lookback, every = (
        None if (value := getattr(settings, option)) is None else read_length(option, value)
        for option in ("horizon", "lookback", "every")
    )
    if lookback and not settings.where:
        raise SqlrelError('lookback is the window of the aggregates in where. Add one: --where "count(TABLE.*) > 0".')
    if lookback and not (horizon or settings.cutoff):
        raise SqlrelError("lookback counts back from a cutoff. Name one with --cutoff, or give a --horizon.")
    for option in (name for name in ("every", "cutoffs") if getattr(settings, name) is not None):
        if settings.cutoff:
            raise SqlrelError(f"{option} says which cutoffs to generate, but cutoff names a column. Give one of them.")
        if not horizon:
            raise SqlrelError(f'{option} needs to know how long an outcome takes. Add --horizon "30 days" (horizon=).')
    if every and settings.cutoffs is not None:
        raise SqlrelError("Give every or cutoffs, not both.")
    cutoffs = () if settings.cutoffs is None else _listed(settings.cutoffs, bool(horizon and horizon.unit))
    question = Question(horizon, settings.where, lookback, None, every, cutoffs)
    return replace(question, new_only=bool(settings.new_only), items=settings.items)


def _listed(given: object, is_calendar: bool) -> tuple[str | float, ...]:
    def read(value: object) -> str | float:
        if (moment := read_moment(value, is_calendar)) is None:
            wanted = "dates such as 2024-01-31" if is_calendar else "numbers, as the horizon has no unit"
            raise SqlrelError(f"cutoffs must be {wanted}, not {value!r}.")
        return moment.to_pydatetime(warn=False).strftime("%Y-%m-%d %H:%M:%S.%f").zfill(26) if is_calendar else moment

    values = [each.strip() for each in given.split(",")] if isinstance(given, str) else given
    distinct = set(values) if isinstance(values, Iterable) else {values}
    if not 0 < len(distinct) <= MAX_CUTOFFS:
        raise SqlrelError(f"cutoffs must list 1 to {MAX_CUTOFFS:,} moments, not {len(distinct):,}.")
    return tuple(sorted(set(map(read, distinct))))


def _is_column(table: Table, text: str) -> bool:
    return text.casefold() in map(str.casefold, table.column_names)


def _of_stored_examples(db: Database, asked: Problem, settings: TaskSettings) -> Problem:
    table, target, question = asked.examples, asked.target, asked.question
    cutoff, computed, inputs = None, None, set[str]()
    if isinstance(text := settings.cutoff, str):
        if _is_column(table, text) or (parsed := parse(text)) is None:
            cutoff = time_column(table, text if _is_column(table, text) else text[:_MAX_NAME], "cutoff")
        elif isinstance(parsed, exp.Column):
            cutoff = time_column(table, parsed.name, "cutoff")
        else:
            type = row_expression(DUCKDB, table, text, lambda name: nodes.column("t", name), []).type
            cutoff = Names(MAX_NAME_LENGTH, table.column_names).unique("cutoff")
            computed, inputs = Column(cutoff, type, Kind.NONE), set(table.spelled(columns_read(parsed)))
            question = replace(question, cutoff_expression=text)
    parsed = parse(target) if target and not _is_column(table, target) else None
    if question.horizon and parsed and has_aggregate(parsed):
        question, read = replace(question, computes_label=True), set()
    else:
        inputs |= set(table.column(cutoff).inputs) if cutoff and not computed else set()
        read = _with_inputs(table, columns_read(parse_target(table, target))) - inputs if target else set()
    whole = db.discovery.schema_for(table.name, cutoff, read | table.computed_from(read))
    table = whole.table(table.name)
    outcome = {name for name in read - {*table.key, cutoff} if not table.column(name).planned}
    if settings.outcome is not None:
        # The list describes the file's own target; the columns of any other target stay hidden too.
        is_files_target = db.settings.task.target in (None, target)
        outcome = set(table.spelled(settings.outcome)) | (set() if is_files_target else outcome)
        if cutoff in outcome:
            raise SqlrelError(f"[task] outcome lists {cutoff!r}, but every example needs its cutoff. Take it out.")
    outcome |= table.computed_from(outcome) - {cutoff, *table.key}
    time = table.time
    if computed and time == cutoff:
        whole = whole.with_table(replace(table, time=None))
    whole = whole.keeping(whole.within_reach(table.name, bool(question.horizon)))
    if cutoff:
        kept = {(table.name, name) for name in (read | inputs | _own_columns(table, question.where)) - {cutoff}}
        whole = on_one_clock(whole, computed or table.column(cutoff), question, kept)
    schema = db.check_keys(whole)
    if computed:
        table = schema.table(table.name)
        schema = schema.with_table(replace(table, columns=(*table.columns, computed), time=time))
    return replace(asked, schema=schema, cutoff=cutoff, outcome=tuple(sorted(outcome)), question=question)


def _with_inputs(table: Table, names: Iterable[str]) -> set[str]:
    return {each for name in names for each in (name, *table.column(name).inputs)}


def _of_generated_examples(db: Database, discovery: Discovery, asked: Problem) -> Problem:
    """The examples are a table that is stored nowhere: an entity's key and a cutoff, with a link to the entity."""
    whole = discovery.schema_for(asked.table, None, _own_columns(asked.examples, asked.target))
    whole = whole.keeping(set(whole.table_names) - set(_label_table(whole, db.settings.task, asked.table)))
    whole = whole.keeping(whole.within_reach(asked.table, has_horizon=True))
    schema = db.check_keys(on_one_clock(whole, None, asked.question, ()))
    if schema.table(asked.table).implied_by:
        schema = with_first_sight(schema, asked.table)
    entity, question = schema.table(asked.table), asked.question
    key = entity.versions.of if entity.versions else entity.key
    if entity.versions and key[1:]:
        raise SqlrelError(
            f"A question on the versions in {entity.name!r} needs one column under versions_of. Derive one."
        )
    if not key:
        raise SqlrelError(
            f"With a horizon and no cutoff, each row of {entity.name!r} is an entity, but that table has no key. "
            "Give it one in the schema file; or, if it holds prepared examples, name their time with --cutoff."
        )
    is_calendar = bool(question.horizon and question.horizon.unit)
    name = Names(MAX_NAME_LENGTH, asked.schema.table_names).unique("example")
    cutoff = Names(MAX_NAME_LENGTH, entity.column_names).unique("cutoff")
    keys = [Column(each, entity.column(each).type, storage=entity.column(each).storage) for each in key]
    question = replace(question, entity=entity.name, computes_label=bool(asked.target))

    def with_cutoff(type: Type) -> Problem:
        examples = Table(name, (*keys, Column(cutoff, type)), (*key, cutoff), cutoff)
        both = Schema((*schema.tables, examples), (*schema.links, Link(name, key, entity.name, key)))
        return replace(asked, schema=both, table=name, cutoff=cutoff, question=question)

    draft = with_cutoff(Type.TIMESTAMP if is_calendar else Type.REAL)
    types = {schema.table(table).column(column).type for table, column in time_columns(draft)}
    if not entity.time and not entity.static and not question.where and labels_the_absent(draft):
        with db.engine.session() as session:
            question = replace(question, where=newcomers_filter(session, draft))
    return with_cutoff(_cutoff_type(question, types))


def _own_columns(table: Table, target: str | None) -> set[str]:
    """The entity's columns that a target with no aggregate reads, which cannot be what dates its rows."""
    parsed = parse(target) if target else None
    names = columns_read(parsed) if parsed and not has_aggregate(parsed) else ()
    return {table.column(name).name for name in names if _is_column(table, name)}


def _label_table(schema: Schema, file: TaskSettings, entity: str) -> list[str]:
    """The schema file's own table of examples, whose rows could give the answer away."""
    tables = [each for each in schema.tables if each.name.casefold() == (file.table or "").casefold()]
    cutoff = str(file.cutoff).casefold()
    return [each.name for each in tables if each.name != entity and cutoff in map(str.casefold, each.key)]


def _cutoff_type(question: Question, read: Collection[Type]) -> Type:
    """As coarse as the times that the question reads, and its own lengths and cutoffs, allow."""
    lengths = [each for each in (question.horizon, question.lookback, question.every) if each]
    if all(each.is_number for each in read):
        numbers = [*(each.amount for each in lengths), *(each for each in question.cutoffs if isinstance(each, float))]
        return Type.INTEGER if Type.REAL not in read and not any(each % 1 for each in numbers) else Type.REAL
    at_midnight = all(str(each).endswith("00:00:00.000000") for each in question.cutoffs)
    is_daily = at_midnight and all(each.is_whole_days for each in lengths)
    return Type.DATE if set(read) == {Type.DATE} and is_daily else Type.TIMESTAMP


def _check_lengths(problem: Problem) -> None:
    for option in ("horizon", "lookback", "every"):
        if (length := getattr(problem.question, option)) is None:
            continue
        if problem.has_calendar and not length.unit:
            raise SqlrelError(f'Time here is a date, so {option} needs a unit, such as "{length} days".')
        if length.unit and not problem.has_calendar:
            raise SqlrelError(
                f"Time here is a number, so {option} must be one too, in the same unit; not '{length}'. "
                'If it counts from 1970, name its unit in the schema file: time_units = { COLUMN = "seconds" }.'
            )
        if problem.examples.column(problem.cutoff or "").type is Type.DATE and not length.is_whole_days:
            raise SqlrelError(
                f"The cutoff is a date with no time of day, so {option} must be whole days, not {length}."
            )


def warn_of_doubtful_rows(db: Database, problem: Problem) -> None:
    schema, cutoff = problem.stored_schema, problem.cutoff
    with db.engine.session() as session:
        warn_of_unmatched_rows(session, schema, (problem.table, cutoff) if cutoff else None)
        if cutoff and not (problem.inclusive or problem.question.entity or problem.computed_cutoff):
            warn_of_rows_at_cutoff(session, schema, problem.table, cutoff)
