"""The statements that deploy a model, as a script for the engine's own client."""

from collections.abc import Sequence

from sqlrel.export.stored import StoredTable
from sqlrel.export.views import View, create_schema
from sqlrel.sql.printing import comment


def script(views: Sequence[View], table: StoredTable | None = None) -> str:
    """It can be run again and again."""
    dialect, schema = views[0].query.dialect, views[0].schema
    statements = [create_schema(dialect, schema)] if schema else []
    statements += [statement for view in views for statement in view.statements()]
    if table is None:
        return _joined(statements)
    advice = [comment(f"To refresh {table}, run:"), comment(f"  {table.refresh};")]
    return "\n".join([*advice, _joined(table.script(views, statements))])


def _joined(statements: Sequence[str]) -> str:
    return "\n".join(f"{statement};\n" for statement in statements)
