"""Says a task back in English: what is asked, of whom, when, and who was left out."""

from collections.abc import Callable

import pandas as pd
from sqlglot import exp

from sqlrel.schema.naming import Naming
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Type
from sqlrel.sql.labels.example_rows import LabelStatus
from sqlrel.sql.labels.lists import is_ranking, items_of
from sqlrel.sql.labels.questions import filter_of, inspect_label, target_of
from sqlrel.sql.labels.references import CUTOFF, SUMMARY, Expression, WrittenAggregate
from sqlrel.sql.labels.waits import is_wait
from sqlrel.sql.nodes import Node
from sqlrel.task.coverage import show_time
from sqlrel.task.read_examples import Census
from sqlrel.task.schedule import Schedule
from sqlrel.wording.nouns import noun_of, owner_of, row_of, rows_of, with_article

_OPERATORS: dict[type, str] = {exp.EQ: "is", exp.NEQ: "is not", exp.GT: "is over", exp.GTE: "is at least"}
_OPERATORS |= {exp.LT: "is under", exp.LTE: "is at most"}
_OPERATORS |= {exp.And: "and", exp.Or: "or", exp.Add: "plus", exp.Sub: "minus", exp.Mul: "times"}
_FUNCTIONS = {"sum": "total", "avg": "average", "min": "lowest", "max": "highest"}
_FUNCTIONS |= {"first": "first", "last": "last", "median": "median", "mode": "commonest"}
_N_CLASSES = 5


def in_a_sentence(problem: Problem) -> str:
    """It reads no data."""
    question, entity = problem.question, row_of(problem.entities.name, problem.naming)
    who = f"For each {entity}"
    if question.where:
        period = (
            f" in the last {period_of(question.lookback)}" if question.lookback else " so far" * bool(problem.cutoff)
        )
        who += f" where {in_words(filter_of(problem), period)}"
    if problem.cutoff and not question.entity:
        who += f", as of {question.cutoff_expression or 'its ' + problem.cutoff}"
    if not question.computes_label:
        settles = f", which is known {question.horizon} later" if question.horizon else ""
        return f"{who}, predict {problem.target or 'a label'}{settles}."
    if row := next_row(problem):
        return f"{who}, predict how long it is until the next {row}, up to {question.horizon}."
    if is_ranking(problem):
        rows, when = _rows_of_target(problem, rows_of), f"in the next {period_of(question.horizon)}"
        only = f" List only those where {question.items}." * bool(question.items)
        return f"{who}, predict which {listed_items(problem)} will be in its {rows} {when}.{only}"
    target, is_yes_or_no = target_of(problem), inspect_label(problem)[0] is Type.BOOLEAN
    what = in_words(target, f" in the next {period_of(question.horizon)}")
    return f"{who}, predict {'whether ' * is_yes_or_no}{what}{f' {question.horizon} later' * (not target.summaries)}."


def next_row(problem: Problem) -> str | None:
    """What a wait is for."""
    return _rows_of_target(problem, row_of) if is_wait(problem) else None


def listed_items(problem: Problem) -> str:
    """What a list holds: "new products", "values of channel"."""
    items = items_of(problem)
    noun = rows_of(items.table.name, problem.naming) if items.have_rows else f"values of {items.name}"
    return "new " * problem.question.new_only + noun


def _rows_of_target(problem: Problem, noun: Callable[[str, Naming], str]) -> str:
    [summary] = (target := target_of(problem)).summaries
    condition = summary.condition and _Writer(target, "").text(summary.condition, summary)
    return noun(summary.path[-1].target, problem.naming) + f" where {condition}" * bool(condition)


def in_words(expression: Expression, period: str = "") -> str:
    """`period` follows each aggregate."""
    return _Writer(expression, period).whole()


def period_of(length: object) -> str:
    return str(length).removeprefix("1 ")


def account(problem: Problem, X: pd.DataFrame, y: pd.Series, census: Census, is_number: bool) -> list[str]:
    lines = [in_a_sentence(problem), *(_times(problem, census.schedule) if census.schedule else ())]
    examples = f"{len(y):,} example{'s' * (len(y) != 1)}"
    if problem.question.entity:
        entities = rows_of(problem.entities.name, problem.naming)
        examples += f" of {len(X[list(problem.candidates.key)].drop_duplicates()):,} {entities}"
    labels = _waits(y) if is_wait(problem) else _lists(y) if is_ranking(problem) else _labels(y, is_number)
    lines.append(f"{examples}; {labels}.")
    if (n := census.counts.get(LabelStatus.EXAMPLE, 0)) > len(y):
        lines.append(f"They are a random sample of all {n:,}, by a hash of each key. --sample (sample=) sets its size.")
    return lines + ([f"Left out: {dropped}."] if (dropped := left_out(problem, census)) else [])


