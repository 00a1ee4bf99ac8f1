"""Keeps DuckDB's optimiser from confusing two readings of one table.

DuckDB 2.0.1 computes a join only once if a query has it twice. If that join reads one table twice, it mixes up the
two readings' columns, and gives wrong rows. It never shares a part that draws a sample.
"""

from sqlglot import exp

from sqlrel.sql.nodes import Node


def separate_readings(statement: Node) -> None:
    """Where a SELECT reads a table again, makes that reading a sample of all its rows."""
    parts = statement.walk(prune=lambda node: isinstance(node, exp.Alias | exp.Column | exp.Case))
    for select in [each for each in parts if isinstance(each, exp.Select) and each.args.get("joins")]:
        seen = set()
        for source in (clause.this for clause in (select.args["from_"], *select.args["joins"])):
            if table := _table_behind(source):
                if (name := (table.db, table.name)) in seen:
                    table.set("sample", _all_rows())
                seen.add(name)


def _table_behind(source: Node) -> exp.Table | None:
    """A table with computed columns is a subquery over the stored one."""
    while isinstance(source, exp.Table | exp.Subquery):
        inner = source.this
        if isinstance(source, exp.Table) and isinstance(inner, exp.Identifier):
            return source
        source = inner.args["from_"].this if isinstance(inner, exp.Select) and inner.args.get("from_") else inner
    return None


def _all_rows() -> exp.TableSample:
    return exp.TableSample(method=exp.Var(this="BERNOULLI"), percent=exp.Literal.number(100))
