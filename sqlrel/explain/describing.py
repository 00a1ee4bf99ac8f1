"""One feature or rule of a model, as English, as a clause or as SQL."""

from typing import Any

from sqlrel.errors import SqlrelError, check_choice
from sqlrel.export.queries import dialect_named
from sqlrel.export.rules import select_covered, select_values
from sqlrel.language.ranges import Range
from sqlrel.language.terms import Test, Value
from sqlrel.language.validity import check_feature
from sqlrel.learners.miner import Rule
from sqlrel.models.model import Model
from sqlrel.models.summary import SummaryRule
from sqlrel.sql.printing import printed
from sqlrel.wording.notation import feature_clause, rule_clause


def describe_item(model: Model, item: Any, form: str, dialect: str) -> str:
    check_choice("form", form, ("english", "clause", "sql"))
    engine = dialect_named(dialect)
    conditions = () if isinstance(item, Value) else _conditions(item)
    for feature in [condition.value for condition in conditions] or [item]:
        try:
            check_feature(model.problem, feature)
        except ValueError as error:
            raise SqlrelError(f"'{feature}' is not a feature of this model's task: {str(error).rstrip('.')}.") from None
    if form == "english":
        return ", and ".join(map(str, conditions or [item]))
    if form == "clause":
        return rule_clause("rule", (), conditions) if conditions else feature_clause(item)
    query = select_covered(model, engine, conditions) if conditions else select_values(model, engine, [item])
    return printed(engine, query)


def _conditions(rule: Any) -> tuple[Range, ...]:
    """Of a summary's rule, a boosted one or a mined one."""
    if isinstance(rule, SummaryRule):
        return rule.conditions
    if isinstance(getattr(rule, "test", None), Test):
        return (Range(rule.test.value, low=rule.test.operand),)
    if isinstance(rule, Rule):
        return (Range(rule.feature, low=0),)
    raise SqlrelError(f"describe takes one of a model's features_ or rules_, not {rule!r}.")
