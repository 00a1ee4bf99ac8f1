"""What a model predicts, as the question that a person would ask, and what to call its classes."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sqlglot import exp

from sqlrel.errors import SqlrelError, suggest
from sqlrel.language.terms import Field, Test
from sqlrel.models.model import Label, Model
from sqlrel.report.classes import class_meanings
from sqlrel.schema.problem import Problem
from sqlrel.sql.labels.lists import is_ranking
from sqlrel.sql.labels.questions import filter_of, target_of
from sqlrel.sql.labels.references import FIELD, SUMMARY, Expression, WrittenAggregate, column_at
from sqlrel.sql.nodes import Node
from sqlrel.task.description import in_words, listed_items, next_row, period_of
from sqlrel.wording.flags import flagged
from sqlrel.wording.nouns import row_of, rows_of, singular

_LONGEST_HEADING = 140
_LONGEST_NAME = 30
_N_LISTED = 6  # classes
_SAYS_NOTHING = {"target", "label", "y", "class", "outcome", "example", "train", "training", "task", "data"}
_NO_AND_YES = (["false", "true"], ["0", "1"], ["0.0", "1.0"], ["no", "yes"], ["n", "y"])
_RELATIONS: dict[type, str] = {exp.EQ: "", exp.NEQ: "other than ", exp.GT: "over ", exp.GTE: "at least "}
_RELATIONS |= {exp.LT: "under ", exp.LTE: "at most "}
_OF_DATES: dict[type, str] = {exp.GT: "after ", exp.GTE: "on or after ", exp.LT: "before ", exp.LTE: "on or before "}


@dataclass(frozen=True)
class Asked:
    question: str
    scope: str  # a sentence: of whom it is asked, and from what
    one: str  # what an example stands for: "customer"
    many: str
    quantity: str  # a short name for what a regressor predicts
    names: dict[Label, str]
    meanings: dict[Label, str] = field(default_factory=dict)  # when an example is of each class, if the target says
    definition: str = ""  # the target's SQL, where nothing else says what the outcome is

    def named(self, labels: Iterable[Label]) -> list[str]:
        return [self.names[label] for label in labels]

    @property
    def some_classes(self) -> str:
        *first, last = [*map(self.quoted, list(self.names)[:_N_LISTED]), *["others"] * (len(self.names) > _N_LISTED)]
        return f"{', '.join(first)} and {last}"

    def quoted(self, label: Label) -> str:
        """A class in a sentence, where a bare name could read as a count or as part of the sentence."""
        name = self.names[label]
        return f"“{name if len(name) <= 2 * _LONGEST_NAME else name[: 2 * _LONGEST_NAME] + '…'}”"


class _Wording(NamedTuple):
    question: str
    quantity: str = "outcome"
    no_and_yes: tuple[str, str] = ("no", "yes")
    is_vague: bool = False  # it speaks only of an outcome


class _Having(NamedTuple):
    """A test on a number of rows, and its opposite."""

    amount: str  # "no", "some", "at least 3"
    opposite: str
    rows: str


def ask(model: Model, class_names: Mapping[Label, str]) -> Asked:
    problem, table = model.problem, _subject_table(model.problem)
    one, many = row_of(table, problem.naming), rows_of(table, problem.naming)
    is_yes_or_no = [str(label).lower() for label in model.classes] in _NO_AND_YES
    wording = _worded(problem, one, many, is_yes_or_no)
    if is_yes_or_no:
        names = dict(zip(model.classes, wording.no_and_yes, strict=True))
    else:
        names = {
            label: label if isinstance(label, str) else _numbered(label, wording.quantity) for label in model.classes
        }
    asked = Asked(wording.question, _scope(problem, one), one, many, wording.quantity, _renamed(names, class_names))
    return _defined(asked, model) if wording.is_vague else asked


def _defined(asked: Asked, model: Model) -> Asked:
    """With what the outcome is, as the question does not say."""
    problem, target = model.problem, _target(model.problem)
    if not target:
        return replace(asked, definition=problem.target or "")
    meanings = class_meanings(_bare(target.tree), model.classes, lambda test: _condition(target, test))
    if not meanings:
        return replace(asked, definition=problem.target or "")
    *first, last = map(asked.quoted, meanings)
    when, choice = _when(problem, target), f"{', '.join(first)} or {last}"
    question = f"Will each {asked.one} be {choice}{when}?" if problem.cutoff else f"Is each {asked.one} {choice}?"
    is_readable = len(question) <= _LONGEST_HEADING and all(isinstance(label, str) for label in meanings)
    return replace(asked, question=question if is_readable else asked.question, meanings=meanings)


def _condition(target: Expression, test: Node) -> str:
    if having := _having(replace(target, tree=test)):
        return f"there are {having.amount} {having.rows}"
    return _said(target, test)


def _target(problem: Problem) -> Expression | None:
    try:
        return target_of(problem) if problem.target else None
    except SqlrelError:  # a prepared label may be any SQL, which has no wording
        return None


def _numbered(label: Label, quantity: str) -> str:
    """A class that is a number, with what it is a number of."""
    if quantity == "outcome" or len(quantity) > _LONGEST_NAME:
        return f"class {label}"
    if (rows := quantity.removeprefix("number of ")) == quantity:
        return f"{quantity} {label}"
    return f"{label} {singular(rows) if label == 1 else rows}"


def _renamed(names: dict[Label, str], given: Mapping[Label, str]) -> dict[Label, str]:
    if given and not names:
        raise SqlrelError("The model predicts no classes, so it takes no --class-name (class_names=). Leave that out.")
    for label, name in given.items():
        if label not in names:
            known = ", ".join(map(repr, names)) if len(names) <= 12 else ""
            way_out = f"its classes are {known}." if known else suggest(label, map(str, names))
            raise SqlrelError(f"class_names: the model has no class {label!r}; {way_out}")
        if not isinstance(name, str) or not name.strip():
            raise SqlrelError(f"The name of class {label!r} must be some text, not {name!r}.")
    names = {label: given.get(label, name) for label, name in names.items()}
    if repeated := [name for name, n in Counter(names.values()).items() if n > 1]:
        raise SqlrelError(f"Two classes would be called {repeated[0]!r}. Give each a name of its own.")
    return names


def _subject_table(problem: Problem) -> str:
    """A table that only holds labels is about the rows that it links to."""
    parents = {link.to for link in problem.schema.links_from(problem.table)}
    return parents.pop() if problem.has_label_table and len(parents) == 1 else problem.entities.name


def _scope(problem: Problem, one: str) -> str:
    question, who = problem.question, f"each {one}"
    if question.where:
        period = f" in the last {period_of(question.lookback)}" if question.lookback else ""
        if having := _having(where := filter_of(problem)):
            who += f" with {having.amount} {having.rows}{period}".replace(" with some ", " with ", 1)
        else:
            who += f" where {in_words(where, period)}"
    return f"Asked of {who}{', from what was known at the time' * bool(problem.cutoff)}."


def _worded(problem: Problem, one: str, many: str, is_yes_or_no: bool) -> _Wording:
    if row := next_row(problem):
        return _Wording(
            f"How soon will each {one}'s next {row} come?", f"wait is over within {problem.question.horizon}"
        )
    if is_ranking(problem):
        when = f"in the next {period_of(problem.question.horizon)}"
        return _Wording(f"Which {listed_items(problem)} will each {one} have {when}?")
    is_column = (problem.target or "").strip('"').casefold() in map(str.casefold, problem.entities.column_names)
    if is_column and not problem.question.computes_label:
        return _of_a_column(problem, one, many, is_yes_or_no)
    target = _target(problem)
    wording = target and (_whether(problem, target, many) if is_yes_or_no else _how_much(problem, target, one))
    if wording and len(wording.question) <= _LONGEST_HEADING:
        return wording
    when = f" in the next {period_of(problem.question.horizon)}" * problem.question.computes_label
    return _Wording(_what_is(problem, f"each {one}'s outcome", when), is_vague=True)


def _what_is(problem: Problem, subject: str, when: str = "") -> str:
    return f"What will {subject} be{when}?" if problem.cutoff else f"What is {subject}?"


def _of_a_column(problem: Problem, one: str, many: str, is_yes_or_no: bool) -> _Wording:
    name = _telling_words((problem.target or "").strip('"'), set())
    if not name and problem.has_label_table:  # as with the column `target` of a table `driver-position`
        name = _telling_words(problem.naming.short(problem.table), {one.lower()})
    if not name or not is_yes_or_no:
        return _Wording(_what_is(problem, f"each {one}'s {name or 'outcome'}"), name or "outcome")
    no, yes = (flagged(Test(Field(name), "=", answer), is_one=False).partition(" ") for answer in ("no", "yes"))
    verb = {"are": "will be", "have": "will have"}[yes[0]] if problem.cutoff else yes[0]
    quality = re.sub(r"(?s)^marked (.*)", r"marked “\1”", yes[2])
    return _Wording(
        f"Which {many} {verb} {quality}?", name, (no[2].replace("marked ", "", 1), yes[2].removeprefix("marked "))
    )


def _telling_words(name: str, known: set[str]) -> str:
    """The name with spaces between its words; nothing if they are all such as "target"."""
    words = [word for word in re.split(r"[_\- ]+", name) if word and singular(word.lower()) not in known]
    telling = [word for word in words if singular(word.lower()) not in _SAYS_NOTHING]
    return " ".join(telling if known else words) if telling else ""


def _when(problem: Problem, target: Expression) -> str:
    if not problem.question.computes_label:
        return ""
    horizon = problem.question.horizon
    return f" in the next {period_of(horizon)}" if target.summaries else f" {horizon} later"


def _whether(problem: Problem, target: Expression, many: str) -> _Wording | None:
    when, tree = _when(problem, target), _bare(target.tree)
    if having := _having(target):
        names = f"{having.opposite} {having.rows}", f"{having.amount} {having.rows}"
        question = f"Which {many} will have {'any' if having.amount == 'some' else having.amount} {having.rows}{when}?"
        return _Wording(question, no_and_yes=names if len(max(names, key=len)) <= _LONGEST_NAME else ("no", "yes"))
    if tree.find(exp.Case, exp.If):
        return None
    if type(tree) not in _RELATIONS:
        if not tree.find(exp.Predicate):
            return None
        verb = "will it be" if problem.cutoff else "is it"
        return _Wording(f"For which {many} {verb} true that {_said(target, tree)}{when and ',' + when}?")
    left, right = _said(target, tree.this), _said(target, tree.expression)
    fields = [side for side in (tree.this, tree.expression) if isinstance(side, exp.Column) and side.table == FIELD]
    is_date = any(column_at(problem, target.fields[int(side.name)]).type.is_moment for side in fields)
    relation = (_RELATIONS | _OF_DATES if is_date else _RELATIONS)[type(tree)]
    subject = f"will {left} be" if problem.cutoff else f"is {left}"
    return _Wording(f"For which {many} {subject} {relation}{right}{when}?")


def _how_much(problem: Problem, target: Expression, one: str) -> _Wording | None:
    when, tree = _when(problem, target), _bare(target.tree)
    if rows := _counted(target, tree):
        return _Wording(f"How many {rows} will each {one} have{when}?", f"number of {rows}")
    if tree.find(exp.Case, exp.Predicate):
        return None
    return _Wording(_what_is(problem, f"each {one}'s {_said(target, tree).removeprefix('the ')}", when))


def _bare(tree: Node) -> Node:
    """Without the brackets, casts and rounding that change nothing for a reader."""
    return _bare(tree.this) if isinstance(tree, exp.Paren | exp.Cast | exp.Round) else tree


def _said(expression: Expression, tree: Node) -> str:
    return in_words(replace(expression, tree=tree))


def _summary_at(expression: Expression, tree: Node) -> WrittenAggregate | None:
    return expression.summaries[int(tree.name)] if isinstance(tree, exp.Column) and tree.table == SUMMARY else None


def _counted(expression: Expression, tree: Node) -> str | None:
    """The rows that a count, or a sum of counts, is of."""
    if isinstance(tree := _bare(tree), exp.Add):
        left, right = _counted(expression, tree.this), _counted(expression, tree.expression)
        return left and right and f"{left} or {right}"
    summary = _summary_at(expression, tree)
    return _said(expression, tree).removeprefix("the number of ") if summary and summary.function == "count" else None


def _having(expression: Expression) -> _Having | None:
    tree = _bare(expression.tree)
    summary = _summary_at(expression, tree)
    if summary and summary.function == "max" and summary.argument and not summary.condition:
        # The highest of a test as 1 or 0 says whether any row passes it.
        if not isinstance(test := _bare(summary.argument), exp.Predicate):
            return None
        counting = replace(summary, function="count", argument=None, condition=test)
        return _Having("some", "no", _counted(replace(expression, summaries=[counting]), tree) or "")
    if type(tree) not in _RELATIONS or not tree.expression.is_int or not (rows := _counted(expression, tree.this)):
        return None
    n = int(tree.expression.to_py())
    if isinstance(tree, exp.EQ | exp.NEQ) and n:
        return None
    least = n + (not isinstance(tree, exp.GTE | exp.LT))
    enough, too_few = ("some", "no") if least == 1 else (f"at least {least:,}", f"fewer than {least:,}")
    is_enough = isinstance(tree, exp.GT | exp.GTE | exp.NEQ)
    return _Having(enough, too_few, rows) if is_enough else _Having(too_few, enough, rows)
