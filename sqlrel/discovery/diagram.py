"""Draws a schema in Mermaid."""

from sqlrel.discovery.findings import Discovery, Topic


def mermaid(discovery: Discovery) -> str:
    """A box per table, and an arrow per link: dotted if it is a guess."""
    boxes = {name: f"t{number}" for number, name in enumerate(discovery.schema.table_names)}
    guessed = {
        (found.table, found.columns) for found in discovery.findings if found.guessed and found.topic is Topic.LINK
    }
    lines = ["flowchart LR"]
    for table in discovery.schema.tables:
        facts = [table.name]
        facts += [f"key {', '.join(table.key)}"] if table.key else []
        facts += [f"time {table.time}"] if table.time else []
        lines.append(f'    {boxes[table.name]}["{"<br>".join(map(_as_text, facts))}"]')
    for link in discovery.schema.links:
        arrow = "-.->" if (link.table, link.columns) in guessed else "-->"
        lines.append(f'    {boxes[link.table]} {arrow}|"{_as_text(", ".join(link.columns))}"| {boxes[link.to]}')
    return "\n".join(lines)


def _as_text(name: str) -> str:
    """Labels may hold HTML and Markdown, so all that could be either is written as an entity."""

    def is_plain(at: int) -> bool:
        is_inside_word = name[:at][-1:].isalnum() and name[at + 1 :][:1].isalnum()
        return name[at].isalnum() or name[at] in " ," or (name[at] in "_-." and is_inside_word)

    return "".join(character if is_plain(at) else f"#{ord(character)};" for at, character in enumerate(name))
