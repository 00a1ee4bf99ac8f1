"""Prints the benchmarks' tables, a row at a time."""


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")
