"""Print a data set's schema file for another of its task tables.

Such a file describes every task table, and skips all but the one under [task], so that no task sees another's rows.
"""

import argparse
import json
import tomllib
from pathlib import Path

from loaders.rawfile import LoadError, read_text


def task_schema(file: Path, table: str) -> str:
    """The file's settings with `table` as the task, and its own task's table skipped instead."""
    settings = tomllib.loads(read_text(file))
    task, tables = settings["task"], settings["tables"]
    if table not in tables:
        raise LoadError(f"{file}: no table {table!r}; it has {', '.join(tables)}")
    tables[task["table"]]["skip"] = True
    tables[table].pop("skip", None)
    task["table"] = table
    sections = {"task": task} | {f"tables.{_value(name)}": options for name, options in tables.items()}
    return "\n\n".join("\n".join([f"[{title}]", *_pairs(options)]) for title, options in sections.items())


def _pairs(options: dict[str, object]) -> list[str]:
    return [f"{key if key.isidentifier() else _value(key)} = {_value(value)}" for key, value in options.items()]


def _value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value, ensure_ascii=False)  # TOML spells these as JSON does.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="SCHEMA.toml")
    parser.add_argument("table", metavar="TASK_TABLE")
    try:
        print(task_schema(**vars(parser.parse_args())))
    except LoadError as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
