"""A model as one SELECT over the source's own tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.export import readouts, start, trees
from sqlrel.export.scored_rows import Cutoff, names_a_column, scored_columns, select_scored, usual_cutoff
from sqlrel.language.paths import n_leading_lookups
from sqlrel.language.terms import Formula, Own, Path, Season, Value, Weight, aggregates_in, operands_of
from sqlrel.language.visibility import visibility_of
from sqlrel.models.column_names import feature_names, identifying_columns
from sqlrel.models.model import Model, Output
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Table
from sqlrel.sql import nodes
from sqlrel.sql.compile.arithmetic import worked_out
from sqlrel.sql.compile.scope import Scope, example_scope
from sqlrel.sql.compile.subquery import as_subquery, has_subquery
from sqlrel.sql.dialect import DUCKDB, Dialect
from sqlrel.sql.features import Reads, columns_read, feature_columns
from sqlrel.sql.nodes import Node
from sqlrel.sql.ranking.candidates import select_candidates
from sqlrel.sql.ranking.problems import pair_problem
from sqlrel.sql.ranking.steps import Steps
from sqlrel.sql.statement import Statement
from sqlrel.wording.identifiers import MAX_NAME_LENGTH, Names

_SPARE_COLUMNS = 100  # for keys, and for the parts that features are computed from


@dataclass(frozen=True)
class Scored:
    """The rows to score, and as of when."""

    table: Table
    cutoff: Cutoff | None = None
    by_key: bool = False  # only those whose key equals the query's parameters
    among: Node | None = None  # only those that meet this condition on the table as "t"


def usual_rows(problem: Problem, cutoff: Cutoff | None = None) -> Scored:
    return Scored(problem.candidates, usual_cutoff(problem, problem.candidates, cutoff))


def reads_of(model: Model) -> Reads:
    """The columns that it needs: for its features, and for any candidates."""
    problem, features = model.problem, model.ensemble.features
    if not model.ranking:
        return columns_read(problem, features)
    statement, own = Statement(problem), columns_read(problem, ())
    select_candidates(Steps(statement, "examples"), model.ranking.sources, model.ranking.top)
    of_pairs = columns_read(pair_problem(problem, model.ranking.sources), features)
    return Reads(own.own, own.stored | statement.reads | of_pairs.stored)


def prediction_names(model: Model, dialect: Dialect = DUCKDB) -> list[str]:
    names = Names(MAX_NAME_LENGTH, taken=identifying_columns(model.problem))
    return [names.unique(dialect.column_name(Names(MAX_NAME_LENGTH).unique(name))) for name in model.output_names]


def carried_columns(model: Model, table: Table) -> list[str]:
    """The identifying columns that the scored table has."""
    present = {name.casefold() for name in (*table.column_names, model.problem.cutoff or "")}
    return [name for name in identifying_columns(model.problem) if name.casefold() in present]


def stored_keys(model: Model, scored: Scored) -> list[str]:
    """The carried columns that come from the scored table, which a replaced cutoff does not."""
    replaced = model.problem.cutoff if scored.cutoff is not None else model.problem.computed_cutoff
    return [name for name in carried_columns(model, scored.table) if name != replaced]


def entity_keys(model: Model, scored: Scored) -> list[str]:
    """The columns by which to ask for one entity: the key or, with none, the links; never the cutoff."""
    problem = model.problem
    wanted = problem.examples.key or problem.example_identity
    return [name for name in stored_keys(model, scored) if name in wanted and name != problem.cutoff]


def max_features(model: Model, dialect: Dialect) -> int:
    """How many features fit in one step."""
    most = min(dialect.max_columns, dialect.max_stored_columns)
    return most - _SPARE_COLUMNS - len(model.problem.examples.columns) - len(model.output_names)


def has_own_cutoffs(model: Model, scored: Scored) -> bool:
    return bool(model.problem.cutoff) and (scored.cutoff is None or names_a_column(scored.table, scored.cutoff))


def _long_histories(model: Model, scored: Scored) -> list[Path]:
    """An entity's own history is long only beside its many cutoffs. For one, a plain join is the cheapest."""
    problem, entity = model.problem, set(entity_keys(model, scored))

    def is_own(path: Path) -> bool:
        return bool(entity) and n_leading_lookups(problem, path) <= 1 and entity <= set(path[0].source_columns)

    def is_alike(path: Path) -> bool:
        """So it is for a match, if all of a group's examples get the same rows."""
        aggregates = (each for feature in model.ensemble.features for each in aggregates_in(feature))
        compares = any(
            isinstance(t.operand, Own) for each in aggregates if each.path == path for _, t in each.conditions
        )
        return path[0].is_match and not compares and not visibility_of(problem, path).exclusions

    is_one_moment = problem.cutoff and not has_own_cutoffs(model, scored)
    return [path for path in model.long_histories if not (is_one_moment and (is_own(path) or is_alike(path)))]


