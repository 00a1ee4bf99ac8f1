"""The statements that deploy a model, as a script for the engine's own client."""

from collections.abc import Sequence

from sqlrel.export.views import View, objects_of
from sqlrel.sql.dialects.objects import ScoreTable
from sqlrel.sql.printing import comment


def script(views: Sequence[View], table: ScoreTable | None = None) -> str:
    """It can be run again and again. It replaces only what is ours, and is one transaction where there are any."""
    dialect, objects = views[0].query.dialect, objects_of(views, table)
    statements = dialect.create_schema(objects.schema) if objects.schema else []
    statements += [*dialect.checks(objects), *dialect.record_views(objects)]
    statements += [statement for view in views for statement in view.statements()]
    statements += dialect.store_in_script(table) if table else []
    text = joined(dialect.guarded(objects, statements))
    if not table:
        return text
    return "\n".join([comment(f"To refresh {table}, run:"), comment(f"  {dialect.refresh(table)};"), text])


def joined(statements: Sequence[str]) -> str:
    return "\n".join(f"{statement};\n" for statement in statements)
