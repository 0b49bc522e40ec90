"""Draws a `Chart` with matplotlib.

Margins are fixed and ticks are few, because measuring text is most of what a figure costs.
"""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lossyloop.core.arrays import Vector
from lossyloop.report.charts import COLOURS, FAINT, INK, MUTED, Chart, Panel, Series
from lossyloop.report.text import shorten, tick_label

WIDTH, LEFT, RIGHT, BELOW, LEGEND_ROW = 10.0, 0.74, 0.22, 0.52, 0.22  # inches
RUG_SHADES = 4

_STYLE: Any = {
    "text.parse_math": False,  # a name with dollar signs in it stays a name
    "svg.fonttype": "none",
    "svg.hashsalt": "lossyloop",
    "pdf.fonttype": 42,
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": "#b8c0c9",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "grid.color": FAINT,
    "xtick.color": "#b8c0c9",
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "ytick.left": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    "legend.frameon": False,
}
_LOOKS: dict[str, dict[str, Any]] = {
    "line": {},
    "dashed": {"linestyle": (0, (4, 3)), "linewidth": 1.1},
    "joined": {"marker": "o"},
    "points": {"marker": "o", "linestyle": "none", "markersize": 6},
    "range": {"linewidth": 0.9},
    "rug": {"marker": "|", "linestyle": "none", "markersize": 7},
}
_NO_DATES: dict[str, dict[str, None]] = {
    "svg": dict.fromkeys(("Creator", "Date", "Format", "Type")),
    "pdf": {"CreationDate": None},
}


def render(chart: Chart, colours: dict[str, str], formats: Sequence[str]) -> list[bytes]:
    """The chart as a file in each format. `colours` keeps each label's, from chart to chart."""
    files = []
    # The defaults come first, so that a user's own matplotlibrc changes nothing.
    defaults = {k: v for k, v in matplotlib.rcParamsDefault.items() if not k.startswith("backend")}
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts will have it.
        figure = _figure(chart, colours)
        for kind in formats:
            figure.savefig(file := io.BytesIO(), format=kind, metadata=_NO_DATES[kind])
            files.append(file.getvalue())
    return files


def _figure(chart: Chart, colours: dict[str, str]) -> Figure:
    keys = _legend_keys(chart, colours)
    across = max(int((WIDTH - LEFT) / (0.55 + 0.07 * max(map(len, keys), default=0))), 1)
    top = 0.1 + LEGEND_ROW * math.ceil(len(keys) / across)
    columns = min(chart.columns, len(chart.panels))
    rows = math.ceil(len(chart.panels) / columns)
    above = 0.28 if any(panel.title for panel in chart.panels) else 0.06
    pitch = above + chart.height + (0.08 if chart.stacked else BELOW + 0.06)
    height = top + (rows - 1) * pitch + above + chart.height + BELOW
    figure, span = Figure((WIDTH, height)), WIDTH / columns
    width = span - LEFT - RIGHT
    for index, panel in enumerate(chart.panels):
        row, column = divmod(index, columns)
        left, bottom = column * span + LEFT, BELOW + (rows - 1 - row) * pitch
        box = left / WIDTH, bottom / height, width / WIDTH, chart.height / height
        axes = figure.add_axes(box)
        _draw_panel(axes, panel, colours, (width, chart.height))
        if chart.stacked and row < rows - 1:
            axes.set_xlabel("")
            axes.set_xticks([])
    if keys:
        legend = figure.legend(
            keys.values(), ["-"] * len(keys), loc="upper left", ncols=across, borderaxespad=0,
            bbox_to_anchor=((LEFT - 0.06) / WIDTH, 1), columnspacing=1.6, handlelength=1.7,
        )  # fmt: skip
        for text, label in zip(legend.get_texts(), keys, strict=True):
            text.set_text(label)  # Given above, some releases would hide a name that starts with _.
    return figure


def _legend_keys(chart: Chart, colours: dict[str, str]) -> dict[str, Line2D]:
    keys = {}
    for series in (series for panel in chart.panels for series in panel.series):
        if series.colour is None:
            colours.setdefault(series.label, COLOURS[len(colours) % len(COLOURS)])
        if series.label not in keys:
            colour = series.colour or colours[series.label]
            keys[series.label] = Line2D([], [], color=colour, **_LOOKS[series.style])
    for mark in (mark for panel in chart.panels for mark in panel.marks):
        if mark.label not in keys:
            keys[mark.label] = Line2D([], [], color=mark.colour, linestyle=":")
    return {shorten(label, 70): key for label, key in keys.items() if label}