class Export:
    """Builds one query: call `features` or `predictions`, once."""

    def __init__(self, model: Model, dialect: Dialect, scored: Scored) -> None:
        self.model, self.dialect, self.scored = model, dialect, scored
        self.statement = Statement(model.problem, dialect, _long_histories(model, scored), readable=True)
        self.statement.has_many_cutoffs = dialect.shares_rows and has_own_cutoffs(model, scored)
        self.statement.names.unique(scored.table.stored_name)
        self.examples = self.statement.names.unique("examples")
        self.names = Names(dialect.max_name_length, taken=model.problem.examples.column_names)  # of the steps' columns
        self.keys: dict[str, str] = {}  # each carried column, and the column of the examples step that holds it
        self.own = self._define_examples()
        table = scored.table
        is_sound = dialect.pushes_keys and table.key and not table.null_keys and not scored.by_key
        self.entity = [
            self.keys[name] for name in entity_keys(model, scored) if is_sound and table.column(name).name in table.key
        ]

    def features(self, chosen: Sequence[int]) -> exp.Select:
        names, features = feature_names(self.model), self.model.ensemble.features
        named = {names[i]: features[i] for i in chosen}
        if len(named) == 1 and has_subquery(self.statement, features[chosen[0]]):
            scope = self._scope()
            columns = {names[chosen[0]]: as_subquery(scope, features[chosen[0]])}
        else:
            scope, columns = self._compute(self.examples, self.own, {self.names.unique(n): named[n] for n in named})
        is_scored = self._is_scored(self.examples)
        outputs = {name: nodes.when(is_scored, column) for name, column in zip(named, columns.values(), strict=True)}
        return self._finish(self.statement.described(scope.select({**self._carried(self.examples), **outputs}), named))

    def predictions(self) -> exp.Select:
        ensemble, classes = self.model.ensemble, self.model.classes
        source, values = self._add_trees()
        if ensemble.output is Output.MEAN:
            values = [nodes.divide(score, nodes.literal(len(ensemble.trees))) for score in values]
        if ensemble.output is Output.EXP:
            values = [trees.exponential(score) for score in values]
        if ensemble.range:
            values = readouts.quantiles(self.dialect, ensemble.range, values)
        if ensemble.hazard:
            source, [rate] = self._stage("rate", source, values, "How many times as fast as usual the wait ends")
            values = readouts.waits(self.dialect, ensemble.hazard, rate)
        if classes:
            if ensemble.output is not Output.MEAN:
                weights = trees.unnormalised(values, ensemble.output)
                source, values = self._stage("weight", source, weights, "In proportion to the probabilities")
            total = None
            if ensemble.output is not Output.MEAN and len(classes) > trees.FEW_CLASSES:
                source, (*values, total) = self._stage("weight", source, trees.with_total(values), "With their sum")
            shares = trees.probabilities(values, ensemble.output, total)
            source, values = self._stage("share", source, shares, "The probability of each class")
            best = None
            if len(classes) > trees.FEW_CLASSES:
                shares = trees.with_greatest(self.dialect, values)
                source, (*values, best) = self._stage("share", source, shares, "With the greatest")
            values = [trees.decided(self.dialect, self.model, values, best), *values]
        names, is_scored = prediction_names(self.model, self.dialect), self._is_scored(source)
        outputs = {name: nodes.when(is_scored, value) for name, value in zip(names, values, strict=True)}
        return self._finish(nodes.select({**self._carried(source), **outputs}, nodes.relation(source)))

    def key_columns(self, role: str) -> list[str]:
        """Those that say which row it is, in the query of the "predictions" or of any features."""
        return carried_columns(self.model, self.scored.table)

    def _define_examples(self) -> list[str]:
        model, dialect, scored = self.model, self.dialect, self.scored
        problem, table = model.problem, scored.table
        reads = reads_of(model)
        needed, self.statement.feature_reads = sorted(reads.own), reads.stored
        columns = scored_columns(self.statement, table, scored.cutoff, needed)
        stored = {name: nodes.column("t", table.column(name).name) for name in stored_keys(model, scored)}
        for name in carried_columns(model, table):
            if name not in stored:
                node = dialect.shown(columns[name], problem.examples.column(name).type)
            else:
                column = table.column(name)
                node = dialect.shown(stored[name], column.type) if column.computed else stored[name]
            self.keys[name] = name if columns.get(name, node) == node else self.names.unique(f"stored_{name}")
            columns[self.keys[name]] = node
        conditions = [scored.among]
        if scored.by_key:
            if not (asked := entity_keys(model, scored)):
                raise SqlrelError(
                    f"{table.name!r} has no key to ask by. Give it one in the schema file, and learn again."
                )
            conditions += [nodes.binary(stored[name], "=", dialect.parameter(i + 1)) for i, name in enumerate(asked)]
        columns = columns or {self.names.unique("one"): nodes.literal(1)}
        query = select_scored(self.statement, table, scored.cutoff, columns, conditions)
        self.statement.define(self.examples, query, "The rows to score", shared=True)
        return list(columns)

    def _carried(self, source: str) -> dict[str, Node]:
        return {name: nodes.column(source, column) for name, column in self.keys.items()}

    def _is_scored(self, source: str) -> Node | None:
        """Without its cutoff, or the key that the steps are joined by, a row gets NULL and not a wrong number."""
        cutoff, needed = self.model.problem.cutoff, list(self.entity)
        if cutoff and has_own_cutoffs(self.model, self.scored):
            needed.append(cutoff)
        return nodes.all_of(nodes.is_known(nodes.column(source, name)) for name in needed)

    def _compute(
        self, source: str, kept: Sequence[str], features: Mapping[str, Value]
    ) -> tuple[Scope, dict[str, Node]]:
        """A scope that reads `source`, which has a row per example, as the examples; and each feature in it.

        Where the joins would be too many, the earlier features get steps of their own, which pass on `kept`.
        """
        names = {feature: name for name, feature in features.items() if not isinstance(feature, Formula | Season)}
        for operand in (each for feature in features.values() for each in operands_of(feature)):
            names[operand] = names.get(operand) or self.names.unique("operand")
        by_path: dict[Path | Weight, dict[str, Value]] = defaultdict(dict)
        for feature, name in names.items():
            path = next((each.path for each in aggregates_in(feature)), ())
            by_path[feature if isinstance(feature, Weight) else path][name] = feature  # a weight is a join too
        scope, columns = self._scope(), dict[str, Node]()
        for group in by_path.values():
            # Half the limit leaves room for the next path.
            if len(scope.joins) + len(scope.results) > self.dialect.max_joins // 2:
                scope.source = nodes.relation(source, self.examples)
                query = scope.select({**nodes.columns_of(self.examples, kept), **columns})
                source = self._step("some_features", query, "The features so far, as one SELECT can join only so much")
                scope, columns = self._scope(), nodes.columns_of(self.examples, columns)
            columns |= feature_columns(scope, group)
        if source != self.examples:
            scope.source = nodes.relation(source, self.examples)
        operands = {feature: columns[name] for feature, name in names.items()}
        return scope, {name: worked_out(feature, operands.__getitem__) for name, feature in features.items()}

    def _scope(self) -> Scope:
        scope = example_scope(self.statement, self.examples)
        scope.entity = list(nodes.columns_of(self.examples, self.entity).values())
        return scope

    def _add_trees(self) -> tuple[str, list[Node]]:
        """The step that has each output's score, and those scores."""
        ensemble = self.model.ensemble.widened
        is_readable = trees.n_splits(ensemble) <= trees.MAX_READABLE_SPLITS
        self.statement.is_terse, wanted = not is_readable, feature_names(self.model)
        names = [self.names.unique(name if is_readable else f"f{i + 1}") for i, name in enumerate(wanted)]
        source, scores = self.examples, [nodes.literal(base) for base in ensemble.base]
        so_far, estimates = list[str](), list[str]()  # the columns that hold the trees' sums, and the start
        for groups in self._batches():
            tested = {i: names[i] for i in trees.features_tested(ensemble, groups)}
            terms = {i: names[i] for i in ensemble.start.features} if ensemble.start and not estimates else {}
            source = self._add_features(source, terms | tested, [*so_far, *estimates])
            if terms:
                source, estimates = self._add_start(source, terms, list(tested.values()))
            if not groups:
                break
            source, features = self._as_tested(source, tested, so_far, estimates)
            *earlier, last = trees.runs(ensemble, groups, self.dialect.max_splits_in_step)
            for run in (*earlier, last):
                columns, add = {i: nodes.column(source, each.name) for i, each in features.items()}, trees.add_trees
                kept = [*estimates, *(each.name for each in features.values() if run is not last)]
                is_narrow = sum(map(len, run)) + len(kept) <= max_features(self.model, self.dialect)
                if is_narrow and trees.shares_leaves(self.dialect, ensemble):
                    leaves = trees.leaves_reached(self.dialect, ensemble, run, columns)
                    note = "The leaf that each tree leads to"
                    source, found = self._stage("tree", source, list(leaves.values()), note, [*so_far, *kept])
                    columns, add = dict(zip(leaves, found, strict=True)), trees.add_leaves
                sums = [self.dialect.carried(nodes.column(source, name)) for name in so_far] or scores
                sums = [add(self.dialect, ensemble, run, columns, k, to) for k, to in enumerate(sums)]
                source, scores = self._stage("score", source, sums, "The sum of the trees", kept)
                so_far = [score.name for score in scores]
        if not ensemble.start:
            return source, scores
        pairs = zip(scores, cycle(nodes.columns_of(source, estimates).values()))  # a range's scores share one start
        scores = [start.with_trees(ensemble.start, ensemble.output, *pair) for pair in pairs]
        return self._stage("score", source, scores, start.how_combined(ensemble.start, ensemble.output))

    def _add_features(self, source: str, names: Mapping[int, str], kept: Sequence[str]) -> str:
        ensemble, kept = self.model.ensemble, [*self.own, *kept]
        named = {names[i]: ensemble.features[i] for i in sorted(names)}
        scope, columns = self._compute(source, kept, named)
        query = self.statement.described(scope.select({**nodes.columns_of(self.examples, kept), **columns}), named)
        return self._step("features", query, f"What {'the start and ' * bool(ensemble.start)}the trees ask about")

    def _add_start(self, source: str, names: Mapping[int, str], kept: Sequence[str]) -> tuple[str, list[str]]:
        """The step that has each output's start, and those columns."""
        ensemble, features = self.model.ensemble, {i: nodes.column(source, name) for i, name in names.items()}
        assert ensemble.start
        sums = start.estimates(self.dialect, ensemble, ensemble.start, features)
        source, columns = self._stage("start", source, sums, "The start: a first estimate from linear terms", kept)
        return source, [column.name for column in columns]

    def _as_tested(
        self, source: str, names: Mapping[int, str], kept: Sequence[str], estimates: Sequence[str]
    ) -> tuple[str, dict[int, Node]]:
        """The step that has these features as the trees see them, and each one's column."""
        linear = self.model.ensemble.start
        if divided := [i for i in names if linear and i in linear.divided]:
            is_short = {i: names[i] == f"f{i + 1}" for i in divided}
            multiples = {i: self.names.unique(f"m{i + 1}" if is_short[i] else f"per_start_{names[i]}") for i in divided}
            amount = nodes.column(source, estimates[0])
            quotients = {name: nodes.divide(nodes.column(source, names[i]), amount) for i, name in multiples.items()}
            passed = [*self.own, *kept, *estimates, *(name for i, name in names.items() if i not in multiples)]
            query = nodes.select({**nodes.columns_of(source, passed), **quotients}, nodes.relation(source))
            source = self._step("multiples", query, "The features that the trees test as multiples of the start")
            names = {**names, **multiples}
        return source, {i: nodes.column(source, name) for i, name in names.items()}

    def _batches(self) -> list[list[range]]:
        """The groups of trees, in runs whose features fit in one SELECT. A start needs a run, if only an empty one."""
        ensemble, most = self.model.ensemble.widened, max_features(self.model, self.dialect)
        if ensemble.start:
            most -= len(ensemble.start.features) + len(ensemble.base)
        batches: list[list[range]] = []
        for group in trees.tree_groups(ensemble, most, self.dialect.max_splits_in_step):
            if not batches or len(trees.features_tested(ensemble, [*batches[-1], group])) > most:
                batches.append([])
            batches[-1].append(group)
        return batches or [[]] * bool(ensemble.start)

    def _stage(
        self, role: str, source: str, values: Sequence[Node], note: str, kept: Sequence[str] = ()
    ) -> tuple[str, list[Node]]:
        named = {self.names.unique(role): value for value in values}
        query = nodes.select({**nodes.columns_of(source, [*self.own, *kept]), **named}, nodes.relation(source))
        name = self._step(f"{role}s", query, note)
        return name, list(nodes.columns_of(name, named).values())

    def _step(self, name: str, query: exp.Select, note: str) -> str:
        return self.statement.define(self.statement.names.unique(name), self.dialect.computed_once(query), note)

    def _finish(self, query: exp.Select) -> exp.Select:
        query, dialect = self.statement.finish(query), self.dialect
        for select in query.find_all(exp.Select):
            sizes = (
                ("columns", len(select.expressions), dialect.max_columns),
                ("joins", len(select.args.get("joins") or ()), dialect.max_joins),
            )
            for what, size, limit in sizes:
                if size > limit:
                    raise SqlrelError(
                        f"One step of this model needs {size:,} {what}, and {dialect.title} allows {limit:,}. "
                        "Learn a model with fewer features, or export it for another engine."
                    )
        return query
