"""The report's figures, as SVG. No text of the user's is drawn, so the page can take them as they are."""

from collections.abc import Iterable
from io import StringIO
from itertools import cycle
from math import ceil
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..methods import OURS, PAPER, SH, SHL, YARDSTICKS, title
from ..summary import Row, Summary

_INK, _FAINT = "#1d2430", "#8a93a1"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "dvcsh",
    "font.size": 9.5,
    "text.color": _INK,
    "axes.labelcolor": _INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _FAINT,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "grid.color": "#e9ecf1",
    "xtick.color": "#596273",
    "ytick.color": "#596273",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
}
_COLOURS = {
    OURS: "#1553b7",
    PAPER: "#d1362f",
    SH: "#ee9b1c",
    SHL: "#8c5a3c",
    "mlh": "#c45fb0",
    "ksh": "#7050c2",
    "fasth": "#a3a31d",
    "sdh": "#12936b",
    "itq": "#22a7c4",
    "lsh": "#6c7a90",
    "msidx": "#5d9c37",
    "float": _FAINT,
    "classifier": _INK,
}
# In inches. The text is still legible when a phone scales this to 350 pixels.
_WIDTH = 4.8
_LEGEND_LINE = 0.2
# The longest label of which three fit side by side.
_SHORT_LABEL = 15


def colours(methods: Iterable[str]) -> dict[str, str]:
    spare = map(to_hex, cycle(colormaps["tab20b"](np.arange(20) * 9 % 20)))
    return {method: _COLOURS.get(method) or next(spare) for method in (*methods, *YARDSTICKS)}


def draw_all(results: dict[str, Any]) -> dict[str, Markup]:
    """By name. A figure that would show no method is left out."""
    summary, settings = Summary(results["summary"]), results["settings"]
    methods = [method for method in settings["methods"] if summary.rows(method=method)]
    own = [method for method in methods if method in (OURS, PAPER)]
    supervised = [m for m in methods if summary.rows(method=m, supervised=True) and m not in (*own, SH, SHL)]
    others = [method for method in methods if method not in (*own, *supervised)]
    painter = _Painter(summary, settings)
    with rc_context(_STYLE):
        figures = {"dvc": _dvc_by_dimension(results["dvc"][-1]["dvc"]), "distributions": _distributions(results["dvc"])}
        if others:
            figures["unsupervised"] = painter.by_length([*own, *others], "float")
        if supervised:
            figures["supervised"] = painter.by_length([*own, *supervised], "classifier")
        if own and not others and not supervised:
            figures["lengths"] = painter.by_length(own, "float")
        if summary.rows(n_bits=settings["main_bits"]):
            figures["curves"] = painter.precision_recall(methods)
        if summary.rows(n_bits=settings["main_bits"], classes="unseen"):
            figures["unseen"] = painter.seen_and_unseen(methods)
        return {name: _svg(figure) for name, figure in figures.items()}


