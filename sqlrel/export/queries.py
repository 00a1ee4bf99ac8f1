"""A model's queries as text, each under a header that says what it is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from sqlrel.errors import SqlrelError, check_choice, warn
from sqlrel.export.list_query import export_of, list_outputs
from sqlrel.export.model_query import Export, Scored, entity_keys, max_features, prediction_names
from sqlrel.export.scored_rows import names_a_column
from sqlrel.models.column_names import feature_names
from sqlrel.models.model import Model
from sqlrel.schema.tables import Table
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.printing import comment, printed
from sqlrel.wording.identifiers import Names


@dataclass(frozen=True)
class Query:
    role: str  # "predictions", "features", or "features_2" and so on where they need several views
    dialect: Dialect
    header: list[str]
    tree: exp.Select
    keys: list[str]  # the columns that say which row it is
    asked_by: list[str]  # those of them that a row is looked up by: the entity's, and then the cutoff
    is_as_of_now: bool
    outputs: dict[str, str]  # the other columns, and what each means
    tables: list[Table]  # those that it reads
    indexes: list[str]  # the statements that make it fast for one entity

    @property
    def text(self) -> str:
        return "\n".join([*map(comment, self.header), printed(self.dialect, self.tree)])

    def references(self) -> list[tuple[exp.Table, Table]]:
        """Each place in the tree that names a stored table."""
        tables = {(table.namespace or "", table.stored_name): table for table in self.tables}
        named = (node for node in self.tree.find_all(exp.Table) if (node.db, node.name) in tables)
        return [(node, tables[node.db, node.name]) for node in named]


def scores_now(model: Model, scored: Scored) -> bool:
    """Whether the cutoff is the time at which the query runs."""
    return scored.cutoff == "now" and model.problem.has_calendar and not names_a_column(scored.table, "now")


def makes_predictions(model: Model) -> bool:
    return model.estimator != "FeatureLearner"


def usual_output(model: Model) -> str:
    return "predictions" if makes_predictions(model) else "features"


def all_queries(model: Model, dialect: Dialect, scored: Scored) -> list[Query]:
    """The features, in as many parts as the engine needs, and the predictions if the model makes any."""
    features, most = range(len(model.ensemble.features)), max_features(model, dialect)
    queries = [
        _features(model, dialect, scored, features[start : start + most], f"features_{i + 1}" if i else "features")
        for i, start in enumerate(features[::most] or [0])
    ]
    return [*queries, _predictions(model, dialect, scored)] if makes_predictions(model) else queries


def one_query(model: Model, dialect: Dialect, what: str, scored: Scored) -> Query:
    check_choice("what", what, ("predictions", "features"))
    if what == "predictions":
        if not makes_predictions(model):
            raise SqlrelError(f'A {model.estimator} makes no predictions. Use what="features".')
        return _predictions(model, dialect, scored)
    if (n := len(model.ensemble.features)) > dialect.max_columns:
        raise SqlrelError(
            f"The model's {n:,} features are more than one SELECT can hold in {dialect.title}. "
            "Use create_views or `sqlrel export`, which spread them over several views."
        )
    return _features(model, dialect, scored, range(n), "features")


def _features(model: Model, dialect: Dialect, scored: Scored, chosen: Sequence[int], role: str) -> Query:
    export = export_of(model, dialect, scored)
    names = feature_names(export.model)
    outputs = {names[i]: str(model.ensemble.features[i]) for i in chosen}
    title = f"{_several(len(chosen), 'feature')} for predicting {model.problem.target}"
    return _query(model, export, export.features(chosen), role, title, outputs)


def _predictions(model: Model, dialect: Dialect, scored: Scored) -> Query:
    export, ensemble, target = export_of(model, dialect, scored), model.ensemble.widened, model.problem.target
    names = list_outputs(model.problem)[1:] if model.ranking else prediction_names(model, dialect)
    outputs = dict(zip(names, _meanings(model), strict=True))
    terms = f"{_several(len(ensemble.start.terms), 'linear term')} and " if ensemble.start else ""
    size = f"{terms}{_several(len(ensemble.trees), 'tree')} over {_several(len(ensemble.features), 'feature')}"
    over = f" over the next {model.problem.question.horizon}" * model.problem.question.computes_label
    title = f"Predicts {target}{over} with {size}"
    return _query(model, export, export.predictions(), "predictions", title, outputs)


def _meanings(model: Model) -> list[str]:
    ensemble, target = model.ensemble, model.problem.target
    if model.ranking:
        return ["The item at that rank", "From 0 to 1; the higher, the likelier the item is"]
    if ensemble.range:
        return [f"The value that {target} stays under with a chance of {q.share:g}" for q in ensemble.range.quantiles]
    if ensemble.hazard:
        chances = (f"The probability that the wait is over within {each.length}" for each in ensemble.hazard.deadlines)
        return [f"The median wait{' in days' * model.problem.has_calendar}, or NULL past the horizon", *chances]
    return [f"The predicted {target}", *(f"The probability that {target} is {label}" for label in model.classes)]


def _query(model: Model, export: Export, tree: exp.Select, role: str, title: str, outputs: dict[str, str]) -> Query:
    dialect, scored, rows = export.dialect, export.scored, "A row"
    if model.ranking:
        rows = f"The top {model.ranking.top} items" if role == "predictions" else "The candidate items"
    read = [model.problem.schema.table(name) for name in sorted({name for name, _ in export.statement.reads})]
    tables = list({table.name: table for each in (*read, scored.table) for table in each.sources}.values())
    indexes = list(_indexes(model, export)) if dialect.wants_indexes else []
    header = [
        f"{title}.",
        f"{rows} for each row of {scored.table.name}{_chosen(model)}{_as_of(model, scored)}.",
        f"Reads {', '.join(sorted(table.name for table in tables))}.",
        f"Written by sqlrel for {dialect.title}, from a {model.estimator}.",
    ]
    if export.statement.unportable and not dialect.is_native:
        warn(
            f"The task uses {', '.join(sorted(set(export.statement.unportable)))}, which may mean something else in "
            f"{dialect.title} than in DuckDB. Compare the two with --verify (verify=True)."
        )
    if not model.ensemble.features:
        header.append("The model learned nothing, so every row gets the same.")
    if scored.by_key:
        header.append(f"Parameters, in order: {', '.join(entity_keys(model, scored))}.")
    if dialect.advice:
        header.append(dialect.advice)
    if indexes:
        header += ["It needs these indexes, or ones that start with the same columns:", *(f"  {i};" for i in indexes)]
    keys = export.key_columns(role)
    asked_by = [*entity_keys(model, scored), *(name for name in keys if name == model.problem.cutoff)]
    return Query(role, dialect, header, tree, keys, asked_by, scores_now(model, scored), outputs, tables, indexes)


def _several(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def _chosen(model: Model) -> str:
    question = model.problem.question
    return (
        f" where {question.where}" + f" in the last {question.lookback}" * bool(question.lookback)
        if question.where
        else ""
    )


def _as_of(model: Model, scored: Scored) -> str:
    if not model.problem.cutoff:
        return ""
    is_column = scored.cutoff is None or names_a_column(scored.table, scored.cutoff)
    moment = (
        f"its {scored.cutoff or model.problem.question.cutoff_expression or model.problem.cutoff}"
        if is_column
        else scored.cutoff
    )
    return f", from what was known {'up to' if model.problem.inclusive else 'before'} {moment}"


def _indexes(model: Model, export: Export) -> Iterator[str]:
    scored, schema = export.scored, model.problem.schema
    searches = {(name, columns): schema.table(name) for name, columns in sorted(export.statement.searches)}
    if asked := entity_keys(model, scored):
        searches.setdefault((scored.table.name, scored.table.spelled(asked)), scored.table)
    names = Names(export.dialect.max_name_length)
    indexed = {
        (table.name, tuple(dict.fromkeys(table.column(each).stored[0] for each in columns))): table
        for (_, columns), table in searches.items()
        if not table.implied_by
    }
    for (_, columns), table in indexed.items():
        name = nodes.name(names.unique("_".join(["ix", table.stored_name, *(each.name for each in columns)])))
        held = [export.dialect.indexed(nodes.name(each.name), each) for each in columns]
        on = exp.Schema(this=nodes.stored(table), expressions=held)
        yield f"CREATE INDEX {export.dialect.text(name)} ON {export.dialect.text(on)}"