def left_out(problem: Problem, census: Census) -> str:
    reasons = {
        LabelStatus.NOT_YET_THERE: f"where the {row_of(problem.entities.name, problem.naming)} did not exist yet",
        LabelStatus.FILTERED_OUT: "that do not pass the filter",
        LabelStatus.UNSETTLED: "whose horizon runs past the end of the data",
        LabelStatus.IN_A_GAP: "whose horizon falls into a gap in the data",
        LabelStatus.UNLABELLED: "with no item in the horizon" if is_ranking(problem) else "whose target is NULL",
    }
    dropped = "; ".join(f"{n:,} {reason}" for why, reason in reasons.items() if (n := census.counts.get(why)))
    pairs = f"pairs of {with_article(row_of(problem.entities.name, problem.naming))} and a cutoff"
    return dropped and f"of {sum(census.counts.values()):,} {pairs if problem.question.entity else 'rows'}, {dropped}"


def _times(problem: Problem, schedule: Schedule) -> list[str]:
    question, span, cutoffs, lines = problem.question, schedule.span, schedule.cutoffs, []
    if cutoffs[1:]:
        step = "" if question.cutoffs else f", {question.every or question.horizon} apart,"
        lines.append(f"{len(cutoffs):,} cutoffs{step} from {show_time(cutoffs[0])} to {show_time(cutoffs[-1])}.")
    elif cutoffs:
        lines.append(f"One cutoff, {show_time(cutoffs[0])}.")
    if schedule.n_skipped:
        lines.append(f"{schedule.n_skipped:,} earlier cutoffs would be too much work. To reach further, raise --every.")
    if n := schedule.n_in_gaps:
        lines.append(f"Left out: {n:,} cutoff{'s' * (n > 1)} whose horizon falls into a gap in the data.")
    strays = f", apart from {span.n_strays:,} with a stray time" * bool(span.n_strays)
    return [
        *lines,
        f"The rows that decide the outcome run from {show_time(span.first)} to {show_time(span.last)}{strays}.",
    ]


def _lists(y: pd.Series) -> str:
    return f"their lists have {y.map(len).mean():,.1f} items on average, and {y.explode().nunique():,} in all"


def _waits(y: pd.Series) -> str:
    return f"{(y >= 0).mean():.1%} of the waits ended, and the others count for as long as they were watched"


def _labels(y: pd.Series, is_number: bool) -> str:
    if is_number:
        return f"the target averages {y.astype(float).mean():,.4g}, and its median is {y.astype(float).median():,.4g}"
    shares = y.value_counts(normalize=True).sort_index()
    if set(shares.index) <= {0, 1}:
        return f"{(y == 1).mean():.1%} are positive"
    commonest = shares.nlargest(_N_CLASSES)
    return ", ".join(f"{share:.1%} are {label}" for label, share in commonest.items()) + ", ..." * (
        len(shares) > _N_CLASSES
    )


class _Writer:
    def __init__(self, expression: Expression, period: str) -> None:
        self._expression, self._period = expression, period

    def whole(self) -> str:
        return self.text(self._expression.tree, None)

    def text(self, node: Node, summary: WrittenAggregate | None) -> str:
        """What has no wording stays SQL."""
        if isinstance(node, exp.Column):
            return self._name(node, summary)
        if word := _OPERATORS.get(type(node)):
            return f"{self.text(node.this, summary)} {word} {self.text(node.expression, summary)}"
        if isinstance(node, exp.Paren):
            return f"({self.text(node.this, summary)})"
        if isinstance(node, exp.Round):
            return f"{self.text(node.this, summary)}, rounded"
        if isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.NUMERIC_TYPES) and node.find(exp.Predicate):
            return f"{self.text(node.this, summary)} as 1 or 0"
        named = node.transform(lambda e: exp.Var(this=self._name(e, summary)) if isinstance(e, exp.Column) else e)
        return named.sql("duckdb", normalize_functions="lower")

    def _name(self, node: exp.Column, summary: WrittenAggregate | None) -> str:
        if node.table == CUTOFF:
            return "the cutoff"
        if node.table == SUMMARY:
            return self._summary(self._expression.summaries[int(node.name)])
        value = self._expression.fields[int(node.name)]
        if summary and value.via != summary.path:
            first = summary.path[0]
            return f"{noun_of(value.via[-1]) if value.via else row_of(first.source, first.naming)}'s {value.column}"
        return f"{owner_of(value.via)}'s {value.column}" if value.via and not summary else value.column

    def _summary(self, summary: WrittenAggregate) -> str:
        rows = rows_of(summary.path[-1].target, summary.path[-1].naming)
        if summary.condition:
            rows += f" (where {self.text(summary.condition, summary)})"
        value = self.text(summary.argument, summary) if summary.argument else ""
        if summary.function != "count":
            return f"the {_FUNCTIONS[summary.function]} {value} of {rows}{self._period}"
        counted = f"different values of {value} among {rows}" if summary.is_distinct else rows
        return (
            f"the number of {counted}{f' with a known {value}' * bool(value and not summary.is_distinct)}{self._period}"
        )