def _draw_panel(
    axes: Axes, panel: Panel, colours: dict[str, str], size: tuple[float, float]
) -> None:
    axes.set_title(shorten(panel.title, int(13 * size[0])))
    points = np.hstack([np.zeros((2, 0)), *(_drawable([s.x, s.y]) for s in panel.series)])
    x, y = points[:, np.isfinite(points).all(axis=0)]
    if not len(x):
        axes.text(0.5, 0.5, "nothing to show", color=MUTED, ha="center")
        axes.set(xticks=[], yticks=[])
        return
    x_log = panel.x_log and bool((x > 0).any())
    y_log = panel.y_log and bool((y[(x > 0) | (not x_log)] > 0).any())
    if x_log:
        axes.set_xscale("log", nonpositive="mask")
    if y_log:
        axes.set_yscale("log")
    for series in panel.series:
        _draw_series(axes, series, series.colour or colours[series.label], y_log)
    for mark in panel.marks:
        axes.axvline(mark.x, color=mark.colour, linestyle=":", linewidth=1.2)
    dotted = any(series.style in ("points", "joined") for series in panel.series)
    has_rug = any(series.style == "rug" for series in panel.series)
    axes.margins(x=0.06 if dotted else 0.004, y=0.14 if has_rug else 0.07)
    axes.set_ylim(*panel.y_limits)
    _set_ticks(axes.xaxis, x_log, int(size[0] / 1.3) + 4)
    _set_ticks(axes.yaxis, y_log, int(size[1] / 0.55) + 2)
    if panel.percent:
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g} %")
    axes.set_xlabel(panel.x_label)
    axes.set_ylabel(panel.y_label)
    axes.xaxis.set_label_coords(0.5, -0.32 / size[1])
    axes.yaxis.set_label_coords(-0.56 / size[0], 0.5)


def _draw_series(axes: Axes, series: Series, colour: str, y_log: bool) -> None:
    x, y = _drawable(series.x), _drawable(series.y)
    look: dict[str, Any] = {"color": colour, **_LOOKS[series.style]}
    if series.style == "rug":
        _draw_rug(axes, x, y, look)
        return
    low, high = map(_drawable, series.band or (y, y))
    if series.style == "range":  # A stroke up and down at each x is half the size of an outline.
        ends = np.column_stack([low, high])
        ends[1::2] = ends[1::2, ::-1]
        axes.plot(x.repeat(2), ends.ravel(), **look)
        return
    if y_log:
        y = np.where(y > 0, y, np.nan)
        low = np.maximum(low, y / 10)
    if series.band and series.style in ("points", "joined"):
        axes.vlines(x, low, high, color=colour, linewidth=1.0, alpha=0.55)
    elif series.band:
        axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    if np.isfinite(y).sum() == 1:
        look["marker"] = "o"
    axes.plot(x, y, **look)


def _drawable(values: Any) -> Vector:
    """Numbers that would overflow an axis become gaps, and those that would underflow it zero."""
    array = np.asarray(values, float)
    return np.select([np.abs(array) < 1e-100, np.abs(array) < 1e100], [0.0, array], np.nan)


def _draw_rug(axes: Axes, x: Any, strength: Any, look: dict[str, Any]) -> None:
    shades = np.ceil(strength * RUG_SHADES)
    for shade in np.unique(shades[shades > 0]):
        at = x[shades == shade]
        axes.plot(
            at.repeat(3), np.tile([0.0, 0.06, np.nan], len(at)), color=look["color"],
            alpha=shade / RUG_SHADES, linewidth=0.8, solid_capstyle="butt",
            transform=axes.get_xaxis_transform(),
        )  # fmt: skip


def _set_ticks(axis: Axis, log: bool, count: int) -> None:
    low, high = axis.get_view_interval()
    decades = math.log10(high / low) if log else 0.0
    if decades > 1:
        dense = 3 * decades <= count + 1 or decades < 2
        axis.set_major_locator(
            ticker.LogLocator(subs=(1, 2, 5) if dense else (1,), numticks=count + 2)
        )
    else:
        axis.set_major_locator(ticker.MaxNLocator(count, steps=[1, 2, 5, 10]))
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(lambda value, _: tick_label(value))
