"""Finds the stored examples that a user names by key."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from sqlglot import exp

from sqlrel.errors import SqlrelError, resolve_name
from sqlrel.explain.asking import explain_rows
from sqlrel.explain.explanation import Explanation
from sqlrel.explain.item_list import as_rows
from sqlrel.export.list_query import list_keys, list_outputs
from sqlrel.export.list_scoring import ranked
from sqlrel.export.model_query import carried_columns
from sqlrel.export.score_file import read_scored
from sqlrel.export.scored_rows import Cutoff, scored_rows
from sqlrel.export.scoring import Scorer
from sqlrel.models.model import Label
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Column, Type
from sqlrel.sql import nodes

MAX_EXAMPLES = 20
_N_REASONS = 2
_COMPARED_AS = {Type.INTEGER: exp.DType.INT128, Type.REAL: exp.DType.DOUBLE, Type.BOOLEAN: exp.DType.BOOLEAN}


def pick_examples(
    scorer: Scorer, asked: Sequence[str], name: str | None, cutoff: Cutoff | None
) -> tuple[pa.Table, list[str]]:
    """The rows of a table that have these values, and those of their columns that say which example each is.

    Each of `asked` is COLUMN=VALUE, or a value of the next key column.
    """
    model, db = scorer.model, scorer.db
    problem = model.problem
    table, cutoff = scorer.stored_rows(name, cutoff)
    carried = carried_columns(model, table)
    wanted = _read_values(problem, asked, carried)
    names = list(dict.fromkeys([*carried, *sorted(scorer.reads.own)]))
    columns = [problem.examples.column(each) for each in names]
    query = nodes.select(
        {column.name: read_scored(column, table) for column in columns},
        nodes.subquery(scored_rows(problem, table, cutoff, names, scorer.reads.stored), "t"),
        where=nodes.all_of(_equals(problem.examples.column(key), text) for key, text in wanted.items()),
        order=[nodes.ordered(nodes.column("t", column.name)) for column in columns if column.type is not Type.OTHER],
        limit=MAX_EXAMPLES + 1,
        distinct=True,
    )
    with db.engine.session() as session:
        rows = session.fetch(query, f"Cannot read table {table.name!r}")
    described = " and ".join(f"{key} = {text!r}" for key, text in wanted.items())
    if not rows.num_rows:
        for text in (text for text in asked if "=" in text and text in wanted.values()):
            resolve_name(text.partition("=")[0], carried, "--example: there is no column")
        described += f" that passes the filter {problem.question.where}" * bool(problem.question.where)
        raise SqlrelError(
            f"Table {table.name!r} has no row with {described}. Check --example, or name another --table."
        )
    identifying = [each for each in names if each in {*problem.example_identity, *wanted, problem.cutoff}]
    if rows.num_rows > MAX_EXAMPLES:
        rest = [each for each in (*identifying, *carried) if each not in wanted]
        raise SqlrelError(
            f"Table {table.name!r} has more than {MAX_EXAMPLES} rows with {described}. "
            f"Narrow them down, as with --example {rest[0] if rest else 'COLUMN'}=VALUE."
        )
    return rows, identifying


def pick_items(
    scorer: Scorer, asked: Sequence[str], name: str | None, cutoff: Cutoff | None, label: Label | None
) -> tuple[pa.Table, list[dict[str, Any]], list[Explanation]]:
    """The lists that are asked for; and the key and explanation of each one's first item, or of ITEM=VALUE."""
    rank, item, _ = list_outputs(problem := scorer.model.problem)
    named = [text for text in asked if text.casefold().startswith(f"{item.casefold()}=")]
    X = pick_examples(scorer, [text for text in asked if text not in named], name, cutoff)[0]
    X = X.sort_by(problem.cutoff)  # the order in which lists are made
    explanations = explain_rows(scorer, X, label)
    keys = list_keys(problem, has_cutoffs=len(X[problem.cutoff].unique()) > 1)
    listed = pa.concat_tables(as_rows(scorer.model, each, keys, _N_REASONS) for each in ranked(scorer, X))
    rows, wanted = listed.to_pylist(), [text[len(item) + 1 :] for text in named]
    chosen = [i for i, row in enumerate(rows) if (str(row[item]) in wanted if wanted else row[rank] == 1)]
    if wanted and not chosen:
        raise SqlrelError(f"{item} {wanted[0]!r} is not in that list. Leave it out to see the list, and pick from it.")
    return listed, [{key: rows[i][key] for key in (*keys, item)} for i in chosen], [explanations[i] for i in chosen]


def _read_values(problem: Problem, asked: Sequence[str], carried: list[str]) -> dict[str, str]:
    known = {name.casefold() for name in carried}
    named = [text.partition("=") for text in asked if "=" in text and text.partition("=")[0].casefold() in known]
    wanted = {resolve_name(column, carried, "There is no column"): value for column, _, value in named}
    bare = [text for text in asked if text.partition("=") not in named]
    # The cutoff comes last, so that one value names an entity at all its cutoffs.
    order = sorted(problem.example_identity, key=lambda name: name == problem.cutoff)
    free = [name for name in order if name in carried and name not in wanted]
    if len(bare) == 1 and 1 < len(parts := bare[0].split(",")) <= len(free):
        bare = parts
    if len(bare) > len(free):
        raise SqlrelError(
            f"Cannot tell which column --example {bare[len(free)]!r} is a value of. "
            f"Write COLUMN=VALUE, with one of: {', '.join(carried)}."
        )
    return dict(zip(free, bare, strict=False)) | wanted


def _equals(column: Column, text: str) -> nodes.Node:
    """Text that is no value of the column's type matches nothing."""
    kind = exp.DType.TIMESTAMPTZ if column.type.is_moment else _COMPARED_AS.get(column.type, exp.DType.TEXT)
    if column.type is Type.INTEGER and not text.strip().lstrip("+-").isdecimal():
        kind = exp.DType.DOUBLE  # a cast to an integer would round 2.5 onto another example
    sides = (nodes.column("t", column.name), nodes.literal(text))
    stored, value = (exp.TryCast(this=side, to=exp.DataType(this=kind)) for side in sides)
    return nodes.binary(stored, "=", value)
