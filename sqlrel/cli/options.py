"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sqlrel.errors import SqlrelError
from sqlrel.files.kinds import FileKind
from sqlrel.files.outputs import check_replaceable

Source = Annotated[
    str, Argument(help="A DuckDB or SQLite file, a folder of Parquet or CSV files, a workbook, or a database URL.")
]
ModelFile = Annotated[Path, Argument(help="A model file written by learn.")]
ReadingSchema = Annotated[Path | None, Option("--schema", help="Needed only for its options on reading files.")]
SchemaFile = Annotated[Path | None, Option("--schema", help="A schema file; it adds to what the database declares.")]
Table = Annotated[
    str | None, Option("--table", help="The table or view with a row per example or, with --horizon, per entity.")
]
Target = Annotated[
    str | None, Option("--target", help="A column or a SQL expression; with --horizon, such as 'count(sale.*) = 0'.")
]
Cutoff = Annotated[
    str | None, Option("--cutoff", help="The column or expression with each example's time; later rows are hidden.")
]
NoCutoff = Annotated[bool, Option("--no-cutoff", help="Turn the schema file's cutoff off.")]
Inclusive = Annotated[
    bool | None, Option("--inclusive/--exclusive", help="Whether rows dated at the cutoff are visible.")
]
Horizon = Annotated[str | None, Option("--horizon", help="How long after the cutoff the outcome settles: '30 days'.")]
Where = Annotated[str | None, Option("--where", help="Who is an example, and is scored: 'count(sale.*) > 0'.")]
Lookback = Annotated[str | None, Option("--lookback", help="The window of the aggregates in --where. By default all.")]
Every = Annotated[str | None, Option("--every", help="The step between generated cutoffs. By default the horizon.")]
Cutoffs = Annotated[list[str] | None, Option("--cutoffs", help="The cutoffs to use, with commas between them.")]
NewOnly = Annotated[
    bool | None, Option("--new-only/--not-only-new", help="For a list: only items that the entity has never had.")
]
Items = Annotated[str | None, Option("--items", help="For a list: only the items whose row passes: 'price > 5'.")]
Ignore = Annotated[
    list[str] | None,
    Option("--ignore", metavar="TABLE.COLUMN", help="Make no feature of this column. Repeat it for several."),
]
Skip = Annotated[
    list[str] | None, Option("--skip", metavar="TABLE", help="Leave this table out. Repeat it for several.")
]
Feature = Annotated[
    list[str] | None,
    Option("--feature", metavar="NAME=SQL", help="A feature of your own, written like --where. Repeat it for several."),
]
Exclude = Annotated[
    list[str] | None,
    Option("--exclude", metavar="NAME", help="Leave out a feature, or a kind such as calendar. Repeat it for several."),
]
Monotone = Annotated[
    list[str] | None,
    Option("--monotone", metavar="NAME=1|-1", help="The score only rises, or only falls, with this feature or column."),
]
Effort = Annotated[str | None, Option("--effort", help="quick, normal or thorough: time against accuracy.")]
Sample = Annotated[int | None, Option("--sample", min=1, help="Use at most this many examples, drawn at random.")]
Learner = Annotated[str, Option("--learner", help="boosting, forest or rules.")]
Regression = Annotated[
    bool | None, Option("--regression/--classification", help="By default a number with over ten values is regressed.")
]
Loss = Annotated[
    str | None, Option("--loss", help="For a number: squared_error, absolute_error, poisson, tweedie or quantile.")
]
TweediePower = Annotated[
    float | None, Option("--tweedie-power", help="Use the tweedie loss, with a power such as 1.5.")
]
Quantile = Annotated[
    str | None, Option("--quantile", metavar="Q", help="Predict this quantile of a number, or a range: 0.1,0.5,0.9.")
]
Times = Annotated[
    str | None, Option("--times", metavar="LIST", help="For a wait, give the chance that it ends within each length.")
]
ClassWeight = Annotated[
    list[str] | None, Option("--class-weight", metavar="CLASS=WEIGHT", help="How much a class counts, or 'balanced'.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="An option of the learner, such as n_estimators=33.")
]
Seed = Annotated[int, Option("--seed", min=0, help="The same data and seed give the same model.")]
Folds = Annotated[int | None, Option("--folds", min=2, help="This many random folds; with a horizon, rolling origins.")]
Split = Annotated[
    str | None,
    Option(
        "--split", metavar="COLUMN", help="Hold out by a column: its value 'test', its latest dates, or each value."
    ),
]
ScoredTable = Annotated[str | None, Option("--table", help="Score another table of the example table's shape.")]
ScoredCutoff = Annotated[str | None, Option("--cutoff", help="Score another moment: a column, a constant or 'now'.")]
Threads = Annotated[int | None, Option("--threads", min=1, help="How many threads to use. By default all cores.")]
MemoryLimit = Annotated[
    str | None, Option("--memory-limit", help="Such as 4GB: half for DuckDB, which spills to disk, half for arrays.")
]
TimeLimit = Annotated[
    float | None, Option("--time-limit", metavar="SECONDS", help="Cut the fits short, to end in about this time.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def check_output(path: Path | None, *inputs: str | Path | None, kind: FileKind | None = None) -> None:
    """Refuses, before any work, a path that cannot be written, or that holds an input or another kind of file."""
    if path is None:
        return
    target = path.expanduser().resolve()
    if target.is_dir() or not target.parent.is_dir():
        fault = "it is a folder" if target.is_dir() else f"there is no folder {path.parent}"
        raise SqlrelError(f"Cannot write {path}: {fault}. Name a file in a folder that exists.")
    check_replaceable(path, kind, [Path(each) for each in inputs if each])
