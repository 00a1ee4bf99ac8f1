"""Charts as inline SVG. Of the database's names they hold only classes, which Matplotlib writes as escaped text."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter
from sklearn.metrics import precision_recall_curve, roc_curve

from sqlrel.markup import visible
from sqlrel.report.effects import MIN_GROUP, Effect

# Okabe and Ito's colours, which stay apart under colour blindness; dashes keep them apart in grey print.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#1b2733")
DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (2.5, 2.5))
_BAR, _QUIET, _GRID = "#a9cfe8", "#566573", "#e6eaee"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "sqlrel",  # the same ids on every run
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.edgecolor": "#b8c2cc",
    "axes.labelcolor": _QUIET,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": _GRID,
    **{f"{axis}tick.labelcolor": _QUIET for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}
_MAX_POINTS = 600
_N_GROUPS = 10
_MAX_LABEL = 30

Ranking = tuple[np.ndarray, np.ndarray]  # whether each example is of a class, and its probability of that


class _Chart:
    axes: Axes
    svg: Markup


@contextmanager
def _chart(title: str, size: tuple[float, float], box: tuple[float, float, float, float]) -> Iterator[_Chart]:
    chart, file = _Chart(), io.StringIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        figure = Figure(figsize=size)
        chart.axes = figure.add_axes(box)
        yield chart
        figure.savefig(
            file, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    body = re.sub(r'(?<=<g) id="[^"]*"|(?<=>)\s+(?=<)', "", file.getvalue().partition("<svg")[2].partition(">")[2])
    # An id must be unique on the page, and the title is.
    prefix = re.sub(r"\W+", "-", title.lower())
    body = re.sub(r"<[^>]*>", lambda tag: re.sub(r'( id="|url\(#|href="#)', rf"\g<1>{prefix}-", tag[0]), body)
    opening = Markup('<svg class="chart" role="img" aria-label="{}" viewBox="0 0 {:.0f} {:.0f}">')
    chart.svg = opening.format(title, size[0] * 72, size[1] * 72) + Markup(body)


@contextmanager
def _square(title: str, x_label: str, y_label: str, shares: bool = True) -> Iterator[_Chart]:
    with _chart(title, (3.5, 3.2), (0.2, 0.15, 0.74, 0.81)) as chart:
        chart.axes.set(xlabel=x_label, ylabel=y_label)
        chart.axes.grid()
        if shares:
            chart.axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        yield chart
        for axis in (chart.axes.xaxis, chart.axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
            low, high = axis.get_view_interval()
            if shares:
                axis.set_major_formatter(PercentFormatter(1, decimals=0 if high > 0.15 else None))
            elif high - low >= 5000:
                axis.set_major_formatter(EngFormatter(sep=""))


def _reference(axes: Axes, start: tuple[float, float], slope: float) -> None:
    axes.axline(start, slope=slope, color=_QUIET, linewidth=0.9, dashes=(3, 3))


def _curve(axes: Axes, x: np.ndarray, y: np.ndarray, k: int, steps: bool = False) -> None:
    kept = np.linspace(0, len(x) - 1, min(len(x), _MAX_POINTS)).astype(int)
    style = "steps-post" if steps else "default"
    axes.plot(x[kept], y[kept], color=COLOURS[k], dashes=DASHES[k], linewidth=1.9, drawstyle=style)


def _at_threshold(ranking: Ranking, threshold: float) -> tuple[float, float, float]:
    """The shares of cases found, of the others that raise an alarm, and of alarms that are right."""
    is_case, alarms = ranking[0], ranking[1] >= threshold
    return alarms[is_case].mean(), alarms[~is_case].mean(), is_case[alarms].mean() if alarms.any() else np.nan


def _mark(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "o", color=COLOURS[1], markersize=8, markeredgecolor="white")


def roc(rankings: Sequence[Ranking], threshold: float | None) -> Markup:
    with _square("ROC curve", "False alarms, among the others", "Cases found") as chart:
        _reference(chart.axes, (0, 0), 1)
        for k, ranking in enumerate(rankings):
            false_alarms, found, _ = roc_curve(*ranking)
            _curve(chart.axes, false_alarms, found, k)
        if threshold is not None:
            found, false_alarms, _ = _at_threshold(rankings[0], threshold)
            _mark(chart.axes, false_alarms, found)
    return chart.svg


def precision_recall(rankings: Sequence[Ranking], threshold: float | None) -> Markup:
    with _square("Precision-recall curve", "Cases found", "Alarms that are right") as chart:
        if len(rankings) == 1:
            _reference(chart.axes, (0, rankings[0][0].mean()), 0)
        for k, ranking in enumerate(rankings):
            precision, recall, _ = precision_recall_curve(*ranking)
            _curve(chart.axes, recall, precision, k, steps=True)
        if threshold is not None:
            recall, _, precision = _at_threshold(rankings[0], threshold)
            _mark(chart.axes, recall, precision)
    return chart.svg


def calibration(happened: np.ndarray, chances: np.ndarray) -> Markup:
    said, seen, sizes = calibration_points(happened, chances)
    with _square("Calibration", "Predicted chance", "How often it happened") as chart:
        _reference(chart.axes, (0, 0), 1)
        chart.axes.plot(said, seen, color=COLOURS[0], linewidth=1.2)
        chart.axes.scatter(said, seen, 14 + 130 * sizes / len(chances), color=COLOURS[0], zorder=3, clip_on=False)
        top = min(1.0, 1.25 * max(said.max(), seen.max(), 0.001))
        chart.axes.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
    return chart.svg


def calibration_points(happened: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean chance, the actual share and the size of ten even bands. A small band joins the one below."""
    edges: list[float] = []
    n_above, fewest = 0, np.clip(len(chances) // 8, MIN_GROUP, 3 * MIN_GROUP)
    for edge in np.linspace(chances.max(), 0, 11)[1:-1]:
        n = int((chances > edge).sum())
        if min(n - n_above, len(chances) - n) >= fewest:
            edges, n_above = [edge, *edges], n
    bands = np.searchsorted(edges, chances)
    sizes = np.bincount(bands)
    return np.bincount(bands, chances) / sizes, np.bincount(bands, happened) / sizes, sizes


def by_prediction(predicted: np.ndarray) -> list[np.ndarray]:
    """Positions in up to ten even groups, the lowest predictions first. As dots, skewed amounts would be one blob."""
    order = np.lexsort((np.random.default_rng(0).random(len(predicted)), predicted))
    return np.array_split(order, int(np.clip(len(order) // MIN_GROUP, 1, _N_GROUPS)))


@contextmanager
def _of_groups(title: str, y_label: str, n_groups: int) -> Iterator[_Chart]:
    with _square(title, "Groups, from low predictions to high", y_label, shares=False) as chart:
        yield chart
        chart.axes.set(xlim=(0.4, n_groups + 0.6))
        chart.axes.xaxis.set_tick_params(labelbottom=False, gridOn=False)


def actual_by_predicted(truth: np.ndarray, predicted: np.ndarray) -> Markup:
    groups = by_prediction(predicted)
    with _of_groups("Actual against predicted", "Average", len(groups)) as chart:
        places = np.arange(len(groups)) + 1
        chart.axes.bar(places, [truth[rows].mean() for rows in groups], color=_BAR)
        chart.axes.plot(places, [predicted[rows].mean() for rows in groups], "D", color=COLOURS[1], markersize=5)
    return chart.svg


def residuals(truth: np.ndarray, predicted: np.ndarray) -> Markup:
    groups = by_prediction(predicted)
    low, middle, high = np.array([np.quantile((truth - predicted)[rows], [0.1, 0.5, 0.9]) for rows in groups]).T
    with _of_groups("Residuals", "Actual minus predicted", len(groups)) as chart:
        places = np.arange(len(groups)) + 1
        chart.axes.use_sticky_edges = False
        chart.axes.bar(places, high - low, bottom=low, color=_BAR)
        chart.axes.plot(places, middle, "_", color=COLOURS[0], markersize=12, markeredgewidth=2)
        chart.axes.axhline(0, color=_QUIET, linewidth=0.9, dashes=(3, 3))
    return chart.svg


def error_sizes(truth: np.ndarray, predicted: np.ndarray) -> Markup:
    errors, n_bars = truth - predicted, min(25, 3 + int(len(truth) ** 0.5))
    with _square("Histogram of errors", "Actual minus predicted", "Examples", shares=False) as chart:
        # The outer bars gather the extremes, which would else squeeze all the rest into one bar.
        chart.axes.hist(errors.clip(*np.quantile(errors, [0.025, 0.975])), n_bars, color=_BAR, edgecolor="white")
        chart.axes.axvline(0, color=_QUIET, linewidth=0.9, dashes=(3, 3))
    return chart.svg


def _short(label: str) -> str:
    return label if len(label) <= _MAX_LABEL else f"{label[: _MAX_LABEL - 1]}…"


def effect(title: str, shown: Effect, say: Callable[[float], str], how_many: Callable[[int], str]) -> Markup:
    groups, height = shown.groups, 0.1 + 0.38 * len(shown.groups)
    labels = [_short(visible(group.label)) for group in groups]
    left = min(0.5, 0.04 + 0.018 * max(14, *map(len, labels)))
    with _chart(title, (4.2, height), (left, 0.05 / height, 0.85 - left, 1 - 0.1 / height)) as chart:
        axes, rows = chart.axes, range(len(groups))
        axes.barh(rows, [group.actual for group in groups], 0.66, color=_BAR)
        axes.axvline(shown.overall, color=_QUIET, linewidth=0.9, dashes=(3, 3))
        if modelled := [group.modelled for group in groups if group.modelled is not None]:
            axes.plot(modelled, rows, "D", color=COLOURS[1], markersize=6, markeredgecolor="white", clip_on=False)
        for row, group in enumerate(groups):
            beside = axes.get_yaxis_transform()
            axes.text(-0.04, row + 0.02, labels[row], transform=beside, ha="right", color=COLOURS[-1])
            axes.text(-0.04, row + 0.38, how_many(group.size), transform=beside, ha="right", color=_QUIET, size=8)
            axes.text(1.02, row + 0.13, say(group.actual), transform=beside, color=COLOURS[-1], weight="bold")
        axes.set(xticks=[], yticks=[], ylim=(len(groups) - 0.5, -0.5))
        axes.spines["bottom"].set_visible(False)
    return chart.svg
