"""What can be computed exactly where a copy holds only a sample of the entities."""

from sqlrel.findings import Finding, Severity
from sqlrel.schema.tables import Link, Schema, Table

_N_NAMED = 6


def is_complete(schema: Schema, link: Link, up: bool) -> bool:
    """Whether following the link from a row of the copy reaches every row that it reaches in the source."""
    return _finds_all(schema, link, up) and has_exact_times(schema, link.to if up else link.table, link)


def has_exact_times(schema: Schema, name: str, *passed: Link) -> bool:
    """An undated row whose dated parent is missing would seem to have been there all along."""
    if schema.table(name).time:
        return True
    links = (link for link in schema.links_from(name) if link not in passed and _lends_time(schema, link.to, name))
    return all(_finds_all(schema, link, True) and has_exact_times(schema, link.to, *passed, link) for link in links)


def _lends_time(schema: Schema, name: str, *passed: str) -> bool:
    parents = (link.to for link in schema.links_from(name) if link.to not in passed)
    return bool(schema.table(name).time) or any(_lends_time(schema, each, *passed, name) for each in parents)


def _finds_all(schema: Schema, link: Link, up: bool) -> bool:
    child, parent = schema.table(link.table), schema.table(link.to)
    if parent.implied_by:
        holders = [(schema.table(each.table), each.column.name) for each in parent.implied_by]
        return up or not child.sample or all(t.sample and t.sample.hashed == name for t, name in holders)
    if not (parent if up else child).sample:
        return True
    if not (child.sample and parent.sample):
        return False
    pairs = {
        (a, b)
        for own, other in zip(link.columns, link.to_columns, strict=True)
        for a in _spellings(child, own)
        for b in _spellings(parent, other)
    }
    known = child.sample.found if up else child.sample.owners
    return (child.sample.hashed, parent.sample.hashed) in pairs or any(
        each.to == link.to and (*each.columns, *each.to_columns) in pairs for each in known
    )


def _spellings(table: Table, name: str) -> set[str]:
    """A link may read a column without its placeholders, or in lower case."""
    stored = {each.name for each in table.column(name).stored}
    return {name} if len(stored) > 1 else {name, *stored}


def sample_finding(schema: Schema) -> Finding:
    samples = {table.name: table.sample for table in schema.tables if table.sample}
    by = next(f"{name}.{each.hashed}" for name, each in samples.items() if each.hashed)
    ways = [
        f"from {link.table} to {link.to}" if up else f"from {link.to} to {link.table}"
        for link in schema.links
        for up in (True, False)
        if not is_complete(schema, link, up)
    ]
    ways = list(dict.fromkeys(ways))
    named = "; ".join(ways[:_N_NAMED]) + (f"; and {len(ways) - _N_NAMED} more" if ways[_N_NAMED:] else "")
    evidence = (
        f"The tables are too large to copy, so {100 * max(each.share for each in samples.values()):.3g}% of the values "
        f"of {by} were drawn, with all their rows in {', '.join(samples)}. Features over other entities' rows in "
        f"those tables are left out{f', as are those that go {named}' * bool(ways)}."
    )
    advice = "Python scores only the sample, and create_views scores everyone. To copy more, raise max_rows."
    return Finding("sampled_entities", Severity.WARNING, evidence, advice=advice)