class _Painter:
    """Gives each method the same colour and marker in every figure."""

    def __init__(self, summary: Summary, settings: dict[str, Any]) -> None:
        self._summary, self._bits, self._main_bits = summary, settings["bits"], settings["main_bits"]
        self._colours = colours(settings["methods"])
        self._markers = dict(zip(settings["methods"], cycle("osv^DP<>Xph"), strict=False))

    def by_length(self, methods: list[str], yardstick: str) -> Figure:
        figure = _figure(2.9)
        axes = figure.subplots()
        for method in methods:
            rows = self._summary.rows(method=method)
            lengths, (means, spreads) = [row["n_bits"] for row in rows], _maps(rows)
            axes.errorbar(lengths, means, spreads, fmt="none", color=self._colours[method], elinewidth=1)
            axes.plot(lengths, means, **self._line(method))
        if row := self._summary.row(yardstick):
            axes.axhline(row["map"]["mean"], **self._line(yardstick))
        axes.set_xscale("log", base=2)
        axes.set_xticks(self._bits, map(str, self._bits))
        axes.minorticks_off()
        axes.set(xlabel="Code length (bits)", ylabel="mAP")
        return _with_legend(figure, axes)

    def precision_recall(self, methods: list[str]) -> Figure:
        figure = _figure(3.1)
        axes = figure.subplots()
        for method in (*methods, *YARDSTICKS):
            if row := self._main_row(method, "seen"):
                axes.plot(*np.transpose(row["precision_recall"]), markevery=3, **self._line(method))
        axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.01), ylim=(0, None))
        return _with_legend(figure, axes)

    def seen_and_unseen(self, methods: list[str]) -> Figure:
        names = [name for name in (*methods, *YARDSTICKS) if self._main_row(name, "unseen")]
        figure = _figure(0.9 + 0.25 * len(names))
        for axes, classes in zip(figure.subplots(1, 2, sharey=True), ("seen", "unseen"), strict=True):
            for place, method in enumerate(names):
                if row := self._main_row(method, classes):
                    means, spreads = _maps([row])
                    bar = axes.barh(place, means, 0.66, xerr=spreads, color=self._colours[method], ecolor="#596273")
                    axes.bar_label(bar, fmt="%.3f", padding=4, fontsize=8.5)
            axes.set_yticks(range(len(names)), map(title, names))
            axes.set(title=f"{classes.title()} classes", xlabel="mAP", ylim=(len(names) - 0.4, -0.6))
            axes.set(xticks=(0, 0.5, 1), xlim=(0, 1.4))  # with room for the bars' labels
            axes.tick_params(axis="y", length=0)
            axes.grid(False, axis="y")
        return figure

    def _main_row(self, method: str, classes: str) -> Row | None:
        return self._summary.row(method, None if method in YARDSTICKS else self._main_bits, classes)

    def _line(self, method: str) -> dict[str, Any]:
        style: dict[str, Any] = {"label": title(method), "color": self._colours[method]}
        if method in YARDSTICKS:
            return style | {"linestyle": "--" if method == "float" else ":", "linewidth": 1.2}
        style["marker"] = self._markers[method]
        if method == SH:  # it often lies on the paper's line, which has to show through
            return style | {"linestyle": (0, (4, 4)), "zorder": 4}
        return style | ({"linewidth": 2.4, "markersize": 6, "zorder": 3} if method in (OURS, PAPER) else {})


def _dvc_by_dimension(dvc: list[int]) -> Figure:
    figure = _figure(2.0)
    axes = figure.subplots()
    axes.stairs(dvc, np.arange(len(dvc) + 1) + 0.5, fill=True, color=_COLOURS[OURS], alpha=0.8)
    axes.set(xlabel="Dimension", ylabel="Distinct values", xlim=(0.5, len(dvc) + 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _distributions(samples: list[dict[str, Any]]) -> Figure:
    figure = _figure(2.3)
    left, right = figure.subplots(1, 2, sharey=True)
    for sample, colour in zip(samples, colormaps["viridis_r"](np.linspace(0.12, 1, len(samples))), strict=True):
        for axes, name in ((left, "dvc"), (right, "weights")):
            axes.ecdf(sample[name], label=f"{sample['percent']}% of rows", color=colour)
    left.set(title="(a) DVC", xlabel="Distinct values", ylabel="Share of the dimensions", ylim=(0, 1.02))
    right.set(title="(b) Weights", xlabel="Weight")
    return _with_legend(figure, left)


def _maps(rows: list[Row]) -> tuple[list[float], list[float]]:
    return [row["map"]["mean"] for row in rows], [row["map"]["sd"] or 0 for row in rows]


def _figure(height: float) -> Figure:
    return Figure(figsize=(_WIDTH, height), layout="constrained")


def _with_legend(figure: Figure, axes: Axes) -> Figure:
    handles, labels = axes.get_legend_handles_labels()
    columns = 3 if max(map(len, labels)) <= _SHORT_LABEL else 2
    figure.set_figheight(figure.get_figheight() + _LEGEND_LINE * ceil(len(labels) / columns))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, columnspacing=1, handletextpad=0.5)
    return figure


def _svg(figure: Figure) -> Markup:
    text = StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Markup("<svg" + text.getvalue().partition("<svg")[2])
