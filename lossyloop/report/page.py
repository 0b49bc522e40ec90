"""The one page that every report is: HTML that needs no other file, and runs no script."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup

from lossyloop.core.version import __version__
from lossyloop.report.charts import Chart
from lossyloop.report.drawing import render
from lossyloop.report.sheets import write_csv

MAX_LISTING = 20_000  # characters


class Tile(NamedTuple):
    """A headline figure."""

    label: str
    value: str
    detail: str = ""
    tone: Literal["plain", "good", "bad"] = "plain"


class Table(NamedTuple):
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # the first ones; the rest hold numbers


class Listing(NamedTuple):
    """Text as it is, folded away."""

    title: str
    text: str


class Page(NamedTuple):
    title: str
    subtitle: str
    sections: Sequence[Chart | Table | Listing]
    tiles: Sequence[Tile] = ()
    notes: Sequence[str] = ()


def scenario_listing(toml: str) -> Listing:
    cut = len(toml) > MAX_LISTING
    return Listing("Scenario", toml[:MAX_LISTING] + "\n… (cut short here)" * cut)


def write_page(page: Page, folder: Path, *, figures: bool = False) -> Path:
    """Write `report.html`. With `figures`, each chart also goes in figures/ as SVG, PDF and CSV."""
    colours: dict[str, str] = {}
    drawings = {}
    for chart in (section for section in page.sections if isinstance(section, Chart)):
        formats = ("svg", "pdf") if figures else ("svg",)
        files = render(chart, colours, formats)
        drawings[chart.name] = _inline(files[0].decode(), chart.name)
        if figures:
            (folder / "figures").mkdir(exist_ok=True)
            for kind, file in zip(formats, files, strict=True):
                (folder / "figures" / f"{chart.name}.{kind}").write_bytes(file)
            header = ("panel", "series", "x", "y", "low", "high")
            write_csv(folder / "figures" / f"{chart.name}.csv", header, _points(chart))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template("page.html").render(
        page=page, drawings=drawings, figures=figures, version=__version__
    )
    (path := folder / "report.html").write_text(html, "utf-8")
    return path


def _points(chart: Chart) -> Iterator[tuple[Any, ...]]:
    for panel in chart.panels:
        for series in panel.series:
            columns = np.broadcast_arrays(series.x, series.y, *series.band or (np.nan, np.nan))
            for point in np.array(columns, float).T.tolist():
                yield panel.title or panel.y_label, series.label, *point


def _inline(svg: str, name: str) -> Markup:
    """matplotlib has escaped the text. Coordinates lose the digits that no screen shows."""

    def trim(path: re.Match[str]) -> str:
        return re.sub(r"(?<=\.\d)\d+|\s+(?=[MLCz])|(?<=[MLC]) ", "", path[0])

    def tidy(tag: re.Match[str]) -> str:
        """Ids become unique in the page."""
        text = re.sub(r' d="[^"]*"', trim, tag[0])
        return re.sub(r'( id="|href="#|url\(#)', rf"\1{name}-", text)

    svg = re.sub(r"<defs>\s*<style.*?</defs>", "", svg[svg.index("<svg") :], count=1, flags=re.S)
    return Markup(re.sub(r"<[^>]*>", tidy, re.sub(r">\s+<", "><", svg)))
