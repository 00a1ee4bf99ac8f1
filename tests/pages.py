"""Reads the README and the pages under docs/."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from typer.main import get_command

from sqlrel.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [page.relative_to(ROOT).as_posix() for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))]
COMMANDS = get_command(app).commands
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Command(NamedTuple):
    words: list[str]  # without a comment, a redirection or variables set before it
    output: list[str]


def blocks(page, language=None):
    """Each fenced block's language and code."""
    return [block for block in _BLOCK.findall((ROOT / page).read_text("utf-8")) if language in (None, block[0])]


def prose(page):
    return _BLOCK.sub("", (ROOT / page).read_text("utf-8"))


def spans(text):
    return re.findall(r"`([^`]+)`", text)


def commands(code):
    for entry in re.split(r"^\$ ", code.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        line, *output = entry.splitlines()
        yield Command(shlex.split(re.sub(r"^(\w+=\S+ +)+| [>|] [^\"]*$", "", line), comments=True), output)


def flags_of(name):
    return {flag for each in COMMANDS[name].params for flag in (*each.opts, *each.secondary_opts) if flag[:2] == "--"}


def sections(page):
    """The text under each heading, by the anchor that GitHub gives it."""
    parts = re.split(r"^#+ (.*)$", prose(page), flags=re.MULTILINE)[1:]
    anchors = (re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in parts[::2])
    return dict(zip(anchors, parts[1::2], strict=True))


def tables(text):
    """Each table's rows of cells, the header first."""
    found = (table.splitlines() for table in re.findall(r"(?:^\|.*\n)+", text, flags=re.MULTILINE))
    return [[[cell.strip() for cell in row[1:-1].split("|")] for row in (rows[0], *rows[2:])] for rows in found]
